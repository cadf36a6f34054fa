/* A registry of binaries, for tests that look into programs that they compile. */
#pragma once

#include "symbols/binary.h"

struct code_fixture {
	struct string_pool strings;
	struct recording recording;
	struct workers *workers;
	struct binaries *binaries;
	VECTOR(struct binary *) used;
};

void code_fixture_init(struct code_fixture *fixture, bool live);
void code_fixture_deinit(struct code_fixture *fixture);
void code_fixture_settle(struct code_fixture *fixture);

/* These stay in use until the fixture ends. */
struct binary *code_fixture_use(struct code_fixture *fixture,
				const struct binary_identity *identity);
struct binary *code_fixture_file(struct code_fixture *fixture, const char *path);
/* Waits for the symbols. */
const struct function *code_fixture_function(struct code_fixture *fixture, struct binary *binary,
					     uint64_t offset);

struct build_id build_id_at(const char *path);
/* Where in the file at @path a symbol's code is. */
uint64_t offset_of_symbol(const char *path, const char *name);
/* Skips the test if @program is not installed. */
void need_program(const char *program);
