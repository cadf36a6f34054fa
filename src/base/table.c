#include "base/table.h"

#include "base/hash.h"
#include "base/huge.h"
#include "base/vector.h"

void table_deinit(struct table *table)
{
	free(table->items);
	free(table->slots);
	*table = (struct table){ .item_size = table->item_size, .key_size = table->key_size };
}

void *table_release_items(struct table *table)
{
	void *items = TAKE(table->items);

	table_deinit(table);
	return items;
}

static uint32_t home_of(const struct table *table, const void *key)
{
	return hash_bytes(key, table->key_size) & (table->slot_count - 1);
}

static uint32_t *probe(const struct table *table, const void *key)
{
	uint32_t mask = table->slot_count - 1, at = home_of(table, key);

	while (table->slots[at] &&
	       memcmp(table_at(table, table->slots[at] - 1), key, table->key_size) != 0)
		at = (at + 1) & mask;
	return &table->slots[at];
}

static struct error *grow_slots(struct table *table)
{
	uint32_t slot_count = table->slot_count ? table->slot_count * 2 : 32;
	uint32_t *slots = slot_count ? dense_calloc(slot_count, sizeof(*slots)) : NULL;

	TRY_ALLOC(slots);
	free(table->slots);
	table->slots = slots;
	table->slot_count = slot_count;
	/* The keys all differ, so none need be compared. */
	for (uint32_t number = 0; number < table->count; number++) {
		uint32_t at = home_of(table, table_at(table, number));

		while (slots[at])
			at = (at + 1) & (slot_count - 1);
		slots[at] = number + 1;
	}
	return NULL;
}

struct error *table_intern(struct table *table, const void *key, uint32_t *number)
{
	if (table->count >= table->slot_count / 2)
		TRY(grow_slots(table));

	uint32_t *slot = probe(table, key);

	if (!*slot) {
		if (table->count == table->capacity)
			TRY(vector_grow(&table->items, &table->capacity, table->count + 1,
					table->item_size));

		char *item = table_at(table, table->count);

		memcpy(item, key, table->key_size);
		memset(item + table->key_size, 0, table->item_size - table->key_size);
		*slot = ++table->count;
	}
	*number = *slot - 1;
	return NULL;
}

uint32_t table_find(const struct table *table, const void *key)
{
	return table->count ? *probe(table, key) - 1 : TABLE_ABSENT;
}

void table_prefetch_slot(const struct table *table, const void *key)
{
	if (table->count)
		__builtin_prefetch(&table->slots[home_of(table, key)]);
}

void table_prefetch_item(const struct table *table, const void *key)
{
	uint32_t slot = table->count ? table->slots[home_of(table, key)] : 0;

	if (slot)
		__builtin_prefetch(table_at(table, slot - 1));
}
