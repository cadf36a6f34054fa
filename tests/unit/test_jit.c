/* Names of JIT code. The process is made up: it has a /proc entry and a /tmp, and nothing else. */
#include <fcntl.h>
#include <stdio.h>

#include "base/clock.h"
#include "symbols/binary_private.h"
#include "symbols/code_map.h"
#include "symbols/jit/jit_formats.h"
#include "symbols_fixture.h"
#include "testing.h"

#define MAP "proc/70/root/tmp/perf-1.map"
#define DUMP "proc/70/root/jit-1.dump"

static struct symbols_fixture fixture;
static struct binary *jit;
static uint64_t now;

static void put_process(int pid, int inner_pid, uint64_t start_ticks)
{
	put_file(path_format("proc/%d/status", pid).text,
		 path_format("Name:\tjit\nState:\tR (running)\nTgid:\t%1$d\nPPid:\t1\n"
			     "Uid:\t%2$u\t%2$u\t%2$u\t%2$u\nNStgid:\t%1$d\t%3$d\n"
			     "NSpid:\t%1$d\t%3$d\nThreads:\t1\n",
			     pid, geteuid(), inner_pid)
			 .text);
	put_file(path_format("proc/%d/stat", pid).text,
		 path_format("%d (jit) R 1 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 1 0 %llu 0\n", pid,
			     (unsigned long long)start_ticks)
			 .text);
	put_file(path_format("proc/%d/root/tmp/other", pid).text, "");
}

static struct binary *use_process(int32_t pid)
{
	return symbols_use(
		&fixture,
		(struct binary_identity){ .kind = BINARY_JIT, .path = "//anon", .pid = pid },
		(struct mapped_by){ .pid = pid });
}

static void poll_once(void)
{
	assert_ok(binaries_refresh(fixture.binaries, now += 100 * MILLISECOND, true));
}

static int set_up(void **state)
{
	if (enter_scratch(state))
		return -1;
	put_process(70, 1, 1);
	symbols_fixture_init(
		&fixture,
		(struct binaries_config){ .live = true, .host = { .proc = "proc", .sys = "sys" } });
	jit = use_process(70);
	now = SECOND;
	poll_once();
	return 0;
}

static int tear_down(void **state)
{
	symbols_fixture_deinit(&fixture);
	return leave_scratch(state);
}

static void append(const char *path, const void *bytes, size_t size)
{
	AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_APPEND, 0644);

	assert_ok(write_all(fd, path, bytes, size));
}

static void announce(const char *text)
{
	append(MAP, text, strlen(text));
	poll_once();
}

static const char *name_in(struct binary *binary, uint64_t address, uint64_t time)
{
	uint32_t version;

	assert_ok(binary_version_at(binary, address, time, &version));
	return symbols_function(&fixture, binary, address, version, false)->name->text;
}

#define assert_name(address, time, name) assert_string_equal(name_in(jit, address, time), name)

static void late_map_names_earlier_samples(void **state)
{
	struct binary_explanation story;

	(void)state;
	assert_string_equal(jit->name->text, "[JIT] tid 70");
	assert_name(0x1000, now, "[unknown: no perf map]");
	binary_explain(jit, &story);
	assert_non_null(strstr(story.advice, "--perf-basic-prof"));

	uint32_t epoch = binary_epoch(jit);

	announce("1000 10 first\n2000 10 sec");
	assert_int_not_equal(binary_epoch(jit), epoch);
	assert_name(0x2000, now, "[unknown: not in perf map]");
	announce("ond\n1000 10 later\n");
	assert_string_equal(symbols_name(&fixture, jit, 0x1000), "first");
	assert_string_equal(symbols_name(&fixture, jit, 0x2000), "second");
}

static void reused_address(void **state)
{
	(void)state;
	announce("1000 100 old\n");
	assert_name(0x1010, now, "old");

	uint64_t before = now - 1;

	poll_once();
	announce("1008 20 new\n");
	assert_name(0x1010, before, "old");
	assert_name(0x1010, now - 1, "new (?)");
	assert_name(0x1010, now, "new");
}

