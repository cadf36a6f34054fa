/*
 * The callers in user mode. The kernel's walk by frame pointers is cheap and reaches far, but it is
 * true only through code that keeps them. Unwinding is true anywhere, but only within the copy of
 * the stack. This takes from each what it can be trusted for.
 */
#include <errno.h>
#include <sys/utsname.h>

#include "session/chain_walk.h"

/* More than these are not likely to fit into the top of a stack. */
#define MAX_FRAMES_AT_TOP 4

/* Which code a chain of frame pointers is followed through. */
enum scrutiny { THROUGH_ANY_CODE, UNLESS_KNOWN_TO_OMIT, ONLY_IF_KNOWN_TO_KEEP };

static enum stack_cut cut_under(enum scrutiny scrutiny)
{
	if (scrutiny == THROUGH_ANY_CODE)
		return CUT_NO_FRAME_POINTER;
	return scrutiny == UNLESS_KNOWN_TO_OMIT ? CUT_COPY_ENDED : CUT_NOT_COPIED;
}

static struct error *find_code(void *context, uint64_t address, struct code_range *range)
{
	struct chain_walk *walk = context;
	struct mapping *mapping = find_mapping(walk, address);

	*range = (struct code_range){};
	if (!mapping)
		return NULL;
	TRY(borrow_binary(walk, mapping));
	*range =
		(struct code_range){ walk->vma.start, walk->vma.end,
				     mapping_offset_of(mapping, walk->vma.start), mapping->binary };
	return NULL;
}

static struct error *prepare_unwinder(struct chain_builder *builder, bool is_vital)
{
	struct session *session = builder->session;
	struct utsname host = {};

	if (builder->unwinder || builder->cannot_unwind)
		return NULL;
	uname(&host);

	const char *architecture =
		*session->recording.architecture ? session->recording.architecture : host.machine;
	struct error *error =
		unwinder_new(session->options.unwinder, architecture, &builder->unwinder);

	if (!error || error->code != ENOTSUP)
		return error;
	builder->cannot_unwind = true;

	struct error *noted = is_vital ? text_vector_note(&session->notes,
							  "stacks are left out: %s", error->message)
				       : NULL;

	error_free(error);
	return noted;
}

/* A user address outside all code comes from following something that was no frame pointer. */
static ALWAYS_INLINE struct error *add_caller(struct chain_walk *walk, uint64_t address,
					      enum frame_kind kind, enum stack_cut otherwise)
{
	struct mapping *mapping = find_mapping(walk, address);

	if (mapping)
		return add_frame(walk, mapping, address, kind);
	walk->cut = otherwise;
	return NULL;
}

/* Code without rules may keep anything in the register, so a call must lead to it. */
static struct error *check_record(struct chain_walk *walk, uint64_t return_address,
				  enum stack_cut otherwise)
{
	struct mapping *mapping = find_mapping(walk, return_address - 1);
	bool is_caller = false;

	walk->is_record_unchecked = false;
	if (mapping) {
		TRY(borrow_binary(walk, mapping));
		TRY(unwind_calls_bare_code_at(walk->builder->unwinder, mapping->binary,
					      mapping_offset_of(mapping, return_address - 1),
					      &is_caller));
	}
	if (!is_caller)
		walk->cut = otherwise;
	return NULL;
}

/* Narrows @near to the return addresses that share the last frame's verdict. */
static struct error *scrutinize(struct chain_walk *walk, enum scrutiny scrutiny, struct vma *near,
				bool *is_passable)
{
	const struct frame_key *frame = last_frame(walk);
	const struct mapping *callee = frame[-1].mapping;
	struct binary *binary = frame->mapping->binary;
	uint64_t address = frame->address;
	struct framing_around around;

	TRY(borrow_binary(walk, frame->mapping));
	TRY(unwind_framing_at(walk->builder->unwinder, binary, frame_code_offset(frame), &around));
	if (is_python_trampoline(binary, callee ? callee->binary : NULL))
		around.framing = FRAMING_OMITTED;
	walk->is_record_unchecked = around.lacks_rules;
	near->start = MAX(near->start, saturating_sub(address, around.below));
	near->end = MIN(near->end, saturating_add(address, around.above));
	*is_passable = scrutiny == ONLY_IF_KNOWN_TO_KEEP ? around.framing == FRAMING_KEPT
							 : around.framing != FRAMING_OMITTED;
	return NULL;
}

