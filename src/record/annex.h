/*
 * What ptop adds at the end of a sample in a file, where perf does not look. It is a run of items,
 * each a tag, a size and that many bytes, up to a tag of 0. docs/file-format.md has the layout.
 */
#pragma once

#include "base/buffer.h"
#include "base/cursor.h"

enum annex_tag {
	ANNEX_END,
	ANNEX_SCRIPT_FUNCTION,
	ANNEX_SHOWN_CHAIN,
	ANNEX_WAIT,
	ANNEX_JOB,
	ANNEX_RESIDENT
};

/* The steps of a shown chain. Each is a number, with its kind in the lowest bits. */
enum chain_step { CHAIN_TAKE, CHAIN_SKIP, CHAIN_SCRIPT, CHAIN_CUT, CHAIN_STEP_KINDS };

/* A writer begins to number its functions anew after so many. */
#define MAX_SCRIPT_NUMBERS 65536

/* Moves @item into @annex. */
static inline void annex_add(struct buffer *annex, enum annex_tag tag, struct buffer *item)
{
	buffer_varint(annex, tag);
	buffer_varint(annex, item->size);
	buffer_add(annex, item->data, item->size);
	annex->failed |= item->failed;
	item->size = 0;
}

static inline uint64_t annex_next(struct cursor *annex, struct cursor *item)
{
	uint64_t tag = cursor_varint(annex);

	*item = cursor_split(annex, cursor_varint(annex));
	return annex->overrun ? ANNEX_END : tag;
}
