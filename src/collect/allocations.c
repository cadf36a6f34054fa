#include "collect/allocations.h"

#include "session/allocation_site.h"

#define CHECKS_PER_POLL 8192
#define MAX_REPORTS_PER_SECOND 2000
/* The interval doubles with each so many that are held, which keeps BPF's table a quarter full. */
#define HELD_PER_DOUBLING 8192
#define MAX_INTERVAL GIB

static struct history *history_of(const struct allocations *all)
{
	return &all->collector.session->history;
}

static struct bpf_control *control_of(const struct allocations *all)
{
	return capture_bpf(all->collector.all->capture)->control;
}

struct error *allocations_enable(struct collector *collector, uint64_t now)
{
	struct allocations *all = allocations_of(collector);

	all->reviewed_at = all->now = now;
	all->busy_interval = all->policy->least_interval;
	control_of(all)->least_interval[all->policy->reporter] = all->busy_interval;
	return NULL;
}

struct error *allocations_begin(struct allocations *all, struct tracked_set *tracked)
{
	struct collector *collector = &all->collector;

	all->tracked = tracked;
	/* Before sampling has begun, a report would have nowhere to go. */
	return collector->all->began ? allocations_enable(collector, collector_now(collector))
				     : NULL;
}

/* Gives the time of its release, with the cause in it, or 0. */
static uint64_t read_release(const struct allocations *all, const struct allocation *allocation)
{
	struct tracked_set *set = &all->tracked[allocation->slot / TRACKED_WAYS];
	size_t way = allocation->slot % TRACKED_WAYS;

	if (allocation->released_at)
		return allocation->released_at;

	/* A program writes these in the opposite order. */
	uint64_t key = __atomic_load_n(&set->keys[way], __ATOMIC_ACQUIRE);
	uint64_t released_at = __atomic_load_n(&set->released_at[way], __ATOMIC_ACQUIRE);
	uint64_t taken_at = __atomic_load_n(&set->taken_at[way], __ATOMIC_ACQUIRE);

	if (taken_at == allocation->taken_at)
		return key ? 0 : MAX(released_at, RELEASE_CAUSES);
	/* If the slot's later owner has gone too, all that is known is when it came. */
	return released_at && released_at <= taken_at
		       ? released_at
		       : taken_at - taken_at % RELEASE_CAUSES + RELEASED_BY_REUSE;
}

bool allocation_is_held(const struct allocations *all, const struct allocation *allocation)
{
	return !read_release(all, allocation);
}

static void stop_tracking(const struct allocations *all, const struct allocation *allocation)
{
	if (allocation_is_held(all, allocation))
		all->tracked[allocation->slot / TRACKED_WAYS]
			.keys[allocation->slot % TRACKED_WAYS] = 0;
}

/* Gives its @fate, and the @time of that. */
static struct error *judge(struct allocations *all, struct allocation *allocation,
			   const struct span *span, uint64_t *time, enum fate *fate)
{
	uint64_t released_at = allocation->released_at = read_release(all, allocation);

	/* BPF's clock knows nothing of a time namespace, so only its differences are used. */
	*time = released_at ? span->from + saturating_sub(released_at, allocation->taken_at) : 0;
	TRY(all->policy->judge(all, span, *time, released_at % RELEASE_CAUSES, fate));
	if (!*time || *fate == FATE_HELD)
		*time = all->now;
	return NULL;
}

struct error *allocations_store(struct collector *collector, struct live_sample *sample)
{
	struct allocations *all = allocations_of(collector);
	const struct record *record = sample->record;
	struct allocation_report report;
	struct cursor item;

	if (!all->tracked || !items_find(record->sample.items, ITEM_ALLOCATION_REPORT, &item))
		return NULL;
	cursor_copy(&item, &report, sizeof(report));
	if (item.overrun || report.slot >= TRACKED_SETS * TRACKED_WAYS)
		return NULL;

	struct young_allocation young = {
		.allocation = { .taken_at = report.taken_at,
				.small_page = report.small_page,
				.slot = report.slot,
				.is_thinned = report.is_thinned },
		.span = { .from = record->time,
			  .value = record->sample.period,
			  .kind = all->policy->kind },
	};
	uint64_t released_at = read_release(all, &young.allocation);

	all->reports++;
	/* Most are gone by now, and their stacks need not be unwound. */
	if (released_at && released_at % RELEASE_CAUSES < RELEASED_BY_EXIT &&
	    released_at < report.taken_at + LEAST_ALLOCATION_AGE)
		return NULL;
	TRY(vector_reserve(&all->young, all->young.count + 1));
	TRY(live_allocation_site_of(collector->session, record, sample->thread, &young.span.site,
				    &sample->outcome));
	all->young.items[all->young.count++] = young;
	return NULL;
}

static struct error *admit(struct allocations *all, struct young_allocation *young)
{
	struct allocation *allocation = &young->allocation;
	uint64_t time;
	enum fate fate;

