#include "ui/measure_menu.h"

#include "collect/memory.h"
#include "source/live.h"
#include "ui/growth.h"
#include "ui/probe_keys.h"
#include "ui/waiting.h"

#define LABEL_FORMAT "%-4s%-14s%-7s"

/* A recording has a measure or lacks it, and only a live session can start one. */
struct measure {
	const char *key, *name;
	const char *description; /* It ends with the rough cost. */
	const char *option;	 /* This is what makes a recording have it. */
	bool (*is_on)(const struct scope *scope);
	/* Tells why this live session cannot start it. It may be NULL. */
	struct error *(*check)(const struct collectors *all);
	/* Shows it, and starts it first if it is off. */
	struct error *(*choose)(struct app *app);
};

static const struct event *cpu_event(const struct scope *scope)
{
	const struct session *session = scope_session(scope);
	uint32_t position = cpu_event_of(session);

	return position == UINT32_MAX ? NULL : &session->recording.events.items[position];
}

static bool has_cpu_time(const struct scope *scope)
{
	return cpu_event(scope);
}

static struct error *choose_cpu_time(struct app *app)
{
	if (!has_cpu_time(&app->scope))
		return add_event(app, "cpu-clock");
	show_rows(app);
	scope_show_unit(&app->scope, cpu_event(&app->scope)->unit);
	return NULL;
}

static bool has_waits(const struct scope *scope)
{
	return scope_has_unit(scope, UNIT_WAIT_NANOSECONDS);
}

static struct error *check_waits(const struct collectors *all)
{
	if (capture_has_all_cpus(all->capture))
		return NULL;
	return error_new("a thread that waits is on no CPU, so this does not go with -C");
}

static struct error *choose_waits(struct app *app)
{
	show_rows(app);
	if (scope_show_unit(&app->scope, UNIT_WAIT_NANOSECONDS))
		return NULL;
	return cycle_waiting(&app->scope, &app->message);
}

static bool has_pages(const struct scope *scope)
{
	if (scope_is_sampling(scope))
		return collectors_find(live_collectors(scope_session(scope)), &memory_collector);
	return scope_has_unit(scope, UNIT_RESIDENT_BYTES);
}

static struct error *check_bpf(const struct collectors *all)
{
	return collectors_need_bpf(all, "it");
}

static struct error *choose_pages(struct app *app)
{
	show_rows(app);
	return show_memory(&app->scope, &app->message);
}

static bool has_blocks(const struct scope *scope)
{
	return scope_is_sampling(scope) ? scope_has_probes(scope, FOR_HEAP)
					: scope_has_unit(scope, UNIT_HEAP_BYTES);
}

static struct error *choose_blocks(struct app *app)
{
	if (!has_blocks(&app->scope))
		return offer_heap(app);
	show_rows(app);
	scope_show_unit(&app->scope, UNIT_HEAP_BYTES);
	return NULL;
}

static bool has_calls(const struct scope *scope)
{
	return scope_is_sampling(scope) ? scope_has_probes(scope, FOR_CALLS)
					: scope_has_unit(scope, UNIT_CALL_NANOSECONDS);
}

static struct error *choose_calls(struct app *app)
{
	if (!has_calls(&app->scope))
		return time_calls(app);
	show_rows(app);
	scope_show_unit(&app->scope, UNIT_CALL_NANOSECONDS);
	app->tab = VIEW_TOP;
	return NULL;
}

static bool has_stack_copies(const struct scope *scope)
{
	const struct collectors *all = live_collectors(scope_session(scope));

	return all->stacks == STACKS_DWARF ||
	       capture_copy_method(all->capture) != COPIES_ON_REQUEST;
}

static struct error *choose_stack_copies(struct app *app)
{
	return dispatch(app, (struct request){ .action = ACTION_COPY_STACKS });
}

static bool has_counters(const struct scope *scope)
{
	const struct session *session = scope_session(scope);

	return session->recording.counters.count &&
	       !(scope_is_sampling(scope) &&
		 capture_counters_stopped_at(live_collectors(session)->capture));
}

static struct error *check_counters(UNUSED const struct collectors *all)
{
	return error_new("they begin only with ptop; name them with --counters");
}

static struct error *choose_counters(struct app *app)
{
	return dispatch(app, (struct request){ ACTION_SHOW_TAB, VIEW_COUNTERS });
}

static bool is_never_on(UNUSED const struct scope *scope)
{
	return false;
}

