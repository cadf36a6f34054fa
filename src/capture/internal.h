/* The state of a capture, and what its files offer each other. */
#pragma once

#include "base/clock.h"
#include "capture/capture.h"
#include "capture/pmu.h"
#include "capture/refusal.h"
#include "capture/ring.h"
#include "capture/roster.h"
#include "capture/router.h"
#include "record/items.h"

#define NO_COUNTER UINT32_MAX

enum target_kind { TARGET_CPUS, TARGET_CGROUP, TARGET_TASKS, TARGET_COMMAND, TARGET_USER };

/* What an event is for. Each purpose before FOR_COUNTS has a ring on each CPU. */
enum purpose { FOR_METADATA, FOR_SAMPLES, FOR_STACK_COPIES, FOR_COUNTS };

#define RING_PURPOSES FOR_COUNTS
#define PURPOSE(purpose) (1u << (purpose))
#define MEASURING (PURPOSE(FOR_SAMPLES) | PURPOSE(FOR_COUNTS))
#define EVERYTHING (PURPOSE(FOR_METADATA) | MEASURING)

/* What not every kernel has. */
enum feature {
	FEATURE_MMAP2 = 1 << 0,
	FEATURE_COMM_EXEC = 1 << 1,
	FEATURE_BACKWARD = 1 << 2,
	FEATURE_KSYMBOL = 1 << 3,
	FEATURE_CGROUP = 1 << 4,
	FEATURE_INHERITED_GROUPS = 1 << 5,
	FEATURE_INHERIT_THREAD = 1 << 6,
	FEATURE_LOST_COUNT = 1 << 7,
	ALL_FEATURES = (1 << 8) - 1,
};

/* An event that is to be opened for each target on each of some CPUs. */
struct probe {
	enum purpose purpose;
	struct perf_event_attr attr;
	const char *name;
	struct cpu_set cpus;
	uint32_t layout;  /* in the decoder, for those that sample */
	uint32_t counter; /* in the recording, or NO_COUNTER */
	bool grouped;	  /* these are neighbours, and the first leads the others */
	bool is_cpu_wide; /* it is opened for all tasks of a CPU, and not for each thread */
	bool has_chosen_rate;
	bool is_routed; /* the router sees each of its samples */
	uint8_t tier;	/* of an event that takes the router's samples */
};

/* One open event. */
struct handle {
	int fd;
	uint32_t probe, cpu;
	bool is_member; /* of the group of the handle before it */
	uint64_t id;	/* 0 unless it samples */
	struct counter_value last;
};

/* The events of one thread on all CPUs, or of all tasks on one CPU. */
struct watch {
	int32_t pid, tid; /* ALL_TASKS for a CPU */
	uint32_t cpu;	  /* NO_CPU for a thread */
	unsigned purposes;
	bool inherit;
	uint32_t sampler, copy_bytes; /* of a second sampler; else 0 */
	bool is_late;		      /* it was added after the start */
	bool gone; /* the thread and its heirs have exited, or the CPU has been offline */
	uint64_t read_at;
	uint64_t switches, cpu_time; /* counted until then */
	VECTOR(struct handle) handles;
};

struct ring_set {
	struct ring *by_cpu; /* NULL until the set is opened */
	struct ring_shape shape;
};

/* The records of one sample ring, among those of a poll. */
struct batch {
	size_t end;
	uint64_t samples;
};

/* What the router's copies would take if every sample had one. */
struct copy_demand {
	uint64_t bytes; /* since the last review */
	double rate;	/* bytes a second, lately */
};

struct capture {
	struct host host;
	const struct kernel *kernel;
	struct recording *recording;
	text_vector *notes; /* NULL once it is open */

	struct buffer items; /* of the last sample that was decoded */

