/*
 * The sink that writes a perf.data. It either follows a live session, and keeps only the names of
 * what the samples hit; or it is a save, which a worker writes from a pinned selection.
 */
#pragma once

#include "base/output.h"
#include "base/write_queue.h"
#include "perfdata/writer.h"
#include "save/dump.h"
#include "save/sink.h"

/* While a pipe's reader is this far behind, new samples are counted as lost. */
#define MAX_RECORDER_BACKLOG (64 * MIB)

enum recorder_stage { RECORDER_WRITING, RECORDER_NAMING, RECORDER_CLOSING };

struct recorder {
	struct sink sink;
	enum recorder_stage stage;
	const char *path;
	bool stores_binaries; /* in the cache on disk */
	struct output output;
	struct write_queue queue; /* It is closed unless a live session goes to a stream. */
	struct perfdata_writer *writer;
	struct buffer records; /* that the writer has not had yet */
	struct dump dump;
	uint64_t dropped; /* samples that the file has not yet been told of */
	uint64_t end;	  /* by the records' clock; it may lie within the last slice */

	/* These are for a save. */
	struct selection selection;
	struct recording recording; /* a shallow copy, as the session may add events meanwhile */
	bool is_whole, hides_cmdlines;
	struct map shown_cmdlines;
};

struct save_result {
	struct error *error;	    /* the receiver's to free */
	struct path path, old_path; /* where an earlier file went, or "" */
	uint64_t samples, bytes, duration;
};

/*
 * Opens @path, which must outlive the recorder, for a session without a budget. Like the next, it
 * gives a recorder that needs sink_free() even after a failure, unless that is NULL.
 */
MUST_CHECK struct error *recorder_new(const char *path, bool stores_binaries,
				      struct recorder **recorder);
/*
 * Pins @range, and needs no sink_begin(). Unless @shown_cmdlines is NULL, only the command lines in
 * that map are saved. The recorder takes the map's contents.
 */
MUST_CHECK struct error *recorder_new_save(const char *path, bool stores_binaries,
					   struct session *session, struct time_range range,
					   struct map *shown_cmdlines, struct recorder **recorder);

/* No worker may have the recorder. */
struct save_result recorder_result(const struct recorder *recorder);
/*
 * "saved 4,995 samples (5s, 412.3 KB) to perf.data; the earlier one is perf.data.20260101-120000"
 */
struct sentence save_result_text(const struct save_result *result);
