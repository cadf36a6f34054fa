/*
 * A seeded tale of processes that fork, exec, rename themselves, remap, run and exit, told to a
 * synthetic session. It keeps a plain account of each sample, to check the session against.
 */
#pragma once

#include "synthetic.h"

#define STORY_TASKS 12
#define STORY_NAMES 5
#define STORY_SLOTS 4
#define STORY_LIBRARIES 8
#define STORY_DEPTH 7

struct told_sample {
	uint64_t time, period;
	int32_t pid, tid;
	uint32_t cpu, name;
	size_t depth;
	uint64_t addresses[STORY_DEPTH]; /* innermost first */
	uint32_t libraries[STORY_DEPTH];
};

struct story_task {
	int32_t pid, tid; /* 0 in a free place */
	uint32_t name;
	uint32_t libraries[STORY_SLOTS];
};

/* Start with the session and a seed. */
struct story {
	struct synthetic *synthetic;
	uint64_t seed;
	int32_t last_id;
	struct story_task tasks[STORY_TASKS];
	VECTOR(struct told_sample) samples;
};

void story_deinit(struct story *story);
/* Goes on for @duration, with about 4,000 samples a second, and seals the history. */
void story_tell(struct story *story, uint64_t duration);
/* Every task exits. */
void story_end(struct story *story);
/* Asserts that @session's slices in @range hold the samples told then, and nothing else. */
void assert_story_in(const struct story *story, const struct session *session,
		     struct time_range range);

/* Names and libraries end in their number: "task3", "lib5.so". */
static inline uint32_t story_number(const char *name)
{
	return (uint32_t)(name[strcspn(name, "0123456789")] - '0');
}
