#include "session/duplicates.h"

#include "base/cpu_set.h"
#include "base/table.h"
#include "base/units.h"
#include "history/selection.h"
#include "record/wall_clock.h"
#include "session/axis.h"

static uint64_t hash_of_event(const struct session *session, const struct context_key *context)
{
	const char *name = session->recording.events.items[context->event].name;

	return hash_bytes(name, strlen(name));
}

/* The other session accounts for this time, with its CPU use and its losses. */
static struct error *drop_reading(struct history *history, struct slice *slice)
{
	struct time_range gap = { slice->start, slice->start + SLICE_LENGTH };

	free(TAKE(slice->reading));
	if (history->gaps.count && vector_last(&history->gaps)->to == gap.from) {
		vector_last(&history->gaps)->to = gap.to;
		return NULL;
	}
	return vector_push(&history->gaps, gap);
}

static struct error *tell(struct session *session, const struct session *kept, uint64_t duplicates)
{
	if (!duplicates)
		return NULL;
	return text_vector_note(&session->notes, "%s samples of %s are in %s too, and count once",
				format_count(duplicates).text, session_name(session),
				session_name(kept));
}

/* No two samples of one boot agree in all of this. */
struct sample_identity {
	uint64_t time, event; /* the latter is a hash of its name */
	int32_t tid;
	uint32_t cpu;
};

static struct sample_identity identify(const struct session *session, const struct slice *slice,
				       const struct sample *sample)
{
	const struct context_key *context = context_at(&session->history, sample->context);

	return (struct sample_identity){ slice->start + sample->offset,
					 hash_of_event(session, context),
					 context->comm->thread->tid, sample->cpu };
}

static struct error *add_identities(struct table *known, const struct session *session,
				    const struct slice *slice)
{
	uint32_t number;

	vector_for_each(sample, &slice->samples) {
		struct sample_identity identity = identify(session, slice, sample);

		TRY(table_intern(known, &identity, &number));
	}
	return NULL;
}

/* One slice of a session, against what the other has of the same time. */
struct comparison {
	const struct session *session;
	const struct slice *slice;
	struct table known; /* struct sample_identity */
	uint64_t duplicates;
};

static void comparison_deinit(struct comparison *comparison)
{
	table_deinit(&comparison->known);
}

static bool is_known(void *context, const struct sample *sample)
{
	struct comparison *comparison = context;
	struct sample_identity identity = identify(comparison->session, comparison->slice, sample);
	bool is_duplicate = table_find(&comparison->known, &identity) != TABLE_ABSENT;

	comparison->duplicates += is_duplicate;
	return is_duplicate;
}

static struct error *drop_from_slice(struct session *session, struct slice *slice,
				     const struct session *kept, uint64_t *duplicates)
{
	AUTO(comparison_deinit)
	struct comparison comparison = {
		session, slice, .known = TABLE_OF(struct sample_identity, struct sample_identity)
	};
	struct time_range range = { history_offset_of(&kept->history, slice->start),
				    history_offset_of(&kept->history,
						      slice->start + SLICE_LENGTH) };
	slice_vector rivals = history_slices_in(&kept->history, range);

	vector_for_each(rival, &rivals) {
		const struct reading *reading = (*rival)->reading;

		TRY(add_identities(&comparison.known, kept, *rival));
		if (reading && slice->reading &&
		    reading->interval.to == slice->reading->interval.to)
			TRY(drop_reading(&session->history, slice));
	}
	if (comparison.known.count)
		history_drop_duplicates(&session->history, slice, is_known, &comparison);
	if (comparison.duplicates)
		slice->losses.count = 0;
	*duplicates += comparison.duplicates;
	return NULL;
}

/* What one session has watched during the time of another, to judge by its samples. */
struct watched {
	struct session *kept, *other;
	struct map threads; /* by thread_key() */
	struct cpu_set cpus;
	bool has_every_task, has_every_cpu;
	uint64_t duplicates;
};

static void watched_deinit(struct watched *watched)
{
	map_deinit(&watched->threads);
}

