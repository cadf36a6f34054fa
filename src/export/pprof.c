/*
 * pprof's profile.proto. Its fields may come in any order, so strings, mappings and functions
 * are each written on first use. Every event has two values: samples, and their periods.
 */
#include "base/text.h"
#include "export/formats.h"
#include "export/gzip.h"

enum { WIRE_VARINT = 0, WIRE_BYTES = 2 };
enum {
	PROFILE_SAMPLE_TYPE = 1,
	PROFILE_SAMPLE,
	PROFILE_MAPPING,
	PROFILE_LOCATION,
	PROFILE_FUNCTION,
	PROFILE_STRING,
	PROFILE_TIME = 9,
	PROFILE_DURATION,
	PROFILE_PERIOD_TYPE,
	PROFILE_PERIOD,
	PROFILE_DEFAULT_SAMPLE_TYPE = 14,
};
enum { VALUE_TYPE_NAME = 1, VALUE_TYPE_UNIT };
enum { SAMPLE_LOCATIONS = 1, SAMPLE_VALUES, SAMPLE_LABEL };
enum { LABEL_KEY = 1, LABEL_TEXT, LABEL_NUMBER };
enum {
	MAPPING_ID = 1,
	MAPPING_START,
	MAPPING_END,
	MAPPING_OFFSET,
	MAPPING_PATH,
	MAPPING_BUILD_ID,
	MAPPING_HAS_FUNCTIONS,
};
enum { LOCATION_ID = 1, LOCATION_MAPPING, LOCATION_ADDRESS, LOCATION_LINE };
enum { LINE_FUNCTION = 1, LINE_NUMBER };
enum { FUNCTION_ID = 1, FUNCTION_NAME, FUNCTION_FILE = 4 };

/* A failed allocation anywhere marks @out as failed, which is checked when it is written. */
struct writer {
	const struct extract *extract;
	bool with_cmdlines;
	struct gzip *gzip;
	struct buffer out, message, part;
	struct buffer escaped;
	struct map strings, mappings, functions; /* their ids */
	uint64_t string_count;
};

static void writer_deinit(struct writer *writer)
{
	gzip_free(writer->gzip);
	buffer_deinit(&writer->out);
	buffer_deinit(&writer->message);
	buffer_deinit(&writer->part);
	buffer_deinit(&writer->escaped);
	map_deinit(&writer->strings);
	map_deinit(&writer->mappings);
	map_deinit(&writer->functions);
}

static void put_number(struct buffer *out, unsigned field, uint64_t value)
{
	buffer_varint(out, field << 3 | WIRE_VARINT);
	buffer_varint(out, value);
}

/* Empties @bytes. */
static void put_bytes(struct buffer *out, unsigned field, struct buffer *bytes)
{
	buffer_varint(out, field << 3 | WIRE_BYTES);
	buffer_varint(out, bytes->size);
	buffer_add(out, bytes->data, bytes->size);
	out->failed |= bytes->failed;
	bytes->size = 0;
}

/* Gives @thing the next id of its map, and tells whether it had none. */
static bool is_new(struct writer *writer, struct map *ids, uint64_t thing, uint64_t *id)
{
	if ((*id = map_get(ids, thing)))
		return false;
	*id = ids->count + 1;
	writer->out.failed |= failed(map_set(ids, thing, *id));
	return true;
}

static uint64_t add_string(struct writer *writer, const char *text)
{
	text_escape(&writer->escaped, text, TEXT_PLAIN);
	put_bytes(&writer->out, PROFILE_STRING, &writer->escaped);
	return writer->string_count++;
}

/* For a text that stays where it is until the export ends. */
static uint64_t string_id(struct writer *writer, const char *text)
{
	uint64_t id = map_get(&writer->strings, (uintptr_t)text);

	if (!id && *text) {
		id = add_string(writer, text);
		writer->out.failed |= failed(map_set(&writer->strings, (uintptr_t)text, id));
	}
	return id;
}

