/*
 * Pyroscope makes a series of each set of labels, and refuses a tenant's beyond a few thousand. So
 * one ptop uses only so many sets at a time, and gives the samples of any further ones less detail.
 */
#pragma once

#include "base/map.h"
#include "export/extract.h"

#define MAX_DETAILED_SERIES 48
#define MAX_CONTAINER_SERIES 48
#define OTHER_VALUE "[other]"

/* Each is "" if it is not known, or does not apply. */
struct series_labels {
	const char *container, *user, *comm, *wait;
};

/* All zeroes is ready. */
struct series_table {
	struct map detailed, by_container; /* when each was used last, by its hash */
	uint64_t now;
};

void series_table_deinit(struct series_table *table);
/*
 * Moves on to @now, which must be above 0. Series that the store no longer counts lose their
 * places.
 */
MUST_CHECK struct error *series_table_advance(struct series_table *table, uint64_t now);
/*
 * Leaves @labels as they are if their series has a place or gets one. Otherwise the user and the
 * comm become OTHER_VALUE, and if need be the container too.
 */
MUST_CHECK struct error *series_table_admit(struct series_table *table, const char *event,
					    struct series_labels *labels);
