#include "session/session.h"

#include "base/huge.h"
#include "base/units.h"
#include "callchain/chain.h"
#include "callchain/chain_cache.h"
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
