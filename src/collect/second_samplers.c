#include "capture/added_events.h"
#include "collect/process_table.h"
#include "collect/stack_copies.h"
#include "host/tasks.h"

#define ATTACHES_PER_REVIEW 4
#define SWITCH_CHECK_INTERVAL (200 * MILLISECOND)
#define HARMFUL_SWITCHES_PER_SECOND 20000

struct sampler_state {
	struct process_entry entry;
	int32_t tid;	  /* This thread was sampled last. */
	uint32_t sampler; /* That was by this sampler. */
	uint64_t sampled_at;
	uint64_t recent_samples; /* This is halved at each review. The busiest are served first. */
	uint32_t missed, outgrown; /* So many stacks were cut for lack of a copy, or at its end. */
	uint32_t bytes;
	bool is_settled; /* The user has asked for its copies, or it cannot have any. */
	int32_t switching_tid;
	uint64_t switches, switches_read_at;
};

struct second_samplers {
	struct collector collector;
	bool is_automatic;
	struct process_table states;
	uint64_t reviewed_at;
};

static struct second_samplers *samplers_of(const struct collector *collector)
{
	return CONTAINER_OF(collector, struct second_samplers, collector);
}

static struct error *start(struct collector *collector)
{
	samplers_of(collector)->is_automatic =
		capture_copy_method(collector->all->capture) == COPIES_BY_SECOND_SAMPLER;
	return NULL;
}

static void stop(struct collector *collector)
{
	process_table_deinit(&samplers_of(collector)->states);
}

/* A thread with a second sampler is sampled twice, and only one sampler's samples count. */
static struct error *drop_duplicate(struct collector *collector, struct live_sample *sample)
{
	struct thread *thread = sample->thread;
	uint32_t sampler = sample->captured->sampler;

	if (sampler == thread->sampler ||
	    items_have(sample->record->sample.items, ITEM_WAIT_REPORT) ||
	    capture_has_added_event(collector->all->capture, sample->record->layout->event))
		return NULL;
	if (sampler < thread->sampler &&
	    sample->record->time < capture_sampler_end(collector->all->capture, thread->sampler)) {
		sample->is_dropped = true;
		return NULL;
	}
	/* The older sampler has covered the time up to the first sample of a newer one. */
	sample->is_dropped |= sampler > thread->sampler;
	thread->sampler = sampler;
	return NULL;
}

static struct error *state_of(struct collector *collector, const struct process *process,
			      struct sampler_state **state)
{
	struct process_entry *entry;

	TRY(process_table_get(&samplers_of(collector)->states, process, sizeof(**state), &entry));
	*state = CONTAINER_OF(entry, struct sampler_state, entry);
	(*state)->bytes = MAX((*state)->bytes, DEFAULT_STACK_BYTES);
	return NULL;
}

static struct error *on_stack(struct collector *collector, const struct live_sample *sample)
{
	const struct record *record = sample->record;
	struct sampler_state *state;

	if (!samplers_of(collector)->is_automatic || !sample->outcome.has_user_frames ||
	    record->pid <= 0)
		return NULL;
	TRY(state_of(collector, sample->thread->process, &state));
	state->tid = record->tid;
	state->sampler = sample->thread->sampler;
	state->sampled_at = record->time;
	state->recent_samples++;
	state->missed = state->sampler ? 0 : state->missed + sample->outcome.needs_copy;
	state->outgrown +=
		sample->outcome.cut == CUT_COPY_ENDED && record->sample.stack.left >= state->bytes;
	return NULL;
}

/* Each two calls give one thread's context switches a second. The first of them gives 0. */
static uint64_t measure_switches(const struct host *host, struct sampler_state *state, uint64_t now)
{
	int32_t followed = state->switching_tid;
	uint64_t before = state->switches, elapsed = now - state->switches_read_at;
	struct task_status status;

	state->switching_tid = 0;
	if (!host_task_status(host, followed ? followed : state->tid, &status))
		return 0;
	state->switches = status.switches;
	state->switches_read_at = now;
	if (followed)
		return (status.switches - before) * SECOND / elapsed;
	state->switching_tid = state->tid;
	return 0;
}

