/* What the unwinders keep for each binary, shared by all the processes that map it. */
#pragma once

#include "base/map.h"
#include "base/table.h"
#include "symbols/binary.h"
#include "symbols/dwarf/dwarf_copy.h"
#include "symbols/elf/code_layout.h"
#include "symbols/elf/plt.h"
#include "unwind/frame.h"
#include "unwind/packed_rule.h"
#include "unwind/rule_index.h"

struct address_span {
	uint64_t start, size;
};

struct framing_span {
	uint64_t start, end;
	uint8_t framing;
};

/* A few functions of Go's runtime are not left as the others are. */
enum go_role {
	GO_ORDINARY,
	GO_ROOT, /* it starts a goroutine or a thread, or leaves a goroutine for the thread's stack
		  */
	GO_MOVES_STACK,	   /* it runs on another stack for a while, so its depth may not hold */
	GO_INJECTED_CALL,  /* a signal put it on top of code that may have had no frame record */
	GO_SIGNAL_HANDLER, /* it has a stack of its own */
};

#define MAX_GO_DEPTH 0xfffffff

/* Instructions for which the same holds. */
struct go_stretch {
	uint32_t start;	     /* from that of the Go code */
	uint32_t depth : 28; /* the bytes that the function has put on the stack */
	uint32_t role : 4;
};

struct unwind_tables {
	struct attachment attachment;
	struct binary *binary;
	const struct architecture *architecture;
	uint32_t retry_after; /* the binary's epoch when a file was missed; else 0 */
	struct late_result late_binary, late_debug_file;
	bool is_late; /* see unwind_tables_are_late() */

	Elf *elf; /* with .eh_frame read, and no file behind it; NULL if there was none */
	struct code_layout layout;
	struct address_span stubs[PLT_SECTION_COUNT];
	Dwarf_CFI *eh_frame;
	size_t eh_frame_bytes;
	struct dwarf_copy debug_frame;
	bool debug_file_tried;

	/* Of step_by_rules() */
	struct packed_rules packed;
	struct rule_index rule_index;
	struct table rules;
	VECTOR(Dwarf_Frame *) complex_rules;

	/* Of framing.c */
	VECTOR(struct framing_span) framing;
	bool has_framing;

	/* Of go.c */
	struct address_span go_text;
	VECTOR(struct go_stretch) go_stretches;

	/* Of epilogue.c */
	struct map epilogue_by_offset;
	struct table epilogues;

	/* Of entry_path.c */
	struct map entry_paths;

	/* Of prologue.c */
	struct table prologues;

	/* For code without rules */
	struct table call_sites;
	struct map roots; /* what root.c has found of the offsets at which stacks end */

	/* Of step_by_libunwind() */
	struct remote_space *remote;
	size_t remote_bytes;
};

/* Reads them at first need. Gives NULL for code that is not in an ELF file at hand. */
MUST_CHECK struct error *unwind_tables_of(struct binary *binary,
					  const struct architecture *architecture,
					  struct unwind_tables **tables);
/* Reads nothing, and gives NULL if they have not been needed yet. */
struct unwind_tables *unwind_tables_so_far(const struct binary *binary);
/* Whether the binary has rules for all that ptop knows, but its file has not answered yet. */
bool unwind_tables_are_late(const struct binary *binary);
/* The caller frees the result. NULL if neither .eh_frame nor .debug_frame covers @address. */
Dwarf_Frame *unwind_tables_find(struct unwind_tables *tables, uint64_t address);
void unwind_tables_forget_rules(struct unwind_tables *tables);
/* Tells the binary of any growth. */
void unwind_tables_account(struct unwind_tables *tables);

/* These are for code without rules. */
bool unwind_tables_has_stub_at(const struct unwind_tables *tables, uint64_t address);
bool unwind_tables_is_stub(const struct unwind_tables *tables, uint64_t offset);
bool unwind_tables_is_entry(const struct unwind_tables *tables, uint64_t offset);
