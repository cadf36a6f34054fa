/* The way of a sample into a session's history, through the cache of chains or past it. */
#include "session/session.h"

#include "base/units.h"
#include "callchain/chain_cache.h"
#include "history/samples.h"
#include "session/oom_kills.h"
#include "session/process_items.h"
#include "session/saved_spans.h"
#include "session/saved_waits.h"

/* Where samples have been thinned, each stands for as many as its period tells. */
static uint64_t weight_of_stack(const struct session *session, const struct record *record)
{
	const struct event *event = &session->recording.events.items[record->layout->event];
	const struct perf_event_attr *attr = &event->attr;
	uint64_t period = record->sample.period;

	if (attr->freq && period * attr->sample_freq < SECOND + SECOND / 2)
		return 1;
	if (attr->freq)
		return event->unit == UNIT_CPU_NANOSECONDS
			       ? MAX((period * attr->sample_freq + SECOND / 2) / SECOND, 1)
			       : 1;
	return event->unit == UNIT_WAIT_NANOSECONDS || period <= attr->sample_period
		       ? 1
		       : period / MAX(attr->sample_period, 1);
}

void session_count_stack(struct session *session, const struct record *record,
			 struct process *process, enum stack_cut cut)
{
	struct program *program = &process->program;
	uint64_t weight = weight_of_stack(session, record);

	session->stacks[cut] += weight;
	program->stacks += weight;
	if (cut) {
		program->broken_stacks += weight;
		program->last_cut = cut;
	}
}

static ALWAYS_INLINE struct context_key context_of_sample(const struct session *session,
							  const struct record *record,
							  const struct thread *thread)
{
	return session_context_of(session, record, thread,
				  session->recording.events.items[record->layout->event].counts_as);
}

static __attribute__((noinline)) struct error *store_known_stack(struct session *session,
								 const struct record *record,
								 const struct thread *thread,
								 uint32_t stack)
{
	struct context_key context = context_of_sample(session, record, thread);

	return history_add_known_sample(&session->history, record->time, record->cpu, &context,
					stack, record->sample.period);
}

/* Builds the sample's chain. Unless @key is 0, the chain goes into the cache under that. */
static __attribute__((noinline)) struct error *store_new_chain(struct session *session,
							       const struct record *record,
							       struct thread *thread, uint64_t key,
							       struct chain_outcome *outcome)
{
	const struct sample_record *sample = &record->sample;
	const struct event *event = &session->recording.events.items[record->layout->event];
	struct context_key context = context_of_sample(session, record, thread);
	struct history *history = &session->history;
	AUTO(string_drop) struct string *payload = NULL;
	struct built_chain chain;

	TRY(chain_build(session->chains, record, thread, !session->options.leaves_only, &chain));
	if (sample->raw.left && event->attr.type == PERF_TYPE_TRACEPOINT)
		TRY(string_intern_bytes(&session->workspace->strings, sample->raw.at,
					sample->raw.left, &payload));
	context.payload = payload;
	TRY(history_add_sample(history, record->time, record->cpu, &context, chain.shown,
			       chain.native, sample->period));
	if (chain.has_callers)
		session_count_stack(session, record, thread->process, chain.shown_cut);
	*outcome = chain.outcome;
	if (!key || !chain.is_cacheable)
		return NULL;

	struct cached_chain *entry = chain_cache_entry(session->chain_cache, key);

	*entry = (struct cached_chain){ .check = chain_check(&history->stacks, record, key,
							     chain.return_slot),
					.tag = chain_tag(key),
					.return_slot = chain.return_slot,
					.cut = chain.outcome.cut,
					.has_user_frames = chain.outcome.has_user_frames,
					.has_callers = chain.has_callers };
	entry->check ^= intake_tell_stack(&history->intake, &entry->stack);
	return NULL;
}

static ALWAYS_INLINE bool may_be_cached(const struct session *session,
					const struct sample_record *sample)
{
	return !sample->items.left && !sample->raw.left && session->chain_cache;
}

/*
 * The records before a sample may yet change its process, and then what is fetched here is of no
 * use. Nothing else depends on it, since the hash that is kept comes from the sample alone.
 */
