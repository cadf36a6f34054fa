/* Which events this machine can sample. Generic ones are tried, since nothing else tells. */
#include "capture/events.h"

#include <errno.h>

#include "capture/kernel.h"
#include "capture/pmu.h"
#include "capture/refusal.h"
#include "capture/tracepoints.h"
#include "record/event_names.h"

#define TRIAL_PERIOD 1000000

static const char *kind_of(uint32_t type)
{
	return type == PERF_TYPE_HARDWARE   ? "hardware"
	       : type == PERF_TYPE_SOFTWARE ? "software"
					    : "cache";
}

static int try_sampling(struct perf_event_attr attr, struct event_place place)
{
	attr.size = PERF_ATTR_SIZE_VER0;
	attr.sample_period = TRIAL_PERIOD;
	attr.disabled = true;
	return kernel_try(&real_kernel, &attr, place);
}

static struct error *list_generic(const struct host *host, event_visitor *visit, void *context,
				  text_vector *notes)
{
	struct event_place self = { .cpu = NO_CPU, .group = NO_GROUP };
	struct perf_event_attr attr = { .type = PERF_TYPE_SOFTWARE, .exclude_kernel = true };
	int refused = try_sampling(attr, self);
	struct generic_event event;
	bool has_hardware = false;

	for (size_t i = 0; generic_event_at(i, &event); i++) {
		bool is_software = event.type == PERF_TYPE_SOFTWARE;

		attr.type = event.type;
		attr.config = event.config;
		if (is_software ? event.config == PERF_COUNT_SW_DUMMY : try_sampling(attr, self))
			continue;
		has_hardware |= !is_software;
		TRY(visit(context, &(struct event_listing){ event.name.text, event.alias,
							    kind_of(event.type) }));
	}
	if (refused)
		return note_error(notes, refusal_of_everything(host, refused));
	if (!has_hardware)
		return text_vector_note(notes, "no hardware events: this machine has no PMU that "
					       "can sample; a virtual machine needs one passed in");
	return NULL;
}

/* Units outside the cores mostly count only. Where rights are missing, assume the best. */
static bool can_sample(const struct host *host, const char *name)
{
	AUTO(event_specs_free) event_specs specs = {};

	if (failed(event_specs_parse(&specs, host, name)))
		return false;

	const struct event_spec *spec = specs.items;
	struct event_place place = { ALL_TASKS, spec->cpus ? cpu_set_next(spec->cpus, 0) : 0,
				     NO_GROUP, false };
	int code = try_sampling(spec->attr, place);

	return code != EINVAL && code != EOPNOTSUPP && code != ENOENT;
}

static struct error *list_pmus(const struct host *host, event_visitor *visit, void *context)
{
	AUTO(text_vector_free) text_vector pmus = {};

	TRY(pmu_list(host, &pmus));
	vector_for_each(pmu, &pmus) {
		AUTO(text_vector_free) text_vector events = {};

		TRY(pmu_list_events(host, *pmu, &events));
		vector_for_each(event, &events) {
			struct path name = path_format("%s/%s/", *pmu, *event);

			if (can_sample(host, name.text))
				TRY(visit(context,
					  &(struct event_listing){ name.text, NULL, "pmu" }));
		}
	}
	return NULL;
}

struct error *events_list(const struct host *host, event_visitor *visit, void *context,
			  text_vector *notes)
{
	AUTO(text_vector_free) text_vector tracepoints = {};

	TRY(list_generic(host, visit, context, notes));
	TRY(list_pmus(host, visit, context));
	TRY(note_error(notes, tracepoints_match(host, "*", "*", &tracepoints)));
	vector_for_each(name, &tracepoints)
		TRY(visit(context, &(struct event_listing){ *name, NULL, "tracepoint" }));
	return NULL;
}
