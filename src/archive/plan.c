#include "archive/plan.h"

/* If a long range is loaded as samples, its counter readings share so many slices. */
#define SLICES_OF_READINGS 2000
/* Merging aims at this part of the entries that it begins at. */
#define MERGED_PART 8

const struct plan_limits usual_plan_limits = { .samples = MAX_LOADED_SAMPLES,
					       .time_of_samples = 2 * HOUR,
					       .segments = 400,
					       .entries = 4000000,
					       .unmerged_entries = 8000000,
					       .most_entries = 8000000,
					       .stacks = 8000000,
					       .task_bytes = 128 * MIB };

/* The amounts of a plan's ranges. */
struct extent {
	uint64_t recorded, samples, longest_range;
};

static struct extent extent_of(const struct archive *archive, const struct time_range *ranges)
{
	struct extent extent = {};
	double samples = 0;

	vector_for_each(segment, &archive->segments) {
		uint64_t wanted = ranges_overlap(ranges, segment->times);

		extent.recorded += wanted;
		if (wanted)
			samples += (double)segment->summary.samples * (double)wanted /
				   (double)time_range_length(segment->times);
	}
	extent.samples = (uint64_t)samples;
	for (size_t i = 0; i < VIEW_RANGES; i++)
		extent.longest_range = MAX(extent.longest_range, time_range_length(ranges[i]));
	return extent;
}

static bool has_edge_within(const struct plan *plan, struct time_range times)
{
	return ranges_part(plan->options.ranges, times.from) !=
	       ranges_part(plan->options.ranges, times.to - 1);
}

static struct piece piece_of_segment(const struct plan *plan, const struct archive *archive,
				     size_t position)
{
	const struct segment *segment = &archive->segments.items[position];
	struct piece piece = { .last = position,
			       .sums = segment->sums[SUMS_OF_SEGMENT],
			       .is_wanted = ranges_overlap(plan->options.ranges, segment->times) };
	bool can_use_sums = piece.sums.segments == 1 && !plan->keeps_cpus &&
			    !has_edge_within(plan, segment->times);

	if (plan->is_summed)
		piece.kind = can_use_sums ? PIECE_OF_SUMS : PIECE_TO_SUM;
	return piece;
}

/* Whether the last pieces are just the segments of the group that the last one ends. */
static bool ends_in_group(const struct plan *plan, const struct archive *archive)
{
	const struct segment *last = &archive->segments.items[vector_last(&plan->pieces)->last];
	struct sums_place group = last->sums[SUMS_OF_GROUP];
	struct time_range times = { last->times.from - group.lead, last->times.to };
	uint64_t end = times.from;

	if (!group.segments || group.segments > plan->pieces.count || has_edge_within(plan, times))
		return false;
	for (size_t i = plan->pieces.count - group.segments; i < plan->pieces.count; i++) {
		const struct piece *piece = &plan->pieces.items[i];
		const struct segment *segment = &archive->segments.items[piece->last];

		if (piece->kind != PIECE_OF_SUMS || piece->sums.segments != 1 ||
		    segment->times.from != end || segment + (plan->pieces.count - 1 - i) != last)
			return false;
		end = segment->times.to;
	}
	return true;
}

static struct error *choose_pieces(struct plan *plan, const struct archive *archive,
				   bool uses_groups)
{
	bool has_blocks = false;

	plan->pieces.count = 0;
	for (size_t i = 0; i < archive->segments.count; i++) {
		const struct segment *segment = &archive->segments.items[i];
		struct piece piece = piece_of_segment(plan, archive, i);

		/* A block counts only if it was not freed after the range either. */
		has_blocks |= piece.is_wanted && segment->has_blocks;
		if (!piece.is_wanted &&
		    !(has_blocks && segment->has_blocks && time_range_length(segment->times)))
			continue;
		TRY(vector_push(&plan->pieces, piece));
		if (!uses_groups || !ends_in_group(plan, archive))
			continue;
		piece.sums = segment->sums[SUMS_OF_GROUP];
		plan->pieces.count -= piece.sums.segments - 1;
		*vector_last(&plan->pieces) = piece;
	}
	return NULL;
}

static uint64_t count_entries(const struct plan *plan, const struct archive *archive)
{
	uint64_t entries = 0;

	vector_for_each(piece, &plan->pieces) {
		uint64_t samples = archive->segments.items[piece->last].summary.samples;

		/*
		 * Until they have been made, the sums of a segment are guessed at half of its
		 * samples.
		 */
		if (piece->is_wanted)
			entries += piece->kind == PIECE_OF_SUMS ? piece->sums.entries : samples / 2;
	}
	return entries;
}

static struct error *plan_sums(struct plan *plan, const struct archive *archive,
			       struct extent extent, const struct plan_limits *limits)
{
	plan->limits = (struct sums_limits){ .stacks = limits->stacks,
					     .task_bytes = limits->task_bytes,
					     .entries = limits->most_entries };
	if (plan->pieces.count > limits->segments || count_entries(plan, archive) > limits->entries)
		TRY(choose_pieces(plan, archive, true));

	uint64_t entries = count_entries(plan, archive);

	if (entries <= limits->unmerged_entries)
		return NULL;

	/*
	 * The pieces of one time mostly have the same stacks, so merged they are about as large as
	 * one.
	 */
	uint64_t parts =
		MAX(limits->unmerged_entries / MERGED_PART * plan->pieces.count / entries, 1);

	plan->limits.merge_length = extent.recorded / parts + 1;
	plan->limits.samples = extent.samples / parts;
	return NULL;
}

struct error *plan_init(struct plan *plan, const struct archive *archive,
			const struct source_view *view, const struct plan_limits *limits)
{
	uint64_t origin = archive->times.from;

	*plan = (struct plan){};
	for (size_t i = 0; i < VIEW_RANGES; i++) {
		struct time_range wall = { saturating_add(origin, view->ranges[i].from),
					   saturating_add(origin, view->ranges[i].to) };

		plan->options.ranges[i] = time_range_overlap(archive->times, wall);
	}

	struct extent extent = extent_of(archive, plan->options.ranges);
	bool is_long = extent.recorded > limits->time_of_samples;

	/* Over more than a day each sample may need a slice of its own, so fewer of them fit. */
	plan->has_few_samples =
		extent.samples < (extent.recorded > DAY ? limits->samples / 2 : limits->samples);
	plan->is_summed =
		!plan->has_few_samples || (is_long && !view->needs_samples && !view->needs_cpus);
	plan->keeps_cpus = !plan->is_summed || view->needs_cpus;
	if (is_long && !plan->is_summed)
		plan->options.reading_step =
			ROUND_UP(extent.longest_range / SLICES_OF_READINGS + 1, SLICE_LENGTH);
	TRY(choose_pieces(plan, archive, false));
	return plan->is_summed ? plan_sums(plan, archive, extent, limits) : NULL;
}

void plan_deinit(struct plan *plan)
{
	vector_free(&plan->pieces);
}

struct error *plan_avoid_sums(struct plan *plan, const struct archive *archive, size_t index)
{
	struct piece *piece = &plan->pieces.items[index];
	size_t count = piece_segments(piece), first = piece->last + 1 - count;

	if (count == 1) {
		piece->kind = PIECE_TO_SUM;
		return NULL;
	}
	TRY(vector_reserve(&plan->pieces, plan->pieces.count + count));
	vector_splice(&plan->pieces, index, 1, count);
	for (size_t i = 0; i < count; i++)
		plan->pieces.items[index + i] = piece_of_segment(plan, archive, first + i);
	return NULL;
}
