#include "query/window.h"

/* In slices. */
static const uint32_t lengths[] = { 1,	 2,    5,    10,   20,	  50,	 100,	 200,	 300,
				    600, 1200, 3000, 6000, 18000, 36000, 216000, 864000, 6048000 };

/* Beyond this length, a long step is half of the window. */
#define LONG_WINDOW (30 * SECOND)

/* A recording ends within its last slice, and the window takes that slice whole. */
static struct time_range in_whole_slices(struct time_range history)
{
	return (struct time_range){ history.from, ROUND_UP(history.to, SLICE_LENGTH) };
}

void window_follow(struct window *window, struct time_range history)
{
	history = in_whole_slices(history);
	if (window->is_frozen)
		return;

	uint64_t from = window->counts_from_mark ? window->mark
						 : saturating_sub(history.to, window->live_length);

	window->range = (struct time_range){ MAX(from, history.from), history.to };
}

void window_place(struct window *window, struct time_range range, struct time_range history)
{
	history = in_whole_slices(history);

	uint64_t length = MIN(time_range_length(range), time_range_length(history));
	uint64_t from = CLAMP(range.from, history.from, history.to - length);

	window->range = (struct time_range){ from - from % SLICE_LENGTH,
					     ROUND_UP(from + length, SLICE_LENGTH) };
	window->is_frozen = true;
}

void window_freeze_on(struct window *window, struct time_range range, struct time_range history)
{
	window->range = time_range_overlap(range, in_whole_slices(history));
	window->range.from = MIN(window->range.from, window->range.to);
	window->is_frozen = true;
}

uint64_t window_length(const struct window *window)
{
	return MAX(time_range_length(window->range), SLICE_LENGTH);
}

void window_freeze(struct window *window, struct time_range history)
{
	if (!time_range_length(window->range)) {
		window_follow(window, history);
		window->range.to = window->range.from + window_length(window);
		window_place(window, window->range, history);
	}
	window->is_frozen = true;
}

void window_step(struct window *window, bool forward, struct time_range history)
{
	uint64_t length = window_length(window), all = time_range_length(history);
	uint64_t step = window->takes_long_steps && length > LONG_WINDOW
				? ROUND_UP(length / 2, SECOND)
				: SECOND;
	uint64_t from =
		forward ? window->range.from + step : saturating_sub(window->range.from, step);

	/*
	 * A window on everything has nowhere to go, so it narrows to the end that it would move
	 * from.
	 */
	if (length >= all) {
		length = all > 10 * SECOND ? 5 * SECOND : SECOND;
		from = forward ? history.from : history.to;
	}
	window_place(window, (struct time_range){ from, from + length }, history);
}

static uint64_t next_length(uint64_t length, bool wider)
{
	size_t shorter = PARTITION_POINT(i, ARRAY_SIZE(lengths),
					 lengths[i] * SLICE_LENGTH < saturating_add(length, wider));

	if (!wider)
		return lengths[shorter ? shorter - 1 : 0] * SLICE_LENGTH;
	return shorter < ARRAY_SIZE(lengths) ? lengths[shorter] * SLICE_LENGTH : WINDOW_ALL;
}

void window_resize(struct window *window, bool wider, struct time_range history)
{
	uint64_t length = time_range_length(window->range),
		 all = time_range_length(in_whole_slices(history));

	if (!window->is_frozen) {
		if (wider && length >= all && !window->counts_from_mark)
			window->live_length = WINDOW_ALL;
		else
			window->live_length = next_length(length, wider);
		window->counts_from_mark = false;
		return;
	}

	uint64_t wanted = MIN(next_length(length, wider), all);
	uint64_t from = saturating_sub(window->range.from + length / 2, wanted / 2);

	from -= from % SLICE_LENGTH;
	window_place(window, (struct time_range){ from, from + wanted }, history);
}

size_t window_jump(struct window *window, const spike_vector *spikes, bool forward,
		   struct time_range history)
{
	struct time_range range = window->range;

	for (size_t tried = 0; tried < spikes->count; tried++) {
		size_t index = forward ? tried : spikes->count - 1 - tried;
		struct time_range spike = spikes->items[index];
		/* A spike that is only part of the window is still worth going to. */
		bool is_current =
			window->is_frozen && range.from >= spike.from && range.to <= spike.to;

		if (!is_current && (forward ? spike.to > range.from : spike.from < range.to)) {
			window_place(window, spike, history);
			return index;
		}
	}
	return SIZE_MAX;
}
