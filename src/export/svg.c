/*
 * A flame graph in one SVG file. It is complete as a picture; its script adds zoom and search, and
 * only ever reads names as text.
 */
#include <math.h>

#include "base/shorten.h"
#include "base/text.h"
#include "export/flames.h"
#include "export/formats.h"
#include "export/svg_script.h"

/* In pixels. */
#define PAGE_WIDTH 1200
#define MARGIN 10
#define GRAPH_WIDTH (PAGE_WIDTH - 2 * MARGIN)
#define HEADING_HEIGHT 44
#define NOTE_HEIGHT 16
#define FOOTER_HEIGHT 30
#define ROW_HEIGHT 17
#define LETTER_WIDTH 7.3
#define PADDING 3
#define MIN_LETTERS 3

/* Narrower flames are left out, which bounds what a browser has to hold. */
#define MIN_SHARE 0.0001
#define MAX_FLAMES 20000

/* In points of share. The strongest colour stands for the largest change, but for no less. */
#define LEAST_FULL_CHANGE 10
#define ELLIPSIS "\xe2\x80\xa6"
#define HEADING_LETTERS 100
#define NOTE_LETTERS 144

struct drawing {
	const struct extract *extract;
	const struct export_comparison *comparison; /* or NULL */
	enum event_unit unit;
	struct flames flames;
	uint32_t depth;	    /* of the deepest flame that is drawn */
	uint32_t notes;	    /* the lines below the heading */
	double full_change; /* that gets the strongest colour */
	struct buffer out, plain, readable, shortened;
};

static void drawing_deinit(struct drawing *drawing)
{
	flames_deinit(&drawing->flames);
	buffer_deinit(&drawing->out);
	buffer_deinit(&drawing->plain);
	buffer_deinit(&drawing->readable);
	buffer_deinit(&drawing->shortened);
}

static double part_of_width(const struct drawing *drawing, uint64_t period)
{
	return percent(period, flame_at(&drawing->flames, 0)->period) / 100;
}

static double size_of(const struct drawing *drawing, const struct flame_node *flame)
{
	return flame->depth ? part_of_width(drawing, flame->period) : 1;
}

/* What has vanished takes room in the picture, but none of the time after. */
static uint64_t period_after(const struct drawing *drawing, const struct flame_node *flame)
{
	if (flame->has_vanished)
		return 0;
	return flame->depth ? flame->period : flame->period - drawing->flames.vanished;
}

static double share_before(const struct drawing *drawing, const struct flame_node *flame)
{
	return percent(flame->baseline_period, drawing->flames.whole_before);
}

static double share_after(const struct drawing *drawing, const struct flame_node *flame)
{
	return percent(period_after(drawing, flame), drawing->flames.whole_after);
}

static double change_of(const struct drawing *drawing, const struct flame_node *flame)
{
	return share_after(drawing, flame) - share_before(drawing, flame);
}

static uint32_t top_of_row(const struct drawing *drawing, uint32_t depth)
{
	return HEADING_HEIGHT + MAX(drawing->notes, 1) * NOTE_HEIGHT +
	       (drawing->depth - depth) * ROW_HEIGHT;
}

static bool is_of_waits(const struct drawing *drawing)
{
	return drawing->unit == UNIT_WAIT_NANOSECONDS || drawing->unit == UNIT_WALL_NANOSECONDS;
}

/* Waits, calls and allocations differ in size, so their number would not explain a width. */
static struct label format_amount(const struct drawing *drawing, uint64_t samples, uint64_t period)
{
	if (unit_is_bytes(drawing->unit))
		return format_size(period);
	if (drawing->unit >= UNIT_WAIT_NANOSECONDS)
		return format_label("%.3f s", to_seconds(period));
	return format_label("%s sample%s", format_count(samples).text, samples == 1 ? "" : "s");
}

/* Red grew and blue shrank. Even the strongest is light enough for black text. */
static void put_colour_of_change(struct drawing *drawing, const struct flame_node *flame)
{
	double change = change_of(drawing, flame);
	double strength = sqrt(MIN(fabs(change) / drawing->full_change, 1));
	unsigned strong = 228 + (unsigned)(27 * strength), weak = 228 - (unsigned)(130 * strength);

	if (change > 0)
		buffer_printf(&drawing->out, "#%02x%02x%02x", strong, weak, weak);
	else
		buffer_printf(&drawing->out, "#%02x%02x%02x", weak, (weak + 228) / 2, strong);
}

/*
 * Warm for user code, green for scripts, blue for the kernel, violet for the kinds of waits, grey
 * for the rest. The name picks the shade.
 */
