/* The blobs of the code cache: compiled methods with their scopes, and stubs. */
#include "base/text.h"
#include "runtime/hotspot/jvm.h"

#define MAX_SECTION_SIZE (4 * MIB)
#define MAX_SEGMENT_STEPS 4096
#define MAX_PC_DESC_SIZE 64
#define MAX_TRAP_SIZE 160
#define FREE_SEGMENT 0xff

static const struct code_heap *heap_of(const struct jvm *jvm, uint64_t pc)
{
	for (const struct code_heap *heap = jvm->heaps; heap < jvm->heaps + jvm->heap_count; heap++)
		if (pc >= heap->start && pc < heap->end)
			return heap;
	return NULL;
}

bool jvm_has_code_at(const struct jvm *jvm, uint64_t pc)
{
	return heap_of(jvm, pc);
}

/* Each byte of the map tells how many segments to go back, and the first of a block has 0. */
static uint64_t find_block(struct jvm *jvm, const struct code_heap *heap, uint64_t pc)
{
	uint64_t segment = (pc - heap->start) >> heap->segment_shift;

	for (size_t steps = 0; steps < MAX_SEGMENT_STEPS; steps++) {
		uint8_t back = remote_u8(&jvm->process.memory, heap->segment_map + segment);

		if (!back)
			return heap->start + (segment << heap->segment_shift);
		if (back == FREE_SEGMENT || back > segment)
			break;
		segment -= back;
	}
	return 0;
}

/* From JDK 23 on, some offsets are shorter, and the scopes lie outside the code cache. */
static bool has_compact_header(const struct jvm *jvm)
{
	return jvm->layout.immutable_data;
}

struct section {
	uint64_t start, end;
};

struct sections {
	struct section metadata, scopes, places;
};

static uint64_t at_offset(struct jvm *jvm, uint64_t base, uint64_t field)
{
	return base + remote_u32(&jvm->process.memory, field);
}

static struct sections inner_sections(struct jvm *jvm, uint64_t blob)
{
	const struct jvm_layout *layout = &jvm->layout;
	uint64_t scopes = layout->scopes_begin
				  ? remote_word(&jvm->process.memory, blob + layout->scopes_begin)
				  : at_offset(jvm, blob, blob + layout->scopes_offset);
	uint64_t places = at_offset(jvm, blob, blob + layout->pcs_offset);

	return (struct sections){
		.metadata = { at_offset(jvm, blob, blob + layout->metadata_offset), scopes },
		.scopes = { scopes, places },
		.places = { places, at_offset(jvm, blob, blob + layout->dependencies_offset) },
	};
}

static struct sections outer_sections(struct jvm *jvm, uint64_t blob)
{
	const struct jvm_layout *layout = &jvm->layout;
	struct remote *memory = &jvm->process.memory;
	uint64_t data = remote_word(memory, blob + layout->immutable_data);
	uint64_t scopes = at_offset(jvm, data, blob + layout->scopes_offset);
	struct sections found = {
		.scopes = { scopes, at_offset(jvm, data, blob + layout->immutable_size) },
		.places = { at_offset(jvm, data, blob + layout->pcs_offset), scopes },
	};

	if (layout->blob_mutable_data) {
		data = remote_word(memory, blob + layout->blob_mutable_data);
		found.metadata.start = at_offset(jvm, data, blob + layout->blob_relocation_size);
		found.metadata.end = at_offset(jvm, data, blob + layout->blob_mutable_size);
	} else {
		found.metadata.start = at_offset(jvm, blob, blob + layout->blob_data_offset) +
				       remote_u16(memory, blob + layout->metadata_offset);
		found.metadata.end = at_offset(jvm, blob, blob + layout->blob_size);
	}
	return found;
}

static uint64_t size_of(struct section section)
{
	return section.end - section.start;
}

/* Gives a copy for the caller to free, with a few zeroes after it; or NULL. */
static uint8_t *read_section(struct jvm *jvm, struct section section)
{
	if (size_of(section) > MAX_SECTION_SIZE)
		return NULL;

	AUTO_FREE uint8_t *bytes = calloc(1, size_of(section) + WORD);

	jvm->process.cache.lacks_memory |= !bytes;
	if (!bytes || !remote_read(&jvm->process.memory, section.start, bytes, size_of(section)))
		return NULL;
	return TAKE(bytes);
}

/* This is `test eax, [memory]`, by which compiled code polls for a safepoint. */
static bool is_poll(const uint8_t *code)
{
	code += *code == 0x41;
	return code[0] == 0x85 && !(code[1] & 0xb8);
}

/* In a prologue it follows `push rbp` and any `mov rbp, rsp`. Anywhere else it is `pop rbp`. */
static bool is_frame_edge(const uint8_t *code, uint32_t at, uint32_t frame_complete)
{
	enum { PUSH_RBP = 0x55, POP_RBP = 0x5d };
	static const uint8_t enter[] = { PUSH_RBP, 0x48, 0x8b, 0xec };

	if (at >= frame_complete)
		return code[at] == POP_RBP;
	return (at && code[at - 1] == PUSH_RBP) ||
	       (at >= sizeof(enter) && !memcmp(code + at - sizeof(enter), enter, sizeof(enter)));
}

