/*
 * Writes records in the one layout that ptop's files use: every record of event N carries id N + 1,
 * its task, its time and its CPU.
 */
#pragma once

#include "base/buffer.h"
#include "record/record.h"

#define ENCODED_SAMPLE_TYPE                                                                        \
	(PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME |            \
	 PERF_SAMPLE_CPU | PERF_SAMPLE_PERIOD)
/* The fields that a layout may add to those. */
#define ENCODED_OPTIONS (PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_RAW | PERF_SAMPLE_CGROUP)
#define ENCODED_READ_FORMAT                                                                        \
	(PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING | PERF_FORMAT_ID)

static inline uint64_t encoded_id(uint32_t event)
{
	return (uint64_t)event + 1;
}

/* The inverse of record_decode(). The record's cursors are in this machine's byte order. */
void record_encode(struct buffer *out, const struct record *record);

/* For other records: begin, append the body, end. */
size_t record_begin(struct buffer *out, uint32_t type, uint16_t misc);
void record_end(struct buffer *out, size_t start);
