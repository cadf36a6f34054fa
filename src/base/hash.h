/* Fast hashes for tables in memory. They are never stored. */
#pragma once

#include <string.h>

#include "base/macros.h"

static inline uint64_t hash_mix(uint64_t hash, uint64_t value)
{
	uint64_t product = (hash ^ value) * 0x9e3779b97f4a7c15;

	return product ^ (product >> 32);
}

/* Unrolls into a few multiplications when @size is a constant. */
static ALWAYS_INLINE uint64_t hash_bytes(const void *data, size_t size)
{
	const char *bytes = data;
	uint64_t hash = size, word;

	for (; size >= sizeof(word); size -= sizeof(word), bytes += sizeof(word)) {
		memcpy(&word, bytes, sizeof(word));
		hash = hash_mix(hash, word);
	}
	word = 0;
	if (size)
		memcpy(&word, bytes, size);
	return hash_mix(hash, word);
}

/* Every bit of the result depends on every bit of both. With secret seeds in them, it is strong. */
static ALWAYS_INLINE uint64_t fold_product(uint64_t a, uint64_t b)
{
	unsigned __int128 product = (unsigned __int128)a * b;

	return (uint64_t)product ^ (uint64_t)(product >> 64);
}

static inline uint64_t pair_key(uint32_t high, uint32_t low)
{
	return (uint64_t)high << 32 | low;
}
