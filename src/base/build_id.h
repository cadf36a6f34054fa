/* The GNU build-id, or failing that Go's, which is what ptop means by "the same binary". */
#pragma once

#include "base/cursor.h"

#define BUILD_ID_MAX 20

struct build_id {
	uint8_t size;		     /* 0 when there is none */
	uint8_t bytes[BUILD_ID_MAX]; /* zero after @size */
};

struct build_id_text {
	char text[2 * BUILD_ID_MAX + 1];
};

/* A longer id is cut to BUILD_ID_MAX, as perf cuts it. */
struct build_id build_id_from(const void *bytes, size_t size);
/* Finds the id among ELF notes. */
struct build_id build_id_from_notes(struct cursor notes);
/* Reads the id of an ELF file of any class and byte order, without loading it. */
struct build_id build_id_of_file(int fd);
/* Such an id is text. perf does not know it, and would refuse a file that it is given one for. */
bool build_id_is_of_go(const struct build_id *id);
bool build_id_parse(const char *text, struct build_id *id);
struct build_id_text build_id_format(const struct build_id *id);

/* Sizes are not compared: perf before 5.11 padded short ids with zeroes. */
static inline bool build_id_matches(const struct build_id *a, const struct build_id *b)
{
	return a->size && b->size && !memcmp(a->bytes, b->bytes, BUILD_ID_MAX);
}
