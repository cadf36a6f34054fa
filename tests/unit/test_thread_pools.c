/* Which threads share a row, and what such a row holds. */
#include "query/thread_pools.h"
#include "synthetic.h"
#include "testing.h"

#define SERVER 100
#define BY_COMM KEY_BIT(SORT_COMM)

static void run(struct synthetic *synthetic, int32_t pid, int32_t tid, uint64_t period)
{
	uint64_t address = slot_address(0);

	synthetic->time += MILLISECOND;
	synthetic_sample(synthetic, pid, tid, period, &address, 1);
}

static void add_thread(struct synthetic *synthetic, int32_t tid, const char *name, uint64_t period)
{
	synthetic_fork(synthetic, SERVER, SERVER, tid);
	synthetic_comm(synthetic, SERVER, tid, name, false);
	run(synthetic, SERVER, tid, period);
}

static void add_process(struct synthetic *synthetic, int32_t pid, const char *name, uint64_t period)
{
	synthetic_process(synthetic, pid, name, 1);
	run(synthetic, pid, pid, period);
}

static void find_pools(struct synthetic *synthetic)
{
	synthetic->time += SECOND;
	synthetic_seal(synthetic);
	assert_ok(thread_pools_find(&synthetic->filter.thread_pools, &synthetic->session, 1));
}

static int heaviest_first(const void *a, const void *b)
{
	return COMPARE(((const struct row *)b)->self, ((const struct row *)a)->self);
}

static void assert_rows_of(const struct query *query, const char *expected)
{
	AUTO(profile_deinit) struct profile profile = {};
	AUTO_BUFFER struct buffer rows = {};
	struct label scratch;

	assert_ok(profile_init(&profile, query));
	vector_sort(&profile.rows, heaviest_first);
	vector_for_each(row, &profile.rows)
		if (!row->is_hidden)
			buffer_printf(&rows, "%s=%u ", row_text(&profile, row, SORT_COMM, &scratch),
				      (unsigned)row->self);
	assert_string_equal(buffer_text(&rows), expected);
}

static void assert_rows(struct synthetic *synthetic, uint32_t keys, const char *expected)
{
	struct query query = synthetic_query(synthetic, keys, ALL_TIME);

	assert_rows_of(&query, expected);
}

/* Its main thread looks like those of its pool. */
static struct synthetic *server_with_pool(void **state)
{
	add_process(*state, SERVER, "p1-w0", 1);
	add_thread(*state, SERVER + 1, "p1-w1", 10);
	add_thread(*state, SERVER + 2, "p1-w2", 20);
	add_thread(*state, SERVER + 3, "p1-w10", 40);
	find_pools(*state);
	return *state;
}

static void only_threads_with_fellows_lose_their_numbers(void **state)
{
	struct synthetic *synthetic = server_with_pool(state);

	add_thread(synthetic, SERVER + 4, "p1-w0", 2);
	add_thread(synthetic, SERVER + 5, "G1 Conc#0", 100);
	add_thread(synthetic, SERVER + 6, "G1 Conc#0", 200);
	add_thread(synthetic, SERVER + 7, "p1-w", 4);
	add_thread(synthetic, SERVER + 8, "a*1", 5);
	add_thread(synthetic, SERVER + 9, "a*2", 6);
	add_process(synthetic, 200, "kworker/0:1", 7);
	add_process(synthetic, 201, "kworker/1:1", 8);
	add_process(synthetic, 202, "p1-w3", 9);
	find_pools(synthetic);
	assert_rows(synthetic, BY_COMM,
		    "G1 Conc#0=300 p1-w*=70 p1-w3=9 kworker/1:1=8 kworker/0:1=7 a*2=6 a*1=5 "
		    "p1-w=4 p1-w0=3 ");
}

static void a_pattern_widens_and_is_the_same_in_every_window(void **state)
{
	struct synthetic *synthetic = server_with_pool(state);
	struct query later = synthetic_query(synthetic, BY_COMM, ALL_TIME);

	later.range.from = SECOND / 2;
	add_thread(synthetic, SERVER + 4, "p2-w1", 80);
	find_pools(synthetic);
	find_pools(synthetic);
	assert_int_equal(synthetic->filter.thread_pools.count, 1);
	assert_rows(synthetic, BY_COMM, "p*-w*=150 p1-w0=1 ");
	assert_rows_of(&later, "p*-w*=80 ");
}

static void threads_that_are_asked_for_have_their_names(void **state)
{
	struct synthetic *synthetic = server_with_pool(state);
	struct filter *filter = &synthetic->filter;

	assert_rows(synthetic, BY_COMM | KEY_BIT(SORT_TID), "p1-w10=40 p1-w2=20 p1-w1=10 p1-w0=1 ");
	assert_ok(filter_zoom_in(filter, SORT_TID, SERVER + 2, ""));
	assert_rows(synthetic, BY_COMM, "p1-w2=20 ");
	filter_zoom_out(filter);
	assert_ok(filter_zoom_in(filter, SORT_COMM, 0, "p1-w1"));
	assert_rows(synthetic, BY_COMM, "p1-w1=10 ");
	filter_zoom_out(filter);
	assert_ok(text_vector_split(&filter->comms, "p1-w10"));
	assert_rows(synthetic, BY_COMM, "p1-w10=40 ");
}

static void a_zoom_or_a_text_finds_just_the_pool(void **state)
{
	struct synthetic *synthetic = server_with_pool(state);
	struct query query = synthetic_query(synthetic, BY_COMM, ALL_TIME);

	query.text = "w*";
	assert_rows_of(&query, "p1-w*=70 ");
	add_thread(synthetic, SERVER + 4, "p1-writer", 100);
	add_process(synthetic, 200, "p1-w3", 200);
	find_pools(synthetic);
	assert_ok(filter_zoom_in(&synthetic->filter, SORT_COMM, 0, "p1-w*"));
	assert_rows(synthetic, BY_COMM, "p1-w*=70 ");
	assert_rows(synthetic, BY_COMM | KEY_BIT(SORT_TID), "p1-w10=40 p1-w2=20 p1-w1=10 ");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		synthetic_test(only_threads_with_fellows_lose_their_numbers),
		synthetic_test(a_pattern_widens_and_is_the_same_in_every_window),
		synthetic_test(threads_that_are_asked_for_have_their_names),
		synthetic_test(a_zoom_or_a_text_finds_just_the_pool),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
