#include "ui/header.h"

#include <stdarg.h>

#include "ui/columns.h"
#include "ui/probe_menu.h"

#include "base/shorten.h"

#define MAX_FIELDS 20
#define LAST_RANK 9

/* When the line is too narrow, the fields of the highest rank go first. */
struct field {
	char text[160];
	enum style style;
	int rank, gap;
};

struct fields {
	struct field items[MAX_FIELDS];
	size_t count;
};

static PRINTF(5, 6) void add(struct fields *fields, int rank, int gap, enum style style,
			     const char *format, ...)
{
	struct field *field = &fields->items[fields->count];
	va_list arguments;

	*field = (struct field){ .style = style, .rank = rank, .gap = gap };
	va_start(arguments, format);
	vsnprintf(field->text, sizeof(field->text), format, arguments);
	va_end(arguments);
	fields->count += *field->text != '\0';
}

static void add_source(struct fields *fields, const struct scope *scope)
{
	const struct session *session = scope_session(scope);
	const struct event *event = scope_event(scope);
	size_t sessions = scope->workspace->sessions.count;

	add(fields, 5, 1, STYLE_BOLD, "ptop");
	add(fields, 7, 2, STYLE_PLAIN, "%s",
	    text_abridged(sessions == 1 ? session->recording.hostname : "", 24).text);
	if (event_has_waits(event))
		add(fields, 0, 2, STYLE_ACCENT,
		    scope->filter.blame	   ? "CAUSES"
		    : event == &wall_event ? "WALL"
					   : "WAITING");
	else
		add(fields, 2, 2, STYLE_ACCENT, "%s", text_abridged(event->name, 40).text);
	if (scope->events.count > 1 && !event_has_waits(event))
		add(fields, 6, 1, STYLE_DIM, "(%zu/%zu)", scope->event + 1, scope->events.count);
	if (event->attr.freq)
		add(fields, 4, 1, STYLE_PLAIN, "%llu Hz",
		    (unsigned long long)event->attr.sample_freq);
	else if (event->attr.sample_period > 1)
		add(fields, 4, 1, STYLE_PLAIN, "every %s",
		    format_count(event->attr.sample_period).text);
	if (sessions > 1)
		add(fields, 3, 2, STYLE_PLAIN, "%zu files", sessions);
	else
		add(fields, 3, 2, STYLE_PLAIN, "%s",
		    text_abridged(session_is_live(session) ? session_name(session)
							   : base_name(session_name(session)),
				  30)
			    .text);
}

/* The day is said only once, if it is the same at both ends. */
static struct label window_label(const struct scope *scope, uint64_t end, bool with_tenths)
{
	struct label from = scope_time_label(scope, scope->window.range.from, with_tenths);
	struct label to = scope_time_label(scope, end, with_tenths);
	const char *space = strrchr(from.text, ' ');
	size_t day = space ? space + 1 - from.text : 0;

	return format_label("%s-%s", from.text,
			    to.text + (strncmp(from.text, to.text, day) ? 0 : day));
}

static void add_state(struct fields *fields, const struct scope *scope,
		      const struct profile *profile)
{
	struct time_range range =
		scope->is_loading ? scope->window.range : profile->scan.query.range;
	bool with_tenths = time_range_length(range) < 5 * SECOND;

	if (scope->window.is_frozen) {
		add(fields, 0, 3, STYLE_FROZEN, "FROZEN");
		add(fields, 1, 1, STYLE_PLAIN, "%s",
		    window_label(scope, MAX(range.to, scope->window.range.from), with_tenths).text);
		return;
	}
	add(fields, 0, 3, scope_is_sampling(scope) ? STYLE_LIVE : STYLE_BOLD,
	    scope_is_sampling(scope)		    ? "LIVE"
	    : session_is_live(scope_session(scope)) ? "ENDED"
	    : scope_seeks(scope)		    ? "ARCHIVE"
						    : "FILE");
	add(fields, 1, 1, STYLE_PLAIN, "%s %s",
	    scope->window.counts_from_mark	      ? "for"
	    : scope->window.live_length == WINDOW_ALL ? "all"
						      : "last",
	    format_duration(time_range_length(range)).text);
}

static void add_states(struct fields *fields, const struct usage *usage)
{
	const uint64_t *times = usage->states.by_state;
	double running = usage_cpus(usage, times[STATE_RUNNING]),
	       runnable = usage_cpus(usage, times[STATE_RUNNABLE]);
	double blocked = usage_cpus(usage, times[STATE_SLEEPING] + times[STATE_DISK]);
	double threads = running + runnable + blocked;

	struct label count =
		COLS < 100 ? (struct label){}
			   : format_label("%.0f thread%s: ", threads, threads < 1.5 ? "" : "s");

	add(fields, 2, 3, STYLE_PLAIN, "%s%.2f running, %.2f runnable, %.*f blocked", count.text,
	    running, runnable, blocked < 100 ? 2 : 0, blocked);
}

