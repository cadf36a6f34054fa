#include "export/db_export.h"

#include <elf.h>

#define NUMBER(value)                                                                              \
	{                                                                                          \
		.number = (int64_t)(value)                                                         \
	}
#define TEXT(value)                                                                                \
	{                                                                                          \
		.text = (value)                                                                    \
	}
/* Sends a row of the values that follow, and sets @id to its id. */
#define SEND(exporter, kind, id, ...)                                                              \
	send_row(exporter, kind, id, (struct db_value[]){ __VA_ARGS__ },                           \
		 ARRAY_SIZE(((struct db_value[]){ __VA_ARGS__ })))

struct symbol_key {
	const struct string *name;
	uint64_t object, start;
};

struct known_symbol {
	struct symbol_key key;
	uint64_t id;
};

/* What a sample needs to know about its comm. */
struct known_task {
	uint64_t comm_serial;
	uint64_t thread, comm, exec_comm;
};

/* What has been sent of one machine. */
struct sent {
	const struct origin *origin;
	uint64_t machine;
	struct map main_threads; /* struct thread, by the serial of its process */
	struct map exec_comms;	 /* struct comm, by the serial of a comm of a main thread */
	struct map threads, comms, objects; /* ids, by serial */
	struct map comm_threads;
	struct table tasks, symbols;
	uint64_t *symbol_of_site, *call_path_of_stack;
	u32_vector missing; /* stacks on the way to a known one */
};

struct exporter {
	struct selection *selection;
	db_sink *sink;
	void *context;
	uint64_t last_ids[DB_KINDS];
	uint64_t *events;
	struct sent sent;
};

static void sent_deinit(struct sent *sent)
{
	map_deinit(&sent->main_threads);
	map_deinit(&sent->exec_comms);
	map_deinit(&sent->threads);
	map_deinit(&sent->comms);
	map_deinit(&sent->objects);
	map_deinit(&sent->comm_threads);
	table_deinit(&sent->tasks);
	table_deinit(&sent->symbols);
	free(sent->symbol_of_site);
	free(sent->call_path_of_stack);
	vector_free(&sent->missing);
}

static void exporter_deinit(struct exporter *exporter)
{
	sent_deinit(&exporter->sent);
	free(exporter->events);
}

static struct error *send_row(struct exporter *exporter, enum db_kind kind, uint64_t *id,
			      const struct db_value *values, size_t count)
{
	*id = ++exporter->last_ids[kind];
	return exporter->sink(exporter->context, &(struct db_row){ kind, *id, values, count });
}

static bool is_main(const struct thread *thread)
{
	return thread->tid == thread->process->pid;
}

static struct error *note_thread(struct sent *sent, const struct thread *thread)
{
	return is_main(thread) && thread->newest
		       ? map_set_pointer(&sent->main_threads, thread->process->serial, thread)
		       : NULL;
}

/* A process that has ended no longer knows its threads, but the history may. */
static struct error *find_main_threads(struct sent *sent, const struct session *session)
{
	pool_for_each(id, &session->history.contexts)
		TRY(note_thread(sent, context_at(&session->history, id)->comm->thread));
	vector_for_each(slice, &session->history.slices)
		vector_for_each(task_event, &(*slice)->task_events)
			TRY(note_thread(sent, task_event->comm->thread));
	map_for_each(slot, &session->machine.threads)
		TRY(note_thread(sent, map_slot_pointer(slot)));
	return NULL;
}

/* The name that the process had from its last exec before @comm, or else its first name. */
static struct error *find_exec_comm(struct sent *sent, const struct comm *comm,
				    const struct comm **exec)
{
	const struct thread *main_thread =
		map_get_pointer(&sent->main_threads, comm->thread->process->serial);

	if (main_thread && !is_main(comm->thread)) {
		uint64_t time = comm->start;

		/* A thread that was never announced has no start; no exec can precede its end. */
		if (!time)
			time = comm->thread->exited - 1;
		for (comm = main_thread->newest; comm->start > time && comm->earlier;)
			comm = comm->earlier;
	}
	for (const struct comm *at = comm;
	     !(*exec = map_get_pointer(&sent->exec_comms, at->serial)); at = at->earlier) {
		if (at->from_exec || !at->earlier) {
			*exec = at;
			break;
		}
	}
	return map_set_pointer(&sent->exec_comms, comm->serial, *exec);
}

/* Every process has a row for its main thread, whether or not that thread was ever seen. */
static struct error *send_process(struct exporter *exporter, const struct process *process,
				  uint64_t *id)
{
	struct sent *sent = &exporter->sent;
	uint64_t own_id = exporter->last_ids[DB_THREAD] + 1;

	if ((*id = map_get(&sent->threads, process->serial)))
		return NULL;
	TRY(SEND(exporter, DB_THREAD, id, NUMBER(sent->machine), NUMBER(own_id),
		 NUMBER(process->pid), NUMBER(process->pid)));
	return map_set(&sent->threads, process->serial, *id);
}

