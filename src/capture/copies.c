/*
 * Stack copies for only some processes. With the router, a process's samples are handed to events
 * that copy. Without it, the process gets a second sampler on each of its threads.
 */
#include "capture/internal.h"

#include "host/tasks.h"

#define DEFAULT_GRANT ((struct copy_grant){ COPY_WITHIN_BUDGET, DEFAULT_STACK_BYTES })

enum copy_means capture_copy_means(const struct capture *capture)
{
	if (capture->router && capture->stacks == STACKS_AUTO)
		return COPIES_BY_ROUTER;
	/* Two samplers of each occurrence could not be told apart at the change from one to the
	 * other. */
	vector_for_each(spec, &capture->events)
		if (!runs_while_idle(&spec->attr))
			return COPIES_ON_REQUEST;
	return capture->stacks == STACKS_AUTO ? COPIES_BY_SECOND_SAMPLER : COPIES_ON_REQUEST;
}

static void give_up_router(struct capture *capture, size_t probe_count)
{
	router_close(TAKE(capture->router));
	capture->probes.count = probe_count;
	capture->decoder.layouts.count = capture->first_routed_layout;
	vector_for_each(probe, &capture->probes)
		probe->is_routed = false;
}

/*
 * After a stall, a ring would ask for strides that let one sample stand for seconds. Beyond a
 * sixteenth of a second it is better to let the ring fill, since the samples that then get no copy
 * still have exact shares.
 */
static uint32_t max_ring_stride(const struct capture *capture)
{
	enum { PARTS_OF_A_SECOND = 16, AT_LOW_RATES = 64 };
	uint64_t frequency = 0;

	vector_for_each(probe, &capture->probes)
		if (probe->is_routed && probe->attr.freq)
			frequency = MAX(frequency, probe->attr.sample_freq);
	return CLAMP(frequency / PARTS_OF_A_SECOND, AT_LOW_RATES, MAX_STRIDE);
}

struct error *copies_plan(struct capture *capture)
{
	size_t probe_count = capture->probes.count;

	if (!capture->router)
		return NULL;
	TRY(sampling_plan_tiers(capture));
	if (failed(ring_sets_open_stack_copies(capture, LARGEST_COPY))) {
		give_up_router(capture, probe_count);
		return NULL;
	}

	struct router_control *control = router_control(capture->router);
	const struct ring_shape *shape = &capture->rings[FOR_STACK_COPIES].shape;

	control->began = capture_now(capture) - capture->clock_offset;
	control->takes_everyone = !follows_tasks(capture);
	control->takes_only_python = capture->stacks == STACKS_DWARF;
	control->by_default = (struct copy_grant){ COPY_WITHIN_BUDGET, capture->stack_bytes };
	control->budget_stride = 1;
	control->max_ring_stride = max_ring_stride(capture);
	control->top_bytes = TOP_OF_STACK_BYTES;
	control->ring_room = shape->size - 2 * shape->largest_record;
	return NULL;
}

/* What cannot be had now is asked for again when the process is sampled. */
struct error *copies_begin(struct capture *capture)
{
	enum copy_means means = capture_copy_means(capture);

	vector_for_each(pid, &capture->processes) {
		if (capture->router)
			TRY(capture_grant_copies(capture, *pid, DEFAULT_GRANT));
		else if (means == COPIES_ON_REQUEST ||
			 failed(capture_add_sampler(capture, *pid, DEFAULT_STACK_BYTES)))
			break;
	}
	return NULL;
}

static void add_item(struct capture *capture, enum item_type type, struct cursor *raw, size_t size)
{
	struct cursor item = cursor_split(raw, size);

	if (item.left)
		items_add_bytes(&capture->items, type, item.at, item.left);
}

static bool decode_routed(struct capture *capture, struct record *record)
{
	struct sample_record *sample = &record->sample;
	struct routed_sample routed;

	cursor_copy(&sample->raw, &routed, sizeof(routed));
	capture->items.size = 0;
	add_item(capture, ITEM_RUNTIME_FRAMES, &sample->raw,
		 routed.python_frames * sizeof(struct python_frame));
	add_item(capture, ITEM_WAIT_REPORT, &sample->raw,
		 routed.is_wait ? sizeof(struct routed_wait) : 0);
	add_item(capture, ITEM_CMDLINE, &sample->raw, routed.cmdline_size);
	if (routed.python_is_cut)
		items_add_bytes(&capture->items, ITEM_RUNTIME_CUT, "", 0);
	sample->items = cursor_over(capture->items.data, capture->items.size, false);
	if (sample->raw.overrun || routed.event >= capture->events.count)
		return false;
	record->layout += routed.event;
	sample->period = routed.period;
	sample->raw = (struct cursor){};
	sample->has_whole_stack = routed.stack_bytes && routed.stack_bytes <= sample->stack.left;
	if (!routed.event)
		capture->thinned += routed.stride - 1;
	if (sample->stack.left > TOP_OF_STACK_BYTES)
		capture->copy_demand.bytes += sample->stack.left * routed.stride;
	return true;
}

