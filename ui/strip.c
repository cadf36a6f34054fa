#include "ui/strip.h"

#include "query/memory.h"

/* A column shows its busiest part, so that a short spike survives in a long history. */
#define MAX_PARTS 16
#define SHORTEST_PART 5 /* steps */

struct strip {
	struct canvas *canvas;
	const struct scope *scope;
	const struct timeline *timeline;
	const struct profile *profile;
};

/* One column at each side is kept for the brackets. */
static int strip_width(void)
{
	return MAX(COLS - 2, 1);
}

static double slices_per_column(const struct timeline *timeline)
{
	uint64_t slices = ROUND_UP(time_range_length(timeline->range), SLICE_LENGTH) / SLICE_LENGTH;

	return (double)slices / strip_width();
}

static struct time_range time_at(const struct timeline *timeline, int x)
{
	int column = CLAMP(x - 1, 0, strip_width() - 1);
	uint64_t first = (uint64_t)(column * slices_per_column(timeline) + 1e-6),
		 last = (uint64_t)((column + 1) * slices_per_column(timeline) + 1e-6);

	return (struct time_range){ timeline->range.from + first * SLICE_LENGTH,
				    timeline->range.from + MAX(last, first + 1) * SLICE_LENGTH };
}

/* Period per nanosecond, or -1 where the history has a gap. */
static double level_at(const struct strip *strip, int x)
{
	struct time_range range = time_at(strip->timeline, x);
	uint64_t slices = time_range_length(range) / SLICE_LENGTH;
	uint64_t parts =
		CLAMP(time_range_length(range) / (SHORTEST_PART * timeline_step(strip->timeline)),
		      1, MAX_PARTS);
	double highest = 0;

	if (!scope_coverage(strip->scope, range))
		return -1;
	for (uint64_t i = 0; i < parts; i++) {
		struct time_range part = { range.from + slices * i / parts * SLICE_LENGTH,
					   range.from + slices * (i + 1) / parts * SLICE_LENGTH };
		double level = (double)timeline_sum(strip->timeline, part) /
			       (double)time_range_length(part);

		highest = MAX(highest, level);
	}
	return highest;
}

static bool column_is_in(const struct strip *strip, int x, struct time_range range)
{
	return x >= 1 && x <= strip_width() &&
	       time_range_length(time_range_overlap(time_at(strip->timeline, x), range));
}

static void draw_bars(const struct strip *strip, double top)
{
	struct pen pen = canvas_pen(strip->canvas, Y_STRIP);
	struct time_range window = strip->scope->window.range;

	for (int x = 0; x < COLS; x++) {
		double level = x >= 1 && x <= strip_width() ? level_at(strip, x) : -1;
		bool is_in_baseline = scope_has_baseline(strip->scope) &&
				      column_is_in(strip, x, strip->scope->baseline);
		bool is_in_window = column_is_in(strip, x, window);

		if (is_in_window && level >= 0)
			pen_bar(&pen, strip->scope->window.is_frozen ? STYLE_WARNING : STYLE_WARM,
				level / top);
		else if (!is_in_window &&
			 (column_is_in(strip, x + 1, window) || column_is_in(strip, x - 1, window)))
			pen_write(&pen, STYLE_BOLD, column_is_in(strip, x + 1, window) ? "[" : "]");
		else if (level < 0)
			pen_write(&pen, STYLE_PLAIN, " ");
		else
			pen_bar(&pen, is_in_baseline ? STYLE_COLD : STYLE_DIM, level / top);
	}
}

static void draw_labels(const struct strip *strip, double peak_cpus)
{
	struct pen pen = canvas_pen(strip->canvas, Y_STRIP_LABELS);
	struct time_range range = strip->timeline->range;
	struct label end = scope_is_sampling(strip->scope)
				   ? format_label("now")
				   : scope_time_label(strip->scope, range.to, false);
	AUTO_BUFFER struct buffer middle = {};

	buffer_printf(&middle, "%s of history",
		      format_duration(scope_coverage(strip->scope, range)).text);
	if (scope_strip(strip->scope) == STRIP_OF_MEMORY)
		buffer_printf(&middle, ", memory up to %s",
			      format_size(timeline_peak(strip->timeline) * KIB).text);
	else if (peak_cpus > 0)
		buffer_printf(&middle, ", peak %.2f %s", peak_cpus,
			      strip->timeline->is_of_waits ? "threads" : "CPUs");
	if (scope_has_baseline(strip->scope))
		buffer_printf(
			&middle, ", baseline %s",
			scope_time_label(strip->scope, strip->scope->baseline.from, false).text);
	else if (strip->profile->is_counted && !strip->scope->is_loading)
		buffer_printf(&middle, ", %s samples in view",
			      format_count(strip->profile->samples).text);
	pen_printf(&pen, STYLE_DIM, " %s  ",
		   scope_time_label(strip->scope, range.from, false).text);
	pen_fill(&pen, STYLE_PLAIN, (COLS - (int)middle.size) / 2);
	if ((int)(middle.size + strlen(end.text)) + 2 <= pen_room(&pen))
		pen_write(&pen, STYLE_DIM, buffer_text(&middle));
	pen_cell(&pen, STYLE_DIM, pen_room(&pen) - 1, ALIGN_RIGHT, end.text);
}

