#include "query/profile.h"

#include <math.h>

/* With fewer, a share of one half is uncertain by more than ten points. */
#define FEW_SAMPLES 100

static struct error *add_row(struct profile *profile, uint32_t group, uint32_t site, uint32_t label,
			     uint32_t *number)
{
	struct row row = { .group = group, .label = label, .site = site, .is_hidden = true };

	row.identity = row_identity(profile, &row, row_keys(profile, &row));
	*number = profile->rows.count;
	return vector_push(&profile->rows, row);
}

static struct error *find_other_row(struct profile *profile, uint32_t group, uint32_t site,
				    uint32_t label, uint32_t *row)
{
	uint64_t key = pair_key(group, site == NO_SITE ? UINT32_MAX : label);

	*row = map_get(&profile->other_rows, key) - 1;
	if (*row != UINT32_MAX)
		return NULL;
	TRY(add_row(profile, group, site, label, row));
	return map_set(&profile->other_rows, key, *row + 1);
}

struct error *profile_row_for(struct profile *profile, uint32_t group, uint32_t site, uint32_t *row)
{
	if (site == NO_SITE)
		return find_other_row(profile, group, site, 0, row);

	const struct site *place = &profile->scan.sites.items[site];

	TRY(vector_fill(&profile->row_of_label, (size_t)place->label + 1));

	struct label_row *first = &profile->row_of_label.items[place->label];

	if (!first->row) {
		TRY(add_row(profile, group, site, place->label, row));
		first->row = *row + 1;
	} else if (first->shown_group == group + 1 ||
		   profile->rows.items[first->row - 1].group == group) {
		*row = first->row - 1;
	} else {
		TRY(find_other_row(profile, group, site, place->label, row));
	}
	if (place->verdict != VERDICT_SHOWN)
		return NULL;

	struct row *found = &profile->rows.items[*row];

	if (found->is_hidden)
		found->site = site;
	found->is_hidden = false;
	if (*row == first->row - 1)
		first->shown_group = group + 1;
	return NULL;
}

void profile_add_sums(struct profile *profile, const struct sample_sums *sums)
{
	profile->samples += sums->samples;
	profile->period += sums->period;
	profile->idle_period += sums->idle_period;
	profile->period_squares += sums->period_squares;
}

struct counting {
	struct profile *profile;
	struct sample_sums sums; /* of the step */
	uint64_t point_end;	 /* The trend's point is the same for samples before this time. */
	size_t point;
};

/* Gives the row, or NULL if the sample has none. */
static ALWAYS_INLINE struct error *add_to_row(struct counting *counting,
					      const struct scanned *scanned, struct row **row)
{
	uint32_t number;

	sample_sums_count(&counting->sums, scanned);
	*row = NULL;
	if (scanned->is_hidden)
		return NULL;
	TRY(profile_row_of_sample(counting->profile, scanned, &number));
	*row = &counting->profile->rows.items[number];
	(*row)->is_hidden = false;
	(*row)->samples += scanned->entry->count;
	(*row)->self += scanned->period;
	return NULL;
}

static ALWAYS_INLINE struct error *count_sample(void *context, const struct scanned *scanned)
{
	struct counting *counting = context;
	struct row *row;

	TRY(add_to_row(counting, scanned, &row));
	if (UNLIKELY(scanned->time >= counting->point_end)) {
		struct time_range range = counting->profile->scan.query.range;
		uint64_t width = time_range_length(range) / TREND_POINTS + 1;

		counting->point = (scanned->time - range.from) / width;
		counting->point_end = range.from + (counting->point + 1) * width;
	}
	if (row)
		row->trend[counting->point] += (float)(int64_t)scanned->period;
	return NULL;
}

static struct error *count_wait(void *context, const struct scanned *scanned)
{
	struct profile *profile = ((struct counting *)context)->profile;
	struct row *row;

	TRY(add_to_row(context, scanned, &row));
	if (!row)
		return NULL;
	spread_over_cells(scanned, profile->scan.query.range, row->trend, TREND_POINTS, 1);
	return wait_tally_add(&profile->waits, row - profile->rows.items, scanned);
}

static struct error *count_call(void *context, const struct scanned *scanned)
{
	struct profile *profile = ((struct counting *)context)->profile;
	struct row *row;

	TRY(add_to_row(context, scanned, &row));
	if (row)
		spread_over_cells(scanned, profile->scan.query.range, row->trend, TREND_POINTS, 1);
	return NULL;
}

static struct error *count_allocation(void *context, const struct scanned *scanned)
{
	struct profile *profile = ((struct counting *)context)->profile;
	struct time_range range = profile->scan.query.range;
	uint64_t width = time_range_length(range) / TREND_POINTS + 1;
	struct row *row;

	TRY(add_to_row(context, scanned, &row));
	profile->has_bursts |= scanned->entry->span->is_from_burst;
	if (!row)
		return NULL;
	row->trend[MIN(saturating_sub(scanned->time, range.from) / width, TREND_POINTS - 1)] +=
		(float)scanned->period;
	TRY(vector_fill(&profile->byte_ages, profile->rows.count));
	profile->byte_ages.items[row - profile->rows.items] +=
		(double)scanned->period * (double)saturating_sub(range.to, scanned->time);
	return NULL;
}

