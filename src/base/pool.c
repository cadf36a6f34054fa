#include "base/pool.h"

#include "base/huge.h"
#include "base/prefetch.h"

#define FIRST_BUCKETS 256
/* In a large pool, chunks are allocated this many at once, to make up whole huge pages. */
#define CHUNKS_PER_SLAB ((size_t)8)

static size_t chunks_allocated_at(size_t chunk)
{
	return chunk < 2 * CHUNKS_PER_SLAB ? 1 : CHUNKS_PER_SLAB;
}

struct error *pool_init(struct pool *pool, size_t entry_size, size_t key_size, uint32_t limit,
			const char *contents)
{
	*pool = (struct pool){ .entry_size = entry_size,
			       .key_size = key_size,
			       .limit = limit,
			       .contents = contents,
			       .mask = FIRST_BUCKETS - 1,
			       .end = 1 };
	/* The directory has its final size at once, so that readers never see it move. */
	TRY_ALLOC(pool->chunks = calloc((limit >> POOL_CHUNK_BITS) + CHUNKS_PER_SLAB,
					sizeof(*pool->chunks)));
	TRY_ALLOC(pool->buckets = calloc(FIRST_BUCKETS, sizeof(*pool->buckets)));
	return NULL;
}

void pool_deinit(struct pool *pool)
{
	for (uint32_t chunk = 0; pool->chunks && chunk <= pool->end >> POOL_CHUNK_BITS;
	     chunk += chunks_allocated_at(chunk))
		free(pool->chunks[chunk]);
	free(pool->chunks);
	free(pool->buckets);
	*pool = (struct pool){};
}

static struct pool_link *link_at(const struct pool *pool, uint32_t id)
{
	return pool_at(pool, id, pool->entry_size);
}

static uint32_t *bucket_of(const struct pool *pool, const struct pool_link *link)
{
	return pool_bucket(pool, link + 1, pool->key_size);
}

static void chain(struct pool *pool, uint32_t id)
{
	struct pool_link *link = link_at(pool, id);
	uint32_t *bucket = bucket_of(pool, link);

	link->next = *bucket;
	*bucket = id;
}

uint32_t pool_next(const struct pool *pool, uint32_t id)
{
	while (++id < pool->end)
		if (link_at(pool, id)->references != POOL_VACANT)
			return id;
	return 0;
}

static struct error *grow_buckets(struct pool *pool)
{
	uint32_t *buckets = dense_calloc(((size_t)pool->mask + 1) * 2, sizeof(*buckets));

	TRY_ALLOC(buckets);
	free(pool->buckets);
	pool->buckets = buckets;
	pool->mask = pool->mask * 2 + 1;
	/* Newest first, which leaves the oldest entries, the likeliest to be hot, at the front. */
	for (uint32_t id = pool->end - 1; id; id--)
		if (link_at(pool, id)->references != POOL_VACANT)
			chain(pool, id);
	return NULL;
}

static struct error *add_chunks(struct pool *pool, size_t first)
{
	size_t count = chunks_allocated_at(first), size = pool->entry_size << POOL_CHUNK_BITS;
	void *slab;

	if (posix_memalign(&slab, count > 1 ? HUGE_PAGE_SIZE : CACHE_LINE_SIZE, count * size))
		slab = NULL;
	TRY_ALLOC(slab);
	advise_huge_pages(slab, count * size);
	for (size_t i = 0; i < count; i++)
		pool->chunks[first + i] = (char *)slab + i * size;
	return NULL;
}

struct error *pool_claim(struct pool *pool, uint32_t *id)
{
	if (pool->vacant) {
		*id = pool->vacant;
		pool->vacant = link_at(pool, *id)->next;
	} else if (pool->end == pool->limit) {
		return error_new("more than %u distinct %s, which is the limit", pool->limit - 1,
				 pool->contents);
	} else {
		if (!pool->chunks[pool->end >> POOL_CHUNK_BITS])
			TRY(add_chunks(pool, pool->end >> POOL_CHUNK_BITS));
		*id = pool->end++;
	}
	pool->count++;
	return NULL;
}

void pool_vacate(struct pool *pool, uint32_t id)
{
	*link_at(pool, id) = (struct pool_link){ POOL_VACANT, pool->vacant };
	pool->vacant = id;
	pool->count--;
}

struct error *pool_add(struct pool *pool, const void *key, uint32_t *id)
{
	if (pool->count > pool->mask / 2)
		TRY(grow_buckets(pool));
	TRY(pool_claim(pool, id));

	struct pool_link *link = link_at(pool, *id);

	memset(link, 0, pool->entry_size);
	memcpy(link + 1, key, pool->key_size);
	chain(pool, *id);
	return NULL;
}

void pool_remove(struct pool *pool, uint32_t id)
{
	struct pool_link *link = link_at(pool, id);
	uint32_t *at = bucket_of(pool, link);

	while (*at != id)
		at = &link_at(pool, *at)->next;
	*at = link->next;
	pool_vacate(pool, id);
}
