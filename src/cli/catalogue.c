/* Every option, and what it does to the settings. */
#include "base/when.h"
#include "cli/options.h"

#include <ctype.h>
#include <pwd.h>
#include <strings.h>

#define MAX_RING_BYTES GIB

/* Spaces separate too, so that -p "$(pidof x)" works. */
static struct error *add_tasks(i32_vector *tasks, const char *list)
{
	const char *separators = ", \t\n";
	size_t before = tasks->count;
	uint64_t id;

	for (size_t length; list += strspn(list, separators), (length = strcspn(list, separators));
	     list += length) {
		TRY(parse_count(format_label("%.*s", (int)length, list).text, 0, INT32_MAX, &id));
		TRY(vector_push(tasks, (int32_t)id));
	}
	return tasks->count > before ? NULL : error_usage("the list is empty");
}

static struct error *set_pids(struct settings *settings, const char *value)
{
	AUTO(text_vector_free) text_vector items = {};

	if (!value[strspn(value, "0123456789, \t\n")])
		return add_tasks(&settings->capture.pids, value);
	TRY(text_vector_split(&items, value));
	vector_for_each(item, &items) {
		if ((*item)[strspn(*item, "0123456789 -")])
			TRY(text_vector_note(&settings->process_names, "%s", *item));
		else
			TRY(add_tasks(&settings->capture.pids, *item));
	}
	return NULL;
}

static struct error *set_tids(struct settings *settings, const char *value)
{
	return add_tasks(&settings->capture.tids, value);
}

static struct error *set_user(struct settings *settings, const char *value)
{
	const struct passwd *user = getpwnam(value);
	uint64_t uid = user ? user->pw_uid : 0;

	if (!user && failed(parse_count(value, 0, UINT32_MAX - 1, &uid)))
		return error_usage("there is no user '%s'", value);
	settings->capture.has_user = true;
	settings->capture.user = uid;
	return NULL;
}

static struct error *set_cpus(struct settings *settings, const char *value)
{
	settings->filter.has_cpus = true;
	settings->capture.cpus = &settings->filter.cpus;
	return cpu_set_parse(&settings->filter.cpus, value);
}

static struct error *add_to_list(struct buffer *list, const char *value, const char **joined)
{
	if (!*value)
		return error_usage("the list is empty; 'ptop list' shows the events");
	buffer_printf(list, "%s%s", list->size ? "," : "", value);
	*joined = buffer_text(list);
	return buffer_check(list);
}

static struct error *set_events(struct settings *settings, const char *value)
{
	return add_to_list(&settings->events, value, &settings->capture.events);
}

static struct error *set_counters(struct settings *settings, const char *value)
{
	return add_to_list(&settings->counters, value, &settings->capture.counters);
}

static struct error *set_frequency(struct settings *settings, const char *value)
{
	if (strcmp(value, "max") != 0)
		return parse_count(value, 1, INT32_MAX, &settings->capture.frequency);
	settings->capture.frequency = host_setting(&settings->capture.host,
						   "perf_event_max_sample_rate", DEFAULT_FREQUENCY);
	return NULL;
}

static struct error *set_period(struct settings *settings, const char *value)
{
	return parse_count(value, 1, INT64_MAX, &settings->capture.period);
}

static struct error *set_stacks_on(struct settings *settings, UNUSED const char *value)
{
	if (settings->capture.stacks == STACKS_NONE)
		settings->capture.stacks = STACKS_AUTO;
	return NULL;
}

static struct error *set_call_graph(struct settings *settings, const char *value)
{
	uint64_t bytes = DEFAULT_STACK_BYTES;

	if (!strcmp(value, "auto")) {
		settings->capture.stacks = STACKS_AUTO;
		return NULL;
	}
	if (!strcmp(value, "fp") || !strcmp(value, "none")) {
		settings->capture.stacks = *value == 'f' ? STACKS_FRAME_POINTER : STACKS_NONE;
		return NULL;
	}
	if (strcmp(value, "dwarf") != 0 && !starts_with(value, "dwarf,"))
		return error_usage("'%s' is none of auto, fp, dwarf, dwarf,BYTES and none", value);
	if (strchr(value, ','))
		TRY(parse_size(strchr(value, ',') + 1, &bytes));
	if (!bytes || bytes > 64 * KIB)
		return error_usage("a stack copy is from 8 to %d bytes", LARGEST_COPY);
	settings->capture.stacks = STACKS_DWARF;
	settings->capture.stack_bytes = MIN(ROUND_UP(bytes, 8), LARGEST_COPY);
	return NULL;
}

