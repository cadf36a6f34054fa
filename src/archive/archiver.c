#include "archive/archiver.h"

#include "archive/segment_writer.h"
#include "record/wall_clock.h"

/* With the time that the disk takes, a kill loses well under ten seconds. */
#define CHUNK_LENGTH (4 * SECOND)
#define SEGMENT_LENGTH (300 * SECOND)
#define SEGMENT_SIZE (16 * MIB)
/* While the disk hangs for longer than this, what is sampled is dropped. */
#define LONGEST_BACKLOG (60 * SECOND)
/* A segment that is full stays open this long for names that are still loading. */
#define NAME_PATIENCE (16 * SECOND)

_Static_assert((SEGMENT_LENGTH + NAME_PATIENCE) / SLICE_LENGTH < MAX_SEGMENT_SLICES,
	       "a reader must take the longest segment");

struct archiver {
	struct session *session;
	struct archive_limits limits;
	struct segment_writer *segment; /* or NULL */
	uint64_t size, done_until;
	uint64_t full_since; /* or 0 */
	struct archive_tally tally;
	uint64_t samples_in_flight, patience_ends;
	bool is_in_trouble;

	/* These are the worker's while it is writing. */
	struct job job;
	bool is_writing;
	struct folder folder;
	struct segment_head head;
	struct buffer bytes;
	struct error *error;
};

static void write_bytes(struct job *job)
{
	struct archiver *archiver = CONTAINER_OF(job, struct archiver, job);

	archiver->error = folder_append(&archiver->folder, archiver->head, &archiver->bytes);
}

static void finish_writing(struct job *job)
{
	CONTAINER_OF(job, struct archiver, job)->is_writing = false;
}

struct error *archiver_new(struct session *session, struct folder *folder,
			   struct archiver **archiver)
{
	AUTO(folder_close) struct folder own = TAKE_OR(*folder, FOLDER_CLOSED);

	TRY_ALLOC(*archiver = malloc(sizeof(**archiver)));
	**archiver = (struct archiver){ session, own.retention.limits,
					.head.run = (uint32_t)hash_mix(clock_read(CLOCK_REALTIME),
								       getpid()),
					.done_until = session->history.origin,
					.job = { .run = write_bytes, .finish = finish_writing } };
	(*archiver)->folder = TAKE_OR(own, FOLDER_CLOSED);
	return NULL;
}

static void wait_for_disk(struct archiver *archiver)
{
	while (archiver->is_writing)
		workers_wait(archiver->session->workspace->workers, true);
}

void archiver_free(struct archiver *archiver)
{
	if (!archiver)
		return;
	wait_for_disk(archiver);
	segment_writer_free(archiver->segment);
	folder_close(&archiver->folder);
	buffer_deinit(&archiver->bytes);
	error_free(archiver->error);
	free(archiver);
}

static struct error *review_last_write(struct archiver *archiver, text_vector *notes)
{
	if (!archiver->bytes.size)
		return NULL;

	struct error *error = TAKE(archiver->error);
	bool was_in_trouble = archiver->is_in_trouble;

	archiver->bytes.size = 0;
	archiver->is_in_trouble = error;
	if (!error) {
		archiver->tally.archived += archiver->samples_in_flight;
		return was_in_trouble
			       ? text_vector_note(notes, "the archive has resumed, after a gap")
			       : NULL;
	}
	segment_writer_free(TAKE(archiver->segment));
	archiver->tally.lost += archiver->samples_in_flight;
	archiver->tally.failure = format_sentence("%s", error->message);
	error_free(error);
	if (was_in_trouble || !session_is_growing(archiver->session))
		return NULL;
	return text_vector_note(notes, "%s; sampling goes on, and the archive resumes when it can",
				archiver->tally.failure.text);
}

static slice_vector unwritten(const struct archiver *archiver)
{
	const struct history *history = &archiver->session->history;

	return history_slices_in(
		history, (struct time_range){ history_offset_of(history, archiver->done_until),
					      UINT64_MAX });
}

static struct segment_head head_at(const struct archiver *archiver, uint64_t start)
{
	uint64_t wall = recording_wall_time(&archiver->session->recording, start);

	return (struct segment_head){ archiver->head.run,
				      (wall + SLICE_LENGTH / 2) / SLICE_LENGTH * SLICE_LENGTH,
				      start };
}

static struct error *begin_segment(struct archiver *archiver, uint64_t start)
{
	archiver->head = head_at(archiver, start);
	archiver->size = archiver->full_since = 0;
	return segment_writer_new(archiver->session, archiver->head, &archiver->bytes,
				  &archiver->segment);
}

