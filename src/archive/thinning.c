#include "archive/thinning.h"

#include "session/wait_samples.h"

/* Samples with rough times share this many slices, as each slice takes memory. */
#define ROUGH_SLICES 2000
/* Over more recorded time than this, even a single sleeping thread would take too many slices. */
#define LONG_RANGE DAY

struct kept_piece {
	struct slice *slice;
	size_t index;
};

/* The pieces that were kept of a thread's wait that has not ended yet. */
struct open_wait {
	uint64_t end;
	VECTOR(struct kept_piece) pieces;
};

struct thinning thinning_of_all(struct session *session)
{
	return (struct thinning){ session, .ranges = { ALL_TIME }, .stride = 1 };
}

struct thinning thinning_for(struct session *session, const struct archive *archive,
			     const struct time_range *ranges)
{
	struct thinning thinning = { .session = session };
	uint64_t origin = archive->times.from, recorded = 0, longest = 0;
	double samples = 0;

	for (size_t i = 0; i < LOADED_RANGES; i++) {
		struct time_range wall = { saturating_add(origin, ranges[i].from),
					   saturating_add(origin, ranges[i].to) };

		thinning.ranges[i] = time_range_overlap(archive->times, wall);
		longest = MAX(longest, time_range_length(thinning.ranges[i]));
	}
	vector_for_each(segment, &archive->segments) {
		uint64_t wanted = thinning_overlap(&thinning, segment->times);

		recorded += wanted;
		if (wanted)
			samples += (double)segment->summary.samples * (double)wanted /
				   (double)time_range_length(segment->times);
	}
	thinning.stride = (uint64_t)(samples / MAX_LOADED_SAMPLES) + 1;
	thinning.grain = ROUND_UP(longest / ROUGH_SLICES + 1, SLICE_LENGTH);
	session->thinning = thinning.stride;
	session->has_summed_waits = thinning.stride > 1 || recorded > LONG_RANGE;
	session->leaves_out_memory = thinning.stride > 1 && recorded > LONG_RANGE;
	return thinning;
}

static void free_open_wait(struct open_wait *wait)
{
	vector_free(&wait->pieces);
	free(wait);
}

void thinning_deinit(struct thinning *thinning)
{
	map_for_each(slot, &thinning->open_waits)
		free_open_wait(map_slot_pointer(slot));
	map_deinit(&thinning->open_waits);
}

uint64_t thinning_overlap(const struct thinning *thinning, struct time_range times)
{
	struct time_range first = time_range_overlap(times, thinning->ranges[0]);
	struct time_range second = time_range_overlap(times, thinning->ranges[1]);

	return time_range_length(first) + time_range_length(second) -
	       time_range_length(time_range_overlap(first, second));
}

/* A rough time stays within the same ranges as the true one, and within the same recorder's run. */
uint64_t thinning_time(const struct thinning *thinning, uint64_t time)
{
	uint64_t edge = MIN(thinning->run_start, time);

	if (!thinning->session->has_summed_waits)
		return time;
	for (size_t i = 0; i < LOADED_RANGES; i++) {
		struct time_range range = thinning->ranges[i];

		if (time_range_length(range) && range.from <= time)
			edge = MAX(edge, range.to <= time ? range.to : range.from);
	}
	return time - (time - edge) % thinning->grain;
}

bool thinning_keeps(struct thinning *thinning)
{
	/* This is Knuth's generator. Its fixed seed gives the same answer to the same question. */
	thinning->random = thinning->random * 6364136223846793005 + 1442695040888963407;
	return !((thinning->random >> 32) * thinning->stride >> 32);
}

struct error *thinning_add_sample(struct thinning *thinning, struct record *record)
{
	record->sample.period *= thinning->stride;
	if (thinning->stride > 1)
		thinning->session->coarse_time = thinning_time(thinning, record->time);
	return session_add_record(thinning->session, record);
}

static struct error *name_waker(struct session *session, const struct open_wait *wait,
				const struct wait_facts *facts)
{
	struct error *error = NULL;
	struct string *payload;

	TRY(string_intern_bytes(&session->workspace->strings, facts, sizeof(*facts), &payload));
	vector_for_each(piece, &wait->pieces)
		error = error
				?: history_replace_payload(&session->history, piece->slice,
							   piece->index, payload);
	string_release(payload);
	return error;
}

/* A piece goes on with the thread's open wait, or ends it, or shows that it has ended unseen. */
static struct error *follow_open_wait(struct thinning *thinning, const struct record *record,
				      const struct wait_facts *facts, struct time_range times)
{
	struct open_wait *wait = map_get_pointer(&thinning->open_waits, (uint32_t)record->tid);

	if (!wait)
		return NULL;

	bool is_same_wait = wait->end == times.from;

	if (is_same_wait && *facts->waker)
		TRY(name_waker(thinning->session, wait, facts));
	wait->end = times.to;
	if (!is_same_wait || *facts->waker || record->cpu != NO_CPU) {
		map_remove(&thinning->open_waits, (uint32_t)record->tid);
		free_open_wait(wait);
	}
	return NULL;
}

/* For the sample that has just been added at @time. */
static struct error *keep_open(struct thinning *thinning, int32_t tid, uint64_t time, uint64_t end)
{
	struct open_wait *wait = map_get_pointer(&thinning->open_waits, (uint32_t)tid);
	struct slice *slice;

	if (!wait) {
		AUTO_FREE struct open_wait *new = calloc(1, sizeof(*new));

		TRY_ALLOC(new);
		TRY(map_set_pointer(&thinning->open_waits, (uint32_t)tid, new));
		wait = TAKE(new);
	}
	wait->end = end;
	TRY(history_slice_for(&thinning->session->history, time, &slice));
	return vector_push(&wait->pieces, (struct kept_piece){ slice, slice->samples.count - 1 });
}

/* The first time after @time at which a wanted range begins or ends, or else @limit. */
static uint64_t next_edge(const struct thinning *thinning, uint64_t time, uint64_t limit)
{
	for (size_t i = 0; i < LOADED_RANGES; i++) {
		struct time_range range = thinning->ranges[i];

		if (range.to > time)
			limit = MIN(limit, range.from > time ? range.from : range.to);
	}
	return limit;
}

struct error *thinning_add_wait(struct thinning *thinning, const struct record *record,
				const struct wait_facts *facts, struct time_range times,
				bool is_kept)
{
	struct session *session = thinning->session;
	bool is_blocked = facts->state != STATE_RUNNABLE;
	struct thread *thread;

	if (is_blocked)
		TRY(follow_open_wait(thinning, record, facts, times));
	TRY(session_pass_sample(session, record));
	if (!is_kept)
		return NULL;
	TRY(machine_get_thread(&session->machine, record->pid, record->tid, &thread));
	for (uint64_t from = times.from; from < times.to;) {
		struct time_range part = { from, next_edge(thinning, from, times.to) };
		uint64_t time = thinning_time(thinning, from);

		from = part.to;
		if (!thinning_overlap(thinning, part))
			continue;
		TRY(add_wait_sum(session, record, thread, facts, time,
				 time_range_length(part) * thinning->stride));
		if (is_blocked && !*facts->waker && record->cpu == NO_CPU)
			TRY(keep_open(thinning, record->tid, time, times.to));
	}
	return NULL;
}
