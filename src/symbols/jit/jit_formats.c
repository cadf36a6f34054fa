#include "symbols/jit/jit_formats.h"

#include "base/units.h"

#define JITDUMP_MAGIC 0x4a695444
#define JITDUMP_HEADER_SIZE 40
#define JITDUMP_RECORD_HEADER_SIZE 16
#define JITDUMP_ARCH_TIMESTAMP 1

enum { JITDUMP_LOAD, JITDUMP_MOVE };

static bool skip_blanks(struct cursor *line)
{
	size_t before = line->left;

	while (cursor_skip(line, " ") || cursor_skip(line, "\t"))
		;
	return line->left != before;
}

/* A hex number and the blanks after it. */
static bool scan_field(struct cursor *line, uint64_t *value)
{
	const char *start = (const char *)line->at, *at = start;

	return scan_hex_before(&at, start + line->left, value) && cursor_take(line, at - start) &&
	       skip_blanks(line);
}

static struct error *announce(struct jit_code code, uint64_t size, jit_visitor *visit,
			      void *context)
{
	if (!size || size > UINT32_MAX || size - 1 > UINT64_MAX - code.start ||
	    (code.name && !code.name_length))
		return NULL;
	code.size = (uint32_t)size;
	code.name_length = MIN(code.name_length, MAX_JIT_NAME);
	return visit(context, &code);
}

static struct error *parse_line(struct cursor line, jit_visitor *visit, void *context)
{
	struct jit_code code = {};
	uint64_t size;

	cursor_skip(&line, "\xef\xbb\xbf");
	skip_blanks(&line);
	if (!scan_field(&line, &code.start) || !scan_field(&line, &size))
		return NULL;
	code.name = (const char *)line.at;
	code.name_length = strnlen(code.name, line.left);
	while (code.name_length && strchr(" \t\r\n", code.name[code.name_length - 1]))
		code.name_length--;
	return announce(code, size, visit, context);
}

struct error *perf_map_parse(struct perf_map_parser *parser, struct cursor bytes, bool is_complete,
			     jit_visitor *visit, void *context)
{
	while (bytes.left) {
		size_t length = MIN(bytes.left, MAX_JIT_ENTRY);
		const uint8_t *newline = memchr(bytes.at, '\n', length);
		bool is_too_long = !newline && length == MAX_JIT_ENTRY;

		if (!newline && !is_too_long && !is_complete)
			break;

		struct cursor line =
			cursor_split(&bytes, newline ? (size_t)(newline - bytes.at) + 1 : length);

		if (!is_too_long && !parser->in_long_line)
			TRY(parse_line(line, visit, context));
		parser->in_long_line = is_too_long;
		parser->offset += line.left;
	}
	return NULL;
}

/* Returns its size, which is too small if the file is no jitdump. */
static uint32_t parse_header(struct jitdump_parser *parser, struct cursor header)
{
	uint32_t magic = cursor_u32(&header);

	parser->swap = header.swap = magic != JITDUMP_MAGIC;
	cursor_u32(&header); /* version */

	uint32_t size = cursor_u32(&header);

	cursor_take(&header, 3 * sizeof(uint32_t) + sizeof(uint64_t)); /* machine, pid, time */
	parser->counts_cycles = cursor_u64(&header) & JITDUMP_ARCH_TIMESTAMP;
	return magic == JITDUMP_MAGIC || magic == bswap_32(JITDUMP_MAGIC) ? size : 0;
}

/* @record may lack the end of its code. */
static struct error *parse_record(uint64_t offset, struct cursor record, jit_visitor *visit,
				  void *context)
{
	const uint8_t *first = record.at;
	uint32_t type = cursor_u32(&record);
	struct jit_code code = {};

	if (type != JITDUMP_LOAD && type != JITDUMP_MOVE)
		return NULL;
	cursor_u32(&record); /* size */
	code.time = cursor_u64(&record);
	cursor_take(&record, 2 * sizeof(uint32_t) + sizeof(uint64_t)); /* pid, tid, vma */
	if (type == JITDUMP_MOVE)
		code.moved_from = cursor_u64(&record);
	code.start = cursor_u64(&record);

	uint64_t size = cursor_u64(&record);

	cursor_u64(&record); /* index */
	if (type == JITDUMP_LOAD) {
		code.name = cursor_string(&record);
		code.name_length = strlen(code.name);
		code.code_offset = offset + (record.at - first);
	}
	return record.overrun ? NULL : announce(code, size, visit, context);
}

struct error *jitdump_parse(struct jitdump_parser *parser, struct cursor bytes, jit_visitor *visit,
			    void *context)
{
	while (!parser->is_damaged) {
		bool at_header = !parser->offset;
		uint32_t least = at_header ? JITDUMP_HEADER_SIZE : JITDUMP_RECORD_HEADER_SIZE;

		if (bytes.left < least)
			break;
		bytes.swap = parser->swap;

		struct cursor ahead = bytes;

		cursor_u32(&ahead);

		uint32_t size = at_header ? parse_header(parser, bytes) : cursor_u32(&ahead);
		size_t needed = MIN(size, MAX_JIT_ENTRY);

		parser->is_damaged = size < least;
		if (parser->is_damaged || bytes.left < needed)
			break;
		if (!at_header)
			TRY(parse_record(parser->offset, cursor_over(bytes.at, needed, bytes.swap),
					 visit, context));
		parser->offset += size;
		cursor_take(&bytes, size);
	}
	return NULL;
}
