/* Fetches memory into the processor's cache before it is needed. Any address is harmless. */
#pragma once

#include "base/macros.h"

#define CACHE_LINE_SIZE 64

static ALWAYS_INLINE void prefetch_bytes(const void *bytes, size_t size)
{
#pragma GCC unroll 8
	for (size_t offset = 0; offset < size; offset += CACHE_LINE_SIZE)
		__builtin_prefetch((const char *)bytes + offset);
}
