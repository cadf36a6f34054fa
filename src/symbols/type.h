/* What each kind of binary does in its own way. types.c has the table. */
#pragma once

#include "symbols/elf/elf_symbols.h"
#include "symbols/request.h"

struct binary_state;

/* What a function is made from. Together with a number, that is its key within its binary. */
enum function_source {
	FROM_SYMBOL,
	FROM_PLACE,
	FROM_SAVED,
	FROM_JIT,
	FROM_STATUS,
	FROM_BINARY,
	FROM_SAVED_UNKNOWN,
	FROM_PENDING,
};

/* What is known about a place, before a function is made for it. */
struct place_info {
	enum function_source source;
	uint64_t number;
	struct function function; /* without its name */
	const char *name;	  /* NULL for one that goes by its address */
	uint32_t folded;	  /* so many more names follow @name */
	bool is_doubtful;
};

/* What a worker has read of a binary. */
struct loaded_symbols {
	struct symbol_table table;
	enum symbol_origin origin;
	struct finding finding;
	struct file_mark debug_file;
	bool has_binary;
};

struct binary_ops {
	/* For the dso column. */
	struct path (*name)(const struct binaries *binaries,
			    const struct binary_identity *identity);
	/* Runs on a worker. NULL for a kind that has no symbol table. */
	struct error *(*read_symbols)(const struct binary_request *request,
				      struct loaded_symbols *loaded);
	/* See binary_function_at(). */
	struct error *(*look_up)(struct binary_state *state, uint64_t offset, uint32_t version,
				 bool is_return, struct place_info *info);
	/* See binary_version_at(). NULL for a kind whose names do not vary with time. */
	struct error *(*version_at)(struct binary_state *state, uint64_t offset, uint64_t time,
				    uint32_t *version);
	/* Says in @source where the names come from, when the recording has not saved them. */
	void (*explain)(const struct binary_state *state, struct buffer *source,
			struct binary_explanation *explanation);
};

const struct binary_ops *binary_ops_of(enum binary_kind kind);

/* The operations that the table is made of, by the file that has them. */
typedef struct error *symbol_reader(const struct binary_request *request,
				    struct loaded_symbols *loaded);
typedef struct error *place_finder(struct binary_state *state, uint64_t offset, uint32_t version,
				   bool is_return, struct place_info *info);
typedef void source_explainer(const struct binary_state *state, struct buffer *source,
			      struct binary_explanation *explanation);

symbol_reader elf_read_symbols;	   /* elf/elf_binary.c */
symbol_reader kernel_read_symbols; /* kernel/kernel_binary.c */
place_finder ksymbol_look_up;
place_finder table_look_up;	/* functions.c */
source_explainer table_explain; /* explain.c */
place_finder jit_look_up;	/* jit/jit_binary.c */
source_explainer jit_explain;
MUST_CHECK struct error *jit_version_at(struct binary_state *state, uint64_t offset, uint64_t time,
					uint32_t *version);
