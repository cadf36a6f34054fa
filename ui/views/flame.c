#include "ui/views/flame.h"

#include <math.h>

#include "query/branch.h"
#include "ui/columns.h"

#define NO_NODE UINT32_MAX
/* A frame is coloured when its share has changed by this many points. */
#define NOTABLE_CHANGE 1.0

/* A frame of the graph, beside its line. */
struct flame_cell {
	int x, width;
	uint32_t parent; /* a line */
	double change;	 /* of its share since the baseline */
};

struct flame_view {
	struct view view;
	VECTOR(struct flame_cell) cells;
	struct tree baseline_tree;
	VECTOR(uint64_t) path; /* the identities from the root to the frame that is zoomed to */
	text_vector branch;    /* the same by names, for an export */
	uint64_t matched;
};

static struct flame_view *flame_of(const struct view *view)
{
	return CONTAINER_OF(view, struct flame_view, view);
}

struct frame_place {
	uint32_t node, baseline_node;
	double x, width;
};

static int compare_siblings(const void *left, const void *right, void *context)
{
	const struct tree *tree = context;
	const struct row *a = tree_row(tree, *(const uint32_t *)left),
			 *b = tree_row(tree, *(const uint32_t *)right);

	return strcmp(string_text(row_label(tree->profile, a)->symbol),
		      string_text(row_label(tree->profile, b)->symbol))
		       ?: row_compare_keys(tree->profile, a, tree->profile, b);
}

static struct error *find_in_baseline(struct tree *tree, uint32_t parent, uint64_t identity,
				      uint32_t *found)
{
	*found = NO_NODE;
	if (parent == NO_NODE)
		return NULL;
	TRY(tree_expand(tree, parent));
	for (uint32_t i = 0; i < tree->nodes.items[parent].child_count && *found == NO_NODE; i++) {
		uint32_t child = tree->nodes.items[parent].first_child + i;

		if (line_of_row(tree->profile, tree->nodes.items[child].row).identity == identity)
			*found = child;
	}
	return NULL;
}

static struct error *add_cell(struct view *view, struct line line, uint32_t parent,
			      struct frame_place place)
{
	uint64_t before =
		place.baseline_node == NO_NODE
			? 0
			: flame_of(view)->baseline_tree.nodes.items[place.baseline_node].total;
	struct flame_cell cell = { (int)lround(place.x),
				   (int)(lround(place.x + place.width) - lround(place.x)), parent,
				   0 };

	line.self = view->tree.nodes.items[place.node].self;
	line.total = view->tree.nodes.items[place.node].total;
	cell.change = percent(line.total, view->profile->period) -
		      percent(before, view->answer->baseline.period);
	TRY(vector_push(&flame_of(view)->cells, cell));
	return view_add(view, &line, false);
}

/*
 * Lays out the children of the last line. On the way to the zoomed frame, only one child is drawn.
 */
static struct error *add_children(struct view *view, struct frame_place place)
{
	AUTO_VECTOR u32_vector children = {};
	uint32_t parent = view->lines.count - 1;
	struct line above = view->lines.items[parent];
	uint64_t on_path = above.depth < flame_of(view)->path.count
				   ? flame_of(view)->path.items[above.depth]
				   : 0;

	TRY(tree_expand(&view->tree, place.node));
	for (uint32_t i = 0; i < view->tree.nodes.items[place.node].child_count; i++)
		TRY(vector_push(&children, view->tree.nodes.items[place.node].first_child + i));
	if (children.count)
		qsort_r(children.items, children.count, sizeof(uint32_t), compare_siblings,
			&view->tree);
	vector_for_each(node, &children) {
		struct line line = line_of_row(view->profile, view->tree.nodes.items[*node].row);
		uint64_t row = line.identity;
		struct frame_place child = { *node, NO_NODE, place.x, place.width };

		line.identity = hash_mix(above.identity, row);
		line.depth = above.depth + 1;
		if (!on_path) {
			child.width *=
				percent(view->tree.nodes.items[*node].total, above.total) / 100;
			place.x += child.width;
		}
		if (on_path ? line.identity != on_path
			    : child.width < 0.5 || lround(child.x) == lround(place.x))
			continue;
		TRY(find_in_baseline(&flame_of(view)->baseline_tree, place.baseline_node, row,
				     &child.baseline_node));
		TRY(add_cell(view, line, parent, child));
		TRY(add_children(view, child));
	}
	return NULL;
}

static const char *sought(const struct view *view)
{
	return *view->scope->search ? view->scope->search : view->scope->text_filter;
}

static bool is_match(const struct line *line, const char *text)
{
	struct line own = *line;

	own.keys &= own.keys & FRAME_KEYS ? FRAME_KEYS : ~0u;
	return *text && line_contains(&own, text);
}

