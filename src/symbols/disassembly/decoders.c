#include "symbols/disassembly/decoders.h"

#include <dlfcn.h>
#include <elf.h>
#include <errno.h>
#include <stdio.h>

#ifdef HAVE_ZYDIS
#include <Zydis/Zydis.h>
#endif
#ifdef HAVE_CAPSTONE
/* Capstone 6 has renamed arm64, and keeps the old names for those who ask. */
#define CAPSTONE_AARCH64_COMPAT_HEADER
#include <capstone/capstone.h>
#endif

#include "base/text.h"
#include "base/units.h"

static bool is_x86(uint16_t machine)
{
	return machine == EM_X86_64 || machine == EM_386;
}

#if defined(HAVE_ZYDIS) || defined(HAVE_CAPSTONE)

/* Fills in size, text and flow, and the target as an address. */
typedef bool instruction_decoder(void *context, const uint8_t *bytes, size_t size,
				 struct instruction *instruction);

/* @unit is how far to skip after bytes that mean nothing. */
static struct error *decode_all(const struct machine_code *code, size_t unit,
				instruction_decoder *decode, void *context,
				instruction_vector *instructions)
{
	for (size_t at = 0; at < code->size;) {
		struct instruction next = { .offset = code->offset + at,
					    .address = code->address + at };

		if (!decode(context, code->bytes + at, code->size - at, &next)) {
			next.size = (uint8_t)MIN(unit, code->size - at);
			text_copy(next.text, sizeof(next.text), "(bad)");
		}
		if (next.flow != FLOW_NONE)
			next.target += code->offset - code->address;
		TRY(vector_push(instructions, next));
		at += next.size;
	}
	return NULL;
}

/* Puts the operands in a column, as objdump does. */
static void set_text(struct instruction *instruction, const char *mnemonic, const char *operands)
{
	snprintf(instruction->text, sizeof(instruction->text),
		 *operands ? "%-6.31s %.79s" : "%.31s%.79s", mnemonic, operands);
}

#endif

#ifdef HAVE_ZYDIS

/* Capstone 4 cannot decode the AVX-512 of glibc's string functions, so x86 goes to Zydis. */
struct zydis {
	ZydisDecoder decoder;
	ZydisFormatter formatter;
};

static void zydis_set_text(struct instruction *instruction, char *text, bool is_indirect)
{
	char *space = strchr(text, ' '), *operand = strrchr(text, ' ');

	/* Zydis leaves out the star by which AT&T syntax marks an indirect branch. */
	if (is_indirect && operand && operand[1] != '*') {
		memmove(operand + 2, operand + 1, strlen(operand));
		operand[1] = '*';
	}
	if (space)
		*space = '\0';
	set_text(instruction, text, space ? space + 1 : "");
}

static bool zydis_decode(void *context, const uint8_t *bytes, size_t size,
			 struct instruction *instruction)
{
	struct zydis *zydis = context;
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
	ZydisDecodedInstruction decoded;
	ZyanU64 target;
	char text[256];

	if (ZYAN_FAILED(ZydisDecoderDecodeFull(&zydis->decoder, bytes, size, &decoded, operands)) ||
	    ZYAN_FAILED(ZydisFormatterFormatInstruction(
		    &zydis->formatter, &decoded, operands, decoded.operand_count_visible, text,
		    sizeof(text) - 1, instruction->address, NULL)))
		return false;

	ZydisInstructionCategory category = decoded.meta.category;
	bool is_branch = decoded.operand_count_visible &&
			 (category == ZYDIS_CATEGORY_CALL || category == ZYDIS_CATEGORY_COND_BR ||
			  category == ZYDIS_CATEGORY_UNCOND_BR);
	bool is_direct = is_branch && operands[0].type == ZYDIS_OPERAND_TYPE_IMMEDIATE;

	instruction->size = decoded.length;
	zydis_set_text(instruction, text, is_branch && !is_direct);
	if (is_direct && ZYAN_SUCCESS(ZydisCalcAbsoluteAddress(&decoded, operands,
							       instruction->address, &target))) {
		instruction->flow = category == ZYDIS_CATEGORY_CALL ? FLOW_CALL : FLOW_JUMP;
		instruction->target = target;
	}
	return true;
}

static struct error *decode_with_zydis(const struct machine_code *code,
				       instruction_vector *instructions)
{
	static const ZydisFormatterProperty turned_off[] = {
		ZYDIS_FORMATTER_PROP_HEX_UPPERCASE,
		ZYDIS_FORMATTER_PROP_ADDR_PADDING_ABSOLUTE,
		ZYDIS_FORMATTER_PROP_ADDR_PADDING_RELATIVE,
		ZYDIS_FORMATTER_PROP_DISP_PADDING,
		ZYDIS_FORMATTER_PROP_IMM_PADDING,
	};
	bool is_wide = code->machine == EM_X86_64;
	struct zydis zydis;

	ZydisDecoderInit(&zydis.decoder,
			 is_wide ? ZYDIS_MACHINE_MODE_LONG_64 : ZYDIS_MACHINE_MODE_LEGACY_32,
			 is_wide ? ZYDIS_STACK_WIDTH_64 : ZYDIS_STACK_WIDTH_32);
	ZydisFormatterInit(&zydis.formatter, ZYDIS_FORMATTER_STYLE_ATT);
	for (size_t index = 0; index < ARRAY_SIZE(turned_off); index++)
		ZydisFormatterSetProperty(&zydis.formatter, turned_off[index], 0);
	ZydisFormatterSetProperty(&zydis.formatter, ZYDIS_FORMATTER_PROP_FORCE_RELATIVE_RIPREL,
				  ZYAN_TRUE);
	return decode_all(code, 1, zydis_decode, &zydis, instructions);
}