static void map_written_again(void **state)
{
	(void)state;
	announce("0x1000 0x10 kept\n0x2000 0x10 old\n");
	assert_name(0x2000, now, "old");
	put_file(MAP, "0x3000 0x10 added\n0x1000 0x10 kept\n0x2000 0x10 new\n");
	poll_once();
	assert_name(0x1000, now - 1, "kept");
	assert_name(0x2000, now, "new");
	assert_name(0x3000, now, "added");
}

static void map_written_at_exit(void **state)
{
	(void)state;
	assert_name(0x1000, now, "[unknown: no perf map]");
	assert_true(
		shell("mv proc/70 gone && printf '1000 10 last words' >gone/root/tmp/perf-1.map"));
	poll_once();
	assert_name(0x1000, now, "last words");
}

static void reused_pid(void **state)
{
	(void)state;
	announce("1000 10 ours\n");
	assert_name(0x1000, now, "ours");
	put_process(70, 1, 2);
	announce("2000 10 theirs\n");
	assert_name(0x2000, now, "[unknown: not in perf map]");
}

static void assert_refused(void)
{
	poll_once();
	assert_name(0x1000, now, "[unknown: perf map not trusted]");
	assert_int_equal(unlink(MAP), 0);
}

static void untrusted_maps(void **state)
{
	(void)state;
	put_file("proc/70/root/tmp/other", "1000 10 planted\n");
	assert_int_equal(symlink("other", MAP), 0);
	assert_refused();
	assert_int_equal(mkfifo(MAP, 0644), 0);
	assert_refused();
	assert_true(shell("echo 1000 10 stale >" MAP " && touch -d 2001-01-01 " MAP));
	assert_refused();
}

static void map_of_another_user(void **state)
{
	(void)state;
	need(!geteuid(), "root, to give a file away");
	put_file(MAP, "1000 10 planted\n");
	assert_int_equal(chown(MAP, 1, -1), 0);
	assert_refused();
}

static void forked_child(void **state)
{
	(void)state;
	announce("1000 10 inherited\n");
	assert_name(0x1000, now, "inherited");
	put_process(71, 2, 1);

	struct binary *child = use_process(71);

	binary_inherit_jit(child, jit, now);
	poll_once();
	announce("1000 10 the parent's own\n");
	assert_string_equal(name_in(child, 0x1000, now), "inherited");
}

static void forked_child_of_a_reused_address(void **state)
{
	(void)state;
	announce("1000 100 old\n");
	assert_name(0x1000, now, "old");
	announce("1008 20 new\n");
	put_process(71, 2, 1);

	struct binary *child = use_process(71);

	binary_inherit_jit(child, jit, now);
	assert_string_equal(name_in(child, 0x1000, now), "old");
	assert_string_equal(name_in(child, 0x1010, now), "new");
	put_file("proc/71/root/tmp/perf-2.map", "1000 8 own\n");
	poll_once();
	assert_string_equal(name_in(child, 0x1000, now - 1), "own (?)");
	assert_string_equal(name_in(child, 0x1000, now), "own");
}

static void map_that_piles_up_lines(void **state)
{
	AUTO_BUFFER struct buffer lines = {};

	(void)state;
	for (int i = 0; i < 20000; i++)
		buffer_puts(&lines, "1000 10 same\n");
	announce("2000 10 first\n");
	announce(buffer_text(&lines));
	assert_name(0x1000, now, "same");
	put_file(MAP, buffer_text(&lines));
	poll_once();
	assert_name(0x1000, now, "same (?)");
}

static void dump_header(struct buffer *out)
{
	buffer_u32(out, 0x4a695444);
	buffer_u32(out, 1);
	buffer_u32(out, 40);
	buffer_fill(out, 0, 28);
}

static void dump_record(struct buffer *out, uint32_t type, uint64_t time, size_t body_size)
{
	buffer_u32(out, type);
	buffer_u32(out, (uint32_t)(32 + body_size));
	buffer_u64(out, time);
	buffer_fill(out, 0, 16);
}

static void dump_load(struct buffer *out, uint64_t time, uint64_t start, size_t size,
		      const char *name)
{
	dump_record(out, 0, time, 24 + strlen(name) + 1 + size);
	buffer_u64(out, start);
	buffer_u64(out, size);
	buffer_u64(out, 0);
	buffer_string(out, name);
	buffer_fill(out, *name, size);
}

