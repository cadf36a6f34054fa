#include "query/cmdlines.h"

#include "query/scan.h"

bool filter_chooses_tasks(const struct filter *filter)
{
	return filter->zooms.count || filter->pids.count || filter->tids.count ||
	       filter->comms.count || filter->blame;
}

static struct error *add_cmdline(void *cmdlines, const struct scanned *scanned)
{
	const struct string *cmdline = scanned->context->cmdline;

	if (!cmdline || scanned->is_hidden || map_get(cmdlines, (uintptr_t)cmdline))
		return NULL;
	return map_set(cmdlines, (uintptr_t)cmdline, true);
}

struct error *find_shown_cmdlines(struct session *session, struct time_range range,
				  const struct filter *filter, struct map *cmdlines)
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
		TRY(scan_samples(&scan, add_cmdline, cmdlines));
	}
	return NULL;
}