/* An event on a thread is set up anew at each of its context switches. */
static struct error *end_if_harmful(struct collector *collector, struct sampler_state *state,
				    uint64_t now)
{
	if (!state->sampler || !capture_samplers_slow_switches(collector->all->capture) ||
	    state->sampled_at < state->switches_read_at + SWITCH_CHECK_INTERVAL ||
	    measure_switches(collector_host(collector), state, now) < HARMFUL_SWITCHES_PER_SECOND)
		return NULL;
	state->is_settled = true;
	TRY(capture_end_sampler(collector->all->capture, state->sampler));
	return text_vector_note(&collector->session->notes,
				"without BPF, stack copies slow a thread that switches very often, "
				"so they were stopped for it; --call-graph dwarf keeps them");
}

/*
 * Returns whether it has tried. After a failure the stacks are marked, which is all there is to do.
 */
static bool attach_if_needed(struct capture *capture, struct sampler_state *state)
{
	bool is_outgrown = state->outgrown >= ENOUGH_CUT_STACKS && state->bytes < LARGEST_COPY;

	if (state->is_settled || (!is_outgrown && state->missed < ENOUGH_CUT_STACKS))
		return false;
	if (is_outgrown)
		state->bytes = larger_copy(state->bytes);
	state->is_settled = failed(capture_add_sampler(capture, state->entry.pid, state->bytes));
	state->missed = state->outgrown = 0;
	return true;
}

static int busiest_first(const void *left, const void *right)
{
	const struct sampler_state *const *a = left, *const *b = right;

	return COMPARE((*b)->recent_samples, (*a)->recent_samples);
}

static struct error *review(struct collector *collector, struct poll_time time)
{
	struct second_samplers *samplers = samplers_of(collector);
	struct process_table *states = &samplers->states;
	size_t attaches = 0;

	if (time.now < samplers->reviewed_at + COPY_REVIEW_INTERVAL)
		return NULL;
	samplers->reviewed_at = time.now;
	for (size_t i = states->entries.count; i--;) {
		struct sampler_state *state =
			CONTAINER_OF(states->entries.items[i], struct sampler_state, entry);

		state->recent_samples /= 2;
		if (process_entry_has_exited(&state->entry, &collector->session->machine) ||
		    (!state->is_settled && time.now > state->sampled_at + COPY_STATE_LIFE))
			process_table_remove(states, i);
	}
	vector_sort(&states->entries, busiest_first);
	vector_for_each(entry, &states->entries) {
		struct sampler_state *state = CONTAINER_OF(*entry, struct sampler_state, entry);

		if (!state->is_settled)
			TRY(end_if_harmful(collector, state, time.now));
		if (attaches < ATTACHES_PER_REVIEW)
			attaches += attach_if_needed(collector->all->capture, state);
	}
	return NULL;
}

static struct sentence explain(const struct collector *collector)
{
	if (collector->all->stacks == STACKS_DWARF)
		return format_sentence("Of a fixed size in each sample, as --call-graph asks.");
	if (collector->all->stacks != STACKS_AUTO)
		return format_sentence(
			"None, as --call-graph asks; D turns them on for a process.");
	return format_sentence("%s. Not by BPF: %s.",
			       samplers_of(collector)->is_automatic
				       ? "By a second sampler on each thread that needs them"
				       : "Only the top of each stack, until D is pressed",
			       capture_bpf_refusal(collector->all->capture));
}

const struct collector_ops second_sampler_collector = { .feature = "Stack copies",
							.size = sizeof(struct second_samplers),
							.start = start,
							.on_sample = drop_duplicate,
							.on_stack = on_stack,
							.poll = review,
							.explain = explain,
							.stop = stop };

struct error *second_sampler_pin(struct collector *collector, const struct process *process)
{
	struct sampler_state *state;

	TRY(state_of(collector, process, &state));
	state->is_settled = true;
	return capture_add_sampler(collector->all->capture, process->pid, state->bytes);
}
