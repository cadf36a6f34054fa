#include <dwarf.h>

#include "unwind/expression.h"
#include "unwind/steppers.h"

/* Of one binary. Past any of these, its rules are forgotten and found again as they are needed. */
#define MAX_INDEXED_ROWS (128 * 1024)
#define MAX_COMPLEX_RULES 1024
#define MAX_PACKED_ENTRIES (256 * 1024)
#define FIRST_PACKED_ENTRIES 64

#define MAX_SAVED 12

enum rule_kind { RULE_NONE, RULE_OUTERMOST, RULE_SIMPLE, RULE_COMPLEX };

/* Offsets are from the canonical frame address (CFA), which is the caller's stack pointer. */
struct rule {
	int32_t cfa_offset; /* for RULE_COMPLEX, an index into complex_rules */
	int32_t return_offset;
	uint8_t kind, cfa_register;
	uint8_t return_register; /* NO_REGISTER when the address is on the stack */
	uint8_t saved_count;
	uint8_t saved_registers[MAX_SAVED];
	int32_t saved_offsets[MAX_SAVED];
};

/* Where the caller's value of a register is. */
struct location {
	enum { UNDEFINED, UNCHANGED, IN_SLOT, IS_CFA, AT_EXPRESSION, IS_EXPRESSION } kind;
	int32_t offset; /* for IN_SLOT */
	Dwarf_Op *operations, room[3];
	size_t count;
};

static bool fits_offset(uint64_t number)
{
	return (int64_t)number == (int32_t)number;
}

static void locate(Dwarf_Frame *state, int number, struct location *where)
{
	where->kind = UNDEFINED;
	where->offset = 0;
	if (dwarf_frame_register(state, number, where->room, &where->operations, &where->count))
		return;
	if (!where->count) {
		where->kind = where->operations ? UNDEFINED : UNCHANGED;
		return;
	}

	const Dwarf_Op *last = &where->operations[where->count - 1];
	bool from_cfa = where->operations[0].atom == DW_OP_call_frame_cfa && where->count <= 2;

	if (last->atom == DW_OP_stack_value || last->atom == DW_OP_regx) {
		where->kind = from_cfa && last->atom != DW_OP_regx ? IS_CFA : IS_EXPRESSION;
	} else if (from_cfa && where->count == 1) {
		where->kind = IN_SLOT;
	} else if (from_cfa && last->atom == DW_OP_plus_uconst && fits_offset(last->number)) {
		where->kind = IN_SLOT;
		where->offset = (int32_t)last->number;
	} else {
		where->kind = AT_EXPRESSION;
	}
}

/* libdw calls some preserved registers undefined where the rules are merely silent about them. */
static bool is_untouched(const struct location *where)
{
	return where->kind == UNDEFINED || where->kind == UNCHANGED;
}

static bool simplify_cfa(const struct architecture *architecture, Dwarf_Frame *state,
			 struct rule *rule)
{
	struct location sp;
	Dwarf_Op *cfa;
	size_t count;

	locate(state, architecture->sp, &sp);
	if ((!is_untouched(&sp) && sp.kind != IS_CFA) || dwarf_frame_cfa(state, &cfa, &count) ||
	    count != 1 || cfa->atom != DW_OP_bregx || cfa->number >= REGISTER_COUNT ||
	    !fits_offset(cfa->number2))
		return false;
	rule->cfa_register = (uint8_t)cfa->number;
	rule->cfa_offset = (int32_t)cfa->number2;
	return true;
}

static bool simplify_saved(const struct architecture *architecture, Dwarf_Frame *state,
			   struct rule *rule)
{
	for (uint64_t left = architecture->preserved; left; left &= left - 1) {
		int number = __builtin_ctzll(left);
		struct location where;

		locate(state, number, &where);
		if (is_untouched(&where))
			continue;
		/* Offset 0 stands for a register that is not saved. */
		if (where.kind != IN_SLOT || !where.offset)
			return false;
		rule->saved_registers[rule->saved_count] = (uint8_t)number;
		rule->saved_offsets[rule->saved_count++] = where.offset;
	}
	return true;
}

static struct rule simplify(const struct architecture *architecture, Dwarf_Frame *state)
{
	struct rule rule = { .kind = RULE_SIMPLE, .return_register = NO_REGISTER };
	struct location where;
	bool is_signal;
	int column = dwarf_frame_info(state, NULL, NULL, &is_signal);

