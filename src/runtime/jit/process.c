#include "runtime/jit/process.h"

#define MAX_PROCESSES 1024
/* This is enough for a new stack of the greatest depth, or for the largest script. */
#define READS_PER_CALL 400000
/* A cache that has grown beyond these is cleared, and fills again with the code that still runs. */
#define BYTES_PER_PROCESS (48 * MIB)
#define BYTES_IN_ALL (128 * MIB)
#define IDLE_LIFE (60 * SECOND)

static struct jit_runtime *jit_runtime_of(struct runtime *runtime)
{
	return CONTAINER_OF(runtime, struct jit_runtime, runtime);
}

struct error *jit_process_new(const struct jit_ops *ops, struct remote_source source,
			      struct jit_process **result)
{
	TRY_ALLOC(*result = calloc(1, ops->size));
	(*result)->ops = ops;
	(*result)->pid = source.pid;
	(*result)->memory.source = source;
	(*result)->cache.memory = &(*result)->memory;
	return NULL;
}

void jit_process_free(struct jit_process *process)
{
	if (!process)
		return;
	process->ops->deinit(process);
	jit_cache_clear(&process->cache);
	free(process->stack);
	free(process);
}

static struct error *add_process(struct jit_runtime *jit, const struct jit_ops *ops,
				 const struct process *process, struct jit_process **result)
{
	TRY(jit_process_new(ops, remote_source_of(process->pid), result));
	(*result)->serial = process->serial;
	(*result)->executed = process->executed;

	struct error *error = map_set_pointer(&jit->processes, process->serial, *result);

	if (error)
		jit_process_free(TAKE(*result));
	return error;
}

struct error *jit_process_of(struct runtime *runtime, const struct jit_ops *ops,
			     const struct process *process, struct jit_process **result)
{
	struct jit_runtime *jit = jit_runtime_of(runtime);

	*result = map_get_pointer(&jit->processes, process->serial);
	if (*result && (*result)->executed != process->executed) {
		map_remove(&jit->processes, process->serial);
		jit_process_free(TAKE(*result));
	}
	if (!*result && jit->processes.count < MAX_PROCESSES)
		TRY(add_process(jit, ops, process, result));
	if (!*result)
		return NULL;
	(*result)->used_at = (*result)->cache.now = jit->polled_at;
	(*result)->walk.start.stack = (struct cursor){};
	return NULL;
}

void jit_process_run(struct jit_process *process, void (*run)(struct jit_process *process))
{
	remote_begin(&process->memory, READS_PER_CALL);
	jit_cache_refresh(&process->cache);
	run(process);
}

struct jit_call {
	struct jit_process *process;
	void (*run)(struct jit_process *process);
};

static void run_call(void *data)
{
	struct jit_call *call = data;

	jit_process_run(call->process, call->run);
}

static void discard_call(void *data)
{
	jit_process_free(((struct jit_call *)data)->process);
}

static struct error *call_worker(struct runtime *runtime, struct jit_process **process,
				 void (*run)(struct jit_process *process))
{
	struct jit_call data = { *process, run };
	struct cursor *stack = &data.process->walk.start.stack;
	uint64_t serial = data.process->serial;
	struct late_result late = {};
	struct worker_call call = { .run = run_call,
				    .data = &data,
				    .size = sizeof(data),
				    .discard = discard_call,
				    .key = data.process->pid,
				    .reads_memory = true,
				    .late = &late };

	if (!data.process->stack)
		TRY_ALLOC(data.process->stack = malloc(RECORD_MAX_SIZE));
	stack->left = MIN(stack->left, RECORD_MAX_SIZE);
	if (stack->left)
		stack->at = memcpy(data.process->stack, stack->at, stack->left);
	if (workers_call(runtime->all->machine->host->workers, call))
		return NULL;
	if (late.job)
		map_remove(&jit_runtime_of(runtime)->processes, serial);
	late_result_cancel(&late);
	*process = NULL;
	return NULL;
}

struct error *jit_call(struct runtime *runtime, struct jit_process **process,
		       void (*run)(struct jit_process *process))
{
	remote_begin(&(*process)->memory, 0);
	run(*process);
	if ((*process)->memory.is_over_budget)
		TRY(call_worker(runtime, process, run));
	return *process && TAKE_OR((*process)->cache.lacks_memory, false) ? error_no_memory()
									  : NULL;
}

static bool is_worth_keeping(const struct jit_runtime *jit, const struct jit_process *process)
{
	const struct process *current =
		machine_find_process(jit->runtime.all->machine, process->pid);

	return current && current->serial == process->serial &&
	       jit->polled_at - process->used_at < IDLE_LIFE;
}

struct error *jit_poll(struct runtime *runtime, uint64_t now)
{
	struct jit_runtime *jit = jit_runtime_of(runtime);
	struct map *processes = &jit->processes;
	size_t bytes = 0;

	jit->polled_at = now;
	/* A removal can move a later entry into the slot, which is then looked at again. */
	for (size_t at = 0; at < processes->capacity;) {
		struct jit_process *process = map_slot_pointer(&processes->slots[at]);

		if (process && !is_worth_keeping(jit, process)) {
			map_remove(processes, process->serial);
			jit_process_free(process);
			continue;
		}
		if (process && (process->cache.bytes > BYTES_PER_PROCESS ||
				bytes + process->cache.bytes > BYTES_IN_ALL))
			jit_cache_clear(&process->cache);
		bytes += process ? process->cache.bytes : 0;
		at++;
	}
	return NULL;
}

void jit_deinit(struct runtime *runtime)
{
	map_for_each(slot, &jit_runtime_of(runtime)->processes)
		jit_process_free(map_slot_pointer(slot));
	map_deinit(&jit_runtime_of(runtime)->processes);
}
