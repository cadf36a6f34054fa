#include <endian.h>
#include <inttypes.h>

#include "base/cpu_set.h"
#include "base/crc32.h"
#include "base/text.h"
#include "perfdata/trailer.h"
#include "record/wall_clock.h"

#define SMALLEST_CELL 3 /* bytes: a value and two times */

/* What has been decoded, kept apart until all of it is known to be good. */
struct draft {
	struct recording recording;
	struct contents contents;
	size_t event_count;
};

static void draft_deinit(struct draft *draft)
{
	recording_deinit(&draft->recording);
	contents_deinit(&draft->contents);
}

static uint64_t get_at_most(struct cursor *bytes, uint64_t highest)
{
	uint64_t value = cursor_varint(bytes);

	if (value <= highest)
		return value;
	cursor_fail(bytes);
	return 0;
}

static struct time_range get_range(struct cursor *bytes)
{
	uint64_t from = cursor_varint(bytes), to = cursor_varint(bytes);

	return (struct time_range){ from, MAX(from, to) };
}

static void get_scope(struct cursor *bytes, struct draft *draft)
{
	draft->contents.span = get_range(bytes);
	draft->recording.cpus_watched = get_at_most(bytes, MAX_CPUS);

	uint64_t flags = cursor_varint(bytes);

	draft->recording.counts_tasks = flags & TRAILER_COUNTS_TASKS;
	draft->recording.is_of_cgroup = flags & TRAILER_OF_CGROUP;
}

static struct error *get_counter(struct cursor *bytes, struct draft *draft)
{
	struct counter counter = { .name = (char *)cursor_string(bytes) };

	counter.role = get_at_most(bytes, COUNTER_BUSY);
	counter.type = get_at_most(bytes, UINT32_MAX);
	counter.config = cursor_varint(bytes);
	counter.event = get_at_most(bytes, UINT32_MAX);
	if (counter.role == COUNTER_SAMPLED && counter.event >= draft->event_count)
		cursor_fail(bytes);
	return recording_add_counter(&draft->recording, counter);
}

static struct error *get_reading(struct cursor *bytes, size_t cells, struct contents *contents)
{
	uint64_t enabled = 0;
	struct saved_reading reading;

	reading.interval.from = cursor_near(
		bytes,
		contents->readings.count ? vector_last(&contents->readings)->interval.to : 0);
	reading.interval.to =
		reading.interval.from + get_at_most(bytes, UINT64_MAX - reading.interval.from);
	if (cells > bytes->left / SMALLEST_CELL) {
		cursor_fail(bytes);
		return NULL;
	}
	TRY(vector_reserve(&contents->readings, contents->readings.count + 1));
	TRY_ALLOC(reading.changes = calloc(MAX(cells, 1), sizeof(*reading.changes)));
	for (size_t i = 0; i < cells; i++) {
		reading.changes[i].value = cursor_varint(bytes);
		reading.changes[i].enabled = enabled = cursor_near(bytes, enabled);
		reading.changes[i].running = cursor_near(bytes, enabled);
	}
	return vector_push(&contents->readings, reading);
}

static struct error *get_counters(struct cursor *bytes, struct draft *draft)
{
	struct recording *recording = &draft->recording;

	if (recording->counters.count) {
		cursor_fail(bytes);
		return NULL;
	}
	recording->cpus_available = get_at_most(bytes, MAX_CPUS);
	for (size_t left = get_at_most(bytes, MAX_COUNTERS); left && !bytes->overrun; left--)
		TRY(get_counter(bytes, draft));
	if (!recording->counters.count)
		cursor_fail(bytes);
	while (bytes->left)
		TRY(get_reading(bytes, recording->counters.count * recording->cpus_available,
				&draft->contents));
	return NULL;
}

static struct error *get_name(struct cursor *bytes, struct saved_binary *binary)
{
	struct saved_name name;

	name.start =
		cursor_near(bytes, binary->names.count ? vector_last(&binary->names)->start : 0);
	name.size = get_at_most(bytes, UINT32_MAX);
	name.since = cursor_varint(bytes);
	name.ordinal = get_at_most(bytes, UINT16_MAX);
	name.binding = get_at_most(bytes, UINT8_MAX);
	name.kind = get_at_most(bytes, FUNCTION_PENDING);
	TRY(vector_reserve(&binary->names, binary->names.count + 1));
	TRY_ALLOC(name.name = strdup(cursor_string(bytes)));
	return vector_push(&binary->names, name);
}