static const struct stack_root *known_root(const struct chain_walk *walk)
{
	const struct program *program = &walk->thread->process->program;

	for (size_t i = 0; i < ARRAY_SIZE(program->roots); i++)
		if (program->roots[i].addresses[0] == last_frame(walk)->address)
			return &program->roots[i];
	return NULL;
}

/* Frame pointers led as far as @address. Unwinding has shown what lies beyond it. */
static void learn_root(struct chain_walk *walk, uint64_t address)
{
	struct program *program = &walk->thread->process->program;
	const struct frame_key *end = last_frame(walk) + 1;
	struct stack_root root = {};

	for (size_t length = 2; length <= MIN(ARRAY_SIZE(root.addresses), walk->user_count);
	     length++) {
		const struct frame_key *first = end - length;

		if (first->address != address || first->mapping != first[1].mapping)
			continue;
		for (size_t i = 0; i < length; i++)
			root.addresses[i] = first[i].address;
		memmove(program->roots + 1, program->roots, sizeof(program->roots) - sizeof(root));
		program->roots[0] = root;
		return;
	}
}

/* The frame pointers lead no further. Decides whether that is the end of a whole stack. */
static struct error *end_chain(struct chain_walk *walk, enum stack_cut otherwise)
{
	const struct stack_root *root = known_root(walk);
	struct frame_key *frame = last_frame(walk);
	enum root_kind kind = NO_ROOT;

	walk->cut = NOT_CUT;
	for (size_t i = 1; root && i < ARRAY_SIZE(root->addresses) && root->addresses[i]; i++)
		TRY(add_caller(walk, root->addresses[i], FRAME_RETURN, otherwise));
	if (root)
		return NULL;
	if (frame->mapping && frame->kind == FRAME_RETURN) {
		TRY(borrow_binary(walk, frame->mapping));
		TRY(unwind_root_at(walk->builder->unwinder, frame->mapping->binary,
				   frame_code_offset(frame), &kind));
	}
	frame->address += kind == ROOT_PLANTED;
	walk->cut = kind == NO_ROOT ? otherwise : NOT_CUT;
	return NULL;
}

/* A stack that lacks only the C library's own start is whole. */
static struct error *forgive_missing_start(struct chain_walk *walk)
{
	const struct frame_key *frame = last_frame(walk);
	bool calls_main = false;

	if (!walk->cut || !frame->mapping || frame->kind != FRAME_RETURN)
		return NULL;
	TRY(prepare_unwinder(walk->builder, false));
	if (!walk->builder->unwinder)
		return NULL;
	TRY(borrow_binary(walk, frame->mapping));
	TRY(unwind_calls_main_at(walk->builder->unwinder, frame->mapping->binary,
				 frame_code_offset(frame), &calls_main));
	if (calls_main)
		walk->cut = NOT_CUT;
	return NULL;
}

/* A stack that no copy could mend must not cost its process the copying. */
static struct error *spare_useless_copy(struct chain_walk *walk)
{
	const struct frame_key *frame = last_frame(walk);
	bool is_dead_end = false;

	if (!walk->cut || !walk->builder->outcome.needs_copy || !frame->mapping)
		return NULL;
	TRY(borrow_binary(walk, frame->mapping));
	TRY(unwind_dead_end_at(walk->builder->unwinder, frame->mapping->binary,
			       frame_code_offset(frame), &is_dead_end));
	if (is_dead_end) {
		walk->cut = CUT_NO_RULES;
		walk->builder->outcome.needs_copy = false;
	}
	return NULL;
}

/* @chain begins with the caller of the last frame. */
static struct error *follow_frame_pointers(struct chain_walk *walk, struct cursor chain,
					   enum scrutiny scrutiny)
{
	enum stack_cut cut = cut_under(scrutiny);
	enum frame_kind kind = FRAME_RETURN;
	bool is_passable = true;