static void put_colour(struct buffer *out, const struct flame_node *flame)
{
	uint64_t hash = string_hash(flame->key.name);
	unsigned first = (hash >> 8) % 64, second = (hash >> 24) % 32;

	if (flame->is_wait_kind)
		buffer_printf(out, "#%02x%02x%02x", 175 + second, 165 + first / 2, 235);
	else if (!flame->depth || flame->is_comm ||
		 (!flame->is_kernel && *flame->key.name->text == '['))
		buffer_printf(out, "#%06x", (195 + second) * 0x010101);
	else if (flame->key.script)
		buffer_printf(out, "#%02x%02x%02x", 120 + first, 205 + second, 170);
	else if (flame->is_kernel)
		buffer_printf(out, "#%02x%02x%02x", 120 + first, 180 + second, 240);
	else
		buffer_printf(out, "#%02x%02x%02x", 250, 135 + first * 3 / 2, 70 + second);
}

typedef void shortener(struct buffer *out, const char *text, size_t width, const char *ellipsis);

static void put_shortened(struct drawing *drawing, const char *text, size_t room,
			  shortener *shorten)
{
	drawing->plain.size = drawing->shortened.size = 0;
	text_escape(&drawing->plain, text, TEXT_PLAIN);
	shorten(&drawing->shortened, buffer_text(&drawing->plain), room, ELLIPSIS);
	text_escape(&drawing->out, buffer_text(&drawing->shortened), TEXT_XML);
}

/* Appends as much of @name as a box of @width has room for. */
static void put_label(struct drawing *drawing, const struct flame_node *flame, const char *name,
		      double width)
{
	int room = (int)((width - 2 * PADDING) / LETTER_WIDTH);

	if (room < MIN_LETTERS)
		return;
	if (flame->is_comm) {
		put_shortened(drawing, name, room, text_shorten_command);
		return;
	}
	drawing->readable.size = 0;
	symbol_for_reading(&drawing->readable, name);
	put_shortened(drawing, buffer_text(&drawing->readable), room, text_shorten);
}

static void put_tooltip(struct drawing *drawing, const struct flame_node *flame, const char *name)
{
	struct label amount = format_amount(drawing, flame->samples, period_after(drawing, flame));
	struct buffer *out = &drawing->out;

	text_escape(out, name, TEXT_XML);
	if (flame->key.script) {
		buffer_puts(out, " in ");
		text_escape(out, flame->key.script->text, TEXT_XML);
	}
	if (!drawing->comparison)
		buffer_printf(out, " (%s, %.2f%%)", amount.text, 100 * size_of(drawing, flame));
	else if (flame->has_vanished)
		buffer_printf(out, " (%.2f%% has vanished here)", share_before(drawing, flame));
	else
		buffer_printf(out, " (%s, %.2f%%; was %.2f%%, %+.2f)", amount.text,
			      share_after(drawing, flame), share_before(drawing, flame),
			      change_of(drawing, flame));
}

/* How many letters of the tooltip come before the function's own name. */
static size_t letters_before_own_name(struct drawing *drawing, const char *name)
{
	size_t letters = 0;

	drawing->plain.size = 0;
	text_escape(&drawing->plain, name, TEXT_PLAIN);

	const char *text = buffer_text(&drawing->plain);

	for (size_t at = symbol_own_name(text).from; at--;)
		letters += (text[at] & 0xc0) != 0x80;
	return letters;
}

static void put_flame(struct drawing *drawing, const struct flame_node *flame)
{
	const char *name = flame->depth ? flame->key.name->text : "all";
	double from = part_of_width(drawing, flame->offset), size = size_of(drawing, flame);
	double x = MARGIN + from * GRAPH_WIDTH, width = size * GRAPH_WIDTH;
	uint32_t y = top_of_row(drawing, flame->depth);
	struct buffer *out = &drawing->out;
	size_t own = flame->is_comm ? 0 : letters_before_own_name(drawing, name);

	buffer_printf(out, "<g data-depth=\"%u\" data-from=\"%.8f\" data-size=\"%.8f\"",
		      flame->depth, from, size);
	if (own)
		buffer_printf(out, " data-own=\"%zu\"", own);
	buffer_puts(out, flame->has_vanished ? " class=\"vanished\"><title>" : "><title>");
	put_tooltip(drawing, flame, name);
	buffer_printf(
		out,
		"</title><rect x=\"%.2f\" y=\"%u\" width=\"%.2f\" height=\"%d\" rx=\"2\" fill=\"",
		x, y, width, ROW_HEIGHT - 1);
	if (drawing->comparison)
		put_colour_of_change(drawing, flame);
	else
		put_colour(out, flame);
	buffer_printf(out, "\"/><text x=\"%.2f\" y=\"%u\">", x + PADDING, y + ROW_HEIGHT - 5);
	put_label(drawing, flame, name, width);
	buffer_puts(out, "</text></g>\n");
}

