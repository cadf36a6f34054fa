/* Sampling a running machine: opens the events, drains their rings, and reads the counters. */
#pragma once

#include "bpf/loader.h"
#include "capture/events.h"
#include "record/sorter.h"

#define DEFAULT_FREQUENCY 999
#define DEFAULT_STACK_BYTES 8192
/* Bytes a second, of the copies that ptop takes without being asked. */
#define COPY_BUDGET (64 * MIB)

enum stack_mode { STACKS_FRAME_POINTER, STACKS_DWARF, STACKS_NONE, STACKS_AUTO };

struct kernel; /* the seam; see capture/kernel.h */

/*
 * A field that is zero has its default, except for the stacks. With no tasks, user or cgroup, the
 * target is the machine.
 */
struct capture_config {
	struct host host;
	const struct kernel *kernel; /* NULL for the real one */

	i32_vector pids, tids;
	int32_t command_pid;	  /* a child that has not called exec yet */
	const char *command_path; /* This is what that will run, or "" if there is no such file. */
	bool has_user;
	uint32_t user;
	bool demand_all; /* -a was given: fail rather than fall back to the user's own processes */
	const struct cpu_set *cpus;
	const char *cgroup;

	const char *events, *counters; /* comma-separated lists */
	uint64_t frequency, period;
	uint64_t default_frequency; /* or 0 for DEFAULT_FREQUENCY */
	enum stack_mode stacks;
	uint32_t stack_bytes, ring_pages;
	bool overwrite;
	bool no_cmdlines, no_descendants;
	bool native_only; /* no interpreter is to be read */
};

static inline bool reads_interpreters(const struct capture_config *config)
{
	return !config->native_only &&
	       (config->stacks == STACKS_AUTO || config->stacks == STACKS_DWARF);
}

/* The samples that one ring has missed, of whatever task or event. */
struct ring_loss {
	uint32_t ring;	      /* Each ring of samples has a small number of its own. */
	uint64_t lost;	      /* The kernel has refused these. */
	uint64_t overwritten; /* These are estimated from their bytes. */
};

typedef VECTOR(struct ring_loss) ring_losses;

/* What a poll could not deliver, beside the kernel's own LOST and THROTTLE records. */
struct capture_poll {
	uint64_t time;		      /* records up to this time are all in the sorter now */
	uint64_t queued;	      /* samples */
	const ring_losses *losses;    /* These last until the next poll. */
	uint64_t skipped;	      /* samples beyond the quota */
	uint64_t metadata_lost_since; /* when records about tasks may have been missed, or 0 */
	uint64_t paused;	      /* nanoseconds, summed over the rings */
	uint32_t rings;
};

struct capture;

/*
 * Opens the events, and describes them and the counters in @recording, which must outlive the
 * capture. Records about tasks flow from now on; samples from capture_start() on, or a command's
 * from its exec. Whatever had to be left out or lowered becomes a sentence in @notes.
 */
MUST_CHECK struct error *capture_open(const struct capture_config *config,
				      struct recording *recording, text_vector *notes,
				      struct capture **capture);
void capture_close(struct capture *capture);
MUST_CHECK struct error *capture_start(struct capture *capture);
/*
 * Ends sampling. What is in the rings can still be polled. The kernel announces a loss only with a
 * ring's next record, so from Linux 6.0 on that poll also tells of the losses that none has
 * followed.
 */
void capture_stop(struct capture *capture);

/* A decoded record. It may point into itself, so it must not be copied. */
struct captured {
	struct record record; /* The event of its layout is a position in the recording. */
	bool is_wanted;	      /* Otherwise it is of another task, or is malformed. */
	uint32_t ring;	      /* A sample or a LOST record is from the ring of this number. */
	uint32_t stride;      /* A sample stands for so many, as its period does. */
	uint32_t sampler; /* This is above 0 for a second sampler, and higher for a later one. */
	/* An output serves all events, so its samples get their own. */
	struct record_layout layout;
};

/* Decodes a record that the capture has queued. Call it for each, in time order. */
MUST_CHECK struct error *capture_decode(struct capture *capture, const void *bytes,
					struct captured *captured);
