/* Machine code as text: Zydis for x86, Capstone for the rest. */
#pragma once

#include "symbols/binary.h"

enum flow { FLOW_NONE, FLOW_JUMP, FLOW_CALL };

struct instruction {
	uint64_t offset;
	uint64_t address; /* as objdump shows it */
	uint8_t size;
	enum flow flow;	 /* FLOW_NONE for an indirect branch too */
	uint64_t target; /* an offset */
	char text[112];
};

typedef VECTOR(struct instruction) instruction_vector;

/* Fails with a sentence for the user if the code cannot be had or decoded. */
MUST_CHECK struct error *disassemble_function(struct binary *binary,
					      const struct function *function,
					      instruction_vector *instructions);
