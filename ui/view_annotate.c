/* The Annotate view: one function's source lines and instructions, with their shares of it. */
#include "ui/app.h"

#include <inttypes.h>

#define MAX_ANNOTATED 100

static struct annotation *current(const struct app *app)
{
	return &vector_last(&app->annotated)->annotation;
}

static const struct listing_line *listed(const struct app *app, const struct line *line)
{
	return &current(app)->lines.items[line->item];
}

static uint64_t instruction_identity(uint64_t offset)
{
	return hash_mix(LISTING_INSTRUCTION + 1, offset);
}

static struct error *open_annotation(struct app *app, struct binary *binary,
				     const struct function *function, uint64_t chosen)
{
	struct view *view = &app->views[VIEW_ANNOTATE];

	if (function->kind >= FUNCTION_UNKNOWN)
		return error_new("%s has no function to annotate; i tells why", binary->name->text);
	if (app->annotated.count == MAX_ANNOTATED)
		return error_new("%d calls deep is the limit; Esc goes back", MAX_ANNOTATED);
	if (app->annotated.count)
		vector_last(&app->annotated)->chosen = view->chosen;
	TRY(vector_push(&app->annotated, (struct annotated){}));

	struct error *error = annotation_init(current(app), binary, function);

	choose_view(app);
	view->chosen = chosen;
	view->selected = 0;
	app->wants_centring = true;
	if (error)
		close_annotation(app);
	return error;
}

void close_annotation(struct app *app)
{
	annotation_deinit(current(app));
	app->annotated.count--;
	app->views[VIEW_ANNOTATE].chosen =
		app->annotated.count ? vector_last(&app->annotated)->chosen : 0;
	app->wants_centring = true;
	choose_view(app);
}

struct error *annotate_selection(struct app *app, UNUSED int key)
{
	const struct line *line = view_selection(app->view);
	const struct site *site = line_row(line) && line->keys & KEY_BIT(SORT_SYM)
					  ? row_site(line->profile, line_row(line))
					  : NULL;

	if (app->annotated.count)
		return NULL;
	if (!site)
		return error_new("select a function to annotate; 5 turns the symbol column on");
	if (!site->function)
		return error_new("this row is in no known code; i tells why");
	return open_annotation(app, site->frame->mapping->binary, site->function, 0);
}

/* Whether instruction line @a comes before @b when they are ordered hottest first. */
static bool is_hotter(const struct line *a, const struct line *b)
{
	return a->self > b->self || (a->self == b->self && a < b);
}

/* The hot instruction next after @from in that order, or before it; with NULL, the first or last.
 */
static const struct line *next_hot(const struct view *view, const struct line *from, bool colder)
{
	const struct line *best = NULL;

	vector_for_each(line, &view->lines) {
		if (line->kind != LISTING_INSTRUCTION || !line->self || line == from ||
		    (from && is_hotter(from, line) != colder))
			continue;
		if (!best || is_hotter(line, best) == colder)
			best = line;
	}
	return best;
}

static struct error *list(struct app *app)
{
	struct annotation *annotation = current(app);
	struct query query = app_query(app);
	size_t lines_before = annotation->lines.count;

	TRY(annotation_count(annotation, &query, !app->hides_source));
	for (uint32_t i = 0; i < annotation->lines.count; i++) {
		const struct listing_line *entry = &annotation->lines.items[i];

		TRY(view_add(app->view,
			     &(struct line){ .identity = hash_mix(entry->kind + 1,
								  entry->instruction->offset),
					     .self = entry->period,
					     .item = i,
					     .kind = entry->kind },
			     false));
	}

	const struct line *hottest = next_hot(app->view, NULL, true);

	if (!app->view->chosen && hottest)
		app->view->chosen = hottest->identity;
	/* Source lines that arrive late move everything down. */
	app->wants_centring |= lines_before != annotation->lines.count;
	return NULL;
}

static void draw_heading(struct app *app, struct pen *pen)
{
	const struct annotation *annotation = current(app);
	struct label share = format_label("  %.2f%% of all, in ",
					  percent(annotation->period, app->profile.period));
	int tail = (int)strlen(share.text) +
		   pen_measure(pen, object_label(annotation->binary->name->text)) + 1;

	pen_cell(pen, STYLE_HEADING, SHARE_WIDTH, ALIGN_RIGHT, "Share");
	pen_write(pen, STYLE_HEADING, "  ");
	pen_cell(pen, STYLE_HEADING, MAX(pen_room(pen) - tail, pen_room(pen) / 2), ALIGN_SYMBOL,
		 annotation->function->name->text);
	pen_printf(pen, STYLE_HEADING, "%s%s", share.text,
		   object_label(annotation->binary->name->text));
}

static struct error *branch_target(const struct annotation *annotation,
				   const struct instruction *instruction,
				   const struct function **target)
{
	*target = NULL;
	if (instruction->flow == FLOW_NONE ||
	    instruction->target - annotation->function->start < annotation->function->size)
		return NULL;
	return binary_function_at(annotation->binary, instruction->target, 0, false, target);
}

