#include "ui/features.h"

#include "collect/interpreters.h"
#include "collect/memory.h"
#include "source/live.h"

struct error *describe_features(struct dialog *dialog, const struct session *session)
{
	const struct collectors *all = live_collectors(session);

	vector_for_each(collector, &all->running) {
		const struct collector_ops *ops = (*collector)->ops;
		struct sentence how = ops->explain ? ops->explain(*collector) : (struct sentence){};

		if (*how.text)
			TRY(dialog_add(dialog, ops->feature, "%s", how.text));
	}
	if (!collectors_find(all, &interpreters_collector))
		TRY(dialog_add(dialog, interpreters_collector.feature,
			       "By its native frames, as --native or --call-graph asks."));
	if (!collectors_find(all, &memory_collector))
		TRY(dialog_add(dialog, memory_collector.feature, "Off; R turns them on."));
	return session->wait_event ? NULL : dialog_add(dialog, "Waits", "Off; w turns them on.");
}
