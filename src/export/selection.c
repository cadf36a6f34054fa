#include "export/selection.h"

#include "export/branch.h"

/* Symbols, then debug files, then lines: each can take a round of loading. */
#define MAX_NAMING_ROUNDS 8

static struct error *choose_events(struct selection *selection, bool every_event)
{
	const struct query *query = &selection->query;
	AUTO_VECTOR event_choices all = {};

	if (query->event.event)
		return vector_push(&selection->events, query->event);
	TRY(events_of_sessions(query->sessions, query->session_count, &all));
	vector_for_each(choice, &all)
		if ((every_event || !selection->events.count) &&
		    event_has_samples(query->sessions, query->session_count, *choice))
			TRY(vector_push(&selection->events, *choice));
	return NULL;
}

static struct error *try_naming(struct origin *origin, const struct query *query)
{
	uint32_t site;

	scan_deinit(&origin->names);
	TRY(scan_prefetch(query));
	TRY(scan_init(&origin->names, query));
	pool_for_each(frame, &origin->session->history.stacks.frames)
		TRY(scan_site(&origin->names, origin->names.sources.items, frame, &site));
	return NULL;
}

static struct error *name_frames(struct selection *selection, struct origin *origin)
{
	const struct query *asked = &selection->query;
	/* Lines are only loaded here so that the text and the branch can be matched against them.
	 */
	uint32_t lines = asked->keys & KEY_BIT(SORT_SRCLINE);
	struct query query = { .sessions = &origin->session,
			       .session_count = 1,
			       .event = { .event = origin->session->recording.events.items },
			       .range = asked->range,
			       .filter = &selection->no_filter,
			       .keys = KEY_BIT(SORT_SYM) | lines,
			       .inlines = asked->inlines };

	for (int round = 0; query.event.event && round < MAX_NAMING_ROUNDS; round++) {
		TRY(try_naming(origin, &query));
		if (!origin->names.is_pending)
			break;
	}
	return NULL;
}

struct error *selection_init(struct selection *selection, const struct query *query,
			     const text_vector *branch, bool every_event)
{
	*selection = (struct selection){ .query = *query, .branch = branch };
	if (!query->text && !branch->count)
		selection->query.keys = 0;
	TRY(choose_events(selection, every_event));
	for (size_t i = 0; i < query->session_count; i++)
		TRY(vector_push(&selection->origins,
				(struct origin){ .session = query->sessions[i] }));
	vector_for_each(origin, &selection->origins)
		TRY(name_frames(selection, origin));
	return NULL;
}

void selection_deinit(struct selection *selection)
{
	vector_for_each(origin, &selection->origins)
		scan_deinit(&origin->names);
	vector_free(&selection->origins);
	vector_free(&selection->events);
}

/* A scan is about one event, so a pass has one for each, and hands every sample to its own. */
struct pass {
	struct selection *selection;
	VECTOR(struct scan) scans; /* as the selection's events */
	uint32_t *scan_of_event;   /* + 1; by position in the session */
	struct branch_test branch_test;
	struct selected selected;
	selected_visitor *visit;
	void *context;
};

static void pass_deinit(struct pass *pass)
{
	vector_for_each(scan, &pass->scans)
		scan_deinit(scan);
	vector_free(&pass->scans);
	free(pass->scan_of_event);
	branch_test_deinit(&pass->branch_test);
}

static struct error *start_scans(struct pass *pass, const struct origin *origin)
{
	struct query query = pass->selection->query;

	query.sessions = &origin->session;
	query.session_count = 1;
	TRY_ALLOC(pass->scan_of_event =
			  calloc(origin->session->recording.events.count + 1, sizeof(uint32_t)));
	vector_for_each(choice, &pass->selection->events) {
		query.event = *choice;
		TRY(vector_push(&pass->scans, (struct scan){}));
		TRY(scan_init(vector_last(&pass->scans), &query));
		vector_for_each(source, &vector_last(&pass->scans)->sources)
			pass->scan_of_event[source->event] = pass->scans.count;
	}
	return NULL;
}

static struct error *hand_on(void *context, const struct scanned *scanned)
{
	struct pass *pass = context;
	bool is_in_branch;

	if (scanned->is_hidden)
		return NULL;
	TRY(branch_holds(&pass->branch_test, &pass->scans.items[pass->selected.event], scanned,
			 &is_in_branch));
	if (!is_in_branch)
		return NULL;
	pass->selection->samples++;
	pass->selected.sample = scanned->sample;
	pass->selected.comm = scanned->context->comm;
	pass->selected.time = scanned->source->session->history.origin + scanned->time;
	pass->selected.period = scanned->period;
	return pass->visit(pass->context, &pass->selected);
}

static struct error *visit_slice(struct pass *pass, const struct slice *slice)
{
	const struct history *history = &pass->selected.origin->session->history;
	struct time_range range = pass->selection->query.range;

	vector_for_each(sample, &slice->samples) {
		uint32_t number = pass->scan_of_event[context_at(history, sample->context)->event];
		struct scanned scanned = {
			.sample = sample, .time = slice->start - history->origin + sample->offset
		};

		if (!number || scanned.time < range.from || scanned.time >= range.to)
			continue;

		struct scan *scan = &pass->scans.items[number - 1];

		pass->selected.event = number - 1;
		scanned.source = scan->sources.items;
		TRY(scan_one(scan, &scanned, hand_on, pass));
	}
	return NULL;
}

struct error *selection_visit(struct selection *selection, const struct origin *origin,
			      selected_visitor *visit, void *context)
{
	AUTO(pass_deinit)
	struct pass pass = { .selection = selection,
			     .branch_test.branch = selection->branch,
			     .selected.origin = origin,
			     .visit = visit,
			     .context = context };

	TRY(start_scans(&pass, origin));
	vector_for_each(source, &origin->names.sources)
		vector_for_each(slice, &source->slices)
			TRY(visit_slice(&pass, *slice));
	return NULL;
}
