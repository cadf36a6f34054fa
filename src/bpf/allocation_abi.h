/*
 * The pages or blocks that have been sampled and not freed. The programs keep them in an array that
 * ptop maps and polls, so freeing takes no lock, and no news of it can be lost on the way.
 * This file must compile for BPF too.
 */
#pragma once

#include <linux/types.h>

#define TRACKED_SETS 32768
#define TRACKED_WAYS 8

/* This is in the lowest bits of the time of a release. */
enum release_cause {
	RELEASED_BY_FREE,
	RELEASED_BY_REUSE, /* It has been handed out again, so it was freed unseen. */
	RELEASED_BY_EXIT,
	RELEASED_BY_OOM_KILL,
	RELEASE_CAUSES,
};

/* A slot is free while its key is 0, and keeps its two times until it is taken again. */
struct tracked_set {
	__u64 keys[TRACKED_WAYS];
	__u64 taken_at[TRACKED_WAYS], released_at[TRACKED_WAYS];
};

/* This is ITEM_ALLOCATION_REPORT. The sample's period is the bytes that it stands for. */
struct allocation_report {
	__u64 taken_at;
	__u64 small_page; /* For a huge page, this is the kernel's address of a part's structure. */
	__u32 slot;	  /* Slots are numbered by set and then by way. */
	/* It stands for unusually many others, since its code allocates so much. */
	__u32 is_thinned;
};
