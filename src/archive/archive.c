#include "archive/archive.h"

#include <endian.h>
#include <errno.h>

#include "base/directory.h"

#define MAX_TIMELINE_POINTS 200000

static void segment_deinit(struct segment *segment)
{
	free(TAKE(segment->name));
	vector_free(&segment->summary.levels);
}

void archive_deinit(struct archive *archive)
{
	vector_for_each(segment, &archive->segments)
		segment_deinit(segment);
	vector_free(&archive->segments);
}

struct path segment_path(const struct archive *archive, const struct segment *segment)
{
	return path_format("%s/%s", archive->path.text, segment->name);
}

struct error *read_segment(const char *path, struct buffer *bytes)
{
	AUTO_CLOSE int fd = open_regular(path);

	return fd < 0 ? error_system(errno, "it cannot be opened")
		      : read_to_end(fd, "it", MAX_SEGMENT_FILE_SIZE, bytes);
}

struct error *note_damage(const struct archive *archive, const struct segment *segment,
			  struct error *error, text_vector *notes)
{
	if (!error || error == error_no_memory())
		return error;

	/* Its recorder may just have removed it for its age. */
	struct error *noted =
		error->code == ENOENT
			? NULL
			: text_vector_note(notes, "%s is left out from where it fails: %s",
					   segment_path(archive, segment).text, error->message);

	error_free(error);
	return noted;
}

static struct error *read_head(struct cursor *bytes, struct segment *segment)
{
	AUTO(recording_deinit) struct recording recording = {};
	struct segment_head head;

	TRY(segment_head_decode(bytes, &head, &recording));
	segment->times.from = head.wall;
	vector_for_each(event, &recording.events) {
		segment->has_waits |= event_has_waits(event);
		segment->has_blocks |= event->unit == UNIT_HEAP_BYTES;
	}
	return NULL;
}

/* A closed segment ends in its summary, so only its two ends need be read. */
static bool read_ends(const struct archive *archive, struct segment *segment)
{
	AUTO_CLOSE int fd = open_regular(segment_path(archive, segment).text);
	AUTO_BUFFER struct buffer head = {}, last = {};
	uint32_t size;

	if (!read_segment_head(fd, &head) ||
	    !read_exactly(fd, &size, sizeof(size), segment->size - sizeof(size)))
		return false;

	uint64_t whole = (uint64_t)le32toh(size) + CHUNK_OVERHEAD;
	struct cursor bytes = cursor_over(head.data, head.size, false), body;

	if (failed(read_head(&bytes, segment)) || whole > MIN(segment->size, MIB) ||
	    !read_part(fd, segment->size - whole, whole, &last))
		return false;
	bytes = cursor_over(last.data, last.size, false);
	if (chunk_next(&bytes, &body) != CHUNK_SUMMARY ||
	    failed(summary_decode(&body, &segment->summary)))
		return false;
	sums_places_decode(&body, segment->size - whole, segment->sums);
	return true;
}

static struct error *read_summary(const struct archive *archive, struct segment *segment)
{
	AUTO_BUFFER struct buffer file = {};
	struct cursor body;

	segment->summary.samples = segment->summary.levels.count = 0;
	segment->is_closed = read_ends(archive, segment);
	if (segment->is_closed)
		return NULL;
	segment->summary.samples = segment->summary.levels.count = 0;
	TRY(read_segment(segment_path(archive, segment).text, &file));

	struct cursor bytes = cursor_over(file.data, file.size, false);

	/* Its recorder may be about to write it. */
	if (!file.size)
		return NULL;
	TRY(read_head(&bytes, segment));
	while (chunk_next_data(&bytes, &body))
		TRY(summary_decode(&body, &segment->summary));
	return check_segment_end(bytes);
}

