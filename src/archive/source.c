#include "archive/source.h"

#include "archive/load.h"
#include "base/directory.h"
#include "record/wall_clock.h"

#define REFRESH_INTERVAL (2 * SECOND)
/* After a load, it rests so many times as long. A wide view would else be loading all the time. */
#define REST_FACTOR 20
/* So much is loaded on either side of a short window, so that small steps need no loading. */
#define MARGIN (20 * SECOND)

/* What the sessions of one archive share, while one of them replaces the other. */
struct shared_archive {
	unsigned references;
	unsigned loads; /* While any is under way, the archive must stay as it is. */
	struct archive archive;
	struct timeline overview;
};

struct archive_source {
	struct source source;
	struct shared_archive *shared;
	struct load load;
	struct source_view view; /* that it holds, or is loading */
	bool is_loading;
	uint64_t began, refresh_due;
};

static struct archive_source *source_of(const struct session *session)
{
	return CONTAINER_OF(session->source, struct archive_source, source);
}

static struct archive *archive_of(const struct session *session)
{
	return &source_of(session)->shared->archive;
}

bool is_archive(const char *path)
{
	AUTO(text_vector_free) text_vector names = {};

	error_free(list_directory(path, &names));
	vector_for_each(name, &names)
		if (is_segment_name(*name))
			return true;
	return false;
}

/* Even a view without samples needs events. It gets those of the newest head that can be read. */
static struct error *find_events(struct session *session)
{
	const struct archive *archive = archive_of(session);

	for (size_t i = archive->segments.count; i-- && !session->recording.events.count;) {
		AUTO_CLOSE int fd =
			open_regular(segment_path(archive, &archive->segments.items[i]).text);
		AUTO(open_head_deinit) struct open_head head = {};
		AUTO_BUFFER struct buffer bytes = {};

		if (!read_segment_head(fd, &bytes))
			continue;

		struct cursor file = cursor_over(bytes.data, bytes.size, false);

		error_free(loader_add_head(&source_of(session)->load.loader, &file, &head));
	}
	if (!session->recording.events.count)
		return error_new("the archive %s can no longer be read", archive->path.text);
	return NULL;
}

static struct error *add_gaps(struct history *history, const struct archive *archive)
{
	uint64_t covered = archive->times.from;

	vector_for_each(segment, &archive->segments) {
		struct time_range gap = { .from = covered, .to = segment->times.from };

		/* Rounding can put one slice between two segments of a run. */
		if (time_range_length(segment->times) && time_range_length(gap) > SLICE_LENGTH)
			TRY(vector_push(&history->gaps, gap));
		covered = MAX(covered, segment->times.to);
	}
	return NULL;
}

static void end_loading(struct archive_source *source)
{
	source->shared->loads -= source->is_loading;
	source->is_loading = false;
}

static struct error *finish_loading(struct session *session)
{
	struct archive_source *source = source_of(session);
	uint64_t now = clock_now();

	end_loading(source);
	source->refresh_due = now + MAX(REFRESH_INTERVAL, REST_FACTOR * (now - source->began));
	TRY(find_events(session));
	TRY(add_gaps(&session->history, archive_of(session)));
	return session_finish(session, archive_of(session)->times.to);
}

static struct error *load_more(struct session *session)
{
	bool is_done;

	TRY(load_step(&source_of(session)->load, &is_done));
	return is_done ? finish_loading(session) : NULL;
}

/* What has been loaded is still of use when the folder has gone, so that is only a note. */
static struct error *refresh(struct session *session)
{
	struct shared_archive *shared = source_of(session)->shared;
	bool has_changed = false;
	struct error *failure =
		shared->loads ? NULL
			      : archive_refresh(&shared->archive, &session->notes, &has_changed);

	source_of(session)->refresh_due = clock_now() + REFRESH_INTERVAL;
	if (!failure)
		return has_changed ? archive_timeline(&shared->archive, &shared->overview) : NULL;

	struct error *error = text_vector_note(&session->notes, "%s", failure->message);

	error_free(failure);
	return error;
}

static struct error *step(struct session *session)
{
	return source_of(session)->is_loading ? load_more(session) : refresh(session);
}

static struct error *stop(struct session *session)
{
	source_of(session)->load.is_cancelled = true;
	return NULL;
}

static uint64_t deadline(const struct session *session)
{
	return source_of(session)->refresh_due;
}

static struct source_progress progress(const struct session *session)
{
	const struct archive_source *source = source_of(session);

	return (struct source_progress){ .read = source->load.read,
					 .size = source->load.size,
					 .is_loading = source->is_loading,
					 .is_waiting = load_is_waiting(&source->load) };
}

/* Sums and rounded readings fit only the very ranges that they were loaded for. */
static bool fits_any_part(const struct plan *plan)
{
	return !plan->is_summed && !plan->options.reading_step;
}

