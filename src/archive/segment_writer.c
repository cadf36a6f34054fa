#include "archive/segment_writer.h"

#include "archive/columns.h"
#include "archive/packing.h"
#include "perfdata/trailer.h"
#include "save/dump.h"

/* Deep stacks pack so well that the size of the file says nothing of a reader's work. */
#define UNPACKED_SEGMENT_SIZE (128 * MIB)

_Static_assert(UNPACKED_SEGMENT_SIZE <= MAX_UNPACKED_CHUNK_SIZE / 4,
	       "the slice that fills a segment, and its names, must fit too");
_Static_assert(UNPACKED_SEGMENT_SIZE <= MAX_SEGMENT_FILE_SIZE / 4,
	       "and so they must where nothing can be packed");

struct segment_writer {
	struct dump dump;
	struct column_writer columns;
	struct packer *packer;
	struct segment_summary summary;
	uint64_t flushed_samples, flushed_slices, flushed_bytes; /* The bytes count as unpacked. */
	bool has_calls;
	struct error *error; /* of take_record() */
};

void segment_writer_free(struct segment_writer *writer)
{
	if (!writer)
		return;
	dump_deinit(&writer->dump);
	column_writer_deinit(&writer->columns);
	packer_free(writer->packer);
	vector_free(&writer->summary.levels);
	error_free(writer->error);
	free(writer);
}

static void take_record(void *context, struct record *record, uint32_t event)
{
	struct segment_writer *writer = context;
	/* Only its exact time tells whether a sample is inside a call. */
	bool is_exact = writer->has_calls ||
			event_has_spans(&writer->dump.session->recording.events.items[event]);

	writer->summary.samples += record->type == PERF_RECORD_SAMPLE;
	if (!writer->error)
		writer->error = column_writer_add(&writer->columns, record, event, is_exact);
}

struct error *segment_writer_new(struct session *session, struct segment_head head, size_t events,
				 struct buffer *out, struct segment_writer **result)
{
	struct recording described = session->recording;
	struct segment_writer *writer = calloc(1, sizeof(*writer));

	TRY_ALLOC(*result = writer);
	described.events.count = events;
	writer->has_calls = recording_find_event(&described, CALL_EVENT) != UINT32_MAX;
	segment_head_encode(out, head, &described);
	TRY(column_writer_init(&writer->columns, &described, head.clock));
	TRY(packer_new(&writer->packer));
	return dump_init(&writer->dump, session, &session->recording, take_record, writer);
}

static uint16_t level_of(const struct session *session, const struct slice *slice)
{
	const struct event *first = session->recording.events.items;
	uint64_t each = first->attr.freq ? SECOND / MAX(first->attr.sample_freq, 1) : MILLISECOND,
		 time = first->unit == UNIT_CPU_NANOSECONDS ? 0
							    : slice_losses(slice, 0).thinned * each;

	vector_for_each(sample, &slice->samples)
		if (!context_at(&session->history, sample->context)->event)
			time += first->unit == UNIT_CPU_NANOSECONDS ? sample->period_low : each;
	return MIN((time + MILLISECOND / 2) / MILLISECOND, UINT16_MAX);
}

bool segment_writer_is_full(const struct segment_writer *writer)
{
	uint64_t size = writer->flushed_bytes;

	for (enum column_kind kind = 0; kind < COLUMN_KINDS; kind++)
		size += writer->columns.columns[kind].size;
	return size >= UNPACKED_SEGMENT_SIZE;
}

static struct error *select_slices(struct selection *selection, struct history *history,
				   const slice_vector *slices)
{
	struct time_range range = {
		.from = history_offset_of(history, slices->items[0]->start),
		.to = history_offset_of(history, (*vector_last(slices))->start + SLICE_LENGTH),
	};

	return selection_init(selection, history, range, DUMP_SELECTION | SELECT_CONTINUED);
}

struct error *segment_writer_take(struct segment_writer *writer, slice_vector *slices)
{
	AUTO(selection_deinit) struct selection offered = {}, taken = {};
	struct dump *dump = &writer->dump;
	size_t count = 0;

	if (segment_writer_is_full(writer))
		slices->count = 0;
	if (!slices->count)
		return NULL;
	TRY(select_slices(&offered, &dump->session->history, slices));
	TRY(dump_begin_selection(dump, &offered));
	for (; count < slices->count && !segment_writer_is_full(writer); count++) {
		uint16_t level = level_of(dump->session, slices->items[count]);

		TRY(vector_push(&writer->summary.levels, level));
		TRY(dump_add_slice(dump, &offered, count));
	}
	slices->count = count;
	TRY(select_slices(&taken, &dump->session->history, slices));
	TRY(dump_end_selection(dump, &taken));
	TRY(dump_detach(dump));
	return TAKE(writer->error);
}

uint64_t segment_writer_unflushed(const struct segment_writer *writer)
{
	return writer->summary.samples - writer->flushed_samples;
}

struct error *segment_writer_add_names(struct segment_writer *writer, bool *lacks_names)
{
	return dump_add_names(&writer->dump, lacks_names);
}

struct error *segment_writer_flush(struct segment_writer *writer, struct buffer *out)
{
	AUTO_BUFFER struct buffer body = {};
	struct buffer *columns = writer->columns.columns;
	struct dump *dump = &writer->dump;

	trailer_encode(&columns[COLUMN_TRAILER], &dump->session->recording, &dump->contents);
	dump_clear_contents(dump);
	summary_encode(&body, &writer->summary, writer->flushed_slices,
		       segment_writer_unflushed(writer));
	writer->flushed_slices = writer->summary.levels.count;
	writer->flushed_samples = writer->summary.samples;
	for (enum column_kind kind = 0; kind < COLUMN_KINDS; kind++)
		buffer_varint(&body, columns[kind].size);
	for (enum column_kind kind = 0; kind < COLUMN_KINDS; kind++) {
		struct buffer *column = &columns[kind];

		TRY(buffer_check(column));
		TRY(pack(writer->packer, cursor_over(column->data, column->size, false), &body));
		writer->flushed_bytes += column->size;
		column->size = 0;
	}
	chunk_add(out, CHUNK_DATA, &body);
	return NULL;
}

void segment_writer_summary(const struct segment_writer *writer, struct buffer *summary)
{
	summary_encode(summary, &writer->summary, 0, writer->summary.samples);
}
