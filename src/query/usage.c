#include "query/usage.h"

#include <math.h>

#include "query/counters.h"

/* Fewer missing samples than this part would not show in a figure. */
#define NOTICEABLE_LOSS 0.005
#define LOW_COVERAGE 0.7
#define SAMPLES_TO_JUDGE_COVERAGE 100

struct busy_time {
	double seen, missing; /* nanoseconds */
	bool is_estimate;
};

/*
 * The samples of the source's event that are missing, including its part of those in shared rings.
 */
static struct losses find_losses(const struct scan_source *source)
{
	bool shares_rings =
		!event_has_spans(&source->session->recording.events.items[source->event]);
	struct losses own = {}, shared = {};
	uint64_t kept = 0;

	vector_for_each(slice, selection_pinned_slices(&source->selection)) {
		kept += slice_samples_taken(*slice);
		vector_for_each(losses, &(*slice)->losses) {
			if (!losses->event && shares_rings)
				losses_add(&shared, losses);
			else if (losses->event == source->event)
				losses_add(&own, losses);
		}
	}

	double part = kept ? MIN((double)source->volume.samples / (double)kept, 1) : 1;

	own.lost += llround(part * (double)shared.lost);
	own.overwritten += llround(part * (double)shared.overwritten);
	own.skipped += llround(part * (double)shared.skipped);
	own.throttles += shared.throttles;
	own.thinned += shared.thinned;
	return own;
}

static void add_sampled_time(struct busy_time *busy, const struct scan_source *source, double time)
{
	struct losses losses = find_losses(source);
	double missing = (double)losses_samples(&losses), kept = (double)source->volume.samples;

	busy->seen += time;
	if (kept > 0 && missing > NOTICEABLE_LOSS * kept) {
		busy->missing += time * missing / kept;
		busy->is_estimate = true;
	}
}

/* An event at a frequency has so many samples for each second of CPU time, unless it is thinned. */
static double time_by_frequency(const struct scan_source *source, uint32_t event, uint64_t samples)
{
	const struct session *session = source->session;
	uint64_t taken = samples;

	vector_for_each(slice, &source->selection.slices)
		taken += event ? 0 : slice_losses(*slice, 0).thinned;
	return (double)taken * SECOND /
	       (double)MAX(session->recording.events.items[event].attr.sample_freq, 1);
}

/* Finds the CPU time while @event was sampled by a counter, if there is one that tells it. */
static bool count_cpu_time(const struct session *session, uint32_t event, struct time_range range,
			   double *time)
{
	const struct history *history = &session->history;
	double sampled = 0, counted = 0, busy = 0, cpus;

	for (struct time_range part; history_take_unpaused(history, event, &range, &part);) {
		double length = (double)history_coverage(history, part);

		sampled += length;
		if (counted_busy_cpus(session, part, &cpus)) {
			counted += length;
			busy += cpus * length;
		}
	}
	/* A part may be too short to have a reading of its own. */
	*time = counted > 0 ? busy * (sampled / counted) : 0;
	return counted > 0;
}

/* Adds the CPU time behind a source's samples that are not idle. */
static void add_busy_time(struct busy_time *busy, const struct scan_source *source,
			  struct time_range range)
{
	const struct event *event = &source->session->recording.events.items[source->event];
	const struct perf_event_attr *attr = &event->attr;
	const struct volume *volume = &source->volume;
	double time;

	if (unit_is_time(event->unit))
		add_sampled_time(busy, source, (double)(volume->period - volume->idle_period));
	if (event->unit != UNIT_CYCLES)
		return;
	/* Cycles do not say how long they took, so the time comes from a counter beside them. */
	if (count_cpu_time(source->session, source->event, range, &time)) {
		busy->seen += time;
		busy->is_estimate |= attr->exclude_kernel || attr->exclude_user;
		return;
	}
	busy->is_estimate = true;
	if (attr->freq && attr->sample_freq)
		add_sampled_time(busy, source,
				 time_by_frequency(source, source->event,
						   volume->samples - volume->idle_samples));
}

double time_per_cycle(const struct scan_source *source, uint32_t event, struct time_range range)
{
	const struct history *history = &source->session->history;
	uint64_t samples = 0, cycles = 0;
	double time;

	vector_for_each(slice, &source->selection.slices) {
		for (size_t i = 0; i < (*slice)->samples.count; i++) {
			struct entry sample = entry_of_sample(history, *slice, i);
			const struct context_key *context =
				context_at(history, sample.site.context);

			if (context->event != event || !context->comm->thread->tid)
				continue;
			samples += sample.count;
			cycles += sample.period;
		}
	}
	if (!cycles)
		return 0;
	if (count_cpu_time(source->session, event, range, &time) && time > 0)
		return time / (double)cycles;
	return time_by_frequency(source, event, samples) / (double)cycles;
}

/* The CPU time of the tasks that a clock has sampled, by a counter beside it; or 0. */
static double counted_time(const struct scan_source *source, struct time_range range)
{
	const struct session *session = source->session;
	const struct event *event = &session->recording.events.items[source->event];
	double time;

	if (session->recording.counts_tasks && event->unit == UNIT_CPU_NANOSECONDS &&
	    count_cpu_time(session, source->event, range, &time))
		return time;
	return 0;
}

uint64_t nominal_period(const struct perf_event_attr *clock)
{
	return clock->freq ? SECOND / MAX(clock->sample_freq, 1) : clock->sample_period;
}

