/* One source of records, with the machine that they describe and the history that they fill. */
#pragma once

#include "callchain/chain.h"
#include "history/history.h"
#include "session/source.h"

/* What sessions that are queried together share. One thread owns it and them. */
struct workspace {
	struct string_pool strings;
	struct workers *workers;
	VECTOR(struct session *) sessions;
};

struct session_options {
	enum unwinder_kind unwinder;
	bool chooses_stacks; /* --call-graph auto: frame pointers are believed only where they are
				kept */
	bool leaves_only;    /* Nothing will ask for callers, so samples need not have them. */
	bool begins_at_first_sample; /* even if the file tells of idle time before it */
	const char *chosen_event;    /* or NULL; if it is one core type's, those are not merged */
};

struct session {
	struct workspace *workspace;
	struct session_options options;
	struct recording recording;
	struct binaries *binaries;
	struct machine machine;
	struct history history;
	text_vector notes;	    /* sentences for the user */
	uint64_t samples;	    /* ever added */
	struct losses losses;	    /* ever */
	uint64_t stacks[CUT_KINDS]; /* ever, by how they end */

	uint64_t oom_kills; /* ever */

	uint32_t wait_event; /* live, once waits are sampled; else 0 */

	const struct session *axis; /* the first of those that it is lined up with, or NULL */

	struct map held_waits;	      /* See saved_waits.h. */
	struct map saved_allocations; /* These are open spans by their ids; see saved_spans.h. */
	uint64_t processes_swept;     /* See session_sweep_rss(). */
	struct chain_builder *chains;
	struct chain_cache *chain_cache; /* Without one, every chain is built in full. */
	struct runtimes runtimes;
	struct source *source; /* never NULL */
};

MUST_CHECK struct error *workspace_init(struct workspace *workspace);
/* Waits for the workers, and frees the sessions. */
void workspace_deinit(struct workspace *workspace);
/* Waits for the workers, and frees one session. The later ones move up. */
void workspace_remove(struct workspace *workspace, size_t index);
/* The same for a session that has been taken out of the workspace's list. */
void workspace_discard(struct workspace *workspace, struct session *session);
/* Changes whenever looking up the same frames again may give other names. */
uint64_t workspace_epoch(const struct workspace *workspace);
/* Waits until the names that have been asked for are there. */
MUST_CHECK struct error *workspace_settle(struct workspace *workspace);

/*
 * Adds a session whose source is the caller, until that sets another. It belongs to the workspace,
 * even if this fails.
 */
MUST_CHECK struct error *session_new(struct workspace *workspace,
				     const struct session_options *options,
				     struct session **session);
/* Readies it for records. @host must outlive it, and @config has only what tells of the source. */
MUST_CHECK struct error *session_begin(struct session *session, const struct host *host,
				       struct binaries_config config);

static inline bool session_is_live(const struct session *session)
{
	return session->source->ops->is_live;
}

/* Sums of so long a time have their own times to a 30th of it. */
static inline uint64_t step_of_sums(uint64_t length)
{
	enum { STEPS = 30 };

	return ROUND_UP(length, STEPS * SLICE_LENGTH) / STEPS;
}

/*
 * Gives 0 if each sample has its own time, which an archive keeps to 100 ms. Otherwise a sample may
 * stand for many, and this is the nanoseconds by which their times may be off.
 */
static inline uint64_t session_time_resolution(const struct session *session)
{
	const struct source_ops *ops = session->source->ops;

	return ops->time_resolution ? ops->time_resolution(session) : 0;
}

/*
 * A sum of samples stands at the start of a step, and a sum of waits at its longest one. So a
 * series over time has false peaks, unless it spreads each sum over a step and has no shorter steps
 * itself. Even then the sums of rare stacks add noise. This gives the longest step, or 0.
 */
static inline uint64_t session_time_step(const struct session *session)
{
	return step_of_sums(session_time_resolution(session));
}

/* Tells whether it holds sums, whose shares are exact, but not their times or their order. */
static inline bool session_is_summed(const struct session *session)
{
	return session_time_resolution(session);
}

/* The path of a file, or what is being sampled. */
const char *session_name(const struct session *session);
/* Whether more samples may come. */
bool session_is_growing(const struct session *session);
/* Evicts what the source's budget has no room for, as is due after unpinning. */
void session_apply_budget(struct session *session);

/* Gives a thread the name that its runtime has put into the items of its sample, if any. */
MUST_CHECK struct error *session_name_thread(struct session *session, struct thread *thread,
					     const struct record *record);

/* The context of a sample whose chain has been built. The caller adds any payload. */
static ALWAYS_INLINE struct context_key session_context_of(const struct session *session,
							   const struct record *record,
							   const struct thread *thread,
							   uint32_t event)
{
	uint64_t cgroup = record->sample.cgroup ?: thread->cgroup;

	return (struct context_key){
		.comm = thread_comm_at(thread, record->time),
		.cgroup = cgroup ? machine_find_cgroup(&session->machine, cgroup) : NULL,
		.maps = thread->process->sampled,
		.user = thread->process->user,
		.cmdline = thread->process->cmdline,
		.cgroup_id = cgroup,
		.event = event
	};
}

static inline struct wait_facts session_wait_facts(const struct session *session,
						   struct span_site site)
{
	return context_wait(&session->recording, context_at(&session->history, site.context));
}

/*
 * Fetches side by side what adding these samples will need, and keeps the hash of its chain in
 * each. It changes no result. @count is at most RECORD_BATCH.
 */
void session_prefetch(struct session *session, struct record *const *samples, size_t count);
/* The record_sink that every source feeds. */
MUST_CHECK struct error *session_add_record(void *session, const struct record *record);
/* The same for a batch of a file's records. */
MUST_CHECK struct error *session_add_records(struct session *session, struct record *records,
					     size_t count);
/* The same for a live sample that is no wait, and whose thread the caller has looked up. */
MUST_CHECK struct error *session_add_sample(struct session *session, const struct record *record,
					    struct thread *thread, struct chain_outcome *outcome);

/* Counts a sample's stack among those that are whole or broken. Adding a sample does so itself. */
void session_count_stack(struct session *session, const struct record *record,
			 struct process *process, enum stack_cut cut);

/* Adds a sample that ptop has saved. One that is not wanted only tells what later ones rely on. */
MUST_CHECK struct error *session_add_saved(struct session *session, const struct record *record,
					   bool is_wanted);
/* Seals everything that a file has given: nothing more will come, and it ended at @time. */
MUST_CHECK struct error *session_finish(struct session *session, uint64_t time);
/* With a @time of 0, they go to the end of the history. */
MUST_CHECK struct error *session_add_losses(struct session *session, uint64_t time,
					    const struct losses *losses);

/* The size of everything that the history's budget covers. */
size_t session_bytes(const struct session *session);
/* Evicts the oldest slices until that is within @budget. */
void session_trim(struct session *session, size_t budget);

static inline size_t session_counter_cells(const struct session *session)
{
	return session->recording.counters.count * session->recording.cpus_available;
}
