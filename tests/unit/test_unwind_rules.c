/*
 * Rules on their own: aarch64 stacks made by hand, seeded rows, DWARF expressions, and the ranges
 * of .eh_frame.
 */
#include <dwarf.h>
#include <fcntl.h>

#include "code_fixture.h"
#include "symbols/elf/code_layout.h"
#include "symbols/elf/eh_frame.h"
#include "testing.h"
#include "unwind/expression.h"
#include "unwind/unwind.h"

#define BASE 0xaaaa00000000
#define STACK 0xffff00000000
#define SIGNATURE 0x002b000000000000

enum { FP = 29, LR = 30, SP = 31, PC = 32 };

static const char aarch64_program[] =
	".globl _start\n"
	"_start: .cfi_startproc; .cfi_undefined x30; bl outer; in_start: nop; .cfi_endproc\n"
	"outer: .cfi_startproc; hint 25; .cfi_window_save; stp x29, x30, [sp, -32]!\n"
	".cfi_def_cfa_offset 32; .cfi_offset x29, -32; .cfi_offset x30, -24\n"
	"mov x29, sp; .cfi_def_cfa_register x29; sub sp, sp, 16\n"
	"bl middle; in_outer: nop; .cfi_endproc\n"
	"middle: .cfi_startproc; stp x29, x30, [sp, -16]!\n"
	".cfi_def_cfa_offset 16; .cfi_offset x29, -16; .cfi_offset x30, -8\n"
	"bl leaf; in_middle: nop; bl bare; after_bare: nop; .cfi_endproc\n"
	"leaf: .cfi_startproc; nop; ret; .cfi_endproc\n"
	".skip 256; bare: nop\n";

static struct error *find_code(void *binary, uint64_t address, struct code_range *range)
{
	if (address - BASE < MIB)
		*range = (struct code_range){ BASE, BASE + MIB, 0, binary };
	return NULL;
}

static uint64_t at(const char *symbol)
{
	return BASE + offset_of_symbol("p", symbol);
}

static void unwinds_aarch64(void **state)
{
	struct code_fixture fixture;
	struct unwinder *unwinder;
	struct unwound chain;

	(void)state;
	need_program("aarch64-linux-gnu-as");
	put_file("p.s", aarch64_program);
	assert_true(shell(
		"aarch64-linux-gnu-as -o p.o p.s && aarch64-linux-gnu-ld --build-id -o p p.o"));
	code_fixture_init(&fixture, false);
	assert_ok(unwinder_new(UNWINDER_LIBDW, "aarch64", &unwinder));

	struct binary *binary = code_fixture_file(&fixture, "p");
	uint64_t expected[] = { at("leaf"), at("in_middle"), at("in_outer"), at("in_start") };
	uint64_t stack[] = { STACK + 32, expected[2], 0, 0, 0, expected[3] | SIGNATURE, 0, 0 };
	uint64_t registers[] = { [LR] = expected[1], [SP] = STACK, [PC] = expected[0] };
	struct record record = {
		.layout = &(struct record_layout){ .user_register_mask = 0x1ffffffff },
		.sample = { .register_abi = PERF_SAMPLE_REGS_ABI_64,
			    .registers = cursor_over(registers, sizeof(registers), false),
			    .stack = cursor_over(stack, sizeof(stack), false) },
	};

	assert_ok(unwind_sample(
		unwinder, &(struct unwind_request){ &record, .find = find_code, .context = binary },
		&chain));
	assert_int_equal(chain.count, 4);
	assert_memory_equal(chain.addresses, expected, sizeof(expected));
	assert_true(chain.end == UNWOUND_TO_ROOT);

	registers[PC] = at("bare");
	registers[FP] = STACK;
	registers[LR] = expected[1] = at("after_bare");
	assert_ok(unwind_sample(
		unwinder, &(struct unwind_request){ &record, .find = find_code, .context = binary },
		&chain));
	assert_int_equal(chain.count, 4);
	assert_memory_equal(chain.addresses + 1, expected + 1, 3 * sizeof(*expected));

	record.sample.register_abi = PERF_SAMPLE_REGS_ABI_32;
	assert_ok(unwind_sample(
		unwinder, &(struct unwind_request){ &record, .find = find_code, .context = binary },
		&chain));
	assert_true(chain.count == 1 && chain.end != UNWOUND_TO_ROOT);
	record.sample.register_abi = PERF_SAMPLE_REGS_ABI_NONE;
	assert_ok(unwind_sample(
		unwinder, &(struct unwind_request){ &record, .find = find_code, .context = binary },
		&chain));
	assert_int_equal(chain.count, 0);
	unwinder_free(unwinder);
	code_fixture_deinit(&fixture);
	assert_fails(unwinder_new(UNWINDER_LIBDW, "s390x", &unwinder), "--call-graph fp");
}

