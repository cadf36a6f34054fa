#include "record/recording.h"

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

struct error *recording_add_event(struct recording *recording, const struct perf_event_attr *attr,
				  const char *name)
{
	struct event event = { .attr = *attr };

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

struct error *event_rename(struct event *event, const char *name)
{
	char *copy;

	TRY_ALLOC(copy = strdup(name));
	free(event->name);
	event->name = copy;
	return NULL;
}
