/*
 * Addresses are cut into cells at several levels, each 16 times as coarse as the last. An entry is
 * listed once, in the cell of its start, at the finest level whose cells are as large as it is. So
 * whatever covers an address is in that address's cell or the one before, at some level.
 */
#include "symbols/code_map.h"

#define LEVELS 7
/* Bounds the work for each sample, however often a runtime reuses an address. */
#define MAX_CELL_ENTRIES 8192
/* What comparing two long names costs, in entries looked at. */
#define COMPARISON_STEPS 32

static unsigned cell_bits(unsigned level)
{
	return 8 + 4 * level;
}

static uint64_t cell_key(unsigned level, uint64_t cell)
{
	return cell << 3 | level;
}

void code_map_deinit(struct code_map *map)
{
	vector_free(&map->entries);
	map_deinit(&map->cells);
	buffer_deinit(&map->names);
	*map = (struct code_map){};
}

size_t code_map_bytes(const struct code_map *map)
{
	return vector_bytes(&map->entries) + map_bytes(&map->cells) + map->names.capacity;
}

static uint32_t version_of(const struct code_map *map, const struct code_entry *entry,
			   bool is_doubtful)
{
	return entry ? (uint32_t)(entry - map->entries.items + 1) << 1 | is_doubtful : 0;
}

void code_map_close(struct code_map *map, uint64_t since)
{
	if (!TAKE_OR(map->is_full, true))
		map->full_since = since;
}

static struct error *append(struct code_map *map, struct code_entry entry, const char *name,
			    size_t length)
{
	if (map->entries.count == MAX_CODE_ENTRIES || map->names.size + length >= MAX_CODE_NAMES)
		code_map_close(map, entry.earliest);
	if (map->is_full)
		return NULL;
	entry.name = (uint32_t)map->names.size;
	buffer_add(&map->names, name, length);
	buffer_u8(&map->names, 0);
	TRY(buffer_check(&map->names));
	return vector_push(&map->entries, entry);
}

struct error *code_map_add(struct code_map *map, struct code_entry entry, const char *name,
			   size_t length)
{
	unsigned level = 0;

	while (entry.size > (uint64_t)1 << cell_bits(level))
		level++;

	uint64_t key = cell_key(level, entry.start >> cell_bits(level));

	entry.next = (uint32_t)map_get(&map->cells, key);
	TRY(append(map, entry, name, length));
	if (map->is_full)
		return NULL;
	map->levels |= 1 << level;
	return map_set(&map->cells, key, map->entries.count);
}

struct error *code_map_add_unlisted(struct code_map *map, struct code_entry entry, const char *name,
				    uint32_t *version)
{
	TRY(append(map, entry, name, strlen(name)));
	*version = map->is_full ? 0 : version_of(map, vector_last(&map->entries), false);
	return NULL;
}

/* Goes through the entries that cover an address, in no useful order. */
struct walk {
	const struct code_map *map;
	uint64_t address;
	unsigned cells_done; /* two for each level */
	uint32_t next, budget, searched;
	bool cut_short;
};

static bool enter_next_cell(struct walk *walk)
{
	while (walk->cells_done < 2 * LEVELS) {
		unsigned level = walk->cells_done / 2, back = walk->cells_done++ % 2;
		uint64_t cell = (walk->address >> cell_bits(level)) - back;

		walk->budget = MAX_CELL_ENTRIES;
		if (walk->map->levels >> level & 1 &&
		    (walk->next = (uint32_t)map_get(&walk->map->cells, cell_key(level, cell))))
			return true;
	}
	return false;
}

static const struct code_entry *walk_next(struct walk *walk)
{
	while (walk->next || enter_next_cell(walk)) {
		const struct code_entry *entry = &walk->map->entries.items[walk->next - 1];

		walk->next = entry->next;
		walk->searched++;
		if (walk->next && !--walk->budget) {
			walk->next = 0;
			walk->cut_short = true;
		}
		if (walk->address >= entry->start && walk->address - entry->start < entry->size)
			return entry;
	}
	return NULL;
}

static const struct code_entry *later(const struct code_entry *a, const struct code_entry *b)
{
	return !a || (COMPARE(b->latest, a->latest) ?: COMPARE(b, a)) > 0 ? b : a;
}

static bool differ(const struct code_map *map, const struct code_entry *a,
		   const struct code_entry *b)
{
	return a && b && strcmp(code_map_name(map, a), code_map_name(map, b));
}

uint32_t code_map_search(const struct code_map *map, uint64_t address, uint64_t time,
			 uint64_t *searched)
{
	const struct code_entry *timed = NULL, *certain = NULL, *possible = NULL;
	struct walk walk = { .map = map, .address = address };
	bool is_doubtful = map->is_full && time >= map->full_since, rivals = false;

	for (const struct code_entry *entry; (entry = walk_next(&walk));) {
		if (time < entry->earliest)
			continue;
		/* An entry from time 0 has no timestamp: it was there before any other. */
		if (entry->earliest && entry->earliest == entry->latest) {
			timed = later(timed, entry);
		} else if (time >= entry->latest) {
			certain = later(certain, entry);
		} else {
			rivals |= differ(map, possible, entry);
			possible = later(possible, entry);
			walk.searched += COMPARISON_STEPS;
		}
	}
	*searched += walk.searched;
	/* A runtime may write both a jitdump and a perf map. The jitdump knows better. */
	if (timed)
		return version_of(map, timed, is_doubtful);
	return version_of(map, possible ?: certain,
			  is_doubtful || rivals || differ(map, possible, certain));
}

uint32_t code_map_version_at(const struct code_map *map, uint64_t address, uint64_t time)
{
	return code_map_search(map, address, time, &(uint64_t){ 0 });
}

uint32_t code_map_first_version(const struct code_map *map, uint64_t address)
{
	struct walk walk = { .map = map, .address = address };
	uint64_t first = UINT64_MAX;

	for (const struct code_entry *entry; (entry = walk_next(&walk));)
		first = MIN(first, entry->earliest);

	uint32_t version = code_map_version_at(map, address, first);

	return version ? version | walk.cut_short : 0;
}

uint32_t code_map_innermost(const struct code_map *map, uint64_t address)
{
	struct walk walk = { .map = map, .address = address };
	const struct code_entry *best = NULL;

	for (const struct code_entry *entry; (entry = walk_next(&walk));)
		if (!best ||
		    (COMPARE(entry->kind, best->kind) ?: COMPARE(entry->size, best->size)) < 0)
			best = entry;
	return version_of(map, best, false);
}
