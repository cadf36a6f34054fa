#include "base/spool.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>

#include "base/stream.h"
#include "base/units.h"

struct error *spool_open(struct spool *spool, int destination, const char *name)
{
	*spool = (struct spool){ memfd_create("ptop", MFD_CLOEXEC), destination, name, 0 };
	return spool->fd < 0 ? error_system(errno, "cannot create a file in memory") : NULL;
}

void spool_close(struct spool *spool)
{
	close_fd(&spool->fd);
}

uint64_t spool_backlog(const struct spool *spool)
{
	return spool->fd < 0 ? 0 : (uint64_t)lseek(spool->fd, 0, SEEK_CUR) - spool->sent;
}

int spool_awaited_fd(const struct spool *spool)
{
	return spool_backlog(spool) ? spool->destination : -1;
}

struct error *spool_send(struct spool *spool)
{
	char piece[64 * KIB];
	ssize_t size;

	if (!spool_backlog(spool))
		return NULL;
	while ((size = pread(spool->fd, piece, sizeof(piece), (off_t)spool->sent)) > 0) {
		ssize_t taken = stream_write_some(spool->destination, piece, size);

		if (taken < 0)
			return error_system(errno, "cannot write %s", spool->name);
		spool->sent += taken;
		if (taken < size) {
			fallocate(spool->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0,
				  (off_t)spool->sent);
			return NULL;
		}
	}
	if (size || ftruncate(spool->fd, 0))
		return error_system(errno, "cannot hold back what is for %s", spool->name);
	spool->sent = lseek(spool->fd, 0, SEEK_SET);
	return NULL;
}

struct error *spool_drain(struct spool *spool)
{
	while (spool_backlog(spool)) {
		if (!stream_wait(spool->destination))
			return error_code(ETIMEDOUT,
					  "gave up writing the last %s of %s, as nobody reads it",
					  format_size(spool_backlog(spool)).text, spool->name);
		TRY(spool_send(spool));
	}
	return NULL;
}