static struct error *update_segment(struct archive *archive, struct segment *segment,
				    text_vector *notes, bool *has_changed)
{
	struct stat status;

	if (segment->is_closed || stat(segment_path(archive, segment).text, &status) ||
	    segment->size == (uint64_t)status.st_size)
		return NULL;
	segment->size = status.st_size;
	*has_changed = true;

	struct error *damage = read_summary(archive, segment);

	segment->is_known_damaged = damage;
	TRY(note_damage(archive, segment, damage, notes));
	segment->times.to = segment->times.from + segment->summary.levels.count * SLICE_LENGTH;
	vector_shrink(&segment->summary.levels);
	return NULL;
}

static int by_name(const void *a, const void *b)
{
	return strcmp(*(char *const *)a, *(char *const *)b);
}

/* Keeps what is known of the segments that are still there. */
static struct error *list_segments(struct archive *archive)
{
	AUTO(text_vector_free) text_vector names = {};
	AUTO(archive_deinit) struct archive old = {};
	__typeof__(archive->segments) listed = {};
	size_t next = 0;

	TRY(list_directory(archive->path.text, &names));
	vector_sort(&names, by_name);
	TRY(vector_reserve(&listed, names.count));
	old.segments = archive->segments;
	vector_for_each(name, &names) {
		struct segment *known = old.segments.items;

		while (next < old.segments.count && strcmp(known[next].name, *name) < 0)
			next++;
		if (next < old.segments.count && !strcmp(known[next].name, *name)) {
			listed.items[listed.count++] = known[next];
			known[next++] = (struct segment){};
		} else if (is_segment_name(*name)) {
			listed.items[listed.count++] = (struct segment){ .name = TAKE(*name) };
		}
	}
	archive->segments = listed;
	return NULL;
}

struct error *archive_refresh(struct archive *archive, text_vector *notes, bool *has_changed)
{
	struct time_range all = { UINT64_MAX, 0 };

	*has_changed = false;
	TRY(list_segments(archive));
	vector_for_each(segment, &archive->segments) {
		TRY(update_segment(archive, segment, notes, has_changed));
		if (time_range_length(segment->times))
			all = (struct time_range){ MIN(all.from, segment->times.from),
						   MAX(all.to, segment->times.to) };
	}
	if (all.to)
		archive->times = (struct time_range){ archive->times.from ?: all.from,
						      MAX(archive->times.to, all.to) };
	return NULL;
}

struct error *archive_open(struct archive *archive, const char *path, text_vector *notes)
{
	bool has_changed;

	*archive = (struct archive){ .path = path_format("%s", path) };
	TRY(archive_refresh(archive, notes, &has_changed));
	return archive->times.to ? NULL
				 : error_new("the archive %s holds nothing that can be read", path);
}

struct error *archive_timeline(const struct archive *archive, struct timeline *timeline)
{
	uint64_t slices = time_range_length(archive->times) / SLICE_LENGTH,
		 each = slices / MAX_TIMELINE_POINTS + 1, sum = 0;
	size_t count = slices / each + 1;

	timeline_deinit(timeline);
	timeline->range.to = time_range_length(archive->times);
	timeline->step = each * SLICE_LENGTH;
	TRY(vector_reserve(&timeline->points, count));
	for (size_t i = 0; i < count; i++)
		timeline->points.items[timeline->points.count++] =
			(struct timeline_point){ i * timeline->step, 0 };
	vector_for_each(segment, &archive->segments) {
		uint64_t first =
			saturating_sub(segment->times.from, archive->times.from) / SLICE_LENGTH;
		size_t levels = MIN(segment->summary.levels.count, saturating_sub(slices, first));

		for (size_t i = 0, point = first / each; i < levels; point++) {
			uint64_t milliseconds = 0;

			for (size_t end = MIN((point + 1) * each - first, levels); i < end; i++)
				milliseconds += segment->summary.levels.items[i];
			timeline->points.items[point].period_so_far += milliseconds * MILLISECOND;
		}
	}
	vector_for_each(point, &timeline->points)
		point->period_so_far = sum += point->period_so_far;
	return NULL;
}
