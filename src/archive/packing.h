/* The columns of a segment's chunks form one zstd stream, so that each can refer to those before.
 */
#pragma once

#include "base/buffer.h"
#include "base/cursor.h"

struct packer;
struct unpacker;

/* Both fail in a ptop that was built without zstd. */
MUST_CHECK struct error *packer_new(struct packer **packer);
MUST_CHECK struct error *unpacker_new(struct unpacker **unpacker);
/* These accept NULL. */
void packer_free(struct packer *packer);
void unpacker_free(struct unpacker *unpacker);

/* Appends all that a reader needs to get @bytes back, in blocks of their own. */
MUST_CHECK struct error *pack(struct packer *packer, struct cursor bytes, struct buffer *out);
/* Fails if @out would grow beyond @limit. */
MUST_CHECK struct error *unpack(struct unpacker *unpacker, struct cursor bytes, size_t limit,
				struct buffer *out);
