/* The name, script and lines of a JavaScript function. */
#include <ctype.h>

#include "base/text.h"
#include "runtime/v8/heap.h"

#define MAX_NAME 512
#define MAX_PATH 1024
/* A longer script gets no lines. */
#define MAX_SOURCE_LENGTH (64 * MIB)
/* A program that has made and freed code is taken to go on with that for this long. */
#define REUSE_TIME (2 * SECOND)
#define SOURCE_PIECE 16384
/* A scope with this many locals has their names in one table. */
#define MANY_LOCALS 75

enum { SCRIPT_LINE_OFFSET = 24, SCRIPT_ID = 64, VECTOR_SHARED = 24 };

/* A carriage return ends a line only by itself. */
static bool follows_end_of_line(uint16_t before, uint16_t character)
{
	return before == '\n' || before == 0x2028 || before == 0x2029 ||
	       (before == '\r' && character != '\n');
}

static bool find_line_starts(struct v8 *v8, uint64_t source, uint32_t length, u32_vector *starts)
{
	uint16_t piece[SOURCE_PIECE], before = '\n';

	for (uint32_t done = 0; done < length; done += SOURCE_PIECE) {
		uint32_t count = MIN(length - done, SOURCE_PIECE);

		if (!v8_read_characters(v8, source, done, count, piece))
			return false;
		for (uint32_t i = 0; i < count; before = piece[i++]) {
			if (follows_end_of_line(before, piece[i]) &&
			    failed(vector_push(starts, done + i))) {
				v8->process.cache.lacks_memory = true;
				return false;
			}
		}
	}
	return true;
}

/* V8 counts a script's lines only when it needs them, so they are counted here. */
static void count_lines(struct v8 *v8, uint64_t source, struct v8_script *script)
{
	AUTO_VECTOR u32_vector starts = {};

	script->length = v8_string_length(v8, source);
	if (script->length > MAX_SOURCE_LENGTH ||
	    !find_line_starts(v8, source, script->length, &starts) || !starts.count)
		return;
	script->line_starts =
		jit_cache_allocate(&v8->process.cache, starts.count * sizeof(uint32_t));
	if (!script->line_starts)
		return;
	memcpy(script->line_starts, starts.items, starts.count * sizeof(uint32_t));
	script->line_count = starts.count;
}

/* A module is named by its URL. */
static void make_path(char *name)
{
	const char *from = name + strlen("file://");

	if (!starts_with(name, "file:///"))
		return;
	for (; *from; from++, name++) {
		*name = *from;
		if (*from == '%' && isxdigit((unsigned char)from[1]) &&
		    isxdigit((unsigned char)from[2])) {
			*name = (char)strtol((char[]){ from[1], from[2], 0 }, NULL, 16);
			from += 2;
		}
	}
	*name = '\0';
}

/* The strings of a new script are young, and the collector may move them while they are read. */
static bool read_texts(struct v8 *v8, uint64_t address, struct v8_script *script)
{
	const struct v8_layout *layout = &v8->file.layout;
	uint64_t name = field_of(v8, address, layout->script_name);
	uint64_t source = field_of(v8, address, layout->script_source);
	char path[MAX_PATH];

	v8_read_text(v8, name, path, sizeof(path));
	make_path(path);
	script->path = jit_cache_text(&v8->process.cache, *path ? path : "<eval>");
	count_lines(v8, source, script);
	remote_forget(&v8->process.memory);
	return script->path && script->length && v8_string_length(v8, source) == script->length &&
	       v8_type_of(v8, name) != NO_TYPE &&
	       field_of(v8, address, layout->script_name) == name &&
	       field_of(v8, address, layout->script_source) == source;
}

static const struct v8_script *script_at(struct v8 *v8, uint64_t address)
{
	struct jit_cache *cache = &v8->process.cache;
	struct cache_entry *entry = jit_cache_find(cache, CACHED_SCRIPT, address);
	uint32_t failures = cache->memory->failures;

	if (entry)
		return CONTAINER_OF(entry, struct v8_script, entry);

	struct v8_script *script = jit_cache_allocate(cache, sizeof(*script));

	if (!script)
		return NULL;
	read_witness(cache, &script->entry.witnesses, field_address(address, 0), WORD);
	read_witness(cache, &script->entry.witnesses, field_address(address, SCRIPT_ID), WORD);
	script->line_offset = integer_of(field_of(v8, address, SCRIPT_LINE_OFFSET));
	if (!read_texts(v8, address, script) || cache->memory->failures != failures ||
	    !jit_cache_add(cache, CACHED_SCRIPT, address, &script->entry))
		return NULL;
	v8_note_reuse(v8, &script->entry);
	return script;
}

