/* Measures the resident memory of a live target's processes. */
#pragma once

#include "collect/collector.h"

extern const struct collector_ops rss_collector;
