/* Finds the processes that run CPython, and has their frames read, by BPF or from outside. */
#include "runtime/python/python.h"

#include <ctype.h>

#include "base/clock.h"
#include "base/text.h"
#include "host/tasks.h"
#include "machine/scripts.h"
#include "record/items.h"
#include "runtime/python/code.h"
#include "runtime/python/layouts.h"
#include "runtime/python/outside.h"

static bool is_likely(const char *name)
{
	return starts_with(name, "python") || starts_with(name, "libpython");
}

static struct error *note_refusal(struct runtime_image *image,
				  const struct python_interpreter *facts)
{
	text_vector *notes = image->runtime->all->notes;
	struct label version = facts->version ? format_label("%u.%u", facts->version >> 24,
							     facts->version >> 16 & 0xff)
					      : format_label("before 3.7");

	if (facts->support == PYTHON_STRIPPED)
		return text_vector_note(notes,
					"the Python in %s is shown by its native frames, as that "
					"file has no symbols for it",
					image->binary->name->text);
	if (facts->support != PYTHON_UNKNOWN)
		return NULL;
	return text_vector_note(notes,
				"Python %s is shown by its native frames, as ptop knows only "
				"the 64-bit releases of CPython 3.%d to 3.%d",
				version.text, OLDEST_PYTHON, NEWEST_PYTHON);
}

static struct error *prepare(struct python *python)
{
	if (python->collector)
		return NULL;
	TRY(machine_get_script(python->interpreter.runtime.all->machine, "<interpreter>",
			       "[garbage collector]", 0, 0, &python->collector));
	script_hold(python->collector);
	return NULL;
}

static struct error *detect(struct runtime_image *image, const struct mapped_by *where,
			    enum detection *verdict)
{
	struct python_interpreter *facts = &CONTAINER_OF(image, struct python_image, image)->facts;
	struct runtime *runtime = image->runtime;

	facts->has_host = !is_likely(image->binary->name->text);
	if (!binary_inspect(image->binary, where, python_inspect, facts, sizeof(*facts)))
		*verdict = ASK_AGAIN;
	else if (facts->support == PYTHON_UNREAD)
		*verdict = CANNOT_TELL;
	else
		*verdict = facts->support == PYTHON_KNOWN ? IS_AN_IMAGE : NOT_AN_IMAGE;
	if (*verdict != IS_AN_IMAGE)
		return note_refusal(image, facts);
	TRY(prepare(python_of(runtime)));
	interpreter_add_file(runtime, facts->inode, facts->size, &facts->runtime);
	return NULL;
}

static bool is_placed_by(const struct runtime_image *image, const struct mapping *mapping)
{
	return interpreter_is_placed_by(
		&CONTAINER_OF(image, struct python_image, image)->facts.runtime.places,
		mapping->offset, mapping->end - mapping->start);
}

static struct python_runtime addresses_of(const struct runtime_instance *instance)
{
	struct python_runtime addresses = interpreter_of(instance)->runtime;

	interpreter_place(&addresses.places, instance->base);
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

/* Adds to @request where the thread is to be found, and keeps what that shows. */
static struct error *read_thread(struct runtime_instance *instance, struct thread *thread,
				 struct outside_request *request, struct python_stack *stack)
{
	const struct host *host = instance->image->runtime->all->machine->host;
	const struct process *process = thread->process;
	struct task_status status = {};

	*stack = (struct python_stack){};
	if (!thread->runtime.descriptor && !host_task_status(host, thread->tid, &status))
		return NULL;
	request->memory = remote_source_of(process->pid);
	request->inner_tid = status.inner_tid;
	request->runtime = addresses_of(instance);
	request->salt = hash_mix(process->serial, process->executed);
	request->descriptor = thread->runtime.descriptor;
	request->state = thread->runtime.state;
	request->other_state = instance->numbers[SEARCH_HINT];
	TRY(python_read_remote_stack(host->workers, request, stack));
	if (request->state != thread->runtime.state)
		instance->numbers[SEARCH_HINT] = request->state;
	thread->runtime.descriptor = request->descriptor;
	thread->runtime.state = request->state;
	return NULL;
}

static struct error *walk(struct runtime_instance *instance, struct thread *thread,
			  struct blocked_at blocked, struct buffer *items)
{
	struct outside_request request = { .stack_pointer = blocked.sp,
					   .futex = blocked.argument,
					   .codes = interpreter_code_sink(
						   instance->image->runtime) };
	struct python_stack stack;
	uint64_t now = clock_now();

