#include "host/tasks.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>

#include "base/clock.h"
#include "base/directory.h"
#include "base/text.h"
#include "base/units.h"

/* The list of groups alone can take 700 KB. */
#define MAX_STATUS_SIZE (4 * MIB)
#define MAX_STAT_SIZE 2048

static struct error *list_numbers(const char *path, i32_vector *numbers)
{
	AUTO(text_vector_free) text_vector names = {};

	TRY(list_directory(path, &names));
	vector_for_each(name, &names)
		if (isdigit((unsigned char)**name))
			TRY(vector_push(numbers, (int32_t)strtol(*name, NULL, 10)));
	return NULL;
}

struct error *host_list_processes(const struct host *host, i32_vector *pids)
{
	return list_numbers(host->proc, pids);
}

struct error *host_list_threads(const struct host *host, int32_t pid, i32_vector *tids)
{
	return list_numbers(path_format("%s/%d/task", host->proc, pid).text, tids);
}

bool host_task_exists(const struct host *host, int32_t tid)
{
	return !access(path_format("%s/%d", host->proc, tid).text, F_OK);
}

/*
 * Number @position on a line of a status file, or its last. The kernel escapes newlines in names.
 */
static long status_field(char *text, const char *label, size_t position)
{
	char *at = strstr(text, label);
	long value = 0;

	if (!at)
		return 0;
	at += strlen(label);
	for (size_t i = 0; i <= position && *at == '\t'; i++)
		value = strtol(at, &at, 10);
	return value;
}

static bool parse_status(char *text, struct task_status *status)
{
	*status = (struct task_status){
		.pid = (int32_t)status_field(text, "\nTgid:", 0),
		.parent = (int32_t)status_field(text, "\nPPid:", 0),
		.inner_pid = (int32_t)status_field(text, "\nNStgid:", SIZE_MAX),
		.inner_tid = (int32_t)(status_field(text, "\nNSpid:", SIZE_MAX)
					       ?: status_field(text, "\nPid:", 0)),
		.uid = (uint32_t)status_field(text, "\nUid:", 1),
		.is_zombie = strstr(text, "\nState:\tZ") || strstr(text, "\nState:\tX"),
		.is_kernel_thread = status_field(text, "\nKthread:", 0),
		.threads = (uint32_t)status_field(text, "\nThreads:", 0),
		.switches = status_field(text, "\nvoluntary_ctxt_switches:", 0) +
			    status_field(text, "\nnonvoluntary_ctxt_switches:", 0),
	};
	const char *caught = strstr(text, "\nSigCgt:");

	status->caught_signals = caught ? strtoull(caught + strlen("\nSigCgt:"), NULL, 16) : 0;
	status->inner_pid = status->inner_pid ?: status->pid;
	return status->pid;
}

bool host_task_status(const struct host *host, int32_t tid, struct task_status *status)
{
	struct path path = path_format("%s/%d/status", host->proc, tid);
	AUTO_BUFFER struct buffer whole = {};
	char start[8192];

	if (!read_small_file(path.text, start, sizeof(start)))
		return false;
	if (strlen(start) + strlen("\n") + 1 < sizeof(start))
		return parse_status(start, status);
	if (failed(read_file(path.text, MAX_STATUS_SIZE, &whole)))
		return false;
	buffer_u8(&whole, 0);
	return !whole.failed && parse_status(whole.data, status);
}

bool host_task_name(const struct host *host, int32_t pid, int32_t tid, char name[TASK_NAME_SIZE])
{
	return read_small_file(path_format("%s/%d/task/%d/comm", host->proc, pid, tid).text, name,
			       TASK_NAME_SIZE);
}

/* Field @number of /proc/PID/stat, counted from 1 as proc(5) does; or "". */
static const char *stat_field(const char *text, int number)
{
	/* The name, field 2, may hold anything but ends at the last parenthesis. */
	const char *at = strrchr(text, ')');

	for (int field = 2; at && field < number; field++)
		at = strchr(at + 1, ' ');
	return at ? at + 1 : "";
}

uint64_t host_task_stat_number(const struct host *host, int32_t pid, int field)
{
	char text[MAX_STAT_SIZE];

	read_small_file(path_format("%s/%d/stat", host->proc, pid).text, text, sizeof(text));
	return strtoull(stat_field(text, field), NULL, 10);
}

uint64_t host_task_start_time(const struct host *host, int32_t pid)
{
	enum { START_TIME_FIELD = 22 };

	return host_task_stat_number(host, pid, START_TIME_FIELD) * (SECOND / sysconf(_SC_CLK_TCK));
}

