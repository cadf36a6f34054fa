#include "why/summary.h"

#include <math.h>

#define GOOD_PART 0.25

struct weighted_stack {
	struct stack_key {
		const struct stacks *stacks;
		uint64_t stack;
	} key;
	double weight;
};

struct weighted_id {
	int64_t id;
	double weight;
};

struct weighted_text {
	struct text_key {
		uint64_t which, hash;
	} key;
	const char *text;
	double weight;
};

void summary_init(struct summary *summary)
{
	*summary = (struct summary){ .stacks = TABLE_OF(struct weighted_stack, struct stack_key),
				     .processes = TABLE_OF(struct weighted_id, int64_t),
				     .threads = TABLE_OF(struct weighted_id, int64_t),
				     .texts = TABLE_OF(struct weighted_text, struct text_key) };
}

void summary_deinit(struct summary *summary)
{
	table_deinit(&summary->stacks);
	table_deinit(&summary->processes);
	table_deinit(&summary->threads);
	table_deinit(&summary->texts);
}

static struct error *add_stack(struct summary *summary, struct stack_key key, double weight)
{
	uint32_t number;

	TRY(table_intern(&summary->stacks, &key, &number));
	((struct weighted_stack *)table_at(&summary->stacks, number))->weight += weight;
	return NULL;
}

static struct error *add_id(struct table *table, int64_t id, double weight)
{
	uint32_t number;

	TRY(table_intern(table, &id, &number));
	((struct weighted_id *)table_at(table, number))->weight += weight;
	return NULL;
}

static struct error *add_text(struct summary *summary, enum summed_text which, const char *text,
			      double weight)
{
	uint32_t number;

	if (!*text)
		return NULL;
	TRY(table_intern(&summary->texts,
			 &(struct text_key){ which, hash_bytes(text, strlen(text)) }, &number));

	struct weighted_text *known = table_at(&summary->texts, number);

	known->text = text;
	known->weight += weight;
	return NULL;
}

static const char *activity_of(const struct wait_facts *facts)
{
	static const char *const by_kind[WAIT_KINDS] = {
		[WAIT_LOCK] = "waiting for a lock",   [WAIT_SLEEP] = "asleep",
		[WAIT_POLL] = "waiting for an event", [WAIT_NETWORK] = "waiting for the network",
		[WAIT_PIPE] = "waiting on a pipe",    [WAIT_DISK] = "waiting for the disk",
		[WAIT_FAULT] = "waiting for a page",  [WAIT_CHILD] = "waiting for a child",
		[WAIT_CPU] = "waiting for a CPU",     [WAIT_GIL] = "waiting for the GIL",
	};

	if (facts->state == STATE_RUNNING)
		return "running";
	return by_kind[facts->kind] && !facts->is_for_work ? by_kind[facts->kind] : "waiting";
}

struct error *summary_add(struct summary *summary, const struct scanned *scanned, double weight)
{
	const struct session *session = scanned->source->session;
	const struct comm *comm = scanned->context->comm;

	summary->total += weight;
	summary->count += scanned->entry->count;
	TRY(add_stack(summary,
		      (struct stack_key){ &session->history.stacks, scanned->entry->site.stack },
		      weight));
	TRY(add_id(&summary->processes, comm->thread->process->pid, weight));
	TRY(add_id(&summary->threads, comm->thread->tid, weight));
	if (!scanned->entry->span || scanned->entry->span->kind != SPAN_WAIT)
		return NULL;

	struct wait_facts facts = context_wait(&session->recording, scanned->context);

	TRY(add_text(summary, TEXT_OF_THREAD, comm->name->text, weight));
	TRY(add_text(summary, TEXT_OF_ACTIVITY, activity_of(&facts), weight));
	TRY(add_text(summary, TEXT_OF_RESOURCE, facts.resource, weight));
	return add_text(summary, TEXT_OF_CHAIN, facts.chain, weight);
}

struct error *summary_subtract(struct summary *summary, const struct summary *usual, double factor)
{
	for (uint32_t i = 0; i < usual->stacks.count; i++) {
		const struct weighted_stack *stack = table_at(&usual->stacks, i);

		TRY(add_stack(summary, stack->key, -factor * stack->weight));
	}
	summary->total -= factor * usual->total;
	return NULL;
}

