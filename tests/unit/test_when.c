#include "testing.h"

#include "base/units.h"
#include "base/when.h"

/* 2026-10-24 00:00 in central Europe, where 02:00 to 03:00 comes twice in the next night. */
#define START (UINT64_C(1792792800) * SECOND)

static struct error *parse(const char *text, uint64_t hours, struct time_range *range)
{
	return parse_clock_range(text, (struct time_range){ START, START + hours * HOUR },
				 START + 30 * HOUR, range);
}

static void assert_hours(const char *text, uint64_t hours, double from, double to)
{
	struct time_range range;

	assert_ok(parse(text, hours, &range));
	assert_int_equal(range.from, (uint64_t)(from * HOUR));
	assert_int_equal(MIN(range.to, hours * HOUR), (uint64_t)(to * HOUR));
}

static void takes_times_as_people_type_them(UNUSED void **state)
{
	assert_hours("03:00,03:30", 12, 3, 3.5);
	assert_hours(" 3:00:00 , 4:00 ", 12, 3, 4);
	assert_hours("03:00,", 12, 3, 12);
	assert_hours(",03:00", 12, 0, 3);
	assert_hours("-30m", 12, 11.5, 12);
	assert_hours("-2h,-1h", 12, 10, 11);
	assert_hours("Yesterday 03:00,04:00", 40, 3, 4);
	assert_hours("today,now", 40, 24, 40);
	assert_hours("2026-10-24T01:00:00Z,2026-10-24 07:30+05:30", 40, 3, 4);
	assert_hours("2026-10-24 23:00,01:00", 26, 23, 25);
	assert_hours("2026-10-24T01:00Z,01:30", 40, 3, 3.5);
	assert_hours("01:00,01:30 UTC", 12, 3, 3.5);
}

static void refuses_what_is_ambiguous_or_absent(UNUSED void **state)
{
	struct time_range range;

	assert_fails(parse("05:00,06:00", 40, &range), "fits more than once");
	assert_fails(parse("2026-10-25 02:10,02:20", 40, &range), "fits more than once");
	assert_hours("2026-10-25 02:00+01:00,", 40, 27, 40);
	assert_fails(parse("13:00,14:00", 12, &range),
		     "from 2026-10-24 00:00:00 to 2026-10-24 12:00:00");
	assert_fails(parse("25:00,", 12, &range), "is not a time");
	assert_fails(parse("2026-02-30 03:00,", 12, &range), "no day of the calendar");
	assert_fails(parse("03:00", 12, &range), "is not FROM,TO");
}

/* The test's own clock: what a zone shows at each minute of five days around one of its changes. */
enum { DAY_MINUTES = 24 * 60, MINUTES = 5 * DAY_MINUTES };

struct zone {
	const char *rules;
	time_t change;
};

static const struct zone zones[] = {
	{ "UTC0", 1792890000 },
	{ "IST-5:30", 1792890000 },
	{ "CET-1CEST,M3.5.0,M10.5.0/3", 1774746000 },
	{ "CET-1CEST,M3.5.0,M10.5.0/3", 1792890000 },
	{ "EST5EDT,M3.2.0,M11.1.0", 1772953200 },
	{ "EST5EDT,M3.2.0,M11.1.0", 1793512800 },
	/* Lord Howe Island changes by half an hour, and Chile at midnight. */
	{ "<+1030>-10:30<+11>-11,M10.1.0,M4.1.0", 1775314800 },
	{ "<+1030>-10:30<+11>-11,M10.1.0,M4.1.0", 1791041400 },
	{ "<-04>4<-03>,M9.1.6/24,M4.1.6/24", 1775358000 },
	{ "<-04>4<-03>,M9.1.6/24,M4.1.6/24", 1788667200 },
};

struct clock_face {
	time_t start;
	struct tm minutes[MINUTES];
};

static uint64_t time_of(const struct clock_face *face, int minute)
{
	return (face->start + 60 * (uint64_t)minute) * SECOND;
}

static bool shows_same_time(const struct tm *one, const struct tm *other)
{
	return one->tm_hour == other->tm_hour && one->tm_min == other->tm_min;
}