bool v8_doubts(const struct v8 *v8, const struct v8_function *function)
{
	const struct jit_cache *cache = &v8->process.cache;

	return v8->reused_at && cache->now - v8->reused_at < REUSE_TIME && function->script &&
	       !predates_sample(cache, &function->script->entry);
}

uint32_t v8_line_at(const struct v8_function *function, uint32_t position)
{
	const struct v8_script *script = function->script;

	if (!script || !script->line_count || position > script->length)
		return 0;

	int64_t line =
		(int64_t)PARTITION_POINT(i, script->line_count, script->line_starts[i] <= position);

	return MAX(line + script->line_offset, 0);
}

static uint64_t slot_of(struct v8 *v8, uint64_t scope, uint64_t slot)
{
	return field_of(v8, scope, (1 + slot) * WORD);
}

/*
 * After its locals, a function's scope has its name and a number, the name that V8 has inferred for
 * it, and up to Node 22 where it starts. Gives that position.
 */
static uint32_t read_scope(struct v8 *v8, uint64_t scope, char name[MAX_NAME])
{
	const struct v8_layout *layout = &v8->file.layout;
	uint64_t locals = (uint32_t)integer_of(slot_of(v8, scope, layout->scope_local_count));
	uint64_t at = layout->scope_first_local + locals + (locals < MANY_LOCALS ? locals : 1);
	uint64_t inferred = slot_of(v8, scope, at + 2);

	v8_read_text(v8, slot_of(v8, scope, at), name, MAX_NAME);
	if (!*name)
		v8_read_text(v8, inferred, name, MAX_NAME);

	int32_t start = integer_of(
		slot_of(v8, scope,
			layout->scope_start ? layout->scope_start : at + 2 + is_object(inferred)));

	return MAX(start, 0);
}

/* Up to Node 20, a function that has been debugged has its script one object further. */
static uint64_t script_behind(struct v8 *v8, uint64_t holder)
{
	enum { DEBUG_INFO_SCRIPT = 24 };
	uint32_t wanted = v8->file.layout.type_of_script;

	if (v8_type_of(v8, holder) != wanted)
		holder = field_of(v8, holder, DEBUG_INFO_SCRIPT);
	return v8_type_of(v8, holder) == wanted ? holder : 0;
}

static bool read_function(struct v8 *v8, struct v8_function *function)
{
	const struct v8_layout *layout = &v8->file.layout;
	struct jit_cache *cache = &v8->process.cache;
	struct witnesses *witnesses = &function->entry.witnesses;
	uint64_t naming = read_witness(cache, witnesses,
				       field_address(function->address, layout->shared_name), WORD);
	uint64_t holder = read_witness(
		cache, witnesses, field_address(function->address, layout->shared_script), WORD);
	bool is_compiled = v8_type_of(v8, naming) == layout->type_of_scope;
	uint64_t script = is_compiled ? script_behind(v8, holder) : 0;
	struct source_function source = { .path = "<builtin>" };
	char name[MAX_NAME];

	source.name = name;
	if (!is_compiled) {
		v8_read_text(v8, naming, name, sizeof(name));
		return v8_type_of(v8, holder) != layout->type_of_script &&
		       source_function_init(&function->source, cache, source);
	}
	function->script = script ? script_at(v8, script) : NULL;
	if (!function->script)
		return false;
	read_witness(cache, witnesses, field_address(script, SCRIPT_ID), WORD);

	uint32_t start = read_scope(v8, naming, name);

	source.path = function->script->path;
	source.name = *name ? name : "(anonymous)";
	source.first_line = v8_line_at(function, start);
	source.digest = hash_mix(start, (uint64_t)function->script->length << 32);
	return source_function_init(&function->source, cache, source);
}

