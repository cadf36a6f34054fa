/* The numbers of the perf.data container, shared by its reader and its writer. */
#pragma once

#include "base/macros.h"

#define MAGIC_SIZE 8
/* "PERFILE2" as a little-endian machine writes it. */
#define FILE_MAGIC ((uint64_t)0x32454c4946524550)
/* Until Linux 3.3. These bytes are the same in either byte order. */
#define OLD_FILE_MAGIC "PERFFILE"

#define PIPE_HEADER_SIZE 16
#define FEATURE_WORDS 4
#define FEATURE_BITS (64 * FEATURE_WORDS)

struct file_section {
	uint64_t offset, size;
};

struct file_header {
	uint64_t magic, size;
	uint64_t attr_size; /* of an attribute and the section of its ids */
	struct file_section attrs, data, event_types;
	uint64_t features[FEATURE_WORDS]; /* not in the oldest files */
};

enum feature {
	FEATURE_TRACING_DATA = 1,
	FEATURE_BUILD_ID = 2,
	FEATURE_HOSTNAME = 3,
	FEATURE_OSRELEASE = 4,
	FEATURE_VERSION = 5,
	FEATURE_ARCH = 6,
	FEATURE_NRCPUS = 7,
	FEATURE_CPUDESC = 8,
	FEATURE_TOTAL_MEM = 10,
	FEATURE_CMDLINE = 11,
	FEATURE_EVENT_DESC = 12,
	FEATURE_SAMPLE_TIME = 21,
	FEATURE_CLOCKID = 23,
	FEATURE_DIR_FORMAT = 24,
	FEATURE_CLOCK_DATA = 29,
	FEATURE_LAST_KNOWN = 35,
};

/* The largest that perf 6.1 accepts. */
#define WRITTEN_ATTR_SIZE 128
#define BUILD_ID_FIELD_SIZE 24
#define EVENT_TYPE_NAME_SIZE 64
#define EVENT_UPDATE_NAME 2
#define CLOCK_DATA_VERSION 1

static inline bool has_feature(const struct file_header *header, unsigned feature)
{
	return header->features[feature / 64] >> (feature % 64) & 1;
}

static inline uint64_t section_end(struct file_section section)
{
	return saturating_add(section.offset, section.size);
}
