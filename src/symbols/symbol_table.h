/* The functions of one binary, by offset. A table is built on a worker and never changes after. */
#pragma once

#include "base/buffer.h"
#include "base/map.h"
#include "base/vector.h"

#define MAX_SYMBOL_NAME (16 * KIB)
#define SYMBOL_NAME_BITS 30

struct symbol {
	uint32_t start, size;
	uint32_t name : SYMBOL_NAME_BITS; /* 0 for a function that only .eh_frame knows */
	uint32_t binding : 2;
};

/* A stretch of executable code. */
struct segment {
	uint64_t offset, address, size;
};

/* All zeroes is an empty table. */
struct symbol_table {
	VECTOR(struct symbol) symbols;
	VECTOR(struct segment) segments;
	struct map ordinals; /* by symbol index: how many before it have its name */
	struct map folded;   /* by symbol index: how many more names follow its own */
	char *names;
	size_t names_size;
};

void symbol_table_deinit(struct symbol_table *table);
size_t symbol_table_bytes(const struct symbol_table *table);
/* The innermost symbol that covers @offset, or NULL. */
const struct symbol *symbol_table_find(const struct symbol_table *table, uint64_t offset);
/* The link-time address, as objdump shows it; @offset itself outside the segments. */
uint64_t symbol_table_address(const struct symbol_table *table, uint64_t offset);
bool symbol_table_offset(const struct symbol_table *table, uint64_t address, uint64_t *offset);

static inline const char *symbol_name(const struct symbol_table *table, const struct symbol *symbol)
{
	return table->names + symbol->name;
}

static inline uint16_t symbol_ordinal(const struct symbol_table *table, const struct symbol *symbol)
{
	return (uint16_t)map_get(&table->ordinals, symbol - table->symbols.items);
}

/* Linkers and compilers fold functions that have the same code. Their names follow each other. */
static inline uint32_t symbol_folded_count(const struct symbol_table *table,
					   const struct symbol *symbol)
{
	return (uint32_t)map_get(&table->folded, symbol - table->symbols.items);
}

struct candidate {
	struct symbol symbol;
	uint32_t room; /* how far it may reach if it has no size */
	bool is_function;
};

/* Collects symbols in any order, aliases included. All zeroes is an empty builder. */
struct symbol_builder {
	VECTOR(struct candidate) candidates;
	struct buffer names;
	struct map folded;    /* by offset */
	bool last_alias_wins; /* as perf has it for kallsyms */
};

struct symbol_source {
	const char *name; /* NULL for a range of .eh_frame */
	uint64_t offset, size, room;
	uint8_t binding;
	bool is_function; /* by its type, and not just a label */
};

void symbol_builder_deinit(struct symbol_builder *builder);
/* Ignores what lies beyond 4 GB. */
MUST_CHECK struct error *symbol_builder_add(struct symbol_builder *builder,
					    struct symbol_source source);
/* The best name so far at exactly @offset, or NULL. Slow, and valid until the next addition. */
const char *symbol_builder_name_at(const struct symbol_builder *builder, uint64_t offset);
/* Fills in all of @table but its segments. */
MUST_CHECK struct error *symbol_builder_finish(struct symbol_builder *builder,
					       struct symbol_table *table);
