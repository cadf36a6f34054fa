/*
 * A collector is one kind of measurement beside the samples themselves, or one way of taking it.
 * The live source knows only this table. docs/capture.md tells how to add one.
 */
#pragma once

#include "base/units.h"
#include "capture/capture.h"
#include "capture/kernel.h"
#include "session/session.h"

struct collector;

/* The collectors of one live session, and what they all work with. */
struct collectors {
	struct session *session;
	struct capture *capture;
	const struct kernel *kernel;
	VECTOR(struct collector *) running;
	/* Sampling began at this time, which is after the first collectors started. */
	uint64_t began;

	enum stack_mode stacks;
	bool reads_cmdlines, asks_every_jvm, launches_command, has_screen;
};

/* A sample of the target, on its way into the history. */
struct live_sample {
	const struct captured *captured;
	const struct record *record;
	struct thread *thread;
	bool is_dropped;	      /* A collector sets this to keep it out of the history. */
	struct chain_outcome outcome; /* This is known once it has been stored. */
};

struct poll_time {
	uint64_t now;
	uint64_t known; /* All records up to this time have been taken in. /proc is ahead of it. */
};

/* Any operation may be NULL. Times are by the records' clock. */
struct collector_ops {
	const char *feature; /* This is what the user knows it as. */
	size_t size; /* Its state has this size, begins with its struct collector, and is zeroed. */

	struct error *(*start)(struct collector *collector);
	/* The events have been enabled. One that starts after that does not get this. */
	struct error *(*on_enable)(struct collector *collector, uint64_t now);
	/* The rings have been copied, and their records are about to be taken in. */
	struct error *(*on_drain)(struct collector *collector, uint64_t now);
	/* The machine is about to take a record of this time, about a task or its maps. */
	struct error *(*before_task)(struct collector *collector, uint64_t time);
	/* Takes a record about a task or its maps, after the machine has. */
	struct error *(*on_task)(struct collector *collector, const struct record *record);
	/* Sees each sample before it is stored. It must not rely on the order of the collectors. */
	struct error *(*on_sample)(struct collector *collector, struct live_sample *sample);
	/* Stores a sample of the collector's own event, and sets its outcome. */
	struct error *(*store)(struct collector *collector, struct live_sample *sample);
	/* Sees each sample after it has been stored. */
	struct error *(*on_stack)(struct collector *collector, const struct live_sample *sample);
	/* Tells when it needs a poll between the regular ones, or gives UINT64_MAX. */
	uint64_t (*deadline)(const struct collector *collector);
	/* Is called after each poll, whoever asked for that, and does a bounded amount of work. */
	struct error *(*poll)(struct collector *collector, struct poll_time time);
	/* Tells up to when it has added all that the screen should have. */
	uint64_t (*complete_until)(const struct collector *collector, uint64_t known);
	/* Tells how the feature is taken and, if not by BPF, why. An empty text is not shown. */
	struct sentence (*explain)(const struct collector *collector);
	/* Sampling has ended, and all records have been taken in. */
	struct error *(*finish)(struct collector *collector, uint64_t now);
	/* Frees what it holds. It is also called after a start that failed. */
	void (*stop)(struct collector *collector);
};

struct collector {
	const struct collector_ops *ops;
	struct collectors *all;
	struct session *session;
	uint32_t event; /* This is the position of its own event, or 0 if it has none. */
};

/* Starts a collector, at any time. @event is one that it takes over from another, or 0. */
MUST_CHECK struct error *collectors_start(struct collectors *all, const struct collector_ops *ops,
					  uint32_t event);
/* Gives NULL unless such a collector is running. */
struct collector *collectors_find(const struct collectors *all, const struct collector_ops *ops);
/* The workers must have finished their jobs. */
void collectors_stop(struct collectors *all);

/* Adds an event whose samples ptop makes itself, of the software event @config's kind. */
MUST_CHECK struct error *collectors_add_event(struct collectors *all, const char *name,
					      uint64_t config, uint64_t period, uint32_t *event);

/* The same for an event that BPF reports. It gives the one of that name if there is one. */
MUST_CHECK struct error *collectors_add_reported_event(struct collectors *all, const char *name,
						       uint32_t *event);
/* Fails with a sentence about @what unless BPF can report on all of the target. */
MUST_CHECK struct error *collectors_need_bpf(const struct collectors *all, const char *what);

static inline uint64_t collector_now(const struct collector *collector)
{
	return collector->all->kernel->now(collector->all->kernel);
}

static inline const struct host *collector_host(const struct collector *collector)
{
	return collector->session->machine.host;
}

/* Tells why BPF does not read the memory of processes at their samples, or gives NULL if it may. */
const char *bpf_read_refusal(const struct collectors *all);

/*
 * Calls an operation of each collector that has it, and returns at an error. One may start another.
 */
#define TRY_COLLECTORS(all, operation, ...)                                                        \
	for (size_t index_ = 0; index_ < (all)->running.count; index_++) {                         \
		struct collector *collector_ = (all)->running.items[index_];                       \
		if (collector_->ops->operation)                                                    \
			TRY(collector_->ops->operation(collector_, __VA_ARGS__));                  \
	}
