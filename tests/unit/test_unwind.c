/* Both unwinders on stack copies that the kernel takes of programs compiled here. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <sys/wait.h>

#include "base/text.h"
#include "code_fixture.h"
#include "host/kernel.h"
#include "testing.h"
#include "unwind/unwind.h"

#ifdef __aarch64__
#define REGISTER_MASK 0x1ffffffff
#else
#define REGISTER_MASK 0xff01ff
#endif
#define RING_BYTES (512 * KIB)
#define SAMPLES 200
#define NOT_REALIGNED "'-D_Alignas(n)='"
#define OWN_FRAMES "work realigned outer main "

/* It says when it has reached its loop, and ends by itself if the test does not get to end it. */
static const char program[] =
	"#include <signal.h>\n#include <string.h>\n#include <time.h>\n#include <unistd.h>\n"
	"#define KEPT __attribute__((noinline))\n"
	"volatile int sink; char *volatile text = \"\";\n"
	"KEPT int tiny(int n) { volatile char room[n]; room[0] = 1; return room[0]; }\n"
	"KEPT void spin(void) { struct timespec now; alarm(20); close(1); while (sink >= 0) BODY; "
	"}\n"
	"KEPT void handler(int number) { spin(); sink++; }\n"
	"KEPT void work(void) { signal(SIGUSR1, handler); ENTER; sink++; }\n"
	"KEPT void realigned(int n) { _Alignas(64) volatile char a[64]; volatile char b[n];\n"
	"	a[0] = b[0] = 1; work(); sink += a[0] + b[0]; }\n"
	"KEPT void outer(int n) { realigned(n); sink++; }\n"
	"int main(int count, char **words) { outer(count + sink); return sink; }\n";

struct run {
	struct code_fixture fixture;
	VECTOR(struct code_range) ranges;
	struct decoder decoder;
	struct buffer samples;
	struct unwinder *libdw, *libunwind;
	size_t in_vdso;
	unsigned leaf_kinds; /* a bit for each that was met */
};

static struct error *add_range(void *context, char *line, bool *stop)
{
	struct run *run = context;
	struct code_range range;
	char rights[5];
	int name = 0;

	(void)stop;
	if (sscanf(line, "%" SCNx64 "-%" SCNx64 " %4s %" SCNx64 " %*s %*s %n", &range.start,
		   &range.end, rights, &range.offset, &name) != 4 ||
	    rights[2] != 'x')
		return NULL;
	if (line[name] == '/')
		range.binary = code_fixture_file(&run->fixture, line + name);
	else if (!strcmp(line + name, "[vdso]"))
		range.binary = code_fixture_use(
			&run->fixture,
			&(struct binary_identity){ BINARY_VDSO, "[vdso]",
						   .build_id = host_vdso_build_id() });
	else
		return NULL;
	return vector_push(&run->ranges, range);
}

static struct error *find_code(void *context, uint64_t address, struct code_range *found)
{
	struct run *run = context;

	vector_for_each(range, &run->ranges)
		if (address >= range->start && address < range->end)
			*found = *range;
	return NULL;
}

static pid_t start_program(void)
{
	int ready[2];
	char byte;

	assert_int_equal(pipe(ready), 0);

	pid_t pid = start_child();

	if (!pid) {
		dup2(ready[1], STDOUT_FILENO);
		close(ready[1]);
		execle("./p", "p", NULL, (char *[]){ NULL });
		_exit(1);
	}
	close(ready[1]);
	assert_int_equal(read(ready[0], &byte, 1), 0);
	close(ready[0]);
	return pid;
}

static size_t drain(struct run *run, struct perf_event_mmap_page *ring)
{
	const char *data = (char *)ring + getpagesize();
	uint64_t head = __atomic_load_n(&ring->data_head, __ATOMIC_ACQUIRE), tail = ring->data_tail;
	size_t count = 0;

	while (tail < head) {
		struct perf_event_header header = record_header(data + tail % RING_BYTES, false);
		size_t first = MIN(header.size, RING_BYTES - tail % RING_BYTES);

		if (header.type == PERF_RECORD_SAMPLE) {
			buffer_add(&run->samples, data + tail % RING_BYTES, first);
			buffer_add(&run->samples, data, header.size - first);
			count++;
		}
		tail += header.size;
	}
	__atomic_store_n(&ring->data_tail, tail, __ATOMIC_RELEASE);
	return count;
}

