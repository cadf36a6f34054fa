#include "collect/preload.h"

#define MAX_PRELOADED 4

struct preload {
	struct collector collector;
	struct binary *used[MAX_PRELOADED];
	size_t count;
};

static struct error *start(struct collector *collector)
{
	struct preload *preload = CONTAINER_OF(collector, struct preload, collector);
	const i32_vector *pids = capture_processes(collector->all->capture);

	for (size_t i = 0; i < MIN(pids->count, MAX_PRELOADED); i++) {
		struct process *process =
			machine_find_process(&collector->session->machine, pids->items[i]);
		const struct vma *vma =
			process ? space_find(&process->space, process->program.text_start) : NULL;
		const struct function *function;

		if (!vma)
			continue;

		struct mapping *mapping = vma->mapping;
		struct mapped_by where =
			process_mapped_by(process, process->pid, mapping->start, mapping->end);

		binary_use(mapping->binary, &where);
		preload->used[preload->count++] = mapping->binary;
		TRY(binary_function_at(mapping->binary, mapping->offset, 0, false, &function));
	}
	return NULL;
}

static void stop(struct collector *collector)
{
	struct preload *preload = CONTAINER_OF(collector, struct preload, collector);

	while (preload->count)
		binary_unuse(preload->used[--preload->count]);
}

/* By now the samples hold the programs that they need. */
static struct error *let_go_soon(struct collector *collector, struct poll_time time)
{
	if (time.known > collector->session->history.origin + SECOND)
		stop(collector);
	return NULL;
}

const struct collector_ops preload_collector = {
	.size = sizeof(struct preload), .start = start, .poll = let_go_soon, .stop = stop
};
