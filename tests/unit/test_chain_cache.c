/* The cache of chains, against a session without one that gets the same seeded records. */
#include "testing.h"

#include <elf.h>
#include <inttypes.h>

#include "callchain/chain_cache.h"
#include "synthetic.h"

#define PROCESSES 5
#define FIRST_PID 100
#define SLOTS 4
#define CHAINS 40
#define DEPTH 6
#define KERNEL_START UINT64_C(0xffffffff81000000)
/* The frame pointer, the stack pointer and the pc of x86-64. */
#define BP_SP_AND_IP 0x1c0

/* What a sample points to. */
struct sample_bytes {
	uint64_t chain[DEPTH + 3], registers[3], top[2];
};

struct twins {
	struct synthetic *each[2]; /* The second has no cache. */
	uint64_t seed, time;
	struct record_layout layout;
	struct path program;
	uint64_t text, text_size, entry; /* offsets in that */
	uint64_t chains[CHAINS][DEPTH];

	/* The first gets its records in batches, so that it prepares for samples across changes. */
	struct record batch[RECORD_BATCH];
	struct sample_bytes samples[RECORD_BATCH];
	struct label names[RECORD_BATCH];
	size_t batched;
};

static uint64_t pick(struct twins *twins, uint64_t limit)
{
	return random_below(&twins->seed, limit);
}

static void flush_batch(struct twins *twins)
{
	assert_ok(session_add_records(twins->each[0]->session, twins->batch,
				      TAKE_OR(twins->batched, 0)));
}

/* Gives a copy that lasts as long as the next record. */
static const char *keep_name(struct twins *twins, struct label name)
{
	twins->names[twins->batched] = name;
	return twins->names[twins->batched].text;
}

static void tell(struct twins *twins, int32_t pid, struct record record)
{
	record.misc = record.misc ? record.misc : PERF_RECORD_MISC_USER;
	record.pid = record.tid = pid;
	record.time = SYNTHETIC_ORIGIN + twins->time;
	record.layout = &twins->layout;
	assert_ok(session_add_record(twins->each[1]->session, &record));
	twins->batch[twins->batched++] = record;
	if (twins->batched == RECORD_BATCH)
		flush_batch(twins);
}

/* Its functions keep frame pointers, except the leaf. It starts in the first. */
static void build_program(struct twins *twins)
{
	AUTO_BUFFER struct buffer file = {};
	Elf64_Ehdr header;
	Elf64_Phdr segment;

	put_file("program.c", "volatile int sink;\n"
			      "void a(void), b(void), leaf(void);\n"
			      "void _start(void) { for (;;) a(); }\n"
			      "void a(void) { b(); leaf(); b(); leaf(); sink++; }\n"
			      "void b(void) { leaf(); leaf(); leaf(); sink++; }\n"
			      "void leaf(void) { sink++; sink++; sink++; }\n");
	assert_true(shell("cc -O1 -fno-inline -fno-toplevel-reorder -fno-omit-frame-pointer "
			  "-momit-leaf-frame-pointer -nostdlib -static-pie -o program program.c"));
	assert_non_null(realpath("program", twins->program.text));
	assert_ok(read_file("program", MIB, &file));
	memcpy(&header, file.data, sizeof(header));
	for (size_t i = 0; i < header.e_phnum; i++) {
		memcpy(&segment, file.data + header.e_phoff + i * sizeof(segment), sizeof(segment));
		if (segment.p_type != PT_LOAD || !(segment.p_flags & PF_X))
			continue;
		twins->text = segment.p_offset;
		twins->text_size = segment.p_filesz;
		twins->entry = header.e_entry - segment.p_vaddr + segment.p_offset;
	}
}

/* The same addresses come to mean the program, another library, JIT code or nothing. */
static void remap(struct twins *twins, int32_t pid, uint32_t slot)
{
	uint64_t what = pick(twins, 8);
	const char *library =
		keep_name(twins, format_label("/nonexistent/lib%u.so", (unsigned)what));

	tell(twins, pid,
	     (struct record){ .type = PERF_RECORD_MMAP2,
			      .mmap = { .start = slot_address(slot),
					.length = LIBRARY_SIZE,
					.executable = what != 0,
					.path = what == 1  ? "//anon"
						: what < 4 ? library
							   : twins->program.text } });
}

static void exec(struct twins *twins, int32_t pid)
{
	tell(twins, pid,
	     (struct record){ .type = PERF_RECORD_COMM,
			      .misc = PERF_RECORD_MISC_COMM_EXEC,
			      .comm = "task" });
	/* The first mapping is taken for the executable, which cannot be replaced. */
	for (uint32_t slot = SLOTS + 1; slot--;)
		if (slot == SLOTS || pick(twins, 4))
			remap(twins, pid, slot);
}

