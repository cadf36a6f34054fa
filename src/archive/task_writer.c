#include "archive/task_columns.h"

#include "record/wait_item.h"

typedef VECTOR(const struct comm *) comm_vector;
typedef VECTOR(const struct thread *) thread_vector;

void task_writer_deinit(struct task_writer *writer)
{
	map_deinit(&writer->comms);
	map_deinit(&writer->texts);
	table_deinit(&writer->contexts);
	vector_free(&writer->numbers);
}

static struct error *gather(struct task_writer *writer, comm_vector *comms, const struct comm *comm)
{
	if (!comm || map_get(&writer->comms, (uintptr_t)comm))
		return NULL;
	TRY(map_set(&writer->comms, (uintptr_t)comm, true));
	return vector_push(comms, comm);
}

/* A task without samples is there too, since it may be a parent, or have begun in earlier sums. */
static struct error *gather_all(struct task_writer *writer, comm_vector *comms)
{
	const struct history *history = &writer->session->history;

	pool_for_each(id, &history->contexts)
		TRY(gather(writer, comms, context_at(history, id)->comm));
	vector_for_each(slice, &history->slices)
		vector_for_each(task_event, &(*slice)->task_events)
			TRY(gather(writer, comms, task_event->comm));
	map_for_each(slot, &writer->session->machine.threads)
		TRY(gather(writer, comms, ((const struct thread *)map_slot_pointer(slot))->newest));
	for (size_t i = 0; i < comms->count; i++) {
		const struct comm *comm = comms->items[i];

		TRY(gather(writer, comms, comm->earlier));
		TRY(gather(writer, comms, comm->later));
		TRY(gather(writer, comms, comm->thread->leader));
		TRY(gather(writer, comms, comm->thread->process->parent));
	}
	return NULL;
}

static int by_serial(const void *left, const void *right)
{
	return COMPARE((*(const struct comm *const *)left)->serial,
		       (*(const struct comm *const *)right)->serial);
}

static int by_exit(const void *left, const void *right)
{
	return COMPARE((*(const struct thread *const *)left)->exited,
		       (*(const struct thread *const *)right)->exited);
}

static bool has_ended(const struct process *process)
{
	for (const struct thread *thread = process->threads; thread; thread = thread->next)
		if (thread->exited == STILL_RUNNING)
			return false;
	return true;
}

static void put_task(struct task_writer *writer, unsigned flags, const struct thread *thread,
		     uint64_t time)
{
	struct buffer *out = &writer->columns[SUMS_TASKS];

	buffer_varint(out, flags);
	buffer_varint(out, (uint32_t)thread->process->pid);
	buffer_near(out, (uint32_t)thread->tid, (uint32_t)thread->process->pid);
	buffer_varint(out, saturating_sub(time, writer->start));
}

static void put_comm(struct task_writer *writer, const struct comm *comm)
{
	const struct process *process = comm->thread->process;
	struct buffer *out = &writer->columns[SUMS_TASKS];
	bool ends_here = comm->thread->exited != STILL_RUNNING && has_ended(process);

	put_task(writer,
		 !comm->earlier * TASK_BEGINS | comm->from_exec * TASK_EXECS |
			 !comm->is_placeholder * TASK_HAS_NAME | ends_here * TASK_ENDS_HERE,
		 comm->thread, comm->start);
	if (!comm->earlier)
		buffer_varint(out,
			      (uint32_t)(process->parent ? process->parent->thread->process->pid
							 : NO_TASK));
	if (!comm->is_placeholder)
		buffer_string(out, comm->name->text);
}

struct error *task_writer_begin(struct task_writer *writer)
{
	AUTO_VECTOR comm_vector comms = {};
	AUTO_VECTOR thread_vector exits = {};
	size_t exited = 0;

	writer->contexts = TABLE_OF(struct context_key, struct context_key);
	TRY(gather_all(writer, &comms));
	vector_for_each(comm, &comms)
		if (!(*comm)->later && (*comm)->thread->exited != STILL_RUNNING)
			TRY(vector_push(&exits, (*comm)->thread));
	vector_sort(&comms, by_serial);
	vector_sort(&exits, by_exit);
	for (size_t i = 0; i < comms.count || exited < exits.count;) {
		const struct thread *exiting = exited < exits.count ? exits.items[exited] : NULL;

		/* An exit goes before any birth of its moment, which may be of the same pid. */
		if (exiting &&
		    (i == comms.count || (exiting->exited <= comms.items[i]->start &&
					  exiting->newest->serial < comms.items[i]->serial))) {
			put_task(writer, TASK_EXITS, exiting, exiting->exited);
			exited++;
			continue;
		}
		put_comm(writer, comms.items[i]);
		TRY(map_set(&writer->comms, (uintptr_t)comms.items[i], i + 1));
		i++;
	}
	return vector_fill(&writer->numbers, writer->session->history.contexts.end);
}

uint32_t task_writer_comm(const struct task_writer *writer, const struct comm *comm)
{
	return map_get(&writer->comms, (uintptr_t)comm);
}

/* The first use of a text defines it, by giving the next number. 0 stands for none. */
static struct error *put_text(struct task_writer *writer, const struct string *text)
{
	struct buffer *out = &writer->columns[SUMS_CONTEXTS];
	uint64_t known = text ? map_get(&writer->texts, (uintptr_t)text) : 0;

	buffer_varint(out, known || !text ? known : writer->texts.count + 1);
	if (known || !text)
		return NULL;
	buffer_string(out, text->text);
	return map_set(&writer->texts, (uintptr_t)text, writer->texts.count + 1);
}

static struct error *put_context(struct task_writer *writer, const struct context_key *context)
{
	const struct recording *recording = &writer->session->recording;
	const struct event *event = &recording->events.items[context->event];
	struct buffer *out = &writer->columns[SUMS_CONTEXTS];
	AUTO_BUFFER struct buffer payload = {};

	buffer_varint(out, task_writer_comm(writer, context->comm));
	TRY(put_text(writer, context->user));
	TRY(put_text(writer, context->cmdline));
	TRY(put_text(writer, context->cgroup));
	buffer_varint(out, context->cgroup_id);
	buffer_string(out, event->name);
	if (event_has_waits(event))
		wait_item_put(&payload,
			      &(struct wait_item){ .facts = context_wait(recording, context) });
	else if (context->payload)
		buffer_add(&payload, context->payload->text, context->payload->length);
	buffer_varint(out, payload.size);
	buffer_add(out, payload.data, payload.size);
	return buffer_check(&payload);
}

struct error *task_writer_context(struct task_writer *writer, uint32_t id, uint32_t *number)
{
	*number = writer->numbers.items[id];
	if (*number)
		return NULL;

	/*
	 * Sums have maps of their own and whole periods, so contexts that differ only in those are
	 * one.
	 */
	struct context_key key = *context_at(&writer->session->history, id);
	uint32_t known = writer->contexts.count;

	key.maps = NULL;
	key.period_high = 0;
	TRY(table_intern(&writer->contexts, &key, number));
	writer->numbers.items[id] = ++*number;
	return *number > known ? put_context(writer, &key) : NULL;
}