static bool holds_range(const struct archive_source *source, struct time_range range)
{
	for (size_t i = 0; i < VIEW_RANGES; i++) {
		struct time_range loaded = source->view.ranges[i];

		if (range.from == loaded.from && range.to == loaded.to)
			return true;
		if (fits_any_part(&source->load.plan) && range.from >= loaded.from &&
		    range.to <= loaded.to)
			return true;
	}
	return !time_range_length(range);
}

static bool holds(const struct session *session, const struct source_view *view)
{
	const struct archive_source *source = source_of(session);
	const struct plan *plan = &source->load.plan;

	if ((view->needs_cpus && !plan->keeps_cpus) ||
	    (view->needs_samples && plan->is_summed && plan->has_few_samples))
		return false;
	for (size_t i = 0; i < VIEW_RANGES; i++)
		if (!holds_range(source, view->ranges[i]))
			return false;
	return view->end <= source->view.end;
}

static const struct timeline *overview(const struct session *session)
{
	return &source_of(session)->shared->overview;
}

static uint64_t time_resolution(const struct session *session)
{
	const struct load *load = &source_of(session)->load;

	return load->plan.is_summed ? MAX(load->sums.time_resolution, SLICE_LENGTH) : 0;
}

static bool has_boot_of(const struct session *session, const struct recording *recording)
{
	vector_for_each(offset, &source_of(session)->load.loader.clock_offsets)
		if (recording_had_offset(recording, *offset))
			return true;
	return false;
}

static const char *path_of(const struct session *session)
{
	return archive_of(session)->path.text;
}

static void let_go(struct session *session)
{
	end_loading(source_of(session));
	load_let_go(&source_of(session)->load);
}

static void free_source(struct session *session)
{
	struct archive_source *source = source_of(session);
	struct shared_archive *shared = source->shared;

	if (!--shared->references) {
		archive_deinit(&shared->archive);
		timeline_deinit(&shared->overview);
		free(shared);
	}
	load_deinit(&source->load);
	free(source);
}

static struct error *seek(struct session *session, const struct source_view *view,
			  struct session **next);

static const struct source_ops archive_ops = { .name = path_of,
					       .step = step,
					       .deadline = deadline,
					       .stop = stop,
					       .progress = progress,
					       .holds = holds,
					       .seek = seek,
					       .overview = overview,

					       .time_resolution = time_resolution,
					       .has_boot_of = has_boot_of,
					       .let_go = let_go,
					       .free = free_source };

static struct error *attach(struct session *session, struct shared_archive *shared)
{
	struct archive_source *source = calloc(1, sizeof(*source));

	TRY_ALLOC(source);
	source->source.ops = &archive_ops;
	source->shared = shared;
	shared->references++;
	session->source = &source->source;
	return NULL;
}

/* Sets @view to what the plan loads for it. */
static struct error *plan_with_margin(struct plan *plan, const struct archive *archive,
				      struct source_view *view)
{
	struct time_range window = view->ranges[0];
	struct source_view wider = *view;

	if (view->has_margin && time_range_length(window) <= MARGIN) {
		wider.ranges[0] = (struct time_range){ saturating_sub(window.from, MARGIN),
						       window.to + MARGIN };
		TRY(plan_init(plan, archive, &wider, &usual_plan_limits));
		if (fits_any_part(plan)) {
			*view = wider;
			return NULL;
		}
		plan_deinit(plan);
	}
	return plan_init(plan, archive, view, &usual_plan_limits);
}

static struct error *begin_loading(struct session *session, const struct source_view *view)
{
	struct archive_source *source = source_of(session);
	const struct archive *archive = archive_of(session);
	AUTO(plan_deinit) struct plan plan = {};

	source->began = clock_now();
	source->view = *view;
	source->view.end = time_range_length(archive->times);
	TRY(plan_with_margin(&plan, archive, &source->view));
	source->is_loading = true;
	source->shared->loads++;
	return load_init(&source->load, session, archive, &plan);
}

static struct error *seek(struct session *session, const struct source_view *view,
			  struct session **next)
{
	TRY(session_new(session->workspace, &session->options, next));
	TRY(attach(*next, source_of(session)->shared));
	/* The notes keep their places, so what has been said of the archive is not said again. */
	vector_for_each(note, &session->notes)
		TRY(text_vector_note(&(*next)->notes, "%s", *note));
	return begin_loading(*next, view);
}

struct error *session_open_archive(struct workspace *workspace, const char *path,
				   const struct session_options *options, struct session **session)
{
	AUTO_FREE struct shared_archive *unattached = calloc(1, sizeof(*unattached));

	TRY_ALLOC(unattached);
	TRY(session_new(workspace, options, session));
	TRY(attach(*session, unattached));

	struct shared_archive *shared = TAKE(unattached);

	TRY(archive_open(&shared->archive, path, &(*session)->notes));
	TRY(archive_timeline(&shared->archive, &shared->overview));
	TRY(begin_loading(*session, &(struct source_view){}));
	return finish_loading(*session);
}