struct sentence coverage_caveat(const struct perf_event_attr *clock, double sampled_time,
				double counted_time)
{
	const char *cause = "tasks that are shorter than a period get none; raise -F, or run as "
			    "root without --call-graph dwarf";

	if (clock->exclude_user || sampled_time >= LOW_COVERAGE * counted_time ||
	    counted_time < SAMPLES_TO_JUDGE_COVERAGE * (double)nominal_period(clock))
		return (struct sentence){};
	if (clock->exclude_kernel)
		cause = "the rest is in the kernel, or in tasks that are shorter than a period; "
			"root can sample both";
	return format_sentence("the samples cover only %.0f%% of the CPU time: %s",
			       100 * sampled_time / counted_time, cause);
}

static uint64_t event_coverage(const struct session *session, struct time_range range,
			       const void *choice)
{
	uint32_t event = event_position_in(session, *(const struct event_choice *)choice);

	return event == UINT32_MAX ? 0 : history_event_coverage(&session->history, event, range);
}

static uint64_t cpu_coverage(const struct session *session, struct time_range range,
			     const void *context)
{
	(void)context;
	return history_event_coverage(&session->history, cpu_event_of(session), range);
}

uint64_t sessions_cpu_coverage(struct session *const *sessions, size_t count,
			       struct time_range range)
{
	return sessions_coverage_by(sessions, count, range, cpu_coverage, NULL);
}

/* Wall time counts only while CPU time was sampled, but waits by themselves count all the time. */
static void allow_for_cpu_pauses(struct usage *usage, const struct query *query,
				 struct time_range range)
{
	uint64_t paused = sessions_coverage(query->sessions, query->session_count, range) -
			  sessions_cpu_coverage(query->sessions, query->session_count, range);
	uint64_t with_cpu = saturating_sub(usage->duration, paused);
	uint64_t *running = &usage->states.by_state[STATE_RUNNING];

	if (query->event.event == &wall_event)
		usage->duration = with_cpu;
	else if (paused && with_cpu)
		*running =
			(uint64_t)((double)*running * (double)usage->duration / (double)with_cpu);
}

/* Waits may have been sampled for only the later part of the range. */
static struct usage usage_of_waits(const struct scan *scan)
{
	struct time_range range = scan->query.range;
	struct usage usage = { .time_per_period = 1 };
	uint64_t period = 0, since = UINT64_MAX;

	vector_for_each(source, &scan->sources) {
		const struct history *history = &source->session->history;

		usage.samples += source->volume.samples;
		period += source->volume.period;
		since = MIN(since, history_offset_of(history, history->waits_since));
		for (enum thread_state state = 0; state < THREAD_STATES; state++)
			usage.states.by_state[state] += source->volume.states.by_state[state];
		usage.states.idling += source->volume.states.idling;
		usage.states.idle_waits += source->volume.states.idle_waits;
		usage.states.has_parked_go_threads |= source->volume.states.has_parked_go_threads;

		struct losses losses = find_losses(source);

		losses_add(&usage.losses, &losses);
	}
	range.from = CLAMP(since, range.from, MAX(range.from, range.to));
	usage.duration = sessions_coverage(scan->query.sessions, scan->query.session_count, range);
	if (scan->sources.count == 1)
		usage.duration = saturating_sub(
			usage.duration,
			history_time_without_waits(&scan->sources.items->session->history, range));
	allow_for_cpu_pauses(&usage, &scan->query, range);
	usage.busy = usage_cpus(&usage, period);
	return usage;
}

struct usage scan_usage(const struct scan *scan)
{
	if (event_has_waits(scan->query.event.event))
		return usage_of_waits(scan);

	struct time_range range = scan->query.range;
	uint64_t period = 0, kernel_period = 0;
	struct usage usage = { .duration = sessions_coverage_by(
				       scan->query.sessions, scan->query.session_count, range,
				       event_coverage, &scan->query.event) };
	struct busy_time busy = {};

	vector_for_each(source, &scan->sources) {
		double counted = counted_time(source, range);
		struct busy_time own = {};

		usage.samples += source->volume.samples;
		period += source->volume.period - source->volume.idle_period;
		kernel_period += source->volume.kernel_period;
		add_busy_time(&own, source, range);
		/* A ring that the target shares may have lost only the samples of other tasks. */
		if (counted > 0)
			own.missing = MIN(own.missing, MAX(counted - own.seen, 0));
		busy.seen += own.seen;
		busy.missing += own.missing;
		busy.is_estimate |= own.is_estimate;
		usage.counted_time += counted;

		struct losses losses = find_losses(source);

		losses_add(&usage.losses, &losses);
	}
	usage.counts_occurrences =
		scan->query.event.event && scan->query.event.event->unit == UNIT_OCCURRENCES;
	usage.counts_bytes = event_has_bytes(scan->query.event.event);
	usage.is_estimate = busy.is_estimate;
	usage.sampled_time = usage.counted_time > 0 ? busy.seen + busy.missing : 0;
	usage.missing = busy.seen > 0 ? busy.missing / busy.seen : 0;
	if (period)
		usage.time_per_period = busy.seen / (double)period;
	else if (scan->query.event.event && scan->query.event.event->unit == UNIT_CPU_NANOSECONDS)
		usage.time_per_period = 1;
	/* Without timestamps, a recording has no length. */
	if (usage.duration < MILLISECOND)
		usage.duration = 0;
	usage.busy = usage_cpus(&usage, period);
	usage.kernel = usage_cpus(&usage, kernel_period);
	return usage;
}

struct error *query_usage(const struct query *query, struct usage *usage)
{
	AUTO(scan_deinit) struct scan scan = {};
	struct query bare = *query;

	bare.keys = 0;
	TRY(scan_init(&scan, &bare));
	TRY(scan_samples(&scan, scan_ignore, NULL));
	*usage = scan_usage(&scan);
	return NULL;
}
