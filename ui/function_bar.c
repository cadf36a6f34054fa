#include "ui/function_bar.h"

#define HIGHEST_RANK 16

static bool is_in_bar(const struct scope *scope, const struct binding *binding, enum view_id view,
		      int highest_rank)
{
	/* The way back from a frozen screen must always be in sight. */
	int rank =
		binding->action == ACTION_FREEZE && scope->window.is_frozen ? 0 : binding->bar.rank;

	return binding->bar.key && rank <= highest_rank &&
	       (!binding->views || binding_is_for(binding, view));
}

static const char *text_of(const struct scope *scope, const struct binding *binding)
{
	if (binding->action == ACTION_FREEZE && scope->window.is_frozen)
		return scope_is_sampling(scope) ? "Resume" : "All";
	return binding->bar.text;
}

static int gap(void)
{
	return COLS >= 120;
}

static int width_of(const struct scope *scope, enum view_id view, int highest_rank)
{
	size_t width = 0;

	for (size_t i = 0; i < binding_count; i++)
		if (is_in_bar(scope, &bindings[i], view, highest_rank))
			width += strlen(bindings[i].bar.key) +
				 strlen(text_of(scope, &bindings[i])) + 2 + gap();
	return (int)width - 1;
}

void draw_function_bar(struct canvas *canvas, const struct scope *scope, enum view_id view)
{
	struct pen pen = canvas_pen(canvas, LINES - 1);
	int rank = HIGHEST_RANK;

	while (rank && width_of(scope, view, rank) > COLS)
		rank--;
	for (size_t i = 0; i < binding_count; i++) {
		int from = pen.x;

		if (!is_in_bar(scope, &bindings[i], view, rank))
			continue;
		pen_printf(&pen, STYLE_PLAIN, "%*s%s", gap(), "", bindings[i].bar.key);
		pen_printf(&pen, STYLE_SELECTED, " %s ", text_of(scope, &bindings[i]));
		canvas_add_hotspot(canvas, &pen, from, bindings[i].action, 0);
	}
	pen_fill(&pen, STYLE_SELECTED, COLS);
}
