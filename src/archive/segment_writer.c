#include "archive/segment_writer.h"

#include <errno.h>
#include <fcntl.h>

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
	struct dump dump; /* its records come here, and the rest of its file goes nowhere */
	int nowhere;
	struct column_writer columns;
	struct packer *packer;
	struct segment_summary summary, flushed; /* the latter has only the count of the levels */
	uint64_t unpacked;			 /* bytes, in the chunks that have been flushed */
	struct error *error;
};

void segment_writer_free(struct segment_writer *writer)
{
	if (!writer)
		return;
	dump_deinit(&writer->dump);
	close_fd(&writer->nowhere);
	column_writer_deinit(&writer->columns);
	packer_free(writer->packer);
	vector_free(&writer->summary.levels);
	error_free(writer->error);
	free(writer);
}

static void take_record(void *context, const struct record *record)
{
	struct segment_writer *writer = context;
	const struct event *event =
		&writer->dump.session->recording.events.items[record->layout->event];

	writer->summary.samples += record->type == PERF_RECORD_SAMPLE;
	writer->error =
		writer->error
			?: column_writer_add(&writer->columns, record, event_has_waits(event));
}

static struct error *set_up(struct segment_writer *writer, struct session *session,
			    struct segment_head head)
{
	column_writer_init(&writer->columns, head.clock);
	if ((writer->nowhere = open("/dev/null", O_WRONLY | O_CLOEXEC)) < 0)
		return error_system(errno, "cannot open /dev/null");
	TRY(packer_new(&writer->packer));
	return dump_begin_diverted(&writer->dump, session, writer->nowhere, take_record, writer);
}

struct error *segment_writer_new(struct session *session, struct segment_head head,
				 struct buffer *out, struct segment_writer **result)
{
	struct segment_writer *writer;

	TRY_ALLOC(writer = calloc(1, sizeof(*writer)));

	struct error *error = set_up(writer, session, head);

	if (error) {
		segment_writer_free(writer);
		return error;
	}
	segment_head_encode(out, head, &session->recording);
	*result = writer;
	return NULL;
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
	uint64_t size = writer->unpacked;

	for (enum column_kind kind = 0; kind < COLUMN_KINDS; kind++)
		size += writer->columns.columns[kind].size;
	return size >= UNPACKED_SEGMENT_SIZE;
}

struct error *segment_writer_take(struct segment_writer *writer, slice_vector *slices)
{
	/* No record takes more than this, with its share of the stacks and names. */
	enum { BYTES_FOR_EACH_SAMPLE = 1024 };
	struct history *history = &writer->dump.session->history;
	AUTO(selection_deinit) struct selection selection = {};
	size_t taken = 0;

	for (uint64_t bytes = 0; taken < slices->count && bytes < UNPACKED_SEGMENT_SIZE &&
				 !segment_writer_is_full(writer);
	     taken++) {
		const struct slice *slice = slices->items[taken];

		TRY(vector_push(&writer->summary.levels, level_of(writer->dump.session, slice)));
		bytes += (slice->samples.count + slice->spans.count) * BYTES_FOR_EACH_SAMPLE;
	}
	slices->count = taken;
	if (!taken)
		return NULL;
	TRY(selection_init(&selection, history,
			   (struct time_range){ slices->items[0]->start - history->origin,
						(*vector_last(slices))->start + SLICE_LENGTH -
							history->origin },
			   DUMP_SELECTION | SELECT_CONTINUED));
	TRY(dump_add(&writer->dump, &selection));
	hit_list_hold(&writer->dump.replay.hits);
	return TAKE(writer->error);
}

uint64_t segment_writer_unflushed(const struct segment_writer *writer)
{
	return writer->summary.samples - writer->flushed.samples;
}

struct error *segment_writer_name(struct segment_writer *writer, bool *has_all)
{
	struct dump *dump = &writer->dump;
	bool is_ready, is_new;

	*has_all = true;
	vector_for_each(hits, &dump->replay.hits.binaries) {
		TRY(names_are_ready(*hits, &is_ready));
		*has_all &= is_ready;
		if (!is_ready)
			continue;
		TRY(names_add(&dump->contents, &dump->names, *hits, &is_new));
		table_deinit(&(*hits)->hits);
	}
	return dump_retire_binaries(dump, false);
}

/* Leaves out the binaries that have nothing new, and forgets all that it has written. */
static struct error *put_trailer(struct dump *dump, struct buffer *out)
{
	struct contents news = TAKE_OR(dump->contents, (struct contents){});
	struct error *error = NULL;

	dump->contents.binaries = news.binaries;
	dump->contents.span = news.span;
	memset(&news.binaries, 0, sizeof(news.binaries));
	vector_for_each(binary, &dump->contents.binaries) {
		struct saved_binary copy = { binary->identity, .names = binary->names };

		if (!binary->names.count || error ||
		    (error = vector_reserve(&news.binaries, news.binaries.count + 1)))
			continue;
		if (!(copy.identity.path = strdup(binary->identity.path))) {
			error = error_no_memory();
			continue;
		}
		news.binaries.items[news.binaries.count++] = copy;
		memset(&binary->names, 0, sizeof(binary->names));
	}
	trailer_encode(out, &dump->session->recording, &news);
	contents_deinit(&news);
	return error;
}

struct error *segment_writer_flush(struct segment_writer *writer, struct buffer *out)
{
	AUTO_BUFFER struct buffer body = {};
	struct buffer *columns = writer->columns.columns;

	TRY(put_trailer(&writer->dump, &columns[COLUMN_TRAILER]));
	summary_encode(&body, &writer->summary,
		       TAKE_OR(writer->flushed.levels.count, writer->summary.levels.count),
		       writer->summary.samples -
			       TAKE_OR(writer->flushed.samples, writer->summary.samples));
	for (enum column_kind kind = 0; kind < COLUMN_KINDS; kind++)
		buffer_varint(&body, columns[kind].size);
	for (enum column_kind kind = 0; kind < COLUMN_KINDS; kind++) {
		TRY(buffer_check(&columns[kind]));
		writer->unpacked += columns[kind].size;
		TRY(pack(writer->packer,
			 cursor_over(columns[kind].data, TAKE_OR(columns[kind].size, 0), false),
			 &body));
	}
	chunk_add(out, CHUNK_DATA, &body);
	return NULL;
}

void segment_writer_close(struct segment_writer *writer, struct buffer *out)
{
	AUTO_BUFFER struct buffer body = {};

	summary_encode(&body, &writer->summary, 0, writer->summary.samples);
	chunk_add(out, CHUNK_SUMMARY, &body);
}
