#include "runtime/python/outside.h"

#include "host/tasks.h"
#include "runtime/python/walk.h"

/* All that the worker has, since it may outlive the request. */
struct reading {
	struct python_walk walk;
	int32_t pid, inner_tid;
	struct python_stack stack;
	/* With @defines, the walk copies each code object that is not among the @known. */
	bool defines;
	uint64_t known[2 * MAX_PYTHON_FRAMES];
	size_t known_count;
	VECTOR(struct python_definition) definitions;
	struct error *error;
};

static struct reading *reading_of(struct python_walk *walk)
{
	return CONTAINER_OF(walk, struct reading, walk);
}

static bool python_read(struct python_walk *walk, void *to, __u32 size, __u64 address)
{
	return task_read_memory(reading_of(walk)->pid, address, to, size) == size;
}

/* Copies the definition of the code object that the walk has just met, unless it is known. */
static struct error *define_code(struct reading *reading, uint64_t id)
{
	struct python_definition definition;

	for (size_t i = 0; i < reading->known_count; i++)
		if (reading->known[i] == id)
			return NULL;
	if (reading->known_count == ARRAY_SIZE(reading->known) ||
	    !python_define(&reading->walk, id, &definition))
		return NULL;
	reading->known[reading->known_count++] = id;
	return vector_push(&reading->definitions, definition);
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
	struct reading *reading = reading_of(walk);
	size_t steps = 0;

	python_begin(walk);
	while (steps++ < MAX_PYTHON_STEPS && python_step(walk, stack->frames))
		if (walk->met_code && reading->defines && !reading->error)
			reading->error = define_code(reading, walk->met_code);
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

static void read_stack(void *data)
{
	struct reading *reading = data;
	struct python_walk *walk = &reading->walk;
	struct python_stack again;

	if (!walk->thread_pointer)
		walk->thread_pointer = find_descriptor(walk, reading->inner_tid);
	if (!walk->thread_pointer)
		return;
	walk_once(walk, &reading->stack);
	walk_once(walk, &again);
	if (!agree(&reading->stack, &again))
		reading->stack.count = 0;
}

static void reading_deinit(void *data)
{
	struct reading *reading = data;

	vector_free(&reading->definitions);
	error_free(reading->error);
}

struct error *python_read_remote_stack(struct workers *workers, struct outside_request *request,
				       struct python_stack *stack)
{
	AUTO(reading_deinit)
	struct reading reading = { .walk = { .runtime = request->runtime,
					     .salt = request->salt,
					     .thread_pointer = request->thread_pointer,
					     .stack_pointer = request->stack_pointer },
				   .pid = request->pid,
				   .inner_tid = request->inner_tid };
	struct worker_call call = { .run = read_stack,
				    .data = &reading,
				    .size = sizeof(reading),
				    .discard = reading_deinit,
				    .key = request->pid,
				    .reads_memory = true };

	stack->count = 0;
	if (!workers_call(workers, call))
		return NULL;
	request->thread_pointer = reading.walk.thread_pointer;
	for (uint32_t i = 0; i < reading.stack.count; i++)
		if (request->is_known(request->context, reading.stack.frames[i].code))
			reading.known[reading.known_count++] = reading.stack.frames[i].code;
	/* A code object can be copied only while it runs, so new ones take a walk of their own. */
	reading.defines = reading.known_count < reading.stack.count;
	if (reading.defines && !workers_call(workers, call))
		return NULL;
	vector_for_each(definition, &reading.definitions)
		TRY(request->define(request->context, definition));
	*stack = reading.stack;
	return TAKE(reading.error);
}
