/* Holds output back while its reader is slow, so that the writer never has to wait. */
#pragma once

#include "base/error.h"

struct spool {
	int fd; /* a file in memory, for the writer to append to */
	int destination;
	const char *name; /* of the destination, for errors */
	uint64_t sent;
};

#define SPOOL_CLOSED ((struct spool){ .fd = -1, .destination = -1 })

/* The spool does not close @destination. */
MUST_CHECK struct error *spool_open(struct spool *spool, int destination, const char *name);
void spool_close(struct spool *spool);
/* Bytes that the destination has yet to take. 0 in a closed spool. */
uint64_t spool_backlog(const struct spool *spool);
/* The descriptor whose room the spool is waiting for, or -1. */
int spool_awaited_fd(const struct spool *spool);
/* Sends what the destination takes now. */
MUST_CHECK struct error *spool_send(struct spool *spool);
/* Sends everything, unless stream_wait() gives up. */
MUST_CHECK struct error *spool_drain(struct spool *spool);
