/* A registry of binaries for a test, and short ways to ask it. */
#pragma once

#include "symbols/binary.h"

struct symbols_fixture {
	struct string_pool strings;
	struct recording recording;
	struct workers *workers;
	struct binaries *binaries;
	struct binary *used[32];
	size_t used_count;
};

/* The pool, the workers and the recording of @config are filled in, and the host if it has none. */
void symbols_fixture_init(struct symbols_fixture *fixture, struct binaries_config config);
/* Checks that nothing is left. */
void symbols_fixture_deinit(struct symbols_fixture *fixture);

/* A binary that stays in use until the end of the test. */
struct binary *symbols_use(struct symbols_fixture *fixture, struct binary_identity identity,
			   struct mapped_by where);
/* These wait for any load. */
const struct function *symbols_function(struct symbols_fixture *fixture, struct binary *binary,
					uint64_t offset, uint32_t version, bool is_return);
const char *symbols_name(struct symbols_fixture *fixture, struct binary *binary, uint64_t offset);
