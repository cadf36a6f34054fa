#include "ui/columns.h"

#include "ui/ui.h"

#define SAMPLES_WIDTH 10
#define TREND_WIDTH (TREND_POINTS + 2)
#define GAP 2
/*
 * Widths come from this many lines and the visible ones, so that scrolling a little moves nothing.
 */
#define LINES_MEASURED 100
#define NARROWEST_TEXT 7
#define NARROWEST_SYMBOL 32
#define OBJECT_WIDTH 22
#define RESOURCE_WIDTH 20
#define NARROWEST_RESOURCE 6
#define NARROWEST_BEFORE_RESOURCE 20

const char *object_label(const char *dso)
{
	return starts_with(dso, "[kernel.") ? "[kernel]" : dso;
}

static const char *cell_text(const struct line *line, enum sort_key key, struct label *scratch)
{
	const char *text = row_text(line->profile, line_row(line), key, scratch);

	return key == SORT_DSO ? object_label(text) : text;
}

/* The resource that most of a row's time was spent on, and a count of the rest. */
struct resource_cell {
	const char *text; /* This is NULL for an empty cell. */
	struct label count;
};

static struct resource_cell resource_of(const struct layout *layout, const struct line *line)
{
	struct leading_text leader = wait_tally_of(&line->profile->waits, line->row).resource;

	if (!layout->shows_resources || !leading_text_is_usual(leader))
		return (struct resource_cell){};
	if (!leading_text_has_most(leader))
		return (struct resource_cell){ "",
					       format_label("%u different", leader.others + 1) };
	if (!leader.others)
		return (struct resource_cell){ .text = leader.text };
	return (struct resource_cell){ leader.text, format_label(" +%u", leader.others) };
}

static void measure_resource(struct layout *layout, const struct line *line, const struct pen *pen)
{
	struct resource_cell resource = resource_of(layout, line);

	if (!resource.text)
		return;

	int width = pen_measure(pen, resource.text) + (int)strlen(resource.count.text);

	layout->resource = CLAMP(width, layout->resource, RESOURCE_WIDTH);
}

static void measure_keys(struct view *view, struct layout *layout, size_t from, size_t to)
{
	const struct sort_keys *keys = &view->scope->keys;
	struct pen pen = canvas_pen(view->canvas, 0);
	struct label scratch;

	for (size_t at = from; at < MIN(to, view->lines.count); at++) {
		const struct line *line = &view->lines.items[at];

		for (size_t i = 0; i < keys->count && !line->depth && line_row(line); i++) {
			int width = pen_measure(&pen, cell_text(line, keys->keys[i], &scratch));

			layout->keys[i] =
				CLAMP(width, layout->keys[i], MAX(COLS, NARROWEST_TEXT + 1));
		}
		if (!line->depth && line_row(line))
			measure_resource(layout, line, &pen);
	}
}

static bool is_prose(enum sort_key key)
{
	return sort_key_info(key)->kind == KEY_PROSE || sort_key_info(key)->kind == KEY_WORDS;
}

static int narrowest(enum sort_key key, int wanted)
{
	return sort_key_is_number(key)
		       ? wanted
		       : MIN(wanted, is_prose(key) ? NARROWEST_SYMBOL : NARROWEST_TEXT + 1);
}

/* Takes a column at a time from whichever is widest for its kind. */
static void narrow_keys(struct view *view, struct layout *layout, int room)
{
	const struct sort_keys *keys = &view->scope->keys;
	int *widths = layout->keys;

	for (size_t i = 0; i < keys->count; i++)
		room -= widths[i] ? widths[i] + GAP : 0;
	for (; room < 0; room++) {
		int *widest = NULL, highest = 0;

		for (size_t i = 0; i < keys->count; i++) {
			int score = widths[i] * (is_prose(keys->keys[i]) ? 2 : 5);

			if (widths[i] > narrowest(keys->keys[i], widths[i]) && score > highest) {
				highest = score;
				widest = &widths[i];
			}
		}
		if (!widest)
			return;
		(*widest)--;
	}
}

static bool is_constant(const struct view *view, enum sort_key key)
{
	const struct line *first = view->lines.items;
	struct label scratch, other;

	vector_for_each(line, &view->lines)
		if (!line->depth && line_row(line) &&
		    (!line_row(first) ||
		     strcmp(cell_text(line, key, &scratch), cell_text(first, key, &other)) != 0))
			return false;
	return view->lines.count;
}

