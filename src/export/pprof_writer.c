#include "export/pprof_writer.h"

#include "base/text.h"
#include "export/formats.h"
#include "unwind/cut.h"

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
static bool is_new(struct pprof_writer *writer, struct map *ids, uint64_t thing, uint64_t *id)
{
	if ((*id = map_get(ids, thing)))
		return false;
	*id = ids->count + 1;
	writer->out.failed |= failed(map_set(ids, thing, *id));
	return true;
}

static uint64_t add_string(struct pprof_writer *writer, const char *text)
{
	text_escape(&writer->escaped, text, TEXT_PLAIN);
	put_bytes(&writer->out, PROFILE_STRING, &writer->escaped);
	return writer->string_count++;
}

/* For a text that stays where it is until the export ends. */
static uint64_t string_id(struct pprof_writer *writer, const char *text)
{
	uint64_t id = map_get(&writer->strings, (uintptr_t)text);

	if (!id && *text) {
		id = add_string(writer, text);
		writer->out.failed |= failed(map_set(&writer->strings, (uintptr_t)text, id));
	}
	return id;
}

static uint64_t mapping_id(struct pprof_writer *writer, uint32_t position)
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

static uint64_t function_id(struct pprof_writer *writer, const char *name_text,
			    const char *path_text)
{
	AUTO_BUFFER struct buffer message = {};
	uint64_t name = string_id(writer, name_text), path = string_id(writer, path_text), id;

	if (!is_new(writer, &writer->functions, pair_key(name, path), &id))
		return id;
	put_number(&message, FUNCTION_ID, id);
	put_number(&message, FUNCTION_NAME, name);
	put_number(&message, FUNCTION_FILE, path);
	put_bytes(&writer->out, PROFILE_FUNCTION, &message);
	return id;
}

/* Gives the location its id, and begins its message unless it has been written before. */
static bool begin_location(struct pprof_writer *writer, size_t position, uint64_t *id)
{
	*id = position + 1;
	if (writer->has_location[position])
		return false;
	writer->has_location[position] = true;
	put_number(&writer->message, LOCATION_ID, *id);
	return true;
}

static uint64_t location_id(struct pprof_writer *writer, uint32_t position)
{
	const struct extract_location *location = &writer->extract->locations.items[position];
	const struct extract_function *functions =
		&writer->extract->functions.items[location->first_function];
	uint64_t id;

	if (!begin_location(writer, position, &id))
		return id;
	/*
	 * Each function of a script is a mapping in the extract, but nothing of the kind to pprof.
	 */
	if (!location->is_script) {
		put_number(&writer->message, LOCATION_MAPPING,
			   mapping_id(writer, location->mapping));
		put_number(&writer->message, LOCATION_ADDRESS,
			   location->address - location->is_return);
	}
	for (uint32_t i = location->function_count; i--;) {
		put_number(&writer->part, LINE_FUNCTION,
			   function_id(writer, functions[i].name->text,
				       string_text(functions[i].path)));
		put_number(&writer->part, LINE_NUMBER, functions[i].line);
		put_bytes(&writer->message, LOCATION_LINE, &writer->part);
	}
	put_bytes(&writer->out, PROFILE_LOCATION, &writer->message);
	return id;
}

static uint64_t id_of_cut(struct pprof_writer *writer)
{
	uint64_t id;

	if (!begin_location(writer, writer->extract->locations.count, &id))
		return id;
	put_number(&writer->part, LINE_FUNCTION, function_id(writer, BROKEN_STACK_NAME, ""));
	put_bytes(&writer->message, LOCATION_LINE, &writer->part);
	put_bytes(&writer->out, PROFILE_LOCATION, &writer->message);
	return id;
}

struct error *pprof_writer_init(struct pprof_writer *writer, const struct extract *extract,
				struct destination *destination)
{
	*writer = (struct pprof_writer){ extract, .max_depth = SIZE_MAX };
	/* The format wants the empty string first. */
	add_string(writer, "");
	TRY_ALLOC(writer->has_location = calloc(extract->locations.count + 1, sizeof(bool)));
	return gzip_new(destination, &writer->gzip);
}

