/*
 * A change of load, or of one function in a program that is always busy, moves every figure. So the
 * first step finds the factor by which most of the program has changed, and only a departure from
 * that counts as a change.
 *
 * Each stack is then charged to one function. That is at first the innermost of the program's own,
 * and it moves up to a caller where there is evidence for that:
 *
 *   - the callee has changed under this caller, and not under its others;
 *   - all that the caller does has changed alike, or the caller is new or gone;
 *   - the callee has kept its proportions or its machine code, so it is only called more or less.
 *
 * It goes no further than a caller whose other work has stayed as it was. A change begins in the
 * functions whose charges differ between the sides by more than sampling noise. If the rest of such
 * a function's total hides the change, the callee that has the change is named in its place.
 */
#include "query/beginnings.h"

#include <math.h>

#include "query/call_graph.h"

/* In standard deviations. A result needs the most, since thousands of functions are tested. */
#define RESULT_DEVIATIONS 4
#define EVIDENCE_DEVIATIONS 3
#define AGREEMENT_DEVIATIONS 2
/* Caches and neighbours make the same code vary by less than this factor between runs. */
#define LEAST_FACTOR 1.15
/* Two parts of a function have changed alike if their factors are within this of each other. */
#define ALIKE_FACTOR 1.3
/* These are parts of the whole profile. */
#define LEAST_CHANGE 0.005
#define LEAST_CHANGE_OF_SYSTEM 0.02
#define LEAST_VOTER 0.002
#define LEAST_VOTER_SAMPLES 8
/* These are parts of one function. */
#define MINOR_PART 0.1
#define NEARLY_ALL 0.85
/* Waits and allocations are measured, so even a single one tells as much as this many samples. */
#define LEAST_SAMPLES_OF_SPANS 400

/* The threads of a collector or of the kernel mostly follow what the program does. */
#define IMPORTANCE_OF_SYSTEM 0.1
#define VOTE_OF_SYSTEM 0.25
/* Where threads are always busy or always waiting, whatever grows makes something else shrink. */
#define IMPORTANCE_OF_SHRINKING 0.5

struct function_facts {
	struct weights largest_call; /* the one that has changed the most */
	struct weights charged;
	struct beginning beginning;
	bool is_uneven;	     /* Its parts have changed by different factors. */
	bool calls_own_code; /* for more than a minor part of its time, on both sides */
	bool changed_as_whole;
};

struct edge_facts {
	bool differs_from_other_callers, differs_from_other_calls;
	bool is_only_caller, has_changed;
};

struct analysis {
	struct call_graph graph;
	struct weights whole;
	struct weights sample; /* what one sample weighs */
	double factor;	       /* from before to after, of what has not changed */
	double steady_factor;  /* the same for what costs as much each second as it did; or 0 */
	struct function_facts *functions;
	struct edge_facts *edges;
};

static void analysis_deinit(struct analysis *analysis)
{
	call_graph_deinit(&analysis->graph);
	free(analysis->functions);
	free(analysis->edges);
}

static struct weights minus(struct weights whole, struct weights part)
{
	return (struct weights){ { MAX(whole.of[BEFORE] - part.of[BEFORE], 0),
				   MAX(whole.of[AFTER] - part.of[AFTER], 0) } };
}

static bool is_on_both_sides(struct weights weights)
{
	return weights.of[BEFORE] > 0 && weights.of[AFTER] > 0;
}

static double factor_of(struct weights weights)
{
	return weights.of[AFTER] / weights.of[BEFORE];
}

static double excess(const struct analysis *analysis, struct weights weights)
{
	return weights.of[AFTER] - analysis->factor * weights.of[BEFORE];
}

/* How far @weights are from having changed by @factor, if samples arrive by a Poisson process. */
static double deviations(const struct analysis *analysis, struct weights weights, double factor)
{
	const double *sample = analysis->sample.of;
	double samples = weights.of[BEFORE] / sample[BEFORE] + weights.of[AFTER] / sample[AFTER];
	double expected_before = samples / (1 / sample[BEFORE] + factor / sample[AFTER]);
	double variance = factor * expected_before * (sample[AFTER] + factor * sample[BEFORE]);

	return variance > 0 ? fabs(weights.of[AFTER] - factor * weights.of[BEFORE]) / sqrt(variance)
			    : 0;
}

