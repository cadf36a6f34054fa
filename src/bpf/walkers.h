/* Loads the programs that walk interpreters, each when its interpreter is first met. */
#pragma once

#include "bpf/loader.h"

struct loaded_walker {
	struct bpf_walker walker;
	struct walkers *all;
	struct bpf_object *for_samples, *for_waits; /* The first owns the maps of both. */
	const struct bpf_map *processes, *files;
	struct error *error;
	struct ring_buffer *definitions;
	definition_sink *sink;
	void *sink_context;
	struct error *sink_error;
};

struct walkers {
	struct bpf *bpf;
	const struct bpf_object *shared;
	const struct bpf_object *waits; /* It is NULL while waits are not measured. */
	bool are_waits_by_kprobe;
	struct loaded_walker each[WALKERS];
};

/* @shared has the maps that all programs share. */
void walkers_init(struct walkers *walkers, struct bpf *bpf, const struct bpf_object *shared);
/* All zeroes is safe too. */
void walkers_deinit(struct walkers *walkers);

/* There must be one of that name. */
struct bpf_walker *walkers_find(struct walkers *walkers, const char *name);
/* Has the programs of @waits go on in the walkers, also in those that are loaded later. */
MUST_CHECK struct error *walkers_follow_waits(struct walkers *walkers,
					      const struct bpf_object *waits, bool is_by_kprobe);
void walkers_leave_waits(struct walkers *walkers);