	if (column < 0 || column >= REGISTER_COUNT)
		return (struct rule){ .kind = RULE_NONE };
	locate(state, column, &where);
	if (where.kind == UNDEFINED)
		return (struct rule){ .kind = RULE_OUTERMOST };
	if (where.kind == UNCHANGED && column != architecture->link)
		return (struct rule){ .kind = RULE_NONE };
	if (is_signal || (where.kind != IN_SLOT && where.kind != UNCHANGED) ||
	    !simplify_cfa(architecture, state, &rule) ||
	    !simplify_saved(architecture, state, &rule))
		return (struct rule){ .kind = RULE_COMPLEX };
	if (where.kind == UNCHANGED)
		rule.return_register = (uint8_t)column;
	rule.return_offset = where.offset;
	return rule;
}

/*
 * Tells how many bytes before @address, up to @most, are in the same row. libdw's start of a row is
 * too early after DW_CFA_restore_state, so it is believed only if the row there has the same end.
 */
static uint64_t bytes_before(struct unwind_tables *tables, Dwarf_Frame *state, uint64_t address,
			     uint64_t most)
{
	Dwarf_Addr start, end, other_end;

	dwarf_frame_info(state, &start, &end, NULL);

	uint64_t bytes = MIN(saturating_sub(address, start), most);
	AUTO_FREE Dwarf_Frame *other = bytes ? unwind_tables_find(tables, address - bytes) : NULL;

	if (!other || dwarf_frame_info(other, NULL, &other_end, NULL) < 0)
		return 0;
	return other_end == end ? bytes : 0;
}

static __attribute__((noinline)) struct error *learn_rule(struct unwind_tables *tables,
							  uint64_t offset, uint32_t *number)
{
	AUTO_FREE Dwarf_Frame *state = NULL;
	struct rule rule = { .kind = RULE_NONE };
	uint64_t address = 0, before = 0, in_block = offset % RULE_BLOCK_SIZE;
	Dwarf_Addr end = 0;

	if (tables->rule_index.count >= MAX_INDEXED_ROWS ||
	    tables->rules.count >= MAX_INDEXED_RULES ||
	    tables->complex_rules.count >= MAX_COMPLEX_RULES)
		unwind_tables_forget_rules(tables);
	if (!tables->rules.item_size)
		tables->rules = TABLE_OF(struct rule, struct rule);
	if (code_layout_address(&tables->layout, offset, &address))
		state = unwind_tables_find(tables, address);
	if (state && dwarf_frame_info(state, NULL, &end, NULL) >= 0) {
		rule = simplify(tables->architecture, state);
		before = bytes_before(tables, state, address, in_block);
	}
	if (rule.kind == RULE_COMPLEX) {
		rule.cfa_offset = (int32_t)tables->complex_rules.count;
		TRY(vector_push(&tables->complex_rules, TAKE(state)));
	}
	TRY(table_intern(&tables->rules, &rule, number));

	uint64_t after = CLAMP(saturating_sub(end, address), 1, RULE_BLOCK_SIZE - in_block);

	if (!(offset >> INDEXED_OFFSET_BITS))
		TRY(rule_index_add(&tables->rule_index,
				   (struct indexed_row){ .start = offset - before,
							 .length = before + after,
							 .rule = *number }));
	unwind_tables_account(tables);
	return NULL;
}

static int64_t record_offset(const struct rule *rule)
{
	return rule->return_offset - (int64_t)sizeof(uint64_t);
}

/* Where the caller's frame pointer is saved, from the CFA; or 0 if it is still in its register. */
static int32_t frame_pointer_offset(const struct architecture *architecture,
				    const struct rule *rule)
{
	for (unsigned index = 0; index < rule->saved_count; index++)
		if (rule->saved_registers[index] == architecture->fp)
			return rule->saved_offsets[index];
	return 0;
}

static bool saves_frame_record(const struct architecture *architecture, const struct rule *rule)
{
	int32_t offset = frame_pointer_offset(architecture, rule);

	return offset && offset == record_offset(rule) && rule->return_register == NO_REGISTER;
}

static enum step_result follow_simple(const struct architecture *architecture,
				      const struct rule *rule, struct unwind_frame *frame)
{
	uint64_t cfa = frame->registers[rule->cfa_register] + rule->cfa_offset;
	uint64_t sp = frame->registers[architecture->sp], pc;

	/* A step by frame pointer can lose the stack pointer, and this finds it again. */
	if (UNLIKELY(!frame_knows(frame, rule->cfa_register))) {
		if (!frame_knows(frame, architecture->fp) ||
		    !saves_frame_record(architecture, rule))
			return STEP_NO_RULE;
		cfa = frame->registers[architecture->fp] - record_offset(rule);
	}
	if (frame_knows(frame, rule->return_register))
		pc = frame->registers[rule->return_register];
	else if (rule->return_register != NO_REGISTER)
		return frame_misses(frame, 0);
	else if (!frame_read(frame, cfa + rule->return_offset, &pc))
		return frame_misses(frame, cfa + rule->return_offset);
	frame->known &= architecture->preserved;
	for (unsigned index = 0; index < rule->saved_count; index++)
		frame_restore(frame, rule->saved_registers[index], cfa + rule->saved_offsets[index],
			      sp);
	frame_set(frame, architecture->sp, cfa);
	frame_set(frame, architecture->pc, pc);
	frame->exact = false;
	return STEP_CALLER;
}

