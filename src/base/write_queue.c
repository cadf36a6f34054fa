#include "base/write_queue.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>

#include "base/stream.h"
#include "base/units.h"

struct error *write_queue_open(struct write_queue *queue, int destination, const char *name)
{
	*queue = (struct write_queue){ memfd_create("ptop", MFD_CLOEXEC), destination, name, 0 };
	return queue->fd < 0 ? error_system(errno, "cannot create a file in memory") : NULL;
}

void write_queue_close(struct write_queue *queue)
{
	close_fd(&queue->fd);
}

uint64_t write_queue_backlog(const struct write_queue *queue)
{
	return queue->fd < 0 ? 0 : (uint64_t)lseek(queue->fd, 0, SEEK_CUR) - queue->sent;
}

int write_queue_awaited_fd(const struct write_queue *queue)
{
	return write_queue_backlog(queue) ? queue->destination : -1;
}

struct error *write_queue_send(struct write_queue *queue)
{
	char piece[64 * KIB];
	ssize_t size;

	if (!write_queue_backlog(queue))
		return NULL;
	while ((size = pread(queue->fd, piece, sizeof(piece), (off_t)queue->sent)) > 0) {
		ssize_t taken = stream_write_some(queue->destination, piece, size);

		if (taken < 0)
			return error_system(errno, "cannot write %s", queue->name);
		queue->sent += taken;
		if (taken < size) {
			fallocate(queue->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0,
				  (off_t)queue->sent);
			return NULL;
		}
	}
	if (size || ftruncate(queue->fd, 0))
		return error_system(errno, "cannot hold back what is for %s", queue->name);
	queue->sent = lseek(queue->fd, 0, SEEK_SET);
	return NULL;
}

struct error *write_queue_drain(struct write_queue *queue)
{
	while (write_queue_backlog(queue)) {
		if (!stream_wait(queue->destination))
			return error_code(
				ETIMEDOUT, "gave up writing the last %s of %s, as nobody reads it",
				format_size(write_queue_backlog(queue)).text, queue->name);
		TRY(write_queue_send(queue));
	}
	return NULL;
}
