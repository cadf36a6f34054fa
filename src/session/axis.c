#include "session/axis.h"

#include "base/when.h"
#include "record/wall_clock.h"
#include "session/duplicates.h"

static bool is_same_host(const struct session *a, const struct session *b)
{
	return a->history.has_origin && b->history.has_origin &&
	       !strcmp(a->recording.hostname, b->recording.hostname);
}

/* The wall clock less the records' clock is the time of the boot, until the former is set. */
static bool is_same_clock(const struct session *a, const struct session *b)
{
	return is_same_host(a, b) && a->recording.clock_id == b->recording.clock_id &&
	       recordings_share_offset(&a->recording, &b->recording);
}

static bool has_boot_of(const struct session *session, const struct session *other)
{
	const struct source_ops *ops = session->source->ops;

	return ops->has_boot_of && is_same_host(session, other) &&
	       ops->has_boot_of(session, &other->recording);
}

static bool share_a_boot(const struct session *a, const struct session *b)
{
	return is_same_clock(a, b) || has_boot_of(a, b) || has_boot_of(b, a);
}

/* Files of two boots get one axis too, if an archive has both. */
static void join_axes(struct session *const *sessions, size_t count, const struct session *kept,
		      const struct session *given_up)
{
	for (size_t i = 0; i < count; i++)
		if (sessions[i]->axis == given_up)
			sessions[i]->axis = kept;
}

static uint64_t start_of(const struct session *session, bool by_wall_clock)
{
	uint64_t start = history_time_at(&session->history, 0);

	return by_wall_clock ? recording_wall_time(&session->recording, start) : start;
}

static uint64_t lead_of(const struct session *session, struct session *const *sessions,
			size_t count)
{
	bool by_wall_clock = false;
	uint64_t lead = 0;

	for (size_t i = 0; i < count; i++)
		by_wall_clock |=
			sessions[i]->axis == session->axis && sessions[i]->source->ops->has_boot_of;
	for (size_t i = 0; i < count; i++)
		if (sessions[i]->axis == session->axis)
			lead = MAX(lead, saturating_sub(start_of(session, by_wall_clock),
							start_of(sessions[i], by_wall_clock)));
	return lead;
}

static struct error *count_once(struct session *later, struct session *earlier)
{
	if (!share_a_boot(later, earlier))
		return NULL;
	/*
	 * The samples of a wide range have only rough times, so they can only be kept as a whole.
	 */
	if (session_is_summed(later) && !session_is_summed(earlier))
		return drop_covered_samples(earlier, later);
	if (is_same_clock(later, earlier) && !session_is_summed(earlier))
		return drop_identical_samples(later, earlier);
	return drop_covered_samples(later, earlier);
}

/* What a recording still holds at its end counts only until another one takes over from it. */
static void hand_over(struct session *session, struct session *const *sessions, size_t count)
{
	struct history *history = &session->history;
	uint64_t end = history_range(history).to, next = UINT64_MAX;

	for (size_t i = 0; i < count; i++) {
		struct time_range other = history_range(&sessions[i]->history);

		/* Rounding can make two recordings in a row share a slice. */
		if (sessions[i]->axis == session->axis && other.to > end &&
		    other.from + SLICE_LENGTH >= end)
			next = MIN(next, MAX(other.from, end));
	}
	if (next != UINT64_MAX)
		history_lapse_allocations(history, history_time_at(history, next), NULL, NULL);
}

