#include <elf.h>
#include <fcntl.h>

#include "probe/plan.h"
#include "testing.h"

#define FUNCTION(name, body)                                                                       \
	".type " name ", %function\n" name ":\n" body "\n.size " name ", . - " name "\n"

struct sample {
	struct plan_files files;
	struct probe_plan plan;
};

static void sample_deinit(struct sample *sample)
{
	close_fd(&sample->files.binary);
	probe_plan_deinit(&sample->plan);
}

#define AUTO_SAMPLE AUTO(sample_deinit) struct sample

static struct sample open_sample(void)
{
	struct sample sample = { .files = { open("sample", O_RDWR | O_CLOEXEC), -1 } };

	assert_true(sample.files.binary >= 0);
	return sample;
}

/* Code that is given as numbers can be assembled on any host, and then marked as @machine. */
static struct sample assemble(uint16_t machine, const char *source)
{
	need(sizeof(void *) == 8 && shell("cc --version >/dev/null"), "a 64-bit compiler");
	put_file("sample.s", source);
	assert_true(shell("cc -shared -nostdlib -Wl,-z,noexecstack -o sample sample.s"));

	struct sample sample = open_sample();

	assert_int_equal(pwrite(sample.files.binary, &machine, sizeof(machine),
				offsetof(Elf64_Ehdr, e_machine)),
			 sizeof(machine));
	return sample;
}

static void need_x86(void)
{
#if !defined(__x86_64__) || !defined(HAVE_ZYDIS)
	need(false, "x86-64 and Zydis");
#endif
}

static struct sample assemble_x86(const char *source)
{
	need_x86();
	return assemble(EM_X86_64, source);
}

static struct error *plan_anew(struct sample *sample, const char *name)
{
	probe_plan_deinit(&sample->plan);
	return plan_calls_by_name(&sample->plan, sample->files, name);
}

static int compare_sites(const void *a, const void *b)
{
	const struct probe_site *left = a, *right = b;

	return COMPARE(left->offset, right->offset);
}

/*
 * @expected lists the sites by their distance from the function's start. E is an entry, L a loop, R
 * a return and * a step. A question mark at the end says that return sites are needed.
 */
static void assert_sites(struct sample *sample, const char *name, const char *expected)
{
	AUTO_BUFFER struct buffer text = {};

	assert_ok(plan_anew(sample, name));
	assert_int_equal(sample->plan.functions.count, 1);
	vector_sort(&sample->plan.sites, compare_sites);
	vector_for_each(site, &sample->plan.sites)
		buffer_printf(&text, "%s%d%s%s%s%s", text.size ? " " : "",
			      (int)(site->offset - sample->plan.functions.items->start),
			      site->roles & PROBE_ENTRY ? "E" : "",
			      site->roles & PROBE_IN_LOOP ? "L" : "",
			      site->roles & PROBE_RETURN ? "R" : "", site->is_stepped ? "*" : "");
	buffer_string(&text, sample->plan.functions.items->needs_return_sites ? " ?" : "");
	assert_string_equal(text.data, expected);
}

static void assert_x86(const char *body, const char *expected)
{
	AUTO_BUFFER struct buffer source = {};

	buffer_printf(&source, ".type f, @function\nf:\n%s\n.size f, . - f\n", body);
	buffer_u8(&source, 0);

	AUTO_SAMPLE sample = assemble_x86(source.data);

	assert_sites(&sample, "f", expected);
}

static void an_entry_moves_to_an_emulated_instruction(UNUSED void **state)
{
	assert_x86("endbr64; push %rbx; pop %rbx; ret", "4E 6R*");
	assert_x86("sub $8, %rsp; push %rbx; pop %rbx; add $8, %rsp; ret", "0E* 10R*");
	assert_x86("mov %rax, (%rsp); nop; ret", "0E* 5R*");
	assert_x86("ret", "0ER*");
	assert_x86("mov %edi, %eax; 1: nop; jmp 1b", "0E*");
}

