/* What an archive keeps, under clocks that the tests set. */
#include <fcntl.h>

#include "testing.h"

#include "archive/retention.h"
#include "base/directory.h"

#define START (1800000000 * SECOND)
#define NO_LIMITS ((struct archive_limits){})

/* One run of a recorder, in the current directory. */
struct run {
	struct retention retention;
	text_vector notes;
	struct segment_head head;
	int folder;
};

static void run_deinit(struct run *run)
{
	retention_deinit(&run->retention);
	text_vector_free(&run->notes);
	close_fd(&run->folder);
}

#define AUTO_RUN AUTO(run_deinit)

static struct run start_run(uint64_t wall, struct archive_limits given)
{
	struct run run = { .head = { 1, wall, SECOND }, .folder = open(".", O_DIRECTORY) };

	assert_ok(retention_load(&run.retention, run.folder, "days", given, wall, &run.notes));
	return run;
}

static void put_segment(struct segment_head head, off_t size)
{
	struct path name = segment_name(head);
	struct timespec end = { (time_t)((head.wall + HOUR) / SECOND) - 1, SECOND - 1 };

	put_file(name.text, SEGMENT_MAGIC);
	assert_int_equal(truncate(name.text, size), 0);
	assert_int_equal(utimensat(AT_FDCWD, name.text, (struct timespec[]){ end, end }, 0), 0);
}

/* Each hour is one segment. */
static void record_hours(struct run *run, unsigned hours)
{
	while (hours--) {
		assert_ok(retention_apply(&run->retention, run->folder, "days", run->head));
		put_segment(run->head, 100 * KIB);
		run->head.wall += HOUR;
		run->head.clock += HOUR;
	}
}

static void record_run(uint64_t wall, struct archive_limits given, unsigned hours)
{
	AUTO_RUN struct run run = start_run(wall, given);

	record_hours(&run, hours);
}

static size_t count_segments(void)
{
	AUTO(text_vector_free) text_vector names = {};
	size_t count = 0;

	assert_ok(list_directory(".", &names));
	vector_for_each(name, &names)
		count += is_segment_name(*name);
	return count;
}

static void assert_note(const struct run *run, const char *text)
{
	assert_int_equal(run->notes.count, 1);
	if (!strstr(run->notes.items[0], text))
		fail_msg("'%s' is not in '%s'", text, run->notes.items[0]);
}

static void an_age_needs_a_unit(UNUSED void **state)
{
	uint64_t retain;

	assert_fails(parse_retain("7", &retain), "needs a unit");
	assert_fails(parse_retain("3M", &retain), "minutes or months");
	assert_fails(parse_retain("0d", &retain), "less than a second");
	assert_ok(parse_retain("90d", &retain));
	assert_int_equal(retain, 90 * DAY);
}

static void the_limits_outlast_the_run_that_gave_them(UNUSED void **state)
{
	record_run(START, (struct archive_limits){ .retain = 9 * DAY }, 8 * 24);

	AUTO_RUN struct run run = start_run(START + 8 * DAY, NO_LIMITS);

	record_hours(&run, 1);
	assert_int_equal(run.notes.count, 0);
	assert_int_equal(count_segments(), 8 * 24 + 1);
	record_hours(&run, 2 * 24);
	assert_int_equal(count_segments(), 9 * 24 + 1);
}

static void an_archive_without_limits_gets_some_that_keep_it(UNUSED void **state)
{
	for (uint64_t day = 0; day < 90; day++)
		put_segment((struct segment_head){ .wall = START + day * DAY }, 100 * MIB);

	AUTO_RUN struct run run = start_run(START + 90 * DAY, NO_LIMITS);

	assert_note(&run, "now keeps 90d and 11.0 GB");
	record_hours(&run, 1);
	assert_int_equal(count_segments(), 91);
}

static void a_lower_limit_says_what_it_removes(UNUSED void **state)
{
	record_run(START, NO_LIMITS, 30);

	AUTO_RUN struct run run =
		start_run(START + 30 * HOUR, (struct archive_limits){ .retain = 39 * HOUR / 2 });

	assert_note(&run,
		    "removes 10 segments (1000.0 KB), from 2027-01-15 08:00 to 2027-01-15 17:59");
	assert_int_equal(count_segments(), 30);
	record_hours(&run, 1);
	assert_int_equal(count_segments(), 21);
}

static void the_size_is_kept_with_room_for_the_next_segment(UNUSED void **state)
{
	record_run(START, (struct archive_limits){ .max_size = MIB }, 30);
	assert_int_equal(count_segments(), 9);
}

static void a_clock_that_jumps_forward_removes_nothing(UNUSED void **state)
{
	const struct archive_limits limits = { .retain = DAY };

	{
		AUTO_RUN struct run run = start_run(START, limits);

		record_hours(&run, 10);
		run.head.wall += 400 * DAY;
		record_hours(&run, 5);
	}
	assert_int_equal(count_segments(), 15);
	record_run(START + 900 * DAY, NO_LIMITS, 5);
	assert_int_equal(count_segments(), 20);
	/* Segments go on ageing all the same, by the time that has been recorded since. */
	record_run(START + 901 * DAY, NO_LIMITS, 10);
	assert_in_range(count_segments(), 25, 26);
}

static void a_clock_that_is_set_right_again_removes_nothing(UNUSED void **state)
{
	AUTO_RUN struct run run = start_run(START, (struct archive_limits){ .retain = DAY });

	record_hours(&run, 5);
	run.head.wall -= 3000 * DAY;
	record_hours(&run, 5);
	run.head.wall += 3000 * DAY;
	record_hours(&run, 5);
	assert_int_equal(count_segments(), 15);
}

static void segments_of_a_clock_that_was_ahead_leave_room_for_the_present(UNUSED void **state)
{
	record_run(START + 100 * DAY, (struct archive_limits){ .max_size = MIB }, 20);
	record_run(START, NO_LIMITS, 20);
	assert_int_equal(count_segments(), 9);
	for (uint64_t hour = 15; hour < 20; hour++) {
		struct segment_head head = { .run = 1, .wall = START + hour * HOUR };

		assert_int_equal(access(segment_name(head).text, F_OK), 0);
	}
}

static void a_damaged_limits_file_is_refused(UNUSED void **state)
{
	AUTO_RUN struct run run = { .folder = open(".", O_DIRECTORY) };

	put_file(LIMITS_FILE, "# by hand\r\nmax-size 5G\r\n\r\n  retain 90\n");
	assert_fails(
		retention_load(&run.retention, run.folder, "days", NO_LIMITS, START, &run.notes),
		"days/ptop-limits: '90' needs a unit");
	assert_int_equal(run.retention.limits.max_size, 5 * GIB);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(an_age_needs_a_unit),
		scratch_test(the_limits_outlast_the_run_that_gave_them),
		scratch_test(an_archive_without_limits_gets_some_that_keep_it),
		scratch_test(a_lower_limit_says_what_it_removes),
		scratch_test(the_size_is_kept_with_room_for_the_next_segment),
		scratch_test(a_clock_that_jumps_forward_removes_nothing),
		scratch_test(a_clock_that_is_set_right_again_removes_nothing),
		scratch_test(segments_of_a_clock_that_was_ahead_leave_room_for_the_present),
		scratch_test(a_damaged_limits_file_is_refused),
	};

	setenv("TZ", "UTC", true);
	tzset();
	return cmocka_run_group_tests(tests, NULL, NULL);
}