static void describe(struct app *app, const struct line *line, struct buffer *text)
{
	const struct listing_line *entry = listed(app, line);
	const struct function *target;

	if (entry->kind == LISTING_INSTRUCTION) {
		buffer_printf(text, "%10" PRIx64 ":  %s", entry->instruction->address,
			      entry->instruction->text);
		if (!failed(branch_target(current(app), entry->instruction, &target)) && target &&
		    target->kind < FUNCTION_UNKNOWN)
			buffer_printf(text, " <%s>", target->name->text);
		return;
	}
	buffer_printf(text, "%s:%u  ", base_name(entry->path->text), entry->number);
	for (const char *at = entry->text ? entry->text + strspn(entry->text, " \t") : ""; *at;
	     at++)
		buffer_add(text, *at == '\t' || *at == '\r' ? " " : at, 1);
	if (entry->inlined)
		buffer_printf(text, "  (inlined %s)", entry->inlined->text);
}

static void draw_line(struct app *app, const struct line *line, struct pen *pen)
{
	AUTO_BUFFER struct buffer text = {};
	const struct listing_line *entry = listed(app, line);

	if (line->self && entry->kind == LISTING_SOURCE)
		pen_cell(pen, STYLE_ACCENT, SHARE_WIDTH, ALIGN_RIGHT,
			 format_label("%.2f%%", percent(line->self, current(app)->period)).text);
	else if (line->self)
		draw_share(pen, line->self, current(app)->period);
	pen_fill(pen, STYLE_PLAIN, SHARE_WIDTH + 2);
	describe(app, line, &text);
	pen_cell(pen,
		 entry->kind == LISTING_SOURCE ? STYLE_ACCENT
		 : line->self		       ? STYLE_PLAIN
					       : STYLE_DIM,
		 pen_room(pen), ALIGN_LEFT, buffer_text(&text));
}

static void draw(struct app *app)
{
	if (TAKE_OR(app->wants_centring, false))
		app->view->top = saturating_sub(app->view->selected, body_height(app) / 2);
	view_draw_lines(app);
}

static void go_to(struct app *app, const struct line *line)
{
	size_t index = line - app->view->lines.items;

	view_select(app->view, index);
	app->wants_centring = index < app->view->top || index >= app->view->top + body_height(app);
}

static struct error *go_to_hot(struct app *app, int key)
{
	const struct line *from = view_selection(app->view);
	bool colder = key != 'N';

	if (*app->search && key != 'H')
		return view_search(app, colder ? 1 : -1, 1);

	const struct line *line =
		key != 'H' && from && from->self && from->kind == LISTING_INSTRUCTION
			? next_hot(app->view, from, colder)
			: NULL;

	if ((line = line ?: next_hot(app->view, NULL, colder)))
		go_to(app, line);
	return NULL;
}

static struct error *follow(struct app *app, UNUSED int key)
{
	const struct line *line = view_selection(app->view);
	const struct instruction *instruction =
		line && line->kind == LISTING_INSTRUCTION ? listed(app, line)->instruction : NULL;
	const struct function *target;

	if (!instruction || instruction->flow == FLOW_NONE) {
		tell(app, STYLE_PLAIN, "Enter follows a direct call or jump");
		return NULL;
	}
	TRY(branch_target(current(app), instruction, &target));
	if (target)
		return open_annotation(app, current(app)->binary, target,
				       instruction->target == target->start
					       ? 0
					       : instruction_identity(instruction->target));
	vector_for_each(candidate, &app->view->lines)
		if (candidate->identity == instruction_identity(instruction->target))
			go_to(app, candidate);
	return NULL;
}

static struct error *toggle_source(struct app *app, UNUSED int key)
{
	const struct line *line = view_selection(app->view);

	if (line)
		app->view->chosen = instruction_identity(listed(app, line)->instruction->offset);
	app->hides_source = !app->hides_source;
	mark_stale(app, STALE_LINES);
	return NULL;
}

static const char *warning(const struct app *app)
{
	return app->annotated.count && current(app)->warnings.count
		       ? *vector_last(&current(app)->warnings)
		       : "";
}

static const struct binding bindings[] = {
	{ { 'n', 'N', 'H' },
	  go_to_hot,
	  "n N H",
	  "the next hot instruction, the previous, the hottest",
	  "n",
	  "Next hot",
	  1 },
	{ { KEY_RETURN, KEY_RIGHT },
	  follow,
	  "Enter",
	  "follow a call or jump; Esc comes back from a call",
	  NO_BAR },
	{ { KEY_LEFT }, back_up, NULL, NULL, "Esc", "Back", 2 },
	{ { 'v' }, toggle_source, "v", "source lines on or off", "v", "Source", 2 },
	{},
};

const struct view_type annotate_view = {
	.name = "Annotate",
	.bindings = bindings,

	.list = list,
	.draw_heading = draw_heading,
	.draw_line = draw_line,
	.warning = warning,
	.draw = draw,
	.describe = describe,
};
