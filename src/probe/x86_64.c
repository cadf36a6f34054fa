#include "probe/operation.h"

#ifdef HAVE_ZYDIS
#include <Zydis/Zydis.h>

#define PREFIX_LOCK 0xf0
#define OPCODE_NOP 0x90
#define OPTIMIZED_NOP_SIZE 5

static enum control control_of(const ZydisDecodedInstruction *decoded, bool is_direct)
{
	switch (decoded->mnemonic) {
	case ZYDIS_MNEMONIC_CALL:
		return CONTROL_CALL;
	case ZYDIS_MNEMONIC_JMP:
		return is_direct ? CONTROL_JUMP : CONTROL_INDIRECT_JUMP;
	case ZYDIS_MNEMONIC_RET:
		return CONTROL_RETURN;
	case ZYDIS_MNEMONIC_INT3:
	case ZYDIS_MNEMONIC_HLT:
	case ZYDIS_MNEMONIC_UD0:
	case ZYDIS_MNEMONIC_UD1:
	case ZYDIS_MNEMONIC_UD2:
		return CONTROL_TRAP;
	default:
		if (decoded->meta.category == ZYDIS_CATEGORY_RET)
			return CONTROL_INDIRECT_JUMP;
		return is_direct ? CONTROL_BRANCH : CONTROL_NEXT;
	}
}

static bool is_barrier(const ZydisDecodedInstruction *decoded)
{
	switch (decoded->meta.category) {
	case ZYDIS_CATEGORY_INTERRUPT:
	case ZYDIS_CATEGORY_IO:
	case ZYDIS_CATEGORY_IOSTRINGOP:
	case ZYDIS_CATEGORY_STRINGOP:
	case ZYDIS_CATEGORY_SYSCALL:
	case ZYDIS_CATEGORY_SYSRET:
	case ZYDIS_CATEGORY_SYSTEM:
	case ZYDIS_CATEGORY_WAITPKG:
		return true;
	default:
		return decoded->meta.isa_ext == ZYDIS_ISA_EXT_RTM ||
		       decoded->mnemonic == ZYDIS_MNEMONIC_CPUID ||
		       decoded->mnemonic == ZYDIS_MNEMONIC_PAUSE ||
		       decoded->attributes & ZYDIS_ATTRIB_IS_PRIVILEGED;
	}
}

/* The kernel refuses lock and the segments es, cs, ss and ds, and a 16-bit branch. */
static bool has_refused_prefix(const ZydisDecodedInstruction *decoded, enum control control)
{
	for (size_t i = 0; i < decoded->raw.prefix_count; i++) {
		uint8_t prefix = decoded->raw.prefixes[i].value;

		if (prefix == PREFIX_LOCK || prefix == 0x26 || prefix == 0x2e || prefix == 0x36 ||
		    prefix == 0x3e || (prefix == 0x66 && control != CONTROL_NEXT))
			return true;
	}
	return false;
}

static bool has_short_opcode(const ZydisDecodedInstruction *decoded, uint8_t opcode)
{
	return decoded->opcode_map == ZYDIS_OPCODE_MAP_DEFAULT && decoded->opcode == opcode;
}

static bool is_mishandled(const ZydisDecodedInstruction *decoded)
{
	/* Some kernels take a VEX or EVEX opcode for that of a jump, and skip the instruction. */
	if (decoded->encoding != ZYDIS_INSTRUCTION_ENCODING_LEGACY)
		return true;
	/* With a prefix this opcode can be an exchange, which would be emulated as a nop. */
	if (has_short_opcode(decoded, OPCODE_NOP))
		return decoded->length > 1;
	switch (decoded->mnemonic) {
	case ZYDIS_MNEMONIC_NOP:
		/* Newer kernels turn this one into a call, which writes below the stack pointer. */
		return decoded->length == OPTIMIZED_NOP_SIZE;
	case ZYDIS_MNEMONIC_PUSHF:
	case ZYDIS_MNEMONIC_PUSHFQ:
	case ZYDIS_MNEMONIC_POPF:
	case ZYDIS_MNEMONIC_POPFQ:
		/* These would see or change the trap flag of the step. */
	case ZYDIS_MNEMONIC_CLI:
	case ZYDIS_MNEMONIC_STI:
	case ZYDIS_MNEMONIC_IRET:
	case ZYDIS_MNEMONIC_IRETD:
	case ZYDIS_MNEMONIC_IRETQ:
		return true;
	default:
		return decoded->meta.branch_type == ZYDIS_BRANCH_TYPE_FAR;
	}
}