/* A named function among the stacks. Its name is interned, so the address tells it apart. */
struct candidate {
	const char *name;
	uint32_t last_stack; /* This keeps a recursive one from counting twice. */
	bool is_own;
	double total,
		self; /* The second is of the stacks in which it is the innermost of its sort. */
	double depth_sum, depth_weight;
};

static double depth_of(const struct candidate *candidate)
{
	return candidate->depth_sum / candidate->depth_weight;
}

static struct error *count_functions(struct table *candidates, const struct weighted_stack *counted,
				     uint32_t number, struct analysis *analysis)
{
	const struct stacks *stacks = counted->key.stacks;
	uint32_t leaf = (uint32_t)counted->key.stack, position;
	bool has_script = stack_has_script(stacks, leaf), has_seen[2] = {};
	unsigned depth = 0;
	double weight = MAX(counted->weight, 0) + 1;
	struct known_frame frame;

	for (uint32_t at = leaf; at; at = stack_caller(stacks, at))
		depth++;
	for (uint32_t at = leaf; at; at = stack_caller(stacks, at), depth--) {
		TRY(analysis_frame(analysis, stacks, at, &frame));
		if (!*frame.name)
			continue;
		TRY(table_intern(candidates, &frame.name, &position));

		struct candidate *candidate = table_at(candidates, position);
		bool is_own = is_own_function(frame, has_script);

		if (TAKE_OR(candidate->last_stack, number + 1) == number + 1)
			continue;
		candidate->is_own |= is_own;
		candidate->total += counted->weight;
		candidate->self += TAKE_OR(has_seen[is_own], true) ? 0 : counted->weight;
		candidate->depth_sum += depth * weight;
		candidate->depth_weight += weight;
	}
	return NULL;
}

/* Gives the deepest that has at least @least and lies above @limit, or NULL. */
static const struct candidate *deepest(const struct table *candidates, bool is_own, double least,
				       double limit)
{
	const struct candidate *best = NULL;

	for (uint32_t i = 0; i < candidates->count; i++) {
		const struct candidate *candidate = table_at(candidates, i);

		if (candidate->is_own == is_own && candidate->total >= least &&
		    depth_of(candidate) < limit && (!best || depth_of(candidate) > depth_of(best)))
			best = candidate;
	}
	return best;
}

static const struct candidate *hottest_own(const struct table *candidates)
{
	const struct candidate *best = NULL;

	for (uint32_t i = 0; i < candidates->count; i++) {
		const struct candidate *candidate = table_at(candidates, i);

		if (candidate->is_own && candidate->self > (best ? best->self : 0))
			best = candidate;
	}
	return best;
}

static double weight_under_own_code(const struct table *candidates)
{
	double sum = 0;

	for (uint32_t i = 0; i < candidates->count; i++) {
		const struct candidate *candidate = table_at(candidates, i);

		sum += candidate->is_own ? candidate->self : 0;
	}
	return sum;
}

/* These are above everything or have no name of their own, and so tell nothing. */
static bool is_root_function(const char *name)
{
	return is_among(name, WORDS("main", "main.main", "<module>", "<main>", "{main}",
				    "(anonymous)", "<lambda>")) ||
	       starts_with_any(name,
			       WORDS("_start", "__libc_start", "start_thread", "clone", "__clone",
				     "runtime.goexit", "runtime.main", "java.lang.Thread.run",
				     "Thread._bootstrap", "Thread.run"));
}

struct error *summary_hot_path(const struct summary *summary, struct analysis *analysis,
			       struct hot_path *path)
{
	AUTO(table_deinit) struct table candidates = TABLE_OF(struct candidate, const char *);
	double whole = summary->total;

	*path = (struct hot_path){ .function = "", .caller = "", .callee = "", .largest_part = "" };
	for (uint32_t i = 0; i < summary->stacks.count; i++)
		TRY(count_functions(&candidates, table_at(&summary->stacks, i), i, analysis));

	const struct candidate *hottest = hottest_own(&candidates);

	/* Where one function has grown at the cost of others, the sum tells nothing. */
	whole = MAX(whole, hottest ? hottest->self : 0);
	if (whole <= 0)
		return NULL;

	/* A collector's threads may do half of the work that the program's own code gives them. */
	double under_own = weight_under_own_code(&candidates);
	double least = MOSTLY * (under_own >= GOOD_PART * whole ? MIN(under_own, whole) : whole);
	const struct candidate *own = deepest(&candidates, true, least, INFINITY);
	const struct candidate *other = deepest(&candidates, false, MOSTLY * whole, INFINITY);

