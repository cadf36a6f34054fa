/* Says what a range cannot tell, since a reader would take a lack of findings for health. */
#include "query/cmdlines.h"
#include "query/usage.h"
#include "why/tally.h"

#define NOTABLE_PERCENT 5

#define note(analysis, ...) text_vector_note(&(analysis)->findings->unmeasured, __VA_ARGS__)

static struct error *note_cpu(struct analysis *analysis)
{
	struct usage usage;
	struct query query;

	TRY(analysis_cpu_query(analysis, analysis->query.range, &query));
	if (!query.event.event)
		return note(analysis, "CPU time, as no event stands for it");
	TRY(query_usage(&query, &usage));

	double missing = usage_missing_percent(&usage, losses_samples(&usage.losses));

	return missing >= NOTABLE_PERCENT
		       ? note(analysis, "%.0f%% of the samples, which were lost", missing)
		       : NULL;
}

static struct error *note_waits(struct analysis *analysis, uint64_t recorded)
{
	struct usage usage;
	struct query query;

	TRY(analysis_query(analysis, UNIT_WAIT_NANOSECONDS, analysis->query.range, &query));

	uint64_t with_waits = query.event.event ? time_with_waits(&query, query.range) : 0;

	if (!with_waits)
		return note(
			analysis,
			"waits for locks, peers, the disk or a CPU, which need --off-cpu (key w)");
	if (percent(saturating_sub(recorded, with_waits), recorded) >= NOTABLE_PERCENT &&
	    recorded - with_waits > SECOND / 2)
		TRY(note(analysis, "waits, for %s of the time",
			 format_duration(recorded - with_waits).text));
	TRY(query_usage(&query, &usage));
	return usage.states.has_parked_go_threads
		       ? note(analysis, "the waits of goroutines, which hold no thread")
		       : NULL;
}

static struct error *note_sample(void *is_seen, const struct scanned *scanned)
{
	*(bool *)is_seen |= !scanned->is_hidden;
	return NULL;
}

/* A pid with a typing error in it must not get a clean bill of health. */
static struct error *note_absent_tasks(struct analysis *analysis)
{
	AUTO_VECTOR event_choices events = {};
	struct query query = analysis->query;
	bool is_seen = analysis->findings->list.count ||
		       !(filter_chooses_tasks(query.filter) || query.filter->comms.count);

	TRY(events_of_sessions(query.sessions, query.session_count, &events));
	for (size_t i = 0; i < events.count && !is_seen; i++) {
		AUTO(scan_deinit) struct scan scan = {};

		query.event = events.items[i];
		TRY(analysis_scan(analysis, &scan, &query, note_sample, &is_seen));
	}
	return is_seen ? NULL
		       : note(analysis,
			      "the chosen tasks, of which this time has no sample at all");
}

struct error *note_unmeasured(struct analysis *analysis)
{
	const struct query *asked = &analysis->query;
	uint64_t length = time_range_length(asked->range);
	uint64_t recorded = sessions_coverage(asked->sessions, asked->session_count, asked->range);
	struct query pages;

	if (!recorded)
		return error_new("nothing was recorded in that time");
	TRY(note_absent_tasks(analysis));
	if (percent(length - recorded, length) >= NOTABLE_PERCENT ||
	    length - recorded > 60 * SECOND)
		TRY(note(analysis, "%s of this time, which the recording lacks",
			 format_duration(length - recorded).text));
	if (analysis->sum_length)
		TRY(note(analysis,
			 "spikes and stalls that took less than about %s of a thread's time, which "
			 "a shorter range would show",
			 format_duration(analysis->sum_length).text));
	TRY(note_cpu(analysis));
	TRY(note_waits(analysis, recorded));
	TRY(analysis_query(analysis, UNIT_RESIDENT_BYTES, asked->range, &pages));
	return pages.event.event ? NULL
				 : note(analysis, "OOM kills and the code that takes memory, which "
						  "need root and --memory (key R)");
}
