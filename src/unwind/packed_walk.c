/* The loop that unwinds most frames. It follows only the stack pointer and the frame pointer. */
#include "unwind/walk.h"

#define WORD sizeof(uint64_t)

/* A leaf may be at any instruction, so caching those would spread the calls over more memory. */
static ALWAYS_INLINE struct error *find_rule(struct unwind_tables *tables, uint64_t offset,
					     bool is_leaf, struct packed_rule *rule)
{
	if (!is_leaf) {
		*rule = packed_rules_find(&tables->packed, offset);
		if (rule->offset)
			return NULL;
	}

	struct packed_rule learned;

	TRY(find_packed_rule(tables, offset, !is_leaf, &learned));
	*rule = learned;
	return NULL;
}

static ALWAYS_INLINE uint64_t word_at(const uint8_t *stack, uint64_t depth)
{
	uint64_t word;

	memcpy(&word, stack + depth, sizeof(word));
	return word;
}

/* Any word near the top of the stack may be a return address. */
void unwind_prefetch(const struct sample_record *sample, struct code_range code)
{
	const struct unwind_tables *tables = unwind_tables_so_far(code.binary);

	if (!tables)
		return;
	rule_index_prefetch(&tables->rule_index, sample->ip - code.start + code.offset);
	if (!tables->packed.count || sample->stack.left <= TOP_OF_STACK_BYTES)
		return;

	size_t words = MIN(sample->stack.left, USUAL_UNWOUND_BYTES) / WORD, count = 0;
	uint64_t start = code.start + 1, size = code.end - code.start;
	uint64_t calls[USUAL_UNWOUND_BYTES / WORD];

	/* A branch here would be mispredicted for nearly every frame. */
#pragma GCC unroll 4
	for (size_t i = 0; i < words; i++) {
		calls[count] = word_at(sample->stack.at, i * WORD) - start;
		count += calls[count] < size;
	}
	for (size_t i = 0; i < count; i++)
		__builtin_prefetch(&tables->packed.entries[packed_rules_home(
			&tables->packed, calls[i] + code.offset)]);
}

/* Anything unusual ends the loop before the frame is changed, and is left to the stepper. */
struct error *walk_by_packed_rules(struct walk *walk, struct unwound *unwound)
{
	const struct architecture *architecture = walk->architecture;
	struct unwind_frame *frame = &walk->frame;
	const uint64_t followed = REGISTER_BIT(architecture->sp) | REGISTER_BIT(architecture->fp);
	const uint8_t *stack = frame->stack.at;
	const uint64_t stack_start = frame->stack_start, size = frame->stack.left;
	const bool can_step =
		(frame->known & followed) == followed && size >= WORD && !frame->stack.swap;
	const bool stops_at_record = walk->request->stops_at_record;
	uint64_t sp = frame->registers[architecture->sp], fp = frame->registers[architecture->fp];
	struct code_place place = walk->place;
	size_t count = unwound->count;
	struct packed_rule rule = {};

	while (place.range.tables) {
		TRY(find_rule(place.range.tables, place_offset(&place), count == 1, &rule));
		if (rule.kind < PACKED_FROM_SP || !can_step || count + 1 >= MAX_UNWOUND_FRAMES)
			break;

		uint64_t cfa = (rule.kind == PACKED_FROM_SP ? sp : fp) + rule.cfa * WORD;
		uint64_t return_at = cfa - rule.return_slot * WORD,
			 fp_at = cfa - rule.fp_slot * WORD;
		/* A slot below the stack pointer is one that an epilogue has popped. */
		bool restores_fp = rule.fp_slot && fp_at >= sp;

		if (cfa <= sp || return_at - stack_start > size - WORD ||
		    (restores_fp && fp_at - stack_start > size - WORD) ||
		    (stops_at_record && rule.fp_slot && fp_at == fp))
			break;

		uint64_t pc = word_at(stack, return_at - stack_start);
		const struct binary *callee = place.range.code.binary;

		if (pc > place.range.code.start && pc <= place.range.code.end) {
			place.address = pc - 1;
		} else {
			struct code_place caller = {};

			if (pc)
				TRY(walk_find_place(walk, pc, false, &caller));
			if (!caller.range.code.binary)
				break;
			place = caller;
		}
		sp = cfa;
		fp = restores_fp ? word_at(stack, fp_at - stack_start) : fp;
		walk->callee = callee;
		rule.kind = PACKED_OTHER;
		unwound->addresses[count] = place.address + 1;
		unwound->depths[count++] = sp - stack_start;
	}
	if (count > unwound->count) {
		unwound->count = count;
		walk->place = place;
		walk->has_skipped_registers = true;
		frame->exact = false;
		frame->known = followed;
		frame->registers[architecture->sp] = sp;
		frame->registers[architecture->fp] = fp;
		frame_set(frame, architecture->pc, place.address + 1);
	}
	walk->needs_registers = walk->has_skipped_registers && rule.kind == PACKED_NEEDS_REGISTERS;
	return NULL;
}