static uint64_t thread_key(const struct watched *watched, const struct session *session,
			   uint32_t context_id)
{
	const struct context_key *context = context_at(&session->history, context_id);

	return hash_mix(hash_of_event(session, context),
			watched->has_every_task ? 0 : (uint32_t)context->comm->thread->tid);
}

static struct error *note_watched(void *context, const struct entry *entry)
{
	struct watched *watched = context;

	if (entry->cpu != UNKNOWN_CPU)
		cpu_set_add(&watched->cpus, entry->cpu);
	return map_set(&watched->threads, thread_key(watched, watched->kept, entry->site.context),
		       true);
}

static struct error *find_watched(struct watched *watched, struct time_range range)
{
	const struct recording *recording = &watched->kept->recording;
	AUTO(selection_deinit) struct selection selection;

	TRY(selection_init(&selection, &watched->kept->history, range,
			   SELECT_ALL_SPANS & ~SELECT_RSS));
	/* A file of perf's does not tell what was watched. */
	watched->has_every_task =
		recording->cpus_watched && !recording->counts_tasks && !recording->is_of_cgroup;
	watched->has_every_cpu = recording->cpus_watched >= recording->cpus_online ||
				 (!recording->cpus_watched && session_is_summed(watched->kept));
	for (size_t step = 0; step < selection_steps(&selection); step++)
		TRY(selection_visit(&selection, step, note_watched, watched));
	return NULL;
}

static bool is_watched(void *context, const struct sample *sample)
{
	struct watched *watched = context;
	bool is_duplicate =
		map_get(&watched->threads, thread_key(watched, watched->other, sample->context)) &&
		(watched->has_every_cpu || sample->cpu == UNKNOWN_CPU ||
		 cpu_set_has(&watched->cpus, sample->cpu));

	watched->duplicates += is_duplicate;
	return is_duplicate;
}

static bool is_watched_span(void *context, uint32_t id)
{
	const struct watched *watched = context;

	return map_get(&watched->threads, thread_key(watched, watched->other, id));
}

/* Moves @times from the clock of one session's records to that of another's. */
static struct time_range convert(const struct session *from, struct time_range times,
				 const struct session *to)
{
	struct time_range range =
		session_range_of_wall(to, recording_wall_range(&from->recording, times));

	return (struct time_range){ history_time_at(&to->history, range.from),
				    history_time_at(&to->history, range.to) };
}

/*
 * Takes from the other session's spans of @kind the times from @since on for which the kept one has
 * such spans of their threads.
 */
static struct error *cut_spans(struct watched *watched, enum span_kind kind, uint64_t since,
			       bool is_same_clock)
{
	const struct history *history = &watched->kept->history;
	struct time_range all = history_range(history), part;
	struct time_range rest = { MAX(history_time_at(history, all.from), since),
				   history_time_at(history, all.to) };
	AUTO_VECTOR range_vector holes = {};
	AUTO_VECTOR range_vector times = {};

	vector_for_each(gap, &history->gaps)
		TRY(vector_push(&holes, *gap));
	for (size_t i = 0; kind == SPAN_WAIT && i < history->without_waits.count; i++)
		TRY(vector_push(&holes, history->without_waits.items[i]));
	vector_sort(&holes, compare_range_starts);
	while (take_part_outside(&rest, &holes, &part)) {
		if (!is_same_clock)
			part = convert(watched->kept, part, watched->other);
		if (time_range_length(part))
			TRY(vector_push(&times, part));
	}
	vector_sort(&times, compare_range_starts);
	return history_cut_spans(&watched->other->history, kind, &times, is_watched_span, watched,
				 &watched->duplicates);
}

static bool has_spans(const struct session *session, unsigned flags)
{
	vector_for_each(event, &session->recording.events)
		if (selection_flag_of(event) & flags)
			return true;
	return false;
}

static uint64_t end_of(const struct session *session)
{
	return history_range(&session->history).to;
}

/*
 * Only the session that lasts longer knows which allocations were freed in the end. So it keeps
 * those of the time that both have, and the other's older ones lapse when that ends.
 */
