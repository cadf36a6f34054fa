#include <elf.h>

#include "code_fixture.h"
#include "symbols/cache/cache.h"
#include "symbols/disassembly/decoders.h"
#include "testing.h"

static void decode(uint16_t machine, void *bytes, size_t size, instruction_vector *instructions)
{
	struct machine_code code = { bytes, size, .offset = 0x100, .address = 0x400100, machine };
	struct error *error = decode_instructions(&code, instructions);

	if (error && strstr(error->message, "rebuild it with")) {
		print_message("%s\n", error->message);
		error_free(error);
		skip();
	}
	assert_ok(error);
}

static void decodes_x86(void **state)
{
	/* mov, call, jne, an indirect call, an invalid byte, and a call that is cut short */
	uint8_t bytes[] = { 0x48, 0x89, 0xe5, 0xe8, 0x10, 0,	0,
			    0,	  0x75, 0xf6, 0xff, 0xd0, 0x06, 0xe8 };
	AUTO_VECTOR instruction_vector list = {};

	(void)state;
	decode(EM_X86_64, bytes, sizeof(bytes), &list);
	assert_int_equal(list.count, 6);
	assert_non_null(strstr(list.items[0].text, "%rsp, %rbp"));
	assert_non_null(strstr(list.items[1].text, " 0x400118"));
	assert_int_equal(list.items[1].flow, FLOW_CALL);
	assert_int_equal(list.items[1].target, 0x118);
	assert_int_equal(list.items[2].flow, FLOW_JUMP);
	assert_int_equal(list.items[2].target, 0x100);
	assert_non_null(strstr(list.items[3].text, " *%rax"));
	assert_int_equal(list.items[3].flow, FLOW_NONE);
	assert_string_equal(list.items[4].text, "(bad)");
	assert_string_equal(list.items[5].text, "(bad)");
}

static void decodes_aarch64(void **state)
{
	/* bl, tbz, blr and an invalid word */
	uint8_t bytes[] = { 4, 0, 0,	0x94, 0xe0, 0xff, 0x0f, 0x36,
			    0, 0, 0x3f, 0xd6, 0xff, 0xff, 0xff, 0xff };
	AUTO_VECTOR instruction_vector list = {};

	(void)state;
	decode(EM_AARCH64, bytes, sizeof(bytes), &list);
	assert_int_equal(list.count, 4);
	assert_int_equal(list.items[0].flow, FLOW_CALL);
	assert_int_equal(list.items[0].target, 0x110);
	assert_int_equal(list.items[1].flow, FLOW_JUMP);
	assert_int_equal(list.items[1].target, 0x100);
	assert_int_equal(list.items[2].flow, FLOW_NONE);
	assert_string_equal(list.items[3].text, "(bad)");
}

static void covers_random_bytes(void **state)
{
	AUTO_VECTOR instruction_vector list = {};
	uint64_t words[4096], seed = 1, offset = 0x100;

	(void)state;
	for (size_t index = 0; index < ARRAY_SIZE(words); index++)
		words[index] = random_next(&seed);
	decode(EM_X86_64, words, sizeof(words), &list);
	vector_for_each(instruction, &list) {
		assert_int_equal(instruction->offset, offset);
		assert_true(instruction->text[0]);
		offset += instruction->size;
	}
	assert_int_equal(offset, 0x100 + sizeof(words));
}

static void reads_a_function_from_its_file(void **state)
{
	AUTO_VECTOR instruction_vector list = {};
	struct code_fixture fixture;
	size_t calls = 0;

	(void)state;
#if defined(__x86_64__)
	decode(EM_X86_64, NULL, 0, &list);
#elif defined(__aarch64__)
	decode(EM_AARCH64, NULL, 0, &list);
#else
	skip();
#endif
	put_file("p.c", "int callee(void) { return 1; }\nint main(void) { return callee(); }\n");
	assert_true(shell("cc -O0 -no-pie -Wl,--build-id -o p p.c"));
	code_fixture_init(&fixture, false);

	struct binary *binary = code_fixture_file(&fixture, "p");
	struct function function =
		*code_fixture_function(&fixture, binary, offset_of_symbol("p", "main"));

	assert_ok(disassemble_function(binary, &function, &list));
	assert_true(shell("nm p | grep -q '^0*%llx T main'",
			  (unsigned long long)list.items[0].address));
	vector_for_each(instruction, &list)
		calls += instruction->flow == FLOW_CALL &&
			 instruction->target == offset_of_symbol("p", "callee");
	assert_int_equal(calls, 1);
	unlink("p");
	assert_fails(disassemble_function(binary, &function, &list), "cannot read the code");
	function.size = UINT32_MAX;
	assert_fails(disassemble_function(binary, &function, &list), "larger than");
	code_fixture_deinit(&fixture);
}

static void finds_kernel_code_by_its_reference_symbol(void **state)
{
	AUTO_VECTOR instruction_vector list = {};
	struct code_fixture fixture;

	(void)state;
	need_program("aarch64-linux-gnu-as");
	decode(EM_AARCH64, NULL, 0, &list);
	put_file("k.s", "nop\n_text: nop\n.globl _start\n_start: ret\n");
	assert_true(shell("aarch64-linux-gnu-as -o k.o k.s && aarch64-linux-gnu-ld --build-id -o "
			  "vmlinux k.o"));
	code_fixture_init(&fixture, false);

	struct binary_identity identity = { .kind = BINARY_KERNEL,
					    .path = "[kernel.kallsyms]_text",
					    .build_id = build_id_at("vmlinux") };
	struct binary *kernel = code_fixture_use(&fixture, &identity);
	struct function function = { .start = 4, .size = 4 };

	assert_fails(disassemble_function(kernel, &function, &list), "--add vmlinux");
	assert_ok(cache_add_file(cache_directory().text, "vmlinux"));
	assert_ok(disassemble_function(kernel, &function, &list));
	assert_int_equal(list.count, 1);
	assert_string_equal(list.items[0].text, "ret");
	code_fixture_deinit(&fixture);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(decodes_x86),
		cmocka_unit_test(decodes_aarch64),
		cmocka_unit_test(covers_random_bytes),
		scratch_test(reads_a_function_from_its_file),
		scratch_test(finds_kernel_code_by_its_reference_symbol),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
