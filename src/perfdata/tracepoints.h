/* A recording's tracing data, which describes its tracepoints in trace-cmd's format. */
#pragma once

#include "base/buffer.h"
#include "base/cursor.h"

struct tracing_facts {
	bool is_big_endian, other_byte_order;
	uint8_t long_size;
	struct cursor kernel_strings; /* the text of printk_formats */
};

/* @format is the text of a tracepoint's format file. */
typedef struct error *format_visitor(void *context, const char *system, struct cursor format);

/*
 * Visits the formats that can be read. Only @visit can make it fail. Facts that the bytes do not
 * give stay as they were; the kernel's strings come last, and the rest before any visit.
 */
MUST_CHECK struct error *tracing_data_read(const struct buffer *bytes, struct tracing_facts *facts,
					   format_visitor *visit, void *context);