void session_prefetch(struct session *session, struct record *const *samples, size_t count)
{
	const struct stacks *stacks = &session->history.stacks;
	const bool wants_callers = !session->options.leaves_only;
	const struct process *process = NULL;
	struct upcoming_chain chains[RECORD_BATCH];
	uint64_t keys[RECORD_BATCH]; /* They are 0 for chains that are never cached. */
	size_t known = 0, unwound = 0;

	assert(count <= RECORD_BATCH);
	for (size_t i = 0; i < count; i++) {
		struct record *record = samples[i];
		uint64_t key = 0;

		if (!process || process->pid != record->pid)
			process = machine_find_process(&session->machine, record->pid);
		if (!process || !process->sampled)
			continue;
		if (may_be_cached(session, &record->sample)) {
			record->sample.chain_hash = chain_hash(stacks, record, wants_callers);
			key = chain_key(stacks, record->sample.chain_hash, process->sampled);
			__builtin_prefetch(chain_cache_entry(session->chain_cache, key));
		}
		keys[known] = key;
		chains[known++] = (struct upcoming_chain){ record, process->sampled };
	}
	for (size_t i = 0; i < known; i++) {
		const struct cached_chain *entry =
			keys[i] ? chain_cache_entry(session->chain_cache, keys[i]) : NULL;

		if (entry && cached_chain_may_match(entry, keys[i]))
			stack_prefetch(stacks, entry->stack);
		else if (wants_callers && chains[i].record->sample.stack.left)
			chains[unwound++] = chains[i];
	}
	chain_prefetch(chains, unwound);
}

static ALWAYS_INLINE struct error *store_sample(struct session *session,
						const struct record *record, struct thread *thread,
						struct chain_outcome *outcome)
{
	const struct sample_record *sample = &record->sample;
	const struct stacks *stacks = &session->history.stacks;
	struct process *process = thread->process;

	session->samples++;
	TRY(sampled_maps_update(process));
	if (UNLIKELY(!may_be_cached(session, sample)))
		return store_new_chain(session, record, thread, 0, outcome);

	uint64_t hash = sample->chain_hash
				? sample->chain_hash
				: chain_hash(stacks, record, !session->options.leaves_only);
	uint64_t key = chain_key(stacks, hash, process->sampled);
	const struct cached_chain *entry = chain_cache_entry(session->chain_cache, key);
	uint32_t stack = cached_stack(stacks, entry, record, key);

	if (!stack)
		return store_new_chain(session, record, thread, key, outcome);

	if (entry->has_callers)
		session_count_stack(session, record, process, entry->cut);
	*outcome = (struct chain_outcome){ .has_user_frames = entry->has_user_frames,
					   .cut = entry->cut };

	struct context_key context = context_of_sample(session, record, thread);

	if (history_try_known_sample(&session->history, record->time, record->cpu, &context, stack,
				     sample->period))
		return NULL;
	return store_known_stack(session, record, thread, stack);
}

struct error *session_add_sample(struct session *session, const struct record *record,
				 struct thread *thread, struct chain_outcome *outcome)
{
	thread->cgroup = record->sample.cgroup ?: thread->cgroup;
	return store_sample(session, record, thread, outcome);
}

static ALWAYS_INLINE struct error *add_saved_sample(struct session *session,
						    const struct record *record, bool is_wanted)
{
	const struct event *event = &session->recording.events.items[record->layout->event];
	struct chain_outcome outcome;
	struct thread *thread;

	/* A list of what has been freed is of no task. */
	if (UNLIKELY(record->sample.items.left) &&
	    !items_have(record->sample.items, ITEM_RELEASES)) {
		TRY(machine_get_thread(&session->machine, record->pid, record->tid, &thread));
		TRY(read_process_items(session, record, thread));
		TRY(chain_define_scripts(session->chains, record));
	}
	if (UNLIKELY(event_has_spans(event)))
		return event_has_waits(event) ? add_saved_wait(session, record, is_wanted)
					      : add_saved_span(session, record, is_wanted);
	if (!is_wanted)
		return NULL;
	TRY(machine_get_thread(&session->machine, record->pid, record->tid, &thread));
	if (UNLIKELY(event_is_of_oom_kills(event)))
		return session_add_oom_kill(session, record, thread, record->layout->event);
	return store_sample(session, record, thread, &outcome);
}

struct error *session_add_saved(struct session *session, const struct record *record,
				bool is_wanted)
{
	return add_saved_sample(session, record, is_wanted);
}

struct error *session_add_records(struct session *session, struct record *records, size_t count)
{
	struct record *samples[RECORD_BATCH];
	size_t sample_count = 0;

	assert(count <= RECORD_BATCH);
	for (struct record *record = records; record < records + count; record++)
		if (record->type == PERF_RECORD_SAMPLE)
			samples[sample_count++] = record;
	if (sample_count)
		session_prefetch(session, samples, sample_count);
	for (const struct record *record = records; record < records + count; record++)
		TRY(record->type == PERF_RECORD_SAMPLE ? add_saved_sample(session, record, true)
						       : session_add_record(session, record));
	return NULL;
}
