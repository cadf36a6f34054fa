/* Threads that were held up: by a lock, a peer, the disk, other work or a quota. */
#include "why/stall_kinds.h"
#include "why/suspects.h"
#include "why/tally.h"

#define MAX_SUBJECTS 100
/* Following waits to their causes is what takes time, so only the largest stalls are. */
#define MAX_STALLS 12
/* So many threads must wait on average, and for so long in all. */
#define LEAST_THREADS 0.25
#define LEAST_SECONDS 0.4
/* A stall that comes again and again within so short a time is one. */
#define SHORTEST_STEP (200 * MILLISECOND)
/* The kernel gives the ports from this one up to clients. */
#define FIRST_EPHEMERAL_PORT 32768
/* An episode beside a steady stall is so many times as high as all but this part of that. */
#define WORSE_FACTOR 2
#define UNUSUAL_PART 0.25
/* A steady stall has not begun while it is below this part of its mean. */
#define FAINT_PART 0.1
/* A lock, a file or a peer has a finding of its own if it has this part of its program's waits. */
#define DISTINCT_PART 0.15
/* These are the parts of some stalls that count as trouble. */
#define PART_OF_OWN_QUEUE 0.25
#define PART_OF_IDLE_PEER 0.25
#define PART_WITHOUT_CAUSE 0.5
#define SEVERAL_THREADS 1.2

static const struct {
	enum finding_kind finding;
	const char *awaited;
	enum wait_kind kind;
	bool has_place; /* It matters where the thread was when it had to wait. */
	bool has_cause; /* Another thread can be responsible. */
} traits[STALLS] = {
	[ON_LOCK] = { FINDING_LOCK, "a lock", WAIT_LOCK, true, true },
	[ON_GIL] = { FINDING_LOCK, "the GIL", WAIT_GIL, false, true },
	[ON_PEER] = { FINDING_PEER, "a peer", WAIT_NETWORK, true, true },
	[ON_DISK] = { FINDING_DISK, "the disk", WAIT_DISK, true, false },
	[ON_CPU] = { FINDING_STARVED, "a CPU", WAIT_CPU, false, true },
	[ON_QUOTA] = { FINDING_QUOTA, "a CPU, as the cgroup had used up its quota", WAIT_CPU, false,
		       false },
};

struct search {
	struct analysis *analysis;
	struct filter filter;
	struct scan scan;
	struct tally tally;
	struct grid grid;
	struct steps window;
	struct table sites; /* See stall_of(). */
	size_t followed;
	bool has_found_deadlock; /* This is about the stall that was looked into last. */
};

static void search_deinit(struct search *search)
{
	tally_deinit(&search->tally);
	grid_deinit(&search->grid);
	table_deinit(&search->sites);
	scan_deinit(&search->scan);
}

static struct error *count_wait(void *context, const struct scanned *scanned)
{
	struct search *search = context;
	struct stall_site site;

	TRY(stall_of(&search->sites, &search->scan, scanned, &site));
	if (!site.stall || scanned->is_hidden)
		return NULL;

	struct subject_key key = { .program = program_name(scanned->context->comm),
				   .kind = site.stall };

	TRY(tally_add(&search->tally, key, scanned));
	key.part = site.resource;
	return key.part ? tally_add(&search->tally, key, scanned) : NULL;
}

/* The waits of one subject in one time. */
struct stalled {
	struct search *search;
	const struct subject *subject;
	struct scan scan;
	struct summary summary;
	struct hot_path path;
	struct waiters waiters;
	struct suspects suspects;
};

static void stalled_deinit(struct stalled *stalled)
{
	suspects_deinit(&stalled->suspects);
	vector_free(&stalled->waiters.pids);
	summary_deinit(&stalled->summary);
	scan_deinit(&stalled->scan);
}

static struct error *add_if_of_subject(void *context, const struct scanned *scanned)
{
	struct stalled *stalled = context;
	uint32_t known = stalled->summary.processes.count;
	const struct subject_key *key = &stalled->subject->key;
	struct stall_site site;

	TRY(stall_of(&stalled->search->sites, &stalled->search->scan, scanned, &site));
	if (site.stall != key->kind || (key->part && site.resource != key->part) ||
	    scanned->is_hidden || program_name(scanned->context->comm) != key->program)
		return NULL;
	TRY(summary_add(&stalled->summary, scanned, (double)scanned->period));
	if (known == stalled->summary.processes.count)
		return NULL;
	return vector_push(&stalled->waiters.pids, scanned->context->comm->thread->process->pid);
}

