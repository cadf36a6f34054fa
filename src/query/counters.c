#include "query/counters.h"

/* On a large machine, not every slice has a reading. */
#define NEAREST_READING (2 * SECOND)

/* Adds up cells @first to @first + @count of the range's readings, and returns their duration. */
static uint64_t sum_readings(const struct history *history, struct time_range range, size_t first,
			     size_t count, struct counter_value *sums, size_t stride)
{
	slice_vector slices = history_slices_in(history, range);
	uint64_t duration = 0;

	vector_for_each(slice, &slices) {
		const struct reading *reading = (*slice)->reading;

		if (!reading)
			continue;
		duration += time_range_length(reading->interval);
		for (size_t i = 0; i < count; i++)
			counter_add(&sums[i * stride], &reading->changes[first + i]);
	}
	return duration;
}

struct error *counter_totals_init(struct counter_totals *totals, const struct session *session,
				  struct time_range range)
{
	size_t cells = session_counter_cells(session);

	*totals = (struct counter_totals){ .recording = &session->recording };
	TRY_ALLOC(totals->cells = calloc(cells + 1, sizeof(*totals->cells)));
	totals->coverage = history_coverage(&session->history, range);
	totals->duration = sum_readings(&session->history, range, 0, cells, totals->cells, 1);
	return NULL;
}

void counter_totals_deinit(struct counter_totals *totals)
{
	free(TAKE(totals->cells));
}

static struct counter_figure scale(const struct counter *counter, struct counter_value value)
{
	bool can_multiplex = counter->role != COUNTER_BUSY && counter->type != PERF_TYPE_SOFTWARE &&
			     counter->type != PERF_TYPE_TRACEPOINT;
	struct counter_figure figure = { (double)value.value, 1, true };

	if (can_multiplex && value.running < value.enabled) {
		figure.counted = (double)value.running / (double)value.enabled;
		figure.is_known = value.running;
		figure.value = value.running ? figure.value / figure.counted : 0;
	}
	return figure;
}

/* How long the tasks ran on @cpu. A software counter is never multiplexed, so it knows. */
static bool time_on_cpu(const struct counter_totals *totals, uint32_t cpu, uint64_t *time)
{
	for (size_t i = 0; i < totals->recording->counters.count; i++) {
		if (totals->recording->counters.items[i].type == PERF_TYPE_SOFTWARE &&
		    counter_cell(totals, i, cpu)->enabled) {
			*time = counter_cell(totals, i, cpu)->running;
			return true;
		}
	}
	return false;
}

/*
 * A task's counter is enabled wherever the task runs, and counts on one CPU. So only the sum over
 * the CPUs can show multiplexing, and the time on those that are not watched must be left out.
 */
static struct counter_figure task_figure(const struct counter_totals *totals, size_t counter,
					 uint32_t wanted)
{
	struct counter_value sum = {};
	uint64_t watched = 0, time;
	bool knows_watched = true;

	for (uint32_t cpu = 0; cpu < totals->recording->cpus_available; cpu++) {
		const struct counter_value *cell = counter_cell(totals, counter, cpu);

		sum.value += wanted == ALL_CPUS || wanted == cpu ? cell->value : 0;
		sum.running += cell->running;
		sum.enabled = MAX(sum.enabled, cell->enabled);
		if (cell->enabled && time_on_cpu(totals, cpu, &time))
			watched += time;
		else if (cell->enabled)
			knows_watched = false;
	}
	if (knows_watched)
		sum.enabled = MIN(sum.enabled, watched);
	return scale(&totals->recording->counters.items[counter], sum);
}

struct counter_figure counter_figure(const struct counter_totals *totals, size_t counter,
				     uint32_t wanted)
{
	struct counter_figure sum = { 0, 1, true };

	if (totals->recording->counts_tasks)
		return task_figure(totals, counter, wanted);
	for (uint32_t cpu = 0; cpu < totals->recording->cpus_available; cpu++) {
		if (wanted != ALL_CPUS && wanted != cpu)
			continue;

		struct counter_figure figure = scale(&totals->recording->counters.items[counter],
						     *counter_cell(totals, counter, cpu));

		sum.value += figure.value;
		sum.counted = MIN(sum.counted, figure.counted);
		sum.is_known &= figure.is_known;
	}
	return sum;
}