static struct error *set_unwinder(struct settings *settings, const char *value)
{
	if (strcmp(value, "libdw") != 0 && strcmp(value, "libunwind") != 0)
		return error_usage("'%s' is neither libdw nor libunwind", value);
	settings->live.session.unwinder =
		strcmp(value, "libdw") != 0 ? UNWINDER_LIBUNWIND : UNWINDER_LIBDW;
	return NULL;
}

static struct error *set_ring_pages(struct settings *settings, const char *value)
{
	uint64_t page = sysconf(_SC_PAGESIZE), size;

	TRY(parse_size(value, &size));
	if (value[strspn(value, "0123456789")])
		size = ROUND_UP(size, page) / page;
	if (!size || size > MAX_RING_BYTES / page)
		return error_usage("a ring is from one page to %s",
				   format_size(MAX_RING_BYTES).text);
	for (settings->capture.ring_pages = 1; settings->capture.ring_pages < size;)
		settings->capture.ring_pages *= 2;
	return NULL;
}

static struct error *set_overwrite(struct settings *settings, UNUSED const char *value)
{
	settings->capture.overwrite = settings->chose_overwrite = true;
	return NULL;
}

static struct error *set_no_overwrite(struct settings *settings, UNUSED const char *value)
{
	settings->capture.overwrite = false;
	settings->chose_overwrite = true;
	return NULL;
}

static struct error *set_history(struct settings *settings, const char *value)
{
	uint64_t bytes;

	TRY(parse_size(value, &bytes));
	if (bytes < MIN_HISTORY_BYTES || bytes > SIZE_MAX / 4)
		return error_usage("'%s' is %s; the history needs at least %s, and is usually 64M",
				   value, format_size(bytes).text,
				   format_size(MIN_HISTORY_BYTES).text);
	settings->live.budget = bytes;
	return NULL;
}

static struct error *parse_slices(const char *value, uint64_t *duration)
{
	TRY(parse_duration(value, duration));
	if (*duration < SLICE_LENGTH)
		return error_usage("'%s' is less than the shortest time, 0.1 seconds", value);
	*duration = (*duration + SLICE_LENGTH / 2) / SLICE_LENGTH * SLICE_LENGTH;
	return NULL;
}

static struct error *set_window(struct settings *settings, const char *value)
{
	settings->chose_window = true;
	settings->ui.window = WINDOW_ALL;
	return strcasecmp(value, "all") != 0 ? parse_slices(value, &settings->ui.window) : NULL;
}

static struct error *set_delay(struct settings *settings, const char *value)
{
	return parse_slices(value, &settings->ui.delay);
}

static struct error *set_duration(struct settings *settings, const char *value)
{
	TRY(parse_duration(value, &settings->live.duration));
	return settings->live.duration ? NULL : error_usage("the duration must be above 0");
}

static struct error *choose_time(const char **choice, const char *value)
{
	*choice = value;
	return range_is_by_clock(value) ? check_clock_range(value)
					: parse_seconds_range(value, &(struct time_range){});
}

static struct error *set_time(struct settings *settings, const char *value)
{
	return choose_time(&settings->time, value);
}

static struct error *set_before(struct settings *settings, const char *value)
{
	return choose_time(&settings->side_times[0], value);
}

static struct error *set_after(struct settings *settings, const char *value)
{
	return choose_time(&settings->side_times[1], value);
}

static struct error *set_retain(struct settings *settings, const char *value)
{
	return parse_retain(value, &settings->archive_limits.retain);
}

static struct error *set_archive_size(struct settings *settings, const char *value)
{
	return parse_archive_size(value, &settings->archive_limits.max_size);
}

static struct error *set_push_interval(struct settings *settings, const char *value)
{
	TRY(parse_slices(value, &settings->push_interval));
	if (settings->push_interval < SECOND || settings->push_interval > MAX_PUSH_INTERVAL)
		return error_usage("the interval is from 1 second to %s",
				   format_duration(MAX_PUSH_INTERVAL).text);
	return NULL;
}

