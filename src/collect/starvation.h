/*
 * Tells a target that is kept from a CPU, by other tasks or by its quota, from one that is blocked.
 * Both have few samples. It takes a few reads of /proc a second.
 */
#pragma once

#include "collect/collector.h"

enum target_state { TARGET_STATE_UNKNOWN, TARGET_IS_BLOCKED, TARGET_IS_STARVED };

extern const struct collector_ops starvation_collector;

enum target_state starvation_state(const struct collectors *all);
