#include "symbols/symbol_table.h"

#include <elf.h>
#include <errno.h>

#include "base/huge.h"
#include "base/text.h"
#include "symbols/demangle.h"

#define MAX_SYMBOLS (16 * MIB)
/* How many symbols a function may contain and still be found after the last of them. */
#define MAX_NESTED 16
#define MAX_FOLDED 64

void symbol_table_deinit(struct symbol_table *table)
{
	vector_free(&table->symbols);
	vector_free(&table->segments);
	map_deinit(&table->ordinals);
	map_deinit(&table->folded);
	free(table->names);
	*table = (struct symbol_table){};
}

size_t symbol_table_bytes(const struct symbol_table *table)
{
	return vector_bytes(&table->symbols) + vector_bytes(&table->segments) +
	       map_bytes(&table->ordinals) + map_bytes(&table->folded) + table->names_size;
}

/* The search has no branch to mispredict, so the processor can work on several at once. */
static size_t count_up_to(const struct symbol_table *table, uint64_t offset)
{
	const struct symbol *symbols = table->symbols.items;
	size_t first = 0, count = table->symbols.count;

	for (; count > 1; count -= count / 2)
		first += symbols[first + count / 2].start <= offset ? count / 2 : 0;
	return first + (count && symbols[first].start <= offset);
}

const struct symbol *symbol_table_find(const struct symbol_table *table, uint64_t offset)
{
	const struct symbol *symbols = table->symbols.items;
	size_t after = count_up_to(table, offset);

	for (size_t back = 1; back <= MIN(after, MAX_NESTED + 1); back++)
		if (offset - symbols[after - back].start < symbols[after - back].size)
			return &symbols[after - back];
	return NULL;
}

uint64_t symbol_table_address(const struct symbol_table *table, uint64_t offset)
{
	vector_for_each(segment, &table->segments)
		if (offset - segment->offset < segment->size)
			return offset - segment->offset + segment->address;
	return offset;
}

bool symbol_table_offset(const struct symbol_table *table, uint64_t address, uint64_t *offset)
{
	vector_for_each(segment, &table->segments) {
		if (address - segment->address < segment->size) {
			*offset = address - segment->address + segment->offset;
			return true;
		}
	}
	return false;
}

void symbol_builder_deinit(struct symbol_builder *builder)
{
	vector_free(&builder->candidates);
	buffer_deinit(&builder->names);
	map_deinit(&builder->folded);
}

struct error *symbol_builder_add(struct symbol_builder *builder, struct symbol_source source)
{
	struct buffer *names = &builder->names;

	if (source.offset >= UINT32_MAX)
		return NULL;
	if (builder->candidates.count == MAX_SYMBOLS ||
	    (names->size + MAX_SYMBOL_NAME + 1) >> SYMBOL_NAME_BITS)
		return error_code(EFBIG, "too many symbols");

	uint32_t most = UINT32_MAX - (uint32_t)source.offset;
	uint32_t name = source.name ? MAX(names->size, 1) : 0;
	struct candidate candidate = {
		.symbol = { .start = (uint32_t)source.offset,
			    .name = name,
			    .size = (uint32_t)MIN(source.size, most),
			    .binding = source.binding <= STB_WEAK ? source.binding : STB_GLOBAL },
		.room = (uint32_t)MIN(source.room, most),
		.is_function = source.is_function,
	};

	if (!names->size)
		buffer_u8(names, 0);
	if (source.name) {
		buffer_add(names, source.name, strnlen(source.name, MAX_SYMBOL_NAME));
		buffer_u8(names, 0);
	}
	TRY(buffer_check(names));
	return vector_push(&builder->candidates, candidate);
}

static bool reads_better(const char *name, const char *rival)
{
	if (!strcmp(name, rival))
		return false;

	AUTO_FREE char *plain = demangle_briefly(name);
	AUTO_FREE char *plain_rival = demangle_briefly(rival);

	name = plain ?: name;
	rival = plain_rival ?: rival;

	int underscores = COMPARE(strspn(name, "_"), strspn(rival, "_"));

	return underscores ? underscores < 0 : strlen(name) > strlen(rival);
}

