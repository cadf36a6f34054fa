/*
 * What a walk has read of an interpreter that ran tests/e2e/workloads/posing.py. A file has this
 * head, and then blocks. `make python-images` makes one for each version.
 */
#pragma once

#include "runtime/python/abi.h"

#define IMAGE_BLOCK_SIZE 64

struct image_head {
	uint32_t version;
	int32_t tid;
	struct interpreter_variable state, code_type;
};

struct image_block {
	uint64_t address;
	uint8_t bytes[IMAGE_BLOCK_SIZE];
};
