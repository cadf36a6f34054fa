#include "export/gzip.h"

#include <zlib.h>

#define GZIP_HEADER 16 /* added to the window's bits */
#define MEMORY_LEVEL 8

struct gzip {
	const struct destination *destination;
	z_stream stream;
	uint8_t packed[64 * KIB];
};

struct error *gzip_new(const struct destination *destination, struct gzip **result)
{
	AUTO_FREE struct gzip *gzip = calloc(1, sizeof(*gzip));

	TRY_ALLOC(gzip);
	gzip->destination = destination;
	if (deflateInit2(&gzip->stream, Z_BEST_SPEED, Z_DEFLATED, MAX_WBITS + GZIP_HEADER,
			 MEMORY_LEVEL, Z_DEFAULT_STRATEGY) != Z_OK)
		return error_no_memory();
	*result = TAKE(gzip);
	return NULL;
}

void gzip_free(struct gzip *gzip)
{
	if (gzip)
		deflateEnd(&gzip->stream);
	free(gzip);
}

struct error *gzip_write(struct gzip *gzip, struct buffer *bytes, bool is_last)
{
	z_stream *stream = &gzip->stream;

	TRY(buffer_check(bytes));
	stream->next_in = (uint8_t *)bytes->data;
	stream->avail_in = bytes->size;
	bytes->size = 0;
	do {
		stream->next_out = gzip->packed;
		stream->avail_out = sizeof(gzip->packed);
		deflate(stream, is_last ? Z_FINISH : Z_NO_FLUSH);
		TRY(destination_write(gzip->destination, gzip->packed,
				      sizeof(gzip->packed) - stream->avail_out));
	} while (!stream->avail_out);
	return NULL;
}
