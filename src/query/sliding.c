/*
 * The counts of a profile whose window slides along with the present. The slices that enter it are
 * counted once, as a block, and the profile is then only the sum of its blocks.
 *
 * What this costs is memory that has gone cold since the last refresh. So each sample is looked at
 * once, and leaves a note that is read in sequence from then on. It only adds its weight to its
 * stack, and the callers are visited for each distinct stack, many stacks side by side.
 */
#include "query/profile.h"

/* It bounds the table of a block's stacks, which should stay in the processor's cache. */
#define SAMPLES_PER_BLOCK 16384
#define STACKS_AT_ONCE 32
/* Beyond these, making room for each new row would cost more than its rank saves. */
#define MAX_RANKED_ROWS 30000

struct counted_sample {
	uint64_t period;
	uint32_t row;
	uint32_t offset; /* microseconds into the block */
};

struct block_total {
	uint64_t total;
	uint32_t row;
	bool is_shown;
};

struct window_block {
	struct time_range times;
	struct volume volume;
	struct sample_sums sums;
	VECTOR(struct counted_sample) samples; /* that have a row */
	VECTOR(struct block_total) totals;
};

struct frame_row {
	/* The last group that had the frame, plus 1. It is never set with inlines. */
	uint32_t owner;
	uint32_t row : 31;
	uint32_t is_shown : 1;
};

/* A row's total in the block that is being counted. */
struct row_tally {
	uint64_t total;
	uint32_t last_stack; /* Its number in the block, plus 1, so that recursion counts once. */
	uint32_t is_shown;
};

struct stack_weight {
	uint32_t stack, group; /* The stack is 0 in a free slot. */
	uint64_t period;
};

struct sliding_counts {
	bool has_totals;
	VECTOR(struct window_block) blocks; /* in no order */
	VECTOR(struct frame_row) frames;
	VECTOR(struct row_tally) tallies;
	VECTOR(struct stack_weight) weights; /* a hash table, whose count is a power of two */
	u32_vector rows_by_keys;
};

static void block_deinit(struct window_block *block)
{
	vector_free(&block->samples);
	vector_free(&block->totals);
}

void sliding_counts_free(struct sliding_counts *counts)
{
	if (!counts)
		return;
	vector_for_each(block, &counts->blocks)
		block_deinit(block);
	vector_free(&counts->blocks);
	vector_free(&counts->frames);
	vector_free(&counts->tallies);
	vector_free(&counts->weights);
	vector_free(&counts->rows_by_keys);
	free(counts);
}

static ALWAYS_INLINE void add_weight(struct sliding_counts *counts, const struct scanned *scanned)
{
	struct stack_weight *weights = counts->weights.items;
	size_t mask = counts->weights.count - 1,
	       at = hash_mix(0, pair_key(scanned->group, scanned->stack)) & mask;

	while (weights[at].stack &&
	       (weights[at].stack != scanned->stack || weights[at].group != scanned->group))
		at = (at + 1) & mask;
	weights[at].stack = scanned->stack;
	weights[at].group = scanned->group;
	weights[at].period += scanned->period;
}

static ALWAYS_INLINE struct error *count_sample(void *context, const struct scanned *scanned)
{
	struct profile *profile = context;
	struct sliding_counts *counts = profile->sliding;
	struct window_block *block = vector_last(&counts->blocks);
	uint32_t row;

	sample_sums_count(&block->sums, scanned);
	if (counts->has_totals && !scanned->group_is_hidden)
		add_weight(counts, scanned);
	if (scanned->is_hidden)
		return NULL;
	TRY(profile_row_of_sample(profile, scanned, &row));
	block->samples.items[block->samples.count++] = (struct counted_sample){
		.period = scanned->period,
		.row = row,
		.offset = (scanned->entry->times.from - block->times.from) / 1000
	};
	return NULL;
}

static ALWAYS_INLINE void add_to_row(struct row_tally *tallies, struct frame_row found,
				     uint32_t number, uint64_t period)
{
	struct row_tally *tally = &tallies[found.row];

	tally->total += tally->last_stack != number ? period : 0;
	tally->last_stack = number;
	tally->is_shown |= found.is_shown;
}

