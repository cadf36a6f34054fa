#include "why/suspects.h"

#define MAX_SUSPECTS 256
#define LONGEST_DETAIL (60 * SECOND)
/* A cause with less than this part of the waits is not named as the cause. */
#define LEAST_SHARE 0.3
#define WEIGHT_OF_LINK 0.1

void suspects_deinit(struct suspects *suspects)
{
	vector_for_each(suspect, &suspects->list)
		summary_deinit(&suspect->summary);
	vector_free(&suspects->list);
	scan_deinit(&suspects->scan);
	filter_deinit(&suspects->filter);
	analysis_unload(suspects->analysis, suspects->detail);
}

static struct error *add_cause(void *context, const struct scanned *scanned)
{
	struct suspects *suspects = context;
	const struct session *session = scanned->source->session;
	const struct comm *comm = scanned->context->comm;
	const struct frame_key *leaf =
		stack_leaf(&session->history.stacks, scanned->entry->site.stack);
	struct suspect new = { .program = program_name(comm),
			       .leaf = leaf,
			       .note = leaf->kind == FRAME_NOTE ? leaf->version : NO_NOTE };
	struct wait_facts facts = context_wait(&session->recording, scanned->context);
	double weight = (double)scanned->period;

	suspects->total += weight;
	if (!i32_vector_contains(suspects->waiters, comm->thread->process->pid)) {
		if (!new.note && (facts.state == STATE_RUNNING || wait_is_stall(facts)))
			suspects->busy += weight;
		else if (new.note ? new.note == NOTE_OUTSIDE : facts.kind == WAIT_SLEEP)
			suspects->asleep_or_unseen += weight;
		else if (!new.note && facts.kind == WAIT_POLL)
			suspects->polling += weight;
	}
	vector_for_each(suspect, &suspects->list)
		if (suspect->note == new.note &&
		    (suspect->program == new.program || new.note == NOTE_DEADLOCK))
			return summary_add(&suspect->summary, scanned, weight);
	if (suspects->list.count == MAX_SUSPECTS)
		return NULL;
	summary_init(&new.summary);
	TRY(vector_push(&suspects->list, new));
	return summary_add(&vector_last(&suspects->list)->summary, scanned, weight);
}

static struct error *choose_waits(struct filter *filter, struct string_pool *strings,
				  const struct waiters *waiters)
{
	bool is_by_function = waiters->function && !waiters->resource;
	struct blamed_waits blame = { .waiters = { .pids = waiters->pids },
				      .name = (char *)(is_by_function ? waiters->function : ""),
				      .includes_callees = is_by_function };
	enum sort_key key = waiters->resource ? SORT_RESOURCE : SORT_WAIT;
	struct group group = {};

	if (is_by_function)
		return filter_set_blame(filter, &blame);
	TRY(string_intern(strings, waiters->resource ?: wait_kind_name(waiters->kind),
			  &group.values[key].text));
	blame.waiters.hides_idle = true;
	blame.keys = KEY_BIT(key);
	blame.identity = keys_identity(&group, &(struct label_key){}, blame.keys);
	string_release(group.values[key].text);
	return filter_set_blame(filter, &blame);
}

/* Sums do not tell what ran when, so the causes come from the samples of the worst minute. */
static struct error *load_detail(struct suspects *suspects, const struct waiters *waiters,
				 struct query *query)
{
	uint64_t from = MAX(waiters->range.from, saturating_sub(waiters->peak, LONGEST_DETAIL / 2));

	if (!suspects->analysis->sum_length || !analysis_can_load(suspects->analysis))
		return NULL;
	query->range = time_range_overlap(query->range,
					  (struct time_range){ from, from + LONGEST_DETAIL });
	query->sessions = &suspects->detail;
	return analysis_load(
		suspects->analysis,
		&(struct source_view){ .ranges = { query->range }, .needs_samples = true },
		&suspects->detail);
}

