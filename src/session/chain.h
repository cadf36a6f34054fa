/*
 * From a sample record to its call chain: the precise ip, the kernel's walk by frame pointers, and
 * unwinding from a stack copy. How a chain is stored is the history's own affair. This is the hot
 * path.
 */
#pragma once

#include "session/session.h"

/* What the last chain has shown of the way that its process should be sampled. */
struct chain_outcome {
	bool has_user_frames, has_unnamed_jit_code;
	bool needs_copy; /* frame pointers and the top of the stack were not enough */
	enum stack_cut cut;
};

MUST_CHECK struct error *chain_builder_new(struct session *session, struct chain_builder **builder);
/* Accepts NULL. */
void chain_builder_free(struct chain_builder *builder);

/*
 * The chain has at least one frame, and @native none unless it differs. They last until
 * chain_release(), which is due even on failure.
 */
MUST_CHECK struct error *chain_build(struct chain_builder *builder, const struct record *record,
				     struct thread *thread, struct chain *chain,
				     struct chain *native);
void chain_release(struct chain_builder *builder);
struct chain_outcome chain_outcome(const struct chain_builder *builder);
/* Takes in the interpreter's functions that a saved sample introduces, and builds no chain. */
MUST_CHECK struct error *chain_define_scripts(struct chain_builder *builder,
					      const struct record *record);
