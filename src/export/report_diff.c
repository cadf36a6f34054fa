#include "export/report.h"

#include <inttypes.h>
#include <math.h>

#include "query/diff.h"

static void add_columns(struct sheet *sheet, const struct report_options *options)
{
	bool is_text = sheet->format == SHEET_TEXT;

	if (!is_text) {
		sheet_add_column(sheet, "event", true);
		sheet_add_column(sheet, "event_name", false);
	}
	sheet_add_column(sheet, is_text ? "Before" : "before", true);
	sheet_add_column(sheet, is_text ? "After" : "after", true);
	sheet_add_column(sheet, is_text ? "Change" : "delta", true);
	if (!is_text || options->show_samples) {
		sheet_add_column(sheet, is_text ? "Samples before" : "samples_before", true);
		sheet_add_column(sheet, is_text ? "after" : "samples_after", true);
	}
	if (options->children && is_text)
		sheet_add_column(sheet, "Begins", false);
	report_add_key_columns(sheet, &options->keys);
	if (options->children && !is_text)
		sheet_add_column(sheet, "begins", false);
}

static void add_change(struct sheet *sheet, const struct report_options *options, size_t event,
		       const struct diff *diff, const struct change *change)
{
	bool is_text = sheet->format == SHEET_TEXT;

	if (!is_text) {
		sheet_add_number(sheet, "%zu", event);
		sheet_add_text(sheet, diff->before->scan.query.event.event->name);
	}
	sheet_add_percent(sheet, change->share_before);
	sheet_add_percent(sheet, change->share_after);
	sheet_add_number(sheet, is_text ? "%+.2f%%" : "%.4f",
			 change->share_after - change->share_before);
	if (!is_text || options->show_samples) {
		sheet_add_number(sheet, "%" PRIu64, change->before ? change->before->samples : 0);
		sheet_add_number(sheet, "%" PRIu64, change->after ? change->after->samples : 0);
	}
	if (options->children && is_text)
		sheet_add_text(sheet, beginning_kind_name(change->begins));
	report_add_keys(sheet, &options->keys, change_profile(diff, change), change_row(change));
	if (options->children && !is_text)
		sheet_add_text(sheet, beginning_kind_name(change->begins));
}

struct comparison {
	const struct query *sides;
	const struct report_options *options;
	struct sheet shared; /* for TSV and JSON */
	struct buffer *out;
};

static struct error *make_side(struct profile *profile, const struct comparison *comparison,
			       size_t side, struct event_choice event)
{
	struct query query = comparison->sides[side];

	query.event = event;
	query.keys = sort_keys_mask(&comparison->options->keys);
	query.by_name = true;
	return profile_init_complete(profile, &query, comparison->options->children);
}

static struct error *compare(struct comparison *comparison, struct event_choice event_before,
			     struct event_choice event_after)
{
	const struct report_options *options = comparison->options;
	const struct session *sessions[] = { *comparison->sides[0].sessions,
					     *comparison->sides[1].sessions };
	AUTO(profile_deinit) struct profile before = {};
	AUTO(profile_deinit) struct profile after = {};
	AUTO(diff_deinit) struct diff diff = {};
	AUTO(sheet_deinit) struct sheet table = { .format = SHEET_TEXT };
	struct sheet *sheet = options->format == SHEET_TEXT ? &table : &comparison->shared;

	TRY(make_side(&before, comparison, 0, event_before));
	TRY(make_side(&after, comparison, 1, event_after));
	TRY((options->children ? diff_init_totals : diff_init)(&diff, &before, &after,
							       RANK_BY_SHIFT));
	if (sheet == &table) {
		buffer_fill(comparison->out, '\n', comparison->out->size > 0);
		report_summary(&before, path_format("before, %s", session_name(sessions[0])).text,
			       comparison->out);
		report_summary(&after, path_format("after, %s", session_name(sessions[1])).text,
			       comparison->out);
		if (options->children)
			buffer_printf(comparison->out, "# Shares are totals. %s\n",
				      diff.beginnings
					      ? "The functions where a change begins come first."
					      : "No function stands out from noise and load.");
		add_columns(sheet, options);
	}
	for (size_t i = 0; i < MIN(diff.changes.count, options->max_rows ?: SIZE_MAX); i++) {
		const struct change *change = &diff.changes.items[i];

		if (MAX(change->share_before, change->share_after) >= options->percent_limit)
			add_change(sheet, options, event_position_in(sessions[0], event_before),
				   &diff, change);
	}
	return sheet_finish(&table, comparison->out);
}

static void comparison_deinit(struct comparison *comparison)
{
	sheet_deinit(&comparison->shared);
}

struct error *report_diff(const struct query sides[2], const struct report_options *options,
			  struct buffer *out)
{
	AUTO(comparison_deinit)
	struct comparison comparison = { sides, options, { .format = options->format }, out };
	AUTO_VECTOR event_pairs pairs = {};

	TRY(choose_compared_events(sides, &pairs));
	if (options->format != SHEET_TEXT)
		add_columns(&comparison.shared, options);
	vector_for_each(pair, &pairs)
		TRY(compare(&comparison, pair->of[BEFORE], pair->of[AFTER]));
	return sheet_finish(&comparison.shared, out);
}
