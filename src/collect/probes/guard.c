#include "collect/probes/guard.h"

#include "base/hash.h"
#include "base/thread.h"

#define TICK (10 * MILLISECOND)
#define TRIAL_LENGTH (200 * MILLISECOND)
#define FIGURES_INTERVAL SECOND
/* The kernel needs most of this to finish with the probes of a burst. */
#define SHORTEST_REST (200 * MILLISECOND)
/* After so many bursts in a row that cost half of the budget, the probes stay in place again. */
#define CHEAP_BURSTS 3
#define JOIN_SECONDS 2

/* What the other thread has asked for since the guard last looked. */
struct requests {
	VECTOR(struct probe_group) groups;
	i32_vector pids;
	enum guard_mode mode;
	bool has_mode;
};

enum burst_phase { WATCHES_ALL, WATCHES_ENDS, RESTS };

struct guard {
	struct guard_config config;
	pthread_t thread;

	pthread_mutex_t lock; /* It guards these three. */
	struct requests requests;
	struct guard_status published;
	bool must_stop;

	/* The rest is the thread's own. */
	struct guard_status status;
	struct placement placement;
	uint64_t due; /* The trial, the phase of a burst or the stretch of the figures ends then. */
	enum burst_phase phase;
	struct burst burst;
	uint64_t watched_until; /* Beginnings were last watched until then. */
	unsigned cheap_bursts;
};

static void requests_deinit(struct requests *requests)
{
	vector_for_each(group, &requests->groups)
		probe_group_deinit(group);
	vector_free(&requests->groups);
	vector_free(&requests->pids);
}

static unsigned wanted_stages(const struct guard *guard)
{
	const unsigned all = STAGE(STAGE_ENDS) | STAGE(STAGE_BEGINNINGS);

	switch (guard->status.mode) {
	case GUARD_TRIES:
		return STAGE(STAGE_TRIAL);
	case GUARD_RUNS:
		return all;
	case GUARD_BURSTS:
		if (guard->phase == RESTS)
			return 0;
		return guard->phase == WATCHES_ALL ? all : STAGE(STAGE_ENDS);
	default:
		return 0;
	}
}

/* Gives the time at which the probes are as the mode wants them. */
static struct error *apply(struct guard *guard, uint64_t *now)
{
	TRY(placement_apply(&guard->placement, wanted_stages(guard)));
	*now = clock_now();
	return NULL;
}

static struct error *begin_burst(struct guard *guard)
{
	uint64_t now;

	guard->phase = WATCHES_ALL;
	guard->burst = (struct burst){ .beginnings.from = clock_now() };
	placement_begin_use(&guard->placement, guard->burst.beginnings.from);
	TRY(apply(guard, &now));
	guard->due = now + BURST_LENGTH;
	return NULL;
}

static struct error *enter_mode(struct guard *guard, enum guard_mode mode)
{
	uint64_t now;

	if (mode == GUARD_HAS_ENDED && !guard->status.ended_at)
		guard->status.ended_at = clock_now();
	guard->status.mode = mode;
	guard->cheap_bursts = 0;
	if (mode == GUARD_BURSTS) {
		guard->watched_until = clock_now();
		return begin_burst(guard);
	}
	placement_begin_use(&guard->placement, clock_now());
	TRY(apply(guard, &now));
	guard->due = now + (mode == GUARD_TRIES ? TRIAL_LENGTH : FIGURES_INTERVAL);
	return NULL;
}

/* Only entries have been probed, so each call would cost a return more. */
static struct probe_use expected_use(const struct guard *guard, struct probe_use use)
{
	/* The process would have made as many calls in the time that the trial has not cost it. */
	double unprobed = MAX(1 - probe_use_share(use), 0.1);

	use.elapsed = (uint64_t)((double)use.elapsed * unprobed);
	use.cpu_time = (uint64_t)((double)use.cpu_time * unprobed);
	use.cost += use.calls * guard->placement.costs.stepped;
	return use;
}

static void update_figures(struct guard *guard)
{
	struct guard_status *status = &guard->status;

	status->calls_per_second = status->share = 0;
	for_each_probed(process, &guard->placement) {
		struct probe_use use = status->mode == GUARD_TRIES
					       ? expected_use(guard, process->use)
					       : process->use;

		status->calls_per_second += (double)use.calls / to_seconds(MAX(use.elapsed, 1));
		status->share = MAX(status->share, probe_use_share(use));
	}
	placement_clear_use(&guard->placement);
}