static void recover(Dwarf_Frame *state, int number, struct unwind_frame *callee, uint64_t cfa,
		    uint64_t sp, struct unwind_frame *caller)
{
	struct location where;
	uint64_t value;

	locate(state, number, &where);
	if (is_untouched(&where))
		return;
	if (!expression_evaluate(where.operations, where.count, callee, cfa, &value)) {
		caller->known &= ~REGISTER_BIT(number);
	} else if (where.kind == IS_CFA || where.kind == IS_EXPRESSION) {
		frame_set(caller, number, value);
	} else {
		frame_restore(caller, number, value, sp);
		if (!frame_knows(caller, number))
			callee->missed = value;
	}
}

static __attribute__((noinline)) enum step_result
follow_complex(const struct architecture *architecture, Dwarf_Frame *state,
	       struct unwind_frame *frame)
{
	struct unwind_frame caller = *frame;
	int column = dwarf_frame_info(state, NULL, NULL, &caller.exact);
	uint64_t wanted = architecture->preserved | REGISTER_BIT(architecture->sp), cfa;
	Dwarf_Op *operations;
	size_t count;

	frame->missed = 0;
	if (dwarf_frame_cfa(state, &operations, &count) ||
	    !expression_evaluate(operations, count, frame, 0, &cfa))
		return frame->missed ? STEP_MISSING : STEP_NO_RULE;
	caller.known &=
		architecture->preserved | (column == architecture->link ? REGISTER_BIT(column) : 0);
	frame_set(&caller, architecture->sp, cfa);
	/* A signal frame restores every register. */
	for (int number = 0; number <= architecture->pc; number++)
		if (caller.exact || number == column || wanted & REGISTER_BIT(number))
			recover(state, number, frame, cfa, frame->registers[architecture->sp],
				&caller);
	if (!frame_knows(&caller, column))
		return STEP_MISSING;
	caller.known &= caller.exact ? UINT64_MAX : wanted;
	frame_set(&caller, architecture->pc, caller.registers[column]);
	*frame = caller;
	return STEP_CALLER;
}

static ALWAYS_INLINE struct error *find_rule(struct unwind_tables *tables, uint64_t offset,
					     const struct rule **rule)
{
	uint32_t number = rule_index_find(&tables->rule_index, offset);

	if (number == RULE_NOT_INDEXED)
		TRY(learn_rule(tables, offset, &number));
	*rule = table_at(&tables->rules, number);
	return NULL;
}

static bool fits_words(int64_t bytes, unsigned bits)
{
	return bytes >= 0 && bytes % sizeof(uint64_t) == 0 && !(bytes / sizeof(uint64_t) >> bits);
}

static struct packed_rule pack(const struct architecture *architecture, const struct rule *rule)
{
	int64_t fp_distance = -(int64_t)frame_pointer_offset(architecture, rule);
	int64_t return_distance = -(int64_t)rule->return_offset;
	bool is_from_sp = rule->cfa_register == architecture->sp;

	if (rule->kind == RULE_NONE || rule->kind == RULE_OUTERMOST)
		return (struct packed_rule){ .kind = PACKED_OTHER };
	if (rule->kind == RULE_COMPLEX || (!is_from_sp && rule->cfa_register != architecture->fp))
		return (struct packed_rule){ .kind = PACKED_NEEDS_REGISTERS };
	if (rule->return_register != NO_REGISTER ||
	    !fits_words(rule->cfa_offset, PACKED_CFA_BITS) ||
	    !fits_words(return_distance, PACKED_SLOT_BITS) ||
	    !fits_words(fp_distance, PACKED_SLOT_BITS))
		return (struct packed_rule){ .kind = PACKED_OTHER };
	return (struct packed_rule){ .kind = is_from_sp ? PACKED_FROM_SP : PACKED_FROM_FP,
				     .cfa = rule->cfa_offset / sizeof(uint64_t),
				     .return_slot = return_distance / sizeof(uint64_t),
				     .fp_slot = fp_distance / sizeof(uint64_t) };
}

