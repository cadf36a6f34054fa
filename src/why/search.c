/* Searches CPU time and waits, and checks what sums have shown against the samples. */
#include "why/analysis.h"

/* The samples of so many episodes of a summed range are loaded, each for up to so long a time. */
#define MAX_CLOSER_LOOKS 12
#define LONGEST_CLOSER_LOOK (HOUR / 2)

static struct error *search(struct analysis *analysis, struct time_range surroundings)
{
	const struct query *query = &analysis->query;

	analysis->surroundings = time_range_overlap(
		surroundings, sessions_range(query->sessions, query->session_count));
	analysis->surroundings.from -= analysis->surroundings.from % SLICE_LENGTH;
	for (size_t i = 0; i < query->session_count; i++)
		analysis->sum_length =
			MAX(analysis->sum_length, session_time_step(query->sessions[i]));
	TRY(find_cpu_use(analysis));
	TRY(find_stalls(analysis));
	findings_sort(analysis->findings);
	return NULL;
}

/* Puts the one of @found that is about the same in the place of @finding, if there is one. */
static struct error *take_over(struct finding *finding, struct findings *found, bool *is_confirmed)
{
	vector_for_each(exact, &found->list) {
		if (exact->kind != finding->kind ||
		    strcmp(exact->evidence.process, finding->evidence.process) != 0)
			continue;
		if (finding->recurs && exact->recurs)
			free(exact->sentences.items[--exact->sentences.count]);
		if (finding->recurs)
			TRY(text_vector_note(&exact->sentences, "%s",
					     *vector_last(&finding->sentences)));
		exact->weight = MAX(exact->weight, finding->weight);
		*exact = TAKE_OR(*finding, *exact);
		*is_confirmed = true;
		break;
	}
	return NULL;
}

/* Sums tell only roughly when an episode was, and how high. Its samples tell that exactly. */
static struct error *look_closer(struct analysis *analysis, struct finding *finding,
				 bool *is_confirmed)
{
	AUTO(findings_deinit) struct findings found = {};
	uint64_t length = time_range_length(finding->range);
	/* A spike needs more calm time around it than it has itself. */
	uint64_t margin = finding->kind == FINDING_SPIKE ? length : analysis->sum_length;
	struct time_range around = { saturating_sub(finding->range.from, margin),
				     finding->range.to + margin };
	AUTO(analysis_deinit)
	struct analysis closer = { .findings = &found,
				   .progress = analysis->progress,
				   .tasks = analysis->tasks,
				   .query = analysis->query };
	struct session *detail = NULL;

	*is_confirmed = time_range_length(around) > LONGEST_CLOSER_LOOK;
	if (*is_confirmed)
		return NULL;
	closer.query.sessions = &detail;
	closer.query.range = time_range_overlap(around, analysis->query.range);

	struct error *error =
		analysis_load(analysis,
			      &(struct source_view){ .ranges = { closer.query.range, around },
						     .needs_samples = true },
			      &detail);

	error = error ?: search(&closer, around) ?: take_over(finding, &found, is_confirmed);
	analysis_unload(analysis, detail);
	return error;
}

static struct error *confirm_episodes(struct analysis *analysis)
{
	size_t looks = 0;

	vector_for_each(finding, &analysis->findings->list) {
		bool is_confirmed = !finding->is_episode;

		if (finding->is_episode && looks++ < MAX_CLOSER_LOOKS)
			TRY(look_closer(analysis, finding, &is_confirmed));
		finding->weight = is_confirmed ? finding->weight : 0;
	}
	return NULL;
}

struct error *find_uses_of_time(struct analysis *analysis, struct time_range surroundings)
{
	TRY(search(analysis, surroundings));
	return analysis->sum_length && analysis_can_load(analysis) ? confirm_episodes(analysis)
								   : NULL;
}
