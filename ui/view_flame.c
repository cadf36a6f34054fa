/*
 * The Flame view. Callers are above what they call, and siblings stand in alphabetical order, so a
 * frame keeps its place from one refresh to the next. Each frame is a line, with a cell beside it.
 */
#include "ui/app.h"

#include <math.h>

#include "export/branch.h"

#define NO_NODE UINT32_MAX
/* A frame is coloured when its share has changed by this many points. */
#define NOTABLE_CHANGE 1.0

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

static struct error *add_cell(struct app *app, struct line line, uint32_t parent,
			      struct frame_place place)
{
	const struct baseline *baseline = &app->baseline;
	uint64_t before = place.baseline_node == NO_NODE
				  ? 0
				  : baseline->tree.nodes.items[place.baseline_node].total;
	struct flame_cell cell = { (int)lround(place.x),
				   (int)(lround(place.x + place.width) - lround(place.x)), parent,
				   0 };

	line.self = app->tree.nodes.items[place.node].self;
	line.total = app->tree.nodes.items[place.node].total;
	cell.change = percent(line.total, app->profile.period) -
		      percent(before, baseline->profile.period);
	TRY(vector_push(&app->flame.cells, cell));
	return view_add(app->view, &line, false);
}

/* Lays out the children of the last line. On the way to the zoomed frame, only one child is drawn.
 */
static struct error *add_children(struct app *app, struct frame_place place)
{
	AUTO_VECTOR u32_vector children = {};
	uint32_t parent = app->view->lines.count - 1;
	struct line above = app->view->lines.items[parent];
	uint64_t on_path =
		above.depth < app->flame.path.count ? app->flame.path.items[above.depth] : 0;

	TRY(tree_expand(&app->tree, place.node));
	for (uint32_t i = 0; i < app->tree.nodes.items[place.node].child_count; i++)
		TRY(vector_push(&children, app->tree.nodes.items[place.node].first_child + i));
	if (children.count)
		qsort_r(children.items, children.count, sizeof(uint32_t), compare_siblings,
			&app->tree);
	vector_for_each(node, &children) {
		struct line line = line_of_row(&app->profile, app->tree.nodes.items[*node].row);
		uint64_t row = line.identity;
		struct frame_place child = { *node, NO_NODE, place.x, place.width };

		line.identity = hash_mix(above.identity, row);
		line.depth = above.depth + 1;
		if (!on_path) {
			child.width *=
				percent(app->tree.nodes.items[*node].total, above.total) / 100;
			place.x += child.width;
		}
		if (on_path ? line.identity != on_path
			    : child.width < 0.5 || lround(child.x) == lround(place.x))
			continue;
		TRY(find_in_baseline(&app->baseline.tree, place.baseline_node, row,
				     &child.baseline_node));
		TRY(add_cell(app, line, parent, child));
		TRY(add_children(app, child));
	}
	return NULL;
}

static const char *sought(const struct app *app)
{
	return *app->search ? app->search : app->text_filter;
}

static bool is_match(const struct line *line, const char *text)
{
	struct line own = *line;

	own.keys &= own.keys & FRAME_KEYS ? FRAME_KEYS : ~0u;
	return *text && line_contains(&own, text);
}

/* The weight of the stacks that have a match anywhere, each counted once. */
static struct error *weigh_matches(struct app *app)
{
	const struct profile *profile = &app->profile;
	AUTO_FREE bool *row_matches =
		calloc(profile->rows.count + profile->calls.count, sizeof(bool));

	TRY_ALLOC(row_matches);

	bool *call_matches = row_matches + profile->rows.count;

	for (uint32_t row = 0; row < profile->rows.count; row++) {
		struct line line = line_of_row(profile, row);

		row_matches[row] = is_match(&line, sought(app));
	}
	for (uint32_t i = 1; i < profile->calls.count; i++) {
		const struct call *call = &profile->calls.items[i];

		call_matches[i] = call_matches[call->parent] || row_matches[call->row];
		app->flame.matched += call_matches[i] ? call->self : 0;
	}
	return NULL;
}

