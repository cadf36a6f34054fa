/* Asks Java processes for the names of their compiled code, and again as they compile more. */
#pragma once

#include "collect/collector.h"

extern const struct collector_ops java_collector;

/* Fails if the process runs no Java. How the request went comes as a note of the session. */
MUST_CHECK struct error *java_names_ask(struct collectors *all, int32_t pid);
