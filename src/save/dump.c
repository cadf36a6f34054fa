#include "save/dump.h"

#define WRITE_SIZE (256 * KIB)
#define MAX_SERIES_BYTES (8 * MIB)
#define MAX_LOSS_ENTRIES 100000
/*
 * A program that has exited is kept loaded in case it runs again: this long, or within this size.
 */
#define UNMAPPED_GRACE (10 * SECOND)
#define MAX_UNMAPPED_BYTES (32 * MIB)

static struct error *set_up(struct dump *dump, struct session *session,
			    const struct recording *recording, int fd, const char *name,
			    bool is_stream)
{
	*dump = (struct dump){ .session = session };
	TRY_ALLOC(dump->totals = calloc(session_counter_cells(session) + 1, sizeof(*dump->totals)));
	TRY(perfdata_create(fd, name, is_stream, recording, &dump->writer));
	replay_init(&dump->replay, &session->history, recording, dump->writer);
	return NULL;
}

/* The image is mapped once, before any sample, so a worker may look at it. */
static struct error *add_kernel(struct dump *dump)
{
	const struct vma *kernel = space_next(&dump->session->machine.kernel, 0);

	return kernel ? replay_kernel(&dump->replay, kernel->mapping) : NULL;
}

struct error *dump_begin(struct dump *dump, struct session *session,
			 const struct recording *recording, int fd, const char *name,
			 bool is_stream)
{
	TRY(set_up(dump, session, recording, fd, name, is_stream));
	return add_kernel(dump);
}

struct error *dump_begin_diverted(struct dump *dump, struct session *session, int fd,
				  replay_listener *listener, void *context)
{
	TRY(set_up(dump, session, &session->recording, fd, "the archive", true));
	dump->replay.listener = listener;
	dump->replay.context = context;
	return add_kernel(dump);
}

void dump_deinit(struct dump *dump)
{
	replay_deinit(&dump->replay);
	if (dump->writer)
		perfdata_writer_free(dump->writer);
	contents_deinit(&dump->contents);
	name_index_deinit(&dump->names);
	vector_free(&dump->unstored);
	free(dump->totals);
	*dump = (struct dump){};
}

static void merge_reading(struct saved_reading *into, struct time_range interval,
			  const struct counter_value *changes, size_t cells)
{
	into->interval.to = interval.to;
	for (size_t i = 0; i < cells; i++)
		counter_add(&into->changes[i], &changes[i]);
}

static void halve_series(struct dump *dump, size_t cells)
{
	struct saved_reading *readings = dump->contents.readings.items;
	size_t count = dump->contents.readings.count;

	for (size_t i = 0; i < count; i++) {
		if (i % 2 == 0) {
			readings[i / 2] = readings[i];
			continue;
		}
		merge_reading(&readings[i / 2], readings[i].interval, readings[i].changes, cells);
		free(readings[i].changes);
	}
	dump->contents.readings.count = (count + 1) / 2;
	dump->reading_length = time_range_length(readings[0].interval);
}

static struct error *add_reading(struct dump *dump, const struct reading *reading)
{
	__auto_type series = &dump->contents.readings;
	size_t cells = reading->count;

	for (size_t i = 0; i < cells; i++)
		counter_add(&dump->totals[i], &reading->changes[i]);
	if (series->count > 1 &&
	    series->count * (cells + 2) * sizeof(*reading->changes) > MAX_SERIES_BYTES)
		halve_series(dump, cells);
	if (!series->count ||
	    time_range_length(vector_last(series)->interval) >= dump->reading_length) {
		struct saved_reading saved = { .interval = reading->interval };

		TRY(vector_reserve(series, series->count + 1));
		TRY_ALLOC(saved.changes = calloc(cells + 1, sizeof(*saved.changes)));
		series->items[series->count++] = saved;
	}
	merge_reading(vector_last(series), reading->interval, reading->changes, cells);
	return NULL;
}

static struct error *add_losses(struct contents *contents, const struct slice *slice)
{
	struct losses losses = slice_losses(slice, 0);

	if (!losses.overwritten && !losses.skipped && !losses.thinned)
		return NULL;
	if (contents->losses.count < MAX_LOSS_ENTRIES)
		TRY(vector_push(&contents->losses, (struct saved_losses){ .time = slice->start }));
	vector_last(&contents->losses)->overwritten += losses.overwritten;
	vector_last(&contents->losses)->skipped += losses.skipped;
	vector_last(&contents->losses)->thinned += losses.thinned;
	return NULL;
}