/* The ways to type a start, and an end, as strftime() formats. */
static const struct way {
	const char *from, *to;
} ways[] = { { "%R", "%R" },	  { "%F %R", "%R" },	    { "%F %T", "%F %T" },
	     { "%FT%R%z", "%R" }, { "%FT%R%z", "%FT%R%z" }, { "%R%z", "%R%z" } };

/* Whether @minute fits what @format made of the minute @typed. */
static bool fits(const struct clock_face *face, const char *format, int minute, int typed)
{
	const struct tm *one = &face->minutes[minute], *other = &face->minutes[typed];

	if (strstr(format, "%z"))
		return strstr(format, "%F") ? minute == typed : (minute - typed) % DAY_MINUTES == 0;
	return shows_same_time(one, other) &&
	       (!strstr(format, "%F") || one->tm_yday == other->tm_yday);
}

struct minute_range {
	int from, to;
};

/* Tries every minute as the start, with the next minute that fits as its end. */
static int count_readings(const struct clock_face *face, struct way way, struct minute_range typed,
			  struct minute_range there, struct minute_range *reading)
{
	int count = 0;

	for (int from = 0; from < there.to; from++) {
		int to = from + 1;

		if (!fits(face, way.from, from, typed.from))
			continue;
		while (to < MINUTES && !fits(face, way.to, to, typed.to))
			to++;
		if (to == MINUTES || to <= there.from)
			continue;
		*reading = (struct minute_range){ from, to };
		count++;
	}
	return count;
}

static void try_random_range(const struct clock_face *face, uint64_t *seed)
{
	struct way way = ways[random_below(seed, ARRAY_SIZE(ways))];
	struct minute_range typed = { .from = MINUTES / 2 - 180 + (int)random_below(seed, 300) };
	struct minute_range reading = {};

	typed.to = typed.from + 1 + (int)random_below(seed, 180);

	struct minute_range there = { typed.from - (int)random_below(seed, 900),
				      typed.to + (int)random_below(seed, 900) };
	struct tm end = face->minutes[typed.to];
	char from[32], to[32];

	/* An end without a zone is in that of the start. */
	if (strstr(way.from, "%z") && !strstr(way.to, "%z")) {
		time_t shown = face->start + 60L * typed.to + face->minutes[typed.from].tm_gmtoff;

		gmtime_r(&shown, &end);
	}
	strftime(from, sizeof(from), way.from, &face->minutes[typed.from]);
	strftime(to, sizeof(to), way.to, &end);
	if (strstr(way.from, "%z") && !strstr(way.to, "%z"))
		way.to = "%R%z";

	struct sentence text = format_sentence("%s,%s", from, to);
	struct time_range times = { time_of(face, there.from), time_of(face, there.to) }, range;
	struct error *error = parse_clock_range(text.text, times, times.to, &range);

	if (count_readings(face, way, typed, there, &reading) > 1) {
		assert_fails(error, "fits more than once");
		return;
	}
	assert_ok(error);
	if (times.from + range.from != time_of(face, reading.from) ||
	    times.from + range.to != time_of(face, reading.to))
		fail_msg("%s in %s is misread", text.text, getenv("TZ"));
}

static void any_range_near_a_change_of_the_clocks_is_right_or_refused(UNUSED void **state)
{
	AUTO_FREE struct clock_face *face = malloc(sizeof(*face));
	uint64_t seed = 1;

	assert_non_null(face);
	for (size_t i = 0; i < ARRAY_SIZE(zones); i++) {
		setenv("TZ", zones[i].rules, true);
		tzset();
		face->start = zones[i].change - 60L * MINUTES / 2;
		for (int minute = 0; minute < MINUTES; minute++)
			localtime_r(&(time_t){ face->start + 60L * minute },
				    &face->minutes[minute]);
		assert_int_equal(face->minutes[MINUTES / 2 - 1].tm_gmtoff !=
					 face->minutes[MINUTES / 2].tm_gmtoff,
				 strchr(zones[i].rules, ',') != NULL);
		for (int round = 0; round < 300; round++)
			try_random_range(face, &seed);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(takes_times_as_people_type_them),
		cmocka_unit_test(refuses_what_is_ambiguous_or_absent),
		cmocka_unit_test(any_range_near_a_change_of_the_clocks_is_right_or_refused),
	};

	setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3", true);
	tzset();
	return cmocka_run_group_tests(tests, NULL, NULL);
}
