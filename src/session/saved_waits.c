#include "session/saved_waits.h"

#include "session/wait_site.h"

/* What has been read of a thread's wait that has not ended yet. */
struct held_wait {
	uint64_t end;	    /* of its last piece, even if that was left out */
	span_vector pieces; /* Their sites are held. */
};

/* From 6.16 on, perf puts all about a wait into the raw data. */
static bool unpack_raw(struct record *record)
{
	struct sample_record *sample = &record->sample;
	struct cursor raw = sample->raw, frames;

	record->pid = (int32_t)cursor_u32(&raw);
	record->tid = (int32_t)cursor_u32(&raw);
	sample->period = cursor_u64(&raw);

	uint64_t count = cursor_u64(&raw);

	frames = sample->chain = cursor_split(&raw, MIN(count, RECORD_MAX_SIZE) * sizeof(uint64_t));
	do
		sample->ip = cursor_u64(&frames);
	while (sample->ip >= PERF_CONTEXT_MAX);
	record->misc = PERF_RECORD_MISC_USER;
	sample->registers = (struct cursor){};
	return !raw.overrun;
}

struct wait_item read_saved_wait(const struct record *record, struct time_range *times)
{
	/* Each of perf's samples is a whole wait, and has the time of its end. */
	struct wait_item wait = { .facts.state = STATE_SLEEPING, .age = record->sample.period };
	struct cursor item;

	if (items_find(record->sample.items, ITEM_WAIT, &item)) {
		wait = wait_item_read(item);
		if (!wait.tells_end)
			wait.is_unfinished = record->cpu == NO_CPU;
	}
	times->from = saturating_sub(record->time, wait.age);
	times->to = saturating_add(times->from, wait.length ? wait.length : record->sample.period);
	return wait;
}

bool continues_held_wait(const struct session *session, const struct record *record, uint64_t from)
{
	const struct thread *thread = machine_find_thread(&session->machine, record->tid);
	const struct held_wait *held =
		thread ? map_get_pointer(&session->held_waits, thread->serial) : NULL;

	return held && held->pieces.count && held->end == from;
}

static void free_held(struct history *history, struct held_wait *held)
{
	spans_release(history, &held->pieces);
	free(held);
}

/*
 * Stores what is held of the thread's wait. Unless @facts is NULL, they replace those of each
 * piece.
 */
static struct error *store_held(struct session *session, const struct thread *thread,
				const struct wait_facts *facts)
{
	struct held_wait *held = map_get_pointer(&session->held_waits, thread->serial);

	vector_for_each(piece, &held->pieces) {
		if (facts)
			TRY(wait_site_set_facts(session, &piece->site, facts));
		TRY(history_add_span(&session->history, piece));
	}
	map_remove(&session->held_waits, thread->serial);
	free_held(&session->history, held);
	return NULL;
}

/* Finds the wait that a piece which begins at @from goes on with, or begins one. */
static struct error *find_held(struct session *session, const struct thread *thread, uint64_t from,
			       struct held_wait **result)
{
	AUTO_FREE struct held_wait *new = NULL;

	*result = map_get_pointer(&session->held_waits, thread->serial);
	if (*result && (*result)->end == from)
		return NULL;
	if (*result)
		TRY(store_held(session, thread, NULL));
	TRY_ALLOC(new = calloc(1, sizeof(*new)));
	TRY(map_set_pointer(&session->held_waits, thread->serial, new));
	*result = TAKE(new);
	return NULL;
}

/*
 * A later piece knows more, so it stands for the earlier ones too. But version 0.1.0 also let
 * another wait begin where one ended unseen, which only its stack can tell.
 */
static struct error *hold_piece(struct history *history, struct held_wait *held, struct span piece,
				bool tells_end)
{
	TRY(vector_reserve(&held->pieces, held->pieces.count + 1));

	const struct span *last = held->pieces.count ? vector_last(&held->pieces) : NULL;

	span_site_hold(history, piece.site);
	if (last && last->to == piece.from && !last->value && !piece.value &&
	    (tells_end || last->site.stack == piece.site.stack)) {
		piece.from = last->from;
		span_site_release(history, last->site);
		held->pieces.count--;
	}
	held->pieces.items[held->pieces.count++] = piece;
	return NULL;
}

