#include "archive/archiver.h"

#include "archive/closing.h"
#include "archive/segment_writer.h"
#include "record/wall_clock.h"

/* With the time that the disk takes, a kill loses well under ten seconds. */
#define CHUNK_LENGTH (4 * SECOND)
#define SEGMENT_LENGTH (300 * SECOND)
#define SEGMENT_SIZE (16 * MIB)
/* While the disk hangs for longer than this, what is sampled is dropped. */
#define DISK_TIMEOUT (60 * SECOND)
/* A segment that is full stays open this long for names that are still loading. */
#define NAME_TIMEOUT (16 * SECOND)

_Static_assert((SEGMENT_LENGTH + NAME_TIMEOUT) / SLICE_LENGTH < MAX_SEGMENT_SLICES,
	       "a reader must take the longest segment");

struct archiver {
	struct sink sink;
	struct archive_limits limits;
	struct segment_writer *segment; /* It is NULL between segments. */
	uint64_t segment_size;
	size_t events;	       /* how many the session had, in the slices before events_until */
	uint64_t events_until; /* by the records' clock */

	uint64_t archived, in_flight, lost; /* samples */
	struct sentence failure;	    /* It tells why the last samples were lost, if any. */
	bool is_failing;
	uint64_t write_due;

	/* These are the worker's while it is writing. */
	struct folder folder;
	struct segment_head head;
	struct buffer bytes;
	struct buffer summary; /* It is empty unless the bytes are the last of their segment. */
	struct segment_group group;
};

static struct archiver *archiver_of(struct sink *sink)
{
	return CONTAINER_OF(sink, struct archiver, sink);
}

/* Runs on a worker. */
static struct error *write_bytes(struct sink *sink)
{
	struct archiver *archiver = archiver_of(sink);

	TRY(folder_append(&archiver->folder, archiver->head, &archiver->bytes));
	/*
	 * All samples are on the disk now, and a segment that is not closed is only slower to read.
	 */
	if (archiver->summary.size)
		error_free(close_segment(&archiver->folder, archiver->head, &archiver->summary,
					 &archiver->group));
	return NULL;
}

static struct error *review_last_write(struct archiver *archiver)
{
	struct sink *sink = &archiver->sink;
	bool was_failing = archiver->is_failing;

	if (!archiver->bytes.size)
		return NULL;
	archiver->bytes.size = archiver->summary.size = 0;
	archiver->is_failing = sink->work_error;
	if (!archiver->is_failing) {
		archiver->archived += archiver->in_flight;
		if (!was_failing)
			return NULL;
		return text_vector_note(sink->notes, "the archive has resumed, after a gap");
	}
	segment_writer_free(TAKE(archiver->segment));
	archiver->lost += archiver->in_flight;
	archiver->failure = format_sentence("%s", sink->work_error->message);
	error_free(TAKE(sink->work_error));
	if (was_failing || sink->is_ending)
		return NULL;
	return text_vector_note(sink->notes,
				"%s; sampling goes on, and the archive resumes when it can",
				archiver->failure.text);
}

static struct segment_head head_at(const struct archiver *archiver, uint64_t start)
{
	uint64_t wall = recording_wall_time(&archiver->sink.session->recording, start);

	return (struct segment_head){ .run = archiver->head.run,
				      .wall = (wall + SLICE_LENGTH / 2) / SLICE_LENGTH *
					      SLICE_LENGTH,
				      .clock = start };
}

static struct error *begin_segment(struct archiver *archiver, uint64_t start)
{
	struct session *session = archiver->sink.session;

	archiver->head = head_at(archiver, start);
	archiver->segment_size = archiver->sink.names_due = 0;
	if (start >= archiver->events_until)
		archiver->events = session->recording.events.count;
	return segment_writer_new(session, archiver->head, archiver->events, &archiver->bytes,
				  &archiver->segment);
}

/* A head has the events and the time, so a new event or a step of the clock needs a new one. */
static bool belongs_to_segment(const struct archiver *archiver, const struct slice *slice)
{
	uint64_t age = slice->start - archiver->head.clock;
	bool has_same_events = slice->start < archiver->events_until ||
			       archiver->events == archiver->sink.session->recording.events.count;

	return has_same_events && age < SEGMENT_LENGTH + NAME_TIMEOUT &&
	       head_at(archiver, slice->start).wall == archiver->head.wall + age;
}

static bool is_full(const struct archiver *archiver)
{
	uint64_t longest = MIN(SEGMENT_LENGTH, archiver->limits.retain / SEGMENTS_IN_MAX_SIZE);
	uint64_t largest = MIN(SEGMENT_SIZE, archiver->limits.max_size / SEGMENTS_IN_MAX_SIZE / 2);

	return archiver->sink.done_until - archiver->head.clock >= longest ||
	       archiver->segment_size >= largest || segment_writer_is_full(archiver->segment) ||
	       sink_unwritten_slices(&archiver->sink).count;
}

