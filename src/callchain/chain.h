/*
 * From a sample to its call chain: the precise ip, the kernel's walk by frame pointers, unwinding
 * from a stack copy, and a runtime's own frames. This is the hot path.
 */
#pragma once

#include "runtime/runtime.h"
#include "unwind/unwind.h"

/* What a chain has shown of the way that its process should be sampled. */
struct chain_outcome {
	bool has_user_frames, has_unnamed_jit_code;
	bool needs_copy; /* Frame pointers and the top of the stack were not enough. */
	enum stack_cut cut;
	uint64_t absent_page; /* For CUT_ABSENT_PAGE, the copy ended at this address. */
};

/* The frames last until the builder's next chain. Their binaries are in the sampled maps. */
struct built_chain {
	struct chain shown;  /* It has at least one frame. */
	struct chain native; /* It is empty unless it differs from the shown one. */
	struct chain_outcome outcome;
	enum stack_cut shown_cut;
	bool has_callers; /* So it tells whether the stacks of its program are whole. */
	/* The rest is for the cache; see struct cached_chain. */
	bool is_cacheable;
	uint8_t return_slot;
};

/* What it points to must outlive the builder. */
struct chain_config {
	struct runtimes *runtimes;
	const struct recording *recording;
	text_vector *notes;
	enum unwinder_kind unwinder;
	/* Frame pointers are believed only in code that is known to keep them. */
	bool chooses_stacks;
};

struct chain_builder;

MUST_CHECK struct error *chain_builder_new(const struct chain_config *config,
					   struct chain_builder **builder);
/* Accepts NULL. */
void chain_builder_free(struct chain_builder *builder);

/* Without @wants_callers, the chain may be only the leaf. The sampled maps must be up to date. */
MUST_CHECK struct error *chain_build(struct chain_builder *builder, const struct record *record,
				     struct thread *thread, bool wants_callers,
				     struct built_chain *chain);
/* A sample whose chain will soon be built, and the maps that its process has so far. */
struct upcoming_chain {
	const struct record *record;
	const struct sampled_maps *maps;
};

/* Fetches the stacks and the unwind rules that building these is likely to need. */
void chain_prefetch(const struct upcoming_chain *chains, size_t count);
/* Takes in the runtime's functions that a saved sample introduces, and builds no chain. */
MUST_CHECK struct error *chain_define_scripts(struct chain_builder *builder,
					      const struct record *record);