static struct error *look_into(struct stalled *stalled)
{
	struct analysis *analysis = stalled->search->analysis;
	enum stall stall = stalled->subject->key.kind;
	struct query query;

	summary_init(&stalled->summary);
	TRY(analysis_query(analysis, UNIT_WAIT_NANOSECONDS, stalled->waiters.range, &query));
	query.filter = &stalled->search->filter;
	TRY(analysis_scan(analysis, &stalled->scan, &query, add_if_of_subject, stalled));
	TRY(summary_hot_path(&stalled->summary, analysis, &stalled->path));
	if (traits[stall].has_place && *stalled->path.function && !stalled->path.is_spread)
		stalled->waiters.function = stalled->path.function;
	stalled->waiters.resource = stalled->subject->key.part;
	if (!traits[stall].has_cause || !stalled->waiters.pids.count)
		return NULL;
	return suspects_init(&stalled->suspects, analysis, &stalled->waiters);
}

/* Only a service can have several threads waiting for it at one address. */
static bool is_of_service(const char *resource, double threads)
{
	return starts_with(resource, "tcp ") && strchr(resource, ':') &&
	       (strtoul(strrchr(resource, ':') + 1, NULL, 10) < FIRST_EPHEMERAL_PORT ||
		threads > SEVERAL_THREADS);
}

/* Any program with more threads than CPUs queues behind itself now and then, which counts less. */
static double starved_part(const struct stalled *stalled)
{
	const struct suspect *main = stalled->suspects.main;

	if (main && main->note == NOTE_IDLE_CPU)
		return 0;
	if (main && main->program == stalled->subject->key.program)
		return PART_OF_OWN_QUEUE;
	return suspects_name_a_program(&stalled->suspects) ? 1 : PART_WITHOUT_CAUSE;
}

/*
 * Gives the part of the waits that is trouble. Which end of a connection is the server's is not
 * always known, so a peer counts only if it is a service, or was seen to work on its replies.
 */
static double troubled_part(const struct stalled *stalled, double threads)
{
	struct leader resource = summary_leader(&stalled->summary, TEXT_OF_RESOURCE);
	const struct suspects *suspects = &stalled->suspects;

	if (stalled->subject->key.kind == ON_CPU)
		return starved_part(stalled);
	if (stalled->subject->key.kind != ON_PEER)
		return 1;
	/* Redis holds a reply back while it is idle only if it has been asked to. */
	if (suspects_are_idle(suspects) &&
	    starts_with_any(suspects->main->program->text, WORDS("redis", "valkey", "keydb")))
		return 0;
	if (is_of_service(resource.text, threads * resource.share))
		return suspects_are_idle(suspects) ? PART_OF_IDLE_PEER : 1;
	if (resource.share < MOSTLY || suspects->total <= 0)
		return 0;

	bool is_client = starts_with_any(resource.text, WORDS("unix /", "unix @")) ||
			 (starts_with(resource.text, "tcp ") &&
			  stalled->summary.count > stalled->summary.threads.count);

	return (suspects->busy + (is_client ? suspects->asleep_or_unseen : 0)) / suspects->total;
}

static const char *resource_of(const struct stalled *stalled)
{
	struct leader resource = summary_leader(&stalled->summary, TEXT_OF_RESOURCE);
	/* A lock that only the stack has told of may have the resource of the poll below it. */
	bool is_of_poll = stalled->subject->key.kind == ON_LOCK &&
			  !starts_with_any(resource.text, WORDS("lock ", "/", "..."));

	return resource.share >= NEARLY_ALL && !is_of_poll ? resource.text : "";
}

static struct sentence describe_waiters(const struct stalled *stalled)
{
	struct owners owners = summary_owners(&stalled->summary);
	struct sentence who = describe_owners(stalled->subject->key.program->text, owners);

	if (owners.threads == owners.processes || (owners.is_one_process && owners.processes > 1))
		return who;
	return format_sentence("%s threads of %s", format_count(owners.threads).text, who.text);
}

static struct sentence describe_awaited(enum stall stall, const char *resource)
{
	const char *awaited = traits[stall].awaited;

