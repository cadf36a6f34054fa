/* Hot code, spikes and lasting rises of CPU time. */
#include <float.h>

#include "query/usage.h"
#include "why/own_functions.h"
#include "why/summary.h"
#include "why/tally.h"

#define MAX_SUBJECTS 100
/* A step must have room for so many samples of a busy CPU, or its level is noise. */
#define SAMPLES_PER_STEP 10
#define HOT_CPUS 0.5
/* A spike or a rise is above the usual level by so many CPUs, and by this part of that level. */
#define LEAST_RISE 0.25
#define LEAST_RELATIVE_RISE 0.4
#define LEAST_SPIKE_SECONDS 0.25
#define LEAST_SPIKE_SAMPLES 25
/* Among sums, a spike must also be so many times as far above the median as this quantile is. */
#define CHANCE_FACTOR 5
#define HIGH_QUANTILE 0.9
/* Each side of a rise has at least so many steps, and this part of all. */
#define LEAST_STEPS_OF_SIDE 10
#define LEAST_PART_OF_SIDE 20
/* It must be above the time right beside it by this part of that. */
#define CLEAR_PART 0.8
/* A spike is compared with up to so many times its length. */
#define BASELINE_FACTOR 4

struct search {
	struct analysis *analysis;
	struct tally tally;
	struct grid grid;
	struct steps window;
	struct own_functions functions;
	double scale;	     /* This makes nanoseconds of periods. */
	double least_excess; /* of a spike, as a sum of levels */
	uint64_t samples, period;
	VECTOR(struct told {
		const struct string *program;
		struct steps steps;
	}) told;
};

static void search_deinit(struct search *search)
{
	tally_deinit(&search->tally);
	grid_deinit(&search->grid);
	own_functions_deinit(&search->functions);
	vector_free(&search->told);
}

static struct error *count_sample(void *context, const struct scanned *scanned)
{
	struct search *search = context;
	const struct stacks *stacks = &scanned->source->session->history.stacks;
	struct subject_key key = { .program = program_name(scanned->context->comm) };

	if (scanned->is_idling || scanned->is_hidden || is_of_ptop(scanned->context->comm))
		return NULL;
	search->samples += scanned->entry->count;
	search->period += scanned->period;
	TRY(tally_add(&search->tally, key, scanned));
	TRY(own_function_of(&search->functions, search->analysis, stacks, scanned->stack,
			    &key.part));
	return *key.part ? tally_add(&search->tally, key, scanned) : NULL;
}

/* The samples of one program in one time. */
struct side {
	struct scan scan;
	struct summary summary;
	struct time_range range;
	double seconds; /* So many of the range were recorded. */
};

static void side_deinit(struct side *side)
{
	summary_deinit(&side->summary);
	scan_deinit(&side->scan);
}

static struct error *side_init(struct side *side, const struct search *search,
			       const struct string *program, struct time_range range)
{
	struct query query;

	side->range = range;
	TRY(analysis_cpu_query(search->analysis, side->range, &query));
	side->seconds =
		to_seconds(sessions_cpu_coverage(query.sessions, query.session_count, side->range));
	return summarize(search->analysis, &query, program, &side->scan, &side->summary);
}

static struct label format_cpus(double cpus)
{
	return format_label("%.*f CPUs", cpus < 9.995 ? 2 : 1, cpus);
}

static struct error *tell_hot_path(struct analysis *analysis, const struct hot_path *path,
				   const char *what)
{
	if (!*path->function)
		return add_sentence(
			analysis,
			"Its code has no names; press i on a row to see how to get them.");
	if (path->is_spread)
		return add_sentence(analysis, "No one function has most of %s; %s has %.0f%%.",
				    what, brief_function(path->function).text, 100 * path->share);
	if (*path->largest_part)
		return add_sentence(analysis,
				    "%.0f%% of %s was under %s, in several functions; %s has the "
				    "most, with %.0f%%.",
				    100 * path->share, what, brief_function(path->function).text,
				    brief_function(path->largest_part).text,
				    100 * path->share_of_part);
	return add_sentence(analysis, "%.0f%% of %s was%s%s%s%s.", 100 * path->share, what,
			    describe_hot_path(path).text, *path->callee ? " (mostly in " : "",
			    brief_function(path->callee).text, *path->callee ? ")" : "");
}

