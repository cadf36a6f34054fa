/* Joins the BPF programs to the events, and makes their samples look like those of the events. */
#include "capture/internal.h"

#include "host/tasks.h"

_Static_assert(TOP_OUTPUT_BYTES == TOP_OF_STACK_BYTES, "an output stands in for the plain event");

static struct error *explain_refusal(struct capture *capture, struct error *error)
{
	assert(!capture->bpf_refusal);
	capture->bpf_refusal = error;
	return error == error_no_memory() ? error : NULL;
}

struct error *bpf_sampling_open(struct capture *capture)
{
	struct perf_event_attr attr = dummy_attr();
	struct event_place cpu = { .task = ALL_TASKS,
				   .cpu = cpu_set_next(&capture->online, 0),
				   .group = NO_GROUP };

	if (kernel_try(capture->kernel, &attr, cpu))
		return explain_refusal(capture,
				       error_new("it takes root, or CAP_BPF and CAP_PERFMON"));
	return explain_refusal(
		capture,
		capture->kernel->open_bpf(capture->kernel, cpu_slots(capture), &capture->bpf));
}

void bpf_sampling_close(struct capture *capture)
{
	if (capture->bpf)
		capture->bpf->ops->close(capture->bpf);
	capture->bpf = NULL;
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

	vector_for_each(evsel, &capture->evsels)
		if (evsel->has_program && evsel->attr.freq)
			frequency = MAX(frequency, evsel->attr.sample_freq);
	return CLAMP(frequency / PARTS_OF_A_SECOND, AT_LOW_RATES, MAX_STRIDE);
}

static void fill_settings(struct capture *capture, const struct capture_config *config)
{
	const struct ring_shape *shape = &capture->rings[FOR_BPF_OUTPUT].shape;
	struct bpf_settings *settings = &capture->bpf->settings;

	settings->began = capture_now(capture) - capture->clock_offset;
	settings->plain_output = OUTPUT_NO_STACK;
	if (capture->stacks == STACKS_AUTO)
		settings->plain_output = OUTPUT_TOP_OF_STACK;
	if (capture->stacks == STACKS_DWARF)
		settings->plain_output = output_for(capture->stack_bytes);
	settings->default_bytes = capture->stack_bytes;
	settings->ring_room = shape->size - 2 * shape->largest_record;
	settings->max_ring_stride = max_ring_stride(capture);
	settings->adapts_copies = capture->stacks == STACKS_AUTO;
	settings->takes_everyone = !follows_tasks(capture);
	settings->may_read_users = !capture->bpf->read_refusal;
	settings->takes_cmdlines = !config->no_cmdlines && settings->may_read_users;
	capture->bpf->control->budget_stride = 1;
	/* A process can become a user's without any record, so that only its samples tell. */
	capture->bpf->control->sees_other_tasks =
		capture->target != TARGET_TASKS && capture->target != TARGET_COMMAND;
}

static struct error *load_samplers(struct capture *capture)
{
	struct bpf *bpf = capture->bpf;

	vector_for_each(evsel, &capture->evsels) {
		if (!evsel->has_program)
			continue;
		TRY(bpf->ops->load_sampler(bpf, evsel->layout, &evsel->program));
		capture->has_bpf_sampler = true;
	}
	if (capture->has_bpf_sampler || !capture->wants_bpf_sampler)
		return NULL;
	return error_new("it does not run on tracepoints or precise events");
}

struct error *bpf_sampling_plan(struct capture *capture, const struct capture_config *config)
{
	size_t evsel_count = capture->evsels.count;

	if (!capture->bpf)
		return NULL;
	TRY(sampling_plan_outputs(capture));

	struct error *error = ring_sets_open_late(capture, FOR_BPF_OUTPUT);

