#include "session/saved_waits.h"

#include "record/wait_item.h"
#include "session/wait_site.h"

struct held_piece {
	struct span span;    /* Its site is held. */
	uint64_t slice_time; /* It is 0 if the piece goes into the slice of its end. */
};

/* What has been read of a thread's wait that has not ended yet. */
struct held_wait {
	uint64_t end; /* of its last piece, even if that was left out */
	VECTOR(struct held_piece) pieces;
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

static struct wait_item read_wait(const struct record *record, struct time_range *times)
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

struct time_range saved_wait_times(const struct record *record)
{
	struct time_range times;

	read_wait(record, &times);
	return times;
}

static void free_held(struct history *history, struct held_wait *held)
{
	vector_for_each(piece, &held->pieces)
		span_site_release(history, piece->span.site);
	vector_free(&held->pieces);
	free(held);
}

static struct error *store_piece(struct history *history, const struct held_piece *piece)
{
	if (piece->slice_time)
		return history_add_span_at(history, &piece->span, piece->slice_time);
	return history_add_span(history, &piece->span);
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
			TRY(wait_site_set_facts(session, &piece->span.site, facts));
		TRY(store_piece(&session->history, piece));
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
 * Takes over the piece's site. A later piece knows more, so it stands for the earlier ones too. But
 * version 0.1.0 also let another wait begin where one ended unseen, which only its stack can tell.
 */
static void hold_piece(struct history *history, struct held_wait *held, struct held_piece piece,
		       bool tells_end)
{
	const struct span *last = held->pieces.count ? &vector_last(&held->pieces)->span : NULL;

	if (last && last->to == piece.span.from && !last->value && !piece.span.value &&
	    (tells_end || last->site.stack == piece.span.site.stack)) {
		piece.span.from = last->from;
		span_site_release(history, last->site);
		held->pieces.count--;
	}
	held->pieces.items[held->pieces.count++] = piece;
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

static struct error *add_piece(struct session *session, const struct record *record,
			       struct thread *thread, const struct thinned *thinned)
{
	struct history *history = &session->history;
	uint64_t weight = thinned->weight;
	struct time_range times;
	struct wait_item wait = read_wait(record, &times);
	struct held_piece piece = {
		.span = { .from = times.from,
			  .to = times.to,
			  .value = wait.length || weight > 1 ? record->sample.period * weight : 0,
			  .cpu = MIN(record->cpu, UNKNOWN_CPU),
			  .is_unfinished = wait.is_unfinished },
		.slice_time = weight > 1 ? thinned->time : 0,
	};
	struct held_wait *held;
	struct slice *first;

	if (!history->has_origin)
		TRY(history_slice_for(history, times.from, &first));
	TRY(find_held(session, thread, times.from, &held));
	/* Time on the run queue follows the wait that was ended by a waker, and is another one. */
	if (held->pieces.count && !wait.tells_end &&
	    (wait.facts.state == STATE_RUNNABLE) !=
		    (session_wait_facts(session, held->pieces.items->span.site).state ==
		     STATE_RUNNABLE)) {
		TRY(store_held(session, thread, NULL));
		TRY(find_held(session, thread, times.from, &held));
	}
	held->end = times.to;
	if (weight) {
		TRY(vector_reserve(&held->pieces, held->pieces.count + 1));
		TRY(wait_site_of(session, record, thread, record->layout->event, &wait.facts,
				 &piece.span.site));
		hold_piece(history, held, piece, wait.tells_end);
	}
	if (wait.is_unfinished)
		return NULL;
	return store_held(session, thread, *wait.facts.waker.name ? &wait.facts : NULL);
}

struct error *add_saved_wait(struct session *session, const struct record *saved,
			     const struct thinned *thinned)
{
	struct record record = *saved;
	struct thread *thread;

	if (record.sample.raw.left > sizeof(uint32_t) && !unpack_raw(&record))
		return NULL;
	TRY(machine_get_thread(&session->machine, record.pid, record.tid, &thread));
	/* perf samples waits from its very start. */
	if (!record.sample.items.left)
		history_note_waits(&session->history, 0);
	return record.time ? add_piece(session, &record, thread, thinned)
			   : add_sum(session, &record, thread);
}

struct error *finish_saved_waits(struct session *session)
{
	map_for_each(slot, &session->held_waits) {
		const struct held_wait *held = map_slot_pointer(slot);

		vector_for_each(piece, &held->pieces)
			TRY(store_piece(&session->history, piece));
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
