/* Cuts the data of a recording into records, and acts on those that perf added to the kernel's. */
#include "perfdata/reader.h"

#include <inttypes.h>

#include "perfdata/delivery.h"
#include "perfdata/header.h"
#include "perfdata/inflater.h"
#include "perfdata/read_ahead.h"

/* Small enough that the records of a round are still in the cache when they are delivered. */
#define BLOCK_SIZE (128 * KIB)
#define BYTES_PER_CALL MIB

#define RECORD_DEFERRED_CHAIN 22

/* A run of records that arrives in pieces: the input itself, or what its zstd stream holds. */
struct lane {
	struct block *block;
	size_t parsed;	  /* of the block */
	uint64_t payload; /* bytes still to come that belong to the last record, beyond its size */
	bool payload_is_tracing_data;
};

struct perfdata_reader {
	struct input input;
	struct read_ahead ahead;
	struct description description;
	struct data_extent data;
	struct delivery delivery;
	struct lane plain, inflated;
	struct inflater inflater;
	uint64_t compressed_offset; /* of the record that is being inflated */
	bool in_preamble;	    /* of a pipe: before the first record that needs a sink */
	bool ended, done;
};

static size_t unparsed(const struct lane *lane)
{
	return lane->block ? lane->block->size - lane->parsed : 0;
}

static struct error *end_early(struct perfdata_reader *reader, const char *how, uint64_t offset)
{
	reader->ended = true;
	return description_note(&reader->description, NOTE_ENDED_EARLY,
				"%s at offset %" PRIu64 "; only what comes before is read", how,
				offset);
}

static struct error *end_at_damage(struct perfdata_reader *reader, const void *bytes)
{
	return end_early(reader, "is damaged", delivery_offset_of(&reader->delivery, bytes));
}

/* Moves on to @block, whose own bytes begin at @start, and takes a record that is cut along. */
static void enter_block(struct lane *lane, struct block *block, size_t start,
			struct block_origin origin)
{
	size_t carried = unparsed(lane);

	assert(sizeof(origin) + carried <= start);
	memcpy(block->bytes, &origin, sizeof(origin));
	if (lane->block) {
		memcpy(block->bytes + start - carried, lane->block->bytes + lane->parsed, carried);
		lane->block->open = false;
	}
	lane->block = block;
	lane->parsed = start - carried;
}

/* Moves on to an empty block when this one is full. */
static struct error *make_room(struct perfdata_reader *reader, struct lane *lane)
{
	size_t carried = unparsed(lane);
	struct block_origin origin = { reader->input.offset - carried, false };
	struct block *block;

	if (lane->block && lane->block->size < lane->block->capacity)
		return NULL;
	if (lane == &reader->inflated)
		origin = (struct block_origin){ reader->compressed_offset, true };
	TRY(sorter_new_block(&reader->delivery.sorter, BLOCK_SIZE, &block));
	block->size = sizeof(origin) + carried;
	enter_block(lane, block, block->size, origin);
	return NULL;
}

static struct error *take_payload(struct perfdata_reader *reader, struct lane *lane)
{
	struct recording *recording = reader->description.recording;
	const uint8_t *bytes = lane->block->bytes + lane->parsed;
	size_t size = MIN(lane->payload, unparsed(lane));

	lane->parsed += size;
	lane->payload -= size;
	if (!lane->payload_is_tracing_data)
		return NULL;
	buffer_add(&recording->tracing_data, bytes, size);
	TRY(buffer_check(&recording->tracing_data));
	return lane->payload ? NULL : describe_tracepoints(recording);
}

static void expect_tracing_data(struct perfdata_reader *reader, struct lane *lane,
				struct cursor *body)
{
	uint32_t size = cursor_u32(body);

	/* perf puts the data after the record. simpleperf has counted it in the record's size. */
	if (size > sizeof(uint32_t) && size <= body->left) {
		lane->parsed -= body->left;
		size = body->left;
	}
	lane->payload = size;
	lane->payload_is_tracing_data = size <= MAX_LOADED_SECTION && lane == &reader->plain &&
					!reader->description.recording->tracing_data.size;
}

