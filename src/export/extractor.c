#include "export/extractor.h"

#include "export/extract_contexts.h"
#include "export/extract_stacks.h"
#include "export/extract_tasks.h"
#include "query/branch.h"

/* A round is due whenever the names of some binary arrive. This bounds those of a busy JIT. */
#define MAX_ROUNDS 1000
#define LONGEST_WAIT_IN_ROWS (31 * DAY)
#define LOOKAHEAD ((size_t)12)

enum phase { COUNTING, NAMING, DONE };

/*
 * One session. A scan is about one event, so there is one for each, and a sample goes to its own.
 */
struct input {
	struct session *session;
	struct selection selection;
	VECTOR(struct scan) scans; /* as the extract's events */
	uint32_t *scan_of_event;   /* + 1; by position in the session */
	bool has_spans;
	struct branch_test branch_test;
	struct task_copier tasks;
	struct context_copier contexts;
	struct stack_copier stacks;
};

struct extractor {
	struct extract_request request; /* it points to the next three */
	struct filter filter;
	char *text;
	text_vector branch;
	event_choices events;
	struct extract *extract;

	struct input *inputs; /* as the query's sessions */
	struct table totals;
	VECTOR(struct extract_total) arrivals; /* samples that are yet to be added to those */
	enum phase phase;
	size_t input, slice; /* the next to work on */
	size_t first_sample; /* of that input */
	uint32_t event;	     /* of the sample in hand */
	uint64_t slices_done, slice_count;

	unsigned round;
	bool lacks_names; /* so the phase is to be done again */
	uint64_t epoch;	  /* when the phase was begun */
};

#define for_each_input(input, extractor)                                                           \
	for (struct input *input = (extractor)->inputs;                                            \
	     input && input < (extractor)->inputs + (extractor)->request.query.session_count;      \
	     input++)

static struct workspace *workspace_of(const struct extractor *extractor)
{
	return extractor->request.query.sessions[0]->workspace;
}

/* Leaves its slices pinned. */
static void clear_input(struct input *input)
{
	vector_for_each(scan, &input->scans)
		scan_deinit(scan);
	vector_free(&input->scans);
	free(input->scan_of_event);
	branch_test_deinit(&input->branch_test);
	task_copier_deinit(&input->tasks);
	context_copier_deinit(&input->contexts);
	stack_copier_deinit(&input->stacks);
	*input = (struct input){ input->session, .selection = input->selection };
}

void extractor_free(struct extractor *extractor)
{
	if (!extractor)
		return;
	for_each_input(input, extractor) {
		clear_input(input);
		selection_deinit(&input->selection);
	}
	free(extractor->inputs);
	vector_free(&extractor->arrivals);
	table_deinit(&extractor->totals);
	filter_deinit(&extractor->filter);
	text_vector_free(&extractor->branch);
	vector_free(&extractor->events);
	free(extractor->text);
	free(extractor);
}

static struct error *begin_input(struct extractor *extractor, struct input *input)
{
	struct extract *extract = extractor->extract;
	struct session *session = input->session;
	struct query query = extractor->request.query;
	struct extract_host host;

	clear_input(input);
	TRY(extract_text(extract, session->recording.hostname, &host.hostname));
	TRY(extract_text(extract, session->recording.release, &host.release));
	TRY(extract_text(extract,
			 session_is_live(session) ? session->recording.hostname
						  : session_name(session),
			 &host.source));
	TRY(extract_text(extract, session_name(session), &host.target));
	input->contexts = context_copier_for(extract, session, extractor->request.wants_cmdlines);
	input->branch_test.branch = &extractor->branch;
	input->tasks = task_copier_for(extract, session, extract->hosts.count);
	TRY(vector_push(&extract->hosts, host));

	query.sessions = &input->session;
	query.session_count = 1;
	TRY_ALLOC(input->scan_of_event =
			  calloc(session->recording.events.count + 1, sizeof(uint32_t)));
	vector_for_each(choice, &extractor->events) {
		query.event = *choice;
		input->has_spans |= event_has_spans(choice->event);
		TRY(vector_push(&input->scans, (struct scan){}));
		TRY(scan_init(vector_last(&input->scans), &query));
		vector_for_each(source, &vector_last(&input->scans)->sources) {
			input->scan_of_event[source->event] = input->scans.count;
			if (source->shows_running && source->cpu_event != UINT32_MAX)
				input->scan_of_event[source->cpu_event] = input->scans.count;
		}
	}
	/* A scan of causes adds stacks to the history. */
	return stack_copier_init(&input->stacks, extract, session, extract->hosts.count - 1);
}

