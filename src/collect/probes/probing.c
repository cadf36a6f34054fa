#include "collect/probes/probing.h"

#include <poll.h>

#include "collect/probes/wording.h"
#include "host/tasks.h"

#define MAX_NAMES 64
/* While it begins, and while a new program maps its libraries, it is polled this often. */
#define QUICK_POLL (5 * MILLISECOND)
#define LAUNCH_TIME (300 * MILLISECOND)
/* A launched program that has not mapped the function by then is told to lack it. */
#define PATIENCE SECOND
#define SETTLE_TIMEOUT (60 * SECOND)

static struct session *session_of(const struct probing *probing)
{
	return probing->all->session;
}

static struct error *tell(const struct probing *probing, struct sentence sentence)
{
	return text_vector_note(&session_of(probing)->notes, "%s", sentence.text);
}

static bool is_of_heap(const struct probing *probing)
{
	return probing->request.subject.purpose == FOR_HEAP;
}

static bool may_burst(const struct probing *probing)
{
	return is_of_heap(probing) && probing->probes->detaches_quickly;
}

static enum probe_stage stage_of(const struct probing *probing, union probe_cookie cookie)
{
	if (!is_of_heap(probing))
		return cookie.roles & PROBE_ENTRY ? STAGE_BEGINNINGS : STAGE_ENDS;
	return cookie.call >= LIKE_REALLOC ? STAGE_ENDS : STAGE_BEGINNINGS;
}

static struct error *add_point(struct probing *probing, const struct probe_plan *plan,
			       const struct probe_site *site, struct probe_group *group)
{
	struct probe_point point = { .offset = site->offset,
				     .cookie = { .roles = site->roles,
						 .is_stepped = site->is_stepped,
						 .is_go = probing->has_go } };

	if (site->roles & PROBE_ENTRY) {
		const struct probed_function *function = &plan->functions.items[site->function];

		point.cookie.call = function->call;
		point.cookie.is_go = function->is_go;
		point.cookie.needs_return_sites = function->needs_return_sites;
		/* The first function of an allocator is malloc, which has most of its calls. */
		if (!is_of_heap(probing) || !site->function)
			probing->has_stepped_entry |= site->is_stepped;
	}
	TRY(vector_push(&group->stages[stage_of(probing, point.cookie)], point));
	/* Where each probe is slow to remove, a trial must do with one. */
	if (!(site->roles & PROBE_ENTRY) || (site->function && !probing->probes->detaches_quickly))
		return NULL;
	point.cookie.only_counts = true;
	return vector_push(&group->stages[STAGE_TRIAL], point);
}

static struct error *add_functions(struct probing *probing, const struct planned_file *planned)
{
	probing->found_names |= planned->found_names;
	vector_for_each(function, &planned->plan.functions) {
		probing->has_go |= function->is_go;
		if (!is_of_heap(probing))
			TRY(text_vector_note(&probing->functions, "%s", function->name));
	}
	if (!is_of_heap(probing) || planned->is_return_site)
		return NULL;
	return text_vector_note(&probing->functions, "%s", base_name(planned->path.text));
}

static struct error *add_group(struct probing *probing, struct planned_file *planned)
{
	uint64_t key = hash_mix(planned->device, planned->inode);

	/* A launched program is planned for before it runs, and is then met in its maps. */
	if (!planned->is_return_site && map_get(&probing->planned_files, key))
		return NULL;
	if (!planned->is_return_site)
		TRY(map_set(&probing->planned_files, key, true));

	AUTO(probe_group_deinit)
	struct probe_group group = { .file = TAKE_FD(planned->file),
				     .is_optional = planned->is_return_site };

	TRY(add_functions(probing, planned));
	vector_for_each(site, &planned->plan.sites)
		TRY(add_point(probing, &planned->plan, site, &group));
	return guard_add_group(probing->guard, TAKE_OR(group, (struct probe_group){ .file = -1 }));
}

static void take_plan(struct planner *planner, struct planned_file *planned)
{
	struct probing *probing = CONTAINER_OF(planner, struct probing, planner);

	if (!probing->refusal)
		probing->refusal = TAKE(planned->refusal);
	if (planned->plan.sites.count && !probing->failure)
		probing->failure = add_group(probing, planned);
}

static struct error *add_process(struct probing *probing, int32_t pid)
{
	if (pid <= 0 || pid == getpid() || map_get(&probing->pids, (uint32_t)pid))
		return NULL;
	TRY(map_set(&probing->pids, (uint32_t)pid, true));
	return guard_add_process(probing->guard, pid);
}

static struct error *list_processes(const struct probing *probing, i32_vector *pids)
{
	const struct machine *machine = &session_of(probing)->machine;
	int32_t root = probing->request.pid;
	AUTO_VECTOR i32_vector family = {};

