#include "export/pusher.h"

#include "export/export.h"

/* Pyroscope's limits by default: samples in a profile, and its size, which these frames stay below.
 */
#define MAX_PROFILE_SAMPLES 16000
#define MAX_PROFILE_BYTES (2 * MIB)
#define STEP (8 * MILLISECOND)
#define NAME_PATIENCE (5 * SECOND)

void pusher_deinit(struct pusher *pusher)
{
	extractor_free(TAKE(pusher->extractor));
	extract_deinit(&pusher->extract);
	store_free(TAKE(pusher->store));
}

static struct error *begin_profile(struct pusher *pusher, bool is_last)
{
	static const struct filter everything;
	uint64_t end = history_range(&pusher->session->history).to, from = pusher->range.to;
	uint64_t to = from + (pusher->length ?: pusher->interval);
	struct extract_request request = { { &pusher->session, 1, .range = { from, MIN(to, end) },
					     .filter = &everything },
					   .every_event = true };

	if (from >= end || (to > end && !is_last))
		return NULL;
	pusher->range = request.query.range;
	pusher->began_at = clock_now();
	return extractor_new(&request, &pusher->extract, &pusher->extractor);
}

/* Before compression, and on the high side. */
static size_t size_of(const struct extract *extract)
{
	size_t size = extract->strings.bytes + 32 * extract->locations.count;

	vector_for_each(total, &extract->totals) {
		size += 64;
		for (uint32_t stack = total->key.stack; stack != EMPTY_STACK;
		     stack = extract->stacks.items[stack].caller)
			size += 3;
	}
	return size;
}

/* One that is too large for the store is made again in halves. */
static struct error *end_profile(struct pusher *pusher, text_vector *notes)
{
	AUTO_BUFFER struct buffer bytes = {};
	const struct extract *extract = &pusher->extract;
	uint64_t length = time_range_length(pusher->range);

	if (length > SLICE_LENGTH &&
	    (extract->totals.count > MAX_PROFILE_SAMPLES || size_of(extract) > MAX_PROFILE_BYTES)) {
		pusher->length = ROUND_UP(length / 2, SLICE_LENGTH);
		pusher->range.to = pusher->range.from;
		return NULL;
	}
	if (extract->totals.count < MAX_PROFILE_SAMPLES / 4 &&
	    size_of(extract) < MAX_PROFILE_BYTES / 4)
		pusher->length = MIN(2 * pusher->length, pusher->interval);
	if (!extract->totals.count)
		return NULL;
	TRY(export_write(
		&(struct export_job){ extract, EXPORT_PPROF, .sink = sink_of_buffer(&bytes) }));
	return store_add(
		pusher->store, &bytes,
		(struct time_range){ extract->wall_time, extract->wall_time + extract->duration },
		notes);
}

static struct error *step(struct pusher *pusher, bool is_last, text_vector *notes)
{
	bool is_done;

	if (!pusher->extractor)
		TRY(begin_profile(pusher, is_last));
	if (!pusher->extractor)
		return NULL;
	if (extractor_is_waiting(pusher->extractor) &&
	    clock_now() > pusher->began_at + NAME_PATIENCE)
		extractor_stop_waiting(pusher->extractor);
	TRY(extractor_step(pusher->extractor, clock_now() + STEP, &is_done));
	if (!is_done)
		return NULL;
	extractor_free(TAKE(pusher->extractor));

	struct error *error = end_profile(pusher, notes);

	extract_deinit(&pusher->extract);
	return error;
}

struct error *pusher_advance(struct pusher *pusher, text_vector *notes)
{
	return step(pusher, false, notes) ?: store_advance(pusher->store, notes);
}

uint64_t pusher_deadline(const struct pusher *pusher)
{
	return pusher->extractor && !extractor_is_waiting(pusher->extractor)
		       ? 0
		       : store_deadline(pusher->store);
}

/* The last profile's slices stay, so that the names of what still runs need not be loaded again. */
uint64_t pusher_done_until(const struct pusher *pusher)
{
	return pusher->session->history.origin + pusher->range.from;
}

struct error *pusher_finish(struct pusher *pusher, text_vector *notes)
{
	while (pusher->extractor ||
	       pusher->range.to < history_range(&pusher->session->history).to) {
		TRY(step(pusher, true, notes));
		if (pusher->extractor && extractor_is_waiting(pusher->extractor) &&
		    !workers_wait(pusher->session->workspace->workers, true))
			extractor_stop_waiting(pusher->extractor);
	}
	return store_finish(pusher->store, notes);
}
