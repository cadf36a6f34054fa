#include "base/crc32.h"

#ifdef HAVE_ZLIB

#include <zlib.h>

uint32_t crc32_add(uint32_t crc, const void *bytes, size_t size)
{
	/* To zlib, a null pointer asks for the initial value. */
	return size ? crc32_z(crc, bytes, size) : crc;
}

#else

#define CRC_POLYNOMIAL 0xedb88320

uint32_t crc32_add(uint32_t crc, const void *bytes, size_t size)
{
	uint32_t table[256];

	for (uint32_t byte = 0; byte < ARRAY_SIZE(table); byte++) {
		table[byte] = byte;
		for (int bit = 0; bit < 8; bit++)
			table[byte] = table[byte] >> 1 ^ (table[byte] & 1 ? CRC_POLYNOMIAL : 0);
	}
	crc = ~crc;
	for (size_t i = 0; i < size; i++)
		crc = crc >> 8 ^ table[(uint8_t)crc ^ ((const uint8_t *)bytes)[i]];
	return ~crc;
}

#endif
