/* Recordings as other writers make them, built here byte by byte. */
#include <endian.h>
#include <stdio.h>
#include <zstd.h>

#include "perfdata/format.h"
#include "perfdata_testing.h"

#define SAMPLE_TYPE (PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID)
#define FIRST_ID 70
#define PERIOD 1000
#define TID 33

/* Positions among the flags of an attribute, counted in the order they are declared. */
enum { EXCLUDE_KERNEL = 5, PRECISE_LOW = 15, PRECISE_HIGH = 16, SAMPLE_ID_ALL = 18 };

struct image {
	struct buffer bytes;
	bool big_endian;
};

static void image_deinit(struct image *image)
{
	buffer_deinit(&image->bytes);
}

#define AUTO_IMAGE AUTO(image_deinit)

static void put(struct image *image, size_t size, uint64_t value)
{
	for (size_t i = 0; i < size; i++)
		buffer_u8(&image->bytes, value >> 8 * (image->big_endian ? size - 1 - i : i));
}

#define put_words(image, ...)                                                                      \
	do {                                                                                       \
		const uint64_t words_[] = { __VA_ARGS__ };                                         \
		for (size_t i_ = 0; i_ < ARRAY_SIZE(words_); i_++)                                 \
			put(image, 8, words_[i_]);                                                 \
	} while (0)

static void put_field(struct image *image, const char *text, size_t size)
{
	buffer_puts(&image->bytes, text);
	buffer_fill(&image->bytes, 0, size - strlen(text));
}

static void put_header(struct image *image, uint32_t type, size_t body_size)
{
	put(image, 4, type);
	put(image, 2, PERF_RECORD_MISC_USER);
	put(image, 2, RECORD_HEADER_SIZE + body_size);
}

static uint64_t flag(const struct image *image, unsigned position)
{
	return (uint64_t)1 << (image->big_endian ? 63 - position : position);
}

/* With the modifiers "upp". */
static void put_attr(struct image *image, struct perf_event_attr attr, size_t size)
{
	put(image, 4, attr.type);
	put(image, 4, size);
	put_words(image, attr.config, PERIOD, SAMPLE_TYPE | attr.sample_type, attr.read_format,
		  flag(image, EXCLUDE_KERNEL) | flag(image, SAMPLE_ID_ALL) |
			  flag(image, image->big_endian ? PRECISE_LOW : PRECISE_HIGH));
	buffer_fill(&image->bytes, 0, size - 48);
}

static void put_sample(struct image *image, uint64_t time, size_t extra_size)
{
	put_header(image, PERF_RECORD_SAMPLE, 32 + extra_size);
	put(image, 8, 0x1234);
	put(image, 4, TID - 1);
	put(image, 4, TID);
	put_words(image, time, FIRST_ID);
}

static void start_pipe(struct image *image, struct perf_event_attr attr, size_t events)
{
	put_words(image, FILE_MAGIC, PIPE_HEADER_SIZE);
	for (size_t i = 0; i < events; i++, attr.config++) {
		put_header(image, RECORD_ATTR, 200 + 8);
		put_attr(image, attr, 200);
		put(image, 8, FIRST_ID + i);
	}
}

static void load_image(const struct image *image, struct loaded_file *file)
{
	put_bytes("a.data", image->bytes.data, image->bytes.size);
	assert_ok(load_perfdata("a.data", file));
}

static void assert_times(const struct loaded_file *file, const uint64_t *times, size_t count)
{
	assert_int_equal(file->records.count, count);
	for (size_t i = 0; i < count; i++)
		assert_int_equal(file->records.items[i].time, times[i]);
}

struct dialect {
	bool big_endian, old_magic, has_32_bit_longs, was_killed;
};

