#include "collect/wait_lookups.h"

#include <inttypes.h>
#include <poll.h>

#include "base/text.h"
#include "host/sockets.h"
#include "host/tasks.h"
#include "record/resource.h"
#include "record/system_calls.h"

#define MAX_SOCKETS 65536
#define LONGEST_LISTING (50 * MILLISECOND)
/* Listing sockets is followed by a rest of this many times its cost, of which a second is spared.
 */
#define LISTING_REST 20

static void forget_sockets(struct wait_lookups *lookups)
{
	text_vector_free(&lookups->socket_names);
	map_deinit(&lookups->sockets);
}

void wait_lookups_deinit(struct wait_lookups *lookups)
{
	futex_names_deinit(&lookups->futexes);
	forget_sockets(lookups);
	vector_free(&lookups->lock_waiters);
}

struct socket_search {
	struct wait_lookups *lookups;
	const struct collector *collector;
	uint64_t deadline;
};

static struct error *add_socket(struct wait_lookups *lookups, uint64_t inode, const char *name)
{
	TRY(text_vector_add(&lookups->socket_names, name, strlen(name)));
	return map_set(&lookups->sockets, inode, lookups->socket_names.count);
}

static struct error *note_socket(void *context, uint64_t inode, const char *name, bool *stop)
{
	const struct socket_search *search = context;

	*stop = collector_now(search->collector) > search->deadline;
	return map_get(&search->lookups->sockets, inode) ? NULL
							 : add_socket(search->lookups, inode, name);
}

static struct error *name_socket(struct wait_lookups *lookups, const struct blocked_call *blocked,
				 uint64_t inode, struct buffer *resource)
{
	const struct collector *collector = blocked->collector;
	struct label unknown = format_label("socket %" PRIu64, inode);
	uint64_t now = collector_now(collector);

	if (!map_get(&lookups->sockets, inode) && now >= lookups->sockets_rest_until) {
		struct socket_search search = { lookups, collector, now + LONGEST_LISTING };

		if (lookups->sockets.count > MAX_SOCKETS)
			forget_sockets(lookups);
		/* The process may end while it is read. */
		error_free(host_visit_sockets(collector_host(collector), blocked->thread->tid,
					      note_socket, &search));
		lookups->sockets_rest_until =
			MAX(lookups->sockets_rest_until, saturating_sub(now, SECOND)) +
			LISTING_REST * (collector_now(collector) - now);
		if (!map_get(&lookups->sockets, inode))
			TRY(add_socket(lookups, inode, unknown.text));
	}

	uint64_t number = map_get(&lookups->sockets, inode);

	buffer_puts(resource, number ? lookups->socket_names.items[number - 1] : unknown.text);
	return NULL;
}

static size_t read_argument(const struct blocked_call *blocked, uint64_t address, void *bytes,
			    size_t size)
{
	if (!may_read_memory(blocked->collector))
		return 0;
	return host_task_memory(collector_host(blocked->collector), blocked->thread->tid, address,
				bytes, size);
}

/* Of several files that are polled, none is the one until it has ended the wait. */
static int only_descriptor(const struct blocked_call *blocked, enum call_object object)
{
	const uint64_t *arguments = blocked->call.arguments;
	struct pollfd polled;

	if (object == ON_FILE)
		return (int)arguments[0];
	if (object == ON_POLL_SET && arguments[1] == 1 &&
	    read_argument(blocked, arguments[0], &polled, sizeof(polled)) == sizeof(polled))
		return polled.fd;
	return -1;
}

static void name_by_link(const char *link, struct blocking_call *call, struct buffer *resource)
{
	static const char deleted[] = " (deleted)", anonymous[] = "anon_inode:";
	size_t length = strlen(link) - (ends_with(link, deleted) ? strlen(deleted) : 0);

	if (starts_with(link, "pipe:[")) {
		call->file_mode = S_IFIFO;
		name_pipe(resource, strtoull(strchr(link, '[') + 1, NULL, 10));
	} else if (starts_with(link, anonymous)) {
		buffer_puts(resource, link + strlen(anonymous));
	} else if (*link) {
		size_t cut = saturating_sub(length, MAX_RESOURCE / 2);

		call->file_mode = starts_with(link, "/dev/") ? 0 : S_IFREG;
		buffer_puts(resource, cut ? "..." : "");
		buffer_add(resource, link + cut, length - cut);
	}
}

struct error *look_up_file(struct wait_lookups *lookups, struct blocked_call *blocked,
			   struct buffer *resource)
{
	enum call_object object = system_call_of(&blocked->call)->object;
	int fd = only_descriptor(blocked, object);

	if (object == ON_PATH) {
		char path[MAX_RESOURCE];
		size_t size =
			read_argument(blocked, blocked->call.arguments[1], path, sizeof(path));

		buffer_puts(resource, memchr(path, '\0', size) ? path : "");
	}
	if (fd < 0)
		return NULL;

	struct path link =
		host_task_descriptor(collector_host(blocked->collector), blocked->thread->tid, fd);

	if (!starts_with(link.text, "socket:[")) {
		name_by_link(link.text, &blocked->call, resource);
		return NULL;
	}
	blocked->call.file_mode = S_IFSOCK;
	return name_socket(lookups, blocked, strtoull(strchr(link.text, '[') + 1, NULL, 10),
			   resource);
}
