/* Sets of CPUs, and their text form: "0-3,8". All zeroes is the empty set. */
#pragma once

#include "base/buffer.h"

/* CPUs are numbered below this, which leaves one value of a 13-bit field for "not known". */
#define MAX_CPUS 8191

struct cpu_set {
	uint64_t words[MAX_CPUS / 64 + 1];
};

static inline bool cpu_set_has(const struct cpu_set *set, uint32_t cpu)
{
	return cpu < MAX_CPUS && (set->words[cpu / 64] >> (cpu % 64) & 1);
}

static inline void cpu_set_add(struct cpu_set *set, uint32_t cpu)
{
	set->words[cpu / 64] |= (uint64_t)1 << (cpu % 64);
}

/* The first member at or after @cpu, or MAX_CPUS. */
uint32_t cpu_set_next(const struct cpu_set *set, uint32_t cpu);
uint32_t cpu_set_count(const struct cpu_set *set);
MUST_CHECK struct error *cpu_set_parse(struct cpu_set *set, const char *text);
void cpu_set_format(const struct cpu_set *set, struct buffer *out);

#define cpu_set_for_each(cpu, set)                                                                 \
	for (uint32_t cpu = cpu_set_next(set, 0); cpu < MAX_CPUS; cpu = cpu_set_next(set, cpu + 1))