/* The processes that were attached to; none when whole CPUs are watched. */
const i32_vector *capture_processes(const struct capture *capture);
/* For the header: "all 16 CPUs", "CPUs 0-3", "pid 4121", "3 processes", "user alice". */
const char *capture_target_text(const struct capture *capture);
/* Whether the target is a user, whose new processes the caller passes to capture_attach(). */
bool capture_follows_user(const struct capture *capture, uint32_t *user);
MUST_CHECK struct error *capture_attach(struct capture *capture, int32_t pid);

/* Gives NULL where BPF cannot be had at all. */
struct bpf *capture_bpf(const struct capture *capture);
/* Tells why no BPF program runs at the samples. It gives NULL if one does, or if none is needed. */
const char *capture_bpf_refusal(const struct capture *capture);
/* BPF's clock knows nothing of ptop's time namespace. This gives a time by the records' clock. */
uint64_t capture_time_of_bpf(const struct capture *capture, uint64_t time);
/* Has BPF report waits as samples of @event from now on. An error tells why it cannot. */
MUST_CHECK struct error *capture_attach_waits(struct capture *capture, uint32_t event);

/* How the copies of STACKS_AUTO are taken. */
enum copy_method {
	COPIES_ON_REQUEST, /* Only a process that the user picks gets a second sampler. */
	COPIES_BY_BPF,
	COPIES_BY_SECOND_SAMPLER,
};

enum copy_method capture_copy_method(const struct capture *capture);
/* This is for COPIES_BY_BPF. A NULL quota is the usual one, with which each process begins. */
MUST_CHECK struct error *capture_set_quota(struct capture *capture, int32_t pid,
					   const struct stack_quota *quota);
/*
 * Samples @pid a second time, with copies of @bytes, unless it has those. The new samples belong to
 * the same events, and have a sampler above 0; the caller keeps those of one sampler for a thread.
 */
MUST_CHECK struct error *capture_add_sampler(struct capture *capture, int32_t pid, uint32_t bytes);
/* Only a second sampler beside one on whole CPUs adds to the cost of a context switch. */
bool capture_samplers_slow_switches(const struct capture *capture);
MUST_CHECK struct error *capture_end_sampler(struct capture *capture, uint32_t sampler);
/* Gives the time by the records' clock, or UINT64_MAX if it has not been ended. */
uint64_t capture_sampler_end(const struct capture *capture, uint32_t sampler);

/* Tells whether the target is sampled on every CPU that the machine has. */
bool capture_has_all_cpus(const struct capture *capture);
/* Gives the directory of the cgroup that is the target, or -1. */
int capture_cgroup(const struct capture *capture);
/* For a thread that the records have told of: whether its samples would be wanted. */
bool capture_has_thread(const struct capture *capture, int32_t pid, int32_t tid);

/* Readable when a forward ring needs draining before the next regular poll. */
int capture_fd(const struct capture *capture);
/*
 * Whether every watched task, with all it started, has exited; never if the target is CPUs. It may
 * take two calls to tell, so call it once for each poll.
 */
bool capture_target_gone(struct capture *capture);

/*
 * Queues what is new in the rings. Beyond @quota samples, it takes the newest evenly from all
 * rings. A record about tasks sorts before a sample of the same time. LOST records are queued for
 * lost samples only. Also follows CPUs that go offline and come back.
 */
MUST_CHECK struct error *capture_poll(struct capture *capture, struct sorter *sorter,
				      uint64_t quota, struct capture_poll *poll);

/* How often the counters can be read at a negligible cost: a multiple of 100 ms. */
uint64_t capture_counter_interval(const struct capture *capture);
/*
 * Counters that nobody asked for are stopped for good if they slow a thread down noticeably. Gives
 * that thread's context switches a second, or 0 while they count.
 */
uint64_t capture_counters_stopped_at(const struct capture *capture);
/*
 * What was counted since the last call, or the start. Counter C on CPU N is
 * changes[C * recording->cpus_available + N], summed over the watched tasks.
 */
MUST_CHECK struct error *capture_read_counters(struct capture *capture,
					       struct counter_value *changes);
