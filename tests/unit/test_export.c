/* The extract of a story, and what each exporter writes of it. */
#include "testing.h"

#include <fcntl.h>

#include "export/export.h"
#include "recount.h"

#include <zlib.h>
#ifdef HAVE_SQLITE
#include <sqlite3.h>
#endif

#define PID 7

static void extract_for(struct synthetic *synthetic, enum export_format format,
			struct time_range range, struct extract *extract)
{
	struct query query = synthetic_query(synthetic, 0, range);
	struct extract_request request = export_request(format, &query, NULL, false);

	assert_ok(extract_now(&request, extract));
}

static void write_to(struct buffer *bytes, const struct extract *extract, enum export_format format,
		     enum export_weight weight)
{
	struct export_output output = { extract, format, weight,
					.destination = destination_of_buffer(bytes) };

	assert_ok(export_write(&output));
}

static void export_all(struct synthetic *synthetic, enum export_format format,
		       enum export_weight weight, struct buffer *bytes)
{
	AUTO(extract_deinit) struct extract extract = {};

	extract_for(synthetic, format, ALL_TIME, &extract);
	write_to(bytes, &extract, format, weight);
}

static void name_slot(struct synthetic *synthetic, uint32_t slot, const char *name)
{
	struct thread *thread = machine_find_thread(&synthetic->session->machine, PID);
	struct vma span = space_vma_or_hole(&thread->process->space, slot_address(slot));

	assert_ok(binary_add_saved_name(
		span.mapping->binary, &(struct saved_name){ .size = LIBRARY_SIZE, .name = name }));
}

/* main calls parse twice for 10 ns, and a function with an awkward name once for 500 ns. */
static void tell_three_samples(struct synthetic *synthetic)
{
	const uint64_t parsing[] = { slot_address(1) + 8, slot_address(0) + 8 };
	const uint64_t awkward[] = { slot_address(2) + 8, slot_address(0) + 8 };

	synthetic_process(synthetic, PID, "job", 3);
	name_slot(synthetic, 0, "main");
	name_slot(synthetic, 1, "parse");
	name_slot(synthetic, 2, "<script>&");
	synthetic_sample(synthetic, PID, PID, 10, parsing, 2);
	synthetic_sample(synthetic, PID, PID, 10, parsing, 2);
	synthetic_sample(synthetic, PID, PID, 500, awkward, 2);
	synthetic->time += SLICE_LENGTH;
	synthetic_seal(synthetic);
}

static void assert_stack(const struct extract *extract, uint32_t stack,
			 const struct told_sample *told)
{
	for (size_t i = 0; i < told->depth; i++) {
		const struct extract_location *leaf = extract_leaf(extract, stack);
		uint32_t object = extract->mappings.items[leaf->mapping].object;

		assert_int_equal(leaf->address, told->addresses[i]);
		assert_int_equal(story_number(extract->objects.items[object].name->text),
				 told->libraries[i]);
		assert_true(extract->stacks.items[stack].caller < stack);
		stack = extract->stacks.items[stack].caller;
	}
	assert_int_equal(stack, EMPTY_STACK);
}

static void an_extract_has_the_samples_in_view_and_outlives_them(void **state)
{
	AUTO(story_deinit) struct story story = { *state, .seed = 21 };

	for (int round = 0; round < 10; round++) {
		AUTO(extract_deinit) struct extract extract = {};

		story_tell(&story, 3 * SLICE_LENGTH);
		zoom_at_random(&story);

		struct query query = synthetic_query(*state, 0, random_window(&story));
		size_t next = 0;

		query.range.to = MIN(query.range.to, story.synthetic->time);
		extract_for(*state, EXPORT_SQLITE, query.range, &extract);
		story_tell(&story, 12 * SLICE_LENGTH);
		session_trim(story.synthetic->session, 1);
		vector_for_each(told, &story.samples) {
			if (!is_in_view(&query, told))
				continue;
			assert_true(next < extract.samples.count);

			const struct extract_sample *sample = &extract.samples.items[next++];
			const struct extract_comm *comm = &extract.comms.items[sample->key.comm];

			assert_int_equal(sample->period, told->period);
			assert_int_equal(sample->cpu, told->cpu);
			assert_int_equal(story_number(comm->name->text), told->name);
			assert_int_equal(extract.threads.items[comm->thread].tid, told->tid);
			assert_stack(&extract, sample->key.stack, told);
		}
		assert_int_equal(next, extract.samples.count);
	}
}