static struct error *add_gaps(struct contents *contents, const range_vector *gaps,
			      struct time_range times)
{
	vector_for_each(gap, gaps)
		if (time_range_length(time_range_overlap(*gap, times)))
			TRY(vector_push(&contents->gaps, time_range_overlap(*gap, times)));
	return NULL;
}

struct error *dump_add(struct dump *dump, const struct selection *selection)
{
	struct replay *replay = &dump->replay;
	struct contents *contents = &dump->contents;

	if (!time_range_length(selection->times))
		return NULL;
	if (!contents->span.to) {
		contents->span.from = selection->times.from;
		TRY(perfdata_write_counters(dump->writer, contents->span.from, NULL));
	} else if (selection->times.from > contents->span.to) {
		TRY(vector_push(&contents->gaps,
				(struct time_range){ contents->span.to, selection->times.from }));
	}
	contents->span.to = selection->times.to;
	TRY(add_gaps(contents, &selection->holes, selection->times));
	TRY(add_gaps(contents, &replay->history->gaps, selection->times));
	TRY(replay_begin(replay, selection));
	for (size_t step = 0; step < selection_steps(selection); step++) {
		TRY(replay_step(replay, selection, step));
		if (replay->records.size >= WRITE_SIZE)
			TRY(perfdata_write(dump->writer, &replay->records));
	}
	vector_for_each(slice, &selection->slices) {
		TRY(add_losses(contents, *slice));
		if ((*slice)->reading)
			TRY(add_reading(dump, (*slice)->reading));
	}
	return replay->records.size ? perfdata_write(dump->writer, &replay->records) : NULL;
}

static struct error *add_names(struct dump *dump, const struct binary_hits *hits)
{
	bool is_new;

	TRY(names_add(&dump->contents, &dump->names, hits, &is_new));
	return is_new ? vector_push(&dump->unstored, hits->binary) : NULL;
}

void dump_store_binaries(struct dump *dump)
{
	if (dump->unstored.count)
		binaries_store(dump->session->binaries, dump->unstored.items, dump->unstored.count);
	dump->unstored.count = 0;
}

static struct error *retire(struct dump *dump, struct binary_hits **hits, bool store_binaries)
{
	bool ready;

	TRY(names_are_ready(*hits, &ready));
	if (!ready)
		return NULL;
	TRY(add_names(dump, *hits));
	if (store_binaries)
		dump_store_binaries(dump);
	dump->unstored.count = 0;
	hit_list_release(&dump->replay.hits, TAKE(*hits));
	return NULL;
}

struct error *dump_retire_binaries(struct dump *dump, bool store_binaries)
{
	const struct binaries *binaries = dump->session->binaries;
	__auto_type list = &dump->replay.hits.binaries;
	bool is_crowded =
		binaries_bytes(binaries) > MAX_UNMAPPED_BYTES &&
		binaries_bytes(binaries) > binaries_mapped_bytes(binaries) + MAX_UNMAPPED_BYTES;
	struct error *error = NULL;
	size_t kept = 0;

	vector_for_each(hits, list) {
		/* A JIT runtime may write its map only as it exits. */
		bool is_due = (*hits)->last_time + UNMAPPED_GRACE < dump->replay.time ||
			      (is_crowded && !(*hits)->binary->traits.names_vary);

		if (!error && is_due && !binary_is_mapped((*hits)->binary))
			error = retire(dump, hits, store_binaries);
		if (*hits)
			list->items[kept++] = *hits;
	}
	list->count = kept;
	return error;
}

struct error *dump_name(struct dump *dump, bool *ready)
{
	__auto_type list = &dump->replay.hits.binaries;

	TRY(binaries_refresh(dump->session->binaries, clock_now(), true));
	*ready = true;
	vector_for_each(hits, list) {
		bool has_names;

		TRY(names_are_ready(*hits, &has_names));
		*ready &= has_names;
	}
	if (!*ready)
		return NULL;
	vector_for_each(hits, list)
		TRY(add_names(dump, *hits));
	return names_add_build_ids(&dump->contents);
}

struct error *dump_finish(struct dump *dump, uint64_t end)
{
	struct contents *contents = &dump->contents;

	contents->sample_times = dump->replay.sample_times;
	contents->span.to = MIN(contents->span.to, end);
	TRY(perfdata_write_counters(dump->writer, MAX(contents->span.to, dump->replay.time),
				    dump->totals));
	return perfdata_finish(dump->writer, contents);
}
