#include "export/push_series.h"

/* The store counts a series for ten minutes after its last profile. */
#define SERIES_LIFE (1200 * SECOND)
/* With every byte escaped, this is still within the store's limit for a value. */
#define LONGEST_VALUE 500

void series_table_deinit(struct series_table *table)
{
	map_deinit(&table->detailed);
	map_deinit(&table->by_container);
}

static struct error *expire(struct map *series, uint64_t now)
{
	AUTO(map_deinit) struct map all = *series;

	*series = (struct map){};
	map_for_each(slot, &all)
		if (slot->value + SERIES_LIFE > now)
			TRY(map_set(series, slot->key, slot->value));
	return NULL;
}

struct error *series_table_advance(struct series_table *table, uint64_t now)
{
	table->now = now;
	TRY(expire(&table->detailed, now));
	return expire(&table->by_container, now);
}

static uint64_t hash_of(const char *event, const struct series_labels *labels)
{
	const char *values[] = { event, labels->container, labels->user, labels->comm,
				 labels->wait };
	uint64_t hash = 0;

	for (size_t i = 0; i < ARRAY_SIZE(values); i++)
		hash = hash_mix(hash, hash_bytes(values[i], strlen(values[i])));
	return hash;
}

static bool has_place(const struct map *series, size_t places, uint64_t hash)
{
	return series->count < places || map_get(series, hash);
}

struct error *series_table_admit(struct series_table *table, const char *event,
				 struct series_labels *labels)
{
	if (strlen(labels->container) > LONGEST_VALUE)
		labels->container = OTHER_VALUE;
	if (strlen(labels->user) > LONGEST_VALUE)
		labels->user = OTHER_VALUE;
	if (has_place(&table->detailed, MAX_DETAILED_SERIES, hash_of(event, labels)))
		return map_set(&table->detailed, hash_of(event, labels), table->now);
	labels->user = labels->comm = OTHER_VALUE;
	if (has_place(&table->by_container, MAX_CONTAINER_SERIES, hash_of(event, labels)))
		return map_set(&table->by_container, hash_of(event, labels), table->now);
	labels->container = OTHER_VALUE;
	return NULL;
}