static struct error *list(struct app *app)
{
	struct frame_place root = { .baseline_node = NO_NODE, .width = COLS };

	app->flame.cells.count = app->flame.matched = 0;
	if (!profile_has_calls(&app->profile) || !app->profile.samples)
		return NULL;
	if (app->is_comparing) {
		TRY(profile_add_calls(&app->baseline.profile));
		TRY(tree_add_root(&app->baseline.tree, &root.baseline_node));
	}
	TRY(tree_add_root(&app->tree, &root.node));
	TRY(add_cell(app, (struct line){ .identity = 1 }, 0, root));
	TRY(add_children(app, root));
	return *sought(app) ? weigh_matches(app) : NULL;
}

static void describe(UNUSED struct app *app, const struct line *line, struct buffer *text)
{
	if (line->profile)
		row_caption(line->profile, line_row(line), text);
	else
		buffer_puts(text, "all");
}

static void draw_heading(struct app *app, struct pen *pen)
{
	AUTO_BUFFER struct buffer caption = {};
	AUTO_BUFFER struct buffer matches = {};
	const struct line *line = view_selection(app->view);

	if (!line)
		return;
	describe(app, line, &caption);
	if (*sought(app))
		buffer_printf(&matches, "  matched %.2f%% ",
			      percent(app->flame.matched, app->profile.period));
	pen_printf(pen, STYLE_HEADING, " self %.2f%%  total %.2f%%  ",
		   percent(line->self, app->profile.period),
		   percent(line->total, app->profile.period));
	if (app->is_comparing)
		pen_printf(pen, STYLE_HEADING, "change %+.2f  ",
			   app->flame.cells.items[app->view->selected].change);
	pen_cell(pen, STYLE_HEADING, pen_room(pen) - (int)matches.size, ALIGN_SYMBOL,
		 buffer_text(&caption));
	pen_write(pen, STYLE_MATCH, buffer_text(&matches));
}

static enum style frame_style(const struct app *app, const struct line *line,
			      const struct flame_cell *cell)
{
	const struct site *site = line->profile ? row_site(line->profile, line_row(line)) : NULL;

	if (is_match(line, sought(app)))
		return STYLE_MATCH;
	if (app->is_comparing)
		return cell->change >= NOTABLE_CHANGE	 ? STYLE_FLAME_GREW
		       : cell->change <= -NOTABLE_CHANGE ? STYLE_FLAME_SHRANK
							 : STYLE_FLAME_NEUTRAL;
	if (!site || site->frame->kind == FRAME_BROKEN)
		return STYLE_FLAME_NEUTRAL;
	if (frame_is_kernel(site->frame))
		return STYLE_FLAME_KERNEL;
	if (site->frame->mapping && site->frame->mapping->binary->traits.names_vary)
		return STYLE_FLAME_JIT;
	return string_hash(site->symbol) & 1 ? STYLE_FLAME_USER : STYLE_FLAME_USER_2;
}

static void draw_frame(struct app *app, size_t index, struct buffer *caption)
{
	/* A name is cut at its end here, since its start tells more in so little room. */
	enum { ROOM_TO_SHORTEN = 24 };
	const struct line *line = &app->view->lines.items[index];
	const struct flame_cell *cell = &app->flame.cells.items[index];
	struct pen pen = { &app->terminal, Y_BODY + (int)(line->depth - app->view->top), cell->x,
			   MIN(cell->x + cell->width, COLS), index == app->view->selected };
	enum style style = frame_style(app, line, cell);

	caption->size = 0;
	describe(app, line, caption);
	pen_glyph(&pen, style, app->terminal.glyphs->edge);
	if (pen_room(&pen) >= ROOM_TO_SHORTEN)
		pen_cell(&pen, style, pen_room(&pen), ALIGN_SYMBOL, buffer_text(caption));
	else if (pen_room(&pen) > 1)
		pen_write(&pen, style, buffer_text(caption));
	pen_fill(&pen, style, pen.end);
	add_hotspot(app, &pen, cell->x, KEY_CLICK_LINE, index);
}

