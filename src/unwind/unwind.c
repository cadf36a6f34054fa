#include "unwind/unwind.h"

#include <errno.h>

#include "record/items.h"
#include "unwind/code_reader.h"
#include "unwind/epilogue.h"
#include "unwind/framing.h"
#include "unwind/go.h"

/* Of x86-64, in a sample that has no other registers. */
#define SP_AND_PC_MASK 0x180ull

struct error *unwinder_new(enum unwinder_kind kind, const char *name, struct unwinder **unwinder)
{
	const struct architecture *architecture = architecture_named(name);

	if (!architecture)
		return error_code(ENOTSUP,
				  "cannot unwind stack copies of '%s', only of x86_64 and aarch64; "
				  "record with --call-graph fp",
				  name);
	if (kind == UNWINDER_LIBUNWIND && !libunwind_handles(architecture))
		return error_code(ENOTSUP,
				  "libunwind cannot unwind %s stacks on this machine; "
				  "use --unwinder libdw",
				  name);
	TRY_ALLOC(*unwinder = calloc(1, sizeof(**unwinder)));
	(*unwinder)->architecture = architecture;
	(*unwinder)->step = kind == UNWINDER_LIBUNWIND ? step_by_libunwind : step_by_rules;
	return NULL;
}

void unwinder_free(struct unwinder *unwinder)
{
	free(unwinder);
}

static bool load_frame(const struct architecture *architecture, const struct record *record,
		       struct unwind_frame *frame)
{
	struct cursor values = record->sample.registers, item;
	uint64_t mask = record->layout->user_register_mask & (REGISTER_BIT(REGISTER_COUNT) - 1);

	/* The guesses read these three whether they are known or not. */
	frame->registers[architecture->sp] = frame->registers[architecture->fp] = 0;
	if (architecture->link != NO_REGISTER)
		frame->registers[architecture->link] = 0;
	frame->known = 0;
	frame->exact = true;
	frame->stack = record->sample.stack;
	for (; mask; mask &= mask - 1) {
		uint8_t number = architecture->by_sample_bit[__builtin_ctzll(mask)];
		uint64_t value = cursor_u64(&values);

		if (number != NO_REGISTER)
			frame_set(frame, number, value);
	}
	frame->stack_start = frame->registers[architecture->sp];
	items_find(record->sample.items, ITEM_WORD_BELOW_STACK, &item);
	frame->word_below = cursor_u64(&item);
	return !values.overrun && frame_knows(frame, architecture->pc);
}

static ALWAYS_INLINE struct error *find_frame(struct walk *walk)
{
	const struct code_range *range = &walk->place.range.code;
	uint64_t pc = walk->frame.registers[walk->architecture->pc];

	walk->callee = range->binary;
	walk->place.address = pc - !walk->frame.exact;
	if (walk->place.address >= range->start && walk->place.address < range->end)
		return NULL;
	return walk_find_place(walk, pc, walk->frame.exact, &walk->place);
}

static struct error *is_at_record(struct walk *walk, bool *is_at)
{
	enum return_place place = RETURN_UNKNOWN;

	if (walk->place.range.tables)
		TRY(find_return_place(walk->place.range.tables, place_offset(&walk->place),
				      &walk->frame, &place));
	*is_at = place == RETURN_IN_FRAME_RECORD;
	return NULL;
}

static struct error *step_by_tables(const struct unwinder *unwinder, struct walk *walk,
				    enum step_result *step)
{
	bool is_at = false;

	if (walk->request->stops_at_record)
		TRY(is_at_record(walk, &is_at));
	if (!is_at)
		TRY(unwinder->step(walk->place.range.tables, place_offset(&walk->place),
				   &walk->frame, step));
	if (UNLIKELY(*step == STEP_MISSING) && walk->request->has_chain)
		TRY(is_at_record(walk, &is_at));
	if (is_at)
		*step = STEP_AT_RECORD;
	return NULL;
}

/* For a thread that was found through /proc, in code whose rules go by its frame pointer. */
static struct error *step_without_frame_pointer(const struct unwinder *unwinder, struct walk *walk,
						enum step_result *step)
{
	bool is_at = false;

	if (walk->request->record->layout->user_register_mask == SP_AND_PC_MASK &&
	    walk->architecture->machine == EM_X86_64)
		TRY(is_at_record(walk, &is_at));
	if (!is_at)
		return NULL;
	TRY(guess_frame_pointer(walk));
	return step_by_tables(unwinder, walk, step);
}

/*
 * Hand-written rules are not always right. LuaJIT's cover its whole interpreter, and so the helpers
 * that this calls too. Where they lead to no code, the instructions may tell better.
 */
