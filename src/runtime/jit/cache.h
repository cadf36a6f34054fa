/*
 * What has been read of a process that compiles, moves and frees its code. An entry remembers a few
 * words of the memory that it was made from, its witnesses. It is found only while those are
 * unchanged, which is checked once in each poll, after the samples that use it were taken.
 *
 * Nothing is freed before the whole cache is, so entries may point to each other.
 */
#pragma once

#include "base/map.h"
#include "base/vector.h"
#include "runtime/remote.h"

#define MAX_WITNESSES 7

struct witness {
	uint64_t address : 56, size : 8;
	uint64_t value;
};

struct witnesses {
	struct witness each[MAX_WITNESSES];
	uint32_t count;
};

/* A runtime's own entries begin with this. One without witnesses lasts for one poll. */
struct cache_entry {
	uint64_t added_at, verified_at, used_at; /* These are the times of polls. */
	uint64_t read_at; /* This is later than its poll, and much so on a busy machine. */
	/* While this other entry holds, if there is one, the witnesses need no check. */
	struct cache_entry *guard;
	bool is_recent;
	bool is_replacement; /* Another entry has had its address, which is thus being reused. */
	struct witnesses witnesses;
};

struct cached_code {
	uint64_t start, end;
	struct cache_entry *entry;
};

/* All zeroes is empty, and needs its memory before any use. */
struct jit_cache {
	struct remote *memory;
	uint64_t now;			     /* This is the time of the current poll. */
	uint64_t sampled_at;		     /* This is that of the sample which is being walked. */
	struct map objects;		     /* These are found by their kind and address. */
	VECTOR(struct cached_code) codes;    /* These are in order, and disjoint. */
	VECTOR(struct cache_entry *) recent; /* These have been used lately. */
	uint64_t refreshed_at;
	struct allocation *allocations;
	size_t bytes;
	bool lacks_memory; /* An allocation has failed, which the owner is to report. */
};

/* Frees all entries. The cache can be used again. */
void jit_cache_clear(struct jit_cache *cache);

/* Checks the entries that were used lately, once in a poll. That costs far less than one by one. */
void jit_cache_refresh(struct jit_cache *cache);

/* Gives zeroes that last as long as the entries, or NULL. */
void *jit_cache_allocate(struct jit_cache *cache, size_t size);
/* The same with the bytes at @address, or NULL if they cannot be read or are more than @limit. */
void *jit_cache_copy(struct jit_cache *cache, uint64_t address, uint64_t size, uint64_t limit);
const char *jit_cache_text(struct jit_cache *cache, const char *text);

/* Reads a number of @size bytes, and adds it to the witnesses. */
uint64_t read_witness(struct jit_cache *cache, struct witnesses *witnesses, uint64_t address,
		      size_t size);

/* These give NULL unless there is an entry that holds. @kind is the runtime's own, below 256. */
struct cache_entry *jit_cache_find(struct jit_cache *cache, unsigned kind, uint64_t address);
struct cache_entry *jit_cache_find_code(struct jit_cache *cache, uint64_t pc);

/* An entry replaces those in its way. These return false if it may rest on a refused read. */
bool jit_cache_add(struct jit_cache *cache, unsigned kind, uint64_t address,
		   struct cache_entry *entry);
bool jit_cache_add_code(struct jit_cache *cache, struct cached_code code);

/* Such an entry held both before and after the sample, and so at its moment. */
static inline bool predates_sample(const struct jit_cache *cache, const struct cache_entry *entry)
{
	return entry->added_at != cache->now && entry->read_at < cache->sampled_at;
}
