/* Finds the processes that run CPython, and has their frames read, by BPF or from outside. */
#include "runtime/python/python.h"

#include "base/text.h"
#include "host/tasks.h"
#include "runtime/python/outside.h"

static bool is_likely(const char *name)
{
	return starts_with(name, "python") || starts_with(name, "libpython");
}

static struct error *detect(struct runtime_image *image, const struct mapped_by *where,
			    enum detection *verdict)
{
	struct python_interpreter *facts = &CONTAINER_OF(image, struct python_image, image)->facts;
	struct runtime *runtime = image->runtime;

	if (!binary_inspect(image->binary, where, python_inspect, facts, sizeof(*facts)))
		*verdict = ASK_AGAIN;
	else if (facts->support == PYTHON_UNREAD)
		*verdict = CANNOT_TELL;
	else
		*verdict = facts->support == PYTHON_KNOWN ? IS_AN_IMAGE : NOT_AN_IMAGE;
	if (facts->support == PYTHON_UNKNOWN)
		return text_vector_note(
			runtime->all->notes,
			"Python %s is shown by its native frames, as ptop knows only "
			"the 64-bit releases of CPython 3.8 to 3.14",
			facts->version.text);
	if (*verdict != IS_AN_IMAGE)
		return NULL;
	codes_of(runtime)->machine = runtime->all->machine;
	if (runtime->walker &&
	    !runtime->walker->add_file(runtime->walker, facts->inode, facts->size, &facts->runtime))
		runtime->walker = NULL;
	return NULL;
}

static struct python_runtime addresses_of(const struct runtime_instance *instance)
{
	struct python_runtime addresses = interpreter_of(instance)->runtime;

	addresses.runtime += instance->base;
	addresses.code_type += instance->base;
	return addresses;
}

static void attach(struct runtime *runtime, const struct process *process,
		   const struct runtime_instance *instance)
{
	struct python_runtime addresses =
		instance->image ? addresses_of(instance) : (struct python_runtime){};

	if (runtime->walker)
		runtime->walker->set_process(runtime->walker, process->pid,
					     instance->image ? &addresses : NULL);
}

static struct error *walk(const struct runtime_instance *instance, struct thread *thread,
			  uint64_t sp, struct buffer *items)
{
	struct runtime *runtime = instance->image->runtime;
	const struct host *host = runtime->all->machine->host;
	const struct process *process = thread->process;
	struct task_status status = {};
	struct python_stack stack;

	if (!thread->descriptor && !host_task_status(host, thread->tid, &status))
		return NULL;

	struct outside_request request = { .pid = process->pid,
					   .inner_tid = status.inner_tid,
					   .runtime = addresses_of(instance),
					   .salt = hash_mix(process->serial, process->executed),
					   .stack_pointer = sp,
					   .thread_pointer = thread->descriptor,
					   .is_known = python_codes_have,
					   .define = python_codes_define,
					   .context = codes_of(runtime) };

	TRY(python_read_remote_stack(host->workers, &request, &stack));
	thread->descriptor = request.thread_pointer;
	if (stack.count)
		items_add_bytes(items, ITEM_RUNTIME_FRAMES, stack.frames,
				stack.count * sizeof(*stack.frames));
	if (stack.count && stack.is_cut)
		items_add_bytes(items, ITEM_RUNTIME_CUT, "", 0);
	return NULL;
}

static struct error *take_definition(void *codes, const void *bytes, size_t size)
{
	const struct python_definition *definition = bytes;
	size_t head = offsetof(struct python_definition, line_table);

	if (size < head || definition->line_table_size > size - head)
		return NULL;
	return python_codes_define(codes, definition);
}

static struct error *poll_codes(struct runtime *runtime, uint64_t now)
{
	struct bpf_walker *walker = runtime->walker;

	if (!runtime->images.count)
		return NULL;

	bool has_forgotten = python_codes_sweep(codes_of(runtime), now);

	if (!walker)
		return NULL;
	if (has_forgotten)
		walker->forget_definitions(walker);
	return walker->read_definitions(walker, take_definition, codes_of(runtime));
}

static void deinit(struct runtime *runtime)
{
	python_codes_deinit(codes_of(runtime));
}

const struct runtime_ops python_runtime = { .size = sizeof(struct python),
					    .image_size = sizeof(struct python_image),
					    .needs_memory = true,
					    .is_likely = is_likely,
					    .detect = detect,
					    .attach = attach,
					    .walk = walk,
					    .amend = python_amend,
					    .poll = poll_codes,
					    .deinit = deinit };
