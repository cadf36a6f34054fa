#include "archive/sample_reader.h"

#include "session/saved_waits.h"

#define RECORDS_PER_STEP 4096

struct error *sample_reader_open(struct sample_reader *reader, struct loader *loader,
				 struct cursor file)
{
	struct open_head *head = &reader->head;

	reader->loader = loader;
	TRY(loader_add_head(loader, &file, head));
	reader->times = (struct time_range){ head->head.wall, head->head.wall };
	chunk_reader_init(&reader->chunks, file);
	TRY_ALLOC(reader->columns = calloc(1, sizeof(*reader->columns)));
	TRY(column_reader_init(reader->columns, &head->recording, head->head.clock));
	vector_for_each(layout, &reader->columns->decoder.layouts)
		layout->event = head->events.items[layout->event];
	return loader_begin(loader, head);
}

void sample_reader_deinit(struct sample_reader *reader)
{
	open_head_deinit(&reader->head);
	chunk_reader_deinit(&reader->chunks);
	if (reader->columns)
		column_reader_deinit(reader->columns);
	free(reader->columns);
	error_free(reader->damage);
	*reader = (struct sample_reader){};
}

/* The rest of a wait is wanted too, as only its last piece has its CPU and its whole stack. */
static bool wants_sample(struct loader *loader, const struct record *record)
{
	const struct event *event = &loader->session->recording.events.items[record->layout->event];
	struct time_range times = { .from = record->time, .to = record->time + 1 };

	if (event_has_waits(event))
		loader->has_old_waits |= !read_saved_wait(record, &times).tells_end;
	else if (event_has_spans(event))
		times = saved_span_times(record);
	return loader_wants(loader, times) ||
	       (event_has_waits(event) && continues_held_wait(loader->session, record, times.from));
}

static struct error *add_sample(struct sample_reader *reader, struct record *record)
{
	struct loader *loader = reader->loader;
	struct cursor releases;
	bool has_releases = items_find(record->sample.items, ITEM_RELEASES, &releases);
	bool is_passed_over = has_releases || reader->is_only_for_releases;
	bool is_wanted = !is_passed_over && wants_sample(loader, record);

	TRY(is_wanted ? column_reader_stack(reader->columns, record)
		      : column_reader_skip_stack(reader->columns));
	while (releases.left)
		TRY(loader_add_release(loader, take_saved_release(&releases, record->time)));
	/* Later samples rely only on items, which all of ptop's waits have. */
	if (is_passed_over || (!is_wanted && !record->sample.items.left))
		return NULL;
	return session_add_saved(loader->session, record, is_wanted);
}

static struct error *add_other(struct loader *loader, struct record *record)
{
	return loader_add_record(loader, record, loader_wants_time(loader, record->time));
}

static struct error *add_record(struct sample_reader *reader, struct record *record)
{
	struct loader *loader = reader->loader;

	if (UNLIKELY(reader->fork.type)) {
		if (record->type == PERF_RECORD_COMM && record->tid == reader->fork.tid)
			TRY(loader_recognize(loader, record));
		TRY(add_other(loader, &reader->fork));
		reader->fork.type = 0;
	}
	if (record->type == PERF_RECORD_SAMPLE)
		return add_sample(reader, record);
	if (reader->is_only_for_releases)
		return NULL;
	if (record->type != PERF_RECORD_FORK)
		return add_other(loader, record);
	reader->fork = *record;
	return NULL;
}

static struct error *add_records(struct sample_reader *reader)
{
	struct record *record = &reader->record;

	for (size_t i = 0; i < RECORDS_PER_STEP && column_reader_has_more(reader->columns); i++) {
		TRY(column_reader_next(reader->columns, record));
		record->time = head_wall_time(&reader->head, record->time);
		TRY(add_record(reader, record));
	}
	return NULL;
}

/* All names come first, as a later chunk can have those of an earlier one. */
static void add_next_trailer(struct sample_reader *reader)
{
	struct chunk_reader *chunks = &reader->chunks;
	bool has_chunk;

	reader->damage = chunk_reader_next(chunks, &has_chunk);
	if (has_chunk)
		reader->damage = loader_add_trailer(reader->loader, &reader->head,
						    chunks->columns[COLUMN_TRAILER], NULL);
	if (has_chunk && !reader->damage) {
		reader->sound_chunks++;
		reader->times.to = reader->times.from + chunks->slices * SLICE_LENGTH;
		return;
	}
	reader->has_names = true;
	reader->is_only_for_releases =
		chunks->slices && !loader_wants(reader->loader, reader->times);
	chunk_reader_rewind(chunks);
}

static struct error *begin_next_chunk(struct sample_reader *reader)
{
	bool has_chunk;

	reader->chunks_read++;
	TRY(chunk_reader_next(&reader->chunks, &has_chunk));
	memcpy(reader->columns->columns, reader->chunks.columns, sizeof(reader->chunks.columns));
	return NULL;
}

struct error *sample_reader_step(struct sample_reader *reader, bool *is_done)
{
	*is_done = false;
	if (!reader->has_names) {
		add_next_trailer(reader);
		return NULL;
	}
	if (column_reader_has_more(reader->columns))
		return add_records(reader);
	if (reader->chunks_read < reader->sound_chunks)
		return begin_next_chunk(reader);
	*is_done = true;
	TRY(loader_end(reader->loader, &reader->head, reader->times));
	return TAKE(reader->damage);
}
