#include "archive/packing.h"

#ifdef HAVE_ZSTD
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

struct error *unpacker_new(struct unpacker **unpacker)
{
	TRY_ALLOC(*unpacker = (struct unpacker *)ZSTD_createDCtx());
	return NULL;
}

void packer_free(struct packer *packer)
{
	ZSTD_freeCCtx((ZSTD_CCtx *)packer);
}

void unpacker_free(struct unpacker *unpacker)
{
	ZSTD_freeDCtx((ZSTD_DCtx *)unpacker);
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

struct error *unpack(struct unpacker *unpacker, struct cursor bytes, size_t limit,
		     struct buffer *out)
{
	ZSTD_inBuffer input = { bytes.at, bytes.left, 0 };

	for (bool is_full = false; input.pos < input.size || is_full;) {
		ZSTD_outBuffer output = { buffer_room(out, STEP), STEP, 0 };

		TRY_ALLOC(output.dst);
		if (ZSTD_isError(ZSTD_decompressStream((ZSTD_DCtx *)unpacker, &output, &input)) ||
		    (out->size += output.pos) > limit)
			return error_new("its data cannot be unpacked");
		is_full = output.pos == output.size;
	}
	return NULL;
}
#else
static struct error *lacking(void)
{
	return error_new("this ptop was built without zstd, which archives need; install "
			 "libzstd-dev and rebuild");
}

struct error *packer_new(UNUSED struct packer **packer)
{
	return lacking();
}

struct error *unpacker_new(UNUSED struct unpacker **unpacker)
{
	return lacking();
}

void packer_free(UNUSED struct packer *packer)
{
}

void unpacker_free(UNUSED struct unpacker *unpacker)
{
}

struct error *pack(UNUSED struct packer *packer, UNUSED struct cursor bytes,
		   UNUSED struct buffer *out)
{
	return lacking();
}

struct error *unpack(UNUSED struct unpacker *unpacker, UNUSED struct cursor bytes,
		     UNUSED size_t limit, UNUSED struct buffer *out)
{
	return lacking();
}
#endif
