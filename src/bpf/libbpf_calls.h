/* Calls of libbpf that give errors, for the files that load programs. */
#pragma once

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <string.h>

#include "base/error.h"
#include "base/units.h"

/* libbpf tells its reasons only to a function that has no context, so they pass through this. */
extern __thread struct sentence *libbpf_reason;

/* This is for libbpf_set_print(). */
int keep_reason(enum libbpf_print_level level, const char *format, va_list arguments);

/* Evaluates a call of libbpf that gives a negated errno value, and returns an error if it does. */
#define TRY_LIBBPF(call)                                                                           \
	do {                                                                                       \
		struct sentence reason_ = {};                                                      \
		libbpf_reason = &reason_;                                                          \
		int result_ = (call);                                                              \
		libbpf_reason = NULL;                                                              \
		if (result_ < 0)                                                                   \
			return error_code(-result_, "%s",                                          \
					  *reason_.text ? reason_.text : strerror(-result_));      \
	} while (0)

static inline int result_of(const void *object)
{
	return object ? 0 : -errno;
}

int set_entry(const struct bpf_map *map, uint32_t index, int fd);
/* A NULL @value deletes the entry. */
int set_or_delete(const struct bpf_map *map, const void *key, const void *value);
/*
 * Makes @object use those of its maps that @owner has too. Each object has its own settings, and
 * its own room for the sample in hand.
 */
int share_maps(struct bpf_object *object, const struct bpf_object *owner);
int share_map(struct bpf_object *object, const struct bpf_object *owner, const char *name);
int map_array(const struct bpf_map *array, void **memory);
/* Accepts NULL for @memory. */
void unmap_array(const struct bpf_map *array, void *memory);
