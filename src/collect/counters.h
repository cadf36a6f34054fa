/* Reads the capture's counters into the history, at the ends of slices. */
#pragma once

#include "collect/collector.h"

extern const struct collector_ops counters_collector;
