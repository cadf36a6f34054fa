/*
 * Waits in the history. A wait is cut into pieces, one sample for each slice that it covers. A
 * piece has the time of its start and its length as its period, and only the last piece has a CPU.
 *
 * Most threads of most machines sleep for very long. Their pieces are the same in slice after
 * slice, so those are kept in benches, which slices share until a thread comes or goes.
 */
#pragma once

#include "history/history.h"

#define STILL_WAITING UINT64_MAX

/* Who waits and where. It holds all three until wait_site_release(). */
struct wait_site {
	uint32_t context, stack, native_stack;
};

/* Takes the chains as history_add_sample() does. */
MUST_CHECK struct error *wait_site_intern(struct history *history,
					  const struct context_key *context, struct chain chain,
					  struct chain native, struct wait_site *site);
void wait_site_release(struct history *history, struct wait_site site);

/* What lies before the first open slice is left out. */
MUST_CHECK struct error *history_add_wait(struct history *history, struct wait_site site,
					  struct time_range times, uint32_t cpu);
/* A wait that goes on. It is valid until it has ended and the slice of its end is sealed. */
MUST_CHECK struct error *history_begin_wait(struct history *history, struct wait_site site,
					    uint64_t from, struct long_wait **wait);
/* With UNKNOWN_CPU, the caller may add the rest of it as another wait. */
void history_end_wait(struct long_wait *wait, uint64_t to, uint32_t cpu);
/* Leaves only the sealed part of a wait that has ended. The wait is then no longer valid. */
void history_take_back_wait(struct long_wait *wait);

/* How much of @range, from the origin, lies in the history's times without waits. */
uint64_t history_time_without_waits(const struct history *history, struct time_range range);

/* The rest is for history.c. */
/* Makes the slices that long waits cover before @time. */
MUST_CHECK struct error *long_waits_prepare(struct history *history, uint64_t time);
/* Gives its pieces to a slice that is about to be sealed. Slices must come in order. */
MUST_CHECK struct error *long_waits_fill(struct history *history, struct slice *slice);
void bench_release(struct history *history, struct slice *bench);
void long_waits_deinit(struct history *history);
