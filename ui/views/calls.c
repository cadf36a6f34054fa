#include "ui/views/calls.h"

#define COUNT_WIDTH 11
#define TIME_WIDTH 8
#define BUCKET_WIDTH 17
#define WIDEST_BAR 60
#define SLOW_PER_MILLE 990

enum line_kind { LINE_OF_FUNCTION, LINE_OF_REMARK, LINE_OF_BUCKET, LINE_OF_CALL };

struct calls_view {
	struct view view;
	struct call_times times;
	struct sentence caveat;
};

static struct calls_view *calls_of(const struct view *view)
{
	return CONTAINER_OF(view, struct calls_view, view);
}

/* A line's row is its function, and its item a bucket or a call of that. */
static const struct timed_function *function_of(const struct view *view, const struct line *line)
{
	return &calls_of(view)->times.functions.items[line->row];
}

static struct error *add_detail(struct view *view, const struct line *parent, enum line_kind kind,
				size_t item, uint64_t mark)
{
	return view_add(
		view,
		&(struct line){ .identity = hash_mix(hash_mix(parent->identity, kind), mark),
				.row = parent->row,
				.item = item,
				.kind = kind,
				.depth = 1 },
		false);
}

static struct error *add_function(struct view *view, uint32_t number)
{
	const struct timed_function *function = &calls_of(view)->times.functions.items[number];
	struct line line = { .identity = hash_mix(function->symbol->hash, function->dso->hash),
			     .row = number,
			     .can_unfold = true };

	if (!strcasestr(function->symbol->text, view->scope->text_filter))
		return NULL;
	TRY(view_add(view, &line, !number || view->folding == UNFOLD_ALL));
	if (!line.is_unfolded)
		return NULL;
	if (function->unfinished || function->untimed)
		TRY(add_detail(view, &line, LINE_OF_REMARK, 0, 0));
	for (size_t i = 0; i < function->buckets.count; i++)
		if (function->buckets.items[i].count)
			TRY(add_detail(view, &line, LINE_OF_BUCKET, i,
				       function->buckets.items[i].least));
	for (size_t i = 0; i < function->slowest.count; i++)
		TRY(add_detail(view, &line, LINE_OF_CALL, i, function->slowest.items[i].began));
	return NULL;
}

static void release(struct view *view)
{
	call_times_deinit(&calls_of(view)->times);
}

static struct error *list(struct view *view)
{
	struct calls_view *calls = calls_of(view);

	TRY(call_times_init(&calls->times, &view->profile->scan.query));
	calls->caveat = call_times_caveat(&calls->times);
	for (uint32_t i = 0; i < calls->times.functions.count; i++)
		TRY(add_function(view, i));
	return NULL;
}

static void draw_heading(UNUSED struct view *view, struct pen *pen)
{
	static const char *const names[] = { "p50", "p90", "p99", "Max" };

	pen_cell(pen, STYLE_HEADING, COUNT_WIDTH, ALIGN_RIGHT, "Calls");
	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		pen_cell(pen, STYLE_HEADING, TIME_WIDTH, ALIGN_RIGHT, names[i]);
	pen_write(pen, STYLE_HEADING, "    Function");
}

static void draw_function(const struct timed_function *function, const struct line *line,
			  struct pen *pen)
{
	static const unsigned ranks[] = { 500, 900, 990, 1000 };

	pen_cell(pen, STYLE_BOLD, COUNT_WIDTH, ALIGN_RIGHT,
		 format_count(timed_function_calls(function)).text);
	for (size_t i = 0; i < ARRAY_SIZE(ranks); i++)
		pen_cell(
			pen, STYLE_BOLD, TIME_WIDTH, ALIGN_RIGHT,
			function->lengths.count
				? format_latency(timed_function_percentile(function, ranks[i])).text
				: "-");
	pen_write(pen, STYLE_PLAIN, "  ");
	view_draw_branch(line, pen);
	pen_cell(pen, STYLE_BOLD, pen_room(pen), ALIGN_SYMBOL, function->symbol->text);
}