static void compile_anew(struct twins *twins, int32_t pid)
{
	struct label name = format_label("compiled%u", (unsigned)pick(twins, 1000));
	struct saved_name code = { .start = slot_address(pick(twins, SLOTS)),
				   .size = LIBRARY_SIZE,
				   .since = SYNTHETIC_ORIGIN + twins->time,
				   .kind = FUNCTION_NAMED,
				   .name = name.text };

	flush_batch(twins);
	for (size_t i = 0; i < 2; i++) {
		struct process *process =
			machine_find_process(&twins->each[i]->session->machine, pid);

		if (process->jit)
			assert_ok(binary_add_saved_name(process->jit, &code));
	}
}

static void change_module(struct twins *twins)
{
	const char *name = keep_name(twins, format_label("bpf_prog_%u", (unsigned)pick(twins, 3)));

	tell(twins, 0,
	     (struct record){ .type = PERF_RECORD_KSYMBOL,
			      .ksymbol = { .address = KERNEL_START,
					   .length = LIBRARY_SIZE,
					   .flags = pick(twins, 3) ? 0 : KSYMBOL_UNREGISTER,
					   .name = name } });
}

static void take_sample(struct twins *twins, int32_t pid)
{
	const uint64_t *addresses = twins->chains[pick(twins, CHAINS)];
	bool is_in_kernel = !pick(twins, 4);
	struct sample_bytes *bytes = &twins->samples[twins->batched];
	size_t skipped = is_in_kernel ? 0 : 2;
	struct record record = { .type = PERF_RECORD_SAMPLE,
				 .misc = is_in_kernel ? PERF_RECORD_MISC_KERNEL
						      : PERF_RECORD_MISC_USER,
				 .sample.period = 1 };

	*bytes = (struct sample_bytes){
		.chain = { PERF_CONTEXT_KERNEL, KERNEL_START + 16, PERF_CONTEXT_USER },
		.registers = { 0x7000, 0x6000, addresses[0] },
	};
	/* One chain comes with several return addresses, which matter if its leaf has no frame. */
	for (size_t i = 0; i < ARRAY_SIZE(bytes->top); i++)
		bytes->top[i] = addresses[1 + pick(twins, 2)];
	memcpy(bytes->chain + 3, addresses, sizeof(*twins->chains));
	record.sample.ip = bytes->chain[skipped + 1];
	record.sample.chain = cursor_over(bytes->chain + skipped,
					  sizeof(bytes->chain) - skipped * sizeof(uint64_t), false);
	if (twins->layout.user_register_mask) {
		record.sample.register_abi = PERF_SAMPLE_REGS_ABI_64;
		record.sample.registers =
			cursor_over(bytes->registers, sizeof(bytes->registers), false);
		record.sample.stack = cursor_over(bytes->top, sizeof(bytes->top), false);
	}
	tell(twins, pid, record);
}

static void live_a_while(struct twins *twins)
{
	for (uint64_t end = twins->time + SLICE_LENGTH; twins->time < end;
	     twins->time += MILLISECOND / 10) {
		int32_t pid = FIRST_PID + (int32_t)pick(twins, PROCESSES),
			other = FIRST_PID + (int32_t)pick(twins, PROCESSES);
		uint64_t fate = pick(twins, 600);

		if (fate == 0)
			exec(twins, pid);
		else if (fate == 1)
			remap(twins, pid, pick(twins, SLOTS));
		else if (fate == 2 && pid != other)
			tell(twins, pid,
			     (struct record){ .type = PERF_RECORD_FORK,
					      .parent = { other, other } });
		else if (fate == 3)
			change_module(twins);
		else if (fate < 8)
			compile_anew(twins, pid);
		else
			take_sample(twins, pid);
	}
	flush_batch(twins);
	for (size_t i = 0; i < 2; i++) {
		twins->each[i]->time = twins->time;
		synthetic_seal(twins->each[i]);
	}
}

/* Each frame with its place, its address and its name. */
static void describe_last_slice(struct session *session, struct buffer *text)
{
	struct stacks *stacks = &session->history.stacks;
	struct vma_finder finder = {};

	vector_for_each(sample, &(*vector_last(&session->history.slices))->samples) {
		const struct context_key *context = context_at(&session->history, sample->context);

		for (uint32_t stack = sample->stack; stack; stack = stack_caller(stacks, stack)) {
			const struct frame_key *key = stack_leaf(stacks, stack);
			const struct sampled_vma *vma =
				key->binary ? vma_finder_find(&finder, context->maps, key->binary,
							      key->copy, key->offset)
					    : NULL;
			const struct function *function = NULL;

			if (binary_is_jit(key->binary))
				assert_ok(frame_function(
					frame_at(stacks, stack_frame(stacks, stack)), &function));
			buffer_printf(text, "%s+%" PRIx64 "@%" PRIx64 ":%u:%u:%s ",
				      key->binary ? key->binary->name->text : "", key->offset,
				      vma ? vma->start : 0, key->kind, frame_cut(key),
				      function ? function->name->text : "");
		}
		buffer_puts(text, "\n");
	}
}

