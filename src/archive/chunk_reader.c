#include "archive/chunk_reader.h"

#include "archive/segment.h"
#include "base/units.h"

struct error *chunk_reader_init(struct chunk_reader *reader, struct cursor chunks)
{
	*reader = (struct chunk_reader){ .rest = chunks };
	return unpacker_new(&reader->unpacker);
}

void chunk_reader_deinit(struct chunk_reader *reader)
{
	unpacker_free(TAKE(reader->unpacker));
	buffer_deinit(&reader->bytes);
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
	reader->bytes.size = 0;
	TRY(unpack(reader->unpacker, body, total, &reader->bytes));
	if (reader->bytes.size != total)
		return error_new("a chunk has the wrong size");

	struct cursor bytes = cursor_over(reader->bytes.data, reader->bytes.size, false);

	for (enum column_kind kind = 0; kind < COLUMN_KINDS; kind++)
		reader->columns[kind] = cursor_split(&bytes, sizes[kind]);
	return NULL;
}

struct error *chunk_reader_next(struct chunk_reader *reader, bool *has_chunk)
{
	struct segment_summary summary = {};
	struct cursor body;

	*has_chunk = false;
	if (chunk_next(&reader->rest, &body) != CHUNK_DATA)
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