static struct error *get_binary(struct cursor *bytes, struct contents *contents)
{
	TRY(vector_push(&contents->binaries, (struct saved_binary){}));

	struct saved_binary *binary = vector_last(&contents->binaries);
	struct binary_identity *identity = &binary->identity;

	identity->kind = get_at_most(bytes, BINARY_OTHER);
	TRY_ALLOC(identity->path = strdup(cursor_string(bytes)));
	identity->build_id.size = get_at_most(bytes, BUILD_ID_MAX);
	cursor_copy(bytes, identity->build_id.bytes, identity->build_id.size);
	identity->major = get_at_most(bytes, UINT32_MAX);
	identity->minor = get_at_most(bytes, UINT32_MAX);
	identity->inode = cursor_varint(bytes);
	identity->generation = cursor_varint(bytes);
	identity->pid = (int32_t)get_at_most(bytes, UINT32_MAX);
	identity->extent = cursor_varint(bytes);
	while (bytes->left)
		TRY(get_name(bytes, binary));
	return NULL;
}

static struct error *get_losses(struct cursor *bytes, struct contents *contents)
{
	struct saved_losses losses = {};

	while (bytes->left) {
		losses.time = cursor_near(bytes, losses.time);
		losses.overwritten = cursor_varint(bytes);
		losses.skipped = cursor_varint(bytes);
		TRY(vector_push(&contents->losses, losses));
	}
	return NULL;
}

static struct error *get_thinned(struct cursor *bytes, struct contents *contents)
{
	struct saved_losses losses = {};

	while (bytes->left) {
		losses.time = cursor_near(bytes, losses.time);
		losses.thinned = cursor_varint(bytes);
		TRY(vector_push(&contents->losses, losses));
	}
	return NULL;
}

static void get_clock_step(struct cursor *bytes, struct recording *recording)
{
	struct clock_step step = { .time = cursor_varint(bytes) };

	step.offset_before = cursor_varint(bytes);
	recording_add_clock_step(recording, step);
}

static struct error *get_pause(struct cursor *bytes, struct draft *draft)
{
	struct event_pause pause = { .times = get_range(bytes) };

	pause.event = get_at_most(bytes, UINT32_MAX);
	if (pause.event >= draft->event_count)
		cursor_fail(bytes);
	return vector_push(&draft->contents.pauses, pause);
}

static struct error *get_section(uint64_t type, struct cursor *bytes, struct draft *draft)
{
	switch (type) {
	case TRAILER_SCOPE:
		get_scope(bytes, draft);
		return NULL;
	case TRAILER_COUNTERS:
		return get_counters(bytes, draft);
	case TRAILER_BINARY:
		return get_binary(bytes, &draft->contents);
	case TRAILER_LOSSES:
		return get_losses(bytes, &draft->contents);
	case TRAILER_GAP:
		return vector_push(&draft->contents.gaps, get_range(bytes));
	case TRAILER_THINNED:
		return get_thinned(bytes, &draft->contents);
	case TRAILER_CLOCK_STEP:
		get_clock_step(bytes, &draft->recording);
		return NULL;
	case TRAILER_WAITS:
		draft->contents.waits_since = cursor_varint(bytes);
		return NULL;
	case TRAILER_SHOWN_EVENT:
		text_copy(draft->recording.shown_event, sizeof(draft->recording.shown_event),
			  cursor_string(bytes));
		return NULL;
	case TRAILER_PAUSE:
		return get_pause(bytes, draft);
	default:
		return NULL;
	}
}

#define EXCHANGE(a, b) ((a) = TAKE_OR(b, a))

static void adopt(struct draft *draft, struct recording *recording, struct contents *contents)
{
	/* The readings are laid out by this number. */
	if (draft->recording.counters.count)
		recording->cpus_available = draft->recording.cpus_available;
	recording->cpus_watched = draft->recording.cpus_watched;
	recording->counts_tasks = draft->recording.counts_tasks;
	recording->is_of_cgroup = draft->recording.is_of_cgroup;
	memcpy(recording->shown_event, draft->recording.shown_event,
	       sizeof(recording->shown_event));
	for (size_t i = 0; i < draft->recording.clock_step_count; i++)
		recording_add_clock_step(recording, draft->recording.clock_steps[i]);
	contents->span = draft->contents.span;
	contents->waits_since = draft->contents.waits_since;
	EXCHANGE(recording->counters, draft->recording.counters);
	EXCHANGE(contents->binaries, draft->contents.binaries);
	EXCHANGE(contents->readings, draft->contents.readings);
	EXCHANGE(contents->losses, draft->contents.losses);
	EXCHANGE(contents->gaps, draft->contents.gaps);
	EXCHANGE(contents->pauses, draft->contents.pauses);
}

