#include "export/report_why.h"

#include <inttypes.h>

#include "source/operations.h"

#define TEXT_WIDTH 80
#define INDENT "   "

/* A shell must take any name as one word, and do nothing with it. */
static void put_word(struct buffer *out, const char *word)
{
	static const char plain[] =
		"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+.,/:@=";

	buffer_u8(out, ' ');
	if (*word && !word[strspn(word, plain)]) {
		buffer_puts(out, word);
		return;
	}
	buffer_u8(out, '\'');
	for (; *word; word++) {
		if (*word == '\'')
			buffer_puts(out, "'\\''");
		else
			buffer_u8(out, *word);
	}
	buffer_u8(out, '\'');
}

static void put_option(struct buffer *out, const char *option, const char *value)
{
	put_word(out, option);
	put_word(out, value);
}

static void put_view_options(struct buffer *out, const struct evidence *evidence)
{
	switch (evidence->view) {
	case SHOWS_CAUSES:
		put_option(out, "--blame", evidence->waiter);
		break;
	case SHOWS_WAITS:
		put_option(out, "-e", WAIT_EVENT);
		break;
	case SHOWS_PAGES:
	case SHOWS_BLOCKS:
		put_option(out, "-e", evidence->view == SHOWS_PAGES ? MEMORY_EVENT : HEAP_EVENT);
		break;
	default:
		break;
	}
}

/* Without a file, the evidence is gone, and the command looks again. */
static void put_live_command(struct buffer *out, const struct why_report *report,
			     const struct finding *finding)
{
	const struct evidence *evidence = &finding->evidence;
	static const char *const options[] = { [SHOWS_CPU] = "",
					       [SHOWS_DIFF] = "",
					       [SHOWS_WAITS] = " --off-cpu",
					       [SHOWS_CAUSES] = " --off-cpu",
					       [SHOWS_PAGES] = " --memory",
					       [SHOWS_BLOCKS] = " --heap",
					       [SHOWS_SIZES] = " --memory" };

	struct label waiter = format_label("%d", evidence->pid),
		     cause = format_label(",%d", finding->pid);
	bool is_caused_by_another = evidence->view == SHOWS_CAUSES &&
				    strcmp(finding->comm, evidence->process) != 0 &&
				    finding->pid != evidence->pid;

	buffer_puts(out, "ptop");
	if (report->command && *report->command) {
		buffer_printf(out, "%s --", options[evidence->view]);
		for (char *const *word = report->command; *word; word++)
			put_word(out, *word);
		return;
	}
	put_option(out, "-p",
		   format_sentence("%s%s", evidence->pid ? waiter.text : evidence->process,
				   is_caused_by_another ? cause.text : "")
			   .text);
	buffer_puts(out, options[evidence->view]);
}

/* An archive goes on, so its commands always give the time. */
static bool is_all_there_is(const struct query *query, struct time_range range)
{
	struct time_range all = sessions_range(query->sessions, query->session_count);

	return !source_seeks(query->sessions[0]) && range.from <= all.from && range.to >= all.to;
}

static void put_command(struct buffer *out, const struct why_report *report,
			const struct finding *finding)
{
	const struct evidence *evidence = &finding->evidence;

	if (!report->inputs->count) {
		put_live_command(out, report, finding);
		return;
	}

	bool is_diff = evidence->view == SHOWS_DIFF && report->inputs->count == 1;

	buffer_puts(out, is_diff ? "ptop diff" : "ptop");
	vector_for_each(input, report->inputs)
		put_option(out, "-i", *input);
	if (is_diff)
		put_option(out, "--before",
			   range_as_option(report->query, evidence->baseline).text);
	if (is_diff || !is_all_there_is(report->query, evidence->range))
		put_option(out, is_diff ? "--after" : "--time",
			   range_as_option(report->query, evidence->range).text);
	if (evidence->pid)
		put_option(out, "-p", format_label("%d", evidence->pid).text);
	if (is_diff)
		put_word(out, "--children");
	put_view_options(out, evidence);
}

/* Breaks the line at spaces. A word that is longer than a line stays whole, so that it can be
 * copied. */
static void put_wrapped(struct buffer *out, const char *label, const char *untrusted)
{
	AUTO_BUFFER struct buffer escaped = {};
	size_t column = text_width(label);
	bool is_first = true;

	text_escape(&escaped, untrusted, TEXT_PLAIN);
	buffer_puts(out, label);
	for (char *rest = (char *)buffer_text(&escaped), *word;
	     *rest && (word = strtok_r(rest, " ", &rest)); is_first = false) {
		bool fits = column + 1 + text_width(word) <= TEXT_WIDTH;

		if (!is_first)
			buffer_puts(out, fits ? " " : "\n" INDENT);
		column =
			(is_first || fits ? column + !is_first : strlen(INDENT)) + text_width(word);
		buffer_puts(out, word);
	}
	buffer_u8(out, '\n');
	out->failed |= escaped.failed;
}