	enum target_kind target;
	char *target_text;
	uint32_t user;
	int cgroup;
	i32_vector processes;
	size_t descendants;   /* among those, which the user did not name */
	struct map covered;   /* for a user: the processes that are watched, also by inheritance */
	bool filters_cpus;    /* the target is tasks, but whole CPUs are sampled for it */
	struct roster roster; /* those tasks */
	bool roster_is_in_doubt;
	struct cpu_set present, online, chosen;
	core_types cores;

	unsigned features;
	bool user_mode_only, fell_back, overwrite;
	enum stack_mode stacks;
	uint32_t stack_bytes;
	uint64_t file_limit;
	event_specs events, named_counters;
	VECTOR(struct probe) probes;
	struct decoder decoder;

	struct ring_set rings[RING_PURPOSES];
	int epoll;
	VECTOR(struct watch) watches;
	struct router *router;
	size_t first_routed_layout; /* from there on, each tier has one for each event */
	struct map copied;	    /* by pid: the bytes of its second sampler, or 1 for a grant */
	struct copy_demand copy_demand;
	uint64_t thinned;	   /* see capture_take_thinned() */
	uint64_t announced_losses; /* the sum of all LOST records */
	uint32_t last_sampler;
	struct map sampler_by_id, sampler_ends;
	VECTOR(uint64_t) retired_ids;
	bool running;

	uint64_t polled[2]; /* when the last poll began, and the one before */
	uint64_t cpus_checked, next_sweep, next_recovery;
	int64_t clock_offset; /* of our time namespace, which the records know nothing of */
	record_list records;
	VECTOR(struct batch) batches;

	struct counter_value *changes; /* since they were last handed over */
	uint32_t busy_counter;
	bool counters_are_optional, counters_have_stopped;
	uint64_t harmful_switches; /* a second, of the thread that the counters slow the most */
	uint64_t *busy, busy_at;
};

static inline bool follows_tasks(const struct capture *capture)
{
	return capture->target != TARGET_CPUS && capture->target != TARGET_CGROUP;
}

static inline bool watches_cpus(const struct capture *capture)
{
	return !follows_tasks(capture) || capture->filters_cpus;
}

static inline uint64_t capture_now(const struct capture *capture)
{
	return capture->kernel->now(capture->kernel);
}

static inline uint32_t cpu_slots(const struct capture *capture)
{
	return capture->recording->cpus_available;
}

/* Whether a read of such an event ends in the number of its samples that the kernel has lost. */
static inline bool counts_its_losses(const struct capture *capture, const struct probe *probe)
{
	return (capture->features & FEATURE_LOST_COUNT) && !capture->overwrite &&
	       (probe->purpose == FOR_SAMPLES || probe->purpose == FOR_STACK_COPIES);
}

/* A place on @cpu that outlives every target, for rings and trials. */
static inline struct event_place own_place(const struct capture *capture, uint32_t cpu)
{
	return (struct event_place){ watches_cpus(capture) ? ALL_TASKS : getpid(), cpu, NO_GROUP,
				     false };
}

/*
 * Each file calls only those that come before it here. capture.c calls them all, and poll.c the
 * rest.
 */

/* probe.c */
/* With the spec's event and CPUs, in user mode if it must be. */
struct probe probe_for(const struct capture *capture, enum purpose purpose,
		       const struct event_spec *spec);
/* Whether a probe can be opened, as an errno value. Drops the core types that lack its event. */
int probe_try(const struct capture *capture, struct probe *probe);
/* Returns a descriptor, or a negated errno value. */
int probe_open(const struct capture *capture, struct perf_event_attr attr,
	       struct event_place place);
/* Whether such a result means that the PMU lacks the event, or refuses its settings. */
bool is_unsupported(int fd);

/* abilities.c: what this kernel lets this user do. May narrow the target to the user's tasks. */
MUST_CHECK struct error *abilities_find(struct capture *capture,
					const struct capture_config *config);
bool is_routable(const struct perf_event_attr *attr);
void features_apply(unsigned features, struct perf_event_attr *attr);

