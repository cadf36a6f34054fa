/* The Counters view: each counter's total and rate in the window, and its split by CPU. */
#include "ui/app.h"

#define IPC_ITEM UINT32_MAX
#define FEW_CPUS 4
#define NAME_WIDTH 26
#define TOTAL_WIDTH 18
#define RATE_WIDTH 13

/* A line's item is its counter, and its kind the CPU. */
static const char *name_of(const struct app *app, uint32_t item)
{
	return item == IPC_ITEM ? "IPC" : app->counters.recording->counters.items[item].name;
}

static struct error *add_counter(struct app *app, uint32_t item)
{
	const struct recording *recording = app->counters.recording;
	struct line line = { .identity = hash_mix(1, pair_key(item, ALL_CPUS)),
			     .item = item,
			     .kind = ALL_CPUS,
			     .can_unfold = true };

	if (!strcasestr(name_of(app, item), app->text_filter))
		return NULL;
	TRY(view_add(app->view, &line,
		     recording->cpus_available <= FEW_CPUS || app->view->folding == UNFOLD_ALL));
	for (uint32_t cpu = 0; line.is_unfolded && cpu < recording->cpus_available; cpu++)
		if (counter_saw_cpu(&app->counters, cpu))
			TRY(view_add(app->view,
				     &(struct line){ .identity = hash_mix(1, pair_key(item, cpu)),
						     .item = item,
						     .kind = cpu,
						     .depth = 1 },
				     false));
	return NULL;
}

static struct error *list(struct app *app)
{
	const struct recording *recording = &first_session(app)->recording;

	counter_totals_deinit(&app->counters);
	TRY(counter_totals_init(&app->counters, first_session(app), app->window.range));
	if (!app->counters.duration)
		return NULL;
	for (uint32_t counter = 0; counter < recording->counters.count; counter++)
		if (!counter_is_repeat(recording, counter))
			TRY(add_counter(app, counter));
	return counter_ipc(&app->counters, ALL_CPUS) > 0 ? add_counter(app, IPC_ITEM) : NULL;
}

static void draw_heading(struct app *app, struct pen *pen)
{
	pen_cell(pen, STYLE_HEADING, NAME_WIDTH, ALIGN_LEFT, "   Counter");
	pen_cell(pen, STYLE_HEADING, TOTAL_WIDTH, ALIGN_RIGHT, "Total");
	pen_cell(pen, STYLE_HEADING, RATE_WIDTH, ALIGN_RIGHT, "Rate");
	/* Counters are not samples: no zoom or filter can narrow them. */
	pen_printf(pen, STYLE_HEADING, "  %s, %s",
		   app->monitor->workspace.sessions.count > 1 ? "first file" : "whole target",
		   format_duration(app->counters.duration).text);
}

static void draw_line(struct app *app, const struct line *line, struct pen *pen)
{
	struct counter_text text =
		line->item == IPC_ITEM
			? (struct counter_text){ .total = format_label(
							 "%.2f",
							 counter_ipc(&app->counters, line->kind)) }
			: counter_text(&app->counters, line->item, line->kind);
	enum style style = line->depth ? STYLE_PLAIN : STYLE_BOLD;

	pen_write(pen, STYLE_PLAIN, " ");
	view_draw_branch(line, pen);
	pen_cell(pen, style, NAME_WIDTH - pen->x, ALIGN_LEFT,
		 line->depth ? format_label("CPU %u", line->kind).text : name_of(app, line->item));
	pen_cell(pen, style, TOTAL_WIDTH, ALIGN_RIGHT, text.total.text);
	pen_cell(pen, STYLE_PLAIN, RATE_WIDTH, ALIGN_RIGHT, text.rate.text);
	pen_printf(pen, STYLE_WARNING, "  %s", text.remark.text);
}

static void describe(struct app *app, const struct line *line, struct buffer *text)
{
	buffer_puts(text, line->depth ? "" : name_of(app, line->item));
}

static const struct binding bindings[] = {
	{ { KEY_RETURN }, view_open, "Enter", "show or hide the split by CPU", NO_BAR },
	{},
};

const struct view_type counters_view = {
	.name = "Counters",
	.bindings = bindings,

	.list = list,
	.draw_heading = draw_heading,
	.draw_line = draw_line,
	.describe = describe,
};
