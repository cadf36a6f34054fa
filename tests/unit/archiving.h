/* Writing a session into an archive and reading that again. Anything that fails, fails the test. */
#pragma once

#include "testing.h"

#include "archive/archiver.h"
#include "archive/loader.h"

/* Archives all of @session in the folder "days", and gives a session that has all of that. */
static inline struct session *archive_and_load(struct session *session)
{
	AUTO(text_vector_free) text_vector notes = {};
	AUTO(archive_deinit) struct archive archive = {};
	struct archiver *archiver;
	struct session *loaded;
	struct folder folder;

	assert_ok(folder_open(&folder, "days", (struct archive_limits){}, &notes));
	assert_ok(archiver_new(session, &folder, &archiver));
	assert_ok(archiver_finish(archiver, &notes));
	archiver_free(archiver);
	assert_ok(archive_open(&archive, "days", &notes));
	assert_ok(session_open_archive(session->workspace, &archive,
				       (struct time_range[LOADED_RANGES]){ ALL_TIME },
				       &(struct session_options){}, &loaded));
	return loaded;
}
