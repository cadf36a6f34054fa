/* The state of a capture, and what its files offer each other. */
#pragma once

#include "base/clock.h"
#include "capture/capture.h"
#include "capture/pmu.h"
#include "capture/refusal.h"
#include "capture/ring.h"
#include "capture/target_tasks.h"

#define CPU_CHECK_INTERVAL (500 * MILLISECOND)
#define NO_COUNTER UINT32_MAX

enum target_kind { TARGET_CPUS, TARGET_CGROUP, TARGET_TASKS, TARGET_COMMAND, TARGET_USER };

/* What an event is for. Each purpose before FOR_COUNTS has a ring on each CPU. */
enum purpose {
	FOR_METADATA,
	FOR_SAMPLES,
	FOR_ADDED_EVENTS,
	FOR_BPF_OUTPUT,
	FOR_STACK_COPIES,
	FOR_COUNTS
};

#define RING_PURPOSES FOR_COUNTS
#define PURPOSE(purpose) (1u << (purpose))
#define MEASURING (PURPOSE(FOR_SAMPLES) | PURPOSE(FOR_COUNTS))
#define EVERYTHING (PURPOSE(FOR_METADATA) | MEASURING | PURPOSE(FOR_ADDED_EVENTS))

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
struct evsel {
	enum purpose purpose;
	struct perf_event_attr attr;
	const char *name;
	struct cpu_set cpus;
	uint32_t layout;  /* in the decoder, for those that sample */
	uint32_t counter; /* in the recording, or NO_COUNTER */
	bool grouped;	  /* these are neighbours, and the first leads the others */
	bool is_cpu_wide; /* it is opened for all tasks of a CPU, and not for each thread */
	bool has_chosen_rate;
	bool is_paused;	  /* It is opened as the others are, but not enabled. */
	bool has_program; /* A BPF program runs at each of its samples. */
	int program;
	uint8_t output; /* This is which of BPF's outputs it is. */
};

/* One open event. */
struct event_fd {
	int fd;
	uint32_t evsel, cpu;
	bool is_member; /* of the group of the event before it */
	uint64_t id;	/* 0 unless it samples */
	struct counter_value last;
};

/* The events of one thread on all CPUs, or of all tasks on one CPU. */
struct attachment {
	int32_t pid, tid; /* ALL_TASKS for a CPU */
	uint32_t cpu;	  /* NO_CPU for a thread */
	unsigned purposes;
	uint32_t first_evsel; /* Those before this one are in another attachment. */
	bool inherit;
	uint32_t sampler, copy_bytes; /* of a second sampler; else 0 */
	bool is_late;		      /* it was added after the start */
	bool gone; /* the thread and its children have exited, or the CPU has been offline */
	uint64_t read_at;
	uint64_t switches, cpu_time; /* counted until then */
	VECTOR(struct event_fd) fds;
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

struct capture {
	struct host host;
	const struct kernel *kernel;
	struct recording *recording;
	text_vector *notes; /* NULL once it is open */

	enum target_kind target;
	char *target_text;
	uint32_t user;
	int cgroup;
	i32_vector processes;
	size_t descendants; /* among those, which the user did not name */
	struct map covered; /* for a user: the processes that are watched, also by inheritance */
	bool filters_cpus;  /* the target is tasks, but whole CPUs are sampled for it */
	struct target_tasks tasks; /* those tasks */
	bool tasks_are_in_doubt;
	struct cpu_set present, online, chosen;
	core_types cores;

	unsigned features;
	bool user_mode_only, fell_back, overwrite;
	enum stack_mode stacks;
	uint32_t stack_bytes;
	uint64_t file_limit;
	event_specs events, named_counters, added_events;
	struct map evsel_by_added_event; /* The value is its position plus 1. */
	VECTOR(struct evsel) evsels;
	struct decoder decoder;

	struct ring_set rings[RING_PURPOSES];
	int epoll;
	VECTOR(struct attachment) attachments;
	VECTOR(uint64_t) retired_ids;
	bool running, has_stopped;

	struct bpf *bpf;
	struct error *bpf_refusal;
	bool wants_bpf_sampler, has_bpf_sampler, has_bpf_waits;
	struct map quota_pids, new_pids; /* The programs know the first, and not yet the second. */

