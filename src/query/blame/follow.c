#include "base/text.h"
#include "query/blame/walk.h"

/* A wait for a lock that has timed out is explained by a waking at most so long after it. */
#define LATEST_WAKING (10 * MILLISECOND)
#define LONGEST_DEADLOCK 256

static struct error *stop_at_wait(struct walk *walk, const struct claim *claim, enum note note)
{
	return charge_site(&walk->causes, claim->charge, claim->wait->span->site, note);
}

/* Gives a claim that has come through the wait of @claim, and is still to be put on a track. */
static struct error *pass_through(struct walk *walk, const struct claim *claim, struct claim *next)
{
	*next = (struct claim){ .charge = claim->charge,
				.via = claim->wait->span,
				.deadline = MIN(claim->wait->last_try->to, claim->deadline),
				.is_by_chance = claim->is_by_chance };
	return chain_add_wait(&walk->causes, &next->charge.chain, next->via);
}

static bool has_target(const struct walk *walk)
{
	const struct recording *recording = &walk->tracks.session->recording;

	return recording->counts_tasks || recording->is_of_cgroup;
}

static const struct track *track_of_thread(const struct walk *walk, int32_t tid)
{
	return track_of(&walk->tracks, TRACK_OF_THREAD, (uint32_t)tid);
}

/* Gives STILL_RUNNING also if another thread has had the same id since. */
static uint64_t exit_of(const struct track *track)
{
	return track->is_of_several ? STILL_RUNNING : track->comm->thread->exited;
}

/* @next has passed through a wait, and @thread is responsible for that. */
static struct error *claim_thread(struct walk *walk, struct claim next,
				  const struct other_thread *thread)
{
	const struct track *track = track_of_thread(walk, thread->tid ? thread->tid : thread->pid);
	int32_t waiter = context_of_wait(&walk->tracks, next.via)->comm->thread->process->pid;
	enum note note =
		has_target(walk) && thread->pid != waiter ? NOTE_OUTSIDE : NOTE_NOT_SAMPLED;

	if (!thread->tid && !thread->pid)
		return charge_thread(&walk->causes, next.charge, NULL, thread,
				     NOTE_OTHER_NAMESPACE);
	if (!track)
		return charge_thread(&walk->causes, next.charge, NULL, thread, note);
	if (!thread->tid)
		return charge_thread(&walk->causes, next.charge, track->comm, thread,
				     NOTE_WHICH_THREAD);

	struct time_range times = next.charge.times;
	uint64_t exited = exit_of(track);

	if (exited < times.to)
		TRY(charge_thread(&walk->causes,
				  claim_part(&next, (struct time_range){ exited, times.to }).charge,
				  track->comm, thread, NOTE_EXITED));
	if (exited <= times.from)
		return NULL;
	next = claim_part(&next, (struct time_range){ times.from, exited });
	next.track.kind = TRACK_OF_THREAD;
	next.track.key = track->key;
	next.track.rest = NOTE_NOT_SAMPLED;
	return vector_push(&walk->on_tracks, next);
}

static struct error *pass_to_thread(struct walk *walk, const struct claim *claim,
				    const struct other_thread *thread)
{
	struct claim next;

	TRY(pass_through(walk, claim, &next));
	return claim_thread(walk, next, thread);
}

static struct error *follow_queueing(struct walk *walk, const struct claim *claim,
				     const struct wait_facts *facts)
{
	const struct span *wait = claim->wait->span;
	bool has_holder = *facts->holder.name;
	struct claim next;

	if (!strcmp(facts->resource, QUOTA_RESOURCE))
		return stop_at_wait(walk, claim, NOTE_QUOTA);
	if (!strcmp(facts->resource, STEAL_RESOURCE))
		return stop_at_wait(walk, claim, NOTE_STEAL);
	if (!facts->queue_cpu && !strcmp(facts->holder.name, IDLE_HOLDER))
		return stop_at_wait(walk, claim, NOTE_IDLE_CPU);
	if (has_holder && !track_of_thread(walk, facts->holder.tid))
		return pass_to_thread(walk, claim, &facts->holder);
	TRY(pass_through(walk, claim, &next));
	next.track.kind = TRACK_OF_CPU;
	next.track.key = facts->queue_cpu ? facts->queue_cpu - 1 : wait->cpu;
	/* Without BPF, it is only roughly known when the thread was queued and when it ran. */
	if (!has_holder) {
		next.track.except_tid = context_of_wait(&walk->tracks, wait)->comm->thread->tid;
		next.track.rest = NOTE_OTHERS_RAN;
	}
	return vector_push(&walk->on_tracks, next);
}

