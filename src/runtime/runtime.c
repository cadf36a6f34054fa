#include "runtime/runtime.h"

#include "base/text.h"

#define MAX_IMAGES 256
#define MAX_OTHER_BINARIES 4096
#define SWEEP_INTERVAL (2 * SECOND)

/* One that corrects native frames comes before one that puts its own among them. */
const struct runtime_ops *const all_runtimes[] = { &hotspot_runtime, &v8_runtime, &python_runtime,
						   &ruby_runtime, &php_runtime };

struct error *runtimes_init(struct runtimes *runtimes, struct machine *machine, text_vector *notes)
{
	*runtimes = (struct runtimes){ .machine = machine, .notes = notes };
	for (size_t i = 0; i < RUNTIME_KINDS; i++) {
		TRY_ALLOC(runtimes->each[i] = calloc(1, all_runtimes[i]->size));
		*runtimes->each[i] = (struct runtime){ .ops = all_runtimes[i], .all = runtimes };
	}
	return NULL;
}

void runtimes_deinit(struct runtimes *runtimes)
{
	for (size_t i = 0; i < RUNTIME_KINDS && runtimes->each[i]; i++) {
		struct runtime *runtime = TAKE(runtimes->each[i]);

		if (runtime->ops->deinit)
			runtime->ops->deinit(runtime);
		vector_for_each(image, &runtime->images) {
			binary_release((*image)->binary);
			free(*image);
		}
		vector_free(&runtime->images);
		map_deinit(&runtime->other_binaries);
		free(runtime);
	}
}

static size_t position_of(const struct runtime_ops *ops)
{
	size_t position = 0;

	while (all_runtimes[position] != ops)
		position++;
	return position;
}

/* Gives NULL if the mapping is of no image, or if that cannot be told now. */
static struct error *find_image(struct runtime *runtime, struct process *process,
				const struct mapping *mapping, const struct runtime_image **result)
{
	struct mapped_by where =
		process_mapped_by(process, process->pid, mapping->start, mapping->end);
	enum detection verdict = IS_AN_IMAGE;

	*result = NULL;
	vector_for_each(image, &runtime->images)
		if ((*image)->binary == mapping->binary)
			*result = *image;
	if (*result || map_get(&runtime->other_binaries, mapping->binary->serial) ||
	    runtime->images.count == MAX_IMAGES)
		return NULL;

	AUTO_FREE struct runtime_image *image = calloc(1, runtime->ops->image_size);

	TRY_ALLOC(image);
	TRY(vector_reserve(&runtime->images, runtime->images.count + 1));
	*image = (struct runtime_image){ .runtime = runtime, .binary = mapping->binary };
	if (runtime->ops->detect)
		TRY(runtime->ops->detect(image, &where, &verdict));
	if (verdict == IS_AN_IMAGE) {
		binary_hold(image->binary);
		*result = runtime->images.items[runtime->images.count++] = TAKE(image);
	}
	process->program.is_examined &= verdict != ASK_AGAIN;
	if (verdict != NOT_AN_IMAGE)
		return NULL;
	if (runtime->other_binaries.count == MAX_OTHER_BINARIES)
		map_deinit(&runtime->other_binaries);
	return map_set(&runtime->other_binaries, mapping->binary->serial, true);
}

static void attach(struct runtime *runtime, const struct process *process)
{
	if (runtime->ops->attach)
		runtime->ops->attach(runtime, process,
				     &process->program.runtimes[position_of(runtime->ops)]);
}

/* A runtime can be linked into a file of any name, but looking into each takes time. */
static struct error *examine_mapping(struct runtime *runtime, struct process *process,
				     const struct mapping *mapping, bool is_sampled)
{
	const struct runtime_ops *ops = runtime->ops;
	struct runtime_instance *instance = &process->program.runtimes[position_of(ops)];
	bool is_large = ops->least_code && mapping->end - mapping->start >= ops->least_code;
	const struct runtime_image *image;

	if (instance->image || (ops->needs_memory && !runtime->is_read) ||
	    !mapping->binary->traits.has_unwind_rules)
		return NULL;
	if (!(is_large && is_sampled) && !ops->is_likely(mapping->binary->name->text)) {
		process->program.is_examined &= !is_large;
		return NULL;
	}
	TRY(find_image(runtime, process, mapping, &image));
	if (!image || (ops->is_placed_by && !ops->is_placed_by(image, mapping)))
		return NULL;
	process->program.has_runtime = true;
	instance->image = image;
	instance->base = mapping->start - mapping->offset;
	attach(runtime, process);
	return NULL;
}

static struct error *examine_space(struct runtime *runtime, struct process *process,
				   bool is_sampled)
{
	for (const struct vma *vma = space_next(&process->space, 0); vma;
	     vma = space_next(&process->space, vma->end))
		TRY(examine_mapping(runtime, process, vma->mapping, is_sampled));
	return NULL;
}

struct error *runtime_begin_reading(struct runtime *runtime, struct bpf_walker *walker)
{
	runtime->is_read = true;
	runtime->walker = walker;
	map_for_each(slot, &runtime->all->machine->processes)
		TRY(examine_space(runtime, map_slot_pointer(slot), false));
	return NULL;
}

