#include "ui/view.h"

enum { FOLDED = 1, UNFOLDED };

#define MINOR_COLUMN 18
#define DEEPEST_INDENT_PERCENT 50

struct error *view_new(const struct view_type *type, struct view_context context,
		       struct view **view)
{
	TRY_ALLOC(*view = calloc(1, type->size));
	**view = (struct view){ type,		context.scope,
				context.answer, &context.answer->profile,
				context.canvas, .message = context.message };
	return NULL;
}

void view_free(struct view *view)
{
	if (!view)
		return;
	view_clear(view);
	if (view->type->deinit)
		view->type->deinit(view);
	vector_free(&view->lines);
	map_deinit(&view->folds);
	free(view);
}

uint32_t view_chosen_keys(const struct view *view)
{
	return sort_keys_mask(&view->scope->keys);
}

uint32_t view_call_keys(const struct view *view)
{
	return view_chosen_keys(view) | KEY_BIT(SORT_DSO) | KEY_BIT(SORT_SYM);
}

enum detail view_needs_calls(UNUSED const struct view *view)
{
	return DETAIL_CALLS;
}

bool line_contains(const struct line *line, const char *text)
{
	const struct row *row = line_row(line);

	return row && keys_contain(row_group(line->profile, row), row_label(line->profile, row),
				   line->keys, text);
}

struct line line_of_row(const struct profile *profile, uint32_t number)
{
	const struct row *row = &profile->rows.items[number];