void pprof_writer_deinit(struct pprof_writer *writer)
{
	gzip_free(writer->gzip);
	buffer_deinit(&writer->out);
	buffer_deinit(&writer->message);
	buffer_deinit(&writer->part);
	buffer_deinit(&writer->sample);
	buffer_deinit(&writer->numbers);
	buffer_deinit(&writer->escaped);
	map_deinit(&writer->strings);
	map_deinit(&writer->mappings);
	map_deinit(&writer->functions);
	free(writer->has_location);
}

void pprof_put_main_mapping(struct pprof_writer *writer)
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

static uint64_t put_value_type(struct pprof_writer *writer, unsigned field, const char *name,
			       const char *unit)
{
	uint64_t id = add_string(writer, name);

	put_number(&writer->message, VALUE_TYPE_NAME, id);
	put_number(&writer->message, VALUE_TYPE_UNIT, string_id(writer, unit));
	put_bytes(&writer->out, field, &writer->message);
	return id;
}

void pprof_put_type(struct pprof_writer *writer, const char *name, const char *unit)
{
	put_value_type(writer, PROFILE_SAMPLE_TYPE, name, unit);
}

void pprof_put_period(struct pprof_writer *writer, const char *name, const char *unit,
		      uint64_t period)
{
	uint64_t id = put_value_type(writer, PROFILE_PERIOD_TYPE, name, unit);

	put_number(&writer->out, PROFILE_PERIOD, MIN(period, INT64_MAX));
	put_number(&writer->out, PROFILE_DEFAULT_SAMPLE_TYPE, id);
}

static void add_label(struct pprof_writer *writer, const char *key, unsigned field, uint64_t value)
{
	put_number(&writer->part, LABEL_KEY, string_id(writer, key));
	put_number(&writer->part, field, value);
	put_bytes(&writer->sample, SAMPLE_LABEL, &writer->part);
}

void pprof_add_label(struct pprof_writer *writer, const char *key, const char *text)
{
	if (*text)
		add_label(writer, key, LABEL_TEXT, string_id(writer, text));
}

void pprof_add_number_label(struct pprof_writer *writer, const char *key, int64_t number)
{
	add_label(writer, key, LABEL_NUMBER, (uint64_t)number);
}

struct error *pprof_put_sample(struct pprof_writer *writer, uint32_t stack, const uint64_t *values,
			       size_t count)
{
	const struct extract_stack *stacks = writer->extract->stacks.items;

	for (size_t depth = 1; stack != EMPTY_STACK; stack = stacks[stack].caller, depth++) {
		if (depth == writer->max_depth && stacks[stack].caller != EMPTY_STACK) {
			buffer_varint(&writer->numbers, id_of_cut(writer));
			break;
		}
		buffer_varint(&writer->numbers, location_id(writer, stacks[stack].location));
	}
	put_bytes(&writer->sample, SAMPLE_LOCATIONS, &writer->numbers);
	for (size_t i = 0; i < count; i++)
		buffer_varint(&writer->numbers, MIN(values[i], INT64_MAX));
	put_bytes(&writer->sample, SAMPLE_VALUES, &writer->numbers);
	put_bytes(&writer->out, PROFILE_SAMPLE, &writer->sample);
	if (writer->out.size < EXPORT_CHUNK_SIZE)
		return NULL;
	writer->written += writer->out.size;
	return gzip_write(writer->gzip, &writer->out, false);
}

struct error *pprof_finish(struct pprof_writer *writer, uint64_t wall_time, uint64_t duration)
{
	put_number(&writer->out, PROFILE_TIME, wall_time);
	put_number(&writer->out, PROFILE_DURATION, duration);
	return gzip_write(writer->gzip, &writer->out, true);
}
