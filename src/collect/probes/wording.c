#include "collect/probes/wording.h"

#include "base/shorten.h"

static bool is_of_heap(const struct probing *probing)
{
	return probing->request.subject.purpose == FOR_HEAP;
}

static struct sentence subject_of(const struct probing *probing)
{
	const text_vector *known =
		probing->functions.count ? &probing->functions : &probing->request.subject.names;

	if (is_of_heap(probing) && !known->count)
		return format_sentence("the allocator");
	if (!known->count)
		return format_sentence("the function");
	return format_sentence(
		"%s%s%s", is_of_heap(probing) ? "the allocator of " : "",
		text_abridged(known->items[0], 200).text,
		known->count > 1 ? format_label(" and %zu more", known->count - 1).text : "");
}

static struct label format_share(double share)
{
	if (share < 0.001)
		return format_label("under 0.1%%");
	return format_label("%.*f%%", share < 0.1, 100 * share);
}

static struct label format_budget(const struct probing *probing)
{
	return format_label("%g%%", 100 * probing->request.budget);
}

static struct label cost_of_call(const struct probing *probing)
{
	struct hit_costs costs = probing->status.costs;

	return format_latency((probing->has_stepped_entry ? costs.stepped : costs.emulated) +
			      costs.stepped);
}

static struct label rate_of(const struct probing *probing)
{
	return format_count((uint64_t)probing->status.calls_per_second);
}

static const char *first_missing_name(const struct probing *probing)
{
	const text_vector *names = &probing->request.subject.names;

	for (size_t i = 0; i < names->count; i++)
		if (!(probing->found_names >> i & 1))
			return names->items[i];
	return NULL;
}

struct sentence describe_lack(const struct probing *probing)
{
	if (probing->refusal)
		return format_sentence("%s", probing->refusal->message);
	if (is_of_heap(probing))
		return format_sentence("the target has no malloc that ptop can find, as with Go or "
				       "a stripped static program; --memory works for any");
	if (!first_missing_name(probing))
		return format_sentence("the function's file cannot be reached any more");
	return format_sentence("the target has no function '%s' so far; one that was inlined "
			       "or stripped, or that an interpreter or a JIT runs, cannot be timed",
			       text_abridged(first_missing_name(probing), 200).text);
}

struct sentence describe_launch(const struct probing *probing)
{
	return format_sentence(
		"probing %s, at about %s a call; beyond %s of a process's time, the probes %s",
		subject_of(probing).text, cost_of_call(probing).text, format_budget(probing).text,
		is_of_heap(probing) && probing->probes->detaches_quickly ? "go to bursts"
									 : "are removed");
}

struct sentence describe_offer(const struct probing *probing)
{
	struct sentence rate = format_sentence("%s is called %s times a second",
					       subject_of(probing).text, rate_of(probing).text);

	if (probing->status.share > probing->request.budget)
		return format_sentence("%s, so probes would cost %s more time; bursts of %s keep "
				       "that within %s, and give estimates",
				       rate.text, format_share(probing->status.share).text,
				       format_wait(BURST_LENGTH).text, format_budget(probing).text);
	return format_sentence("%s; at about %s a call, probes cost %s of its time, and a guard "
			       "keeps them within %s",
			       rate.text, cost_of_call(probing).text,
			       format_share(probing->status.share).text,
			       format_budget(probing).text);
}

struct sentence describe_refusal(const struct probing *probing)
{
	return format_sentence(
		"%s is called %s times a second, so probes would cost %s more time, and the budget "
		"is %s; %s, or raise --probe-budget",
		subject_of(probing).text, rate_of(probing).text,
		format_share(probing->status.share).text, format_budget(probing).text,
		is_of_heap(probing) ? "bursts need Linux 6.6.35 or 6.10, so use --memory"
				    : "time a caller of it");
}

struct sentence describe_bursts(const struct probing *probing)
{
	return format_sentence("the allocator's probes cost more than %s of a process's time, so "
			       "they go to bursts, and give estimates",
			       format_budget(probing).text);
}

struct sentence describe_removal(const struct probing *probing)
{
	if (!probing->status.payer && probing->has_run)
		return format_sentence("the probes on %s have been removed: %s",
				       subject_of(probing).text, probing->status.failure.text);
	if (!probing->status.payer)
		return format_sentence("cannot probe %s: %s", subject_of(probing).text,
				       probing->status.failure.text);

	struct probe_use paid = probing->status.paid;
	double hits_per_second = (double)paid.hits / to_seconds(MAX(paid.elapsed, 1));
	/* A call has two hits of its own. The allocator has more, as free() is not among its calls.
	 */
	bool is_by_others = !is_of_heap(probing) && paid.hits > 4 * paid.calls;

	return format_sentence(
		"the probes on %s have been removed, and no later call is counted: they were hit "
		"%s "
		"times a second%s and took %s of the time of process %d; --probe-budget is %s",
		subject_of(probing).text, format_count((uint64_t)hits_per_second).text,
		is_by_others ? ", mostly by other calls that return to the same place," : "",
		format_share(probe_use_paid_share(paid)).text, probing->status.payer,
		format_budget(probing).text);
}

struct sentence describe_probing(const struct probing *probing)
{
	if (!probing || probing->state != PROBING_RUNS)
		return probing && probing->has_run
			       ? format_sentence("Not probed any more: %s.", probing->verdict.text)
			       : (struct sentence){};
	return format_sentence("By probes on %s in %zu process%s%s. They cost %s of the time of "
			       "the one that pays most, and may cost %s.",
			       subject_of(probing).text, probing->status.processes,
			       probing->status.processes == 1 ? "" : "es",
			       probing->status.mode == GUARD_BURSTS ? ", in bursts" : "",
			       format_share(probing->status.share).text,
			       format_budget(probing).text);
}
