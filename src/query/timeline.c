#include "query/timeline.h"

#include <math.h>

#define MAX_SPIKE_BUCKETS 100000
#define MAX_STEPS_OF_SPANS (1u << 20)
/* A dip shorter than this many buckets does not end a spike. */
#define SPIKE_GAP 3

void timeline_deinit(struct timeline *timeline)
{
	vector_free(&timeline->points);
	*timeline = (struct timeline){};
}

void timeline_cover(struct timeline *timeline, struct time_range range)
{
	uint64_t step = ROUND_UP(time_range_length(range) / MAX_STEPS_OF_SPANS + 1, SLICE_LENGTH);

	if (!timeline->points.count && step > SLICE_LENGTH)
		timeline->step = step;
	timeline->range = range;
}

struct counting {
	timeline_changes changes;
	uint64_t step;
};

static struct error *add_once(struct counting *counting, uint64_t time, uint64_t period)
{
	timeline_changes *changes = &counting->changes;

	if (!changes->count || time - vector_last(changes)->start >= counting->step)
		TRY(vector_push(changes,
				(struct timeline_change){ .start = time - time % counting->step }));
	vector_last(changes)->once += period;
	return NULL;
}

static struct error *add_wait(struct counting *counting, const struct scanned *scanned)
{
	uint64_t step = counting->step, length = time_range_length(scanned->entry->times);
	uint64_t from = scanned->time, first_whole = ROUND_UP(from, step),
		 last = (from + length) / step * step;
	double rate = (double)scanned->period / (double)length;

	if (from + length <= first_whole)
		return add_once(counting, from, scanned->period);

	uint64_t head = (uint64_t)(rate * (double)(first_whole - from)),
		 each = (uint64_t)(rate * (double)step);
	uint64_t tail = (uint64_t)(rate * (double)(from + length - last));

	TRY(add_once(counting, from, head));
	TRY(vector_push(&counting->changes,
			(struct timeline_change){ .start = first_whole, .each = each }));
	return vector_push(&counting->changes,
			   (struct timeline_change){ .start = last, .once = tail, .each = -each });
}

static ALWAYS_INLINE struct error *add_sample(void *context, const struct scanned *scanned)
{
	if (scanned->is_hidden || scanned->is_idling)
		return NULL;
	return time_range_length(scanned->entry->times)
		       ? add_wait(context, scanned)
		       : add_once(context, scanned->time, scanned->period);
}

static int by_start(const void *a, const void *b)
{
	return COMPARE(((const struct timeline_change *)a)->start,
		       ((const struct timeline_change *)b)->start);
}

static size_t points_before(const struct timeline *timeline, uint64_t time)
{
	return PARTITION_POINT(i, timeline->points.count, timeline->points.items[i].start < time);
}

static uint64_t period_before(const struct timeline *timeline, uint64_t time)
{
	size_t count = points_before(timeline, time);

	return count ? timeline->points.items[count - 1].period_so_far : 0;
}

struct error *timeline_apply(struct timeline *timeline, timeline_changes *changes)
{
	uint64_t earliest = UINT64_MAX, each = 0;

	vector_for_each(change, changes)
		earliest = MIN(earliest, change->start);

	size_t kept = points_before(timeline, earliest);
	uint64_t sum = period_before(timeline, earliest), before = sum;

	/* The points from there on are made anew. */
	for (size_t i = kept; i < timeline->points.count; i++) {
		struct timeline_point point = timeline->points.items[i];

		TRY(vector_push(changes,
				(struct timeline_change){ .start = point.start,
							  .once = point.period_so_far - before }));
		before = point.period_so_far;
	}
	timeline->points.count = kept;
	vector_sort(changes, by_start);
	for (uint64_t next = 0, start = 0; next < changes->count;
	     start += timeline_step(timeline)) {
		uint64_t once = 0;

		if (!each)
			start = changes->items[next].start;
		for (; next < changes->count && changes->items[next].start <= start; next++) {
			once += changes->items[next].once;
			each += changes->items[next].each;
		}
		sum += once + each;
		if (once + each)
			TRY(vector_push(
				&timeline->points,
				(struct timeline_point){ .start = start, .period_so_far = sum }));
	}
	return NULL;
}

/* Slices are evicted from the middle too, after a pinned window. */
static void drop_evicted(struct timeline *timeline, const struct history *history)
{
	slice_vector slices = history_slices_in(history, ALL_TIME);
	uint64_t before = 0, sum = 0;
	size_t kept = 0, at = 0;

	vector_for_each(point, &timeline->points) {
		uint64_t period = point->period_so_far - before;

		before = point->period_so_far;
		while (at < slices.count &&
		       slices.items[at]->start < history->origin + point->start)
			at++;
		if (at < slices.count && slices.items[at]->start == history->origin + point->start)
			timeline->points.items[kept++] =
				(struct timeline_point){ point->start, sum += period };
	}
	timeline->points.count = kept;
}

