/* The instructions of a file, by offset. */
#pragma once

#include "probe/operation.h"
#include "symbols/elf/code_layout.h"

#define CODE_WINDOW_SIZE 4096

struct probe_code {
	int fd;
	uint16_t machine; /* EM_NONE unless it is a little-endian file of 64 bits */
	struct code_layout layout;
	uint64_t window_start, window_size;
	uint8_t window[CODE_WINDOW_SIZE];
};

MUST_CHECK struct error *probe_code_init(struct probe_code *code, int fd, Elf *elf);
void probe_code_deinit(struct probe_code *code);
/* Fails if this build cannot decode the file's machine. */
MUST_CHECK struct error *code_check_machine(const struct probe_code *code);
/* Gives false outside the executable segments, and for bytes that are no instruction. */
bool code_decode(struct probe_code *code, uint64_t offset, struct operation *operation);
/* Gives false if there is no target, or if it is not in an executable segment. */
bool code_target(const struct probe_code *code, const struct operation *operation,
		 uint64_t *target);
/* Gives false if @address is not in an executable segment. */
bool code_offset(const struct probe_code *code, uint64_t address, uint64_t *offset);
