#include "query/waits.h"

void wait_tally_deinit(struct wait_tally *tally)
{
	vector_free(&tally->rows);
	map_deinit(&tally->periods);
}

static struct wait_facts facts_of(const struct scanned *scanned)
{
	return context_wait(&scanned->source->session->recording, scanned->context);
}

static struct error *count_text(struct wait_tally *tally, uint32_t row, const char *text,
				uint64_t period, struct leading_text *leader)
{
	if (!*text || !period) {
		leader->period_without += period;
		return NULL;
	}

	uint64_t key = hash_mix(hash_bytes(text, strlen(text)), row);
	uint64_t before = map_get(&tally->periods, key);
	uint64_t with_any = leader->period + leader->period_of_others + period;

	leader->others += leader->text && !before;
	if (before + period > leader->period) {
		leader->text = text;
		leader->period = before + period;
	}
	leader->period_of_others = with_any - leader->period;
	return map_set(&tally->periods, key, before + period);
}

struct error *wait_tally_add(struct wait_tally *tally, uint32_t row, const struct scanned *scanned)
{
	struct wait_facts facts = facts_of(scanned);

	TRY(vector_fill(&tally->rows, (size_t)row + 1));

	struct row_waits *waits = &tally->rows.items[row];

	if (facts.state != STATE_UNKNOWN)
		waits->by_kind[facts.state == STATE_RUNNING ? WAIT_KINDS : facts.kind] +=
			scanned->period;
	if (!*facts.chain)
		waits->longest = MAX(waits->longest, time_range_length(scanned->entry->times));
	TRY(count_text(tally, row, facts.resource, scanned->period, &waits->resource));
	return count_text(tally, row, facts.chain, scanned->period, &waits->chain);
}

struct row_waits wait_tally_of(const struct wait_tally *tally, uint32_t row)
{
	return row < tally->rows.count ? tally->rows.items[row] : (struct row_waits){};
}

void spread_over_cells(const struct scanned *scanned, struct time_range range, float *cells,
		       size_t count, size_t stride)
{
	/* A sample, and a wait that stands for others like it, fill as much time as they weigh. A
	 * cause weighs more because several threads wait for it. */
	uint64_t least = selection_is_replaced(&scanned->source->selection) ? 1 : scanned->period;
	double length = (double)MAX(time_range_length(scanned->entry->times), least);
	double width = (double)time_range_length(range) / (double)count;
	double from = (double)saturating_sub(scanned->time, range.from), to = from + length;

	for (size_t cell = MIN((size_t)(from / width), count - 1);
	     cell < count && (double)cell * width < to; cell++) {
		double end = cell + 1 == count ? to : MIN(to, (double)(cell + 1) * width);

		cells[cell * stride] += (float)((end - MAX(from, (double)cell * width)) /
						MAX(length, 1) * (double)scanned->period);
	}
}

struct state_count {
	struct table *threads;
	struct time_range range;
};

static unsigned fine_state_of(struct wait_facts facts)
{
	if (facts.state != STATE_SLEEPING)
		return facts.state;
	if (facts.kind == WAIT_GIL || wait_is_for_lock(facts))
		return SLEEPS_ON_LOCK;
	if (facts.kind == WAIT_POLL || facts.kind == WAIT_NETWORK || facts.kind == WAIT_PIPE)
		return SLEEPS_ON_INPUT;
	return facts.kind == WAIT_SLEEP ? SLEEPS_ON_TIMER : STATE_SLEEPING;
}

static struct error *count_state(void *context, const struct scanned *scanned)
{
	const struct state_count *count = context;
	uint64_t thread = (uintptr_t)scanned->context->comm->thread;
	uint32_t number;

	TRY(table_intern(count->threads, &thread, &number));

	struct thread_states *states = table_at(count->threads, number);

	spread_over_cells(scanned, count->range,
			  &states->cells[0][fine_state_of(facts_of(scanned))], STATE_CELLS,
			  FINE_STATES);
	return NULL;
}

struct error *thread_states_count(struct table *threads, const struct query *query)
{
	static const struct filter filter;
	AUTO(scan_deinit) struct scan scan = {};
	struct query wall = { query->sessions,
			      query->session_count,
			      { &wall_event, 0 },
			      query->range,
			      .filter = &filter };

	TRY(scan_init(&scan, &wall));
	scan.skips_frames = true;
	TRY(scan_samples(&scan, count_state, &(struct state_count){ threads, scan.query.range }));

	float width = (float)time_range_length(scan.query.range) / STATE_CELLS;

	for (uint32_t i = 0; i < threads->count; i++) {
		struct thread_states *states = table_at(threads, i);

		for (size_t cell = 0; cell < STATE_CELLS; cell++)
			for (unsigned state = 0; state < FINE_STATES; state++)
				states->cells[cell][state] /= width;
	}
	return NULL;
}