static int rank(const struct symbol *symbol)
{
	return (symbol->name != 0) << 3 | (symbol->size != 0) << 2 |
	       (symbol->binding != STB_WEAK) << 1 | (symbol->binding == STB_GLOBAL);
}

/* The choice is that of perf report, so that both tools show the same row. */
static bool is_better_alias(const struct symbol_builder *builder, const struct symbol *later,
			    const struct symbol *earlier)
{
	if (builder->last_alias_wins)
		return true;
	if (rank(later) != rank(earlier))
		return rank(later) > rank(earlier);
	return reads_better(builder->names.data + later->name, builder->names.data + earlier->name);
}

const char *symbol_builder_name_at(const struct symbol_builder *builder, uint64_t offset)
{
	const struct symbol *best = NULL;

	vector_for_each(candidate, &builder->candidates)
		if (candidate->symbol.start == offset &&
		    (!best || is_better_alias(builder, &candidate->symbol, best)))
			best = &candidate->symbol;
	return best && best->name ? builder->names.data + best->name : NULL;
}

/* Names are stored in the order they came, so aliases keep that order. */
static int compare_candidates(const void *a, const void *b)
{
	const struct symbol *left = a, *right = b;

	return COMPARE(left->start, right->start) ?: COMPARE(left->name, right->name);
}

static const char *name_of(const struct symbol_builder *builder, const struct candidate *candidate)
{
	return builder->names.data + candidate->symbol.name;
}

/* Libraries give their functions reserved and weak names beside the public one. */
static bool may_be_folded(const struct symbol_builder *builder, const struct candidate *candidate)
{
	const char *name = name_of(builder, candidate);
	bool is_mangled = starts_with(name, "_Z") || starts_with(name, "_R");

	return candidate->is_function && candidate->symbol.size &&
	       (is_mangled || (*name != '_' && candidate->symbol.binding != STB_WEAK));
}

/* Without a symbol version or the suffix of a clone. The caller frees it. */
static char *stem_of(const char *name)
{
	AUTO_FREE char *bare = strndup(name, strcspn(name, "@."));

	return bare ? demangle(bare) ?: TAKE(bare) : NULL;
}

/* As free and cfree are, or fopen and fopen64. C++ constructors demangle alike. */
static bool are_aliases(const char *a, const char *b)
{
	return strstr(a, b) || strstr(b, a);
}

static struct error *add_if_distinct(text_vector *stems, const char *name, bool *is_distinct)
{
	AUTO_FREE char *stem = stem_of(name);

	TRY_ALLOC(stem);
	*is_distinct = true;
	vector_for_each(known, stems)
		*is_distinct &= !are_aliases(*known, stem);
	return *is_distinct ? text_vector_add(stems, stem, strlen(stem)) : NULL;
}

/* Gives @best a copy of its name that is followed by those of the other functions in @group. */
static struct error *note_folded(struct symbol_builder *builder, struct candidate *best,
				 const struct candidate *group, size_t count)
{
	AUTO(text_vector_free) text_vector stems = {};
	AUTO_BUFFER struct buffer names = {};
	bool is_distinct;

	buffer_string(&names, name_of(builder, best));
	for (size_t i = 0; i < MIN(count, (size_t)4 * MAX_FOLDED) && stems.count < MAX_FOLDED;
	     i++) {
		const char *name = name_of(builder, &group[i]);

		if (!may_be_folded(builder, &group[i]) || !strcmp(name, name_of(builder, best)))
			continue;
		if (!stems.count)
			TRY(add_if_distinct(&stems, name_of(builder, best), &is_distinct));
		TRY(add_if_distinct(&stems, name, &is_distinct));
		if (is_distinct)
			buffer_string(&names, name);
	}
	if (stems.count < 2 || (builder->names.size + names.size) >> SYMBOL_NAME_BITS)
		return NULL;
	TRY(buffer_check(&names));
	best->symbol.name = builder->names.size;
	buffer_add(&builder->names, names.data, names.size);
	TRY(buffer_check(&builder->names));
	return map_set(&builder->folded, best->symbol.start, stems.count - 1);
}

