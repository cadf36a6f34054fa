/*
 * Tells a target that is kept from a CPU, by other tasks or by its quota, from one that is blocked.
 * Both have few samples. It takes a few reads of /proc a second.
 */
#pragma once

#include "capture/capture.h"
#include "host/tasks.h"
#include "machine/machine.h"

enum target_state { TARGET_STATE_UNKNOWN, TARGET_IS_BLOCKED, TARGET_IS_STARVED };

/* All zeroes is ready. */
struct starvation {
	int32_t pid, tid; /* of the latest sample; the caller sets them */
	enum target_state state;
	uint64_t checked_at;

	/* One thread is followed from each check to the next. */
	int32_t watched_pid, watched_tid;
	struct task_times times;
	bool was_runnable;

	size_t next_slot;    /* in the machine's threads, which are looked at in turn */
	size_t slots_passed; /* since a thread was last found starved */
};

void starvation_check(struct starvation *starvation, const struct machine *machine,
		      const struct capture *capture, uint64_t now);
