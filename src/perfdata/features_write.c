#include "perfdata/features_write.h"

#include <limits.h>

#include "record/encode.h"

#define TEXT_ALIGNMENT 64
#define CLOCK_RESOLUTION 1 /* nanoseconds */

void attr_encode(struct buffer *out, const struct perf_event_attr *attr)
{
	size_t start = out->size;

	buffer_add(out, attr, MIN(sizeof(*attr), WRITTEN_ATTR_SIZE));
	buffer_pad(out, start, WRITTEN_ATTR_SIZE);
}

static void put_padded(struct buffer *out, const char *text, size_t length)
{
	buffer_add(out, text, length);
	buffer_fill(out, 0, ROUND_UP(length + 1, TEXT_ALIGNMENT) - length);
}

static void put_text(struct buffer *out, const char *text)
{
	size_t length = strlen(text);

	buffer_u32(out, ROUND_UP(length + 1, TEXT_ALIGNMENT));
	put_padded(out, text, length);
}

static void put_known_text(struct buffer *out, const char *text)
{
	if (*text)
		put_text(out, text);
}

void build_ids_encode(struct buffer *out, const struct contents *contents, uint32_t record_type)
{
	vector_for_each(entry, &contents->build_ids) {
		uint16_t mode = entry->is_kernel ? PERF_RECORD_MISC_KERNEL : PERF_RECORD_MISC_USER;
		size_t start = record_begin(out, record_type, mode | RECORD_MISC_BUILD_ID_SIZE);

		buffer_u32(out, NO_TASK);
		buffer_add(out, entry->build_id.bytes, BUILD_ID_MAX);
		buffer_add(out, (uint8_t[4]){ entry->build_id.size }, 4);
		/* perf reads the path into a buffer of PATH_MAX, padding and all. */
		put_padded(out, entry->path, strnlen(entry->path, PATH_MAX - TEXT_ALIGNMENT - 1));
		buffer_pad(out, start, sizeof(uint64_t));
		record_end(out, start);
	}
}

static void put_cpu_counts(struct buffer *out, const struct recording *recording)
{
	if (!recording->cpus_available)
		return;
	buffer_u32(out, recording->cpus_available);
	buffer_u32(out, recording->cpus_online);
}

static void put_command_line(struct buffer *out, const text_vector *arguments)
{
	if (!arguments->count)
		return;
	buffer_u32(out, arguments->count);
	vector_for_each(argument, arguments)
		put_text(out, *argument);
}

static void put_event_names(struct buffer *out, const struct recording *written)
{
	buffer_u32(out, written->events.count);
	buffer_u32(out, WRITTEN_ATTR_SIZE);
	for (uint32_t i = 0; i < written->events.count; i++) {
		attr_encode(out, &written->events.items[i].attr);
		buffer_u32(out, 1);
		put_text(out, written->events.items[i].name);
		buffer_u64(out, encoded_id(i));
	}
}

static void put_sample_times(struct buffer *out, struct time_range times)
{
	if (!times.to)
		return;
	buffer_u64(out, times.from);
	buffer_u64(out, times.to);
}

static void put_clock_data(struct buffer *out, const struct recording *recording)
{
	if (!recording->wall_reference)
		return;
	buffer_u32(out, CLOCK_DATA_VERSION);
	buffer_u32(out, recording->clock_id);
	buffer_u64(out, recording->wall_reference);
	buffer_u64(out, recording->clock_reference);
}

void feature_encode(struct buffer *out, unsigned feature, const struct feature_sources *sources)
{
	const struct recording *recording = sources->recording;

	switch (feature) {
	case FEATURE_TRACING_DATA:
		buffer_add(out, recording->tracing_data.data, recording->tracing_data.size);
		break;
	case FEATURE_BUILD_ID:
		build_ids_encode(out, sources->contents, 0);
		break;
	case FEATURE_HOSTNAME:
		put_known_text(out, recording->hostname);
		break;
	case FEATURE_OSRELEASE:
		put_known_text(out, recording->release);
		break;
	case FEATURE_VERSION:
		put_text(out, PACKAGE_VERSION);
		break;
	case FEATURE_ARCH:
		put_known_text(out, recording->architecture);
		break;
	case FEATURE_NRCPUS:
		put_cpu_counts(out, recording);
		break;
	case FEATURE_CPUDESC:
		put_known_text(out, recording->cpu_model);
		break;
	case FEATURE_TOTAL_MEM:
		if (recording->memory_kb)
			buffer_u64(out, recording->memory_kb);
		break;
	case FEATURE_CMDLINE:
		put_command_line(out, &recording->command_line);
		break;
	case FEATURE_EVENT_DESC:
		put_event_names(out, sources->written);
		break;
	case FEATURE_SAMPLE_TIME:
		put_sample_times(out, sources->contents->sample_times);
		break;
	case FEATURE_CLOCKID:
		if (sources->written->events.items->attr.use_clockid)
			buffer_u64(out, CLOCK_RESOLUTION);
		break;
	case FEATURE_CLOCK_DATA:
		put_clock_data(out, recording);
		break;
	default:
		break;
	}
}
