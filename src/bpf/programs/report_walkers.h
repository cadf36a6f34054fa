/* A report goes on in the programs of one of these, once an interpreter has been met. */
#pragma once

#include "bpf/programs/maps.h"

/* NOLINTBEGIN(misc-definitions-in-headers): each object has them, and the loader joins them. */
DEFINE_MAP(tracepoint_walkers, BPF_MAP_TYPE_PROG_ARRAY, WALKERS, __u32, __u32);
DEFINE_MAP(kprobe_walkers, BPF_MAP_TYPE_PROG_ARRAY, WALKERS, __u32, __u32);
/* NOLINTEND(misc-definitions-in-headers) */
