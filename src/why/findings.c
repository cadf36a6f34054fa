#include "why/analysis.h"

/* What is usual is taken from the first after a range, and from its own length before it. */
#define LEAST_SURROUNDINGS (HOUR / 12)
#define MOST_SURROUNDINGS HOUR
/* A finding with less than this part of the weight of the first would only distract from that. */
#define LEAST_WEIGHT_PART 0.01

static void finding_deinit(struct finding *finding)
{
	free(finding->comm);
	free(finding->symbol);
	free(finding->resource);
	free(finding->evidence.process);
	free(finding->evidence.waiter);
	text_vector_free(&finding->sentences);
}

void findings_deinit(struct findings *findings)
{
	vector_for_each(finding, &findings->list)
		finding_deinit(finding);
	vector_free(&findings->list);
	text_vector_free(&findings->unmeasured);
	*findings = (struct findings){};
}

const char *finding_kind_name(enum finding_kind kind)
{
	static const char *const names[FINDING_KINDS] = { "cpu",    "spike", "change",	"lock",
							  "peer",   "disk",  "starved", "quota",
							  "memory", "oom" };

	return names[kind];
}

static int by_weight(const void *left, const void *right)
{
	const struct finding *a = left, *b = right;
	int order = COMPARE(b->weight, a->weight);

	return order ? order : COMPARE(a->range.from, b->range.from);
}

void findings_sort(struct findings *findings)
{
	vector_sort(&findings->list, by_weight);
}

static bool is_stall(const struct finding *finding)
{
	return finding->evidence.view == SHOWS_CAUSES || finding->evidence.view == SHOWS_WAITS;
}

/* Each link of a chain of waits would tell of the same cause, and so would the CPU time of that. */
static bool repeats(const struct finding *finding, const struct finding *earlier)
{
	bool is_alike = finding->kind == earlier->kind ||
			(finding->kind == FINDING_CPU && is_stall(earlier));
	uint64_t common = time_range_length(time_range_overlap(finding->range, earlier->range));

	return is_alike && finding->pid == earlier->pid &&
	       !strcmp(finding->symbol, earlier->symbol) &&
	       common > MAX(time_range_length(finding->range), time_range_length(earlier->range)) /
				2;
}

static void keep_the_weightiest(struct findings *findings)
{
	double most = 0;
	size_t kept = 0;

	findings_sort(findings);
	vector_for_each(finding, &findings->list) {
		/* Steady work outweighs short trouble in a long range, and must not hide it. */
		bool is_wanted = finding->weight > 0 && kept < MAX_FINDINGS &&
				 (finding->kind != FINDING_CPU ||
				  finding->weight >= LEAST_WEIGHT_PART * most);

		for (size_t i = 0; i < kept; i++)
			is_wanted &= !repeats(finding, &findings->list.items[i]);
		most = finding->kind == FINDING_CPU ? MAX(most, finding->weight) : most;
		if (is_wanted)
			findings->list.items[kept++] = *finding;
		else
			finding_deinit(finding);
	}
	findings->list.count = kept;
}

struct time_range surroundings_of(struct time_range range)
{
	uint64_t margin = CLAMP(time_range_length(range), LEAST_SURROUNDINGS, MOST_SURROUNDINGS);

	return (struct time_range){ saturating_sub(range.from, margin),
				    saturating_add(range.to, LEAST_SURROUNDINGS) };
}

static struct error *find_all(struct analysis *analysis, struct time_range surroundings)
{
	TRY(find_uses_of_time(analysis, surroundings));
	TRY(find_growth(analysis));
	keep_the_weightiest(analysis->findings);
	return note_unmeasured(analysis);
}

struct error *findings_init(struct findings *findings, const struct query *query,
			    const struct progress_callback *progress)
{
	const struct filter *chosen = filter_before_blame(query->filter);
	struct time_range all = sessions_range(query->sessions, query->session_count);
	struct source_view view = { .ranges = { query->range, surroundings_of(query->range) } };
	/* Loading may move the workspace's list of sessions. */
	struct session *first = query->sessions[0], *loaded = NULL;
	AUTO(analysis_deinit)
	struct analysis analysis = {
		.findings = findings,
		.progress = progress,
		.tasks = { .zooms = chosen->zooms,
			   .pids = chosen->pids,
			   .tids = chosen->tids,
			   .comms = chosen->comms },
		.query = { .sessions = query->session_count == 1 ? &first : query->sessions,
			   .session_count = query->session_count,
			   .range = time_range_overlap(query->range, all),
			   .filter = &analysis.tasks },
	};
	struct error *error = NULL;

	*findings = (struct findings){ .range = analysis.query.range };
	if (!time_range_length(findings->range))
		return error_new("nothing was recorded in that time");
	if (analysis_can_load(&analysis) && !source_holds(first, &view)) {
		error = analysis_load(&analysis, &view, &loaded);
		analysis.query.sessions = &loaded;
	}
	error = error ?: find_all(&analysis, view.ranges[1]);
	analysis_unload(&analysis, loaded);
	return error;
}

struct error *findings_init_complete(struct findings *findings, const struct query *query)
{
	/* Symbols and a downloaded debug file can each take a round. */
	enum { MAX_ROUNDS = 4 };
	struct workspace *workspace = query->sessions[0]->workspace;

	for (int round = 1;; round++) {
		TRY(findings_init(findings, query, NULL));
		if (round == MAX_ROUNDS || !findings->lacks_names)
			return NULL;
		findings_deinit(findings);
		TRY(workspace_settle(workspace));
	}
}
