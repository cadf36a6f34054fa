/* A hash map from any 64-bit key to a non-zero number or pointer. All zeroes is an empty map. */
#pragma once

#include "base/error.h"
#include "base/hash.h"

struct map_slot {
	uint64_t key;
	uint64_t value; /* 0 in a free slot */
};

struct map {
	struct map_slot *slots;
	size_t capacity, count;
};

void map_deinit(struct map *map);
MUST_CHECK struct error *map_set(struct map *map, uint64_t key, uint64_t value);
void map_remove(struct map *map, uint64_t key);

/* The slot at which the search for @key begins. The map must not be empty. */
static inline size_t map_first_slot(const struct map *map, uint64_t key)
{
	return hash_mix(0, key) & (map->capacity - 1);
}

static inline void map_prefetch(const struct map *map, uint64_t key)
{
	__builtin_prefetch(&map->slots[map_first_slot(map, key)]);
}

static inline struct map_slot *map_probe(const struct map *map, uint64_t key)
{
	size_t mask = map->capacity - 1, at = map_first_slot(map, key);

	while (map->slots[at].value && map->slots[at].key != key)
		at = (at + 1) & mask;
	return &map->slots[at];
}

/* 0 when @key is absent. */
static inline uint64_t map_get(const struct map *map, uint64_t key)
{
	return map->count ? map_probe(map, key)->value : 0;
}

static inline void *map_slot_pointer(const struct map_slot *slot)
{
	return (void *)(uintptr_t)slot->value;
}

static inline void *map_get_pointer(const struct map *map, uint64_t key)
{
	return (void *)(uintptr_t)map_get(map, key);
}

static inline MUST_CHECK struct error *map_set_pointer(struct map *map, uint64_t key,
						       const void *pointer)
{
	return map_set(map, key, (uintptr_t)pointer);
}

static inline size_t map_bytes(const struct map *map)
{
	return map->capacity * sizeof(*map->slots);
}

static inline struct map_slot *map_next(const struct map *map, struct map_slot *slot)
{
	for (size_t at = slot ? (size_t)(slot - map->slots) + 1 : 0; at < map->capacity; at++)
		if (map->slots[at].value)
			return &map->slots[at];
	return NULL;
}

/* The map must not gain or lose keys during the loop. */
#define map_for_each(slot, map) for (struct map_slot *slot = NULL; (slot = map_next(map, slot));)
