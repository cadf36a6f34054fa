/*
 * Errors are values. A function that can fail returns NULL on success, and otherwise an error that
 * the caller owns. The message is for the user: it names the thing, the cause and any remedy.
 */
#pragma once

#include "base/macros.h"

struct error {
	int code; /* an errno value, ERROR_USAGE, or 0 */
	const char *message;
};

/* The user asked for something that makes no sense, as opposed to something that failed. */
#define ERROR_USAGE (-1)

/* These never return NULL: short of memory, they return error_no_memory(). */
__attribute__((returns_nonnull)) struct error *error_no_memory(void);
__attribute__((returns_nonnull))
PRINTF(2, 3) struct error *error_code(int code, const char *format, ...);
/* Appends ": " and the text of @code. */
__attribute__((returns_nonnull))
PRINTF(2, 3) struct error *error_system(int code, const char *format, ...);
#define error_new(...) error_code(0, __VA_ARGS__)
#define error_usage(...) error_code(ERROR_USAGE, __VA_ARGS__)

/* Consumes @cause and puts "context: " before its message. NULL stays NULL. */
PRINTF(2, 3) struct error *error_wrap(struct error *cause, const char *format, ...);

void error_free(struct error *error);

/* For work that is optional: frees @error, and tells whether there was one. */
static inline bool failed(struct error *error)
{
	error_free(error);
	return error != NULL;
}

/* Returns from the calling function if @call fails. */
#define TRY(call)                                                                                  \
	do {                                                                                       \
		struct error *failure_ = (call);                                                   \
		if (UNLIKELY(failure_))                                                            \
			return failure_;                                                           \
	} while (0)

/* Returns from the calling function if @allocation is NULL. */
#define TRY_ALLOC(allocation)                                                                      \
	do {                                                                                       \
		if (UNLIKELY(!(allocation)))                                                       \
			return error_no_memory();                                                  \
	} while (0)