	if (other && is_root_function(other->name))
		other = NULL;
	path->is_spread = hottest && own != hottest && (own ? is_root_function(own->name) : !other);
	if (path->is_spread)
		own = hottest;
	if (!own && !other)
		return NULL;
	path->function = (own ? own : other)->name;
	path->share = MIN((own ? own : other)->total / whole, 1);
	if (!own || path->is_spread)
		return NULL;

	const struct candidate *caller = deepest(&candidates, true, least, depth_of(own));

	if (hottest && hottest != own && own->self < (1 - MOSTLY) * own->total) {
		path->largest_part = hottest->name;
		path->share_of_part = hottest->self / whole;
	}
	if (caller && !is_root_function(caller->name))
		path->caller = caller->name;
	if (other && own->total >= MOSTLY * whole && depth_of(other) > depth_of(own))
		path->callee = other->name;
	return NULL;
}

struct error *summary_binary(const struct summary *summary, struct analysis *analysis,
			     const struct binary **binary)
{
	AUTO(map_deinit) struct map weights = {};
	uint64_t most = 0;

	*binary = NULL;
	for (uint32_t i = 0; i < summary->stacks.count; i++) {
		const struct weighted_stack *counted = table_at(&summary->stacks, i);
		const struct binary *outermost = NULL;
		struct known_frame frame;

		for (uint32_t at = (uint32_t)counted->key.stack; at;
		     at = stack_caller(counted->key.stacks, at)) {
			TRY(analysis_frame(analysis, counted->key.stacks, at, &frame));
			if (frame.is_of_program && !frame.is_script && frame.binary &&
			    frame.binary->identity.kind == BINARY_FILE)
				outermost = frame.binary;
		}
		if (!outermost || counted->weight <= 0)
			continue;

		uint64_t weight =
			map_get(&weights, (uintptr_t)outermost) + (uint64_t)counted->weight;

		TRY(map_set(&weights, (uintptr_t)outermost, weight));
		*binary = weight > most ? outermost : *binary;
		most = MAX(most, weight);
	}
	return NULL;
}

struct leader summary_leader(const struct summary *summary, enum summed_text which)
{
	struct leader leader = { .text = "" };

	for (uint32_t i = 0; i < summary->texts.count; i++) {
		const struct weighted_text *text = table_at(&summary->texts, i);

		if (text->key.which == which && text->weight > leader.share * summary->total)
			leader = (struct leader){ text->text, text->weight / summary->total };
	}
	return leader;
}

struct owners summary_owners(const struct summary *summary)
{
	struct owners owners = { .processes = summary->processes.count,
				 .threads = summary->threads.count };
	double most = 0, sum = 0;

	for (uint32_t i = 0; i < summary->processes.count; i++) {
		const struct weighted_id *process = table_at(&summary->processes, i);

		owners.pid = process->weight > most ? (int32_t)process->id : owners.pid;
		most = MAX(most, process->weight);
		sum += process->weight;
	}
	owners.is_one_process = most >= NEARLY_ALL * sum;
	return owners;
}

struct sentence describe_owners(const char *program, struct owners owners)
{
	if (owners.is_one_process)
		return format_sentence("%s (pid %d)", program, owners.pid);
	return format_sentence("%s processes of %s", format_count(owners.processes).text, program);
}

struct sentence describe_hot_path(const struct hot_path *path)
{
	if (!*path->function)
		return (struct sentence){};
	return format_sentence(" in %s%s%s", brief_function(path->function).text,
			       *path->caller ? ", called from " : "",
			       brief_function(path->caller).text);
}

struct program_choice {
	const struct string *program;
	struct summary *summary;
};

static struct error *add_if_of_program(void *context, const struct scanned *scanned)
{
	const struct program_choice *choice = context;

	if (scanned->is_idling || scanned->is_hidden ||
	    (choice->program && program_name(scanned->context->comm) != choice->program))
		return NULL;
	return summary_add(choice->summary, scanned, (double)scanned->period);
}

struct error *summarize(struct analysis *analysis, const struct query *query,
			const struct string *program, struct scan *scan, struct summary *summary)
{
	summary_init(summary);
	return analysis_scan(analysis, scan, query, add_if_of_program,
			     &(struct program_choice){ program, summary });
}
