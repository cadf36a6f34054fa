/* The strip: the whole history in one line, with the window marked on it. */
#include "ui/app.h"

/* A column shows its busiest part, so that a short spike survives in a long history. */
#define MAX_PARTS 16
#define SHORTEST_PART (5 * SLICE_LENGTH)

struct label time_label(const struct app *app, uint64_t time, bool with_tenths)
{
	const struct session *session = first_session(app);
	uint64_t wall =
		app->monitor->workspace.sessions.count == 1
			? recording_wall_time(&session->recording, session->history.origin + time)
			: 0;

	if (!wall)
		return format_label("%.1fs", to_seconds(time));

	struct label clock = format_wall_time(wall, "%T");

	return with_tenths
		       ? format_label("%s.%u", clock.text, (unsigned)(wall % SECOND / SLICE_LENGTH))
		       : clock;
}

/* One column at each side is kept for the brackets. */
static int strip_width(void)
{
	return MAX(COLS - 2, 1);
}

static double slices_per_column(const struct app *app)
{
	uint64_t slices =
		ROUND_UP(time_range_length(app->timeline.range), SLICE_LENGTH) / SLICE_LENGTH;

	return (double)slices / strip_width();
}

struct time_range strip_time_at(const struct app *app, int x)
{
	int column = CLAMP(x - 1, 0, strip_width() - 1);
	uint64_t first = (uint64_t)(column * slices_per_column(app) + 1e-6),
		 last = (uint64_t)((column + 1) * slices_per_column(app) + 1e-6);

	return (struct time_range){ app->timeline.range.from + first * SLICE_LENGTH,
				    app->timeline.range.from +
					    MAX(last, first + 1) * SLICE_LENGTH };
}

/* Period per nanosecond, or -1 where the history has a gap. */
static double level_at(const struct app *app, int x)
{
	struct time_range range = strip_time_at(app, x);
	uint64_t slices = time_range_length(range) / SLICE_LENGTH;
	uint64_t parts = CLAMP(time_range_length(range) / SHORTEST_PART, 1, MAX_PARTS);
	double highest = 0;

	if (app->monitor->live && !history_slices_in(&app->monitor->live->history, range).count)
		return -1;
	for (uint64_t i = 0; i < parts; i++) {
		struct time_range part = { range.from + slices * i / parts * SLICE_LENGTH,
					   range.from + slices * (i + 1) / parts * SLICE_LENGTH };
		double level = (double)timeline_sum(&app->timeline, part) /
			       (double)time_range_length(part);

		highest = MAX(highest, level);
	}
	return highest;
}

static bool column_is_in(const struct app *app, int x, struct time_range range)
{
	return x >= 1 && x <= strip_width() &&
	       time_range_length(time_range_overlap(strip_time_at(app, x), range));
}

static void draw_bars(struct app *app, double top)
{
	struct pen pen = pen_at(&app->terminal, Y_STRIP);
	struct time_range window = app->window.range;

	for (int x = 0; x < COLS; x++) {
		double level = x >= 1 && x <= strip_width() ? level_at(app, x) : -1;
		bool is_in_baseline =
			app->baseline.is_set && column_is_in(app, x, app->baseline.range);
		bool is_in_window = column_is_in(app, x, window);

		if (is_in_window && level >= 0)
			pen_bar(&pen, app->window.is_frozen ? STYLE_WARNING : STYLE_WARM,
				level / top);
		else if (!is_in_window &&
			 (column_is_in(app, x + 1, window) || column_is_in(app, x - 1, window)))
			pen_write(&pen, STYLE_BOLD, column_is_in(app, x + 1, window) ? "[" : "]");
		else if (level < 0)
			pen_write(&pen, STYLE_PLAIN, " ");
		else
			pen_bar(&pen, is_in_baseline ? STYLE_COLD : STYLE_DIM, level / top);
	}
}

static void draw_labels(struct app *app, double peak_cpus)
{
	struct pen pen = pen_at(&app->terminal, Y_STRIP_LABELS);
	struct time_range range = app->timeline.range;
	struct label end =
		is_sampling(app) ? format_label("now") : time_label(app, range.to, false);
	AUTO_BUFFER struct buffer middle = {};

	buffer_printf(&middle, "%s of history", format_duration(app_coverage(app, range)).text);
	if (peak_cpus > 0)
		buffer_printf(&middle, ", peak %.2f CPUs", peak_cpus);
	if (app->baseline.is_set)
		buffer_printf(&middle, ", baseline %s",
			      time_label(app, app->baseline.range.from, false).text);
	else if (app->profile.is_counted)
		buffer_printf(&middle, ", %s samples in view",
			      format_count(app->profile.samples).text);
	pen_printf(&pen, STYLE_DIM, " %s  ", time_label(app, range.from, false).text);
	pen_fill(&pen, STYLE_PLAIN, (COLS - (int)middle.size) / 2);
	if ((int)(middle.size + strlen(end.text)) + 2 <= pen_room(&pen))
		pen_write(&pen, STYLE_DIM, buffer_text(&middle));
	pen_cell(&pen, STYLE_DIM, pen_room(&pen) - 1, ALIGN_RIGHT, end.text);
}

void draw_strip(struct app *app)
{
	/* Below this many CPUs, the bars are not stretched, or idle noise would look like spikes.
	 */
	const double least_top = 0.5;
	double scale = app->profile.usage.time_per_period, peak = 0;

	if (!time_range_length(app->timeline.range))
		return;
	for (int x = 1; x <= strip_width(); x++) {
		double level = level_at(app, x);

		peak = MAX(peak, level);
	}
	draw_bars(app, scale > 0 ? MAX(peak, least_top / scale) : peak > 0 ? peak : 1);
	draw_labels(app, (double)timeline_peak(&app->timeline) / SLICE_LENGTH * scale);
}
