#include "archive/retention.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/directory.h"
#include "base/text.h"
#include "base/units.h"

#define NEW_LIMITS_FILE LIMITS_FILE ".new"
#define MAX_PAUSES 4096
#define SHORTEST_PAUSE SECOND
/* A file that was changed later than this after its start has been copied or touched since. */
#define LONGEST_SEGMENT HOUR

struct stored_segment {
	const char *name;
	struct time_range times;
	uint64_t size;
	bool is_beyond_limits;
};

struct listing {
	text_vector names;
	VECTOR(struct stored_segment) segments; /* newest first */
};

struct error *parse_retain(const char *text, uint64_t *retain)
{
	size_t length = strlen(text);

	TRY(parse_duration(text, retain));
	while (isspace((unsigned char)text[length - 1]))
		length--;
	if (!isalpha((unsigned char)text[length - 1]))
		return error_usage("'%s' needs a unit; write it like 12h, 7d or 8w", text);
	if (text[length - 1] == 'M')
		return error_usage("'%s' may mean minutes or months; write it like 30min or 90d",
				   text);
	if (*retain < SECOND)
		return error_usage("'%s' is less than a second; write it like 12h or 7d", text);
	*retain -= *retain % SECOND;
	return NULL;
}

struct error *parse_archive_size(const char *text, uint64_t *size)
{
	TRY(parse_size(text, size));
	if (*size < MIN_ARCHIVE_SIZE)
		return error_usage("an archive needs at least %s",
				   format_size(MIN_ARCHIVE_SIZE).text);
	return NULL;
}

/* Beyond the limit the two oldest become one, which can only keep a segment longer. */
static struct error *add_pause(struct retention *retention, struct time_range pause)
{
	__auto_type pauses = &retention->pauses;

	if (pauses->count == MAX_PAUSES) {
		pauses->items[1] = time_range_union(pauses->items[0], pauses->items[1]);
		vector_splice(pauses, 0, 1, 0);
	}
	return vector_push(pauses, pause);
}

static struct error *parse_pause(struct retention *retention, const char *text)
{
	int length = (int)strcspn(text, " \t");
	struct time_range pause;

	TRY(parse_duration(format_label("%.*s", length, text).text, &pause.from));
	TRY(parse_duration(text + length, &pause.to));
	return add_pause(retention, pause);
}

struct error *retention_parse_line(struct retention *retention, const char *line)
{
	line += strspn(line, " \t\r");

	size_t length = strcspn(line, " \t");
	const char *value = line + length + strspn(line + length, " \t");
	struct label key = format_label("%.*s", (int)length, line);

	if (!*line || *line == '#')
		return NULL;
	if (!strcmp(key.text, "retain"))
		return parse_retain(value, &retention->limits.retain);
	if (!strcmp(key.text, "max-size"))
		return parse_archive_size(value, &retention->limits.max_size);
	if (!strcmp(key.text, "pause"))
		return parse_pause(retention, value);
	return error_new("'%s' is none of retain, max-size and pause", key.text);
}

static struct error *take_line(void *retention, char *line, UNUSED bool *stop)
{
	return retention_parse_line(retention, line);
}

static struct error *read_limits(struct retention *retention, int folder, const char *path)
{
	AUTO_CLOSE int fd = open_regular_nofollow_in(folder, LIMITS_FILE);
	struct path name = path_format("%s/" LIMITS_FILE, path);

	if (fd < 0)
		return errno == ENOENT ? NULL : error_system(errno, "cannot read %s", name.text);

	struct error *cause = read_lines(fd, name.text, take_line, retention);

	if (!cause || cause == error_no_memory())
		return cause;

	struct error *error =
		error_new("%s: %s; mend the file, or remove it and give the limits again",
			  name.text, cause->message);

	error_free(cause);
	return error;
}

static struct error *write_limits(const struct retention *retention, int folder, const char *path)
{
	AUTO_BUFFER struct buffer text = {};

	buffer_printf(&text, "retain %" PRIu64 "s\nmax-size %" PRIu64 "\n",
		      retention->limits.retain / SECOND, retention->limits.max_size);
	vector_for_each(pause, &retention->pauses)
		buffer_printf(&text, "pause %" PRIu64 " %" PRIu64 "\n", pause->from / SECOND,
			      ROUND_UP(pause->to, SECOND) / SECOND);
	unlinkat(folder, NEW_LIMITS_FILE, 0);

