#include "query/call_times.h"

#include "query/usage.h"

void call_times_deinit(struct call_times *times)
{
	vector_for_each(function, &times->functions) {
		vector_free(&function->lengths);
		vector_free(&function->buckets);
		vector_free(&function->slowest);
	}
	vector_free(&times->functions);
	scan_deinit(&times->scan);
	*times = (struct call_times){};
}

static struct error *find_function(struct call_times *times, const struct label_key *label,
				   struct timed_function **result)
{
	vector_for_each(function, &times->functions) {
		*result = function;
		if (function->symbol == label->symbol && function->dso == label->dso)
			return NULL;
	}
	TRY(vector_push(&times->functions,
			(struct timed_function){ .symbol = label->symbol, .dso = label->dso }));
	*result = vector_last(&times->functions);
	return NULL;
}

static struct error *keep_if_slow(struct timed_function *function, struct timed_call call)
{
	__auto_type slowest = &function->slowest;
	size_t at = PARTITION_POINT(i, slowest->count, slowest->items[i].length >= call.length);

	if (at == MAX_SLOWEST_CALLS)
		return NULL;
	TRY(vector_reserve(slowest, slowest->count + 1));
	vector_splice(slowest, at, 0, 1);
	slowest->items[at] = call;
	slowest->count = MIN(slowest->count, MAX_SLOWEST_CALLS);
	return NULL;
}

static struct error *add_call(void *context, const struct scanned *scanned)
{
	struct call_times *times = context;
	const struct span *span = scanned->entry->span;
	const struct selection *selection = &scanned->source->selection;
	uint64_t end = MIN(span->to, selection->times.to), origin = selection->history->origin;
	struct timed_call call = { .range = { MAX(span->from, selection->times.from) - origin,
					      end - origin },
				   .began = span->from - origin,
				   .length = call_length(span, end),
				   .comm = scanned->context->comm,
				   .is_unfinished = span->is_unfinished || span->to > end,
				   .shares_threads = span->shares_threads };
	struct timed_function *function;

	/* A call that reaches across evicted time is visited once for each part. */
	if (scanned->is_hidden || scanned->entry->times.to != end)
		return NULL;
	TRY(find_function(times, scan_label(&times->scan, scanned->label), &function));
	if (span->to != STILL_OPEN)
		call.length = saturating_sub(call.length, span->to - end);
	if (call.is_unfinished)
		function->unfinished++;
	else if (call.length)
		TRY(vector_push(&function->lengths, call.length));
	else
		function->untimed++;
	return call.length ? keep_if_slow(function, call) : NULL;
}

static int by_calls(const void *left, const void *right)
{
	const struct timed_function *a = left, *b = right;
	int order = COMPARE(timed_function_calls(b), timed_function_calls(a));

	return order ? order : strcmp(a->symbol->text, b->symbol->text);
}

/* The bounds are 1, 2 and 5 times a power of ten, and the first bucket ends at a microsecond. */
static uint64_t bucket_after(uint64_t least)
{
	uint64_t digit = least;

	if (!least)
		return MICROSECOND;
	while (digit >= 10)
		digit /= 10;
	return saturating_add(least, digit == 2 ? least + least / 2 : least);
}

static struct error *fill_buckets(struct timed_function *function)
{
	uint64_t least = 0;

	vector_for_each(length, &function->lengths) {
		while (*length >= bucket_after(least) && least != UINT64_MAX) {
			least = bucket_after(least);
			if (function->buckets.count)
				TRY(vector_push(&function->buckets,
						(struct call_bucket){ .least = least }));
		}
		if (!function->buckets.count)
			TRY(vector_push(&function->buckets,
					(struct call_bucket){ .least = least }));
		vector_last(&function->buckets)->count++;
	}
	return NULL;
}

static bool is_fork(const struct task_event *event)
{
	const struct comm *comm = event->comm;
	const struct process *process = comm->thread->process;

	return !event->is_exit && !comm->exec && !comm->from_exec && process->parent &&
	       comm->thread->tid == process->pid;
}

static uint64_t count_forks(const struct scan *scan)
{
	uint64_t forks = 0;

	vector_for_each(source, &scan->sources)
		vector_for_each(slice, &source->selection.slices)
			vector_for_each(event, &(*slice)->task_events)
				forks += is_fork(event);
	return forks;
}

struct error *call_times_init(struct call_times *times, const struct query *asked)
{
	static const struct event calls = { .name = CALL_EVENT, .unit = UNIT_CALL_NANOSECONDS };
	struct query query = { .sessions = asked->sessions,
			       .session_count = asked->session_count,
			       .event.event = &calls,
			       .range = asked->range,
			       .filter = asked->filter,
			       .keys = KEY_BIT(SORT_DSO) | KEY_BIT(SORT_SYM) };

	*times = (struct call_times){};
	for (size_t i = 0; i < query.session_count; i++)
		if (session_is_summed(query.sessions[i]))
			return error_new("so long a time is loaded as sums, without its single "
					 "calls; choose a shorter one");
	TRY(scan_init(&times->scan, &query));
	TRY(scan_samples(&times->scan, add_call, times));
	times->lost = scan_usage(&times->scan).losses.lost;
	times->has_gap = scan_usage(&times->scan).losses.throttles;
	times->forks = count_forks(&times->scan);
	vector_for_each(function, &times->functions) {
		vector_sort(&function->lengths, compare_times);
		TRY(fill_buckets(function));
	}
	vector_sort(&times->functions, by_calls);
	/* The scan still holds the names and the threads, and the history may evict the slices. */
	scan_unpin(&times->scan);
	return NULL;
}

uint64_t timed_function_percentile(const struct timed_function *function, unsigned per_mille)
{
	size_t rank = ROUND_UP(function->lengths.count * per_mille, 1000) / 1000;

	return rank ? function->lengths.items[rank - 1] : 0;
}

struct sentence call_times_caveat(const struct call_times *times)
{
	if (times->has_gap)
		return format_sentence("calls are missing: the probes were removed early, or left "
				       "out of some processes");
	if (!times->lost && times->forks)
		return format_sentence("a call in the first millisecond of a forked process may be "
				       "missing, and %s %s forked",
				       format_count(times->forks).text,
				       times->forks == 1 ? "was" : "were");
	if (!times->lost)
		return (struct sentence){};
	return format_sentence("about %s calls are missing, as ptop could not keep up",
			       format_count(ROUND_UP(times->lost, 2) / 2).text);
}

struct sentence timed_function_remark(const struct timed_function *function)
{
	struct label unfinished =
		format_label("%s unfinished", format_count(function->unfinished).text);

	if (!function->untimed)
		return format_sentence("%s", function->unfinished ? unfinished.text : "");
	return format_sentence(
		"%s%s%s without a time: %s not seen to return, as after an exception",
		function->unfinished ? unfinished.text : "", function->unfinished ? "; " : "",
		format_count(function->untimed).text,
		function->untimed == 1 ? "it was" : "they were");
}

struct label call_bucket_label(const struct call_bucket *bucket)
{
	return format_label("%s - %s", bucket->least ? format_latency(bucket->least).text : "0",
			    format_latency(bucket_after(bucket->least)).text);
}

size_t call_bucket_bar(const struct timed_function *function, const struct call_bucket *bucket,
		       size_t width)
{
	uint64_t most = 1;

	vector_for_each(other, &function->buckets)
		most = MAX(most, other->count);
	return ROUND_UP(bucket->count * width, most) / most;
}
