/* The name, source file and lines of a Method. */
#include <stdio.h>

#include "base/text.h"
#include "runtime/hotspot/jvm.h"

#define MAX_NAME 512
/* A method has at most 64 KB of bytecode, and so no more lines than that. */
#define MAX_LINE_TABLE (256 * KIB)
#define HAS_LINE_TABLE 1

/* No sample that is still to be read is older than this. */
#define LONGEST_DELAY SECOND
/* The memory of unloaded classes goes to the next ones that are loaded. */
#define REUSE_TIME (250 * MILLISECOND)

enum { CACHED_METHOD, CACHED_UNLOADING };

/* A class file has a character beyond 16 bits as two surrogates, in three bytes each. */
static void join_surrogates(char *text)
{
	for (uint8_t *at = (uint8_t *)text; (at = (uint8_t *)strchr((char *)at, 0xed)); at++) {
		if (strnlen((char *)at, 6) < 6 || at[1] >> 4 != 0xa || at[3] != 0xed ||
		    at[4] >> 4 != 0xb)
			continue;

		uint32_t character = 0x10000 + ((at[1] & 0xf) << 16 | (at[2] & 0x3f) << 10 |
						(at[4] & 0xf) << 6 | (at[5] & 0x3f));

		at[0] = 0xf0 | character >> 18;
		for (int i = 1; i < 4; i++)
			at[i] = 0x80 | (character >> 6 * (3 - i) & 0x3f);
		memmove(at + 4, at + 6, strlen((char *)at + 6) + 1);
	}
}

static uint32_t read_symbol(struct jvm *jvm, uint64_t symbol, char *to, size_t size)
{
	struct remote *memory = &jvm->process.memory;
	uint32_t length = remote_u16(memory, symbol + jvm->layout.symbol_length);

	remote_read(memory, symbol + jvm->layout.symbol_body, to, MIN(length, size - 1));
	to[MIN(length, size - 1)] = '\0';
	if (length >= size)
		text_mark_cut(to, size);
	join_surrogates(to);
	return length;
}

static uint64_t slot_of(const struct jvm *jvm, uint64_t pool, uint32_t index)
{
	return pool + jvm->layout.pool_size + index * WORD;
}

void jvm_pool_symbol(struct jvm *jvm, uint64_t pool, uint32_t index, char *to, size_t size)
{
	/* JDK 8 marks some entries in the lowest bit. */
	read_symbol(jvm, remote_word(&jvm->process.memory, slot_of(jvm, pool, index)) & ~1ull, to,
		    size);
}

static int32_t next_difference(const struct jvm *jvm, struct cursor *table)
{
	uint32_t zigzag = jvm_unsigned5(jvm, table);

	return (int32_t)(zigzag >> 1 ^ -(zigzag & 1));
}

/* Gives the count of the entries, and stores them unless @lines is NULL. */
static uint32_t decode_lines(const struct jvm *jvm, struct cursor table, struct line_start *lines)
{
	enum { LONG_FORM = 0xff };
	struct line_start at = {};
	uint32_t count = 0;

	for (uint8_t byte; (byte = cursor_u8(&table)); count++) {
		at.bci += byte == LONG_FORM ? (uint32_t)next_difference(jvm, &table) : byte >> 3u;
		at.line += byte == LONG_FORM ? (uint32_t)next_difference(jvm, &table) : byte & 7u;
		if (lines)
			lines[count] = at;
	}
	return count;
}

/* The compressed table follows the bytecode, which follows the ConstMethod. */
static struct java_method *method_with_lines(struct jvm *jvm, uint64_t constant)
{
	const struct jvm_layout *layout = &jvm->layout;
	struct remote *memory = &jvm->process.memory;
	uint32_t code_size = remote_u16(memory, constant + layout->const_code_size);
	uint64_t size = remote_u32(memory, constant + layout->const_words) * WORD;
	uint64_t before = layout->const_size + code_size;
	bool has_table = remote_u8(memory, constant + layout->const_flags) & HAS_LINE_TABLE;
	size_t table_size = has_table ? MIN(saturating_sub(size, before), MAX_LINE_TABLE) : 0;
	AUTO_FREE uint8_t *bytes = malloc(table_size + 1);

	jvm->process.cache.lacks_memory |= !bytes;
	if (!bytes || size < before || !remote_read(memory, constant + before, bytes, table_size))
		return NULL;

	struct cursor table = cursor_over(bytes, table_size, false);
	uint32_t count = decode_lines(jvm, table, NULL);
	struct java_method *method = jit_cache_allocate(
		&jvm->process.cache, sizeof(*method) + count * sizeof(*method->lines));

	if (!method)
		return NULL;
	method->bytecode = constant + layout->const_size;
	method->bytecode_size = code_size;
	method->line_count = decode_lines(jvm, table, method->lines);
	return method;
}

static bool is_of_hidden_class(const char *class)
{
	return strstr(class, "$$Lambda") || starts_with(class, "java/lang/invoke/LambdaForm$") ||
	       (starts_with(class, "java/lang/invoke/") && ends_with(class, "$Holder"));
}

struct method_names {
	char class[MAX_NAME], method[MAX_NAME], file[MAX_NAME];
};

