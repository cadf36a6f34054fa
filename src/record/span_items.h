/*
 * The items that make a saved sample an allocation or a call. docs/file-format.md has their layout.
 * Any bytes give a valid one.
 */
#pragma once

#include "record/items.h"

/* Files hold these numbers, so they never change. */
enum allocation_origin { FROM_STACK, FROM_UNEXPLAINED_GROWTH, FROM_MAPPED_FILES, ORIGINS };

struct allocation_item {
	uint64_t id;  /* A later ITEM_RELEASES may name it. */
	uint64_t age; /* It was made so long before the time of its sample. */
	enum allocation_origin origin;
	bool is_from_burst;
};

struct call_item {
	uint64_t
		age; /* It began so long before the time of its sample, which is its last moment. */
	uint64_t length; /* This is 0 if its end was not seen. */
	bool is_unfinished, shares_threads, is_nested;
};

static inline void allocation_item_put(struct buffer *item, struct allocation_item allocation)
{
	buffer_varint(item, allocation.id);
	buffer_varint(item, allocation.age);
	buffer_varint(item, allocation.origin);
	buffer_varint(item, allocation.is_from_burst);
}

static inline struct allocation_item allocation_item_read(struct cursor item)
{
	struct allocation_item allocation = { .id = cursor_varint(&item) };

	allocation.age = cursor_varint(&item);

	uint64_t origin = cursor_varint(&item);

	allocation.origin = origin < ORIGINS ? origin : FROM_UNEXPLAINED_GROWTH;
	allocation.is_from_burst = cursor_varint(&item);
	return allocation;
}

static inline void call_item_put(struct buffer *item, struct call_item call)
{
	buffer_varint(item, call.age);
	buffer_varint(item, call.length);
	buffer_varint(item, call.is_unfinished | call.shares_threads << 1 | call.is_nested << 2);
}

static inline struct call_item call_item_read(struct cursor item)
{
	struct call_item call = { .age = cursor_varint(&item) };

	call.length = cursor_varint(&item);

	uint64_t flags = cursor_varint(&item);

	call.is_unfinished = flags & 1;
	call.shares_threads = flags & 2;
	call.is_nested = flags & 4;
	return call;
}
