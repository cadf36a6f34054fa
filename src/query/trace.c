/*
 * libtraceevent trusts what it is given: a format can make it divide by zero or read anywhere, and
 * formats and payloads come from files. So it runs in a child process, which may crash or hang.
 */
#include "query/trace.h"

#ifdef HAVE_TRACEEVENT

#include <endian.h>
#include <errno.h>
#include <event-parse.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "perfdata/tracepoints.h"

#define MAX_PAYLOAD_SIZE UINT16_MAX
#define MAX_TEXT_SIZE 4096
#define MAX_FAILURES 4
#define PATIENCE_SECONDS 2

struct trace_decoder {
	const struct recording *recording;
	pid_t child; /* 0 when there is none */
	int socket;
	unsigned failures;
};

struct request {
	uint64_t id;
	/*
	 * An array in a payload has a 16-bit offset and length. Whatever they say, it is in here.
	 */
	char payload[2 * MAX_PAYLOAD_SIZE + 1];
};

struct formats {
	struct tep_handle *tep;
	struct tracing_facts facts;
};

static struct error *parse_format(void *context, const char *system, struct cursor format)
{
	struct formats *formats = context;

	tep_set_long_size(formats->tep, formats->facts.long_size);
	tep_set_file_bigendian(formats->tep,
			       formats->facts.is_big_endian ? TEP_BIG_ENDIAN : TEP_LITTLE_ENDIAN);
	/* Where only the print format is beyond the library, it still prints the fields. */
	if (format.left)
		tep_parse_event(formats->tep, (const char *)format.at, format.left, system);
	return NULL;
}

static struct tep_handle *load_formats(const struct recording *recording)
{
	struct formats formats = { .tep = tep_alloc() };
	AUTO_BUFFER struct buffer strings = {};

	if (!formats.tep)
		return NULL;
	tep_set_local_bigendian(formats.tep,
				BYTE_ORDER == BIG_ENDIAN ? TEP_BIG_ENDIAN : TEP_LITTLE_ENDIAN);
	error_free(tracing_data_read(&recording->tracing_data, &formats.facts, parse_format,
				     &formats));
	buffer_add(&strings, formats.facts.kernel_strings.at, formats.facts.kernel_strings.left);
	tep_parse_printk_formats(formats.tep, buffer_text(&strings));
	return formats.tep;
}

static bool has_all_fields(const struct tep_event *event, size_t size)
{
	for (const struct tep_format_field *field = event->format.fields; field;
	     field = field->next)
		if (field->offset < 0 || field->size < 0 ||
		    (size_t)field->offset + (size_t)field->size > size)
			return false;
	return true;
}

static const char *describe(struct tep_handle *tep, struct request *request, size_t size,
			    struct trace_seq *text)
{
	struct tep_event *event = tep_find_event(tep, (int)request->id);
	struct tep_record record = { .data = request->payload, .size = (int)size };

	if (!event)
		return "[the recording has no format for this event]";
	if (!has_all_fields(event, size) || tep_data_type(tep, &record) != event->id)
		return "[the payload does not fit its format]";
	trace_seq_reset(text);
	tep_print_event(tep, text, &record, "%s", TEP_PRINT_INFO);
	trace_seq_terminate(text);
	return text->buffer;
}

/* Answers each request with a string, terminator included, until the socket closes. */
static void serve(const struct recording *recording, int socket)
{
	struct tep_handle *tep = load_formats(recording);
	struct request *request = calloc(1, sizeof(*request));
	struct trace_seq text;
	ssize_t got;

	trace_seq_init(&text);
	while (tep && request && (got = recv(socket, request, sizeof(*request), 0)) > 0) {
		size_t size = (size_t)got - sizeof(request->id);
		const char *answer = describe(tep, request, size, &text);

		if (send(socket, answer, MIN(strlen(answer) + 1, MAX_TEXT_SIZE), MSG_NOSIGNAL) < 0)
			break;
		memset(request->payload, 0, size);
	}
	free(request);
}