	while (chain.left && is_passable && !walk->cut) {
		uint64_t address = cursor_u64(&chain);

		if (!address || address == CONTEXT_USER_DEFERRED)
			break;
		if (UNLIKELY(address >= PERF_CONTEXT_MAX)) {
			walk->cut = address == PERF_CONTEXT_USER ? read_saved_cut(&chain) : cut;
			kind = FRAME_EXACT;
			continue;
		}
		if (UNLIKELY(walk->is_record_unchecked))
			TRY(check_record(walk, address, cut));
		if (!walk->cut)
			TRY(add_caller(walk, address, kind, cut));
		kind = FRAME_RETURN;

		struct vma near = walk->vma;

		if (!walk->cut && scrutiny != THROUGH_ANY_CODE)
			TRY(scrutinize(walk, scrutiny, &near, &is_passable));
		if (!walk->cut && is_passable)
			add_near_callers(walk, &chain, near.start, near.end);
	}
	if (walk->record->layout->max_stack == CHAINS_ARE_FINAL)
		return NULL;
	if (is_passable && !walk->cut && is_at_depth_limit(walk->record))
		cut = CUT_TOO_DEEP;
	if (scrutiny != THROUGH_ANY_CODE)
		return end_chain(walk, cut);
	if (cut == CUT_TOO_DEEP || (!walk->cut && walk->user_count == 1))
		walk->cut = cut;
	return NULL;
}

static struct error *add_unwound(struct chain_walk *walk)
{
	const struct unwound *unwound = &walk->builder->unwound;

	/* The first frame is there already, unless the record's chain is of the kernel alone. */
	for (size_t i = walk->user_count; i < unwound->count && !walk->cut; i++)
		TRY(add_caller(walk, unwound->addresses[i], i ? FRAME_RETURN : FRAME_EXACT,
			       CUT_NO_RULES));
	return NULL;
}

static struct unwind_request request_for(struct chain_walk *walk, const struct record *record)
{
	return (struct unwind_request){ record, .find = find_code, .context = walk,
					.has_chain = walk->has_user_chain };
}

static struct error *unwind_and_join(struct chain_walk *walk, const struct unwind_request *request,
				     struct cursor rest, enum scrutiny scrutiny)
{
	struct unwound *unwound = &walk->builder->unwound;

	TRY(unwind_sample(walk->builder->unwinder, request, unwound));
	TRY(add_unwound(walk));
	if (walk->cut || !walk->user_count || unwound->end == UNWOUND_TO_ROOT)
		return NULL;
	if (unwound->end == UNWOUND_TO_RECORD) {
		cursor_take_array(&rest, unwound->callers_passed, sizeof(uint64_t));
		walk->is_record_unchecked = unwound->is_record_unchecked;
		return follow_frame_pointers(walk, rest, scrutiny);
	}
	if (unwound->end == UNWOUND_TO_LIMIT)
		walk->cut = CUT_TOO_DEEP;
	else
		walk->cut =
			unwound->end == UNWOUND_TO_END_OF_COPY ? cut_under(scrutiny) : CUT_NO_RULES;
	return NULL;
}

/* Unwinds only until a frame pointer can take over, which is all that most such code needs. */
static struct error *add_from_top(struct chain_walk *walk, struct cursor rest)
{
	const struct frame_key *leaf = last_frame(walk);
	bool has_record = false;

	if (leaf->mapping && !walk->runtime_frames.left &&
	    walk->record->sample.register_abi == PERF_SAMPLE_REGS_ABI_64) {
		TRY(borrow_binary(walk, leaf->mapping));
		TRY(unwind_has_record_at(walk->builder->unwinder, leaf->mapping->binary,
					 frame_offset(leaf), &has_record));
	}

	struct chain_walk start = *walk;

	/* This is the usual case, and needs no look at the stack. */
	if (has_record) {
		TRY(follow_frame_pointers(walk, rest, ONLY_IF_KNOWN_TO_KEEP));
		if (!walk->cut)
			return NULL;
		*walk = start;
	}

	struct record top = *walk->record;
	struct unwind_request request = request_for(walk, &top);

	top.sample.has_whole_stack &= top.sample.stack.left <= TOP_OF_STACK_BYTES;
	top.sample.stack.left = MIN(top.sample.stack.left, TOP_OF_STACK_BYTES);
	request.stops_at_record = true;
	TRY(unwind_and_join(walk, &request, rest, ONLY_IF_KNOWN_TO_KEEP));
	if (walk->cut != CUT_NOT_COPIED || walk->builder->unwound.end != UNWOUND_TO_RECORD ||
	    walk->count - start.count > MAX_FRAMES_AT_TOP)
		return NULL;
	/* A wrapper in the C library may lie between two functions that keep frame pointers. */
	*walk = start;
	request.stops_at_record = false;
	return unwind_and_join(walk, &request, rest, ONLY_IF_KNOWN_TO_KEEP);
}

