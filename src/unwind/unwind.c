#include "unwind/unwind.h"

#include <errno.h>

#include "unwind/steppers.h"

/* A stack keeps returning to a few binaries. */
#define RECENT_RANGES 4

struct unwinder {
	const struct architecture *architecture;
	stepper *step;
};

struct known_range {
	struct code_range code;
	struct unwind_tables *tables;
};

/* The unwinding of one sample. */
struct walk {
	const struct architecture *architecture;
	code_finder *find;
	void *context;
	struct frame frame;
	struct known_range recent[RECENT_RANGES];
	size_t ranges_found;
	const struct known_range *range; /* of the frame, or NULL if that is not in code */
};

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
	TRY_ALLOC(*unwinder = malloc(sizeof(**unwinder)));
	(*unwinder)->architecture = architecture;
	(*unwinder)->step = kind == UNWINDER_LIBUNWIND ? step_by_libunwind : step_by_rules;
	return NULL;
}

void unwinder_free(struct unwinder *unwinder)
{
	free(unwinder);
}

static bool load_frame(const struct architecture *architecture, const struct record *record,
		       struct frame *frame)
{
	struct cursor values = record->sample.registers;
	uint64_t mask = record->layout->user_register_mask & (REGISTER_BIT(REGISTER_COUNT) - 1);

	*frame = (struct frame){ .exact = true, .stack = record->sample.stack };
	for (; mask; mask &= mask - 1) {
		uint8_t number = architecture->by_sample_bit[__builtin_ctzll(mask)];
		uint64_t value = cursor_u64(&values);

		if (number != NO_REGISTER)
			frame_set(frame, number, value);
	}
	frame->stack_start = frame->registers[architecture->sp];
	return !values.overrun && frame_knows(frame, architecture->pc);
}

static bool contains(const struct code_range *range, uint64_t address)
{
	return address >= range->start && address < range->end;
}

static struct error *find_range(struct walk *walk, uint64_t address)
{
	struct known_range found = {};

	for (size_t index = 0; index < MIN(walk->ranges_found, RECENT_RANGES); index++) {
		walk->range = &walk->recent[index];
		if (contains(&walk->range->code, address))
			return NULL;
	}
	walk->range = NULL;
	TRY(walk->find(walk->context, address, &found.code));
	if (!found.code.binary)
		return NULL;
	TRY(unwind_tables_of(found.code.binary, walk->architecture, &found.tables));

	struct known_range *slot = &walk->recent[walk->ranges_found++ % RECENT_RANGES];

	*slot = found;
	walk->range = slot;
	return NULL;
}

/* Finds the frame's instruction. A return address may be signed in the bits above its width. */
static struct error *find_instruction(struct walk *walk, uint64_t *address)
{
	uint64_t pc = walk->frame.registers[walk->architecture->pc] - !walk->frame.exact;

	*address = pc;
	if (walk->range && contains(&walk->range->code, pc))
		return NULL;
	if (walk->frame.exact)
		return find_range(walk, pc);
	walk->range = NULL;
	for (const uint8_t *bits = walk->architecture->address_bits; *bits && !walk->range;
	     bits++) {
		*address = pc & UINT64_MAX >> (64 - *bits);
		TRY(find_range(walk, *address));
	}
	return NULL;
}

static enum step step_without_rules(struct walk *walk, uint64_t offset)
{
	const struct architecture *architecture = walk->architecture;
	const struct known_range *range = walk->range;
	struct frame *frame = &walk->frame;

	if (range->tables && frame->exact && unwind_tables_is_stub(range->tables, offset))
		return step_out_of_stub(architecture, frame);
	if (range->tables && unwind_tables_is_entry(range->tables, offset))
		return STEP_OUTERMOST;
	if (range->tables && !frame->exact && architecture->machine == EM_AARCH64 &&
	    range->code.binary->identity.kind == BINARY_VDSO)
		return step_by_aarch64_context(architecture, frame);
	return step_by_frame_pointer(architecture, frame);
}

static struct error *step_once(const struct unwinder *unwinder, struct walk *walk, uint64_t address,
			       enum step *step)
{
	const struct known_range *range = walk->range;
	const uint64_t *registers = walk->frame.registers;
	uint64_t offset = address - range->code.start + range->code.offset;
	uint64_t sp = registers[walk->architecture->sp];
	bool may_be_frameless = walk->frame.exact;

	*step = STEP_NO_RULE;
	if (range->tables)
		TRY(unwinder->step(range->tables, offset, &walk->frame, step));
	if (UNLIKELY(*step == STEP_NO_RULE))
		*step = step_without_rules(walk, offset);
	if (*step != STEP_CALLER)
		return NULL;
	/*
	 * Callers lie further up the stack, except that a signal handler may have one of its own.
	 */
	if (!walk->frame.exact && registers[walk->architecture->sp] < sp + !may_be_frameless)
		*step = STEP_LOST;
	else if (!walk->frame.exact && !registers[walk->architecture->pc])
		*step = STEP_OUTERMOST;
	return NULL;
}

struct error *unwind_sample(struct unwinder *unwinder, const struct record *record,
			    code_finder *find, void *context, struct unwound *unwound)
{
	struct walk walk = { .architecture = unwinder->architecture,
			     .find = find,
			     .context = context };
	uint64_t abi = record->sample.register_abi, address;
	enum step step = STEP_CALLER;

	unwound->count = 0;
	unwound->complete = false;
	if (!abi || !load_frame(walk.architecture, record, &walk.frame))
		return NULL;
	while (step == STEP_CALLER && unwound->count < MAX_UNWOUND_FRAMES) {
		TRY(find_instruction(&walk, &address));
		if (!walk.range)
			break;
		unwound->addresses[unwound->count] = address + (unwound->count > 0);
		unwound->count++;
		if (abi != PERF_SAMPLE_REGS_ABI_64)
			break;
		TRY(step_once(unwinder, &walk, address, &step));
	}
	unwound->complete = step == STEP_OUTERMOST;
	return NULL;
}
