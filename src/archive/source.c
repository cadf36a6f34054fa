#include "archive/source.h"

#include "archive/loader.h"
#include "base/directory.h"
#include "record/wall_clock.h"
#include "session/saved_spans.h"

#define REFRESH_INTERVAL (2 * SECOND)
/* After a load, it rests so many times as long. A wide view would else be loading all the time. */
#define REST_FACTOR 20
/* So much is loaded on either side of a short window, so that small steps need no loading. */
#define MARGIN (20 * SECOND)

/* What the sessions of one archive share, while one of them replaces the other. */
struct shared_archive {
	unsigned references;
	struct archive archive;
	struct timeline overview;
};

struct archive_source {
	struct source source;
	struct shared_archive *shared;
	struct loader loader;
	struct source_view view; /* that it holds, or is loading */
	struct source_progress progress;
	size_t next_segment;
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

/* A segment that fails becomes a note, and a gap from there on. */
static struct error *load_segment(struct session *session, const struct segment *segment)
{
	AUTO_BUFFER struct buffer file = {};
	struct time_range missing = segment->times;
	struct error *damage = archive_read_segment(archive_of(session), segment, &file);

	if (!damage)
		damage =
			loader_add_segment(&source_of(session)->loader,
					   cursor_over(file.data, file.size, false), &missing.from);
	if (!damage)
		return NULL;
	if (segment->is_known_damaged && damage != error_no_memory())
		error_free(TAKE(damage));
	TRY(note_damage(archive_of(session), segment, damage, &session->notes));
	return time_range_length(missing) ? vector_push(&session->history.gaps, missing) : NULL;
}

/* Even a view without samples needs events. It gets those of the newest head that can be read. */
static struct error *find_events(struct session *session)
{
	const struct archive *archive = archive_of(session);

	for (size_t i = archive->segments.count; i-- && !session->recording.events.count;) {
		AUTO_BUFFER struct buffer file = {};

		if (!failed(archive_read_segment(archive, &archive->segments.items[i], &file)))
			error_free(loader_add_head(&source_of(session)->loader,
						   cursor_over(file.data, file.size, false)));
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

static struct error *finish_loading(struct session *session)
{
	struct archive_source *source = source_of(session);
	uint64_t now = clock_now();

	source->progress.is_loading = false;
	source->refresh_due = now + MAX(REFRESH_INTERVAL, REST_FACTOR * (now - source->began));
	TRY(find_events(session));
	TRY(add_gaps(&session->history, archive_of(session)));
	return session_finish(session, archive_of(session)->times.to);
}

static struct error *load_next_segment(struct session *session)
{
	struct archive_source *source = source_of(session);
	const struct archive *archive = archive_of(session);

	while (source->next_segment < archive->segments.count) {
		const struct segment *segment = &archive->segments.items[source->next_segment++];

		/* A block counts only if it was not freed after the range either. */
		if (thinning_overlap(&source->loader.thinning, segment->times) ||
		    awaits_saved_releases(session)) {
			source->progress.read += segment->size;
			return load_segment(session, segment);
		}
	}
	return finish_loading(session);
}

/* What has been loaded is still of use when the folder has gone, so that is only a note. */
static struct error *refresh(struct session *session)
{
	struct shared_archive *shared = source_of(session)->shared;
	bool has_changed;
	struct error *failure = archive_refresh(&shared->archive, &session->notes, &has_changed);

	source_of(session)->refresh_due = clock_now() + REFRESH_INTERVAL;
	if (!failure)
		return has_changed ? archive_timeline(&shared->archive, &shared->overview) : NULL;

	struct error *error = text_vector_note(&session->notes, "%s", failure->message);

	error_free(failure);
	return error;
}

static struct error *step(struct session *session)
{
	return source_of(session)->progress.is_loading ? load_next_segment(session)
						       : refresh(session);
}

static uint64_t deadline(const struct session *session)
{
	return source_of(session)->refresh_due;
}

static struct source_progress progress(const struct session *session)
{
	return source_of(session)->progress;
}

static bool holds_range(const struct archive_source *source, struct time_range range)
{
	for (size_t i = 0; i < VIEW_RANGES; i++) {
		struct time_range loaded = source->view.ranges[i];

		if (range.from == loaded.from && range.to == loaded.to)
			return true;
		/* Rough times fit only the very range that they were loaded for. */
		if (!source->loader.thinning.is_rough && range.from >= loaded.from &&
		    range.to <= loaded.to)
			return true;
	}
	return !time_range_length(range);
}

static bool holds(const struct session *session, const struct source_view *view)
{
	const struct archive_source *source = source_of(session);

	for (size_t i = 0; i < VIEW_RANGES; i++)
		if (!holds_range(source, view->ranges[i]))
			return false;
	return view->end <= source->view.end;
}

static const struct timeline *overview(const struct session *session)
{
	return &source_of(session)->shared->overview;
}

static uint64_t thinning(const struct session *session)
{
	return source_of(session)->loader.thinning.stride;
}

static uint64_t time_resolution(const struct session *session)
{
	return thinning(session) > 1 ? source_of(session)->loader.thinning.grain : 0;
}

static bool has_boot_of(const struct session *session, const struct recording *recording)
{
	vector_for_each(offset, &source_of(session)->loader.clock_offsets)
		if (recording_had_offset(recording, *offset))
			return true;
	return false;
}

static const char *path_of(const struct session *session)
{
	return archive_of(session)->path.text;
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
	loader_deinit(&source->loader);
	free(source);
}

static struct error *seek(struct session *session, const struct source_view *view,
			  struct session **next);

static const struct source_ops archive_ops = { .name = path_of,
					       .step = step,
					       .deadline = deadline,
					       .progress = progress,
					       .holds = holds,
					       .seek = seek,
					       .overview = overview,
					       .thinning = thinning,
					       .time_resolution = time_resolution,
					       .has_boot_of = has_boot_of,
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

static struct source_view with_margin(const struct archive *archive, struct source_view view)
{
	struct time_range window = view.ranges[0];
	struct source_view wider = view;

	if (!view.has_margin || time_range_length(window) > MARGIN)
		return view;
	wider.ranges[0].from = saturating_sub(window.from, MARGIN);
	wider.ranges[0].to = window.to + MARGIN;
	return thinning_for(archive, wider.ranges).is_rough ? view : wider;
}

static struct error *begin_loading(struct session *session, const struct source_view *view)
{
	struct archive_source *source = source_of(session);
	const struct archive *archive = archive_of(session);
	struct slice *first;

	source->began = clock_now();
	source->view = with_margin(archive, *view);
	source->view.end = time_range_length(archive->times);
	TRY(loader_init(&source->loader, session, thinning_for(archive, source->view.ranges)));
	source->progress.is_loading = true;
	vector_for_each(segment, &archive->segments)
		if (thinning_overlap(&source->loader.thinning, segment->times))
			source->progress.size += segment->size;
	return history_slice_for(&session->history, archive->times.from, &first);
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