static void put_heading(struct buffer *out, const struct why_report *report)
{
	const struct query *query = report->query;
	uint64_t wall = sessions_wall_time(query->sessions, query->session_count,
					   report->findings->range.from);
	const char *host = query->session_count == 1 ? query->sessions[0]->recording.hostname : "";
	struct sentence range = describe_range(query, report->findings->range);
	struct label day = format_wall_time(wall, "%F ");

	put_wrapped(out, "# ",
		    format_sentence("%s%s%s%s%s", host, *host ? ", " : "",
				    wall && !starts_with(range.text, day.text) ? day.text : "",
				    range.text, wall ? format_wall_time(wall, " %Z").text : "")
			    .text);
}

static struct error *put_text(const struct why_report *report, struct buffer *out)
{
	const struct findings *findings = report->findings;

	put_heading(out, report);
	if (!findings->list.count)
		buffer_puts(out, "Nothing stands out.\n");
	for (size_t i = 0; i < MIN(findings->list.count, report->most); i++) {
		const struct finding *finding = &findings->list.items[i];
		AUTO_BUFFER struct buffer command = {};

		buffer_fill(out, '\n', i > 0);
		put_wrapped(out, format_label("%zu. ", i + 1).text,
			    format_sentence("%s: %s",
					    describe_range(report->query, finding->range).text,
					    finding->sentences.items[0])
				    .text);
		for (size_t j = 1; j < finding->sentences.count; j++)
			put_wrapped(out, INDENT, finding->sentences.items[j]);
		put_command(&command, report, finding);
		TRY(buffer_check(&command));
		buffer_puts(out, INDENT);
		text_escape(out, buffer_text(&command), TEXT_PLAIN);
		buffer_u8(out, '\n');
	}
	buffer_fill(out, '\n',
		    findings->list.count && (findings->unmeasured.count || !report->inputs->count));
	if (findings->list.count && !report->inputs->count)
		buffer_puts(out, "The commands sample anew. With -o FILE, they would show this "
				 "very time.\n");
	vector_for_each(sentence, &findings->unmeasured)
		put_wrapped(out, "Not measured: ", format_sentence("%s.", *sentence).text);
	return buffer_check(out);
}

static struct label format_instant(const struct query *query, uint64_t time)
{
	uint64_t wall = sessions_wall_time(query->sessions, query->session_count, time);

	if (!wall)
		return (struct label){};
	return format_label("%s.%03" PRIu64 "%s", format_wall_time(wall, "%FT%T").text,
			    wall % SECOND / MILLISECOND, format_wall_time(wall, "%z").text);
}

static struct error *put_row(struct sheet *sheet, const struct why_report *report,
			     const struct finding *finding)
{
	AUTO_BUFFER struct buffer text = {}, command = {};

	vector_for_each(sentence, &finding->sentences)
		buffer_printf(&text, "%s%s", text.size ? " " : "", *sentence);
	put_command(&command, report, finding);
	sheet_add_text(sheet, finding_kind_name(finding->kind));
	sheet_add_text(sheet, finding->comm);
	sheet_add_number(sheet, "%d", finding->pid);
	sheet_add_text(sheet, finding->symbol);
	sheet_add_text(sheet, finding->resource);
	sheet_add_number(sheet, "%.3f", to_seconds(finding->range.from));
	sheet_add_number(sheet, "%.3f", to_seconds(finding->range.to));
	sheet_add_text(sheet, buffer_text(&text));
	sheet_add_text(sheet, buffer_text(&command));
	sheet_add_text(sheet, format_instant(report->query, finding->range.from).text);
	sheet_add_text(sheet, format_instant(report->query, finding->range.to).text);
	TRY(buffer_check(&text));
	return buffer_check(&command);
}

struct error *report_why(const struct why_report *report, enum sheet_format format,
			 struct buffer *out)
{
	AUTO(sheet_deinit)
	struct sheet sheet = { .format = format,
			       .list_name = "unmeasured",
			       .list = &report->findings->unmeasured };

	if (format == SHEET_TEXT)
		return put_text(report, out);
	for (const char *const *name = WORDS("kind", "comm", "pid", "sym", "resource", "from", "to",
					     "text", "command", "start", "end");
	     *name; name++)
		sheet_add_column(&sheet, *name, is_among(*name, WORDS("pid", "from", "to")));
	for (size_t i = 0; i < MIN(report->findings->list.count, report->most); i++)
		TRY(put_row(&sheet, report, &report->findings->list.items[i]));
	return sheet_finish(&sheet, out);
}
