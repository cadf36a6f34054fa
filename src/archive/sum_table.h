/*
 * Adds up the samples and waits that have the same site. No amount is ever lost or moved to another
 * site; only times are. To keep those of use:
 *
 * - A sum of samples has the time of one of them, drawn by weight. So a series over time is not
 *   skewed, and what runs only during a spike stays in the spike.
 * - A sum of waits has the times of its longest, and the first long waits of a site stay alone.
 * - A sum that has become large ends with its step of time, and the site begins a new one.
 */
#pragma once

#include "history/spans.h"
#include "record/wait.h"

struct sum_key {
	struct span_site site;
	uint16_t cpu;
	uint8_t part; /* of time, which no sum may reach out of */
	bool is_unfinished;
};

struct sum {
	struct sum_key key;
	uint64_t period;
	uint64_t time, length; /* The length is 0 for samples. */
	uint32_t count;
	uint32_t long_waits; /* what long_waits_to_keep() gives for the site, or 0 if it is no
				wait's */
};

#define SUMS_PER_BATCH 64

struct sum_table {
	uint64_t origin, step;
	uint64_t large_count;
	uint64_t random;
	VECTOR(struct site_sum) sites;
	uint32_t *slots, slot_count;	  /* A slot is 1 + the position of a site, or 0. */
	struct sum batch[SUMS_PER_BATCH]; /* Their sites are sought side by side. */
	size_t batch_count;
	VECTOR(struct sum) sums; /* that have ended */
};

/* A sum is large from @large_count on. What is added must be roughly in the order of its times. */
struct sum_table sum_table_for(uint64_t origin, uint64_t step, uint64_t large_count);
void sum_table_deinit(struct sum_table *table);

/* How many long waits with these facts are worth a sum each. */
uint32_t long_waits_to_keep(struct wait_facts facts);
MUST_CHECK struct error *sum_table_add(struct sum_table *table, const struct sum *sum);
/* Ends all sums. Once the caller has emptied table->sums, the table is as new. */
MUST_CHECK struct error *sum_table_end(struct sum_table *table);
