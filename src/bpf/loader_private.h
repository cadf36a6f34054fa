/* The state of the loader, and what its files offer each other. */
#pragma once

#include "base/vector.h"
#include "bpf/libbpf_calls.h"
#include "bpf/walkers.h"
#include "shared.skel.inc"

struct loader {
	struct bpf bpf;
	struct shared_bpf *shared;
	VECTOR(struct sampler_bpf *) samplers;
	struct waits_bpf *waits;
	struct pages_bpf *pages;
	struct tracked_set *tracked_pages;
	struct sentence read_refusal;
	struct walkers walkers;
};

static inline struct loader *loader_of(struct bpf *bpf)
{
	return CONTAINER_OF(bpf, struct loader, bpf);
}

/* Skeletons are of different types, but each has these members. */
#define TRY_LOAD(loader, object, event_number, reporter_number)                                    \
	do {                                                                                       \
		(object)->rodata->settings = (loader)->bpf.settings;                               \
		(object)->rodata->settings.event = (event_number);                                 \
		(object)->rodata->settings.reporter = (reporter_number);                           \
		TRY_LIBBPF(share_maps((object)->obj, (loader)->shared->obj));                      \
		TRY_LIBBPF(bpf_map__reuse_fd((object)->maps.bss,                                   \
					     bpf_map__fd((loader)->shared->maps.bss)));            \
		TRY_LIBBPF(bpf_object__load_skeleton((object)->skeleton));                         \
	} while (0)

/* These are operations of struct bpf_ops. */
struct error *attach_pages(struct bpf *bpf, uint32_t event, int cgroup,
			   struct tracked_set **tracked);
void detach_pages(struct bpf *bpf);
struct error *open_probes(struct bpf *bpf, enum probe_purpose purpose, uint32_t event,
			  struct probes **probes);

/* Frees what detach_pages() has left to be read. */
void close_pages(struct loader *loader);