static struct draft draft_of(enum finding_kind kind, const struct subject *subject,
			     const struct side *side, const struct hot_path *path)
{
	struct owners owners = summary_owners(&side->summary);

	return (struct draft){ .kind = kind,
			       .range = side->range,
			       .pid = owners.pid,
			       .comm = subject->key.program->text,
			       .symbol = path->function,
			       .evidence = { .view = SHOWS_CPU,
					     .range = side->range,
					     .pid = owners.is_one_process ? owners.pid : 0,
					     .process = (char *)subject->key.program->text } };
}

static struct error *add_hot_code(struct search *search, const struct subject *subject,
				  struct steps steps)
{
	struct analysis *analysis = search->analysis;
	AUTO(side_deinit) struct side side = {};
	struct hot_path path;

	TRY(side_init(&side, search, subject->key.program,
		      time_range_overlap(grid_range(&search->grid, steps), analysis->query.range)));
	TRY(summary_hot_path(&side.summary, analysis, &path));

	struct draft draft = draft_of(FINDING_CPU, subject, &side, &path);
	double cpus = search->scale * side.summary.total / SECOND / MAX(side.seconds, DBL_MIN);

	draft.weight = cpus * MIN(side.seconds, STEADY_SECONDS);
	TRY(add_finding(analysis, &draft));
	TRY(add_sentence(analysis, "%s kept %s busy.",
			 describe_owners(draft.comm, summary_owners(&side.summary)).text,
			 format_cpus(cpus).text));
	return tell_hot_path(analysis, &path, "that");
}

/* A time that is compared with an earlier or a calmer one. */
struct comparison {
	enum finding_kind kind;
	struct steps steps, baseline;
	double usual, level, excess;
};

static struct error *tell_new_build(struct analysis *analysis, const struct binary *before,
				    const struct binary *after)
{
	if (!before || !after || before->name != after->name || !before->identity.build_id.size ||
	    !after->identity.build_id.size ||
	    build_id_matches(&before->identity.build_id, &after->identity.build_id))
		return NULL;
	return add_sentence(analysis, "A new build of %s has run since then.", after->name->text);
}

static struct error *tell_levels(struct analysis *analysis, const struct subject *subject,
				 const struct side *side, const struct comparison *comparison)
{
	struct sentence who =
		describe_owners(subject->key.program->text, summary_owners(&side->summary));

	if (subject->key.part)
		who = format_sentence("%s in %s", brief_function(subject->key.part).text, who.text);
	if (comparison->kind == FINDING_CHANGE)
		return add_sentence(analysis, "%s rose from %s to %s, and stayed there.", who.text,
				    format_cpus(comparison->usual).text,
				    format_cpus(comparison->level).text);
	return add_sentence(analysis, "%s took %s for %s, against %s %s.", who.text,
			    format_cpus(comparison->level).text,
			    format_duration(time_range_length(side->range)).text,
			    format_cpus(comparison->usual).text,
			    comparison->baseline.from < comparison->steps.from ? "before"
									       : "afterwards");
}

static struct error *add_comparison(struct search *search, const struct subject *subject,
				    const struct comparison *comparison)
{
	struct analysis *analysis = search->analysis;
	AUTO(side_deinit) struct side now = {};
	AUTO(side_deinit) struct side before = {};
	const struct binary *builds[2];
	struct hot_path path;

	TRY(side_init(&now, search, subject->key.program,
		      grid_range(&search->grid, comparison->steps)));
	TRY(side_init(&before, search, subject->key.program,
		      grid_range(&search->grid, comparison->baseline)));
	TRY(summary_binary(&before.summary, analysis, &builds[0]));
	TRY(summary_binary(&now.summary, analysis, &builds[1]));
	if (before.seconds > 0)
		TRY(summary_subtract(&now.summary, &before.summary, now.seconds / before.seconds));
	TRY(summary_hot_path(&now.summary, analysis, &path));

	struct draft draft = draft_of(comparison->kind, subject, &now, &path);

	draft.weight = WEIGHT_OF_TROUBLE * comparison->excess * to_seconds(search->grid.step);
	draft.is_episode = comparison->kind == FINDING_SPIKE;
	if (subject->key.part)
		draft.symbol = subject->key.part;
	if (before.summary.total > 0) {
		draft.evidence.view = SHOWS_DIFF;
		draft.evidence.baseline = before.range;
		if (summary_owners(&before.summary).pid != draft.pid)
			draft.evidence.pid = 0;
	}
	TRY(add_finding(analysis, &draft));
	TRY(tell_levels(analysis, subject, &now, comparison));
	if (!subject->key.part)
		TRY(tell_hot_path(analysis, &path,
				  before.summary.total > 0 ? "the growth" : "that"));
	else if (*path.caller && path.function == subject->key.part)
		TRY(add_sentence(analysis, "It was called from %s.",
				 brief_function(path.caller).text));
	return comparison->kind == FINDING_CHANGE ? tell_new_build(analysis, builds[0], builds[1])
						  : NULL;
}

