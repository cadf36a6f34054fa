#include "save/dump.h"

#define MAX_SERIES_BYTES (8 * MIB)
#define MAX_LOSS_ENTRIES 100000
/*
 * A program that has exited is kept loaded in case it runs again: this long, or within this size.
 */
#define UNMAPPED_GRACE (10 * SECOND)
#define MAX_UNMAPPED_BYTES (32 * MIB)

struct error *dump_init(struct dump *dump, struct session *session,
			const struct recording *recording, replay_listener *listener, void *context)
{
	/* The image is mapped once, before any sample, so a worker may look at it. */
	const struct vma *kernel = space_next(&session->machine.kernel, 0);

	*dump = (struct dump){ .session = session };
	replay_init(&dump->replay, &session->history, recording, listener, context);
	TRY_ALLOC(dump->totals = calloc(session_counter_cells(session) + 1, sizeof(*dump->totals)));
	if (kernel)
		replay_kernel(&dump->replay, kernel->mapping);
	return NULL;
}

void dump_deinit(struct dump *dump)
{
	replay_deinit(&dump->replay);
	contents_deinit(&dump->contents);
	name_index_deinit(&dump->names);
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

struct error *dump_begin_selection(struct dump *dump, const struct selection *selection)
{
	return replay_begin(&dump->replay, selection);
}

struct error *dump_add_slice(struct dump *dump, const struct selection *selection, size_t index)
{
	const struct slice *slice = selection->slices.items[index];

	TRY(replay_step(&dump->replay, selection, index));
	TRY(add_losses(&dump->contents, slice));
	return slice->reading ? add_reading(dump, slice->reading) : NULL;
}

struct error *dump_end_selection(struct dump *dump, const struct selection *selection)
{
	struct contents *contents = &dump->contents;
	struct time_range times = selection->times;

	if (!contents->span.to)
		contents->span.from = times.from;
	else if (times.from > contents->span.to)
		TRY(vector_push(&contents->gaps, (struct time_range){ .from = contents->span.to,
								      .to = times.from }));
	contents->span.to = times.to;
	if (!contents->waits_since)
		contents->waits_since = selection->waits_since;
	vector_for_each(pause, &selection->pauses)
		TRY(vector_push(&contents->pauses, *pause));
	TRY(add_gaps(contents, &selection->holes, times));
	TRY(add_gaps(contents, &selection->history->gaps, times));
	return replay_step(&dump->replay, selection, selection->slices.count);
}

static struct error *add_names(struct dump *dump, struct binary_hits *hits)
{
	bool is_new;

	TRY(names_add(&dump->contents, &dump->names, hits, &is_new));
	hits->is_unstored |= is_new && dump->stores_binaries;
	return NULL;
}

void dump_store_binaries(struct dump *dump)
{
	AUTO_VECTOR VECTOR(struct binary *) binaries = {};

	/* The cache only saves time, so a lack of memory merely leaves some binaries out of it. */
	vector_for_each(hits, &dump->replay.hits.binaries)
		if ((*hits)->is_unstored)
			error_free(vector_push(&binaries, (*hits)->binary));
	if (binaries.count)
		binaries_store(dump->session->binaries, binaries.items, binaries.count);
}

/* Sets *@hits to NULL, unless some of its names are still loading. */
static struct error *retire(struct dump *dump, struct binary_hits **hits)
{
	TRY(add_names(dump, *hits));
	if ((*hits)->hits.count)
		return NULL;
	if ((*hits)->is_unstored)
		binaries_store(dump->session->binaries, &(*hits)->binary, 1);
	hit_list_release(&dump->replay.hits, TAKE(*hits));
	return NULL;
}

struct error *dump_detach(struct dump *dump)
{
	const struct binaries *binaries = dump->session->binaries;
	__auto_type list = &dump->replay.hits.binaries;
	bool is_crowded =
		binaries_bytes(binaries) > MAX_UNMAPPED_BYTES &&
		binaries_bytes(binaries) > binaries_mapped_bytes(binaries) + MAX_UNMAPPED_BYTES;
	struct error *error = NULL;
	size_t kept = 0;

	hit_list_hold(&dump->replay.hits);
	vector_for_each(hits, list) {
		/* A JIT runtime may write its map only as it exits. */
		bool is_due = (*hits)->last_time + UNMAPPED_GRACE < dump->replay.time ||
			      (is_crowded && !(*hits)->binary->traits.names_vary);

		if (!error && is_due && !binary_is_mapped((*hits)->binary))
			error = retire(dump, hits);
		if (*hits)
			list->items[kept++] = *hits;
	}
	list->count = kept;
	return error;
}

struct error *dump_add_names(struct dump *dump, bool *lacks_names)
{
	*lacks_names = false;
	vector_for_each(hits, &dump->replay.hits.binaries) {
		TRY(add_names(dump, *hits));

		/* A load that has stopped answering is not worth waiting for. */
		bool may_come = binaries_loading(dump->session->binaries) ||
				(*hits)->binary->traits.names_vary;

		*lacks_names |= (*hits)->hits.count && may_come;
	}
	return NULL;
}

void dump_clear_contents(struct dump *dump)
{
	struct time_range span = dump->contents.span;

	contents_deinit(&dump->contents);
	map_deinit(&dump->names.positions);
	dump->contents.span = span;
}