static struct error *count_news(struct counting *counting, const struct query *query, uint64_t from)
{
	AUTO(filter_deinit) struct filter filter = {};
	AUTO(scan_deinit) struct scan scan = {};
	struct query rest = *query;

	/* Causes are found only for a window, and their strip is that of the waiters. */
	TRY(filter_copy(&filter, filter_before_blame(query->filter)));
	rest.text = query->filter->blame ? NULL : query->text;
	/* A thread is idle only with respect to a window. */
	filter.hides_idle = false;
	/* That a call is slow is known only after its first samples have been counted. */
	filter.slower_than = 0;
	rest.filter = &filter;
	rest.range = (struct time_range){ from, UINT64_MAX };
	rest.is_continued = query->sessions[0]->history.is_continuous && from;
	rest.keys = rest.text ? query->keys : 0;
	rest.inlines &= rest.text || filter.symbols.count;
	TRY(scan_init(&scan, &rest));
	scan.skips_frames = !rest.text && !filter_looks_at_frames(&filter);
	filter.folds_libraries &= !scan.skips_frames;
	vector_for_each(source, &scan.sources)
		for (size_t step = 0; step < selection_steps(&source->selection); step++)
			TRY(scan_step(&scan, source, step, &source->volume, add_sample, counting));
	return NULL;
}

struct error *timeline_update(struct timeline *timeline, const struct query *query)
{
	struct time_range all = sessions_range(query->sessions, query->session_count);
	uint64_t from = timeline->range.to;

	timeline->is_of_waits =
		event_has_spans(query->event.event) && !event_has_bytes(query->event.event);
	timeline->range = all;
	if (event_has_spans(query->event.event))
		timeline_cover(timeline, all);

	struct counting counting = { .step = timeline_step(timeline) };
	struct error *error = count_news(&counting, query, from);

	if (!error)
		error = timeline_apply(timeline, &counting.changes);
	vector_free(&counting.changes);
	if (query->sessions[0]->history.is_continuous)
		drop_evicted(timeline, &query->sessions[0]->history);
	return error;
}

uint64_t timeline_sum(const struct timeline *timeline, struct time_range range)
{
	return period_before(timeline, range.to) - period_before(timeline, range.from);
}

uint64_t timeline_peak(const struct timeline *timeline)
{
	uint64_t peak = 0, before = 0;

	vector_for_each(point, &timeline->points) {
		if (point != vector_last(&timeline->points) && point[1].start == point->start)
			continue;
		peak = MAX(peak, point->period_so_far - before);
		before = point->period_so_far;
	}
	return peak;
}

static int compare_levels(const void *a, const void *b)
{
	return COMPARE(*(const double *)a, *(const double *)b);
}

/*
 * Above the median by more than the noise, and by enough to matter beside it and beside the peak.
 */
static double spike_threshold(double *levels, size_t count)
{
	qsort(levels, count, sizeof(*levels), compare_levels);

	double median = levels[count / 2], peak = levels[count - 1];

	/* When spikes fill half of the time, the median is one of them. */
	if (median > 0.75 * peak && levels[count / 4] < 0.6 * median)
		return (median + levels[count / 4]) / 2;
	for (size_t i = 0; i < count; i++)
		levels[i] = fabs(levels[i] - median);
	qsort(levels, count, sizeof(*levels), compare_levels);
	return median +
	       MAX(MIN(6 * levels[count / 2], (peak - median) / 2), MAX(0.25 * median, 0.1 * peak));
}

struct error *timeline_find_spikes(const struct timeline *timeline, uint64_t grain,
				   spike_vector *spikes)
{
	uint64_t length = time_range_length(timeline->range);
	uint64_t width =
		ROUND_UP(MAX(length / MAX_SPIKE_BUCKETS + 1, grain), timeline_step(timeline));
	size_t count = length / width + (length % width != 0);
	AUTO_FREE double *levels = calloc(2 * count + 1, sizeof(*levels));

	TRY_ALLOC(levels);
	if (!count)
		return NULL;
	for (size_t i = 0; i < count; i++) {
		uint64_t start = timeline->range.from + i * width;

		levels[i] = levels[count + i] = (double)timeline_sum(
			timeline, (struct time_range){ start, saturating_add(start, width) });
	}

	/* Threads that wait all the time would make any stall look small. */
	double floor = timeline->is_of_waits ? INFINITY : 0;

	for (size_t i = 0; i < count; i++)
		if (i && i + 1 < count && (levels[i - 1] > 0 || floor < INFINITY))
			floor = MIN(floor, levels[i]);
	for (size_t i = 0; i < count; i++)
		levels[i] = levels[count + i] = MAX(levels[i] - floor, 0);

	double threshold = spike_threshold(levels + count, count);

	for (size_t i = 0; i < count; i++) {
		uint64_t start = timeline->range.from + i * width;

		if (levels[i] <= threshold)
			continue;
		if (!spikes->count || start >= vector_last(spikes)->to + SPIKE_GAP * width)
			TRY(vector_push(spikes, (struct time_range){ .from = start }));
		vector_last(spikes)->to = start + width;
	}
	return NULL;
}