static bool take_samples(struct run *run, pid_t pid)
{
	struct perf_event_attr attr = {
		.size = sizeof(attr),
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_CPU_CLOCK,
		.sample_period = 250000,
		.sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER,
		.sample_regs_user = REGISTER_MASK,
		.sample_stack_user = 16 * KIB,
		.exclude_kernel = true,
	};
	AUTO_CLOSE int fd = (int)syscall(SYS_perf_event_open, &attr, pid, -1, -1, 0);
	size_t size = RING_BYTES + getpagesize();
	void *ring = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	if (ring == MAP_FAILED)
		return false;
	assert_ok(decoder_add_layout(&run->decoder, &attr, 0));
	for (size_t count = 0, rounds = 0; count < SAMPLES && rounds < 5000; rounds++) {
		usleep(2000);
		count += drain(run, ring);
	}
	munmap(ring, size);
	return true;
}

static void run_init(struct run *run, const char *flags, const char *enter, const char *body)
{
	struct utsname host;

	*run = (struct run){};
	uname(&host);
	need(!strcmp(host.machine, "x86_64") || !strcmp(host.machine, "aarch64"),
	     "x86-64 or aarch64");
	assert_ok(unwinder_new(UNWINDER_LIBUNWIND, host.machine, &run->libunwind));
	put_file("p.c", program);
	assert_true(shell("cc -O1 -w -fomit-frame-pointer -Wl,--build-id -DENTER='%s' -DBODY='%s' "
			  "-o p p.c %s",
			  enter, body, flags));

	pid_t pid = start_program();
	AUTO_CLOSE int maps = open_regular(path_format("/proc/%d/maps", pid).text);
	bool sampled = take_samples(run, pid);

	if (sampled) {
		code_fixture_init(&run->fixture, true);
		assert_ok(read_lines(maps, "maps", add_range, run));
	}
	end_child(pid);
	if (!sampled) {
		unwinder_free(run->libunwind);
		print_message("perf events are not allowed here\n");
		skip();
	}
	assert_true(run->samples.size);
	assert_ok(unwinder_new(UNWINDER_LIBDW, host.machine, &run->libdw));
}

static void run_deinit(struct run *run)
{
	unwinder_free(run->libdw);
	unwinder_free(run->libunwind);
	buffer_deinit(&run->samples);
	decoder_deinit(&run->decoder);
	vector_free(&run->ranges);
	code_fixture_deinit(&run->fixture);
}

static bool next_sample(struct run *run, size_t *at, struct record *record)
{
	if (*at == run->samples.size)
		return false;
	assert_true(record_decode(&run->decoder, run->samples.data + *at, record));
	*at += record_header(run->samples.data + *at, false).size;
	return true;
}

static void unwind_both_ways(struct run *run, const struct record *record, struct unwound *chain)
{
	struct unwound other;

	assert_ok(unwind_sample(
		run->libdw, &(struct unwind_request){ record, .find = find_code, .context = run },
		chain));
	assert_ok(unwind_sample(
		run->libunwind,
		&(struct unwind_request){ record, .find = find_code, .context = run }, &other));
	assert_int_equal(chain->count, other.count);
	assert_int_equal(chain->end, other.end);
	assert_memory_equal(chain->addresses, other.addresses, chain->count * sizeof(uint64_t));
	assert_memory_equal(chain->depths, other.depths, chain->count * sizeof(uint32_t));
}

