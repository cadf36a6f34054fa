#include "capture/added_events.h"

#include "capture/internal.h"

/* A position past the end of the recording's events is one that a planned event is to get. */
static uint32_t find_event(const struct capture *capture, const text_vector *planned,
			   const char *name)
{
	uint32_t event = recording_find_event(capture->recording, name);

	for (size_t i = 0; i < planned->count; i++)
		if (!strcmp(planned->items[i], name))
			event = capture->recording->events.count + i;
	return event;
}

static struct error *plan_events(struct capture *capture, size_t first_spec, text_vector *planned,
				 u32_vector *events)
{
	for (size_t i = first_spec; i < capture->added_events.count; i++) {
		const struct event_spec *spec = &capture->added_events.items[i];
		struct path name = sampling_event_name(capture, spec);
		uint32_t event = find_event(capture, planned, name.text);

		if (event == UINT32_MAX) {
			event = capture->recording->events.count + planned->count;
			if (event == MAX_EVENTS)
				return error_new("more than %d events, which is the limit",
						 MAX_EVENTS);
			TRY(sampling_plan_added(capture, spec, event));
			TRY(text_vector_add(planned, name.text, sizeof(name.text)));
		}
		TRY(vector_push(events, event));
	}
	return NULL;
}

/* Processes that have exited or are protected are passed over, unless that leaves none. */
static struct error *attach_processes(struct capture *capture, const i32_vector *pids,
				      struct attachment model)
{
	size_t count = capture->attachments.count;
	struct error *refusal = NULL;

	vector_for_each(pid, pids) {
		if (capture->filters_cpus && !target_tasks_has(&capture->tasks, *pid))
			continue;

		struct error *error = target_attach_again(capture, *pid, model);

		if (!error)
			continue;
		error_free(refusal);
		refusal = error;
		if (error->code != ESRCH && !is_denial(error->code))
			return refusal;
	}
	if (capture->attachments.count == count)
		return refusal;
	error_free(refusal);
	return NULL;
}

static struct error *attach(struct capture *capture, size_t first_evsel, const i32_vector *pids)
{
	struct attachment model = { .pid = ALL_TASKS,
				    .tid = ALL_TASKS,
				    .purposes = PURPOSE(FOR_ADDED_EVENTS),
				    .first_evsel = first_evsel,
				    .is_late = true };
	bool needs_cpus = false, needs_tasks = false;

	for (size_t i = first_evsel; i < capture->evsels.count; i++) {
		needs_cpus |= capture->evsels.items[i].is_cpu_wide;
		needs_tasks |= !capture->evsels.items[i].is_cpu_wide;
	}
	/* A CPU that has no attachment yet gets one with all events once upkeep has noticed it. */
	for (size_t i = 0, count = capture->attachments.count; needs_cpus && i < count; i++) {
		const struct attachment *first = &capture->attachments.items[i];

		model.cpu = first->cpu;
		if (first->cpu != NO_CPU && !first->is_late && !first->gone)
			TRY(attachment_add(capture, model));
	}
	return needs_tasks ? attach_processes(capture, pids, model) : NULL;
}

/* The new events stay disabled, so that no sample comes of one that the recording will not have. */
static struct error *open_events(struct capture *capture, size_t first_spec, const i32_vector *pids,
				 text_vector *planned, u32_vector *events)
{
	size_t first_evsel = capture->evsels.count;

	TRY(plan_events(capture, first_spec, planned, events));
	if (!planned->count)
		return NULL;
	TRY(ring_sets_open_late(capture, FOR_ADDED_EVENTS));
	TRY(attach(capture, first_evsel, pids));
	return sampling_describe_tracepoints(capture);
}

struct error *capture_add_events(struct capture *capture, const char *list, const i32_vector *pids,
				 u32_vector *events)
{
	AUTO(text_vector_free) text_vector planned = {};
	size_t specs = capture->added_events.count, evsels = capture->evsels.count,
	       attachments = capture->attachments.count;
	struct error *error = event_specs_parse(&capture->added_events, &capture->host, list);

	if (!error)
		error = open_events(capture, specs, pids, &planned, events);
	if (error) {
		attachments_truncate(capture, attachments);
		capture->evsels.count = evsels;
		event_specs_truncate(&capture->added_events, specs);
		return error;
	}
	for (size_t i = 0; i < planned.count; i++) {
		uint32_t event = capture->recording->events.count;

		TRY(map_set(&capture->evsel_by_added_event, event, evsels + i + 1));
		TRY(sampling_add_to_recording(capture, &capture->evsels.items[evsels + i],
					      planned.items[i]));
		capture_switch_event(capture, event, true);
	}
	return NULL;
}

bool capture_has_added_event(const struct capture *capture, uint32_t event)
{
	return map_get(&capture->evsel_by_added_event, event);
}

void capture_switch_event(struct capture *capture, uint32_t event, bool on)
{
	assert(capture_has_added_event(capture, event));

	uint32_t evsel = map_get(&capture->evsel_by_added_event, event) - 1;

	capture->evsels.items[evsel].is_paused = !on;
	vector_for_each(attachment, &capture->attachments)
		vector_for_each(open, &attachment->fds)
			if (open->evsel == evsel)
				event_fd_switch(capture, open, on && capture->running);
}