static void draw(struct app *app)
{
	AUTO_BUFFER struct buffer caption = {};
	struct view *view = app->view;
	size_t height = body_height(app), depth = view_selection(view)->depth;

	/* Keep a few levels below the selection in sight. */
	view->top = CLAMP(view->top, saturating_sub(depth + 1 + height / 3, height), depth);
	for (size_t i = 0; i < view->lines.count; i++)
		if (view->lines.items[i].depth >= view->top &&
		    view->lines.items[i].depth < view->top + height)
			draw_frame(app, i, &caption);
}

/* Lines are in depth-first order, so neighbours at one depth are found by looking along them. */
static size_t neighbour(const struct app *app, size_t from, int key)
{
	const struct view *view = app->view;
	const struct line *lines = view->lines.items;
	size_t best = from;

	if (key == KEY_UP || key == 'k')
		return app->flame.cells.items[from].parent;
	if (key == KEY_DOWN || key == 'j') {
		for (size_t i = from + 1;
		     i < view->lines.count && lines[i].depth > lines[from].depth; i++)
			if (lines[i].depth == lines[from].depth + 1 &&
			    (best == from || lines[i].total > lines[best].total))
				best = i;
		return best;
	}
	for (size_t i = from; (i = key == KEY_LEFT ? i - 1 : i + 1) < view->lines.count;)
		if (lines[i].depth == lines[from].depth)
			return i;
	return from;
}

static struct error *move_selection(struct app *app, int key)
{
	bool is_page = key == KEY_NPAGE || key == KEY_PPAGE || key == KEY_END;
	size_t steps = key == KEY_END ? app->view->lines.count : is_page ? body_height(app) : 1;

	for (size_t step = 0; step < steps && app->view->lines.count; step++)
		view_select(app->view, neighbour(app, app->view->selected,
						 !is_page	    ? key
						 : key == KEY_PPAGE ? KEY_UP
								    : KEY_DOWN));
	return NULL;
}

void leave_flame_zoom(struct app *app)
{
	app->flame.path.count = 0;
	text_vector_free(&app->flame.branch);
	mark_stale(app, STALE_LINES);
}

static struct error *extend_zoom_to(struct app *app, size_t index)
{
	const struct line *line = &app->view->lines.items[index];

	if (!line->depth)
		return NULL;
	TRY(extend_zoom_to(app, app->flame.cells.items[index].parent));
	TRY(branch_add_step(&app->flame.branch, line->profile, line_row(line)));
	return vector_push(&app->flame.path, line->identity);
}

static struct error *zoom_to_frame(struct app *app, int key)
{
	if (key == KEY_CLICK_LINE)
		view_select(app->view, app->clicked);

	const struct line *line = view_selection(app->view);

	if (!line)
		return NULL;
	app->view->chosen = line->identity;
	leave_flame_zoom(app);

	struct error *error = extend_zoom_to(app, app->view->selected);

	if (error)
		leave_flame_zoom(app);
	return error;
}

static const char *warning(const struct app *app)
{
	return app->view->lines.count && app->view->lines.count <= app->flame.path.count
		       ? "the frame that is zoomed to has no samples in view; Esc zooms out"
		       : "";
}

static const struct binding bindings[] = {
	{ { KEY_UP, KEY_DOWN, KEY_LEFT, KEY_RIGHT, 'j', 'k', KEY_NPAGE, KEY_PPAGE, KEY_END },
	  move_selection,
	  "arrows",
	  "to the caller, the widest callee, or a neighbour",
	  NO_BAR },
	{ { KEY_RETURN, KEY_CLICK_LINE },
	  zoom_to_frame,
	  "Enter",
	  "zoom to the frame, as a click does; Esc zooms out. User code is orange, the kernel "
	  "violet, JIT code green; after x, red grew and blue shrank",
	  NO_BAR },
	{},
};

const struct view_type flame_view = {
	.name = "Flame",
	.bindings = bindings,
	.shows_stacks = true,
	.keys = call_keys,
	.wants_calls = always_wants_calls,
	.list = list,
	.draw_heading = draw_heading,
	.warning = warning,
	.draw = draw,
	.describe = describe,
};
