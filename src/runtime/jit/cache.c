#include "runtime/jit/cache.h"

#include "base/clock.h"

/* The owner clears a cache long before it has so many bytes, but only between two polls. */
#define MAX_CACHE_BYTES (128 * MIB)
/* The last samples of a process are read after its end, with what held this shortly before. */
#define TRUSTED_AFTER_EXIT SECOND

/* An entry that has not been used for this long is checked only when it is next found. */
#define RECENT_TIME (350 * MILLISECOND)
#define ENTRIES_PER_BATCH 64
/* Witnesses that lie within this many bytes are read as one. */
#define MAX_PIECE_SIZE 384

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
	vector_free(&cache->recent);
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

struct batch {
	struct remote_piece pieces[ENTRIES_PER_BATCH * MAX_WITNESSES];
	uint16_t piece_of[ENTRIES_PER_BATCH][MAX_WITNESSES];
	uint8_t bytes[ENTRIES_PER_BATCH * MAX_WITNESSES][MAX_PIECE_SIZE];
	size_t count;
};

/* Gives the piece that has the witness, among those from @first on. */
static size_t add_to_batch(struct batch *batch, size_t first, const struct witness *witness)
{
	uint64_t address = witness->address, end = address + witness->size;

	for (size_t i = first; i < batch->count; i++) {
		struct remote_piece *piece = &batch->pieces[i];
		uint64_t from = MIN(piece->address, address),
			 to = MAX(piece->address + piece->size, end);

		if (to - from <= MAX_PIECE_SIZE) {
			*piece = (struct remote_piece){ from, to - from, batch->bytes[i] };
			return i;
		}
	}
	batch->pieces[batch->count] =
		(struct remote_piece){ address, witness->size, batch->bytes[batch->count] };
	return batch->count++;
}

static bool holds_in_batch(const struct batch *batch, const uint16_t *piece_of,
			   const struct witnesses *witnesses)
{
	for (uint32_t i = 0; i < witnesses->count; i++) {
		const struct witness *witness = &witnesses->each[i];
		const uint8_t *bytes = batch->bytes[piece_of[i]];

		if (memcmp(bytes + (witness->address - batch->pieces[piece_of[i]].address),
			   &witness->value, witness->size) != 0)
			return false;
	}
	return witnesses->count;
}

/* Entries that fail, also for another's unmapped page, are left to be checked one by one. */
static void verify_together(struct jit_cache *cache, struct cache_entry **entries, size_t count)
{
	struct batch batch;

	batch.count = 0;
	for (size_t i = 0; i < count; i++)
		for (size_t j = 0, first = batch.count; j < entries[i]->witnesses.count; j++)
			batch.piece_of[i][j] =
				add_to_batch(&batch, first, &entries[i]->witnesses.each[j]);
	if (!remote_read_pieces(cache->memory, batch.pieces, batch.count))
		return;
	for (size_t i = 0; i < count; i++)
		if (holds_in_batch(&batch, batch.piece_of[i], &entries[i]->witnesses))
			entries[i]->verified_at = cache->now;
}

void jit_cache_refresh(struct jit_cache *cache)
{
	size_t kept = 0;

	if (cache->refreshed_at == cache->now)
		return;
	vector_for_each(entry, &cache->recent) {
		(*entry)->is_recent = (*entry)->verified_at >= cache->refreshed_at &&
				      cache->now - (*entry)->used_at < RECENT_TIME;
		if ((*entry)->is_recent)
			cache->recent.items[kept++] = *entry;
	}
	cache->recent.count = kept;
	cache->refreshed_at = cache->now;
	for (size_t done = 0; done < kept; done += ENTRIES_PER_BATCH)
		verify_together(cache, cache->recent.items + done,
				MIN(kept - done, ENTRIES_PER_BATCH));
}

static struct cache_entry *if_it_holds(struct jit_cache *cache, struct cache_entry *entry)
{
	if (entry && entry->guard && if_it_holds(cache, entry->guard)) {
		entry->verified_at = cache->now;
		return entry;
	}
	if (!entry || (entry->verified_at != cache->now && !verify(cache, entry)))
		return NULL;
	/* Much code is met only once, so it must come again before it counts as recent. */
	if (!entry->is_recent && entry->used_at != cache->now)
		entry->is_recent = !failed(vector_push(&cache->recent, entry));
	entry->used_at = cache->now;
	return entry;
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
	entry->added_at = entry->verified_at = entry->used_at = cache->now;
	entry->read_at = clock_now();
	return !cache->memory->is_over_budget && !cache->memory->is_gone;
}

bool jit_cache_add(struct jit_cache *cache, unsigned kind, uint64_t address,
		   struct cache_entry *entry)
{
	if (!admit(cache, entry))
		return false;
	entry->is_replacement = map_get(&cache->objects, key_of(kind, address));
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
	for (; end < cache->codes.count && cache->codes.items[end].start < code.end; end++)
		code.entry->is_replacement |= cache->codes.items[end].entry->witnesses.count != 0;
	vector_splice(&cache->codes, first, end - first, 1);
	cache->codes.items[first] = code;
	return true;
}
