#include "export/report.h"

#include <inttypes.h>

#include "base/file.h"

#define DEEPEST_INDENT 100
#define LEAST_CHAIN_PERCENT 1

void report_add_key_columns(struct sheet *sheet, const struct sort_keys *keys)
{
	for (size_t i = 0; i < keys->count; i++) {
		enum sort_key key = keys->keys[i];

		sheet_add_column(sheet,
				 sheet->format == SHEET_TEXT ? sort_key_heading(key)
							     : sort_key_name(key),
				 sort_key_is_number(key));
	}
}

void report_add_keys(struct sheet *sheet, const struct sort_keys *keys,
		     const struct profile *profile, const struct row *row)
{
	struct label scratch;

	for (size_t i = 0; i < keys->count; i++)
		sheet_add_text(sheet, row_text(profile, row, keys->keys[i], &scratch));
}

static void put_subject(const struct profile *profile, struct buffer *out)
{
	const struct query *query = &profile->scan.query;

	if (query_is_of_causes(query)) {
		buffer_puts(out, "the causes of waiting under ");
		text_escape(out, query->filter->blame->name, TEXT_PLAIN);
		return;
	}
	buffer_printf(out, "%s sample%s of ", format_count(profile->samples).text,
		      profile->samples == 1 ? "" : "s");
	text_escape(out, query->event.event->name, TEXT_PLAIN);
	if (query->filter->slower_than)
		buffer_printf(out, " inside calls slower than %s",
			      format_latency(query->filter->slower_than).text);
}

void report_summary(const struct profile *profile, const char *caption, struct buffer *out)
{
	const struct usage *usage = &profile->usage;
	const struct losses *losses = &usage->losses;

	buffer_puts(out, "# ");
	text_escape(out, caption, TEXT_PLAIN);
	buffer_puts(out, *caption ? ": " : "");
	put_subject(profile, out);
	if (usage->duration)
		buffer_printf(out, " in %s", format_duration(usage->duration).text);
	if (event_has_waits(profile->scan.query.event.event))
		buffer_printf(out, ", %s in all, %.2f threads on average",
			      format_duration(profile->period).text,
			      usage_cpus(usage, profile->period));
	else if (usage->counts_bytes)
		buffer_printf(out, ", %s in all", format_size(profile->period).text);
	else if (event_has_spans(profile->scan.query.event.event))
		buffer_printf(out, ", %s in all", format_duration(profile->period).text);
	else if (usage_is_known(usage))
		buffer_printf(out, ", %s%.2f CPUs busy", usage->is_estimate ? "about " : "",
			      profile_busy_cpus(profile));
	if (losses_samples(losses) || losses->throttles)
		buffer_printf(out,
			      "; lost %" PRIu64 ", overwritten %" PRIu64 ", skipped %" PRIu64
			      ", throttled %" PRIu64 " times",
			      losses->lost, losses->overwritten, losses->skipped,
			      losses->throttles);

	struct sentence caveat = profile_caveat(profile);

	if (*caveat.text)
		buffer_printf(out, "; %s", caveat.text);
	buffer_u8(out, '\n');
}

/* @event is NULL if the sheet is for all events. */
static void add_columns(struct sheet *sheet, const struct report_options *options,
			const struct event *event)
{
	bool is_text = sheet->format == SHEET_TEXT;

	if (!is_text) {
		sheet_add_column(sheet, "event", true);
		sheet_add_column(sheet, "event_name", false);
		sheet_add_column(sheet, "samples", true);
		sheet_add_column(sheet, "period", true);
	}
	sheet_add_column(sheet, is_text ? "Self" : "self", true);
	if (options->children)
		sheet_add_column(sheet, is_text ? "Total" : "total", true);
	if (is_text && options->show_samples)
		sheet_add_column(sheet, "Samples", true);
	if (is_text && event_has_spans(event))
		sheet_add_column(sheet, event_has_bytes(event) ? "Bytes" : "Seconds", true);
	if (is_text && event_has_bytes(event))
		sheet_add_column(sheet, "Age", true);
	report_add_key_columns(sheet, &options->keys);
	if (!is_text && event_has_bytes(event))
		sheet_add_column(sheet, "age", true);
}

