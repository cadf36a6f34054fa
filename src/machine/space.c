#include "machine/space.h"

void mapping_release(struct mapping *mapping)
{
	if (!mapping || --mapping->references)
		return;
	*mapping->account -= sizeof(*mapping);
	if (mapping->binary)
		binary_release(mapping->binary);
	free(mapping);
}

static void span_hold(const struct span *span)
{
	mapping_hold(span->mapping);
	if (span->mapping->binary)
		binary_count_mapped(span->mapping->binary, 1);
	*span->mapping->account += sizeof(*span);
}

static void span_release(const struct span *span)
{
	*span->mapping->account -= sizeof(*span);
	if (span->mapping->binary)
		binary_count_mapped(span->mapping->binary, -1);
	mapping_release(span->mapping);
}

void space_clear(struct space *space)
{
	vector_for_each(span, &space->spans)
		span_release(span);
	free(space->storage);
	*space = (struct space){};
}

/* Makes room on each side for the most that one mapping can add. */
static struct error *make_room(struct space *space)
{
	enum { MOST_ADDED = 2 };
	size_t count = space->spans.count, margin = count / 4 + MOST_ADDED + 1;
	struct span *storage;

	if (space->storage && space->spans.items - space->storage >= MOST_ADDED &&
	    space->storage + space->capacity - (space->spans.items + count) >= MOST_ADDED)
		return NULL;
	TRY_ALLOC(storage = reallocarray(NULL, count + 2 * margin, sizeof(*storage)));
	if (count)
		memcpy(storage + margin, space->spans.items, count * sizeof(*storage));
	free(space->storage);
	*space = (struct space){ { storage + margin, count }, storage, count + 2 * margin };
	return NULL;
}

/* Replaces the spans from @first up to @last with @added unset ones, by moving the shorter side. */
static void splice(struct space *space, size_t first, size_t last, size_t added)
{
	struct span *spans = space->spans.items;
	size_t after = space->spans.count - last;

	if (first < after) {
		space->spans.items = spans + (last - first) - added;
		memmove(space->spans.items, spans, first * sizeof(*spans));
	} else {
		memmove(spans + first + added, spans + last, after * sizeof(*spans));
	}
	space->spans.count = first + added + after;
}

struct error *space_map(struct space *space, struct span span)
{
	TRY(make_room(space));

	struct span *spans = space->spans.items, pieces[3];
	size_t first = PARTITION_POINT(i, space->spans.count, spans[i].end <= span.start);
	size_t last = PARTITION_POINT(i, space->spans.count, spans[i].start < span.end);
	size_t count = 0;

	if (span.start >= span.end)
		return NULL;
	if (first < last && spans[first].start < span.start)
		pieces[count++] =
			(struct span){ spans[first].start, span.start, spans[first].mapping };
	if (span.mapping)
		pieces[count++] = span;
	if (first < last && spans[last - 1].end > span.end)
		pieces[count++] =
			(struct span){ span.end, spans[last - 1].end, spans[last - 1].mapping };

	for (size_t i = 0; i < count; i++)
		span_hold(&pieces[i]);
	for (size_t i = first; i < last; i++)
		span_release(&spans[i]);
	splice(space, first, last, count);
	memcpy(space->spans.items + first, pieces, count * sizeof(*pieces));
	return NULL;
}

struct error *space_map_new(struct space *space, struct mapping mapping)
{
	struct mapping *copy;

	TRY_ALLOC(copy = malloc(sizeof(*copy)));
	*copy = mapping;
	copy->references = 1;
	*copy->account += sizeof(*copy);
	if (copy->binary)
		binary_hold(copy->binary);

	struct error *error = space_map(space, (struct span){ copy->start, copy->end, copy });

	mapping_release(copy);
	return error;
}

struct span space_span_or_hole(const struct space *space, uint64_t address)
{
	const struct span *spans = space->spans.items;
	size_t next = PARTITION_POINT(i, space->spans.count, spans[i].end <= address);

	if (next < space->spans.count && spans[next].start <= address)
		return spans[next];
	return (struct span){ next ? spans[next - 1].end : 0,
			      next < space->spans.count ? spans[next].start : UINT64_MAX, NULL };
}
