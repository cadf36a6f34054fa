#include "base/intern.h"

#include "base/hash.h"

void string_pool_deinit(struct string_pool *pool)
{
	free(pool->buckets);
	*pool = (struct string_pool){};
}

static struct string **bucket_of(const struct string_pool *pool, uint64_t hash)
{
	return &pool->buckets[hash & (pool->bucket_count - 1)];
}

static void chain(struct string_pool *pool, struct string *string)
{
	struct string **bucket = bucket_of(pool, string->hash);

	string->next = *bucket;
	*bucket = string;
}

static struct error *grow(struct string_pool *pool)
{
	struct string **old = pool->buckets, **buckets;
	size_t old_count = pool->bucket_count, count = old_count ? old_count * 2 : 256;

	TRY_ALLOC(buckets = calloc(count, sizeof(struct string *)));
	pool->buckets = buckets;
	pool->bucket_count = count;
	for (size_t i = 0; i < old_count; i++) {
		for (struct string *string = old[i], *next; string; string = next) {
			next = string->next;
			chain(pool, string);
		}
	}
	free(old);
	return NULL;
}

static size_t footprint(size_t length)
{
	return sizeof(struct string) + length + 1 + 3 * sizeof(void *);
}

struct error *string_intern_bytes(struct string_pool *pool, const void *bytes, size_t length,
				  struct string **result)
{
	uint64_t hash = hash_bytes(bytes, length);
	struct string *string;

	if (pool->count >= pool->bucket_count)
		TRY(grow(pool));
	for (string = *bucket_of(pool, hash); string; string = string->next) {
		if (string->hash == hash && string->length == length &&
		    !memcmp(string->text, bytes, length)) {
			*result = string_hold(string);
			return NULL;
		}
	}
	TRY_ALLOC(string = malloc(sizeof(*string) + length + 1));
	*string = (struct string){ .pool = pool, .hash = hash, .references = 1, .length = length };
	memcpy(string->text, bytes, length);
	string->text[length] = '\0';
	chain(pool, string);
	pool->count++;
	pool->bytes += footprint(length);
	*result = string;
	return NULL;
}

struct error *string_intern(struct string_pool *pool, const char *text, struct string **string)
{
	return string_intern_bytes(pool, text, strlen(text), string);
}

struct string *string_hold(struct string *string)
{
	if (string)
		string->references++;
	return string;
}

void string_release(struct string *string)
{
	if (!string || --string->references)
		return;

	struct string **at = bucket_of(string->pool, string->hash);

	while (*at != string)
		at = &(*at)->next;
	*at = string->next;
	string->pool->count--;
	string->pool->bytes -= footprint(string->length);
	free(string);
}

void string_drop(struct string **string)
{
	string_release(TAKE(*string));
}