static uint64_t mapping_id(struct writer *writer, uint32_t position)
{
	if (position == NO_POSITION)
		return 0;

	AUTO_BUFFER struct buffer message = {};
	const struct extract_mapping *mapping = &writer->extract->mappings.items[position];
	const struct extract_object *object = &writer->extract->objects.items[mapping->object];
	uint64_t id;

	if (!is_new(writer, &writer->mappings, position, &id))
		return id;
	put_number(&message, MAPPING_ID, id);
	put_number(&message, MAPPING_START, mapping->start);
	put_number(&message, MAPPING_END, mapping->end);
	put_number(&message, MAPPING_OFFSET, mapping->offset);
	put_number(&message, MAPPING_PATH,
		   string_id(writer, object->is_file ? object->path->text : object->name->text));
	if (object->build_id.size)
		put_number(&message, MAPPING_BUILD_ID,
			   add_string(writer, build_id_format(&object->build_id).text));
	/* Or pprof would look for names again, in whatever has the path on the reader's machine. */
	put_number(&message, MAPPING_HAS_FUNCTIONS, true);
	put_bytes(&writer->out, PROFILE_MAPPING, &message);
	return id;
}

static uint64_t function_id(struct writer *writer, const struct extract_function *function)
{
	AUTO_BUFFER struct buffer message = {};
	uint64_t name = string_id(writer, function->name->text),
		 path = string_id(writer, string_text(function->path)), id;

	if (!is_new(writer, &writer->functions, pair_key(name, path), &id))
		return id;
	put_number(&message, FUNCTION_ID, id);
	put_number(&message, FUNCTION_NAME, name);
	put_number(&message, FUNCTION_FILE, path);
	put_bytes(&writer->out, PROFILE_FUNCTION, &message);
	return id;
}

/* Its id is its position + 1. */
static void put_location(struct writer *writer, uint32_t position)
{
	const struct extract_location *location = &writer->extract->locations.items[position];
	const struct extract_function *functions =
		&writer->extract->functions.items[location->first_function];

	put_number(&writer->message, LOCATION_ID, position + 1);
	/* Each function of a script is a mapping in the extract, and nothing of the kind to pprof.
	 */
	if (!location->is_script) {
		put_number(&writer->message, LOCATION_MAPPING,
			   mapping_id(writer, location->mapping));
		put_number(&writer->message, LOCATION_ADDRESS,
			   location->address - location->is_return);
	}
	for (uint32_t i = location->function_count; i--;) {
		put_number(&writer->part, LINE_FUNCTION, function_id(writer, &functions[i]));
		put_number(&writer->part, LINE_NUMBER, functions[i].line);
		put_bytes(&writer->message, LOCATION_LINE, &writer->part);
	}
	put_bytes(&writer->out, PROFILE_LOCATION, &writer->message);
}

static void put_label(struct writer *writer, const char *key, unsigned field, uint64_t value)
{
	put_number(&writer->part, LABEL_KEY, string_id(writer, key));
	put_number(&writer->part, field, value);
	put_bytes(&writer->message, SAMPLE_LABEL, &writer->part);
}

static void put_labels(struct writer *writer, const struct extract_comm *comm)
{
	const struct extract_thread *thread = &writer->extract->threads.items[comm->thread];
	const struct extract_host *host = &writer->extract->hosts.items[thread->host];

	put_label(writer, "comm", LABEL_TEXT, string_id(writer, comm->name->text));
	put_label(writer, "pid", LABEL_NUMBER, thread->pid);
	put_label(writer, "tid", LABEL_NUMBER, thread->tid);
	if (writer->extract->hosts.count > 1) {
		put_label(writer, "host", LABEL_TEXT, string_id(writer, host->hostname->text));
		put_label(writer, "file", LABEL_TEXT, string_id(writer, host->source->text));
	}
}

static void put_known(struct writer *writer, const char *key, const struct string *text)
{
	if (text->length)
		put_label(writer, key, LABEL_TEXT, string_id(writer, text->text));
}

static void put_context(struct writer *writer, const struct extract_context *context)
{
	put_known(writer, "cgroup", context->cgroup);
	put_known(writer, "container", context->container);
	put_known(writer, "user", context->user);
	put_known(writer, "wait", context->wait);
	put_known(writer, "waker", context->waker);
	if (context->wait->length)
		put_known(writer, "state", context->state);
	if (writer->with_cmdlines)
		put_known(writer, "cmdline", context->cmdline);
}

