/* The writers behind export_write(). Each may run on any thread. */
#pragma once

#include "export/export.h"

/* How much a writer gathers before it writes. */
#define EXPORT_CHUNK_SIZE (256 * KIB)

MUST_CHECK struct error *export_svg(struct export_output *output);
MUST_CHECK struct error *export_folded(struct export_output *output);
MUST_CHECK struct error *export_pprof(struct export_output *output);
MUST_CHECK struct error *export_sqlite(struct export_output *output);
MUST_CHECK struct error *export_postgresql(struct export_output *output);

/* Says that @done of @count things have been dealt with. Cheap enough to call for each. */
static inline void export_report_progress(struct export_output *output, size_t done, size_t count)
{
	if (done % 4096 == 0)
		atomic_store_explicit(&output->percent_done, (unsigned)percent(done, count),
				      memory_order_relaxed);
}
