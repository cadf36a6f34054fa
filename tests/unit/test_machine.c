/* Tasks, their names over time, and their address spaces. */
#include "testing.h"

#include "synthetic.h"

static struct thread *thread_of(struct synthetic *synthetic, int32_t tid)
{
	struct thread *thread = machine_find_thread(&synthetic->session->machine, tid);

	assert_non_null(thread);
	return thread;
}

static const char *library_at(struct synthetic *synthetic, int32_t tid, uint32_t slot)
{
	const struct vma *vma =
		space_find(&thread_of(synthetic, tid)->process->space, slot_address(slot));

	return vma ? vma->mapping->binary->name->text : "nothing";
}

static void run_for_a_second(struct synthetic *synthetic, int32_t pid, int32_t tid)
{
	synthetic_sample(synthetic, pid, tid, 1, &(uint64_t){ slot_address(0) }, 1);
	synthetic->time += SECOND;
}

/* "name from-to ..." of each sample's comm, in seconds. */
static void assert_timeframes(struct synthetic *synthetic, const char *expected)
{
	const struct history *history = &synthetic->session->history;
	AUTO_BUFFER struct buffer text = {};

	synthetic_seal(synthetic);
	vector_for_each(slice, &history->slices)
		vector_for_each(sample, &(*slice)->samples) {
			const struct comm *comm = context_at(history, sample->context)->comm;

			buffer_printf(&text, "%s%s%s %.0f-", text.size ? " " : "", comm->name->text,
				      comm->from_exec ? "*" : "",
				      to_seconds(saturating_sub(comm->start, SYNTHETIC_ORIGIN)));
			if (comm->end != STILL_RUNNING)
				buffer_printf(&text, "%.0f",
					      to_seconds(comm->end - SYNTHETIC_ORIGIN));
		}
	assert_string_equal(buffer_text(&text), expected);
}

static void a_comm_lasts_from_fork_exec_or_rename_to_the_next(void **state)
{
	struct synthetic *synthetic = *state;

	synthetic_process(synthetic, 10, "make", 1);
	run_for_a_second(synthetic, 10, 10);
	synthetic_fork(synthetic, 10, 11, 11);
	run_for_a_second(synthetic, 11, 11);
	synthetic_process(synthetic, 11, "cc", 1);
	run_for_a_second(synthetic, 11, 11);
	synthetic_comm(synthetic, 11, 11, "pass", false);
	run_for_a_second(synthetic, 11, 11);
	synthetic_comm(synthetic, 11, 11, "pass", false);
	run_for_a_second(synthetic, 11, 11);
	synthetic_process(synthetic, 11, "pass", 1);
	run_for_a_second(synthetic, 11, 11);
	synthetic_exit(synthetic, 11, 11);
	assert_timeframes(synthetic, "make* 0- make 1-2 cc* 2-3 pass 3-5 pass 3-5 pass* 5-6");
}

static void a_late_sample_gets_the_name_of_its_time(void **state)
{
	struct synthetic *synthetic = *state;

	synthetic_process(synthetic, 10, "old", 1);
	run_for_a_second(synthetic, 10, 10);
	synthetic_comm(synthetic, 10, 10, "new", false);
	synthetic->time -= MILLISECOND;
	run_for_a_second(synthetic, 10, 10);
	run_for_a_second(synthetic, 10, 10);
	assert_timeframes(synthetic, "old* 0-1 old* 0-1 new 1-");
}

static void a_reused_pid_is_another_process(void **state)
{
	struct synthetic *synthetic = *state;

	synthetic_process(synthetic, 10, "shell", 1);
	synthetic_process(synthetic, 20, "first", 2);
	run_for_a_second(synthetic, 20, 20);

	uint64_t serial = thread_of(synthetic, 20)->process->serial;

	synthetic_fork(synthetic, 10, 20, 20);
	run_for_a_second(synthetic, 20, 20);
	assert_int_not_equal(thread_of(synthetic, 20)->process->serial, serial);
	assert_string_equal(library_at(synthetic, 20, 1), "nothing");
	assert_timeframes(synthetic, "first* 0-1 shell 1-");
}

static void an_exec_ends_the_other_threads(void **state)
{
	struct synthetic *synthetic = *state;

	synthetic_process(synthetic, 10, "server", 1);
	synthetic_fork(synthetic, 10, 10, 11);
	run_for_a_second(synthetic, 10, 11);
	synthetic_exit(synthetic, 10, 10);
	synthetic_process(synthetic, 10, "next", 1);
	run_for_a_second(synthetic, 10, 10);
	assert_timeframes(synthetic, "server 0-1 next* 1-");
	assert_null(machine_find_thread(&synthetic->session->machine, 11));
	assert_string_equal(library_at(synthetic, 10, 0), "lib0.so");
}

