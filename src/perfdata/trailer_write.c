#include <endian.h>

#include "base/crc32.h"
#include "perfdata/trailer.h"

static void put_scope(struct buffer *out, const struct recording *recording,
		      const struct contents *contents)
{
	buffer_varint(out, contents->span.from);
	buffer_varint(out, contents->span.to);
	buffer_varint(out, recording->cpus_watched);
	buffer_varint(out, (recording->counts_tasks ? TRAILER_COUNTS_TASKS : 0) |
				   (recording->is_of_cgroup ? TRAILER_OF_CGROUP : 0));
}

static void put_reading(struct buffer *out, const struct saved_reading *reading, size_t cells,
			uint64_t previous_end)
{
	uint64_t enabled = 0;

	buffer_near(out, reading->interval.from, previous_end);
	buffer_varint(out, time_range_length(reading->interval));
	for (size_t i = 0; i < cells; i++) {
		const struct counter_value *change = &reading->changes[i];

		buffer_varint(out, change->value);
		buffer_near(out, change->enabled, enabled);
		buffer_near(out, change->running, change->enabled);
		enabled = change->enabled;
	}
}

static void put_counters(struct buffer *out, const struct recording *recording,
			 const struct contents *contents)
{
	uint64_t time = 0;

	buffer_varint(out, recording->cpus_available);
	buffer_varint(out, recording->counters.count);
	vector_for_each(counter, &recording->counters) {
		buffer_string(out, counter->name);
		buffer_varint(out, counter->role);
		buffer_varint(out, counter->type);
		buffer_varint(out, counter->config);
		buffer_varint(out, counter->event);
	}
	vector_for_each(reading, &contents->readings) {
		put_reading(out, reading, recording->counters.count * recording->cpus_available,
			    time);
		time = MAX(reading->interval.from, reading->interval.to);
	}
}

static void put_binary(struct buffer *out, const struct saved_binary *binary)
{
	const struct binary_identity *identity = &binary->identity;
	uint64_t start = 0;

	buffer_varint(out, identity->kind);
	buffer_string(out, identity->path);
	buffer_varint(out, identity->build_id.size);
	buffer_add(out, identity->build_id.bytes, identity->build_id.size);
	buffer_varint(out, identity->major);
	buffer_varint(out, identity->minor);
	buffer_varint(out, identity->inode);
	buffer_varint(out, identity->generation);
	buffer_varint(out, (uint32_t)identity->pid);
	buffer_varint(out, identity->extent);
	vector_for_each(name, &binary->names) {
		buffer_near(out, name->start, start);
		buffer_varint(out, name->size);
		buffer_varint(out, name->since);
		buffer_varint(out, name->ordinal);
		buffer_varint(out, name->binding);
		buffer_varint(out, name->kind);
		buffer_string(out, name->name);
		start = name->start;
	}
}

static void put_losses(struct buffer *out, const struct contents *contents)
{
	uint64_t time = 0;

	vector_for_each(losses, &contents->losses) {
		if (!losses->overwritten && !losses->skipped)
			continue;
		buffer_near(out, losses->time, time);
		buffer_varint(out, losses->overwritten);
		buffer_varint(out, losses->skipped);
		time = losses->time;
	}
}

static void put_thinned(struct buffer *out, const struct contents *contents)
{
	uint64_t time = 0;

	vector_for_each(losses, &contents->losses) {
		if (!losses->thinned)
			continue;
		buffer_near(out, losses->time, time);
		buffer_varint(out, losses->thinned);
		time = losses->time;
	}
}

/* Moves @section into @body. */
static void add_section(struct buffer *body, enum trailer_section type, struct buffer *section)
{
	buffer_varint(body, type);
	buffer_varint(body, section->size);
	buffer_add(body, section->data, section->size);
	body->failed |= section->failed;
	section->size = 0;
}

void trailer_wrap(struct buffer *out, const void *body, size_t size)
{
	size_t start = out->size;

	buffer_puts(out, TRAILER_MAGIC);
	buffer_u32(out, htole32(TRAILER_VERSION));
	buffer_u64(out, htole64(size));
	buffer_add(out, body, size);
	if (out->failed)
		return;
	buffer_u32(out, htole32(crc32_add(0, out->data + start, out->size - start)));
	buffer_u64(out, htole64(TRAILER_HEAD_SIZE + size + TRAILER_FOOT_SIZE));
	buffer_puts(out, TRAILER_MAGIC);
}

void trailer_encode(struct buffer *out, const struct recording *recording,
		    const struct contents *contents)
{
	AUTO_BUFFER struct buffer body = {}, section = {};

	put_scope(&section, recording, contents);
	add_section(&body, TRAILER_SCOPE, &section);
	if (recording->counters.count) {
		put_counters(&section, recording, contents);
		add_section(&body, TRAILER_COUNTERS, &section);
	}
	vector_for_each(binary, &contents->binaries) {
		put_binary(&section, binary);
		add_section(&body, TRAILER_BINARY, &section);
	}
	put_losses(&section, contents);
	if (section.size)
		add_section(&body, TRAILER_LOSSES, &section);
	put_thinned(&section, contents);
	if (section.size)
		add_section(&body, TRAILER_THINNED, &section);
	vector_for_each(gap, &contents->gaps) {
		buffer_varint(&section, gap->from);
		buffer_varint(&section, gap->to);
		add_section(&body, TRAILER_GAP, &section);
	}
	for (size_t i = 0; i < recording->clock_step_count; i++) {
		buffer_varint(&section, recording->clock_steps[i].time);
		buffer_varint(&section, recording->clock_steps[i].offset_before);
		add_section(&body, TRAILER_CLOCK_STEP, &section);
	}
	if (contents->waits_since) {
		buffer_varint(&section, contents->waits_since);
		add_section(&body, TRAILER_WAITS, &section);
	}
	if (*recording->shown_event) {
		buffer_string(&section, recording->shown_event);
		add_section(&body, TRAILER_SHOWN_EVENT, &section);
	}
	vector_for_each(pause, &contents->pauses) {
		buffer_varint(&section, pause->times.from);
		buffer_varint(&section, pause->times.to);
		buffer_varint(&section, pause->event);
		add_section(&body, TRAILER_PAUSE, &section);
	}
	out->failed |= body.failed || section.failed;
	trailer_wrap(out, body.data, body.size);
}