struct error *find_packed_rule(struct unwind_tables *tables, uint64_t offset, bool is_kept,
			       struct packed_rule *packed)
{
	struct packed_rules *cache = &tables->packed;
	const struct rule *rule;

	TRY(find_rule(tables, offset, &rule));
	*packed = pack(tables->architecture, rule);
	if (!is_kept || !offset || offset > UINT32_MAX)
		return NULL;
	if (cache->count >= cache->capacity / 2) {
		uint32_t capacity =
			CLAMP(2 * cache->capacity, FIRST_PACKED_ENTRIES, MAX_PACKED_ENTRIES);
		struct packed_rule *entries = calloc(capacity, sizeof(*entries));

		TRY_ALLOC(entries);
		free(cache->entries);
		*cache = (struct packed_rules){ .entries = entries, .capacity = capacity };
		unwind_tables_account(tables);
	}
	packed->offset = offset;
	*packed_rules_probe(cache, offset) = *packed;
	cache->count++;
	return NULL;
}

/* In a prologue, the record may be there before the frame pointer points to it. */
static bool points_to_record(const struct architecture *architecture, const struct rule *rule,
			     const struct unwind_frame *frame)
{
	if (!saves_frame_record(architecture, rule))
		return false;
	if (rule->cfa_register == architecture->fp)
		return rule->cfa_offset + record_offset(rule) == 0;
	if (!frame || !frame_knows(frame, rule->cfa_register) ||
	    !frame_knows(frame, architecture->fp))
		return architecture->link != NO_REGISTER;
	return frame->registers[rule->cfa_register] + rule->cfa_offset + record_offset(rule) ==
	       frame->registers[architecture->fp];
}

struct error *find_return_place(struct unwind_tables *tables, uint64_t offset,
				const struct unwind_frame *frame, enum return_place *place)
{
	const struct rule *rule;

	TRY(find_rule(tables, offset, &rule));
	if (rule->kind == RULE_NONE)
		*place = RETURN_UNKNOWN;
	else if (rule->kind == RULE_OUTERMOST)
		*place = RETURN_NOWHERE;
	else if (rule->kind == RULE_SIMPLE && rule->return_register != NO_REGISTER)
		*place = RETURN_IN_LINK_REGISTER;
	else if (rule->kind == RULE_SIMPLE && points_to_record(tables->architecture, rule, frame))
		*place = RETURN_IN_FRAME_RECORD;
	else
		*place = RETURN_ELSEWHERE;
	return NULL;
}

struct error *find_leaf_rule(struct unwind_tables *tables, uint64_t offset, struct leaf_rule *leaf)
{
	const struct architecture *architecture = tables->architecture;
	const struct rule *rule;

	TRY(find_rule(tables, offset, &rule));
	if (rule->kind != RULE_SIMPLE)
		return NULL;

	int64_t fp_offset = frame_pointer_offset(architecture, rule);
	int64_t return_offset = (int64_t)rule->cfa_offset + rule->return_offset;
	/* A slot below the stack pointer is one that an epilogue has popped. */
	bool has_callers_fp = !fp_offset || rule->cfa_offset + fp_offset < 0;

	if (rule->cfa_register == architecture->fp && points_to_record(architecture, rule, NULL))
		leaf->kind = LEAF_HAS_RECORD;
	if (rule->cfa_register != architecture->sp || !has_callers_fp || rule->cfa_offset < 0)
		return NULL;
	if (rule->return_register != NO_REGISTER) {
		leaf->kind = LEAF_RETURNS_BY_LINK_REGISTER;
	} else if (return_offset >= 0) {
		leaf->kind = LEAF_RETURNS_BY_STACK;
		leaf->return_offset = return_offset;
	}
	return NULL;
}

struct error *count_saved_registers(struct unwind_tables *tables, uint64_t offset, uint32_t *count)
{
	const struct rule *rule;

	TRY(find_rule(tables, offset, &rule));
	*count = rule->saved_count;
	return NULL;
}

struct error *step_by_rules(struct unwind_tables *tables, uint64_t offset,
			    struct unwind_frame *frame, enum step_result *step)
{
	const struct rule *rule;

	TRY(find_rule(tables, offset, &rule));
	if (rule->kind == RULE_SIMPLE)
		*step = follow_simple(tables->architecture, rule, frame);
	else if (rule->kind == RULE_COMPLEX)
		*step = follow_complex(tables->architecture,
				       tables->complex_rules.items[rule->cfa_offset], frame);
	else
		*step = rule->kind == RULE_OUTERMOST ? STEP_OUTERMOST : STEP_NO_RULE;
	return NULL;
}
