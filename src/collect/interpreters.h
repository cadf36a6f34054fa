/* The two collectors of the frames of interpreters. */
#pragma once

#include "collect/collector.h"

/* It has the runtimes read their processes, and BPF walk the interpreters where it can. */
extern const struct collector_ops interpreters_collector;
/*
 * Where BPF cannot, it reads them from outside, at a steady rate, from the threads that are
 * running. They are not of the moments of the samples, so they are an event of their own. Start it
 * second.
 */
extern const struct collector_ops remote_stacks_collector;
