/*
 * Tells whose work a waking is. An interrupt's is not that of the thread which happens to run. But
 * loopback and veth deliver a packet in a soft interrupt, and that waking is the work of its
 * sender.
 */
#pragma once

#include "bpf/programs/tasks.h"

/* A packet is on its way for microseconds, so few slots are in use at any time. */
#define PACKET_SLOTS 4096

struct packet {
	__u64 buffer;	    /* This is the address of its sk_buff. */
	const void *sender; /* This is a task, or NULL for a packet that none has sent. */
};

struct interrupt_state {
	__u32 depth;		 /* The CPU is serving so many interrupts. */
	__u32 timers;		 /* So many of them are timers. */
	struct packet delivered; /* The soft interrupt is delivering this. */
};

DEFINE_MAP(interrupts, BPF_MAP_TYPE_PERCPU_ARRAY, 1, __u32, struct interrupt_state);
DEFINE_MAP(packets, BPF_MAP_TYPE_ARRAY, PACKET_SLOTS, __u32, struct packet);

enum interrupt_kind { OF_DEVICE, OF_TIMER, SOFT };

static __always_inline int count_interrupt(enum interrupt_kind kind, int change)
{
	struct interrupt_state *state = array_entry(&interrupts, 0);

	if (!state)
		return 0;
	if (state->depth || change > 0)
		state->depth += change;
	if (kind == OF_TIMER)
		state->timers = change > 0;
	if (kind == SOFT)
		state->delivered = (struct packet){};
	return 0;
}

/* Of each pair the end comes first, and so is attached first, so that none stays open. */
#define INTERRUPT_HOOKS(name, kind)                                                                \
	SEC("tp_btf/" #name "_exit") int name##_exit(void *context)                                \
	{                                                                                          \
		return count_interrupt(kind, -1);                                                  \
	}                                                                                          \
	SEC("tp_btf/" #name "_entry") int name##_entry(void *context)                              \
	{                                                                                          \
		return count_interrupt(kind, 1);                                                   \
	}

/* NOLINTBEGIN(misc-definitions-in-headers): only one object includes this. */
INTERRUPT_HOOKS(irq_handler, OF_DEVICE)
INTERRUPT_HOOKS(hrtimer_expire, OF_TIMER)
INTERRUPT_HOOKS(softirq, SOFT)

/* Gives the task whose work the CPU is doing, or NULL. */
static __always_inline const void *responsible_task(const struct interrupt_state *state)
{
	if (!state->depth)
		return (const void *)bpf_get_current_task();
	return state->depth == 1 ? state->delivered.sender : 0;
}

/* Older verifiers let a pointer be hashed only if they do not know that it is one. */
static __always_inline __u64 buffer_of(const void *arguments)
{
	__u64 buffer = 0;

	bpf_probe_read_kernel(&buffer, sizeof(buffer), arguments);
	return buffer;
}

static __always_inline struct packet *slot_of_packet(__u64 buffer)
{
	return array_entry(&packets, mix(0, buffer) % PACKET_SLOTS);
}

SEC("tp_btf/netif_receive_skb") int note_delivery(const void **arguments)
{
	struct interrupt_state *state = array_entry(&interrupts, 0);
	__u64 buffer = buffer_of(arguments);
	struct packet *slot = slot_of_packet(buffer);

	if (!state || !slot)
		return 0;
	/* The kernel will use the buffer again, perhaps for a packet from outside. */
	if (slot->buffer == buffer) {
		state->delivered = *slot;
		slot->buffer = 0;
	}
	/* A bridge delivers a packet a second time, and it keeps its sender then. */
	if (state->delivered.buffer != buffer)
		state->delivered = (struct packet){};
	return 0;
}

/* A packet that is forwarded or answered in the kernel is the work of the first one's sender. */
SEC("tp_btf/netif_rx") int note_sending(const void **arguments)
{
	struct interrupt_state *state = array_entry(&interrupts, 0);
	__u64 buffer = buffer_of(arguments);
	struct packet *slot = slot_of_packet(buffer);

	if (state && slot)
		*slot = (struct packet){ buffer, responsible_task(state) };
	return 0;
}
/* NOLINTEND(misc-definitions-in-headers) */

/* It fills in @waker only if that is a task. */
static __always_inline enum wait_ending find_waker(struct reported_thread *waker)
{
	const struct interrupt_state *state = array_entry(&interrupts, 0);

	if (!state)
		return ENDING_UNKNOWN;

	const void *task = responsible_task(state);

	if (!task)
		return state->timers ? ENDED_BY_TIMER : ENDED_BY_INTERRUPT;
	identify(task, waker);
	return is_kernel_thread(task) ? ENDED_BY_KERNEL_THREAD : ENDED_BY_THREAD;
}
