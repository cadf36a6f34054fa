/* Writing a session into an archive and reading that again. Anything that fails, fails the test. */
#pragma once

#include "testing.h"

#include "archive/archiver.h"
#include "archive/source.h"

/* Gives a session that holds the samples of @range of the archive in the folder "days". */
static inline struct session *load_archive(struct workspace *workspace, struct time_range range)
{
	struct session *loaded;

	assert_ok(session_open_archive(workspace, "days", &(struct session_options){}, &loaded));
	assert_ok(source_seek(&loaded,
			      &(struct source_view){ .ranges = { range }, .needs_samples = true },
			      source_load));
	return loaded;
}

/* Archives all of @session in that folder, and gives a session that holds all of it. */
static inline struct session *archive_and_load(struct session *session)
{
	AUTO(text_vector_free) text_vector notes = {};
	struct sink *sink;

	assert_ok(archiver_new("days", (struct archive_limits){}, &notes, &sink));
	assert_ok(sink_begin(sink, session, &notes));
	assert_ok(sink_finish(sink));
	assert_false(sink_report(sink).is_failure);
	sink_free(sink);
	return load_archive(session->workspace, ALL_TIME);
}