struct error *sessions_line_up(struct session *const *sessions, size_t count)
{
	for (size_t later = 0; later < count; later++) {
		sessions[later]->axis = sessions[later];
		for (size_t earlier = 0; earlier < later; earlier++)
			if (share_a_boot(sessions[later], sessions[earlier]))
				join_axes(sessions, later + 1, sessions[earlier]->axis,
					  sessions[later]->axis);
	}
	for (size_t i = 0; i < count; i++)
		history_move_origin(&sessions[i]->history, lead_of(sessions[i], sessions, count));
	for (size_t later = 0; later < count; later++)
		for (size_t earlier = 0; earlier < later; earlier++)
			TRY(count_once(sessions[later], sessions[earlier]));
	for (size_t i = 0; i < count; i++)
		hand_over(sessions[i], sessions, count);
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

/* The first end of @times that is after @time, or UINT64_MAX. */
static uint64_t next_edge_of(const struct history *history, struct time_range times, uint64_t time)
{
	uint64_t from = history_offset_of(history, times.from),
		 to = history_offset_of(history, times.to);

	if (to <= time)
		return UINT64_MAX;
	return from > time ? from : to;
}

/* The first time after @time at which a session begins or ends, or a gap or a pause in it does. */
static uint64_t next_edge(const struct history *history, uint64_t time)
{
	struct time_range range = history_range(history);
	uint64_t edge = time < range.from ? range.from : range.to;

	if (time >= range.to)
		return UINT64_MAX;
	vector_for_each(gap, &history->gaps)
		edge = MIN(edge, next_edge_of(history, *gap, time));
	vector_for_each(pause, &history->pauses)
		edge = MIN(edge, next_edge_of(history, pause->times, time));
	return edge;
}

uint64_t sessions_coverage_by(struct session *const *sessions, size_t count,
			      struct time_range range, coverage_function *coverage,
			      const void *context)
{
	uint64_t covered = 0;

	if (count == 1)
		return coverage(sessions[0], range, context);
	/* Between two edges, each session has either all of the time or none. */
	for (struct time_range part = { .to = range.from }; part.to < range.to;) {
		uint64_t most = 0;

		part = (struct time_range){ part.to, range.to };
		for (size_t i = 0; i < count; i++) {
			uint64_t edge = next_edge(&sessions[i]->history, part.from);

			part.to = MIN(part.to, edge);
		}
		for (size_t i = 0; i < count && !most; i++)
			most = coverage(sessions[i], part, context);
		covered += most;
	}
	return covered;
}

static uint64_t recorded_time(const struct session *session, struct time_range range,
			      const void *context)
{
	(void)context;
	return history_coverage(&session->history, range);
}

uint64_t sessions_coverage(struct session *const *sessions, size_t count, struct time_range range)
{
	return sessions_coverage_by(sessions, count, range, recorded_time, NULL);
}

uint64_t sessions_wall_time(struct session *const *sessions, size_t count, uint64_t time)
{
	const struct session *best = sessions[0];

	for (size_t i = 1; i < count; i++) {
		if (!sessions[i]->axis || sessions[i]->axis != best->axis)
			return 0;
		/* Only a session that has begun by then knows of the clock's steps until then. */
		if (sessions[i]->history.lead <= time &&
		    (best->history.lead > time || history_range(&best->history).to < time))
			best = sessions[i];
	}
	return recording_wall_time(&best->recording, history_time_at(&best->history, time));
}

/* By the records' clock. */
static struct time_range times_of(const struct history *history)
{
	struct time_range range = history_range(history);

	return (struct time_range){ history_time_at(history, range.from),
				    history_time_at(history, range.to) };
}

struct time_range session_wall_range(const struct session *session)
{
	return recording_wall_range(&session->recording, times_of(&session->history));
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

		struct time_range own = session_wall_range(sessions[i]);

		there = (struct time_range){ MIN(there.from, own.from), MAX(there.to, own.to) };
	}
	TRY(parse_clock_range(text, there, clock_read(CLOCK_REALTIME), &range));
	*wall = (struct time_range){ there.from + range.from,
				     saturating_add(there.from, range.to) };
	return NULL;
}

struct time_range session_range_of_wall(const struct session *session, struct time_range wall)
{
	const struct history *history = &session->history;
	struct time_range times =
		recording_range_of_wall(&session->recording, wall, times_of(history));

	return (struct time_range){ history_offset_of(history, times.from),
				    history_offset_of(history, times.to) };
}

struct time_range sessions_range_of_wall(struct session *const *sessions, size_t count,
					 struct time_range wall)
{
	struct time_range all = {};

	for (size_t i = 0; i < count; i++)
		all = time_range_union(all, session_range_of_wall(sessions[i], wall));
	return all;
}
