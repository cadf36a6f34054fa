/* Which tasks the Threads view folds into one line. */
#include "synthetic.h"
#include "testing.h"
#include "ui/views/task_groups.h"

#define PARENT 100

static void run(struct synthetic *synthetic, int32_t pid, int32_t tid, unsigned samples)
{
	uint64_t address = slot_address(0);

	while (samples--) {
		synthetic->time += MILLISECOND;
		synthetic_sample(synthetic, pid, tid, 1, &address, 1);
	}
}

static void add_thread(struct synthetic *synthetic, int32_t tid, const char *name, unsigned samples)
{
	synthetic_fork(synthetic, PARENT, PARENT, tid);
	synthetic_comm(synthetic, PARENT, tid, name, false);
	run(synthetic, PARENT, tid, samples);
}

static void add_child(struct synthetic *synthetic, int32_t pid, const char *name, unsigned samples)
{
	synthetic_fork(synthetic, PARENT, pid, pid);
	synthetic_comm(synthetic, pid, pid, name, true);
	run(synthetic, pid, pid, samples);
}

static void describe_node(const struct table *tree, const struct task_node *node,
			  struct buffer *out)
{
	uint64_t members = 0, total = 0;

	if (!node->members) {
		buffer_printf(out, "%s=%u ", task_name(node), (unsigned)node->total);
		return;
	}
	for (uint32_t i = node->first_child; i; i = task_at(tree, i)->next_sibling) {
		members++;
		total += task_at(tree, i)->total;
	}
	assert_int_equal(node->members, members);
	assert_int_equal(node->total, total);
	task_group_name(tree, node, out);
	buffer_printf(out, "[%u%s]=%u ", node->members, node->has_exited ? " exited" : "",
		      (unsigned)total);
}

/* Checks the lines right below the parent, for a window that ends at @end. */
static void assert_lines(struct synthetic *synthetic, uint64_t end, const char *expected)
{
	AUTO(profile_deinit) struct profile profile = {};
	AUTO(table_deinit) struct table tree = NO_TASK_TREE;
	AUTO_BUFFER struct buffer lines = {};

	synthetic->time += SECOND;
	synthetic_seal(synthetic);

	struct query query =
		synthetic_query(synthetic, TASK_TREE_KEYS, (struct time_range){ 0, end });

	assert_ok(profile_init(&profile, &query));
	assert_ok(task_tree_build(&tree, &profile, ""));

	const struct task_node *parent = task_at(&tree, task_at(&tree, 0)->first_child);

	for (uint32_t i = parent->first_child; i; i = task_at(&tree, i)->next_sibling)
		describe_node(&tree, task_at(&tree, i), &lines);
	assert_string_equal(buffer_text(&lines), expected);
}

static void workers_fold_but_for_the_busy_and_the_stuck(void **state)
{
	struct synthetic *synthetic = *state;

	synthetic_process(synthetic, PARENT, "pool-1-w-0", 1);
	run(synthetic, PARENT, PARENT, 40);
	for (int32_t i = 1; i <= 20; i++)
		add_thread(synthetic, PARENT + i, format_label("pool-1-w-%d", i).text,
			   i == 7   ? 200
			   : i == 8 ? 1
				    : 35 + i % 2 * 10);
	assert_lines(synthetic, 60 * SECOND,
		     "pool-1-w-*[18]=720 pool-1-w-7=200 pool-1-w-0=40 pool-1-w-8=1 ");
}

static void two_levels_of_load_make_two_groups(void **state)
{
	struct synthetic *synthetic = *state;

	synthetic_process(synthetic, PARENT, "server", 1);
	for (int32_t i = 1; i <= 40; i++)
		add_thread(synthetic, PARENT + i, "worker", i <= 10 ? 50 : 1 + i % 3);
	assert_lines(synthetic, 60 * SECOND, "worker[10]=500 worker[30]=60 ");
}

static void a_few_workers_keep_their_lines(void **state)
{
	struct synthetic *synthetic = *state;
	AUTO_BUFFER struct buffer expected = {};

	synthetic_process(synthetic, PARENT, "server", 1);
	for (int32_t i = 1; i < SMALLEST_GROUP; i++) {
		add_child(synthetic, PARENT + i, "worker", 5);
		buffer_puts(&expected, "worker=5 ");
	}
	assert_lines(synthetic, 60 * SECOND, buffer_text(&expected));
}

static void exited_children_fold_whatever_their_names(void **state)
{
	struct synthetic *synthetic = *state;

	synthetic_process(synthetic, PARENT, "make", 1);
	for (int32_t i = 1; i <= 30; i++)
		add_child(synthetic, PARENT + i,
			  i <= 20 ? "cc1" : format_label("tool_%c", 'a' + i - 21).text,
			  i == 1    ? 100
			  : i <= 20 ? 4
				    : 2);
	add_child(synthetic, PARENT + 31, "cc1", 3);
	for (int32_t i = 1; i <= 30; i++)
		synthetic_exit(synthetic, PARENT + i, PARENT + i);
	assert_lines(synthetic, 60 * SECOND, "cc1=100 cc1[19 exited]=76 [10 exited]=20 cc1=3 ");
}

static void a_task_that_outlived_the_window_has_not_exited(void **state)
{
	struct synthetic *synthetic = *state;

	synthetic_process(synthetic, PARENT, "server", 1);
	for (int32_t i = 1; i <= 10; i++)
		add_child(synthetic, PARENT + i, "worker", 5);
	synthetic->time += 5 * SECOND;
	for (int32_t i = 1; i <= 10; i++)
		synthetic_exit(synthetic, PARENT + i, PARENT + i);
	assert_lines(synthetic, SECOND, "worker[10]=50 ");
	assert_lines(synthetic, 60 * SECOND, "worker[10 exited]=50 ");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		synthetic_test(workers_fold_but_for_the_busy_and_the_stuck),
		synthetic_test(two_levels_of_load_make_two_groups),
		synthetic_test(a_few_workers_keep_their_lines),
		synthetic_test(exited_children_fold_whatever_their_names),
		synthetic_test(a_task_that_outlived_the_window_has_not_exited),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