/* A class knows only the name of its file, which by convention lies in its package's folder. */
static bool name_method(struct jvm *jvm, struct java_method *method, struct method_names *names)
{
	int package = (int)(base_name(names->class) - names->class);
	struct source_function function = {
		.digest = hash_bytes(method->lines, method->line_count * sizeof(*method->lines))
	};
	char path[2 * MAX_NAME + 8], name[2 * MAX_NAME];

	for (uint32_t i = 0; i < method->line_count; i++)
		if (!i || method->lines[i].line < function.first_line)
			function.first_line = method->lines[i].line;
	method->is_hidden = is_of_hidden_class(names->class);
	if (*names->file)
		snprintf(path, sizeof(path), "%.*s%s", package, names->class, names->file);
	else
		snprintf(path, sizeof(path), "%s.class", names->class);
	for (char *slash = names->class; (slash = strchr(slash, '/'));)
		*slash = '.';
	snprintf(name, sizeof(name), "%s.%s", names->class, names->method);
	function.path = path;
	function.name = name;
	return source_function_init(&method->function, &jvm->process.cache, function);
}

/* The classes that take the place of unloaded ones often differ only in the ends of their names. */
static void read_names(struct jvm *jvm, uint64_t constant, struct witnesses *witnesses,
		       struct method_names *names)
{
	const struct jvm_layout *layout = &jvm->layout;
	struct jit_cache *cache = &jvm->process.cache;
	uint64_t pool = read_witness(cache, witnesses, constant + layout->const_pool, WORD);
	uint16_t index = read_witness(cache, witnesses, constant + layout->const_name, 2);
	uint64_t holder = read_witness(cache, witnesses, pool + layout->pool_holder, WORD);
	uint64_t class = read_witness(cache, witnesses, holder + layout->class_name, WORD);
	uint32_t length = read_symbol(jvm, class, names->class, sizeof(names->class));
	uint16_t file = remote_u16(cache->memory, layout->pool_source_file
							  ? pool + layout->pool_source_file
							  : holder + layout->class_source_file);

	read_witness(cache, witnesses, class + layout->symbol_body + length - MIN(length, WORD),
		     MIN(length, WORD));
	read_witness(cache, witnesses, slot_of(jvm, pool, index), WORD);
	jvm_pool_symbol(jvm, pool, index, names->method, sizeof(names->method));
	*names->file = '\0';
	if (file)
		jvm_pool_symbol(jvm, pool, file, names->file, sizeof(names->file));
}

static struct java_method *read_method(struct jvm *jvm, uint64_t address)
{
	struct jit_cache *cache = &jvm->process.cache;
	uint32_t failures = cache->memory->failures;
	struct witnesses witnesses = {};
	uint64_t constant =
		read_witness(cache, &witnesses, address + jvm->layout.const_method, WORD);
	struct method_names names;

	if (!constant || constant % WORD)
		return NULL;
	read_names(jvm, constant, &witnesses, &names);
	if (cache->memory->failures != failures || !*names.class || !*names.method)
		return NULL;

	struct java_method *method = method_with_lines(jvm, constant);

	if (!method || !name_method(jvm, method, &names))
		return NULL;
	method->entry.witnesses = witnesses;
	return jit_cache_add(cache, CACHED_METHOD, address, &method->entry) ? method : NULL;
}

struct unloading {
	struct cache_entry entry;
	bool may_redefine;
};

/* Gives an entry that holds until a class is unloaded or an agent comes, or NULL if none can tell.
 */
static struct unloading *watch_unloading(struct jvm *jvm)
{
	struct jit_cache *cache = &jvm->process.cache;
	struct cache_entry *entry = jit_cache_find(cache, CACHED_UNLOADING, 0);

	if (entry)
		return CONTAINER_OF(entry, struct unloading, entry);

	struct unloading *new =
		jvm->unloaded_classes ? jit_cache_allocate(cache, sizeof(*new)) : NULL;

	if (!new)
		return NULL;
	read_witness(cache, &new->entry.witnesses, jvm->unloaded_classes, WORD);
	new->may_redefine = !jvm->layout.may_redefine ||
			    read_witness(cache, &new->entry.witnesses, jvm->layout.may_redefine, 1);
	if (!jit_cache_add(cache, CACHED_UNLOADING, 0, &new->entry))
		return NULL;
	if (new->entry.is_replacement)
		jvm->unloaded_at = cache->now;
	return new;
}

/* A method is freed only if its class is unloaded, or is redefined by an agent. */
static struct cache_entry *find_guard(struct jvm *jvm)
{
	struct unloading *unloading = watch_unloading(jvm);

	/* A class that was unloaded before it may still be on the stack of an older sample. */
	if (!unloading || unloading->may_redefine ||
	    jvm->process.cache.now - unloading->entry.added_at < LONGEST_DELAY)
		return NULL;
	return &unloading->entry;
}

bool jvm_doubts(struct jvm *jvm, const struct cache_entry *entry, bool can_recur)
{
	const struct jit_cache *cache = &jvm->process.cache;

	watch_unloading(jvm);
	return jvm->unloaded_at && cache->now - jvm->unloaded_at < REUSE_TIME &&
	       (!predates_sample(cache, entry) || (can_recur && entry->is_replacement));
}

const struct java_method *jvm_method_at(struct jvm *jvm, uint64_t address)
{
	if (!address || address % WORD)
		return NULL;

	struct cache_entry *guard = find_guard(jvm);
	struct cache_entry *entry = jit_cache_find(&jvm->process.cache, CACHED_METHOD, address);
	struct java_method *method =
		entry ? CONTAINER_OF(entry, struct java_method, entry) : read_method(jvm, address);

	if (method)
		method->entry.guard = guard;
	return method;
}

uint32_t java_line_at(const struct java_method *method, int32_t bci)
{
	const struct line_start *best = NULL;

	if (bci == NO_BCI)
		return 0;
	for (const struct line_start *at = method->lines; at < method->lines + method->line_count;
	     at++)
		if (at->bci <= MAX(bci, 0) && (!best || at->bci > best->bci))
			best = at;
	return best ? best->line : 0;
}