static bool departs_from(const struct analysis *analysis, struct weights weights, double factor,
			 double least_deviations)
{
	double expected = factor * weights.of[BEFORE], after = weights.of[AFTER];

	return MAX(expected, after) >= LEAST_FACTOR * MIN(expected, after) &&
	       deviations(analysis, weights, factor) >= least_deviations;
}

/* The logarithm of its factor over the common one. Half a sample is added, to keep it finite. */
static double log_change(const struct analysis *analysis, struct weights weights)
{
	double half =
		MAX(analysis->sample.of[AFTER], analysis->factor * analysis->sample.of[BEFORE]) / 2;

	return log((weights.of[AFTER] + half) / (analysis->factor * weights.of[BEFORE] + half));
}

/* Whether @part has changed by another factor than the rest of @whole has, beyond noise. */
static bool differs_from_rest(const struct analysis *analysis, struct weights part,
			      struct weights whole)
{
	if (!is_on_both_sides(whole))
		return false;

	/* The variances of two parts add up to that of the whole, so this is a chi-squared test. */
	double distance = hypot(deviations(analysis, part, factor_of(whole)),
				deviations(analysis, minus(whole, part), factor_of(whole)));

	return distance >= EVIDENCE_DEVIATIONS;
}

/* Whether @part has changed, and the rest of @whole far less. */
static bool stands_out(const struct analysis *analysis, struct weights part, struct weights whole)
{
	return differs_from_rest(analysis, part, whole) &&
	       fabs(log_change(analysis, part)) >
		       2 * fabs(log_change(analysis, minus(whole, part)));
}

static bool has_part(struct weights whole, struct weights part, double least, enum side side)
{
	return part.of[side] > 0 && part.of[side] >= least * whole.of[side];
}

static bool has_part_on_both_sides(struct weights whole, struct weights part, double least)
{
	return has_part(whole, part, least, BEFORE) && has_part(whole, part, least, AFTER);
}

static bool makes_uneven(const struct analysis *analysis, struct weights part, struct weights whole)
{
	double apart = log_change(analysis, part) - log_change(analysis, minus(whole, part));

	return (has_part(whole, part, MINOR_PART, BEFORE) ||
		has_part(whole, part, MINOR_PART, AFTER)) &&
	       fabs(apart) > log(ALIKE_FACTOR) && differs_from_rest(analysis, part, whole);
}

static bool has_new_code(const struct graph_function *function)
{
	const uint32_t *size = function->code_size;

	return size[BEFORE] && size[AFTER] && size[BEFORE] != size[AFTER];
}

static bool has_same_code(const struct graph_function *function)
{
	return function->code_size[BEFORE] &&
	       function->code_size[BEFORE] == function->code_size[AFTER];
}

static double sample_weight(const struct profile *profile)
{
	double period = (double)profile->period, weight = profile->period_squares / period;

	return event_has_spans(profile->scan.query.event.event)
		       ? MIN(weight, period / LEAST_SAMPLES_OF_SPANS)
		       : weight;
}

static double steady_factor_of(const struct usage *before, const struct usage *after)
{
	if (before->counts_bytes)
		return 1;
	if (usage_is_known(before) && usage_is_known(after))
		return usage_cpus(before, 1) / usage_cpus(after, 1);
	return before->counts_occurrences && before->duration
		       ? (double)after->duration / (double)before->duration
		       : 0;
}

/* A piece of the profile that is large enough to tell by which factor it has changed. */
struct voter {
	struct weights weights;
	double vote;
};

typedef VECTOR(struct voter) voter_vector;

static struct error *find_voters(const struct analysis *analysis, voter_vector *voters)
{
	for (uint32_t i = 0; i < analysis->graph.edges.count; i++) {
		const struct graph_edge *edge = graph_edge(&analysis->graph, i);
		const struct graph_function *callee =
			graph_function(&analysis->graph, edge->callee);

		if (has_part_on_both_sides(analysis->whole, edge->own, LEAST_VOTER) &&
		    has_part_on_both_sides(analysis->sample, edge->own, LEAST_VOTER_SAMPLES) &&
		    !has_new_code(callee))
			TRY(vector_push(voters, (struct voter){ edge->own, is_of_system(callee)
										   ? VOTE_OF_SYSTEM
										   : 1 }));
	}
	return NULL;
}

