#include "runtime/interpreter/codes.h"

#include "base/units.h"
#include "machine/scripts.h"

#define MAX_CODE_BYTES (8 * MIB)
/* Long enough for every sample that was taken before a sweep to have been read. */
#define SWEEP_INTERVAL (2 * SECOND)

struct known_code {
	struct script_function *script; /* held; NULL for the interpreter's own glue */
	int32_t first_line;
	uint32_t position, line; /* the last that was asked for, as a caller's seldom changes */
	uint32_t table_size;
	uint16_t minor;
	uint8_t table[];
};

static void free_codes(struct map *codes)
{
	map_for_each(slot, codes) {
		struct known_code *code = map_slot_pointer(slot);

		if (code->script)
			script_release(code->script);
		free(code);
	}
	map_deinit(codes);
}

void known_codes_deinit(struct known_codes *codes)
{
	free_codes(&codes->current);
	free_codes(&codes->retired);
}

static struct error *find_script(const struct known_codes *codes,
				 const struct code_definition *from,
				 struct script_function **script)
{
	AUTO_BUFFER struct buffer name = {};
	AUTO_BUFFER struct buffer path = {};

	codes->format->name(from, &name, &path);
	TRY(buffer_check(&name));
	TRY(buffer_check(&path));
	if (!name.size)
		return NULL;
	TRY(machine_get_script(codes->machine, *path.data ? path.data : "<unknown>", name.data,
			       MAX(from->first_line, 0),
			       hash_bytes(from->line_table, from->line_table_size), script));
	script_hold(*script);
	return NULL;
}

/* A piece may come again, after a later one was lost. */
static struct error *add_piece(struct known_codes *codes, struct known_code *code,
			       const struct code_definition *definition)
{
	size_t size = definition->line_table_size;

	if (!size || definition->piece >= MAX_LINE_TABLE_PIECES ||
	    code->table_size != definition->piece * LINE_TABLE_PIECE)
		return NULL;

	AUTO_FREE struct known_code *longer = malloc(sizeof(*code) + code->table_size + size);

	TRY_ALLOC(longer);
	memcpy(longer, code, sizeof(*code) + code->table_size);
	memcpy(longer->table + code->table_size, definition->line_table, size);
	longer->table_size += size;
	longer->line = 0;
	TRY(map_set_pointer(&codes->current, definition->code, longer));
	longer = code;
	codes->bytes += size;
	return NULL;
}

struct error *known_codes_define(void *context, const struct code_definition *definition)
{
	struct known_codes *codes = context;
	size_t size = definition->line_table_size;
	AUTO_FREE struct known_code *owned = NULL;
	struct known_code *code = map_get_pointer(&codes->current, definition->code);

	assert(size <= LINE_TABLE_PIECE);
	if (code || definition->piece)
		return code ? add_piece(codes, code, definition) : NULL;
	TRY_ALLOC(code = owned = malloc(sizeof(*code) + size));
	*code = (struct known_code){ .first_line = definition->first_line,
				     .minor = definition->minor,
				     .table_size = size };
	memcpy(code->table, definition->line_table, size);
	TRY(map_set_pointer(&codes->current, definition->code, code));
	owned = NULL;
	codes->bytes += sizeof(*code) + size + 2 * sizeof(struct map_slot);
	return find_script(codes, definition, &code->script);
}

bool known_codes_have(void *codes, uint64_t id)
{
	return map_get(&((struct known_codes *)codes)->current, id);
}

enum code_verdict known_codes_find(struct known_codes *codes, const struct walked_frame *frame,
				   struct frame_key *key)
{
	struct known_code *code = map_get_pointer(&codes->current, frame->code)
					  ?: map_get_pointer(&codes->retired, frame->code);

	if (!code || !code->script)
		return code ? CODE_INTERNAL : CODE_UNKNOWN;
	if (!codes->format->line_at) {
		*key = script_frame(code->script, frame->position & ~LINE_OF_RUNNING_CODE);
		return CODE_SHOWN;
	}
	if (!code->line || code->position != frame->position) {
		code->position = frame->position;
		code->line =
			codes->format->line_at(cursor_over(code->table, code->table_size, false),
					       code->minor, code->first_line, frame->position);
	}
	*key = script_frame(code->script, code->line);
	return CODE_SHOWN;
}

bool known_codes_sweep(struct known_codes *codes, uint64_t now)
{
	if (now < codes->swept_at + SWEEP_INTERVAL)
		return false;
	codes->swept_at = now;
	free_codes(&codes->retired);
	if (codes->bytes < MAX_CODE_BYTES)
		return false;
	codes->retired = TAKE_OR(codes->current, (struct map){});
	codes->bytes = 0;
	return true;
}
