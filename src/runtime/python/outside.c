#include "runtime/python/outside.h"

#include "runtime/python/thread_name.h"

/* So many of the threads that were started after the one found last are tried before all. */
#define NEAR_THREADS 4

struct reading {
	struct outside_reading outside;
	struct python_walk walk;
	int32_t inner_tid;
	uint64_t futex, other_state;
	bool wants_name, waits_for_gil;
	struct python_thread_name name;
	uint32_t name_size;
};

/* Its objects are scattered, so blocks would save few reads. */
static bool python_read(struct python_walk *walk, void *to, __u32 size, __u64 address)
{
	const struct remote_source *source =
		&CONTAINER_OF(walk, struct reading, walk)->outside.memory.source;

	return source->read(source, address, to, size);
}

/* Copies the definition of the code object that the walk has just met. */
static void define_code(struct reading *reading)
{
	struct code_definition definition = { .has_more = true };

	if (!python_define(&reading->walk, reading->walk.met_code, &definition))
		return;
	for (uint32_t piece = 0; definition.has_more; piece++) {
		python_define_piece(&reading->walk, piece, &definition);
		outside_add_definition(&reading->outside, &definition);
	}
}

/* The interpreter knows a thread by its descriptor. This takes @state if it is the thread's. */
static bool take_if_own(struct python_walk *walk, uint64_t state, int32_t tid)
{
	/* Where glibc on x86-64 and aarch64, and musl on each, keep the thread's id. */
	static const uint16_t places[] = { 720, 208, 48, 32 };
	uint64_t descriptor = word_at(walk, state + walk->runtime.layout.thread_id);

	for (size_t i = 0; descriptor && i < ARRAY_SIZE(places); i++) {
		if ((int32_t)word_at(walk, descriptor + places[i]) == tid) {
			walk->thread_pointer = descriptor;
			walk->own_thread = state;
			return true;
		}
	}
	return false;
}

/*
 * The list has the newest thread first, and each state begins with a pointer to the next newer. So
 * neither a new thread, nor all of thousands from the oldest on, take a long search each.
 */
static void find_thread(struct reading *reading)
{
	struct python_walk *walk = &reading->walk;
	const struct python_layout *layout = &walk->runtime.layout;
	uint64_t thread = reading->other_state, interpreter = walk->interpreter;

	for (size_t i = 0; thread && i < NEAR_THREADS; i++)
		if ((thread = word_at(walk, thread)) &&
		    take_if_own(walk, thread, reading->inner_tid))
			return;
	thread = 0;
	for (size_t steps = 0; steps < MAX_PYTHON_THREADS && (thread || interpreter); steps++) {
		if (!thread) {
			thread = word_at(walk, interpreter + layout->first_thread);
			interpreter = word_at(walk, interpreter + layout->next_interpreter);
		} else if (take_if_own(walk, thread, reading->inner_tid)) {
			return;
		} else {
			thread = word_at(walk, thread + layout->next_thread);
		}
	}
}

static void read_name(struct reading *reading)
{
	if (!python_begin_name(&reading->walk))
		return;
	for (int i = 0; i < MAX_ATTRIBUTES && !reading->name_size; i++)
		reading->name_size = python_try_name(&reading->walk, &reading->name);
}

static void walk_once(struct outside_reading *outside, struct walked_stack *stack, bool is_first)
{
	struct reading *reading = CONTAINER_OF(outside, struct reading, outside);
	struct python_walk *walk = &reading->walk;
	uint8_t byte;

	if (!walk->thread_pointer && is_first) {
		stack->is_unreadable =
			!python_read(walk, &byte, 1, walk->runtime.places.state.address);
		python_begin(walk);
		find_thread(reading);
	}
	if (!walk->thread_pointer)
		return;
	walk->threads_left = MAX_PYTHON_THREADS;
	python_begin(walk);
	while (python_step(walk, stack->frames))
		if (outside_wants_definition(outside, walk->met_code))
			define_code(reading);
	stack->count = walk->count;
	stack->is_cut = walk->is_cut;
	reading->waits_for_gil = python_is_gil(walk, reading->futex);
	if (is_first && reading->wants_name)
		read_name(reading);
}

struct error *python_read_remote_stack(struct workers *workers, struct outside_request *request,
				       struct python_stack *stack)
{
	struct reading reading = {
		.outside = { sizeof(reading), walk_once, .memory.source = request->memory },
		.walk = { .runtime = request->runtime,
			  .salt = request->salt,
			  .thread_pointer = request->descriptor,
			  .stack_pointer = request->stack_pointer,
			  .own_thread = request->state },
		.inner_tid = request->inner_tid,
		.futex = request->futex,
		.other_state = request->other_state,
		.wants_name = request->wants_name,
	};
	struct error *error = outside_read(workers, &reading.outside, &request->codes);

	request->descriptor = reading.walk.thread_pointer;
	request->state = reading.walk.own_thread;
	*stack = (struct python_stack){ reading.outside.stack, reading.waits_for_gil, reading.name,
					reading.outside.stack.count ? reading.name_size : 0 };
	return error;
}
