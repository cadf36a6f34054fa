/*
 * When a program gives back a part of a huge page, the kernel unmaps that part, and frees it only
 * once memory runs short. So ptop asks /proc/kpagecount about the part that stands for each one.
 */
#pragma once

#include "collect/allocations.h"

struct huge_pages {
	int map_counts;	     /* It is -1 if ptop may not read them. */
	uint64_t page_array; /* The kernel has the structure of page frame 0 at this address. */
	size_t next_checked;
	uint64_t checked_at;
};

/* The programs on pages must be attached. */
void huge_pages_init(struct huge_pages *huge, const struct allocations *pages);
void huge_pages_deinit(struct huge_pages *huge);
/* Checks some of the pages that are held, and ends those that are no longer mapped. */
MUST_CHECK struct error *huge_pages_check(struct huge_pages *huge, struct allocations *pages);
