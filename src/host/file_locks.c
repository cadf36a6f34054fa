#include "host/file_locks.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/directory.h"

#define MAX_FILES_SEARCHED 1024

struct lock_listing {
	lock_waiter_vector *waiters;
	int32_t holder;
};

/*
 * A lock is "1: FLOCK ADVISORY WRITE 123 08:01:456 0 EOF". Those who wait for it follow in the
 * same form, with an arrow after the number.
 */
static struct error *note_lock(void *context, char *line, UNUSED bool *stop)
{
	struct lock_listing *listing = context;
	const char *arrow = strstr(line, "->"), *last_colon = strrchr(line, ':');
	int pid_at = 0;

	if (!last_colon)
		return NULL;
	if (sscanf(arrow ? arrow : line, "%*s %*s %*s %*s %n", &pid_at) < 0 || !pid_at)
		return NULL;

	int32_t pid = (int32_t)strtol((arrow ? arrow : line) + pid_at, NULL, 10);

	if (!arrow) {
		listing->holder = pid;
		return NULL;
	}
	return vector_push(listing->waiters,
			   (struct lock_waiter){ .pid = pid,
						 .holder = listing->holder,
						 .inode = strtoull(last_colon + 1, NULL, 10) });
}

struct error *host_list_lock_waiters(const struct host *host, lock_waiter_vector *waiters)
{
	return host_read_lines(host, "locks", note_lock,
			       &(struct lock_listing){ .waiters = waiters });
}

uint64_t host_task_inode(const struct host *host, int32_t tid, int fd)
{
	char text[512];

	if (!read_small_file(path_format("%s/%d/fdinfo/%d", host->proc, tid, fd).text, text,
			     sizeof(text)))
		return 0;

	const char *line = strstr(text, "\nino:");

	return line ? strtoull(line + strlen("\nino:"), NULL, 10) : 0;
}

bool host_task_may_have_lock(const struct host *host, int32_t pid, uint64_t inode)
{
	struct path folder = path_format("%s/%d/fdinfo", host->proc, pid);
	struct label ending = format_label(":%" PRIu64 " ", inode);
	AUTO(text_vector_free) text_vector files = {};
	char text[1024];

	/* Another user's files cannot be listed. */
	if (failed(list_directory(folder.text, &files)) || !files.count ||
	    files.count > MAX_FILES_SEARCHED)
		return true;
	vector_for_each(file, &files)
		if (!read_small_file(path_format("%s/%s", folder.text, *file).text, text,
				     sizeof(text)) ||
		    (strstr(text, "\nlock:") && strstr(text, ending.text)))
			return true;
	return false;
}