/* What the rule says must be the first step of the full unwinding. */
static void check_leaf_rule(struct run *run, const struct record *record,
			    const struct unwound *chain)
{
	const uint64_t *stack = (const uint64_t *)record->sample.stack.at;
	struct unwind_request request = { record, .find = find_code, .context = run,
					  .stops_at_record = true };
	struct code_range range = {};
	struct unwound first;
	struct leaf_rule rule;

	assert_ok(find_code(run, chain->addresses[0], &range));
	assert_ok(unwind_leaf_rule_at(run->libdw, range.binary,
				      chain->addresses[0] - range.start + range.offset, &rule));
	assert_ok(unwind_sample(run->libdw, &request, &first));
	if (rule.kind == LEAF_HAS_RECORD)
		assert_int_equal(first.count, 1);
	else if (rule.kind != LEAF_NEEDS_UNWINDING)
		assert_true(first.count > 1);
	if (rule.kind == LEAF_RETURNS_BY_STACK)
		assert_int_equal(stack[rule.return_offset / sizeof(*stack)], chain->addresses[1]);
	run->leaf_kinds |= 1u << rule.kind;
}

static void name_frames(struct run *run, const struct unwound *chain, struct buffer *names)
{
	for (size_t index = 0; index < chain->count; index++) {
		uint64_t address = chain->addresses[index] - (index > 0);
		struct code_range range = {};

		assert_ok(find_code(run, address, &range));
		assert_non_null(range.binary);
		run->in_vdso += range.binary->identity.kind == BINARY_VDSO;
		buffer_printf(names, "%s ",
			      code_fixture_function(&run->fixture, range.binary,
						    address - range.start + range.offset)
				      ->name->text);
	}
}

/* Returns the run, of which only the counts are left. */
static struct run check_chains(const char *flags, const char *enter, const char *body,
			       const char *inner)
{
	struct unwound chain;
	struct record record;
	struct run run;

	run_init(&run, flags, enter, body);
	for (size_t at = 0; next_sample(&run, &at, &record);) {
		AUTO_BUFFER struct buffer names = {};

		unwind_both_ways(&run, &record, &chain);
		check_leaf_rule(&run, &record, &chain);
		name_frames(&run, &chain, &names);

		const char *text = buffer_text(&names);

		if (chain.end != UNWOUND_TO_ROOT || !strstr(text, inner) ||
		    !strstr(text, OWN_FRAMES))
			fail_msg("%s chain: %s", chain.end == UNWOUND_TO_ROOT ? "wrong" : "broken",
				 text);
	}
	run_deinit(&run);
	return run;
}

/* Short calls, so that samples land in prologues, epilogues and the PLT. */
static void check_build(const char *flags)
{
	check_chains(flags, "spin()", "sink = tiny(sink + 1) + strlen(text)", "spin work ");
}

static void unwinds_a_plain_program(void **state)
{
	(void)state;
	check_build("");
}

/* A realigned frame has a rule that cannot be packed, which sends a stack to the stepper. */
static void unwinds_by_packed_rules(void **state)
{
	(void)state;

	struct run run = check_chains(NOT_REALIGNED, "spin()",
				      "sink = tiny(sink + 1) + strlen(text)", "spin work ");

	assert_true(run.leaf_kinds >> LEAF_RETURNS_BY_STACK);
#ifdef __x86_64__
	assert_true(run.leaf_kinds & 1u << LEAF_HAS_RECORD);
	/* The packed rules pass over rbx, which spin() changes and a rule further out goes by. */
	put_file("q.s", ".globl by_rbx; .type by_rbx, @function; by_rbx: .cfi_startproc\n"
			"push %rbx; .cfi_def_cfa_offset 16; .cfi_offset rbx, -16\n"
			"mov %rsp, %rbx; .cfi_def_cfa_register rbx; sub $32, %rsp; call spin\n"
			".cfi_endproc; .size by_rbx, . - by_rbx; .section .note.GNU-stack\n");
	check_chains(NOT_REALIGNED " q.s", "by_rbx()",
		     "asm volatile(\"xor %%ebx, %%ebx\" ::: \"rbx\")", "spin by_rbx work ");
#endif
}

