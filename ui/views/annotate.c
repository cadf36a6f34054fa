#include "ui/views/annotate.h"

#include <inttypes.h>

#include "query/annotation.h"
#include "ui/columns.h"

#define MAX_ANNOTATED 100
/* With fewer samples, a percentage would claim more than is known. */
#define FEW_SAMPLES 30
#define TAB_WIDTH 4

/* A function that is being annotated; following a call stacks another on top. */
struct annotated {
	struct annotation annotation;
	uint64_t chosen; /* its selection, while another is on top */
};

struct annotate_view {
	struct view view;
	VECTOR(struct annotated) stack;
	bool hides_source, wants_centring;
};

static struct annotate_view *annotate_of(const struct view *view)
{
	return CONTAINER_OF(view, struct annotate_view, view);
}

static struct annotation *current(const struct view *view)
{
	return &vector_last(&annotate_of(view)->stack)->annotation;
}

static const struct listing_line *listed(const struct view *view, const struct line *line)
{
	return &current(view)->lines.items[line->item];
}

static uint64_t instruction_identity(uint64_t offset)
{
	return hash_mix(LISTING_INSTRUCTION + 1, offset);
}

static void close_annotation(struct view *view)
{
	struct annotate_view *annotate = annotate_of(view);

	view_clear(view);
	annotation_deinit(current(view));
	annotate->stack.count--;
	view->chosen = annotate->stack.count ? vector_last(&annotate->stack)->chosen : 0;
	annotate->wants_centring = true;
}

static struct error *open_annotation(struct view *view, struct binary *binary,
				     const struct function *function,
				     struct script_function *script, uint64_t chosen)
{
	if (function->kind == FUNCTION_PENDING)
		return error_new("the names of %s are still loading", binary->name->text);
	if (function->kind == FUNCTION_UNKNOWN)
		return error_new("%s has no function to annotate; i tells why", binary->name->text);
	if (annotate_of(view)->stack.count == MAX_ANNOTATED)
		return error_new("%d calls deep is the limit; Esc goes back", MAX_ANNOTATED);
	if (annotate_of(view)->stack.count)
		vector_last(&annotate_of(view)->stack)->chosen = view->chosen;
	TRY(vector_push(&annotate_of(view)->stack, (struct annotated){}));

	struct error *error = annotation_init(current(view), binary, function, script);

	view_clear(view);
	view->chosen = chosen;
	view->selected = 0;
	annotate_of(view)->wants_centring = true;
	if (error)
		close_annotation(view);
	return error;
}

struct error *annotate_view_open(struct view *view, const struct line *line)
{
	const struct site *site = line_row(line) && line->keys & KEY_BIT(SORT_SYM)
					  ? row_site(line->profile, line_row(line))
					  : NULL;

	if (annotate_of(view)->stack.count)
		return NULL;
	if (!site)
		return error_new("select a function to annotate; 5 turns the symbol column on");
	if (!site->function)
		return error_new("this row is in no known code; i tells why");
	return open_annotation(view, frame_binary(site->frame), site->function,
			       frame_is_script(site->frame) ? site->frame->script : NULL, 0);
}

/* Whether instruction line @a comes before @b when they are ordered hottest first. */
static bool is_hotter(const struct line *a, const struct line *b)
{
	return a->self > b->self || (a->self == b->self && a < b);
}

/*
 * The hot instruction next after @from in that order, or before it; with NULL, the first or last.
 */
static const struct line *next_hot(const struct view *view, const struct line *from, bool colder)
{
	const struct line *best = NULL;

	vector_for_each(line, &view->lines) {
		if (line->kind == LISTING_SOURCE || !line->self || line == from ||
		    (from && is_hotter(from, line) != colder))
			continue;
		if (!best || is_hotter(line, best) == colder)
			best = line;
	}
	return best;
}

static struct error *list(struct view *view)
{
	struct annotation *annotation = current(view);
	struct query query = view->profile->scan.query;
	size_t lines_before = annotation->lines.count;

