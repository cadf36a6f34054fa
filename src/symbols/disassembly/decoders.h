/* From bytes to instructions, by whichever library this build has for the machine. */
#pragma once

#include "symbols/disassembly/disassemble.h"

struct machine_code {
	uint8_t *bytes;
	size_t size;
	uint64_t offset, address; /* of the first byte */
	uint16_t machine;	  /* as in ELF */
};

/* Appends instructions that cover every byte. What cannot be decoded is "(bad)". */
MUST_CHECK struct error *decode_instructions(const struct machine_code *code,
					     instruction_vector *instructions);
