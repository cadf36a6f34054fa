#include "collect/stack_copies.h"

#include "host/tasks.h"

#define FIRST_PATIENCE 256
#define LONGEST_PATIENCE (1u << 20)
#define CLAIM_LIFE (10 * SECOND)
#define REVIEW_INTERVAL (50 * MILLISECOND)
/* A single odd stack is no reason to attach to a process, or to copy more of it. */
#define ENOUGH_EVIDENCE 3
#define ATTACHES_PER_REVIEW 4
#define LARGER_COPY (32 * KIB)
#define SWITCH_CHECK_INTERVAL (200 * MILLISECOND)
#define HARMFUL_SWITCHES_PER_SECOND 20000
#define NOT_GRANTED UINT32_MAX

void stack_copies_deinit(struct stack_copies *copies)
{
	vector_free(&copies->claims);
	map_deinit(&copies->claim_by_pid);
}

bool is_duplicate_sample(const struct stack_copies *copies, struct thread *thread,
			 const struct record *record)
{
	uint32_t sampler = record->sample.sampler;

	if (sampler == thread->sampler)
		return false;
	if (sampler < thread->sampler &&
	    record->time < capture_sampler_end(copies->capture, thread->sampler))
		return true;

	/* The older sampler has covered the time up to the first sample of a newer one. */
	bool is_covered = sampler > thread->sampler;

	thread->sampler = sampler;
	return is_covered;
}

static struct error *claim_of(struct stack_copies *copies, const struct process *process,
			      struct copy_claim **result)
{
	uint64_t number = map_get(&copies->claim_by_pid, (uint32_t)process->pid);

	if (!number) {
		number = copies->claims.count + 1;
		TRY(vector_reserve(&copies->claims, number));
		TRY(map_set(&copies->claim_by_pid, (uint32_t)process->pid, number));
		copies->claims.items[copies->claims.count++] = (struct copy_claim){};
	}

	struct copy_claim *claim = *result = &copies->claims.items[number - 1];

	if (claim->serial != process->serial || claim->executed != process->executed)
		*claim = (struct copy_claim){ .pid = process->pid,
					      .serial = process->serial,
					      .executed = process->executed,
					      .granted.policy = NOT_GRANTED,
					      .patience = FIRST_PATIENCE,
					      .bytes = DEFAULT_STACK_BYTES };
	return NULL;
}

static bool does_without(const struct copy_claim *claim)
{
	return claim->calm >= claim->patience && !claim->is_pinned;
}

struct error *stack_copies_note(struct stack_copies *copies, const struct thread *thread,
				const struct record *record, struct chain_outcome outcome)
{
	size_t copied = record->sample.stack.left;
	struct copy_claim *claim;

	if (!copies->session->options.chooses_stacks || !outcome.has_user_frames ||
	    thread->process->pid <= 0)
		return NULL;
	TRY(claim_of(copies, thread->process, &claim));
	claim->tid = thread->tid;
	claim->sampler = thread->sampler;
	claim->sampled_at = record->time;
	claim->recent_samples++;
	/* Each time that doing without was a mistake, it takes longer to be tried again. */
	if (outcome.needs_copy && does_without(claim))
		claim->patience = MIN(4 * claim->patience, LONGEST_PATIENCE);
	claim->calm = outcome.needs_copy ? 0 : MIN(claim->calm + 1, LONGEST_PATIENCE);
	claim->missed = thread->sampler ? 0 : claim->missed + outcome.needs_copy;
	claim->outgrown += outcome.cut == CUT_COPY_ENDED && copied >= claim->bytes;
	return NULL;
}

static enum copy_policy policy_of(const struct copy_claim *claim)
{
	if (claim->is_pinned)
		return COPY_REGARDLESS;
	return does_without(claim) ? COPY_TOP_ONLY : COPY_WITHIN_BUDGET;
}

static struct error *update_grants(struct stack_copies *copies)
{
	vector_for_each(claim, &copies->claims) {
		struct copy_grant wanted = { policy_of(claim), claim->bytes };

		if (claim->granted.policy == wanted.policy && claim->granted.bytes == wanted.bytes)
			continue;
		claim->granted = wanted;
		TRY(capture_grant_copies(copies->capture, claim->pid, wanted));
	}
	return NULL;
}

