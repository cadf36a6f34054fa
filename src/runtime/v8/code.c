/* Compiled code: which object a pc lies in, and which functions that was compiled from. */
#include "runtime/v8/heap.h"

/* Code lies in pages of this size and alignment, and so does the start of any larger piece. */
#define PAGE_OF_CODE (256 * KIB)
#define SEARCH_STEP (4 * KIB)
#define OBJECT_ALIGNMENT 16
#define MAX_CODE_SIZE (4 * MIB)
#define MAX_HEADER_SIZE 128
/* A function checks whether it has been deoptimized, and then makes its frame. */
#define MAX_BEFORE_PROLOGUE 128
/* After it has given up its frame, it may drop its arguments. */
#define MAX_AFTER_EPILOGUE 40
#define MAX_INLININGS 1024

enum { STREAM_CODE = 8, KIND_MASK = 15, REGEXP_KIND = 3, INLINING_SIZE = 16 };

static bool is_map_of_code(struct v8 *v8, uint64_t word)
{
	const struct v8_layout *layout = &v8->file.layout;
	uint32_t wanted = layout->type_of_stream ? layout->type_of_stream : layout->type_of_code;

	if (!v8->code_map && v8_type_of(v8, word) == layout->type_of_map &&
	    remote_u16(&v8->process.memory, field_address(word, layout->map_type)) == wanted)
		v8->code_map = word;
	return word == v8->code_map && word;
}

/* Gives the last object that starts before @pc, or 0. None starts from *@searched up to @pc then.
 */
static uint64_t find_object(struct v8 *v8, uint64_t pc, uint64_t *searched)
{
	uint64_t words[SEARCH_STEP / WORD];

	for (*searched = pc - pc % OBJECT_ALIGNMENT; *searched % PAGE_OF_CODE;) {
		uint64_t start = (*searched - 1) / SEARCH_STEP * SEARCH_STEP;

		if (!remote_read(&v8->process.memory, start, words, *searched - start))
			break;
		while (*searched > start) {
			*searched -= OBJECT_ALIGNMENT;
			if (is_map_of_code(v8, words[(*searched - start) / WORD]))
				return *searched + 1;
		}
	}
	return 0;
}

static void set_states(uint8_t *states, uint32_t from, uint32_t to, enum frame_state state)
{
	for (uint32_t at = from; at < to; at++)
		states[at / 4] |= state << at % 4 * 2;
}

/* A frame is made by `push rbp; mov rbp, rsp`, and given up by `mov rsp, rbp; pop rbp`. */
static bool find_frame_states(struct v8 *v8, struct v8_code *code)
{
	static const uint8_t prologue[] = { 0x55, 0x48, 0x89, 0xe5 };
	static const uint8_t epilogue[] = { 0x48, 0x8b, 0xe5, 0x5d };
	AUTO_FREE uint8_t *bytes = malloc(code->size);
	uint8_t *states = jit_cache_allocate(&v8->process.cache, code->size / 4 + 1);

	v8->process.cache.lacks_memory |= !bytes;
	if (!bytes || !states || !remote_read(&v8->process.memory, code->start, bytes, code->size))
		return false;

	const uint8_t *found =
		memmem(bytes, MIN(code->size, MAX_BEFORE_PROLOGUE), prologue, sizeof(prologue));
	uint32_t at = found ? found - bytes + sizeof(prologue) : 0;

	if (found) {
		set_states(states, 0, found - bytes + 1, FRAME_IS_ABSENT);
		set_states(states, found - bytes + 1, at, FRAME_HAS_ONLY_RBP);
	}
	while ((found = memmem(bytes + at, code->size - at, epilogue, sizeof(epilogue)))) {
		at = found - bytes + sizeof(epilogue);
		set_states(states, at, MIN(at + MAX_AFTER_EPILOGUE, code->size), FRAME_MAY_BE_GONE);
	}
	code->frame_states = states;
	return true;
}

enum frame_state code_frame_state(const struct v8_code *code, uint64_t pc)
{
	uint64_t at = pc - code->start;

	return code->frame_states && at < code->size ? code->frame_states[at / 4] >> at % 4 * 2 & 3
						     : FRAME_IS_MADE;
}

static bool read_inlinings(struct v8 *v8, uint64_t data, struct v8_code *code)
{
	const struct v8_layout *layout = &v8->file.layout;
	uint64_t literals = element_of(v8, data, layout->deopt_literals);
	size_t size;
	AUTO_FREE uint8_t *bytes =
		v8_read_bytes(v8, element_of(v8, data, layout->deopt_inlinings), ARRAY_DATA, &size);
	struct cursor table = cursor_over(bytes, bytes ? size : 0, false);

	code->inlining_count = MIN(table.left / INLINING_SIZE, MAX_INLININGS);
	code->inlinings = jit_cache_allocate(&v8->process.cache,
					     code->inlining_count * sizeof(*code->inlinings));
	for (uint32_t i = 0; code->inlinings && i < code->inlining_count; i++) {
		struct cursor entry = cursor_split(&table, INLINING_SIZE);
		struct position call = position_of(cursor_u64(&entry));
		int32_t literal = (int32_t)cursor_u32(&entry);

		code->inlinings[i].call = call;
		/* A weak reference has one more bit set. A function may be inlined into itself. */
		code->inlinings[i].function =
			literal < 0 ? code->function
				    : v8_function_at(v8, element_of(v8, literals, literal) & ~2ull);
	}
	return code->inlinings;
}

