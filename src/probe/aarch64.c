/* Instructions are told apart by class. One of a class that is not known here is never probed. */
#include "probe/operation.h"

#define INSTRUCTION_SIZE 4
#define LINK_REGISTER 30
#define STACK_POINTER 31
#define NOP 0xd503201f

static uint32_t field(uint32_t word, unsigned lowest, unsigned width)
{
	return word >> lowest & ((1U << width) - 1);
}

static int32_t signed_field(uint32_t word, unsigned lowest, unsigned width)
{
	int32_t sign = 1 << (width - 1);

	return ((int32_t)field(word, lowest, width) ^ sign) - sign;
}

/* Register 31 is taken for the zero register. */
static void note_write(struct operation *operation, uint32_t number)
{
	if (number == 0)
		operation->clobbers |= CLOBBERS_FIRST_ARGUMENT | CLOBBERS_RESULT;
	else if (number <= 2)
		operation->clobbers |= CLOBBERS_LATER_ARGUMENT;
	else if (number == LINK_REGISTER)
		operation->clobbers |= CLOBBERS_RETURN_ADDRESS;
}

/* Register 31 is taken for the stack pointer. */
static void note_base_write(struct operation *operation, uint32_t number, int32_t pushed)
{
	note_write(operation, number);
	if (number != STACK_POINTER)
		return;
	operation->clobbers |= CLOBBERS_STACK_POINTER;
	operation->pushed = pushed;
}

static void set_target(struct operation *operation, int32_t instructions)
{
	operation->has_target = true;
	operation->distance = (int64_t)instructions * INSTRUCTION_SIZE;
}

static void decode_immediate(uint32_t word, struct operation *operation)
{
	uint32_t written = field(word, 0, 5), kind = field(word, 23, 3);
	bool is_sum = kind == 2 && !field(word, 29, 1);
	bool is_mask = kind == 4 && field(word, 29, 2) != 3;

	operation->is_safe = true;
	operation->is_emulated = kind <= 1; /* adr and adrp */
	if (is_sum && field(word, 5, 5) == STACK_POINTER) {
		int32_t amount = (int32_t)field(word, 10, 12) << (field(word, 22, 1) ? 12 : 0);

		note_base_write(operation, written, field(word, 30, 1) ? amount : -amount);
	} else if (is_sum || is_mask || kind == 3) {
		note_base_write(operation, written, UNKNOWN_DEPTH);
	} else {
		note_write(operation, written);
	}
}

static void decode_register(uint32_t word, struct operation *operation)
{
	bool is_extended_sum = (word & 0x3f200000) == 0x0b200000;

	operation->is_safe = true;
	if (is_extended_sum)
		note_base_write(operation, field(word, 0, 5), UNKNOWN_DEPTH);
	else
		note_write(operation, field(word, 0, 5));
}

static void decode_pair(uint32_t word, struct operation *operation)
{
	bool is_vector = field(word, 26, 1);
	int32_t unit = 4 << (is_vector ? field(word, 30, 2) : field(word, 31, 1));

	operation->is_safe = true;
	if (field(word, 22, 1) && !is_vector) {
		note_write(operation, field(word, 0, 5));
		note_write(operation, field(word, 10, 5));
	}
	if (field(word, 23, 1))
		note_base_write(operation, field(word, 5, 5), -signed_field(word, 15, 7) * unit);
}

static void decode_memory(uint32_t word, struct operation *operation)
{
	bool is_scaled = (word & 0x3b000000) == 0x39000000;
	bool is_unscaled = (word & 0x3b200000) == 0x38000000;
	bool is_indexed = (word & 0x3b200c00) == 0x38200800;

	if ((word & 0x3a000000) == 0x28000000) {
		decode_pair(word, operation);
	} else if ((word & 0x3b000000) == 0x18000000) {
		/* Older kernels emulate the load of a literal wrongly. */
		set_target(operation, signed_field(word, 5, 19));
		note_write(operation, field(word, 0, 5));
	} else if (is_scaled || is_unscaled || is_indexed) {
		operation->is_safe = true;
		if (field(word, 22, 2) && !field(word, 26, 1))
			note_write(operation, field(word, 0, 5));
		if (is_unscaled && field(word, 10, 1))
			note_base_write(operation, field(word, 5, 5), -signed_field(word, 12, 9));
	} else {
		/* A trap after an exclusive load would make its store fail for ever. */
		operation->is_barrier = true;
	}
}