/* Causes are in no history, but only in the scan that has found them. */
static const struct selection *selection_of(const struct input *input)
{
	const struct scan *scan = input->scans.items;

	if (scan && scan->sources.count && query_is_of_causes(&scan->query))
		return &scan->sources.items->selection;
	return &input->selection;
}

static void enter_phase(struct extractor *extractor, enum phase phase)
{
	extractor->phase = phase;
	extractor->input = extractor->slice = 0;
	extractor->lacks_names = false;
	extractor->epoch = workspace_epoch(workspace_of(extractor));
}

static struct error *begin_counting(struct extractor *extractor)
{
	const struct query *query = &extractor->request.query;
	struct extract *extract = extractor->extract;

	extract_deinit(extract);
	table_deinit(&extractor->totals);
	enter_phase(extractor, COUNTING);
	extractor->slices_done = 0;
	extract->wall_time = sessions_wall_time(query->sessions, 1, query->range.from);
	extract->duration = time_range_length(query->range);
	TRY(vector_push(&extract->stacks, (struct extract_stack){ EMPTY_STACK, NO_POSITION }));
	vector_for_each(choice, &extractor->events) {
		struct extract_event event = { .unit = choice->event->unit };

		TRY(extract_text(extract, choice->event->name, &event.name));
		TRY(vector_push(&extract->events, event));
	}
	for_each_input(input, extractor)
		TRY(begin_input(extractor, input));
	return NULL;
}

static struct error *choose_events(struct extractor *extractor)
{
	const struct query *query = &extractor->request.query;
	AUTO_VECTOR event_choices all = {};

	if (query->event.event)
		return vector_push(&extractor->events, query->event);
	TRY(events_of_sessions(query->sessions, query->session_count, &all));
	vector_for_each(choice, &all)
		if ((extractor->request.every_event || !extractor->events.count) &&
		    event_has_samples(query->sessions, query->session_count, *choice))
			TRY(vector_push(&extractor->events, *choice));
	return NULL;
}

static struct error *set_up(struct extractor *extractor)
{
	struct query *query = &extractor->request.query;

	TRY(filter_copy(&extractor->filter, query->filter));
	if (query->text)
		TRY_ALLOC(extractor->text = strdup(query->text));
	if (extractor->request.branch)
		TRY(text_vector_copy(&extractor->branch, extractor->request.branch));
	extractor->request.branch = &extractor->branch;
	query->filter = &extractor->filter;
	query->text = extractor->text;
	query->range = time_range_overlap(query->range,
					  sessions_range(query->sessions, query->session_count));
	if (!query->text && !extractor->branch.count)
		query->keys = 0;
	TRY(choose_events(extractor));
	TRY_ALLOC(extractor->inputs = calloc(query->session_count, sizeof(*extractor->inputs)));
	for_each_input(input, extractor) {
		input->session = query->sessions[input - extractor->inputs];
		TRY(selection_init(&input->selection, &input->session->history, query->range,
				   (SELECT_ALL_SPANS & ~SELECT_RSS) |
					   (query->is_continued ? SELECT_CONTINUED : 0)));
		extractor->slice_count += selection_steps(&input->selection);
	}
	return begin_counting(extractor);
}

struct error *extractor_new(const struct extract_request *request, struct extract *extract,
			    struct extractor **result)
{
	struct extractor *extractor = malloc(sizeof(*extractor));

	TRY_ALLOC(extractor);
	*extractor =
		(struct extractor){ *request, .extract = extract,
				    .totals = TABLE_OF(struct extract_total, struct extract_key) };

	struct error *error = set_up(extractor);

	if (error)
		extractor_free(extractor);
	else
		*result = extractor;
	return error;
}

/* Each look-up misses the cache twice, so the memory is asked for ahead of it. */
static struct error *add_up_arrivals(struct extractor *extractor)
{
	const struct extract_total *arrivals = extractor->arrivals.items;
	size_t count = extractor->arrivals.count;
	uint32_t number;

	extractor->arrivals.count = 0;
	for (size_t i = 0; i < count; i++) {
		table_prefetch_slot(&extractor->totals,
				    &arrivals[MIN(i + 2 * LOOKAHEAD, count - 1)].key);
		table_prefetch_item(&extractor->totals,
				    &arrivals[MIN(i + LOOKAHEAD, count - 1)].key);
		TRY(table_intern(&extractor->totals, &arrivals[i].key, &number));

		struct extract_total *total = table_at(&extractor->totals, number);

		total->samples += arrivals[i].samples;
		total->period = saturating_add(total->period, arrivals[i].period);
	}
	return NULL;
}