static void an_unsafe_instruction_is_not_probed(UNUSED void **state)
{
	assert_x86("vpor %xmm0, %xmm1, %xmm2; mov %edi, %eax; ret", "4E* 6R*");
	assert_x86("lock incl (%rdi); mov %edi, %eax; ret", "3E* 5R*");
	assert_x86("xchg %rax, %r8; mov %edi, %eax; ret", "2E* 4R*");
	assert_x86("nop; .byte 0x2e; ret", "0E ?");

	AUTO_SAMPLE sample = assemble_x86(FUNCTION("f", "syscall; ret"));

	assert_fails(plan_anew(&sample, "f"), "no instruction that is safe");
}

static void a_loop_through_the_entry_is_marked(UNUSED void **state)
{
	assert_x86("1: dec %edi; jnz 1b; ret", "2EL 4R*");
	assert_x86("vzeroupper; 1: dec %edi; jnz 1b; ret", "5EL 7R*");
}

static void tail_jumps_and_cold_parts_are_followed(UNUSED void **state)
{
	/* clang-format off */
	AUTO_SAMPLE sample = assemble_x86(
		FUNCTION("f", "jz f.cold; jmp g")
		FUNCTION("g", "js h; ret")
		FUNCTION("h", "ret")
		FUNCTION("f.cold", "ret")
		FUNCTION("away", "jmp elsewhere@PLT"));
	/* clang-format on */

	assert_sites(&sample, "f", "0E 6R* 7R* 8R*");

	uint64_t start = sample.plan.functions.items->start;

	assert_ok(plan_calls_by_name(&sample.plan, sample.files, "h"));
	assert_int_equal(sample.plan.sites.count, 4);
	assert_int_equal(sample.plan.sites.items[2].roles, PROBE_ENTRY | PROBE_RETURN);
	assert_int_equal(sample.plan.sites.items[2].function, 1);
	assert_sites(&sample, "away", "0E ?");
	assert_ok(plan_calls_at(&sample.plan, sample.files, start + 8));
	assert_string_equal(vector_last(&sample.plan.functions)->name, "f");
}

static void a_switch_is_told_from_a_tail_call(UNUSED void **state)
{
	assert_x86("push %rbx; jmp *%rax; pop %rbx; ret; pop %rbx; ret", "0E 4R* 6R*");
	assert_x86("push %rbx; pop %rbx; jmp *%rax", "0E ?");
	assert_x86("push %rbx; jmp *%rax; pop %rbx; jmp *%rcx", "0E ?");
}

static void data_is_not_taken_for_code(UNUSED void **state)
{
	assert_x86("nop; ret; .byte 0xc3", "0E 1R*");
	assert_x86("push %rbx; jmp *%rax; .byte 0xc3, 0x06", "0E ?");
	assert_x86("push %rbx; lea 1f(%rip), %rax; jmp *%rax; 1: .byte 0xc3", "0E ?");
	assert_x86("jz 1f; lock; 1: incl (%rdi); ret", "0E 5R*");

	AUTO_SAMPLE sample = assemble_x86(FUNCTION("f", "jz 1f + 1; 1: mov $0xc3, %al; ret"));

	assert_fails(plan_anew(&sample, "f"), "middle of an instruction");
}

static size_t count_named(struct sample *sample, const char *name)
{
	assert_ok(plan_anew(sample, name));
	return sample->plan.functions.count;
}

static void clones_match_and_parts_do_not(UNUSED void **state)
{
	/* clang-format off */
	AUTO_SAMPLE sample = assemble_x86(
		FUNCTION("f", "ret")
		FUNCTION("f.isra.0", "ret")
		FUNCTION("f.constprop.1.isra.0", "ret")
		FUNCTION("f.part.0", "ret")
		FUNCTION("ff", "ret")
		FUNCTION("g.part.0", "ret")
		FUNCTION("vfork", "ret")
		".type pick, @gnu_indirect_function\npick: ret\n");
	/* clang-format on */

	assert_int_equal(count_named(&sample, "f"), 3);
	assert_int_equal(count_named(&sample, "missing"), 0);
	assert_fails(plan_anew(&sample, "g"), "inlined");
	assert_fails(plan_anew(&sample, "pick"), "IFUNC");
	assert_fails(plan_anew(&sample, "vfork"), "as other functions do");
}

