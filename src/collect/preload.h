/* Loads the names of a small target's programs during its first slice, and not only after that. */
#pragma once

#include "collect/collector.h"

extern const struct collector_ops preload_collector;