	AUTO_CLOSE int fd = openat(folder, NEW_LIMITS_FILE, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
				   S_IRUSR | S_IWUSR);
	struct path name = path_format("%s/" LIMITS_FILE, path);
	struct error *error = fd < 0 ? NULL : write_buffer(fd, name.text, &text);

	if (!error &&
	    (fd < 0 || fsync(fd) || renameat(folder, NEW_LIMITS_FILE, folder, LIMITS_FILE)))
		error = error_system(errno, "cannot write to %s", name.text);
	if (error)
		unlinkat(folder, NEW_LIMITS_FILE, 0);
	return error;
}

static void listing_deinit(struct listing *listing)
{
	text_vector_free(&listing->names);
	vector_free(&listing->segments);
}

static int newest_first(const void *a, const void *b)
{
	return strcmp(*(char *const *)b, *(char *const *)a);
}

static struct error *list_segments(struct listing *listing, int folder)
{
	struct stat status;

	TRY(list_directory(path_of_fd(folder).text, &listing->names));
	vector_sort(&listing->names, newest_first);
	vector_for_each(name, &listing->names) {
		uint64_t start = is_segment_name(*name) ? segment_name_time(*name) : 0;

		if (!start || fstatat(folder, *name, &status, AT_SYMLINK_NOFOLLOW))
			continue;

		uint64_t changed = timespec_nanoseconds(status.st_mtim);
		struct time_range times = { start,
					    changed - start < LONGEST_SEGMENT ? changed : start };

		TRY(vector_push(&listing->segments,
				(struct stored_segment){
					.name = *name, .times = times, .size = status.st_size }));
	}
	return NULL;
}

/* Segments from after @now were written under a clock that was wrong, then or now. */
static uint64_t end_of_recording(const struct listing *listing, uint64_t now)
{
	vector_for_each(segment, &listing->segments)
		if (segment->times.from <= now)
			return MIN(segment->times.to, now);
	return now;
}

static uint64_t age_of(const struct retention *retention, uint64_t time, uint64_t now)
{
	struct time_range life = { time, now };
	uint64_t age = time_range_length(life);

	vector_for_each(pause, &retention->pauses)
		age = saturating_sub(age, time_range_length(time_range_overlap(*pause, life)));
	return age;
}

/* One that was cut short at its very start has only a part of the magic. */
static bool is_own_segment(int folder, const char *name)
{
	AUTO_CLOSE int fd = open_regular_nofollow_in(folder, name);
	char magic[SEGMENT_MAGIC_SIZE - 1];
	ssize_t size = fd < 0 ? -1 : read(fd, magic, sizeof(magic));

	return size >= 0 && !memcmp(magic, SEGMENT_MAGIC, size);
}

static uint64_t size_until(const struct listing *listing, uint64_t now)
{
	uint64_t size = 0;

	vector_for_each(segment, &listing->segments)
		size += segment->times.from <= now ? segment->size : 0;
	return size;
}

static void mark_excess(const struct retention *retention, struct listing *listing, int folder,
			uint64_t now)
{
	struct archive_limits limits = retention->limits;
	uint64_t room = limits.max_size - limits.max_size / SEGMENTS_IN_MAX_SIZE;
	/* After the clock was set back, what seems to be newest must not crowd out the present. */
	uint64_t future_room = MAX(saturating_sub(room, size_until(listing, now)), room / 2);
	uint64_t future_size = 0, size = 0;

	vector_for_each(segment, &listing->segments) {
		bool is_future = segment->times.from > now;

		future_size += is_future ? segment->size : 0;
		size += is_future && future_size > future_room ? 0 : segment->size;
		segment->is_beyond_limits =
			((is_future ? future_size > future_room : size > room) ||
			 age_of(retention, segment->times.to, now) > limits.retain) &&
			is_own_segment(folder, segment->name);
	}
}

/* An archive without the file may have been given any limits, so these keep all that it has. */
static struct archive_limits limits_that_keep(const struct listing *listing, uint64_t now)
{
	uint64_t size = 0, age = 0;

	vector_for_each(segment, &listing->segments) {
		size += segment->size;
		age = MAX(age, saturating_sub(now, segment->times.from));
	}
	size += size / (SEGMENTS_IN_MAX_SIZE - 1) + 1;
	return (struct archive_limits){ MAX(ROUND_UP(age, DAY), DEFAULT_RETAIN),
					MAX(ROUND_UP(size, GIB), DEFAULT_MAX_ARCHIVE_SIZE) };
}

