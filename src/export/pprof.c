/*
 * pprof's profile.proto. Its fields may come in any order, so strings, mappings, functions and
 * locations are each written on first use. Every event has two values: samples, and their periods.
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
enum { LINE_FUNCTION = 1 };
enum { FUNCTION_ID = 1, FUNCTION_NAME };

/* Samples that pprof could not tell apart. */
struct bundle_key {
	const struct comm *comm;
	uint32_t stack, event;
};

struct bundle {
	struct bundle_key key;
	uint64_t samples, period;
};

/* A failed allocation anywhere marks @out as failed, which is checked when it is written. */
struct writer {
	struct selection *selection;
	struct gzip *gzip;
	struct buffer out, message, part;
	struct buffer escaped;
	struct map strings, mappings, functions, locations; /* ids, by the address of the thing */
	uint64_t string_count;
	struct table bundles;		      /* of one origin */
	uint64_t first_samples, first_period; /* of the first event */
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
	map_deinit(&writer->locations);
	table_deinit(&writer->bundles);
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
static bool is_new(struct writer *writer, struct map *ids, const void *thing, uint64_t *id)
{
	if ((*id = map_get(ids, (uintptr_t)thing)))
		return false;
	*id = ids->count + 1;
	writer->out.failed |= failed(map_set(ids, (uintptr_t)thing, *id));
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

static uint64_t mapping_id(struct writer *writer, const struct mapping *mapping)
{
	AUTO_BUFFER struct buffer message = {};
	uint64_t id = 0;

	if (!mapping || !is_new(writer, &writer->mappings, mapping, &id))
		return id;

	const struct binary *binary = mapping->binary;
	const struct binary_identity *identity = &binary->identity;

	put_number(&message, MAPPING_ID, id);
	put_number(&message, MAPPING_START, mapping->start);
	put_number(&message, MAPPING_END, mapping->end);
	put_number(&message, MAPPING_OFFSET, mapping->offset);
	put_number(&message, MAPPING_PATH,
		   string_id(writer,
			     identity->kind == BINARY_FILE ? identity->path : binary->name->text));
	if (identity->build_id.size)
		put_number(&message, MAPPING_BUILD_ID,
			   add_string(writer, build_id_format(&identity->build_id).text));
	/* Or pprof would look for names again, in whatever has the path on the reader's machine. */
	put_number(&message, MAPPING_HAS_FUNCTIONS, true);
	put_bytes(&writer->out, PROFILE_MAPPING, &message);
	return id;
}

static uint64_t function_id(struct writer *writer, const struct string *name)
{
	AUTO_BUFFER struct buffer message = {};
	uint64_t id;

	if (!is_new(writer, &writer->functions, name, &id))
		return id;
	put_number(&message, FUNCTION_ID, id);
	put_number(&message, FUNCTION_NAME, string_id(writer, name->text));
	put_bytes(&writer->out, PROFILE_FUNCTION, &message);
	return id;
}

static uint64_t location_id(struct writer *writer, const struct origin *origin,
			    const struct site *site)
{
	const struct frame_key *frame = site->frame;
	uint64_t id;

	if (!is_new(writer, &writer->locations, frame, &id))
		return id;

	AUTO_BUFFER struct buffer message = {}, line = {};

	put_number(&message, LOCATION_ID, id);
	put_number(&message, LOCATION_MAPPING, mapping_id(writer, frame->mapping));
	put_number(&message, LOCATION_ADDRESS, frame->address - (frame->kind == FRAME_RETURN));
	for (; site; site = origin_outer_site(origin, site)) {
		put_number(&line, LINE_FUNCTION, function_id(writer, site->symbol));
		put_bytes(&message, LOCATION_LINE, &line);
	}
	put_bytes(&writer->out, PROFILE_LOCATION, &message);
	return id;
}

static void put_label(struct writer *writer, const char *key, unsigned field, uint64_t value)
{
	put_number(&writer->part, LABEL_KEY, string_id(writer, key));
	put_number(&writer->part, field, value);
	put_bytes(&writer->message, SAMPLE_LABEL, &writer->part);
}

static void put_labels(struct writer *writer, const struct session *session,
		       const struct comm *comm)
{
	put_label(writer, "comm", LABEL_TEXT, string_id(writer, comm->name->text));
	put_label(writer, "pid", LABEL_NUMBER, comm->thread->process->pid);
	put_label(writer, "tid", LABEL_NUMBER, comm->thread->tid);
	if (writer->selection->origins.count > 1) {
		put_label(writer, "host", LABEL_TEXT,
			  string_id(writer, session->recording.hostname));
		put_label(writer, "file", LABEL_TEXT, string_id(writer, session->path ?: ""));
	}
}

static void put_bundle(struct writer *writer, const struct origin *origin,
		       const struct bundle *bundle)
{
	for (uint32_t stack = bundle->key.stack; stack; stack = origin_stack(origin, stack).caller)
		buffer_varint(&writer->part,
			      location_id(writer, origin, origin_leaf(origin, stack)));
	put_bytes(&writer->message, SAMPLE_LOCATIONS, &writer->part);
	for (size_t event = 0; event < writer->selection->events.count; event++) {
		buffer_varint(&writer->part, event == bundle->key.event ? bundle->samples : 0);
		buffer_varint(&writer->part,
			      event == bundle->key.event ? MIN(bundle->period, INT64_MAX) : 0);
	}
	put_bytes(&writer->message, SAMPLE_VALUES, &writer->part);
	put_labels(writer, origin->session, bundle->key.comm);
	put_bytes(&writer->out, PROFILE_SAMPLE, &writer->message);
}

static struct error *add_to_bundle(void *context, const struct selected *selected)
{
	struct writer *writer = context;
	struct bundle_key key = { selected->comm, selected->sample->stack, selected->event };
	uint32_t number;

	TRY(table_intern(&writer->bundles, &key, &number));

	struct bundle *bundle = table_at(&writer->bundles, number);

	bundle->samples++;
	bundle->period = saturating_add(bundle->period, selected->period);
	if (!selected->event) {
		writer->first_samples++;
		writer->first_period = saturating_add(writer->first_period, selected->period);
	}
	return NULL;
}

/* pprof takes the first mapping for the program's, so begin with that of the hottest program. */
static void put_main_mapping(struct writer *writer, const struct origin *origin)
{
	const struct mapping *hottest = NULL;
	uint64_t most = 0;

	for (uint32_t i = 0; i < writer->bundles.count; i++) {
		const struct bundle *bundle = table_at(&writer->bundles, i);
		const struct site *leaf = origin_leaf(origin, bundle->key.stack);
		const struct mapping *mapping = leaf->frame->mapping;

		if (bundle->samples > most && mapping &&
		    mapping->binary->identity.kind == BINARY_FILE &&
		    !strstr(leaf->dso->text, ".so")) {
			hottest = mapping;
			most = bundle->samples;
		}
	}
	mapping_id(writer, hottest);
}

static struct error *write_origin(struct writer *writer, const struct origin *origin)
{
	table_deinit(&writer->bundles);
	TRY(selection_visit(writer->selection, origin, add_to_bundle, writer));
	put_main_mapping(writer, origin);
	for (uint32_t i = 0; i < writer->bundles.count; i++) {
		put_bundle(writer, origin, table_at(&writer->bundles, i));
		if (writer->out.size >= EXPORT_CHUNK_SIZE)
			TRY(gzip_write(writer->gzip, &writer->out, false));
	}
	return NULL;
}

static void put_value_type(struct writer *writer, unsigned field, uint64_t name, const char *unit)
{
	put_number(&writer->message, VALUE_TYPE_NAME, name);
	put_number(&writer->message, VALUE_TYPE_UNIT, string_id(writer, unit));
	put_bytes(&writer->out, field, &writer->message);
}

/* The first event has the names that stores expect of a CPU profile: "samples", and "cpu". */
static void put_event(struct writer *writer, const struct event *event, bool is_first)
{
	bool is_time = is_clock(event->attr.type, event->attr.config);
	const char *unit = is_time ? "nanoseconds" : "count";
	uint64_t name = string_id(writer, is_first && is_time ? "cpu" : event->name);

	put_value_type(writer, PROFILE_SAMPLE_TYPE,
		       add_string(writer, is_first ? "samples"
						   : path_format("%s_samples", event->name).text),
		       "count");
	put_value_type(writer, PROFILE_SAMPLE_TYPE, name, unit);
	if (!is_first)
		return;
	put_value_type(writer, PROFILE_PERIOD_TYPE, name, unit);
	put_number(&writer->out, PROFILE_PERIOD,
		   MIN(writer->first_period / (writer->first_samples ?: 1), INT64_MAX));
	put_number(&writer->out, PROFILE_DEFAULT_SAMPLE_TYPE, name);
}

static void put_summary(struct writer *writer)
{
	const struct query *query = &writer->selection->query;
	const event_choices *events = &writer->selection->events;
	const struct session *first = query->sessions[0];
	struct time_range range = time_range_overlap(
		query->range, sessions_range(query->sessions, query->session_count));

	vector_for_each(choice, events)
		put_event(writer, choice->event, choice == events->items);
	if (!events->count)
		put_value_type(writer, PROFILE_SAMPLE_TYPE, string_id(writer, "samples"), "count");
	put_number(&writer->out, PROFILE_TIME,
		   recording_wall_time(&first->recording, first->history.origin + range.from));
	put_number(&writer->out, PROFILE_DURATION, time_range_length(range));
}

struct error *export_pprof(struct selection *selection, struct output *output)
{
	AUTO(writer_deinit)
	struct writer writer = { .selection = selection,
				 .bundles = TABLE_OF(struct bundle, struct bundle_key) };

	TRY(gzip_new(output, &writer.gzip));
	add_string(&writer, ""); /* the format wants it first */
	vector_for_each(origin, &selection->origins)
		TRY(write_origin(&writer, origin));
	put_summary(&writer);
	return gzip_write(writer.gzip, &writer.out, true);
}