/* Rests for as long as it takes to bring the cost of the burst within the budget. */
static struct error *end_burst(struct guard *guard)
{
	struct guard_status *status = &guard->status;
	uint64_t now;

	guard->phase = RESTS;
	TRY(apply(guard, &now));
	guard->burst.ends_until = now;
	memmove(status->bursts + 1, status->bursts,
		sizeof(status->bursts) - sizeof(*status->bursts));
	status->bursts[0] = guard->burst;
	placement_read(&guard->placement, guard->config.budget, now);
	update_figures(guard);

	double length = (double)(now - guard->burst.beginnings.from), paid = status->share * length;
	/* A rest that varies cannot fall in step with what the program does regularly. */
	double variation = 1 + (double)(hash_mix(0, now) % 256) / 512;
	double rest = MAX(paid / guard->config.budget - length, SHORTEST_REST) * variation;
	bool is_cheap = paid < guard->config.budget / 2 * BURST_LENGTH;

	status->share = paid / (length + rest);
	guard->due = now + (uint64_t)rest;
	guard->cheap_bursts = is_cheap ? guard->cheap_bursts + 1 : 0;
	return guard->cheap_bursts == CHEAP_BURSTS ? enter_mode(guard, GUARD_RUNS) : NULL;
}

static struct error *end_beginnings(struct guard *guard)
{
	struct burst *burst = &guard->burst;

	guard->phase = WATCHES_ENDS;
	TRY(apply(guard, &burst->beginnings.to));
	burst->cycle = burst->beginnings.to - guard->watched_until;
	guard->watched_until = burst->beginnings.to;
	guard->due = burst->beginnings.to + BURST_LENGTH;
	return NULL;
}

static struct error *advance_bursts(struct guard *guard)
{
	if (guard->phase == RESTS)
		return begin_burst(guard);
	if (guard->phase == WATCHES_ENDS)
		return end_burst(guard);
	return end_beginnings(guard);
}

/* The last reading tells best what a sudden spike costs, but it can also fall into a lull. */
static struct probe_use use_beyond_budget(const struct probed_process *payer)
{
	struct probe_use period = use_in_last_period(&payer->recent);

	return probe_use_share(payer->latest) > probe_use_share(period) ? payer->latest : period;
}

static struct error *react_to_payer(struct guard *guard, struct probed_process *payer)
{
	/* Each removal goes through all the processes, so with hundreds the last would be late. */
	placement_relieve(&guard->placement, payer,
			  guard->config.may_burst ? STAGE(STAGE_ENDS) : 0);
	if (!guard->config.may_burst) {
		guard->status.payer = payer->pid;
		guard->status.paid = use_beyond_budget(payer);
		return enter_mode(guard, GUARD_HAS_ENDED);
	}
	/* The last moment counts as the first burst, which stands for no other time. */
	guard->status.mode = GUARD_BURSTS;
	guard->watched_until = clock_now() - payer->latest.elapsed;
	guard->burst = (struct burst){ .beginnings.from = guard->watched_until };
	for_each_probed(process, &guard->placement)
		process->use = process->latest;
	return end_beginnings(guard);
}

static struct error *review(struct guard *guard)
{
	uint64_t now = clock_now();
	struct probed_process *payer = placement_read(&guard->placement, guard->config.budget, now);

	switch (guard->status.mode) {
	case GUARD_TRIES:
		if (!payer && now < guard->due)
			return NULL;
		update_figures(guard);
		guard->status.has_tried = true;
		return enter_mode(guard, GUARD_IDLES);
	case GUARD_RUNS:
		if (payer)
			return react_to_payer(guard, payer);
		if (now >= guard->due) {
			update_figures(guard);
			guard->due = now + FIGURES_INTERVAL;
		}
		return NULL;
	case GUARD_BURSTS:
		return now >= guard->due ? advance_bursts(guard) : NULL;
	default:
		return NULL;
	}
}

static struct error *take_requests(struct guard *guard, struct requests *requests)
{
	struct placement *placement = &guard->placement;
	uint64_t now = clock_now();

	TRY(vector_reserve(&placement->groups, placement->groups.count + requests->groups.count));
	vector_for_each(group, &requests->groups)
		placement->groups.items[placement->groups.count++] = *group;
	requests->groups.count = 0;
	vector_for_each(pid, &requests->pids)
		placement_add_process(placement, *pid, now);
	if (requests->has_mode && guard->status.mode != GUARD_HAS_ENDED)
		return enter_mode(guard, requests->mode);
	return apply(guard, &now);
}