uint64_t row_age(const struct profile *profile, const struct row *row)
{
	size_t number = row - profile->rows.items;

	if (number >= profile->byte_ages.count || !row->self)
		return 0;
	return (uint64_t)(profile->byte_ages.items[number] / (double)row->self);
}

static scan_visitor *counter_of_spans(const struct event *event)
{
	if (event_has_waits(event))
		return count_wait;
	return event_has_bytes(event) ? count_allocation : count_call;
}

static ALWAYS_INLINE struct error *count_step(struct profile *profile, struct scan_source *source,
					      scan_visitor *count)
{
	struct counting counting = { .profile = profile };

	TRY(scan_learn_leaves(&profile->scan, source, profile->next_step));
	TRY(scan_step(&profile->scan, source, profile->next_step++, &source->volume, count,
		      &counting));
	profile_add_sums(profile, &counting.sums);
	return NULL;
}

struct error *profile_advance(struct profile *profile, uint64_t deadline)
{
	struct scan *scan = &profile->scan;

	if (profile->is_counted)
		return NULL;
	for (; profile->next_source < scan->sources.count; profile->next_source++) {
		struct scan_source *source = &scan->sources.items[profile->next_source];

		while (profile->next_step < selection_steps(&source->selection)) {
			if (event_has_spans(scan->query.event.event))
				TRY(count_step(profile, source,
					       counter_of_spans(scan->query.event.event)));
			else
				TRY(count_step(profile, source, count_sample));
			if (deadline != UINT64_MAX && clock_now() >= deadline)
				return NULL;
		}
		profile->next_step = 0;
	}
	profile->usage = scan_usage(scan);
	profile->is_counted = true;
	return NULL;
}

struct error *profile_begin(struct profile *profile, const struct query *query)
{
	*profile = (struct profile){};
	return scan_init(&profile->scan, query);
}

struct error *profile_init(struct profile *profile, const struct query *query)
{
	return profile_begin(profile, query) ?: profile_advance(profile, UINT64_MAX);
}

void profile_clear_counts(struct profile *profile)
{
	profile->samples = profile->period = profile->idle_period = 0;
	profile->period_squares = 0;
	profile->has_bursts = false;
	profile->byte_ages.count = 0;
	vector_for_each(row, &profile->rows) {
		row->samples = row->self = row->total = 0;
		memset(row->trend, 0, sizeof(row->trend));
		row->is_hidden = true;
	}
}

struct error *profile_move(struct profile *profile, struct time_range range, bool with_totals)
{
	call_builder_free(TAKE(profile->builder));
	vector_free(&profile->calls);
	wait_tally_deinit(&profile->waits);
	profile->is_counted = profile->has_totals = false;
	profile->next_source = profile->next_step = 0;
	TRY(scan_move(&profile->scan, range));
	if (profile_can_slide(profile))
		return profile_slide(profile, with_totals);
	profile_clear_counts(profile);
	TRY(profile_advance(profile, UINT64_MAX));
	return with_totals ? profile_add_calls(profile) : NULL;
}

struct error *profile_init_complete(struct profile *profile, const struct query *query, bool calls)
{
	/* Symbols, a downloaded debug file and its lines can each take a round. */
	enum { MAX_ROUNDS = 5 };
	struct workspace *workspace = query->sessions[0]->workspace;

	*profile = (struct profile){};
	TRY(scan_prefetch(query));
	for (int round = 1;; round++) {
		uint64_t epoch = workspace_epoch(workspace);

		TRY(profile_init(profile, query));
		if (calls)
			TRY(profile_add_calls(profile));
		TRY(workspace_settle(workspace));
		if (round == MAX_ROUNDS ||
		    (!profile->scan.is_pending && epoch == workspace_epoch(workspace)))
			return NULL;
		profile_deinit(profile);
	}
}

void profile_deinit(struct profile *profile)
{
	scan_deinit(&profile->scan);
	vector_free(&profile->rows);
	vector_free(&profile->calls);
	call_builder_free(profile->builder);
	sliding_counts_free(profile->sliding);
	vector_free(&profile->row_of_label);
	vector_free(&profile->byte_ages);
	wait_tally_deinit(&profile->waits);
	map_deinit(&profile->other_rows);
	*profile = (struct profile){};
}

static struct sentence caveat_of_bytes(const struct profile *profile)
{
	if (profile->scan.query.event.event->unit == UNIT_RESIDENT_BYTES)
		return format_sentence(
			"first touched by these, and still resident; in a shared heap that is "
			"often not the code that holds it, which --heap or R finds");
	return format_sentence("%s; Python's small objects and collected heaps are not seen",
			       profile->has_bursts
				       ? "from bursts of probing, which slow the program: a size "
					 "can be far too low, and a cache can look unfreed"
				       : "allocated in this time, and not freed");
}

struct sentence profile_caveat(const struct profile *profile)
{
	const struct usage *usage = &profile->usage;

