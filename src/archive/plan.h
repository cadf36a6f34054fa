/* Chooses how a view of an archive is loaded: from samples or from sums, and from which. */
#pragma once

#include "archive/archive.h"
#include "archive/sums_reader.h"

enum piece_kind {
	PIECE_OF_SAMPLES,
	PIECE_OF_SUMS, /* that a segment has */
	PIECE_TO_SUM,  /* Its sums are made from its samples. */
};

/* A segment, or a group of them that the last one has the sums of. */
struct piece {
	enum piece_kind kind;
	size_t last; /* its position in the archive */
	struct sums_place sums;
	bool is_wanted;	     /* Otherwise it can only tell that blocks have been freed. */
	struct fetch *fetch; /* It is for whoever follows the plan. */
};

struct plan_limits {
	uint64_t samples;	  /* More than so many are summed. */
	uint64_t time_of_samples; /* So is more recorded time, unless the view needs samples. */
	/*
	 * Each segment's own sums keep the finest times. Beyond either of these, groups are taken.
	 */
	size_t segments;
	uint64_t entries;
	uint64_t unmerged_entries; /* If there are still more, they are merged as they are read. */
	uint64_t most_entries;	   /* See struct sums_limits. */
	uint32_t stacks;	   /* See struct stack_reader. */
	size_t task_bytes;	   /* See struct task_reader. */
};

extern const struct plan_limits usual_plan_limits;

struct plan {
	struct loader_options options;
	bool is_summed, keeps_cpus;
	bool has_few_samples; /* They would fit, if the view needed them. */
	struct sums_limits limits;
	VECTOR(struct piece) pieces; /* by time */
};

/*
 * The plan needs plan_deinit() even after a failure. The archive must not change while it is used.
 */
MUST_CHECK struct error *plan_init(struct plan *plan, const struct archive *archive,
				   const struct source_view *view,
				   const struct plan_limits *limits);
void plan_deinit(struct plan *plan);
/* The sums of the piece at @index cannot be read. Replaces it by pieces that do without them. */
MUST_CHECK struct error *plan_avoid_sums(struct plan *plan, const struct archive *archive,
					 size_t index);

static inline size_t piece_segments(const struct piece *piece)
{
	return piece->kind == PIECE_OF_SUMS ? piece->sums.segments : 1;
}