static void folded_periods_add_up_to_the_story(void **state)
{
	AUTO(story_deinit) struct story story = { *state, .seed = 22 };
	AUTO_BUFFER struct buffer text = {};
	uint64_t periods[STORY_NAMES][STORY_DEPTH + 1] = {};
	char *rest, *line;

	story_tell(&story, 5 * SLICE_LENGTH);
	vector_for_each(told, &story.samples)
		periods[told->name][told->depth] += told->period;
	export_all(*state, EXPORT_FOLDED, WEIGHT_PERIOD, &text);
	for (rest = (char *)buffer_text(&text); *(line = strsep(&rest, "\n"));) {
		size_t depth = 0;

		for (const char *at = line; *at; at++)
			depth += *at == ';';
		assert_in_range(depth, 1, STORY_DEPTH);
		periods[story_number(line)][depth] -= strtoull(strrchr(line, ' '), NULL, 10);
	}
	for (size_t name = 0; name < STORY_NAMES; name++)
		for (size_t depth = 0; depth <= STORY_DEPTH; depth++)
			assert_int_equal(periods[name][depth], 0);
}

static void folded_stacks_of_a_clock_count_its_shortest_period(void **state)
{
	AUTO_BUFFER struct buffer text = {};

	tell_three_samples(*state);
	export_all(*state, EXPORT_FOLDED, WEIGHT_DEFAULT, &text);
	assert_string_equal(buffer_text(&text), "job;main;<script>& 50\njob;main;parse 2\n");
}

static void names_stay_text_in_a_flame_graph(void **state)
{
	AUTO_BUFFER struct buffer text = {};

	tell_three_samples(*state);
	export_all(*state, EXPORT_SVG, WEIGHT_DEFAULT, &text);
	assert_non_null(strstr(buffer_text(&text), "&lt;script&gt;&amp;"));
	assert_null(strstr(buffer_text(&text), "<script>&"));
	assert_non_null(strstr(buffer_text(&text), "96.15%"));
	assert_non_null(strstr(buffer_text(&text), "</svg>"));
}

static void pprof_has_each_name_once(void **state)
{
	AUTO_BUFFER struct buffer packed = {};
	char plain[4096];

	tell_three_samples(*state);
	export_all(*state, EXPORT_PPROF, WEIGHT_DEFAULT, &packed);
	put_bytes("profile.gz", packed.data, packed.size);

	gzFile file = gzopen("profile.gz", "rb");
	int size = gzread(file, plain, sizeof(plain));

	assert_int_equal(gzclose(file), Z_OK);

	/* The string table is field 6, and each entry has its length in front. */
	const char *first = memmem(plain, size, "\x32\x04main", 6);

	assert_non_null(first);
	assert_null(memmem(first + 1, plain + size - first - 1, "\x32\x04main", 6));
	assert_non_null(memmem(plain, size, "\x32\x05parse", 7));
}

static void a_database_has_a_row_for_each_sample(void **state)
{
#ifdef HAVE_SQLITE
	AUTO_BUFFER struct buffer bytes = {};
	sqlite3_stmt *statement;
	sqlite3 *database;

	tell_three_samples(*state);
	export_all(*state, EXPORT_SQLITE, WEIGHT_DEFAULT, &bytes);
	put_bytes("samples.db", bytes.data, bytes.size);
	assert_int_equal(sqlite3_open("samples.db", &database), SQLITE_OK);
	assert_int_equal(
		sqlite3_prepare_v2(database,
				   "SELECT count(*), sum(period) FROM samples JOIN symbols "
				   "ON symbols.id = symbol_id WHERE name = 'parse'",
				   -1, &statement, NULL),
		SQLITE_OK);
	assert_int_equal(sqlite3_step(statement), SQLITE_ROW);
	assert_int_equal(sqlite3_column_int(statement, 0), 2);
	assert_int_equal(sqlite3_column_int(statement, 1), 20);
	sqlite3_finalize(statement);
	sqlite3_close(database);
#else
	(void)state;
	need(false, "SQLite");
#endif
}

static void a_destination_that_fails_is_named(void **state)
{
	AUTO(extract_deinit) struct extract extract = {};
	AUTO_CLOSE int full = open("/dev/full", O_WRONLY | O_CLOEXEC);

	tell_three_samples(*state);
	extract_for(*state, EXPORT_FOLDED, ALL_TIME, &extract);
	for (enum export_format format = 0; format < EXPORT_SQLITE; format++) {
		struct export_output output = { &extract, format,
						.destination = { "the disk", .fd = full } };

		assert_fails(export_write(&output), "the disk");
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		synthetic_test(an_extract_has_the_samples_in_view_and_outlives_them),
		synthetic_test(folded_periods_add_up_to_the_story),
		synthetic_test(folded_stacks_of_a_clock_count_its_shortest_period),
		synthetic_test(names_stay_text_in_a_flame_graph),
		synthetic_test(pprof_has_each_name_once),
		synthetic_test(a_database_has_a_row_for_each_sample),
		synthetic_test(a_destination_that_fails_is_named),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