/* perf adds up the waits that it had no room for, and gives them no time. */
static struct error *add_sum(struct session *session, const struct record *record,
			     struct thread *thread)
{
	struct history *history = &session->history;
	struct span span = { .from = MAX(saturating_sub(history->end, 1), history->origin),
			     .value = record->sample.period,
			     .cpu = UNKNOWN_CPU };

	span.to = span.from + (span.value != 0);
	TRY(wait_site_of(session, record, thread, record->layout->event,
			 &(struct wait_facts){ .state = STATE_SLEEPING }, &span.site));

	struct error *error = history_add_span(history, &span);

	span_site_release(history, span.site);
	if (error)
		return error;
	return text_vector_note(&session->notes,
				"perf has added up some waits without their times, so "
				"those stand at the end");
}

struct error *add_wait_piece(struct session *session, const struct thread *thread,
			     const struct span *piece, const struct wait_item *wait)
{
	struct held_wait *held;

	TRY(find_held(session, thread, piece->from, &held));
	/* Time on the run queue follows the wait that was ended by a waker, and is another one. */
	if (held->pieces.count && !wait->tells_end &&
	    (wait->facts.state == STATE_RUNNABLE) !=
		    (session_wait_facts(session, held->pieces.items->site).state ==
		     STATE_RUNNABLE)) {
		TRY(store_held(session, thread, NULL));
		TRY(find_held(session, thread, piece->from, &held));
	}
	held->end = piece->to;
	if (piece->site.context)
		TRY(hold_piece(&session->history, held, *piece, wait->tells_end));
	if (wait->is_unfinished)
		return NULL;
	return store_held(session, thread, *wait->facts.waker.name ? &wait->facts : NULL);
}

static struct error *add_piece(struct session *session, const struct record *record,
			       struct thread *thread, bool is_wanted)
{
	struct history *history = &session->history;
	struct time_range times;
	struct wait_item wait = read_saved_wait(record, &times);
	struct span piece = { .from = times.from,
			      .to = times.to,
			      .value = wait.length ? record->sample.period : 0,
			      .cpu = MIN(record->cpu, UNKNOWN_CPU),
			      .is_unfinished = wait.is_unfinished };
	struct slice *first;

	if (!history->has_origin)
		TRY(history_slice_for(history, times.from, &first));
	if (is_wanted)
		TRY(wait_site_of(session, record, thread, record->layout->event, &wait.facts,
				 &piece.site));

	struct error *error = add_wait_piece(session, thread, &piece, &wait);

	span_site_release(history, piece.site);
	return error;
}

struct error *add_saved_wait(struct session *session, const struct record *saved, bool is_wanted)
{
	struct record record = *saved;
	struct thread *thread;

	if (record.sample.raw.left > sizeof(uint32_t) && !unpack_raw(&record))
		return NULL;
	TRY(machine_get_thread(&session->machine, record.pid, record.tid, &thread));
	/* perf samples waits from its very start. */
	if (!record.sample.items.left)
		history_note_waits(&session->history, 0);
	return record.time ? add_piece(session, &record, thread, is_wanted)
			   : add_sum(session, &record, thread);
}

struct error *finish_saved_waits(struct session *session)
{
	map_for_each(slot, &session->held_waits) {
		const struct held_wait *held = map_slot_pointer(slot);

		vector_for_each(piece, &held->pieces)
			TRY(history_add_span(&session->history, piece));
	}
	drop_saved_waits(session);
	return NULL;
}

void drop_saved_waits(struct session *session)
{
	map_for_each(slot, &session->held_waits)
		free_held(&session->history, map_slot_pointer(slot));
	map_deinit(&session->held_waits);
}
