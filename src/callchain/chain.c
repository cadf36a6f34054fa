#include "callchain/chain_walk.h"

#include "base/prefetch.h"

struct error *chain_builder_new(const struct chain_config *config, struct chain_builder **builder)
{
	TRY_ALLOC(*builder = calloc(1, sizeof(**builder)));
	(*builder)->config = *config;
	return NULL;
}

void chain_builder_free(struct chain_builder *builder)
{
	if (!builder)
		return;
	if (builder->unwinder)
		unwinder_free(builder->unwinder);
	vector_free(&builder->scripts);
	free(builder);
}

struct error *find_version(struct chain_walk *walk, struct frame_key *key)
{
	TRY(binary_version_at(key->binary, frame_code_offset(key), walk->record->time,
			      &key->version));
	walk->is_uncacheable = true;
	walk->builder->outcome.has_unnamed_jit_code |= !key->version;
	return NULL;
}

static uint16_t cpumode_of_marker(uint64_t marker)
{
	switch (marker) {
	case PERF_CONTEXT_KERNEL:
		return PERF_RECORD_MISC_KERNEL;
	case PERF_CONTEXT_USER:
		return PERF_RECORD_MISC_USER;
	case PERF_CONTEXT_HV:
		return PERF_RECORD_MISC_HYPERVISOR;
	case PERF_CONTEXT_GUEST_KERNEL:
		return PERF_RECORD_MISC_GUEST_KERNEL;
	case PERF_CONTEXT_GUEST_USER:
		return PERF_RECORD_MISC_GUEST_USER;
	default:
		return PERF_RECORD_MISC_CPUMODE_UNKNOWN;
	}
}

/*
 * The chain of a precise event begins where the interrupt arrived, a little after the sample's ip,
 * which stands in for that first entry. By then the task may even have entered the kernel.
 */
static struct cursor chain_after_precise_ip(struct chain_walk *walk, struct cursor chain)
{
	struct cursor whole = chain;
	uint16_t cpumode = walk->cpumode;
	bool is_in_mode = false;

	while (chain.left) {
		uint64_t address = cursor_u64(&chain);

		if (address >= PERF_CONTEXT_MAX) {
			is_in_mode = cpumode_of_marker(address) == cpumode;
		} else if (is_in_mode) {
			walk->has_user_chain = cpumode == PERF_RECORD_MISC_USER;
			return chain;
		}
	}
	/* A kernel sample whose task has since returned to user mode has only its user callers. */
	return cpumode == PERF_RECORD_MISC_USER ? chain : whole;
}

enum stack_cut read_saved_cut(struct cursor *chain)
{
	size_t count = 0;

	for (struct cursor ahead = *chain; cursor_u64(&ahead) == PERF_CONTEXT_USER; *chain = ahead)
		count++;
	return count < CUT_KINDS ? count : CUT_UNKNOWN;
}

bool is_at_depth_limit(const struct record *record)
{
	struct cursor chain = record->sample.chain;
	size_t frames = 0;

	if (chain.left / sizeof(uint64_t) < record->layout->max_stack)
		return false;
	while (chain.left)
		frames += cursor_u64(&chain) < PERF_CONTEXT_MAX;
	return frames == record->layout->max_stack;
}

/* Takes the record's chain up to its innermost user frame, and leaves the rest in @chain. */
static struct error *add_inner_frames(struct chain_walk *walk, struct cursor *chain)
{
	const struct record *record = walk->record;
	bool is_precise = record->layout->is_precise || record->misc & PERF_RECORD_MISC_EXACT_IP;
	enum frame_kind kind = is_precise ? FRAME_RETURN : FRAME_EXACT;

	if (is_precise)
		*chain = chain_after_precise_ip(walk, *chain);
	while (chain->left && !walk->cut && !(walk->user_count && kind == FRAME_RETURN)) {
		uint64_t address = cursor_u64(chain);

		if (address == CONTEXT_USER_DEFERRED ||
		    (!address && walk->cpumode == PERF_RECORD_MISC_USER)) {
			chain->left = 0;
		} else if (address >= PERF_CONTEXT_MAX) {
			enter_mode(walk, cpumode_of_marker(address));
			walk->cut = address == PERF_CONTEXT_USER ? read_saved_cut(chain) : NOT_CUT;
			kind = FRAME_EXACT;
		} else if (address) {
			TRY(find_vma(walk, address));
			if (kind == FRAME_RETURN || walk->count > 1 || address != record->sample.ip)
				TRY(add_frame(walk, address, kind));
			kind = FRAME_RETURN;
			walk->has_user_chain = walk->cpumode == PERF_RECORD_MISC_USER;
			if (!walk->has_user_chain)
				add_near_callers(walk, chain, 0, UINT64_MAX);
		}
	}
	walk->has_user_chain |= walk->user_count && chain->left;
	return NULL;
}