/* On a file, -p, -t and -C stand for a target. */
static bool has_target_in_file(const struct scope *scope)
{
	const struct filter *filter = &scope->filter;

	return !session_is_live(scope_session(scope)) &&
	       (filter->pids.count || filter->tids.count || filter->has_cpus);
}

static void add_usage(struct fields *fields, const struct scope *scope,
		      const struct profile *profile)
{
	const struct recording *recording = &scope_session(scope)->recording;
	const struct perf_event_attr *attr = &scope_event(scope)->attr;
	const struct usage *usage = &profile->usage;
	const char *about = usage->is_estimate ? "~" : "";
	bool is_of_machine = scope->workspace->sessions.count == 1 && recording->cpus_watched &&
			     !recording->counts_tasks && !recording->is_of_cgroup;

	if (usage->counts_bytes) {
		add(fields, 2, 3, STYLE_PLAIN, "%s %s", format_size(profile->period).text,
		    scope_event(scope)->unit == UNIT_HEAP_BYTES ? "unfreed" : "still resident");
		return;
	}
	if (scope_event(scope)->unit == UNIT_CALL_NANOSECONDS) {
		add(fields, 2, 3, STYLE_PLAIN, "%.2f threads in calls", usage->busy);
		return;
	}
	if (!usage_is_known(usage)) {
		add(fields, 3, 3, STYLE_PLAIN, "%s samples", format_count(usage->samples).text);
		return;
	}
	if (scope->filter.blame) {
		add(fields, 2, 3, STYLE_PLAIN, "%.2f threads waiting", usage->busy);
		return;
	}
	if (event_has_waits(scope_event(scope))) {
		add_states(fields, usage);
		return;
	}
	if (has_target_in_file(scope)) {
		add(fields, 2, 3, STYLE_PLAIN, "busy %s%.2f CPUs", about,
		    profile_busy_cpus(profile));
		return;
	}
	/* The mode that is not sampled is not idle. A figure from a counter can include it. */
	if (attr->exclude_kernel || attr->exclude_user) {
		add(fields, 2, 3, STYLE_PLAIN, "busy %s%.2f CPUs%s", about, usage->busy,
		    scope_event(scope)->unit != UNIT_CPU_NANOSECONDS ? ""
		    : attr->exclude_kernel			     ? " in usr"
								     : " in sys");
		return;
	}
	if (!is_of_machine) {
		add(fields, 2, 3, STYLE_PLAIN, "busy %s%.2f CPUs", about, usage->busy);
		add(fields, 6, 1, STYLE_DIM, "(usr %.2f sys %.2f)", usage->busy - usage->kernel,
		    usage->kernel);
		return;
	}

	/* Samples at the window's edges can bring a little more time than it holds. */
	double busy = MIN(100 * usage->busy / recording->cpus_watched, 100),
	       kernel = MIN(100 * usage->kernel / recording->cpus_watched, busy);

	add(fields, 2, 3, STYLE_PLAIN, "busy %s%.0f%%", about, busy);
	add(fields, 6, 1, STYLE_DIM, "(usr %.0f sys %.0f)", busy - kernel, kernel);
	add(fields, 5, 1, STYLE_PLAIN, "idle %.0f%%", 100 - busy);
}

static void add_loss(struct fields *fields, const struct usage *usage, const char *name,
		     uint64_t samples)
{
	double share = usage_missing_percent(usage, samples);

	if (samples)
		add(fields, 1, 2, share >= 1 ? STYLE_ERROR : STYLE_WARNING,
		    share < 0.01 ? "%s <0.01%%" : "%s %.2f%%", name, share);
}

static void add_losses(struct fields *fields, const struct usage *usage)
{
	add_loss(fields, usage, "lost", usage->losses.lost);
	add_loss(fields, usage, "overwritten", usage->losses.overwritten);
	add_loss(fields, usage, "skipped", usage->losses.skipped);
	if (usage->losses.throttles)
		add(fields, 1, 2, STYLE_WARNING, "throttled %sx",
		    format_count(usage->losses.throttles).text);
	else if (!losses_samples(&usage->losses))
		add(fields, 8, 3, STYLE_DIM, "lost 0%%");
}