static struct error *note_told(struct search *search, const struct subject *subject,
			       struct steps steps)
{
	if (subject->key.part)
		return NULL;
	return vector_push(&search->told, (struct told){ subject->key.program, steps });
}

/* A function's rise is no news where that of its whole program has been told. */
static bool has_been_told(const struct search *search, const struct subject *subject,
			  struct steps steps)
{
	vector_for_each(told, &search->told) {
		struct steps common = steps_overlap(told->steps, steps);

		if (told->program == subject->key.program &&
		    2 * (common.to - common.from) > steps.to - steps.from)
			return true;
	}
	return false;
}

static double least_rise_above(double usual)
{
	return MAX(LEAST_RISE, LEAST_RELATIVE_RISE * usual);
}

/* Sets @steps to those that are left to search, which are those since the rise if there is one. */
static struct error *look_for_rise(struct search *search, const struct subject *subject,
				   const struct series *series, struct steps *steps, bool *has_told)
{
	size_t count = series->levels.count;
	struct level_shift rise;

	TRY(series_find_rise(series, MAX(LEAST_STEPS_OF_SIDE, count / LEAST_PART_OF_SIDE), &rise));
	if (!rise.at || rise.at >= search->window.to ||
	    rise.after - rise.before < least_rise_above(rise.before))
		return NULL;

	struct comparison change = {
		.kind = FINDING_CHANGE,
		.steps = { rise.at,
			   MIN(count, MAX(search->window.to, rise.at + LEAST_STEPS_OF_SIDE)) },
		.baseline = { 0, rise.at },
		.usual = rise.before,
		.level = rise.after
	};

	steps->from = rise.at;
	change.level = series_mean(series, change.steps);
	/* The time before a program started would lower what was usual for it. */
	if (!subject->key.part) {
		change.baseline.from = series_trim(series, change.baseline, 0).from;
		change.usual = series_mean(series, change.baseline);
	}
	/* A program that has only just begun to work has not changed. */
	if (!subject->key.part && (series_sum(series, change.baseline) < search->least_excess ||
				   change.level - change.usual < least_rise_above(change.usual)))
		return NULL;
	*has_told = true;

	struct steps asked = steps_overlap(change.steps, search->window);

	change.excess =
		(rise.after - rise.before) * MIN((double)(asked.to - asked.from),
						 CHANGE_SECONDS / to_seconds(search->grid.step));
	if (has_been_told(search, subject, change.steps))
		return NULL;
	TRY(note_told(search, subject, change.steps));
	return add_comparison(search, subject, &change);
}

/* It takes the calm time before a spike, or the time after it if that is longer. */
static struct steps baseline_of(const episode_vector *spikes, const struct episode *spike,
				struct steps all)
{
	size_t most = BASELINE_FACTOR * (spike->steps.to - spike->steps.from);
	size_t before =
		spike->steps.from - (spike == spikes->items ? all.from : spike[-1].steps.to);
	size_t after =
		(spike == vector_last(spikes) ? all.to : spike[1].steps.from) - spike->steps.to;

	if (MIN(before, most) >= MIN(after, most))
		return (struct steps){ spike->steps.from - MIN(before, most), spike->steps.from };
	return (struct steps){ spike->steps.to, spike->steps.to + MIN(after, most) };
}

static struct error *find_usual_level(const struct search *search, const struct series *series,
				      struct usual_level *usual)
{
	double high;

	TRY(series_usual_level(series, LEAST_RISE, LEAST_RELATIVE_RISE, usual));
	if (!search->analysis->sum_length)
		return NULL;
	/* The sum of a rare stack stands in one step for many, which makes peaks by chance. */
	TRY(series_quantile(series, series_steps(series), HIGH_QUANTILE, &high));
	usual->limit = MAX(usual->limit, usual->median + CHANCE_FACTOR * (high - usual->median));
	return NULL;
}

static bool stands_out(const struct series *series, struct steps spike, struct steps baseline)
{
	double calm = series_mean(series, baseline);

	return baseline.from < baseline.to &&
	       series_mean(series, spike) - calm >= CLEAR_PART * least_rise_above(calm);
}

