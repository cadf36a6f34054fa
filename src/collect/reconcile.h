/* Keeps a live machine true to /proc and /sys wherever the records cannot be relied on. */
#pragma once

#include "base/clock.h"
#include "capture/capture.h"
#include "machine/machine.h"

struct reconciler {
	struct machine *machine;
	struct capture *capture;
	struct time_range doubt; /* when records about tasks may have been lost */
	bool wants_exits, wants_modules;
	int64_t device_events;
	int device_events_fd; /* It stays open, as it is read at most polls; or it is -1. */
	uint64_t next_survey, next_cgroup_survey;
	uint64_t next_device_check, next_module_survey;
	uint64_t next_search; /* for kernel code that no known module has */
	size_t cgroups_surveyed;
	i32_vector unknown_pids; /* a user's processes that were unknown at the last survey */
	/* These were sampled since the last poll, and may have become that user's. */
	i32_vector other_pids;
	bool follows_user;
	uint32_t user;
};

/* Learns what predates the capture. */
MUST_CHECK struct error *reconciler_init(struct reconciler *reconciler, struct machine *machine,
					 struct capture *capture);
/* Accepts all zeroes. */
void reconciler_deinit(struct reconciler *reconciler);

void reconciler_doubt_since(struct reconciler *reconciler, uint64_t time);
/* Looks up whatever the sample needs and the machine lacks, and gives its thread. */
MUST_CHECK struct error *reconcile_sample(struct reconciler *reconciler,
					  const struct record *record, struct thread **thread);
/* For a sample of a process that is no part of the target. */
MUST_CHECK struct error *reconciler_note_other_process(struct reconciler *reconciler, int32_t pid);
/* Looks for changes that no record tells of, if that is due. */
MUST_CHECK struct error *reconcile_changes(struct reconciler *reconciler, uint64_t now);
