#include "runtime/jit/cache.h"

#include "base/clock.h"

/* The owner clears a cache long before it has so many bytes, but only between two polls. */
#define MAX_CACHE_BYTES (128 * MIB)
/* The last samples of a process are read after its end, with what held this shortly before. */
#define TRUSTED_AFTER_EXIT SECOND

struct allocation {
	struct allocation *next;
	uint64_t bytes[];
};

void jit_cache_clear(struct jit_cache *cache)
{
	while (cache->allocations) {
		struct allocation *first = cache->allocations;

		cache->allocations = first->next;
		free(first);
	}
	map_deinit(&cache->objects);
	vector_free(&cache->codes);
	cache->bytes = 0;
}

void *jit_cache_allocate(struct jit_cache *cache, size_t size)
{
	if (cache->memory->is_over_budget || size > saturating_sub(MAX_CACHE_BYTES, cache->bytes))
		return NULL;

	struct allocation *new = calloc(1, sizeof(*new) + size);

	cache->lacks_memory |= !new;
	if (!new)
		return NULL;
	new->next = cache->allocations;
	cache->allocations = new;
	cache->bytes += sizeof(*new) + size;
	return new->bytes;
}

void *jit_cache_copy(struct jit_cache *cache, uint64_t address, uint64_t size, uint64_t limit)
{
	void *copy = size <= limit ? jit_cache_allocate(cache, size) : NULL;

	return copy && remote_read(cache->memory, address, copy, size) ? copy : NULL;
}

const char *jit_cache_text(struct jit_cache *cache, const char *text)
{
	size_t size = strlen(text) + 1;
	char *copy = jit_cache_allocate(cache, size);

	return copy ? memcpy(copy, text, size) : NULL;
}

uint64_t read_witness(struct jit_cache *cache, struct witnesses *witnesses, uint64_t address,
		      size_t size)
{
	uint64_t value = remote_number(cache->memory, address, size);

	assert(witnesses->count < MAX_WITNESSES);
	witnesses->each[witnesses->count++] = (struct witness){ address, size, value };
	return value;
}

static bool verify(struct jit_cache *cache, struct cache_entry *entry)
{
	struct remote *memory = cache->memory;
	uint32_t failures = memory->failures;
	bool holds = entry->witnesses.count;

	for (uint32_t i = 0; holds && i < entry->witnesses.count; i++) {
		const struct witness *witness = &entry->witnesses.each[i];

		holds = remote_number(memory, witness->address, witness->size) == witness->value;
	}
	if (memory->is_gone)
		return entry->witnesses.count &&
		       cache->now - entry->verified_at < TRUSTED_AFTER_EXIT;
	if (!holds || memory->failures != failures)
		return false;
	entry->verified_at = cache->now;
	return true;
}

static struct cache_entry *if_it_holds(struct jit_cache *cache, struct cache_entry *entry)
{
	return entry && (entry->verified_at == cache->now || verify(cache, entry)) ? entry : NULL;
}

static uint64_t key_of(unsigned kind, uint64_t address)
{
	return address << 8 | kind;
}

struct cache_entry *jit_cache_find(struct jit_cache *cache, unsigned kind, uint64_t address)
{
	return if_it_holds(cache, map_get_pointer(&cache->objects, key_of(kind, address)));
}

static size_t codes_before(const struct jit_cache *cache, uint64_t pc)
{
	return PARTITION_POINT(i, cache->codes.count, cache->codes.items[i].end <= pc);
}

struct cache_entry *jit_cache_find_code(struct jit_cache *cache, uint64_t pc)
{
	size_t at = codes_before(cache, pc);

	if (at == cache->codes.count || cache->codes.items[at].start > pc)
		return NULL;
	return if_it_holds(cache, cache->codes.items[at].entry);
}

static bool admit(struct jit_cache *cache, struct cache_entry *entry)
{
	entry->added_at = entry->verified_at = cache->now;
	return !cache->memory->is_over_budget && !cache->memory->is_gone;
}

bool jit_cache_add(struct jit_cache *cache, unsigned kind, uint64_t address,
		   struct cache_entry *entry)
{
	if (!admit(cache, entry))
		return false;
	cache->lacks_memory |=
		failed(map_set_pointer(&cache->objects, key_of(kind, address), entry));
	return true;
}

bool jit_cache_add_code(struct jit_cache *cache, struct cached_code code)
{
	size_t first = codes_before(cache, code.start), end = first;

	if (code.start >= code.end || !admit(cache, code.entry))
		return false;
	if (failed(vector_reserve(&cache->codes, cache->codes.count + 1))) {
		cache->lacks_memory = true;
		return false;
	}
	while (end < cache->codes.count && cache->codes.items[end].start < code.end)
		end++;
	vector_splice(&cache->codes, first, end - first, 1);
	cache->codes.items[first] = code;
	return true;
}
