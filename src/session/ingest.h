/* From a sample record to a sample in the history. This is the hot path. */
#pragma once

#include "session/session.h"

MUST_CHECK struct error *ingest_new(struct ingest **ingest);
void ingest_free(struct ingest *ingest);

MUST_CHECK struct error *ingest_sample(struct session *session, const struct record *record);
