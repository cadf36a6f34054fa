/* Small language helpers shared by every file. */
#pragma once

#include <assert.h>
#include <errno.h>
#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <unistd.h>

/* musl lacks it. */
#ifndef TEMP_FAILURE_RETRY
#define TEMP_FAILURE_RETRY(call)                                                                   \
	({                                                                                         \
		long result_;                                                                      \
		while ((result_ = (call)) == -1 && errno == EINTR)                                 \
			;                                                                          \
		result_;                                                                           \
	})
#endif

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define CONTAINER_OF(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))

/* These evaluate their arguments twice. */
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define CLAMP(value, low, high) MAX(low, MIN(value, high))
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))
#define ROUND_UP(value, unit) (((value) + (unit)-1) / (unit) * (unit))

#define UNUSED __attribute__((unused))
#define MUST_CHECK __attribute__((warn_unused_result))
#define PRINTF(string, first) __attribute__((format(printf, string, first)))
#define ALWAYS_INLINE inline __attribute__((always_inline))
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)

/* The model has no locks, since only the thread that made it may change it. */
#define assert_owner(owner) assert(pthread_equal(owner, pthread_self()))

#define KIB ((uint64_t)1 << 10)
#define MIB ((uint64_t)1 << 20)
#define GIB ((uint64_t)1 << 30)

/* Calls function(&variable) when the variable goes out of scope. */
#define AUTO(function) __attribute__((cleanup(function)))
#define AUTO_FREE AUTO(free_indirect)
#define AUTO_CLOSE AUTO(close_fd)

/* Moves a value out of a variable, so that its cleanup has nothing left to do. */
#define TAKE_OR(variable, empty)                                                                   \
	({                                                                                         \
		__auto_type taken_ = (variable);                                                   \
		(variable) = (empty);                                                              \
		taken_;                                                                            \
	})
#define TAKE(pointer) TAKE_OR(pointer, NULL)
#define TAKE_FD(fd) TAKE_OR(fd, -1)

static inline void free_indirect(void *pointer)
{
	free(*(void **)pointer);
}

static inline void close_fd(int *fd)
{
	if (*fd >= 0)
		close(*fd);
	*fd = -1;
}

static inline uint64_t saturating_add(uint64_t a, uint64_t b)
{
	return a + b < a ? UINT64_MAX : a + b;
}

static inline uint64_t saturating_sub(uint64_t a, uint64_t b)
{
	return a > b ? a - b : 0;
}

static inline double percent(uint64_t part, uint64_t whole)
{
	return whole ? 100.0 * (double)part / (double)whole : 0;
}
