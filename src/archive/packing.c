#include "archive/packing.h"

#include <zstd.h>

#define LEVEL 7
#define WINDOW_BITS 20
#define TABLE_BITS 16
#define STEP (128 * KIB)

struct error *packer_new(struct packer **packer)
{
	ZSTD_CCtx *context = ZSTD_createCCtx();

	TRY_ALLOC(context);
	ZSTD_CCtx_setParameter(context, ZSTD_c_compressionLevel, LEVEL);
	ZSTD_CCtx_setParameter(context, ZSTD_c_windowLog, WINDOW_BITS);
	ZSTD_CCtx_setParameter(context, ZSTD_c_hashLog, TABLE_BITS);
	ZSTD_CCtx_setParameter(context, ZSTD_c_chainLog, TABLE_BITS);
	*packer = (struct packer *)context;
	return NULL;
}

void packer_free(struct packer *packer)
{
	ZSTD_freeCCtx((ZSTD_CCtx *)packer);
}

struct error *pack(struct packer *packer, struct cursor bytes, struct buffer *out)
{
	ZSTD_inBuffer input = { bytes.at, bytes.left, 0 };

	for (size_t left = bytes.left; left;) {
		ZSTD_outBuffer output = { buffer_room(out, STEP), STEP, 0 };

		TRY_ALLOC(output.dst);
		left = ZSTD_compressStream2((ZSTD_CCtx *)packer, &output, &input, ZSTD_e_flush);
		if (ZSTD_isError(left))
			return error_new("cannot compress: %s", ZSTD_getErrorName(left));
		out->size += output.pos;
	}
	return NULL;
}
