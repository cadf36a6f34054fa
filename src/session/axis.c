#include "session/axis.h"

#include "base/table.h"
#include "base/units.h"
#include "base/when.h"

/* The wall clock less the records' clock is the time of the boot, unless the former was set. */
#define BOOT_TIME_TOLERANCE SECOND

static bool is_same_boot(const struct session *one, const struct session *other)
{
	const struct recording *a = &one->recording, *b = &other->recording;
	int64_t difference = (int64_t)(recording_wall_time(a, 0) - recording_wall_time(b, 0));

	return one->history.has_origin && other->history.has_origin && a->wall_reference &&
	       b->wall_reference && a->clock_id == b->clock_id &&
	       !strcmp(a->hostname, b->hostname) &&
	       llabs(difference) <= (int64_t)BOOT_TIME_TOLERANCE;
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
	const char *event = session->recording.events.items[context->event].name;

	/* Each file may have cut a thread's waits differently, so they go slice by slice. */
	if (context_wait(&session->recording, context).state)
		return (struct sample_identity){ slice->start, 0, context->comm->thread->tid, 0 };
	return (struct sample_identity){ slice->start + sample->offset,
					 hash_bytes(event, strlen(event)),
					 context->comm->thread->tid, sample->cpu };
}

/* @run is @slice itself, or a bench of it. */
static struct error *add_identities(struct table *known, const struct session *session,
				    const struct slice *slice, const struct slice *run)
{
	uint32_t number;

	vector_for_each(sample, &run->samples) {
		struct sample_identity identity = identify(session, slice, sample);

		TRY(table_intern(known, &identity, &number));
	}
	return NULL;
}

/* One slice of a later file, against what an earlier file has of the same time. */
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

/* The earlier file accounts for this time, with its CPU use and its losses. */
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

static struct error *subtract_from_slice(struct session *later, struct slice *slice,
					 const struct session *earlier, uint64_t *duplicates)
{
	AUTO(comparison_deinit)
	struct comparison comparison = {
		later, slice, .known = TABLE_OF(struct sample_identity, struct sample_identity)
	};
	uint64_t from = slice->start - later->history.origin;
	slice_vector rivals = history_slices_in(&earlier->history,
						(struct time_range){ from, from + SLICE_LENGTH });

	vector_for_each(rival, &rivals) {
		const struct reading *reading = (*rival)->reading;

		TRY(add_identities(&comparison.known, earlier, *rival, *rival));
		vector_for_each(bench, &(*rival)->benches)
			TRY(add_identities(&comparison.known, earlier, *rival, *bench));
		if (reading && slice->reading &&
		    reading->interval.to == slice->reading->interval.to)
			TRY(drop_reading(&later->history, slice));
	}
	if (comparison.known.count)
		history_drop_duplicates(&later->history, slice, is_known, &comparison);
	if (comparison.duplicates)
		slice->losses = (struct losses){};
	*duplicates += comparison.duplicates;
	return NULL;
}

static struct error *subtract(struct session *later, const struct session *earlier)
{
	slice_vector slices = history_slices_in(&later->history, history_range(&earlier->history));
	uint64_t duplicates = 0;

	vector_for_each(slice, &slices)
		TRY(subtract_from_slice(later, *slice, earlier, &duplicates));
	if (!duplicates)
		return NULL;
	return text_vector_note(&later->notes, "%s samples of %s are in %s too, and count once",
				format_count(duplicates).text, session_name(later),
				session_name(earlier));
}

struct error *sessions_line_up(struct session *const *sessions, size_t count)
{
	for (size_t i = 0; i < count; i++)
		for (size_t j = 0; j < count; j++)
			if (is_same_boot(sessions[i], sessions[j]) &&
			    sessions[j]->history.origin < sessions[i]->history.origin)
				history_move_origin(&sessions[i]->history,
						    sessions[j]->history.origin);
	for (size_t later = 0; later < count; later++)
		for (size_t earlier = 0; earlier < later; earlier++)
			if (is_same_boot(sessions[later], sessions[earlier]) &&
			    sessions[later]->history.origin == sessions[earlier]->history.origin)
				TRY(subtract(sessions[later], sessions[earlier]));
	return NULL;
}

struct time_range sessions_range(struct session *const *sessions, size_t count)
{
	struct time_range all = history_range(&sessions[0]->history);

	for (size_t i = 1; i < count; i++) {
		struct time_range range = history_range(&sessions[i]->history);

		all = (struct time_range){ MIN(all.from, range.from), MAX(all.to, range.to) };
	}
	return all;
}

/* The first time after @time at which a session begins or ends, or one of its gaps does. */
static uint64_t next_edge(const struct history *history, uint64_t time)
{
	struct time_range range = history_range(history);
	uint64_t edge = time < range.from ? range.from : range.to;

	if (time >= range.to)
		return UINT64_MAX;
	vector_for_each(gap, &history->gaps) {
		uint64_t from = saturating_sub(gap->from, history->origin),
			 to = saturating_sub(gap->to, history->origin);

		if (to > time)
			edge = MIN(edge, from > time ? from : to);
	}
	return edge;
}

uint64_t sessions_coverage(struct session *const *sessions, size_t count, struct time_range range)
{
	uint64_t covered = 0;

	if (count == 1)
		return history_coverage(&sessions[0]->history, range);
	/* Between two edges, each session has either all of the time or none. */
	for (struct time_range part = { .to = range.from }; part.to < range.to;) {
		uint64_t most = 0;

		part = (struct time_range){ part.to, range.to };
		for (size_t i = 0; i < count; i++) {
			uint64_t edge = next_edge(&sessions[i]->history, part.from);

			part.to = MIN(part.to, edge);
		}
		for (size_t i = 0; i < count && !most; i++)
			most = history_coverage(&sessions[i]->history, part);
		covered += most;
	}
	return covered;
}

uint64_t sessions_wall_time(struct session *const *sessions, size_t count, uint64_t time)
{
	for (size_t i = 1; i < count; i++)
		if (!is_same_boot(sessions[0], sessions[i]) ||
		    sessions[0]->history.origin != sessions[i]->history.origin)
			return 0;
	return recording_wall_time(&sessions[0]->recording, sessions[0]->history.origin + time);
}

static struct time_range wall_range(const struct session *session)
{
	struct time_range range = history_range(&session->history);
	uint64_t origin = recording_wall_time(&session->recording, session->history.origin);

	return (struct time_range){ origin + range.from, origin + range.to };
}

struct error *sessions_find_wall_range(struct session *const *sessions, size_t count,
				       const char *text, struct time_range *wall)
{
	struct time_range there = { UINT64_MAX, 0 }, range;

	for (size_t i = 0; i < count; i++) {
		if (!sessions[i]->recording.wall_reference)
			return error_usage("%s does not tell the time of day; give seconds from "
					   "its first sample",
					   session_name(sessions[i]));
		there.from = MIN(there.from, wall_range(sessions[i]).from);
		there.to = MAX(there.to, wall_range(sessions[i]).to);
	}
	TRY(parse_clock_range(text, there, clock_read(CLOCK_REALTIME), &range));
	*wall = (struct time_range){ there.from + range.from,
				     saturating_add(there.from, range.to) };
	return NULL;
}

struct time_range session_range_of_wall(const struct session *session, struct time_range wall)
{
	uint64_t origin = recording_wall_time(&session->recording, session->history.origin);

	return (struct time_range){ saturating_sub(wall.from, origin),
				    wall.to == UINT64_MAX ? UINT64_MAX
							  : saturating_sub(wall.to, origin) };
}