static struct error *cut_allocations(struct watched *watched, enum span_kind kind,
				     bool is_same_clock)
{
	bool kept_lasts = end_of(watched->kept) >= end_of(watched->other);
	AUTO(watched_deinit)
	struct watched reversed = { .kept = watched->other, .other = watched->kept };
	struct watched *by_longer = kept_lasts ? watched : &reversed;
	struct history *shorter = &by_longer->other->history;

	if (!kept_lasts)
		TRY(find_watched(&reversed, session_is_summed(reversed.kept)
						    ? ALL_TIME
						    : history_range(shorter)));
	TRY(cut_spans(by_longer, kind, 0, is_same_clock));
	watched->duplicates += reversed.duplicates;
	if (end_of(by_longer->kept) > end_of(by_longer->other))
		history_lapse_allocations(shorter,
					  history_time_at(shorter, end_of(by_longer->other)),
					  is_watched_span, by_longer);
	return NULL;
}

static struct error *cut_all_spans(struct watched *watched, bool is_same_clock)
{
	const struct history *kept = &watched->kept->history;

	if (kept->has_waits && watched->other->history.has_waits)
		TRY(cut_spans(watched, SPAN_WAIT, kept->waits_since, is_same_clock));
	for (enum span_kind kind = SPAN_PAGES; kind < SPAN_KINDS; kind++)
		if (has_spans(watched->kept, 1u << kind) && has_spans(watched->other, 1u << kind))
			TRY(kind == SPAN_CALL ? cut_spans(watched, kind, 0, is_same_clock)
					      : cut_allocations(watched, kind, is_same_clock));
	return NULL;
}

struct error *drop_identical_samples(struct session *session, struct session *kept)
{
	AUTO(watched_deinit) struct watched watched = { .kept = kept, .other = session };
	slice_vector slices = history_slices_in(&session->history, ALL_TIME);

	vector_for_each(slice, &slices)
		TRY(drop_from_slice(session, *slice, kept, &watched.duplicates));
	/* Each file may have cut a wait at other times, so waits cannot be told apart by those. */
	if (has_spans(kept, SELECT_ALL_SPANS))
		TRY(find_watched(&watched, history_range(&session->history)));
	TRY(cut_all_spans(&watched, true));
	return tell(session, kept, watched.duplicates);
}

/* An archive has moved each slice by up to half its length, so the middles find each other. */
static bool covers(const struct session *kept, const struct session *session,
		   const struct slice *slice)
{
	const struct history *history = &kept->history;
	uint64_t middle = recording_wall_time(&session->recording, slice->start) + SLICE_LENGTH / 2;
	uint64_t origin = history_time_at(history, 0);
	struct time_range found =
		recording_range_of_wall(&kept->recording, (struct time_range){ middle, middle + 1 },
					(struct time_range){ origin, history->sealed_until });
	uint64_t start =
		history_offset_of(history, found.from - (found.from - origin) % SLICE_LENGTH);

	return time_range_length(found) &&
	       history_coverage(history, (struct time_range){ start, start + SLICE_LENGTH });
}

struct error *drop_covered_samples(struct session *session, struct session *kept)
{
	AUTO(watched_deinit) struct watched watched = { .kept = kept, .other = session };
	slice_vector slices = history_slices_in(&session->history, ALL_TIME);

	TRY(find_watched(&watched,
			 session_is_summed(kept)
				 ? ALL_TIME
				 : session_range_of_wall(kept, session_wall_range(session))));
	TRY(cut_all_spans(&watched, false));
	vector_for_each(slice, &slices) {
		if (!watched.threads.count || !covers(kept, session, *slice))
			continue;
		history_drop_duplicates(&session->history, *slice, is_watched, &watched);
		/*
		 * With samples left, it has watched more than the other, and its readings tell of
		 * that.
		 */
		if ((*slice)->samples.count || !watched.duplicates)
			continue;
		(*slice)->losses.count = 0;
		TRY(drop_reading(&session->history, *slice));
	}
	return tell(session, kept, watched.duplicates);
}