/* Gives the wait that the holder of @wait's lock is in at @time, or NULL. */
static const struct span *wait_of_holder(const struct walk *walk, const struct span *wait,
					 uint64_t time)
{
	struct wait_facts facts = facts_of_wait(&walk->tracks, wait);
	const struct track *track = facts.state == STATE_RUNNABLE || !facts.holder.tid
					    ? NULL
					    : track_of_thread(walk, facts.holder.tid);
	size_t at = track ? track_waits_until(track, time) : 0;

	if (!track || at == track->waits.count || track->waits.items[at].span->from > time)
		return NULL;
	return track->waits.items[at].span;
}

/* Gives the time from which @wait is a part of a cycle that holds at @time, or else UINT64_MAX. */
static uint64_t start_of_deadlock(const struct walk *walk, const struct span *wait, uint64_t time)
{
	const struct span *at = wait;
	uint64_t start = wait->from;

	for (int step = 0; step < LONGEST_DEADLOCK; step++) {
		at = wait_of_holder(walk, at, time);
		if (!at)
			break;
		if (at == wait)
			return start;
		start = MAX(start, at->from);
	}
	return UINT64_MAX;
}

static struct error *charge_deadlock(struct walk *walk, struct claim claim)
{
	const struct span *wait = claim.wait->span, *at = wait;

	do {
		TRY(chain_add_thread(&walk->causes, &claim.charge.chain, at));
		at = wait_of_holder(walk, at, claim.charge.times.to - 1);
	} while (at != wait);
	return stop_at_wait(walk, &claim, NOTE_DEADLOCK);
}

static struct error *follow_holder(struct walk *walk, const struct claim *claim,
				   const struct other_thread *holder)
{
	struct time_range times = claim->charge.times;
	uint64_t start = start_of_deadlock(walk, claim->wait->span, times.to - 1);

	if (start < times.to)
		TRY(charge_deadlock(walk,
				    claim_part(claim, (struct time_range){ start, times.to })));
	if (start <= times.from)
		return NULL;

	struct claim before = claim_part(claim, (struct time_range){ times.from, start });

	return pass_to_thread(walk, &before, holder);
}

/* Only the thread that has Python's global lock runs Python. */
static struct error *follow_gil(struct walk *walk, const struct claim *claim)
{
	struct claim next;

	TRY(pass_through(walk, claim, &next));
	next.track.kind = TRACK_OF_PROCESS;
	next.track.key =
		(uint32_t)context_of_wait(&walk->tracks, next.via)->comm->thread->process->pid;
	next.track.rest = NOTE_NO_HOLDER;
	return vector_push(&walk->on_tracks, next);
}

/* For a wait that leads to no other thread, gives NO_NOTE if it is the cause itself. */
static enum note note_for(const struct claim *claim, const struct span *wait,
			  const struct wait_facts *facts)
{
	bool is_for_thread = facts->kind == WAIT_LOCK || facts->kind == WAIT_CHILD;

	if (facts->kind == WAIT_SLEEP || facts->kind == WAIT_DISK || facts->kind == WAIT_FAULT ||
	    facts->kind == WAIT_IDLE)
		return NO_NOTE;
	if (wait_is_for_lock(*facts) && facts->ending)
		return NOTE_NO_HOLDER;
	/* No device is between the ends of such a socket, but a timer of TCP's may be. */
	if (facts->ending == ENDED_BY_INTERRUPT &&
	    (starts_with(facts->resource, "tcp 127.") || starts_with(facts->resource, "tcp [::1]")))
		return NOTE_NO_WAKER;
	if (facts->ending != ENDING_UNKNOWN && facts->ending != ENDED_BY_SIGNAL)
		return NO_NOTE;
	/* That the responsible thread is waiting for a peer is an answer, whoever that may be. */
	if (claim->via && !is_for_thread)
		return NO_NOTE;
	if (facts->ending == ENDED_BY_SIGNAL)
		return NOTE_SIGNAL;
	return wait->is_unfinished ? NOTE_NOT_ENDED : NOTE_NO_WAKER;
}

