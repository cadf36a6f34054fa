#include "archive/chunk_reader.h"

#include "archive/segment.h"
#include "base/units.h"

#define MAX_KEPT_BYTES (16 * MIB)
#define UNPACK_STEP (128 * KIB)

void chunk_reader_init(struct chunk_reader *reader, struct cursor chunks)
{
	*reader = (struct chunk_reader){ .chunks = chunks, .rest = chunks };
}

void chunk_reader_deinit(struct chunk_reader *reader)
{
	inflater_deinit(&reader->inflater);
	buffer_deinit(&reader->bytes);
}

void chunk_reader_rewind(struct chunk_reader *reader)
{
	if (reader->has_dropped_chunks) {
		chunk_reader_deinit(reader);
		chunk_reader_init(reader, reader->chunks);
	}
	reader->rest = reader->chunks;
	reader->position = reader->slices = 0;
}

/* The memory grows with what comes out, and not with what the chunk claims. */
static struct error *unpack(struct chunk_reader *reader, struct cursor packed, size_t size)
{
	struct buffer *bytes = &reader->bytes;

	if (reader->position + size > MAX_KEPT_BYTES) {
		reader->has_dropped_chunks = true;
		reader->position = 0;
	}
	bytes->size = reader->position;
	TRY(inflater_add(&reader->inflater, packed));
	while (reader->inflater.has_output && bytes->size <= reader->position + size) {
		void *room = buffer_room(bytes, UNPACK_STEP);

		TRY_ALLOC(room);
		bytes->size += inflater_read(&reader->inflater, room, UNPACK_STEP);
	}
	if (reader->inflater.is_damaged)
		return error_new("its data cannot be unpacked");
	if (bytes->size != reader->position + size)
		return error_new("a chunk has the wrong size");
	return NULL;
}

static struct error *unpack_columns(struct chunk_reader *reader, struct cursor body)
{
	uint64_t sizes[COLUMN_KINDS], total = 0;

	for (enum column_kind kind = 0; kind < COLUMN_KINDS; kind++) {
		sizes[kind] = cursor_varint(&body);
		total = saturating_add(total, sizes[kind]);
	}
	if (total > MAX_UNPACKED_CHUNK_SIZE)
		return error_new("a chunk claims more than %s, which is the limit",
				 format_size(MAX_UNPACKED_CHUNK_SIZE).text);
	if (reader->position == reader->bytes.size)
		TRY(unpack(reader, body, total));

	struct cursor bytes = cursor_over(reader->bytes.data, reader->bytes.size, false);

	cursor_take(&bytes, reader->position);
	reader->position += total;
	for (enum column_kind kind = 0; kind < COLUMN_KINDS; kind++)
		reader->columns[kind] = cursor_split(&bytes, sizes[kind]);
	return NULL;
}

struct error *chunk_reader_next(struct chunk_reader *reader, bool *has_chunk)
{
	struct segment_summary summary = {};
	struct cursor body;

	*has_chunk = false;
	if (!chunk_next_data(&reader->rest, &body))
		return check_segment_end(reader->rest);

	struct error *error = summary_decode(&body, &summary);
	size_t slices = summary.levels.count;

	vector_free(&summary.levels);
	TRY(error);
	TRY(unpack_columns(reader, body));
	reader->slices += slices;
	*has_chunk = true;
	return NULL;
}
