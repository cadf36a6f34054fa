#include "perfdata/tracepoints.h"

#include <endian.h>
#include <inttypes.h>
#include <stdio.h>

#include "perfdata/description.h"

#define TRACING_MAGIC "\027\010Dtracing"
#define FORMAT_HEAD_SIZE 256

/* A format begins "name: NAME\nID: NUMBER". */
static struct error *name_from_format(void *context, const char *system, struct cursor format)
{
	struct recording *recording = context;
	char head[FORMAT_HEAD_SIZE], name[FORMAT_HEAD_SIZE], full_name[2 * FORMAT_HEAD_SIZE];
	int id_offset = 0;

	parse_text_field(&format, format.left, head, sizeof(head));
	if (sscanf(head, "name: %255s ID: %n", name, &id_offset) != 1 || !id_offset)
		return NULL;

	char *end;
	uint64_t id = strtoull(head + id_offset, &end, 10);

	if (end == head + id_offset)
		return NULL;
	snprintf(full_name, sizeof(full_name), "%.255s:%s", system, name);
	vector_for_each(event, &recording->events)
		if (event->attr.type == PERF_TYPE_TRACEPOINT && event->attr.config == id &&
		    event_is_unnamed(event))
			TRY(event_rename(event, full_name));
	return NULL;
}

static struct error *read_system(const char *system, struct cursor *data, format_visitor *visit,
				 void *context)
{
	for (uint32_t left = cursor_u32(data); left && !data->overrun; left--)
		TRY(visit(context, system, cursor_split(data, cursor_u64(data))));
	return NULL;
}

static void skip_named_file(struct cursor *data)
{
	cursor_string(data);
	cursor_take(data, cursor_u64(data));
}

struct error *tracing_data_read(const struct buffer *bytes, struct tracing_facts *facts,
				format_visitor *visit, void *context)
{
	struct cursor data = cursor_over(bytes->data, bytes->size, false);
	const char *magic = cursor_take(&data, strlen(TRACING_MAGIC));

	if (!magic || memcmp(magic, TRACING_MAGIC, strlen(TRACING_MAGIC)) != 0)
		return NULL;
	cursor_string(&data); /* the version */
	facts->is_big_endian = cursor_u8(&data);
	facts->other_byte_order = data.swap = facts->is_big_endian != (BYTE_ORDER == BIG_ENDIAN);
	facts->long_size = cursor_u8(&data);
	cursor_u32(&data); /* the size of a page */
	skip_named_file(&data);
	skip_named_file(&data);
	TRY(read_system("ftrace", &data, visit, context));
	for (uint32_t left = cursor_u32(&data); left && !data.overrun; left--)
		TRY(read_system(cursor_string(&data), &data, visit, context));
	cursor_take(&data, cursor_u32(&data)); /* kernel symbols */
	facts->kernel_strings = cursor_split(&data, cursor_u32(&data));
	return NULL;
}

struct error *describe_tracepoints(struct recording *recording)
{
	struct tracing_facts facts = { .other_byte_order = recording->other_byte_order };

	TRY(tracing_data_read(&recording->tracing_data, &facts, name_from_format, recording));
	/* A file that was saved again on another machine keeps the payloads as they were. */
	recording->other_byte_order = facts.other_byte_order;
	return NULL;
}
