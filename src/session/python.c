#include "session/python.h"

#include "base/text.h"
#include "host/tasks.h"

#define MAX_ORDINARY_REMEMBERED 4096
#define MAX_KNOWN_INTERPRETERS 256

void pythons_free(struct pythons *pythons)
{
	if (!pythons)
		return;
	python_codes_deinit(&pythons->codes);
	vector_for_each(interpreter, &pythons->interpreters)
		binary_release(interpreter->binary);
	vector_free(&pythons->interpreters);
	map_deinit(&pythons->ordinary);
	free(pythons);
}

static struct error *add_interpreter(struct pythons *pythons, struct known_interpreter found)
{
	const struct python_interpreter *facts = &found.facts;

	TRY(vector_push(&pythons->interpreters, found));
	binary_hold(found.binary);
	if (pythons->walker &&
	    !pythons->walker->add_file(pythons->walker, facts->inode, facts->size, &facts->runtime))
		pythons->walker = NULL;
	return NULL;
}

/* Sets @number as struct program has it. */
static struct error *identify(struct pythons *pythons, const struct process *process,
			      const struct mapping *mapping, uint32_t *number)
{
	struct mapped_by where =
		process_mapped_by(process, process->pid, mapping->start, mapping->end);

	for (*number = pythons->interpreters.count; *number; --*number)
		if (pythons->interpreters.items[*number - 1].binary == mapping->binary)
			return NULL;
	if (map_get(&pythons->ordinary, mapping->binary->serial) ||
	    pythons->interpreters.count == MAX_KNOWN_INTERPRETERS)
		return NULL;

	AUTO_CLOSE int fd = binary_open_mapped(mapping->binary, &where);

	if (fd < 0)
		return NULL;

	struct known_interpreter found = { mapping->binary, python_interpreter_in(fd) };

	if (found.facts.support == PYTHON_KNOWN) {
		TRY(add_interpreter(pythons, found));
		*number = pythons->interpreters.count;
		return NULL;
	}
	if (found.facts.support == PYTHON_UNKNOWN)
		TRY(text_vector_note(&pythons->session->notes,
				     "Python %s is shown by its native frames, as ptop knows only "
				     "the 64-bit releases of CPython 3.8 to 3.14",
				     found.facts.version.text));
	if (pythons->ordinary.count == MAX_ORDINARY_REMEMBERED)
		map_deinit(&pythons->ordinary);
	return map_set(&pythons->ordinary, mapping->binary->serial, true);
}

static struct python_runtime runtime_of(const struct pythons *pythons,
					const struct process *process)
{
	struct python_runtime runtime = python_of(pythons, process)->facts.runtime;

	runtime.runtime += process->program.python_base;
	runtime.code_type += process->program.python_base;
	return runtime;
}

static void register_process(struct pythons *pythons, const struct process *process)
{
	struct python_runtime runtime = runtime_of(pythons, process);

	if (pythons->walker)
		pythons->walker->set_process(pythons->walker, process->pid, &runtime);
}

static bool is_named_python(const char *path)
{
	return starts_with(base_name(path), "python") || starts_with(base_name(path), "libpython");
}

static struct error *search_process(struct pythons *pythons, struct process *process,
				    bool by_name_only)
{
	struct program *program = &process->program;

	for (const struct vma *vma = space_next(&process->space, 0); vma && !program->python;
	     vma = space_next(&process->space, vma->end)) {
		const struct mapping *mapping = vma->mapping;
		bool is_executable = !by_name_only && mapping->start == program->text_start;

		if (!mapping->binary->traits.has_unwind_rules ||
		    (!is_executable && !is_named_python(mapping->binary->name->text)))
			continue;
		TRY(identify(pythons, process, mapping, &program->python));
		program->python_base = mapping->start - mapping->offset;
	}
	if (program->python)
		register_process(pythons, process);
	return NULL;
}

struct error *pythons_new(struct session *session, struct bpf_walker *walker,
			  struct pythons **pythons)
{
	TRY_ALLOC(*pythons = malloc(sizeof(**pythons)));
	**pythons = (struct pythons){ session, walker, .codes = { &session->machine } };
	map_for_each(slot, &session->machine.processes)
		TRY(search_process(*pythons, map_slot_pointer(slot), true));
	return NULL;
}

struct error *pythons_note_record(struct pythons *pythons, const struct record *record)
{
	struct process *process = machine_find_process(&pythons->session->machine, record->pid);
	bool is_exec =
		record->type == PERF_RECORD_COMM && record->misc & PERF_RECORD_MISC_COMM_EXEC;
	bool is_birth = record->type == PERF_RECORD_FORK && record->pid == record->tid;

	if (!process)
		return NULL;
	if ((is_exec || is_birth) && process->program.python)
		register_process(pythons, process);
	else if ((is_exec || is_birth) && pythons->walker)
		pythons->walker->set_process(pythons->walker, process->pid, NULL);
	if (record->type == PERF_RECORD_MMAP2 && is_named_python(record->mmap.path))
		return search_process(pythons, process, true);
	return NULL;
}

struct error *pythons_examine(struct pythons *pythons, struct process *process)
{
	if (process->program.is_examined || !process->program.text_end)
		return NULL;
	process->program.is_examined = true;
	return search_process(pythons, process, false);
}

static struct error *take_definition(void *codes, const void *bytes, size_t size)
{
	const struct python_definition *definition = bytes;
	size_t head = offsetof(struct python_definition, line_table);

	if (size < head || definition->line_table_size > size - head)
		return NULL;
	return python_codes_define(codes, definition);
}

struct error *pythons_poll(struct pythons *pythons, uint64_t now)
{
	struct bpf_walker *walker = pythons->walker;
	bool has_forgotten = python_codes_sweep(&pythons->codes, now);

	if (!walker)
		return NULL;
	if (has_forgotten)
		walker->forget_definitions(walker);
	return walker->read_definitions(walker, take_definition, &pythons->codes);
}

const struct known_interpreter *python_of(const struct pythons *pythons,
					  const struct process *process)
{
	return pythons && process->program.python
		       ? &pythons->interpreters.items[process->program.python - 1]
		       : NULL;
}

struct error *python_stack_of(struct pythons *pythons, struct thread *thread,
			      uint64_t stack_pointer, struct python_stack *stack)
{
	const struct process *process = thread->process;
	struct task_status status = {};

	stack->count = 0;
	stack->is_cut = false;
	if (!python_of(pythons, process) ||
	    (!thread->descriptor &&
	     !host_task_status(pythons->session->machine.host, thread->tid, &status)))
		return NULL;

	struct outside_request request = { process->pid,
					   status.inner_tid,
					   runtime_of(pythons, process),
					   hash_mix(process->serial, process->executed),
					   stack_pointer,
					   thread->descriptor,
					   python_codes_have,
					   python_codes_define,
					   &pythons->codes };

	TRY(python_read_stack(&request, stack));
	thread->descriptor = request.thread_pointer;
	return NULL;
}