struct error *trailer_decode(struct cursor *body, struct recording *recording,
			     struct contents *contents)
{
	AUTO(draft_deinit) struct draft draft = { .event_count = recording->events.count };

	while (body->left) {
		uint64_t type = cursor_varint(body);
		struct cursor section = cursor_split(body, cursor_varint(body));

		TRY(get_section(type, &section, &draft));
		if (section.overrun)
			cursor_fail(body);
	}
	if (!body->overrun)
		adopt(&draft, recording, contents);
	return NULL;
}

static struct cursor little_endian(const struct buffer *buffer)
{
	return cursor_over(buffer->data, buffer->size, BYTE_ORDER == BIG_ENDIAN);
}

static bool take_magic(struct cursor *bytes)
{
	const void *magic = cursor_take(bytes, MAGIC_SIZE);

	return magic && !memcmp(magic, TRAILER_MAGIC, MAGIC_SIZE);
}

/* Leaves @offset where a trailer, or what is left of one, begins. */
static struct error *find_trailer(const struct input *input, uint64_t *offset, bool *found)
{
	AUTO_BUFFER struct buffer buffer = {};

	TRY(input_load(input, (struct file_section){ *offset, MAGIC_SIZE }, &buffer));
	*found = buffer.size && !memcmp(buffer.data, TRAILER_MAGIC, buffer.size);
	if (*found)
		return NULL;
	TRY(input_load(input,
		       (struct file_section){ saturating_sub(input->size, TRAILER_FOOT_SIZE),
					      TRAILER_FOOT_SIZE },
		       &buffer));

	struct cursor foot = little_endian(&buffer);

	cursor_u32(&foot);

	uint64_t size = cursor_u64(&foot);

	*found = take_magic(&foot);
	if (*found)
		*offset = saturating_sub(input->size, size);
	return NULL;
}

static struct error *ignore(struct description *description, const char *why, uint64_t offset)
{
	return description_note(description, NOTE_TRAILER,
				"%s at offset %" PRIu64
				"; no samples are missing, but the function "
				"names and counter series saved in its trailer are ignored",
				why, offset);
}

static struct error *decode_whole(const struct buffer *trailer, uint64_t offset,
				  struct description *description)
{
	struct cursor bytes = little_endian(trailer);
	bool has_magic = take_magic(&bytes);

	cursor_u32(&bytes);

	struct cursor body = cursor_split(&bytes, cursor_u64(&bytes));
	size_t checked = trailer->size - bytes.left;

	if (has_magic && cursor_u32(&bytes) == crc32_add(0, trailer->data, checked) &&
	    cursor_u64(&bytes) == trailer->size && take_magic(&bytes)) {
		TRY(trailer_decode(&body, description->recording, description->contents));
		description->has_trailer = !body.overrun;
	}
	return description->has_trailer ? NULL : ignore(description, "is damaged", offset);
}

struct error *trailer_read(const struct input *input, uint64_t offset, bool is_promised,
			   struct description *description)
{
	AUTO_BUFFER struct buffer buffer = {};
	bool found;

	TRY(find_trailer(input, &offset, &found));
	if (!found && (!is_promised || offset > input->size))
		return NULL;
	TRY(input_load(input, (struct file_section){ offset, TRAILER_HEAD_SIZE }, &buffer));

	struct cursor head = little_endian(&buffer);
	bool has_magic = take_magic(&head);
	uint32_t version = cursor_u32(&head);
	struct file_section whole = {
		offset, saturating_add(cursor_u64(&head), TRAILER_HEAD_SIZE + TRAILER_FOOT_SIZE)
	};

	if (!head.overrun && (!has_magic || !version || whole.size > MAX_LOADED_SECTION))
		return ignore(description, "is damaged", offset);
	if (version > TRAILER_VERSION)
		return ignore(description, "has data for a newer ptop", offset);
	if (section_end(whole) > input->size)
		return ignore(description, "is cut off", input->size);
	TRY(input_load(input, whole, &buffer));
	return decode_whole(&buffer, offset, description);
}
