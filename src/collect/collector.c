#include "collect/collector.h"

static void stop(struct collector *collector)
{
	if (collector->ops->stop)
		collector->ops->stop(collector);
	free(collector);
}

struct error *collectors_start(struct collectors *all, const struct collector_ops *ops,
			       uint32_t event)
{
	struct collector *collector = calloc(1, ops->size);

	assert(ops->size >= sizeof(*collector) && !collectors_find(all, ops));
	TRY_ALLOC(collector);
	*collector = (struct collector){
		.ops = ops, .all = all, .session = all->session, .event = event
	};

	struct error *error = ops->start ? ops->start(collector) : NULL;

	if (!error)
		error = vector_push(&all->running, collector);
	if (error)
		stop(collector);
	return error;
}

struct collector *collectors_find(const struct collectors *all, const struct collector_ops *ops)
{
	vector_for_each(collector, &all->running)
		if ((*collector)->ops == ops)
			return *collector;
	return NULL;
}

void collectors_stop(struct collectors *all)
{
	vector_for_each(collector, &all->running)
		stop(*collector);
	vector_free(&all->running);
}

struct error *collectors_add_event(struct collectors *all, const char *name, uint64_t config,
				   uint64_t period, uint32_t *event)
{
	struct recording *recording = &all->session->recording;
	const struct perf_event_attr *first = &recording->events.items->attr;
	struct perf_event_attr attr = { .type = PERF_TYPE_SOFTWARE,
					.config = config,
					.sample_period = period,
					.sample_type = PERF_SAMPLE_CALLCHAIN |
						       (first->sample_type & PERF_SAMPLE_CGROUP),
					.inherit = first->inherit,
					.exclude_kernel = first->exclude_kernel,
					.use_clockid = first->use_clockid,
					.clockid = first->clockid };

	assert(recording->events.capacity >= MAX_EVENTS);
	TRY(recording_add_event(recording, &attr, name));
	*event = recording->events.count - 1;
	return NULL;
}

struct error *collectors_add_reported_event(struct collectors *all, const char *name,
					    uint32_t *event)
{
	struct recording *recording = &all->session->recording;

	*event = recording_find_event(recording, name);
	if (*event != UINT32_MAX)
		return NULL;
	TRY(collectors_add_event(all, name, PERF_COUNT_SW_BPF_OUTPUT, 1, event));

	struct perf_event_attr *attr = &recording->events.items[*event].attr;

	/* The file of a recorder that was killed has no other place for the name. */
	assert(strlen(name) <= sizeof(attr->config1));
	memcpy(&attr->config1, name, strlen(name));
	return NULL;
}

struct error *collectors_need_bpf(const struct collectors *all, const char *what)
{
	if (!capture_bpf(all->capture))
		return error_new("%s needs BPF, and %s", what, capture_bpf_refusal(all->capture));
	if (!capture_has_all_cpus(all->capture))
		return error_usage("%s takes all CPUs, so it does not go with -C", what);
	return NULL;
}

const char *bpf_read_refusal(const struct collectors *all)
{
	const char *refusal = capture_bpf_refusal(all->capture);

	return refusal ? refusal : capture_bpf(all->capture)->read_refusal;
}
