/* Adds one function's sites to a plan. */
#pragma once

#include "probe/image.h"

/* The plan is as it was after a failure. The error says only why, and does not name the function.
 */
MUST_CHECK struct error *plan_add_function(struct probe_plan *plan, struct probe_image *image,
					   uint64_t start, const char *name,
					   enum allocator_call call);
/* @copy must be empty. */
MUST_CHECK struct error *plan_copy(struct probe_plan *copy, const struct probe_plan *plan);
/* Puts @draft in the place of @plan, and leaves it empty. */
void plan_replace(struct probe_plan *plan, struct probe_plan *draft);