/* A column that repeats one value is the first to go when the others lack room. */
static void drop_constant_keys(const struct view *view, struct layout *layout, int room)
{
	const struct sort_keys *keys = &view->scope->keys;

	for (size_t i = 0; i < keys->count; i++)
		room -= layout->keys[i] + GAP;
	for (size_t i = 0; i + 1 < keys->count && room < 0; i++)
		if (!is_prose(keys->keys[i]) && is_constant(view, keys->keys[i]))
			room += TAKE_OR(layout->keys[i], 0) + GAP;
}

/* Beside a symbol, the object tells less than what a wait is on. Returns the room that it needed.
 */
static int drop_object(const struct view *view, struct layout *layout)
{
	const struct sort_keys *keys = &view->scope->keys;

	for (size_t i = 0; i < keys->count && sort_keys_mask(keys) & KEY_BIT(SORT_SYM); i++)
		if (keys->keys[i] == SORT_DSO && layout->keys[i])
			return narrowest(SORT_DSO, TAKE_OR(layout->keys[i], 0)) + GAP;
	return 0;
}

/* Narrows the last key if the keys and the resources need more than @room together. */
static void make_room_for_resources(const struct sort_keys *keys, struct layout *layout, int room)
{
	int *last = &layout->keys[keys->count - 1];

	room -= layout->resource + GAP;
	for (size_t i = 0; i < keys->count; i++)
		room -= layout->keys[i] ? layout->keys[i] + GAP : 0;
	if (room < 0 && *last > NARROWEST_BEFORE_RESOURCE)
		*last = MAX(*last + room, NARROWEST_BEFORE_RESOURCE);
}

static void fit_columns(struct view *view, struct layout *layout, int used, unsigned columns)
{
	const struct sort_keys *keys = &view->scope->keys;
	int *optional[] = { &layout->trend, &layout->cpus, &layout->samples, &layout->total,
			    &layout->waits };
	int room = COLS - used, needed = 0;
	bool has_bytes = event_has_bytes(scope_event(view->scope));

	/* The bytes are what such a view is for, so the totals make room first. */
	if (has_bytes) {
		optional[1] = &layout->total;
		optional[3] = &layout->age;
		optional[4] = &layout->cpus;
	}

	*layout = (struct layout){
		.total = columns & COLUMN_TOTAL ? SHARE_WIDTH : 0,
		.samples = columns & COLUMN_SAMPLES ? SAMPLES_WIDTH : 0,
		.cpus = columns & COLUMN_CPUS &&
					(view->profile->usage.duration || !view->profile->samples)
				? cpus_width(view->scope)
				: 0,
		.age = columns & COLUMN_AGE ? AGE_WIDTH : 0,
		.trend = columns & COLUMN_TREND ? TREND_WIDTH : 0,
		.waits = columns & COLUMN_WAITS
				 ? KIND_WIDTH + (view->scope->filter.blame ? 0 : LONGEST_WIDTH)
				 : 0,
		.shows_resources =
			columns & COLUMN_WAITS && !(sort_keys_mask(keys) & KEY_BIT(SORT_RESOURCE)),
	};
	layout->resource = (int)strlen(sort_key_heading(SORT_RESOURCE));
	for (size_t i = 0; i < keys->count; i++)
		layout->keys[i] = (int)strlen(sort_key_heading(keys->keys[i])) + 1;
	measure_keys(view, layout, 0, LINES_MEASURED);
	measure_keys(view, layout, saturating_sub(view->selected, LINES), view->selected + LINES);
	room -= layout->total + layout->samples + layout->cpus + layout->trend + layout->waits +
		layout->age;
	room -= layout->shows_resources ? RESOURCE_WIDTH + GAP : 0;
	drop_constant_keys(view, layout, room);
	for (size_t i = 0; i < keys->count; i++)
		needed += layout->keys[i] ? narrowest(keys->keys[i], layout->keys[i]) + GAP : 0;
	for (size_t i = 0; i < ARRAY_SIZE(optional) && room < needed; i++) {
		if (optional[i] == &layout->waits && layout->shows_resources)
			needed -= drop_object(view, layout);
		/* The kind of a wait matters more than all of its resource. */
		if (optional[i] == &layout->waits && layout->shows_resources &&
		    room + RESOURCE_WIDTH + GAP >= needed)
			break;
		room += *optional[i];
		*optional[i] = 0;
	}
	narrow_keys(view, layout, room);
	if (layout->shows_resources)
		make_room_for_resources(keys, layout, room + RESOURCE_WIDTH + GAP);
}

struct layout layout_columns(struct view *view, int used, unsigned columns)
{
	struct layout layout;

	fit_columns(view, &layout, used, columns);
	return layout;
}

