#include "collect/stack_copies.h"

#include "collect/process_table.h"
#include "host/tasks.h"

/* After so many samples in a row that needed no copy, a process does without. */
#define FIRST_STREAK 256
#define LONGEST_STREAK (1u << 20)

struct copy_state {
	struct process_entry entry;
	uint64_t sampled_at;
	uint32_t streak, needed_streak; /* These count samples in a row that needed no copy. */
	uint32_t bytes;
	uint32_t outgrown;	  /* So many stacks were cut at the end of such a copy. */
	struct stack_quota quota; /* This is what BPF has been told, or all zeroes. */
	bool is_pinned;
};

struct bpf_copies {
	struct collector collector;
	struct process_table states;
	uint64_t reviewed_at;
	/* If none were left out, the copies since then would have taken this. */
	uint64_t wanted_bytes;
	double wanted_rate; /* This is the same for each second, lately. */
};

static struct bpf_copies *copies_of(struct collector *collector)
{
	return CONTAINER_OF(collector, struct bpf_copies, collector);
}

static void stop(struct collector *collector)
{
	process_table_deinit(&copies_of(collector)->states);
}

static ALWAYS_INLINE struct error *
state_of(struct bpf_copies *copies, const struct process *process, struct copy_state **state)
{
	struct process_entry *entry;

	TRY(process_table_get(&copies->states, process, sizeof(**state), &entry));
	*state = CONTAINER_OF(entry, struct copy_state, entry);
	if (!(*state)->bytes) {
		(*state)->bytes = DEFAULT_STACK_BYTES;
		(*state)->needed_streak = FIRST_STREAK;
	}
	return NULL;
}

static enum copy_policy policy_of(const struct copy_state *state)
{
	if (state->is_pinned)
		return COPY_REGARDLESS;
	return state->streak >= state->needed_streak ? COPY_TOP_ONLY : COPY_WITHIN_BUDGET;
}

static struct error *on_stack(struct collector *collector, const struct live_sample *sample)
{
	struct bpf_copies *copies = copies_of(collector);
	size_t copied = sample->record->sample.stack.left;
	struct copy_state *state;

	if (copied > TOP_OF_STACK_BYTES)
		copies->wanted_bytes += copied * sample->captured->stride;
	if (!sample->outcome.has_user_frames || sample->record->pid <= 0)
		return NULL;
	TRY(state_of(copies, sample->thread->process, &state));
	state->sampled_at = sample->record->time;
	/* Each time that doing without was a mistake, it takes longer to be tried again. */
	if (sample->outcome.needs_copy && policy_of(state) == COPY_TOP_ONLY)
		state->needed_streak = MIN(4 * state->needed_streak, LONGEST_STREAK);
	state->streak = sample->outcome.needs_copy ? 0 : MIN(state->streak + 1, LONGEST_STREAK);
	state->outgrown += sample->outcome.cut == CUT_COPY_ENDED && copied >= state->bytes;
	return NULL;
}

static struct error *update_quota(struct capture *capture, struct copy_state *state)
{
	if (state->outgrown >= ENOUGH_CUT_STACKS) {
		state->bytes = larger_copy(state->bytes);
		state->outgrown = 0;
	}
	if (state->quota.policy == policy_of(state) && state->quota.bytes == state->bytes)
		return NULL;
	state->quota = (struct stack_quota){ .policy = policy_of(state), .bytes = state->bytes };
	return capture_set_quota(capture, state->entry.pid, &state->quota);
}

/* Thins the samples with copies so that they fit the budget. */
static void fit_to_budget(struct bpf_copies *copies, uint64_t interval)
{
	double rate = (double)copies->wanted_bytes / to_seconds(interval);

	/* A spike must be paid for at once, and its end may be noticed slowly. */
	copies->wanted_rate = MAX(rate, (copies->wanted_rate + rate) / 2);
	copies->wanted_bytes = 0;
	capture_bpf(copies->collector.all->capture)->control->budget_stride =
		(uint32_t)MIN(copies->wanted_rate / COPY_BUDGET + 1, MAX_STRIDE);
}

static struct error *review(struct collector *collector, struct poll_time time)
{
	struct bpf_copies *copies = copies_of(collector);
	struct capture *capture = collector->all->capture;

	if (time.now < copies->reviewed_at + COPY_REVIEW_INTERVAL)
		return NULL;
	fit_to_budget(copies, MIN(time.now - copies->reviewed_at, SECOND));
	copies->reviewed_at = time.now;
	for (size_t i = copies->states.entries.count; i--;) {
		struct process_entry *entry = copies->states.entries.items[i];
		struct copy_state *state = CONTAINER_OF(entry, struct copy_state, entry);
		bool is_quiet = !state->is_pinned && time.now > state->sampled_at + COPY_STATE_LIFE;

		if (!is_quiet && !process_entry_has_exited(entry, &collector->session->machine)) {
			TRY(update_quota(capture, state));
			continue;
		}
		if (state->quota.bytes)
			TRY(capture_set_quota(capture, entry->pid, NULL));
		process_table_remove(&copies->states, i);
	}
	return NULL;
}

static struct sentence explain(UNUSED const struct collector *collector)
{
	return format_sentence("By BPF, for the processes that frame pointers do not serve.");
}

const struct collector_ops bpf_copies_collector = { .feature = "Stack copies",
						    .size = sizeof(struct bpf_copies),
						    .on_stack = on_stack,
						    .poll = review,
						    .explain = explain,
						    .stop = stop };

struct error *stack_copies_pin(struct collectors *all, int32_t pid)
{
	struct process *process = machine_find_process(&all->session->machine, pid);
	struct collector *by_bpf = collectors_find(all, &bpf_copies_collector);
	struct copy_state *state;

	if (!process || !host_task_exists(all->session->machine.host, pid))
		return error_new("process %d has exited", pid);
	/* Its stacks so far say nothing about those to come. */
	process->program.stacks = process->program.broken_stacks = 0;
	if (!by_bpf)
		return second_sampler_pin(collectors_find(all, &second_sampler_collector), process);
	TRY(state_of(copies_of(by_bpf), process, &state));
	state->is_pinned = true;
	return NULL;
}
