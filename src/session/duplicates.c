#include "session/duplicates.h"

#include "base/cpu_set.h"
#include "base/table.h"
#include "base/units.h"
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

	/* Each file may have cut a thread's waits differently, so they go slice by slice. */
	if (context_wait(&session->recording, context).state)
		return (struct sample_identity){ slice->start, 0, context->comm->thread->tid, 0 };
	return (struct sample_identity){ slice->start + sample->offset,
					 hash_of_event(session, context),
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

		TRY(add_identities(&comparison.known, kept, *rival, *rival));
		vector_for_each(bench, &(*rival)->benches)
			TRY(add_identities(&comparison.known, kept, *rival, *bench));
		if (reading && slice->reading &&
		    reading->interval.to == slice->reading->interval.to)
			TRY(drop_reading(&session->history, slice));
	}
	if (comparison.known.count)
		history_drop_duplicates(&session->history, slice, is_known, &comparison);
	if (comparison.duplicates)
		slice->losses = (struct losses){};
	*duplicates += comparison.duplicates;
	return NULL;
}

struct error *drop_identical_samples(struct session *session, const struct session *kept)
{
	slice_vector slices = history_slices_in(&session->history, ALL_TIME);
	uint64_t duplicates = 0;

	vector_for_each(slice, &slices)
		TRY(drop_from_slice(session, *slice, kept, &duplicates));
	return tell(session, kept, duplicates);
}

/* What one session has watched during the time of another, to judge by its samples. */
struct watched {
	const struct session *other;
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
			   const struct sample *sample)
{
	const struct context_key *context = context_at(&session->history, sample->context);

	return hash_mix(hash_of_event(session, context),
			watched->has_every_task ? 0 : (uint32_t)context->comm->thread->tid);
}

static struct error *note_watched(struct watched *watched, const struct session *kept,
				  const struct slice *slice)
{
	vector_for_each(sample, &slice->samples) {
		TRY(map_set(&watched->threads, thread_key(watched, kept, sample), true));
		if (sample->cpu != UNKNOWN_CPU)
			cpu_set_add(&watched->cpus, sample->cpu);
	}
	vector_for_each(bench, &slice->benches)
		TRY(note_watched(watched, kept, *bench));
	return NULL;
}

static struct error *find_watched(struct watched *watched, const struct session *kept)
{
	const struct recording *recording = &kept->recording;
	struct time_range range = session_range_of_wall(kept, session_wall_range(watched->other));
	slice_vector slices =
		history_slices_in(&kept->history, kept->has_summed_waits ? ALL_TIME : range);

	/* A file of perf's does not tell what was watched. */
	watched->has_every_task =
		recording->cpus_watched && !recording->counts_tasks && !recording->is_of_cgroup;
	watched->has_every_cpu = recording->cpus_watched >= recording->cpus_online;
	vector_for_each(slice, &slices)
		TRY(note_watched(watched, kept, *slice));
	return NULL;
}

static bool is_watched(void *context, const struct sample *sample)
{
	struct watched *watched = context;
	bool is_duplicate =
		map_get(&watched->threads, thread_key(watched, watched->other, sample)) &&
		(watched->has_every_cpu || sample->cpu == UNKNOWN_CPU ||
		 cpu_set_has(&watched->cpus, sample->cpu));

	watched->duplicates += is_duplicate;
	return is_duplicate;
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

struct error *drop_covered_samples(struct session *session, const struct session *kept)
{
	AUTO(watched_deinit) struct watched watched = { .other = session };
	slice_vector slices = history_slices_in(&session->history, ALL_TIME);

	TRY(find_watched(&watched, kept));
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
		(*slice)->losses = (struct losses){};
		TRY(drop_reading(&session->history, *slice));
	}
	return tell(session, kept, watched.duplicates);
}
