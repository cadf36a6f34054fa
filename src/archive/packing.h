/*
 * The columns of a segment's chunks form one zstd stream, so that each can refer to those before.
 */
#pragma once

#include "base/buffer.h"
#include "base/cursor.h"

struct packer;

MUST_CHECK struct error *packer_new(struct packer **packer);
/* Accepts NULL. */
void packer_free(struct packer *packer);

/* Appends all that an inflater needs to get @bytes back, in blocks of their own. */
MUST_CHECK struct error *pack(struct packer *packer, struct cursor bytes, struct buffer *out);