static void let_runtimes_amend(struct chain_walk *walk)
{
	struct chain_builder *builder = walk->builder;
	struct runtime_chain chain = { .record = walk->record,
				       .process = walk->thread->process,
				       .frames = builder->frames,
				       .count = walk->count,
				       .user_count = walk->user_count,
				       .cut = walk->cut,
				       .depths = builder->unwound.depths,
				       .depth_count = builder->unwound.count,
				       .may_skip_callers = builder->unwound.may_skip_callers,
				       .stepped = &builder->stepped,
				       .shown = builder->shown };

	builder->frames[walk->count] = (struct frame_key){};
	runtimes_amend(&chain);
	/* No copy of the stack would mend what a runtime has cut. */
	builder->outcome.needs_copy &= chain.cut == walk->cut;
	walk->count = chain.count;
	walk->user_count = chain.user_count;
	walk->cut = chain.cut;
	builder->shown_count = chain.shown_count;
}

static __attribute__((noinline)) struct error *add_callers(struct chain_walk *walk)
{
	struct chain_builder *builder = walk->builder;
	const struct record *record = walk->record;
	struct cursor chain = record->sample.chain;

	walk->has_runtime_frames = items_have(record->sample.items, ITEM_RUNTIME_FRAMES);
	TRY(add_inner_frames(walk, &chain));
	if (!walk->cut)
		TRY(add_user_callers(walk, chain));
	/* A chain that can be cached has no JIT code, and is none of a runtime's business. */
	if (record->layout->max_stack != CHAINS_ARE_FINAL &&
	    (walk->is_uncacheable || walk->has_runtime_frames)) {
		TRY(runtimes_examine(builder->config.runtimes, walk->thread->process));
		let_runtimes_amend(walk);
	}
	builder->outcome.has_user_frames = walk->user_count;
	builder->outcome.cut = walk->cut;
	if (walk->cut)
		builder->frames[walk->count++] = broken_frame(walk->cut);
	if (UNLIKELY(record->sample.items.left))
		add_saved_frames(walk);
	return NULL;
}

static void prefetch_rules(const struct upcoming_chain *chain)
{
	const struct sample_record *sample = &chain->record->sample;
	const struct sampled_vma *vma =
		sampled_maps_recent(chain->maps, PERF_RECORD_MISC_USER, sample->ip);

	if (vma)
		unwind_prefetch(sample, code_range_of(vma));
}

void chain_prefetch(const struct upcoming_chain *chains, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		struct cursor stack = chains[i].record->sample.stack;

		prefetch_bytes(stack.at, MIN(stack.left, USUAL_UNWOUND_BYTES));
	}
	for (size_t i = 0; i < count; i++)
		prefetch_rules(&chains[i]);
}

struct error *chain_build(struct chain_builder *builder, const struct record *record,
			  struct thread *thread, bool wants_callers, struct built_chain *chain)
{
	struct chain_walk walk = { .builder = builder,
				   .record = record,
				   .thread = thread,
				   .cpumode = record_cpumode(record) };

	builder->outcome = (struct chain_outcome){};
	builder->unwound.may_skip_callers = false;
	builder->unwound.count = builder->stepped.count = builder->shown_count = 0;
	TRY(find_vma(&walk, record->sample.ip));
	TRY(add_frame(&walk, record->sample.ip, FRAME_EXACT));
	/* An item can say that another leaf is to be shown. */
	if (wants_callers || record->sample.items.left)
		TRY(add_callers(&walk));
	chain->shown = (struct chain){ builder->frames, walk.count };
	chain->native = (struct chain){};
	chain->outcome = builder->outcome;
	chain->shown_cut = walk.cut;
	chain->has_callers = walk.cut || walk.user_count > 1 || builder->shown_count;
	chain->is_cacheable = !walk.is_uncacheable && !builder->outcome.needs_copy;
	chain->return_slot = walk.return_slot;
	if (UNLIKELY(builder->shown_count)) {
		chain->native = chain->shown;
		chain->shown = (struct chain){ builder->shown, builder->shown_count };
		chain->shown_cut = frame_cut(&builder->shown[builder->shown_count - 1]);
	}
	return NULL;
}
