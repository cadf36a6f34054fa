/*
 * Interned, reference-counted entries of one size, known by 32-bit ids. Id 0 is never used.
 *
 * An entry is a struct pool_link, then a key without padding, then anything. Entries never move, so
 * another thread may read the key of an entry that the owner keeps alive for it.
 */
#pragma once

#include "base/error.h"
#include "base/hash.h"

#define POOL_CHUNK_BITS 14
#define POOL_MAX_ENTRIES (1u << 30)
#define POOL_VACANT UINT32_MAX

struct pool_link {
	uint32_t references; /* the user's to count; POOL_VACANT in a removed entry */
	uint32_t next;	     /* the user's too, in an entry from pool_claim() */
};

struct pool {
	char **chunks;
	uint32_t *buckets;
	size_t entry_size, key_size;
	uint32_t mask, count, vacant, limit;
	uint32_t end;	      /* every id is below this */
	const char *contents; /* what the entries are, for the error at the limit */
};

MUST_CHECK struct error *pool_init(struct pool *pool, size_t entry_size, size_t key_size,
				   uint32_t limit, const char *contents);
void pool_deinit(struct pool *pool);

/* Adds a key that is not in the pool. The rest of the entry is zero. */
MUST_CHECK struct error *pool_add(struct pool *pool, const void *key, uint32_t *id);
void pool_remove(struct pool *pool, uint32_t id);

/* For a user with an index of its own: an entry that is unset, and that pool_find() cannot find. */
MUST_CHECK struct error *pool_claim(struct pool *pool, uint32_t *id);
void pool_vacate(struct pool *pool, uint32_t id);

/* The sizes are passed again so that they are constants in the hot paths. */
static ALWAYS_INLINE void *pool_at(const struct pool *pool, uint32_t id, size_t entry_size)
{
	return pool->chunks[id >> POOL_CHUNK_BITS] +
	       (id & ((1u << POOL_CHUNK_BITS) - 1)) * entry_size;
}

/* Where the search for @key begins. */
static ALWAYS_INLINE uint32_t *pool_bucket(const struct pool *pool, const void *key,
					   size_t key_size)
{
	return &pool->buckets[hash_bytes(key, key_size) & pool->mask];
}

/* 0 when @key is absent. */
static ALWAYS_INLINE uint32_t pool_find(const struct pool *pool, const void *key, size_t key_size,
					size_t entry_size)
{
	uint32_t id = *pool_bucket(pool, key, key_size);

	while (id) {
		const struct pool_link *link = pool_at(pool, id, entry_size);

		if (!memcmp(link + 1, key, key_size))
			break;
		id = link->next;
	}
	return id;
}

static inline size_t pool_bytes(const struct pool *pool)
{
	return pool->count * pool->entry_size + (pool->mask + 1) * sizeof(*pool->buckets);
}

/* The first id in use after @id, or 0. */
uint32_t pool_next(const struct pool *pool, uint32_t id);

#define pool_for_each(id, pool) for (uint32_t id = 0; (id = pool_next(pool, id));)
