/*
 * The programs for one set of probes, as a table of operations so that a test can play them. One
 * thread may read the hits while another uses the other operations. The kernel removes every probe
 * when ptop ends, however that comes about.
 */
#pragma once

#include "base/clock.h"
#include "base/vector.h"
#include "bpf/allocation_abi.h"
#include "bpf/probe_abi.h"

enum probe_purpose { FOR_CALLS, FOR_HEAP };

struct probe_point {
	uint64_t offset; /* in the file */
	union probe_cookie cookie;
};

typedef VECTOR(struct probe_point) probe_points;
typedef VECTOR(struct probe_hit) probe_hits;

/* This is some probes in one file of one process. */
struct probe_link;
struct probes;

struct probes_ops {
	/* Only @pid gets breakpoints, also where it maps @file later. Its hits count in @slot. */
	struct error *(*attach)(struct probes *probes, int file, const probe_points *points,
				int32_t pid, uint16_t slot, struct probe_link **link);
	/* It does not wait for the kernel, which takes a while to finish with a probe. */
	void (*detach)(struct probes *probes, struct probe_link *link);
	/* Chooses whether the children of a process are told by wait_for_forks(). */
	void (*watch_forks)(struct probes *probes, int32_t pid, bool is_watched);
	/*
	 * Appends the new children, and waits up to @timeout if there are none. It fails if a file
	 * that has had probes is written to, and all of them must then go at once.
	 */
	struct error *(*wait_for_forks)(struct probes *probes, uint64_t timeout, i32_vector *pids);
	/* Appends the hits on timed functions. Those of one thread are in order. */
	struct error *(*read_hits)(struct probes *probes, probe_hits *hits);
	void (*close)(struct probes *probes);
};

struct probes {
	const struct probes_ops *ops;
	struct probe_counts *counts; /* by slot */
	struct tracked_set *tracked; /* It is NULL except for the heap. */
	/* From Linux 6.6 on, probes stop within milliseconds. Before, each takes about 0.1 s. */
	bool detaches_quickly;
};