	if (error) {
		capture->evsels.count = evsel_count;
		bpf_sampling_close(capture);
	} else {
		fill_settings(capture, config);
		error = load_samplers(capture);
	}
	if (!error)
		return NULL;
	capture->has_bpf_sampler = false;
	TRY(explain_refusal(capture, error));
	return sampling_drop_programs(capture);
}

bool bpf_sampling_decode(struct capture *capture, struct captured *captured)
{
	struct sample_record *sample = &captured->record.sample;
	struct overflow_item overflow;
	struct cursor item;

	if (items_next(&sample->raw, &item) != ITEM_OVERFLOW)
		return false;
	cursor_copy(&item, &overflow, sizeof(overflow));
	if (item.overrun || !overflow.stride || overflow.event >= capture->recording->events.count)
		return false;
	captured->layout = *captured->record.layout;
	captured->layout.event = overflow.event;
	captured->record.layout = &captured->layout;
	captured->stride = overflow.stride;
	sample->period = overflow.period;
	sample->items = sample->raw;
	sample->raw = (struct cursor){};
	sample->has_whole_stack =
		overflow.stack_bytes && overflow.stack_bytes <= sample->stack.left;
	return true;
}

struct error *capture_set_quota(struct capture *capture, int32_t pid,
				const struct stack_quota *quota)
{
	struct stack_quota usual = { .policy = COPY_WITHIN_BUDGET, .bytes = capture->stack_bytes };
	struct bpf *bpf = capture->bpf;

	/* A quota is also how the programs know a process of the target, and its children. */
	if (!quota && follows_tasks(capture))
		quota = &usual;

	int result = bpf->ops->set_quota(bpf, pid, quota);

	if (!quota)
		map_remove(&capture->quota_pids, (uint32_t)pid);
	else if (!result)
		return map_set(&capture->quota_pids, (uint32_t)pid, true);
	else /* The table is full, and the process's samples must not be dropped for that. */
		bpf->control->sees_other_tasks = true;
	return NULL;
}

struct error *bpf_sampling_note_task(struct capture *capture, uint32_t type, int32_t pid)
{
	if (!capture->bpf || !follows_tasks(capture))
		return NULL;
	if (type == PERF_RECORD_FORK)
		return map_set(&capture->new_pids, (uint32_t)pid, true);
	map_remove(&capture->new_pids, (uint32_t)pid);
	return NULL;
}

struct error *bpf_sampling_add_new_tasks(struct capture *capture)
{
	map_for_each(slot, &capture->new_pids)
		if (!map_get(&capture->quota_pids, slot->key))
			TRY(capture_set_quota(capture, (int32_t)slot->key, NULL));
	map_deinit(&capture->new_pids);
	return NULL;
}

struct error *bpf_sampling_forget_exited(struct capture *capture)
{
	AUTO_VECTOR i32_vector exited = {};

	TRY(forget_exited_pids(capture, &capture->quota_pids, &exited));
	vector_for_each(pid, &exited)
		capture->bpf->ops->set_quota(capture->bpf, *pid, NULL);
	return NULL;
}

struct bpf *capture_bpf(const struct capture *capture)
{
	return capture->bpf;
}

const char *capture_bpf_refusal(const struct capture *capture)
{
	return capture->bpf_refusal ? capture->bpf_refusal->message : NULL;
}

uint64_t capture_time_of_bpf(const struct capture *capture, uint64_t time)
{
	return time + capture->clock_offset;
}

void bpf_sampling_start_waits(struct capture *capture)
{
	if (capture->has_bpf_waits && capture->running)
		capture->bpf->control->waits_began = capture_now(capture) - capture->clock_offset;
}

struct error *capture_attach_waits(struct capture *capture, uint32_t event)
{
	struct bpf *bpf = capture->bpf;

	if (!bpf)
		return error_new("%s", capture_bpf_refusal(capture));
	TRY(bpf->ops->attach_waits(bpf, event, capture->cgroup));
	capture->has_bpf_waits = true;
	bpf_sampling_start_waits(capture);
	return NULL;
}