	if (!*resource || !traits[stall].has_place || starts_with(resource, "lock 0x"))
		return format_sentence("%s", awaited);
	if (starts_with(resource, "lock "))
		return format_sentence("the %s", brief_resource(resource).text);
	if (stall == ON_LOCK && *resource == '/')
		return format_sentence("a lock on %s", brief_resource(resource).text);
	return format_sentence("%s (%s)", awaited, brief_resource(resource).text);
}

static struct error *tell_stall(const struct stalled *stalled, const struct draft *draft,
				double threads)
{
	struct analysis *analysis = stalled->search->analysis;
	enum stall stall = stalled->subject->key.kind;
	struct hot_path place = { .function = stalled->waiters.function ? stalled->waiters.function
									: "",
				  .caller = stalled->path.caller };
	bool is_all = stalled->path.share > NEARLY_ALL || !*place.function;

	TRY(add_sentence(analysis, "%s waited for %s%s%s.", describe_waiters(stalled).text,
			 describe_awaited(stall, draft->resource).text, is_all ? "" : ", mostly",
			 describe_hot_path(&place).text));
	return add_sentence(analysis, "That is %s of waiting, or %.*f threads on average.",
			    format_duration((uint64_t)stalled->summary.total).text,
			    threads < 9.95 ? 1 : 0, threads);
}

/* What a group under a quota can change is what it spends the quota on. */
static struct error *add_throttling(const struct stalled *stalled, struct draft *draft,
				    double threads)
{
	struct analysis *analysis = stalled->search->analysis;
	AUTO(scan_deinit) struct scan scan = {};
	AUTO(summary_deinit) struct summary running = {};
	struct hot_path path = { .function = "" };
	struct query query;

	TRY(analysis_cpu_query(analysis, draft->range, &query));
	if (query.event.event) {
		TRY(summarize(analysis, &query, stalled->subject->key.program, &scan, &running));
		TRY(summary_hot_path(&running, analysis, &path));
	}
	draft->symbol = path.function;
	TRY(add_finding(analysis, draft));
	TRY(tell_stall(stalled, draft, threads));
	if (!*path.function)
		return NULL;
	return add_sentence(analysis, "%.0f%% of its CPU time was%s.", 100 * path.share,
			    describe_hot_path(&path).text);
}

static uint64_t peak_of(const struct grid *grid, const struct series *series, struct steps steps)
{
	size_t peak = steps.from;

	for (size_t i = steps.from; i < steps.to; i++)
		peak = series->levels.items[i] > series->levels.items[peak] ? i : peak;
	return grid_range(grid, (struct steps){ peak, peak + 1 }).from + grid->step / 2;
}

/* It tells of @steps, and of the other @episodes. A steady stall has none. */
static struct error *add_stall(struct search *search, const struct subject *subject,
			       const struct series *series, struct steps steps,
			       const episode_vector *episodes)
{
	enum stall stall = subject->key.kind;
	AUTO(stalled_deinit)
	struct stalled stalled = { .search = search,
				   .subject = subject,
				   .waiters = { .kind = traits[stall].kind,
						.range = grid_range(&search->grid, steps),
						.peak = peak_of(&search->grid, series, steps) } };
	struct time_range *range = &stalled.waiters.range;

	if (!episodes->count)
		*range = time_range_overlap(*range, search->analysis->query.range);
	search->followed++;
	TRY(look_into(&stalled));

	double threads = stalled.summary.total /
			 (double)MAX(time_with_waits(&search->analysis->query, *range), 1);

	if (stalled.summary.total <= 0 ||
	    threads * troubled_part(&stalled, threads) < LEAST_THREADS)
		return NULL;

	search->has_found_deadlock =
		stalled.suspects.main && stalled.suspects.main->note == NOTE_DEADLOCK;

	struct owners owners = summary_owners(&stalled.summary);
	double seconds =
		episodes->count
			? excess_within(episodes, search->window) * to_seconds(search->grid.step)
			: threads * MIN(to_seconds(time_range_length(*range)), STEADY_SECONDS);
	bool shows_causes = traits[stall].has_cause && stalled.waiters.function;
	struct draft draft = {
		.kind = traits[stall].finding,
		.weight = WEIGHT_OF_TROUBLE * seconds * troubled_part(&stalled, threads),
		.is_episode = episodes->count > 0,
		.range = stalled.waiters.range,
		.pid = owners.pid,
		.comm = subject->key.program->text,
		.symbol = stalled.path.function,
		.resource = resource_of(&stalled),
		.evidence = { .view = shows_causes ? SHOWS_CAUSES : SHOWS_WAITS,
			      .range = shows_causes ? stalled.suspects.range : *range,
			      .pid = owners.is_one_process ? owners.pid : 0,
			      .process = (char *)subject->key.program->text,
			      .waiter = (char *)stalled.waiters.function },
	};

	if (stall == ON_QUOTA) {
		TRY(add_throttling(&stalled, &draft, threads));
		return tell_recurrence(search->analysis, &search->grid, episodes);
	}
	suspects_fill_in(&stalled.suspects, &draft);
	TRY(add_finding(search->analysis, &draft));
	TRY(tell_stall(&stalled, &draft, threads));
	TRY(suspects_tell(&stalled.suspects, search->analysis, &draft));
	return tell_recurrence(search->analysis, &search->grid, episodes);
}

