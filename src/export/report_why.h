/* Findings as a text for a ticket, or as rows for programs. */
#pragma once

#include "export/sheet.h"
#include "why/findings.h"

struct why_report {
	const struct findings *findings;
	const struct query *query; /* They were found in this. */
	const text_vector *inputs; /* The commands read these. Without any, they sample anew. */
	size_t most;
	char *const *command; /* Unless it is NULL or empty, this was run to be sampled. */
};

MUST_CHECK struct error *report_why(const struct why_report *report, enum sheet_format format,
				    struct buffer *out);
