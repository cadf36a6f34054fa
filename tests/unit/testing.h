/* What every unit test includes. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/file.h"

#define assert_ok(call) check_ok(call, __FILE__, __LINE__)
/* The call must fail with a message that contains @text. */
#define assert_fails(call, text) check_fails(call, text, __FILE__, __LINE__)

void check_ok(struct error *error, const char *file, int line);
void check_fails(struct error *error, const char *text, const char *file, int line);

/* A seeded generator, so that a failing property test fails again. */
uint64_t random_next(uint64_t *state);

static inline uint64_t random_below(uint64_t *state, uint64_t limit)
{
	return random_next(state) % limit;
}

/* Setup and teardown that run a test in an empty directory of its own. */
int enter_scratch(void **state);
int leave_scratch(void **state);
#define scratch_test(test) cmocka_unit_test_setup_teardown(test, enter_scratch, leave_scratch)

/* These create the directories that lead to @path. */
void put_bytes(const char *path, const void *bytes, size_t size);
void put_file(const char *path, const char *text);

/* Runs a shell command, such as a compiler, and tells whether it succeeded. */
PRINTF(1, 2) bool shell(const char *format, ...);

/* Skips the test unless @is_there. It must be a fact about the machine, never about ptop. */
void need(bool is_there, const char *what);

/* Like fork(), but the test fails if there is no child. */
pid_t start_child(void);
/* Kills and reaps what start_child() returned. */
void end_child(pid_t child);