static struct error *step_by_checked_rules(const struct unwinder *unwinder, struct walk *walk,
					   enum step_result *step)
{
	const struct architecture *architecture = walk->architecture;
	const struct unwind_frame callee = walk->frame;
	struct code_place caller;
	bool is_root = false;

	TRY(step_by_tables(unwinder, walk, step));
	if (*step != STEP_CALLER || walk->frame.exact)
		return NULL;

	uint64_t pc = walk->frame.registers[architecture->pc];
	uint64_t sp = walk->frame.registers[architecture->sp];

	TRY(walk_find_place(walk, pc, false, &caller));
	if (caller.range.code.binary)
		return NULL;
	walk->frame = callee;
	*step = STEP_LOST;
	TRY(guess_by_epilogue(walk, step));
	if (*step != STEP_CALLER && !pc)
		TRY(guess_zero_is_root(walk, sp, &is_root));
	if (is_root)
		*step = STEP_OUTERMOST;
	return NULL;
}

static struct error *take_step(const struct unwinder *unwinder, struct walk *walk,
			       struct unwound *unwound, enum step_result *step)
{
	const struct unwind_request *request = walk->request;

	*step = STEP_NO_RULE;
	if (walk->place.range.tables) {
		TRY(step_by_checked_rules(unwinder, walk, step));
		if (UNLIKELY(*step == STEP_NO_RULE))
			TRY(step_without_frame_pointer(unwinder, walk, step));
		if (UNLIKELY(*step == STEP_NO_RULE) && !walk->frame.exact)
			TRY(guess_with_scratch(walk, unwinder->step, step));
	}
	if (*step == STEP_NO_RULE && request->step_runtime) {
		TRY(request->step_runtime(request->context, &walk->frame, unwound, step));
		walk->has_ended_in_runtime = *step != STEP_NO_RULE && *step != STEP_CALLER;
	}
	if (*step != STEP_NO_RULE)
		return NULL;
	TRY(guess_step(walk, step));
	walk->has_guessed |= *step == STEP_CALLER;
	return NULL;
}

/* Sets the end of @unwound unless it has stepped to a caller. */
static struct error *step_once(const struct unwinder *unwinder, struct walk *walk,
			       struct unwound *unwound, bool *has_stepped)
{
	const struct unwind_frame *frame = &walk->frame;
	const uint64_t *sp = &frame->registers[walk->architecture->sp];
	/* Callers lie further up the stack, unless a signal handler has one of its own. */
	uint64_t lowest = *sp + !frame->exact;
	enum step_result step;

	TRY(take_step(unwinder, walk, unwound, &step));
	*has_stepped = step == STEP_CALLER && (frame->exact || *sp >= lowest);
	if (step == STEP_MISSING) {
		unwound->end = UNWOUND_TO_END_OF_COPY;
		unwound->missed_depth = frame->missed - frame->stack_start;
	} else if (step == STEP_AT_RECORD) {
		unwound->end = UNWOUND_TO_RECORD;
	} else if (step == STEP_OUTERMOST) {
		unwound->end = UNWOUND_TO_ROOT;
	}
	return NULL;
}

/* Follows the frame pointers as the kernel did, from @sampled_fp up to the frame's own record. */
static bool find_in_chain(const struct walk *walk, uint64_t sampled_fp, size_t *callers_passed)
{
	uint64_t wanted = walk->frame.registers[walk->architecture->fp], at = sampled_fp;

	if (!walk->request->has_chain || !frame_knows(&walk->frame, walk->architecture->fp))
		return false;
	/* The last may lead down, to another stack. */
	for (*callers_passed = 0; at != wanted; ++*callers_passed)
		if (*callers_passed == MAX_UNWOUND_FRAMES || !frame_read(&walk->frame, at, &at))
			return false;
	return true;
}

/* @last is the outermost frame that was found, and @sp its stack pointer. */
static struct error *end_if_root(struct walk *walk, const struct code_place *last, uint64_t sp,
				 struct unwound *unwound)
{
	enum root_kind kind;

	walk->place = *last;
	TRY(guess_root(walk, sp, &kind));
	if (kind != NO_ROOT)
		unwound->end = UNWOUND_TO_ROOT;
	/* As for a signal, so that it is not taken for the end of the function before it. */
	unwound->addresses[unwound->count - 1] += kind == ROOT_PLANTED;
	return NULL;
}

static struct walk *begin_walk(struct unwinder *unwinder, const struct unwind_request *request,
			       struct unwound *unwound)
{
	struct walk *walk = &unwinder->walk;

	unwound->count = unwound->callers_passed = unwound->missed_depth = 0;
	unwound->end = UNWOUND_TO_UNKNOWN_CODE;
	unwound->cut = NOT_CUT;
	unwound->may_skip_callers = unwound->is_record_unchecked = false;
	walk->architecture = unwinder->architecture;
	walk->request = request;
	walk->place = (struct code_place){};
	walk->ranges_found = 0;
	walk->may_skip_callers = walk->is_record_unchecked = walk->has_ended_in_runtime = false;
	walk->has_guessed = walk->has_skipped_registers = walk->needs_registers = false;
	return walk;
}

