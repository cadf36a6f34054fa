#include "archive/segment.h"

#include <endian.h>
#include <fnmatch.h>
#include <inttypes.h>

#include "base/cpu_set.h"
#include "base/crc32.h"
#include "base/text.h"
#include "base/units.h"
#include "history/history.h"

/* The year 2262, beyond which nanoseconds would not fit into a signed number. */
#define LATEST_WALL_TIME ((uint64_t)INT64_MAX)

enum { BY_FREQUENCY = 1, WITHOUT_KERNEL = 2, WITHOUT_USER = 4, WITHOUT_IDLE = 8, INHERITED = 16 };

struct path segment_name(struct segment_head head)
{
	char when[32] = "";
	struct tm fields;

	if (gmtime_r(&(time_t){ (time_t)(head.wall / SECOND) }, &fields))
		strftime(when, sizeof(when), "%Y%m%dT%H%M%S", &fields);
	return path_format("%s.%" PRIu64 "Z-%08" PRIx32 ".ptop", when,
			   head.wall % SECOND * 10 / SECOND, (uint32_t)head.run);
}

bool is_segment_name(const char *name)
{
	return !fnmatch("[0-9]???????T??????.[0-9]Z-????????.ptop", name, 0);
}

uint64_t segment_name_time(const char *name)
{
	struct tm fields = {};
	const char *tenths = strptime(name, "%4Y%2m%2dT%2H%2M%2S.", &fields);
	time_t seconds = tenths ? timegm(&fields) : 0;

	if (seconds <= 0 || (uint64_t)seconds >= LATEST_WALL_TIME / SECOND)
		return 0;
	return (uint64_t)seconds * SECOND + (uint64_t)(*tenths - '0') * (SECOND / 10);
}

void chunk_add(struct buffer *out, enum chunk_type type, struct buffer *body)
{
	size_t start = out->size;

	buffer_u32(out, htole32(body->size));
	buffer_u8(out, type);
	buffer_add(out, body->data, body->size);
	out->failed |= body->failed;
	if (!out->failed)
		buffer_u32(out, htole32(crc32_add(0, out->data + start, out->size - start)));
	buffer_u32(out, htole32(body->size));
	body->size = 0;
}

enum chunk_type chunk_next(struct cursor *bytes, struct cursor *body)
{
	struct cursor ahead = *bytes;
	uint32_t size = le32toh(cursor_u32(&ahead));
	uint8_t type = cursor_u8(&ahead);

	*body = cursor_split(&ahead, size);

	size_t checked = bytes->left - ahead.left;
	uint32_t crc = le32toh(cursor_u32(&ahead));

	if (le32toh(cursor_u32(&ahead)) != size || ahead.overrun ||
	    crc != crc32_add(0, bytes->at, checked) || type > CHUNK_SUMS)
		return CHUNK_NONE;
	*bytes = ahead;
	return type;
}

bool chunk_next_data(struct cursor *bytes, struct cursor *body)
{
	enum chunk_type type;

	do
		type = chunk_next(bytes, body);
	while (type == CHUNK_SUMS);
	return type == CHUNK_DATA;
}

static uint32_t u32_at(struct cursor bytes, size_t offset)
{
	cursor_take(&bytes, offset);
	return le32toh(cursor_u32(&bytes));
}

/* Whether the first chunk is whole by the size at its end, whatever the one at its start says. */
static bool is_whole_by_second_size(struct cursor bytes)
{
	/* Small numbers in the body can look like a size, and only the checksum tells. */
	enum { MAX_CANDIDATES = 16 };
	size_t candidates = 0;

	for (size_t size = 0; size + CHUNK_OVERHEAD <= bytes.left && candidates < MAX_CANDIDATES;
	     size++) {
		size_t end = size + CHUNK_OVERHEAD;
		const uint8_t *second_size = bytes.at + end - sizeof(uint32_t);

		if (u32_at(bytes, end - sizeof(uint32_t)) != size)
			continue;
		candidates++;
		if (crc32_add(crc32_add(0, second_size, sizeof(uint32_t)),
			      bytes.at + sizeof(uint32_t),
			      sizeof(uint8_t) + size) == u32_at(bytes, end - 2 * sizeof(uint32_t)))
			return true;
	}
	return false;
}