static struct error *add_label(struct settings *settings, const char *value)
{
	TRY(check_push_label(&settings->push.labels, value));
	return text_vector_add(&settings->push.labels, value, strlen(value));
}

static struct error *add_input(struct settings *settings, const char *value)
{
	return text_vector_add(&settings->inputs, value, strlen(value));
}

static struct error *set_trigger(struct settings *settings, const char *value)
{
	return trigger_parse(&settings->trigger, value);
}

static struct error *set_keep(struct settings *settings, const char *value)
{
	return parse_count(value, 1, 1000000, &settings->keep);
}

static struct error *set_sort(struct settings *settings, const char *value)
{
	settings->chose_keys = true;
	return sort_keys_parse(&settings->report.keys, value);
}

static struct error *add_comms(struct settings *settings, const char *value)
{
	return text_vector_split(&settings->filter.comms, value);
}

static struct error *add_dsos(struct settings *settings, const char *value)
{
	return text_vector_split(&settings->filter.dsos, value);
}

/* The length of the next piece of @name: an operator's name, or else one character. */
static size_t piece_length(const char *name, const char *at)
{
	bool is_in_word = at > name && isalpha((unsigned char)*at) &&
			  (isalnum((unsigned char)at[-1]) || at[-1] == '_');

	if (is_in_word)
		return 1;
	/* In C, "operator" is a name like any other, and another may follow it. */
	if (starts_with(at, "operator,") && strchr("(<,", at[strlen("operator,")]))
		return strlen("operator,");
	return operator_length(at) ?: 1;
}

/* The commas within a C++ function's name do not separate. */
static size_t symbol_length(const char *name)
{
	const char *at = name;

	for (int depth = 0; *at && (*at != ',' || depth > 0);) {
		size_t length = piece_length(name, at);

		if (length == 1)
			depth += (*at == '(' || *at == '<') - (*at == ')' || *at == '>');
		at += length;
	}
	return at - name;
}

static struct error *add_functions(text_vector *names, const char *list)
{
	for (size_t length; list += strspn(list, ", "), (length = symbol_length(list));
	     list += length)
		TRY(text_vector_add(names, list, length));
	return NULL;
}

static struct error *add_symbols(struct settings *settings, const char *value)
{
	return add_functions(&settings->filter.symbols, value);
}

static struct error *add_timed_functions(struct settings *settings, const char *value)
{
	if (!value[strspn(value, ", ")])
		return error_usage("it needs a function, as in handle_request or libc:qsort");
	return add_functions(&settings->live.timed_functions, value);
}

static struct error *set_probe_budget(struct settings *settings, const char *value)
{
	TRY(parse_percent(value, 100, &settings->live.probe_budget));
	return settings->live.probe_budget > 0 ? NULL : error_usage("the budget must be above 0");
}

static struct error *set_slower_than(struct settings *settings, const char *value)
{
	TRY(parse_duration(value, &settings->filter.slower_than));
	/* Every call that was timed took longer than this. */
	settings->filter.slower_than = MAX(settings->filter.slower_than, 1);
	return NULL;
}

static struct error *set_children(struct settings *settings, UNUSED const char *value)
{
	settings->report.children = true;
	settings->ui.columns |= COLUMN_TOTAL;
	return NULL;
}

static struct error *set_no_children(struct settings *settings, UNUSED const char *value)
{
	settings->report.children = false;
	settings->ui.columns &= ~COLUMN_TOTAL;
	return NULL;
}

/* As in perf: a list of a print style, an order and a threshold, in any order. */
static struct error *set_graph(struct settings *settings, const char *value)
{
	AUTO(text_vector_free) text_vector words = {};
	struct report_options *report = &settings->report;

	report->call_graph = true;
	TRY(text_vector_split(&words, value ?: ""));
	vector_for_each(word, &words) {
		if (!strcmp(*word, "none"))
			report->call_graph = false;
		else if (!strcmp(*word, "callee") || !strcmp(*word, "bottom-up"))
			report->direction = TO_CALLERS;
		else if (!strcmp(*word, "caller") || !strcmp(*word, "top-down"))
			report->direction = TO_CALLEES;
		else if (strcmp(*word, "graph") != 0 &&
			 failed(parse_percent(*word, 100, &report->graph_limit)))
			return error_usage("'%s' is none of caller (top-down), callee (bottom-up), "
					   "none and a percentage",
					   *word);
	}
	return NULL;
}