static struct error *merge_aliases(struct symbol_builder *builder)
{
	struct candidate *all = builder->candidates.items;
	size_t count = 0;

	for (size_t first = 0, end; first < builder->candidates.count; first = end) {
		struct candidate best = all[first];

		for (end = first + 1;
		     end < builder->candidates.count && all[end].symbol.start == best.symbol.start;
		     end++) {
			uint32_t size = best.symbol.size ?: all[end].symbol.size;

			if (is_better_alias(builder, &all[end].symbol, &best.symbol))
				best = all[end];
			best.symbol.size = best.symbol.size ?: size;
		}
		if (end - first > 1 && may_be_folded(builder, &best))
			TRY(note_folded(builder, &best, all + first, end - first));
		all[count++] = best;
	}
	builder->candidates.count = count;
	return NULL;
}

/* Whoever marks functions as such means a plain label for something less. NASM prefixes them too.
 */
static bool is_label_of(const struct symbol_builder *builder, const struct candidate *label,
			const struct candidate *function)
{
	const char *name = name_of(builder, label), *outer = name_of(builder, function);

	if (label->is_function || label->symbol.size || label->symbol.binding != STB_LOCAL ||
	    function->symbol.size ||
	    label->symbol.start - function->symbol.start >= function->room ||
	    builder->last_alias_wins)
		return false;
	return (function->is_function && function->symbol.binding != STB_LOCAL) ||
	       (starts_with(name, outer) && name[strlen(outer)] == '.');
}

/* A label, or a range of .eh_frame, says nothing new inside a function with a name and a size. */
static void drop_inner_labels(struct symbol_builder *builder)
{
	uint32_t named_end = 0;
	size_t count = 0;

	vector_for_each(next, &builder->candidates) {
		const struct symbol *symbol = &next->symbol;

		if (symbol->name && symbol->size)
			named_end = MAX(named_end, symbol->start + symbol->size);
		else if (symbol->start < named_end ||
			 (count &&
			  is_label_of(builder, next, &builder->candidates.items[count - 1])))
			continue;
		builder->candidates.items[count++] = *next;
	}
	builder->candidates.count = count;
}

/* A symbol without a size ends with its range of .eh_frame, or where anything else begins. */
static void give_sizes(struct symbol_builder *builder)
{
	uint32_t range_end = 0;

	vector_for_each(next, &builder->candidates) {
		struct symbol *symbol = &next->symbol;

		if (!symbol->name)
			range_end = symbol->start + symbol->size;
		if (symbol->size)
			continue;
		symbol->size = symbol->start < range_end ? range_end - symbol->start : next->room;
		if (next != vector_last(&builder->candidates))
			symbol->size = MIN(symbol->size, next[1].symbol.start - symbol->start);
	}
}

static size_t names_size(const struct symbol_builder *builder, const struct candidate *candidate)
{
	const char *first = name_of(builder, candidate), *end = first;

	for (uint64_t i = map_get(&builder->folded, candidate->symbol.start) + 1; i--;)
		end += strlen(end) + 1;
	return end - first;
}

/* Leaves out the names of aliases, which can be half of all. */
static struct error *drop_unused_names(struct symbol_builder *builder)
{
	AUTO_BUFFER struct buffer used = {};

	buffer_u8(&used, 0);
	vector_for_each(next, &builder->candidates) {
		size_t start = used.size;

		if (!next->symbol.name)
			continue;
		buffer_add(&used, name_of(builder, next), names_size(builder, next));
		next->symbol.name = start;
	}
	TRY(buffer_check(&used));
	buffer_deinit(&builder->names);
	builder->names = TAKE_OR(used, (struct buffer){});
	return NULL;
}