	if (usage->states.has_parked_go_threads)
		return format_sentence(
			"goroutines' own waits are not seen: Go parks their threads as idle");
	if (profile->is_counted && usage->counts_bytes)
		return caveat_of_bytes(profile);
	if (!profile->is_counted || !profile->scan.query.event.event ||
	    event_has_spans(profile->scan.query.event.event))
		return (struct sentence){};

	if (profile->scan.query.event.event->unit == UNIT_REMOTE_NANOSECONDS)
		return format_sentence(
			"less exact: without BPF, these stacks are read from outside, "
			"and those that changed meanwhile are left out");

	const struct perf_event_attr *attr = &profile->scan.query.event.event->attr;
	struct sentence coverage = coverage_caveat(attr, usage->sampled_time, usage->counted_time);

	if (*coverage.text && !usage->losses.throttles)
		return coverage;
	/* Where every occurrence is a sample, the shares are exact however few there are. */
	if (!profile->period || profile->period == profile->samples)
		return (struct sentence){};

	/* Kish's effective sample size: a few heavy samples decide as if there were no others. */
	double effective =
		(double)profile->period * (double)profile->period / profile->period_squares;

	if (effective >= FEW_SAMPLES)
		return (struct sentence){};
	return format_sentence("too few samples: %s%.0f, so a share may be off by %.0f points",
			       effective < 0.9 * (double)profile->samples
				       ? "their uneven periods make them worth "
				       : "only ",
			       effective, 100 / sqrt(effective));
}

void row_caption(const struct profile *profile, const struct row *row, struct buffer *out)
{
	uint32_t keys =
		profile->scan.query.keys & (row->site == NO_SITE ? ~FRAME_KEYS : FRAME_KEYS);
	const char *separator = "";
	struct label scratch;

	if (row_label(profile, row)->symbol)
		keys = (keys | KEY_BIT(SORT_SYM)) & ~KEY_BIT(SORT_DSO);
	for (enum sort_key key = 0; key < SORT_KEYS; key++) {
		if (!(keys & KEY_BIT(key)))
			continue;
		buffer_puts(out, TAKE_OR(separator, " "));
		if (sort_key_is_number(key))
			buffer_printf(out, "%s ", sort_key_name(key));
		buffer_puts(out, row_text(profile, row, key, &scratch));
	}
}

static union key_value row_value(const struct profile *profile, const struct row *row,
				 enum sort_key key)
{
	return key_value(row_group(profile, row), row_label(profile, row), key);
}

uint64_t row_identity(const struct profile *profile, const struct row *row, uint32_t keys)
{
	return keys_identity(row_group(profile, row), row_label(profile, row), keys);
}

static int compare_key(const struct profile *profile, const struct row *a,
		       const struct profile *other, const struct row *b, enum sort_key key)
{
	return key_compare(key, row_value(profile, a, key), row_value(other, b, key));
}

int row_compare_keys(const struct profile *profile, const struct row *a,
		     const struct profile *other, const struct row *b)
{
	bool is_one_group = profile == other && a->group == b->group;
	uint32_t keys = profile->scan.query.keys & (is_one_group ? FRAME_KEYS : ~0u);
	int order = 0;

	for (enum sort_key key = 0; !order && key < SORT_KEYS; key++)
		if (keys & KEY_BIT(key))
			order = compare_key(profile, a, other, b, key);
	return order ?: COMPARE(row_label(profile, a)->ordinal, row_label(other, b)->ordinal);
}

struct ordering {
	const struct profile *profile;
	struct row_order order;
};

static int compare_rows(const void *left, const void *right, void *context)
{
	const struct ordering *ordering = context;
	const struct profile *profile = ordering->profile;
	const struct row *a = &profile->rows.items[*(const uint32_t *)left],
			 *b = &profile->rows.items[*(const uint32_t *)right];
	unsigned by = ordering->order.by;
	int order = by == ORDER_SELF	? COMPARE(b->self, a->self)
		    : by == ORDER_TOTAL ? COMPARE(b->total, a->total)
					: compare_key(profile, a, profile, b, by);

	if (order)
		return ordering->order.inverted ? -order : order;
	if (a->self != b->self)
		return COMPARE(b->self, a->self);
	if (!a->self && a->total != b->total)
		return COMPARE(b->total, a->total);
	return a->rank && b->rank ? COMPARE(a->rank, b->rank)
				  : row_compare_keys(profile, a, profile, b);
}

struct error *profile_list(const struct profile *profile, struct row_order order, u32_vector *rows)
{
	rows->count = 0;
	for (uint32_t i = 0; i < profile->rows.count; i++) {
		const struct row *row = &profile->rows.items[i];

		if (!row->is_hidden && (row->samples || order.callers_too) &&
		    percent(order.callers_too ? MAX(row->total, row->self) : row->self,
			    profile->period) >= order.percent_limit)
			TRY(vector_push(rows, i));
	}
	if (rows->count)
		qsort_r(rows->items, rows->count, sizeof(*rows->items), compare_rows,
			&(struct ordering){ profile, order });
	return NULL;
}