static void threads_share_maps_and_children_copy_them(void **state)
{
	struct synthetic *synthetic = *state;

	synthetic_process(synthetic, 10, "parent", 2);
	synthetic_fork(synthetic, 10, 10, 11);
	synthetic_fork(synthetic, 10, 20, 20);
	synthetic_map(synthetic, 10, 1, 7);
	assert_string_equal(library_at(synthetic, 11, 1), "lib7.so");
	assert_string_equal(library_at(synthetic, 20, 1), "lib1.so");
	synthetic_process(synthetic, 20, "child", 1);
	assert_string_equal(library_at(synthetic, 20, 1), "nothing");
	assert_string_equal(library_at(synthetic, 10, 1), "lib7.so");
}

static void a_space_agrees_with_a_plain_array(void **state)
{
	enum { ADDRESSES = 400 };
	uint64_t seed = 1, serial_at[ADDRESSES] = {};
	struct space space = {};
	size_t account = 0;

	(void)state;
	for (uint64_t serial = 1; serial < 5000; serial++) {
		uint64_t start = random_below(&seed, ADDRESSES);
		uint64_t reach = start + random_below(&seed, serial % 200 ? 6 : ADDRESSES);
		uint64_t end = MIN(reach, ADDRESSES);
		bool is_hole = !random_below(&seed, 5);

		assert_ok(is_hole ? space_map(&space, (struct vma){ start, end, NULL })
				  : space_map_new(&space,
						  (struct mapping){ start, end, .serial = serial,
								    .account = &account }));
		for (uint64_t address = start; address < end; address++)
			serial_at[address] = is_hole ? 0 : serial;
		for (uint64_t address = 0; address < ADDRESSES; address++) {
			const struct vma *vma = space_find(&space, address);

			assert_int_equal(vma ? vma->mapping->serial : 0, serial_at[address]);
		}
	}
	space_clear(&space);
	assert_int_equal(account, 0);
}

enum { PAGES = 200, COPIES = 4 };

static void assert_space_is(const struct space *space, const uint64_t *serials)
{
	size_t VMAs = 0;

	for (uint64_t page = 0; page < PAGES; page++) {
		struct vma vma = space_vma_or_hole(space, page);

		assert_in_range(page, vma.start, vma.end - 1);
		assert_int_equal(vma.mapping ? vma.mapping->serial : 0, serials[page]);
		assert_int_equal(!space_find(space, page), !serials[page]);
		VMAs += vma.mapping && vma.start == page;
	}
	assert_int_equal(space->count, VMAs);
}

static void copies_of_a_space_go_their_own_ways(void **state)
{
	uint64_t serials[COPIES][PAGES] = {}, seed = 1;
	struct space spaces[COPIES] = {};
	size_t bytes = 0;

	(void)state;
	for (uint64_t serial = 1; serial < 3000; serial++) {
		size_t changed = random_below(&seed, COPIES), other = random_below(&seed, COPIES);
		uint64_t start = random_below(&seed, PAGES),
			 length = 1 + random_below(&seed, serial % 50 ? 6 : 100);
		uint64_t end = MIN(start + length, PAGES), value = serial % 7 ? serial : 0;

		if (serial % 20 == 0) {
			space_copy(&spaces[changed], &spaces[other]);
			memmove(serials[changed], serials[other], sizeof(serials[0]));
		}
		if (value)
			assert_ok(space_map_new(&spaces[changed],
						(struct mapping){ start, end, .serial = serial,
								  .account = &bytes }));
		else
			assert_ok(space_map(&spaces[changed], (struct vma){ start, end, NULL }));
		for (uint64_t page = start; page < end; page++)
			serials[changed][page] = value;
		for (size_t i = 0; i < COPIES; i++)
			assert_space_is(&spaces[i], serials[i]);
	}
	for (size_t i = 0; i < COPIES; i++)
		space_clear(&spaces[i]);
	assert_int_equal(bytes, 0);
}

static void children_share_the_maps_of_their_parent(void **state)
{
	struct synthetic *synthetic = *state;

	synthetic_process(synthetic, 10, "parent", 1);
	for (uint32_t slot = 1; slot < 5000; slot++)
		synthetic_map(synthetic, 10, slot, 0);

	size_t before = machine_bytes(&synthetic->session->machine);

	for (int32_t child = 100; child < 200; child++) {
		synthetic_fork(synthetic, 10, child, child);
		synthetic_map(synthetic, child, 7, 1);
	}
	assert_string_equal(library_at(synthetic, 150, 7), "lib1.so");
	assert_string_equal(library_at(synthetic, 10, 7), "lib0.so");
	assert_true(machine_bytes(&synthetic->session->machine) < 2 * before);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		synthetic_test(a_comm_lasts_from_fork_exec_or_rename_to_the_next),
		synthetic_test(a_late_sample_gets_the_name_of_its_time),
		synthetic_test(a_reused_pid_is_another_process),
		synthetic_test(an_exec_ends_the_other_threads),
		synthetic_test(threads_share_maps_and_children_copy_them),
		cmocka_unit_test(a_space_agrees_with_a_plain_array),
		cmocka_unit_test(copies_of_a_space_go_their_own_ways),
		synthetic_test(children_share_the_maps_of_their_parent),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
