/* The containers of src/base, against plain arrays; cursors, errors and workers. */
#include <errno.h>

#include "base/cursor.h"
#include "base/intern.h"
#include "base/map.h"
#include "base/pool.h"
#include "base/table.h"
#include "base/vector.h"
#include "base/workers.h"
#include "testing.h"

#define KEYS 700

static void a_map_agrees_with_an_array(void **state)
{
	AUTO(map_deinit) struct map map = {};
	uint64_t model[KEYS] = {}, seed = 1, count = 0;

	(void)state;
	for (uint64_t step = 1; step < 50000; step++) {
		uint64_t key = random_below(&seed, KEYS);

		assert_int_equal(map_get(&map, key << 40), model[key]);
		count -= model[key] != 0;
		model[key] = random_below(&seed, 2) ? step : 0;
		count += model[key] != 0;
		if (model[key])
			assert_ok(map_set(&map, key << 40, step));
		else
			map_remove(&map, key << 40);
		assert_int_equal(map.count, count);
	}
	map_for_each(slot, &map)
		assert_int_equal(slot->value, model[slot->key >> 40]);
}

static void a_table_numbers_keys_in_order(void **state)
{
	struct item {
		uint32_t key, visits;
	};
	AUTO(table_deinit) struct table table = TABLE_OF(struct item, uint32_t);

	(void)state;
	for (uint32_t i = 0; i < 2 * KEYS; i++) {
		uint32_t key = i % KEYS * 31, number;

		assert_ok(table_intern(&table, &key, &number));
		assert_int_equal(number, i % KEYS);
		assert_int_equal(((struct item *)table_at(&table, number))->visits++, i / KEYS);
	}
	assert_int_equal(table_find(&table, &(uint32_t){ 62 }), 2);
	assert_int_equal(table_find(&table, &(uint32_t){ 1 }), TABLE_ABSENT);
}

static void a_pool_reuses_the_ids_of_removed_entries(void **state)
{
	struct entry {
		struct pool_link link;
		uint64_t key;
	};
	AUTO(pool_deinit) struct pool pool = {};
	uint32_t ids[KEYS] = {};
	uint64_t seed = 2;

	(void)state;
	assert_ok(pool_init(&pool, sizeof(struct entry), sizeof(uint64_t), KEYS + 1, "things"));
	for (int step = 0; step < 50000; step++) {
		uint64_t key = random_below(&seed, KEYS);

		assert_int_equal(pool_find(&pool, &key, sizeof(key), sizeof(struct entry)),
				 ids[key]);
		if (ids[key])
			pool_remove(&pool, TAKE_OR(ids[key], 0));
		else
			assert_ok(pool_add(&pool, &key, &ids[key]));
	}
	pool_for_each(id, &pool)
		assert_int_equal(
			ids[((struct entry *)pool_at(&pool, id, sizeof(struct entry)))->key], id);

	struct error *error = NULL;

	for (uint64_t key = KEYS; !error && key < 3 * KEYS; key++)
		error = pool_add(&pool, &key, ids);
	assert_fails(error, "things");
}

static void equal_strings_are_one_until_released(void **state)
{
	AUTO(string_pool_deinit) struct string_pool pool = {};
	struct string *strings[2 * KEYS];

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(strings); i++)
		assert_ok(string_intern(&pool, path_format("%zu", i % KEYS).text, &strings[i]));
	for (size_t i = 0; i < KEYS; i++) {
		assert_ptr_equal(strings[i], strings[KEYS + i]);
		string_release(strings[i]);
	}
	assert_int_equal(pool.count, KEYS);
	assert_string_equal(strings[KEYS + 12]->text, "12");
	for (size_t i = KEYS; i < ARRAY_SIZE(strings); i++)
		string_drop(&strings[i]);
	assert_int_equal(pool.count, 0);
}

static void vectors_splice_search_and_split(void **state)
{
	AUTO_VECTOR u32_vector numbers = {};
	AUTO(text_vector_free) text_vector texts = {};

	(void)state;
	for (uint32_t i = 0; i < 100; i++)
		assert_ok(vector_push(&numbers, i * 2));
	vector_splice(&numbers, 10, 5, 0);
	assert_int_equal(numbers.count, 95);
	assert_int_equal(PARTITION_POINT(i, numbers.count, numbers.items[i] < 21), 10);

	assert_ok(text_vector_split(&texts, " a, b c ,d"));
	assert_ok(text_vector_note(&texts, "b %c", 'c'));
	assert_int_equal(texts.count, 3);
	assert_string_equal(texts.items[1], "b c");
}

static void a_cursor_reads_what_a_buffer_wrote_and_no_more(void **state)
{
	AUTO_BUFFER struct buffer buffer = {};

	(void)state;
	for (int shift = 0; shift < 64; shift++)
		buffer_varint(&buffer, UINT64_MAX >> shift);
	buffer_u32(&buffer, 0x01020304);
	buffer_string(&buffer, "text");
	buffer_puts(&buffer, "no end");

	struct cursor cursor = cursor_over(buffer.data, buffer.size, true);

	for (int shift = 0; shift < 64; shift++)
		assert_int_equal(cursor_varint(&cursor), UINT64_MAX >> shift);
	assert_int_equal(cursor_u32(&cursor), 0x04030201);
	assert_string_equal(cursor_string(&cursor), "text");

	struct cursor copy = cursor;

	assert_null(cursor_take_array(&copy, (uint64_t)1 << 61, 8));
	assert_string_equal(cursor_string(&cursor), "");
	assert_true(cursor.overrun);
	assert_int_equal(cursor_u8(&cursor), 0);
}

static void a_wrapped_error_keeps_its_cause(void **state)
{
	struct error *error = error_wrap(error_system(ENOENT, "cannot open %s", "x"), "loading");

	(void)state;
	assert_int_equal(error->code, ENOENT);
	assert_fails(error, "loading: cannot open x: No such file");
	assert_null(error_wrap(NULL, "nothing"));
}

struct counted_job {
	struct job job;
	int runs, finishes;
};

static void run_job(struct job *job)
{
	CONTAINER_OF(job, struct counted_job, job)->runs++;
}

static void finish_job(struct job *job)
{
	CONTAINER_OF(job, struct counted_job, job)->finishes++;
}

static void every_job_runs_and_finishes_once(void **state)
{
	struct counted_job jobs[64];
	struct workers *workers;

	(void)state;
	assert_ok(workers_new(&workers));
	assert_false(workers_wait(workers, true));
	for (size_t i = 0; i < ARRAY_SIZE(jobs); i++) {
		jobs[i] = (struct counted_job){ .job = { .run = run_job, .finish = finish_job } };
		workers_submit(workers, &jobs[i].job);
	}
	assert_true(workers_wait(workers, false));
	workers_free(workers);
	for (size_t i = 0; i < ARRAY_SIZE(jobs); i++)
		assert_true(jobs[i].runs == 1 && jobs[i].finishes == 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_map_agrees_with_an_array),
		cmocka_unit_test(a_table_numbers_keys_in_order),
		cmocka_unit_test(a_pool_reuses_the_ids_of_removed_entries),
		cmocka_unit_test(equal_strings_are_one_until_released),
		cmocka_unit_test(vectors_splice_search_and_split),
		cmocka_unit_test(a_cursor_reads_what_a_buffer_wrote_and_no_more),
		cmocka_unit_test(a_wrapped_error_keeps_its_cause),
		cmocka_unit_test(every_job_runs_and_finishes_once),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
