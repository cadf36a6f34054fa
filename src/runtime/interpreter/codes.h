/* The code objects that samples have met, by the ids that their walker gives them. */
#pragma once

#include "base/buffer.h"
#include "base/cursor.h"
#include "base/text.h"
#include "history/stacks.h"
#include "runtime/interpreter/abi.h"

/* How one interpreter's definitions are to be read. They are untrusted. */
struct code_format {
	/* Adds each text with its NUL. It adds no name for code that is not to be shown. */
	void (*name)(const struct code_definition *code, struct buffer *name, struct buffer *path);
	/* It is NULL if frames have their lines already. */
	uint32_t (*line_at)(struct cursor table, unsigned minor, int32_t first_line,
			    uint32_t position);
};

/* A text that fills its @room has lost its start, and is marked so. It ends at any NUL. */
static inline void add_code_text(struct buffer *buffer, const uint8_t *text, size_t size,
				 size_t room)
{
	buffer_puts(buffer, size >= room ? CUT_MARK : "");
	buffer_add(buffer, text, strnlen((const char *)text, MIN(size, room)));
}

/* Adds one of a definition's texts. */
#define buffer_add_code_text(buffer, code, member)                                                 \
	add_code_text(buffer, (code)->member, (code)->member##_size, sizeof((code)->member))

/* All zeroes is empty, and needs the first two before anything is defined. */
struct known_codes {
	const struct code_format *format;
	struct machine *machine;
	struct map current, retired;
	size_t bytes; /* of the current ones */
	uint64_t swept_at;
};

void known_codes_deinit(struct known_codes *codes);

/* A definition_sink. */
MUST_CHECK struct error *known_codes_define(void *codes, const struct code_definition *definition);
bool known_codes_have(void *codes, uint64_t id);

enum code_verdict { CODE_UNKNOWN, CODE_SHOWN, CODE_INTERNAL };

/* For CODE_SHOWN, sets @key, whose function lasts until the next sweep. */
enum code_verdict known_codes_find(struct known_codes *codes, const struct walked_frame *frame,
				   struct frame_key *key);
/*
 * Keeps the memory bounded while programs make code without end. Call it after each poll. If it
 * returns true, it is about to forget all code, and what still runs must be defined again.
 */
bool known_codes_sweep(struct known_codes *codes, uint64_t now);
