#include "export/db_export.h"

#include "base/table.h"
#include "export/formats.h"

#define NUMBER(value)                                                                              \
	{                                                                                          \
		.number = (int64_t)(value)                                                         \
	}
/* Of a thing that is sent as the extract has it. NO_POSITION becomes 0. */
#define ID_OF(position) NUMBER((uint32_t)((position) + 1))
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

struct exporter {
	const struct extract *extract;
	db_row_writer *write_row;
	void *context;
	uint64_t last_ids[DB_KINDS];
	uint64_t *events, *symbols_of_functions; /* ids, once they have been sent */
	struct table symbols;
	struct map comm_threads;
	struct stack_iterator call_paths;
};

static void exporter_deinit(struct exporter *exporter)
{
	free(exporter->events);
	free(exporter->symbols_of_functions);
	table_deinit(&exporter->symbols);
	map_deinit(&exporter->comm_threads);
	stack_iterator_deinit(&exporter->call_paths);
}

static struct error *send_row(struct exporter *exporter, enum db_kind kind, uint64_t *id,
			      const struct db_value *values, size_t count)
{
	*id = ++exporter->last_ids[kind];
	return exporter->write_row(exporter->context, &(struct db_row){ kind, *id, values, count });
}

static struct error *send_machines_and_objects(struct exporter *exporter)
{
	uint64_t id;

	vector_for_each(host, &exporter->extract->hosts)
		TRY(SEND(exporter, DB_MACHINE, &id, TEXT(host->hostname->text),
			 TEXT(host->release->text), TEXT(host->source->text)));
	vector_for_each(object, &exporter->extract->objects) {
		struct build_id_text build_id = build_id_format(&object->build_id);

		TRY(SEND(exporter, DB_OBJECT, &id, ID_OF(object->host), TEXT(object->name->text),
			 TEXT(object->path->text), TEXT(build_id.text)));
	}
	return NULL;
}

static struct error *send_tasks(struct exporter *exporter)
{
	uint64_t id;

	vector_for_each(thread, &exporter->extract->threads)
		TRY(SEND(exporter, DB_THREAD, &id, ID_OF(thread->host), ID_OF(thread->process),
			 NUMBER(thread->pid), NUMBER(thread->tid)));
	vector_for_each(comm, &exporter->extract->comms)
		TRY(SEND(exporter, DB_COMM, &id, TEXT(comm->name->text), ID_OF(comm->thread),
			 NUMBER(comm->start), NUMBER(comm->from_exec)));
	vector_for_each(context, &exporter->extract->contexts)
		TRY(SEND(exporter, DB_CONTEXT, &id, NUMBER(context->parent_pid),
			 TEXT(context->user->text), TEXT(context->cmdline->text),
			 TEXT(context->cgroup->text), TEXT(context->container->text),
			 TEXT(context->state->text), TEXT(context->wait->text),
			 TEXT(context->waker->text), TEXT(context->resource->text),
			 TEXT(context->chain->text)));
	return NULL;
}

static struct error *send_comm_thread(struct exporter *exporter, const struct extract_comm *comm)
{
	uint64_t key = pair_key(comm->exec, comm->thread), id;

	if (map_get(&exporter->comm_threads, key))
		return NULL;
	TRY(SEND(exporter, DB_COMM_THREAD, &id, ID_OF(comm->exec), ID_OF(comm->thread)));
	return map_set(&exporter->comm_threads, key, id);
}

static uint64_t object_id(const struct extract *extract, const struct extract_location *location)
{
	return location->mapping == NO_POSITION
		       ? 0
		       : extract->mappings.items[location->mapping].object + 1;
}

