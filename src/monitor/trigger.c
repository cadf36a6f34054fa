#include "monitor/trigger.h"

#include <strings.h>

#include "base/text.h"
#include "collect/memory.h"
#include "collect/waits.h"
#include "query/counters.h"
#include "source/live.h"

/* Use is averaged over this long, since one slice holds too few samples to judge by. */
#define SMOOTHING (3 * SLICE_LENGTH)
/* A condition has ended when it has been false for this long. */
#define REARM_AFTER (5 * SLICE_LENGTH)

struct error *trigger_parse(struct trigger *trigger, const char *text)
{
	char copy[64];

	text_copy(copy, sizeof(copy), text + strspn(text, " "));

	if (!strcasecmp(copy, "oom") || !strcasecmp(copy, OOM_EVENT)) {
		*trigger = (struct trigger){ .is_set = true, .is_of_oom_kills = true };
		return NULL;
	}
	if (!strncasecmp(copy, "wait", 4) && copy[4 + strspn(copy + 4, " ")] == '>') {
		const char *length = strchr(copy, '>') + 1;

		*trigger = (struct trigger){ .is_set = true };
		TRY(parse_duration(length + strspn(length, "= "), &trigger->longest_wait));
		return trigger->longest_wait
			       ? NULL
			       : error_usage("'%s' would always hold; try 'wait>0.5'", text);
	}

	char *at = strncasecmp(copy, "cpu", 3) != 0 ? NULL : copy + 3 + strspn(copy + 3, " ");
	char *sustain = strchr(copy, ':');

	if (!at || (*at != '>' && *at != '<') || strlen(text) >= sizeof(copy))
		return error_usage("'%s' is not a trigger; write it like 'cpu>80', 'cpu>80:5', "
				   "'wait>0.5' or 'oom', "
				   "with the quotes",
				   text);
	*trigger = (struct trigger){ .is_set = true, .is_below = *at == '<' };
	if (sustain) {
		*sustain = '\0';
		TRY(parse_duration(sustain + 1, &trigger->sustain));
	}
	return parse_percent(at + 1 + (at[1] == '='), 100.0 * MAX_CPUS, &trigger->threshold);
}

bool trigger_observe(struct trigger *trigger, double use, uint64_t duration)
{
	bool holds = trigger->is_below ? use < trigger->threshold : use > trigger->threshold;

	trigger->holding = holds ? trigger->holding + duration : 0;
	trigger->quiet = holds ? 0 : trigger->quiet + duration;
	if (trigger->quiet >= REARM_AFTER)
		trigger->has_fired = false;
	if (!holds || trigger->holding < trigger->sustain || trigger->has_fired)
		return false;
	trigger->has_fired = true;
	return true;
}

struct error *trigger_check(struct trigger *trigger, struct session *const *session, bool *fires)
{
	static const struct filter everything;
	const struct recording *recording = &(*session)->recording;
	struct query query = { session, 1, { recording->events.items, 0 }, .filter = &everything };
	uint64_t end = history_range(&(*session)->history).to;
	struct usage usage;

	*fires = trigger->is_of_oom_kills && memory_take_oom_kill(live_collectors(*session));
	for (; trigger->is_set && !trigger->is_of_oom_kills &&
	       trigger->checked_until + SLICE_LENGTH <= end;
	     trigger->checked_until += SLICE_LENGTH) {
		if (trigger->longest_wait) {
			*fires |= trigger_observe(trigger,
						  waits_take_longest_stall(live_collectors(
							  *session)) > trigger->longest_wait,
						  SLICE_LENGTH);
			continue;
		}
		query.range.to = trigger->checked_until + SLICE_LENGTH;
		query.range.from = saturating_sub(query.range.to, SMOOTHING);
		TRY(query_usage(&query, &usage));
		if (!usage_is_known(&usage))
			counted_busy_cpus(*session, query.range, &usage.busy);
		if (query.range.to >= SMOOTHING)
			*fires |= trigger_observe(
				trigger,
				100 * usage.busy /
					(trigger->is_of_one_cpu ? 1
								: MAX(recording->cpus_watched, 1)),
				SLICE_LENGTH);
	}
	return NULL;
}