	TRY(judge(all, allocation, &young->span, &time, &fate));

	bool is_too_young = time < young->span.from + LEAST_ALLOCATION_AGE;

	/* One that stands for a busy loop would be a large error, if it is about to be freed. */
	if (is_too_young &&
	    (fate == FATE_FREED || (allocation->is_thinned && !allocation->released_at))) {
		stop_tracking(all, allocation);
		return NULL;
	}
	if (all->policy->amend)
		all->policy->amend(all, &young->span);
	TRY(vector_reserve(&all->held, all->held.count + 1));
	TRY(history_open_span(history_of(all), &young->span, &allocation->open));
	all->held.items[all->held.count++] = *allocation;
	return fate == FATE_HELD ? NULL : allocations_end_one(all, all->held.count - 1, time, fate);
}

/* Admits those that were made before @time. */
static struct error *admit_until(struct allocations *all, uint64_t time)
{
	struct error *error = NULL;
	size_t count = 0;

	for (; !error && count < all->young.count && all->young.items[count].span.from < time;
	     count++) {
		error = admit(all, &all->young.items[count]);
		span_site_release(history_of(all), all->young.items[count].span.site);
	}
	vector_splice(&all->young, 0, count, 0);
	return error;
}

struct error *allocations_end_one(struct allocations *all, size_t index, uint64_t time,
				  enum fate fate)
{
	struct allocation *allocation = &all->held.items[index];

	TRY(history_end_span(history_of(all), allocation->open, time, fate == FATE_UNFREED));
	stop_tracking(all, allocation);
	*allocation = all->held.items[--all->held.count];
	return NULL;
}

static struct error *check_some(struct allocations *all, size_t count)
{
	for (; count && all->held.count; count--) {
		uint64_t time;
		enum fate fate;

		if (all->next_checked >= all->held.count)
			all->next_checked = 0;

		struct allocation *allocation = &all->held.items[all->next_checked];

		TRY(judge(all, allocation, &allocation->open->span, &time, &fate));
		if (fate == FATE_HELD)
			all->next_checked++;
		else
			TRY(allocations_end_one(all, all->next_checked, time, fate));
	}
	return NULL;
}

/* Fits the sampling to the number of reports that come, and to the number that stay. */
static struct error *review(struct allocations *all, uint64_t now)
{
	enum reporter reporter = all->policy->reporter;
	struct bpf_control *control = control_of(all);
	uint64_t least = all->policy->least_interval;
	uint64_t rate = all->reports * SECOND / MAX(now - all->reviewed_at, 1);
	struct losses losses = { .event = all->collector.event,
				 .lost = __atomic_exchange_n(&control->lost[reporter], 0,
							     __ATOMIC_RELAXED) };

	if (rate > MAX_REPORTS_PER_SECOND)
		all->busy_interval = MIN(2 * all->busy_interval, MAX_INTERVAL);
	else if (rate < MAX_REPORTS_PER_SECOND / 4)
		all->busy_interval = MAX(all->busy_interval / 2, least);
	control->least_interval[reporter] =
		MAX(all->busy_interval, least << all->held.count / HELD_PER_DOUBLING);
	all->reports = 0;
	all->reviewed_at = now;
	return session_add_losses(all->collector.session, now, &losses);
}

struct error *allocations_poll(struct collector *collector, struct poll_time time)
{
	struct allocations *all = allocations_of(collector);

	all->now = time.now;
	if (!all->tracked)
		return NULL;
	TRY(admit_until(all, saturating_sub(time.now, LEAST_ALLOCATION_AGE)));
	if (time.now < all->reviewed_at + SLICE_LENGTH / 2)
		return NULL;
	TRY(check_some(all, MIN(all->held.count, CHECKS_PER_POLL)));
	return review(all, time.now);
}

uint64_t allocations_complete_until(const struct collector *collector, uint64_t known)
{
	const struct allocations *all = allocations_of(collector);

	return all->young.count ? all->young.items->span.from : known;
}

struct error *allocations_finish(struct collector *collector, uint64_t now)
{
	struct allocations *all = allocations_of(collector);

	if (!all->tracked)
		return NULL;
	all->now = now;
	all->is_finishing = true;
	TRY(admit_until(all, UINT64_MAX));
	all->next_checked = 0;
	TRY(check_some(all, all->held.count));
	while (all->held.count)
		TRY(allocations_end_one(all, all->held.count - 1, now, FATE_UNFREED));
	TRY(review(all, now));
	all->tracked = NULL;
	all->is_finishing = false;
	return NULL;
}

void allocations_stop(struct collector *collector)
{
	struct allocations *all = allocations_of(collector);

	vector_for_each(young, &all->young)
		span_site_release(history_of(all), young->span.site);
	vector_free(&all->young);
	vector_free(&all->held);
}