	if (!root) {
		vector_for_each(pid, capture_processes(probing->all->capture))
			TRY(vector_push(pids, *pid));
		return NULL;
	}
	TRY(host_list_descendants(machine->host, &(i32_vector){ .items = &root, .count = 1 },
				  &family));
	TRY(vector_push(pids, root));
	/* The machine knows only the target, and nothing else may be probed. */
	vector_for_each(pid, &family)
		if (machine_find_process(machine, *pid))
			TRY(vector_push(pids, *pid));
	return NULL;
}

static struct error *add_first_processes(struct probing *probing, const char *program)
{
	AUTO_VECTOR i32_vector pids = {};

	TRY(list_processes(probing, &pids));
	if (pids.count > MAX_PROBED_PROCESSES)
		return error_new(
			"that would probe %zu processes, and the limit is %d; choose fewer",
			pids.count, MAX_PROBED_PROCESSES);
	vector_for_each(pid, &pids) {
		TRY(add_process(probing, *pid));
		/* Until its exec, a launched command is a copy of ptop. */
		if (!program)
			TRY(planner_survey(&probing->planner, *pid));
	}
	return program ? planner_add_program(&probing->planner, program) : NULL;
}

static struct error *copy_request(struct probing *probing, const struct probe_request *request)
{
	struct probe_subject *subject = &probing->request.subject;

	probing->request = *request;
	probing->request.program = NULL;
	probing->is_launched = request->program;
	subject->names = (text_vector){};
	if (subject->binary)
		binary_hold(subject->binary);
	if (request->budget <= 0)
		probing->request.budget =
			is_of_heap(probing) ? DEFAULT_HEAP_BUDGET : DEFAULT_CALL_BUDGET;
	if (request->subject.names.count > MAX_NAMES)
		return error_usage("more than %d functions, which is the limit", MAX_NAMES);
	return text_vector_copy(&subject->names, &request->subject.names);
}

struct error *probing_new(struct collectors *all, const struct probe_request *request,
			  uint32_t event, struct probing **result)
{
	struct bpf *bpf = capture_bpf(all->capture);
	struct probing *probing = calloc(1, sizeof(*probing));

	TRY_ALLOC(*result = probing);
	probing->all = all;
	probing->began = probing->polled_at = all->kernel->now(all->kernel);
	probing->planner = (struct planner){ .subject = &probing->request.subject,
					     .machine = &all->session->machine,
					     .workers = all->session->workspace->workers,
					     .take = take_plan };
	TRY(copy_request(probing, request));
	TRY(error_wrap(
		bpf->ops->open_probes(bpf, request->subject.purpose, event, &probing->probes),
		"cannot load the programs for probes"));
	TRY(guard_new((struct guard_config){ .probes = probing->probes,
					     .budget = probing->request.budget,
					     .may_burst = may_burst(probing) },
		      &probing->guard));
	return add_first_processes(probing, request->program);
}

void probing_end(struct probing *probing, struct sentence reason)
{
	if (probing->state == PROBING_HAS_ENDED)
		return;
	probing->state = PROBING_HAS_ENDED;
	probing->verdict = reason;
	probing->ran_until = probing->all->kernel->now(probing->all->kernel);
	planner_deinit(&probing->planner);
	if (!probing->guard)
		return;
	probing->status = guard_status(probing->guard);
	if (probing->status.mode == GUARD_HAS_ENDED)
		probing->ran_until = probing->status.ended_at;
	probing->is_guard_lost = !guard_free(TAKE(probing->guard));
}

void probing_free(struct probing *probing)
{
	if (!probing)
		return;
	probing_end(probing, (struct sentence){});
	if (probing->probes && !probing->is_guard_lost)
		probing->probes->ops->close(probing->probes);
	if (probing->request.subject.binary)
		binary_release(probing->request.subject.binary);
	text_vector_free(&probing->request.subject.names);
	text_vector_free(&probing->functions);
	map_deinit(&probing->pids);
	map_deinit(&probing->pids_to_survey);
	map_deinit(&probing->planned_files);
	error_free(probing->refusal);
	error_free(probing->failure);
	free(probing);
}

static bool is_over_budget(const struct probing *probing)
{
	return probing->status.share > probing->request.budget;
}

void probing_accept(struct probing *probing)
{
	probing->has_told_bursts = is_over_budget(probing);
	guard_set_mode(probing->guard, is_over_budget(probing) ? GUARD_BURSTS : GUARD_RUNS);
	probing->state = PROBING_RUNS;
	probing->has_run = true;
	probing->ran_from = probing->all->kernel->now(probing->all->kernel);
}

struct error *probing_on_task(struct probing *probing, const struct record *record)
{
	if (probing->state == PROBING_HAS_ENDED)
		return NULL;
	if (record->type == PERF_RECORD_FORK && record->pid == record->tid &&
	    map_get(&probing->pids, (uint32_t)record->parent.pid))
		return add_process(probing, record->pid);
	if (record->type == PERF_RECORD_EXIT && record->pid == record->tid)
		map_remove(&probing->pids, (uint32_t)record->pid);
	if ((record->type == PERF_RECORD_MMAP || record->type == PERF_RECORD_MMAP2) &&
	    *record->mmap.path == '/' && record->mmap.path[1] != '/' &&
	    map_get(&probing->pids, (uint32_t)record->pid))
		return map_set(&probing->pids_to_survey, (uint32_t)record->pid, true);
	return NULL;
}

