/* Tells what kind of input this is, and reads all that lies outside its records. */
#pragma once

#include "perfdata/description.h"

struct data_extent {
	bool is_pipe_mode;
	uint64_t end; /* the offset after the last record, or END_OF_INPUT */
};

#define END_OF_INPUT UINT64_MAX

/* Leaves @input at the first record. Fails if not even the events can be read. */
MUST_CHECK struct error *header_read(struct input *input, struct description *description,
				     struct data_extent *data);
