/*
 * Writes pprof's profile.proto from the stacks of an extract. Its fields may come in any order, so
 * strings, mappings, functions and locations are each written when they are first used.
 */
#pragma once

#include "export/extract.h"
#include "export/gzip.h"

/* A failed allocation anywhere marks @out as failed, which is checked when it is written. */
struct pprof_writer {
	const struct extract *extract;
	struct gzip *gzip;
	uint64_t written; /* bytes, before compression */
	size_t max_depth; /* A deeper stack keeps its innermost frames, and is marked as broken. */
	struct buffer out, message, part, sample, numbers;
	struct buffer escaped;
	struct map strings, mappings, functions; /* their ids */
	bool *has_location; /* by position; the one after the last is the mark of a cut */
	uint64_t string_count;
};

/* It needs pprof_writer_deinit() even when this fails. */
MUST_CHECK struct error *pprof_writer_init(struct pprof_writer *writer,
					   const struct extract *extract,
					   struct destination *destination);
void pprof_writer_deinit(struct pprof_writer *writer);

/* pprof takes the first mapping for the program's. This makes it that of the hottest program. */
void pprof_put_main_mapping(struct pprof_writer *writer);
/* Each sample has a value for each type, in this order. */
void pprof_put_type(struct pprof_writer *writer, const char *name, const char *unit);
/* Also makes @name the type that is shown at first. */
void pprof_put_period(struct pprof_writer *writer, const char *name, const char *unit,
		      uint64_t period);

/* These are for the next sample. Their texts must stay where they are until the end. */
void pprof_add_label(struct pprof_writer *writer, const char *key, const char *text);
void pprof_add_number_label(struct pprof_writer *writer, const char *key, int64_t number);
MUST_CHECK struct error *pprof_put_sample(struct pprof_writer *writer, uint32_t stack,
					  const uint64_t *values, size_t count);

/* How large the profile is so far, before compression. */
static inline uint64_t pprof_size(const struct pprof_writer *writer)
{
	return writer->written + writer->out.size;
}

/* @wall_time is 0 if it is not known. */
MUST_CHECK struct error *pprof_finish(struct pprof_writer *writer, uint64_t wall_time,
				      uint64_t duration);