/* Cuts @slices to those that the segment has taken. */
static struct error *take_slices(struct archiver *archiver, slice_vector *slices)
{
	size_t count = 0;

	while (count < slices->count && belongs_to_segment(archiver, slices->items[count]))
		count++;
	slices->count = count;
	TRY(segment_writer_take(archiver->segment, slices));
	if (slices->count)
		archiver->sink.done_until = (*vector_last(slices))->start + SLICE_LENGTH;
	return NULL;
}

static struct error *write_chunk(struct archiver *archiver, uint64_t now)
{
	struct sink *sink = &archiver->sink;
	slice_vector slices = sink_unwritten_slices(sink);
	bool lacks_names, closes = false;

	if (!archiver->segment)
		TRY(begin_segment(archiver, slices.items[0]->start));
	TRY(take_slices(archiver, &slices));
	if (sink->is_ending)
		TRY(binaries_refresh(sink->session->binaries, now, true));
	TRY(segment_writer_add_names(archiver->segment, &lacks_names));
	if (sink->is_ending || is_full(archiver))
		closes = !sink_awaits_names(sink, lacks_names, now);
	if (!slices.count && !closes)
		return NULL;
	archiver->in_flight = segment_writer_unflushed(archiver->segment);
	TRY(segment_writer_flush(archiver->segment, &archiver->bytes));
	archiver->segment_size += archiver->bytes.size;
	if (closes) {
		segment_writer_summary(archiver->segment, &archiver->summary);
		segment_writer_free(TAKE(archiver->segment));
	}
	TRY(buffer_check(&archiver->bytes));
	archiver->write_due = now + DISK_TIMEOUT;
	sink_offload(sink, write_bytes);
	return NULL;
}

static struct error *drop_backlog(struct archiver *archiver, uint64_t now)
{
	struct sink *sink = &archiver->sink;
	slice_vector slices = sink_unwritten_slices(sink);

	vector_for_each(slice, &slices)
		archiver->lost += (*slice)->samples.count;
	archiver->failure = format_sentence("its disk did not answer");
	archiver->write_due = now + DISK_TIMEOUT;
	sink->done_until = sink->session->history.sealed_until;
	segment_writer_free(TAKE(archiver->segment));
	return text_vector_note(sink->notes,
				"the archive's disk does not answer, so a minute is left out");
}

static struct error *advance(struct sink *sink, uint64_t now)
{
	struct archiver *archiver = archiver_of(sink);
	uint64_t sealed_until = sink->session->history.sealed_until;

	if (archiver->events == sink->session->recording.events.count)
		archiver->events_until = sealed_until;
	if (sink->work) {
		bool is_overdue = !sink->is_ending && now > archiver->write_due;

		return is_overdue ? drop_backlog(archiver, now) : NULL;
	}
	TRY(review_last_write(archiver));
	if (!archiver->segment && !sink_unwritten_slices(sink).count) {
		sink->is_done = sink->is_ending;
		return NULL;
	}
	if (!sink->is_ending && sealed_until - sink->done_until < CHUNK_LENGTH)
		return NULL;
	return write_chunk(archiver, now);
}

static struct error *begin(struct sink *sink)
{
	archiver_of(sink)->events = sink->session->recording.events.count;
	return NULL;
}

static struct sink_report report(struct sink *sink)
{
	const struct archiver *archiver = archiver_of(sink);
	struct sentence text =
		format_sentence("archived %s samples in %s", format_count(archiver->archived).text,
				archiver->folder.path.text);

	if (!*archiver->failure.text)
		return (struct sink_report){ .text = text };
	return (struct sink_report){ .text = format_sentence("%s; %s more were lost: %s", text.text,
							     format_count(archiver->lost).text,
							     archiver->failure.text),
				     .is_failure = true };
}

static void free_archiver(struct sink *sink)
{
	struct archiver *archiver = archiver_of(sink);

	segment_writer_free(archiver->segment);
	folder_close(&archiver->folder);
	buffer_deinit(&archiver->bytes);
	buffer_deinit(&archiver->summary);
	segment_group_deinit(&archiver->group);
	free(archiver);
}

static const struct sink_ops archiver_ops = { .name_timeout = NAME_TIMEOUT,
					      .begin = begin,
					      .advance = advance,
					      .report = report,
					      .free = free_archiver };

struct error *archiver_new(const char *path, struct archive_limits limits, text_vector *notes,
			   struct sink **sink)
{
	struct archiver *archiver = calloc(1, sizeof(*archiver));

	*sink = NULL;
	TRY_ALLOC(archiver);
	*sink = &archiver->sink;
	archiver->sink.ops = &archiver_ops;
	archiver->head.run = (uint32_t)hash_mix(clock_read(CLOCK_REALTIME), getpid());
	TRY(folder_open(&archiver->folder, path, limits, notes));
	archiver->limits = archiver->folder.retention.limits;
	return NULL;
}