bool copies_decode(struct capture *capture, const void *bytes, struct record *record)
{
	size_t layout = record->layout - capture->decoder.layouts.items;
	uint64_t id;

	if (layout < capture->events.count)
		return true;
	if (capture->router)
		return decode_routed(capture, record);
	memcpy(&id, (const uint8_t *)bytes + RECORD_HEADER_SIZE, sizeof(id));
	record->sample.sampler = map_get(&capture->sampler_by_id, id);
	return record->sample.sampler;
}

struct error *capture_grant_copies(struct capture *capture, int32_t pid, struct copy_grant grant)
{
	assert(capture->router);
	/* With the table full, the process goes on as those without a grant do. */
	if (router_set(capture->router, MAP_GRANTS, &pid, &grant))
		return NULL;
	return map_set(&capture->copied, (uint32_t)pid, true);
}

uint32_t copy_demand_review(struct copy_demand *demand, uint64_t interval)
{
	double rate = (double)demand->bytes * SECOND / (double)interval;

	/* A spike must be paid for at once, and its end may be noticed slowly. */
	demand->rate = MAX(rate, (demand->rate + rate) / 2);
	demand->bytes = 0;
	return (uint32_t)MIN(demand->rate / COPY_BUDGET + 1, MAX_STRIDE);
}

void capture_fit_copies(struct capture *capture, uint64_t interval)
{
	assert(capture->router);
	router_control(capture->router)->budget_stride =
		copy_demand_review(&capture->copy_demand, interval);
}

uint64_t capture_take_thinned(struct capture *capture)
{
	return TAKE_OR(capture->thinned, 0);
}

struct error *capture_withdraw_grant(struct capture *capture, int32_t pid)
{
	if (!map_get(&capture->copied, (uint32_t)pid))
		return NULL;
	/* The grant is also how the router knows a task of the target, and its children. */
	if (follows_tasks(capture))
		return capture_grant_copies(capture, pid, DEFAULT_GRANT);
	router_remove(capture->router, MAP_GRANTS, &pid);
	map_remove(&capture->copied, (uint32_t)pid);
	return NULL;
}

/* Where single threads are watched, their siblings must not begin to show. */
static struct error *add_watches(struct capture *capture, int32_t pid, struct watch model)
{
	size_t count = capture->watches.count;
	bool has_single_threads = false;

	for (size_t i = 0; i < count; i++) {
		const struct watch *watch = &capture->watches.items[i];

		if (watch->pid != pid || watch->purposes != MEASURING || watch->gone)
			continue;
		has_single_threads = true;
		model.tid = watch->tid;

		struct error *error = watch_add(capture, model);

		if (error) {
			watches_truncate(capture, count);
			return error;
		}
	}
	return has_single_threads ? NULL : target_attach_process(capture, pid, model);
}

struct error *capture_add_sampler(struct capture *capture, int32_t pid, uint32_t bytes)
{
	assert(capture_copy_means(capture) != COPIES_BY_ROUTER);
	if (capture->stacks == STACKS_DWARF || map_get(&capture->copied, (uint32_t)pid) >= bytes)
		return NULL;
	TRY(sampling_plan_second(capture, bytes));
	TRY(ring_sets_open_stack_copies(capture, bytes));
	ring_sets_fit_copies(capture, bytes);
	TRY(add_watches(capture, pid,
			(struct watch){ .pid = pid,
					.cpu = NO_CPU,
					.purposes = PURPOSE(FOR_STACK_COPIES),
					.sampler = ++capture->last_sampler,
					.copy_bytes = bytes,
					.is_late = capture->running }));
	return map_set(&capture->copied, (uint32_t)pid, bytes);
}

bool capture_samplers_slow_switches(const struct capture *capture)
{
	return watches_cpus(capture);
}

struct error *capture_end_sampler(struct capture *capture, uint32_t sampler)
{
	assert(sampler);
	TRY(map_set(&capture->sampler_ends, sampler, capture_now(capture)));
	vector_for_each(watch, &capture->watches) {
		if (watch->sampler != sampler)
			continue;
		watch_switch(capture, watch, false);
		watch->gone = true;
		map_remove(&capture->copied, (uint32_t)watch->pid);
	}
	return NULL;
}

uint64_t capture_sampler_end(const struct capture *capture, uint32_t sampler)
{
	return map_get(&capture->sampler_ends, sampler) ?: UINT64_MAX;
}

struct error *copies_forget_exited(struct capture *capture)
{
	AUTO_VECTOR i32_vector exited = {};

	map_for_each(slot, &capture->copied)
		if (!host_task_exists(&capture->host, (int32_t)slot->key))
			TRY(vector_push(&exited, (int32_t)slot->key));
	vector_for_each(pid, &exited) {
		if (capture->router)
			router_remove(capture->router, MAP_GRANTS, pid);
		map_remove(&capture->copied, (uint32_t)*pid);
	}
	return NULL;
}

struct router *capture_router(const struct capture *capture)
{
	return capture->router;
}
