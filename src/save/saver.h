/* A queue of saves, which are written one at a time and in order while sampling goes on. */
#pragma once

#include "save/recorder.h"

/* Beyond this, a save of everything replaces the one before it, and any other is refused. */
#define MAX_WAITING_SAVES 64

struct saver_config {
	const char *path;
	size_t keep; /* how many of this saver's files to leave; 0 for all */
	bool store_binaries;
};

struct saver {
	struct session *session;
	struct saver_config config;
	uint64_t requests; /* ever */
	VECTOR(struct recorder *) queue;
	VECTOR(struct stat) files; /* oldest first */
};

/* Pins @range now. See recorder_new_save() for @shown_cmdlines, which may be NULL. */
MUST_CHECK struct error *saver_request(struct saver *saver, struct time_range range,
				       struct map *shown_cmdlines);
/* Has the save that was just requested open on the event @name. Call it before saver_advance(). */
void saver_note_event(struct saver *saver, const char *name);
/*
 * Call this after each request and workers_collect(), and at the deadline. It returns true if a
 * save has ended, and must then be called again.
 */
bool saver_advance(struct saver *saver, struct save_result *result);
/* Waits for the next save to end. False if there is none. */
bool saver_wait(struct saver *saver, struct save_result *result);
/* Completes the saves that were requested. */
void saver_deinit(struct saver *saver);

static inline bool saver_is_busy(const struct saver *saver)
{
	return saver->queue.count;
}

static inline uint64_t saver_deadline(const struct saver *saver)
{
	return saver_is_busy(saver) ? saver->queue.items[0]->sink.deadline : UINT64_MAX;
}
