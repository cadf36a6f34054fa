#include "record/recording.h"

#include "base/file.h"
#include "base/text.h"
#include "record/event_names.h"

void recording_deinit(struct recording *recording)
{
	vector_for_each(event, &recording->events)
		free(event->name);
	vector_for_each(counter, &recording->counters)
		free(counter->name);
	vector_free(&recording->events);
	vector_free(&recording->counters);
	text_vector_free(&recording->command_line);
	buffer_deinit(&recording->tracing_data);
}

static enum event_unit unit_of_report(const char *name)
{
	if (!strcmp(name, MEMORY_EVENT))
		return UNIT_RESIDENT_BYTES;
	if (!strcmp(name, HEAP_EVENT))
		return UNIT_HEAP_BYTES;
	return strcmp(name, CALL_EVENT) ? UNIT_OCCURRENCES : UNIT_CALL_NANOSECONDS;
}

static enum event_unit unit_of(const struct perf_event_attr *attr, const char *name)
{
	/* On a hybrid CPU, the high half of the config names a core type. */
	uint32_t id = (uint32_t)attr->config;

	if (attr->type == PERF_TYPE_SOFTWARE && ends_with(name, REMOTE_EVENT_SUFFIX))
		return UNIT_REMOTE_NANOSECONDS;
	if (!strcmp(name, WAIT_EVENT))
		return UNIT_WAIT_NANOSECONDS;
	if (attr->type == PERF_TYPE_SOFTWARE && attr->config == PERF_COUNT_SW_BPF_OUTPUT)
		return unit_of_report(name);
	if (is_clock(attr->type, attr->config))
		return UNIT_CPU_NANOSECONDS;
	if (attr->type == PERF_TYPE_HARDWARE &&
	    (id == PERF_COUNT_HW_CPU_CYCLES || id == PERF_COUNT_HW_REF_CPU_CYCLES))
		return UNIT_CYCLES;
	return UNIT_OCCURRENCES;
}

struct error *recording_add_event(struct recording *recording, const struct perf_event_attr *attr,
				  const char *name)
{
	struct event event = { .attr = *attr, .counts_as = recording->events.count };

	if (recording->events.count == MAX_EVENTS)
		return error_new("more than %d events, which is the limit", MAX_EVENTS);
	TRY(vector_reserve(&recording->events, recording->events.count + 1));
	TRY(event_rename(&event, name ?: event_name_of(attr).text));
	return vector_push(&recording->events, event);
}

struct error *recording_add_counter(struct recording *recording, struct counter counter)
{
	if (recording->counters.count == MAX_COUNTERS)
		return error_new("more than %d counters, which is the limit", MAX_COUNTERS);
	TRY(vector_reserve(&recording->counters, recording->counters.count + 1));
	TRY_ALLOC(counter.name = strdup(counter.name));
	return vector_push(&recording->counters, counter);
}

uint32_t recording_find_event(const struct recording *recording, const char *name)
{
	vector_for_each(event, &recording->events)
		if (!strcmp(event->name, name))
			return event - recording->events.items;
	return UINT32_MAX;
}

struct error *event_rename(struct event *event, const char *name)
{
	char *copy;

	TRY_ALLOC(copy = strdup(name));
	free(event->name);
	event->name = copy;
	event->unit = unit_of(&event->attr, name);
	return NULL;
}

/* Of "cpu_atom/cycles/P", the part from the first slash on. NULL unless the PMU is a core's. */
static const char *after_core_pmu(const struct event *event)
{
	static const char *const pmus[] = { "cpu_", "armv", "apple_", NULL };

	return starts_with_any(event->name, pmus) ? strchr(event->name, '/') : NULL;
}

static bool differ_in_core_type(const struct event *a, const struct event *b)
{
	return after_core_pmu(a) && after_core_pmu(b) && strcmp(a->name, b->name) != 0 &&
	       !strcmp(after_core_pmu(a), after_core_pmu(b));
}

/* "cpu_atom/cycles/P" becomes "cycles:P". */
static struct error *drop_core_type(struct event *event)
{
	const char *name = after_core_pmu(event) + 1;
	int length = (int)strcspn(name, "/");
	const char *modifiers = name + length + (name[length] == '/');

	return event_rename(
		event,
		path_format("%.*s%s%s", length, name, *modifiers ? ":" : "", modifiers).text);
}

struct error *recording_merge_core_types(struct recording *recording)
{
	struct event *events = recording->events.items;

	for (uint32_t first = 0; first < recording->events.count; first++) {
		bool is_merged = false;

		for (size_t later = first + 1;
		     events[first].counts_as == first && later < recording->events.count; later++) {
			if (events[later].counts_as == later &&
			    differ_in_core_type(&events[first], &events[later])) {
				events[later].counts_as = first;
				is_merged = true;
			}
		}
		if (is_merged)
			TRY(drop_core_type(&events[first]));
	}
	return NULL;
}
