/*
 * Python stacks where BPF cannot take them: read from outside, at a steady rate, from the threads
 * that are running. They are not of the moments of the samples, so they are an event of their own.
 */
#pragma once

#include "session/python.h"

#define REMOTE_INTERVAL (10 * MILLISECOND)

struct watched_thread {
	int32_t tid;
	int stat_fd;
	uint64_t serial, sampled_at;
};

/* Start with all zeroes after the first. */
struct remote_stacks {
	struct session *session;
	uint32_t event; /* 0 until there is one */
	VECTOR(struct watched_thread) threads;
	uint64_t due;
	bool has_read; /* some process has let itself be read */
	uint32_t failures;
};

void remote_stacks_deinit(struct remote_stacks *remote);

/* Adds the event ahead of need. */
MUST_CHECK struct error *remote_stacks_prepare(struct remote_stacks *remote);
/* A thread of a Python process has been sampled, so it is worth looking at for a while. */
MUST_CHECK struct error *remote_stacks_watch(struct remote_stacks *remote,
					     const struct thread *thread, uint64_t time);
/* When to call remote_stacks_take(), or UINT64_MAX. */
uint64_t remote_stacks_deadline(const struct remote_stacks *remote);
MUST_CHECK struct error *remote_stacks_take(struct remote_stacks *remote, uint64_t now);
