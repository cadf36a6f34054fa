/* What is learnt of a thread's outermost callers, which frame pointers do not reach. */
#include "testing.h"

#include "synthetic.h"

#define PID 100
#define STACK_ADDRESS 0x7000
/* The frame pointer, the stack pointer and the pc of x86-64. */
#define BP_SP_AND_IP 0x1c0

/* The offsets at which the three calls of the code below return, and at which main spins. */
enum { IN_START = 0x1015, IN_START_MAIN = 0x1035, IN_CALL_MAIN = 0x1055, IN_MAIN = 0x1070 };
enum { PROGRAM_SLOT, LIBRARY_SLOT };

/* Only main keeps a frame pointer. Its caller's frame is larger than the top of a stack. */
static const char code[] =
	".globl _start\n"
	"_start: .cfi_startproc; .cfi_undefined rip; .org 0x10, 0x90\n"
	"	call start_main; hlt; .cfi_endproc; .org 0x20\n"
	"start_main: .cfi_startproc; push %rax; .cfi_def_cfa_offset 16; .org 0x30, 0x90\n"
	"	call call_main; hlt; .cfi_endproc; .org 0x40\n"
	"call_main: .cfi_startproc; sub $504, %rsp; .cfi_def_cfa_offset 512; .org 0x50, 0x90\n"
	"	call main; hlt; .cfi_endproc; .org 0x60\n"
	"main: .cfi_startproc; push %rbp; .cfi_def_cfa_offset 16; .cfi_offset rbp, -16\n"
	"	mov %rsp, %rbp; .cfi_def_cfa_register rbp; .org 0x70, 0x90\n"
	"	jmp .; .cfi_endproc\n";

static void map_code(struct session *session, const char *name, uint32_t slot)
{
	struct record_layout layout = {};
	struct path path;

	put_file("code.s", code);
	assert_true(shell("cc -nostdlib -static-pie -Wl,-z,separate-code "
			  "-Wl,--build-id=0x0102030%u -o %s code.s",
			  slot, name));
	assert_non_null(realpath(name, path.text));
	assert_ok(
		session_add_record(session, &(struct record){ .type = PERF_RECORD_MMAP2,
							      .misc = PERF_RECORD_MISC_USER,
							      .pid = PID,
							      .tid = PID,
							      .time = SYNTHETIC_ORIGIN,
							      .layout = &layout,
							      .mmap = { .start = slot_address(slot),
									.length = LIBRARY_SIZE,
									.executable = true,
									.path = path.text } }));
}

/* The sample is in main, whose caller is in @slot. That one's own caller is in the library. */
static bool sample_needs_copy(struct session *session, uint32_t slot)
{
	struct record_layout layout = { .sample_type = PERF_SAMPLE_CALLCHAIN |
						       PERF_SAMPLE_REGS_USER |
						       PERF_SAMPLE_STACK_USER,
					.user_register_mask = BP_SP_AND_IP,
					.max_stack = DEFAULT_MAX_STACK };
	uint64_t pc = slot_address(PROGRAM_SLOT) + IN_MAIN;
	uint64_t stack[70] = { [1] = slot_address(slot) + IN_CALL_MAIN,
			       [65] = slot_address(LIBRARY_SLOT) + IN_START_MAIN,
			       [67] = slot_address(PROGRAM_SLOT) + IN_START };
	uint64_t addresses[] = { PERF_CONTEXT_USER, pc, stack[1] };
	uint64_t registers[] = { STACK_ADDRESS, STACK_ADDRESS, pc };
	struct record record = {
		.type = PERF_RECORD_SAMPLE,
		.misc = PERF_RECORD_MISC_USER,
		.time = SYNTHETIC_ORIGIN,
		.layout = &layout,
		.sample = { .ip = pc,
			    .chain = cursor_over(addresses, sizeof(addresses), false),
			    .register_abi = PERF_SAMPLE_REGS_ABI_64,
			    .registers = cursor_over(registers, sizeof(registers), false),
			    .stack = cursor_over(stack, sizeof(stack), false) }
	};
	struct thread *thread = machine_find_thread(&session->machine, PID);
	struct built_chain chain;

	assert_ok(sampled_maps_update(thread->process));
	assert_ok(chain_build(session->chains, &record, thread, true, &chain));
	assert_int_equal(chain.shown.count, 4);
	assert_int_equal(chain.shown.frames[3].offset, IN_START);
	return chain.outcome.needs_copy;
}

static void only_the_start_of_the_c_library_is_learnt(UNUSED void **state)
{
#ifndef __x86_64__
	need(false, "an x86-64 machine");
#endif
	for (uint32_t slot = PROGRAM_SLOT; slot <= LIBRARY_SLOT; slot++) {
		struct synthetic *synthetic =
			synthetic_new_with(&(struct session_options){ .chooses_stacks = true });

		synthetic_comm(synthetic, PID, PID, "program", true);
		map_code(synthetic->session, "program", PROGRAM_SLOT);
		map_code(synthetic->session, "library", LIBRARY_SLOT);
		assert_true(sample_needs_copy(synthetic->session, slot));
		/* A function of the program's own may have another caller next time. */
		assert_int_equal(sample_needs_copy(synthetic->session, slot), slot == PROGRAM_SLOT);
		synthetic_free(synthetic);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		scratch_test(only_the_start_of_the_c_library_is_learnt),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
