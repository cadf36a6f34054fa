/* Holds output back while its reader is slow, so that the writer never has to wait. */
#pragma once

#include "base/error.h"

struct write_queue {
	int fd; /* a file in memory, for the writer to append to */
	int destination;
	const char *name; /* of the destination, for errors */
	uint64_t sent;
};

#define WRITE_QUEUE_CLOSED ((struct write_queue){ .fd = -1, .destination = -1 })

/* The queue does not close @destination. */
MUST_CHECK struct error *write_queue_open(struct write_queue *queue, int destination,
					  const char *name);
void write_queue_close(struct write_queue *queue);
/* Bytes that the destination has yet to take. 0 in a closed queue. */
uint64_t write_queue_backlog(const struct write_queue *queue);
/* The descriptor whose room the queue is waiting for, or -1. */
int write_queue_awaited_fd(const struct write_queue *queue);
/* Sends what the destination takes now. */
MUST_CHECK struct error *write_queue_send(struct write_queue *queue);
/* Sends everything, unless stream_wait() gives up. */
MUST_CHECK struct error *write_queue_drain(struct write_queue *queue);
