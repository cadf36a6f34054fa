#include "unwind/rule_index.h"

#include "base/huge.h"

#define FIRST_CAPACITY 64

void rule_index_deinit(struct rule_index *index)
{
	free(index->slots);
	*index = (struct rule_index){};
}

static void fill_slot(struct rule_index *index, struct indexed_row row)
{
	uint32_t at = rule_index_home(index, row.start);

	while (index->slots[at].length)
		at = (at + 1) & (index->capacity - 1);
	index->slots[at] = row;
	index->count++;
}

static struct error *grow(struct rule_index *index)
{
	struct rule_index grown = { .capacity = MAX(2 * index->capacity, FIRST_CAPACITY) };

	TRY_ALLOC(grown.slots = dense_calloc(grown.capacity, sizeof(*grown.slots)));
	for (uint32_t at = 0; at < index->capacity; at++)
		if (index->slots[at].length)
			fill_slot(&grown, index->slots[at]);
	free(index->slots);
	*index = grown;
	return NULL;
}

struct error *rule_index_add(struct rule_index *index, struct indexed_row row)
{
	assert(row.length && row.start % RULE_BLOCK_SIZE + row.length <= RULE_BLOCK_SIZE);
	if (index->count >= index->capacity / 2)
		TRY(grow(index));
	fill_slot(index, row);
	return NULL;
}
