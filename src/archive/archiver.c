#include "archive/archiver.h"

#include "archive/segment_writer.h"

/* With the time that the disk takes, a kill loses well under ten seconds. */
#define CHUNK_LENGTH (4 * SECOND)
#define SEGMENT_LENGTH (300 * SECOND)
#define SEGMENT_SIZE (16 * MIB)
/* While the disk hangs for longer than this, what is sampled is dropped. */
#define LONGEST_BACKLOG (60 * SECOND)
#define CLOCK_STEP (SECOND / 2)

struct archiver {
	struct session *session;
	struct segment_writer *segment; /* or NULL */
	struct segment_head head;
	uint64_t size, done_until;
	bool is_in_trouble;

	/* These are the worker's while it is writing. */
	struct job job;
	bool is_writing;
	struct folder folder;
	struct path name;
	struct buffer bytes;
	struct error *error;
};

static void write_bytes(struct job *job)
{
	struct archiver *archiver = CONTAINER_OF(job, struct archiver, job);

	archiver->error = folder_append(&archiver->folder, archiver->name.text, &archiver->bytes);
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
	**archiver = (struct archiver){
		session, .head.run = (uint32_t)hash_mix(clock_read(CLOCK_REALTIME), getpid()),
		.done_until = session->history.origin,
		.job = { .run = write_bytes, .finish = finish_writing },
		.folder = TAKE_OR(own, FOLDER_CLOSED)
	};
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
	if (!TAKE_OR(archiver->bytes.size, 0))
		return NULL;

	struct error *error = TAKE(archiver->error), *noted = NULL;

	if (error)
		segment_writer_free(TAKE(archiver->segment));
	if (error && !archiver->is_in_trouble)
		noted = text_vector_note(
			notes, "%s; sampling goes on, and the archive resumes when it can",
			error->message);
	else if (!error && archiver->is_in_trouble)
		noted = text_vector_note(notes, "the archive has resumed, after a gap");
	archiver->is_in_trouble = failed(error);
	return noted;
}

static uint64_t wall_time_of(uint64_t time)
{
	return clock_read(CLOCK_REALTIME) - (clock_now() - time);
}

static struct error *begin_segment(struct archiver *archiver, uint64_t start)
{
	archiver->head.clock = start;
	archiver->head.wall =
		(wall_time_of(start) + SLICE_LENGTH / 2) / SLICE_LENGTH * SLICE_LENGTH;
	archiver->name = segment_name(archiver->head);
	archiver->size = 0;
	return segment_writer_new(archiver->session, archiver->head, &archiver->bytes,
				  &archiver->segment);
}

/* A step of the clock, or a suspend, ends the segment, as the next one gets the right time. */
static bool is_full(const struct archiver *archiver, uint64_t end)
{
	struct archive_limits limits = archiver->folder.limits;
	uint64_t wall = wall_time_of(archiver->head.clock);

	return end - archiver->head.clock >=
		       MIN(SEGMENT_LENGTH, limits.retain / SEGMENTS_IN_MAX_SIZE) ||
	       archiver->size >= MIN(SEGMENT_SIZE, limits.max_size / SEGMENTS_IN_MAX_SIZE / 2) ||
	       MAX(wall, archiver->head.wall) - MIN(wall, archiver->head.wall) > CLOCK_STEP;
}

static struct error *write_chunk(struct archiver *archiver, bool is_last)
{
	struct history *history = &archiver->session->history;
	slice_vector slices = history_slices_in(
		history, (struct time_range){ archiver->done_until - history->origin, UINT64_MAX });

	if (!archiver->segment && !slices.count)
		return NULL;
	if (!archiver->segment)
		TRY(begin_segment(archiver, slices.items[0]->start));
	archiver->done_until = history->sealed_until;
	TRY(segment_writer_take(archiver->segment, &slices));

	bool has_names;

	TRY(segment_writer_name(archiver->segment, &has_names));
	while (is_last && !has_names) {
		TRY(workspace_settle(archiver->session->workspace));
		TRY(segment_writer_name(archiver->segment, &has_names));
	}
	TRY(segment_writer_flush(archiver->segment, &archiver->bytes));
	archiver->size += archiver->bytes.size;
	/* Names that are still loading get a few more chunks to come in. */
	if (is_last || is_full(archiver, archiver->done_until -
						 (has_names ? 0
							    : MIN(4 * CHUNK_LENGTH,
								  archiver->done_until -
									  archiver->head.clock)))) {
		segment_writer_close(archiver->segment, &archiver->bytes);
		segment_writer_free(TAKE(archiver->segment));
	}
	TRY(buffer_check(&archiver->bytes));
	archiver->is_writing = true;
	workers_submit(archiver->session->workspace->workers, &archiver->job);
	return NULL;
}

struct error *archiver_advance(struct archiver *archiver, text_vector *notes)
{
	uint64_t waiting = archiver->session->history.sealed_until - archiver->done_until;

	if (archiver->is_writing && waiting > LONGEST_BACKLOG) {
		segment_writer_free(TAKE(archiver->segment));
		archiver->done_until += waiting;
		return text_vector_note(
			notes, "the archive's disk does not answer, so a minute is left out");
	}
	if (archiver->is_writing)
		return NULL;
	TRY(review_last_write(archiver, notes));
	return waiting >= CHUNK_LENGTH ? write_chunk(archiver, false) : NULL;
}

uint64_t archiver_done_until(const struct archiver *archiver)
{
	return archiver->done_until;
}

struct error *archiver_finish(struct archiver *archiver, text_vector *notes)
{
	wait_for_disk(archiver);
	TRY(review_last_write(archiver, notes));
	TRY(write_chunk(archiver, true));
	wait_for_disk(archiver);
	return TAKE(archiver->error);
}
