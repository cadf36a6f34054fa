/* How users name functions, and what compilers append to the names. */
#pragma once

#include "base/text.h"
#include "base/vector.h"

struct wanted_name {
	const char *text;
	/* A symbol that lacks one of these identifiers is not worth demangling. */
	text_vector words;
};

/* @wanted must be all zeroes, and it borrows @text. */
MUST_CHECK struct error *wanted_name_init(struct wanted_name *wanted, const char *text);
void wanted_name_deinit(struct wanted_name *wanted);
/* The clones and the parts of a function match too. */
MUST_CHECK struct error *wanted_name_match(const struct wanted_name *wanted, const char *symbol,
					   bool *matches);

/* Gives where ".cold" begins in the name of a cold part, or NULL. */
const char *cold_suffix(const char *symbol);
/* Tells whether the compiler has split this code off a function. */
bool is_part_name(const char *symbol);
/* Tells whether this is a PLT stub or a retpoline. */
bool is_stub_name(const char *symbol);
