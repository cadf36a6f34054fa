/*
 * Totals without the tree of calls, for a profile that follows the present. The slices that enter
 * the range are counted once, as a block, and the block's counts are taken off again when it
 * leaves. A sample only adds its weight to its stack, and the callers are visited for each distinct
 * stack.
 */
#include "query/profile.h"

/* It bounds the table of a block's stacks, which should stay in the processor's cache. */
#define SAMPLES_PER_BLOCK 16384

struct frame_row {
	uint32_t owner; /* The last group that had the frame, plus 1. It is never set with inlines.
			 */
	uint32_t row : 31;
	uint32_t is_shown : 1;
};

struct row_tally {
	uint64_t in_block;
	uint32_t last_stack; /* Its number in the block, plus 1, so that recursion counts once. */
	uint32_t is_shown_in_block;
};

struct block_total {
	uint64_t total;
	uint32_t row;
	bool is_shown;
};

struct totals_block {
	struct time_range times;
	VECTOR(struct block_total) rows;
};

struct stack_weight {
	uint32_t stack, group; /* The stack is 0 in a free slot. */
	uint64_t period;
};

struct running_totals {
	VECTOR(struct totals_block) blocks; /* in no order */
	VECTOR(struct frame_row) frames;
	VECTOR(struct row_tally) tallies;
	u32_vector sites;		     /* by row, the latest that is shown */
	VECTOR(struct stack_weight) weights; /* a hash table, whose count is a power of two */
};

void running_totals_free(struct running_totals *totals)
{
	if (!totals)
		return;
	vector_for_each(block, &totals->blocks)
		vector_free(&block->rows);
	vector_free(&totals->blocks);
	vector_free(&totals->frames);
	vector_free(&totals->tallies);
	vector_free(&totals->sites);
	vector_free(&totals->weights);
	free(totals);
}

static ALWAYS_INLINE struct error *weigh_sample(void *context, const struct scanned *scanned)
{
	struct running_totals *totals = context;
	struct stack_weight *weights = totals->weights.items;
	size_t mask = totals->weights.count - 1,
	       at = hash_mix(0, pair_key(scanned->group, scanned->stack)) & mask;

	if (scanned->group_is_hidden)
		return NULL;
	while (weights[at].stack &&
	       (weights[at].stack != scanned->stack || weights[at].group != scanned->group))
		at = (at + 1) & mask;
	weights[at].stack = scanned->stack;
	weights[at].group = scanned->group;
	weights[at].period += scanned->period;
	return NULL;
}

static ALWAYS_INLINE void add_to_row(struct row_tally *tallies, struct frame_row found,
				     uint32_t number, uint64_t period)
{
	struct row_tally *tally = &tallies[found.row];

	tally->in_block += tally->last_stack != number ? period : 0;
	tally->last_stack = number;
	tally->is_shown_in_block |= found.is_shown;
}

static struct error *add_new_frame(struct profile *profile, struct stack_weight weight,
				   uint32_t number, uint32_t frame)
{
	struct running_totals *totals = profile->totals;
	uint32_t innermost, row;

	TRY(scan_site(&profile->scan, profile->scan.sources.items, frame, &innermost));
	for (uint32_t site = innermost; site != NO_SITE;
	     site = profile->scan.sites.items[site].outer) {
		TRY(profile_row_for(profile, weight.group, site, &row));
		TRY(vector_fill(&totals->tallies, (size_t)row + 1));
		TRY(vector_fill(&totals->sites, (size_t)row + 1));

		struct frame_row found = { .owner = weight.group + 1,
					   .row = row,
					   .is_shown = profile->scan.sites.items[site].verdict ==
						       VERDICT_SHOWN };

		if (found.is_shown)
			totals->sites.items[row] = site;
		if (profile->scan.sites.items[innermost].outer == NO_SITE)
			totals->frames.items[frame] = found;
		add_to_row(totals->tallies.items, found, number, weight.period);
	}
	return NULL;
}

static struct error *add_callers(struct profile *profile)
{
	struct running_totals *totals = profile->totals;
	const struct stacks *stacks = &profile->scan.sources.items->session->history.stacks;
	struct stack_weight *weights = totals->weights.items;
	const struct frame_row *frames = totals->frames.items;
	uint32_t count = 0;

