#include "why/tally.h"

#include "query/usage.h"

#define MAX_STEPS 20000
/* An episode goes on after a pause that is no longer. */
#define LONGEST_DIP (2 * SECOND)
/* A step of which less has been recorded would give a wild level. */
#define LEAST_RECORDED_PART 2

void tally_init(struct tally *tally, const struct analysis *analysis)
{
	uint64_t step = time_range_length(analysis->surroundings) / MAX_STEPS + 1;

	*tally = (struct tally){ .analysis = analysis,
				 .step = ROUND_UP(MAX(step, analysis->sum_length), SLICE_LENGTH),
				 .subjects = TABLE_OF(struct subject, struct subject_key) };
}

void tally_deinit(struct tally *tally)
{
	table_deinit(&tally->subjects);
	map_deinit(&tally->sums);
}

static struct error *add_to_step(struct tally *tally, uint32_t subject, uint64_t time,
				 uint64_t amount)
{
	uint64_t key =
		pair_key(subject + 1,
			 saturating_sub(time, tally->analysis->surroundings.from) / tally->step);

	return map_set(&tally->sums, key, map_get(&tally->sums, key) + amount);
}

struct error *tally_add(struct tally *tally, struct subject_key key, const struct scanned *scanned)
{
	uint64_t start = tally->analysis->surroundings.from;
	uint64_t own_length = time_range_length(scanned->entry->times);
	bool is_sum = !own_length || scanned->entry->count > 1;
	uint64_t length = MAX(MAX(own_length, 1), is_sum ? tally->analysis->sum_length : 0);
	struct time_range times = { scanned->time, scanned->time + length };
	double rate = (double)scanned->period / (double)length;
	uint32_t number;

	TRY(table_intern(&tally->subjects, &key, &number));

	struct subject *subject = table_at(&tally->subjects, number);

	subject->total += (uint64_t)(rate * (double)time_range_length(time_range_overlap(
						    times, tally->analysis->query.range)));
	while (times.from < times.to) {
		uint64_t end =
			MIN(start + ROUND_UP(saturating_sub(times.from, start) + 1, tally->step),
			    times.to);

		TRY(add_to_step(tally, number, times.from,
				(uint64_t)(rate * (double)(end - times.from))));
		times.from = end;
	}
	return NULL;
}

static int by_total(const void *left, const void *right, void *tally)
{
	return COMPARE(tally_subject(tally, *(const uint32_t *)right)->total,
		       tally_subject(tally, *(const uint32_t *)left)->total);
}

struct error *tally_rank(const struct tally *tally, size_t most, u32_vector *subjects)
{
	for (uint32_t i = 0; i < tally->subjects.count; i++)
		if (tally_subject(tally, i)->total)
			TRY(vector_push(subjects, i));
	if (subjects->count)
		qsort_r(subjects->items, subjects->count, sizeof(*subjects->items), by_total,
			(void *)tally);
	subjects->count = MIN(subjects->count, most);
	return NULL;
}

static uint64_t coverage_of_waits(const struct session *session, struct time_range range,
				  UNUSED const void *context)
{
	const struct history *history = &session->history;

	if (!recording_has_waits(&session->recording))
		return 0;
	range.from =
		MIN(MAX(range.from, history_offset_of(history, history->waits_since)), range.to);
	return saturating_sub(history_coverage(history, range),
			      history_time_without_waits(history, range));
}

uint64_t time_with_waits(const struct query *query, struct time_range range)
{
	return sessions_coverage_by(query->sessions, query->session_count, range, coverage_of_waits,
				    NULL);
}

struct error *grid_init(struct grid *grid, const struct tally *tally, uint64_t least,
			bool is_of_waits)
{
	const struct query *query = &tally->analysis->query;

	/* Sums lie on no regular grid, so a step of their own length would get none or two. */
	least = MAX(least, 2 * tally->analysis->sum_length);
	*grid = (struct grid){ .range = tally->analysis->surroundings,
			       .step = ROUND_UP(MAX(least, 1), tally->step) };
	for (size_t i = 0; grid->range.from + i * grid->step < grid->range.to; i++) {
		struct time_range step = grid_range(grid, (struct steps){ i, i + 1 });

		TRY(vector_push(&grid->recorded,
				is_of_waits ? time_with_waits(query, step)
					    : sessions_cpu_coverage(query->sessions,
								    query->session_count, step)));
	}
	return NULL;
}

struct steps grid_steps(const struct grid *grid, struct time_range range)
{
	range = time_range_overlap(range, grid->range);
	return (struct steps){ (range.from - grid->range.from) / grid->step,
			       ROUND_UP(range.to - grid->range.from, grid->step) / grid->step };
}

struct time_range grid_range(const struct grid *grid, struct steps steps)
{
	return (struct time_range){ grid->range.from + steps.from * grid->step,
				    MIN(grid->range.from + steps.to * grid->step, grid->range.to) };
}

struct error *tally_series(const struct tally *tally, uint32_t subject, const struct grid *grid,
			   double scale, struct series *series)
{
	uint64_t joined = grid->step / tally->step;

	for (size_t i = 0; i < grid->recorded.count; i++) {
		uint64_t recorded = grid->recorded.items[i], sum = 0;

		for (uint64_t part = i * joined; part < (i + 1) * joined; part++)
			sum += map_get(&tally->sums, pair_key(subject + 1, part));
		TRY(vector_push(&series->levels, recorded >= grid->step / LEAST_RECORDED_PART
							 ? scale * (double)sum / (double)recorded
							 : UNRECORDED));
	}
	return NULL;
}

struct error *grid_find_episodes(const struct grid *grid, const struct series *series,
				 struct usual_level usual, double least, episode_vector *episodes)
{
	return series_find_episodes(series, usual, least, MIN(LONGEST_DIP / grid->step, 2),
				    episodes);
}

double excess_within(const episode_vector *episodes, struct steps window)
{
	double excess = 0;

	vector_for_each(episode, episodes)
		if (episode->steps.to > window.from && episode->steps.from < window.to)
			excess += episode->excess;
	return excess;
}

const struct episode *worst_episode(const episode_vector *episodes, struct steps window)
{
	const struct episode *worst = NULL;

	vector_for_each(episode, episodes) {
		struct steps common = steps_overlap(episode->steps, window);

		if (common.from < common.to && (!worst || episode->excess > worst->excess))
			worst = episode;
	}
	return worst;
}

struct error *tell_recurrence(struct analysis *analysis, const struct grid *grid,
			      const episode_vector *episodes)
{
	double period;

	if (episodes->count < 2)
		return NULL;
	TRY(episodes_period(episodes, &period));

	struct steps all = { episodes->items->steps.from, vector_last(episodes)->steps.to };
	const struct finding *finding = vector_last(&analysis->findings->list);
	struct label every = format_label(
		", about every %s", format_duration((uint64_t)(period * (double)grid->step)).text);

	vector_last(&analysis->findings->list)->recurs = true;
	/* Weaker ones are not counted, and the others may have had other causes. */
	return add_sentence(analysis, "%s had at least %s %s from %s%s.", finding->evidence.process,
			    format_count(episodes->count).text,
			    finding->kind == FINDING_SPIKE ? "spikes" : "such stalls",
			    describe_range(&analysis->query, grid_range(grid, all)).text,
			    period > 0 ? every.text : "");
}
