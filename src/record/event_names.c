#include "record/event_names.h"

#include <inttypes.h>
#include <string.h>
#include <strings.h>

#define HARDWARE(id) PERF_TYPE_HARDWARE, PERF_COUNT_HW_##id
#define SOFTWARE(id) PERF_TYPE_SOFTWARE, PERF_COUNT_SW_##id

static const struct generic_event plain_events[] = {
	{ { "cycles" }, "cpu-cycles", HARDWARE(CPU_CYCLES) },
	{ { "instructions" }, NULL, HARDWARE(INSTRUCTIONS) },
	{ { "cache-references" }, NULL, HARDWARE(CACHE_REFERENCES) },
	{ { "cache-misses" }, NULL, HARDWARE(CACHE_MISSES) },
	{ { "branches" }, "branch-instructions", HARDWARE(BRANCH_INSTRUCTIONS) },
	{ { "branch-misses" }, NULL, HARDWARE(BRANCH_MISSES) },
	{ { "bus-cycles" }, NULL, HARDWARE(BUS_CYCLES) },
	{ { "stalled-cycles-frontend" },
	  "idle-cycles-frontend",
	  HARDWARE(STALLED_CYCLES_FRONTEND) },
	{ { "stalled-cycles-backend" }, "idle-cycles-backend", HARDWARE(STALLED_CYCLES_BACKEND) },
	{ { "ref-cycles" }, NULL, HARDWARE(REF_CPU_CYCLES) },
	{ { "cpu-clock" }, NULL, SOFTWARE(CPU_CLOCK) },
	{ { "task-clock" }, NULL, SOFTWARE(TASK_CLOCK) },
	{ { "page-faults" }, "faults", SOFTWARE(PAGE_FAULTS) },
	{ { "context-switches" }, "cs", SOFTWARE(CONTEXT_SWITCHES) },
	{ { "cpu-migrations" }, "migrations", SOFTWARE(CPU_MIGRATIONS) },
	{ { "minor-faults" }, NULL, SOFTWARE(PAGE_FAULTS_MIN) },
	{ { "major-faults" }, NULL, SOFTWARE(PAGE_FAULTS_MAJ) },
	{ { "alignment-faults" }, NULL, SOFTWARE(ALIGNMENT_FAULTS) },
	{ { "emulation-faults" }, NULL, SOFTWARE(EMULATION_FAULTS) },
	{ { "dummy" }, NULL, SOFTWARE(DUMMY) },
	{ { "cgroup-switches" }, NULL, SOFTWARE(CGROUP_SWITCHES) },
};

/* In the order of the kernel's ids. An operation's accesses come before its misses. */
static const char *const caches[] = { "L1-dcache", "L1-icache", "LLC", "dTLB",
				      "iTLB",	   "branch",	"node" };
static const char *const cache_outcomes[] = { "loads",	      "load-misses", "stores",
					      "store-misses", "prefetches",  "prefetch-misses" };

bool generic_event_at(size_t index, struct generic_event *event)
{
	if (index < ARRAY_SIZE(plain_events)) {
		*event = plain_events[index];
		return true;
	}
	index -= ARRAY_SIZE(plain_events);

	size_t cache = index / ARRAY_SIZE(cache_outcomes),
	       outcome = index % ARRAY_SIZE(cache_outcomes);

	if (cache >= ARRAY_SIZE(caches))
		return false;
	*event = (struct generic_event){
		.name = format_label("%s-%s", caches[cache], cache_outcomes[outcome]),
		.type = PERF_TYPE_HW_CACHE,
		.config = cache | (outcome / 2) << 8 | (outcome % 2) << 16,
	};
	return true;
}

static bool is_spelling_of(const char *typed, const char *name)
{
	size_t length = strlen(typed);

	if (!name || strncasecmp(typed, name, length) != 0)
		return false;
	return !name[length] ||
	       (length > 4 && (!strcmp(name + length, "s") || !strcmp(name + length, "es")));
}

bool generic_event_find(const char *name, struct generic_event *event)
{
	for (size_t i = 0; generic_event_at(i, event); i++)
		if (is_spelling_of(name, event->name.text) || is_spelling_of(name, event->alias))
			return true;
	return false;
}

static struct label bare_name_of(const struct perf_event_attr *attr)
{
	/* On a hybrid CPU, the high half of a generic event names a core type. */
	bool is_generic = attr->type == PERF_TYPE_HARDWARE || attr->type == PERF_TYPE_HW_CACHE;
	uint64_t config = is_generic ? (uint32_t)attr->config : attr->config;
	struct generic_event event;

	for (size_t i = 0; generic_event_at(i, &event); i++)
		if (event.type == attr->type && event.config == config)
			return event.name;
	if (attr->type == PERF_TYPE_RAW)
		return format_label("r%" PRIx64, config);
	if (attr->type == PERF_TYPE_TRACEPOINT)
		return format_label("tracepoint/%" PRIu64 "/", config);
	return format_label("pmu%u/0x%" PRIx64 "/", attr->type, config);
}

struct label event_name_of(const struct perf_event_attr *attr)
{
	const char *mode = attr->exclude_kernel == attr->exclude_user ? ""
			   : attr->exclude_user			      ? "k"
								      : "u";

	return format_label("%s%s%s%.*s", bare_name_of(attr).text,
			    *mode || attr->precise_ip ? ":" : "", mode, (int)attr->precise_ip,
			    "ppp");
}
