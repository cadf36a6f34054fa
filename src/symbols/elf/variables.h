/* The variable that lies at a place in a binary's data. */
#pragma once

#include "symbols/elf/elf_reader.h"

/*
 * Places are offsets as those of the binary's code, which simply go on beyond it. So an address
 * becomes one by the mapping of that code.
 */
struct variable {
	uint64_t start,
		end; /* Without a name, these are just around the place that was asked for. */
	char name[128];
};

struct variable_search {
	uint64_t offset; /* This is what is asked. */
	struct variable found;
	uint64_t end_of_data;
	bool is_go;
};

/* This is a binary_inspector for a struct variable_search. */
void find_variable(int fd, void *data);
