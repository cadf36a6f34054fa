#include "base/crc32.h"

#include <zlib.h>

uint32_t crc32_add(uint32_t crc, const void *bytes, size_t size)
{
	/* To zlib, a null pointer asks for the initial value. */
	return size ? crc32_z(crc, bytes, size) : crc;
}