static void add_row(struct sheet *sheet, const struct report_options *options, size_t event,
		    const struct profile *profile, const struct row *row, bool is_only_event)
{
	if (sheet->format != SHEET_TEXT) {
		sheet_add_number(sheet, "%zu", event);
		sheet_add_text(sheet, profile->scan.query.event.event->name);
		sheet_add_number(sheet, "%" PRIu64, row->samples);
		sheet_add_number(sheet, "%" PRIu64, row->self);
	}
	sheet_add_percent(sheet, percent(row->self, profile->period));
	if (options->children)
		sheet_add_percent(sheet, percent(row->total, profile->period));
	if (sheet->format == SHEET_TEXT && options->show_samples)
		sheet_add_number(sheet, "%" PRIu64, row->samples);
	if (sheet->format == SHEET_TEXT && profile->usage.counts_bytes) {
		sheet_add_number(sheet, "%s", format_size(row->self).text);
		sheet_add_number(sheet, "%s",
				 row->self ? format_duration(row_age(profile, row)).text : "-");
	} else if (sheet->format == SHEET_TEXT &&
		   event_has_spans(profile->scan.query.event.event)) {
		sheet_add_number(sheet, "%.3f", to_seconds(row->self));
	}
	report_add_keys(sheet, &options->keys, profile, row);
	if (sheet->format != SHEET_TEXT && profile->usage.counts_bytes && is_only_event)
		sheet_add_number(sheet, "%" PRIu64, row_age(profile, row));
}

static struct error *make_profile(struct profile *profile, const struct query *query,
				  const struct report_options *options, bool calls)
{
	if (options->can_wait)
		return profile_init_complete(profile, query, calls);
	TRY(profile_init(profile, query));
	return calls ? profile_add_calls(profile) : NULL;
}

static struct error *print_node(struct tree *tree, uint32_t number, size_t depth, double limit,
				struct buffer *out)
{
	const struct profile *profile = tree->profile;
	struct tree_node node = tree->nodes.items[number];
	AUTO_BUFFER struct buffer caption = {};

	if (percent(MAX(node.total, node.self), profile->period) < limit)
		return NULL;
	row_caption(profile, tree_row(tree, number), &caption);
	buffer_printf(out, " %7.2f%% %7.2f%%  %*s", percent(node.self, profile->period),
		      percent(node.total, profile->period), 2 * (int)MIN(depth, DEEPEST_INDENT),
		      "");
	text_escape(out, buffer_text(&caption), TEXT_PLAIN);
	buffer_u8(out, '\n');
	TRY(buffer_check(&caption));
	TRY(tree_expand(tree, number));
	node = tree->nodes.items[number];
	for (uint32_t i = 0; i < node.child_count; i++)
		TRY(print_node(tree, node.first_child + i, depth + 1, limit, out));
	return NULL;
}

static struct error *print_graph(struct query query, const struct report_options *options,
				 struct buffer *out)
{
	AUTO(profile_deinit) struct profile profile = {};
	AUTO(tree_deinit) struct tree tree = { .profile = &profile };
	AUTO_VECTOR u32_vector rows = {};
	double limit = MAX(options->graph_limit, options->percent_limit);
	uint32_t node;

	query.keys |= KEY_BIT(SORT_DSO) | KEY_BIT(SORT_SYM);
	query.ends_in_calls = options->direction == TO_CALLEES;
	TRY(make_profile(&profile, &query, options, true));
	buffer_printf(out, "\n#   Self    Total  %s\n",
		      options->direction == TO_CALLEES ? "Call graph, top-down"
						       : "Call graph, bottom-up");
	if (options->direction == TO_CALLEES) {
		TRY(tree_add_root(&tree, &node));
		TRY(tree_expand(&tree, node));
		for (uint32_t i = 0; i < tree.nodes.items[node].child_count; i++)
			TRY(print_node(&tree, tree.nodes.items[node].first_child + i, 0, limit,
				       out));
		return NULL;
	}
	TRY(profile_list(&profile, (struct row_order){ .by = ORDER_SELF, .percent_limit = limit },
			 &rows));
	rows.count = MIN(rows.count, options->max_rows ?: SIZE_MAX);
	vector_for_each(row, &rows) {
		TRY(tree_add_row(&tree, *row, TO_CALLERS, &node));
		TRY(print_node(&tree, node, 0, limit, out));
	}
	return NULL;
}

static struct error *print_chains(struct query query, const struct report_options *options,
				  struct buffer *out)
{
	AUTO(profile_deinit) struct profile profile = {};
	AUTO_VECTOR u32_vector rows = {};
	struct label scratch;

