#include "query/timeline.h"

#include <math.h>

#define MAX_SPIKE_BUCKETS 100000
/* A dip shorter than this many buckets does not end a spike. */
#define SPIKE_GAP 3

void timeline_deinit(struct timeline *timeline)
{
	vector_free(&timeline->points);
	*timeline = (struct timeline){};
}

static ALWAYS_INLINE struct error *add_sample(void *context, const struct scanned *scanned)
{
	struct timeline *fresh = context;
	uint64_t start = scanned->time - scanned->sample->offset;

	if (scanned->is_hidden || scanned->is_idling)
		return NULL;
	if (!fresh->points.count || vector_last(&fresh->points)->start != start)
		TRY(vector_push(&fresh->points, (struct timeline_point){ start, 0 }));
	vector_last(&fresh->points)->period_so_far += scanned->period;
	return NULL;
}

static int compare_points(const void *a, const void *b)
{
	return COMPARE(((const struct timeline_point *)a)->start,
		       ((const struct timeline_point *)b)->start);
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

struct error *timeline_update(struct timeline *timeline, const struct query *query)
{
	AUTO(timeline_deinit) struct timeline fresh = {};
	AUTO(filter_deinit) struct filter filter = {};
	AUTO(scan_deinit) struct scan scan = {};
	struct query rest = *query;
	uint64_t sum = period_before(timeline, UINT64_MAX);

	/* A thread is idle only with respect to a window. */
	TRY(filter_copy(&filter, query->filter));
	filter.hides_idle = false;
	rest.filter = &filter;
	rest.range = (struct time_range){ timeline->range.to, UINT64_MAX };
	rest.keys = query->text ? query->keys : 0;
	rest.inlines &= query->text || query->filter->symbols.count;
	TRY(scan_init(&scan, &rest));
	scan.skips_frames = !query->text && !filter_looks_at_frames(query->filter);
	TRY(scan_samples(&scan, add_sample, &fresh));
	if (query->session_count > 1)
		vector_sort(&fresh.points, compare_points);
	vector_for_each(point, &fresh.points)
		TRY(vector_push(
			&timeline->points,
			(struct timeline_point){ point->start, sum += point->period_so_far }));

	timeline->is_of_waits = event_has_waits(query->event.event);
	timeline->range = sessions_range(query->sessions, query->session_count);
	if (query->sessions[0]->history.is_continuous)
		drop_evicted(timeline, &query->sessions[0]->history);
	return NULL;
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