	for (size_t i = 0; i < totals->weights.count; i++) {
		weights[count] = weights[i];
		count += weights[i].stack != 0;
	}
	for (uint32_t i = 0; i < count; i++) {
		struct stack_weight weight = weights[i];

		__builtin_prefetch(stack_at(stacks, weights[MIN(i + 8, count - 1)].stack));
		__builtin_prefetch(stack_at(
			stacks, stack_caller(stacks, weights[MIN(i + 4, count - 1)].stack)));
		for (uint32_t stack = weight.stack; stack;) {
			const struct stack *node = stack_at(stacks, stack);
			struct frame_row found = frames[node->link.next];

			if (found.owner == weight.group + 1)
				add_to_row(totals->tallies.items, found, i + 1, weight.period);
			else
				TRY(add_new_frame(profile, weight, i + 1, node->link.next));
			stack = node->caller;
		}
	}
	return NULL;
}

/* Counts the slices from @first up to @end, which have so many @samples. */
static struct error *add_block(struct profile *profile, size_t first, size_t end, size_t samples)
{
	struct running_totals *totals = profile->totals;
	struct scan_source *source = profile->scan.sources.items;
	struct slice *const *slices = source->selection.slices.items;
	size_t slots = 16;

	while (slots < samples + samples / 2 + 1)
		slots *= 2;
	totals->weights.count = 0;
	TRY(vector_fill(&totals->weights, slots));
	for (size_t step = first; step < end; step++)
		TRY(scan_step(&profile->scan, source, step, &(struct volume){}, weigh_sample,
			      totals));
	TRY(add_callers(profile));
	TRY(vector_push(
		&totals->blocks,
		(struct totals_block){ .times = { slices[first]->start,
						  slices[end - 1]->start + SLICE_LENGTH } }));

	struct totals_block *block = vector_last(&totals->blocks);

	for (uint32_t row = 0; row < totals->tallies.count; row++) {
		struct row_tally *tally = &totals->tallies.items[row];

		if (tally->last_stack)
			TRY(vector_push(
				&block->rows,
				(struct block_total){ .total = tally->in_block,
						      .row = row,
						      .is_shown = tally->is_shown_in_block }));
		*tally = (struct row_tally){};
	}
	return NULL;
}

static void drop_blocks_outside(struct running_totals *totals, struct time_range times)
{
	size_t kept = 0;

	vector_for_each(block, &totals->blocks) {
		if (block->times.from >= times.from && block->times.to <= times.to)
			totals->blocks.items[kept++] = *block;
		else
			vector_free(&block->rows);
	}
	totals->blocks.count = kept;
}

static bool is_counted(const struct running_totals *totals, const struct slice *slice)
{
	vector_for_each(block, &totals->blocks)
		if (slice->start >= block->times.from && slice->start < block->times.to)
			return true;
	return false;
}

static struct error *follow_range(struct profile *profile)
{
	struct running_totals *totals = profile->totals;
	const struct scan_source *source = profile->scan.sources.items;
	const slice_vector *slices = &source->selection.slices;

	TRY(vector_fill(&totals->frames, source->frame_end));
	drop_blocks_outside(totals, source->selection.times);
	for (size_t first = 0, end; first < slices->count; first = MAX(end, first + 1)) {
		size_t samples = 0;

		/* A window mostly moves by whole seconds, so blocks end at those. */
		for (end = first; end < slices->count && samples < SAMPLES_PER_BLOCK &&
				  !is_counted(totals, slices->items[end]);
		     end++) {
			if (end > first &&
			    (slices->items[end]->start - source->session->history.origin) %
					    SECOND ==
				    0)
				break;
			samples += slices->items[end]->samples.count;
		}
		if (end > first)
			TRY(add_block(profile, first, end, samples));
	}
	vector_for_each(block, &totals->blocks) {
		vector_for_each(entry, &block->rows) {
			struct row *row = &profile->rows.items[entry->row];

			row->total += entry->total;
			if (entry->is_shown && row->is_hidden) {
				row->is_hidden = false;
				row->site = totals->sites.items[entry->row];
			}
		}
	}
	return NULL;
}

struct error *profile_add_totals(struct profile *profile)
{
	struct time_range range = profile->scan.query.range;

	/* Waits reach across slices, and which threads are idle depends on the whole range. */
	if (profile->scan.sources.count != 1 || event_has_waits(profile->scan.query.event.event) ||
	    range.from % SLICE_LENGTH || range.to % SLICE_LENGTH)
		return profile_add_calls(profile);
	if (profile->has_totals)
		return NULL;
	if (!profile->totals)
		TRY_ALLOC(profile->totals = calloc(1, sizeof(*profile->totals)));

	struct error *error = follow_range(profile);

	if (error)
		running_totals_free(TAKE(profile->totals));
	profile->has_totals = !error;
	return error;
}