static struct error *send_thread(struct exporter *exporter, const struct thread *thread,
				 uint64_t *id)
{
	struct sent *sent = &exporter->sent;
	uint64_t process;

	if (is_main(thread))
		return send_process(exporter, thread->process, id);
	if ((*id = map_get(&sent->threads, thread->serial)))
		return NULL;
	TRY(send_process(exporter, thread->process, &process));
	TRY(SEND(exporter, DB_THREAD, id, NUMBER(sent->machine), NUMBER(process),
		 NUMBER(thread->process->pid), NUMBER(thread->tid)));
	return map_set(&sent->threads, thread->serial, *id);
}

static struct error *send_comm(struct exporter *exporter, const struct comm *comm, uint64_t *id)
{
	uint64_t thread;

	if ((*id = map_get(&exporter->sent.comms, comm->serial)))
		return NULL;
	TRY(send_thread(exporter, comm->thread, &thread));
	TRY(SEND(exporter, DB_COMM, id, TEXT(comm->name->text), NUMBER(thread), NUMBER(comm->start),
		 NUMBER(comm->from_exec)));
	return map_set(&exporter->sent.comms, comm->serial, *id);
}

static struct error *send_comm_thread(struct exporter *exporter, uint64_t comm, uint64_t thread)
{
	uint64_t key = pair_key(comm, thread), id;

	if (map_get(&exporter->sent.comm_threads, key))
		return NULL;
	TRY(SEND(exporter, DB_COMM_THREAD, &id, NUMBER(comm), NUMBER(thread)));
	return map_set(&exporter->sent.comm_threads, key, id);
}

static struct error *send_task(struct exporter *exporter, const struct comm *comm,
			       struct known_task **result)
{
	const struct comm *exec;
	uint32_t number;

	TRY(table_intern(&exporter->sent.tasks, &comm->serial, &number));

	struct known_task *task = *result = table_at(&exporter->sent.tasks, number);

	if (task->thread)
		return NULL;
	TRY(find_exec_comm(&exporter->sent, comm, &exec));
	TRY(send_thread(exporter, comm->thread, &task->thread));
	TRY(send_comm(exporter, exec, &task->exec_comm));
	TRY(send_comm(exporter, comm, &task->comm));
	return send_comm_thread(exporter, task->exec_comm, task->thread);
}

static struct error *send_object(struct exporter *exporter, const struct mapping *mapping,
				 uint64_t *id)
{
	const struct binary *binary = mapping ? mapping->binary : NULL;

	*id = 0;
	if (!binary || (*id = map_get(&exporter->sent.objects, binary->serial)))
		return NULL;

	struct build_id_text build_id = build_id_format(&binary->identity.build_id);

	TRY(SEND(exporter, DB_OBJECT, id, NUMBER(exporter->sent.machine), TEXT(binary->name->text),
		 TEXT(binary->identity.path ?: binary->name->text), TEXT(build_id.text)));
	return map_set(&exporter->sent.objects, binary->serial, *id);
}

static bool has_extent(const struct function *function)
{
	return function && (function->kind == FUNCTION_NAMED || function->kind == FUNCTION_UNNAMED);
}

static struct error *send_symbol(struct exporter *exporter, const struct site *site, uint64_t *id)
{
	static const struct function nowhere = { .binding = STB_LOCAL };
	struct sent *sent = &exporter->sent;
	uint64_t *known = &sent->symbol_of_site[site - sent->origin->names.sites.items];

	if ((*id = *known) || (!site->frame->mapping && site->frame->kind != FRAME_BROKEN))
		return NULL;

	const struct function *function = has_extent(site->function) ? site->function : &nowhere;
	struct symbol_key key = { .name = site->symbol, .start = function->start };
	uint32_t number;

	TRY(send_object(exporter, site->frame->mapping, &key.object));
	TRY(table_intern(&sent->symbols, &key, &number));

	struct known_symbol *symbol = table_at(&sent->symbols, number);

	if (!symbol->id)
		TRY(SEND(exporter, DB_SYMBOL, &symbol->id, NUMBER(key.object),
			 NUMBER(function->start), NUMBER(function->start + function->size),
			 NUMBER(function->binding), TEXT(site->symbol->text)));
	*id = *known = symbol->id;
	return NULL;
}

/* Moves @path to a new call path below it: one step for each function that is active at @site. */
static struct error *extend_call_path(struct exporter *exporter, const struct site *site,
				      uint64_t *path)
{
	const struct site *outer = origin_outer_site(exporter->sent.origin, site);
	uint64_t symbol;

	if (outer)
		TRY(extend_call_path(exporter, outer, path));
	TRY(send_symbol(exporter, site, &symbol));
	return SEND(exporter, DB_CALL_PATH, path, NUMBER(*path), NUMBER(symbol),
		    NUMBER(site->frame->address));
}

