/* A condition on CPU use, on waits or on the OOM killer that fires once each time it comes true. */
#pragma once

#include "query/usage.h"

/* How long a recording goes on after the trigger before it is saved. */
#define TRIGGER_AFTERMATH SECOND
#define TRIGGER_DEFAULT_KEEP 20

struct trigger {
	bool is_set, is_below, is_of_oom_kills;
	uint64_t longest_wait; /* if not 0, the condition is a stall that is longer than this */
	bool is_of_one_cpu;    /* as for processes; otherwise of all the watched CPUs */
	double threshold;      /* percent */
	uint64_t sustain;

	bool has_fired;		 /* and the condition has not ended yet */
	uint64_t holding, quiet; /* for how long the condition has been true, or false */
	uint64_t checked_until;
};

/* cpu>80, or cpu>80:2.5 to demand it for that many seconds; wait>0.5; or oom. */
MUST_CHECK struct error *trigger_parse(struct trigger *trigger, const char *text);
/* Takes the CPU use during the next @duration, and tells whether to fire. */
bool trigger_observe(struct trigger *trigger, double use, uint64_t duration);
/* Observes the slices that have been sealed since the last call. */
MUST_CHECK struct error *trigger_check(struct trigger *trigger, struct session *const *session,
				       bool *fires);