const struct v8_function *v8_function_at(struct v8 *v8, uint64_t shared)
{
	struct jit_cache *cache = &v8->process.cache;
	struct cache_entry *entry = jit_cache_find(cache, CACHED_FUNCTION, shared);

	if (entry)
		return CONTAINER_OF(entry, struct v8_function, entry);
	if (v8_type_of(v8, shared) != v8->file.layout.type_of_shared)
		return NULL;

	struct v8_function *function = jit_cache_allocate(cache, sizeof(*function));

	if (!function)
		return NULL;
	function->address = shared;
	if (!read_function(v8, function) ||
	    !jit_cache_add(cache, CACHED_FUNCTION, shared, &function->entry))
		return NULL;
	v8_note_reuse(v8, &function->entry);
	return function;
}

static uint64_t shared_of_closure(struct v8 *v8, uint64_t closure)
{
	const struct v8_layout *layout = &v8->file.layout;
	uint32_t type = v8_type_of(v8, closure);

	if (type < layout->type_of_function || type > layout->last_function_type)
		return 0;
	return field_of(v8, closure, layout->function_shared);
}

struct v8_closure {
	struct cache_entry entry;
	const struct v8_function *function;
};

const struct v8_function *v8_function_of_closure(struct v8 *v8, uint64_t address)
{
	struct jit_cache *cache = &v8->process.cache;
	struct cache_entry *entry =
		is_object(address) ? jit_cache_find(cache, CACHED_CLOSURE, address) : NULL;

	if (entry)
		return CONTAINER_OF(entry, struct v8_closure, entry)->function;

	const struct v8_function *function = v8_function_at(v8, shared_of_closure(v8, address));
	struct v8_closure *closure = function ? jit_cache_allocate(cache, sizeof(*closure)) : NULL;

	if (!closure)
		return NULL;
	closure->function = function;
	closure->entry.witnesses = function->entry.witnesses;
	read_witness(cache, &closure->entry.witnesses,
		     field_address(address, v8->file.layout.function_shared), WORD);
	return jit_cache_add(cache, CACHED_CLOSURE, address, &closure->entry) ? function : NULL;
}

/* Once a function has baseline code, that has its bytecode for it. */
static bool owns(struct v8 *v8, uint64_t shared, uint64_t bytecode)
{
	const struct v8_layout *layout = &v8->file.layout;
	uint64_t data = field_of(v8, shared, layout->shared_data);

	if (data != bytecode && v8_type_of(v8, data) == layout->type_of_code)
		data = field_of(v8, data, layout->code_data);
	return data == bytecode;
}

static const struct v8_bytecode *read_bytecode(struct v8 *v8, uint64_t address, uint64_t shared)
{
	const struct v8_layout *layout = &v8->file.layout;
	struct jit_cache *cache = &v8->process.cache;
	const struct v8_function *function = v8_function_at(v8, shared);
	struct v8_bytecode *bytecode =
		function ? jit_cache_allocate(cache, sizeof(*bytecode)) : NULL;

	if (!bytecode)
		return NULL;

	struct witnesses *witnesses = &bytecode->entry.witnesses;

	bytecode->function = function;
	*witnesses = function->entry.witnesses;
	read_witness(cache, witnesses, field_address(shared, layout->shared_data), WORD);

	uint64_t table = read_witness(cache, witnesses,
				      field_address(address, layout->bytecode_positions), WORD);

	if (!v8_read_positions(v8, table, &bytecode->positions))
		return NULL;
	return jit_cache_add(cache, CACHED_BYTECODE, address, &bytecode->entry) ? bytecode : NULL;
}

const struct v8_bytecode *v8_bytecode_at(struct v8 *v8, uint64_t bytecode, uint64_t vector,
					 uint64_t closure)
{
	const struct v8_layout *layout = &v8->file.layout;
	struct cache_entry *entry =
		is_object(bytecode) ? jit_cache_find(&v8->process.cache, CACHED_BYTECODE, bytecode)
				    : NULL;

	if (entry)
		return CONTAINER_OF(entry, struct v8_bytecode, entry);
	if (v8_type_of(v8, bytecode) != layout->type_of_bytecode)
		return NULL;

	uint64_t shared = v8_type_of(v8, vector) == layout->type_of_vector
				  ? field_of(v8, vector, VECTOR_SHARED)
				  : 0;

	if (!owns(v8, shared, bytecode))
		shared = shared_of_closure(v8, closure);
	return owns(v8, shared, bytecode) ? read_bytecode(v8, bytecode, shared) : NULL;
}
