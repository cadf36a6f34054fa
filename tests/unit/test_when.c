#include "testing.h"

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
	assert_fails(parse("03:00", 12, &range), "is not FROM,TO");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(takes_times_as_people_type_them),
		cmocka_unit_test(refuses_what_is_ambiguous_or_absent),
	};

	setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3", true);
	tzset();
	return cmocka_run_group_tests(tests, NULL, NULL);
}
