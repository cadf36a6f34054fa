/* Events: their attributes, ids and names. */
#include "perfdata/description.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/cpu_set.h"
#include "record/event_names.h"

#define EVENT_NAME_SIZE 512

void description_deinit(struct description *description)
{
	decoder_deinit(&description->decoder);
	map_deinit(&description->cpu_by_id);
}

struct error *description_note(struct description *description, enum note_kind kind,
			       const char *format, ...)
{
	char text[256];
	va_list arguments;

	if (description->noted & 1u << kind)
		return NULL;
	description->noted |= 1u << kind;
	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	return text_vector_note(description->notes, "%s %s", description->name, text);
}

static uint8_t reverse_bits(uint8_t byte)
{
	uint8_t reversed = 0;

	for (unsigned bit = 0; bit < 8; bit++)
		reversed |= (byte >> bit & 1) << (7 - bit);
	return reversed;
}

/* A compiler for the other byte order hands out bit-fields from the other end of each byte. */
static void parse_flags(struct cursor *bytes, struct perf_event_attr *attr)
{
	uint8_t *flags = (uint8_t *)attr + offsetof(struct perf_event_attr, read_format) +
			 sizeof(attr->read_format);

	cursor_copy(bytes, flags, sizeof(uint64_t));
	if (!bytes->swap)
		return;
	for (size_t i = 0; i < sizeof(uint64_t); i++)
		flags[i] = reverse_bits(flags[i]);
	attr->precise_ip = (attr->precise_ip & 1) << 1 | attr->precise_ip >> 1;
}

struct perf_event_attr parse_attr(struct cursor *bytes, uint64_t size)
{
	/* The fields that an older attribute lacks lie past the end, and so read as 0. */
	struct cursor fields = cursor_split(bytes, size);
	struct perf_event_attr attr = { .size = sizeof(attr) };

	if (size < PERF_ATTR_SIZE_VER0)
		cursor_fail(bytes);
	attr.type = cursor_u32(&fields);
	cursor_u32(&fields);
	attr.config = cursor_u64(&fields);
	attr.sample_period = cursor_u64(&fields);
	attr.sample_type = cursor_u64(&fields);
	attr.read_format = cursor_u64(&fields);
	parse_flags(&fields, &attr);
	attr.wakeup_events = cursor_u32(&fields);
	attr.bp_type = cursor_u32(&fields);
	attr.config1 = cursor_u64(&fields);
	attr.config2 = cursor_u64(&fields);
	attr.branch_sample_type = cursor_u64(&fields);
	attr.sample_regs_user = cursor_u64(&fields);
	attr.sample_stack_user = cursor_u32(&fields);
	attr.clockid = (int32_t)cursor_u32(&fields);
	attr.sample_regs_intr = cursor_u64(&fields);
	attr.aux_watermark = cursor_u32(&fields);
	attr.sample_max_stack = cursor_u16(&fields);
	return attr;
}

struct error *describe_event(struct description *description, const struct perf_event_attr *attr,
			     struct cursor *ids)
{
	struct decoder *decoder = &description->decoder;
	size_t event = description->recording->events.count;

	if (event == MAX_EVENTS ||
	    decoder->layout_by_id.count + ids->left / sizeof(uint64_t) > MAX_IDS) {
		cursor_fail(ids);
		return NULL;
	}
	TRY(recording_add_event(description->recording, attr, NULL));
	TRY(decoder_add_layout(decoder, attr, event));
	while (ids->left >= sizeof(uint64_t))
		TRY(decoder_add_id(decoder, cursor_u64(ids), decoder->layouts.count - 1));
	return NULL;
}

struct error *describe_attr_record(struct description *description, struct cursor *bytes)
{
	struct cursor start = *bytes;

	cursor_u32(&start);

	struct perf_event_attr attr = parse_attr(bytes, cursor_u32(&start) ?: PERF_ATTR_SIZE_VER0);

	return bytes->overrun ? NULL : describe_event(description, &attr, bytes);
}

bool event_is_unnamed(const struct event *event)
{
	return !strcmp(event->name, event_name_of(&event->attr).text);
}

static struct event *event_of_id(const struct description *description, uint64_t id)
{
	const struct record_layout *layout = decoder_layout_of_id(&description->decoder, id);

	return layout ? &description->recording->events.items[layout->event] : NULL;
}

static struct error *name_event(struct event *event, const char *name)
{
	return event && *name ? event_rename(event, name) : NULL;
}

/* The old table has no types, so it says nothing where two events have the same config. */
static struct event *only_event_with(const struct recording *recording, uint64_t config)
{
	struct event *found = NULL;

	vector_for_each(event, &recording->events) {
		if (event->attr.config != config)
			continue;
		if (found)
			return NULL;
		found = event;
	}
	return found;
}

struct error *describe_event_types(struct description *description, struct cursor *bytes)
{
	for (size_t i = 0; i < MAX_EVENTS && bytes->left > sizeof(uint64_t); i++) {
		struct event *event = only_event_with(description->recording, cursor_u64(bytes));
		char name[EVENT_TYPE_NAME_SIZE + 1];

		parse_text_field(bytes, MIN(bytes->left, EVENT_TYPE_NAME_SIZE), name, sizeof(name));
		if (event && event_is_unnamed(event))
			TRY(name_event(event, name));
	}
	return NULL;
}

struct error *describe_event_update(struct description *description, struct cursor *bytes)
{
	char name[EVENT_NAME_SIZE];

	if (cursor_u64(bytes) != EVENT_UPDATE_NAME)
		return NULL;

	struct event *event = event_of_id(description, cursor_u64(bytes));

	parse_text_field(bytes, bytes->left, name, sizeof(name));
	return name_event(event, name);
}

struct error *describe_event_names(struct description *description, struct cursor *bytes)
{
	const struct recording *recording = description->recording;
	uint32_t count = cursor_u32(bytes), attr_size = cursor_u32(bytes);

	for (uint32_t i = 0; i < count; i++) {
		char name[EVENT_NAME_SIZE];

		cursor_take(bytes, attr_size);

		uint64_t id_count = cursor_u32(bytes);

		parse_text_field(bytes, cursor_u32(bytes), name, sizeof(name));

		struct cursor ids = cursor_split(bytes, id_count * sizeof(uint64_t));
		struct event *event = ids.left ? event_of_id(description, cursor_u64(&ids)) : NULL;

		if (bytes->overrun)
			break;
		if (!event && count == recording->events.count)
			event = &recording->events.items[i];
		TRY(name_event(event, name));
	}
	return NULL;
}

struct error *describe_id_index(struct description *description, struct cursor *bytes)
{
	for (uint64_t left = cursor_u64(bytes); left && !bytes->overrun; left--) {
		uint64_t id = cursor_u64(bytes);

		cursor_u64(bytes); /* its ring */

		uint64_t cpu = cursor_u64(bytes);

		cursor_u64(bytes); /* its thread */
		if (!bytes->overrun && cpu < MAX_CPUS && description->cpu_by_id.count < MAX_IDS)
			TRY(map_set(&description->cpu_by_id, id, cpu + 1));
	}
	return NULL;
}
