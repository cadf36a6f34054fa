#include "record/sorter.h"

#include "base/huge.h"

#define MAX_IDLE_BLOCKS 4
#define SMALL_BLOCK (256 * KIB)
/* Polls differ much in size, and new pages cost far more than the copy into them. */
#define MAX_SMALL_REQUESTS 16
/* A smaller block is not worth the memory that huge pages would waste at its end. */
#define HUGE_BLOCK (8 * MIB)

void sorter_deinit(struct sorter *sorter)
{
	vector_for_each(block, &sorter->blocks)
		free(*block);
	vector_for_each(block, &sorter->idle_blocks)
		free(*block);
	vector_free(&sorter->blocks);
	vector_free(&sorter->idle_blocks);
	vector_free(&sorter->queue);
	vector_free(&sorter->spare);
}

/* The large blocks of a burst, such as the first stack copies, must not stay for good. */
static bool is_outsized(struct sorter *sorter, const struct block *block, size_t capacity)
{
	if (block->capacity / 4 < MAX(capacity, SMALL_BLOCK))
		sorter->small_requests = 0;
	return sorter->small_requests >= MAX_SMALL_REQUESTS;
}

static struct block *reuse_block(struct sorter *sorter, size_t capacity)
{
	while (sorter->idle_blocks.count) {
		struct block *block = sorter->idle_blocks.items[--sorter->idle_blocks.count];

		if (block->capacity >= capacity && !is_outsized(sorter, block, capacity))
			return block;
		free(block);
	}
	return NULL;
}

struct error *sorter_new_block(struct sorter *sorter, size_t capacity, struct block **result)
{
	TRY(vector_reserve(&sorter->blocks, sorter->blocks.count + 1));
	TRY(vector_reserve(&sorter->idle_blocks,
			   sorter->idle_blocks.count + sorter->blocks.count + 1));

	struct block *block = reuse_block(sorter, capacity);

	sorter->small_requests++;
	if (block)
		capacity = block->capacity;
	else
		TRY_ALLOC(block = malloc(sizeof(*block) + capacity));
	if (capacity >= HUGE_BLOCK)
		advise_huge_pages(block, capacity);
	*block = (struct block){ .open = true, .capacity = capacity };
	sorter->blocks.items[sorter->blocks.count++] = block;
	sorter->block_bytes += capacity;
	*result = block;
	return NULL;
}

static size_t run_end(const struct queued_record *records, size_t start, size_t count)
{
	while (++start < count && records[start - 1].time <= records[start].time)
		;
	return MIN(start, count);
}

/* Merges neighbouring sorted runs in pairs, and returns how many pairs there were. */
static size_t merge_runs(const struct queued_record *from, struct queued_record *to, size_t count)
{
	size_t pairs = 0;

	for (size_t left = 0, end; left < count; left = end, pairs++) {
		size_t middle = run_end(from, left, count), right = middle;

		end = run_end(from, middle, count);
		while (left < middle && right < end) {
			bool take_right = from[right].time < from[left].time;

			*to++ = from[take_right ? right : left];
			right += take_right;
			left += !take_right;
		}
		to = mempcpy(to, from + left, (middle - left) * sizeof(*to));
		to = mempcpy(to, from + right, (end - right) * sizeof(*to));
	}
	return pairs;
}

/* Each ring's records are already in order, so this takes log2(rings) passes. */
struct error *sorter_sort(struct sorter *sorter)
{
	while (sorter->shuffled) {
		size_t count = sorter->queue.count - sorter->taken;

		TRY(vector_reserve(&sorter->spare, count));
		sorter->shuffled = merge_runs(sorter->queue.items + sorter->taken,
					      sorter->spare.items, count) > 1;

		struct sorter before = *sorter;

		sorter->queue = before.spare;
		sorter->spare = before.queue;
		sorter->queue.count = count;
		sorter->taken = 0;
	}
	return NULL;
}

void sorter_recycle(struct sorter *sorter)
{
	bool is_empty = sorter->taken == sorter->queue.count;
	size_t kept = 0;

	vector_for_each(at, &sorter->blocks) {
		struct block *block = *at;

		if (block->open ||
		    (!is_empty && block->newest >= sorter->queue.items[sorter->taken].time)) {
			sorter->blocks.items[kept++] = block;
			continue;
		}
		sorter->block_bytes -= block->capacity;
		if (sorter->keeps_all_blocks || sorter->idle_blocks.count < MAX_IDLE_BLOCKS)
			sorter->idle_blocks.items[sorter->idle_blocks.count++] = block;
		else
			free(block);
	}
	sorter->blocks.count = kept;
	if (sorter->taken > sorter->queue.count / 2) {
		vector_splice(&sorter->queue, 0, sorter->taken, 0);
		sorter->taken = 0;
	}
}
