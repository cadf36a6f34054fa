/* An export from the screen: the loop makes its extract in steps, and a worker writes that. */
#pragma once

#include "export/export.h"
#include "ui/view.h"

enum export_stage { EXPORT_IDLE, EXPORT_EXTRACTING, EXPORT_WRITING };

/* It must not be moved while it is not idle. */
struct exporting {
	struct workers *workers;
	struct message *message; /* it says here how the export ended */
	bool with_cmdlines;
	enum export_stage stage;
	struct label path;
	/* The second of each is for the baseline of a comparison. An extractor goes once it is
	 * done. */
	struct extractor *extractors[2];
	struct extract extracts[2];
	struct export_output writing;
	struct job job;
	struct error *error; /* of the last export, until the caller has seen it drawn */
};

static inline struct exporting exporting_idle(struct workers *workers, struct message *message,
					      bool with_cmdlines)
{
	return (struct exporting){ .workers = workers,
				   .message = message,
				   .with_cmdlines = with_cmdlines };
}

/* It must be idle. The file is named after the time. */
MUST_CHECK struct error *exporting_start(struct exporting *exporting, enum export_format format,
					 const struct query *query, const text_vector *branch);
/* The same for a differential flame graph: @query, and the baseline that @view compares it with. */
MUST_CHECK struct error *exporting_start_comparison(struct exporting *exporting,
						    const struct query *query,
						    const text_vector *branch,
						    const struct view *view);
/* What a format gives, for the menu. */
const char *exporting_description(enum export_format format, bool is_comparing);
/* Whether exporting_step() has something to do. */
bool exporting_is_busy(const struct exporting *exporting);
void exporting_step(struct exporting *exporting, uint64_t deadline);
/* How far it has come, or "" when it is idle. */
struct sentence exporting_progress(const struct exporting *exporting);
/* Waits for the end of the export, and returns a failure that has not been seen. */
MUST_CHECK struct error *exporting_finish(struct exporting *exporting);