/* Those without an option come last, and are only for a live session. */
static const struct measure measures[] = {
	{ "", "CPU time", "Which code runs. Costs 3 to 20 microseconds a sample.", "-e cpu-clock",
	  .is_on = has_cpu_time, .choose = choose_cpu_time },
	{ "w", "Waits",
	  "Where threads wait, and for what. Costs up to 2 microseconds a context switch.",
	  "--off-cpu", .is_on = has_waits, .check = check_waits, .choose = choose_waits },
	{ "R", "Memory",
	  "Which code takes pages and keeps them, and OOM kills. Costs about 1 microsecond a new "
	  "page.",
	  "--memory", .is_on = has_pages, .check = check_bpf, .choose = choose_pages },
	{ "R R", "Heap",
	  "The unfreed blocks of the row's process. Costs about 8 microseconds a block, and asks "
	  "first.",
	  "--heap", .is_on = has_blocks, .check = check_bpf, .choose = choose_blocks },
	{ "l", "Calls",
	  "How long each call of the row's function takes. Costs about 7 microseconds a call, and "
	  "asks first.",
	  "--calls FUNCTION", .is_on = has_calls, .check = check_bpf, .choose = choose_calls },
	{ "Tab", "Counters",
	  "Totals such as faults and context switches. Costs a little at each context switch.",
	  "--counters", .is_on = has_counters, .check = check_counters, .choose = choose_counters },
	{ "D", "DWARF stacks",
	  "Callers without frame pointers, always for the row's process. Costs a stack copy a "
	  "sample.",
	  .is_on = has_stack_copies, .choose = choose_stack_copies },
	{ "", "Any event...",
	  "A tracepoint, page-faults or another of 'ptop list'. Costs more the more often it "
	  "happens.",
	  .is_on = is_never_on, .choose = event_picker_open },
};

static size_t count_measures(const struct scope *scope)
{
	size_t count = 0;

	while (count < ARRAY_SIZE(measures) && (measures[count].option || scope_is_sampling(scope)))
		count++;
	return count;
}

static struct error *check_available(const struct scope *scope, const struct measure *measure)
{
	if (measure->is_on(scope))
		return NULL;
	if (!scope_is_sampling(scope))
		return error_new("record again with %s", measure->option);
	return measure->check ? measure->check(live_collectors(scope_session(scope))) : NULL;
}

static const char *state_of(const struct scope *scope, const struct measure *measure)
{
	if (measure->is_on == is_never_on)
		return "";
	if (!measure->is_on(scope))
		return "off";
	if (measure->is_on == has_stack_copies &&
	    live_collectors(scope_session(scope))->stacks == STACKS_AUTO)
		return "auto";
	return "on";
}

static struct error *add_measure(struct app *app, const struct measure *measure)
{
	const struct scope *scope = &app->scope;
	struct label label =
		format_label(LABEL_FORMAT, measure->key, measure->name, state_of(scope, measure));
	struct error *refusal = check_available(scope, measure);

	if (!refusal)
		return dialog_add_entry(&app->dialog, STYLE_PLAIN, label.text, "%s",
					measure->description);

	struct error *error = dialog_add_entry(&app->dialog, STYLE_DIM, label.text,
					       "Not available: %s.", refusal->message);

	error_free(refusal);
	return error;
}

static struct error *choose(void *context, size_t index)
{
	struct app *app = context;
	size_t first_addition = ARRAY_SIZE(measures);

	if (index >= first_addition)
		return toggle_addition(app,
				       &app->event_picker.additions.items[index - first_addition]);
	if (index >= count_measures(&app->scope))
		return error_new("sampling has ended");
	TRY(error_wrap(check_available(&app->scope, &measures[index]), "%s", measures[index].name));
	return measures[index].choose(app);
}

struct error *measure_menu_open(struct app *app)
{
	struct dialog *dialog = &app->dialog;
	bool is_sampling = scope_is_sampling(&app->scope);

	dialog_open_menu(dialog, is_sampling ? "What to measure" : "What was measured", choose,
			 app);
	dialog->hint =
		is_sampling ? "Enter starts or shows it, Esc closes" : "Enter shows it, Esc closes";
	dialog->opened_by = ACTION_MEASURE;
	for (size_t i = 0; i < count_measures(&app->scope); i++)
		TRY(add_measure(app, &measures[i]));
	if (!is_sampling)
		return NULL;
	vector_for_each(addition, &app->event_picker.additions) {
		bool is_paused = addition->is_paused;

		TRY(dialog_add_entry(
			dialog, STYLE_PLAIN,
			format_label(LABEL_FORMAT, "e", "Event", is_paused ? "paused" : "on").text,
			"%s; Enter %s it.", addition->name, is_paused ? "resumes" : "pauses"));
	}
	return NULL;
}
