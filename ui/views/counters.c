#include "ui/views/counters.h"

#include "query/counters.h"
#include "query/memory.h"
#include "ui/columns.h"

#define IPC_ITEM UINT32_MAX
#define MEMORY_ITEM (UINT32_MAX - 1)
#define FEW_CPUS 4
#define NAME_WIDTH 26
#define TOTAL_WIDTH 18
#define RATE_WIDTH 13

struct counters_view {
	struct view view;
	struct counter_totals totals;
	struct memory_use memory;
};

static struct counters_view *counters_of(const struct view *view)
{
	return CONTAINER_OF(view, struct counters_view, view);
}

/* A line's item is its counter, and its kind the CPU. */
static const char *name_of(const struct view *view, uint32_t item)
{
	if (item == MEMORY_ITEM)
		return "resident memory";
	return item == IPC_ITEM ? "IPC"
				: counters_of(view)->totals.recording->counters.items[item].name;
}

static struct error *add_counter(struct view *view, uint32_t item)
{
	const struct recording *recording = counters_of(view)->totals.recording;
	struct line line = { .identity = hash_mix(1, pair_key(item, ALL_CPUS)),
			     .item = item,
			     .kind = ALL_CPUS,
			     .can_unfold = item != MEMORY_ITEM };

	if (!strcasestr(name_of(view, item), view->scope->text_filter))
		return NULL;
	TRY(view_add(view, &line,
		     recording->cpus_available <= FEW_CPUS || view->folding == UNFOLD_ALL));
	for (uint32_t cpu = 0; line.is_unfolded && cpu < recording->cpus_available; cpu++)
		if (counter_saw_cpu(&counters_of(view)->totals, cpu))
			TRY(view_add(view,
				     &(struct line){ .identity = hash_mix(1, pair_key(item, cpu)),
						     .item = item,
						     .kind = cpu,
						     .depth = 1 },
				     false));
	return NULL;
}

static struct error *add_memory(struct view *view)
{
	static const struct filter everything;
	AUTO(table_deinit) struct table processes = NO_MEMORY_USES;

	TRY(memory_by_process(&processes, &(struct query){ view->scope->workspace->sessions.items,
							   1, .range = view->answer->range,
							   .filter = &everything }));
	counters_of(view)->memory = memory_of_all(&processes);
	return counters_of(view)->memory.after ? add_counter(view, MEMORY_ITEM) : NULL;
}

static struct error *list(struct view *view)
{
	const struct recording *recording = &scope_session(view->scope)->recording;

	counter_totals_deinit(&counters_of(view)->totals);
	TRY(counter_totals_init(&counters_of(view)->totals, scope_session(view->scope),
				view->answer->range));
	if (!counters_of(view)->totals.duration)
		return NULL;
	for (uint32_t counter = 0; counter < recording->counters.count; counter++)
		if (!counter_is_repeat(recording, counter))
			TRY(add_counter(view, counter));
	if (counter_ipc(&counters_of(view)->totals, ALL_CPUS) > 0)
		TRY(add_counter(view, IPC_ITEM));
	return add_memory(view);
}

static void draw_heading(struct view *view, struct pen *pen)
{
	pen_cell(pen, STYLE_HEADING, NAME_WIDTH, ALIGN_LEFT, "   Counter");
	pen_cell(pen, STYLE_HEADING, TOTAL_WIDTH, ALIGN_RIGHT, "Total");
	pen_cell(pen, STYLE_HEADING, RATE_WIDTH, ALIGN_RIGHT, "Rate");
	/* Counters are not samples: no zoom or filter can narrow them. */
	pen_printf(pen, STYLE_HEADING, "  %s, %s",
		   scope_has_several_files(view->scope) ? "first file" : "whole target",
		   format_duration(counters_of(view)->totals.duration).text);
}

static struct counter_text text_of(const struct view *view, const struct line *line)
{
	const struct counter_totals *totals = &counters_of(view)->totals;
	struct memory_use memory = counters_of(view)->memory;
	double change =
		(double)(MAX(memory.after, memory.before) - MIN(memory.after, memory.before));

	if (line->item == IPC_ITEM)
		return (struct counter_text){ .total = format_label(
						      "%.2f", counter_ipc(totals, line->kind)) };
	if (line->item != MEMORY_ITEM)
		return counter_text(totals, line->item, line->kind);
	return (struct counter_text){
		.total = format_size(memory.after),
		.rate = format_label(
			"%c%s/s", memory.after < memory.before ? '-' : '+',
			format_size((uint64_t)(change / to_seconds(totals->duration))).text)
	};
}

static void draw_line(struct view *view, const struct line *line, struct pen *pen)
{
	struct counter_text text = text_of(view, line);
	enum style style = line->depth ? STYLE_PLAIN : STYLE_BOLD;

	pen_write(pen, STYLE_PLAIN, " ");
	view_draw_branch(line, pen);
	pen_cell(pen, style, NAME_WIDTH - pen->x, ALIGN_LEFT,
		 line->depth ? format_label("CPU %u", line->kind).text : name_of(view, line->item));
	pen_cell(pen, style, TOTAL_WIDTH, ALIGN_RIGHT, text.total.text);
	pen_cell(pen, STYLE_PLAIN, RATE_WIDTH, ALIGN_RIGHT, text.rate.text);
	pen_printf(pen, STYLE_WARNING, "  %s", text.remark.text);
}

static void describe(struct view *view, const struct line *line, struct buffer *text)
{
	buffer_puts(text, line->depth ? "" : name_of(view, line->item));
}

static void deinit(struct view *view)
{
	counter_totals_deinit(&counters_of(view)->totals);
}

const struct view_type counters_view = {
	.name = "Counters",
	.size = sizeof(struct counters_view),
	.list = list,
	.draw_heading = draw_heading,
	.draw_line = draw_line,
	.act = view_act_as_outline,
	.describe = describe,
	.why_empty = "No counter readings in this window.",
	.deinit = deinit,
};
