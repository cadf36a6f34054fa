#include "ui/growth.h"

#include "collect/memory.h"
#include "collect/rss.h"
#include "source/live.h"
#include "ui/rewind.h"

static bool can_begin_memory(const struct scope *scope)
{
	return session_is_live(scope_session(scope)) && scope_is_sampling(scope) &&
	       !collectors_find(live_collectors(scope_session(scope)), &memory_collector);
}

struct error *show_memory(struct scope *scope, struct message *message)
{
	if (can_begin_memory(scope)) {
		TRY(memory_begin(live_collectors(scope_session(scope))));
		TRY(scope_update_events(scope));
		rewind_count_from_now(scope, message);
		tell(message, STYLE_PLAIN, "counting the pages that are touched from now on");
	}
	if (!scope_show_unit(scope, UNIT_RESIDENT_BYTES) &&
	    !scope_show_unit(scope, UNIT_HEAP_BYTES))
		return error_new("this recording has no memory; record again with --memory");
	return NULL;
}

struct sentence growth_hint(const struct scope *scope)
{
	if (!can_begin_memory(scope))
		return (struct sentence){};

	const struct session *session = scope_session(scope);
	struct steady_growth growth = rss_steady_growth(live_collectors(session));
	const struct process *process = machine_find_process(&session->machine, growth.pid);

	if (!growth.pid || !process || !process->threads)
		return (struct sentence){};
	return format_sentence("%s (%d) has grown by %s in %s; R shows where",
			       comm_process_name(process->threads->newest)->text, growth.pid,
			       format_size(growth.bytes).text,
			       format_duration(growth.duration).text);
}