static struct error *add_from_copy(struct chain_walk *walk, struct cursor rest)
{
	struct unwind_request request = request_for(walk, walk->record);
	struct chain_outcome *outcome = &walk->builder->outcome;
	struct chain_walk start = *walk;
	uint64_t stopped_at = 0;

	/* Python frames find their places by where the native ones lie on the stack. */
	if (walk->runtime_frames.left && walk->record->sample.stack.left > TOP_OF_STACK_BYTES) {
		outcome->needs_copy = true;
	} else if (walk->has_user_chain) {
		TRY(add_from_top(walk, rest));
		if (!walk->cut)
			return NULL;
		outcome->needs_copy = true;
		if (walk->builder->session->options.chooses_stacks &&
		    walk->record->sample.stack.left <= TOP_OF_STACK_BYTES)
			return NULL;
		stopped_at = last_frame(walk)->address;
		*walk = start;
	}
	TRY(unwind_and_join(walk, &request, rest, UNLESS_KNOWN_TO_OMIT));
	if (!walk->cut && stopped_at)
		learn_root(walk, stopped_at);
	outcome->needs_copy &= walk->cut != CUT_TOO_DEEP;
	return NULL;
}

/* With no copy of the stack, a link register may still tell a leaf's caller. */
static struct error *add_from_leaf(struct chain_walk *walk, struct cursor rest,
				   enum scrutiny scrutiny)
{
	struct unwind_request request = request_for(walk, walk->record);
	struct unwound *unwound = &walk->builder->unwound;
	struct cursor ahead = rest;
	bool is_passable = true;

	request.pc = last_frame(walk)->address;
	request.first_caller = cursor_u64(&ahead);
	TRY(unwind_leaf(walk->builder->unwinder, &request, unwound));
	TRY(add_unwound(walk));
	if (walk->cut || unwound->end == UNWOUND_TO_ROOT)
		return NULL;
	if (scrutiny != THROUGH_ANY_CODE && unwound->end != UNWOUND_TO_RECORD)
		is_passable = false;
	else if (scrutiny != THROUGH_ANY_CODE && unwound->count > 1)
		TRY(scrutinize(walk, scrutiny, &(struct vma){}, &is_passable));
	return is_passable ? follow_frame_pointers(walk, rest, scrutiny)
			   : end_chain(walk, cut_under(scrutiny));
}

static struct error *add_by_best_means(struct chain_walk *walk, struct cursor rest)
{
	struct chain_builder *builder = walk->builder;
	bool chooses = builder->session->options.chooses_stacks;
	bool has_registers = walk->record->sample.registers.left;
	bool has_copy = has_registers && walk->record->layout->sample_type & PERF_SAMPLE_STACK_USER;

	if (has_copy || (walk->has_user_chain && (chooses || has_registers)))
		TRY(prepare_unwinder(builder, has_copy && !walk->has_user_chain));
	if (has_copy && builder->unwinder) {
		enter_mode(walk, PERF_RECORD_MISC_USER);
		return add_from_copy(walk, rest);
	}
	if (!walk->has_user_chain) {
		walk->cut = is_at_depth_limit(walk->record) ? CUT_TOO_DEEP : NOT_CUT;
		return NULL;
	}
	if (!builder->unwinder || !(chooses || has_registers))
		return follow_frame_pointers(walk, rest, THROUGH_ANY_CODE);
	TRY(add_from_leaf(walk, rest, chooses ? ONLY_IF_KNOWN_TO_KEEP : THROUGH_ANY_CODE));
	builder->outcome.needs_copy = walk->cut;
	return NULL;
}

struct error *add_user_callers(struct chain_walk *walk, struct cursor rest)
{
	TRY(add_by_best_means(walk, rest));
	TRY(spare_useless_copy(walk));
	return walk->record->layout->max_stack == CHAINS_ARE_FINAL ? NULL
								   : forgive_missing_start(walk);
}
