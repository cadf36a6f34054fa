#include "base/cpu_set.h"

#include <ctype.h>

uint32_t cpu_set_next(const struct cpu_set *set, uint32_t cpu)
{
	for (; cpu < MAX_CPUS; cpu = (cpu / 64 + 1) * 64) {
		uint64_t rest = set->words[cpu / 64] >> (cpu % 64);

		if (rest)
			return cpu + __builtin_ctzll(rest);
	}
	return MAX_CPUS;
}

uint32_t cpu_set_count(const struct cpu_set *set)
{
	uint32_t count = 0;

	for (size_t i = 0; i < ARRAY_SIZE(set->words); i++)
		count += __builtin_popcountll(set->words[i]);
	return count;
}

static bool scan_cpu(const char **text, unsigned long *cpu)
{
	char *end;

	*text += strspn(*text, " ");
	if (!isdigit((unsigned char)**text))
		return false;
	*cpu = strtoul(*text, &end, 10);
	*text = end + strspn(end, " \n");
	return *cpu < MAX_CPUS;
}

struct error *cpu_set_parse(struct cpu_set *set, const char *text)
{
	unsigned long first, last;

	*set = (struct cpu_set){};
	for (const char *at = text; scan_cpu(&at, &first); at++) {
		last = first;
		if (*at == '-') {
			at++;
			if (!scan_cpu(&at, &last) || last < first)
				break;
		}
		while (first <= last)
			cpu_set_add(set, first++);
		if (!*at)
			return NULL;
		if (*at != ',')
			break;
	}
	return error_usage("'%s' is not a list of CPUs below %d; write it like 0-3,8", text,
			   MAX_CPUS);
}

void cpu_set_format(const struct cpu_set *set, struct buffer *out)
{
	const char *separator = "";

	cpu_set_for_each(cpu, set) {
		uint32_t first = cpu;

		while (cpu_set_has(set, cpu + 1))
			cpu++;
		buffer_printf(out, "%s%u", separator, first);
		if (cpu > first)
			buffer_printf(out, "-%u", cpu);
		separator = ",";
	}
}