	uint32_t last_sampler;
	struct map copy_bytes_by_pid, sampler_by_id, sampler_ends;

	uint64_t polled[2]; /* when the last poll began, and the one before */
	uint64_t cpus_checked, next_sweep, next_recovery;
	int64_t clock_offset; /* of our time namespace, which the records know nothing of */
	record_list records;
	VECTOR(struct batch) batches;
	ring_losses losses;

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

static inline uint32_t ring_number(enum purpose purpose, uint32_t cpu)
{
	return cpu * RING_PURPOSES + purpose;
}

/* Whether a read of such an event ends in the number of its samples that the kernel has lost. */
static inline bool counts_its_losses(const struct capture *capture, const struct evsel *evsel)
{
	return (capture->features & FEATURE_LOST_COUNT) && !capture->overwrite &&
	       evsel->purpose != FOR_METADATA && evsel->purpose != FOR_COUNTS;
}

/* Tells whether it only adds events to a task that is watched anyway. */
static inline bool is_supplement(const struct attachment *attachment)
{
	return attachment->purposes == PURPOSE(FOR_STACK_COPIES) ||
	       attachment->purposes == PURPOSE(FOR_ADDED_EVENTS);
}

/* The layouts of BPF's outputs have this for an event, as each sample tells its own. */
#define EVENT_IN_ITEM UINT32_MAX

/* A place on @cpu that outlives every target, for rings and trials. */
static inline struct event_place own_place(const struct capture *capture, uint32_t cpu)
{
	return (struct event_place){ watches_cpus(capture) ? ALL_TASKS : getpid(), cpu, NO_GROUP,
				     false };
}

/* evsel.c */
/* With the spec's event and CPUs, in user mode if it must be. */
struct evsel evsel_for(const struct capture *capture, enum purpose purpose,
		       const struct event_spec *spec);
/* Whether an evsel can be opened, as an errno value. Drops the core types that lack its event. */
int evsel_try(const struct capture *capture, struct evsel *evsel);
/* Returns a descriptor, or a negated errno value. */
int evsel_open(const struct capture *capture, struct perf_event_attr attr,
	       struct event_place place);
/* Whether such a result means that the PMU lacks the event, or refuses its settings. */
bool is_unsupported(int fd);

/* bpf_sampling.c. Where BPF cannot be had, these keep the reason and do not fail. */
MUST_CHECK struct error *bpf_sampling_open(struct capture *capture);
void bpf_sampling_close(struct capture *capture);
/* Opens the outputs' rings and loads the samplers. Call it once the other rings exist. */
MUST_CHECK struct error *bpf_sampling_plan(struct capture *capture,
					   const struct capture_config *config);
/* Lets the programs of waits report, once they are attached and the outputs are enabled. */
void bpf_sampling_start_waits(struct capture *capture);
/* Completes a sample that an output has written. It returns false if that is malformed. */
bool bpf_sampling_decode(struct capture *capture, struct captured *captured);
/* Takes the FORK or EXIT of a process of the target. The programs learn of those that last. */
MUST_CHECK struct error *bpf_sampling_note_task(struct capture *capture, uint32_t type,
						int32_t pid);
MUST_CHECK struct error *bpf_sampling_add_new_tasks(struct capture *capture);
MUST_CHECK struct error *bpf_sampling_forget_exited(struct capture *capture);

/* abilities.c: what this kernel lets this user do. May narrow the target to the user's tasks. */
MUST_CHECK struct error *abilities_find(struct capture *capture,
					const struct capture_config *config);
void features_apply(unsigned features, struct perf_event_attr *attr);

/* ring_sets.c */
MUST_CHECK struct error *ring_sets_open(struct capture *capture, uint32_t pages);
/* Opens the rings of @purpose unless they are open, and fails if they cannot hold its records. */
MUST_CHECK struct error *ring_sets_open_late(struct capture *capture, enum purpose purpose);
MUST_CHECK struct error *ring_sets_add_cpu(struct capture *capture, uint32_t cpu);
void ring_sets_close(struct capture *capture);
/* Lowers the rates that the user did not choose to what the rings can hold. */
bool ring_sets_fit_rates(struct capture *capture);
/* Lowers the rates of the second samplers that copy @bytes to the rings and the budget. */
void ring_sets_fit_copies(struct capture *capture, uint32_t bytes);

/* sampling.c: the evsels for metadata and samples. */
MUST_CHECK struct error *sampling_plan(struct capture *capture,
				       const struct capture_config *config);
/* Once the rings exist: fits the rates to them, and fills in the recording and the decoder. */
MUST_CHECK struct error *sampling_settle(struct capture *capture);
/* Adds a paused evsel, whose samples will be of @event. @spec must last as long as that. */
MUST_CHECK struct error *sampling_plan_added(struct capture *capture, const struct event_spec *spec,
					     uint32_t event);
/* Gives the name that the recording has for it, which tells if it had to stay in user mode. */
struct path sampling_event_name(const struct capture *capture, const struct event_spec *spec);
MUST_CHECK struct error *sampling_add_to_recording(struct capture *capture,
						   const struct evsel *evsel, const char *name);
/* Gives the recording the formats of all tracepoints, in place of those that it had. */
MUST_CHECK struct error *sampling_describe_tracepoints(const struct capture *capture);
/* Adds evsels with copies of @bytes, unless there are some. */
MUST_CHECK struct error *sampling_plan_second(struct capture *capture, uint32_t bytes);
MUST_CHECK struct error *sampling_plan_outputs(struct capture *capture);
/* Plans the samples anew, for when the BPF programs turn out not to be there. */
MUST_CHECK struct error *sampling_drop_programs(struct capture *capture);

/* attachment.c */
/* Opens the evsels that @attachment asks for, and keeps it. */
MUST_CHECK struct error *attachment_add(struct capture *capture, struct attachment attachment);
MUST_CHECK struct error *attachment_add_cpu(struct capture *capture, uint32_t cpu);
void event_fd_switch(const struct capture *capture, const struct event_fd *event, bool on);
void attachment_switch(const struct capture *capture, const struct attachment *attachment, bool on);
bool attachment_has_ended(const struct capture *capture, struct attachment *attachment);
/* Closes its events, and leaves it in the list. */
void attachment_close(struct capture *capture, struct attachment *attachment);
void attachments_truncate(struct capture *capture, size_t count);
/* Closes the attachments that are gone. Their counts must have been collected. */
MUST_CHECK struct error *attachments_sweep(struct capture *capture);

/* target.c */
/* Removes from @pids the processes that have exited, and lists them. */
MUST_CHECK struct error *forget_exited_pids(const struct capture *capture, struct map *pids,
					    i32_vector *exited);
MUST_CHECK struct error *target_choose(struct capture *capture,
				       const struct capture_config *config);
MUST_CHECK struct error *target_attach(struct capture *capture,
				       const struct capture_config *config);
/* Each thread gets an attachment with the purposes and the sampler of @model. */
MUST_CHECK struct error *target_attach_process(struct capture *capture, int32_t pid,
					       struct attachment model);
/* The same for a process that is watched already. If only some threads are, only they get one. */
MUST_CHECK struct error *target_attach_again(struct capture *capture, int32_t pid,
					     struct attachment model);
MUST_CHECK struct error *target_describe(struct capture *capture,
					 const struct capture_config *config);

/* counters.c */
/* How much is counted beside what the user named. Each takes fewer files than the one before. */
enum counter_plan { COUNT_DEFAULTS, COUNT_CPU_TIME, COUNT_NOTHING };

/* Replaces any earlier plan. */
MUST_CHECK struct error *counters_plan(struct capture *capture, enum counter_plan plan);
MUST_CHECK struct error *counters_start(struct capture *capture);
void counters_collect(struct capture *capture, struct attachment *attachment);

/* second_sampler.c */
/* Call it once the target has been attached to. */
void second_samplers_begin(struct capture *capture);

/* poll.c */
/* Tells the recording the time of day. False if ptop lost its CPU between the two clocks. */
bool capture_read_wall_clock(struct capture *capture);

/* upkeep.c: follows CPUs and a user's processes as they come and go. */
/* If a CPU has run unwatched, sets @blind_since to the earliest that this may have begun. */
MUST_CHECK struct error *upkeep_run(struct capture *capture, uint64_t now, uint64_t *blind_since);