/* After a step of the clock, or a suspend, only a new segment can have the right time. */
static bool belongs_to_segment(const struct archiver *archiver, const struct slice *slice)
{
	struct segment_head head = archiver->head;

	return slice->start - head.clock < SEGMENT_LENGTH + NAME_PATIENCE &&
	       head_at(archiver, slice->start).wall - head.wall == slice->start - head.clock;
}

static bool is_full(const struct archiver *archiver)
{
	struct archive_limits limits = archiver->limits;

	return archiver->done_until - archiver->head.clock >=
		       MIN(SEGMENT_LENGTH, limits.retain / SEGMENTS_IN_MAX_SIZE) ||
	       archiver->size >= MIN(SEGMENT_SIZE, limits.max_size / SEGMENTS_IN_MAX_SIZE / 2) ||
	       segment_writer_is_full(archiver->segment) || unwritten(archiver).count;
}

static struct error *take_slices(struct archiver *archiver, slice_vector slices, bool *has_taken)
{
	size_t count = 0;

	while (count < slices.count && belongs_to_segment(archiver, slices.items[count]))
		count++;
	slices.count = count;
	TRY(segment_writer_take(archiver->segment, &slices));
	*has_taken = slices.count;
	if (slices.count)
		archiver->done_until = (*vector_last(&slices))->start + SLICE_LENGTH;
	return NULL;
}

static struct error *take_names(struct archiver *archiver, bool waits, bool *has_names)
{
	TRY(segment_writer_name(archiver->segment, has_names));
	while (waits && !*has_names) {
		TRY(workspace_settle(archiver->session->workspace));
		TRY(segment_writer_name(archiver->segment, has_names));
	}
	return NULL;
}

/* Takes as much as the segment has room for. With @is_last, the segment is closed in any case. */
static struct error *write_chunk(struct archiver *archiver, bool is_last)
{
	slice_vector slices = unwritten(archiver);
	uint64_t now = clock_now();
	bool has_taken, has_names;

	if (!archiver->segment && !slices.count)
		return NULL;
	if (!archiver->segment)
		TRY(begin_segment(archiver, slices.items[0]->start));
	TRY(take_slices(archiver, slices, &has_taken));
	TRY(take_names(archiver, is_last, &has_names));
	if (is_full(archiver) && !archiver->full_since)
		archiver->full_since = now;

	bool closes = is_last || (archiver->full_since &&
				  (has_names || now >= archiver->full_since + NAME_PATIENCE));

	if (!has_taken && !closes)
		return NULL;
	archiver->samples_in_flight = segment_writer_unflushed(archiver->segment);
	TRY(segment_writer_flush(archiver->segment, &archiver->bytes));
	archiver->size += archiver->bytes.size;
	if (closes) {
		segment_writer_close(archiver->segment, &archiver->bytes);
		segment_writer_free(TAKE(archiver->segment));
	}
	TRY(buffer_check(&archiver->bytes));
	archiver->is_writing = true;
	archiver->patience_ends = now + LONGEST_BACKLOG;
	workers_submit(archiver->session->workspace->workers, &archiver->job);
	return NULL;
}

static struct error *drop_backlog(struct archiver *archiver, text_vector *notes)
{
	slice_vector slices = unwritten(archiver);

	vector_for_each(slice, &slices)
		archiver->tally.lost += (*slice)->samples.count;
	archiver->tally.failure = format_sentence("its disk did not answer");
	archiver->done_until = archiver->session->history.sealed_until;
	archiver->patience_ends = clock_now() + LONGEST_BACKLOG;
	segment_writer_free(TAKE(archiver->segment));
	return text_vector_note(notes,
				"the archive's disk does not answer, so a minute is left out");
}

struct error *archiver_advance(struct archiver *archiver, text_vector *notes)
{
	if (archiver->is_writing)
		return clock_now() > archiver->patience_ends ? drop_backlog(archiver, notes) : NULL;
	TRY(review_last_write(archiver, notes));
	if (archiver->session->history.sealed_until - archiver->done_until < CHUNK_LENGTH)
		return NULL;
	return write_chunk(archiver, false);
}

uint64_t archiver_done_until(const struct archiver *archiver)
{
	return archiver->done_until;
}

struct error *archiver_finish(struct archiver *archiver, text_vector *notes)
{
	for (;;) {
		wait_for_disk(archiver);
		TRY(review_last_write(archiver, notes));
		if (!archiver->segment && !unwritten(archiver).count)
			return NULL;
		TRY(write_chunk(archiver, true));
	}
}

const struct archive_tally *archiver_tally(const struct archiver *archiver)
{
	return &archiver->tally;
}