/* Adds a row of random length, in which the stack is @depth deep. A depth of 0 has no rule. */
static void add_row(struct buffer *source, u32_vector *depths, uint32_t depth, uint64_t *seed)
{
	uint64_t length = 1 + random_below(seed, random_below(seed, 4) ? 12 : 400);

	buffer_printf(source, ".skip %u, 0x90\n", (unsigned)length);
	while (length--)
		assert_ok(vector_push(depths, depth));
}

static uint32_t change_depth(struct buffer *source, uint64_t *seed)
{
	uint32_t depth = 8 * (1 + random_below(seed, 20));

	buffer_printf(source, ".cfi_def_cfa_offset %u\n", depth);
	return depth;
}

/* Gives the depth of the stack at each byte from _start on. */
static void assemble_random_rows(u32_vector *depths, uint64_t *seed)
{
	AUTO_BUFFER struct buffer source = {};

	buffer_puts(&source, ".globl _start\n_start:\n");
	for (int functions = 0; functions < 40; functions++) {
		buffer_puts(&source, ".cfi_startproc\n");
		for (uint64_t rows = 1 + random_below(seed, 4); rows; rows--) {
			uint32_t depth = change_depth(&source, seed);

			add_row(&source, depths, depth, seed);
			if (random_below(seed, 2))
				continue;
			/* This is an early return, as compilers describe it. */
			buffer_puts(&source, ".cfi_remember_state\n");
			add_row(&source, depths, change_depth(&source, seed), seed);
			buffer_puts(&source, ".cfi_restore_state\n");
			add_row(&source, depths, depth, seed);
		}
		buffer_puts(&source, ".cfi_endproc\n");
		if (!random_below(seed, 4))
			add_row(&source, depths, 0, seed);
	}
	put_file("p.s", buffer_text(&source));
	assert_true(shell("cc -nostdlib -static -Wl,--build-id -o p p.s"));
}

static void remembers_each_row_for_its_own_bytes_only(UNUSED void **state)
{
#ifndef __x86_64__
	need(false, "an x86-64 machine");
#endif
	for (uint64_t round = 1, seed = 1; round <= 3; round++) {
		AUTO_VECTOR u32_vector depths = {};
		struct code_fixture fixture;
		struct unwinder *unwinder;

		assemble_random_rows(&depths, &seed);
		code_fixture_init(&fixture, false);
		assert_ok(unwinder_new(UNWINDER_LIBDW, "x86_64", &unwinder));

		struct binary *binary = code_fixture_file(&fixture, "p");
		uint64_t start = offset_of_symbol("p", "_start");

		for (size_t asked = 0; asked < 4 * depths.count; asked++) {
			uint64_t at = random_below(&seed, depths.count);
			struct leaf_rule rule;

			assert_ok(unwind_leaf_rule_at(unwinder, binary, start + at, &rule));
			assert_int_equal(rule.kind == LEAF_RETURNS_BY_STACK ? rule.return_offset + 8
									    : 0,
					 depths.items[at]);
		}
		unwinder_free(unwinder);
		code_fixture_deinit(&fixture);
	}
}

static void evaluates_expressions(void **state)
{
	/* The x86-64 PLT: a word more is on the stack from the eleventh byte of an entry. */
	const Dwarf_Op plt[] = { { .atom = DW_OP_breg7, .number = 8 },
				 { .atom = DW_OP_breg16 },
				 { .atom = DW_OP_lit15 },
				 { .atom = DW_OP_and },
				 { .atom = DW_OP_lit11 },
				 { .atom = DW_OP_ge },
				 { .atom = DW_OP_lit3 },
				 { .atom = DW_OP_shl },
				 { .atom = DW_OP_plus } };
	const Dwarf_Op endless = { .atom = DW_OP_skip, .number = -3 };
	struct unwind_frame frame = {};
	uint64_t value;

	(void)state;
	frame_set(&frame, 7, 1000);
	assert_false(expression_evaluate(plt, ARRAY_SIZE(plt), &frame, 0, &value));
	for (uint64_t pc = 0; pc < 32; pc++) {
		frame_set(&frame, 16, pc);
		assert_true(expression_evaluate(plt, ARRAY_SIZE(plt), &frame, 0, &value));
		assert_int_equal(value, pc % 16 < 11 ? 1008 : 1016);
	}
	assert_false(expression_evaluate(plt + 3, 1, &frame, 0, &value));
	assert_false(expression_evaluate(&endless, 1, &frame, 0, &value));
}