	query.keys = KEY_BIT(SORT_CHAIN);
	TRY(make_profile(&profile, &query, options, false));
	TRY(profile_list(
		&profile,
		(struct row_order){ .by = ORDER_SELF, .percent_limit = LEAST_CHAIN_PERCENT },
		&rows));
	rows.count = MIN(rows.count, options->max_rows ? options->max_rows : SIZE_MAX);
	buffer_puts(out, rows.count ? "\n#   Self  Chain: each waits for the next\n" : "");
	vector_for_each(number, &rows) {
		const struct row *row = &profile.rows.items[*number];

		buffer_printf(out, " %6.2f%%  ", percent(row->self, profile.period));
		text_escape(out, row_text(&profile, row, SORT_CHAIN, &scratch), TEXT_PLAIN);
		buffer_u8(out, '\n');
	}
	return NULL;
}

/* The files, or live the time of day. */
static struct path caption_of(const struct query *query)
{
	const struct session *first = query->sessions[0];

	if (query->session_count > 1)
		return path_format("%zu files", query->session_count);
	if (!session_is_live(first))
		return path_format("%s", session_name(first));
	return path_format(
		"%s",
		format_wall_time(sessions_wall_time(query->sessions, 1, query->range.to), "%T")
			.text);
}

/* Text gets a table for each event; the other formats add to @shared. */
static struct error *report_event(const struct query *query, size_t event,
				  const struct report_options *options, struct sheet *shared,
				  bool is_only_event, struct buffer *out)
{
	AUTO(profile_deinit) struct profile profile = {};
	AUTO(sheet_deinit) struct sheet table = { .format = SHEET_TEXT };
	AUTO_VECTOR u32_vector rows = {};
	struct sheet *sheet = options->format == SHEET_TEXT ? &table : shared;

	TRY(make_profile(&profile, query, options, options->children));
	TRY(profile_list(&profile,
			 (struct row_order){ .by = ORDER_SELF,
					     .callers_too = options->children,
					     .percent_limit = options->percent_limit },
			 &rows));
	if (query_is_of_causes(query) && !profile.usage.samples && options->can_wait)
		TRY(text_vector_note(&query->sessions[0]->notes,
				     "no wait is under '%s'; 'ptop report -e " WAIT_EVENT
				     " --children' lists the functions that wait",
				     query->filter->blame->name));
	if (sheet == &table)
		add_columns(sheet, options, query->event.event);
	for (size_t i = 0; i < MIN(rows.count, options->max_rows ?: SIZE_MAX); i++)
		add_row(sheet, options, event, &profile, &profile.rows.items[rows.items[i]],
			is_only_event);
	if (sheet != &table) {
		struct sentence caveat = profile_caveat(&profile);

		if (!*caveat.text || !options->can_wait)
			return NULL;
		return text_vector_note(&query->sessions[0]->notes, "%s", caveat.text);
	}

	report_summary(&profile, caption_of(&profile.scan.query).text, out);
	TRY(sheet_finish(sheet, out));
	if (query_is_of_causes(query) && !(query->keys & KEY_BIT(SORT_CHAIN)))
		TRY(print_chains(*query, options, out));
	return options->call_graph ? print_graph(*query, options, out) : NULL;
}

struct error *report_histogram(const struct query *asked, const struct report_options *options,
			       struct buffer *out)
{
	AUTO(sheet_deinit) struct sheet sheet = { .format = options->format };
	AUTO_VECTOR event_choices events = {};
	struct query query = *asked;
	size_t reported = 0;

	query.keys = sort_keys_mask(&options->keys);
	TRY(events_of_sessions(query.sessions, query.session_count, &events));
	if (asked->event.event == &wall_event)
		TRY(vector_push(&events, asked->event));
	if (options->format != SHEET_TEXT)
		add_columns(&sheet, options, asked->event.event);
	for (size_t i = 0; i < events.count; i++) {
		query.event = events.items[i];
		if (asked->event.event
			    ? asked->event.event != query.event.event
			    : !event_has_samples(query.sessions, query.session_count, query.event))
			continue;
		buffer_fill(out, '\n', reported++ && options->format == SHEET_TEXT);
		TRY(report_event(&query, i, options, &sheet, asked->event.event, out));
	}
	if (!reported && options->format == SHEET_TEXT)
		buffer_puts(out, "# no samples\n");
	return sheet_finish(&sheet, out) ?: buffer_check(out);
}