static struct error *add_new_frame(struct profile *profile, struct stack_weight weight,
				   uint32_t number, uint32_t frame)
{
	struct sliding_counts *counts = profile->sliding;
	uint32_t innermost, row;

	TRY(scan_site(&profile->scan, profile->scan.sources.items, frame, &innermost));
	for (uint32_t site = innermost; site != NO_SITE;
	     site = profile->scan.sites.items[site].outer) {
		TRY(profile_row_for(profile, weight.group, site, &row));
		TRY(vector_fill(&counts->tallies, (size_t)row + 1));

		struct frame_row found = { .owner = weight.group + 1,
					   .row = row,
					   .is_shown = profile->scan.sites.items[site].verdict ==
						       VERDICT_SHOWN };

		if (profile->scan.sites.items[innermost].outer == NO_SITE)
			counts->frames.items[frame] = found;
		add_to_row(counts->tallies.items, found, number, weight.period);
	}
	return NULL;
}

/* Walks some stacks side by side, only to have their memory fetched at the same time. */
static void prefetch_callers(const struct sliding_counts *counts, const struct stacks *stacks,
			     const struct stack_weight *weights, size_t count)
{
	uint32_t at[STACKS_AT_ONCE];

	for (size_t i = 0; i < count; i++) {
		at[i] = weights[i].stack;
		__builtin_prefetch(stack_at(stacks, at[i]));
	}
	while (count) {
		size_t kept = 0;

		for (size_t i = 0; i < count; i++) {
			const struct stack *node = stack_at(stacks, at[i]);

			__builtin_prefetch(&counts->frames.items[node->link.next]);
			__builtin_prefetch(stack_at(stacks, node->caller));
			at[kept] = node->caller;
			kept += node->caller != 0;
		}
		count = kept;
	}
}

static struct error *add_callers(struct profile *profile)
{
	struct sliding_counts *counts = profile->sliding;
	const struct stacks *stacks = &profile->scan.sources.items->session->history.stacks;
	struct stack_weight *weights = counts->weights.items;
	const struct frame_row *frames = counts->frames.items;
	uint32_t count = 0;

	for (size_t i = 0; i < counts->weights.count; i++) {
		weights[count] = weights[i];
		count += weights[i].stack != 0;
	}
	for (uint32_t i = 0; i < count; i++) {
		struct stack_weight weight = weights[i];

		if (i % STACKS_AT_ONCE == 0)
			prefetch_callers(counts, stacks, weights + i,
					 MIN(count - i, STACKS_AT_ONCE));
		for (uint32_t stack = weight.stack; stack;) {
			const struct stack *node = stack_at(stacks, stack);
			struct frame_row found = frames[node->link.next];

			if (found.owner == weight.group + 1)
				add_to_row(counts->tallies.items, found, i + 1, weight.period);
			else
				TRY(add_new_frame(profile, weight, i + 1, node->link.next));
			stack = node->caller;
		}
	}
	return NULL;
}

static struct error *take_tallies(struct sliding_counts *counts, struct window_block *block)
{
	for (uint32_t row = 0; row < counts->tallies.count; row++) {
		struct row_tally *tally = &counts->tallies.items[row];

		if (tally->last_stack)
			TRY(vector_push(&block->totals,
					(struct block_total){ .total = tally->total,
							      .row = row,
							      .is_shown = tally->is_shown }));
		*tally = (struct row_tally){};
	}
	return NULL;
}

/* Counts the slices from @first up to @end, which have so many @samples. */
static struct error *add_block(struct profile *profile, size_t first, size_t end, size_t samples)
{
	struct sliding_counts *counts = profile->sliding;
	struct scan_source *source = profile->scan.sources.items;
	struct slice *const *slices = source->selection.slices.items;
	struct time_range times = { slices[first]->start, slices[end - 1]->start + SLICE_LENGTH };
	size_t slots = 16;

	while (counts->has_totals && slots <= samples)
		slots *= 2;
	counts->weights.count = 0;
	TRY(vector_fill(&counts->weights, slots));
	TRY(vector_push(&counts->blocks,
			(struct window_block){
				.times = time_range_overlap(times, source->selection.times) }));

	struct window_block *block = vector_last(&counts->blocks);

	TRY(vector_reserve(&block->samples, samples));
	for (size_t step = first; step < end; step++) {
		TRY(scan_learn_leaves(&profile->scan, source, step));
		TRY(scan_step(&profile->scan, source, step, &block->volume, count_sample, profile));
	}
	TRY(add_callers(profile));
	return take_tallies(counts, block);
}

static void drop_blocks_outside(struct sliding_counts *counts, struct time_range times)
{
	size_t kept = 0;

	vector_for_each(block, &counts->blocks) {
		if (block->times.from >= times.from && block->times.to <= times.to)
			counts->blocks.items[kept++] = *block;
		else
			block_deinit(block);
	}
	counts->blocks.count = kept;
}