static struct error *skip_hardware_trace(struct perfdata_reader *reader, struct lane *lane,
					 uint64_t size)
{
	lane->payload = size;
	lane->payload_is_tracing_data = false;
	return description_note(
		&reader->description, NOTE_HARDWARE_TRACE,
		"holds a hardware trace, which ptop does not decode; it is skipped");
}

static struct error *start_inflating(struct perfdata_reader *reader, const struct lane *lane,
				     const void *bytes, struct cursor piece)
{
	if (piece.overrun || lane == &reader->inflated)
		return end_at_damage(reader, bytes);
	reader->compressed_offset = reader->input.offset - (lane->block->bytes + lane->block->size -
							    (const uint8_t *)bytes);
	return inflater_add(&reader->inflater, piece);
}

static struct error *note_unknown(struct perfdata_reader *reader, uint32_t type, const void *bytes)
{
	if (reader->description.noted & 1u << NOTE_UNKNOWN_RECORD)
		return NULL;
	return description_note(&reader->description, NOTE_UNKNOWN_RECORD,
				"has records that ptop does not know, the first of type %" PRIu32
				" at offset %" PRIu64 "; they are skipped",
				type, delivery_offset_of(&reader->delivery, bytes));
}

static struct error *describe(struct perfdata_reader *reader, struct perf_event_header header,
			      struct cursor *body)
{
	struct description *description = &reader->description;
	bool is_pipe_mode = reader->data.is_pipe_mode;

	switch (header.type) {
	case RECORD_ATTR:
		return is_pipe_mode ? describe_attr_record(description, body) : NULL;
	case RECORD_FEATURE:
		return is_pipe_mode ? describe_feature(description, cursor_u64(body), body) : NULL;
	case RECORD_EVENT_TYPE:
		return describe_event_types(description, body);
	case RECORD_EVENT_UPDATE:
		return describe_event_update(description, body);
	case RECORD_BUILD_ID:
		return describe_build_id(description, header.misc, body);
	case RECORD_ID_INDEX:
		return describe_id_index(description, body);
	default:
		return NULL;
	}
}

static struct error *take_other_record(struct perfdata_reader *reader, struct lane *lane,
				       struct perf_event_header header, const uint8_t *bytes)
{
	struct cursor body =
		cursor_over(bytes + RECORD_HEADER_SIZE, header.size - RECORD_HEADER_SIZE,
			    reader->description.decoder.swap);

	switch (header.type) {
	case RECORD_FINISHED_ROUND:
		/* The files of a folder cover the same time, so their rounds prove nothing. */
		return reader->input.next_part || reader->input.size_after
			       ? NULL
			       : delivery_end_round(&reader->delivery);
	case RECORD_COMPRESSED:
		return start_inflating(reader, lane, bytes, body);
	case RECORD_COMPRESSED2:
		return start_inflating(reader, lane, bytes, cursor_split(&body, cursor_u64(&body)));
	case RECORD_AUXTRACE:
		return skip_hardware_trace(reader, lane, cursor_u64(&body));
	case RECORD_TRACING_DATA:
		expect_tracing_data(reader, lane, &body);
		return NULL;
	case RECORD_DEFERRED_CHAIN:
		return description_note(&reader->description, NOTE_DEFERRED_CHAINS,
					"has deferred call chains; their user frames are skipped");
	default:
		if (header.type < RECORD_FIRST_SYNTHETIC || header.type > RECORD_LAST_KNOWN)
			return note_unknown(reader, header.type, bytes);
		TRY(describe(reader, header, &body));
		return body.overrun ? delivery_note_malformed(&reader->delivery, bytes) : NULL;
	}
}

static bool is_kernel_record(uint32_t type)
{
	return type && type < RECORD_DEFERRED_CHAIN;
}

static bool needs_sink(uint32_t type)
{
	return is_kernel_record(type) || type == RECORD_COMPRESSED || type == RECORD_COMPRESSED2;
}

/* Stops where the lane needs more bytes, or the other lane must go first. */
static struct error *parse(struct perfdata_reader *reader, struct lane *lane)
{
	bool swap = reader->description.decoder.swap, is_plain = lane == &reader->plain;