	return (struct line){ .identity = row->identity,
			      .profile = profile,
			      .row = number,
			      .keys = row_keys(profile, row),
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

static bool is_minor(const struct view *view, const struct tree_node *node,
		     const struct line *parent)
{
	uint64_t weight = MAX(node->total, node->self);

	return percent(weight, view->profile->period) < MINOR_PERCENT &&
	       percent(weight, MAX(parent->total, parent->self)) < MINOR_OF_PARENT &&
	       !*view->scope->search;
}

static struct error *add_call(struct view *view, uint32_t number, const struct line *parent,
			      double open_above)
{
	const struct tree_node *node = &view->tree.nodes.items[number];
	struct line line = line_of_row(view->profile, node->row);

	line.identity = hash_mix(parent->identity + node->direction, line.identity);
	line.self = node->self;
	line.total = node->total;
	line.depth = parent->depth + 1;
	line.kind = node->direction;
	line.can_unfold = node->has_children;
	TRY(view_add(view, &line,
		     percent(MAX(line.total, line.self), view->profile->period) >= open_above));
	return line.is_unfolded ? view_add_calls(view, number, &line, open_above) : NULL;
}

struct error *view_add_calls(struct view *view, uint32_t parent_node, const struct line *parent,
			     double open_above)
{
	struct tree *tree = &view->tree;

	TRY(tree_expand(tree, parent_node));
	if (view->folding == UNFOLD_ALL)
		open_above = UNFOLD_ALL_PERCENT;

	struct tree_node above = tree->nodes.items[parent_node];
	uint32_t end = above.first_child + above.child_count, small = end;
	struct line more = { hash_mix(parent->identity + above.direction, 0),
			     .depth = parent->depth + 1, .can_unfold = true };

	for (; small > above.first_child && is_minor(view, &tree->nodes.items[small - 1], parent);
	     small--) {
		more.total +=
			MAX(tree->nodes.items[small - 1].total, tree->nodes.items[small - 1].self);
		more.folded_lines++;
	}
	for (uint32_t number = above.first_child; number < end; number++) {
		if (number == small && more.folded_lines > 1) {
			TRY(view_add(view, &more, false));
			if (!more.is_unfolded)
				break;
		}
		TRY(add_call(view, number, parent, open_above));
	}
	return NULL;
}

/* Puts the selection back on its entry. */
static void reselect(struct view *view)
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

void view_clear(struct view *view)
{
	view->lines.count = 0;
	if (view->type->release)
		view->type->release(view);
	tree_deinit(&view->tree);
	view->tree.profile = view->profile;
}

struct error *view_list(struct view *view)
{
	view_clear(view);

	struct error *error = view->profile->is_counted ? view->type->list(view) : NULL;

	if (error)
		view_clear(view);
	reselect(view);
	return error;
}

void view_select(struct view *view, size_t index)
{
	if (!view->lines.count)
		return;
	view->selected = MIN(index, view->lines.count - 1);
	view->chosen = view->lines.items[view->selected].identity;
}

static void draw_folded_lines(const struct view *view, const struct line *line, struct pen *pen)
{
	pen_fill(pen, STYLE_PLAIN, MINOR_COLUMN);
	view_draw_branch(line, pen);
	pen_printf(pen, STYLE_DIM, "%u more, %.2f%% together", line->folded_lines,
		   percent(line->total, view->profile->period));
}

void view_draw_lines(struct view *view)
{
	size_t height = canvas_body_height(view->canvas);

	view->shortened.width = 0;
	view->top = MIN(view->top, saturating_sub(view->lines.count, height));
	view->top = CLAMP(view->top, saturating_sub(view->selected + 1, height), view->selected);
	for (size_t i = view->top; i < MIN(view->top + height, view->lines.count); i++) {
		struct pen pen = canvas_pen(view->canvas, Y_BODY + (int)(i - view->top));

		pen.is_selected = i == view->selected;
		if (view->lines.items[i].folded_lines)
			draw_folded_lines(view, &view->lines.items[i], &pen);
		else
			view->type->draw_line(view, &view->lines.items[i], &pen);
		pen_fill(&pen, STYLE_PLAIN, COLS);
		canvas_add_hotspot(view->canvas, &pen, 0, ACTION_SELECT_LINE, i);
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

static struct error *set_fold(struct view *view, const struct line *line, bool unfolded)
{
	view->chosen = line->identity;
	return map_set(&view->folds, line->identity, unfolded ? UNFOLDED : FOLDED);
}

static void select_parent(struct view *view)
{
	size_t index = view->selected;
	uint32_t depth = view->lines.items[index].depth;

	while (depth && index && view->lines.items[index].depth >= depth)
		index--;
	view_select(view, index);
}

static struct error *fold_or_move(struct view *view, bool inwards)
{
	const struct line *line = view_selection(view);

	if (!line)
		return NULL;
	if (line->can_unfold && line->is_unfolded != inwards)
		return set_fold(view, line, inwards);
	if (!inwards)
		select_parent(view);
	else if (line->is_unfolded)
		view_select(view, view->selected + 1);
	return NULL;
}

struct error *view_act_as_outline(struct view *view, struct request *request)
{
	const struct line *line = view_selection(view);

	if (request->action != ACTION_OPEN)
		return NULL;
	if (!line || !line->can_unfold) {
		request->action = ACTION_ANNOTATE;
		return NULL;
	}
	request->action = ACTION_NONE;
	return set_fold(view, line, !line->is_unfolded);
}

static struct error *act_as_list(struct view *view, struct request *request)
{
	enum action action = request->action;

	request->action = ACTION_NONE;
	if (is_movement(action)) {
		view_select(view,
			    moved_index(view->selected, action, canvas_body_height(view->canvas)));
	} else if (action == ACTION_SELECT_LINE) {
		view_select(view, request->number);
	} else if (action == ACTION_LEFT || action == ACTION_RIGHT) {
		return fold_or_move(view, action == ACTION_RIGHT);
	} else if (action == ACTION_UNFOLD_ALL || action == ACTION_FOLD_ALL) {
		view->folding = action == ACTION_UNFOLD_ALL ? UNFOLD_ALL : FOLD_ALL;
		map_deinit(&view->folds);
	} else {
		request->action = action;
	}
	return NULL;
}

struct error *view_act(struct view *view, struct request *request)
{
	/* A second click on a line opens it. */
	if (request->action == ACTION_SELECT_LINE && request->number == view->selected &&
	    view->chosen)
		request->action = ACTION_OPEN;
	if (request->action == ACTION_OPEN && view_selection(view) &&
	    view_selection(view)->folded_lines)
		request->action = view_selection(view)->is_unfolded ? ACTION_LEFT : ACTION_RIGHT;
	if (view->type->act)
		TRY(view->type->act(view, request));
	return act_as_list(view, request);
}

struct error *view_search(struct view *view, int step, size_t skip)
{
	AUTO_BUFFER struct buffer text = {};
	size_t count = view->lines.count;

	for (size_t tried = skip; *view->scope->search && tried < count + skip; tried++) {
		size_t index =
			(step > 0 ? view->selected + tried : view->selected + 2 * count - tried) %
			count;
		const struct line *line = &view->lines.items[index];

		text.size = 0;
		if (view->type->describe)
			view->type->describe(view, line, &text);
		if (view->type->describe
			    ? strcasestr(buffer_text(&text), view->scope->search) != NULL
			    : line_contains(line, view->scope->search)) {
			view_select(view, index);
			return NULL;
		}
	}
	if (*view->scope->search && skip)
		tell(view->message, STYLE_WARNING, "no line has '%s'", view->scope->search);
	return buffer_check(&text);
}