/* The sum of the voters that agree with @factor. */
static struct voter support_for(const struct analysis *analysis, const voter_vector *voters,
				double factor)
{
	struct voter sum = {};

	vector_for_each(voter, voters) {
		if (departs_from(analysis, voter->weights, factor, AGREEMENT_DEVIATIONS))
			continue;
		sum.weights.of[BEFORE] += voter->weights.of[BEFORE];
		sum.weights.of[AFTER] += voter->weights.of[AFTER];
		sum.vote += voter->vote;
	}
	return sum;
}

/*
 * The factor that most pieces agree with, whatever their size: the piece that has changed may well
 * be the largest. A tie goes to the lower, which reads as one piece having grown.
 */
static struct error *find_common_factor(struct analysis *analysis)
{
	AUTO_VECTOR voter_vector voters = {};
	struct voter best = { .weights = analysis->whole };
	double steady = analysis->steady_factor;

	TRY(find_voters(analysis, &voters));
	vector_for_each(voter, &voters) {
		struct voter support = support_for(analysis, &voters, factor_of(voter->weights));

		if (support.vote > best.vote ||
		    (support.vote == best.vote &&
		     factor_of(support.weights) < factor_of(best.weights)))
			best = support;
	}
	analysis->factor = factor_of(best.weights);
	/*
	 * Pieces seldom keep their cost by chance, so half as many of those are enough. But if the
	 * whole has kept its cost too, what grew has displaced the rest, and those are just other
	 * threads.
	 */
	if (steady > 0 && 2 * support_for(analysis, &voters, steady).vote >= best.vote &&
	    departs_from(analysis, best.weights, steady, AGREEMENT_DEVIATIONS) &&
	    departs_from(analysis, analysis->whole, steady, EVIDENCE_DEVIATIONS))
		analysis->factor = steady;
	return NULL;
}

static void judge_edge(struct analysis *analysis, uint32_t number)
{
	const struct graph_edge *edge = graph_edge(&analysis->graph, number);
	const struct graph_function *caller = graph_function(&analysis->graph, edge->caller);
	const struct graph_function *callee = graph_function(&analysis->graph, edge->callee);
	struct function_facts *facts = &analysis->functions[edge->caller];

	analysis->edges[number] = (struct edge_facts){
		.differs_from_other_callers = stands_out(analysis, edge->total, callee->total),
		.differs_from_other_calls = stands_out(analysis, edge->total, caller->total),
		.is_only_caller = has_part_on_both_sides(callee->total, edge->total, NEARLY_ALL),
		.has_changed =
			departs_from(analysis, edge->total, analysis->factor, EVIDENCE_DEVIATIONS),
	};
	facts->is_uneven |= makes_uneven(analysis, edge->total, caller->total);
	facts->calls_own_code |= callee->nearness >= caller->nearness &&
				 has_part_on_both_sides(caller->total, edge->total, MINOR_PART);
	if (fabs(excess(analysis, edge->total)) > fabs(excess(analysis, facts->largest_call)))
		facts->largest_call = edge->total;
}

/* A function that only passes on the change of one callee has not changed as a whole. */
static void judge_function(struct analysis *analysis, uint32_t number)
{
	const struct graph_function *function = graph_function(&analysis->graph, number);
	struct function_facts *facts = &analysis->functions[number];
	struct weights rest = minus(function->total, facts->largest_call);

	facts->is_uneven |= makes_uneven(analysis, function->self, function->total);
	facts->changed_as_whole =
		!facts->is_uneven &&
		fabs(excess(analysis, facts->largest_call)) <
			NEARLY_ALL * fabs(excess(analysis, function->total)) &&
		departs_from(analysis, rest, analysis->factor, EVIDENCE_DEVIATIONS);
}

/* The way of one stack from its nearest frame to the root. */
struct climb {
	uint32_t charged;
	enum nearness
		nearness;  /* of the first function; those further from the author take no charge */
	bool is_proven;	   /* by a comparison of callers, which a guess does not overrule */
	bool seeks_caller; /* The evidence was against a caller that could take no charge. */
};

/* Whether the callee seems the same as it was, so that it must be called more or less often. */
static bool is_called_differently(const struct analysis *analysis, const struct climb *climb,
				  const struct graph_edge *edge)
{
	const struct graph_function *charged = graph_function(&analysis->graph, climb->charged);
	const struct function_facts *facts = &analysis->functions[edge->callee];

	if (is_of_system(charged))
		return false;
	if (has_same_code(charged) && has_new_code(graph_function(&analysis->graph, edge->caller)))
		return true;
	return facts->changed_as_whole && facts->calls_own_code && !has_new_code(charged);
}

