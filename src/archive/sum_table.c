#include "archive/sum_table.h"

/* A single wait of this length can be what the user looks for. */
#define LONG_WAIT (100 * MILLISECOND)
#define LONG_STALLS_KEPT 256
#define OTHER_LONG_WAITS_KEPT 4
/* Ending large sums adds at most so many, and none of fewer samples than the second. */
#define MOST_LARGE_SUMS 4000
#define LEAST_LARGE_COUNT 32

struct site_sum {
	struct sum sum; /* Its count is 0 if it has just ended. */
	uint64_t step; /* of the last that was added */
	uint64_t longest;
	uint32_t long_waits;
};

struct sum_table sum_table_for(uint64_t origin, uint64_t step, uint64_t samples)
{
	return (struct sum_table){ .origin = origin,
				   .step = step,
				   .large_count = MAX(samples / MOST_LARGE_SUMS, LEAST_LARGE_COUNT),
				   .sites = TABLE_OF(struct site_sum, struct sum_key) };
}

void sum_table_deinit(struct sum_table *table)
{
	table_deinit(&table->sites);
	vector_free(&table->sums);
}

/* An idle thread makes long waits all day, so only a few of those are kept. */
uint32_t long_waits_to_keep(struct wait_facts facts)
{
	bool is_for_peer = facts.kind == WAIT_NETWORK || facts.kind == WAIT_PIPE;

	return wait_is_stall(facts) || is_for_peer ? LONG_STALLS_KEPT : OTHER_LONG_WAITS_KEPT;
}

static bool stays_alone(struct site_sum *site, const struct sum *wait, uint32_t long_waits)
{
	bool stands_out = wait->length / 2 >= site->longest;

	site->longest = MAX(site->longest, wait->length);
	if (!long_waits || wait->count > 1 || wait->length < LONG_WAIT)
		return false;
	return site->long_waits++ < long_waits || stands_out;
}

static bool is_large(const struct sum_table *table, const struct sum *sum)
{
	return sum->count >= table->large_count || (sum->length && sum->period >= table->step / 2);
}

/* This is Knuth's generator. Its fixed seed gives the same answer to the same question. */
static uint64_t draw_below(struct sum_table *table, uint64_t limit)
{
	table->random = table->random * 6364136223846793005 + 1442695040888963407;
	return (unsigned __int128)table->random * limit >> 64;
}

struct error *sum_table_add(struct sum_table *table, const struct sum *part, uint32_t long_waits)
{
	uint64_t step = saturating_sub(part->time, table->origin) / table->step;
	uint32_t number;

	TRY(table_intern(&table->sites, &part->key, &number));

	struct site_sum *site = table_at(&table->sites, number);
	struct sum *sum = &site->sum;

	if (stays_alone(site, part, long_waits))
		return vector_push(&table->sums, *part);
	if ((step != site->step && is_large(table, sum)) || part->count > UINT32_MAX - sum->count) {
		TRY(vector_push(&table->sums, *sum));
		*sum = (struct sum){ .key = part->key };
	}
	site->step = step;
	sum->period = saturating_add(sum->period, part->period);
	if (!sum->count || (part->length ? part->length > sum->length : draw_below(table, sum->period) < part->period)) {
		sum->time = part->time;
		sum->length = part->length;
	}
	sum->count += part->count;
	return NULL;
}

struct error *sum_table_end(struct sum_table *table)
{
	for (uint32_t i = 0; i < table->sites.count; i++) {
		const struct site_sum *site = table_at(&table->sites, i);

		if (site->sum.count)
			TRY(vector_push(&table->sums, site->sum));
	}
	table_deinit(&table->sites);
	return NULL;
}