	while (!reader->ended && !(is_plain && reader->inflater.has_output)) {
		if (UNLIKELY(lane->payload))
			TRY(take_payload(reader, lane));
		if (unparsed(lane) < RECORD_HEADER_SIZE)
			break;

		const uint8_t *bytes = lane->block->bytes + lane->parsed;
		struct perf_event_header header = record_header(bytes, swap);

		if (UNLIKELY(header.size < RECORD_HEADER_SIZE))
			return end_at_damage(reader, bytes);
		if (UNLIKELY(!is_kernel_record(header.type)) &&
		    !memcmp(bytes, &(uint64_t){ FILE_MAGIC }, MAGIC_SIZE))
			return end_early(reader, "begins another recording",
					 delivery_offset_of(&reader->delivery, bytes));
		if (header.size > unparsed(lane))
			break;
		if (UNLIKELY(reader->in_preamble) && needs_sink(header.type)) {
			reader->in_preamble = false;
			break;
		}
		lane->parsed += header.size;
		TRY(is_kernel_record(header.type)
			    ? delivery_add(&reader->delivery, lane->block, bytes)
			    : take_other_record(reader, lane, header, bytes));
	}
	return NULL;
}

static void close_lane(struct lane *lane)
{
	if (lane->block)
		lane->block->open = false;
	*lane = (struct lane){};
}

/* Each file of a folder is bare records, with a zstd stream of its own. */
static struct error *begin_next_part(struct perfdata_reader *reader)
{
	bool found;

	TRY(input_next_part(&reader->input, &found));
	if (!found)
		return NULL;
	close_lane(&reader->plain);
	close_lane(&reader->inflated);
	inflater_deinit(&reader->inflater);
	reader->inflater = (struct inflater){};
	reader->description.name = reader->input.name;
	reader->data.end = reader->input.size;
	reader->ended = false;
	return NULL;
}

static struct error *end_of_data(struct perfdata_reader *reader)
{
	const struct input *input = &reader->input;
	bool is_inside_record =
		unparsed(&reader->plain) || reader->plain.payload || unparsed(&reader->inflated);

	reader->ended = true;
	if (input->failure)
		return description_note(&reader->description, NOTE_ENDED_EARLY,
					"cannot be read beyond offset %" PRIu64 ": %s",
					input->offset, strerror(input->failure));
	if (input->offset == reader->data.end)
		return is_inside_record ? end_early(reader, "is damaged",
						    input->offset - unparsed(&reader->plain))
					: begin_next_part(reader);
	if (is_inside_record || reader->data.end != END_OF_INPUT)
		return end_early(reader, "is cut off",
				 input->is_file ? input->size : input->offset);
	return begin_next_part(reader);
}

/* Sets @size to 0 when nothing came, as after a signal. */
static struct error *read_here(struct perfdata_reader *reader, size_t *size)
{
	TRY(make_room(reader, &reader->plain));

	struct block *block = reader->plain.block;
	size_t wanted = MIN(block->capacity - block->size, reader->data.end - reader->input.offset);
	ssize_t got = wanted ? input_read(&reader->input, block->bytes + block->size, wanted) : 0;

	*size = MAX(got, 0);
	block->size += *size;
	return got ? parse(reader, &reader->plain) : end_of_data(reader);
}

/* With small records, the reading takes too little of the time to be worth another thread. */
static bool has_stack_copies(const struct decoder *decoder)
{
	vector_for_each(layout, &decoder->layouts)
		if (layout->sample_type & PERF_SAMPLE_STACK_USER)
			return true;
	return false;
}

static struct error *read_plain(struct perfdata_reader *reader, size_t *size)
{
	struct block *block = NULL;

	if (has_stack_copies(&reader->description.decoder))
		TRY(read_ahead_take(&reader->ahead, &reader->input, reader->data.end,
				    &reader->delivery.sorter, &block));
	if (!block)
		return read_here(reader, size);

	/* The margin is counted as if it had been read too. */
	struct block_origin origin = { reader->input.offset - block->size + sizeof(origin), false };

