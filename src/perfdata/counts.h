/* Counter values inside a recording's records: in READ records, and in the samples of a group. */
#pragma once

#include "base/table.h"
#include "perfdata/description.h"

struct counts {
	struct table sampled; /* each counter's value at its last sample */
	struct table read;    /* what the READ records of each event and CPU add up to */
	bool follow_tasks;
};

void counts_init(struct counts *counts);
void counts_deinit(struct counts *counts);

/* Sends a sample for each counter in @sample's read field that has changed, weighted by that. */
MUST_CHECK struct error *counts_split_sample(struct counts *counts,
					     const struct description *description,
					     const struct record *sample, record_sink *sink,
					     void *context);

MUST_CHECK struct error *counts_add_read(struct counts *counts,
					 const struct description *description,
					 const struct record *read);
/* Turns the READ records into the recording's counters, and one reading over @interval. */
MUST_CHECK struct error *counts_finish(const struct counts *counts, struct time_range interval,
				       struct description *description);