static bool find_frame_edges(struct jvm *jvm, struct code_blob *blob, const uint8_t *code)
{
	uint8_t *bits = jit_cache_allocate(&jvm->process.cache, blob->code_size / 8 + 1);

	for (uint32_t at = 0; bits && at < blob->code_size; at++)
		if (is_frame_edge(code, at, blob->frame_complete))
			bits[at / 8] |= 1 << at % 8;
	blob->frame_edges = bits;
	return bits;
}

static uint32_t u32_at(const uint8_t *bytes, size_t size, uint64_t offset)
{
	struct cursor fields = cursor_over(bytes, size, false);

	cursor_take(&fields, offset);
	return cursor_u32(&fields);
}

typedef VECTOR(struct pc_desc) place_vector;

/* The first and the last entries only mark the ends, and have no scope. */
static struct error *add_recorded_places(const struct jvm_layout *layout, struct cursor table,
					 struct cursor code, place_vector *places)
{
	size_t size = CLAMP(layout->pc_desc_size, sizeof(struct pc_desc), MAX_PC_DESC_SIZE);

	for (const uint8_t *entry; (entry = cursor_take(&table, size));) {
		uint32_t offset = u32_at(entry, size, layout->pc_desc_offset);
		uint32_t scope = u32_at(entry, size, layout->pc_desc_scope);

		if (scope && offset <= code.left)
			TRY(vector_push(places,
					(struct pc_desc){ offset, scope,
							  .is_poll = is_poll(code.at + offset) }));
	}
	return NULL;
}

/* A trap begins with `mov esi, REASON`, which is less than 0, and ends with the first call after
 * that. */
static const struct pc_desc *trap_at(struct cursor code, const struct pc_desc *places, size_t count,
				     uint64_t start)
{
	if (start > code.left || code.at[start] != 0xbe || code.at[start + 3] != 0xff ||
	    code.at[start + 4] != 0xff)
		return NULL;

	size_t next = PARTITION_POINT(i, count, places[i].offset <= start);

	return next < count && places[next].offset - start <= MAX_TRAP_SIZE ? &places[next] : NULL;
}

/*
 * The optimizer leaves out what has never run, and branches to a trap in its place. The trap has
 * the scope of that branch, which gives many more places than calls and polls alone.
 */
static struct error *add_branches(struct cursor code, place_vector *places)
{
	enum { BRANCH_SIZE = 6 };
	size_t recorded = places->count;

	for (uint32_t at = 0; at + BRANCH_SIZE <= code.left; at++) {
		if (code.at[at] != 0x0f || code.at[at + 1] >> 4 != 8)
			continue;

		uint32_t distance = u32_at(code.at, code.left, at + 2);
		const struct pc_desc *trap = trap_at(code, places->items, recorded,
						     (uint64_t)at + BRANCH_SIZE + distance);
		uint32_t scope = trap ? trap->scope : 0;

		if (scope)
			TRY(vector_push(places,
					(struct pc_desc){ at + 1, scope, .is_branch = true }));
	}
	return NULL;
}

static int by_offset(const void *left, const void *right)
{
	return COMPARE(((const struct pc_desc *)left)->offset,
		       ((const struct pc_desc *)right)->offset);
}

static bool read_places(struct jvm *jvm, struct code_blob *blob, struct section section,
			const uint8_t *instructions)
{
	struct cursor code = cursor_over(instructions, blob->code_size, false);
	AUTO_FREE uint8_t *table = read_section(jvm, section);
	AUTO_VECTOR place_vector places = {};

	if (!table)
		return false;
	if (failed(add_recorded_places(&jvm->layout, cursor_over(table, size_of(section), false),
				       code, &places)) ||
	    failed(add_branches(code, &places))) {
		jvm->process.cache.lacks_memory = true;
		return false;
	}
	vector_sort(&places, by_offset);
	blob->places =
		jit_cache_allocate(&jvm->process.cache, places.count * sizeof(*places.items));
	blob->place_count = places.count;
	if (blob->places && places.count)
		memcpy(blob->places, places.items, places.count * sizeof(*places.items));
	return blob->places;
}