static bool lacks_subject(const struct probing *probing)
{
	size_t names = probing->request.subject.names.count;

	return !probing->functions.count ||
	       (size_t)__builtin_popcountll(probing->found_names) < names;
}

/* To time only the namesakes of a function that is refused would mislead. */
static bool is_refused(const struct probing *probing)
{
	return probing->refusal && !is_of_heap(probing);
}

/* The reason goes into the notes only if nobody is waiting to hear it. */
static struct error *give_up(struct probing *probing, struct sentence reason)
{
	probing_end(probing, reason);
	return probing->has_run || probing->request.asks_first ? tell(probing, reason) : NULL;
}

static struct error *after_planning(struct probing *probing)
{
	/* A program that has not begun makes no calls that could be tried, and may yet map more. */
	if (probing->is_launched && !probing->refusal) {
		probing_accept(probing);
		return tell(probing, describe_launch(probing));
	}
	if (lacks_subject(probing) || is_refused(probing))
		return give_up(probing, describe_lack(probing));
	probing->state = PROBING_TRIES;
	guard_set_mode(probing->guard, GUARD_TRIES);
	return NULL;
}

static struct error *after_trial(struct probing *probing)
{
	if (is_over_budget(probing) && !may_burst(probing))
		return give_up(probing, describe_refusal(probing));
	probing->verdict = describe_offer(probing);
	probing->state = PROBING_ASKS;
	if (probing->request.asks_first)
		return NULL;
	probing_accept(probing);
	return tell(probing, probing->verdict);
}

static struct error *tell_news(struct probing *probing, uint64_t now)
{
	if (is_refused(probing))
		return give_up(probing, describe_lack(probing));
	if (!probing->has_told_missing && lacks_subject(probing) && !probing->planner.jobs.count &&
	    now >= probing->began + PATIENCE) {
		probing->has_told_missing = true;
		TRY(tell(probing, describe_lack(probing)));
	}
	if (!probing->has_told_bursts && probing->status.mode == GUARD_BURSTS) {
		probing->has_told_bursts = true;
		TRY(tell(probing, describe_bursts(probing)));
	}
	if (probing->has_told_limit || !probing->status.has_left_some_out)
		return NULL;
	probing->has_told_limit = true;
	return tell(
		probing,
		format_sentence("some processes are not probed, since %d at a time is the limit",
				MAX_PROBED_PROCESSES));
}

struct error *probing_poll(struct probing *probing, uint64_t now)
{
	AUTO(map_deinit) struct map due = TAKE_OR(probing->pids_to_survey, (struct map){});

	probing->polled_at = now;
	if (probing->state == PROBING_HAS_ENDED)
		return NULL;
	TRY(TAKE(probing->failure));
	map_for_each(slot, &due)
		TRY(planner_survey(&probing->planner, (int32_t)slot->key));
	probing->status = guard_status(probing->guard);
	if (probing->status.mode == GUARD_HAS_ENDED)
		return give_up(probing, describe_removal(probing));
	if (probing->state == PROBING_PLANS && !probing->planner.jobs.count &&
	    probing->status.is_settled)
		return after_planning(probing);
	if (probing->state == PROBING_TRIES && probing->status.has_tried)
		return after_trial(probing);
	return probing->state == PROBING_RUNS ? tell_news(probing, now) : NULL;
}

bool probing_bursts_in(const struct probing *probing, int32_t pid)
{
	return probing->state == PROBING_RUNS && probing->status.mode == GUARD_BURSTS &&
	       map_get(&probing->pids, (uint32_t)pid);
}

uint64_t probing_deadline(const struct probing *probing)
{
	bool is_launching = probing->is_launched && probing->state == PROBING_RUNS &&
			    lacks_subject(probing) &&
			    probing->polled_at < probing->began + LAUNCH_TIME;

	return is_launching ? probing->polled_at + QUICK_POLL : UINT64_MAX;
}

struct error *probing_settle(struct probing *probing)
{
	struct workers *workers = probing->planner.workers;
	uint64_t deadline = clock_now() + SETTLE_TIMEOUT;

	while (probing->state != PROBING_RUNS || !guard_status(probing->guard).is_settled) {
		struct pollfd jobs = { .fd = workers_fd(workers), .events = POLLIN };

		if (clock_now() > deadline)
			return error_new("the probes could not be placed within %s",
					 format_duration(SETTLE_TIMEOUT).text);
		poll(&jobs, 1, QUICK_POLL / MILLISECOND);
		workers_collect(workers);
		TRY(probing_poll(probing, probing->began));
		if (probing->state == PROBING_HAS_ENDED)
			return error_new("%s", probing->verdict.text);
	}
	probing->began = probing->polled_at = probing->all->kernel->now(probing->all->kernel);
	return NULL;
}