static struct error *set_percent_limit(struct settings *settings, const char *value)
{
	return parse_percent(value, 100, &settings->report.percent_limit);
}

static struct error *set_percentage(struct settings *settings, const char *value)
{
	settings->filter.relative = !strcmp(value, "relative");
	return settings->filter.relative || !strcmp(value, "absolute")
		       ? NULL
		       : error_usage("'%s' is neither relative nor absolute", value);
}

static struct error *set_entries(struct settings *settings, const char *value)
{
	uint64_t rows;

	TRY(parse_count(value, 1, UINT32_MAX, &rows));
	settings->report.max_rows = rows;
	return NULL;
}

static struct error *set_columns(struct settings *settings, const char *value)
{
	return parse_columns(value, &settings->ui.columns);
}

static struct error *set_weight(struct settings *settings, const char *value)
{
	if (!strcasecmp(value, "period") || !strcasecmp(value, "periods"))
		settings->weight = WEIGHT_PERIOD;
	else if (!strcasecmp(value, "samples") || !strcasecmp(value, "sample"))
		settings->weight = WEIGHT_SAMPLES;
	else
		return error_usage("'%s' is neither period nor samples", value);
	return NULL;
}

/* A list, unless a file has just that name. */
static struct error *add_paths(text_vector *paths, const char *value)
{
	return access(value, F_OK) ? text_vector_split(paths, value)
				   : text_vector_add(paths, value, strlen(value));
}

static struct error *cache_add(struct settings *settings, const char *value)
{
	return add_paths(&settings->to_add, value);
}

static struct error *cache_drop(struct settings *settings, const char *value)
{
	return add_paths(&settings->to_remove, value);
}

static struct error *set_cache_limit(struct settings *settings, const char *value)
{
	settings->chose_limit = true;
	return parse_size(value, &settings->cache_limit);
}

#define CALLS(function) function, 0, false
#define KEEPS(field) NULL, offsetof(struct settings, field), false
#define SETS(field) NULL, offsetof(struct settings, field), true
#define CLEARS(field) NULL, offsetof(struct settings, field), false

