/* The sink that cuts a live session into profiles for a Pyroscope server. */
#pragma once

#include "export/pyroscope.h"
#include "save/sink.h"

#define DEFAULT_PUSH_INTERVAL (15 * SECOND)

/*
 * Each profile covers @interval. See pyroscope_new() for the rest. The sink needs sink_free() even
 * after a failure.
 */
MUST_CHECK struct error *pusher_new(const struct push_target *target, const char *service,
				    uint64_t interval, struct sink **sink);