static void unwinds_a_static_program(void **state)
{
	(void)state;
	if (!shell("echo 'int main(){}' | cc -static -xc - 2>/dev/null")) {
		print_message("there is no static C library\n");
		skip();
	}
	check_build("-static");
}

static void unwinds_what_lld_linked(void **state)
{
	(void)state;
	need_program("ld.lld");
	check_build("-fuse-ld=lld -Wl,-z,now");
}

static void unwinds_by_debug_frame(void **state)
{
	(void)state;
	check_build("-g -fno-asynchronous-unwind-tables -fno-unwind-tables");
	check_build(
		"-g -fno-asynchronous-unwind-tables -fno-unwind-tables && "
		"objcopy --only-keep-debug p p.debug && objcopy -g --add-gnu-debuglink=p.debug p");
}

static void unwinds_the_vdso(void **state)
{
	(void)state;
	assert_true(check_chains("", "spin()", "clock_gettime(CLOCK_MONOTONIC_COARSE, &now)",
				 "spin work ")
			    .in_vdso);
}

static void unwinds_a_signal_handler(void **state)
{
	(void)state;
	check_chains("", "raise(SIGUSR1)", "sink = 0", "spin handler ");
}

static void falls_back_on_frame_pointers(void **state)
{
	(void)state;
	check_chains("-fno-asynchronous-unwind-tables -fno-unwind-tables "
		     "-fno-omit-frame-pointer " NOT_REALIGNED,
		     "spin()", "sink = 0", "spin work ");
}

static void check_short_copies(const char *flags, const char *enter)
{
	struct unwound whole, part;
	struct record record;
	struct run run;
	size_t at = 0;

	run_init(&run, flags, enter, "sink = 0");
	assert_true(next_sample(&run, &at, &record));
	unwind_both_ways(&run, &record, &whole);
	while (record.sample.stack.left) {
		record.sample.stack.left -= sizeof(uint64_t);
		unwind_both_ways(&run, &record, &part);
		assert_memory_equal(part.addresses, whole.addresses, part.count * sizeof(uint64_t));
		assert_int_equal(part.end == UNWOUND_TO_ROOT, part.count == whole.count);
	}
	assert_false(part.end == UNWOUND_TO_ROOT);
	run_deinit(&run);
}

static void marks_a_short_copy(void **state)
{
	(void)state;
	check_short_copies("", "raise(SIGUSR1)");
	check_short_copies(NOT_REALIGNED, "spin()");
}

static void gives_only_code_from_a_damaged_stack(void **state)
{
	struct unwound chain;
	struct record record;
	struct run run;
	uint64_t seed = 1;

	(void)state;
	run_init(&run, "", "raise(SIGUSR1)", "sink = 0");
	for (size_t at = 0; next_sample(&run, &at, &record);) {
		AUTO_BUFFER struct buffer names = {};
		uint64_t *words = (uint64_t *)record.sample.stack.at;
		size_t count = record.sample.stack.left / sizeof(*words);

		for (size_t round = 0; round < count / 8; round++)
			words[random_below(&seed, count)] =
				round % 2 ? random_next(&seed) : words[random_below(&seed, count)];
		assert_ok(unwind_sample(
			run.libdw,
			&(struct unwind_request){ &record, .find = find_code, .context = &run },
			&chain));
		name_frames(&run, &chain, &names);
		assert_ok(unwind_sample(
			run.libunwind,
			&(struct unwind_request){ &record, .find = find_code, .context = &run },
			&chain));
		name_frames(&run, &chain, &names);
	}
	run_deinit(&run);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		scratch_test(unwinds_a_plain_program),
		scratch_test(unwinds_by_packed_rules),
		scratch_test(unwinds_a_static_program),
		scratch_test(unwinds_what_lld_linked),
		scratch_test(unwinds_by_debug_frame),
		scratch_test(unwinds_the_vdso),
		scratch_test(unwinds_a_signal_handler),
		scratch_test(falls_back_on_frame_pointers),
		scratch_test(marks_a_short_copy),
		scratch_test(gives_only_code_from_a_damaged_stack),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