/* One raw event that an old table names, two samples out of order, and a host name. */
static void build_file(struct image *image, struct dialect dialect)
{
	enum { IDS = 104, ATTRS = IDS + 8, TYPES = ATTRS + 80, DATA = TYPES + 72, SIZE = 80 };

	image->big_endian = dialect.big_endian;
	if (dialect.old_magic)
		buffer_puts(&image->bytes, OLD_FILE_MAGIC);
	else
		put(image, 8, FILE_MAGIC);
	put_words(image, IDS, 80, ATTRS, 80, DATA, dialect.was_killed ? 0 : SIZE, TYPES, 72);
	put(image, dialect.has_32_bit_longs ? 4 : 8, 1 << FEATURE_HOSTNAME);
	buffer_fill(&image->bytes, 0, IDS - image->bytes.size);
	put(image, 8, FIRST_ID);
	put_attr(image, (struct perf_event_attr){ .type = PERF_TYPE_RAW, .config = 0xc4 }, 64);
	put_words(image, IDS, 8, 0xc4);
	put_field(image, "retired", EVENT_TYPE_NAME_SIZE);
	put_sample(image, 20, 0);
	put_sample(image, 10, 0);
	if (dialect.was_killed)
		return;
	put_words(image, DATA + SIZE + 16, 4 + 8);
	put(image, 4, 8);
	put_field(image, "oldbox", 8);
}

static void assert_built_file(const struct loaded_file *file)
{
	const struct event *event = file->recording.events.items;

	assert_string_equal(event->name, "retired");
	assert_true(event->attr.exclude_kernel && !event->attr.exclude_user);
	assert_int_equal(event->attr.precise_ip, 2);
	assert_times(file, (uint64_t[]){ 10, 20 }, 2);
	assert_int_equal(file->records.items->tid, TID);
	assert_int_equal(file->records.items->ip, 0x1234);
	assert_int_equal(file->records.items->period, PERIOD);
}

static void both_magics_in_both_byte_orders_and_word_sizes(void **state)
{
	(void)state;
	for (int bits = 0; bits < 8; bits++) {
		AUTO_IMAGE struct image image = {};
		AUTO_LOADED struct loaded_file file = {};

		build_file(&image, (struct dialect){ bits & 1, bits & 2, bits & 4, false });
		load_image(&image, &file);
		assert_int_equal(file.notes.count, 0);
		assert_built_file(&file);
		assert_string_equal(file.recording.hostname, "oldbox");
		assert_int_equal(file.recording.other_byte_order,
				 image.big_endian != (BYTE_ORDER == BIG_ENDIAN));
	}
}

static void a_killed_perf_is_read_to_the_end(void **state)
{
	AUTO_IMAGE struct image image = {};
	AUTO_LOADED struct loaded_file file = {};

	(void)state;
	build_file(&image, (struct dialect){ .was_killed = true });
	load_image(&image, &file);
	assert_built_file(&file);
	assert_only_note(&file, "a.data is unfinished");
}

static void load_through_standard_input(const struct image *image, struct loaded_file *file)
{
	AUTO_CLOSE int saved = dup(STDIN_FILENO);
	int ends[2];

	assert_int_equal(pipe(ends), 0);
	assert_ok(write_all(ends[1], "a pipe", image->bytes.data, image->bytes.size));
	close(ends[1]);
	dup2(ends[0], STDIN_FILENO);
	if (ends[0] != STDIN_FILENO)
		close(ends[0]);
	assert_ok(load_perfdata("-", file));
	dup2(saved, STDIN_FILENO);
}

static void either_mode_can_come_through_a_pipe(void **state)
{
	AUTO_IMAGE struct image file_mode = {}, pipe_mode = { .big_endian = true };
	AUTO_LOADED struct loaded_file first = {}, second = {};

	(void)state;
	build_file(&file_mode, (struct dialect){});
	load_through_standard_input(&file_mode, &first);
	assert_built_file(&first);
	assert_string_equal(first.recording.hostname, "oldbox");

	start_pipe(&pipe_mode, (struct perf_event_attr){}, 1);
	put_sample(&pipe_mode, 5, 0);
	load_through_standard_input(&pipe_mode, &second);
	assert_string_equal(second.recording.events.items->name, "cycles:upp");
	assert_times(&second, (uint64_t[]){ 5 }, 1);
}

