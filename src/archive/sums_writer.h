/* From a session that a loader has filled to the columns of sums. */
#pragma once

#include "archive/loader.h"
#include "archive/sums.h"

/*
 * The loader must be for sums, and have read @times, of which @head is the last segment's head. Its
 * session is of no further use. No sum reaches across an edge of the loader's ranges.
 */
MUST_CHECK struct error *sums_write(struct sums *sums, struct loader *loader,
				    struct segment_head head, struct time_range times,
				    bool keeps_cpus);
