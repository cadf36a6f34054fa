#include "perfdata/header.h"

#include <ctype.h>
#include <endian.h>
#include <inttypes.h>

#include "perfdata/trailer.h"

#define OLDEST_HEADER_SIZE offsetof(struct file_header, features)
#define MAX_ATTR_SIZE 4096

static bool looks_like_text(const uint8_t *bytes, size_t size)
{
	for (size_t i = 0; i < size; i++)
		if ((bytes[i] < ' ' && !isspace(bytes[i])) || bytes[i] > '~')
			return false;
	return true;
}

static struct error *foreign_file_error(const char *name, const uint8_t *bytes, size_t size)
{
	static const struct {
		const char *magic, *kind, *remedy;
	} kinds[] = {
		{ "\177ELF", "an ELF binary", "" },
		{ "\037\213", "a gzip file", "; if it holds one, unpack it first" },
		{ "\050\265\057\375", "a zstd file", "; if it holds one, unpack it first" },
		{ "\3757zXZ", "an xz file", "; if it holds one, unpack it first" },
		{ "BZh", "a bzip2 file", "; if it holds one, unpack it first" },
		{ "PK\003\004", "a zip archive", "; if it holds one, unpack it first" },
		{ "SQLite format 3", "an SQLite database", "" },
		{ "\027\010Dtracing", "a trace-cmd recording", "" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
		if (size >= strlen(kinds[i].magic) &&
		    !memcmp(bytes, kinds[i].magic, strlen(kinds[i].magic)))
			return error_new("%s is %s, not a perf.data file%s", name, kinds[i].kind,
					 kinds[i].remedy);
	if (looks_like_text(bytes, size))
		return error_new("%s is text, not a perf.data file", name);
	return error_new("%s is not a perf.data file", name);
}

static struct error *unreadable(const struct input *input, const char *part,
				struct file_section where)
{
	if (section_end(where) > input->size && where.size <= MAX_LOADED_SECTION)
		return error_new("%s is cut off at offset %" PRIu64 ", before the end of its %s",
				 input->name, input->size, part);
	return error_new("%s is damaged at offset %" PRIu64 ", in its %s", input->name,
			 where.offset, part);
}

/* Reads the magic and the size, which both modes begin with, and finds the byte order. */
static struct error *read_start(struct input *input, uint8_t start[PIPE_HEADER_SIZE], bool *swap)
{
	const uint64_t native = FILE_MAGIC, swapped = bswap_64(FILE_MAGIC);
	size_t size = input_read_fully(input, start, PIPE_HEADER_SIZE);
	size_t compared = MIN(size, MAGIC_SIZE);

	if (input->failure)
		return error_system(input->failure, "cannot read %s", input->name);
	if (!size)
		return error_new("%s is empty", input->name);

	bool is_old = !memcmp(start, OLD_FILE_MAGIC, compared);

	*swap = !memcmp(start, &swapped, compared);
	if (!is_old && !*swap && memcmp(start, &native, compared) != 0)
		return foreign_file_error(input->name, start, size);
	if (size < PIPE_HEADER_SIZE)
		return error_new("%s is cut off at offset %zu, before the end of its header",
				 input->name, size);
	if (is_old) {
		struct cursor header_size =
			cursor_over(start + MAGIC_SIZE, sizeof(uint64_t), false);

		*swap = cursor_u64(&header_size) > UINT32_MAX;
	}
	return NULL;
}

static struct file_section parse_section(struct cursor *bytes)
{
	uint64_t offset = cursor_u64(bytes);

	return (struct file_section){ offset, cursor_u64(bytes) };
}

/* The cursor is overrun from the start if the file does not hold the whole section. */
static struct error *load(const struct input *input, struct file_section section, bool swap,
			  struct buffer *buffer, struct cursor *bytes)
{
	TRY(input_load(input, section, buffer));
	*bytes = cursor_over(buffer->data, buffer->size, swap);
	if (buffer->size != section.size)
		cursor_fail(bytes);
	return NULL;
}

/*
 * The bitmap is made of the writer's longs, whose size is not recorded. That matters only in a
 * big-endian file, where bits that every file has tell which half of a word comes first.
 */
static void order_feature_words(struct file_header *header, bool swap)
{
	uint32_t low = header->features[0], high = header->features[0] >> 32;
	uint32_t usual = 1 << FEATURE_HOSTNAME;

	if (swap == (BYTE_ORDER == BIG_ENDIAN) || (low & usual) || (low && !(high & usual)))
		return;
	for (size_t i = 0; i < FEATURE_WORDS; i++)
		header->features[i] = header->features[i] << 32 | header->features[i] >> 32;
}

static struct error *read_file_header(const struct input *input, uint64_t size, bool swap,
				      struct file_header *header)
{
	AUTO_BUFFER struct buffer buffer = {};
	struct file_section where = { 0, MIN(size, sizeof(*header)) };
	struct cursor bytes;

	TRY(load(input, where, swap, &buffer, &bytes));
	header->magic = cursor_u64(&bytes);
	header->size = cursor_u64(&bytes);
	header->attr_size = cursor_u64(&bytes);
	header->attrs = parse_section(&bytes);
	header->data = parse_section(&bytes);
	header->event_types = parse_section(&bytes);
	for (size_t i = 0; i < FEATURE_WORDS; i++)
		header->features[i] = size > OLDEST_HEADER_SIZE ? cursor_u64(&bytes) : 0;
	order_feature_words(header, swap);
	if (bytes.overrun || header->attr_size > MAX_ATTR_SIZE ||
	    header->attr_size < PERF_ATTR_SIZE_VER0 + sizeof(struct file_section) ||
	    header->attrs.size < header->attr_size || header->data.offset < where.size)
		return unreadable(input, "header", where);
	if (header->attrs.size / header->attr_size > MAX_EVENTS)
		return error_new("%s is damaged, or has more than %d events, which is the limit",
				 input->name, MAX_EVENTS);
	return NULL;
}

static struct error *read_attrs(const struct input *input, const struct file_header *header,
				struct description *description)
{
	AUTO_BUFFER struct buffer table = {}, id_buffer = {};
	uint64_t id_bytes = 0;
	struct cursor attrs, ids;

	TRY(load(input, header->attrs, description->decoder.swap, &table, &attrs));
	if (attrs.overrun)
		return unreadable(input, "events", header->attrs);
	while (attrs.left >= header->attr_size) {
		struct perf_event_attr attr =
			parse_attr(&attrs, header->attr_size - sizeof(struct file_section));
		struct file_section section = parse_section(&attrs);

		id_bytes = saturating_add(id_bytes, section.size);
		if (id_bytes > MAX_IDS * sizeof(uint64_t))
			return unreadable(input, "events", header->attrs);
		TRY(load(input, section, attrs.swap, &id_buffer, &ids));
		TRY(describe_event(description, &attr, &ids));
		if (ids.overrun)
			return unreadable(input, "event ids", section);
	}
	return NULL;
}

static struct error *note_bad_section(const struct input *input, struct description *description,
				      struct file_section section)
{
	bool is_cut = section_end(section) > input->size && section.size <= MAX_LOADED_SECTION;

	return description_note(description, NOTE_DAMAGED_SECTION,
				"is %s at offset %" PRIu64 ", in the sections that describe the "
				"recording; no samples are missing, but names may be",
				is_cut ? "cut off" : "damaged",
				is_cut ? input->size : section.offset);
}

static struct error *read_event_types(const struct input *input, struct file_section section,
				      struct description *description)
{
	AUTO_BUFFER struct buffer buffer = {};
	struct cursor bytes;

	section.size = MIN(section.size, MAX_EVENTS * (sizeof(uint64_t) + EVENT_TYPE_NAME_SIZE));
	TRY(load(input, section, description->decoder.swap, &buffer, &bytes));
	return describe_event_types(description, &bytes);
}

static struct error *read_feature(const struct input *input, unsigned feature,
				  struct file_section section, struct description *description)
{
	AUTO_BUFFER struct buffer buffer = {};

	if (feature_is_parsed(feature))
		TRY(input_load(input, section, &buffer));

	/* The whole entries of a list that is cut are still of use. */
	struct cursor bytes = cursor_over(buffer.data, buffer.size, description->decoder.swap);
	bool is_missing = section.size && (section_end(section) > input->size ||
					   (feature_is_parsed(feature) && !buffer.size));

	if (!is_missing || feature != FEATURE_TRACING_DATA)
		TRY(describe_feature(description, feature, &bytes));
	return is_missing || bytes.overrun ? note_bad_section(input, description, section) : NULL;
}

static size_t count_features(const struct file_header *header)
{
	size_t count = 0;

	for (size_t i = 0; i < FEATURE_WORDS; i++)
		count += __builtin_popcountll(header->features[i]);
	return count;
}

static struct error *read_features(const struct input *input, const struct file_header *header,
				   struct description *description)
{
	AUTO_BUFFER struct buffer buffer = {};
	struct file_section where = { section_end(header->data),
				      count_features(header) * sizeof(struct file_section) };
	uint64_t end = section_end(where);
	struct cursor table;

	TRY(load(input, where, description->decoder.swap, &buffer, &table));
	if (table.overrun)
		return note_bad_section(input, description, where);
	for (unsigned feature = 0; feature < FEATURE_BITS; feature++) {
		if (!has_feature(header, feature))
			continue;

		struct file_section section = parse_section(&table);

		TRY(read_feature(input, feature, section, description));
		end = MAX(end, section_end(section));
	}

	bool is_promised = !header->event_types.size && header->event_types.offset == end;

	return trailer_read(input, end, is_promised, description);
}

static struct error *read_sections(struct input *input, uint64_t header_size,
				   struct description *description, struct data_extent *data)
{
	struct file_header header;

	TRY(read_file_header(input, header_size, description->decoder.swap, &header));
	TRY(read_attrs(input, &header, description));
	if (header.data.offset > input->size)
		return unreadable(input, "events",
				  (struct file_section){ .offset = header.data.offset });
	TRY(read_event_types(input, header.event_types, description));
	input->offset = header.data.offset;

	/* perf leaves the size 0 until it ends, and ptop the feature bitmap. */
	bool is_unfinished =
		!header.data.size || (header.magic == FILE_MAGIC && !count_features(&header));

	data->end =
		header.data.size ? MIN(section_end(header.data), END_OF_INPUT - 1) : END_OF_INPUT;
	if (is_unfinished)
		return description_note(description, NOTE_UNFINISHED,
					"is unfinished: its recorder was killed or is still "
					"running. It is read up to offset %" PRIu64,
					MIN(data->end, input->size));
	return data->end > input->size ? NULL : read_features(input, &header, description);
}

struct error *header_read(struct input *input, struct description *description,
			  struct data_extent *data)
{
	uint8_t start[PIPE_HEADER_SIZE];

	TRY(read_start(input, start, &description->decoder.swap));
	description->recording->other_byte_order = description->decoder.swap;

	struct cursor size_field =
		cursor_over(start + MAGIC_SIZE, sizeof(uint64_t), description->decoder.swap);
	uint64_t header_size = cursor_u64(&size_field);

	*data = (struct data_extent){ header_size == PIPE_HEADER_SIZE, END_OF_INPUT };
	if (data->is_pipe_mode)
		return NULL;
	/* What describes the records comes after them. */
	if (!input->is_file)
		TRY(input_spool(input, start, sizeof(start)));
	return read_sections(input, header_size, description, data);
}