struct error *suspects_init(struct suspects *suspects, struct analysis *analysis,
			    const struct waiters *waiters)
{
	struct query query;

	*suspects = (struct suspects){ .analysis = analysis, .waiters = &waiters->pids };
	TRY(analysis_query(analysis, UNIT_WAIT_NANOSECONDS, waiters->range, &query));
	TRY(load_detail(suspects, waiters, &query));
	TRY(choose_waits(&suspects->filter, query.sessions[0]->machine.strings, waiters));
	suspects->range = query.range;
	query.filter = &suspects->filter;
	TRY(analysis_scan(analysis, &suspects->scan, &query, add_cause, suspects));
	vector_for_each(suspect, &suspects->list)
		if (!suspects->main || suspect->summary.total > suspects->main->summary.total)
			suspects->main = suspect;
	if (!suspects->main || suspects->main->note)
		return NULL;
	return summary_hot_path(&suspects->main->summary, analysis, &suspects->path);
}

static double main_share(const struct suspects *suspects)
{
	return suspects->main ? suspects->main->summary.total / suspects->total : 0;
}

bool suspects_name_a_program(const struct suspects *suspects)
{
	if (main_share(suspects) < LEAST_SHARE)
		return false;

	enum note note = suspects->main->note;

	return !note || note == NOTE_OUTSIDE || note == NOTE_WHICH_THREAD;
}

bool suspects_are_idle(const struct suspects *suspects)
{
	return suspects->polling > MOSTLY * suspects->total;
}

/* Gives the name of the thread if it is nearly always the same, and else that of its process. */
static const char *name_of_suspect(const struct suspect *suspect)
{
	struct leader thread = summary_leader(&suspect->summary, TEXT_OF_THREAD);

	return thread.share >= NEARLY_ALL ? thread.text : suspect->program->text;
}

static size_t count_links(const struct suspects *suspects)
{
	size_t links = 0;

	for (const char *at = summary_leader(&suspects->main->summary, TEXT_OF_CHAIN).text;
	     (at = strstr(at, " > ")); at++)
		links++;
	return links;
}

void suspects_fill_in(const struct suspects *suspects, struct draft *draft)
{
	if (!suspects_name_a_program(suspects))
		return;
	draft->comm = name_of_suspect(suspects->main);
	draft->pid = summary_owners(&suspects->main->summary).pid;
	draft->symbol = suspects->path.function;
	/* Each link of a chain of waits has the same cause, and the first tells it all. */
	draft->weight *= 1 + WEIGHT_OF_LINK * (double)count_links(suspects);
}

static struct sentence describe_suspect(const struct suspects *suspects)
{
	struct owners owners = summary_owners(&suspects->main->summary);
	const char *thread = name_of_suspect(suspects->main),
		   *program = suspects->main->program->text;
	bool is_named = strcmp(thread, program) != 0;

	if (!owners.is_one_process || !i32_vector_contains(suspects->waiters, owners.pid) ||
	    suspects->waiters->count > 1)
		return format_sentence("%s%s%s%s", is_named ? "the thread " : "",
				       is_named ? thread : "", is_named ? " of " : "",
				       describe_owners(program, owners).text);
	if (is_named)
		return format_sentence("the thread %s", thread);
	return format_sentence("%s", owners.threads > 1 ? "other threads of that process"
							: "another of its threads");
}

/* Gives ", asleep in fetch_config", as far as that holds for most of the suspect's time. */
static struct sentence describe_doing(const struct suspects *suspects)
{
	struct leader activity = summary_leader(&suspects->main->summary, TEXT_OF_ACTIVITY);
	struct leader resource = summary_leader(&suspects->main->summary, TEXT_OF_RESOURCE);
	bool has_resource =
		resource.share >= MOSTLY && strcmp(resource.text, TIMEOUT_RESOURCE) != 0;
	bool has_place = *suspects->path.function && !suspects->path.is_spread;
	bool is_all =
		activity.share > NEARLY_ALL && (!has_place || suspects->path.share > NEARLY_ALL);