static void a_round_releases_what_the_round_before_covered(void **state)
{
	enum { ROUND = 1 };
	static const uint64_t script[] = { 30, 10, ROUND, 20, 50, 0, ROUND, 15, 40 };
	AUTO_IMAGE struct image image = {};
	AUTO_LOADED struct loaded_file file = {};

	(void)state;
	start_pipe(&image, (struct perf_event_attr){}, 1);
	for (size_t i = 0; i < ARRAY_SIZE(script); i++)
		if (script[i] == ROUND)
			put_header(&image, RECORD_FINISHED_ROUND, 0);
		else
			put_sample(&image, script[i], 0);
	load_image(&image, &file);
	assert_times(&file, (uint64_t[]){ 0, 10, 20, 30, 15, 40, 50 }, 7);
}

static void a_group_read_is_a_sample_for_each_member_that_counted(void **state)
{
	struct perf_event_attr attr = { .sample_type = PERF_SAMPLE_READ,
					.read_format = PERF_FORMAT_GROUP | PERF_FORMAT_ID };
	AUTO_IMAGE struct image image = {};
	AUTO_LOADED struct loaded_file file = {};

	(void)state;
	start_pipe(&image, attr, 2);
	put_sample(&image, 1, 40);
	put_words(&image, 2, 100, FIRST_ID, 7, FIRST_ID + 1);
	put_sample(&image, 2, 40);
	put_words(&image, 2, 250, FIRST_ID, 7, FIRST_ID + 1);
	load_image(&image, &file);
	assert_times(&file, (uint64_t[]){ 1, 1, 2 }, 3);
	assert_int_equal(file.records.items[1].event, 1);
	assert_int_equal(file.records.items[1].period, 7);
	assert_int_equal(file.records.items[2].period, 150);
}

static void the_counts_of_exited_tasks_add_up(void **state)
{
	AUTO_IMAGE struct image image = {};
	AUTO_LOADED struct loaded_file file = {};

	(void)state;
	start_pipe(&image, (struct perf_event_attr){ .read_format = PERF_FORMAT_ID }, 1);
	put_header(&image, RECORD_ID_INDEX, 40);
	put_words(&image, 1, FIRST_ID, 0, 2, TID);
	for (uint64_t tid = 1; tid <= 2; tid++) {
		put_header(&image, PERF_RECORD_READ, 48);
		put_words(&image, tid, 100 * tid, FIRST_ID, tid, 10 * tid, FIRST_ID);
	}
	load_image(&image, &file);
	assert_true(file.recording.counts_tasks);
	assert_int_equal(file.recording.cpus_available, 3);
	assert_int_equal(file.contents.readings.count, 1);
	assert_int_equal(file.contents.readings.items->changes[2].value, 300);
}

static void what_is_skipped_is_noted_once(void **state)
{
	AUTO_IMAGE struct image image = {};
	AUTO_LOADED struct loaded_file file = {};

	(void)state;
	start_pipe(&image, (struct perf_event_attr){}, 1);

	size_t first = image.bytes.size;

	for (uint64_t time = 1; time <= 2; time++) {
		put_header(&image, 999, 0);
		put_header(&image, PERF_RECORD_SAMPLE, 0);
		put_header(&image, RECORD_AUXTRACE, 40);
		put_words(&image, MIB + 3, 0, 0, 0, 0);
		buffer_fill(&image.bytes, 0, MIB + 3);
		put_sample(&image, time, 0);
	}
	load_image(&image, &file);
	assert_times(&file, (uint64_t[]){ 1, 2 }, 2);
	assert_int_equal(file.notes.count, 3);
	assert_non_null(strstr(file.notes.items[0], path_format("999 at offset %zu", first).text));
	assert_non_null(strstr(file.notes.items[1], path_format("offset %zu;", first + 8).text));
	assert_non_null(strstr(file.notes.items[2], "hardware trace"));
}

static void a_record_without_a_size_ends_the_file(void **state)
{
	AUTO_IMAGE struct image image = {};
	AUTO_LOADED struct loaded_file file = {};

	(void)state;
	start_pipe(&image, (struct perf_event_attr){}, 1);
	for (uint64_t time = 1; time <= 30000; time++)
		put_sample(&image, time, 0);

	struct path note = path_format("a.data is damaged at offset %zu;", image.bytes.size);

	put_words(&image, 0, 0);
	load_image(&image, &file);
	assert_int_equal(file.records.count, 30000);
	assert_only_note(&file, note.text);
}