/* An event on a thread is set up anew at each of its context switches. */
static struct error *spare_if_switching(struct stack_copies *copies, struct copy_claim *claim,
					uint64_t now)
{
	struct copy_claim before = *claim;
	struct task_status status;

	if (claim->sampled_at < claim->switches_read_at + SWITCH_CHECK_INTERVAL)
		return NULL;
	if (!before.switching_tid)
		claim->switching_tid = claim->tid;
	if (!host_task_status(copies->session->machine.host, claim->switching_tid, &status)) {
		claim->switching_tid = 0;
		return NULL;
	}
	claim->switches = status.switches;
	claim->switches_read_at = now;
	if (!before.switching_tid)
		return NULL;
	claim->switching_tid = 0;

	uint64_t rate =
		(status.switches - before.switches) * SECOND / (now - before.switches_read_at);

	if (rate < HARMFUL_SWITCHES_PER_SECOND)
		return NULL;
	claim->is_refused = true;
	TRY(capture_end_sampler(copies->capture, claim->sampler));
	return text_vector_note(&copies->session->notes,
				"without BPF, stack copies slow a thread that switches very often, "
				"so they were stopped for it; --call-graph dwarf keeps them");
}

static struct error *add_samplers(struct stack_copies *copies, uint64_t now)
{
	size_t attaches = 0;

	vector_for_each(claim, &copies->claims) {
		bool wants_more = claim->missed >= ENOUGH_EVIDENCE || claim->is_outgrown;

		if (claim->is_refused || claim->is_pinned)
			continue;
		if (claim->sampler && capture_samplers_slow_switches(copies->capture))
			TRY(spare_if_switching(copies, claim, now));
		if (!wants_more || claim->is_refused || attaches++ >= ATTACHES_PER_REVIEW)
			continue;
		/* Its stacks are then marked, which is all that can be done. */
		claim->is_refused =
			failed(capture_add_sampler(copies->capture, claim->pid, claim->bytes));
		claim->missed = 0;
		claim->is_outgrown = false;
	}
	return NULL;
}

static int busiest_first(const void *left, const void *right)
{
	const struct copy_claim *a = left, *b = right;

	return COMPARE(b->recent_samples, a->recent_samples);
}

static bool has_lapsed(const struct stack_copies *copies, const struct copy_claim *claim,
		       uint64_t now)
{
	const struct process *process = machine_find_process(&copies->session->machine, claim->pid);

	if (!process || process->serial != claim->serial ||
	    (!process->threads->next && process->threads->exited != STILL_RUNNING))
		return true;
	return !claim->is_pinned && now > claim->sampled_at + CLAIM_LIFE;
}

static void grow_if_outgrown(struct copy_claim *claim)
{
	if (claim->outgrown < ENOUGH_EVIDENCE || claim->bytes == LARGEST_COPY)
		return;
	claim->bytes = claim->bytes < LARGER_COPY ? LARGER_COPY : LARGEST_COPY;
	claim->outgrown = 0;
	claim->is_outgrown = true;
}

static struct error *update_claims(struct stack_copies *copies, uint64_t now)
{
	bool is_routed = capture_copy_means(copies->capture) == COPIES_BY_ROUTER;

	for (size_t i = 0; i < copies->claims.count;) {
		struct copy_claim *claim = &copies->claims.items[i];

		if (!has_lapsed(copies, claim, now)) {
			claim->recent_samples /= 2;
			grow_if_outgrown(claim);
			i++;
			continue;
		}
		if (is_routed)
			TRY(capture_withdraw_grant(copies->capture, claim->pid));
		map_remove(&copies->claim_by_pid, (uint32_t)claim->pid);
		*claim = copies->claims.items[--copies->claims.count];
	}
	vector_sort(&copies->claims, busiest_first);
	for (size_t i = 0; i < copies->claims.count; i++)
		TRY(map_set(&copies->claim_by_pid, (uint32_t)copies->claims.items[i].pid, i + 1));
	return NULL;
}

struct error *stack_copies_review(struct stack_copies *copies, uint64_t now)
{
	if (now < copies->reviewed_at + REVIEW_INTERVAL)
		return NULL;

	uint64_t interval = MIN(now - copies->reviewed_at, SECOND);

	TRY(update_claims(copies, now));
	copies->reviewed_at = now;
	switch (capture_copy_means(copies->capture)) {
	case COPIES_BY_ROUTER:
		capture_fit_copies(copies->capture, interval);
		return update_grants(copies);
	case COPIES_BY_SECOND_SAMPLER:
		return add_samplers(copies, now);
	default:
		return NULL;
	}
}

struct error *stack_copies_insist(struct stack_copies *copies, int32_t pid)
{
	struct process *process = machine_find_process(&copies->session->machine, pid);
	struct copy_claim *claim;

	if (!process || !host_task_exists(copies->session->machine.host, pid))
		return error_new("process %d has exited", pid);
	TRY(claim_of(copies, process, &claim));
	claim->is_pinned = true;
	/* Its stacks so far say nothing about those to come. */
	process->program.stacks = process->program.broken_stacks = 0;
	if (capture_copy_means(copies->capture) == COPIES_BY_ROUTER)
		return NULL;
	return capture_add_sampler(copies->capture, pid, claim->bytes);
}
