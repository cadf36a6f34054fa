/* V8's tables from offsets in code to places in a script. */
#include "runtime/v8/heap.h"

/* Both numbers are stored plus one. The lowest bit marks a place in V8's own sources. */
struct position position_of(uint64_t packed)
{
	return (struct position){
		.in_script = packed & 1 ? NO_POSITION : (uint32_t)(packed >> 1 & 0x3fffffff) - 1,
		.inlining = (int32_t)(packed >> 31 & 0xffff) - 1,
	};
}

/* An entry has two differences. The sign of the first only tells statements from expressions. */
static uint32_t decode(struct cursor table, struct position *positions)
{
	uint64_t offset = -1, packed = 0;
	uint32_t count = 0;

	for (; table.left; count++) {
		int64_t step = (int64_t)cursor_near(&table, 0);

		offset += step < 0 ? ~step : step;
		packed = cursor_near(&table, packed);
		if (positions) {
			positions[count] = position_of(packed);
			positions[count].offset = (int32_t)offset;
		}
	}
	return count;
}

bool v8_read_positions(struct v8 *v8, uint64_t array, struct positions *positions)
{
	size_t size;
	AUTO_FREE uint8_t *bytes = v8_read_bytes(v8, array, ARRAY_DATA, &size);
	struct cursor table = cursor_over(bytes, bytes ? size : 0, false);

	positions->count = decode(table, NULL);
	positions->each =
		jit_cache_allocate(&v8->process.cache, positions->count * sizeof(*positions->each));
	if (positions->each)
		decode(table, positions->each);
	return positions->each;
}

struct position position_at(struct positions positions, int64_t offset)
{
	size_t after = PARTITION_POINT(i, positions.count, positions.each[i].offset <= offset);

	return after ? positions.each[after - 1]
		     : (struct position){ .in_script = NO_POSITION, .inlining = -1 };
}