/* "1,998 samples of cpu-clock in v1.data on web-1, 2026-01-01 12:00:00 UTC, for 2s" */
static void describe(const struct drawing *drawing, const struct extract *extract,
		     struct buffer *text)
{
	const struct extract_host *host = extract->hosts.items;
	struct label amount =
		format_amount(drawing, extract->sample_count, extract_period(extract));

	buffer_puts(text, amount.text);
	if (is_of_waits(drawing))
		buffer_puts(text,
			    drawing->unit == UNIT_WALL_NANOSECONDS ? " of wall time" : " of waits");
	else if (extract->events.count)
		buffer_printf(text, " of %s", extract->events.items->name->text);
	if (extract->omits_idle_threads)
		buffer_puts(text, " (idle threads left out)");
	if (extract->hosts.count > 1)
		buffer_printf(text, " in %zu files", extract->hosts.count);
	if (extract->hosts.count == 1 && host->target->length)
		buffer_printf(text, " in %s", base_name(host->target->text));
	if (extract->hosts.count == 1 && host->hostname->length)
		buffer_printf(text, " on %s", host->hostname->text);
	if (extract->wall_time)
		buffer_printf(text, ", %s", format_wall_time(extract->wall_time, "%F %T %Z").text);
	if (extract->duration >= MILLISECOND)
		buffer_printf(text, ", for %s", format_duration(extract->duration).text);
}

/* "lock 12.100 s, disk 0.400 s", the longest first. */
static void describe_kinds(const struct drawing *drawing, struct buffer *text)
{
	const struct extract *extract = drawing->extract;
	/* The last is for the samples of wall time that are no waits. */
	uint64_t periods[WAIT_KINDS + 1] = {};

	vector_for_each(total, &extract->totals) {
		const struct extract_context *context =
			&extract->contexts.items[total->key.context];
		const char *name = context->wait->text;
		enum wait_kind kind = 0;

		if (!context->state->length)
			continue;
		while (kind < WAIT_KINDS && strcmp(name, wait_kind_name(kind)) != 0)
			kind++;
		periods[kind] = saturating_add(periods[kind], total->period);
	}
	for (const char *separator = "";; separator = ", ") {
		size_t longest = 0;

		for (size_t kind = 0; kind <= WAIT_KINDS; kind++)
			longest = periods[kind] > periods[longest] ? kind : longest;
		if (!periods[longest])
			return;
		buffer_printf(text, "%s%s %s", separator,
			      longest < WAIT_KINDS ? drawn_wait_kind(wait_kind_name(longest))
						   : thread_state_name(STATE_RUNNING),
			      format_amount(drawing, 0, periods[longest]).text);
		periods[longest] = 0;
	}
}

static void describe_vanished(const struct flames *flames, struct buffer *text)
{
	buffer_puts(text, "Widths are shares after. ");
	if (flames->vanished)
		buffer_printf(
			text, "What has vanished is at the right, and had %.2f%%",
			percent(flames->vanished, flames->whole_after ?: flames->whole_before));
	else
		buffer_puts(text, "Nothing has clearly vanished");
	if (flames->too_rare)
		buffer_printf(text, "; rare stacks that had %.2f%% may be missing by chance",
			      percent(flames->too_rare, flames->whole_before));
	buffer_puts(text, ".");
}

/* Moves @text into the next line below the heading. */
static void put_note(struct drawing *drawing, struct buffer *text, uint32_t *line)
{
	buffer_printf(&drawing->out, "<text class=\"note\" x=\"%d\" y=\"%u\">", MARGIN,
		      HEADING_HEIGHT + *line * NOTE_HEIGHT);
	put_shortened(drawing, buffer_text(text), NOTE_LETTERS, text_shorten_middle);
	buffer_puts(&drawing->out, "</text>\n");
	text->size = 0;
	(*line)++;
}

#define COMPARISON_NOTES 3

static struct error *put_heading(struct drawing *drawing)
{
	const struct export_comparison *comparison = drawing->comparison;
	AUTO_BUFFER struct buffer text = {};
	uint32_t line = 0;

	if (comparison)
		buffer_puts(&text, "What changed: red grew in share, blue shrank");
	else
		describe(drawing, drawing->extract, &text);
	buffer_puts(&drawing->out,
		    "<text id=\"heading\" x=\"50%\" y=\"24\" text-anchor=\"middle\">");
	put_shortened(drawing, buffer_text(&text), HEADING_LETTERS, text_shorten_middle);
	buffer_puts(&drawing->out, "</text>\n");
	text.size = 0;
	if (comparison) {
		buffer_puts(&text,
			    comparison->is_of_calls ? "Before, the other calls: " : "Before: ");
		describe(drawing, comparison->baseline, &text);
		put_note(drawing, &text, &line);
		buffer_puts(&text,
			    comparison->is_of_calls ? "After, the slow calls:   " : "After:  ");
		describe(drawing, drawing->extract, &text);
		put_note(drawing, &text, &line);
		describe_vanished(&drawing->flames, &text);
		put_note(drawing, &text, &line);
	}
	if (is_of_waits(drawing)) {
		buffer_puts(&text, comparison ? "By kind, after: " : "By kind: ");
		describe_kinds(drawing, &text);
		put_note(drawing, &text, &line);
	}
	assert(line == drawing->notes);
	return buffer_check(&text);
}

