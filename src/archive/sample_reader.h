/* Reads the samples of one segment into a loader's session, in steps that each take a moment. */
#pragma once

#include "archive/chunk_reader.h"
#include "archive/loader.h"

/* All zeroes is ready for sample_reader_open(). */
struct sample_reader {
	struct loader *loader;
	struct open_head head;
	struct chunk_reader chunks;
	struct column_reader *columns;
	struct record record;
	struct record fork; /* Unless its type is 0, it waits for the COMM that follows it. */
	bool has_names;	    /* All chunks have been read for those. */
	bool is_only_for_releases; /* It lies beyond the ranges, and may free their blocks. */
	size_t sound_chunks, chunks_read;
	struct time_range times; /* of the sound chunks, by the wall clock */
	struct error *damage;	 /* what has ended them, if anything */
};

/* @file must outlive the reader, which needs sample_reader_deinit() even after a failure. */
MUST_CHECK struct error *sample_reader_open(struct sample_reader *reader, struct loader *loader,
					    struct cursor file);
void sample_reader_deinit(struct sample_reader *reader);
/* A damaged segment fails at the last step, when all that lies before the damage has been added. */
MUST_CHECK struct error *sample_reader_step(struct sample_reader *reader, bool *is_done);