/* The weight of the stacks that have a match anywhere, each counted once. */
static struct error *weigh_matches(struct view *view)
{
	const struct profile *profile = view->profile;
	AUTO_FREE bool *row_matches =
		calloc(profile->rows.count + profile->calls.count, sizeof(bool));

	TRY_ALLOC(row_matches);

	bool *call_matches = row_matches + profile->rows.count;

	for (uint32_t row = 0; row < profile->rows.count; row++) {
		struct line line = line_of_row(profile, row);

		row_matches[row] = is_match(&line, sought(view));
	}
	for (uint32_t i = 1; i < profile->calls.count; i++) {
		const struct call *call = &profile->calls.items[i];

		call_matches[i] = call_matches[call->parent] || row_matches[call->row];
		flame_of(view)->matched += call_matches[i] ? call->self : 0;
	}
	return NULL;
}

static struct error *list(struct view *view)
{
	struct frame_place root = { .baseline_node = NO_NODE, .width = COLS };

	flame_of(view)->cells.count = flame_of(view)->matched = 0;
	if (!profile_has_calls(view->profile) || !view->profile->samples)
		return NULL;
	tree_deinit(&flame_of(view)->baseline_tree);
	flame_of(view)->baseline_tree.profile = &view->answer->baseline;
	if (view->scope->is_comparing) {
		if (!profile_has_calls(&view->answer->baseline))
			return NULL;
		TRY(tree_add_root(&flame_of(view)->baseline_tree, &root.baseline_node));
	}
	TRY(tree_add_root(&view->tree, &root.node));
	TRY(add_cell(view, (struct line){ .identity = 1 }, 0, root));
	TRY(add_children(view, root));
	return *sought(view) ? weigh_matches(view) : NULL;
}

static void describe(UNUSED struct view *view, const struct line *line, struct buffer *text)
{
	if (line->profile)
		row_caption(line->profile, line_row(line), text);
	else
		buffer_puts(text, "all");
}

/* The frames above the stacks are named by the sort keys, such as a comm or a command line. */
static enum alignment caption_alignment(const struct line *line)
{
	return line_row(line) && line_row(line)->site != NO_SITE ? ALIGN_SYMBOL : ALIGN_COMMAND;
}

static void draw_heading(struct view *view, struct pen *pen)
{
	AUTO_BUFFER struct buffer caption = {};
	AUTO_BUFFER struct buffer matches = {};
	const struct line *line = view_selection(view);

	if (!line)
		return;
	describe(view, line, &caption);
	if (*sought(view))
		buffer_printf(&matches, "  matched %.2f%% ",
			      percent(flame_of(view)->matched, view->profile->period));
	pen_printf(pen, STYLE_HEADING, " self %.2f%%  total %.2f%%  ",
		   percent(line->self, view->profile->period),
		   percent(line->total, view->profile->period));
	if (view->scope->is_comparing)
		pen_printf(pen, STYLE_HEADING, "change %+.2f  ",
			   flame_of(view)->cells.items[view->selected].change);
	pen_cell(pen, STYLE_HEADING, pen_room(pen) - (int)matches.size, caption_alignment(line),
		 buffer_text(&caption));
	pen_write(pen, STYLE_MATCH, buffer_text(&matches));
}

static enum style frame_style(const struct view *view, const struct line *line,
			      const struct flame_cell *cell)
{
	const struct site *site = line->profile ? row_site(line->profile, line_row(line)) : NULL;

	if (is_match(line, sought(view)))
		return STYLE_MATCH;
	if (view->scope->is_comparing)
		return cell->change >= NOTABLE_CHANGE	 ? STYLE_FLAME_GREW
		       : cell->change <= -NOTABLE_CHANGE ? STYLE_FLAME_SHRANK
							 : STYLE_FLAME_NEUTRAL;
	if (!site || frame_is_mark(site->frame))
		return STYLE_FLAME_NEUTRAL;
	if (frame_is_kernel(site->frame))
		return STYLE_FLAME_KERNEL;
	if (frame_is_script(site->frame))
		return STYLE_FLAME_SCRIPT;
	if (frame_binary(site->frame) && frame_binary(site->frame)->traits.names_vary)
		return STYLE_FLAME_JIT;
	return string_hash(site->symbol) & 1 ? STYLE_FLAME_USER : STYLE_FLAME_USER_2;
}

static void draw_frame(struct view *view, size_t index, struct buffer *caption)
{
	const struct line *line = &view->lines.items[index];
	const struct flame_cell *cell = &flame_of(view)->cells.items[index];
	struct pen pen = { &view->canvas->terminal, Y_BODY + (int)(line->depth - view->top),
			   cell->x, MIN(cell->x + cell->width, COLS), index == view->selected };
	enum style style = frame_style(view, line, cell);

	caption->size = 0;
	describe(view, line, caption);
	pen_glyph(&pen, style, view->canvas->terminal.glyphs->edge);

	const char *label =
		pen_fit(&pen, pen_room(&pen), caption_alignment(line), buffer_text(caption), NULL);

	/* A mark alone would only clutter the narrow frames. */
	if (strcmp(label, view->canvas->terminal.glyphs->ellipsis) != 0)
		pen_glyph(&pen, style, label);
	pen_fill(&pen, style, pen.end);
	canvas_add_hotspot(view->canvas, &pen, cell->x, ACTION_SELECT_LINE, index);
}