void draw_ordering_heading(struct view *view, const struct layout *layout, struct pen *pen,
			   int width, enum alignment alignment, const char *text, unsigned order)
{
	const struct glyphs *glyphs = view->canvas->terminal.glyphs;
	bool is_ordered = layout->order && layout->order->by == order;
	bool is_descending = is_ordered && (order >= ORDER_SELF) != layout->order->inverted;
	enum style style = is_ordered ? STYLE_ORDERED : STYLE_HEADING;
	int from = pen->x;

	if (!width)
		return;
	if (alignment == ALIGN_RIGHT)
		pen_fill(pen, STYLE_HEADING, from + width - (int)strlen(text) - is_ordered);
	pen_write(pen, style, text);
	if (is_ordered)
		pen_glyph(pen, style, is_descending ? glyphs->descending : glyphs->ascending);
	pen_fill(pen, STYLE_HEADING, from + width);
	if (layout->order)
		canvas_add_hotspot(view->canvas, pen, from, ACTION_ORDER_BY, order);
}

void draw_share(struct pen *pen, uint64_t part, uint64_t whole)
{
	double share = percent(part, whole);

	pen_cell(pen,
		 share >= 20  ? STYLE_HOT
		 : share >= 2 ? STYLE_WARM
		 : part	      ? STYLE_PLAIN
			      : STYLE_DIM,
		 SHARE_WIDTH, ALIGN_RIGHT, format_label("%.2f%%", share).text);
}

void draw_total(struct pen *pen, uint64_t part, uint64_t whole)
{
	pen_cell(pen, STYLE_PLAIN, SHARE_WIDTH, ALIGN_RIGHT,
		 format_label("%.2f%%", percent(part, whole)).text);
}

int cpus_width(const struct scope *scope)
{
	if (event_has_bytes(scope_event(scope)))
		return BYTES_WIDTH;
	return event_has_spans(scope_event(scope)) || scope_event(scope)->unit == UNIT_OCCURRENCES
		       ? THREADS_WIDTH
		       : CPUS_WIDTH;
}

const char *cpus_heading(const struct scope *scope)
{
	if (event_has_spans(scope_event(scope)))
		return event_has_bytes(scope_event(scope)) ? "Bytes" : "Threads";
	return scope_event(scope)->unit == UNIT_OCCURRENCES ? "Rate/s" : "CPUs";
}

void draw_cpus(struct pen *pen, int width, const struct usage *usage, uint64_t period)
{
	double cpus = usage_cpus(usage, period);

	if (usage->counts_bytes) {
		pen_cell(pen, STYLE_PLAIN, width, ALIGN_RIGHT, format_size(period).text);
		return;
	}
	if (usage->counts_occurrences && usage->duration) {
		pen_cell(pen, STYLE_PLAIN, width, ALIGN_RIGHT,
			 format_rounded((double)period / to_seconds(usage->duration)).text);
		return;
	}
	pen_cell(pen, STYLE_PLAIN, width, ALIGN_RIGHT,
		 usage_is_known(usage) ? format_label("%s%.*f", usage->is_estimate ? "~" : "",
						      cpus < 100 ? 2 : 0, cpus)
						 .text
				       : "-");
}

static enum alignment alignment_of(enum sort_key key)
{
	if (sort_key_is_number(key))
		return ALIGN_RIGHT;
	if (key == SORT_SYM)
		return ALIGN_SYMBOL;
	if (sort_key_info(key)->kind == KEY_WORDS)
		return ALIGN_COMMAND;
	return sort_key_info(key)->kind == KEY_NAME ? ALIGN_LEFT : ALIGN_MIDDLE;
}

void draw_key_headings(struct view *view, const struct layout *layout, struct pen *pen)
{
	for (size_t i = 0; i < view->scope->keys.count; i++) {
		enum sort_key key = view->scope->keys.keys[i];

		pen_write(pen, STYLE_HEADING, layout->keys[i] ? "  " : "");
		draw_ordering_heading(view, layout, pen, layout->keys[i], alignment_of(key),
				      sort_key_heading(key), key);
	}
	if (layout->shows_resources && pen_room(pen) >= RESOURCE_WIDTH / 2)
		pen_printf(pen, STYLE_HEADING, "  %s", sort_key_heading(SORT_RESOURCE));
}

static enum style code_style(const struct line *line)
{
	const struct site *site = row_site(line->profile, line_row(line));

	if (!site || !(line->keys & FRAME_KEYS))
		return STYLE_BOLD;
	if (!frame_binary(site->frame) ||
	    (site->function && site->function->kind >= FUNCTION_UNKNOWN))
		return STYLE_DIM;
	if (frame_is_script(site->frame))
		return STYLE_SCRIPT;
	return frame_is_kernel(site->frame)		      ? STYLE_KERNEL
	       : frame_binary(site->frame)->traits.names_vary ? STYLE_JIT
							      : STYLE_PLAIN;
}