/* The child must not draw on the terminal, keep events and pipes open, or leave a core file. */
static void detach(int socket)
{
	sigset_t all;

	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, NULL);
	signal(SIGABRT, SIG_DFL);
	prctl(PR_SET_DUMPABLE, 0);
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	dup2(socket, STDIN_FILENO);
#ifdef SYS_close_range
	if (!syscall(SYS_close_range, STDOUT_FILENO, ~0u, 0))
		return;
#endif
	for (long fd = sysconf(_SC_OPEN_MAX) - 1; fd > STDIN_FILENO; fd--)
		close((int)fd);
}

static bool start_child(struct trace_decoder *decoder)
{
	struct timeval patience = { .tv_sec = PATIENCE_SECONDS };
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
		return false;

	AUTO_CLOSE int ours = ends[0];
	AUTO_CLOSE int theirs = ends[1];
	pid_t child = fork();

	if (child < 0)
		return false;
	if (!child) {
		detach(theirs);
		serve(decoder->recording, STDIN_FILENO);
		_exit(0);
	}
	setsockopt(ours, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience));
	decoder->child = child;
	decoder->socket = TAKE_FD(ours);
	return true;
}

static void stop_child(struct trace_decoder *decoder)
{
	if (!decoder->child)
		return;
	kill(decoder->child, SIGKILL);
	TEMP_FAILURE_RETRY(waitpid(decoder->child, NULL, 0));
	close_fd(&decoder->socket);
	decoder->child = 0;
}

static bool ask_child(struct trace_decoder *decoder, uint64_t id, const struct string *payload,
		      struct buffer *out)
{
	struct iovec parts[] = {
		{ &id, sizeof(id) },
		{ (void *)payload->text, MIN(payload->length, MAX_PAYLOAD_SIZE) },
	};
	struct msghdr request = { .msg_iov = parts, .msg_iovlen = ARRAY_SIZE(parts) };
	char text[MAX_TEXT_SIZE];

	if (TEMP_FAILURE_RETRY(sendmsg(decoder->socket, &request, MSG_NOSIGNAL)) < 0)
		return false;

	ssize_t size = TEMP_FAILURE_RETRY(recv(decoder->socket, text, sizeof(text), 0));

	if (size > 0)
		buffer_add(out, text, (size_t)size - 1);
	return size > 0;
}

struct error *trace_decoder_new(const struct recording *recording, struct trace_decoder **decoder)
{
	TRY_ALLOC(*decoder = malloc(sizeof(**decoder)));
	**decoder = (struct trace_decoder){ .recording = recording, .socket = -1 };
	return NULL;
}

void trace_decoder_free(struct trace_decoder *decoder)
{
	if (decoder)
		stop_child(decoder);
	free(decoder);
}

void trace_decode(struct trace_decoder *decoder, const struct event *event,
		  const struct string *payload, struct buffer *out)
{
	if (event->attr.type != PERF_TYPE_TRACEPOINT) {
		buffer_puts(out, "[not a tracepoint]");
		return;
	}
	if (decoder->failures < MAX_FAILURES) {
		if ((decoder->child || start_child(decoder)) &&
		    ask_child(decoder, event->attr.config, payload, out))
			return;
		stop_child(decoder);
		decoder->failures++;
	}
	buffer_puts(out, "[libtraceevent failed on this format]");
}

#else

struct error *trace_decoder_new(const struct recording *recording, struct trace_decoder **decoder)
{
	(void)recording;
	*decoder = NULL;
	return NULL;
}

void trace_decoder_free(struct trace_decoder *decoder)
{
	(void)decoder;
}

void trace_decode(struct trace_decoder *decoder, const struct event *event,
		  const struct string *payload, struct buffer *out)
{
	(void)decoder, (void)event, (void)payload;
	buffer_puts(out, "[ptop was built without libtraceevent]");
}

#endif