static bool ends_in_sound_chunk(struct cursor bytes)
{
	size_t whole = (size_t)u32_at(bytes, bytes.left - sizeof(uint32_t)) + CHUNK_OVERHEAD;
	struct cursor body;

	cursor_take(&bytes, bytes.left - whole);
	return chunk_next(&bytes, &body) != CHUNK_NONE;
}

struct error *check_segment_end(struct cursor rest)
{
	if (rest.left < CHUNK_OVERHEAD)
		return NULL;
	if ((size_t)u32_at(rest, 0) + CHUNK_OVERHEAD <= rest.left)
		return error_new("a checksum does not match");
	if (is_whole_by_second_size(rest) || ends_in_sound_chunk(rest))
		return error_new("the size of a chunk is damaged");
	return NULL;
}

static void put_event(struct buffer *out, const struct event *event)
{
	const struct perf_event_attr *attr = &event->attr;

	buffer_string(out, event->name);
	buffer_varint(out, attr->type);
	buffer_varint(out, attr->config);
	buffer_varint(out, attr->sample_period);
	buffer_varint(out, attr->freq * BY_FREQUENCY | attr->exclude_kernel * WITHOUT_KERNEL |
				   attr->exclude_user * WITHOUT_USER |
				   attr->exclude_idle * WITHOUT_IDLE | attr->inherit * INHERITED);
	buffer_varint(out, attr->sample_type &
				   (PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_RAW | PERF_SAMPLE_CGROUP));
}

void segment_head_encode(struct buffer *out, struct segment_head head,
			 const struct recording *recording)
{
	AUTO_BUFFER struct buffer body = {};

	buffer_varint(&body, head.run);
	buffer_varint(&body, head.wall);
	buffer_varint(&body, head.clock);
	buffer_string(&body, recording->hostname);
	buffer_string(&body, recording->release);
	buffer_string(&body, recording->architecture);
	buffer_varint(&body, recording->cpus_available);
	buffer_varint(&body, recording->events.count);
	vector_for_each(event, &recording->events)
		put_event(&body, event);
	buffer_varint(&body, recording->tracing_data.size);
	buffer_add(&body, recording->tracing_data.data, recording->tracing_data.size);
	buffer_puts(out, SEGMENT_MAGIC);
	chunk_add(out, CHUNK_HEAD, &body);
}

static struct error *get_event(struct cursor *body, struct recording *recording)
{
	const char *name = cursor_string(body);
	struct perf_event_attr attr = { .type = cursor_varint(body) };

	attr.config = cursor_varint(body);
	attr.sample_period = cursor_varint(body);

	uint64_t flags = cursor_varint(body);

	attr.freq = !!(flags & BY_FREQUENCY);
	attr.exclude_kernel = !!(flags & WITHOUT_KERNEL);
	attr.exclude_user = !!(flags & WITHOUT_USER);
	attr.exclude_idle = !!(flags & WITHOUT_IDLE);
	attr.inherit = !!(flags & INHERITED);
	attr.sample_type = cursor_varint(body) &
			   (PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_RAW | PERF_SAMPLE_CGROUP);
	return recording_add_event(recording, &attr, name);
}

struct error *segment_head_decode(struct cursor *file, struct segment_head *head,
				  struct recording *recording)
{
	struct cursor body;