static const char *symbol_of(const struct line *line)
{
	return row_label(line->profile, line_row(line))->symbol->text;
}

/* Gives 0 for a symbol that fits. */
static uint64_t hash_shortened(const char *symbol, const struct pen *pen, int width)
{
	if (pen_measure(pen, symbol) <= width)
		return 0;

	const char *shortened = pen_fit(pen, width, ALIGN_SYMBOL, symbol, NULL);

	return hash_bytes(shortened, strlen(shortened)) | 1;
}

/* Gives the first symbols of other lines on screen that are shortened to the same text. */
static void find_lookalikes(struct view *view, const char *symbol, const struct pen *pen, int width,
			    const char *found[MAX_RIVALS])
{
	size_t height = MIN(canvas_body_height(view->canvas), MAX_COMPARED_LINES);
	size_t count = MIN(height, view->lines.count - view->top);
	const struct line *lines = view->lines.items + view->top;
	uint64_t own = hash_shortened(symbol, pen, width), *hashes = view->shortened.hashes;

	if (!own || width <= 0)
		return;
	for (size_t i = 0; i < count && view->shortened.width != width; i++)
		hashes[i] = line_row(&lines[i]) && !lines[i].depth
				    ? hash_shortened(symbol_of(&lines[i]), pen, width)
				    : 0;
	view->shortened.width = width;
	for (size_t i = 0, taken = 0; i < count && taken < MAX_RIVALS; i++)
		if (hashes[i] == own && symbol_of(&lines[i]) != symbol)
			found[taken++] = symbol_of(&lines[i]);
}

static void draw_symbol(struct view *view, const struct line *line, struct pen *pen, int width)
{
	const char *symbol = symbol_of(line);
	const char *lookalikes[MAX_RIVALS + 1] = {};
	int end = pen->x + width;

	find_lookalikes(view, symbol, pen, width, lookalikes);
	pen_glyph(pen, code_style(line), pen_fit(pen, width, ALIGN_SYMBOL, symbol, lookalikes));
	pen_fill(pen, code_style(line), end);
}

static void draw_resource(struct resource_cell resource, struct pen *pen)
{
	int room = pen_room(pen) - GAP - (int)strlen(resource.count.text);

	if (!resource.text || room < (*resource.text ? NARROWEST_RESOURCE : 0))
		return;
	pen_write(pen, STYLE_PLAIN, "  ");
	pen_cell(pen, STYLE_ACCENT, MIN(room, pen_measure(pen, resource.text)), ALIGN_MIDDLE,
		 resource.text);
	pen_write(pen, STYLE_DIM, resource.count.text);
}

void draw_key_cells(struct view *view, const struct layout *layout, const struct line *line,
		    struct pen *pen)
{
	const struct sort_keys *keys = &view->scope->keys;
	struct resource_cell resource = resource_of(layout, line);
	struct label scratch;

	for (size_t i = 0; i < keys->count; i++) {
		enum sort_key key = keys->keys[i];
		bool is_last_text = i + 1 == keys->count && !sort_key_is_number(key);

		if (!layout->keys[i])
			continue;
		pen_write(pen, STYLE_PLAIN, "  ");

		/* The last key has all the room that is left, unless a resource follows it. */
		int width = is_last_text && !resource.text ? pen_room(pen)
							   : MIN(layout->keys[i], pen_room(pen));

		if (key == SORT_SYM)
			draw_symbol(view, line, pen, width);
		else
			pen_cell(pen, key == SORT_DSO ? STYLE_ACCENT : STYLE_PLAIN,
				 is_last_text ? width : layout->keys[i], alignment_of(key),
				 cell_text(line, key, &scratch));
	}
	draw_resource(resource, pen);
}

void draw_caption(const struct line *line, struct pen *pen)
{
	AUTO_BUFFER struct buffer caption = {};
	const struct site *site = row_site(line->profile, line_row(line));
	int object_width = COLS < 110 ? OBJECT_WIDTH * 2 / 3 : OBJECT_WIDTH;

	row_caption(line->profile, line_row(line), &caption);

	/* The object gives way to a name that needs the room. */
	int width = pen_room(pen) - object_width - GAP;
	bool has_object =
		site && !frame_is_mark(site->frame) &&
		(pen_measure(pen, buffer_text(&caption)) <= width || width > 2 * object_width);

	pen_cell(pen, code_style(line), has_object ? width : pen_room(pen), ALIGN_SYMBOL,
		 buffer_text(&caption));
	if (has_object) {
		pen_write(pen, STYLE_PLAIN, "  ");
		pen_cell(pen, STYLE_ACCENT, object_width, ALIGN_LEFT,
			 object_label(site->dso->text));
	}
}