static void draw_bucket(const struct timed_function *function, const struct call_bucket *bucket,
			struct pen *pen)
{
	pen_cell(pen, STYLE_PLAIN, COUNT_WIDTH, ALIGN_RIGHT, format_count(bucket->count).text);
	pen_cell(pen, STYLE_PLAIN, BUCKET_WIDTH, ALIGN_RIGHT, call_bucket_label(bucket).text);
	pen_write(pen, STYLE_PLAIN, "  ");

	size_t width = call_bucket_bar(function, bucket, CLAMP(pen_room(pen) - 1, 1, WIDEST_BAR));

	for (size_t i = 0; i < width; i++)
		pen_bar(pen, STYLE_WARM, 0.6);
}

static void draw_call(const struct view *view, const struct timed_call *call, bool is_first,
		      struct pen *pen)
{
	pen_cell(pen, STYLE_DIM, COUNT_WIDTH, ALIGN_RIGHT, is_first ? "slowest" : "");
	pen_cell(pen, call->is_unfinished ? STYLE_WARNING : STYLE_PLAIN, BUCKET_WIDTH, ALIGN_RIGHT,
		 format_label("%s%s", call->is_unfinished ? "running " : "",
			      format_latency(call->length).text)
			 .text);
	pen_printf(pen, STYLE_PLAIN, "  at %s  %s (tid %d)",
		   scope_time_label(view->scope, call->began, true).text, call->comm->name->text,
		   call->comm->thread->tid);
}

static void draw_line(struct view *view, const struct line *line, struct pen *pen)
{
	const struct timed_function *function = function_of(view, line);

	if (line->kind == LINE_OF_FUNCTION)
		draw_function(function, line, pen);
	else if (line->kind == LINE_OF_REMARK)
		pen_printf(pen, STYLE_DIM, "    %s", timed_function_remark(function).text);
	else if (line->kind == LINE_OF_BUCKET)
		draw_bucket(function, &function->buckets.items[line->item], pen);
	else
		draw_call(view, &function->slowest.items[line->item], !line->item, pen);
}

static void describe(struct view *view, const struct line *line, struct buffer *text)
{
	const struct timed_function *function = function_of(view, line);

	if (line->kind == LINE_OF_FUNCTION)
		buffer_puts(text, function->symbol->text);
	else if (line->kind == LINE_OF_CALL)
		buffer_puts(text, function->slowest.items[line->item].comm->name->text);
}

static const char *warning(const struct view *view)
{
	return calls_of(view)->caveat.text;
}

const struct timed_call *calls_view_call(const struct view *view)
{
	const struct line *line = view_selection(view);

	return line && line->kind == LINE_OF_CALL
		       ? &function_of(view, line)->slowest.items[line->item]
		       : NULL;
}

uint64_t calls_view_threshold(const struct view *view)
{
	const struct line *line = view_selection(view);
	const struct timed_function *function = line ? function_of(view, line) : NULL;

	if (!line)
		return 0;
	if (line->kind == LINE_OF_BUCKET)
		return MAX(function->buckets.items[line->item].least, 1);
	if (line->kind == LINE_OF_CALL)
		return MAX(calls_view_call(view)->length - 1, 1);

	uint64_t threshold = timed_function_percentile(function, SLOW_PER_MILLE);

	/* With few calls, that is the slowest of them. */
	return MAX(
		saturating_sub(threshold, threshold == timed_function_percentile(function, 1000)),
		1);
}

/* Late names make a new answer only if the question was about names. */
static uint32_t keys(UNUSED const struct view *view)
{
	return KEY_BIT(SORT_SYM);
}

const struct view_type calls_view = {
	.name = "Calls",
	.size = sizeof(struct calls_view),
	.list = list,
	.keys = keys,
	.draw_heading = draw_heading,
	.draw_line = draw_line,
	.describe = describe,
	.warning = warning,
	.why_empty = "No timed call in this window.",
	.heading_is_fixed = true,
	.release = release,
};