/* Follows a wait by what is known of itself, with no regard to others on the same lock. */
static struct error *follow_ending(struct walk *walk, const struct claim *claim)
{
	const struct tracked_wait *wait = claim->wait;
	const struct span *last =
		wait->last_try->to <= claim->deadline ? wait->last_try : wait->span;
	struct wait_facts own = facts_of_wait(&walk->tracks, wait->span);
	struct wait_facts facts = facts_of_wait(&walk->tracks, last);
	int32_t tid = context_of_wait(&walk->tracks, last)->comm->thread->tid;

	if (*own.holder.name)
		return follow_holder(walk, claim, &own.holder);
	if (facts.ending == ENDED_BY_THREAD && facts.waker.tid != tid)
		return pass_to_thread(walk, claim, &facts.waker);
	if (*facts.holder.name)
		return pass_to_thread(walk, claim, &facts.holder);
	if (facts.kind == WAIT_GIL)
		return follow_gil(walk, claim);
	return stop_at_wait(walk, claim, note_for(claim, last, &facts));
}

/*
 * Whoever next wakes any waiter of a lock has held it until then. That passes over the queue, and
 * is right also if a newcomer has jumped it.
 */
static struct error *follow_locking(struct walk *walk, const struct claim *claim,
				    const struct track *lock)
{
	const struct span *wait = claim->wait->span;
	struct time_range times = claim->charge.times;
	size_t count = track_waits_until(lock, saturating_add(wait->to, LATEST_WAKING));
	const struct span *last = count ? lock->waits.items[count - 1].span : NULL;
	struct claim part, next;

	if (!last || last->to <= wait->from)
		return follow_ending(walk, claim);
	if (last->to > times.from) {
		part = claim_part(claim, (struct time_range){ times.from, last->to });
		TRY(pass_through(walk, &part, &next));
		next.track.kind = TRACK_OF_LOCK;
		next.track.key = lock->key;
		TRY(vector_push(&walk->on_locks, next));
	}
	if (last->to >= times.to)
		return NULL;
	part = claim_part(claim, (struct time_range){ last->to, times.to });
	if (facts_of_wait(&walk->tracks, wait).kind == WAIT_GIL)
		return follow_gil(walk, &part);

	/* The lock has changed hands since its holder was looked up. */
	const struct thread *woken = context_of_wait(&walk->tracks, last)->comm->thread;

	return pass_to_thread(
		walk, &part,
		&(struct other_thread){ .pid = woken->process->pid, .tid = woken->tid });
}

struct error *follow_wait(struct walk *walk, const struct claim *claim)
{
	const struct tracks *tracks = &walk->tracks;
	struct wait_facts facts = facts_of_wait(tracks, claim->wait->span);
	uint64_t key = lock_of_wait(tracks, claim->wait->span);
	const struct track *lock = key ? track_of(tracks, TRACK_OF_LOCK, key) : NULL;

	if (facts.state == STATE_RUNNABLE)
		return follow_queueing(walk, claim, &facts);
	/* If the lock has led to one of its own waiters, a waking is missing. */
	if (!lock || (claim->via && lock_of_wait(tracks, claim->via) == key))
		return follow_ending(walk, claim);
	return follow_locking(walk, claim, lock);
}

struct error *follow_lock(void *context, const claim_vector *claims)
{
	struct walk *walk = context;
	const struct track *lock = track_of(&walk->tracks, TRACK_OF_LOCK, claims->items->track.key);

	vector_for_each(claim, claims) {
		struct time_range rest = claim->charge.times;

		while (rest.from < rest.to) {
			const struct span *woken =
				lock->waits.items[track_waits_until(lock, rest.from)].span;
			struct wait_facts facts = facts_of_wait(&walk->tracks, woken);
			struct claim part =
				claim_part(claim, (struct time_range){ rest.from, woken->to });

			part.deadline = woken->to;
			TRY(claim_thread(walk, part, &facts.waker));
			rest.from = woken->to;
		}
	}
	return NULL;
}
