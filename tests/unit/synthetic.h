/* A session that is fed made-up records. Anything that fails, fails the test. */
#pragma once

#include "query/profile.h"

#define SYNTHETIC_ORIGIN (1000 * SECOND)
#define SYNTHETIC_CPUS 4
#define SYNTHETIC_MAX_DEPTH 1000
#define LIBRARY_SIZE 0x10000

struct synthetic {
	struct workspace workspace;
	struct session *session;
	struct host host;
	struct record_layout layout;
	struct filter filter; /* of synthetic_query() */
	uint64_t time;	      /* of the next record, from the origin; moved by the caller */
	uint32_t cpu;
	void *scratch;
};

/* Its one event is cpu-clock, with call chains. */
struct synthetic *synthetic_new(void);
struct synthetic *synthetic_new_with(const struct session_options *options);
void synthetic_free(struct synthetic *synthetic);
/* The same as a cmocka setup and teardown, in a scratch directory. */
int synthetic_set_up(void **state);
int synthetic_tear_down(void **state);
#define synthetic_test(test)                                                                       \
	cmocka_unit_test_setup_teardown(test, synthetic_set_up, synthetic_tear_down)

void synthetic_fork(struct synthetic *synthetic, int32_t parent, int32_t pid, int32_t tid);
void synthetic_comm(struct synthetic *synthetic, int32_t pid, int32_t tid, const char *name,
		    bool is_exec);
void synthetic_exit(struct synthetic *synthetic, int32_t pid, int32_t tid);
/* Maps the file "lib@library.so", which does not exist, at slot_address(@slot). */
void synthetic_map(struct synthetic *synthetic, int32_t pid, uint32_t slot, uint32_t library);
/* A process that has libraries 0 to @libraries - 1 in the slots of the same numbers. */
void synthetic_process(struct synthetic *synthetic, int32_t pid, const char *name,
		       uint32_t libraries);
/* The addresses are innermost first. */
void synthetic_sample(struct synthetic *synthetic, int32_t pid, int32_t tid, uint64_t period,
		      const uint64_t *addresses, size_t depth);
/* Seals what has ended, and forgets the threads that have exited. */
void synthetic_seal(struct synthetic *synthetic);
struct query synthetic_query(struct synthetic *synthetic, uint32_t keys, struct time_range range);

/* Saves @range to a file in the working directory, and loads that into the same workspace. */
struct session *save_and_read(struct session *session, struct time_range range);

static inline uint64_t slot_address(uint32_t slot)
{
	return (slot + UINT64_C(16)) * LIBRARY_SIZE;
}
