#include "testing.h"

#include "query/window.h"

static struct time_range seconds(double from, double to)
{
	return (struct time_range){ (uint64_t)(from * 10 + 0.5) * SLICE_LENGTH,
				    (uint64_t)(to * 10 + 0.5) * SLICE_LENGTH };
}

#define assert_range(window, first, last)                                                          \
	do {                                                                                       \
		assert_int_equal((window).range.from, seconds(first, last).from);                  \
		assert_int_equal((window).range.to, seconds(first, last).to);                      \
	} while (0)

static void follows_the_present_until_it_is_frozen(UNUSED void **state)
{
	struct window window = { .live_length = 5 * SECOND };

	window_follow(&window, seconds(0, 2));
	assert_range(window, 0, 2);
	window_follow(&window, seconds(0, 30));
	assert_range(window, 25, 30);
	window_step(&window, false, seconds(0, 30));
	window_follow(&window, seconds(0, 40));
	assert_range(window, 24, 29);
}

static void stops_at_the_ends_and_keeps_its_length(UNUSED void **state)
{
	struct window window = { .range = seconds(10.5, 12.5) };

	window_step(&window, false, seconds(10, 13));
	assert_range(window, 10, 12);
	window_step(&window, true, seconds(10, 13));
	window_step(&window, true, seconds(10, 13));
	assert_range(window, 11, 13);
}

static void narrows_to_one_slice_and_widens_to_everything(UNUSED void **state)
{
	struct window window = { .range = seconds(10, 15), .is_frozen = true };

	for (int i = 0; i < 10; i++)
		window_resize(&window, false, seconds(0, 90));
	assert_int_equal(time_range_length(window.range), SLICE_LENGTH);
	assert_in_range(window.range.from, 12 * SECOND, 13 * SECOND);
	for (int i = 0; i < 20; i++)
		window_resize(&window, true, seconds(0, 90));
	assert_range(window, 0, 90);
}

static void visits_each_spike_once_in_either_direction(UNUSED void **state)
{
	struct time_range found[] = { seconds(2, 3), seconds(10, 10.4), seconds(27, 28) };
	spike_vector spikes = { found, ARRAY_SIZE(found), 0 };
	struct window window = { .range = seconds(25, 30) };

	for (size_t i = ARRAY_SIZE(found); i--;)
		assert_int_equal(window_jump(&window, &spikes, false, seconds(0, 30)), i);
	assert_int_equal(window_jump(&window, &spikes, false, seconds(0, 30)), SIZE_MAX);
	assert_int_equal(window_jump(&window, &spikes, true, seconds(0, 30)), 1);
	assert_range(window, 10, 10.4);
}

static void is_never_frozen_empty(UNUSED void **state)
{
	struct window marked = { .counts_from_mark = true, .mark = 10 * SECOND }, window;

	window_follow(&marked, seconds(0, 10));
	assert_range(marked, 10, 10);
	window = marked;
	window_freeze(&window, seconds(0, 10.5));
	assert_range(window, 10, 10.5);
	window = marked;
	window_freeze(&window, seconds(0, 10));
	assert_range(window, 9.9, 10);
	window = marked;
	window_step(&window, false, seconds(0, 10));
	assert_range(window, 9, 9.1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(follows_the_present_until_it_is_frozen),
		cmocka_unit_test(stops_at_the_ends_and_keeps_its_length),
		cmocka_unit_test(narrows_to_one_slice_and_widens_to_everything),
		cmocka_unit_test(visits_each_spike_once_in_either_direction),
		cmocka_unit_test(is_never_frozen_empty),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