static struct error *take_turn(struct guard *guard, struct requests *requests)
{
	struct probes *probes = guard->config.probes;
	bool has_requests = requests->has_mode || requests->groups.count || requests->pids.count;
	uint64_t timeout = guard->status.mode == GUARD_BURSTS
				   ? MIN(saturating_sub(guard->due, clock_now()), TICK)
				   : TICK;

	TRY(probes->ops->wait_for_forks(probes, has_requests ? 0 : timeout, &requests->pids));
	TRY(take_requests(guard, requests));
	return review(guard);
}

static void end_if_failed(struct guard *guard, struct error *error)
{
	if (!error)
		return;
	if (guard->status.mode != GUARD_HAS_ENDED)
		guard->status.failure = format_sentence("%s", error->message);
	error_free(error);
	error_free(enter_mode(guard, GUARD_HAS_ENDED));
}

/* Publishes the status and takes the new requests. Returns false if the guard is to stop. */
static bool exchange(struct guard *guard, struct requests *requests)
{
	struct guard_status *status = &guard->status;

	status->costs = guard->placement.costs;
	status->processes = guard->placement.process_count;
	status->has_left_some_out = guard->placement.has_left_some_out;
	pthread_mutex_lock(&guard->lock);
	*requests = TAKE_OR(guard->requests, (struct requests){});
	status->is_settled =
		!requests->has_mode && !requests->groups.count && !requests->pids.count;
	guard->published = *status;

	bool goes_on = !guard->must_stop;

	pthread_mutex_unlock(&guard->lock);
	return goes_on;
}

static void *run(void *argument)
{
	struct guard *guard = argument;

	end_if_failed(guard, measure_hit_costs(guard->config.probes, &guard->placement.costs));
	for (;;) {
		AUTO(requests_deinit) struct requests requests = {};

		if (!exchange(guard, &requests))
			break;
		end_if_failed(guard, take_turn(guard, &requests));
	}
	placement_deinit(&guard->placement);
	return NULL;
}

struct error *guard_new(struct guard_config config, struct guard **result)
{
	AUTO_FREE struct guard *guard = calloc(1, sizeof(*guard));

	TRY_ALLOC(guard);
	guard->config = config;
	guard->placement.probes = config.probes;
	pthread_mutex_init(&guard->lock, NULL);
	TRY(thread_start(&guard->thread, run, guard));
	*result = TAKE(guard);
	return NULL;
}

bool guard_free(struct guard *guard)
{
	struct timespec deadline = { .tv_sec = time(NULL) + JOIN_SECONDS };

	pthread_mutex_lock(&guard->lock);
	guard->must_stop = true;
	pthread_mutex_unlock(&guard->lock);
	if (pthread_timedjoin_np(guard->thread, NULL, &deadline))
		return false;
	requests_deinit(&guard->requests);
	pthread_mutex_destroy(&guard->lock);
	free(guard);
	return true;
}

/* Takes the lock for a new request. */
static struct requests *begin_request(struct guard *guard)
{
	pthread_mutex_lock(&guard->lock);
	guard->published.is_settled = false;
	return &guard->requests;
}

struct error *guard_add_group(struct guard *guard, struct probe_group group)
{
	struct requests *requests = begin_request(guard);
	struct error *error = vector_push(&requests->groups, group);

	pthread_mutex_unlock(&guard->lock);
	if (error)
		probe_group_deinit(&group);
	return error;
}

struct error *guard_add_process(struct guard *guard, int32_t pid)
{
	struct requests *requests = begin_request(guard);
	struct error *error = vector_push(&requests->pids, pid);

	pthread_mutex_unlock(&guard->lock);
	return error;
}

void guard_set_mode(struct guard *guard, enum guard_mode mode)
{
	struct requests *requests = begin_request(guard);

	requests->mode = mode;
	requests->has_mode = true;
	pthread_mutex_unlock(&guard->lock);
}

struct guard_status guard_status(struct guard *guard)
{
	pthread_mutex_lock(&guard->lock);

	struct guard_status status = guard->published;

	pthread_mutex_unlock(&guard->lock);
	return status;
}

const struct burst *guard_burst_at(const struct guard_status *status, uint64_t time)
{
	/* Probes go on firing for a moment after they have been removed. */
	const uint64_t delay = 4 * BURST_LENGTH;

	for (const struct burst *burst = status->bursts; burst < status->bursts + BURSTS_REMEMBERED;
	     burst++)
		if (burst->cycle && time >= burst->beginnings.from)
			return time < burst->ends_until + delay ? burst : NULL;
	return NULL;
}