	if (activity.share < MOSTLY && !has_place)
		return (struct sentence){};
	return format_sentence(
		",%s%s%s%s%s%s%s", is_all ? "" : " mostly", activity.share < MOSTLY ? "" : " ",
		activity.share < MOSTLY ? "" : activity.text,
		has_place ? describe_hot_path(&suspects->path).text : "", has_resource ? " (" : "",
		has_resource ? brief_resource(resource.text).text : "", has_resource ? ")" : "");
}

static struct error *tell_dead_end(const struct suspects *suspects, struct analysis *analysis,
				   const char *part, const char *verb)
{
	const struct suspect *main = suspects->main;

	switch (main->note) {
	case NOTE_DEADLOCK:
		return add_sentence(analysis, "For %s, it was a deadlock: %s.", part,
				    summary_leader(&main->summary, TEXT_OF_CHAIN).text);
	case NOTE_OUTSIDE:
		return add_sentence(analysis, "For %s, %s %s, which was not recorded.", part, verb,
				    describe_suspect(suspects).text);
	case NOTE_WHICH_THREAD:
		return add_sentence(analysis,
				    "For %s, it was held by %s. Which of its threads has it will "
				    "be known when the wait ends.",
				    part, describe_suspect(suspects).text);
	case NOTE_STEAL:
		return add_sentence(analysis, "For %s, the hypervisor had taken the CPU away.",
				    part);
	case NOTE_SUMMED:
		return add_sentence(
			analysis,
			"So long a time cannot be followed to its cause; look at a shorter one.");
	case NOTE_NOT_ENDED:
	case NOTE_SIGNAL:
		return add_sentence(analysis,
				    "For %s, what was waited for never came, so the samples do not "
				    "tell who was responsible.",
				    part);
	case NOTE_OTHER_NAMESPACE:
		return add_sentence(analysis,
				    "For %s, the cause was in another pid namespace; ptop would "
				    "see it on the host.",
				    part);
	default:
		return add_sentence(analysis, "For %s, the cause is not known. %s", part,
				    note_explanation(main->leaf));
	}
}

struct error *suspects_tell(const struct suspects *suspects, struct analysis *analysis,
			    const struct draft *draft)
{
	if (!suspects->main)
		return NULL;

	bool is_part = time_range_length(suspects->range) < time_range_length(draft->range);
	struct sentence part = format_sentence(
		"%.0f%% of %s%s", 100 * main_share(suspects), is_part ? "it from " : "that time",
		is_part ? describe_range(&analysis->query, suspects->range).text : "");
	struct leader chain = summary_leader(&suspects->main->summary, TEXT_OF_CHAIN);
	bool is_direct = count_links(suspects) <= 1;
	const char *verb = "the cause was";

	if (main_share(suspects) < LEAST_SHARE)
		return add_sentence(analysis, "No one program was the cause of most of it.");
	if (is_direct && draft->kind == FINDING_LOCK)
		verb = "it was held by";
	if (draft->kind == FINDING_STARVED)
		verb = "the CPU was taken by";
	if (suspects->main->note)
		TRY(tell_dead_end(suspects, analysis, part.text, verb));
	else
		TRY(add_sentence(analysis, "For %s, %s %s%s.", part.text, verb,
				 describe_suspect(suspects).text, describe_doing(suspects).text));
	if (suspects->path.is_spread)
		TRY(add_sentence(analysis, "No one function has most of that; %s has %.0f%%.",
				 brief_function(suspects->path.function).text,
				 100 * suspects->path.share));
	if (draft->kind == FINDING_PEER && suspects_are_idle(suspects))
		TRY(add_sentence(analysis, "The peer had nothing to run, so it waited for "
					   "something else, or these are waits for work."));
	if (is_direct || chain.share < MOSTLY || suspects->main->note == NOTE_DEADLOCK)
		return NULL;

	/* The finding has a command of its own. */
	const char *advice = strstr(chain.text, "; try: ptop");

	return add_sentence(analysis, "Each waited for the next: %.*s.",
			    (int)(advice ? (size_t)(advice - chain.text) : strlen(chain.text)),
			    chain.text);
}
