#include "session/chain_walk.h"

#include "host/tasks.h"

/* Java's compiled code is judged by this many stacks, of which a quarter may be in doubt. */
#define ENOUGH_JAVA_STACKS 16

struct error *chain_builder_new(struct session *session, struct chain_builder **builder)
{
	TRY_ALLOC(*builder = calloc(1, sizeof(**builder)));
	(*builder)->session = session;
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

		if (address >= PERF_CONTEXT_MAX)
			is_in_mode = cpumode_of_marker(address) == cpumode;
		else if (is_in_mode)
			return chain;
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

/* Stale words on a stack can look like a skipped frame, so the flag itself has the last word. */
static bool skips_callers(struct process *process, const struct session *session)
{
	static const char flag[] = "-XX:+PreserveFramePointer";
	struct program *program = &process->program;
	AUTO_BUFFER struct buffer words = {};

	if (program->java_stacks < ENOUGH_JAVA_STACKS ||
	    program->doubtful_java_stacks <= program->java_stacks / 4)
		return false;
	if (!program->is_cmdline_searched && session->options.chooses_stacks &&
	    host_task_cmdline(session->machine.host, process->pid, &words))
		program->preserves_frame_pointer =
			memmem(words.data, words.size, flag, strlen(flag));
	program->is_cmdline_searched = true;
	return !program->preserves_frame_pointer;
}

/*
 * Unless it is told to keep frame pointers, Java uses their register for other things or leaves it
 * alone. In the second case a chain looks whole, but skips callers.
 */
static void judge_java_stack(struct chain_walk *walk)
{
	struct program *program = &walk->thread->process->program;
	struct chain_builder *builder = walk->builder;
	uint32_t first = 0;

	while (first < walk->count && !is_jit(builder->frames[first].binary))
		first++;
	if (first == walk->count || walk->cut == CUT_TOO_DEEP)
		return;
	if (walk->cut && is_jit(last_frame(walk)->binary))
		walk->cut = CUT_IN_JAVA;
	program->java_stacks++;
	program->doubtful_java_stacks +=
		walk->cut == CUT_IN_JAVA || builder->unwound.may_skip_callers;
	if (skips_callers(walk->thread->process, builder->session)) {
		walk->count = first + 1;
		walk->cut = CUT_IN_JAVA;
	}
	builder->outcome.needs_copy &= walk->cut != CUT_IN_JAVA;
}

/* Where samples have been thinned, each stands for as many as its period tells. */
static uint64_t weight_of_stack(const struct session *session, const struct record *record)
{
	const struct event *event = &session->recording.events.items[record->layout->event];
	const struct perf_event_attr *attr = &event->attr;
	uint64_t period = record->sample.period;

	if (attr->freq && period * attr->sample_freq < SECOND + SECOND / 2)
		return 1;
	if (attr->freq)
		return event->unit == UNIT_CPU_NANOSECONDS
			       ? MAX((period * attr->sample_freq + SECOND / 2) / SECOND, 1)
			       : 1;
	return event->unit == UNIT_WAIT_NANOSECONDS || period <= attr->sample_period
		       ? 1
		       : period / MAX(attr->sample_period, 1);
}

void count_stack(struct session *session, const struct record *record, struct process *process,
		 enum stack_cut cut)
{
	struct program *program = &process->program;
	uint64_t weight = weight_of_stack(session, record);

	session->stacks[cut] += weight;
	program->stacks += weight;
	if (cut) {
		program->broken_stacks += weight;
		program->last_cut = cut;
	}
}

static __attribute__((noinline)) struct error *add_callers(struct chain_walk *walk)
{
	const struct record *record = walk->record;
	struct cursor chain = record->sample.chain;

	items_find(record->sample.items, ITEM_RUNTIME_FRAMES, &walk->runtime_frames);
	TRY(add_inner_frames(walk, &chain));
	if (!walk->cut)
		TRY(add_user_callers(walk, chain));
	if (walk->thread->process->program.is_java && record->layout->max_stack != CHAINS_ARE_FINAL)
		judge_java_stack(walk);
	walk->builder->outcome.has_user_frames = walk->user_count;
	walk->builder->outcome.cut = walk->cut;

	enum stack_cut shown_cut =
		UNLIKELY(walk->runtime_frames.left) ? add_python_frames(walk) : walk->cut;
	bool has_callers = walk->user_count > 1;

	if (walk->cut)
		walk->builder->frames[walk->count++] = broken_frame(walk->cut);
	if (UNLIKELY(record->sample.items.left))
		TRY(add_saved_frames(walk, &shown_cut));
	walk->is_counted = shown_cut || has_callers || walk->builder->shown_count;
	if (walk->is_counted)
		count_stack(walk->builder->session, record, walk->thread->process, shown_cut);
	return NULL;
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
	builder->unwound.count = builder->shown_count = 0;
	TRY(find_vma(&walk, record->sample.ip));
	TRY(add_frame(&walk, record->sample.ip, FRAME_EXACT));
	/* An item can say that another leaf is to be shown. */
	if (wants_callers || record->sample.items.left)
		TRY(add_callers(&walk));
	chain->shown = (struct chain){ builder->frames, walk.count };
	chain->native = (struct chain){};
	chain->outcome = builder->outcome;
	chain->is_cacheable = !walk.is_uncacheable && !builder->outcome.needs_copy;
	chain->is_counted = walk.is_counted;
	chain->return_slot = walk.return_slot;
	if (UNLIKELY(builder->shown_count)) {
		chain->native = chain->shown;
		chain->shown = (struct chain){ builder->shown, builder->shown_count };
	}
	return NULL;
}

struct chain_outcome chain_outcome(const struct chain_builder *builder)
{
	return builder->outcome;
}