struct error *runtime_note_denial(const struct runtime *runtime)
{
	return text_vector_note(runtime->all->notes,
				"%s's memory cannot be read; that takes root, or "
				"kernel.yama.ptrace_scope 0 for processes that ptop did not start",
				runtime->ops->language->name);
}

struct error *runtimes_search(struct runtimes *runtimes, struct process *process)
{
	/* Until its executable is mapped, a program has nothing to find. */
	process->program.is_examined = process->program.text_end;
	process->program.examined_at = process->verified;
	for (size_t i = 0; i < RUNTIME_KINDS; i++)
		TRY(examine_space(runtimes->each[i], process, true));
	return NULL;
}

struct error *runtimes_note_record(struct runtimes *runtimes, const struct record *record)
{
	struct process *process = machine_find_process(runtimes->machine, record->pid);
	bool is_exec =
		record->type == PERF_RECORD_COMM && record->misc & PERF_RECORD_MISC_COMM_EXEC;
	bool is_birth = record->type == PERF_RECORD_FORK && record->pid == record->tid;
	bool is_mapping = record->type == PERF_RECORD_MMAP || record->type == PERF_RECORD_MMAP2;
	const struct vma *vma =
		process && is_mapping ? space_find(&process->space, record->mmap.start) : NULL;

	for (size_t i = 0; process && i < RUNTIME_KINDS; i++) {
		if (is_exec || is_birth)
			attach(runtimes->each[i], process);
		if (vma)
			TRY(examine_mapping(runtimes->each[i], process, vma->mapping, false));
	}
	return NULL;
}

struct error *runtimes_poll(struct runtimes *runtimes, uint64_t now)
{
	for (size_t i = 0; i < RUNTIME_KINDS; i++)
		if (all_runtimes[i]->poll)
			TRY(all_runtimes[i]->poll(runtimes->each[i], now));
	if (now >= runtimes->swept_at + SWEEP_INTERVAL) {
		runtimes->swept_at = now;
		machine_sweep_scripts(runtimes->machine);
	}
	return NULL;
}

struct error *runtimes_walk(struct runtimes *runtimes, struct thread *thread,
			    struct blocked_at blocked, struct buffer *items)
{
	struct runtime_instance *instances = thread->process->program.runtimes;

	TRY(runtimes_examine(runtimes, thread->process));
	for (size_t i = 0; i < RUNTIME_KINDS && !items->size; i++)
		if (instances[i].image && all_runtimes[i]->walk)
			TRY(all_runtimes[i]->walk(&instances[i], thread, blocked, items));
	return buffer_check(items);
}

struct error *runtimes_step(const struct runtime_step *step, enum step_result *result)
{
	struct runtime_instance *instances = step->process->program.runtimes;

	for (size_t i = 0; i < RUNTIME_KINDS && *result == STEP_NO_RULE; i++)
		if (instances[i].image && all_runtimes[i]->step && !instances[i].is_unreadable)
			TRY(all_runtimes[i]->step(&instances[i], step, result));
	return NULL;
}

struct error *runtimes_name_thread(struct thread *thread, const struct record *record,
				   struct buffer *name)
{
	struct runtime_instance *instances = thread->process->program.runtimes;

	for (size_t i = 0; i < RUNTIME_KINDS && !name->size; i++)
		if (instances[i].image && all_runtimes[i]->name_thread)
			TRY(all_runtimes[i]->name_thread(&instances[i], thread, record, name));
	return buffer_check(name);
}

struct error *runtimes_find_lock(struct thread *thread, struct runtime_lock *lock)
{
	struct runtime_instance *instances = thread->process->program.runtimes;

	*lock = (struct runtime_lock){};
	for (size_t i = 0; i < RUNTIME_KINDS && !lock->address; i++)
		if (instances[i].image && all_runtimes[i]->find_lock)
			TRY(all_runtimes[i]->find_lock(&instances[i], thread, lock));
	return NULL;
}

struct error *runtimes_check_sample(struct process *process, const struct record *record)
{
	struct runtime_instance *instances = process->program.runtimes;

	for (size_t i = 0; i < RUNTIME_KINDS; i++)
		if (instances[i].image && all_runtimes[i]->check_sample)
			TRY(all_runtimes[i]->check_sample(&instances[i], record));
	return NULL;
}

void runtimes_amend(struct runtime_chain *chain)
{
	struct runtime_instance *instances = chain->process->program.runtimes;

	for (size_t i = 0; i < RUNTIME_KINDS; i++)
		if (instances[i].image && !chain->shown_count)
			all_runtimes[i]->amend(&instances[i], chain);
}

struct error *runtimes_prepare_command(char *const *argv, bool is_read, text_vector *words)
{
	for (size_t i = 0; i < RUNTIME_KINDS && !words->count; i++)
		if (all_runtimes[i]->prepare_command)
			TRY(all_runtimes[i]->prepare_command(argv, is_read, words));
	return NULL;
}
