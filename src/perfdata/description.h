/*
 * What a reader learns about a recording apart from its kernel records, and the parsers that learn
 * it. A parser that meets damage leaves its cursor overrun; errors are for a lack of memory.
 */
#pragma once

#include "perfdata/contents.h"
#include "perfdata/input.h"

/* Each kind of trouble is told once. */
enum note_kind {
	NOTE_ENDED_EARLY,
	NOTE_UNFINISHED,
	NOTE_DAMAGED_SECTION,
	NOTE_UNKNOWN_FEATURE,
	NOTE_OTHER_FILES,
	NOTE_UNKNOWN_RECORD,
	NOTE_MALFORMED_RECORD,
	NOTE_HARDWARE_TRACE,
	NOTE_DEFERRED_CHAINS,
	NOTE_TRAILER,
};

struct description {
	const char *name;
	struct recording *recording;
	struct contents *contents;
	text_vector *notes;
	uint32_t noted;		/* a bit for each note_kind */
	struct decoder decoder; /* a layout for each event */
	struct map cpu_by_id;	/* CPU + 1 */
	bool has_trailer, reads_folder;
};

#define MAX_IDS (1u << 22)

void description_deinit(struct description *description);

/* The note is the file's name, a space, and the formatted text. */
MUST_CHECK PRINTF(3, 4) struct error *description_note(struct description *description,
						       enum note_kind kind, const char *format,
						       ...);

/* Takes an attribute of @size bytes, as any version of perf on any machine wrote it. */
struct perf_event_attr parse_attr(struct cursor *bytes, uint64_t size);
/* Adds the event, which has all of the 64-bit @ids. */
MUST_CHECK struct error *describe_event(struct description *description,
					const struct perf_event_attr *attr, struct cursor *ids);

typedef struct error *description_parser(struct description *description, struct cursor *bytes);

/* These take the body of a record, or a whole section. */
description_parser describe_attr_record, describe_event_types, describe_event_update,
	describe_event_names, describe_id_index;
MUST_CHECK struct error *describe_build_id(struct description *description, uint16_t misc,
					   struct cursor *body);
MUST_CHECK struct error *describe_feature(struct description *description, uint64_t feature,
					  struct cursor *bytes);
/* Whether describe_feature() looks at the bytes. */
bool feature_is_parsed(uint64_t feature);

/* Gives the recording's tracing data its say on byte order, and on tracepoints without a name. */
MUST_CHECK struct error *describe_tracepoints(struct recording *recording);

/* Whether the event's name is only the one that its attributes imply. */
bool event_is_unnamed(const struct event *event);

/* The text in a field of @size bytes, which need not be terminated. */
static inline void parse_text_field(struct cursor *bytes, uint64_t size, char *text,
				    size_t text_size)
{
	const char *field = cursor_take(bytes, size);
	size_t length = field ? strnlen(field, MIN(size, text_size - 1)) : 0;

	if (length)
		memcpy(text, field, length);
	text[length] = '\0';
}