	if (!cursor_skip(file, SEGMENT_MAGIC) && !cursor_skip(file, FIRST_SEGMENT_MAGIC))
		return error_new(cursor_skip(file, "PTOPSEG") ? "it is of a later version of ptop"
							      : "it is no segment of an archive");
	if (chunk_next(file, &body) != CHUNK_HEAD)
		return error_new("its head is damaged");
	head->run = cursor_varint(&body);
	head->wall = cursor_varint(&body);
	head->clock = cursor_varint(&body);
	text_copy(recording->hostname, HOST_TEXT_SIZE, cursor_string(&body));
	text_copy(recording->release, HOST_TEXT_SIZE, cursor_string(&body));
	text_copy(recording->architecture, HOST_TEXT_SIZE, cursor_string(&body));

	uint64_t cpus = cursor_varint(&body);

	recording->cpus_available = recording->cpus_online = MIN(cpus, MAX_CPUS);
	for (uint64_t left = cursor_varint(&body); left && !body.overrun; left--)
		TRY(get_event(&body, recording));

	struct cursor tracing = cursor_split(&body, cursor_varint(&body));

	buffer_add(&recording->tracing_data, tracing.at, tracing.left);
	if (body.overrun || !recording->events.count || head->wall < SECOND ||
	    head->wall > LATEST_WALL_TIME)
		return error_new("its head makes no sense");
	return buffer_check(&recording->tracing_data);
}

bool read_part(int fd, uint64_t offset, uint64_t size, struct buffer *out)
{
	void *room = size <= MAX_SEGMENT_FILE_SIZE ? buffer_room(out, size) : NULL;

	if (!room || !read_exactly(fd, room, size, offset))
		return false;
	out->size += size;
	return true;
}

bool read_segment_head(int fd, struct buffer *out)
{
	uint32_t size;

	return read_exactly(fd, &size, sizeof(size), SEGMENT_MAGIC_SIZE) &&
	       read_part(fd, 0, (uint64_t)SEGMENT_MAGIC_SIZE + le32toh(size) + CHUNK_OVERHEAD, out);
}

void summary_encode(struct buffer *out, const struct segment_summary *summary, size_t first,
		    uint64_t samples)
{
	buffer_varint(out, samples);
	buffer_varint(out, summary->levels.count - first);
	for (size_t i = first; i < summary->levels.count; i++)
		buffer_varint(out, summary->levels.items[i]);
}

struct error *summary_decode(struct cursor *body, struct segment_summary *summary)
{
	summary->samples += (uint32_t)cursor_varint(body);

	uint64_t count = cursor_varint(body);

	if (count > body->left)
		return error_new("its summary is cut short");
	if (count > MAX_SEGMENT_SLICES - summary->levels.count)
		return error_new("it claims more than %s, which is the limit",
				 format_duration(MAX_SEGMENT_SLICES * SLICE_LENGTH).text);
	TRY(vector_reserve(&summary->levels, summary->levels.count + count));
	while (count--)
		summary->levels.items[summary->levels.count++] = cursor_varint(body);
	return body->overrun ? error_new("its summary is cut short") : NULL;
}

void sums_places_encode(struct buffer *out, const struct sums_place places[SUMS_KINDS])
{
	for (enum sums_kind kind = SUMS_KINDS; kind--;) {
		buffer_varint(out, places[kind].size);
		buffer_varint(out, places[kind].segments);
		buffer_varint(out, places[kind].lead / SLICE_LENGTH);
		buffer_varint(out, places[kind].entries);
	}
}

void sums_places_decode(struct cursor *body, uint64_t end, struct sums_place places[SUMS_KINDS])
{
	for (enum sums_kind kind = SUMS_KINDS; kind--;) {
		struct sums_place place = { .size = cursor_varint(body) };

		place.segments = cursor_varint(body);
		place.lead = (uint32_t)cursor_varint(body) * SLICE_LENGTH;
		place.entries = (uint32_t)cursor_varint(body);
		place.offset = end = saturating_sub(end, place.size);
		places[kind] = body->overrun || !end ? (struct sums_place){} : place;
	}
}