void draw_header(struct canvas *canvas, const struct scope *scope, const struct profile *profile)
{
	struct pen pen = canvas_pen(canvas, Y_HEADER);
	struct fields fields = {};
	bool is_shown[MAX_FIELDS] = {};
	int room = COLS;

	add_source(&fields, scope);
	add_state(&fields, scope, profile);
	if (scope_has_probes(scope, FOR_CALLS) || scope_has_probes(scope, FOR_HEAP))
		add(&fields, 0, 2, STYLE_WARNING, "PROBING");
	if (scope->is_loading) {
		add(&fields, 0, 2, STYLE_WARNING,
		    scope->progress.size ? "LOADING %.0f%%" : "NOT LOADED",
		    percent(scope->progress.read, scope->progress.size));
		add(&fields, 2, 1, STYLE_WARNING,
		    profile->period ? "(the rows are from before)" : "");
	} else if (profile->is_counted) {
		add_usage(&fields, scope, profile);
		/* The number of causes is no measure for that of the waits. */
		if (!scope->filter.blame)
			add_losses(&fields, &profile->usage);
		else if (profile->usage.losses.lost)
			add(&fields, 1, 2, STYLE_WARNING, "lost %s waits",
			    format_count(profile->usage.losses.lost).text);
	}
	for (int rank = 0; rank <= LAST_RANK; rank++) {
		for (size_t i = 0; i < fields.count; i++) {
			int width = fields.items[i].gap + pen_measure(&pen, fields.items[i].text);

			if (fields.items[i].rank == rank && (is_shown[i] = width <= room))
				room -= width;
		}
	}
	for (size_t i = 0; i < fields.count; i++) {
		if (is_shown[i]) {
			pen_fill(&pen, STYLE_PLAIN, pen.x ? pen.x + fields.items[i].gap : 1);
			pen_write(&pen, fields.items[i].style, fields.items[i].text);
		}
	}
}

static void describe_scope(const struct scope *scope, struct buffer *text)
{
	const struct filter *filter = &scope->filter;
	bool is_narrowed = filter->comms.count || filter->dsos.count || filter->symbols.count ||
			   has_target_in_file(scope);

	if (filter->blame)
		buffer_printf(text, "why %s waits", filter->blame->name);
	else
		buffer_puts(text, is_narrowed ? "selection" : "all");
	vector_for_each(zoom, &filter->zooms) {
		buffer_printf(text, " > %s",
			      zoom->key == SORT_DSO ? object_label(zoom->name) : zoom->name);
		if (zoom->key == SORT_PPID)
			buffer_printf(text, " (%d) and below", zoom->id);
		if (zoom->key == SORT_PID || zoom->key == SORT_TID)
			buffer_printf(text, zoom->key == SORT_PID ? " (%d)" : " (tid %d)",
				      zoom->id);
	}
	if (filter_before_blame(filter)->slower_than)
		buffer_printf(text, ", in calls over %s",
			      format_latency(filter_before_blame(filter)->slower_than).text);
	if (filter->hide_kernel || filter->hide_user)
		buffer_printf(text, ", %s hidden",
			      !filter->hide_user    ? "kernel"
			      : filter->hide_kernel ? "kernel and user"
						    : "user");
	if (filter->folds_kernel)
		buffer_puts(text, ", kernel folded");
	if (filter->folds_libraries)
		buffer_puts(text, ", own code");
	if (*scope->text_filter)
		buffer_printf(text, ", filter '%s'", scope->text_filter);
}

void draw_tabs(struct view *const *views, enum view_id current, const struct view *front)
{
	AUTO_BUFFER struct buffer breadcrumb = {};
	struct pen pen = canvas_pen(front->canvas, Y_TABS);

	describe_scope(front->scope, &breadcrumb);

	double idle = usage_cpus(&front->profile->usage, front->profile->usage.states.idling);

	if (idle >= 0.5)
		buffer_printf(&breadcrumb, ", W shows %.0f idle thread%s", idle,
			      idle < 1.5 ? "" : "s");

	/* Where they compete for room, the breadcrumb matters more than the other tabs' names. */
	bool is_crowded = pen_measure(&pen, buffer_text(&breadcrumb)) > COLS - 42;

	for (size_t tab = 0; tab < TAB_COUNT; tab++) {
		int from = pen.x;

		if (tab == current)
			pen_printf(&pen, STYLE_BOLD, " [%s]", front->type->name);
		else if (!is_crowded)
			pen_printf(&pen, STYLE_DIM, "%s%s",
				   tab == current + 1u || !tab ? " " : "  ",
				   views[tab]->type->name);
		canvas_add_hotspot(front->canvas, &pen, from, ACTION_SHOW_TAB, tab);
	}
	pen_write(&pen, STYLE_PLAIN, "   ");

	int from = pen.x;

	pen_cell(&pen, breadcrumb.size > strlen("all") ? STYLE_WARNING : STYLE_DIM, pen_room(&pen),
		 ALIGN_MIDDLE, buffer_text(&breadcrumb));
	canvas_add_hotspot(front->canvas, &pen, from, ACTION_BACK, 0);
}
