/*
 * Named ranges that change over time: the code of a JIT runtime, or the names in a saved file.
 * Entries are only ever added, and may overlap. All zeroes is an empty map.
 */
#pragma once

#include "base/buffer.h"
#include "base/map.h"
#include "base/vector.h"

#define MAX_CODE_ENTRIES (4 * MIB)
#define MAX_CODE_NAMES (256 * MIB)

struct code_entry {
	uint64_t start;
	/* It came into force at some time between these. They are equal if the time is known. */
	uint64_t earliest, latest;
	uint64_t code_offset; /* of its bytes in a jitdump, or 0 */
	uint32_t size;
	uint32_t name, next; /* the map's own */
	uint16_t ordinal;
	uint8_t binding, kind;
};

struct code_map {
	VECTOR(struct code_entry) entries;
	struct map cells; /* the number of the newest entry in each; entries count from 1 */
	struct buffer names;
	uint8_t levels; /* a bit for each size of cell in use */
	bool is_full;	/* entries have been dropped, so those that are left may be out of date */
	uint64_t full_since;
};

void code_map_deinit(struct code_map *map);
size_t code_map_bytes(const struct code_map *map);
/* @name must not point into the map. */
MUST_CHECK struct error *code_map_add(struct code_map *map, struct code_entry entry,
				      const char *name, size_t length);
/* Adds an entry that no address leads to, and gives its version; 0 if the map is full. */
MUST_CHECK struct error *code_map_add_unlisted(struct code_map *map, struct code_entry entry,
					       const char *name, uint32_t *version);
/* Takes no more entries, which puts the versions from time @since on in doubt. */
void code_map_close(struct code_map *map, uint64_t since);

/* A version is an entry, and whether another may have been in force instead. 0 is none. */
uint32_t code_map_version_at(const struct code_map *map, uint64_t address, uint64_t time);
/* The same, and adds the work that it took to @searched. */
uint32_t code_map_search(const struct code_map *map, uint64_t address, uint64_t time,
			 uint64_t *searched);
/* The version that first covered @address. */
uint32_t code_map_first_version(const struct code_map *map, uint64_t address);
/* Whatever the time: of the entries of the lowest kind, the smallest. */
uint32_t code_map_innermost(const struct code_map *map, uint64_t address);

static inline bool version_is_doubtful(uint32_t version)
{
	return version & 1;
}

/* NULL for version 0. Valid until the next addition. */
static inline const struct code_entry *code_map_entry(const struct code_map *map, uint32_t version)
{
	size_t index = (size_t)(version >> 1) - 1;

	return index < map->entries.count ? &map->entries.items[index] : NULL;
}

static inline const char *code_map_name(const struct code_map *map, const struct code_entry *entry)
{
	return map->names.data + entry->name;
}