	*size = block->size - READ_AHEAD_MARGIN;
	enter_block(&reader->plain, block, READ_AHEAD_MARGIN, origin);
	return parse(reader, &reader->plain);
}

static struct error *read_inflated(struct perfdata_reader *reader, size_t *size)
{
	TRY(make_room(reader, &reader->inflated));

	struct block *block = reader->inflated.block;

	*size = inflater_read(&reader->inflater, block->bytes + block->size,
			      block->capacity - block->size);
	block->size += *size;
	TRY(parse(reader, &reader->inflated));
	if (reader->inflater.is_damaged)
		return end_early(reader, "has damaged compressed data", reader->compressed_offset);
	return parse(reader, &reader->plain);
}

/* Waits for the input at most once, so that the caller stays responsive on a slow pipe. */
static struct error *read_some(struct perfdata_reader *reader)
{
	size_t size;

	TRY(parse(reader, &reader->plain));
	for (size_t total = 0; total < BYTES_PER_CALL && !reader->ended; total += size) {
		if (reader->inflater.has_output) {
			TRY(read_inflated(reader, &size));
			continue;
		}
		TRY(read_plain(reader, &size));
		if (!reader->input.is_file)
			break;
	}
	return NULL;
}

struct error *perfdata_read(struct perfdata_reader *reader, batch_sink *sink, void *context,
			    bool *done)
{
	reader->delivery.sink = sink;
	reader->delivery.context = context;
	if (!reader->ended) {
		TRY(read_some(reader));
		TRY(delivery_trim(&reader->delivery));
	}
	if (reader->ended && !reader->done)
		TRY(delivery_drain(&reader->delivery, &reader->done));
	*done = reader->done;
	return NULL;
}

/* A pipe describes itself in the records that come first. */
static struct error *read_preamble(struct perfdata_reader *reader)
{
	size_t size;

	reader->in_preamble = true;
	while (reader->in_preamble && !reader->ended) {
		TRY(read_plain(reader, &size));
		sorter_recycle(&reader->delivery.sorter);
	}
	if (!reader->description.decoder.layouts.count)
		return error_new("%s is cut off or damaged: it describes no event before offset "
				 "%" PRIu64,
				 reader->input.name,
				 reader->input.offset - unparsed(&reader->plain));
	return NULL;
}

static struct error *start_reading(struct perfdata_reader *reader, const char *path)
{
	TRY(input_open(&reader->input, path));
	reader->description.name = reader->input.name;
	reader->description.reads_folder = reader->input.folder;
	if (reader->input.size_after > MAX_QUEUED_BYTES)
		TRY(description_note(&reader->description, NOTE_OTHER_FILES,
				     "and the files beside it are too large to put wholly in time "
				     "order; some samples may lack names"));
	TRY(header_read(&reader->input, &reader->description, &reader->data));
	return reader->data.is_pipe_mode ? read_preamble(reader) : NULL;
}

struct error *perfdata_open(const char *path, struct recording *recording,
			    struct contents *contents, text_vector *notes,
			    struct perfdata_reader **result)
{
	struct perfdata_reader *reader;

	TRY_ALLOC(reader = calloc(1, sizeof(*reader)));
	reader->description = (struct description){ .recording = recording,
						    .contents = contents,
						    .notes = notes };
	delivery_init(&reader->delivery, &reader->description);

	struct error *error = start_reading(reader, path);

	if (error)
		perfdata_close(reader);
	else
		*result = reader;
	return error;
}

void perfdata_close(struct perfdata_reader *reader)
{
	if (!reader)
		return;
	read_ahead_stop(&reader->ahead);
	inflater_deinit(&reader->inflater);
	delivery_deinit(&reader->delivery);
	description_deinit(&reader->description);
	input_close(&reader->input);
	free(reader);
}

struct perfdata_progress perfdata_progress(const struct perfdata_reader *reader)
{
	const struct input *input = &reader->input;
	struct perfdata_progress progress = { input->offset, input->size, input->modified };

	if (input->is_file && (reader->done || progress.read > input->size))
		progress.read = input->size;
	progress.read += input->size_before;
	progress.size += input->size_before + input->size_after;
	return progress;
}
