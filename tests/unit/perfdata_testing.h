/* Reading a perf.data whole, and writing a made-up one, for the tests of src/perfdata. */
#pragma once

#include "perfdata/reader.h"
#include "testing.h"

struct loaded_record {
	uint32_t type, event, cpu;
	int32_t tid;
	uint64_t time, ip, period;
	uint64_t digest; /* of its call chain, payload and text */
};

typedef VECTOR(struct loaded_record) loaded_records;

struct loaded_file {
	struct recording recording;
	struct contents contents;
	text_vector notes;
	loaded_records records; /* without READ records */
};

#define AUTO_LOADED AUTO(loaded_file_deinit)

void loaded_file_deinit(struct loaded_file *file);
MUST_CHECK struct error *load_perfdata(const char *path, struct loaded_file *file);
/* The file must have exactly one note, which contains @text. */
void assert_only_note(const struct loaded_file *file, const char *text);
void assert_same_records(const loaded_records *got, const loaded_records *wanted, size_t count);

/* Two sampled events, three counters on two CPUs, and something of every kind in the contents. */
void invent_description(struct loaded_file *file, uint64_t *seed);
/* Writes @file's description with random records, which it adds to @file. */
void write_invented(const char *path, struct loaded_file *file, bool is_stream, size_t samples,
		    uint64_t *seed);
