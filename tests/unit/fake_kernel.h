/*
 * A kernel in memory, for what the real one cannot be made to do. It has rings that behave like the
 * real ones, and a /proc and /sys of plain files. It aborts when it is misused.
 */
#pragma once

#include "capture/kernel.h"
#include "host/host.h"

#define FAKE_FIRST_FD 100
#define FAKE_CORE_PMU PERF_TYPE_RAW
#define FAKE_ATOM_PMU 10
#define FAKE_BOOT_TIME (1800000000 * SECOND)

struct fake_ring;

struct fake_event {
	struct perf_event_attr attr;
	struct event_place place;
	bool is_open, is_enabled;
	bool is_ended; /* its CPU went offline */
	bool has_hung_up;
	uint64_t id, count, enabled_time, lost;
	struct fake_ring *ring;
	int program; /* This is above 0 once a BPF program runs at its samples. */
};

/* It runs no program. A test writes what one would send, with fake_write_output(). */
struct fake_bpf {
	struct bpf bpf;
	struct bpf_control control;
	struct bpf_walker walker;
	/* If one is set, that program fails to load. */
	const char *sampler_refusal, *waits_refusal;
	bool has_waits;
	struct map quotas;  /* By pid, this has one more than the policy. */
	struct map outputs; /* This has their descriptors, by CPU and then by output. */
};

struct fake_kernel {
	struct kernel ops;    /* for capture_config.kernel */
	struct host host;     /* for capture_config.host */
	uint64_t now;	      /* moved by the caller */
	uint64_t wall_offset; /* how far the wall clock is ahead of that */

	/* What it plays. Set these before the capture is opened. */
	bool is_old; /* no write_backward, ksymbol, cgroup, build_id or inherited groups */
	bool has_bpf;
	bool has_pmu;	   /* hardware events exist */
	int paranoid;	   /* as for a user without privileges */
	int refusal;	   /* the errno of every open */
	int event_refusal; /* the errno of every open but a dummy's */
	size_t lock_limit; /* bytes that can be mapped */
	uint64_t file_limit;
	/* Called after each successful open, and just after a ring was paused. */
	void (*on_open)(struct fake_kernel *kernel, const struct fake_event *event);
	void (*on_pause)(struct fake_kernel *kernel, uint32_t cpu);

	VECTOR(struct fake_event) events; /* by fd - FAKE_FIRST_FD; never reused */
	size_t open_count, locked, pauses;
	struct fake_bpf bpf;

	uint32_t cpu_count, first_atom;
	struct cpu_set online;
	u32_vector *samplers; /* for each CPU, the events that sample */
	struct fake_ring **metadata;
	struct path root, proc, sys;
	struct buffer scratch;
};

struct fake_sample {
	int32_t pid, tid;
	uint64_t time, ip, period;
	const uint64_t *chain; /* with its PERF_CONTEXT markers */
	size_t depth;
	size_t stack_bytes; /* So many are copied, if the event takes as many. */
	struct cursor raw;
	uint64_t missed_ticks; /* Its event counts these as lost, and its ring does not. */
	bool in_kernel;
	bool despite_pause; /* from a writer that began before the pause */
};

/* Builds its /proc and /sys in the directory @root. */
struct fake_kernel *fake_kernel_new(const char *root, uint32_t cpus);
void fake_kernel_free(struct fake_kernel *kernel);

/* Writes a file, such as "proc/stat", below the root. */
void fake_file(struct fake_kernel *kernel, const char *path, const char *text);
/* Shows a thread in /proc. */
void fake_thread(struct fake_kernel *kernel, int32_t pid, int32_t tid);
/* Makes the CPUs from @first_atom on a second core type, which lacks ref-cycles. */
void fake_hybrid(struct fake_kernel *kernel, uint32_t first_atom);
void fake_hotplug(struct fake_kernel *kernel, uint32_t cpu, bool online);

/* Every enabled sampling event that sees the thread on @cpu writes it. Returns how many did. */
unsigned fake_write_sample(struct fake_kernel *kernel, uint32_t cpu,
			   const struct fake_sample *sample);
/* Plays a BPF program that sends @overflow and then @items to the output of this @number. */
void fake_write_output(struct fake_kernel *kernel, uint32_t cpu, uint32_t number,
		       struct fake_sample sample, struct overflow_item overflow,
		       const struct buffer *items);
/* Writes a COMM, MMAP2, FORK or EXIT to the metadata ring of @cpu. False if it did not fit. */
bool fake_write_record(struct fake_kernel *kernel, uint32_t cpu, const struct record *record);
/* Plays a writer that has put @size bytes into the sample ring, and not yet moved the head. */
void fake_scribble(struct fake_kernel *kernel, uint32_t cpu, size_t size);
/* The size of the ring that the first sampling event of @cpu writes to. */
size_t fake_ring_size(const struct fake_kernel *kernel, uint32_t cpu);