static double hardware_value(const struct counter_totals *totals, uint64_t config, uint32_t cpu)
{
	for (size_t i = 0; i < totals->recording->counters.count; i++) {
		const struct counter *counter = &totals->recording->counters.items[i];

		if (counter->role != COUNTER_BUSY && counter->type == PERF_TYPE_HARDWARE &&
		    (uint32_t)counter->config == config) {
			struct counter_figure figure = counter_figure(totals, i, cpu);

			return figure.is_known ? figure.value : 0;
		}
	}
	return 0;
}

double counter_ipc(const struct counter_totals *totals, uint32_t cpu)
{
	double cycles = hardware_value(totals, PERF_COUNT_HW_CPU_CYCLES, cpu);

	return cycles > 0 ? hardware_value(totals, PERF_COUNT_HW_INSTRUCTIONS, cpu) / cycles : 0;
}

bool counter_saw_cpu(const struct counter_totals *totals, uint32_t cpu)
{
	for (size_t i = 0; i < totals->recording->counters.count; i++)
		if (counter_cell(totals, i, cpu)->enabled || counter_cell(totals, i, cpu)->value)
			return true;
	return false;
}

struct counter_text counter_text(const struct counter_totals *totals, size_t index, uint32_t cpu)
{
	const struct counter *counter = &totals->recording->counters.items[index];
	struct counter_figure figure = counter_figure(totals, index, cpu);
	double seconds = to_seconds(totals->duration);
	struct counter_text text = { .total = { "-" }, .rate = { "-" } };

	if (!figure.is_known) {
		text.remark = format_label("not counted");
		return text;
	}
	if (counter->role == COUNTER_BUSY || is_clock(counter->type, counter->config)) {
		text.total = format_label("%.3f s", figure.value / SECOND);
		if (totals->duration)
			text.rate = format_label("%.2f CPUs", figure.value / SECOND / seconds);
	} else {
		text.total =
			format_count(figure.value < 1e19 ? (uint64_t)figure.value : UINT64_MAX);
		if (totals->duration)
			text.rate =
				format_label("%s/s", format_rounded(figure.value / seconds).text);
	}
	if (figure.counted < 0.9995)
		text.remark = format_label("scaled: multiplexed, ran %.0f%%", 100 * figure.counted);
	else if (totals->duration && totals->duration + NEAREST_READING / 2 < totals->coverage)
		text.remark =
			format_label("counted for %s only", format_duration(totals->duration).text);
	return text;
}

bool counter_is_repeat(const struct recording *recording, size_t counter)
{
	for (size_t i = 0; i < counter; i++)
		if (!strcmp(recording->counters.items[i].name,
			    recording->counters.items[counter].name))
			return true;
	return false;
}

/* A clock on a whole CPU counts idle time too, so there only /proc/stat will do. */
static size_t find_busy_counter(const struct recording *recording)
{
	size_t found = SIZE_MAX;

	for (size_t i = 0; i < recording->counters.count; i++) {
		const struct counter *counter = &recording->counters.items[i];

		if (counter->role == COUNTER_BUSY)
			return i;
		if (found == SIZE_MAX && is_clock(counter->type, counter->config) &&
		    (recording->counts_tasks || counter->role == COUNTER_DEFAULT))
			found = i;
	}
	return found;
}

bool counted_busy_cpus(const struct session *session, struct time_range range, double *cpus)
{
	size_t counter = find_busy_counter(&session->recording),
	       width = session->recording.cpus_available;
	struct time_range wider = { saturating_sub(range.from, NEAREST_READING), range.to };
	struct counter_value sum = {};

	if (counter == SIZE_MAX)
		return false;

	uint64_t duration =
		sum_readings(&session->history, range, counter * width, width, &sum, 0)
			?: sum_readings(&session->history, wider, counter * width, width, &sum, 0);

	*cpus = duration ? (double)sum.value / (double)duration : 0;
	/* Counters that were stopped early say nothing about the rest of the range. */
	return duration && duration >= history_coverage(&session->history, range) / 2;
}
