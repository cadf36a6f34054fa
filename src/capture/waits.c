/* Turns the BPF sampler of waits on and off, and keeps its cost within bounds. */
#include "capture/internal.h"

#include "base/text.h"
#include "host/cgroups.h"

#define SHORTEST_THRESHOLD MILLISECOND
#define LONGEST_THRESHOLD (32 * MILLISECOND)
#define MAX_WAITS_PER_SECOND 4000
/* A kprobe takes about a microsecond, so this is a twentieth of a CPU. */
#define MAX_PROBED_SWITCHES_PER_SECOND 50000

struct error *capture_begin_waits(struct capture *capture, bool *is_sampled)
{
	*is_sampled = false;
	if (cpu_set_count(&capture->chosen) != cpu_set_count(&capture->present))
		return error_usage(
			"a thread that waits is on no CPU, so waits cannot be sampled with -C");
	if (!capture->router ||
	    (capture->cgroup >= 0 &&
	     router_set(capture->router, MAP_CGROUPS, &(uint32_t){ 0 }, &capture->cgroup)))
		return NULL;

	struct router_control *control = router_control(capture->router);

	control->is_of_cgroup = capture->cgroup >= 0;
	control->wait_threshold = SHORTEST_THRESHOLD;
	*is_sampled = router_attach_waits(capture->router);
	control->waits_began = capture_now(capture) - capture->clock_offset;
	return NULL;
}

struct wait_review capture_review_waits(struct capture *capture, uint64_t waits, uint64_t interval)
{
	struct router_control *control = router_control(capture->router);
	uint64_t rate = waits * SECOND / interval;
	uint64_t switches = __atomic_exchange_n(&control->probed_switches, 0, __ATOMIC_RELAXED);
	struct wait_review review = {
		.lost = __atomic_exchange_n(&control->lost_waits, 0, __ATOMIC_RELAXED),
		.has_stopped =
			switches * SECOND / interval >
			(uint64_t)MAX_PROBED_SWITCHES_PER_SECOND * capture->recording->cpus_watched,
	};

	if (rate > MAX_WAITS_PER_SECOND || review.lost)
		control->wait_threshold =
			MIN(UINT64_C(2) * control->wait_threshold, LONGEST_THRESHOLD);
	else if (rate < MAX_WAITS_PER_SECOND / 4)
		control->wait_threshold = MAX(control->wait_threshold / 2, SHORTEST_THRESHOLD);
	if (review.has_stopped)
		router_detach_waits(capture->router);
	return review;
}

bool capture_has_thread(const struct capture *capture, int32_t pid, int32_t tid)
{
	if (capture->target == TARGET_CGROUP)
		return host_cgroup_holds(&capture->host, capture->cgroup, tid);
	if (capture->filters_cpus)
		return roster_has_thread(&capture->roster, pid, tid);

	bool is_part = false;

	vector_for_each(watch, &capture->watches) {
		if (watch->pid != pid || watch->purposes != MEASURING)
			continue;
		if (watch->tid == tid)
			return true;
		is_part = true;
	}
	return !is_part;
}