static bool is_counted(const struct sliding_counts *counts, const struct slice *slice)
{
	vector_for_each(block, &counts->blocks)
		if (slice->start + SLICE_LENGTH > block->times.from &&
		    slice->start < block->times.to)
			return true;
	return false;
}

static struct error *add_missing_blocks(struct profile *profile)
{
	const struct scan_source *source = profile->scan.sources.items;
	const slice_vector *slices = &source->selection.slices;
	uint64_t origin = source->session->history.origin;

	for (size_t first = 0, end; first < slices->count; first = MAX(end, first + 1)) {
		size_t samples = 0;

		for (end = first; end < slices->count && samples < SAMPLES_PER_BLOCK; end++) {
			const struct slice *slice = slices->items[end];
			/* A window mostly moves by whole seconds, so blocks end at those. */
			bool is_next_second = (slice->start - origin) / SECOND !=
					      (slices->items[first]->start - origin) / SECOND;

			if (is_next_second || is_counted(profile->sliding, slice))
				break;
			samples += slice->samples.count;
		}
		if (end > first)
			TRY(add_block(profile, first, end, samples));
	}
	return NULL;
}

static void add_to_profile(struct profile *profile, const struct window_block *block)
{
	struct scan_source *source = profile->scan.sources.items;
	struct row *rows = profile->rows.items;
	double points_per_time =
		TREND_POINTS / ((double)time_range_length(source->selection.times) + 1);
	double first_point =
		(double)(block->times.from - source->selection.times.from) * points_per_time;

	volume_add(&source->volume, &block->volume);
	profile_add_sums(profile, &block->sums);
	vector_for_each(sample, &block->samples) {
		struct row *row = &rows[sample->row];
		int point = (int)(first_point + sample->offset * (1000 * points_per_time));

		row->samples++;
		row->self += sample->period;
		row->trend[MIN(point, TREND_POINTS - 1)] += (float)(int64_t)sample->period;
		row->is_hidden = false;
	}
	vector_for_each(total, &block->totals) {
		rows[total->row].total += total->total;
		rows[total->row].is_hidden &= !total->is_shown;
	}
}

/* Most rows have the same few samples and go by their names, which are slow to compare. */
static struct error *rank_new_rows(struct profile *profile)
{
	u32_vector *order = &profile->sliding->rows_by_keys;
	struct row *rows = profile->rows.items;

	if (order->count == profile->rows.count || profile->rows.count > MAX_RANKED_ROWS)
		return NULL;
	TRY(vector_reserve(order, profile->rows.count));
	for (uint32_t new = order->count; new < profile->rows.count; new ++) {
		size_t at = PARTITION_POINT(i, order->count,
					    row_compare_keys(profile, &rows[order->items[i]],
							     profile, &rows[new]) <= 0);

		vector_splice(order, at, 0, 1);
		order->items[at] = new;
	}
	for (uint32_t i = 0; i < order->count; i++)
		rows[order->items[i]].rank = i + 1;
	return NULL;
}

bool profile_can_slide(const struct profile *profile)
{
	const struct scan *scan = &profile->scan;
	struct time_range range = scan->query.range;

	/* Spans reach across slices, and so do the calls that decide on samples. */
	if (scan->sources.count != 1 || event_has_spans(scan->query.event.event) ||
	    scan->query.filter->slower_than || range.to % SLICE_LENGTH)
		return false;
	if (session_is_summed(scan->sources.items->session))
		return false;
	return range.from % SLICE_LENGTH == 0 ||
	       range.from == history_range(&scan->sources.items->session->history).from;
}

struct error *profile_slide(struct profile *profile, bool with_totals)
{
	const struct scan_source *source = profile->scan.sources.items;

	assert(profile_can_slide(profile));
	if (profile->sliding && profile->sliding->has_totals != with_totals)
		sliding_counts_free(TAKE(profile->sliding));
	if (!profile->sliding)
		TRY_ALLOC(profile->sliding = calloc(1, sizeof(*profile->sliding)));

	struct sliding_counts *counts = profile->sliding;

	counts->has_totals = with_totals;
	TRY(vector_fill(&counts->frames,
			with_totals ? source->session->history.stacks.frames.end : 0));
	drop_blocks_outside(counts, source->selection.times);
	TRY(add_missing_blocks(profile));
	/* Rows were left as they were until now, since finding a row that is shown costs less. */
	profile_clear_counts(profile);
	vector_for_each(block, &counts->blocks)
		add_to_profile(profile, block);
	profile->usage = scan_usage(&profile->scan);
	profile->is_counted = true;
	profile->has_totals = with_totals;
	return rank_new_rows(profile);
}
