/* Loads the programs that walk interpreters, each when its interpreter is first met. */
#pragma once

#include "bpf/loader.h"

struct loaded_walker {
	struct bpf_walker walker;
	struct walkers *all;
	struct bpf_object *for_samples; /* It owns the maps that the others share. */
	struct bpf_object *for_reporters[REPORTERS];
	const struct bpf_map *processes, *files;
	struct error *error;
	struct ring_buffer *definitions;
	definition_sink *sink;
	void *sink_context;
	struct error *sink_error;
};

/* A tail call leads only to a program that is of the caller's kind. */
struct caller {
	const struct bpf_object *object; /* It is NULL while that reporter does not run. */
	bool is_probe;			 /* Otherwise it is on a raw tracepoint. */
	int attach_type;
};

struct walkers {
	struct bpf *bpf;
	const struct bpf_object *shared;
	struct caller reporters[REPORTERS];
	struct loaded_walker each[WALKERS];
};

/* @shared has the maps that all programs share. */
void walkers_init(struct walkers *walkers, struct bpf *bpf, const struct bpf_object *shared);
/* All zeroes is safe too. */
void walkers_deinit(struct walkers *walkers);

/* There must be one of that name. */
struct bpf_walker *walkers_find(struct walkers *walkers, const char *name);
/* Has the programs of @caller go on in the walkers, also in those that are loaded later. */
MUST_CHECK struct error *walkers_follow(struct walkers *walkers, enum reporter reporter,
					struct caller caller);
void walkers_leave(struct walkers *walkers, enum reporter reporter);