static bool read_optimized(struct v8 *v8, uint64_t object, uint64_t data, struct v8_code *code)
{
	const struct v8_layout *layout = &v8->file.layout;
	uint64_t shared = element_of(v8, data, layout->deopt_shared);

	read_witness(&v8->process.cache, &code->entry.witnesses,
		     field_address(data, ARRAY_DATA + layout->deopt_id * WORD), WORD);
	if (layout->wrapper_shared)
		shared = field_of(v8, shared, layout->wrapper_shared);
	code->function = v8_function_at(v8, shared);
	return code->function && find_frame_states(v8, code) && read_inlinings(v8, data, code) &&
	       v8_read_positions(v8, field_of(v8, object, layout->code_positions),
				 &code->positions);
}

/* The first two bytecodes are prefixes, which widen the operands of the next. Gives 0 if unknown.
 */
static uint32_t size_of_bytecode(const struct v8_file *file, struct cursor rest)
{
	uint8_t first = cursor_u8(&rest), scale = first < 2 ? first + 1 : 0;
	uint8_t bytecode = scale ? cursor_u8(&rest) : first;

	if (rest.overrun || bytecode >= file->bytecode_count)
		return 0;
	return (scale != 0) + file->bytecode_sizes[scale * file->bytecode_count + bytecode];
}

/* The table has the length of the prologue, and then that of the code for each bytecode. */
static bool read_baseline(struct v8 *v8, uint64_t object, struct v8_code *code)
{
	const struct v8_layout *layout = &v8->file.layout;
	size_t table_size, bytecode_size;
	AUTO_FREE uint8_t *table_bytes = v8_read_bytes(
		v8, field_of(v8, object, layout->code_positions), ARRAY_DATA, &table_size);
	AUTO_FREE uint8_t *bytecode_bytes =
		v8_read_bytes(v8, code->bytecode, layout->bytecode_data, &bytecode_size);
	struct cursor table = cursor_over(table_bytes, table_bytes ? table_size : 0, false);
	struct cursor bytecode =
		cursor_over(bytecode_bytes, bytecode_bytes ? bytecode_size : 0, false);
	struct position *each = jit_cache_allocate(&v8->process.cache, table.left * sizeof(*each));
	uint64_t offset = 0;

	code->positions.each = each;
	for (uint32_t size; each && table.left && (size = size_of_bytecode(&v8->file, bytecode));) {
		offset += cursor_varint(&table);
		each[code->positions.count++] =
			(struct position){ (int32_t)offset, bytecode_size - bytecode.left, -1 };
		cursor_take(&bytecode, size);
	}
	/* A table that does not end with the bytecode has been misread. */
	if (bytecode.left || bytecode.overrun)
		code->positions.count = 0;
	return each;
}

static enum code_kind kind_of(const struct v8_layout *layout, uint32_t kind)
{
	if (kind >= layout->baseline_kind)
		return kind == layout->baseline_kind ? CODE_OF_BASELINE : CODE_OPTIMIZED;
	return kind == REGEXP_KIND ? CODE_OF_REGEXP : CODE_OF_STUB;
}

/* From Node 20 on, the instructions are apart from the Code that describes them. */
static uint64_t read_extent(struct v8 *v8, uint64_t stream, struct v8_code *code)
{
	const struct v8_layout *layout = &v8->file.layout;
	struct jit_cache *cache = &v8->process.cache;
	struct witnesses *witnesses = &code->entry.witnesses;
	uint64_t object = stream;

	read_witness(cache, witnesses, field_address(stream, 0), WORD);
	code->start = field_address(stream, layout->code_start);
	if (layout->type_of_stream) {
		object = read_witness(cache, witnesses, field_address(stream, STREAM_CODE), WORD);
		code->start = field_of(v8, object, layout->code_start);
	}
	if (v8_type_of(v8, object) != layout->type_of_code ||
	    code->start - stream > MAX_HEADER_SIZE)
		return 0;
	code->size = read_witness(cache, witnesses, field_address(object, layout->code_size), 4);
	return code->size <= MAX_CODE_SIZE ? object : 0;
}

static bool read_code(struct v8 *v8, uint64_t object, struct v8_code *code)
{
	const struct v8_layout *layout = &v8->file.layout;
	struct jit_cache *cache = &v8->process.cache;
	uint64_t data = read_witness(cache, &code->entry.witnesses,
				     field_address(object, layout->code_data), WORD);

	code->kind = kind_of(layout,
			     remote_u32(cache->memory, field_address(object, layout->code_flags)) &
				     KIND_MASK);
	if (code->kind == CODE_OF_BASELINE) {
		code->bytecode = data;
		return read_baseline(v8, object, code);
	}
	return code->kind == CODE_OPTIMIZED ? read_optimized(v8, object, data, code)
					    : find_frame_states(v8, code);
}

const struct v8_code *v8_code_at(struct v8 *v8, uint64_t pc)
{
	struct jit_cache *cache = &v8->process.cache;
	struct cache_entry *entry = jit_cache_find_code(cache, pc);
	uint64_t searched;

	if (entry)
		return CONTAINER_OF(entry, struct v8_code, entry);

	uint64_t stream = find_object(v8, pc, &searched);
	struct v8_code *code = jit_cache_allocate(cache, sizeof(*code));
	uint64_t object = stream && code ? read_extent(v8, stream, code) : 0;
	struct cached_code place = { stream ? pc : searched, pc + 1, code ? &code->entry : NULL };

	if (!code)
		return NULL;
	if (!object || pc - code->start >= code->size)
		*code = (struct v8_code){ .kind = NO_CODE };
	else if (read_code(v8, object, code))
		place = (struct cached_code){ code->start, code->start + code->size, &code->entry };
	else
		return NULL;
	if (!jit_cache_add_code(cache, place))
		return NULL;
	v8_note_reuse(v8, &code->entry);
	return code;
}