static bool is_emulated(const ZydisDecodedInstruction *decoded, const uint8_t *bytes,
			bool is_direct)
{
	bool is_loop =
		decoded->opcode_map == ZYDIS_OPCODE_MAP_DEFAULT && (decoded->opcode & 0xfc) == 0xe0;

	if (is_direct)
		return !is_loop;
	if (decoded->mnemonic == ZYDIS_MNEMONIC_PUSH && (decoded->opcode & 0xf8) == 0x50)
		return decoded->length == 1 || (decoded->length == 2 && bytes[0] == 0x41);
	return bytes[0] == OPCODE_NOP;
}

static uint8_t clobber_of(ZydisRegister written)
{
	switch (ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, written)) {
	case ZYDIS_REGISTER_RDI:
		return CLOBBERS_FIRST_ARGUMENT;
	case ZYDIS_REGISTER_RSI:
	case ZYDIS_REGISTER_RDX:
		return CLOBBERS_LATER_ARGUMENT;
	case ZYDIS_REGISTER_RAX:
		return CLOBBERS_RESULT;
	case ZYDIS_REGISTER_RSP:
		return CLOBBERS_STACK_POINTER;
	default:
		return 0;
	}
}

static void note_operand(struct operation *operation, const ZydisDecodedOperand *operand)
{
	bool is_written = operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE;

	if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER && is_written) {
		operation->clobbers |= clobber_of(operand->reg.value);
		if (ZydisRegisterGetClass(operand->reg.value) == ZYDIS_REGCLASS_SEGMENT)
			operation->is_barrier = true;
	}
	if (operand->type != ZYDIS_OPERAND_TYPE_MEMORY)
		return;
	if (is_written && operand->mem.base == ZYDIS_REGISTER_RSP &&
	    operand->mem.disp.value + operand->size / 8 > 0)
		operation->clobbers |= CLOBBERS_RETURN_ADDRESS;
	if (operand->mem.base == ZYDIS_REGISTER_RIP && operation->control == CONTROL_NEXT) {
		operation->has_target = true;
		operation->distance = operation->size + operand->mem.disp.value;
	}
}

static int32_t bytes_pushed(const ZydisDecodedInstruction *decoded,
			    const ZydisDecodedOperand *operands)
{
	bool has_constant = decoded->operand_count_visible == 2 &&
			    operands[1].type == ZYDIS_OPERAND_TYPE_IMMEDIATE &&
			    operands[1].imm.value.s != INT32_MIN;

	switch (decoded->mnemonic) {
	case ZYDIS_MNEMONIC_CALL:
		return 0;
	case ZYDIS_MNEMONIC_PUSH:
		return decoded->operand_width / 8;
	case ZYDIS_MNEMONIC_POP:
		return -decoded->operand_width / 8;
	case ZYDIS_MNEMONIC_SUB:
		return has_constant ? (int32_t)operands[1].imm.value.s : UNKNOWN_DEPTH;
	case ZYDIS_MNEMONIC_ADD:
		return has_constant ? (int32_t)-operands[1].imm.value.s : UNKNOWN_DEPTH;
	default:
		return UNKNOWN_DEPTH;
	}
}

bool decode_x86_64(const uint8_t *bytes, size_t size, struct operation *operation)
{
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
	ZydisDecodedInstruction decoded;
	ZydisDecoder decoder;

	ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	if (ZYAN_FAILED(ZydisDecoderDecodeFull(&decoder, bytes, size, &decoded, operands)))
		return false;

	bool is_direct = decoded.raw.imm[0].is_relative;

	*operation = (struct operation){
		.size = decoded.length,
		.control = control_of(&decoded, is_direct),
		.has_target = is_direct,
		.distance = is_direct ? decoded.length + decoded.raw.imm[0].value.s : 0,
		.begins_with_lock = bytes[0] == PREFIX_LOCK,
		.is_barrier = is_barrier(&decoded),
		.is_padding = decoded.mnemonic == ZYDIS_MNEMONIC_NOP,
	};
	for (size_t i = 0; i < decoded.operand_count; i++)
		note_operand(operation, &operands[i]);
	if (operation->clobbers & CLOBBERS_STACK_POINTER)
		operation->pushed = bytes_pushed(&decoded, operands);
	operation->is_safe = !operation->is_barrier && operation->control != CONTROL_TRAP &&
			     !has_refused_prefix(&decoded, operation->control) &&
			     !is_mishandled(&decoded);
	operation->is_emulated = operation->is_safe && is_emulated(&decoded, bytes, is_direct);
	return true;
}
#else
bool decode_x86_64(UNUSED const uint8_t *bytes, UNUSED size_t size,
		   UNUSED struct operation *operation)
{
	return false;
}
#endif