static void tracepoints_are_named_by_the_tracing_data(void **state)
{
	static const char format[] = "name: sched_switch\nID: 316\nformat:\n";
	AUTO_IMAGE struct image image = { .big_endian = true }, data = { .big_endian = true };
	AUTO_LOADED struct loaded_file file = {};

	(void)state;
	buffer_string(&data.bytes, "\027\010Dtracing0.6");
	put(&data, 1, true);
	put(&data, 1, 8);
	put(&data, 4, 4096);
	put_field(&data, "header_page", 12 + 8);
	put_field(&data, "header_event", 13 + 8);
	put(&data, 4, 0);
	put(&data, 4, 1);
	buffer_string(&data.bytes, "sched");
	put(&data, 4, 1);
	put(&data, 8, strlen(format));
	buffer_puts(&data.bytes, format);

	start_pipe(&image, (struct perf_event_attr){ .type = PERF_TYPE_TRACEPOINT, .config = 316 },
		   1);
	put_header(&image, RECORD_TRACING_DATA, 4);
	put(&image, 4, data.bytes.size);
	buffer_add(&image.bytes, data.bytes.data, data.bytes.size);
	put_sample(&image, 1, 0);
	load_image(&image, &file);
	assert_string_equal(file.recording.events.items->name, "sched:sched_switch");
	assert_int_equal(file.recording.tracing_data.size, data.bytes.size);
	assert_int_equal(file.records.count, 1);
}

/* In pieces that take no notice of the records, and of both types in turn. */
static void put_compressed(struct image *image, const struct buffer *records)
{
	size_t room = ZSTD_compressBound(records->size);
	AUTO_FREE char *packed = malloc(room);
	size_t total = ZSTD_compress(packed, room, records->data, records->size, 1);

	for (size_t at = 0, size, turn = 0; at < total; at += size, turn++) {
		size = MIN(total - at, 4001);
		put_header(image, turn % 2 ? RECORD_COMPRESSED : RECORD_COMPRESSED2,
			   turn % 2 ? size : 8 + ROUND_UP(size, 8));
		if (turn % 2 == 0)
			put(image, 8, size);
		buffer_add(&image->bytes, packed + at, size);
		buffer_fill(&image->bytes, 0, turn % 2 ? 0 : ROUND_UP(size, 8) - size);
		put_header(image, RECORD_FINISHED_ROUND, 0);
	}
}

static void compressed_records_form_one_stream(void **state)
{
	AUTO_IMAGE struct image image = {};
	AUTO_LOADED struct loaded_file file = {};

	(void)state;
	start_pipe(&image, (struct perf_event_attr){}, 1);
	AUTO_IMAGE struct image records = {};
	AUTO_LOADED struct loaded_file damaged = {};
	size_t frame = image.bytes.size + 16;

	for (uint64_t time = 1; time <= 100000; time++)
		put_sample(&records, time, 0);
	put_compressed(&image, &records.bytes);
	load_image(&image, &file);
	assert_int_equal(file.notes.count, 0);
	assert_int_equal(file.records.count, 100000);
	for (size_t i = 0; i < file.records.count; i++)
		assert_int_equal(file.records.items[i].time, i + 1);

	image.bytes.data[frame + 1] ^= 1;
	load_image(&image, &damaged);
	assert_only_note(&damaged, "damaged compressed data at offset");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		scratch_test(both_magics_in_both_byte_orders_and_word_sizes),
		scratch_test(a_killed_perf_is_read_to_the_end),
		scratch_test(either_mode_can_come_through_a_pipe),
		scratch_test(a_round_releases_what_the_round_before_covered),
		scratch_test(a_group_read_is_a_sample_for_each_member_that_counted),
		scratch_test(the_counts_of_exited_tasks_add_up),
		scratch_test(what_is_skipped_is_noted_once),
		scratch_test(a_record_without_a_size_ends_the_file),
		scratch_test(tracepoints_are_named_by_the_tracing_data),
		scratch_test(compressed_records_form_one_stream),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