static struct error *send_call_path(struct exporter *exporter, uint32_t stack, uint64_t *path)
{
	struct sent *sent = &exporter->sent;
	const struct origin *origin = sent->origin;

	for (; stack && !sent->call_path_of_stack[stack];
	     stack = origin_stack(origin, stack).caller)
		TRY(vector_push(&sent->missing, stack));
	*path = sent->call_path_of_stack[stack];
	while (sent->missing.count) {
		stack = sent->missing.items[--sent->missing.count];
		TRY(extend_call_path(exporter, origin_leaf(origin, stack), path));
		sent->call_path_of_stack[stack] = *path;
	}
	return NULL;
}

static struct error *send_sample(void *context, const struct selected *selected)
{
	struct exporter *exporter = context;
	const struct sample *sample = selected->sample;
	const struct site *leaf = origin_leaf(selected->origin, sample->stack);
	uint64_t offset =
		has_extent(leaf->function) ? frame_offset(leaf->frame) - leaf->function->start : 0;
	uint64_t *event = &exporter->events[selected->event], object, symbol, path, id;
	struct known_task *task;

	if (!*event)
		TRY(SEND(exporter, DB_EVENT, event,
			 TEXT(exporter->selection->events.items[selected->event].event->name)));
	TRY(send_task(exporter, selected->comm, &task));
	TRY(send_object(exporter, leaf->frame->mapping, &object));
	TRY(send_symbol(exporter, leaf, &symbol));
	TRY(send_call_path(exporter, sample->stack, &path));
	return SEND(exporter, DB_SAMPLE, &id, NUMBER(*event), NUMBER(exporter->sent.machine),
		    NUMBER(task->thread), NUMBER(task->exec_comm), NUMBER(task->comm),
		    NUMBER(object), NUMBER(symbol), NUMBER(offset), NUMBER(leaf->frame->address),
		    NUMBER(selected->time),
		    NUMBER(sample->cpu == UNKNOWN_CPU ? -1 : (int)sample->cpu),
		    NUMBER(selected->period), NUMBER(path));
}

/* The counters have the ids that follow @first_counter. */
static struct error *send_reading(struct exporter *exporter, const struct reading *reading,
				  uint64_t first_counter, uint32_t cpus)
{
	const struct filter *filter = exporter->selection->query.filter;
	uint64_t id;

	for (size_t cell = 0; cpus && cell < reading->count; cell++) {
		const struct counter_value *change = &reading->changes[cell];
		uint32_t cpu = cell % cpus;

		if ((change->value || change->enabled) &&
		    (!filter->has_cpus || cpu_set_has(&filter->cpus, cpu)))
			TRY(SEND(exporter, DB_READING, &id, NUMBER(first_counter + cell / cpus),
				 NUMBER(cpu), NUMBER(reading->interval.from),
				 NUMBER(reading->interval.to), NUMBER(change->value),
				 NUMBER(change->enabled), NUMBER(change->running)));
	}
	return NULL;
}

static struct error *send_counters(struct exporter *exporter, const struct session *session)
{
	slice_vector slices =
		history_slices_in(&session->history, exporter->selection->query.range);
	uint64_t first = exporter->last_ids[DB_COUNTER] + 1, id;

	vector_for_each(counter, &session->recording.counters)
		TRY(SEND(exporter, DB_COUNTER, &id, NUMBER(exporter->sent.machine),
			 TEXT(counter->name)));
	vector_for_each(slice, &slices)
		if ((*slice)->reading)
			TRY(send_reading(exporter, (*slice)->reading, first,
					 session->recording.cpus_available));
	return NULL;
}

static struct error *send_machine(struct exporter *exporter, const struct origin *origin)
{
	const struct session *session = origin->session;
	struct sent *sent = &exporter->sent;

	sent_deinit(sent);
	*sent = (struct sent){ .origin = origin,
			       .tasks = TABLE_OF(struct known_task, uint64_t),
			       .symbols = TABLE_OF(struct known_symbol, struct symbol_key) };
	TRY_ALLOC(sent->symbol_of_site = calloc(origin->names.sites.count + 1, sizeof(uint64_t)));
	TRY_ALLOC(sent->call_path_of_stack =
			  calloc(session->history.stacks.nodes.end + 1, sizeof(uint64_t)));
	TRY(find_main_threads(sent, session));
	TRY(SEND(exporter, DB_MACHINE, &sent->machine, TEXT(session->recording.hostname),
		 TEXT(session->recording.release), TEXT(session->path ?: "")));
	TRY(selection_visit(exporter->selection, origin, send_sample, exporter));
	return send_counters(exporter, session);
}

struct error *db_export(struct selection *selection, db_sink *sink, void *context)
{
	AUTO(exporter_deinit)
	struct exporter exporter = { .selection = selection, .sink = sink, .context = context };

	TRY_ALLOC(exporter.events = calloc(selection->events.count + 1, sizeof(uint64_t)));
	vector_for_each(origin, &selection->origins)
		TRY(send_machine(&exporter, origin));
	return NULL;
}
