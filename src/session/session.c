#include "session/session.h"

#include "base/huge.h"
#include "base/units.h"
#include "callchain/chain.h"
#include "callchain/chain_cache.h"
#include "history/samples.h"
#include "session/oom_kills.h"
#include "session/process_items.h"
#include "session/saved_spans.h"
#include "session/saved_waits.h"

/* However small the budget, this much of the present stays. */
#define ALWAYS_KEPT SECOND
#define LARGEST_EVICTION MIB

struct error *workspace_init(struct workspace *workspace)
{
	*workspace = (struct workspace){};
	return workers_new(&workspace->workers);
}

static void session_free(struct session *session)
{
	if (session->source->ops->let_go)
		session->source->ops->let_go(session);
	drop_saved_waits(session);
	map_deinit(&session->saved_allocations);
	history_deinit(&session->history);
	runtimes_deinit(&session->runtimes);
	machine_deinit(&session->machine);
	if (session->source->ops->free)
		session->source->ops->free(session);
	chain_builder_free(session->chains);
	free(session->chain_cache);
	if (session->binaries)
		binaries_free(session->binaries);
	recording_deinit(&session->recording);
	text_vector_free(&session->notes);
	free(session);
}

void workspace_deinit(struct workspace *workspace)
{
	workers_free(workspace->workers);
	vector_for_each(session, &workspace->sessions)
		session_free(*session);
	vector_free(&workspace->sessions);
	string_pool_deinit(&workspace->strings);
	workspace->workers = NULL;
}

void workspace_discard(struct workspace *workspace, struct session *session)
{
	while (workers_wait(workspace->workers, true))
		;
	session_free(session);
}

void workspace_remove(struct workspace *workspace, size_t index)
{
	workspace_discard(workspace, workspace->sessions.items[index]);
	vector_splice(&workspace->sessions, index, 1, 0);
}

uint64_t workspace_epoch(const struct workspace *workspace)
{
	uint64_t epoch = 0;

	vector_for_each(session, &workspace->sessions)
		epoch += binaries_epoch((*session)->binaries);
	return epoch;
}

struct error *workspace_settle(struct workspace *workspace)
{
	while (workers_wait(workspace->workers, true))
		;
	vector_for_each(session, &workspace->sessions)
		TRY(binaries_take_error((*session)->binaries));
	return NULL;
}

struct error *session_new(struct workspace *workspace, const struct session_options *options,
			  struct session **result)
{
	static const struct source_ops no_ops = {};
	static const struct source no_source = { &no_ops };
	struct session *session;

	TRY(vector_reserve(&workspace->sessions, workspace->sessions.count + 1));
	TRY_ALLOC(session = calloc(1, sizeof(*session)));
	workspace->sessions.items[workspace->sessions.count++] = session;
	session->workspace = workspace;
	session->options = *options;
	session->source = (struct source *)&no_source;
	*result = session;
	TRY_ALLOC(session->chain_cache = dense_calloc(1, sizeof(*session->chain_cache)));
	TRY(runtimes_init(&session->runtimes, &session->machine, &session->notes));
	session->runtimes.may_read_cmdlines = options->chooses_stacks;

	struct chain_config config = { .runtimes = &session->runtimes,
				       .recording = &session->recording,
				       .notes = &session->notes,
				       .unwinder = options->unwinder,
				       .chooses_stacks = options->chooses_stacks };

	TRY(chain_builder_new(&config, &session->chains));
	return history_init(&session->history);
}

struct error *session_begin(struct session *session, const struct host *host,
			    struct binaries_config config)
{
	struct workspace *workspace = session->workspace;

	config.strings = &workspace->strings;
	config.workers = workspace->workers;
	config.host = *host;
	config.recording = &session->recording;
	TRY(binaries_new(&config, &session->binaries));
	machine_init(&session->machine, &workspace->strings, session->binaries,
		     config.live ? host : NULL);
	return NULL;
}

const char *session_name(const struct session *session)
{
	return session->source->ops->name ? session->source->ops->name(session) : "";
}

bool session_is_growing(const struct session *session)
{
	return session->source->ops->is_growing && session->source->ops->is_growing(session);
}

void session_apply_budget(struct session *session)
{
	if (session->source->ops->trim)
		session->source->ops->trim(session);
}