static void dump_move(struct buffer *out, uint64_t time, uint64_t from, uint64_t to)
{
	dump_record(out, 1, time, 32);
	buffer_add(out, (uint64_t[]){ from, to, 16, 0 }, 32);
}

static void map_dump(const struct buffer *dump, size_t size)
{
	struct stat status;

	append(DUMP, dump->data, size);
	assert_int_equal(stat(DUMP, &status), 0);
	assert_ok(binary_set_jitdump(jit, "/jit-1.dump", status.st_ino));
}

static char first_byte_of_code(uint64_t address, uint64_t time)
{
	uint32_t version;
	char code[4096];

	assert_ok(binary_version_at(jit, address, time, &version));

	const struct function *function = symbols_function(&fixture, jit, address, version, false);

	assert_true(function->size <= sizeof(code) && binary_read_dump(jit, function, code));
	return code[0];
}

static void jitdump(void **state)
{
	AUTO_BUFFER struct buffer dump = {};

	(void)state;
	dump_header(&dump);
	dump_load(&dump, 100, 0x1000, 16, "first");
	dump_load(&dump, 150, 0x100000, 4 * MAX_JIT_ENTRY, "huge");
	dump_load(&dump, 200, 0x1000, 16, "second");
	dump_move(&dump, 300, 0x1000, 0x2000);
	map_dump(&dump, dump.size - 5);
	assert_name(0x1000, 50, "first");
	assert_name(0x1000, 199, "first");
	assert_name(0x1000, 200, "second");
	append(DUMP, dump.data + dump.size - 5, 5);
	poll_once();
	assert_name(0x2000, 300, "second");
	assert_int_equal(first_byte_of_code(0x1000, 199), 'f');
	assert_int_equal(first_byte_of_code(0x1000, 200), 's');
}

static void jitdump_that_piles_up_moves(void **state)
{
	AUTO_BUFFER struct buffer dump = {};

	(void)state;
	dump_header(&dump);
	dump_load(&dump, 100, 0x1000, 16, "same");
	for (int i = 0; i < 25000; i++)
		dump_move(&dump, 200 + i, 0x1000, 0x1000);
	map_dump(&dump, dump.size);
	assert_name(0x1000, now, "same (?)");
}

static void another_file_at_the_path_of_a_jitdump(void **state)
{
	AUTO_BUFFER struct buffer dump = {};

	(void)state;
	dump_header(&dump);
	dump_load(&dump, 100, 0x1000, 16, "unrelated");
	map_dump(&dump, 0);
	assert_int_equal(rename(DUMP, "mapped"), 0);
	append(DUMP, dump.data, dump.size);
	assert_name(0x1000, now, "[unknown: no perf map]");
}

/* A recording's map is looked for in the real /tmp, so this test's own pid stands in. */
static void assert_reported(const char *saved, const char *written, const char *expected)
{
	struct path map = path_format("/tmp/perf-%d.map", getpid());

	symbols_fixture_deinit(&fixture);
	symbols_fixture_init(&fixture, (struct binaries_config){});
	fixture.recording.wall_reference = clock_read(CLOCK_REALTIME);
	jit = use_process(getpid());
	assert_ok(binary_add_saved_name(
		jit,
		&(struct saved_name){ 0x1000, 5, 1, .kind = FUNCTION_UNKNOWN, .name = saved }));
	assert_true(shell("rm -f %1$s && echo 1000 10 named >%1$s && touch -d '%2$s' %1$s",
			  map.text, written));

	const char *name = name_in(jit, 0x1000, 5);

	unlink(map.text);
	assert_string_equal(name, expected);
}

static void saved_recording_takes_only_a_later_map(void **state)
{
	static const char absent[] = "[unknown: no perf map]",
			  refused[] = "[unknown: perf map not trusted]";

	(void)state;
	assert_reported(absent, "1 minute", "named");
	assert_reported(absent, "1 minute ago", absent);
	assert_reported(refused, "1 minute", refused);
}

static void saved_names_have_times(void **state)
{
	(void)state;
	assert_ok(binary_add_saved_name(jit, &(struct saved_name){ 0x10, 9, 8, .name = "second" }));
	assert_ok(binary_add_saved_name(jit, &(struct saved_name){ 0x10, 5, 8, .name = "first" }));
	assert_name(0x10, 1, "first");
	assert_name(0x10, 8, "first");
	assert_name(0x10, 9, "second");
}