/* Everything before the first flame. */
static struct error *put_frame(struct drawing *drawing)
{
	uint32_t height = top_of_row(drawing, 0) + ROW_HEIGHT + FOOTER_HEIGHT;
	uint64_t width = flame_at(&drawing->flames, 0)->period;
	struct buffer *out = &drawing->out;

	buffer_printf(out,
		      "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
		      "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%u\" "
		      "viewBox=\"0 0 %d %u\">\n%s"
		      "<rect width=\"100%%\" height=\"100%%\" fill=\"#fcfcfa\"/>\n",
		      PAGE_WIDTH, height, PAGE_WIDTH, height, svg_style);
	TRY(put_heading(drawing));
	buffer_printf(
		out,
		"<text id=\"reset\" class=\"button hidden\" x=\"%d\" y=\"24\">Reset zoom</text>\n"
		"<text id=\"search\" class=\"button hidden\" x=\"%d\" y=\"24\" "
		"text-anchor=\"end\">Search</text>\n"
		"<text id=\"matched\" x=\"%d\" y=\"44\" text-anchor=\"end\"/>\n"
		"<text id=\"details\" x=\"%d\" y=\"%u\"/>\n",
		MARGIN, PAGE_WIDTH - MARGIN, PAGE_WIDTH - MARGIN, MARGIN, height - MARGIN);
	/* The scale turns a part of the width into a share. */
	buffer_printf(out,
		      "<g id=\"flames\" data-margin=\"%d\" data-width=\"%d\" data-padding=\"%d\" "
		      "data-letter=\"%g\" data-fewest=\"%d\" data-scale=\"%.8f\">\n",
		      MARGIN, GRAPH_WIDTH, PADDING, LETTER_WIDTH, MIN_LETTERS,
		      drawing->comparison ? percent(width, drawing->flames.whole_after) / 100 : 1);
	return NULL;
}

/* Deep stacks have many flames above each sliver, so the limit of width rises until few are left.
 */
static double narrowest_drawn(const struct drawing *drawing)
{
	double least = MIN_SHARE / 2;

	for (size_t count = SIZE_MAX; count > MAX_FLAMES && least < 1;) {
		least = MIN(2 * least, 1);
		count = 0;
		for (uint32_t i = 0; i < drawing->flames.nodes.count; i++)
			count += size_of(drawing, flame_at(&drawing->flames, i)) >= least;
	}
	return least;
}

static void measure(struct drawing *drawing, double least)
{
	drawing->notes = (drawing->comparison ? COMPARISON_NOTES : 0) + is_of_waits(drawing);
	drawing->full_change = LEAST_FULL_CHANGE;
	for (uint32_t i = 0; i < drawing->flames.nodes.count; i++) {
		const struct flame_node *flame = flame_at(&drawing->flames, i);

		if (size_of(drawing, flame) < least)
			continue;
		drawing->depth = MAX(drawing->depth, flame->depth);
		drawing->full_change = MAX(drawing->full_change, fabs(change_of(drawing, flame)));
	}
}

struct error *export_svg(struct export_output *output)
{
	const struct extract *extract = output->extract;
	AUTO(drawing_deinit) struct drawing drawing = { .extract = extract, .flames = NO_FLAMES };
	uint32_t number = 0;

	if (output->comparison.baseline)
		drawing.comparison = &output->comparison;
	if (extract->events.count)
		drawing.unit = extract->events.items->unit;
	TRY(flames_build_drawn(&drawing.flames, output));

	double least = narrowest_drawn(&drawing);

	measure(&drawing, least);
	TRY(put_frame(&drawing));
	do {
		const struct flame_node *flame = flame_at(&drawing.flames, number);

		if (size_of(&drawing, flame) >= least)
			put_flame(&drawing, flame);
		if (drawing.out.size >= EXPORT_CHUNK_SIZE)
			TRY(destination_flush(&output->destination, &drawing.out));
	} while ((number = flame_after(&drawing.flames, number)));
	buffer_printf(&drawing.out, "</g>\n%s</svg>\n", svg_script);
	TRY(buffer_check(&drawing.plain));
	return destination_flush(&output->destination, &drawing.out);
}