static void add_frame(const struct walk *walk, struct unwound *unwound)
{
	unwound->addresses[unwound->count] = walk->place.address + (unwound->count > 0);
	unwound->depths[unwound->count++] =
		walk->frame.registers[walk->architecture->sp] - walk->frame.stack_start;
}

static struct error *unwind(struct unwinder *unwinder, const struct unwind_request *request,
			    bool uses_packed_rules, struct unwound *unwound)
{
	struct walk *walk = begin_walk(unwinder, request, unwound);
	uint64_t abi = request->record->sample.register_abi, sp = 0;
	struct code_place last = {};
	bool has_stepped = true, was_exact = true;

	if (!abi || !load_frame(walk->architecture, request->record, &walk->frame))
		return NULL;

	uint64_t sampled_fp = walk->frame.registers[walk->architecture->fp];

	unwound->stack_start = walk->frame.stack_start;
	walk->scratch = walk->frame.known & ~walk->architecture->preserved &
			~REGISTER_BIT(walk->architecture->sp);
	while (has_stepped) {
		TRY(find_frame(walk));
		if (!walk->place.range.code.binary)
			break;
		add_frame(walk, unwound);
		if (abi != PERF_SAMPLE_REGS_ABI_64) {
			unwound->end = request->has_chain ? UNWOUND_TO_RECORD : unwound->end;
			return NULL;
		}
		if (unwound->count == MAX_UNWOUND_FRAMES) {
			unwound->end = UNWOUND_TO_LIMIT;
			return NULL;
		}
		if (uses_packed_rules)
			TRY(walk_by_packed_rules(walk, unwound));
		if (UNLIKELY(walk->needs_registers))
			break;
		last = walk->place;
		sp = walk->frame.registers[walk->architecture->sp];
		was_exact = walk->frame.exact;
		TRY(step_once(unwinder, walk, unwound, &has_stepped));
	}
	if (UNLIKELY(walk->needs_registers))
		return unwind(unwinder, request, false, unwound);
	unwound->may_skip_callers = walk->may_skip_callers;
	unwound->is_record_unchecked = walk->is_record_unchecked;
	if (unwound->end == UNWOUND_TO_RECORD &&
	    !find_in_chain(walk, sampled_fp, &unwound->callers_passed))
		unwound->end = UNWOUND_TO_END_OF_COPY;
	if (unwound->end == UNWOUND_TO_ROOT || was_exact || walk->has_ended_in_runtime ||
	    (unwound->end == UNWOUND_TO_RECORD && !walk->has_guessed && request->stops_at_record))
		return NULL;
	/* A trial ends at any frame at all, and reading the code of each would hold up the loop. */
	if (request->is_trial && unwound->end == UNWOUND_TO_END_OF_COPY && last.range.tables &&
	    !call_site_is_known(last.range.tables, place_offset(&last) + 1))
		return NULL;
	return end_if_root(walk, &last, sp, unwound);
}

struct error *unwind_sample(struct unwinder *unwinder, const struct unwind_request *request,
			    struct unwound *unwound)
{
	return unwind(unwinder, request, unwinder->step == step_by_rules, unwound);
}

static struct error *find_leaf_return(struct walk *walk, enum return_place *place)
{
	struct unwind_tables *tables = walk->place.range.tables;
	bool has_link = walk->architecture->link != NO_REGISTER, is_in_link;
	uint64_t offset = place_offset(&walk->place);
	const struct binary *binary = walk->place.range.code.binary;

	*place = binary && unwind_tables_are_late(binary) ? RETURN_ELSEWHERE : RETURN_UNKNOWN;
	if (!tables)
		return NULL;

	const struct go_stretch *go = go_stretch_at(tables, offset);

	if (go) {
		if (!go_keeps_chain(go->role))
			*place = go->role == GO_ROOT ? RETURN_NOWHERE : RETURN_ELSEWHERE;
		else if (!go->depth)
			*place = has_link ? RETURN_IN_LINK_REGISTER : RETURN_ELSEWHERE;
		return NULL;
	}
	TRY(find_return_place(tables, offset, &walk->frame, place));
	if (*place != RETURN_UNKNOWN)
		return NULL;
	if (!has_link) {
		*place = RETURN_ELSEWHERE;
		return NULL;
	}
	TRY(guess_link_is_caller(walk, &is_in_link));
	/* If the leaf has saved the register too, the chain has the same caller. */
	if (is_in_link && (uint32_t)walk->frame.registers[walk->architecture->link] !=
				  (uint32_t)walk->request->first_caller)
		*place = RETURN_IN_LINK_REGISTER;
	return NULL;
}

