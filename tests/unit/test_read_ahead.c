/* A file with stack copies is read ahead by another thread, which must change nothing else. */
#include "base/text.h"
#include "perfdata/format.h"
#include "perfdata_testing.h"

#define SAMPLES 700
#define PATH "copies.data"

struct made_file {
	struct buffer bytes;
	size_t starts[SAMPLES], ends[SAMPLES]; /* of the samples */
};

static void made_file_deinit(struct made_file *file)
{
	buffer_deinit(&file->bytes);
}

static void add_header(struct buffer *bytes, uint32_t type, size_t body_size)
{
	struct perf_event_header header = { .type = type, .size = RECORD_HEADER_SIZE + body_size };

	buffer_add(bytes, &header, sizeof(header));
}

/* Each sample has its number as its address and its time, and a copy of up to 64 KB. */
static void make_file(struct made_file *file)
{
	struct perf_event_attr attr = { .size = sizeof(attr),
					.sample_period = 1,
					.sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TIME |
						       PERF_SAMPLE_STACK_USER,
					.sample_id_all = true };
	struct buffer *bytes = &file->bytes;
	uint64_t seed = 5;

	buffer_u64(bytes, FILE_MAGIC);
	buffer_u64(bytes, PIPE_HEADER_SIZE);
	add_header(bytes, RECORD_ATTR, sizeof(attr));
	buffer_add(bytes, &attr, sizeof(attr));
	for (size_t i = 0; i < SAMPLES; i++) {
		size_t copied = 8 * (1 + random_below(&seed, random_below(&seed, 4) ? 1000 : 8180));

		file->starts[i] = bytes->size;
		add_header(bytes, PERF_RECORD_SAMPLE, 4 * sizeof(uint64_t) + copied);
		buffer_u64(bytes, i + 1);
		buffer_u64(bytes, i + 1);
		buffer_u64(bytes, copied);
		buffer_fill(bytes, (char)i, copied);
		buffer_u64(bytes, copied);
		file->ends[i] = bytes->size;
		if (!random_below(&seed, 100))
			add_header(bytes, RECORD_FINISHED_ROUND, 0);
	}
	assert_ok(buffer_check(bytes));
	assert_true(bytes->size > 6 * MIB);
}

static void assert_first_samples(const struct loaded_file *loaded, size_t count)
{
	assert_int_equal(loaded->records.count, count);
	for (size_t i = 0; i < count; i++)
		assert_int_equal(loaded->records.items[i].ip, i + 1);
}

static void load_prefix(const struct made_file *file, size_t size, struct loaded_file *loaded)
{
	unlink(PATH);
	put_bytes(PATH, file->bytes.data, size);
	assert_ok(load_perfdata(PATH, loaded));
}

static void cuts_and_damage_are_found_at_their_offsets(UNUSED void **state)
{
	AUTO(made_file_deinit) struct made_file file = {};

	make_file(&file);
	for (size_t kept = 20; kept < SAMPLES; kept += 67) {
		AUTO_LOADED struct loaded_file cut = {};
		AUTO_LOADED struct loaded_file damaged = {};
		char *start = file.bytes.data + file.starts[kept], header[RECORD_HEADER_SIZE];

		load_prefix(&file, file.ends[kept] - 1, &cut);
		assert_first_samples(&cut, kept);
		assert_only_note(&cut,
				 path_format("cut off at offset %zu", file.ends[kept] - 1).text);

		memcpy(header, start, sizeof(header));
		memset(start, 0, sizeof(header));
		load_prefix(&file, file.bytes.size, &damaged);
		memcpy(start, header, sizeof(header));
		assert_first_samples(&damaged, kept);
		assert_only_note(&damaged,
				 path_format("damaged at offset %zu", file.starts[kept]).text);
	}
}

static struct error *check_copies(void *context, struct record *records, size_t count)
{
	size_t *seen = context;

	for (const struct record *record = records; record < records + count; record++) {
		struct cursor stack = record->sample.stack;

		assert_int_equal(record->sample.ip, ++*seen);
		assert_true(stack.left && stack.at[0] == (uint8_t)(*seen - 1));
		assert_memory_equal(stack.at, stack.at + 1, stack.left - 1);
	}
	return NULL;
}

/* Gives how many samples came. The file gets its new size once its header has been read. */
static size_t read_while_truncated(const struct made_file *file, size_t size)
{
	AUTO_LOADED struct loaded_file loaded = {};
	struct perfdata_reader *reader;
	size_t seen = 0;

	unlink(PATH);
	put_bytes(PATH, file->bytes.data, file->bytes.size);
	assert_ok(perfdata_open(PATH, &loaded.recording, &loaded.contents, &loaded.notes, &reader));
	assert_int_equal(truncate(PATH, (off_t)size), 0);
	for (bool done = false; !done;)
		assert_ok(perfdata_read(reader, check_copies, &seen, &done));
	perfdata_close(reader);
	assert_int_equal(loaded.notes.count, size < file->bytes.size);
	return seen;
}

static void every_copy_comes_whole_even_if_the_file_shrinks(UNUSED void **state)
{
	AUTO(made_file_deinit) struct made_file file = {};

	make_file(&file);
	assert_int_equal(read_while_truncated(&file, file.bytes.size), SAMPLES);
	for (size_t kept = 300; kept < SAMPLES; kept += 131)
		assert_int_equal(read_while_truncated(&file, file.ends[kept] - 1), kept);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		scratch_test(cuts_and_damage_are_found_at_their_offsets),
		scratch_test(every_copy_comes_whole_even_if_the_file_shrinks),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