/* A wait gets a row for each slice that it covers, so that sums by time come out right. */
static struct error *keep_sample(struct extractor *extractor, struct extract_key key,
				 const struct scanned *scanned)
{
	const struct entry *entry = scanned->entry;
	struct extract_sample sample = { .key = key,
					 .cpu = entry->cpu == UNKNOWN_CPU ? -1
									  : (int32_t)entry->cpu,
					 .time = entry->times.from };
	uint64_t left = scanned->period,
		 end = entry->times.from - scanned->time % SLICE_LENGTH + SLICE_LENGTH;

	if (time_range_length(entry->times) > LONGEST_WAIT_IN_ROWS)
		return error_new(
			"a wait of more than a month is beyond the limit; choose a shorter --time");
	for (; end < entry->times.to; end += SLICE_LENGTH) {
		struct extract_sample piece = sample;

		piece.cpu = -1;
		piece.period =
			entry->span->kind == SPAN_WAIT
				? span_weight(entry->span, (struct time_range){ sample.time, end })
				: end - sample.time;
		TRY(vector_push(&extractor->extract->samples, piece));
		left -= piece.period;
		sample.time = end;
	}
	sample.period = left;
	return vector_push(&extractor->extract->samples, sample);
}

static struct error *add_sample(void *context, const struct scanned *scanned)
{
	struct extractor *extractor = context;
	struct input *input = &extractor->inputs[extractor->input];
	struct extract_key key = { .event = extractor->event };
	bool is_in_branch;

	if (scanned->is_hidden)
		return NULL;
	TRY(branch_holds(&input->branch_test, &input->scans.items[key.event], scanned,
			 &is_in_branch));
	if (!is_in_branch)
		return NULL;
	TRY(task_copier_add(&input->tasks, scanned->context->comm, &key.comm));
	TRY(context_copier_add(&input->contexts, scanned->entry->site.context, &key.context));
	TRY(stack_copier_add(&input->stacks, scanned->stack, scanned->context->maps, &key.stack));

	uint64_t *shortest = &extractor->extract->events.items[key.event].shortest_period;

	if (scanned->period && (!*shortest || scanned->period < *shortest))
		*shortest = scanned->period;
	extractor->extract->sample_count += scanned->entry->count;
	if (extractor->request.keeps_samples)
		return keep_sample(extractor, key, scanned);
	return vector_push(&extractor->arrivals,
			   (struct extract_total){ key, scanned->entry->count, scanned->period });
}

static struct error *count_entry(void *context, const struct entry *entry)
{
	struct extractor *extractor = context;
	struct input *input = &extractor->inputs[extractor->input];
	uint32_t number =
		input->scan_of_event[context_at(&input->session->history, entry->site.context)
					     ->event];

	if (!number)
		return NULL;

	struct scan *scan = &input->scans.items[number - 1];

	extractor->event = number - 1;
	return scan_entry(scan, scan->sources.items, entry, &scan->sources.items->volume,
			  add_sample, extractor);
}

static int by_time(const void *left, const void *right)
{
	const struct extract_sample *a = left, *b = right;

	return a->time != b->time ? COMPARE(a->time, b->time)
				  : memcmp(&a->key, &b->key, sizeof(a->key));
}

static struct error *copy_reading(struct extractor *extractor, const struct reading *reading,
				  uint32_t first_counter, uint32_t cpus)
{
	const struct filter *filter = &extractor->filter;

	for (size_t cell = 0; cpus && cell < reading->count; cell++) {
		struct extract_reading copy = { first_counter + cell / cpus, cell % cpus,
						reading->interval, reading->changes[cell] };

		if ((copy.change.value || copy.change.enabled) &&
		    (!filter->has_cpus || cpu_set_has(&filter->cpus, copy.cpu)))
			TRY(vector_push(&extractor->extract->readings, copy));
	}
	return NULL;
}

static struct error *copy_counters(struct extractor *extractor, const struct input *input)
{
	const struct recording *recording = &input->session->recording;
	struct extract *extract = extractor->extract;
	uint32_t first = extract->counters.count;

	vector_for_each(counter, &recording->counters) {
		struct extract_counter copy = { .host = input->tasks.host };

		TRY(extract_text(extract, counter->name, &copy.name));
		TRY(vector_push(&extract->counters, copy));
	}
	vector_for_each(slice, &input->selection.slices)
		if ((*slice)->reading)
			TRY(copy_reading(extractor, (*slice)->reading, first,
					 recording->cpus_available));
	return NULL;
}

static struct error *count_some(struct extractor *extractor, struct input *input)
{
	__auto_type samples = &extractor->extract->samples;