struct error *unwind_leaf(struct unwinder *unwinder, const struct unwind_request *request,
			  struct unwound *unwound)
{
	struct walk *walk = begin_walk(unwinder, request, unwound);
	enum return_place place;

	load_frame(walk->architecture, request->record, &walk->frame);
	frame_set(&walk->frame, walk->architecture->pc, request->pc);
	TRY(find_frame(walk));
	add_frame(walk, unwound);
	TRY(find_leaf_return(walk, &place));
	unwound->end = place == RETURN_NOWHERE ? UNWOUND_TO_ROOT : UNWOUND_TO_END_OF_COPY;
	if (place == RETURN_UNKNOWN || place == RETURN_IN_FRAME_RECORD)
		unwound->end = UNWOUND_TO_RECORD;
	if (place != RETURN_IN_LINK_REGISTER ||
	    step_out_of_stub(walk->architecture, &walk->frame) != STEP_CALLER)
		return NULL;
	TRY(find_frame(walk));
	if (walk->place.range.code.binary) {
		add_frame(walk, unwound);
		unwound->end = UNWOUND_TO_RECORD;
	}
	return NULL;
}

struct error *unwind_leaf_rule_at(struct unwinder *unwinder, struct binary *binary, uint64_t offset,
				  struct leaf_rule *rule)
{
	struct unwind_tables *tables;

	*rule = (struct leaf_rule){ .kind = LEAF_NEEDS_UNWINDING };
	TRY(unwind_tables_of(binary, unwinder->architecture, &tables));
	if (tables)
		TRY(find_leaf_rule(tables, offset, rule));
	return NULL;
}

struct error *unwind_has_record_at(struct unwinder *unwinder, struct binary *binary,
				   uint64_t offset, bool *has_record)
{
	struct leaf_rule rule = { .kind = LEAF_NEEDS_UNWINDING };
	struct unwind_tables *tables;

	TRY(unwind_tables_of(binary, unwinder->architecture, &tables));

	/* Where the answer is no, the stack gets unwound, and so this rule has been packed. */
	struct packed_rule packed =
		tables ? packed_rules_find(&tables->packed, offset) : (struct packed_rule){};

	if (tables && packed.kind != PACKED_FROM_SP)
		TRY(find_leaf_rule(tables, offset, &rule));
	*has_record = rule.kind == LEAF_HAS_RECORD;
	return NULL;
}

struct error *unwind_framing_at(struct unwinder *unwinder, struct binary *binary, uint64_t offset,
				struct framing_around *around)
{
	struct unwind_tables *tables;
	const struct epilogue *epilogue;
	enum return_place place;

	TRY(unwind_tables_of(binary, unwinder->architecture, &tables));
	/*
	 * Code without a file has only its frame pointers. A late file may yet speak against them.
	 */
	if (!tables) {
		*around = (struct framing_around){
			.framing = unwind_tables_are_late(binary) ? FRAMING_OMITTED : FRAMING_KEPT,
			.below = UINT64_MAX,
			.above = UINT64_MAX,
		};
		return NULL;
	}
	TRY(framing_at(tables, offset, around));
	if (around->framing != FRAMING_UNKNOWN)
		return NULL;
	TRY(find_return_place(tables, offset, NULL, &place));
	around->lacks_rules = place == RETURN_UNKNOWN;
	if (!around->lacks_rules || !can_read_code(tables))
		return NULL;
	TRY(epilogue_at(tables, offset + 1, false, &epilogue));
	*around = (struct framing_around){ .framing = epilogue && epilogue_has_record(epilogue)
							      ? FRAMING_KEPT
							      : FRAMING_OMITTED };
	return NULL;
}

struct error *unwind_calls_bare_code_at(struct unwinder *unwinder, struct binary *binary,
					uint64_t offset, bool *is_possible)
{
	struct call_site site = { .kind = CALL_UNREADABLE };
	struct unwind_tables *tables;

	TRY(unwind_tables_of(binary, unwinder->architecture, &tables));
	if (tables)
		TRY(call_site_at(tables, offset + 1, &site));
	*is_possible = may_call_bare_code(binary, &site);
	return NULL;
}

struct error *unwind_dead_end_at(struct unwinder *unwinder, struct binary *binary, uint64_t offset,
				 bool *is_found)
{
	struct unwind_tables *tables;

	TRY(unwind_tables_of(binary, unwinder->architecture, &tables));

	const struct go_stretch *go = tables ? go_stretch_at(tables, offset) : NULL;

	*is_found = go ? go->role == GO_INJECTED_CALL || go->role == GO_SIGNAL_HANDLER
		       : unwind_tables_are_late(binary);
	return NULL;
}
