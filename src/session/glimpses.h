/*
 * Python stacks where BPF cannot take them: read from outside, at a steady rate, from the threads
 * that are running. They are not of the moments of the samples, so they are an event of their own.
 */
#pragma once

#include "session/python.h"

#define GLIMPSE_INTERVAL (10 * MILLISECOND)

struct watched_thread {
	int32_t tid;
	int stat_fd;
	uint64_t serial, sampled_at;
};

/* Start with all zeroes after the first. */
struct glimpses {
	struct session *session;
	uint32_t event; /* 0 until there is one */
	VECTOR(struct watched_thread) threads;
	uint64_t due;
	bool has_read; /* some process has let itself be read */
	uint32_t failures;
};

void glimpses_deinit(struct glimpses *glimpses);

/* Adds the event ahead of need. */
MUST_CHECK struct error *glimpses_prepare(struct glimpses *glimpses);
/* A thread of a Python process has been sampled, so it is worth looking at for a while. */
MUST_CHECK struct error *glimpses_watch(struct glimpses *glimpses, const struct thread *thread,
					uint64_t time);
/* When to call glimpses_take(), or UINT64_MAX. */
uint64_t glimpses_deadline(const struct glimpses *glimpses);
MUST_CHECK struct error *glimpses_take(struct glimpses *glimpses, uint64_t now);