static struct error *print_range(void *out, const struct fde *fde)
{
	buffer_printf(out, "%016llx..%016llx\n", (unsigned long long)fde->start,
		      (unsigned long long)(fde->start + fde->size));
	return NULL;
}

static void assert_ranges_as_listed(const char *path)
{
	AUTO_BUFFER struct buffer ranges = {};
	AUTO_CLOSE int fd = open_regular(path);
	AUTO_ELF Elf *elf = elf_reader_open(fd);

	assert_ok(eh_frame_scan(elf, print_range, &ranges));
	assert_true(ranges.size);
	put_file("ranges", buffer_text(&ranges));
	assert_true(shell("cmp ranges listed"));
}

static void scans_as_readelf_does(void **state)
{
	(void)state;
	need_program("readelf");
	if (sizeof(void *) != sizeof(uint64_t))
		skip();
	put_file(
		"p.c",
		"void end(int *p) {}\n"
		"int main(int n, void (**f)()) { int v __attribute__((cleanup(end))); (*f)(); }\n");
	assert_true(shell(
		"cc -w -fexceptions -o p p.c && readelf -wf p | sed -n 's/.* pc=//p' >listed"));
	assert_ranges_as_listed("p");
	/* Without section headers: e_shoff, and then e_shnum and e_shstrndx. */
	assert_true(shell("z='dd if=/dev/zero of=p bs=1 conv=notrunc status=none'; "
			  "$z seek=40 count=8 && $z seek=60 count=4"));
	assert_ranges_as_listed("p");
}

static void assert_frames_read(bool expected)
{
	AUTO_CLOSE int fd = open_regular("p");
	AUTO_ELF Elf *elf = elf_reader_open(fd);
	Dwarf_CFI *rules = eh_frame_open(elf, lseek(fd, 0, SEEK_END));
	uint64_t address;

	assert_int_equal(rules != NULL, expected);
	assert_int_equal(eh_frame_data(elf, &address) != NULL, expected);
	dwarf_cfi_end(rules);
}

static void patch(int fd, uint64_t offset, uint64_t value)
{
	assert_int_equal(pwrite(fd, &value, sizeof(value), (off_t)offset), sizeof(value));
}

static void ignores_huge_tables(void **state)
{
	GElf_Ehdr file;

	(void)state;
	if (sizeof(void *) != sizeof(uint64_t))
		skip();
	assert_true(shell("echo 'int main(){}' | cc -xc -o p - && truncate -s 2G p"));
	assert_frames_read(true);

	AUTO_CLOSE int fd = open("p", O_RDWR);
	AUTO_ELF Elf *elf = elf_reader_open(fd);
	size_t section = elf_ndxscn(elf_reader_section(elf, ".eh_frame"));

	assert_non_null(gelf_getehdr(elf, &file));
	patch(fd, file.e_shoff + section * sizeof(Elf64_Shdr) + offsetof(Elf64_Shdr, sh_size),
	      GIB + MIB);
	assert_frames_read(false);
	for (size_t i = 0; i < file.e_phnum; i++)
		patch(fd, file.e_phoff + i * sizeof(Elf64_Phdr) + offsetof(Elf64_Phdr, p_filesz),
		      GIB + MIB);
	file.e_shoff = file.e_shnum = file.e_shstrndx = 0;
	assert_int_equal(pwrite(fd, &file, sizeof(file), 0), sizeof(file));
	assert_frames_read(false);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		scratch_test(unwinds_aarch64),
		scratch_test(remembers_each_row_for_its_own_bytes_only),
		cmocka_unit_test(evaluates_expressions),
		scratch_test(scans_as_readelf_does),
		scratch_test(ignores_huge_tables),
	};

	elf_version(EV_CURRENT);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
