/* Cut, damaged and foreign files give what can be read and a message, and never a wrong name. */
#include "base/text.h"
#include "perfdata/trailer.h"
#include "perfdata_testing.h"

static void make_file(bool is_stream, struct loaded_file *file, struct buffer *bytes)
{
	uint64_t seed = 11;

	invent_description(file, &seed);
	write_invented("whole.data", file, is_stream, 12, &seed);
	assert_ok(read_file("whole.data", MIB, bytes));
}

static struct error *load_bytes(const void *bytes, size_t size, struct loaded_file *file)
{
	/* Some file systems flush a file that is truncated and written again. */
	unlink("bad.data");
	put_bytes("bad.data", bytes, size);
	return load_perfdata("bad.data", file);
}

static struct file_header header_of(const struct buffer *bytes)
{
	struct file_header header;

	memcpy(&header, bytes->data, sizeof(header));
	return header;
}

static void every_prefix_of_a_file_is_explained(void **state)
{
	AUTO_LOADED struct loaded_file whole = {};
	AUTO_BUFFER struct buffer bytes = {};
	size_t most = 0;

	(void)state;
	make_file(false, &whole, &bytes);
	for (size_t size = 1; size < bytes.size; size++) {
		AUTO_LOADED struct loaded_file cut = {};
		struct error *error = load_bytes(bytes.data, size, &cut);
		struct path message = path_format("bad.data is cut off at offset %zu", size);

		if (size < header_of(&bytes).data.offset) {
			assert_fails(error, message.text);
			continue;
		}
		assert_ok(error);
		assert_only_note(&cut, message.text);
		assert_true(cut.records.count >= most);
		most = size >= section_end(header_of(&bytes).data) ? whole.records.count
								   : cut.records.count;
		assert_same_records(&cut.records, &whole.records, most);
		assert_int_equal(cut.contents.binaries.count, 0);
	}
}

static void every_prefix_of_a_stream_gives_its_whole_records(void **state)
{
	AUTO_LOADED struct loaded_file whole = {};
	AUTO_BUFFER struct buffer bytes = {};
	size_t boundary = PIPE_HEADER_SIZE;

	(void)state;
	make_file(true, &whole, &bytes);
	for (size_t size = boundary; size < bytes.size; size++) {
		AUTO_LOADED struct loaded_file cut = {};
		struct error *error = load_bytes(bytes.data, size, &cut);
		bool is_whole = size == boundary;

		if (is_whole)
			boundary += record_header(bytes.data + size, false).size;
		if (!cut.recording.events.count) {
			assert_fails(error, "bad.data is cut off");
			continue;
		}
		assert_ok(error);
		assert_same_records(&cut.records, &whole.records, cut.records.count);
		if (!is_whole)
			assert_only_note(&cut, path_format("cut off at offset %zu", size).text);
	}
}

static void any_damage_to_the_trailer_drops_all_of_it(void **state)
{
	AUTO_LOADED struct loaded_file whole = {};
	AUTO_BUFFER struct buffer bytes = {};

	(void)state;
	make_file(false, &whole, &bytes);
	for (size_t at = header_of(&bytes).event_types.offset; at < bytes.size; at++) {
		AUTO_LOADED struct loaded_file file = {};

		bytes.data[at] ^= 1 << at % 8;
		assert_ok(load_bytes(bytes.data, bytes.size, &file));
		bytes.data[at] ^= 1 << at % 8;
		assert_only_note(&file, "trailer are ignored");
		assert_int_equal(file.contents.binaries.count, 0);
		assert_int_equal(file.contents.losses.count, 0);
		assert_int_equal(file.records.count, whole.records.count);
	}
}

static void a_moved_trailer_with_new_sections_is_read(void **state)
{
	AUTO_LOADED struct loaded_file whole = {}, file = {};
	AUTO_BUFFER struct buffer bytes = {}, body = {};

	(void)state;
	make_file(false, &whole, &bytes);

	size_t start = header_of(&bytes).event_types.offset;

	buffer_puts(&body, "\x63\x03new");
	buffer_add(&body, bytes.data + start + TRAILER_HEAD_SIZE,
		   bytes.size - start - TRAILER_HEAD_SIZE - TRAILER_FOOT_SIZE);
	bytes.size = start;
	buffer_puts(&bytes, "something between");
	trailer_wrap(&bytes, body.data, body.size);
	assert_ok(load_bytes(bytes.data, bytes.size, &file));
	assert_int_equal(file.notes.count, 0);
	assert_int_equal(file.contents.binaries.count, 1);
}

