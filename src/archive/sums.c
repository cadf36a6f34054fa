#include "archive/sums.h"

#include "archive/packing.h"
#include "perfdata/inflater.h"

#define UNPACK_STEP (128 * KIB)

void sums_deinit(struct sums *sums)
{
	buffer_deinit(&sums->head);
	for (enum sums_column column = 0; column < SUMS_COLUMNS; column++)
		buffer_deinit(&sums->columns[column]);
	*sums = (struct sums){};
}

struct error *sums_pack(const struct sums *sums, struct buffer *out)
{
	AUTO_BUFFER struct buffer body = {};
	struct error *error = NULL;
	struct packer *packer;

	TRY(packer_new(&packer));
	for (enum sums_column column = 0; column < SUMS_COLUMNS; column++)
		buffer_varint(&body, sums->columns[column].size);
	for (const struct buffer *column = sums->columns;
	     !error && column < sums->columns + SUMS_COLUMNS; column++)
		error = pack(packer, cursor_over(column->data, column->size, false), &body);
	packer_free(packer);
	TRY(error);
	chunk_add(out, CHUNK_SUMS, &body);
	return buffer_check(out);
}

/* The memory grows with what comes out, and not with what the chunk claims. */
static struct error *unpack_column(struct inflater *inflater, uint64_t size, struct buffer *column)
{
	while (column->size < size && inflater->has_output) {
		size_t step = MIN(size - column->size, UNPACK_STEP);
		void *room = buffer_room(column, step);

		TRY_ALLOC(room);
		column->size += inflater_read(inflater, room, step);
	}
	return inflater->is_damaged || column->size < size
		       ? error_new("its sums cannot be unpacked")
		       : NULL;
}

struct error *sums_unpack(struct sums *sums, struct cursor body)
{
	AUTO(inflater_deinit) struct inflater inflater = {};
	uint64_t sizes[SUMS_COLUMNS], total = 0;

	for (enum sums_column column = 0; column < SUMS_COLUMNS; column++) {
		sizes[column] = cursor_varint(&body);
		total = saturating_add(total, sizes[column]);
	}
	if (total > MAX_UNPACKED_CHUNK_SIZE)
		return error_new("its sums claim more than %s, which is the limit",
				 format_size(MAX_UNPACKED_CHUNK_SIZE).text);
	TRY(inflater_add(&inflater, body));
	for (enum sums_column column = 0; column < SUMS_COLUMNS; column++)
		TRY(unpack_column(&inflater, sizes[column], &sums->columns[column]));
	return NULL;
}

struct error *sums_read(struct sums *sums, int fd, struct sums_place place)
{
	AUTO_BUFFER struct buffer chunk = {};
	struct cursor body;

	if (!read_segment_head(fd, &sums->head) || !read_part(fd, place.offset, place.size, &chunk))
		return error_new("its sums cannot be read");

	struct cursor bytes = cursor_over(chunk.data, chunk.size, false);

	if (chunk_next(&bytes, &body) != CHUNK_SUMS)
		return error_new("its sums are damaged");
	return sums_unpack(sums, body);
}
