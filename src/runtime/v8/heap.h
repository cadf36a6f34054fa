/* One process that runs V8, as the files of this folder share it. All of this may run on a worker.
 */
#pragma once

#include "runtime/jit/process.h"
#include "runtime/v8/layout.h"

#define MAX_INTERPRETER_CALLS 16
/* No compiler inlines nearly so deep. */
#define MAX_INLINING_DEPTH 64
#define NO_POSITION UINT32_MAX

/* An object's data begins here, after its map and its length. */
#define ARRAY_DATA 16

enum { CACHED_SCRIPT, CACHED_FUNCTION, CACHED_BYTECODE, CACHED_CLOSURE };

/* Each isolate may map the builtins once more, near its own code. */
struct v8_range {
	uint64_t start, end;
	uint64_t offset; /* This is that of its start in the file, or 0 for compiled code. */
};

struct v8 {
	struct jit_process process;
	struct v8_file file;
	VECTOR(struct v8_range) ranges; /* They are in order. */
	uint64_t space_changes; /* The process's maps had had so many when they were listed. */
	uint64_t code_map; /* Each object that holds instructions has this, once it is known. */
	/* The interpreter's calls return to these offsets in the file. */
	uint64_t interpreter_calls[MAX_INTERPRETER_CALLS];
	uint32_t interpreter_call_count;
	uint64_t reused_at; /* Some code or function was last found in the place of another in this
			       poll. */
};

extern const struct jit_ops v8_ops;

static inline struct v8 *v8_of(struct jit_process *process)
{
	return CONTAINER_OF(process, struct v8, process);
}

/* A word is either a pointer with its lowest bit set, or a small integer in its upper half. */
static inline bool is_object(uint64_t word)
{
	return (word & 7) == 1 && word >> 12 && !(word >> 47);
}

static inline bool is_integer(uint64_t word)
{
	return !(uint32_t)word;
}

static inline int32_t integer_of(uint64_t word)
{
	return (int32_t)(word >> 32);
}

static inline uint64_t field_address(uint64_t object, uint64_t offset)
{
	return object - 1 + offset;
}

static inline uint64_t field_of(struct v8 *v8, uint64_t object, uint64_t offset)
{
	return is_object(object) ? remote_word(&v8->process.memory, field_address(object, offset))
				 : 0;
}

static inline uint64_t element_of(struct v8 *v8, uint64_t array, uint64_t index)
{
	return field_of(v8, array, ARRAY_DATA + index * WORD);
}

/* Call it for an entry that has just been added. */
static inline void v8_note_reuse(struct v8 *v8, const struct cache_entry *entry)
{
	if (entry->is_replacement)
		v8->reused_at = v8->process.cache.now;
}

/* objects.c */

/* Gives NO_TYPE for a word that leads to no object. */
#define NO_TYPE UINT32_MAX
uint32_t v8_type_of(struct v8 *v8, uint64_t object);
/* Gives 0 for anything but a string. */
uint32_t v8_string_length(struct v8 *v8, uint64_t string);
/* Copies @count characters from @from on. */
bool v8_read_characters(struct v8 *v8, uint64_t string, uint32_t from, uint32_t count,
			uint16_t *to);
/* Copies as much of the start of a string as fits, as UTF-8. It is empty for anything else. */
void v8_read_text(struct v8 *v8, uint64_t string, char *to, size_t size);
/* Gives the contents of an array of bytes, for the caller to free; or NULL. */
uint8_t *v8_read_bytes(struct v8 *v8, uint64_t array, uint64_t data_offset, size_t *size);

/* positions.c */

/* It holds from an offset in code or bytecode up to the next. */
struct position {
	int32_t offset;
	uint32_t in_script; /* It counts characters, or is NO_POSITION. */
	int32_t inlining;   /* It is less than 0 in the outermost function. */
};

struct positions {
	struct position *each;
	uint32_t count;
};

/* Unpacks one of V8's SourcePositions. */
struct position position_of(uint64_t packed);
/* The table is empty if @array is none. Returns false if it cannot be kept. */
bool v8_read_positions(struct v8 *v8, uint64_t array, struct positions *positions);
struct position position_at(struct positions positions, int64_t offset);

/* functions.c */

struct v8_script {
	struct cache_entry entry;
	const char *path;
	int32_t line_offset;
	uint32_t length, line_count; /* The latter is 0 if its source cannot be read. */
	uint32_t *line_starts;
};

/* This stands for a SharedFunctionInfo, which all closures and compiled copies of a function share.
 */
struct v8_function {
	struct cache_entry entry;
	uint64_t address;
	const struct v8_script *script; /* It is NULL for a builtin. */
	struct source_function source;
};

struct v8_bytecode {
	struct cache_entry entry;
	const struct v8_function *function;
	struct positions positions;
};

/* These give NULL if the object is something else, or cannot be read. */
const struct v8_function *v8_function_at(struct v8 *v8, uint64_t shared);
/* A young closure may have moved and another have its place, so this alone proves nothing. */
const struct v8_function *v8_function_of_closure(struct v8 *v8, uint64_t address);
/* Bytecode does not lead to its function. One of the other two must, and must own it. */
const struct v8_bytecode *v8_bytecode_at(struct v8 *v8, uint64_t bytecode, uint64_t vector,
					 uint64_t closure);
/* Tells whether its script may have come only after the sample, in the place of one just like it.
 */
bool v8_doubts(const struct v8 *v8, const struct v8_function *function);
/* Gives 0 if it is not known. */
uint32_t v8_line_at(const struct v8_function *function, uint32_t position);

/* code.c */

enum code_kind { NO_CODE, CODE_OF_STUB, CODE_OF_REGEXP, CODE_OF_BASELINE, CODE_OPTIMIZED };

struct inlining {
	struct position call;
	const struct v8_function *function;
};

struct v8_code {
	struct cache_entry entry;
	enum code_kind kind;
	uint64_t start;
	uint32_t size;
	const uint8_t *frame_states; /* See code_frame_state(). */

	uint64_t bytecode; /* Baseline code has this, and its positions are offsets in that. */
	const struct v8_function *function; /* The rest is for optimized code. */
	struct positions positions;
	struct inlining *inlinings;
	uint32_t inlining_count;
};

enum frame_state { FRAME_IS_MADE, FRAME_IS_ABSENT, FRAME_HAS_ONLY_RBP, FRAME_MAY_BE_GONE };

/* Gives NULL if the memory cannot be read, and NO_CODE for code that is no object of the heap. */
const struct v8_code *v8_code_at(struct v8 *v8, uint64_t pc);
/* Tells how much of its frame a function has, if it was stopped at @pc. */
enum frame_state code_frame_state(const struct v8_code *code, uint64_t pc);