static struct error *send_symbol(struct exporter *exporter, const struct extract_location *location,
				 const struct extract_function *function, uint64_t *id)
{
	uint64_t *known =
		&exporter->symbols_of_functions[function - exporter->extract->functions.items];
	uint32_t number;

	*id = *known;
	if (*id || (location->mapping == NO_POSITION && !location->is_mark))
		return NULL;

	struct symbol_key key = { function->name, object_id(exporter->extract, location),
				  function->start };

	TRY(table_intern(&exporter->symbols, &key, &number));

	struct known_symbol *symbol = table_at(&exporter->symbols, number);

	if (!symbol->id)
		TRY(SEND(exporter, DB_SYMBOL, &symbol->id, NUMBER(key.object),
			 NUMBER(function->start), NUMBER(function->start + function->size),
			 NUMBER(function->binding), TEXT(function->name->text)));
	*id = *known = symbol->id;
	return NULL;
}

static struct error *send_call_path(void *exporter, const struct extract_location *location,
				    const struct extract_function *function, uint64_t *path)
{
	uint64_t symbol;

	TRY(send_symbol(exporter, location, function, &symbol));
	return SEND(exporter, DB_CALL_PATH, path, NUMBER(*path), NUMBER(symbol),
		    NUMBER(location->address));
}

static struct error *send_sample(struct exporter *exporter, const struct extract_sample *sample)
{
	const struct extract *extract = exporter->extract;
	const struct extract_comm *comm = &extract->comms.items[sample->key.comm];
	const struct extract_location *leaf = extract_leaf(extract, sample->key.stack);
	uint64_t *event = &exporter->events[sample->key.event], symbol, path, id;

	if (!*event)
		TRY(SEND(exporter, DB_EVENT, event,
			 TEXT(extract->events.items[sample->key.event].name->text)));
	TRY(send_comm_thread(exporter, comm));
	TRY(send_symbol(exporter, leaf, extract_innermost(extract, leaf), &symbol));
	TRY(stack_iterator_descend(&exporter->call_paths, 0, sample->key.stack, &path));
	return SEND(exporter, DB_SAMPLE, &id, NUMBER(*event),
		    ID_OF(extract->threads.items[comm->thread].host), ID_OF(comm->thread),
		    ID_OF(comm->exec), NUMBER(object_id(extract, leaf)), NUMBER(symbol),
		    NUMBER(leaf->offset), NUMBER(leaf->address), NUMBER(sample->time),
		    NUMBER(sample->cpu), NUMBER(sample->period), NUMBER(path),
		    ID_OF(sample->key.comm), ID_OF(sample->key.context));
}

static struct error *send_counters(struct exporter *exporter)
{
	uint64_t id;

	vector_for_each(counter, &exporter->extract->counters)
		TRY(SEND(exporter, DB_COUNTER, &id, ID_OF(counter->host),
			 TEXT(counter->name->text)));
	vector_for_each(reading, &exporter->extract->readings)
		TRY(SEND(exporter, DB_READING, &id, ID_OF(reading->counter), NUMBER(reading->cpu),
			 NUMBER(reading->interval.from), NUMBER(reading->interval.to),
			 NUMBER(reading->change.value), NUMBER(reading->change.enabled),
			 NUMBER(reading->change.running)));
	return NULL;
}

struct error *db_export(struct export_output *output, db_row_writer *write_row, void *context)
{
	const struct extract *extract = output->extract;
	AUTO(exporter_deinit)
	struct exporter exporter = {
		extract,
		write_row,
		context,
		.symbols = TABLE_OF(struct known_symbol, struct symbol_key),
		.call_paths = { extract, send_call_path, .context = &exporter },
	};

	TRY_ALLOC(exporter.events = calloc(extract->events.count + 1, sizeof(uint64_t)));
	TRY_ALLOC(exporter.symbols_of_functions =
			  calloc(extract->functions.count + 1, sizeof(uint64_t)));
	TRY(send_machines_and_objects(&exporter));
	TRY(send_tasks(&exporter));
	for (size_t i = 0; i < extract->samples.count; i++) {
		TRY(send_sample(&exporter, &extract->samples.items[i]));
		export_report_progress(output, i, extract->samples.count);
	}
	return send_counters(&exporter);
}
