/*
 * What the collectors of pages and of blocks share: the sampled allocations, from BPF's report
 * until its table shows them as freed. Each becomes a span once it has lived for a tenth of a
 * second.
 */
#pragma once

#include "bpf/allocation_abi.h"
#include "collect/collector.h"

#define LEAST_ALLOCATION_AGE SLICE_LENGTH

struct allocation {
	struct open_span *open; /* It is NULL while the allocation is too young. */
	uint64_t taken_at;	/* This tells it from others that have had its slot. */
	uint64_t released_at;	/* It is 0 until that has been seen, and then has the cause too. */
	uint64_t small_page, unmapped_at; /* These are 0 but for a huge page; see huge_pages.h. */
	uint32_t slot;
	bool is_thinned;
};

struct young_allocation {
	struct allocation allocation;
	struct span span; /* Its site is held. */
};

enum fate {
	FATE_HELD,
	FATE_FREED,
	FATE_UNFREED, /* It is followed no further, and counts as never freed. */
};

struct allocations;

struct allocation_policy {
	enum span_kind kind;
	enum reporter reporter;
	uint64_t least_interval; /* There is at most one sample for so many bytes. */
	/* Tells what has become of it. @time is that of its release, or 0 if it has had none. */
	struct error *(*judge)(struct allocations *all, const struct span *span, uint64_t time,
			       enum release_cause cause, enum fate *fate);
	/* It may change a span that is about to be added. It may be NULL. */
	void (*amend)(struct allocations *all, struct span *span);
};

/* A collector's state begins with this. */
struct allocations {
	struct collector collector;
	const struct allocation_policy *policy;
	struct tracked_set *tracked;	       /* It is NULL while none are sampled. */
	VECTOR(struct young_allocation) young; /* oldest first */
	VECTOR(struct allocation) held;
	size_t next_checked;
	uint64_t now; /* of the poll in hand */
	bool is_finishing;
	uint64_t reviewed_at, reports, busy_interval;
};

static inline struct allocations *allocations_of(const struct collector *collector)
{
	return CONTAINER_OF(collector, struct allocations, collector);
}

/* Has BPF begin to choose allocations, which it keeps in @tracked. */
MUST_CHECK struct error *allocations_begin(struct allocations *all, struct tracked_set *tracked);
/* Whether BPF's table still has it. */
bool allocation_is_held(const struct allocations *all, const struct allocation *allocation);
/* Ends the one at @index of those held, and moves the last one there. */
MUST_CHECK struct error *allocations_end_one(struct allocations *all, size_t index, uint64_t time,
					     enum fate fate);

/* These are, or are parts of, a collector's operations. */
struct error *allocations_enable(struct collector *collector, uint64_t now);
struct error *allocations_store(struct collector *collector, struct live_sample *sample);
struct error *allocations_poll(struct collector *collector, struct poll_time time);
uint64_t allocations_complete_until(const struct collector *collector, uint64_t known);
/* What is held until then is never freed. It can begin again afterwards. */
struct error *allocations_finish(struct collector *collector, uint64_t now);
void allocations_stop(struct collector *collector);
