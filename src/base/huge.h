/*
 * Memory for arrays of megabytes that are read at random, where page faults and TLB misses would
 * cost more than the work. It is ordinary heap memory, for free(); huge pages are only advice.
 */
#pragma once

#include <sys/mman.h>

#include "base/linux_abi.h"
#include "base/macros.h"

#define HUGE_PAGE_SIZE (2 * MIB)
/* A smaller block mostly comes from pages that the heap has already. */
#define SMALLEST_POPULATED (128 * KIB)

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

/*
 * For a hash table or the like, all of whose pages will soon be read and written. Each fresh page
 * would fault twice for that, so they are all asked for in one go.
 */
static inline void *dense_calloc(size_t count, size_t item_size)
{
	char *block = huge_calloc(count, item_size);
	size_t size = count * item_size;

	if (block && size >= SMALLEST_POPULATED) {
		size_t inside = (uintptr_t)block % (size_t)getpagesize();

		madvise(block - inside, size + inside, MADV_POPULATE_WRITE);
	}
	return block;
}
