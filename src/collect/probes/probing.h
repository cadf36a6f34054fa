/*
 * One request to probe, from its plan through a trial that measures its cost to the probes in
 * place. What the user should know of it goes into the session's notes.
 */
#pragma once

#include "collect/collector.h"
#include "collect/probes/guard.h"
#include "collect/probes/planning.h"

#define DEFAULT_CALL_BUDGET 0.05
#define DEFAULT_HEAP_BUDGET 0.10

struct probe_request {
	struct probe_subject subject; /* It is copied. */
	int32_t pid;	     /* This is probed with its descendants. With 0, all the target is. */
	const char *program; /* Unless this is NULL, the target is about to run it. */
	double budget;	     /* It is a share of a process's time, or 0 for the default. */
	bool asks_first;     /* After the trial, it waits for probing_accept(). */
};

enum probing_state { PROBING_PLANS, PROBING_TRIES, PROBING_ASKS, PROBING_RUNS, PROBING_HAS_ENDED };

struct probing {
	enum probing_state state;
	struct guard_status status; /* as of the last poll */
	struct probes *probes;
	/* This tells the cost while it asks, and the reason once it has ended. */
	struct sentence verdict;
	bool has_run;
	uint64_t ran_from;  /* This is 0 until it runs. */
	uint64_t ran_until; /* Once it has ended, the probes were all in place until then. */

	/* The rest is private. */
	struct collectors *all;
	struct probe_request request;
	struct guard *guard;
	struct planner planner;
	struct map pids, pids_to_survey, planned_files;
	text_vector functions;
	uint64_t found_names, began, polled_at;
	struct error *refusal, *failure;
	bool is_guard_lost; /* Its thread hangs, so the programs must stay. */
	bool is_launched;
	bool has_stepped_entry; /* Then both ends of a call cost what a stepped hit does. */
	bool has_go, has_told_missing, has_told_bursts, has_told_limit;
};

/* Reports of BPF become samples of @event. It needs probing_free() even when it fails. */
MUST_CHECK struct error *probing_new(struct collectors *all, const struct probe_request *request,
				     uint32_t event, struct probing **probing);
/* Accepts NULL. */
void probing_free(struct probing *probing);
/* Removes the probes for good. What the programs have left can still be read. */
void probing_end(struct probing *probing, struct sentence reason);
/* Places the probes after it has asked. */
void probing_accept(struct probing *probing);
/* Waits until the probes are in place, and fails with the reason if they cannot be. */
MUST_CHECK struct error *probing_settle(struct probing *probing);

/* A collector passes these operations on. */
MUST_CHECK struct error *probing_on_task(struct probing *probing, const struct record *record);
MUST_CHECK struct error *probing_poll(struct probing *probing, uint64_t now);
uint64_t probing_deadline(const struct probing *probing);
/* Whether the process is probed, but only in bursts. */
bool probing_bursts_in(const struct probing *probing, int32_t pid);
