#include "query/wakers.h"

#include "base/table.h"

struct search {
	struct late_wakers *wakers;
	struct session *session;
	struct time_range range;
	struct table unended; /* of struct early_part, the latest of each thread */
};

static struct error *keep(struct search *search, struct early_part part, uint32_t context)
{
	part.context = context;
	TRY(vector_push(&search->wakers->parts, part));
	context_hold(&search->session->history, context);
	return NULL;
}

static struct error *follow_piece(struct search *search, const struct sample *piece, uint64_t time)
{
	const struct context_key *context = context_at(&search->session->history, piece->context);
	struct wait_facts facts = context_wait(&search->session->recording, context);
	uint64_t thread = (uintptr_t)context->comm->thread;
	uint32_t number;

	if (facts.state == STATE_RUNNING || facts.state == STATE_RUNNABLE)
		return NULL;
	TRY(table_intern(&search->unended, &thread, &number));

	struct early_part *part = table_at(&search->unended, number);
	bool goes_on = time && part->times.to == time;

	if (*facts.waker && goes_on && part->times.from < search->range.to)
		TRY(keep(search, *part, piece->context));
	if (*facts.waker || piece->cpu != UNKNOWN_CPU)
		part->times = (struct time_range){};
	else
		part->times = (struct time_range){ goes_on ? part->times.from : time,
						   time + sample_period(piece, context) };
	return NULL;
}

/* @slice may be a bench of the one that begins at @start. */
static struct error *follow_slice(struct search *search, const struct slice *slice, uint64_t start)
{
	vector_for_each(piece, &slice->samples)
		TRY(follow_piece(search, piece, start + piece->offset));
	return NULL;
}

static struct error *follow_all(struct search *search)
{
	const struct history *history = &search->session->history;
	slice_vector slices =
		history_slices_in(history, (struct time_range){ search->range.from, UINT64_MAX });

	vector_for_each(slice, &slices) {
		uint64_t start = (*slice)->start - history->origin;

		vector_for_each(bench, &(*slice)->benches)
			TRY(follow_slice(search, *bench, start));
		TRY(follow_slice(search, *slice, start));
	}
	return NULL;
}

static int by_thread_and_time(const void *left, const void *right)
{
	const struct early_part *a = left, *b = right;

	return COMPARE(a->thread, b->thread) ?: COMPARE(a->times.from, b->times.from);
}

struct error *late_wakers_find(struct late_wakers *wakers, struct session *session,
			       struct time_range range)
{
	struct search search = { wakers, session, range, TABLE_OF(struct early_part, uint64_t) };

	late_wakers_clear(wakers, &session->history);

	struct error *error = follow_all(&search);

	table_deinit(&search.unended);
	vector_sort(&wakers->parts, by_thread_and_time);
	return error;
}

void late_wakers_clear(struct late_wakers *wakers, struct history *history)
{
	vector_for_each(part, &wakers->parts)
		context_release(history, part->context);
	vector_free(&wakers->parts);
}

const struct sample *late_wakers_apply(struct late_wakers *wakers, const struct history *history,
				       const struct sample *sample, uint64_t time)
{
	const struct context_key *context = context_at(history, sample->context);
	const struct early_part *parts = wakers->parts.items;
	uint64_t thread = (uintptr_t)context->comm->thread;
	size_t at = PARTITION_POINT(i, wakers->parts.count,
				    parts[i].thread < thread || (parts[i].thread == thread &&
								 parts[i].times.to <= time));

	if (at == wakers->parts.count || parts[at].thread != thread ||
	    time < parts[at].times.from ||
	    context->event != context_at(history, parts[at].context)->event)
		return sample;
	wakers->piece = *sample;
	wakers->piece.context = parts[at].context;
	return &wakers->piece;
}