/* The table takes over the builder's memory, as fresh pages cost more than all the parsing. */
static struct error *move_symbols(struct symbol_builder *builder, struct symbol_table *table)
{
	size_t count = builder->candidates.count;
	const struct candidate *candidates = TAKE(builder->candidates.items);

	table->symbols.items = (struct symbol *)candidates;
	table->symbols.count = count;
	table->symbols.capacity = count + 1;
	for (size_t i = 0; i < count; i++)
		memmove(&table->symbols.items[i], &candidates[i].symbol, sizeof(struct symbol));
	vector_shrink(&table->symbols);
	table->names_size = builder->names.size;
	TRY_ALLOC(table->names = realloc(builder->names.data, table->names_size));
	builder->names.data = NULL;
	for (size_t i = 0; i < count && builder->folded.count; i++) {
		uint64_t folded = map_get(&builder->folded, table->symbols.items[i].start);

		if (folded)
			TRY(map_set(&table->folded, i, folded));
	}
	return NULL;
}

/* The last word overlaps the one before it, which is quicker than hash_bytes() with its tail. */
static uint32_t hash_name(const struct symbol_table *table, const struct symbol *symbol)
{
	const char *name = symbol_name(table, symbol);
	size_t length = strlen(name);
	uint64_t hash = length, word = 0;

	if (length < sizeof(word)) {
		while (length)
			word = word << 8 | (uint8_t)name[--length];
		return hash_mix(hash, word) >> 32;
	}
	for (size_t at = 0; at < length; at += sizeof(word)) {
		memcpy(&word, name + MIN(at, length - sizeof(word)), sizeof(word));
		hash = hash_mix(hash, word);
	}
	return hash >> 32;
}

/* Hashing comes first and apart, so that the look-ups need not wait for one another. */
static struct error *number_ordinals(struct symbol_table *table)
{
	enum { LOOKAHEAD = 16 };
	const struct symbol *symbols = table->symbols.items;
	uint64_t count = table->symbols.count, slot_count = 2 * count + 1;
	AUTO_FREE uint32_t *hashes = dense_calloc(count + LOOKAHEAD, sizeof(*hashes));
	AUTO_FREE uint32_t *latest =
		dense_calloc(slot_count, sizeof(*latest)); /* index + 1, by name */

	TRY_ALLOC(hashes);
	TRY_ALLOC(latest);
	for (uint32_t i = 0; i < count; i++)
		hashes[i] = hash_name(table, &symbols[i]);
	for (uint32_t i = 0; i < count; i++) {
		const char *name = symbol_name(table, &symbols[i]);
		size_t at = hashes[i] * slot_count >> 32;

		__builtin_prefetch(&latest[hashes[i + LOOKAHEAD] * slot_count >> 32]);
		if (!*name)
			continue;
		while (latest[at] && (hashes[latest[at] - 1] != hashes[i] ||
				      strcmp(name, symbol_name(table, &symbols[latest[at] - 1]))))
			at = at + 1 < slot_count ? at + 1 : 0;
		if (latest[at])
			TRY(map_set(&table->ordinals, i,
				    map_get(&table->ordinals, latest[at] - 1) + 1));
		latest[at] = i + 1;
	}
	return NULL;
}

/* kallsyms comes in order, which spares the sort. */
static bool is_sorted(const struct symbol_builder *builder)
{
	for (size_t i = 1; i < builder->candidates.count; i++)
		if (compare_candidates(&builder->candidates.items[i - 1],
				       &builder->candidates.items[i]) > 0)
			return false;
	return true;
}

struct error *symbol_builder_finish(struct symbol_builder *builder, struct symbol_table *table)
{
	size_t added = builder->candidates.count;

	if (!added)
		return NULL;
	if (!is_sorted(builder))
		vector_sort(&builder->candidates, compare_candidates);
	TRY(merge_aliases(builder));
	drop_inner_labels(builder);
	give_sizes(builder);
	if (builder->candidates.count < added - added / 8)
		TRY(drop_unused_names(builder));
	TRY(move_symbols(builder, table));
	symbol_builder_deinit(builder);
	return number_ordinals(table);
}
