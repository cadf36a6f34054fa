/*
 * Memory for arrays of megabytes that are read at random, where page faults and TLB misses would
 * cost more than the work. It is ordinary heap memory, for free(); huge pages are only advice.
 */
#pragma once

#include <sys/mman.h>

#include "base/macros.h"

#define HUGE_PAGE_SIZE (2 * MIB)

/* Applies to the huge pages that lie wholly inside the block. Accepts NULL. */
static inline void advise_huge_pages(void *block, size_t size)
{
	size_t skipped = -(uintptr_t)block % HUGE_PAGE_SIZE;

	if (block && size >= skipped + HUGE_PAGE_SIZE)
		madvise((char *)block + skipped, (size - skipped) / HUGE_PAGE_SIZE * HUGE_PAGE_SIZE,
			MADV_HUGEPAGE);
}

static inline void *huge_calloc(size_t count, size_t item_size)
{
	void *block = calloc(count, item_size);

	advise_huge_pages(block, count * item_size);
	return block;
}
