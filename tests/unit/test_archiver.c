/* Whatever the recorder of an archive writes, a reader takes whole. */
#include "testing.h"

#include "archive/archiver.h"
#include "archive/loader.h"
#include "record/wall_clock.h"
#include "synthetic.h"

#define PID 100

/* Returns the number of segments. */
static size_t archive_and_read_again(struct synthetic *synthetic)
{
	AUTO(text_vector_free) text_vector notes = {};
	AUTO(archive_deinit) struct archive archive = {};
	struct session *session = synthetic->session, *loaded;
	struct archiver *archiver;
	struct folder folder;

#ifndef HAVE_ZSTD
	need(false, "zstd");
#endif
	synthetic->time += SLICE_LENGTH;
	synthetic_seal(synthetic);
	recording_note_wall_clock(&session->recording, SYNTHETIC_ORIGIN, 1800000000 * SECOND);
	assert_ok(folder_open(&folder, "days", (struct archive_limits){}, &notes));
	assert_ok(archiver_new(session, &folder, &archiver));
	assert_ok(archiver_finish(archiver, &notes));
	assert_int_equal(archiver_tally(archiver)->archived, session->samples);
	archiver_free(archiver);
	assert_ok(archive_open(&archive, "days", &notes));
	assert_ok(session_open_archive(&synthetic->workspace, &archive,
				       (struct time_range[LOADED_RANGES]){ ALL_TIME },
				       &(struct session_options){}, &loaded));
	assert_int_equal(notes.count + loaded->notes.count, 0);
	assert_int_equal(loaded->samples, session->samples);
	return archive.segments.count;
}

/* One stack over and over packs into almost nothing, so only its unpacked size ends a segment. */
static void deep_stacks_end_a_segment(void **state)
{
	struct synthetic *synthetic = *state;
	uint64_t addresses[SYNTHETIC_MAX_DEPTH];

	synthetic_process(synthetic, PID, "deep", 1);
	for (size_t i = 0; i < ARRAY_SIZE(addresses); i++)
		addresses[i] = slot_address(0) + 16;
	for (int i = 0; i < 140000; i++, synthetic->time += MILLISECOND / 10)
		synthetic_sample(synthetic, PID, PID, 1, addresses, ARRAY_SIZE(addresses));
	assert_int_equal(archive_and_read_again(synthetic), 2);
}

static void a_long_stall_is_spread_over_segments(void **state)
{
	struct synthetic *synthetic = *state;
	uint64_t address = slot_address(0);

	synthetic_process(synthetic, PID, "rare", 1);
	synthetic_sample(synthetic, PID, PID, 1, &address, 1);
	synthetic->time += HOUR;
	synthetic_sample(synthetic, PID, PID, 1, &address, 1);
	assert_int_equal(archive_and_read_again(synthetic), 12);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		synthetic_test(deep_stacks_end_a_segment),
		synthetic_test(a_long_stall_is_spread_over_segments),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
