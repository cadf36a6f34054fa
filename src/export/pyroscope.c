#include "export/pyroscope.h"

#include <ctype.h>
#include <inttypes.h>

#include "base/text.h"

#define MAX_QUEUE_BYTES (32 * MIB)
/* The store refuses a profile that is older than an hour. */
#define MAX_AGE (3500 * SECOND)
#define FIRST_BACKOFF (500 * MILLISECOND)
#define LONGEST_BACKOFF (60 * SECOND)
#define COMPLAINT_INTERVAL (600 * SECOND)
#define POLL_INTERVAL (10 * MILLISECOND)
#define FINISH_TIMEOUT (5 * SECOND)
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_."

struct queued_profile {
	struct buffer bytes;
	struct time_range times;
};

struct pyroscope {
	struct http_client *client;
	text_vector headers;
	struct buffer url;		     /* up to the times */
	VECTOR(struct queued_profile) queue; /* oldest first */
	size_t bytes;
	bool is_sending; /* the first */
	uint64_t due, backoff, sent_at, next_complaint;
	uint64_t dropped, dropped_told;
};

struct error *check_push_label(const text_vector *earlier, const char *label)
{
	size_t length = strspn(label, NAME_CHARACTERS);

	if (!length || label[length] != '=' || isdigit((unsigned char)*label) || !label[length + 1])
		return error_usage("'%s' is not KEY=VALUE, with a key of letters, digits and _",
				   label);
	if (starts_with(label, "__name__="))
		return error_usage("the store keeps the label __name__ for itself");
	if (strpbrk(label + length + 1, "{},=") || strlen(label + length + 1) > MAX_LABEL_VALUE)
		return error_usage("the store takes no { } , or = in a value, and at most %d bytes",
				   MAX_LABEL_VALUE);
	vector_for_each(other, earlier)
		if (!strncmp(*other, label, length + 1))
			return error_usage("'%s' and '%s' have the same key", *other, label);
	return earlier->count < MAX_PUSH_LABELS
		       ? NULL
		       : error_usage("%d labels are the limit", MAX_PUSH_LABELS);
}

static void put_escaped(struct buffer *url, const char *text)
{
	for (; *text; text++)
		buffer_printf(url, strchr(NAME_CHARACTERS "-", *text) ? "%c" : "%%%02X",
			      (unsigned char)*text);
}

static void put_default(struct buffer *url, const text_vector *labels, const char *key,
			const char *value)
{
	vector_for_each(label, labels)
		if (starts_with(*label, key))
			return;

	/* The store refuses a value that is empty, or is no UTF-8. */
	AUTO_BUFFER struct buffer printable = {};

	text_escape(&printable, *value ? value : "unknown", TEXT_PLAIN);
	url->failed |= printable.failed;
	put_escaped(url, key);
	for (const char *at = buffer_text(&printable); *at; at++)
		put_escaped(url, (char[]){ (char)(strchr("{},=", *at) ? '_' : *at), '\0' });
	put_escaped(url, ",");
}

static void put_url(struct buffer *url, const struct push_target *target, const char *host,
		    const char *service)
{
	buffer_puts(url, target->url);
	while (ends_with(buffer_text(url), "/"))
		url->size--;
	buffer_printf(url, "%s?format=pprof&spyName=ptop&name=",
		      ends_with(buffer_text(url), "/ingest") ? "" : "/ingest");
	put_escaped(url, "ptop{");
	put_default(url, &target->labels, "host=", host);
	put_default(url, &target->labels, "service_name=", service);
	vector_for_each(label, &target->labels) {
		put_escaped(url, *label);
		put_escaped(url, ",");
	}
	url->size = saturating_sub(url->size, strlen("%2C"));
	put_escaped(url, "}");
}

static struct error *add_header(text_vector *headers, const char *start, const char *value,
				const char *what)
{
	AUTO_BUFFER struct buffer header = {};

	if (!value)
		return NULL;
	for (const char *at = value; *at; at++)
		if (!isprint((unsigned char)*at))
			return error_usage("the %s has a character that cannot be sent in a header",
					   what);
	buffer_printf(&header, "%s%s", start, value);
	TRY(buffer_check(&header));
	return text_vector_add(headers, buffer_text(&header), header.size);
}

static struct error *set_up(struct pyroscope *server, const struct push_target *target,
			    const char *host, const char *service)
{
	if ((!starts_with(target->url, "http://") && !starts_with(target->url, "https://")) ||
	    strpbrk(target->url, "?# "))
		return error_usage("--push takes the store's address, like http://pyroscope:4040");
	TRY(add_header(&server->headers, "Content-Type: ", "application/octet-stream", "type"));
	TRY(add_header(&server->headers, "Expect:", "", "expectation"));
	TRY(add_header(&server->headers, "X-Scope-OrgID: ", target->tenant, "tenant"));
	TRY(add_header(&server->headers, "Authorization: Bearer ", target->token, "token"));
	put_url(&server->url, target, host, service);
	TRY(buffer_check(&server->url));
	return http_client_new(&server->headers, target->login, &server->client);
}

struct error *pyroscope_new(const struct push_target *target, const char *host, const char *service,
			    struct pyroscope **server)
{
	TRY_ALLOC(*server = calloc(1, sizeof(**server)));

	struct error *error = set_up(*server, target, host, service);

	if (error)
		pyroscope_free(TAKE(*server));
	return error;
}

void pyroscope_free(struct pyroscope *server)
{
	if (!server)
		return;
	if (server->client)
		server->client->free(server->client);
	vector_for_each(profile, &server->queue)
		buffer_deinit(&profile->bytes);
	vector_free(&server->queue);
	text_vector_free(&server->headers);
	buffer_deinit(&server->url);
	free(server);
}

