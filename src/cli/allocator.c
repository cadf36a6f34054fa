#include "cli/allocator.h"

#include <malloc.h>
#include <sys/resource.h>

#include "base/huge.h"

#define HEAP_STEP (16 * HUGE_PAGE_SIZE)

/* Once it has freed a large block, glibc would take all such from the heap, and keep the holes. */
void keep_large_blocks_off_the_heap(void)
{
#ifdef M_MMAP_THRESHOLD
	mallopt(M_MMAP_THRESHOLD, (int)(256 * KIB));
#endif
}

static bool is_limited(int resource)
{
	struct rlimit limit;

	return getrlimit(resource, &limit) || limit.rlim_cur != RLIM_INFINITY;
}

char *grow_heap_in_large_steps(void)
{
	/* These limits count the part of a step that is never used. */
	if (is_limited(RLIMIT_DATA) || is_limited(RLIMIT_AS))
		return NULL;
#ifdef M_TOP_PAD
	mallopt(M_TOP_PAD, (int)HEAP_STEP);
	mallopt(M_MMAP_THRESHOLD, (int)(2 * HUGE_PAGE_SIZE));
#endif
	return sbrk(0);
}

char *advise_new_heap(char *end)
{
	char *new_end = sbrk(0);

	if (new_end > end)
		advise_huge_pages(end, new_end - end);
	return new_end;
}
