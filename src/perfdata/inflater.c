#include "perfdata/inflater.h"

#include <zstd.h>

/* 128 MB, which is what the highest compression level asks for. */
#define MAX_WINDOW_BITS 27

void inflater_deinit(struct inflater *inflater)
{
	ZSTD_freeDCtx(inflater->stream);
	buffer_deinit(&inflater->piece);
}

struct error *inflater_add(struct inflater *inflater, struct cursor piece)
{
	if (!inflater->stream) {
		TRY_ALLOC(inflater->stream = ZSTD_createDCtx());
		ZSTD_DCtx_setParameter(inflater->stream, ZSTD_d_windowLogMax, MAX_WINDOW_BITS);
	}
	inflater->piece.size = inflater->used = 0;
	buffer_add(&inflater->piece, piece.at, piece.left);
	inflater->has_output = piece.left;
	return buffer_check(&inflater->piece);
}

size_t inflater_read(struct inflater *inflater, void *bytes, size_t size)
{
	ZSTD_inBuffer in = { inflater->piece.data, inflater->piece.size, inflater->used };
	ZSTD_outBuffer out = { bytes, size, 0 };

	inflater->is_damaged = ZSTD_isError(ZSTD_decompressStream(inflater->stream, &out, &in));
	inflater->used = in.pos;
	inflater->has_output = !inflater->is_damaged && (in.pos < in.size || out.pos == out.size);
	return out.pos;
}
