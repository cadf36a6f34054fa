/*
 * The two formats in which JIT runtimes announce their code. Both parsers take the file piece by
 * piece: give them the bytes from their @offset on, for as long as that moves.
 */
#pragma once

#include "base/cursor.h"
#include "base/error.h"

/* A piece must hold this much, or reach to the end of the file. Longer entries are skipped. */
#define MAX_JIT_ENTRY (64 * KIB)
#define MAX_JIT_NAME (4 * KIB)

struct jit_code {
	uint64_t start;
	uint32_t size;	  /* never 0 */
	const char *name; /* not terminated; NULL for code that has moved */
	size_t name_length;
	/* For a jitdump. */
	uint64_t time, moved_from;
	uint64_t code_offset; /* in the file */
};

typedef struct error *jit_visitor(void *context, const struct jit_code *code);

/* All zeroes is the start of a file. */
struct perf_map_parser {
	uint64_t offset;
	bool in_long_line;
};

/* A last line without a newline is left for later, unless @is_complete. */
MUST_CHECK struct error *perf_map_parse(struct perf_map_parser *parser, struct cursor bytes,
					bool is_complete, jit_visitor *visit, void *context);

/* All zeroes is the start of a file. */
struct jitdump_parser {
	uint64_t offset;
	bool swap;
	bool counts_cycles; /* its times are on no clock that samples use */
	bool is_damaged;    /* nothing more will be read */
};

MUST_CHECK struct error *jitdump_parse(struct jitdump_parser *parser, struct cursor bytes,
				       jit_visitor *visit, void *context);
