/*
 * The stretch of time in view. Times count from the history's origin. Keys move it by whole slices.
 */
#pragma once

#include "query/timeline.h"

#define WINDOW_ALL UINT64_MAX

struct window {
	struct time_range range;
	bool is_frozen;
	uint64_t live_length;  /* or WINDOW_ALL */
	bool counts_from_mark; /* live, it then reaches back to @mark whatever its length */
	uint64_t mark;
	bool takes_long_steps; /* as a second gets nowhere in days */
};

/* @history is the range that there is. */
void window_follow(struct window *window, struct time_range history);
/* Freezes on @range, moved inside the history if it sticks out. */
void window_place(struct window *window, struct time_range range, struct time_range history);
/* Freezes on the part of @range that there is, even where that cuts a slice. */
void window_freeze_on(struct window *window, struct time_range range, struct time_range history);
/* The length that it keeps when moved: at least a slice, though it is empty just after the mark. */
uint64_t window_length(const struct window *window);
/* An empty window first takes in what has come since, or else the last slice. */
void window_freeze(struct window *window, struct time_range history);
void window_step(struct window *window, bool forward, struct time_range history);
void window_resize(struct window *window, bool wider, struct time_range history);
/* Freezes on the previous or next spike, and returns its position; or SIZE_MAX if there is none. */
size_t window_jump(struct window *window, const spike_vector *spikes, bool forward,
		   struct time_range history);