struct error *session_add_losses(struct session *session, uint64_t time,
				 const struct losses *losses)
{
	struct history *history = &session->history;

	if (!losses_samples(losses) && !losses->throttles && !losses->thinned)
		return NULL;
	/* A throttle of another event is the guard's, and has nothing to do with the kernel. */
	if (!losses->event || !losses->throttles)
		losses_add(&session->losses, losses);
	if (!history->has_origin)
		return NULL;
	return history_add_losses(history, time ? time : history->end, losses);
}

static struct error *add_task_record(struct session *session, const struct record *record)
{
	struct thread *exiting = record->type == PERF_RECORD_EXIT
					 ? machine_find_thread(&session->machine, record->tid)
					 : NULL;
	struct task_event task_event = { .comm = exiting ? exiting->newest : NULL,
					 .time = record->time,
					 .is_exit = exiting != NULL };

	if (exiting && record->pid == record->tid)
		TRY(session_set_rss(session, exiting, record->time, 0));
	TRY(machine_apply(&session->machine, record, &task_event.comm));
	TRY(runtimes_note_record(&session->runtimes, record));
	return task_event.comm ? history_add_task_event(&session->history, task_event) : NULL;
}

struct error *session_name_thread(struct session *session, struct thread *thread,
				  const struct record *record)
{
	struct task_event renaming = {};
	AUTO_BUFFER struct buffer name = {};

	TRY(runtimes_name_thread(thread, record, &name));
	if (!name.size)
		return NULL;
	TRY(thread_take_name(thread, name.data, record->time, &renaming.comm));
	if (!renaming.comm)
		return NULL;
	renaming.time = renaming.comm->start;
	return history_add_task_event(&session->history, renaming);
}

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

struct error *session_finish(struct session *session, uint64_t time)
{
	TRY(finish_saved_waits(session));
	TRY(finish_saved_allocations(session));
	TRY(session_sweep_rss(session));
	TRY(history_finish(&session->history, time));
	free(TAKE(session->chain_cache));
	return NULL;
}

/*
 * The kernel names whichever event writes to the ring next, and only ptop's own files know better.
 */
static uint32_t event_of_loss(const struct record *record)
{
	return record->layout && record->layout->max_stack == CHAINS_ARE_FINAL
		       ? record->layout->event
		       : 0;
}

struct error *session_add_record(void *context, const struct record *record)
{
	struct session *session = context;

	switch (record->type) {
	case PERF_RECORD_SAMPLE:
		return session_add_saved(session, record, true);
	case PERF_RECORD_LOST_SAMPLES:
		/* Without a time, it is perf's closing sum of the LOST records. */
		if (!record->time)
			return NULL;
		__attribute__((fallthrough));
	case PERF_RECORD_LOST:
		return session_add_losses(
			session, record->time,
			&(struct losses){ .lost = record->lost, .event = event_of_loss(record) });
	case PERF_RECORD_THROTTLE:
		return session_add_losses(
			session, record->time,
			&(struct losses){ .throttles = 1, .event = event_of_loss(record) });
	default:
		return add_task_record(session, record);
	}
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

size_t session_bytes(const struct session *session)
{
	return history_bytes(&session->history) + machine_bytes(&session->machine) +
	       binaries_bytes(session->binaries) + session->workspace->strings.bytes;
}

struct eviction {
	const struct session *session;
	size_t goal;
};

static bool is_above_goal(void *context)
{
	const struct eviction *eviction = context;

	return session_bytes(eviction->session) > eviction->goal;
}

void session_trim(struct session *session, size_t budget)
{
	struct history *history = &session->history;
	size_t used = session_bytes(session);

	if (used <= budget || !history->sealed_bytes)
		return;

	/* No eviction frees what running programs need, and they must not crowd out the samples. */
	size_t needed =
		machine_running_bytes(&session->machine) + binaries_mapped_bytes(session->binaries);
	size_t pinned = (size_t)((double)saturating_sub(used, needed) *
				 (double)history->pinned_bytes / (double)history->sealed_bytes);
	size_t allowed = MAX(budget, needed + budget / 2) + MIN(pinned, budget);
	/* Going a little further makes eviction rare, and each time short. */
	struct eviction eviction = { session, allowed - MIN(budget / 64, LARGEST_EVICTION) };

	if (used > allowed)
		history_evict(history, saturating_sub(history->sealed_until, ALWAYS_KEPT),
			      is_above_goal, &eviction);
}