#endif

#ifdef HAVE_CAPSTONE

/* Linked in, the library would cost each start of ptop 3 MB and 4 ms for its relocations. */
#ifdef STATIC_BUILD
#define LOOK_UP(function) &&(capstone->function = function)
#else
#define LOOK_UP(function) &&(capstone->function = (__typeof__(&function))dlsym(library, #function))
#endif
#define DECLARE(function) __typeof__(function) *function;
#define CAPSTONE_FUNCTIONS(X)                                                                      \
	X(cs_open)                                                                                 \
	X(cs_option) X(cs_malloc) X(cs_disasm_iter) X(cs_insn_group) X(cs_free) X(cs_close)

struct capstone {
	CAPSTONE_FUNCTIONS(DECLARE)
	csh handle;
	cs_insn *decoded;
	uint16_t machine;
};

/* A direct branch has its target as the last operand. */
static bool capstone_target(const struct capstone *capstone, uint64_t *target)
{
	const cs_detail *detail = capstone->decoded->detail;

	if (is_x86(capstone->machine) && detail->x86.op_count) {
		*target = detail->x86.operands[0].imm;
		return detail->x86.operands[0].type == X86_OP_IMM;
	}
	if (capstone->machine == EM_AARCH64 && detail->arm64.op_count) {
		const cs_arm64_op *last = &detail->arm64.operands[detail->arm64.op_count - 1];

		*target = last->imm;
		return last->type == ARM64_OP_IMM;
	}
	return false;
}

static bool capstone_decode(void *context, const uint8_t *bytes, size_t size,
			    struct instruction *instruction)
{
	struct capstone *capstone = context;
	cs_insn *decoded = capstone->decoded;
	uint64_t address = instruction->address, target;

	if (!capstone->cs_disasm_iter(capstone->handle, &bytes, &size, &address, decoded))
		return false;
	instruction->size = (uint8_t)decoded->size;
	set_text(instruction, decoded->mnemonic, decoded->op_str);

	/* Capstone 4 files aarch64's bl under jumps. */
	bool is_call = capstone->cs_insn_group(capstone->handle, decoded, CS_GRP_CALL) ||
		       !strcmp(decoded->mnemonic, "bl");

	if ((is_call || capstone->cs_insn_group(capstone->handle, decoded, CS_GRP_JUMP)) &&
	    capstone_target(capstone, &target)) {
		instruction->flow = is_call ? FLOW_CALL : FLOW_JUMP;
		instruction->target = target;
	}
	return true;
}

static struct error *capstone_load(struct capstone *capstone)
{
	struct label name = format_label("libcapstone.so.%d", CS_API_MAJOR);
#ifdef STATIC_BUILD
	const void *library = capstone;
#else
	void *library = dlopen(name.text, RTLD_NOW | RTLD_NODELETE);
#endif

	if (library CAPSTONE_FUNCTIONS(LOOK_UP))
		return NULL;
	return error_code(ENOTSUP, "disassembling this code needs %s; install Capstone", name.text);
}

static bool capstone_open(struct capstone *capstone)
{
	switch (capstone->machine) {
	case EM_X86_64:
		return !capstone->cs_open(CS_ARCH_X86, CS_MODE_64, &capstone->handle);
	case EM_386:
		return !capstone->cs_open(CS_ARCH_X86, CS_MODE_32, &capstone->handle);
	case EM_AARCH64:
		return !capstone->cs_open(CS_ARCH_ARM64, CS_MODE_ARM, &capstone->handle);
	default:
		return false;
	}
}

static struct error *decode_with_capstone(const struct machine_code *code,
					  instruction_vector *instructions)
{
	struct capstone capstone = { .machine = code->machine };
	struct error *error;

	TRY(capstone_load(&capstone));
	if (!capstone_open(&capstone))
		return error_code(ENOTSUP, "Capstone cannot start on this architecture's code");
	capstone.cs_option(capstone.handle, CS_OPT_DETAIL, CS_OPT_ON);
	if (is_x86(code->machine))
		capstone.cs_option(capstone.handle, CS_OPT_SYNTAX, CS_OPT_SYNTAX_ATT);
	capstone.decoded = capstone.cs_malloc(capstone.handle);
	if (capstone.decoded) {
		error = decode_all(code, is_x86(code->machine) ? 1 : 4, capstone_decode, &capstone,
				   instructions);
		capstone.cs_free(capstone.decoded, 1);
	} else {
		error = error_no_memory();
	}
	capstone.cs_close(&capstone.handle);
	return error;
}

#endif

struct error *decode_instructions(const struct machine_code *code, instruction_vector *instructions)
{
	if (!is_x86(code->machine) && code->machine != EM_AARCH64)
		return error_code(ENOTSUP, "ptop disassembles only x86 and aarch64 code");
#ifdef HAVE_ZYDIS
	if (is_x86(code->machine))
		return decode_with_zydis(code, instructions);
#endif
#ifdef HAVE_CAPSTONE
	return decode_with_capstone(code, instructions);
#else
	(void)instructions;
	return error_code(ENOTSUP, "this ptop has no disassembler for the code; rebuild it with %s",
			  is_x86(code->machine) ? "Zydis" : "Capstone");
#endif
}
