#include "base/map.h"

#include "base/huge.h"

void map_deinit(struct map *map)
{
	free(map->slots);
	*map = (struct map){};
}

static struct error *grow(struct map *map)
{
	struct map grown = { .capacity = map->capacity ? map->capacity * 2 : 8,
			     .count = map->count };

	TRY_ALLOC(grown.slots = dense_calloc(grown.capacity, sizeof(*grown.slots)));
	map_for_each(slot, map)
		*map_probe(&grown, slot->key) = *slot;
	free(map->slots);
	*map = grown;
	return NULL;
}

struct error *map_set(struct map *map, uint64_t key, uint64_t value)
{
	if (map->count * 3 >= map->capacity * 2 && !map_get(map, key))
		TRY(grow(map));

	struct map_slot *slot = map_probe(map, key);

	map->count += !slot->value;
	*slot = (struct map_slot){ key, value };
	return NULL;
}

void map_remove(struct map *map, uint64_t key)
{
	if (!map_get(map, key))
		return;

	size_t mask = map->capacity - 1, hole = map_probe(map, key) - map->slots;

	/* Pull later slots back over the hole, so that years of churn leave no tombstones. */
	for (size_t at = (hole + 1) & mask; map->slots[at].value; at = (at + 1) & mask) {
		size_t home = hash_mix(0, map->slots[at].key) & mask;

		if (((at - home) & mask) >= ((at - hole) & mask)) {
			map->slots[hole] = map->slots[at];
			hole = at;
		}
	}
	map->slots[hole].value = 0;
	map->count--;
}
