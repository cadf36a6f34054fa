/* Puts the items of a sample together, in the form of record/items.h, and sends them. */
#pragma once

#include <asm-generic/errno-base.h>

#include "bpf/programs/tasks.h"
#include "bpf/programs/thinning.h"
#include "record/item_types.h"

/* The type and the size are varints that are padded to two bytes each. */
#define ITEM_HEAD_SIZE 4
#define OVERFLOW_ITEM_SIZE (ITEM_HEAD_SIZE + sizeof(struct overflow_item))

/* A sampling program returns one of these. To keep a sample is to leave it to its own event. */
enum { DROP_SAMPLE, KEEP_SAMPLE };

/* The next item's bytes go here, before end_item() is called. */
static __always_inline void *next_item(struct draft *draft)
{
	return &draft->items[(draft->size & ITEM_OFFSET_MASK) + ITEM_HEAD_SIZE];
}

static __always_inline void end_item(struct draft *draft, enum item_type type, __u32 size)
{
	__u8 *head = &draft->items[draft->size & ITEM_OFFSET_MASK];

	head[0] = type | 0x80;
	head[1] = 0;
	head[2] = size | 0x80;
	head[3] = size >> 7;
	draft->size += ITEM_HEAD_SIZE + size;
}

static __always_inline struct overflow_item *overflow_of(struct draft *draft)
{
	return (struct overflow_item *)&draft->items[ITEM_HEAD_SIZE];
}

static __always_inline void begin_draft(struct draft *draft, __u32 pid, __u64 period)
{
	draft->pid = pid;
	draft->output = settings.plain_output;
	draft->size = draft->mapping.end = 0;
	*overflow_of(draft) =
		(struct overflow_item){ .period = period, .event = settings.event, .stride = 1 };
	end_item(draft, ITEM_OVERFLOW, sizeof(struct overflow_item));
}

/* Goes on in the first of these programs that has been loaded, and returns if there is none. */
static __always_inline void call_walkers(void *context, void *walkers, __u32 first)
{
#pragma unroll
	for (__u32 walker = first; walker < WALKERS; walker++)
		bpf_tail_call(context, walkers, walker);
}

/* Chooses an output that copies all of the stack that is in use, if the process wants that. */
static __always_inline void choose_output(struct draft *draft, void *task, const void *mm,
					  struct stack_quota quota)
{
	if (settings.plain_output == OUTPUT_NO_STACK || quota.policy == COPY_TOP_ONLY)
		return;

	__u32 bytes = stack_in_use(task, mm);

	overflow_of(draft)->stack_bytes = bytes;
	if (settings.adapts_copies)
		draft->output = output_for(bytes && bytes <= LARGEST_COPY ? bytes : quota.bytes);
}

/*
 * Returns whether it has been dealt with. The kernel counts a sample that a ring refuses as lost.
 */
static __always_inline bool send_draft(void *context, struct draft *draft, struct ring_use *use)
{
	/* The kernel would pad it to 4 more than a multiple of 8, with bytes that are not zero. */
	__u64 end = draft->size, size = ((end + 3) & ~7ull) + 4;

	/* The barrier keeps each bound on the register that the verifier follows. */
	asm volatile("" : "+r"(size), "+r"(end));
	if (size > MAX_ITEMS_SIZE || end > MAX_ITEMS_SIZE)
		return false;
	*(__u64 *)&draft->items[end] = ITEM_END;
	use->bytes += record_size(draft->output, size);

	long result = bpf_perf_event_output(context, &outputs,
					    bpf_get_smp_processor_id() * OUTPUTS + draft->output,
					    draft->items, size);

	return !result || result == -ENOSPC;
}

/* A sample to which nothing has been added costs the least if its own event writes it. */
static __always_inline int finish_sample(void *context, struct draft *draft)
{
	bool is_plain = draft->output == settings.plain_output;

	if (is_plain && draft->size == OVERFLOW_ITEM_SIZE)
		return KEEP_SAMPLE;

	/* The room for a copy was reserved when the sample was chosen for one. */
	struct ring_use *use =
		is_plain ? ring_with_room(draft->output) : array_entry(&ring_uses, 0);

	return use && send_draft(context, draft, use) ? DROP_SAMPLE : KEEP_SAMPLE;
}

static __always_inline void count_lost_report(void)
{
	if (settings.reporter < REPORTERS)
		__sync_fetch_and_add(&control.lost[settings.reporter], 1);
}

/*
 * A program that runs in a task can be preempted by the same program in another. Then the later one
 * gets NULL, and its report is lost. finish_report() gives the draft back.
 */
static __always_inline struct draft *take_draft(void)
{
	struct draft *draft = array_entry(&drafts, 0);

	if (!draft || draft->is_taken) {
		count_lost_report();
		return NULL;
	}
	draft->is_taken = true;
	return draft;
}

/* A report is about one span, so it cannot stand for others. Only its copy can be given up. */
static __always_inline int finish_report(void *context, struct draft *draft)
{
	struct ring_use *use = ring_with_room(draft->output);

	if (draft->output >= FIRST_COPYING_OUTPUT && (!use || use->bytes > usual_room())) {
		draft->output = OUTPUT_TOP_OF_STACK;
		use = ring_with_room(draft->output);
	}
	if (!use || !send_draft(context, draft, use))
		count_lost_report();
	draft->is_taken = false;
	return 0;
}