	request.wants_name = thread->tid != thread->process->pid && now >= thread->runtime.name_due;
	TRY(read_thread(instance, thread, &request, &stack));
	if (stack.name_size) {
		thread->runtime.name_due = now + THREAD_NAME_LIFE;
		items_add_bytes(items, ITEM_THREAD_NAME, &stack.name, stack.name_size);
	}
	if (stack.waits_for_gil)
		items_add_bytes(items, ITEM_WAITS_FOR_GIL, "", 0);
	interpreter_add_stack(instance, &stack.walked, items);
	return NULL;
}

/* Python numbers the threads that have no name. A server would have thousands of such names. */
static bool is_default_name(const char *name)
{
	return starts_with(name, "Thread-") && isdigit((unsigned char)name[strlen("Thread-")]);
}

static struct error *name_thread(UNUSED struct runtime_instance *instance,
				 UNUSED struct thread *thread, const struct record *record,
				 struct buffer *name)
{
	struct cursor item;

	if (!items_find(record->sample.items, ITEM_THREAD_NAME, &item))
		return NULL;

	uint8_t width = cursor_u8(&item);

	text_from_units(name, item, width);
	if (name->failed || !*name->data || is_default_name(name->data))
		name->size = 0;
	return NULL;
}

static struct error *check_sample(struct runtime_instance *instance, const struct record *record)
{
	return interpreter_check_sample(instance, record, interpreter_of(instance)->loop);
}

static void name_code(const struct code_definition *code, struct buffer *name, struct buffer *path)
{
	buffer_puts(name, code->name_size >= sizeof(code->name) ? CUT_MARK : "");
	buffer_puts(path, code->path_size >= sizeof(code->path) ? CUT_MARK : "");
	text_from_units(name,
			cursor_over(code->name, MIN(code->name_size, sizeof(code->name)), false),
			code->name_width);
	text_from_units(path,
			cursor_over(code->path, MIN(code->path_size, sizeof(code->path)), false),
			code->path_width);
	/* From 3.13 on, a frame that tracebacks leave out stands between a class and its __init__.
	 */
	if (!name->failed && !path->failed && !strcmp(path->data, "__init__") &&
	    !strcmp(name->data, "__init__"))
		name->size = 0;
}

static void deinit(struct runtime *runtime)
{
	interpreter_deinit(runtime);
	if (python_of(runtime)->collector)
		script_release(python_of(runtime)->collector);
}

static const struct language language = {
	.name = "Python",
	.lists[SYSTEM_PATHS] = WORDS("/lib/python3", "/lib64/python3", "<frozen "),
	.lists[LIBRARY_PATHS] = WORDS("/site-packages/", "/dist-packages/"),
	.lists[IDLE_FUNCTIONS] =
		WORDS("SyncWorker.wait", "Arbiter.sleep", "BaseServer.serve_forever", "_worker"),
	.lists[STUCK_FUNCTIONS] = WORDS("Future.*", "Popen.*", "Queue.put", "*Semaphore.*",
					"Barrier.*", "ApplyResult.*"),
};

static const struct interpreter_ops interpreter = { "python", { name_code, python_line_at } };

const struct runtime_ops python_runtime = { .language = &language,
					    .interpreter = &interpreter,
					    .size = sizeof(struct python),
					    .image_size = sizeof(struct python_image),
					    .needs_memory = true,
					    .least_code = MIB,
					    .is_likely = is_likely,
					    .detect = detect,
					    .is_placed_by = is_placed_by,
					    .attach = attach,
					    .walk = walk,
					    .name_thread = name_thread,
					    .check_sample = check_sample,
					    .amend = python_amend,
					    .poll = interpreter_poll,
					    .deinit = deinit };