static void compare_twins(struct twins *twins)
{
	AUTO_BUFFER struct buffer cached = {};
	AUTO_BUFFER struct buffer plain = {};

	describe_last_slice(twins->each[0]->session, &cached);
	describe_last_slice(twins->each[1]->session, &plain);
	assert_true(cached.size);
	assert_int_equal(cached.size, plain.size);
	assert_memory_equal(cached.data, plain.data, cached.size);
	assert_memory_equal(twins->each[0]->session->stacks, twins->each[1]->session->stacks,
			    sizeof(twins->each[0]->session->stacks));
}

static void invent_chains(struct twins *twins)
{
	for (size_t i = 0; i < CHAINS; i++) {
		uint64_t base = slot_address(pick(twins, SLOTS));

		for (size_t depth = 0; depth < DEPTH; depth++)
			twins->chains[i][depth] =
				(pick(twins, 8) ? base : slot_address(pick(twins, SLOTS))) +
				twins->text + pick(twins, twins->text_size);
		twins->chains[i][DEPTH - 1] = base + twins->entry + 8;
	}
}

/*
 * Gives how many of the cache's entries have been used, and how many of those for frameless leaves.
 */
static void run_twins(struct twins *twins, bool chooses_stacks, size_t *entries, size_t *frameless)
{
	for (size_t i = 0; i < 2; i++)
		twins->each[i] = synthetic_new_with(
			&(struct session_options){ .chooses_stacks = chooses_stacks });
	free(TAKE(twins->each[1]->session->chain_cache));
	invent_chains(twins);
	for (int32_t pid = FIRST_PID; pid < FIRST_PID + PROCESSES; pid++)
		exec(twins, pid);
	for (int round = 0; round < 30; round++) {
		live_a_while(twins);
		compare_twins(twins);
		/* Stacks that the cache knows are freed, and their ids go to others. */
		for (size_t i = 0; i < 2 && round % 3 == 2; i++)
			history_evict(&twins->each[i]->session->history, UINT64_MAX, NULL, NULL);
	}
	*entries = *frameless = 0;
	for (size_t i = 0; i < 1u << CHAIN_CACHE_BITS; i++) {
		const struct cached_chain *entry =
			&twins->each[0]->session->chain_cache->entries[i];

		*entries += entry->stack != 0;
		*frameless += entry->return_slot != 0;
	}
	for (size_t i = 0; i < 2; i++)
		synthetic_free(twins->each[i]);
}

static void a_recorded_chain_gives_the_same_stack_from_the_cache(UNUSED void **state)
{
	struct twins model = { .layout = { .sample_type = PERF_SAMPLE_CALLCHAIN,
					   .max_stack = DEFAULT_MAX_STACK } };
	size_t entries, frameless;

	build_program(&model);
	for (model.seed = 1; model.seed <= 3; model.seed++) {
		struct twins twins = model;

		run_twins(&twins, false, &entries, &frameless);
		assert_true(entries > CHAINS);
	}
}

static void a_chain_with_the_top_of_its_stack_does_too(UNUSED void **state)
{
	struct twins model = { .layout = { .sample_type = PERF_SAMPLE_CALLCHAIN |
							  PERF_SAMPLE_REGS_USER |
							  PERF_SAMPLE_STACK_USER,
					   .user_register_mask = BP_SP_AND_IP,
					   .max_stack = DEFAULT_MAX_STACK } };
	size_t entries, frameless;

#ifndef __x86_64__
	need(false, "an x86-64 machine");
#endif
	build_program(&model);
	for (model.seed = 1; model.seed <= 3; model.seed++) {
		struct twins twins = model;

		run_twins(&twins, true, &entries, &frameless);
		assert_in_range(frameless, 1, entries - 1);
	}
}

static void processes_share_a_stack_wherever_they_map_its_code(void **state)
{
	struct synthetic *synthetic = *state;

	for (int32_t pid = FIRST_PID; pid < FIRST_PID + 50; pid++) {
		uint64_t base = slot_address(pid);

		synthetic_comm(synthetic, pid, pid, "compiler", true);
		synthetic_map(synthetic, pid, pid, 0);
		synthetic_sample(synthetic, pid, pid, 1,
				 (uint64_t[]){ base + 1, base + 2, base + 3 }, 3);
	}
	synthetic->time = SLICE_LENGTH;
	synthetic_seal(synthetic);
	assert_int_equal(synthetic->session->history.stacks.nodes.count, 3);
}

static void no_two_sessions_hash_alike(void **state)
{
	struct synthetic *first = *state, *second = synthetic_new();
	struct frame_key frame = broken_frame(CUT_UNKNOWN), copy;
	uint64_t hashes[2];

	stacks_hash(&first->session->history.stacks, (struct chain){ &frame, 1 }, &copy,
		    &hashes[0]);
	stacks_hash(&second->session->history.stacks, (struct chain){ &frame, 1 }, &copy,
		    &hashes[1]);
	assert_int_not_equal(hashes[0], hashes[1]);
	synthetic_free(second);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		scratch_test(a_recorded_chain_gives_the_same_stack_from_the_cache),
		scratch_test(a_chain_with_the_top_of_its_stack_does_too),
		synthetic_test(processes_share_a_stack_wherever_they_map_its_code),
		synthetic_test(no_two_sessions_hash_alike),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
