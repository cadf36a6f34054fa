#include "query/blame/tracks.h"

#include "query/query.h"

/* How a wait ends is looked for until so long after the range. */
#define LOOKAHEAD (2 * SECOND)
/* A thread that waits again in the same place after running for less than this has only retried. */
#define LONGEST_RETRY (5 * MILLISECOND)

static struct error *get_track(struct tracks *tracks, enum track_kind kind, uint64_t key,
			       struct track **track)
{
	uint32_t number;

	TRY(table_intern(&tracks->tables[kind], &key, &number));
	*track = table_at(&tracks->tables[kind], number);
	return NULL;
}

const struct track *track_of(const struct tracks *tracks, enum track_kind kind, uint64_t key)
{
	uint32_t number = table_find(&tracks->tables[kind], &key);

	return number == TABLE_ABSENT ? NULL : table_at(&tracks->tables[kind], number);
}

static struct error *get_thread(struct tracks *tracks, const struct comm *comm,
				struct track **track)
{
	TRY(get_track(tracks, TRACK_OF_THREAD, (uint32_t)comm->thread->tid, track));
	(*track)->is_of_several |= (*track)->comm && (*track)->comm->thread != comm->thread;
	(*track)->comm = comm;
	return NULL;
}

uint64_t lock_of_wait(const struct tracks *tracks, const struct span *wait)
{
	struct wait_facts facts = facts_of_wait(tracks, wait);
	uint64_t process = context_of_wait(tracks, wait)->comm->thread->process->serial;

	if (facts.kind == WAIT_GIL)
		return hash_mix(process, 0);
	if (!wait_is_for_lock(facts))
		return 0;
	if (facts.futex)
		return hash_mix(process, facts.futex);
	/* The locks of fcntl are on parts of a file, so its name does not tell which one it is. */
	if (!strcmp(facts.call, "flock") && *facts.resource)
		return hash_bytes(facts.resource, strlen(facts.resource));
	return 0;
}

static struct error *add_wait(void *context, const struct entry *entry)
{
	struct tracks *tracks = context;
	const struct context_key *key = context_of_wait(tracks, entry->span);
	struct tracked_wait wait = { .span = entry->span, .last_try = entry->span };
	struct track *track;

	if (key->event != tracks->wait_event)
		return NULL;
	TRY(get_thread(tracks, key->comm, &track));
	/* A wait comes in several parts if some of its time has been evicted. */
	if (track->waits.count && vector_last(&track->waits)->span == wait.span)
		return NULL;
	TRY(vector_push(&track->waits, wait));

	uint64_t lock = lock_of_wait(tracks, wait.span);

	if (!lock || facts_of_wait(tracks, wait.span).ending != ENDED_BY_THREAD)
		return NULL;
	TRY(get_track(tracks, TRACK_OF_LOCK, lock, &track));
	return vector_push(&track->waits, wait);
}

static struct error *add_sample(struct tracks *tracks, enum track_kind kind,
				struct tracked_sample place)
{
	const struct sample *sample =
		&tracks->selection.slices.items[place.slice]->samples.items[place.index];
	const struct context_key *context = context_at(&tracks->session->history, sample->context);
	const struct thread *thread = context->comm->thread;
	struct track *track;

	if (context->event != tracks->cpu_event || !thread->tid)
		return NULL;
	if (kind == TRACK_OF_THREAD)
		TRY(get_thread(tracks, context->comm, &track));
	else
		TRY(get_track(tracks, kind,
			      kind == TRACK_OF_CPU ? sample->cpu : (uint32_t)thread->process->pid,
			      &track));
	return vector_push(&track->samples, place);
}

struct error *tracks_add_samples(struct tracks *tracks, enum track_kind kind)
{
	const slice_vector *slices = &tracks->selection.slices;

	if (TAKE_OR(tracks->has_samples[kind], true))
		return NULL;
	for (uint32_t slice = 0; slice < slices->count; slice++)
		for (uint32_t index = 0; index < slices->items[slice]->samples.count; index++)
			TRY(add_sample(tracks, kind, (struct tracked_sample){ slice, index }));
	return NULL;
}

static int by_end(const void *a, const void *b)
{
	return COMPARE(((const struct tracked_wait *)a)->span->to,
		       ((const struct tracked_wait *)b)->span->to);
}

static void find_last_tries(const struct tracks *tracks, struct track *track)
{
	const struct tracked_wait *next = NULL;
	uint64_t queued = 0;

	for (size_t i = track->waits.count; i--;) {
		struct tracked_wait *wait = &track->waits.items[i];
		const struct span *span = wait->span;
		struct wait_facts facts = facts_of_wait(tracks, span);

		if (facts.state == STATE_RUNNABLE) {
			queued += span->to - span->from;
			continue;
		}
		if (next && next->span->site.stack == span->site.stack &&
		    next->span->from <= span->to + queued + LONGEST_RETRY && !span->value &&
		    (facts.ending == ENDED_BY_TIMER || facts.ending == ENDED_BY_SIGNAL) &&
		    facts.kind != WAIT_SLEEP &&
		    facts.kind == facts_of_wait(tracks, next->span).kind)
			wait->last_try = next->last_try;
		next = wait;
		queued = 0;
	}
}

struct error *tracks_init(struct tracks *tracks, struct session *session, uint32_t wait_event,
			  struct time_range range)
{
	struct track *track;

	*tracks = (struct tracks){ .session = session,
				   .wait_event = wait_event,
				   .cpu_event = cpu_event_of(session) };
	for (enum track_kind kind = 0; kind < TRACK_KINDS; kind++)
		tracks->tables[kind] = TABLE_OF(struct track, uint64_t);
	range.to = saturating_add(range.to, LOOKAHEAD);
	TRY(selection_init(&tracks->selection, &session->history, range, SELECT_WAITS));
	/* A thread can be the target's although it was too brief for any sample. */
	vector_for_each(slice, &tracks->selection.slices)
		vector_for_each(task_event, &(*slice)->task_events)
			TRY(get_thread(tracks, task_event->comm, &track));
	TRY(selection_visit_all_spans(&tracks->selection, add_wait, tracks));
	for (enum track_kind kind = 0; kind < TRACK_KINDS; kind++) {
		for (uint32_t i = 0; i < tracks->tables[kind].count; i++) {
			track = table_at(&tracks->tables[kind], i);
			vector_sort(&track->waits, by_end);
			if (kind == TRACK_OF_THREAD)
				find_last_tries(tracks, track);
		}
	}
	return NULL;
}

void tracks_deinit(struct tracks *tracks)
{
	for (struct table *table = tracks->tables; table < tracks->tables + TRACK_KINDS; table++) {
		for (uint32_t i = 0; i < table->count; i++) {
			struct track *track = table_at(table, i);

			vector_free(&track->waits);
			vector_free(&track->samples);
		}
		table_deinit(table);
	}
	selection_deinit(&tracks->selection);
}
