/*
 * Records in few bytes. Like things go into one column, which a compressor then finds the patterns
 * of. A stack is written from its root: each frame as its rank among those that have followed the
 * one before it, since a call leads to few places. Both sides learn those as they go, so the chunks
 * of a segment must be read in order.
 */
#pragma once

#include "base/buffer.h"
#include "base/table.h"
#include "record/record.h"

enum column_kind {
	COLUMN_SOURCES, /* what each record is: see columns.c */
	COLUMN_TIMES,
	COLUMN_CPUS_OF_SAMPLES,
	COLUMN_PERIODS,
	COLUMN_STEPS,
	COLUMN_FRAMES,	/* of the steps that are taken for the first time */
	COLUMN_EXTRAS,	/* items and payloads */
	COLUMN_RECORDS, /* all but samples, as in a perf.data */
	COLUMN_TRAILER,
	COLUMN_KINDS,
};

struct sample_source_key {
	int32_t pid, tid;
	uint64_t cgroup, event;
};

struct sample_source {
	struct sample_source_key key;
	uint64_t period; /* of its last sample */
};

struct recording;

struct column_writer {
	struct decoder decoder; /* It has the layouts of the records that are no samples. */
	uint64_t time;		/* of the last record, as a reader will have it */
	uint64_t start;
	struct buffer columns[COLUMN_KINDS];
	struct table sources;
	struct map frames, ranks; /* + 1: by address; by the pair of frames */
	u32_vector callees;	  /* how many each frame has */
};

/* The writer needs column_writer_deinit() even after a failure. */
MUST_CHECK struct error *column_writer_init(struct column_writer *writer,
					    const struct recording *recording, uint64_t start);
void column_writer_deinit(struct column_writer *writer);
/* Sets the layout of @record. A sample keeps its time only to the slice, unless @is_exact. */
MUST_CHECK struct error *column_writer_add(struct column_writer *writer, struct record *record,
					   uint32_t event, bool is_exact);

/* Most frames only ever have one callee, which therefore needs no allocation. */
struct known_frame {
	uint64_t address;
	uint32_t first_callee;	/* It is 0 until there is one. */
	uint32_t later_callees; /* It is 1 + the position of their list, or 0. */
};

struct column_reader {
	struct decoder decoder;
	uint64_t time, start;
	struct cursor columns[COLUMN_KINDS]; /* the caller's to set for each chunk */
	VECTOR(struct sample_source) sources;
	VECTOR(struct known_frame) frames;
	VECTOR(u32_vector) callee_lists;
	uint64_t chain[RECORD_MAX_SIZE / sizeof(uint64_t)];
};

/* @reader must be all zeroes, and needs column_reader_deinit() even after a failure. */
MUST_CHECK struct error *column_reader_init(struct column_reader *reader,
					    const struct recording *recording, uint64_t start);
void column_reader_deinit(struct column_reader *reader);

static inline bool column_reader_has_more(const struct column_reader *reader)
{
	return reader->columns[COLUMN_SOURCES].left;
}

/*
 * @record must be all zeroes, or the one before. A sample comes without its stack, and one of the
 * next two must follow.
 */
MUST_CHECK struct error *column_reader_next(struct column_reader *reader, struct record *record);
MUST_CHECK struct error *column_reader_stack(struct column_reader *reader, struct record *record);
MUST_CHECK struct error *column_reader_skip_stack(struct column_reader *reader);
