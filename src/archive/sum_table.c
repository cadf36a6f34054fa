#include "archive/sum_table.h"

#include "base/hash.h"
#include "base/huge.h"

/* A single wait of this length can be what the user looks for. */
#define LONG_WAIT (100 * MILLISECOND)
#define LONG_STALLS_KEPT 256
#define OTHER_LONG_WAITS_KEPT 4
#define LEAST_LARGE_COUNT 32
/* Waits that add up to this part of a step would look like a stall if they stood in another. */
#define LARGE_WAIT_PART 20

#define FIRST_SLOTS 1024

struct site_sum {
	struct sum sum; /* It counts the long waits that the site has had. */
	uint64_t last_time, longest;
};

struct sum_table sum_table_for(uint64_t origin, uint64_t step, uint64_t large_count)
{
	return (struct sum_table){ .origin = origin,
				   .step = step,
				   .large_count = MAX(large_count, LEAST_LARGE_COUNT) };
}

void sum_table_deinit(struct sum_table *table)
{
	vector_free(&table->sites);
	vector_free(&table->sums);
	free(TAKE(table->slots));
}

/* An idle thread makes long waits all day, so only a few of those are kept. */
uint32_t long_waits_to_keep(struct wait_facts facts)
{
	bool is_for_peer = facts.kind == WAIT_NETWORK || facts.kind == WAIT_PIPE;

	return wait_is_stall(facts) || is_for_peer ? LONG_STALLS_KEPT : OTHER_LONG_WAITS_KEPT;
}

static bool stays_alone(struct site_sum *site, const struct sum *wait)
{
	bool stands_out = wait->length / 2 >= site->longest;

	site->longest = MAX(site->longest, wait->length);
	if (!wait->long_waits || wait->count > 1 || wait->length < LONG_WAIT)
		return false;
	return site->sum.long_waits++ < wait->long_waits || stands_out;
}

static bool is_large(const struct sum_table *table, const struct sum *sum)
{
	return sum->count >= table->large_count ||
	       (sum->length && sum->period >= table->step / LARGE_WAIT_PART);
}

/* This is Knuth's generator. Its fixed seed gives the same answer to the same question. */
static uint64_t draw_below(struct sum_table *table, uint64_t limit)
{
	table->random = table->random * 6364136223846793005 + 1442695040888963407;
	return (unsigned __int128)table->random * limit >> 64;
}

static uint64_t step_of(const struct sum_table *table, uint64_t time)
{
	return saturating_sub(time, table->origin) / table->step;
}

static struct error *add_to_site(struct sum_table *table, struct site_sum *site,
				 const struct sum *part)
{
	struct sum *sum = &site->sum;

	if (part->length && stays_alone(site, part))
		return vector_push(&table->sums, *part);
	if ((is_large(table, sum) &&
	     step_of(table, part->time) != step_of(table, site->last_time)) ||
	    part->count > UINT32_MAX - sum->count) {
		TRY(vector_push(&table->sums, *sum));
		sum->period = sum->count = 0;
	}
	site->last_time = part->time;
	sum->period = saturating_add(sum->period, part->period);

	bool is_chosen = part->length ? part->length > sum->length
				      : draw_below(table, sum->period) < part->period;

	is_chosen |= !sum->count;
	sum->time = is_chosen ? part->time : sum->time;
	sum->length = is_chosen ? part->length : sum->length;
	sum->count += part->count;
	return NULL;
}

static ALWAYS_INLINE uint32_t home_slot(const struct sum_table *table, const struct sum_key *key)
{
	return hash_bytes(key, sizeof(*key)) & (table->slot_count - 1);
}

/* The slot that has @key, or the free one where it belongs. */
static ALWAYS_INLINE uint32_t *probe(const struct sum_table *table, uint32_t at,
				     const struct sum_key *key)
{
	while (table->slots[at] &&
	       memcmp(&table->sites.items[table->slots[at] - 1].sum.key, key, sizeof(*key)) != 0)
		at = (at + 1) & (table->slot_count - 1);
	return &table->slots[at];
}

static struct error *make_room(struct sum_table *table)
{
	size_t needed = table->sites.count + SUMS_PER_BATCH;
	uint32_t count = MAX(2 * table->slot_count, FIRST_SLOTS);

	if (needed > table->sites.capacity) {
		TRY(vector_reserve(&table->sites, needed));
		advise_huge_pages(table->sites.items, vector_bytes(&table->sites));
	}
	if (needed <= table->slot_count / 3)
		return NULL;

	uint32_t *slots = count > table->slot_count ? dense_calloc(count, sizeof(*slots)) : NULL;

	TRY_ALLOC(slots);
	free(table->slots);
	table->slots = slots;
	table->slot_count = count;
	for (uint32_t i = 0; i < table->sites.count; i++) {
		uint32_t at = home_slot(table, &table->sites.items[i].sum.key);

		while (slots[at])
			at = (at + 1) & (count - 1);
		slots[at] = i + 1;
	}
	return NULL;
}

/* The time goes to waiting for memory, so that is asked for in two rounds ahead of the work. */
static struct error *add_batch(struct sum_table *table)
{
	size_t count = TAKE_OR(table->batch_count, 0);
	uint32_t homes[SUMS_PER_BATCH];

	TRY(make_room(table));
	for (size_t i = 0; i < count; i++) {
		homes[i] = home_slot(table, &table->batch[i].key);
		__builtin_prefetch(&table->slots[homes[i]]);
	}
	for (size_t i = 0; i < count; i++) {
		const struct site_sum *site =
			&table->sites.items[saturating_sub(table->slots[homes[i]], 1)];

		__builtin_prefetch(&site->sum.key, 1);
		__builtin_prefetch(&site->longest, 1);
	}
	for (size_t i = 0; i < count; i++) {
		const struct sum *part = &table->batch[i];
		uint32_t *slot = probe(table, homes[i], &part->key);

		if (!*slot) {
			table->sites.items[table->sites.count++] =
				(struct site_sum){ .sum.key = part->key };
			*slot = table->sites.count;
		}
		TRY(add_to_site(table, &table->sites.items[*slot - 1], part));
	}
	return NULL;
}

struct error *sum_table_add(struct sum_table *table, const struct sum *sum)
{
	table->batch[table->batch_count++] = *sum;
	return table->batch_count == SUMS_PER_BATCH ? add_batch(table) : NULL;
}

struct error *sum_table_end(struct sum_table *table)
{
	if (table->batch_count)
		TRY(add_batch(table));
	vector_for_each(site, &table->sites)
		if (site->sum.count)
			TRY(vector_push(&table->sums, site->sum));
	if (table->sites.count)
		memset(table->slots, 0, table->slot_count * sizeof(*table->slots));
	table->sites.count = 0;
	return NULL;
}
