#include "collect/wait_reports.h"

#include <inttypes.h>
#include <signal.h>
#include <sys/socket.h>

#include "base/text.h"
#include "collect/wait_lookups.h"
#include "record/items.h"
#include "record/resource.h"

static struct other_thread thread_of(const struct reported_thread *reported)
{
	struct other_thread thread = { .pid = (int32_t)reported->pid,
				       .tid = (int32_t)reported->tid };

	memcpy(thread.name, reported->name, strnlen(reported->name, sizeof(thread.name) - 1));
	return thread;
}

/* @names are innermost first. */
static void add_names(struct buffer *path, struct cursor names)
{
	const char *name = cursor_string(&names);

	if (names.overrun)
		return;
	add_names(path, names);
	buffer_printf(path, "/%s", name);
}

static void name_socket(struct buffer *name, const struct reported_file *file, struct cursor path)
{
	struct socket_address address = { .port = file->port,
					  .is_ipv6 = file->family == AF_INET6,
					  .is_tcp = file->type == SOCK_STREAM,
					  .is_own = file->is_own_address };

	memcpy(address.bytes, file->address, sizeof(address.bytes));
	if (file->family == AF_UNIX)
		name_unix_socket(name, path, file->inode);
	else if ((file->family == AF_INET || address.is_ipv6) && file->type != SOCK_RAW)
		name_inet_socket(name, &address);
	else
		buffer_printf(name, "socket %" PRIu64, (uint64_t)file->inode);
}

static void name_file(struct buffer *name, const struct reported_file *file, struct cursor path)
{
	if (S_ISSOCK(file->mode)) {
		name_socket(name, file, path);
	} else if (S_ISFIFO(file->mode) && file->path_form == PATH_AS_GIVEN) {
		name_pipe(name, file->inode);
	} else if (file->path_form == PATH_AS_GIVEN) {
		buffer_puts(name, cursor_string(&path));
	} else if (file->mode) {
		buffer_puts(name, file->path_form == PATH_OF_INNER_NAMES ? "..." : "");
		add_names(name, path);
	}
}

/* Programs send some signals to tell that what is waited for has happened. */
static bool was_interrupted(const struct wait_report *report, const struct wait_facts *facts)
{
	const uint64_t messages =
		1u << (SIGCHLD - 1) | 1u << (SIGURG - 1) | 1u << (SIGUSR1 - 1) | 1u << (SIGIO - 1);
	bool awaits_signal = facts->kind == WAIT_POLL || facts->kind == WAIT_CHILD ||
			     (facts->kind == WAIT_SLEEP && !strstr(facts->call, "sleep"));

	return facts->ending == ENDED_BY_THREAD &&
	       report->signals & ~(awaits_signal ? messages : 0);
}

struct error *facts_of_blocking(struct futex_names *futexes, const struct thread *thread,
				const struct wait_report *report, struct cursor items,
				struct wait_facts *facts, struct buffer *resource)
{
	char resumed_function[sizeof(report->resumed_function) + 1] = {};
	struct blocking_call call = { .number = report->call,
				      .pc = report->pc,
				      .file_mode = report->file.mode,
				      .is_32_bit = report->is_32_bit,
				      .resumed_function = resumed_function };
	struct cursor path;

	memcpy(call.arguments, report->arguments, sizeof(call.arguments));
	memcpy(resumed_function, report->resumed_function, sizeof(report->resumed_function));
	*facts = (struct wait_facts){ .ending = report->ending,
				      .state = report->is_uninterruptible ? STATE_DISK
									  : STATE_SLEEPING };
	if (report->ending == ENDED_BY_INTERRUPT || report->ending == ENDED_BY_TIMER)
		strcpy(facts->waker.name, INTERRUPT_WAKER);
	else if (report->ending)
		facts->waker = thread_of(&report->waker);
	if (!*facts->waker.name && !facts->waker.tid)
		facts->ending = ENDING_UNKNOWN;
	wait_classify(&call, facts);
	if (was_interrupted(report, facts))
		facts->ending = ENDED_BY_SIGNAL;
	if (items_have(items, ITEM_WAITS_FOR_GIL)) {
		wait_blame_gil(facts);
		return NULL;
	}
	if (!report->blocked.weight)
		return NULL;
	if (report->lock[0] && wait_is_stall(*facts))
		facts->holder = holder_of_futex(thread, &call, report->lock);
	items_find(items, ITEM_WAIT_PATH, &path);
	name_file(resource, &report->file, path);
	if (report->file.is_of_server)
		wait_on_servers_socket(facts);
	if (!resource->size && facts->kind == WAIT_POLL && report->ending == ENDED_BY_TIMER)
		buffer_puts(resource, TIMEOUT_RESOURCE);
	TRY(describe_futex(futexes, thread, &call, facts, resource));
	facts->resource = buffer_text(resource);
	return buffer_check(resource);
}

struct wait_facts facts_of_queueing(const struct thread *thread, const struct wait_report *report)
{
	struct wait_facts facts = QUEUED_WAIT;

	if (report->obstacle == OBSTACLE_QUOTA) {
		facts.resource = QUOTA_RESOURCE;
	} else if (report->obstacle == OBSTACLE_STEAL) {
		facts.resource = STEAL_RESOURCE;
	} else if (report->obstacle == OBSTACLE_NONE) {
		strcpy(facts.holder.name, IDLE_HOLDER);
	} else {
		facts.queue_cpu = report->queue_cpu + 1;
		if ((int32_t)report->holder.tid != thread->tid)
			facts.holder = thread_of(&report->holder);
	}
	return facts;
}
