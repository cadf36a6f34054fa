/* One function, line by line and instruction by instruction, with the samples that each took. */
#pragma once

#include "query/scan.h"
#include "symbols/disassembly/disassemble.h"

/* A script has no instructions to show, so its lines stand for them. */
enum listing_kind { LISTING_INSTRUCTION, LISTING_SOURCE, LISTING_SCRIPT };

struct cost {
	uint64_t samples, period;
	uint64_t callees; /* the period of the samples in what was called from here */
};

struct listing_line {
	enum listing_kind kind;
	const struct instruction *instruction; /* for a source line, the first one below it */
	struct cost cost; /* for a source line, of all its instructions in the function */
	/* For a source line: */
	const struct string *path, *inlined;
	uint32_t number;
	const char *text; /* NULL without the source */
};

struct source_file;

struct annotation {
	struct binary *binary;
	const struct function *function;
	instruction_vector instructions;
	VECTOR(struct listing_line) lines;
	VECTOR(struct source_file *) files;
	struct script_function *script; /* held; or NULL */
	struct cost cost;		/* of the function */
	bool is_pending;		/* its lines are still loading */
	text_vector warnings;
};

/* Keeps the code in use. @script may be NULL. Needs annotation_deinit() even when it fails. */
MUST_CHECK struct error *annotation_init(struct annotation *annotation, struct binary *binary,
					 const struct function *function,
					 struct script_function *script);
void annotation_deinit(struct annotation *annotation);

/* Counts the samples of @query, and makes the lines anew. */
MUST_CHECK struct error *annotation_count(struct annotation *annotation, const struct query *query,
					  bool with_source);