/* ring_sets.c */
MUST_CHECK struct error *ring_sets_open(struct capture *capture, uint32_t pages);
/* Opens them unless they are open, and fails if they cannot hold copies of @bytes. */
MUST_CHECK struct error *ring_sets_open_stack_copies(struct capture *capture, uint32_t bytes);
MUST_CHECK struct error *ring_sets_add_cpu(struct capture *capture, uint32_t cpu);
void ring_sets_close(struct capture *capture);
/* Lowers the rates that the user did not choose to what the rings can hold. */
bool ring_sets_fit_rates(struct capture *capture);
/* Lowers the rates of the second samplers that copy @bytes to the rings and the budget. */
void ring_sets_fit_copies(struct capture *capture, uint32_t bytes);

/* sampling.c: the probes for metadata and samples. */
MUST_CHECK struct error *sampling_plan(struct capture *capture,
				       const struct capture_config *config);
/* Once the rings exist: fits the rates to them, and fills in the recording and the decoder. */
MUST_CHECK struct error *sampling_settle(struct capture *capture);
/* Adds probes with copies of @bytes, unless there are some. */
MUST_CHECK struct error *sampling_plan_second(struct capture *capture, uint32_t bytes);
MUST_CHECK struct error *sampling_plan_tiers(struct capture *capture);

/* watch.c */
/* Opens the probes that @watch asks for, and keeps it. */
MUST_CHECK struct error *watch_add(struct capture *capture, struct watch watch);
MUST_CHECK struct error *watch_add_cpu(struct capture *capture, uint32_t cpu);
void watch_switch(const struct capture *capture, const struct watch *watch, bool on);
bool watch_has_ended(const struct capture *capture, struct watch *watch);
/* Closes its events, and leaves it in the list. */
void watch_close(struct capture *capture, struct watch *watch);
void watches_truncate(struct capture *capture, size_t count);
/* Closes the watches that are gone. Their counts must have been collected. */
MUST_CHECK struct error *watches_sweep(struct capture *capture);

/* target.c */
MUST_CHECK struct error *target_choose(struct capture *capture,
				       const struct capture_config *config);
MUST_CHECK struct error *target_attach(struct capture *capture,
				       const struct capture_config *config);
/* Each thread gets a watch with the purposes and the sampler of @model. */
MUST_CHECK struct error *target_attach_process(struct capture *capture, int32_t pid,
					       struct watch model);
MUST_CHECK struct error *target_describe(struct capture *capture,
					 const struct capture_config *config);

/* counters.c */
/* How much is counted beside what the user named. Each takes fewer files than the one before. */
enum counter_plan { COUNT_DEFAULTS, COUNT_CPU_TIME, COUNT_NOTHING };

/* Replaces any earlier plan. */
MUST_CHECK struct error *counters_plan(struct capture *capture, enum counter_plan plan);
MUST_CHECK struct error *counters_start(struct capture *capture);
void counters_collect(struct capture *capture, struct watch *watch);

/* copies.c */
/* Once the other rings exist. Without rings of its own, the router is given up. */
MUST_CHECK struct error *copies_plan(struct capture *capture);
/* Once the target has been attached to. */
MUST_CHECK struct error *copies_begin(struct capture *capture);
/* Completes a decoded sample. False if it is malformed. */
bool copies_decode(struct capture *capture, const void *bytes, struct record *record);
/* Takes in the bytes of the last @interval. One in so many samples then fits COPY_BUDGET. */
uint32_t copy_demand_review(struct copy_demand *demand, uint64_t interval);
MUST_CHECK struct error *copies_forget_exited(struct capture *capture);

/* poll.c */
/* Tells the recording the time of day. False if ptop lost its CPU between the two clocks. */
bool capture_read_wall_clock(struct capture *capture);

/* upkeep.c: follows CPUs and a user's processes as they come and go. */
/* If a CPU has run unwatched, sets @blind_since to the earliest that this may have begun. */
MUST_CHECK struct error *upkeep_run(struct capture *capture, uint64_t now, uint64_t *blind_since);
