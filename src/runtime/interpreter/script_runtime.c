#include "runtime/interpreter/script_runtime.h"

#include <sys/stat.h>
#include <sys/syscall.h>

/* glibc has the head of a thread's robust mutexes less than this far into its descriptor. */
#define MAX_ROBUST_LIST_OFFSET 1024
#define DESCRIPTOR_ALIGNMENT 64

bool script_layout_of(const struct script_ops *ops, uint32_t version, struct script_layout *layout)
{
	const struct script_version *row = ops->versions;

	while (row->version && row->version != version)
		row++;
	memcpy(layout->fields, row->fields, sizeof(layout->fields));
	return row->version;
}

void script_inspect(const struct script_ops *ops, int fd, struct script_file *file)
{
	AUTO_ELF Elf *elf = fd < 0 ? NULL : elf_reader_open(fd);
	struct stat status;

	if (fd < 0 || fstat(fd, &status))
		return;
	*file = (struct script_file){ NO_INTERPRETER, .inode = status.st_ino,
				      .size = status.st_size };
	if (!elf || !ops->describe(fd, elf, file))
		return;
	file->layout.has_variables_above = elf_machine(elf) == EM_AARCH64;
	file->support = (elf_machine(elf) == EM_X86_64 || elf_machine(elf) == EM_AARCH64) &&
					script_layout_of(ops, file->version, &file->layout)
				? INTERPRETER_KNOWN
				: INTERPRETER_UNKNOWN;
}

struct inspection {
	const struct script_ops
		*ops; /* It is constant, so a worker that is late may still use it. */
	struct script_file file;
};

static void inspect(int fd, void *data)
{
	struct inspection *inspection = data;

	script_inspect(inspection->ops, fd, &inspection->file);
}

struct error *script_detect(struct runtime_image *image, const struct mapped_by *where,
			    enum detection *verdict)
{
	struct script_file *file = &CONTAINER_OF(image, struct script_image, image)->file;
	struct inspection inspection = { .ops = script_ops_of(image->runtime->ops) };

	*verdict = ASK_AGAIN;
	if (!binary_inspect(image->binary, where, inspect, &inspection, sizeof(inspection)))
		return NULL;
	*file = inspection.file;
	*verdict = file->support == SCRIPTS_UNREAD ? CANNOT_TELL : NOT_AN_IMAGE;
	if (file->support == INTERPRETER_UNKNOWN)
		return text_vector_note(image->runtime->all->notes,
					"%s is shown by its native frames, as ptop reads only %s "
					"on x86-64 and aarch64",
					file->name.text, inspection.ops->known_versions);
	if (file->support == INTERPRETER_KNOWN) {
		*verdict = IS_AN_IMAGE;
		interpreter_add_file(image->runtime, file->inode, file->size, &file->layout);
	}
	return NULL;
}

bool script_is_placed_by(const struct runtime_image *image, const struct mapping *mapping)
{
	return interpreter_is_placed_by(&script_file_of(image)->layout.places, mapping->offset,
					mapping->end - mapping->start);
}

static struct script_layout layout_of(const struct runtime_instance *instance)
{
	struct script_layout layout = script_file_of(instance->image)->layout;

	interpreter_place(&layout.places, instance->base);
	return layout;
}

void script_attach(struct runtime *runtime, const struct process *process,
		   const struct runtime_instance *instance)
{
	struct script_layout layout =
		instance->image ? layout_of(instance) : (struct script_layout){};

	if (runtime->walker)
		runtime->walker->set_process(runtime->walker, process->pid,
					     instance->image ? &layout : NULL);
}

/*
 * The kernel tells only a tracer the register. On x86-64 the descriptor is there, and begins with
 * its own address. On aarch64 it lies just below, and any place in it will do for a search upwards.
 */
static uint64_t find_thread_pointer(const struct script_walk *walk, int32_t tid)
{
	struct remote *memory = walk->memory;
	uint64_t head = 0;
	size_t size;

	if (syscall(SYS_get_robust_list, tid, &head, &size)) {
		memory->is_denied |= errno == EPERM;
		return 0;
	}
	if (walk->runtime.has_variables_above)
		return head;
	for (uint64_t at = head - head % DESCRIPTOR_ALIGNMENT;
	     at && head - at < MAX_ROBUST_LIST_OFFSET; at -= DESCRIPTOR_ALIGNMENT)
		if (remote_word(memory, at) == at)
			return at;
	return 0;
}

static void walk_once(struct outside_reading *outside, struct walked_stack *stack, bool is_first)
{
	struct script_reading *reading = CONTAINER_OF(outside, struct script_reading, outside);
	struct script_walk *walk = &reading->walk;

	walk->memory = &outside->memory;
	if (reading->ops->needs_thread_pointer && !walk->thread_pointer && is_first)
		walk->thread_pointer = find_thread_pointer(walk, reading->tid);
	reading->ops->begin(walk);
	while (reading->ops->step(walk, stack->frames)) {
		if (!outside_wants_definition(outside, walk->met_code))
			continue;

		struct code_definition definition = {};

		if (reading->ops->define(walk, walk->met_code, &definition))
			outside_add_definition(outside, &definition);
	}
	stack->count = walk->count;
	stack->is_cut = walk->is_cut;
}

void script_reading_init(struct script_reading *reading, const struct script_ops *ops,
			 struct remote_source source)
{
	*reading = (struct script_reading){
		.outside = { sizeof(*reading), walk_once, .memory.source = source }, .ops = ops
	};
}

struct error *script_walk_thread(struct runtime_instance *instance, struct thread *thread,
				 struct blocked_at blocked, struct buffer *items)
{
	struct runtime *runtime = instance->image->runtime;
	const struct script_ops *ops = script_ops_of(runtime->ops);
	const struct process *process = thread->process;
	struct code_sink codes = interpreter_code_sink(runtime);
	struct script_reading reading;

	/* An interpreter that keeps its state in global variables runs only in the first thread. */
	if (!ops->needs_thread_pointer && thread->tid != process->pid)
		return NULL;
	script_reading_init(&reading, ops, remote_source_of(process->pid));
	reading.tid = thread->tid;
	reading.walk = (struct script_walk){ .runtime = layout_of(instance),
					     .salt = hash_mix(process->serial, process->executed),
					     .thread_pointer = thread->runtime.descriptor,
					     .stack_pointer = blocked.sp,
					     .hint = instance->numbers[SEARCH_HINT] };
	TRY(outside_read(process->machine->host->workers, &reading.outside, &codes));
	thread->runtime.descriptor = reading.walk.thread_pointer;
	instance->numbers[SEARCH_HINT] = reading.walk.hint;
	interpreter_add_stack(instance, &reading.outside.stack, items);
	return NULL;
}

struct error *script_check_sample(struct runtime_instance *instance, const struct record *record)
{
	return interpreter_check_sample(instance, record, script_file_of(instance->image)->loop);
}