static void mutate(struct buffer *bytes, size_t from, uint64_t *seed)
{
	static const uint64_t extremes[] = { 0, 1, 8, 0xffff, UINT32_MAX, INT64_MAX, UINT64_MAX };

	for (uint64_t left = 1 + random_below(seed, 4); left; left--) {
		size_t at = from + random_below(seed, bytes->size - from - sizeof(uint64_t));

		if (random_below(seed, 2))
			bytes->data[at] = (char)random_next(seed);
		else
			buffer_patch(bytes, at & ~3, &extremes[random_below(seed, 7)], 4 << at % 2);
	}
}

static void mutated_files_never_crash(void **state)
{
	uint64_t seed = 12;

	(void)state;
	for (int is_stream = 0; is_stream < 2; is_stream++) {
		AUTO_LOADED struct loaded_file whole = {};
		AUTO_BUFFER struct buffer bytes = {}, copy = {};

		make_file(is_stream, &whole, &bytes);
		for (int round = 0; round < 2000; round++) {
			AUTO_LOADED struct loaded_file file = {};

			copy.size = 0;
			buffer_add(&copy, bytes.data, bytes.size);
			mutate(&copy, 0, &seed);

			struct error *error = load_bytes(copy.data, copy.size, &file);

			if (error)
				assert_fails(error, "bad.data");
			vector_for_each(note, &file.notes)
				assert_true(starts_with(*note, "bad.data "));
			vector_for_each(record, &file.records)
				assert_true(record->event < file.recording.events.count);
		}
	}
}

static void a_malformed_trailer_body_changes_nothing(void **state)
{
	AUTO_LOADED struct loaded_file whole = {};
	uint64_t seed = 13;

	(void)state;
	invent_description(&whole, &seed);
	for (int round = 0; round < 5000; round++) {
		AUTO_LOADED struct loaded_file file = {};
		AUTO_BUFFER struct buffer bytes = {};

		assert_ok(recording_add_event(&file.recording, &(struct perf_event_attr){}, "e"));
		trailer_encode(&bytes, &whole.recording, &whole.contents);
		bytes.size -= TRAILER_FOOT_SIZE;
		mutate(&bytes, TRAILER_HEAD_SIZE, &seed);

		struct cursor body = cursor_over(bytes.data + TRAILER_HEAD_SIZE,
						 bytes.size - TRAILER_HEAD_SIZE, false);

		assert_ok(trailer_decode(&body, &file.recording, &file.contents));
		if (body.overrun)
			assert_false(file.contents.binaries.count || file.recording.counters.count);
	}
}

static void assert_refused(const char *path, const char *message)
{
	AUTO_LOADED struct loaded_file file = {};

	assert_fails(load_perfdata(path, &file), message);
}

static void other_kinds_of_file_are_named(void **state)
{
	(void)state;
	put_file("empty", "");
	put_file("notes", "not a profile\nat all\n");
	put_file("program", "\177ELF\2\1\1");
	put_file("packed", "\037\213\010");
	put_file("noise", "\1\2\3\4");
	put_file("threads/data.0", "");
	assert_refused("missing", "cannot open missing");
	assert_refused("empty", "empty is empty");
	assert_refused("notes", "notes is text");
	assert_refused("program", "program is an ELF binary");
	assert_refused("packed", "packed is a gzip file");
	assert_refused("noise", "noise is not a perf.data file");
	assert_refused(".", ". is a folder");
	assert_refused("threads", "is a folder");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		scratch_test(every_prefix_of_a_file_is_explained),
		scratch_test(every_prefix_of_a_stream_gives_its_whole_records),
		scratch_test(any_damage_to_the_trailer_drops_all_of_it),
		scratch_test(a_moved_trailer_with_new_sections_is_read),
		scratch_test(mutated_files_never_crash),
		cmocka_unit_test(a_malformed_trailer_body_changes_nothing),
		scratch_test(other_kinds_of_file_are_named),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