static struct error *look_at(struct search *search, uint32_t number)
{
	const struct subject *subject = tally_subject(&search->tally, number);
	AUTO(series_deinit) struct series series = {};
	AUTO_VECTOR episode_vector episodes = {};
	struct usual_level usual = { .limit = LEAST_THREADS };

	if (to_seconds(subject->total) < LEAST_SECONDS)
		return NULL;
	TRY(tally_series(&search->tally, number, &search->grid, 1, &series));
	if (series_mean(&series, search->window) >= LEAST_THREADS &&
	    series_is_steady(&series, search->window)) {
		struct steps steps = series_trim(&series, search->window,
						 FAINT_PART * series_mean(&series, search->window));

		TRY(add_stall(search, subject, &series, steps, &episodes));
		/* A program that always waits for its database may still have had a bad moment. */
		TRY(series_quantile(&series, series_steps(&series), 1 - UNUSUAL_PART,
				    &usual.median));
		usual.limit = MAX(WORSE_FACTOR * usual.median, usual.median + 1);
	}
	TRY(grid_find_episodes(&search->grid, &series, usual,
			       LEAST_SECONDS / to_seconds(search->grid.step), &episodes));

	const struct episode *worst = worst_episode(&episodes, search->window);

	return worst ? add_stall(search, subject, &series, worst->steps, &episodes) : NULL;
}

/* It looks at the largest resources of a program one by one, if those have most of its waits. */
static struct error *look_at_program(struct search *search, uint32_t number)
{
	const struct subject *whole = tally_subject(&search->tally, number);
	AUTO_VECTOR u32_vector parts = {};
	double sum = 0;

	for (uint32_t i = 0; i < search->tally.subjects.count; i++) {
		const struct subject *part = tally_subject(&search->tally, i);

		if (!part->key.part || part->key.program != whole->key.program ||
		    part->key.kind != whole->key.kind ||
		    (double)part->total < DISTINCT_PART * (double)whole->total)
			continue;
		TRY(vector_push(&parts, i));
		sum += (double)part->total;
	}
	if (sum < MOSTLY * (double)whole->total)
		return look_at(search, number);
	/* The locks of a deadlock would each tell of the same cycle. */
	search->has_found_deadlock = false;
	for (size_t i = 0; i < parts.count && !search->has_found_deadlock; i++)
		TRY(look_at(search, parts.items[i]));
	return NULL;
}

struct error *find_stalls(struct analysis *analysis)
{
	AUTO(search_deinit)
	struct search search = { .analysis = analysis,
				 .filter = analysis->tasks,
				 .sites = NO_STALL_SITES };
	AUTO_VECTOR u32_vector subjects = {};
	struct query query;

	tally_init(&search.tally, analysis);
	TRY(analysis_query(analysis, UNIT_WAIT_NANOSECONDS, analysis->surroundings, &query));
	if (!query.event.event)
		return NULL;
	search.filter.hides_idle = true;
	query.filter = &search.filter;
	TRY(analysis_scan(analysis, &search.scan, &query, count_wait, &search));
	TRY(grid_init(&search.grid, &search.tally, SHORTEST_STEP, true));
	search.window = grid_steps(&search.grid, analysis->query.range);
	TRY(tally_rank(&search.tally, MAX_SUBJECTS, &subjects));
	for (size_t i = 0; i < subjects.count && search.followed < MAX_STALLS; i++)
		if (!tally_subject(&search.tally, subjects.items[i])->key.part)
			TRY(look_at_program(&search, subjects.items[i]));
	return NULL;
}
