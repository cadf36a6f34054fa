#include "runtime/python/code.h"

#define NO_LINE (-128)

enum location_kind { ONE_LINE = 10, NO_COLUMNS = 13, LONG_FORM, NO_LOCATION };

/* Up to 3.9: how far to the next change of line, and by how much. */
static int64_t line_in_lnotab(struct cursor table, int64_t line, uint32_t offset)
{
	for (uint64_t at = 0; table.left && (at += cursor_u8(&table)) <= offset;)
		line += (int8_t)cursor_u8(&table);
	return line;
}

/* 3.10: the length of a stretch, and how its line differs from the last. */
static int64_t line_in_ranges(struct cursor table, int64_t line, uint32_t offset)
{
	for (uint64_t end = 0; table.left;) {
		end += cursor_u8(&table);

		int change = (cursor_u8(&table) ^ 0x80) - 0x80;

		line += change == NO_LINE ? 0 : change;
		if (offset < end)
			return line;
	}
	return 0;
}

/* Six bits a byte, and the sign in the lowest bit. */
static int64_t read_signed(struct cursor table)
{
	uint64_t value = 0;
	uint8_t byte = 0x40;

	for (unsigned shift = 0; byte & 0x40 && shift < 36; shift += 6) {
		byte = cursor_u8(&table);
		value |= (uint64_t)(byte & 0x3f) << shift;
	}
	return value & 1 ? -(int64_t)(value >> 1) : (int64_t)(value >> 1);
}

/* From 3.11 on: only the first byte of an entry has its highest bit set. */
static int64_t line_in_locations(struct cursor table, int64_t line, uint32_t offset)
{
	for (uint64_t end = 0; table.left;) {
		uint8_t head = cursor_u8(&table), kind = head >> 3 & 0xf;

		if (!(head & 0x80))
			continue;
		if (kind == NO_COLUMNS || kind == LONG_FORM)
			line += read_signed(table);
		else if (kind >= ONE_LINE && kind != NO_LOCATION)
			line += kind - ONE_LINE;
		end += 2 * (uint64_t)((head & 7) + 1);
		if (offset < end)
			return line;
	}
	return 0;
}

uint32_t python_line_at(struct cursor table, unsigned minor, int32_t first_line, uint32_t offset)
{
	int64_t line = minor < 10    ? line_in_lnotab(table, first_line, offset)
		       : minor == 10 ? line_in_ranges(table, first_line, offset)
				     : line_in_locations(table, first_line, offset);

	return line > 0 && line <= INT32_MAX ? line : 0;
}