/* Moves the charge as the edge suggests, and returns whether the climb goes on. */
static bool climb_edge(const struct analysis *analysis, struct climb *climb, uint32_t number)
{
	const struct graph_edge *edge = graph_edge(&analysis->graph, number);
	const struct graph_function *caller = graph_function(&analysis->graph, edge->caller);
	const struct graph_function *callee = graph_function(&analysis->graph, edge->callee);
	const struct edge_facts *facts = &analysis->edges[number];
	bool is_near = caller->nearness >= climb->nearness;

	if (!edge->caller)
		return false;
	if (!is_on_both_sides(callee->total) && is_on_both_sides(caller->total) &&
	    callee->nearness >= climb->nearness) {
		climb->charged = edge->callee;
		return false;
	}
	climb->seeks_caller |= facts->differs_from_other_callers;
	if (climb->seeks_caller && (is_near || caller->is_entry)) {
		climb->charged = edge->caller;
		climb->is_proven = true;
		climb->seeks_caller = false;
	}
	if (is_near && !climb->is_proven && facts->is_only_caller && facts->has_changed &&
	    is_called_differently(analysis, climb, edge))
		climb->charged = edge->caller;
	if (facts->differs_from_other_calls)
		return false;
	if (is_near && analysis->functions[edge->caller].changed_as_whole)
		climb->charged = edge->caller;
	return true;
}

static void charge_stacks(struct analysis *analysis, enum side side)
{
	const struct profile *profile = analysis->graph.profiles[side];
	const struct graph_call *calls = analysis->graph.calls[side];

	for (uint32_t i = 1; i < profile->calls.count; i++) {
		if (calls[i].own == 0)
			continue;

		uint32_t first = graph_edge(&analysis->graph, calls[i].edge)->callee;
		struct climb climb = { .charged = first,
				       .nearness =
					       graph_function(&analysis->graph, first)->nearness };

		for (uint32_t at = i; climb_edge(analysis, &climb, calls[at].edge);)
			at = outermost_call(profile, profile->calls.items[at].parent);
		analysis->functions[climb.charged].charged.of[side] += calls[i].own;
	}
}

static bool is_real_change(const struct analysis *analysis, struct weights weights)
{
	double steady = analysis->steady_factor;

	if (!departs_from(analysis, weights, analysis->factor, RESULT_DEVIATIONS))
		return false;
	/* What costs as much as it did has not changed, whatever the load on other threads. */
	if (steady > 0 && !departs_from(analysis, weights, steady, AGREEMENT_DEVIATIONS))
		return false;

	/* Code that a change has displaced does not all follow by quite the same factor. */
	double displacement = fabs(log(analysis->factor / factor_of(analysis->whole)));

	return fabs(log_change(analysis, weights)) >= log(LEAST_FACTOR) + displacement / 2 ||
	       (steady > 0 && fabs(log(analysis->factor / steady)) < log(LEAST_FACTOR));
}

static double shift_of_share(const struct analysis *analysis, struct weights weights)
{
	return weights.of[AFTER] / analysis->whole.of[AFTER] -
	       weights.of[BEFORE] / analysis->whole.of[BEFORE];
}

/* Whether the share of @total has moved as @charged has changed, and by more than a trifle. */
static bool shows_change(const struct analysis *analysis, struct weights total,
			 struct weights charged)
{
	double sign = copysign(1, excess(analysis, charged));

	return sign * shift_of_share(analysis, total) >
	       MINOR_PART * fabs(shift_of_share(analysis, charged));
}

/* The callee that has most of the change that @caller is charged with, and shows it; or 0. */
static uint32_t callee_with_change(const struct analysis *analysis, uint32_t caller)
{
	struct weights charged = analysis->functions[caller].charged;
	double largest_part = 0.5;
	uint32_t found = 0;

	for (uint32_t i = 0; i < analysis->graph.edges.count; i++) {
		const struct graph_edge *edge = graph_edge(&analysis->graph, i);
		double part = excess(analysis, edge->total) / excess(analysis, charged);

		if (edge->caller == caller && part > largest_part &&
		    is_real_change(analysis, edge->total) &&
		    shows_change(analysis, graph_function(&analysis->graph, edge->callee)->total,
				 charged)) {
			largest_part = part;
			found = edge->callee;
		}
	}
	return found;
}