static void draw(struct view *view)
{
	AUTO_BUFFER struct buffer caption = {};
	size_t height = canvas_body_height(view->canvas), depth = view_selection(view)->depth;

	/* Keep a few levels below the selection in sight. */
	view->top = CLAMP(view->top, saturating_sub(depth + 1 + height / 3, height), depth);
	for (size_t i = 0; i < view->lines.count; i++)
		if (view->lines.items[i].depth >= view->top &&
		    view->lines.items[i].depth < view->top + height)
			draw_frame(view, i, &caption);
}

/* Lines are in depth-first order, so neighbours at one depth are found by looking along them. */
static size_t neighbour(const struct view *view, size_t from, enum action movement)
{
	const struct line *lines = view->lines.items;
	size_t best = from;

	if (movement == ACTION_UP)
		return flame_of(view)->cells.items[from].parent;
	if (movement == ACTION_DOWN) {
		for (size_t i = from + 1;
		     i < view->lines.count && lines[i].depth > lines[from].depth; i++)
			if (lines[i].depth == lines[from].depth + 1 &&
			    (best == from || lines[i].total > lines[best].total))
				best = i;
		return best;
	}
	for (size_t i = from; (i = movement == ACTION_LEFT ? i - 1 : i + 1) < view->lines.count;)
		if (lines[i].depth == lines[from].depth)
			return i;
	return from;
}

static void move_selection(struct view *view, enum action movement)
{
	size_t steps = 1;

	if (movement == ACTION_PAGE_UP || movement == ACTION_PAGE_DOWN)
		steps = canvas_body_height(view->canvas);
	else if (movement == ACTION_LAST)
		steps = view->lines.count;
	if (movement == ACTION_PAGE_UP)
		movement = ACTION_UP;
	else if (movement == ACTION_PAGE_DOWN || movement == ACTION_LAST)
		movement = ACTION_DOWN;
	for (size_t step = 0; step < steps && view->lines.count; step++)
		view_select(view, neighbour(view, view->selected, movement));
}

static void leave_flame_zoom(struct view *view)
{
	flame_of(view)->path.count = 0;
	text_vector_free(&flame_of(view)->branch);
}

static struct error *extend_zoom_to(struct view *view, size_t index)
{
	const struct line *line = &view->lines.items[index];

	if (!line->depth)
		return NULL;
	TRY(extend_zoom_to(view, flame_of(view)->cells.items[index].parent));
	TRY(branch_add_step(&flame_of(view)->branch, line->profile, line_row(line)));
	return vector_push(&flame_of(view)->path, line->identity);
}

static struct error *zoom_to_frame(struct view *view)
{
	const struct line *line = view_selection(view);

	if (!line)
		return NULL;
	view->chosen = line->identity;
	leave_flame_zoom(view);

	struct error *error = extend_zoom_to(view, view->selected);

	if (error)
		leave_flame_zoom(view);
	return error;
}

static const char *warning(const struct view *view)
{
	return view->lines.count && view->lines.count <= flame_of(view)->path.count
		       ? "the frame that is zoomed to has no samples in view; Esc zooms out"
		       : "";
}

static struct error *act(struct view *view, struct request *request)
{
	enum action action = request->action;

	request->action = ACTION_NONE;
	if (action == ACTION_SELECT_LINE)
		view_select(view, request->number);
	if (action == ACTION_SELECT_LINE || action == ACTION_OPEN)
		return zoom_to_frame(view);
	if (action == ACTION_BACK && flame_of(view)->path.count)
		leave_flame_zoom(view);
	else if ((is_movement(action) && action != ACTION_FIRST) || action == ACTION_LEFT ||
		 action == ACTION_RIGHT)
		move_selection(view, action);
	else
		request->action = action;
	return NULL;
}

const text_vector *flame_view_branch(const struct view *view)
{
	return &flame_of(view)->branch;
}

static void deinit(struct view *view)
{
	struct flame_view *flame = flame_of(view);

	vector_free(&flame->cells);
	vector_free(&flame->path);
	text_vector_free(&flame->branch);
	tree_deinit(&flame->baseline_tree);
}

const struct view_type flame_view = {
	.name = "Flame",
	.size = sizeof(struct flame_view),
	.shows_stacks = true,
	.list = list,
	.draw_heading = draw_heading,
	.keys = view_call_keys,
	.detail = view_needs_calls,
	.act = act,
	.draw = draw,
	.describe = describe,
	.warning = warning,
	.deinit = deinit,
};