static double time_per_period(const struct strip *strip)
{
	if (strip->timeline->step)
		return 1;
	if (scope_strip(strip->scope) == STRIP_OF_VIEW)
		return strip->profile->usage.time_per_period;
	return scope_strip(strip->scope) == STRIP_OF_WAITS ||
	       (scope_strip(strip->scope) == STRIP_OF_CPU &&
		strip->scope->events.items->event->unit == UNIT_CPU_NANOSECONDS);
}

void strip_cycle(struct scope *scope, struct message *message)
{
	static const char *const names[] = { "", "CPU time", "waits", "resident memory" };
	enum strip_content of_view = event_has_waits(scope_event(scope)) && !scope_seeks(scope)
					     ? STRIP_OF_WAITS
					     : STRIP_OF_CPU;
	enum strip_content next = (scope_strip(scope) ?: of_view) % STRIP_OF_MEMORY + 1;

	if (next == STRIP_OF_WAITS && !scope_has_unit(scope, UNIT_WAIT_NANOSECONDS))
		next++;
	scope->strip =
		next == of_view && !event_has_bytes(scope_event(scope)) ? STRIP_OF_VIEW : next;
	tell(message, STYLE_PLAIN, "the strip shows %s", names[next]);
}

struct error *strip_count(struct timeline *timeline, const struct scope *scope, bool has_changed)
{
	const struct workspace *workspace = scope->workspace;
	struct query query = { workspace->sessions.items, workspace->sessions.count,
			       scope->events.items[0],
			       .filter = filter_before_blame(&scope->filter) };

	if (has_changed || scope_seeks(scope))
		timeline_deinit(timeline);
	vector_for_each(choice, &scope->events)
		if (scope_strip(scope) == STRIP_OF_WAITS &&
		    choice->event->unit == UNIT_WAIT_NANOSECONDS)
			query.event = *choice;
	if (scope_strip(scope) == STRIP_OF_VIEW)
		return NULL;
	TRY(scope_strip(scope) == STRIP_OF_MEMORY ? memory_timeline(timeline, &query)
						  : timeline_update(timeline, &query));
	/* Beyond the window, only the CPU time of the source's overview is known. */
	if (scope_seeks(scope))
		timeline->range = scope->window.range;
	return NULL;
}

void draw_strip(struct canvas *canvas, const struct scope *scope, const struct profile *profile,
		const struct timeline *timeline)
{
	const struct strip *strip = &(struct strip){ canvas, scope, timeline, profile };
	/*
	 * Below this many CPUs, the bars are not stretched, or idle noise would look like spikes.
	 */
	const double least_top = 0.5;
	double scale = time_per_period(strip), peak = 0;

	if (!time_range_length(strip->timeline->range))
		return;
	for (int x = 1; x <= strip_width(); x++) {
		double level = level_at(strip, x);

		peak = MAX(peak, level);
	}
	draw_bars(strip, scale > 0 ? MAX(peak, least_top / scale) : peak > 0 ? peak : 1);
	draw_labels(strip, (double)timeline_peak(strip->timeline) /
				   (double)timeline_step(strip->timeline) * scale);
}

void strip_select(struct scope *scope, const struct timeline *timeline, int from, int to)
{
	struct time_range range = { time_at(timeline, MIN(from, to)).from,
				    time_at(timeline, MAX(from, to)).to };
	uint64_t length = window_length(&scope->window);

	if (from == to && length < time_range_length(timeline->range)) {
		range.from = saturating_sub(range.from, length / 2 / SLICE_LENGTH * SLICE_LENGTH);
		range.to = range.from + length;
	}
	window_place(&scope->window, range, scope_history(scope));
}