static struct error *print_code(void *context, const struct jit_code *code)
{
	buffer_printf(context, "%x+%x=%.*s;", (unsigned)code->start, code->size,
		      (int)code->name_length, code->name);
	return NULL;
}

static void spellings(void **state)
{
	AUTO_BUFFER struct buffer map = {}, found = {};
	struct perf_map_parser parser = {};

	(void)state;
	buffer_puts(&map, "\xef\xbb\xbf"
			  "a 1 bom\n0x0B 0X2 void f(int, long) \r\n\n  c\t3\t\ttabs\n# comment\n"
			  "d 0 empty\ne 1\ne 1 \n1x 1 junk\n10000000000000000 1 wide\n"
			  "ffffffffffffffff 2 wraps\n");
	buffer_fill(&map, ' ', MAX_JIT_ENTRY);
	buffer_puts(&map, "e 1 long\nf 4 unfinished");
	assert_ok(perf_map_parse(&parser, cursor_over(map.data, map.size, false), false, print_code,
				 &found));
	assert_string_equal(buffer_text(&found), "a+1=bom;b+2=void f(int, long);c+3=tabs;");
	assert_string_equal(buffer_text(&map) + parser.offset, "f 4 unfinished");
}

static void code_map_agrees_with_a_list(void **state)
{
	AUTO(code_map_deinit) struct code_map map = {};
	uint64_t seed = 1;

	(void)state;
	for (uint64_t time = 1; time <= 1000; time++) {
		struct code_entry entry = { .start = random_below(&seed, MIB),
					    .earliest = time,
					    .latest = time };

		entry.size = 1 + (uint32_t)random_below(&seed, 1 << random_below(&seed, 18));
		assert_ok(code_map_add(&map, entry, "", 0));
	}
	for (int i = 0; i < 5000; i++) {
		uint64_t address = random_below(&seed, MIB), time = random_below(&seed, 1000);
		const struct code_entry *expected = NULL;

		vector_for_each(entry, &map.entries)
			if (entry->latest <= time && address - entry->start < entry->size)
				expected = entry;
		assert_ptr_equal(code_map_entry(&map, code_map_version_at(&map, address, time)),
				 expected);
	}
}

#define jit_test(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

static void a_map_that_takes_several_polls_gives_no_stale_name(void **state)
{
	AUTO_BUFFER struct buffer map = {};
	const struct function *function;
	uint32_t version;

	(void)state;
	buffer_puts(&map, "1000 10 superseded\n");
	for (unsigned line = 0; map.size < 20 * MIB; line++)
		buffer_printf(&map, "%x 10 %0200u\n", 0x100000 + 16 * line, line);
	buffer_puts(&map, "1000 10 current\n");
	put_file(MAP, buffer_text(&map));
	assert_ok(binary_version_at(jit, 0x1000, now, &version));
	assert_ok(binary_function_at(jit, 0x1000, version, false, &function));
	assert_int_equal(function->kind, FUNCTION_PENDING);
	for (int poll = 0; poll < 3; poll++)
		assert_ok(binaries_refresh(fixture.binaries, now += 100 * MILLISECOND, false));
	assert_ok(binary_function_at(jit, 0x1000, version, false, &function));
	assert_string_equal(function->name->text, "current");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		jit_test(late_map_names_earlier_samples),
		jit_test(reused_address),
		jit_test(map_written_again),
		jit_test(map_written_at_exit),
		jit_test(reused_pid),
		jit_test(untrusted_maps),
		jit_test(map_of_another_user),
		jit_test(forked_child),
		jit_test(forked_child_of_a_reused_address),
		jit_test(map_that_piles_up_lines),
		jit_test(jitdump),
		jit_test(jitdump_that_piles_up_moves),
		jit_test(another_file_at_the_path_of_a_jitdump),
		jit_test(saved_recording_takes_only_a_later_map),
		jit_test(saved_names_have_times),
		cmocka_unit_test(spellings),
		cmocka_unit_test(code_map_agrees_with_a_list),
		jit_test(a_map_that_takes_several_polls_gives_no_stale_name),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
