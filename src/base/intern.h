/*
 * Interned, reference-counted byte strings: within one pool, equal strings are the same pointer.
 * All zeroes is an empty pool. Only the pool's thread may count references; any may read the text.
 */
#pragma once

#include "base/error.h"

struct string {
	struct string_pool *pool;
	struct string *next;
	uint64_t hash;
	uint32_t references;
	uint32_t length;
	char text[]; /* NUL-terminated */
};

struct string_pool {
	struct string **buckets;
	size_t bucket_count, count, bytes;
};

/* Every string must have been released. */
void string_pool_deinit(struct string_pool *pool);

/* These give the caller one reference. */
MUST_CHECK struct error *string_intern_bytes(struct string_pool *pool, const void *bytes,
					     size_t length, struct string **string);
MUST_CHECK struct error *string_intern(struct string_pool *pool, const char *text,
				       struct string **string);

/* These accept NULL. */
struct string *string_hold(struct string *string);
void string_release(struct string *string);
void string_drop(struct string **string);

static inline const char *string_text(const struct string *string)
{
	return string ? string->text : "";
}

static inline uint64_t string_hash(const struct string *string)
{
	return string ? string->hash : 0;
}
