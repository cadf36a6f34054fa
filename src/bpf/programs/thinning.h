/*
 * Keeps stack copies within the budget and within the rings. Where not all fit, one sample in so
 * many is kept with its whole stack, and its period is multiplied by that stride. The stride never
 * depends on the outcome of the choice, so every share stays unbiased.
 */
#pragma once

#include "bpf/programs/maps.h"

/* Beside its copy and its raw data, a record has a call chain, registers and a few fields. */
#define RECORD_OVERHEAD 1536
/* The last quarter of a ring is a reserve, across which the stride doubles so many times. */
#define RESERVE_DOUBLINGS 8

static __always_inline __u32 ring_reserve(void)
{
	return settings.ring_room / 4;
}

static __always_inline __u32 usual_room(void)
{
	return settings.ring_room - ring_reserve();
}

static __always_inline __u32 record_size(__u32 output, __u32 raw_size)
{
	return output_bytes(output) + raw_size + RECORD_OVERHEAD;
}

/* Gives NULL if this CPU's ring may lack the room for a record of @output. */
static __always_inline struct ring_use *ring_with_room(__u32 output)
{
	struct ring_use *use = array_entry(&ring_uses, 0);

	if (!use)
		return NULL;
	if (use->generation != control.generation) {
		__u64 wanted = use->generation + 1 == control.generation ? use->wanted : 0;

		*use = (struct ring_use){ .generation = control.generation,
					  .stride = wanted / usual_room() + 1,
					  .phase = use->phase };
	}
	use->wanted += record_size(output, 0);
	if (use->bytes + record_size(output, MAX_ITEMS_SIZE) > settings.ring_room)
		use = NULL;
	/*
	 * Without the barrier, clang tests the room again for NULL, which Linux 6.1 cannot follow.
	 */
	asm volatile("" : "+r"(use));
	return use;
}

static __always_inline __u32 choose_stride(const struct ring_use *use, enum copy_policy policy)
{
	__u32 budget_stride = policy == COPY_WITHIN_BUDGET ? control.budget_stride : 1;
	__u64 stride = use->stride > budget_stride ? use->stride : budget_stride;

	/* This is for a sudden spike or a late poll, of which neither stride can know yet. */
	if (use->bytes > usual_room())
		stride <<= 1 + (use->bytes - usual_room()) * RESERVE_DOUBLINGS / ring_reserve();
	if (stride > settings.max_ring_stride)
		stride = settings.max_ring_stride;
	return stride > budget_stride ? stride : budget_stride;
}

/*
 * True for one call in @stride. Steps of the golden ratio spread the choices evenly, so that totals
 * are nearly exact, and yet cannot fall in step with tasks that take turns.
 */
static __always_inline bool is_chosen(struct ring_use *use, __u32 stride)
{
	use->phase += 0x9e3779b9;
	return !((__u64)use->phase * stride >> 32);
}