/*
 * A level that hovers about the limit crosses it again and again, and is no higher for that.
 * Dropping a spike lengthens the baselines of its neighbours, which are then judged again.
 */
static void drop_false_spikes(const struct series *series, struct steps all, episode_vector *spikes)
{
	for (size_t i = 0; i < spikes->count;) {
		const struct episode *spike = &spikes->items[i];

		if (stands_out(series, spike->steps, baseline_of(spikes, spike, all))) {
			i++;
			continue;
		}
		vector_splice(spikes, i, 1, 0);
		i -= i > 0;
	}
}

static struct error *look_for_spikes(struct search *search, const struct subject *subject,
				     struct series *series, struct steps steps, bool *has_told)
{
	AUTO_VECTOR episode_vector spikes = {};
	struct comparison spike = { .kind = FINDING_SPIKE };
	struct usual_level usual;

	for (size_t i = 0; i < steps.from; i++)
		series->levels.items[i] = UNRECORDED;
	TRY(find_usual_level(search, series, &usual));
	TRY(grid_find_episodes(&search->grid, series, usual, search->least_excess, &spikes));
	drop_false_spikes(series, steps, &spikes);

	const struct episode *worst = worst_episode(&spikes, search->window);

	if (!worst || has_been_told(search, subject, worst->steps))
		return NULL;
	*has_told = true;
	spike.steps = worst->steps;
	spike.baseline = baseline_of(&spikes, worst, steps);
	spike.level = series_mean(series, worst->steps);
	spike.usual = series_mean(series, spike.baseline);
	spike.excess = excess_within(&spikes, search->window);
	vector_for_each(other, &spikes)
		TRY(note_told(search, subject, other->steps));
	TRY(add_comparison(search, subject, &spike));
	return tell_recurrence(search->analysis, &search->grid, &spikes);
}

static struct error *look_at(struct search *search, uint32_t number)
{
	const struct subject *subject = tally_subject(&search->tally, number);
	AUTO(series_deinit) struct series series = {};
	bool has_risen = false, has_spiked = false;
	double median;

	TRY(tally_series(&search->tally, number, &search->grid, search->scale, &series));

	struct steps steps = series_steps(&series);

	TRY(look_for_rise(search, subject, &series, &steps, &has_risen));
	TRY(look_for_spikes(search, subject, &series, steps, &has_spiked));
	TRY(series_quantile(&series, steps, 0.5, &median));
	steps = steps_overlap(steps, search->window);
	/* Work that a spike accounts for has been told already. */
	if (subject->key.part || has_risen || series_mean(&series, steps) < HOT_CPUS ||
	    (has_spiked && median < HOT_CPUS))
		return NULL;
	return add_hot_code(search, subject, series_trim(&series, steps, 0));
}

struct error *find_cpu_use(struct analysis *analysis)
{
	AUTO(scan_deinit) struct scan scan = {};
	AUTO(search_deinit) struct search search = { .analysis = analysis };
	AUTO_VECTOR u32_vector subjects = {};
	struct query query;

	tally_init(&search.tally, analysis);
	TRY(analysis_cpu_query(analysis, analysis->surroundings, &query));
	if (!query.event.event)
		return NULL;
	TRY(analysis_scan(analysis, &scan, &query, count_sample, &search));

	struct usage usage = scan_usage(&scan);

	if (!search.samples || !usage_is_known(&usage))
		return NULL;
	search.scale = usage.time_per_period * (1 + usage.missing);

	double sample_time = search.scale * (double)search.period / (double)search.samples;

	/* A period of 10.1 ms must not make a step twice as long as one of 10 ms. */
	TRY(grid_init(&search.grid, &search.tally, (uint64_t)((SAMPLES_PER_STEP - 1) * sample_time),
		      false));
	search.window = grid_steps(&search.grid, analysis->query.range);
	search.least_excess = MAX(LEAST_SPIKE_SECONDS * SECOND, LEAST_SPIKE_SAMPLES * sample_time) /
			      (double)search.grid.step;
	TRY(tally_rank(&search.tally, MAX_SUBJECTS, &subjects));
	/* Whole programs go first. */
	for (int of_functions = 0; of_functions < 2; of_functions++)
		vector_for_each(subject, &subjects)
			if (!tally_subject(&search.tally, *subject)->key.part == !of_functions)
				TRY(look_at(&search, *subject));
	return NULL;
}
