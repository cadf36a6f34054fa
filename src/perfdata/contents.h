/* What a perf.data holds beside its records and the recording's description. */
#pragma once

#include "base/clock.h"
#include "record/recording.h"
#include "symbols/binary.h"

struct build_id_entry {
	struct build_id build_id;
	bool is_kernel;
	char *path;
};

/* The names that a file carries for one binary. */
struct saved_binary {
	struct binary_identity identity; /* owns its path; the serial and mtime are not stored */
	VECTOR(struct saved_name) names; /* own their text */
};

/* What the counters counted during one interval. */
struct saved_reading {
	struct time_range interval;
	struct counter_value *changes; /* by counter, then by CPU below cpus_available */
};

/* Samples that never reached the recording, beside those in LOST records. */
struct saved_losses {
	uint64_t time, overwritten, skipped, thinned;
};

/* All zeroes is empty. Everything but the build-ids and sample times is in ptop's trailer. */
struct contents {
	VECTOR(struct build_id_entry) build_ids;
	struct time_range sample_times; /* first and last, inclusive */
	struct time_range span;		/* that the recording covers, with or without samples */
	VECTOR(struct time_range) gaps; /* in the span, of which nothing is known */
	uint64_t waits_since;		/* Waits were sampled from then on, or it is 0. */
	pause_vector pauses;
	VECTOR(struct saved_binary) binaries;
	VECTOR(struct saved_reading) readings;
	VECTOR(struct saved_losses) losses;
};

void contents_deinit(struct contents *contents);