static const struct option_type catalogue[] = {
	{ "help", NULL, NULL, "show this", SETS(wants_help) },
	{ "version", NULL, NULL, "show the version, and the optional libraries",
	  SETS(wants_version) },

	{ "all-cpus", NULL, NULL, "the whole machine (default)", SETS(capture.demand_all) },
	{ "pid", NULL, "PID|NAME,...", "these processes, with their descendants", CALLS(set_pids) },
	{ "pid:file", NULL, "PID,...", "only these processes", CALLS(set_pids) },
	{ "tid", NULL, "TID,...", "these threads", CALLS(set_tids) },
	{ "uid", "user", "USER", "this user's processes", CALLS(set_user) },
	{ "cpu", NULL, "CPUS", "these CPUs, as in 0-3,8", CALLS(set_cpus) },
	{ "cgroup", NULL, "CGROUP", "this cgroup, and those below it", KEEPS(capture.cgroup) },

	{ "event", NULL, "EVENT,...", "these events; see 'ptop list'", CALLS(set_events) },
	{ "event:file", NULL, "EVENT", "only this event of the file", CALLS(set_events) },
	{ "freq", NULL, "HZ", "samples a second on each CPU (default 999)", CALLS(set_frequency) },
	{ "count", NULL, "PERIOD", "a sample every PERIOD events instead", CALLS(set_period) },
	{ "stacks", NULL, NULL, "take call stacks (default)", CALLS(set_stacks_on) },
	{ "call-graph", NULL, "MODE", "how: auto (default), fp, dwarf[,BYTES] or none",
	  CALLS(set_call_graph) },
	{ "unwinder", NULL, "NAME", "for DWARF stacks: libdw (default) or libunwind",
	  CALLS(set_unwinder) },
	{ "attach-jvm", NULL, NULL, "ask each Java that ptop cannot read for its names",
	  SETS(live.attaches_jvm) },
	{ "no-descendants", NULL, NULL, "-p leaves out children that already run",
	  SETS(capture.no_descendants) },
	{ "no-cmdlines", NULL, NULL, "read no command lines; they may hold secrets",
	  SETS(capture.no_cmdlines) },
	{ "cmdlines", NULL, NULL, "put command lines into exports", SETS(ui.exports_cmdlines) },
	{ "fold-kernel", NULL, NULL, "charge kernel time to the calling function",
	  SETS(filter.folds_kernel) },
	{ "fold-libraries", NULL, NULL, "charge libraries to the program's own code",
	  SETS(filter.folds_libraries) },
	{ "blame", NULL, "FUNCTION", "the waits under it, charged to their causes", KEEPS(blame) },
	{ "off-cpu", NULL, NULL, "also sample waits, as the event offcpu-time",
	  SETS(live.samples_waits) },
	{ "memory", NULL, NULL, "also take resident bytes, by who touched them",
	  SETS(live.samples_memory) },
	{ "heap", NULL, NULL, "probe malloc for blocks that are not freed",
	  SETS(live.probes_heap) },
	{ "calls", NULL, "FUNCTION", "time each call of it, by probes",
	  CALLS(add_timed_functions) },
	{ "probe-budget", NULL, "PERCENT", "what probes may cost (calls 5, heap 10)",
	  CALLS(set_probe_budget) },
	{ "slower-than", NULL, "TIME", "only inside timed calls that took longer",
	  CALLS(set_slower_than) },
	{ "wall", NULL, NULL, "CPU time and waits together", SETS(wall) },
	{ "mmap-pages", NULL, "PAGES", "the size of each CPU's ring, in pages or as 2M",
	  CALLS(set_ring_pages) },
	{ "overwrite", NULL, NULL, "a full ring drops its oldest samples", CALLS(set_overwrite) },
	{ "no-overwrite", NULL, NULL, "a full ring drops its newest samples",
	  CALLS(set_no_overwrite) },
	{ "counters", NULL, "EVENT,...", "count these beside the sampled events",
	  CALLS(set_counters) },

	{ "history", NULL, "SIZE", "memory for the past (default 64M)", CALLS(set_history) },
	{ "window", NULL, "SECONDS|all", "the time in view (default 5)", CALLS(set_window) },
	{ "duration", NULL, "SECONDS", "stop sampling after this long", CALLS(set_duration) },

	{ "input", NULL, "FILE...", "a perf.data, an archive, a folder of saves, or -",
	  CALLS(add_input) },
	{ "output", NULL, "FILE", "write here, or - for standard output", KEEPS(output) },
	{ "output:diff", NULL, "FILE", "where the flame graph goes", KEEPS(output) },
	{ "force", NULL, NULL, "replace the output if it exists", SETS(force) },
	{ "force:report", NULL, NULL, NULL,
	  SETS(force) }, /* perf needs it for another user's file */
	{ "snapshot", NULL, NULL, "keep a history in memory; SIGUSR2 saves it", SETS(snapshot) },
	{ "trigger", NULL, "SPEC", "save by itself: 'cpu>80', 'wait>0.5' or 'oom'",
	  CALLS(set_trigger) },
	{ "keep", "switch-max-files", "N", "leave only the last N saves (triggers: 20)",
	  CALLS(set_keep) },
	{ "no-buildid-cache", NULL, NULL, "do not copy binaries to ~/.debug when saving",
	  SETS(skip_cache) },
	{ "archive", NULL, "DIR", "keep days of the past in this folder, at 99 Hz",
	  KEEPS(archive) },
	{ "retain", NULL, "AGE", "drop what is older (at first 7d)", CALLS(set_retain) },
	{ "max-size:archive", NULL, "SIZE", "drop the oldest beyond this (at first 2G)",
	  CALLS(set_archive_size) },
	{ "push", NULL, "URL", "send profiles to Pyroscope (default 99 Hz)", KEEPS(push.url) },
	{ "push-interval", NULL, "SECONDS", "between profiles (default 15)",
	  CALLS(set_push_interval) },
	{ "label", NULL, "KEY=VALUE", "a label for the profiles; repeatable", CALLS(add_label) },
	{ "push-tenant", NULL, "NAME", "the store's tenant", KEEPS(push.tenant) },
	{ "push-token-file", NULL, "FILE", "a bearer token; or set PTOP_PUSH_TOKEN",
	  KEEPS(token_file) },
	{ "push-login-file", NULL, "FILE", "USER:PASSWORD; or set PTOP_PUSH_LOGIN",
	  KEEPS(login_file) },
	{ "quiet", NULL, NULL, "print only errors", SETS(quiet) },

	{ "sort", NULL, "KEY,...", "of comm pid dso sym srcline cmdline wait and more",
	  CALLS(set_sort) },
	{ "comms", NULL, "NAME,...", "only these commands", CALLS(add_comms) },
	{ "dsos", NULL, "NAME,...", "only these objects", CALLS(add_dsos) },
	{ "symbols", NULL, "NAME,...", "only these functions", CALLS(add_symbols) },
	{ "percentage", NULL, "HOW", "their shares: absolute (default) or relative",
	  CALLS(set_percentage) },
	{ "hide-kernel", "hide-kernel-symbols", NULL, "leave out samples in the kernel",
	  SETS(filter.hide_kernel) },
	{ "hide-user", "hide-user-symbols", NULL, "leave out samples in user code",
	  SETS(filter.hide_user) },
	{ "hide-unresolved", NULL, NULL, "hide rows that have no symbol",
	  SETS(filter.hide_unresolved) },
	{ "time", NULL, "FROM,TO", "only this time: 12,14 or 03:00,03:05 or -10m",
	  CALLS(set_time) },
	{ "before", NULL, "FROM,TO", "the time of the first side", CALLS(set_before) },
	{ "after", NULL, "FROM,TO", "the time of the second side", CALLS(set_after) },
	{ "children", NULL, NULL, "show totals: a function with all it calls",
	  CALLS(set_children) },
	{ "children:diff", NULL, NULL, "compare totals; lead with where a change begins",
	  CALLS(set_children) },
	{ "no-children", NULL, NULL, "show no totals", CALLS(set_no_children) },
	{ "graph", "call-graph", "[ORDER]", "the call graph: caller (top-down) or callee",
	  CALLS(set_graph) },
	{ "inline", NULL, NULL, "show inlined functions as frames", SETS(ui.inlines) },
	{ "native", NULL, NULL, "a runtime's native frames, not its language's",
	  SETS(filter.is_native) },
	{ "no-inline", NULL, NULL, NULL, CLEARS(ui.inlines) },
	{ "percent-limit", NULL, "PERCENT", "hide rows below this share",
	  CALLS(set_percent_limit) },

	{ "delay", NULL, "SECONDS", "between redraws (default 1)", CALLS(set_delay) },
	{ "zero", NULL, NULL, "show only what came since the last redraw", SETS(zero) },
	{ "show-nr-samples", NULL, NULL, "show the number of samples", SETS(report.show_samples) },
	{ "entries", NULL, "ROWS", "show at most this many rows", CALLS(set_entries) },
	{ "columns", NULL, "NAME,...", "of total, cpus, trend and samples", CALLS(set_columns) },
	{ "stdio", NULL, NULL, "print plain tables", SETS(stdio) },
	{ "tui", NULL, NULL, NULL, CLEARS(stdio) },
	{ "format", NULL, "FORMAT", "text (default), tsv or json", KEEPS(format) },
	{ "format:diff", NULL, "FORMAT", "text (default), tsv, json or svg (a flame graph)",
	  KEEPS(format) },
	{ "format:export", NULL, "FORMAT", "sqlite, postgresql, pprof, folded or svg",
	  KEEPS(format) },
	{ "weight", NULL, "WHAT", "folded stacks count samples, or add up each period",
	  CALLS(set_weight) },
	{ "color", "colour", NULL, NULL, SETS(ui.colour) },
	{ "no-color", "no-colour", NULL, "use no colours, as with NO_COLOR", CLEARS(ui.colour) },
	{ "mouse", NULL, NULL, NULL, SETS(ui.mouse) },
	{ "no-mouse", NULL, NULL, "leave the mouse to the terminal", CLEARS(ui.mouse) },

	{ "add", NULL, "FILE", "copy a binary or debug file into the cache", CALLS(cache_add) },
	{ "remove", NULL, "FILE", "remove a file's entry, or a build-id's", CALLS(cache_drop) },
	{ "list", NULL, NULL, "list the entries", SETS(list) },
	{ "max-size", NULL, "SIZE", "remember this limit (default 2G; 0 for none)",
	  CALLS(set_cache_limit) },
};

const struct option_type *option_named(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(catalogue); i++)
		if (!strcmp(catalogue[i].name, name))
			return &catalogue[i];
	return NULL;
}