	if (!extractor->slice)
		extractor->first_sample = samples->count;
	if (extractor->slice < selection_steps(selection_of(input))) {
		extractor->slices_done++;
		TRY(selection_visit(selection_of(input), extractor->slice++, count_entry,
				    extractor));
		return add_up_arrivals(extractor);
	}
	/* Spans come in the order of their ends. */
	if (input->has_spans && samples->count > extractor->first_sample)
		qsort(samples->items + extractor->first_sample,
		      samples->count - extractor->first_sample, sizeof(*samples->items), by_time);
	/* With a filter by name, it is not yet known which samples belong. */
	vector_for_each(scan, &input->scans)
		extractor->lacks_names |= scan->is_pending && (extractor->request.query.keys ||
							       query_needs_symbols(&scan->query) ||
							       extractor->filter.hides_idle);
	vector_for_each(scan, &input->scans)
		vector_for_each(source, &scan->sources)
			extractor->extract->omits_idle_threads |= source->volume.states.idling > 0;
	extractor->input++;
	extractor->slice = 0;
	TRY(task_copier_finish(&input->tasks));
	if (extractor->request.keeps_samples && session_is_summed(input->session))
		TRY(text_vector_note(
			&input->session->notes,
			"so long a time is exported as sums: their periods add up exactly, but a "
			"row stands for many samples, has no CPU, and its time may be off by %s",
			format_duration(session_time_resolution(input->session)).text));
	return extractor->request.keeps_samples ? copy_counters(extractor, input) : NULL;
}

static struct error *begin_naming(struct extractor *extractor)
{
	enter_phase(extractor, NAMING);
	extractor->extract->functions.count = 0;
	for_each_input(input, extractor)
		TRY(stack_copier_begin_names(&input->stacks, extractor->request.query.inlines,
					     extractor->request.wants_lines));
	return NULL;
}

static struct error *name_some(struct extractor *extractor, struct input *input)
{
	bool done;

	TRY(stack_copier_name_some(&input->stacks, &done));
	extractor->lacks_names |= input->stacks.names.is_pending;
	extractor->input += done;
	return NULL;
}

static void hand_over_totals(struct extractor *extractor)
{
	__auto_type totals = &extractor->extract->totals;

	totals->count = totals->capacity = extractor->totals.count;
	totals->items = table_release_items(&extractor->totals);
	extractor->phase = DONE;
}

static bool has_ended_phase(const struct extractor *extractor)
{
	return extractor->input == extractor->request.query.session_count;
}

bool extractor_is_waiting(const struct extractor *extractor)
{
	return has_ended_phase(extractor) && extractor->lacks_names &&
	       extractor->round < MAX_ROUNDS &&
	       extractor->epoch == workspace_epoch(workspace_of(extractor));
}

void extractor_stop_waiting(struct extractor *extractor)
{
	if (extractor_is_waiting(extractor))
		extractor->round = MAX_ROUNDS;
}

static struct error *take_step(struct extractor *extractor)
{
	if (!has_ended_phase(extractor)) {
		struct input *input = &extractor->inputs[extractor->input];

		return extractor->phase == COUNTING ? count_some(extractor, input)
						    : name_some(extractor, input);
	}
	if (extractor->lacks_names && extractor->round < MAX_ROUNDS) {
		extractor->round++;
		return extractor->phase == COUNTING ? begin_counting(extractor)
						    : begin_naming(extractor);
	}
	if (extractor->phase == COUNTING)
		return begin_naming(extractor);
	hand_over_totals(extractor);
	return NULL;
}

struct error *extractor_step(struct extractor *extractor, uint64_t deadline, bool *done)
{
	while (extractor->phase != DONE && !extractor_is_waiting(extractor)) {
		TRY(take_step(extractor));
		if (clock_now() >= deadline)
			break;
	}
	*done = extractor->phase == DONE;
	return NULL;
}

double extractor_progress(const struct extractor *extractor)
{
	return percent(extractor->slices_done, extractor->slice_count) / 100;
}

struct error *extract_now(const struct extract_request *request, struct extract *extract)
{
	struct query with_names = request->query;
	struct extractor *extractor;
	bool done = false;

	with_names.keys |= KEY_BIT(SORT_SYM);
	TRY(scan_prefetch(&with_names));
	TRY(extractor_new(request, extract, &extractor));

	struct error *error = NULL;

	while (!error && !done) {
		error = extractor_step(extractor, UINT64_MAX, &done)
				?: workspace_settle(workspace_of(extractor));
		extractor_stop_waiting(extractor);
	}
	extractor_free(extractor);
	return error;
}
