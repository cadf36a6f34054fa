/* Encodes the feature sections, in this machine's byte order. */
#pragma once

#include "perfdata/contents.h"
#include "perfdata/format.h"

struct feature_sources {
	const struct recording *recording;
	const struct recording *written; /* whose events are the file's attributes */
	const struct contents *contents;
};

/* Appends the feature's bytes, or nothing if ptop has nothing to say about it. */
void feature_encode(struct buffer *out, unsigned feature, const struct feature_sources *sources);

void attr_encode(struct buffer *out, const struct perf_event_attr *attr);
/* Each entry has the form of a record. */
void build_ids_encode(struct buffer *out, const struct contents *contents, uint32_t record_type);