static void set_branch(struct operation *operation, enum control control, int32_t instructions)
{
	operation->control = control;
	operation->is_safe = operation->is_emulated = true;
	set_target(operation, instructions);
}

static void decode_register_branch(uint32_t word, struct operation *operation)
{
	uint32_t kind = field(word, 21, 3);
	bool is_authenticated = field(word, 10, 6);

	if (kind == 1)
		operation->control = CONTROL_CALL;
	else if (kind == 2)
		operation->control = CONTROL_RETURN;
	else
		operation->control = CONTROL_INDIRECT_JUMP;
	operation->is_safe = kind <= 2 && !is_authenticated && !field(word, 24, 1);
	operation->is_emulated = operation->is_safe && kind == 2;
}

static void decode_control(uint32_t word, struct operation *operation)
{
	if ((word & 0x7c000000) == 0x14000000) {
		set_branch(operation, field(word, 31, 1) ? CONTROL_CALL : CONTROL_JUMP,
			   signed_field(word, 0, 26));
	} else if ((word & 0x7e000000) == 0x34000000) {
		set_branch(operation, CONTROL_BRANCH, signed_field(word, 5, 19));
	} else if ((word & 0x7e000000) == 0x36000000) {
		set_branch(operation, CONTROL_BRANCH, signed_field(word, 5, 14));
	} else if ((word & 0xff000000) == 0x54000000) {
		set_branch(operation, CONTROL_BRANCH, signed_field(word, 5, 19));
		/* The kernel does not know bc.cond, which differs from b.cond in this bit. */
		operation->is_safe = operation->is_emulated = !field(word, 4, 1);
	} else if ((word & 0xfe000000) == 0xd6000000) {
		decode_register_branch(word, operation);
	} else if ((word & 0xfffff01f) == NOP) {
		/* The other hints, such as bti and paciasp, are passed but not probed. */
		operation->is_safe = operation->is_emulated = operation->is_padding = word == NOP;
	} else if ((word & 0xfff00000) == 0xd5300000) {
		note_write(operation, field(word, 0, 5)); /* mrs */
	} else if ((word & 0xffe00000) == 0xd4200000 || (word & 0xffe00000) == 0xd4400000) {
		operation->control = CONTROL_TRAP; /* brk and hlt */
	} else {
		operation->is_barrier = true;
	}
}

bool decode_aarch64(const uint8_t *bytes, size_t size, struct operation *operation)
{
	if (size < INSTRUCTION_SIZE)
		return false;

	uint32_t word = bytes[0] | bytes[1] << 8 | bytes[2] << 16 | (uint32_t)bytes[3] << 24;
	uint32_t group = field(word, 25, 4);

	*operation = (struct operation){ .size = INSTRUCTION_SIZE };
	if (!field(word, 16, 16)) {
		operation->control = CONTROL_TRAP; /* udf */
	} else if ((group & 0xe) == 0x8) {
		decode_immediate(word, operation);
	} else if ((group & 0xe) == 0xa) {
		decode_control(word, operation);
	} else if ((group & 0x5) == 0x4) {
		decode_memory(word, operation);
	} else if ((group & 0x5) == 0x5) {
		/* A vector instruction is taken to write the general register of that number. */
		decode_register(word, operation);
	} else if (group == 0x2 || (group == 0 && field(word, 31, 1))) {
		/* SVE and SME can move the stack pointer by the length of a vector. */
		operation->is_barrier = true;
		note_base_write(operation, field(word, 0, 5), UNKNOWN_DEPTH);
	} else {
		return false;
	}
	return true;
}