static bool read_method(struct jvm *jvm, uint64_t address, struct code_blob *blob)
{
	const struct jvm_layout *layout = &jvm->layout;
	struct jit_cache *cache = &jvm->process.cache;
	struct sections sections = has_compact_header(jvm) ? outer_sections(jvm, address)
							   : inner_sections(jvm, address);
	AUTO_FREE uint8_t *code =
		read_section(jvm, (struct section){ blob->code, blob->code + blob->code_size });

	for (size_t i = 0; i < ARRAY_SIZE(blob->deopt_handlers); i++)
		blob->deopt_handlers[i] =
			layout->deopt_begin[i]
				? remote_word(cache->memory, address + layout->deopt_begin[i])
				: at_offset(jvm, address, address + layout->deopt_offset[i]);
	blob->stubs = at_offset(jvm, address, address + layout->stub_offset);
	blob->original_pc_offset = remote_u32(cache->memory, address + layout->original_pc);
	blob->method = jvm_method_at(jvm, remote_word(cache->memory, address + layout->method));
	if (!code || !blob->method || !find_frame_edges(jvm, blob, code))
		return false;
	if (!blob->method->bytecode_size)
		return true;
	blob->scopes = cursor_over(jit_cache_copy(cache, sections.scopes.start,
						  size_of(sections.scopes), MAX_SECTION_SIZE),
				   size_of(sections.scopes), false);
	blob->metadata = jit_cache_copy(cache, sections.metadata.start, size_of(sections.metadata),
					MAX_SECTION_SIZE);
	if (!blob->scopes.at || !blob->metadata)
		return false;
	blob->metadata_count = size_of(sections.metadata) / WORD;
	blob->methods = jit_cache_allocate(cache, blob->metadata_count * sizeof(void *));
	return blob->methods && read_places(jvm, blob, sections.places, code);
}

static enum blob_kind kind_of(struct jvm *jvm, uint64_t name_address)
{
	char name[48];

	remote_string(&jvm->process.memory, name_address, name, sizeof(name));
	if (!strcmp(name, "nmethod") || !strcmp(name, "native nmethod"))
		return BLOB_OF_METHOD;
	if (starts_with(name, "I2C/C2I"))
		return BLOB_OF_ADAPTERS;
	if (starts_with(name, "flush_icache"))
		return BLOB_OF_CACHE_FLUSH;
	if (starts_with(name, "upcall_stub"))
		return BLOB_OF_UPCALL;
	return starts_with(name, "StubRoutines") && strstr(name, "continuation")
		       ? BLOB_OF_CONTINUATIONS
		       : BLOB_OF_STUBS;
}

static void read_frame_layout(struct jvm *jvm, uint64_t address, struct code_blob *blob)
{
	const struct jvm_layout *layout = &jvm->layout;
	struct remote *memory = &jvm->process.memory;
	int32_t words = (int32_t)remote_u32(memory, address + layout->blob_frame_size);
	int32_t complete =
		has_compact_header(jvm)
			? (int16_t)remote_u16(memory, address + layout->blob_frame_complete)
			: (int32_t)remote_u32(memory, address + layout->blob_frame_complete);

	blob->code = layout->blob_code_begin
			     ? remote_word(memory, address + layout->blob_code_begin)
			     : at_offset(jvm, address, address + layout->blob_code_offset);
	blob->code_size = at_offset(jvm, address, address + layout->blob_data_offset) - blob->code;
	blob->frame_size = CLAMP(words, 0, UINT16_MAX) * WORD;
	blob->frame_complete = MAX(complete, 0);
}

static struct code_blob *read_blob(struct jvm *jvm, uint64_t block, uint64_t pc)
{
	const struct jvm_layout *layout = &jvm->layout;
	struct jit_cache *cache = &jvm->process.cache;
	uint64_t address = block + layout->block_size;
	uint32_t failures = cache->memory->failures;
	struct code_blob found = {};
	struct witnesses *witnesses = &found.entry.witnesses;
	bool is_used = read_witness(cache, witnesses, block + layout->block_is_used, 1);
	uint64_t size = read_witness(cache, witnesses, address + layout->blob_size, 4);

	if (!is_used || pc - address >= size)
		return NULL;
	found.kind =
		kind_of(jvm, read_witness(cache, witnesses, address + layout->blob_name, WORD));
	if (found.kind == BLOB_OF_METHOD)
		read_witness(cache, witnesses, address + layout->compile_id, 4);
	read_frame_layout(jvm, address, &found);
	if (pc - found.code >= found.code_size ||
	    (found.kind == BLOB_OF_METHOD && !read_method(jvm, address, &found)) ||
	    cache->memory->failures != failures)
		return NULL;

	struct code_blob *blob = jit_cache_allocate(cache, sizeof(*blob));

	if (!blob)
		return NULL;
	*blob = found;

	struct cached_code code = { blob->code, blob->code + blob->code_size, &blob->entry };

	return jit_cache_add_code(cache, code) ? blob : NULL;
}

struct code_blob *jvm_blob_at(struct jvm *jvm, uint64_t pc)
{
	const struct code_heap *heap = heap_of(jvm, pc);
	struct cache_entry *entry = heap ? jit_cache_find_code(&jvm->process.cache, pc) : NULL;

	if (entry)
		return CONTAINER_OF(entry, struct code_blob, entry);

	uint64_t block = heap ? find_block(jvm, heap, pc) : 0;

	return block ? read_blob(jvm, block, pc) : NULL;
}

bool blob_is_at_frame_edge(const struct code_blob *blob, uint64_t pc)
{
	uint64_t offset = pc - blob->code;

	return offset < blob->code_size && blob->frame_edges[offset / 8] & 1 << offset % 8;
}
