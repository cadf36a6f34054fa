/* Saves parts of a history while sampling goes on: on a worker, one save at a time, in order. */
#pragma once

#include "base/file.h"
#include "base/units.h"
#include "session/session.h"

/* Beyond this, a save of everything replaces the one before it, and any other is refused. */
#define MAX_WAITING_SAVES 64

struct save_result {
	struct error *error;	    /* the receiver's to free */
	struct path path, old_path; /* where an earlier file went, or "" */
	uint64_t samples, bytes, duration;
};

struct output;
struct dump;

/* Of a dump that has been finished and committed. */
struct save_result save_result_of(const struct output *output, const struct dump *dump);
/*
 * "saved 4,995 samples (5s, 412.3 KB) to perf.data; the earlier one is perf.data.20260101-120000"
 */
struct sentence save_result_text(const struct save_result *result);

struct saver_config {
	const char *path;
	size_t keep; /* how many of this saver's files to leave; 0 for all */
	bool store_binaries;
};

struct saver {
	struct session *session;
	struct saver_config config;
	uint64_t requests; /* ever */
	VECTOR(struct save *) queue;
	VECTOR(struct stat) files; /* oldest first */
};

/*
 * Pins @range now. Unless @shown_cmdlines is NULL, only the jobs in it keep their command lines.
 * The save may empty that map.
 */
MUST_CHECK struct error *saver_request(struct saver *saver, struct time_range range,
				       struct map *shown_cmdlines);
/* Call after each request and workers_collect(), until it is false. True if a save has ended. */
bool saver_advance(struct saver *saver, struct save_result *result);
/* Waits for the next save to end. False if there is none. */
bool saver_wait(struct saver *saver, struct save_result *result);
/* Completes the saves that were requested. */
void saver_deinit(struct saver *saver);

static inline bool saver_is_busy(const struct saver *saver)
{
	return saver->queue.count;
}
