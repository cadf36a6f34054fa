/*
 * Makes an extract of the samples that a query shows, in steps short enough for a screen to go on
 * meanwhile. It pins its range at once, so a live history may move on.
 */
#pragma once

#include "export/extract.h"
#include "query/query.h"

struct extract_request {
	/* Its keys only say what its text and the branch are matched against. */
	struct query query;
	const text_vector *branch; /* see branch.h; or NULL */
	bool every_event;   /* without an event in the query: all, and not the first with samples */
	bool keeps_samples; /* with the counters, instead of totals */
	bool wants_cmdlines; /* without it, the extract has none, so no exporter can pass one on */
	bool wants_lines;    /* which takes loading debug information */
};

struct extractor;

/* Copies the request. @extract must be empty, and needs extract_deinit() whatever happens. */
MUST_CHECK struct error *extractor_new(const struct extract_request *request,
				       struct extract *extract, struct extractor **extractor);
/* Accepts NULL. */
void extractor_free(struct extractor *extractor);

/* Works until about @deadline, or until it has to wait for names. After a failure, only free it. */
MUST_CHECK struct error *extractor_step(struct extractor *extractor, uint64_t deadline, bool *done);
/* Whether a step can do nothing until the workers have delivered. */
bool extractor_is_waiting(const struct extractor *extractor);
/* For when the workers have no job left, so that the names still missing will never come. */
void extractor_stop_waiting(struct extractor *extractor);
/* From 0 to 1. */
double extractor_progress(const struct extractor *extractor);

/* All of that at once, for a front end that can wait. */
MUST_CHECK struct error *extract_now(const struct extract_request *request,
				     struct extract *extract);