static void remove_profile(struct pyroscope *server, size_t index, bool is_dropped)
{
	server->dropped += is_dropped;
	server->bytes -= server->queue.items[index].bytes.size;
	buffer_deinit(&server->queue.items[index].bytes);
	vector_splice(&server->queue, index, 1, 0);
}

struct error *pyroscope_add(struct pyroscope *server, struct buffer *profile,
			    struct time_range times, text_vector *notes)
{
	TRY(vector_reserve(&server->queue, server->queue.count + 1));
	server->bytes += profile->size;
	server->queue.items[server->queue.count++] =
		(struct queued_profile){ .bytes = *profile, .times = times };
	*profile = (struct buffer){};

	size_t oldest = server->is_sending;
	bool was_whole = server->dropped == server->dropped_told;

	while (server->queue.count > oldest + 1 &&
	       (server->bytes > MAX_QUEUE_BYTES ||
		server->queue.items[oldest].times.from + MAX_AGE < times.to))
		remove_profile(server, oldest, true);
	return was_whole && server->dropped > server->dropped_told
		       ? text_vector_note(notes, "the store is too far behind, so the oldest "
						 "profiles are being dropped")
		       : NULL;
}

/* The store answers 422 to every failure of a push, and only its text tells a passing one. */
static bool may_pass_later(struct http_answer answer)
{
	if (answer.status == 422)
		return !strstr(answer.reason, "invalid_argument");
	return !answer.status || answer.status == 408 || answer.status == 429 ||
	       answer.status >= 500;
}

/* The store puts all of a profile's labels before the cause, so the middle is what can go. */
static struct sentence describe_failure(struct http_answer answer)
{
	enum { KEPT_START = 150, KEPT_END = 350 };
	struct label status =
		answer.status ? format_label("HTTP %ld", answer.status) : (struct label){};
	const char *reason = answer.reason, *separator = answer.status && *reason ? ": " : "";
	int length = (int)strlen(reason);
	struct sentence text;

	while (length && isspace((unsigned char)reason[length - 1]))
		length--;
	if (length <= KEPT_START + KEPT_END)
		text = format_sentence("%s%s%.*s", status.text, separator, length, reason);
	else
		text = format_sentence("%s%s%.*s [...] %.*s", status.text, separator, KEPT_START,
				       reason, KEPT_END, reason + length - KEPT_END);
	for (char *at = text.text; (at = strpbrk(at, "\r\n"));)
		*at = ' ';
	return text;
}

static struct error *take_answer(struct pyroscope *server, struct http_answer answer,
				 text_vector *notes)
{
	bool is_taken = answer.status / 100 == 2, is_retried = !is_taken && may_pass_later(answer);
	bool was_retrying = server->backoff;

	server->is_sending = false;
	server->backoff =
		is_retried ? CLAMP(2 * server->backoff, FIRST_BACKOFF, LONGEST_BACKOFF) : 0;
	server->due = clock_now() + server->backoff;
	if (is_retried)
		return was_retrying ? NULL
				    : text_vector_note(notes, "cannot push: %s; trying again",
						       describe_failure(answer).text);
	remove_profile(server, 0, !is_taken);
	if (is_taken && was_retrying) {
		uint64_t untold = server->dropped - server->dropped_told;

		server->dropped_told = server->dropped;
		return text_vector_note(
			notes, "the store takes profiles again; %" PRIu64 " were dropped", untold);
	}
	if (is_taken || clock_now() < server->next_complaint)
		return NULL;
	server->next_complaint = clock_now() + COMPLAINT_INTERVAL;
	return text_vector_note(notes, "cannot push: %s; such profiles are dropped",
				describe_failure(answer).text);
}

struct error *pyroscope_advance(struct pyroscope *server, text_vector *notes)
{
	if (!server->is_sending && server->queue.count && clock_now() >= server->due) {
		const struct queued_profile *first = server->queue.items;
		AUTO_BUFFER struct buffer url = {};

		buffer_printf(&url, "%s&from=%" PRIu64 "&until=%" PRIu64, buffer_text(&server->url),
			      first->times.from / SECOND,
			      MAX(first->times.to / SECOND, first->times.from / SECOND + 1));
		TRY(buffer_check(&url));
		TRY(server->client->post(server->client, buffer_text(&url), &first->bytes));
		server->is_sending = true;
		server->sent_at = clock_now();
	}
	if (!server->is_sending)
		return NULL;

	struct http_answer answer = server->client->advance(server->client);

	server->due = clock_now() + MAX(POLL_INTERVAL, (clock_now() - server->sent_at) / 8);
	return answer.is_done ? take_answer(server, answer, notes) : NULL;
}

uint64_t pyroscope_deadline(const struct pyroscope *server)
{
	return server->queue.count ? server->due : UINT64_MAX;
}

struct error *pyroscope_finish(struct pyroscope *server, text_vector *notes)
{
	server->due = 0;
	server->backoff = MIN(server->backoff, FIRST_BACKOFF);
	for (uint64_t end = clock_now() + FINISH_TIMEOUT; server->queue.count && clock_now() < end;
	     usleep(POLL_INTERVAL / 1000))
		TRY(pyroscope_advance(server, notes));

	uint64_t lost = server->dropped + server->queue.count;

	return lost ? error_new("%" PRIu64 " profile%s did not reach the store", lost,
				lost == 1 ? "" : "s")
		    : NULL;
}
