#include "python/outside.h"

#include <string.h>
#include <sys/uio.h>

#include "python/walk.h"

struct reading {
	struct python_walk walk;
	struct outside_request *request;
	struct error *error;
};

static struct reading *reading_of(struct python_walk *walk)
{
	return CONTAINER_OF(walk, struct reading, walk);
}

static bool python_read(struct python_walk *walk, void *to, __u32 size, __u64 address)
{
	/* NOLINTNEXTLINE(performance-no-int-to-ptr) */
	struct iovec here = { to, size }, there = { (void *)(uintptr_t)address, size };

	return process_vm_readv(reading_of(walk)->request->pid, &here, 1, &there, 1, 0) == size;
}

/* Passes on the definition of the code object that the walk has just met, unless it is known. */
static void announce_code(struct python_walk *walk, __u64 id)
{
	struct reading *reading = reading_of(walk);
	struct outside_request *request = reading->request;
	struct python_definition definition;

	if (!reading->error && !request->is_known(request->context, id) &&
	    python_define(walk, id, &definition))
		reading->error = request->define(request->context, &definition);
}

static bool is_descriptor_of(struct python_walk *walk, uint64_t descriptor, int32_t tid)
{
	/* Where glibc on x86-64 and aarch64, and musl on each, keep the thread's id. */
	static const uint16_t places[] = { 720, 208, 48, 32 };

	for (size_t i = 0; i < ARRAY_SIZE(places); i++)
		if ((int32_t)word_at(walk, descriptor + places[i]) == tid)
			return true;
	return false;
}

/* The interpreter knows a thread by its descriptor. */
static uint64_t find_descriptor(struct python_walk *walk, int32_t tid)
{
	const struct python_layout *layout = &walk->runtime.layout;
	uint64_t interpreter = word_at(walk, walk->runtime.runtime + layout->first_interpreter);
	uint64_t thread = 0;

	for (size_t steps = 0; steps < MAX_PYTHON_STEPS && (thread || interpreter); steps++) {
		if (!thread) {
			thread = word_at(walk, interpreter + layout->first_thread);
			interpreter = word_at(walk, interpreter + layout->next_interpreter);
			continue;
		}

		uint64_t descriptor = word_at(walk, thread + layout->thread_id);

		if (is_descriptor_of(walk, descriptor, tid))
			return descriptor;
		thread = word_at(walk, thread + layout->next_thread);
	}
	return 0;
}

static void walk_once(struct python_walk *walk, struct python_stack *stack)
{
	size_t steps = 0;

	python_begin(walk);
	while (steps++ < MAX_PYTHON_STEPS && python_step(walk, stack->frames))
		if (walk->met_code)
			announce_code(walk, walk->met_code);
	stack->count = walk->count;
	stack->is_cut = walk->is_cut || walk->frame;
}

/* A caller that has moved on to another call was read together with a callee that had returned. */
static bool agree(const struct python_stack *a, const struct python_stack *b)
{
	if (a->count != b->count || (a->is_cut && a->count < MAX_PYTHON_FRAMES))
		return false;
	for (uint32_t i = 0; i < a->count; i++)
		if (a->frames[i].code != b->frames[i].code ||
		    (i && a->frames[i].instruction != b->frames[i].instruction))
			return false;
	return true;
}

struct error *python_read_stack(struct outside_request *request, struct python_stack *stack)
{
	struct reading reading = { .walk = { request->runtime, request->salt,
					     .stack_pointer = request->stack_pointer },
				   .request = request };
	struct python_stack again;

	stack->count = 0;
	if (!request->thread_pointer)
		request->thread_pointer = find_descriptor(&reading.walk, request->inner_tid);
	if (!request->thread_pointer)
		return NULL;
	reading.walk.thread_pointer = request->thread_pointer;
	walk_once(&reading.walk, stack);
	walk_once(&reading.walk, &again);
	if (!agree(stack, &again))
		stack->count = 0;
	return reading.error;
}
