/*
 * What a sample carries beyond the fields that perf knows. It is a run of items, each a type, a
 * size and that many bytes, where the first two are varints. The run ends with its bytes or at a
 * type of 0. BPF programs, the readers of /proc and saved files all use this form, so the code that
 * takes in a sample need not know where it came from. docs/file-format.md has the layout of the
 * saved items.
 */
#pragma once

#include "base/buffer.h"
#include "base/cursor.h"
#include "record/item_types.h"

/* The steps of a shown chain. Each is a number, with its kind in the lowest bits. */
enum chain_step { CHAIN_TAKE, CHAIN_SKIP, CHAIN_SCRIPT, CHAIN_CUT, CHAIN_STEP_KINDS };

/* A writer begins to number its functions anew after so many. */
#define MAX_SCRIPT_NUMBERS 65536

static inline void items_add_bytes(struct buffer *items, enum item_type type, const void *bytes,
				   size_t size)
{
	buffer_varint(items, type);
	buffer_varint(items, size);
	buffer_add(items, bytes, size);
}

/* Appends the contents of @item, and empties it for the next one. */
static inline void items_add(struct buffer *items, enum item_type type, struct buffer *item)
{
	items_add_bytes(items, type, item->data, item->size);
	items->failed |= item->failed;
	item->size = 0;
}

/* Takes the next item and returns its type. After the last, or at damage, that is ITEM_END. */
static inline uint64_t items_next(struct cursor *items, struct cursor *item)
{
	uint64_t type = cursor_varint(items);

	*item = cursor_split(items, cursor_varint(items));
	return items->overrun ? ITEM_END : type;
}

/* Finds the first item of @type. If there is none, it returns false and leaves @item empty. */
static inline bool items_find(struct cursor items, enum item_type type, struct cursor *item)
{
	while (items.left) {
		uint64_t found = items_next(&items, item);

		if (found == type)
			return true;
		if (found == ITEM_END)
			break;
	}
	*item = (struct cursor){};
	return false;
}

static inline bool items_have(struct cursor items, enum item_type type)
{
	struct cursor item;

	return items_find(items, type, &item);
}