	TRY(annotation_count(annotation, &query, !annotate_of(view)->hides_source));
	for (uint32_t i = 0; i < annotation->lines.count; i++) {
		const struct listing_line *entry = &annotation->lines.items[i];

		TRY(view_add(view,
			     &(struct line){ .identity = hash_mix(entry->kind + 1,
								  entry->instruction->offset),
					     .self = entry->cost.period +
						     (annotation->script || !annotation->cost.period
							      ? entry->cost.callees
							      : 0),
					     .item = i,
					     .kind = entry->kind },
			     false));
	}

	const struct line *hottest = next_hot(view, NULL, true);

	if (!view->chosen && hottest)
		view->chosen = hottest->identity;
	/* Source lines that arrive late move everything down. */
	annotate_of(view)->wants_centring |= lines_before != annotation->lines.count;
	return NULL;
}

static void draw_heading(struct view *view, struct pen *pen)
{
	const struct annotation *annotation = current(view);
	struct label share = format_label("  %.2f%% of all, in ",
					  percent(annotation->cost.period, view->profile->period));
	int tail = (int)strlen(share.text) +
		   pen_measure(pen, object_label(annotation->binary->name->text)) + 1;

	pen_cell(pen, STYLE_HEADING, SHARE_WIDTH, ALIGN_RIGHT, "Share");
	if (annotation->cost.callees)
		pen_cell(pen, STYLE_HEADING, SHARE_WIDTH + 1, ALIGN_RIGHT, "Callees");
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

static void describe(struct view *view, const struct line *line, struct buffer *text)
{
	const struct listing_line *entry = listed(view, line);
	const struct function *target;

	if (entry->kind == LISTING_INSTRUCTION) {
		buffer_printf(text, "%10" PRIx64 ":  %s", entry->instruction->address,
			      entry->instruction->text);
		if (!failed(branch_target(current(view), entry->instruction, &target)) && target &&
		    target->kind < FUNCTION_UNKNOWN)
			buffer_printf(text, " <%s>", target->name->text);
		return;
	}
	if (entry->kind == LISTING_SCRIPT) {
		buffer_printf(text, "%5u  ", entry->number);
		for (const char *at = entry->text ?: (entry->number ? "" : "(line not known)"); *at;
		     at++)
			buffer_fill(text, (char)(*at == '\t' || *at == '\r' ? ' ' : *at),
				    *at == '\t' ? TAB_WIDTH : 1);
		return;
	}
	buffer_printf(text, "%s:%u  ", base_name(entry->path->text), entry->number);
	for (const char *at = entry->text ? entry->text + strspn(entry->text, " \t") : ""; *at;
	     at++)
		buffer_add(text, *at == '\t' || *at == '\r' ? " " : at, 1);
	if (entry->inlined)
		buffer_printf(text, "  (inlined %s)", entry->inlined->text);
}

static void draw_cost(struct pen *pen, const struct listing_line *entry, struct cost whole)
{
	struct cost cost = entry->cost;
	enum style style = entry->kind == LISTING_SOURCE ? STYLE_ACCENT : STYLE_PLAIN;

	if (cost.period && whole.samples < FEW_SAMPLES)
		pen_cell(pen, style, SHARE_WIDTH, ALIGN_RIGHT,
			 format_label("%" PRIu64 "/%" PRIu64, cost.samples, whole.samples).text);
	else if (cost.period && entry->kind == LISTING_SOURCE)
		pen_cell(pen, style, SHARE_WIDTH, ALIGN_RIGHT,
			 format_label("%.2f%%", percent(cost.period, whole.period)).text);
	else if (cost.period)
		draw_share(pen, cost.period, whole.period);
	pen_fill(pen, STYLE_PLAIN, SHARE_WIDTH + 1);
	if (cost.callees)
		pen_cell(pen, style, SHARE_WIDTH, ALIGN_RIGHT,
			 format_label("%.2f%%", percent(cost.callees, whole.period + whole.callees))
				 .text);
	pen_fill(pen, STYLE_PLAIN, whole.callees ? 2 * SHARE_WIDTH + 3 : SHARE_WIDTH + 2);
}

static void draw_line(struct view *view, const struct line *line, struct pen *pen)
{
	AUTO_BUFFER struct buffer text = {};
	const struct listing_line *entry = listed(view, line);

	draw_cost(pen, entry, current(view)->cost);
	describe(view, line, &text);
	pen_cell(pen,
		 entry->kind == LISTING_SOURCE	     ? STYLE_ACCENT
		 : line->self || entry->cost.callees ? STYLE_PLAIN
						     : STYLE_DIM,
		 pen_room(pen), ALIGN_LEFT, buffer_text(&text));
}

static void draw(struct view *view)
{
	if (annotate_of(view)->wants_centring)
		view->top = saturating_sub(view->selected, canvas_body_height(view->canvas) / 2);
	annotate_of(view)->wants_centring = false;
	view_draw_lines(view);
}

static void go_to(struct view *view, const struct line *line)
{
	size_t index = line - view->lines.items;

	view_select(view, index);
	annotate_of(view)->wants_centring =
		index < view->top || index >= view->top + canvas_body_height(view->canvas);
}

static struct error *go_to_hot(struct view *view, enum action action)
{
	const struct line *from = view_selection(view);
	bool colder = action != ACTION_PREVIOUS_MATCH;

	if (*view->scope->search && action != ACTION_HOTTEST)
		return view_search(view, colder ? 1 : -1, 1);

	const struct line *line =
		action != ACTION_HOTTEST && from && from->self && from->kind != LISTING_SOURCE
			? next_hot(view, from, colder)
			: NULL;

	if ((line = line ?: next_hot(view, NULL, colder)))
		go_to(view, line);
	return NULL;
}

static struct error *follow(struct view *view)
{
	const struct line *line = view_selection(view);
	const struct instruction *instruction =
		line && line->kind == LISTING_INSTRUCTION ? listed(view, line)->instruction : NULL;
	const struct function *target;

	if (!instruction || instruction->flow == FLOW_NONE) {
		tell(view->message, STYLE_PLAIN, "Enter follows a direct call or jump");
		return NULL;
	}
	TRY(branch_target(current(view), instruction, &target));
	if (target)
		return open_annotation(view, current(view)->binary, target, NULL,
				       instruction->target == target->start
					       ? 0
					       : instruction_identity(instruction->target));
	vector_for_each(candidate, &view->lines)
		if (candidate->identity == instruction_identity(instruction->target))
			go_to(view, candidate);
	return NULL;
}

static void toggle_source(struct view *view)
{
	const struct line *line = view_selection(view);

	if (line)
		view->chosen = instruction_identity(listed(view, line)->instruction->offset);
	annotate_of(view)->hides_source = !annotate_of(view)->hides_source;
}

static const char *warning(const struct view *view)
{
	return annotate_of(view)->stack.count && current(view)->warnings.count
		       ? *vector_last(&current(view)->warnings)
		       : "";
}

static struct error *act(struct view *view, struct request *request)
{
	enum action action = request->action;

	request->action = ACTION_NONE;
	if (action == ACTION_OPEN)
		return follow(view);
	if (action == ACTION_NEXT_MATCH || action == ACTION_PREVIOUS_MATCH ||
	    action == ACTION_HOTTEST)
		return go_to_hot(view, action);
	if (action == ACTION_BACK)
		close_annotation(view);
	else if (action == ACTION_TOGGLE_SOURCE)
		toggle_source(view);
	else
		request->action = action;
	return NULL;
}

bool annotate_view_is_open(const struct view *view)
{
	return annotate_of(view)->stack.count;
}

bool annotate_view_awaits_lines(const struct view *view)
{
	return annotate_view_is_open(view) && current(view)->is_pending;
}

void annotate_view_close(struct view *view)
{
	while (annotate_view_is_open(view))
		close_annotation(view);
}

static void deinit(struct view *view)
{
	annotate_view_close(view);
	vector_free(&annotate_of(view)->stack);
}

const struct view_type annotate_view = {
	.name = "Annotate",
	.size = sizeof(struct annotate_view),
	.list = list,
	.draw_heading = draw_heading,
	.draw_line = draw_line,
	.act = act,
	.draw = draw,
	.describe = describe,
	.warning = warning,
	.deinit = deinit,
};