static struct sentence format_limits(struct archive_limits limits)
{
	struct label age = limits.retain % DAY ? format_duration(limits.retain)
					       : format_label("%" PRIu64 "d", limits.retain / DAY);

	return format_sentence("%s and %s", age.text, format_size(limits.max_size).text);
}

static struct sentence describe_excess(const struct listing *listing)
{
	struct time_range times = { UINT64_MAX, 0 };
	uint64_t count = 0, size = 0;

	vector_for_each(segment, &listing->segments) {
		if (!segment->is_beyond_limits)
			continue;
		count++;
		size += segment->size;
		times = (struct time_range){ segment->times.from,
					     MAX(times.to, segment->times.to) };
	}
	if (!count)
		return format_sentence("that removes nothing yet");
	return format_sentence("that removes %s segment%s (%s), from %s to %s",
			       format_count(count).text, count == 1 ? "" : "s",
			       format_size(size).text, format_wall_time(times.from, "%F %R").text,
			       format_wall_time(times.to, "%F %R").text);
}

struct error *retention_load(struct retention *retention, int folder, const char *path,
			     struct archive_limits given, uint64_t now, text_vector *notes)
{
	AUTO(listing_deinit) struct listing listing = {};

	TRY(read_limits(retention, folder, path));
	TRY(list_segments(&listing, folder));
	now = end_of_recording(&listing, now);

	struct archive_limits stored = retention->limits, keeping = limits_that_keep(&listing, now);
	struct archive_limits before = { stored.retain ?: keeping.retain,
					 stored.max_size ?: keeping.max_size };
	struct archive_limits after = { given.retain ?: before.retain,
					given.max_size ?: before.max_size };

	retention->limits = after;
	if (!listing.segments.count)
		return NULL;
	if (after.retain < before.retain || after.max_size < before.max_size) {
		mark_excess(retention, &listing, folder, now);
		return text_vector_note(notes, "%s now keeps only %s; %s", path,
					format_limits(after).text, describe_excess(&listing).text);
	}
	if ((stored.retain || given.retain) && (stored.max_size || given.max_size))
		return NULL;
	return text_vector_note(
		notes,
		"%s had no limits of its own, and now keeps %s, which is all that it "
		"has; --retain and --max-size change that",
		path, format_limits(after).text);
}

void retention_deinit(struct retention *retention)
{
	vector_free(&retention->pauses);
}

/* What the wall clock has gained on the records' clock, or on the last recorder, is a pause. */
static struct error *note_pause(struct retention *retention, const struct listing *listing,
				struct segment_head head)
{
	struct segment_head last = retention->last;
	uint64_t expected = last.wall ? last.wall + (head.clock - last.clock)
				      : end_of_recording(listing, head.wall);

	retention->last = head;
	/* A clock that has been set back into a pause would else stop all ageing until its end. */
	vector_for_each(pause, &retention->pauses) {
		if (pause->from <= head.wall && head.wall + SHORTEST_PAUSE < pause->to) {
			pause->to = head.wall;
			retention->is_saved = false;
		}
	}
	if (head.wall < expected + SHORTEST_PAUSE)
		return NULL;
	retention->is_saved = false;
	return add_pause(retention, (struct time_range){ expected, head.wall });
}

static void forget_pauses(struct retention *retention, uint64_t before)
{
	size_t kept = 0;

	vector_for_each(pause, &retention->pauses)
		if (pause->to > before)
			retention->pauses.items[kept++] = *pause;
	retention->pauses.count = kept;
}

struct error *retention_apply(struct retention *retention, int folder, const char *path,
			      struct segment_head head)
{
	AUTO(listing_deinit) struct listing listing = {};
	uint64_t oldest = head.wall;

	TRY(list_segments(&listing, folder));
	TRY(note_pause(retention, &listing, head));
	mark_excess(retention, &listing, folder, head.wall);
	vector_for_each(segment, &listing.segments) {
		if (segment->is_beyond_limits)
			unlinkat(folder, segment->name, 0);
		else
			oldest = MIN(oldest, segment->times.from);
	}
	forget_pauses(retention, oldest);
	if (!retention->is_saved)
		TRY(write_limits(retention, folder, path));
	retention->is_saved = true;
	return NULL;
}
