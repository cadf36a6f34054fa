/*
 * An array of items that can also be found by key. Items are numbered from 0 in the order they
 * came, and are never removed. An item begins with its key, which must have no padding.
 */
#pragma once

#include "base/error.h"

struct table {
	char *items;
	uint32_t *slots; /* item number + 1 */
	size_t item_size, key_size, capacity;
	uint32_t count, slot_count;
};

#define TABLE_OF(item_type, key_type)                                                              \
	((struct table){ .item_size = sizeof(item_type), .key_size = sizeof(key_type) })
#define TABLE_ABSENT UINT32_MAX

/* Leaves the table empty, and ready for the same types. */
void table_deinit(struct table *table);
/* The same, but its items are now the caller's to free. */
void *table_release_items(struct table *table);
/* Finds @key, or adds an item that is zero after its key. Adding moves the items. */
MUST_CHECK struct error *table_intern(struct table *table, const void *key, uint32_t *number);
uint32_t table_find(const struct table *table, const void *key);
/* For a large table: these fetch into the cache what a look-up needs, the second some time after
 * the first. */
void table_prefetch_slot(const struct table *table, const void *key);
void table_prefetch_item(const struct table *table, const void *key);

static inline void *table_at(const struct table *table, uint32_t number)
{
	return table->items + number * table->item_size;
}
