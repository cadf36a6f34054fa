/* Copies the stacks of one session into an extract, and then their names. */
#pragma once

#include "export/extract.h"
#include "query/scan.h"

/* A stack is at other addresses in each process, so it can have several copies. */
struct stack_copy {
	uint32_t first, last; /* positions in the extract, or 0 */
	uint64_t maps_serial; /* of the sampled maps that the last is for */
};

struct stack_copier {
	struct extract *extract;
	struct session *session;
	uint32_t host;
	struct stack_copy *stacks; /* by stack id */
	struct map later_stacks;   /* positions, by those of the caller and the location */
	struct map locations;	   /* positions + 1, by frame id and the position of the mapping */
	struct vma_finder *finder;
	struct map mappings, objects; /* positions + 1, by a hash of all that they have */
	u32_vector frames;	      /* of its locations, which lie in a row */
	uint32_t first_location;
	u32_vector missing;

	struct filter no_filter;
	struct scan names;
	size_t named; /* of the frames */
};

/* Needs stack_copier_deinit() even when it fails, and must not be moved. All zeroes is safe too. */
MUST_CHECK struct error *stack_copier_init(struct stack_copier *copier, struct extract *extract,
					   struct session *session, uint32_t host);
void stack_copier_deinit(struct stack_copier *copier);
/* A slice that was pinned before the copier was made must keep @stack alive until it is named. */
MUST_CHECK struct error *stack_copier_add(struct stack_copier *copier, uint32_t stack,
					  const struct sampled_maps *maps, uint32_t *position);

/* Starts naming from the first frame, with the names that there are now. */
MUST_CHECK struct error *stack_copier_begin_names(struct stack_copier *copier, bool inlines,
						  bool wants_lines);
/* Names some more. Afterwards, names.is_pending tells whether another round would do better. */
MUST_CHECK struct error *stack_copier_name_some(struct stack_copier *copier, bool *done);