static void mangled_names_match_in_each_form(UNUSED void **state)
{
#ifndef HAVE_LIBIBERTY
	need(false, "libiberty");
#endif
	/* clang-format off */
	AUTO_SAMPLE sample = assemble_x86(
		FUNCTION("_ZN1a3getEi", "ret")
		FUNCTION("_ZN1a3getEv", "ret")
		FUNCTION("_ZN1a3putIiEEvT_", "ret")
		FUNCTION("_Znwm", "ret")
		FUNCTION("_Znam", "ret")
		FUNCTION("_ZN4core3fmt5write17h0123456789abcdefE", "ret")
		FUNCTION("_Z3onev", FUNCTION("_Z3twov", "ret")));
	/* clang-format on */

	assert_int_equal(count_named(&sample, "a::get"), 2);
	assert_int_equal(count_named(&sample, "_ZN1a3getEv"), 1);
	assert_int_equal(count_named(&sample, "a::get(int)"), 1);
	assert_string_equal(sample.plan.functions.items->name, "a::get(int)");
	assert_int_equal(count_named(&sample, "a::put<int>"), 1);
	assert_int_equal(count_named(&sample, "a::put"), 1);
	assert_int_equal(count_named(&sample, "operator new"), 1);
	assert_int_equal(count_named(&sample, "core::fmt::write"), 1);
	assert_fails(plan_anew(&sample, "two"), "folded");
}

static void a_failure_leaves_the_plan_as_it_was(UNUSED void **state)
{
	/* clang-format off */
	AUTO_SAMPLE sample = assemble_x86(
		FUNCTION("f", "nop; ret")
		FUNCTION("g", "jmp f")
		FUNCTION("g.isra.0", ".rept 600; jz 1f; ret; 1:; .endr; ret"));
	/* clang-format on */

	assert_sites(&sample, "f", "0E 1R*");
	assert_fails(plan_calls_by_name(&sample.plan, sample.files, "g"), "more than 512");
	assert_ok(plan_calls_by_name(&sample.plan, sample.files, "f"));
	assert_int_equal(sample.plan.functions.count, 1);
	assert_int_equal(sample.plan.sites.count, 2);
}

static void an_allocator_keeps_its_arguments(UNUSED void **state)
{
	/* clang-format off */
	AUTO_SAMPLE sample = assemble_x86(
		FUNCTION("malloc", "inc %edi; nop; ret")
		FUNCTION("free", FUNCTION("cfree", "test %rdi, %rdi; jz 1f; 1: ret"))
		FUNCTION("valloc", "hlt")
		FUNCTION("_ZnwmPv", "ret"));
	/* clang-format on */

	assert_ok(plan_allocator(&sample.plan, sample.files));
	assert_int_equal(sample.plan.functions.count, 2);
	assert_int_equal(sample.plan.sites.count, 3);

	const struct probed_function *functions = sample.plan.functions.items;

	assert_int_equal(functions[0].call, LIKE_MALLOC);
	assert_int_equal(sample.plan.sites.items[0].offset, functions[0].start);
	assert_string_equal(functions[1].name, "free");
	assert_int_equal(sample.plan.sites.items[2].offset, functions[1].start + 3);
}

static void operators_alone_are_no_allocator(UNUSED void **state)
{
	AUTO_SAMPLE sample = assemble_x86(FUNCTION("_Znwm", "ret") FUNCTION("_ZdlPv", "ret"));

	assert_ok(plan_allocator(&sample.plan, sample.files));
	assert_int_equal(sample.plan.functions.count, 0);
}

