/* Finds the names of tracepoints in a recording's tracing data, which is trace-cmd's format. */
#include <endian.h>
#include <inttypes.h>
#include <stdio.h>

#include "perfdata/description.h"

#define TRACING_MAGIC "\027\010Dtracing"
#define FORMAT_HEAD_SIZE 256

/* A format begins "name: NAME\nID: NUMBER". */
static struct error *name_from_format(struct recording *recording, const char *system,
				      struct cursor format)
{
	char head[FORMAT_HEAD_SIZE], name[FORMAT_HEAD_SIZE], full_name[2 * FORMAT_HEAD_SIZE];
	uint64_t id;

	parse_text_field(&format, format.left, head, sizeof(head));
	if (sscanf(head, "name: %255s ID: %" SCNu64, name, &id) != 2)
		return NULL;
	snprintf(full_name, sizeof(full_name), "%.255s:%s", system, name);
	vector_for_each(event, &recording->events)
		if (event->attr.type == PERF_TYPE_TRACEPOINT && event->attr.config == id &&
		    event_is_unnamed(event))
			TRY(event_rename(event, full_name));
	return NULL;
}

static struct error *read_system(struct recording *recording, const char *system,
				 struct cursor *data)
{
	for (uint32_t left = cursor_u32(data); left && !data->overrun; left--)
		TRY(name_from_format(recording, system, cursor_split(data, cursor_u64(data))));
	return NULL;
}

static void skip_named_file(struct cursor *data)
{
	cursor_string(data);
	cursor_take(data, cursor_u64(data));
}

struct error *describe_tracepoints(struct recording *recording)
{
	struct cursor data =
		cursor_over(recording->tracing_data.data, recording->tracing_data.size, false);
	const char *magic = cursor_take(&data, strlen(TRACING_MAGIC));

	if (!magic || memcmp(magic, TRACING_MAGIC, strlen(TRACING_MAGIC)) != 0)
		return NULL;
	cursor_string(&data); /* the version */

	bool is_big_endian = cursor_u8(&data);

	/* A file that was saved again on another machine keeps the payloads as they were. */
	recording->other_byte_order = data.swap = is_big_endian != (BYTE_ORDER == BIG_ENDIAN);
	cursor_u8(&data);  /* the size of a long */
	cursor_u32(&data); /* the size of a page */
	skip_named_file(&data);
	skip_named_file(&data);
	TRY(read_system(recording, "ftrace", &data));
	for (uint32_t left = cursor_u32(&data); left && !data.overrun; left--)
		TRY(read_system(recording, cursor_string(&data), &data));
	return NULL;
}
