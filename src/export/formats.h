/* The writers behind export_samples(). */
#pragma once

#include "base/output.h"
#include "export/selection.h"

/* How much a writer gathers before it writes. */
#define EXPORT_CHUNK_SIZE (256 * KIB)

MUST_CHECK struct error *export_svg(struct selection *selection, struct output *output);
MUST_CHECK struct error *export_folded(struct selection *selection, struct output *output);
MUST_CHECK struct error *export_pprof(struct selection *selection, struct output *output);
MUST_CHECK struct error *export_sqlite(struct selection *selection, struct output *output);

static inline MUST_CHECK struct error *export_flush(struct output *output, struct buffer *bytes)
{
	return write_buffer(output->fd, output->path.text, bytes);
}
