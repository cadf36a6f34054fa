#include "export/extract_tasks.h"

void task_copier_deinit(struct task_copier *copier)
{
	map_deinit(&copier->threads);
	map_deinit(&copier->comms);
	vector_free(&copier->sampled);
}

static bool is_main(const struct thread *thread)
{
	return thread->tid == thread->process->pid;
}

static struct error *copy_thread(struct task_copier *copier, uint64_t serial,
				 struct extract_thread thread, uint32_t *position)
{
	__auto_type threads = &copier->extract->threads;

	*position = map_get(&copier->threads, serial) - 1;
	if (*position != NO_POSITION)
		return NULL;
	*position = threads->count;
	if (thread.process == NO_POSITION)
		thread.process = *position;
	TRY(vector_push(threads, thread));
	return map_set(&copier->threads, serial, threads->count);
}

static struct error *copy_comm(struct task_copier *copier, const struct comm *comm,
			       uint32_t *position)
{
	const struct thread *thread = comm->thread;
	int32_t pid = thread->process->pid;
	struct extract_comm copy = { .start = comm->start, .from_exec = comm->from_exec };

	*position = map_get(&copier->comms, comm->serial) - 1;
	if (*position != NO_POSITION)
		return NULL;
	TRY(copy_thread(copier, thread->process->serial,
			(struct extract_thread){ copier->host, NO_POSITION, pid, pid },
			&copy.thread));
	if (!is_main(thread))
		TRY(copy_thread(
			copier, thread->serial,
			(struct extract_thread){ copier->host, copy.thread, pid, thread->tid },
			&copy.thread));
	TRY(extract_text(copier->extract, comm->name->text, &copy.name));
	*position = copy.exec = copier->extract->comms.count;
	TRY(vector_push(&copier->extract->comms, copy));
	return map_set(&copier->comms, comm->serial, *position + 1);
}

struct error *task_copier_add(struct task_copier *copier, const struct comm *comm,
			      uint32_t *position)
{
	size_t known = copier->comms.count;

	TRY(copy_comm(copier, comm, position));
	return copier->comms.count > known ? vector_push(&copier->sampled, comm) : NULL;
}

struct exec_search {
	struct map main_threads; /* struct thread, by the serial of its process */
	struct map exec_comms;	 /* struct comm, by the serial of a comm of a main thread */
};

static void exec_search_deinit(struct exec_search *search)
{
	map_deinit(&search->main_threads);
	map_deinit(&search->exec_comms);
}

static struct error *note_thread(struct exec_search *search, const struct thread *thread)
{
	return is_main(thread) && thread->newest
		       ? map_set_pointer(&search->main_threads, thread->process->serial, thread)
		       : NULL;
}

/* A process that has ended no longer knows its threads, but the history may. */
static struct error *find_main_threads(struct exec_search *search, const struct session *session)
{
	pool_for_each(id, &session->history.contexts)
		TRY(note_thread(search, context_at(&session->history, id)->comm->thread));
	vector_for_each(slice, &session->history.slices)
		vector_for_each(task_event, &(*slice)->task_events)
			TRY(note_thread(search, task_event->comm->thread));
	map_for_each(slot, &session->machine.threads)
		TRY(note_thread(search, map_slot_pointer(slot)));
	return NULL;
}

/* The name that the process had from its last exec before @comm, or else its first name. */
static struct error *find_exec_comm(struct exec_search *search, const struct comm *comm,
				    const struct comm **exec)
{
	const struct thread *main_thread =
		map_get_pointer(&search->main_threads, comm->thread->process->serial);

	if (main_thread && !is_main(comm->thread)) {
		uint64_t time = comm->start;

		/* A thread that was never announced has no start; no exec can precede its end. */
		if (!time)
			time = comm->thread->exited - 1;
		for (comm = main_thread->newest; comm->start > time && comm->earlier;)
			comm = comm->earlier;
	}
	for (const struct comm *at = comm;
	     !(*exec = map_get_pointer(&search->exec_comms, at->serial)); at = at->earlier) {
		if (at->from_exec || !at->earlier) {
			*exec = at;
			break;
		}
	}
	return map_set_pointer(&search->exec_comms, comm->serial, *exec);
}

struct error *task_copier_finish(struct task_copier *copier)
{
	AUTO(exec_search_deinit) struct exec_search search = {};

	TRY(find_main_threads(&search, copier->session));
	vector_for_each(comm, &copier->sampled) {
		const struct comm *exec;
		uint32_t position, exec_position;

		TRY(find_exec_comm(&search, *comm, &exec));
		TRY(copy_comm(copier, exec, &exec_position));
		TRY(copy_comm(copier, *comm, &position));
		copier->extract->comms.items[position].exec = exec_position;
	}
	return NULL;
}
