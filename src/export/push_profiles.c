#include "export/push_profiles.h"

#include <ctype.h>
#include <stdio.h>

#include "base/table.h"
#include "export/pprof_writer.h"

/* These are Pyroscope's default limits. A profile must also fit its burst, which is 2 MB. */
#define MAX_PROFILE_SAMPLES 16000
#define MAX_STACK_DEPTH 1000
#define FULL_PROFILE_BYTES MIB
#define MAX_TYPE_NAME 200

/* What the totals of one comm and one context become. */
struct series {
	/* Their texts are the extract's, so equal ones have one address. */
	struct series_labels labels;
	uint64_t period;
	struct series_labels admitted;
};

/* Threads that the store cannot tell apart share one. */
struct pushed_sample {
	struct pushed_key {
		struct series_labels labels;
		uint64_t stack;
	} key;
	uint64_t samples, period;
};

struct pushed_event {
	const struct push_request *request;
	struct table series, samples;
};

static void pushed_event_deinit(struct pushed_event *pushed)
{
	table_deinit(&pushed->series);
	table_deinit(&pushed->samples);
}

static struct error *series_of(struct pushed_event *pushed, const struct extract_total *total,
			       struct series **series)
{
	const struct extract *extract = pushed->request->extract;
	const struct extract_context *context = &extract->contexts.items[total->key.context];
	struct series_labels labels = { context->container->text, context->user->text,
					extract->comms.items[total->key.comm].name->text,
					context->wait->text };
	uint32_t number;

	TRY(table_intern(&pushed->series, &labels, &number));
	*series = table_at(&pushed->series, number);
	return NULL;
}

static int heaviest_first(const void *a, const void *b)
{
	return COMPARE((*(struct series *const *)b)->period, (*(struct series *const *)a)->period);
}

/* The places that are free go to the series that matter most. */
static struct error *admit_series(struct pushed_event *pushed, struct series_table *table)
{
	const struct push_request *request = pushed->request;
	AUTO_VECTOR VECTOR(struct series *) order = {};
	const char *event = request->extract->events.items[request->event].name->text;
	struct series *series;

	vector_for_each(total, &request->extract->totals) {
		if (total->key.event != request->event)
			continue;
		TRY(series_of(pushed, total, &series));
		series->period += total->period;
	}
	for (uint32_t i = 0; i < pushed->series.count; i++)
		TRY(vector_push(&order, table_at(&pushed->series, i)));
	vector_sort(&order, heaviest_first);
	vector_for_each(next, &order) {
		(*next)->admitted = (*next)->labels;
		TRY(series_table_admit(table, event, &(*next)->admitted));
	}
	return NULL;
}

static struct error *merge_totals(struct pushed_event *pushed)
{
	const struct push_request *request = pushed->request;
	struct series *series;
	uint32_t number;

	vector_for_each(total, &request->extract->totals) {
		if (total->key.event != request->event)
			continue;
		TRY(series_of(pushed, total, &series));
		TRY(table_intern(&pushed->samples,
				 &(struct pushed_key){ series->admitted, total->key.stack },
				 &number));

		struct pushed_sample *sample = table_at(&pushed->samples, number);

		sample->samples += total->samples;
		sample->period += total->period;
	}
	return NULL;
}

/*
 * The store refuses a hyphen in a type, and cannot list or query one with a colon. It files any
 * type that has "cpu" in it, in lower case, as CPU time.
 */
static void name_type(const struct extract_event *event, char name[MAX_TYPE_NAME])
{
	const char *own = event->unit == UNIT_WAIT_NANOSECONDS ? "wait" : event->name->text;

	snprintf(name, MAX_TYPE_NAME, "%s%s", isdigit((unsigned char)*own) ? "event_" : "", own);
	for (char *at = name; *at; at++)
		if (!isascii(*at) || !isalnum((unsigned char)*at))
			*at = '_';
	for (char *at = name; (at = strstr(at, "cpu"));)
		memcpy(at, (char[]){ 'C', 'P', 'U' }, strlen("cpu"));
}

static bool is_cpu_profile(const struct push_request *request)
{
	return request->time_per_period > 0;
}

static uint64_t value_of(const struct push_request *request, uint64_t period)
{
	return is_cpu_profile(request) ? (uint64_t)((double)period * request->time_per_period + 0.5)
				       : period;
}

/* Grafana's views ask for process_cpu:cpu:nanoseconds:cpu:nanoseconds. */
static void put_types(struct pprof_writer *writer, const struct push_request *request,
		      uint64_t mean_period)
{
	const struct extract_event *event = &request->extract->events.items[request->event];
	const char *unit = is_cpu_profile(request) ? "nanoseconds" : unit_name(event->unit);
	char name[MAX_TYPE_NAME] = "cpu";

	if (is_cpu_profile(request))
		pprof_put_type(writer, "samples", "count");
	else
		name_type(event, name);
	pprof_put_type(writer, name, unit);
	pprof_put_period(writer, name, unit, value_of(request, mean_period));
}

static struct error *put_sample(struct pprof_writer *writer, const struct push_request *request,
				const struct pushed_sample *sample)
{
	uint64_t values[] = { sample->samples, value_of(request, sample->period) };
	size_t first = is_cpu_profile(request) ? 0 : 1;

	pprof_add_label(writer, "container", sample->key.labels.container);
	pprof_add_label(writer, "user", sample->key.labels.user);
	pprof_add_label(writer, "comm", sample->key.labels.comm);
	pprof_add_label(writer, "wait", sample->key.labels.wait);
	return pprof_put_sample(writer, sample->key.stack, values + first,
				ARRAY_SIZE(values) - first);
}

/* Takes samples from @next on until the profile is full, and moves @next past them. */
static struct error *write_part(const struct pushed_event *pushed, struct time_range times,
				uint32_t *next, struct buffer *bytes)
{
	struct destination destination = destination_of_buffer(bytes);
	AUTO(pprof_writer_deinit) struct pprof_writer writer;
	uint32_t end = MIN(*next + MAX_PROFILE_SAMPLES, pushed->samples.count);
	uint64_t samples = 0, period = 0;

	TRY(pprof_writer_init(&writer, pushed->request->extract, &destination));
	writer.max_depth = MAX_STACK_DEPTH;
	for (; *next < end && pprof_size(&writer) < FULL_PROFILE_BYTES; ++*next) {
		const struct pushed_sample *sample = table_at(&pushed->samples, *next);

		TRY(put_sample(&writer, pushed->request, sample));
		samples += sample->samples;
		period += sample->period;
	}
	put_types(&writer, pushed->request, period / MAX(samples, 1));
	return pprof_finish(&writer, times.from, time_range_length(times));
}

struct error *push_event(const struct push_request *request, struct series_table *table,
			 struct pyroscope *server, text_vector *notes)
{
	AUTO(pushed_event_deinit)
	struct pushed_event pushed = { request, TABLE_OF(struct series, struct series_labels),
				       TABLE_OF(struct pushed_sample, struct pushed_key) };
	struct time_range times = request->times;

	TRY(admit_series(&pushed, table));
	TRY(merge_totals(&pushed));
	/* The store takes two profiles of one series and one time for copies of each other. */
	for (uint32_t next = 0; next < pushed.samples.count; times.from += MILLISECOND) {
		AUTO_BUFFER struct buffer bytes = {};

		TRY(write_part(&pushed, times, &next, &bytes));
		TRY(pyroscope_add(server, &bytes, times, notes));
	}
	return NULL;
}
