/*
 * Totals without the tree of calls, for a profile that follows the present. Each slice is counted
 * once, when it enters the range, and its counts are taken off again when it leaves.
 */
#include "query/profile.h"

struct frame_row {
	uint32_t owner; /* the last group that had it + 1; never set for a frame with inlines */
	uint32_t row : 31;
	uint32_t is_shown : 1;
};

struct row_tally {
	uint64_t in_range, in_slice;
	uint32_t last_sample; /* of the slice, + 1; so that recursion counts once */
	uint32_t site;	      /* the latest that is shown */
	uint32_t shown_slices;
	bool is_shown_in_slice;
};

struct slice_total {
	uint64_t total;
	uint32_t row;
	bool is_shown;
};

struct slice_totals {
	uint64_t start;
	VECTOR(struct slice_total) rows;
};

struct running_totals {
	struct profile *profile;
	VECTOR(struct slice_totals) slices; /* the first of those in the range */
	VECTOR(struct frame_row) frames;
	VECTOR(struct row_tally) tallies;
	uint32_t sample;
};

void running_totals_free(struct running_totals *totals)
{
	if (!totals)
		return;
	vector_for_each(slice, &totals->slices)
		vector_free(&slice->rows);
	vector_free(&totals->slices);
	vector_free(&totals->frames);
	vector_free(&totals->tallies);
	free(totals);
}

static ALWAYS_INLINE struct error *add_to_row(struct running_totals *totals, struct frame_row found,
					      uint32_t site, uint64_t period)
{
	struct row_tally *tally = &totals->tallies.items[found.row];

	if (UNLIKELY(!tally->last_sample))
		TRY(vector_push(&vector_last(&totals->slices)->rows,
				(struct slice_total){ .row = found.row }));
	if (UNLIKELY(found.is_shown > tally->is_shown_in_slice)) {
		tally->is_shown_in_slice = true;
		tally->site = site;
	}
	tally->in_slice +=
		TAKE_OR(tally->last_sample, totals->sample) != totals->sample ? period : 0;
	return NULL;
}

static struct error *add_new_frame(struct running_totals *totals, const struct scanned *scanned,
				   uint32_t frame)
{
	struct profile *profile = totals->profile;
	uint32_t innermost, row;

	TRY(scan_site(&profile->scan, scanned->source, frame, &innermost));
	for (uint32_t site = innermost; site != NO_SITE;
	     site = profile->scan.sites.items[site].outer) {
		TRY(profile_row_for(profile, scanned->group, site, &row));
		while (totals->tallies.count <= row)
			TRY(vector_push(&totals->tallies, (struct row_tally){}));

		struct frame_row found = { scanned->group + 1, row,
					   profile->scan.sites.items[site].verdict ==
						   VERDICT_SHOWN };

		if (profile->scan.sites.items[innermost].outer == NO_SITE)
			totals->frames.items[frame] = found;
		TRY(add_to_row(totals, found, site, scanned->period));
	}
	return NULL;
}

static ALWAYS_INLINE struct error *add_sample(void *context, const struct scanned *scanned)
{
	struct running_totals *totals = context;
	const struct stacks *stacks = &scanned->source->session->history.stacks;

	if (scanned->group_is_hidden)
		return NULL;
	totals->sample++;
	for (uint32_t stack = scanned->stack; stack; stack = stack_at(stacks, stack)->key.caller) {
		uint32_t frame = stack_frame(stacks, stack);
		struct frame_row found = totals->frames.items[frame];

		if (found.owner == scanned->group + 1)
			TRY(add_to_row(totals, found, scanned->source->site_of_frame[frame] - 1,
				       scanned->period));
		else
			TRY(add_new_frame(totals, scanned, frame));
	}
	return NULL;
}

static struct error *add_slice(struct running_totals *totals, struct scan_source *source,
			       const struct slice *slice)
{
	TRY(vector_push(&totals->slices, (struct slice_totals){ .start = slice->start }));
	totals->sample = 0;
	TRY(scan_slice(&totals->profile->scan, source, slice, &(struct volume){}, add_sample,
		       totals));
	vector_for_each(entry, &vector_last(&totals->slices)->rows) {
		struct row_tally *tally = &totals->tallies.items[entry->row];

		entry->total = TAKE_OR(tally->in_slice, 0);
		entry->is_shown = TAKE_OR(tally->is_shown_in_slice, false);
		tally->in_range += entry->total;
		tally->shown_slices += entry->is_shown;
		tally->last_sample = 0;
	}
	return NULL;
}

static void drop_slices_before(struct running_totals *totals, uint64_t time)
{
	size_t count = 0;

	for (; count < totals->slices.count && totals->slices.items[count].start < time; count++) {
		vector_for_each(entry, &totals->slices.items[count].rows) {
			totals->tallies.items[entry->row].in_range -= entry->total;
			totals->tallies.items[entry->row].shown_slices -= entry->is_shown;
		}
		vector_free(&totals->slices.items[count].rows);
	}
	vector_splice(&totals->slices, 0, count, 0);
}

static bool begins_with_counted(const slice_vector *slices, const struct running_totals *totals)
{
	for (size_t i = 0; i < totals->slices.count; i++)
		if (i == slices->count || slices->items[i]->start != totals->slices.items[i].start)
			return false;
	return true;
}

static struct error *follow_range(struct running_totals *totals, struct scan_source *source)
{
	const slice_vector *slices = &source->slices;

	while (totals->frames.count < source->frame_end)
		TRY(vector_push(&totals->frames, (struct frame_row){}));
	drop_slices_before(totals, slices->count ? slices->items[0]->start : UINT64_MAX);
	if (!begins_with_counted(slices, totals))
		drop_slices_before(totals, UINT64_MAX);
	while (totals->slices.count < slices->count)
		TRY(add_slice(totals, source, slices->items[totals->slices.count]));
	for (size_t number = 0; number < totals->tallies.count; number++) {
		const struct row_tally *tally = &totals->tallies.items[number];
		struct row *row = &totals->profile->rows.items[number];

		row->total = tally->in_range;
		if (tally->shown_slices && TAKE_OR(row->is_hidden, false))
			row->site = tally->site;
	}
	return NULL;
}

struct error *profile_add_totals(struct profile *profile)
{
	struct time_range range = profile->scan.query.range;

	/* Which threads are idle depends on the whole range, so no slice can be kept. */
	if (profile->scan.sources.count != 1 || event_has_waits(profile->scan.query.event.event) ||
	    range.from % SLICE_LENGTH || range.to % SLICE_LENGTH)
		return profile_add_calls(profile);
	TRY_ALLOC(profile->totals = profile->totals ?: calloc(1, sizeof(*profile->totals)));
	profile->totals->profile = profile;

	struct error *error = follow_range(profile->totals, profile->scan.sources.items);

	if (error)
		running_totals_free(TAKE(profile->totals));
	profile->has_totals = !error;
	return error;
}
