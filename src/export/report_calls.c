/* The figures of timed calls. */
#include "export/report.h"

#include <inttypes.h>

#include "query/call_times.h"

#define BAR_WIDTH 40
#define DEFAULT_SLOWEST 5

static const struct {
	const char *name;
	unsigned per_mille;
} percentiles[] = { { "p50", 500 }, { "p90", 900 }, { "p99", 990 }, { "max", 1000 } };

static struct error *put_sheet(const struct call_times *times, enum sheet_format format,
			       struct buffer *out)
{
	AUTO(sheet_deinit) struct sheet sheet = { .format = format };

	sheet_add_column(&sheet, "sym", false);
	sheet_add_column(&sheet, "calls", true);
	for (size_t i = 0; i < ARRAY_SIZE(percentiles); i++)
		sheet_add_column(&sheet, percentiles[i].name, true);
	sheet_add_column(&sheet, "dso", false);
	sheet_add_column(&sheet, "unfinished", true);
	sheet_add_column(&sheet, "untimed", true);
	vector_for_each(function, &times->functions) {
		sheet_add_text(&sheet, function->symbol->text);
		sheet_add_number(&sheet, "%" PRIu64, timed_function_calls(function));
		for (size_t i = 0; i < ARRAY_SIZE(percentiles); i++)
			sheet_add_number(
				&sheet, "%" PRIu64,
				timed_function_percentile(function, percentiles[i].per_mille));
		sheet_add_text(&sheet, function->dso->text);
		sheet_add_number(&sheet, "%" PRIu64, function->unfinished);
		sheet_add_number(&sheet, "%" PRIu64, function->untimed);
	}
	return sheet_finish(&sheet, out);
}

static void put_summary(const struct timed_function *function, struct buffer *out)
{
	uint64_t calls = timed_function_calls(function);

	buffer_puts(out, "# ");
	text_escape(out, function->symbol->text, TEXT_PLAIN);
	buffer_puts(out, " in ");
	text_escape(out, function->dso->text, TEXT_PLAIN);
	buffer_printf(out, ": %s call%s", format_count(calls).text, calls == 1 ? "" : "s");
	for (size_t i = 0; function->lengths.count && i < ARRAY_SIZE(percentiles); i++)
		buffer_printf(out, "%s %s %s", i ? "," : ";", percentiles[i].name,
			      format_latency(
				      timed_function_percentile(function, percentiles[i].per_mille))
				      .text);
	buffer_u8(out, '\n');
	if (*timed_function_remark(function).text)
		buffer_printf(out, "# %s\n", timed_function_remark(function).text);
}

static void put_histogram(const struct timed_function *function, struct buffer *out)
{
	vector_for_each(bucket, &function->buckets) {
		buffer_printf(out, "%16s %11s%s", call_bucket_label(bucket).text,
			      format_count(bucket->count).text, bucket->count ? "  " : "");
		buffer_fill(out, '#', call_bucket_bar(function, bucket, BAR_WIDTH));
		buffer_u8(out, '\n');
	}
}

/* Its times are as --time takes them. */
static struct error *put_slowest(const struct timed_function *function, size_t count,
				 struct buffer *out)
{
	AUTO(sheet_deinit) struct sheet sheet = { .format = SHEET_TEXT };

	if (!function->slowest.count)
		return NULL;
	sheet_add_column(&sheet, "Slowest", true);
	sheet_add_column(&sheet, "Time", true);
	sheet_add_column(&sheet, "TID", true);
	sheet_add_column(&sheet, "Thread", false);
	for (size_t i = 0; i < MIN(count, function->slowest.count); i++) {
		const struct timed_call *call = &function->slowest.items[i];

		sheet_add_number(&sheet, "%s%s", call->is_unfinished ? "unfinished after " : "",
				 format_latency(call->length).text);
		sheet_add_number(&sheet, "%.6f,%.6f", to_seconds(call->range.from),
				 to_seconds(call->range.to));
		sheet_add_number(&sheet, "%d", call->comm->thread->tid);
		sheet_add_text(&sheet, call->comm->name->text);
	}
	return sheet_finish(&sheet, out);
}

struct error *report_calls(const struct query *query, const struct report_options *options,
			   struct buffer *out)
{
	AUTO(call_times_deinit) struct call_times times = {};
	struct query with_names = *query;

	with_names.keys = KEY_BIT(SORT_SYM);
	if (options->can_wait)
		TRY(scan_prefetch(&with_names));
	TRY(call_times_init(&times, query));
	if (*call_times_caveat(&times).text)
		TRY(text_vector_note(&query->sessions[0]->notes, "%s",
				     call_times_caveat(&times).text));
	if (options->format != SHEET_TEXT)
		return put_sheet(&times, options->format, out);
	if (!times.functions.count)
		buffer_puts(out, "# no calls\n");
	vector_for_each(function, &times.functions) {
		buffer_fill(out, '\n', function != times.functions.items);
		put_summary(function, out);
		put_histogram(function, out);
		TRY(put_slowest(function, options->max_rows ? options->max_rows : DEFAULT_SLOWEST,
				out));
	}
	return buffer_check(out);
}