static void put_total(struct writer *writer, const struct extract_total *total)
{
	const struct extract *extract = writer->extract;

	for (uint32_t stack = total->key.stack; stack != EMPTY_STACK;
	     stack = extract->stacks.items[stack].caller)
		buffer_varint(&writer->part, extract->stacks.items[stack].location + 1);
	put_bytes(&writer->message, SAMPLE_LOCATIONS, &writer->part);
	for (size_t event = 0; event < extract->events.count; event++) {
		buffer_varint(&writer->part, event == total->key.event ? total->samples : 0);
		buffer_varint(&writer->part,
			      event == total->key.event ? MIN(total->period, INT64_MAX) : 0);
	}
	put_bytes(&writer->message, SAMPLE_VALUES, &writer->part);
	put_labels(writer, &extract->comms.items[total->key.comm]);
	put_context(writer, &extract->contexts.items[total->key.context]);
	put_bytes(&writer->out, PROFILE_SAMPLE, &writer->message);
}

/* pprof takes the first mapping for the program's, so begin with that of the hottest program. */
static void put_main_mapping(struct writer *writer)
{
	const struct extract *extract = writer->extract;
	uint32_t hottest = NO_POSITION;
	uint64_t most = 0;

	vector_for_each(total, &extract->totals) {
		uint32_t mapping = extract_leaf(extract, total->key.stack)->mapping;

		if (total->samples <= most || mapping == NO_POSITION)
			continue;

		const struct extract_object *object =
			&extract->objects.items[extract->mappings.items[mapping].object];

		if (object->is_file && !strstr(object->name->text, ".so")) {
			hottest = mapping;
			most = total->samples;
		}
	}
	mapping_id(writer, hottest);
}

static uint64_t mean_period_of_first_event(const struct extract *extract)
{
	uint64_t samples = 0, period = 0;

	vector_for_each(total, &extract->totals) {
		if (!total->key.event) {
			samples += total->samples;
			period = saturating_add(period, total->period);
		}
	}
	return period / (samples ?: 1);
}

static void put_value_type(struct writer *writer, unsigned field, uint64_t name, const char *unit)
{
	put_number(&writer->message, VALUE_TYPE_NAME, name);
	put_number(&writer->message, VALUE_TYPE_UNIT, string_id(writer, unit));
	put_bytes(&writer->out, field, &writer->message);
}

/* The first event has the names that stores expect of a CPU profile: "samples", and "cpu". */
static void put_event(struct writer *writer, const struct extract_event *event, bool is_first)
{
	bool is_time = unit_is_time(event->unit);
	const char *unit = is_time ? "nanoseconds" : "count";
	uint64_t name = string_id(writer, is_first && event->unit == UNIT_CPU_NANOSECONDS
						  ? "cpu"
						  : event->name->text);

	put_value_type(
		writer, PROFILE_SAMPLE_TYPE,
		add_string(writer, is_first ? "samples"
					    : path_format("%s_samples", event->name->text).text),
		"count");
	put_value_type(writer, PROFILE_SAMPLE_TYPE, name, unit);
	if (!is_first)
		return;
	put_value_type(writer, PROFILE_PERIOD_TYPE, name, unit);
	put_number(&writer->out, PROFILE_PERIOD,
		   MIN(mean_period_of_first_event(writer->extract), INT64_MAX));
	put_number(&writer->out, PROFILE_DEFAULT_SAMPLE_TYPE, name);
}

static void put_summary(struct writer *writer)
{
	const struct extract *extract = writer->extract;

	vector_for_each(event, &extract->events)
		put_event(writer, event, event == extract->events.items);
	if (!extract->events.count)
		put_value_type(writer, PROFILE_SAMPLE_TYPE, string_id(writer, "samples"), "count");
	put_number(&writer->out, PROFILE_TIME, extract->wall_time);
	put_number(&writer->out, PROFILE_DURATION, extract->duration);
}

static struct error *write_if_full(struct writer *writer)
{
	return writer->out.size >= EXPORT_CHUNK_SIZE ? gzip_write(writer->gzip, &writer->out, false)
						     : NULL;
}

struct error *export_pprof(struct export_job *job)
{
	const struct extract *extract = job->extract;
	AUTO(writer_deinit) struct writer writer = { extract, .with_cmdlines = job->with_cmdlines };

	TRY(gzip_new(&job->sink, &writer.gzip));
	add_string(&writer, ""); /* the format wants it first */
	put_main_mapping(&writer);
	for (uint32_t i = 0; i < extract->locations.count; i++) {
		put_location(&writer, i);
		TRY(write_if_full(&writer));
	}
	for (size_t i = 0; i < extract->totals.count; i++) {
		put_total(&writer, &extract->totals.items[i]);
		TRY(write_if_full(&writer));
		export_report_progress(job, i, extract->totals.count);
	}
	put_summary(&writer);
	return gzip_write(writer.gzip, &writer.out, true);
}
