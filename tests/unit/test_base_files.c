/* Reading at paths that others control, and output that appears whole or not at all. */
#include <errno.h>
#include <fcntl.h>

#include "base/output.h"
#include "base/trusted_path.h"
#include "base/vector.h"
#include "testing.h"

static void assert_holds(const char *path, const char *wanted)
{
	char text[64];

	assert_true(read_small_file(path, text, sizeof(text)));
	assert_string_equal(text, wanted);
}

static void only_regular_files_inside_the_root_are_opened(void **state)
{
	(void)state;
	put_file("outside", "outside");
	put_file("root/inside", "inside");
	assert_int_equal(mkfifo("root/fifo", 0600), 0);
	assert_int_equal(symlink("../outside", "root/escape"), 0);
	assert_int_equal(symlink("inside", "root/link"), 0);

	AUTO_CLOSE int root = open("root", O_PATH), inside = open_regular_in(root, "/inside");

	assert_true(inside >= 0);
	assert_int_equal(open_regular("root/fifo"), -1);
	assert_int_equal(open_regular("root"), -1);
	assert_int_equal(open_regular_in(root, "../outside"), -1);
	assert_int_equal(open_regular_in(root, "escape"), -1);
	assert_int_equal(open_regular_nofollow_in(root, "link"), -1);
}

static struct error *keep_line(void *context, char *line, bool *stop)
{
	*stop = false;
	return text_vector_add(context, line, strlen(line));
}

static void lines_are_read_and_limits_kept(void **state)
{
	AUTO_BUFFER struct buffer text = {}, whole = {};
	AUTO(text_vector_free) text_vector lines = {};

	(void)state;
	buffer_puts(&text, "first\n\n");
	buffer_fill(&text, 'x', MIB);
	buffer_puts(&text, "\nlast");
	put_bytes("lines", text.data, text.size);

	AUTO_CLOSE int fd = open_regular("lines");

	assert_ok(read_lines(fd, "lines", keep_line, &lines));
	assert_int_equal(lines.count, 3);
	assert_string_equal(lines.items[2], "last");
	assert_fails(read_file("lines", MIB, &whole), "larger than the limit");
}

static void write_output(struct output *output, enum output_policy policy, const char *text)
{
	assert_ok(output_open(output, "out", policy));
	assert_ok(write_all(output->fd, "out", text, strlen(text)));
}

static void output_appears_only_when_committed(void **state)
{
	struct output output;
	struct stat status;

	(void)state;
	write_output(&output, OUTPUT_REFUSE, "abandoned");
	output_close(&output);
	assert_true(access("out", F_OK) && access("out.partial", F_OK));

	write_output(&output, OUTPUT_REFUSE, "kept");
	assert_int_not_equal(access("out", F_OK), 0);
	assert_ok(output_commit(&output));
	output_close(&output);
	assert_holds("out", "kept");
	assert_int_equal(stat("out", &status), 0);
	assert_int_equal(status.st_mode & 077, 0);
}

static void the_policy_decides_about_an_earlier_file(void **state)
{
	struct output output;

	(void)state;
	put_file("out", "first");
	put_file("out.partial", "of a killed run");
	assert_fails(output_open(&output, "out", OUTPUT_REFUSE), "--force");
	output_close(&output);

	write_output(&output, OUTPUT_KEEP_OLD, "second");
	assert_ok(output_commit(&output));
	assert_holds(output.old, "first");
	output_close(&output);

	write_output(&output, OUTPUT_REPLACE, "third");
	assert_ok(output_commit(&output));
	assert_string_equal(output.old, "");
	output_close(&output);
	assert_holds("out", "third");
	assert_holds("out.partial", "of a killed run");
	assert_fails(output_check("missing/out"), "missing/out");
	assert_fails(output_check("."), "Is a directory");
}

static void a_link_of_another_user_is_not_followed(void **state)
{
	struct output output;

	(void)state;
	put_file("precious", "precious");
	assert_int_equal(symlink("precious", "out"), 0);
	if (lchown("out", geteuid() + 1, -1)) {
		print_message("only root can give a link away\n");
		skip();
	}
	assert_fails(output_open(&output, "out", OUTPUT_REPLACE), "another user");
	output_close(&output);
	assert_holds("precious", "precious");
}

static int walk_from_here(const char *path, bool create)
{
	AUTO_CLOSE int at = -1;

	return trusted_path_walk(&at, path, create);
}

static void a_walk_follows_own_links_and_creates_what_is_missing(void **state)
{
	(void)state;
	assert_int_equal(walk_from_here("a/b", false), ENOENT);
	assert_int_equal(walk_from_here("a/b", true), 0);
	assert_int_equal(symlink("a/b", "link"), 0);
	assert_int_equal(walk_from_here("link/c/", true), 0);
	assert_int_equal(access("a/b/c", F_OK), 0);
	assert_int_equal(symlink("loop", "loop"), 0);
	assert_int_equal(walk_from_here("loop/c", true), ELOOP);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		scratch_test(only_regular_files_inside_the_root_are_opened),
		scratch_test(lines_are_read_and_limits_kept),
		scratch_test(output_appears_only_when_committed),
		scratch_test(the_policy_decides_about_an_earlier_file),
		scratch_test(a_link_of_another_user_is_not_followed),
		scratch_test(a_walk_follows_own_links_and_creates_what_is_missing),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
