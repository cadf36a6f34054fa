/* An export from the screen: the loop makes its extract in steps, and a worker writes that. */
#pragma once

#include "export/export.h"
#include "ui/message.h"

enum export_stage { EXPORT_IDLE, EXPORT_EXTRACTING, EXPORT_WRITING };

/* It must not be moved while it is not idle. */
struct exporting {
	struct workers *workers;
	struct message *message; /* it says here how the export ended */
	bool with_cmdlines;
	enum export_stage stage;
	struct label path;
	struct extractor *extractor;
	struct extract extract;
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
/* Whether exporting_step() has something to do. */
bool exporting_is_busy(const struct exporting *exporting);
void exporting_step(struct exporting *exporting, uint64_t deadline);
/* How far it has come, or "" when it is idle. */
struct sentence exporting_progress(const struct exporting *exporting);
/* Waits for the end of the export, and returns a failure that has not been seen. */
MUST_CHECK struct error *exporting_finish(struct exporting *exporting);
