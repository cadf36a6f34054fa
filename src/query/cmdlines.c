#include "query/cmdlines.h"

#include "query/scan.h"

bool filter_chooses_tasks(const struct filter *filter)
{
	return filter->zooms.count || filter->pids.count || filter->tids.count ||
	       filter->comms.count;
}

static struct error *add_job(void *jobs, const struct scanned *scanned)
{
	const struct string *job = scanned->context->job;

	if (!job || scanned->is_hidden || map_get(jobs, (uintptr_t)job))
		return NULL;
	return map_set(jobs, (uintptr_t)job, true);
}

struct error *find_shown_cmdlines(struct session *session, struct time_range range,
				  const struct filter *filter, struct map *jobs)
{
	AUTO(filter_deinit) struct filter with_idle = {};
	AUTO_VECTOR event_choices events = {};

	TRY(filter_copy(&with_idle, filter));
	with_idle.hides_idle = false;
	TRY(events_of_sessions(&session, 1, &events));
	vector_for_each(event, &events) {
		AUTO(scan_deinit) struct scan scan = {};

		TRY(scan_init(&scan,
			      &(struct query){ &session, 1, *event, range, .filter = &with_idle }));
		scan.skips_frames = !filter_looks_at_frames(filter);
		TRY(scan_samples(&scan, add_job, jobs));
	}
	return NULL;
}
