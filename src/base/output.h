/*
 * An output file that appears whole or not at all. It is written as NAME.partial, mode 0600, and
 * renamed at the end. "-" is standard output; a device or pipe is written to as it is.
 *
 * Nothing is ever written through a symlink, pipe or device that another user planted.
 */
#pragma once

#include "base/file.h"

/* What becomes of a file that already has the name. */
enum output_policy {
	OUTPUT_KEEP_OLD, /* it is renamed to NAME.YYYYMMDD-HHMMSS */
	OUTPUT_REFUSE,
	OUTPUT_REPLACE,
};

struct output {
	int fd;
	int directory; /* -1 when writing to a stream */
	enum output_policy policy;
	char name[NAME_MAX + 1];
	char partial[NAME_MAX + 1]; /* "" once renamed or kept */
	char old[NAME_MAX + 1];	    /* after output_commit(): where the earlier file went, or "" */
	struct path path;	    /* as the user gave it */
};

#define OUTPUT_CLOSED ((struct output){ .fd = -1, .directory = -1 })

/* Needs output_close() even when it fails. */
MUST_CHECK struct error *output_open(struct output *output, const char *path,
				     enum output_policy policy);
/* Removes the partial file, if there still is one. */
void output_close(struct output *output);

MUST_CHECK struct error *output_commit(struct output *output);
/* Leaves the partial file in place, and returns its path. */
struct path output_keep_partial(struct output *output);
/* The path of @name in the output's directory. */
struct path output_sibling(const struct output *output, const char *name);

/* Tells early whether output_open() could work, and creates nothing. */
MUST_CHECK struct error *output_check(const char *path);

static inline bool output_is_stream(const struct output *output)
{
	return output->directory < 0;
}
