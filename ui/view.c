#include "ui/app.h"

enum { FOLDED = 1, UNFOLDED };

#define DEEPEST_INDENT_PERCENT 50

void view_deinit(struct view *view)
{
	vector_free(&view->lines);
	map_deinit(&view->folds);
}

struct line line_of_row(const struct profile *profile, uint32_t number)
{
	const struct row *row = &profile->rows.items[number];
	uint32_t keys = profile->scan.query.keys & (row->site == NO_SITE ? ~FRAME_KEYS : ~0u);

	return (struct line){ .identity = row_identity(profile, row, keys),
			      .profile = profile,
			      .row = number,
			      .keys = keys,
			      .self = row->self,
			      .total = row->total };
}

struct error *view_add(struct view *view, struct line *line, bool by_default)
{
	uint64_t chosen = map_get(&view->folds, line->identity);

	line->is_unfolded = line->can_unfold && view->lines.count < MAX_LINES &&
			    (chosen ? chosen == UNFOLDED : view->folding != FOLD_ALL && by_default);
	return vector_push(&view->lines, *line);
}

struct error *view_add_calls(struct app *app, uint32_t parent_node, const struct line *parent,
			     double open_above)
{
	struct tree *tree = &app->tree;

	TRY(tree_expand(tree, parent_node));
	if (app->view->folding == UNFOLD_ALL)
		open_above = UNFOLD_ALL_PERCENT;
	for (uint32_t i = 0; i < tree->nodes.items[parent_node].child_count; i++) {
		uint32_t number = tree->nodes.items[parent_node].first_child + i;
		const struct tree_node *node = &tree->nodes.items[number];
		struct line line = line_of_row(&app->profile, node->row);

		line.identity = hash_mix(parent->identity + node->direction, line.identity);
		line.self = node->self;
		line.total = node->total;
		line.depth = parent->depth + 1;
		line.kind = node->direction;
		line.can_unfold = node->has_children;
		TRY(view_add(app->view, &line,
			     percent(MAX(line.total, line.self), app->profile.period) >=
				     open_above));
		if (line.is_unfolded)
			TRY(view_add_calls(app, number, &line, open_above));
	}
	return NULL;
}

void view_reselect(struct view *view)
{
	for (size_t i = 0; view->chosen && i < view->lines.count; i++) {
		if (view->lines.items[i].identity == view->chosen) {
			view->selected = i;
			return;
		}
	}
	if (view->lines.count)
		view->selected = MIN(view->selected, view->lines.count - 1);
}

void view_select(struct view *view, size_t index)
{
	if (!view->lines.count)
		return;
	view->selected = MIN(index, view->lines.count - 1);
	view->chosen = view->lines.items[view->selected].identity;
}

void view_draw_lines(struct app *app)
{
	struct view *view = app->view;
	size_t height = body_height(app);

	view->top = MIN(view->top, saturating_sub(view->lines.count, height));
	view->top = CLAMP(view->top, saturating_sub(view->selected + 1, height), view->selected);
	for (size_t i = view->top; i < MIN(view->top + height, view->lines.count); i++) {
		struct pen pen = pen_at(&app->terminal, Y_BODY + (int)(i - view->top));

		pen.is_selected = i == view->selected;
		view->type->draw_line(app, &view->lines.items[i], &pen);
		pen_fill(&pen, STYLE_PLAIN, COLS);
		add_hotspot(app, &pen, 0, KEY_CLICK_LINE, i);
	}
}

void view_draw_branch(const struct line *line, struct pen *pen)
{
	const struct glyphs *glyphs = pen->terminal->glyphs;
	int deepest = pen_room(pen) * DEEPEST_INDENT_PERCENT / 100,
	    indent = (int)line->depth * (COLS < 120 ? 1 : 2);

	pen_fill(pen, STYLE_PLAIN, pen->x + MIN(indent, deepest));
	if (indent > deepest)
		pen_printf(pen, STYLE_DIM, "%u ", line->depth);
	pen_glyph(pen, STYLE_ACCENT,
		  !line->can_unfold   ? " "
		  : line->is_unfolded ? glyphs->unfolded
				      : glyphs->folded);
	pen_write(pen, STYLE_PLAIN, " ");
}

struct error *view_move(struct app *app, int key)
{
	view_select(app->view, moved_index(app->view->selected, key, body_height(app)));
	return NULL;
}

static struct error *set_fold(struct app *app, const struct line *line, bool unfolded)
{
	app->view->chosen = line->identity;
	mark_stale(app, STALE_LINES);
	return map_set(&app->view->folds, line->identity, unfolded ? UNFOLDED : FOLDED);
}

static void select_parent(struct view *view)
{
	size_t index = view->selected;
	uint32_t depth = view->lines.items[index].depth;

	while (depth && index && view->lines.items[index].depth >= depth)
		index--;
	view_select(view, index);
}

struct error *view_fold(struct app *app, int key)
{
	struct view *view = app->view;
	const struct line *line = view_selection(view);

	if (key == 'E' || key == 'C') {
		view->folding = key == 'E' ? UNFOLD_ALL : FOLD_ALL;
		map_deinit(&view->folds);
		mark_stale(app, STALE_LINES);
	} else if (line && line->can_unfold && line->is_unfolded != (key == KEY_RIGHT)) {
		return set_fold(app, line, key == KEY_RIGHT);
	} else if (line && key == KEY_LEFT) {
		select_parent(view);
	} else if (line && line->is_unfolded) {
		view_select(view, view->selected + 1);
	}
	return NULL;
}

struct error *view_open(struct app *app, int key)
{
	const struct line *line = view_selection(app->view);

	return line && line->can_unfold ? set_fold(app, line, !line->is_unfolded)
					: annotate_selection(app, key);
}

struct error *view_search(struct app *app, int step, size_t skip)
{
	AUTO_BUFFER struct buffer text = {};
	struct view *view = app->view;
	size_t count = view->lines.count;

	for (size_t tried = skip; *app->search && tried < count + skip; tried++) {
		size_t index =
			(step > 0 ? view->selected + tried : view->selected + 2 * count - tried) %
			count;
		const struct line *line = &view->lines.items[index];

		text.size = 0;
		if (view->type->describe)
			view->type->describe(app, line, &text);
		if (view->type->describe ? strcasestr(buffer_text(&text), app->search) != NULL
					 : line_contains(line, app->search)) {
			view_select(view, index);
			return NULL;
		}
	}
	if (*app->search && skip)
		tell(app, STYLE_WARNING, "no line has '%s'", app->search);
	return buffer_check(&text);
}
