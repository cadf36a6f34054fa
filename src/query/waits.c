#include "query/waits.h"

void wait_tally_deinit(struct wait_tally *tally)
{
	vector_free(&tally->rows);
	table_deinit(&tally->threads);
}

static struct wait_facts facts_of(const struct scanned *scanned)
{
	return context_wait(&scanned->source->session->recording, scanned->context);
}

struct error *wait_tally_add(struct wait_tally *tally, uint32_t row, const struct scanned *scanned)
{
	struct wait_facts facts = facts_of(scanned);
	uint64_t thread = (uintptr_t)scanned->context->comm->thread;
	uint32_t number;

	while (tally->rows.count <= row)
		TRY(vector_push(&tally->rows, (struct row_waits){}));

	struct row_waits *waits = &tally->rows.items[row];

	waits->by_kind[facts.state == STATE_RUNNING ? WAIT_KINDS : facts.kind] += scanned->period;
	/* A sum does not tell how long its longest part was. */
	if (facts.state == STATE_RUNNING || scanned->source->session->has_summed_waits)
		return NULL;
	if (!tally->threads.count)
		tally->threads = TABLE_OF(struct wait_so_far, uint64_t);
	TRY(table_intern(&tally->threads, &thread, &number));

	struct wait_so_far *wait = table_at(&tally->threads, number);

	wait->length = (wait->end == scanned->time ? wait->length : 0) + scanned->period;
	wait->end =
		scanned->sample->cpu == UNKNOWN_CPU ? scanned->time + scanned->period : UINT64_MAX;
	waits->longest = MAX(waits->longest, wait->length);
	return NULL;
}

struct row_waits wait_tally_of(const struct wait_tally *tally, uint32_t row)
{
	return row < tally->rows.count ? tally->rows.items[row] : (struct row_waits){};
}

const char *row_waits_kind(const struct row_waits *waits)
{
	size_t most = 0;

	for (size_t kind = 1; kind < ARRAY_SIZE(waits->by_kind); kind++)
		if (waits->by_kind[kind] > waits->by_kind[most])
			most = kind;
	if (!waits->by_kind[most])
		return "";
	return most == WAIT_KINDS ? thread_state_name(STATE_RUNNING) : wait_kind_name(most);
}

struct state_count {
	struct table *threads;
	struct time_range range;
};

static struct error *count_state(void *context, const struct scanned *scanned)
{
	const struct state_count *count = context;
	uint64_t thread = (uintptr_t)scanned->context->comm->thread;
	double length = (double)time_range_length(count->range) / STATE_CELLS;
	double from = (double)(scanned->time - count->range.from),
	       to = from + (double)scanned->period;
	uint32_t number;

	TRY(table_intern(count->threads, &thread, &number));

	struct thread_states *states = table_at(count->threads, number);

	for (size_t cell = (size_t)(from / length);
	     cell < STATE_CELLS && (double)cell * length < to; cell++)
		states->cells[cell][facts_of(scanned).state] +=
			(float)((MIN(to, (double)(cell + 1) * length) -
				 MAX(from, (double)cell * length)) /
				length);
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
	return scan_samples(&scan, count_state, &(struct state_count){ threads, scan.query.range });
}