static struct error *add_descendants(const i32_vector *all, const i32_vector *parents,
				     i32_vector *pids, size_t first, const i32_vector *roots)
{
	for (size_t next = 0; next < roots->count + pids->count - first; next++) {
		int32_t parent = next < roots->count ? roots->items[next]
						     : pids->items[first + next - roots->count];

		for (size_t i = 0; i < all->count; i++)
			if (parents->items[i] == parent &&
			    !i32_vector_contains(roots, all->items[i]))
				TRY(vector_push(pids, all->items[i]));
	}
	return NULL;
}

struct error *host_list_descendants(const struct host *host, const i32_vector *roots,
				    i32_vector *pids)
{
	enum { PARENT_FIELD = 4 };
	AUTO_VECTOR i32_vector all = {}, parents = {};

	TRY(host_list_processes(host, &all));
	vector_for_each(pid, &all)
		TRY(vector_push(&parents,
				(int32_t)host_task_stat_number(host, *pid, PARENT_FIELD)));
	return add_descendants(&all, &parents, pids, pids->count, roots);
}

struct error *host_find_processes(const struct host *host, const char *name, i32_vector *pids)
{
	enum { KEPT_LENGTH = 15 };
	AUTO_VECTOR i32_vector all = {};
	char own[TASK_NAME_SIZE];

	TRY(host_list_processes(host, &all));
	vector_for_each(pid, &all)
		if (*pid != getpid() && host_task_name(host, *pid, *pid, own) &&
		    (!strncmp(own, name, KEPT_LENGTH) ||
		     !strncmp(own, base_name(name), KEPT_LENGTH) || !fnmatch(name, own, 0)))
			TRY(vector_push(pids, *pid));
	return NULL;
}

bool host_task_user(const struct host *host, int32_t pid, uint32_t *uid)
{
	struct stat status;

	/* Unlike its files, the folder keeps its owner when the process makes itself undumpable. */
	if (stat(path_format("%s/%d", host->proc, pid).text, &status))
		return false;
	*uid = status.st_uid;
	return true;
}

struct task_memory host_task_memory_use(const struct host *host, int32_t pid)
{
	char text[128], *rest;
	struct task_memory memory;

	read_small_file(path_format("%s/%d/statm", host->proc, pid).text, text, sizeof(text));
	memory.resident = strtoull(text + strcspn(text, " "), &rest, 10) * getpagesize();
	memory.shared = strtoull(rest, NULL, 10) * getpagesize();
	return memory;
}

int host_task_open(const struct host *host, int32_t pid, int32_t tid, const char *name)
{
	return open(path_format("%s/%d/task/%d/%s", host->proc, pid, tid, name).text,
		    O_RDONLY | O_CLOEXEC);
}

static bool read_again(int fd, char *text, size_t size)
{
	ssize_t length = pread(fd, text, size - 1, 0);

	text[MAX(length, 0)] = '\0';
	return length > 0;
}

bool read_task_state(int fd, struct task_state *state)
{
	enum { STATE_FIELD = 3, CPU_FIELD = 39 };
	char text[MAX_STAT_SIZE];

	read_again(fd, text, sizeof(text));
	*state = (struct task_state){ *stat_field(text, STATE_FIELD),
				      strtoul(stat_field(text, CPU_FIELD), NULL, 10) };
	return state->letter;
}

bool read_task_times(int fd, struct task_times *times)
{
	char text[128], *at;
	bool is_there = read_again(fd, text, sizeof(text));

	times->running = strtoull(text, &at, 10);
	times->queued = strtoull(at, NULL, 10);
	return is_there;
}

bool host_task_call(const struct host *host, int32_t pid, int32_t tid, struct task_call *call)
{
	enum { MOST_FIELDS = 8 };
	AUTO_CLOSE int fd = host_task_open(host, pid, tid, "syscall");
	uint64_t fields[MOST_FIELDS];
	size_t count = 0;
	char text[256], *at;

	if (fd < 0 || !read_again(fd, text, sizeof(text)))
		return false;
	errno = 0;
	*call = (struct task_call){ .blocking.number = strtoll(text, &at, 10) };
	while (count < MOST_FIELDS && *at == ' ')
		fields[count++] = strtoull(at, &at, 16);
	if (count < 2)
		return false;
	if (count == MOST_FIELDS)
		memcpy(call->blocking.arguments, fields, sizeof(call->blocking.arguments));
	call->sp = fields[count - 2];
	call->blocking.pc = fields[count - 1];
	call->blocking.is_32_bit = (call->sp | call->blocking.pc) <= UINT32_MAX;
	errno = 0;
	return call->blocking.pc;
}

struct path host_task_descriptor(const struct host *host, int32_t tid, int fd)
{
	struct path target;
	ssize_t length = readlink(path_format("%s/%d/fd/%d", host->proc, tid, fd).text, target.text,
				  sizeof(target.text) - 1);

	target.text[MAX(length, 0)] = '\0';
	return target;
}