static void a_return_site_keeps_the_stack_and_the_result(UNUSED void **state)
{
	AUTO_SAMPLE sample = assemble_x86(FUNCTION("f", "vzeroupper; nop; vmovd %xmm0, %eax; ret"));
	struct probe_site site;

	assert_sites(&sample, "f", "3E 8R*");

	uint64_t start = sample.plan.functions.items->start;

	assert_true(plan_return_site(sample.files.binary, start, &site));
	assert_int_equal(site.offset, start + 3);
	assert_int_equal(site.roles, PROBE_RETURN_SITE);
	assert_false(plan_return_site(sample.files.binary, start + 4, &site));
	assert_false(plan_return_site(sample.files.binary, 1 << 30, &site));
}

#define ADRP ".long 0x90000003\n"
#define BR_X16 ".long 0xd61f0200\n"
#define BTI_C ".long 0xd503245f\n"
#define CBZ_OVER_ONE ".long 0xb4000040\n"
#define LDXR ".long 0xc85f7c01\n"
#define MOVE ".long 0xaa0003e3\n"
#define PACIASP ".long 0xd503233f\n"
#define POP_FRAME ".long 0xa8c17bfd\n"
#define PUSH_FRAME ".long 0xa9bf7bfd\n"
#define RET ".long 0xd65f03c0\n"
#define RETAA ".long 0xd65f0bff\n"

static void aarch64_is_decoded_on_any_host(UNUSED void **state)
{
	/* clang-format off */
	AUTO_SAMPLE sample = assemble(EM_AARCH64,
		".balign 4\n"
		FUNCTION("leaf", BTI_C MOVE CBZ_OVER_ONE RET RET)
		FUNCTION("signs", PACIASP PUSH_FRAME ADRP POP_FRAME RETAA)
		FUNCTION("selects", PUSH_FRAME BR_X16 POP_FRAME RET)
		FUNCTION("leaves", PUSH_FRAME POP_FRAME BR_X16)
		FUNCTION("exclusive", LDXR MOVE RET));
	/* clang-format on */

	assert_sites(&sample, "leaf", "8E 12R 16R");
	assert_sites(&sample, "signs", "4E* ?");
	assert_sites(&sample, "selects", "0E* 12R");
	assert_sites(&sample, "leaves", "0E* ?");
	assert_fails(plan_anew(&sample, "exclusive"), "no instruction that is safe");
}

static void other_machines_are_refused(UNUSED void **state)
{
	AUTO_SAMPLE sample = assemble(EM_RISCV, FUNCTION("f", RET));

	assert_fails(plan_anew(&sample, "f"), "x86-64 or aarch64");
}

static void a_go_entry_follows_the_stack_check(UNUSED void **state)
{
	need(shell("go version >/dev/null 2>&1"), "Go");
	put_file("main.go", "package main\nfunc main() { println(1) }\n");
	assert_true(
		shell("GOCACHE=$PWD/cache GOARCH=arm64 go build -ldflags=-s -o sample main.go"));

	AUTO_SAMPLE sample = open_sample();

	assert_int_equal(count_named(&sample, "main.main"), 1);
	assert_true(sample.plan.functions.items->is_go);
	assert_int_equal(sample.plan.sites.items->roles, PROBE_ENTRY);
	/* The check is a load, a comparison and a branch. */
	assert_true(sample.plan.sites.items->offset >= sample.plan.functions.items->start + 12);
	assert_fails(plan_anew(&sample, "runtime.memmove"), "assembly");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		scratch_test(an_entry_moves_to_an_emulated_instruction),
		scratch_test(an_unsafe_instruction_is_not_probed),
		scratch_test(a_loop_through_the_entry_is_marked),
		scratch_test(tail_jumps_and_cold_parts_are_followed),
		scratch_test(a_switch_is_told_from_a_tail_call),
		scratch_test(data_is_not_taken_for_code),
		scratch_test(clones_match_and_parts_do_not),
		scratch_test(mangled_names_match_in_each_form),
		scratch_test(a_failure_leaves_the_plan_as_it_was),
		scratch_test(an_allocator_keeps_its_arguments),
		scratch_test(operators_alone_are_no_allocator),
		scratch_test(a_return_site_keeps_the_stack_and_the_result),
		scratch_test(aarch64_is_decoded_on_any_host),
		scratch_test(other_machines_are_refused),
		scratch_test(a_go_entry_follows_the_stack_check),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