/* The function to mark for a change of the charge of function @number; or 0 for none. */
static uint32_t function_to_mark(const struct analysis *analysis, uint32_t number)
{
	struct weights total = graph_function(&analysis->graph, number)->total;
	struct weights charged = analysis->functions[number].charged;
	double sign = copysign(1, excess(analysis, charged)), steady = analysis->steady_factor;

	if (shows_change(analysis, total, charged))
		return number;

	uint32_t callee = callee_with_change(analysis, number);

	if (callee)
		return callee;
	/* The share of a function that calls all the others stays the same, whatever it does. */
	if (sign * shift_of_share(analysis, total) >=
	    -MINOR_PART * fabs(shift_of_share(analysis, charged)))
		return number;

	/* A larger change elsewhere can take share from a function whose cost has clearly grown. */
	bool cost_shows_it = steady > 0 &&
			     sign * (total.of[AFTER] - steady * total.of[BEFORE]) > 0 &&
			     departs_from(analysis, total, steady, EVIDENCE_DEVIATIONS) &&
			     departs_from(analysis, total, analysis->factor, EVIDENCE_DEVIATIONS);

	return cost_shows_it ? number : 0;
}

/* Notes the change of the charge of function @number, if there is one. */
static void mark_beginning(struct analysis *analysis, uint32_t number)
{
	bool is_system = is_of_system(graph_function(&analysis->graph, number));
	struct weights charged = analysis->functions[number].charged;
	double change =
		excess(analysis, charged) /
		MAX(analysis->whole.of[AFTER], analysis->factor * analysis->whole.of[BEFORE]);

	if (fabs(change) < (is_system ? LEAST_CHANGE_OF_SYSTEM : LEAST_CHANGE) ||
	    !is_real_change(analysis, charged))
		return;

	uint32_t marked = function_to_mark(analysis, number);
	const struct graph_function *function = graph_function(&analysis->graph, marked);
	struct beginning beginning = { .identity = function->identity, .importance = fabs(change) };

	if (change > 0) {
		beginning.kind = function->total.of[BEFORE] > 0 ? BEGINS_GREW : BEGINS_NEW;
	} else {
		beginning.kind = function->total.of[AFTER] > 0 ? BEGINS_SHRANK : BEGINS_GONE;
		beginning.importance *= IMPORTANCE_OF_SHRINKING;
	}
	if (is_system)
		beginning.importance *= IMPORTANCE_OF_SYSTEM;
	if (marked && beginning.importance > analysis->functions[marked].beginning.importance)
		analysis->functions[marked].beginning = beginning;
}

struct error *find_beginnings(const struct profile *before, const struct profile *after,
			      beginning_vector *beginnings)
{
	if (!before->period || !after->period)
		return NULL;

	AUTO(analysis_deinit)
	struct analysis analysis = {
		.whole = { { (double)before->period, (double)after->period } },
		.sample = { { sample_weight(before), sample_weight(after) } },
		.steady_factor = steady_factor_of(&before->usage, &after->usage),
	};
	const struct call_graph *graph = &analysis.graph;

	TRY(call_graph_init(&analysis.graph, before, after));
	TRY_ALLOC(analysis.functions = calloc(graph->functions.count, sizeof(*analysis.functions)));
	TRY_ALLOC(analysis.edges = calloc(graph->edges.count + 1, sizeof(*analysis.edges)));
	TRY(find_common_factor(&analysis));
	for (uint32_t i = 0; i < graph->edges.count; i++)
		judge_edge(&analysis, i);
	for (uint32_t i = 1; i < graph->functions.count; i++)
		judge_function(&analysis, i);
	charge_stacks(&analysis, BEFORE);
	charge_stacks(&analysis, AFTER);
	for (uint32_t i = 1; i < graph->functions.count; i++)
		mark_beginning(&analysis, i);
	for (uint32_t i = 1; i < graph->functions.count; i++)
		if (analysis.functions[i].beginning.kind)
			TRY(vector_push(beginnings, analysis.functions[i].beginning));
	return NULL;
}

const char *beginning_kind_name(enum beginning_kind kind)
{
	static const char *const names[] = { "", "grew", "new", "shrank", "gone" };

	return names[kind];
}
