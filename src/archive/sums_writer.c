#include "archive/sums_writer.h"

#include "archive/stack_columns.h"
#include "archive/sum_table.h"
#include "archive/task_columns.h"
#include "history/selection.h"
#include "perfdata/trailer.h"
#include "session/oom_kills.h"
#include "session/saved_waits.h"

/* Splitting the sums of frequent stacks by time adds at most so many. */
#define MOST_LARGE_SUMS 4000

/* A span that no sum may take, or a kill by the OOM killer. */
struct single {
	struct span span;
	uint64_t id; /* of an allocation that is still open */
};

struct loss_sum {
	uint64_t time, event;
	struct losses losses;
};

struct sums_writer {
	struct loader *loader;
	struct history *history;
	struct buffer *columns;
	struct time_range times;
	uint64_t step;
	bool keeps_cpus;
	struct task_writer tasks;
	u32_vector stack_numbers;
	struct sum_table table;
	VECTOR(struct single) singles;
	VECTOR(const struct span *) levels;
};

static void sums_writer_deinit(struct sums_writer *writer)
{
	task_writer_deinit(&writer->tasks);
	vector_free(&writer->stack_numbers);
	sum_table_deinit(&writer->table);
	vector_free(&writer->singles);
	vector_free(&writer->levels);
}

static uint8_t part_of(const struct sums_writer *writer, uint64_t time)
{
	return ranges_part(writer->loader->options.ranges, time);
}

/* The start of the step that has @time, as far as that lies in the same part of the ranges. */
static uint64_t round_to_step(const struct sums_writer *writer, uint64_t time)
{
	time = CLAMP(time, writer->times.from, MAX(writer->times.from, writer->times.to - 1));
	return MAX(time - (time - writer->times.from) % writer->step,
		   ranges_part_start(writer->loader->options.ranges, time));
}

/* Gives the numbers that the file has for @site. */
static struct error *key_of(struct sums_writer *writer, struct span_site site, uint32_t cpu,
			    struct sum_key *key)
{
	*key = (struct sum_key){ .site.stack = writer->stack_numbers.items[site.stack],
				 .site.native_stack =
					 writer->stack_numbers.items[site.native_stack],
				 .cpu = writer->keeps_cpus ? cpu : UNKNOWN_CPU };
	return task_writer_context(&writer->tasks, site.context, &key->site.context);
}

static const struct event *event_of(const struct sums_writer *writer, struct span_site site)
{
	return &writer->loader->session->recording.events
			.items[context_at(writer->history, site.context)->event];
}

static struct error *add_sample(struct sums_writer *writer, const struct entry *entry)
{
	struct sum sum = { .period = entry->period,
			   .time = entry->times.from,
			   .count = entry->count };
	struct span kill = { .from = sum.time,
			     .to = sum.time,
			     .value = sum.period,
			     .site = entry->site,
			     .cpu = entry->cpu };

	if (event_is_of_oom_kills(event_of(writer, entry->site)))
		return vector_push(&writer->singles, (struct single){ .span = kill });
	TRY(key_of(writer, entry->site, entry->cpu, &sum.key));
	sum.key.part = part_of(writer, sum.time);
	return sum_table_add(&writer->table, &sum);
}

/* A window may cut such a span, or it may be a piece of a wait that other sums have more of. */
static bool reaches_an_edge(const struct sums_writer *writer, const struct span *span)
{
	if (span->is_sum)
		return false;
	return span->from <= writer->times.from ||
	       (span->is_unfinished && span->to >= writer->times.to) ||
	       span->to > writer->times.to ||
	       part_of(writer, span->from) != part_of(writer, span->to - 1);
}

/* Pages count in a window if they are there at its end, and blocks only if they are never freed. */
static bool may_count(const struct sums_writer *writer, const struct span *freed)
{
	return freed->kind == SPAN_PAGES &&
	       (freed->from < writer->times.from || freed->to >= writer->times.to ||
		part_of(writer, freed->from) != part_of(writer, freed->to));
}

static struct error *add_span(struct sums_writer *writer, const struct span *span)
{
	struct sum sum = { .time = span->from,
			   .length = span->to - span->from,
			   .count = span->is_sum ? span->count : 1 };

	if (span->kind == SPAN_RSS)
		return vector_push(&writer->levels, span);
	if (span_is_allocation(span) && !may_count(writer, span))
		return NULL;
	if (span_is_allocation(span) || reaches_an_edge(writer, span))
		return vector_push(&writer->singles, (struct single){ .span = *span });
	sum.period =
		span->value && (span->kind == SPAN_WAIT || span->is_sum) ? span->value : sum.length;
	if (span->kind == SPAN_WAIT)
		sum.long_waits =
			long_waits_to_keep(session_wait_facts(writer->loader->session, span->site));
	TRY(key_of(writer, span->site, span->cpu, &sum.key));
	sum.key.part = part_of(writer, sum.time);
	sum.key.is_unfinished = span->is_unfinished;
	return sum_table_add(&writer->table, &sum);
}

static struct error *add_up(struct sums_writer *writer)
{
	struct history *history = writer->history;

	vector_for_each(slice, &history->slices) {
		for (size_t i = 0; i < (*slice)->samples.count; i++) {
			struct entry entry = entry_of_sample(history, *slice, i);

			TRY(add_sample(writer, &entry));
		}
		vector_for_each(span, &(*slice)->spans)
			TRY(add_span(writer, span));
	}
	vector_for_each(open, &history->open_spans[SPAN_RSS])
		TRY(vector_push(&writer->levels, &(*open)->span));
	map_for_each(slot, &writer->loader->session->saved_allocations) {
		const struct open_span *open = map_slot_pointer(slot);

		TRY(vector_push(&writer->singles, (struct single){ open->span, slot->key }));
	}
	return sum_table_end(&writer->table);
}

static void put_details(struct buffer *out, unsigned flags, const struct sum_key *key)
{
	bool has_cpu = key->cpu != UNKNOWN_CPU;

	buffer_varint(out, flags | key->is_unfinished * DETAIL_IS_UNFINISHED |
				   !!key->site.native_stack * DETAIL_HAS_NATIVE_STACK |
				   has_cpu * DETAIL_HAS_CPU);
	if (key->site.native_stack)
		buffer_varint(out, key->site.native_stack);
	if (has_cpu)
		buffer_varint(out, key->cpu);
}

static int by_site_and_time(const void *left, const void *right)
{
	const struct sum *a = left, *b = right;

	return COMPARE(a->key.site.stack, b->key.site.stack) ?: COMPARE(a->key.site.context, b->key.site.context) ?: COMPARE(a->time, b->time);
}

/* The times of samples are written as multiples of @unit. */
static struct error *put_sums(struct sums_writer *writer, uint64_t unit)
{
	AUTO_FREE uint64_t *means = calloc(writer->tasks.contexts.count + 1, sizeof(*means));
	struct buffer *columns = writer->columns;
	uint32_t stack = 0;

	TRY_ALLOC(means);
	vector_sort(&writer->table.sums, by_site_and_time);
	vector_for_each(sum, &writer->table.sums) {
		uint64_t *mean = &means[sum->key.site.context];

		buffer_varint(&columns[SUMS_STACKS], sum->key.site.stack - stack);
		stack = sum->key.site.stack;
		buffer_varint(&columns[SUMS_OWNERS], sum->key.site.context);
		buffer_varint(&columns[SUMS_COUNTS], sum->count);
		put_details(&columns[SUMS_DETAILS], 0, &sum->key);
		if (sum->length) {
			buffer_varint(&columns[SUMS_TIMES], sum->time - writer->times.from);
			buffer_varint(&columns[SUMS_TIMES], sum->length);
			buffer_near(&columns[SUMS_PERIODS], sum->period, sum->length);
			continue;
		}
		buffer_varint(&columns[SUMS_TIMES],
			      (round_to_step(writer, sum->time) - writer->times.from) / unit);
		buffer_near(&columns[SUMS_PERIODS], sum->period, sum->count * *mean);
		*mean = sum->period / sum->count;
	}
	return NULL;
}

static int by_start(const void *left, const void *right)
{
	return COMPARE(((const struct single *)left)->span.from,
		       ((const struct single *)right)->span.from);
}

static struct error *put_singles(struct sums_writer *writer)
{
	struct buffer *out = &writer->columns[SUMS_SINGLES];
	uint64_t time = writer->times.from;
	struct sum_key key;

	vector_sort(&writer->singles, by_start);
	vector_for_each(single, &writer->singles) {
		const struct span *span = &single->span;
		bool is_open = span->to == STILL_OPEN;

		TRY(key_of(writer, span->site, span->cpu, &key));
		key.is_unfinished = span->is_unfinished;
		buffer_varint(out, key.site.context);
		buffer_varint(out, key.site.stack);
		put_details(out,
			    is_open * DETAIL_IS_OPEN | span->is_from_burst * DETAIL_IS_FROM_BURST |
				    span->shares_threads * DETAIL_SHARES_THREADS |
				    span->is_nested * DETAIL_IS_NESTED,
			    &key);
		buffer_near(out, span->from, time);
		buffer_varint(out, is_open ? single->id : span->to - span->from);
		buffer_varint(out, span->value);
		time = span->from;
	}
	time = writer->times.from;
	vector_for_each(release, &writer->loader->releases) {
		buffer_varint(&writer->columns[SUMS_RELEASES], release->id);
		buffer_near(&writer->columns[SUMS_RELEASES], release->time, time);
		time = release->time;
	}
	return NULL;
}

static const struct comm *comm_of_level(const struct history *history, const struct span *level)
{
	return context_at(history, level->site.context)->comm;
}

static int by_process_and_time(const void *left, const void *right, void *history)
{
	const struct span *a = *(const struct span *const *)left,
			  *b = *(const struct span *const *)right;

	return COMPARE(comm_of_level(history, a)->thread->process->serial,
		       comm_of_level(history, b)->thread->process->serial)
		       ?: COMPARE(a->from, b->from);
}

static bool are_of_one_step(const struct sums_writer *writer, const struct span *a,
			    const struct span *b)
{
	return comm_of_level(writer->history, a)->thread->process ==
		       comm_of_level(writer->history, b)->thread->process &&
	       round_to_step(writer, a->from) == round_to_step(writer, b->from);
}

/* A time of 0 says that the process had these bytes when the sums began. */
static void put_level(struct sums_writer *writer, const struct span *level)
{
	struct buffer *out = &writer->columns[SUMS_LEVELS];
	bool was_there = level->from <= writer->history->origin;

	buffer_varint(out, task_writer_comm(&writer->tasks, comm_of_level(writer->history, level)));
	buffer_varint(out, was_there ? 0 : saturating_sub(level->from, writer->times.from) + 1);
	buffer_varint(out, level->value);
}

/* Each step keeps the first, the highest and the last size of each process. */
static void put_levels(struct sums_writer *writer)
{
	const struct span **levels = writer->levels.items;
	size_t count = writer->levels.count;

	if (count)
		qsort_r(levels, count, sizeof(const struct span *), by_process_and_time,
			writer->history);
	for (size_t first = 0, end; first < count; first = end) {
		size_t peak = first;

		for (end = first + 1;
		     end < count && are_of_one_step(writer, levels[first], levels[end]); end++)
			if (levels[end]->value > levels[peak]->value)
				peak = end;
		for (size_t i = first; i < end; i++)
			if (i == first || i == peak || i + 1 == end)
				put_level(writer, levels[i]);
	}
}

static struct error *put_losses(struct sums_writer *writer)
{
	AUTO(table_deinit) struct table sums = TABLE_OF(struct loss_sum, uint64_t[2]);
	struct buffer *out = &writer->columns[SUMS_LOSSES];
	uint32_t number;

	vector_for_each(slice, &writer->history->slices) {
		vector_for_each(losses, &(*slice)->losses) {
			struct loss_sum key = { .time = round_to_step(writer, (*slice)->start),
						.event = losses->event };

			TRY(table_intern(&sums, &key, &number));
			losses_add(&((struct loss_sum *)table_at(&sums, number))->losses, losses);
		}
	}
	for (uint32_t i = 0; i < sums.count; i++) {
		const struct loss_sum *sum = table_at(&sums, i);

		/* Event 0 stands for all that share its rings, so it needs no name. */
		buffer_string(
			out,
			sum->event
				? writer->loader->session->recording.events.items[sum->event].name
				: "");
		buffer_varint(out, sum->time - writer->times.from);
		buffer_varint(out, sum->losses.lost);
		buffer_varint(out, sum->losses.overwritten);
		buffer_varint(out, sum->losses.skipped);
		buffer_varint(out, sum->losses.throttles);
		buffer_varint(out, sum->losses.thinned);
	}
	return NULL;
}

static uint64_t trailer_time(const struct sums_writer *writer, uint64_t time)
{
	return saturating_sub(time, writer->times.from) + SUMS_TRAILER_START;
}

/* The readings of each part of the ranges become one. */
static struct error *add_up_readings(const struct sums_writer *writer, struct contents *contents)
{
	__auto_type sums = &contents->readings;
	uint8_t part = 0;

	vector_for_each(slice, &writer->history->slices) {
		const struct reading *reading = (*slice)->reading;

		if (!reading)
			continue;
		if (!sums->count || part != part_of(writer, (*slice)->start)) {
			part = part_of(writer, (*slice)->start);
			TRY(vector_fill(sums, sums->count + 1));
			vector_last(sums)->interval.from =
				trailer_time(writer, reading->interval.from);
			TRY_ALLOC(vector_last(sums)->changes =
					  calloc(reading->count + 1, sizeof(*reading->changes)));
		}
		vector_last(sums)->interval.to = trailer_time(writer, reading->interval.to);
		for (size_t i = 0; i < reading->count; i++)
			counter_add(&vector_last(sums)->changes[i], &reading->changes[i]);
	}
	return NULL;
}

static int by_start_and_since(const void *left, const void *right)
{
	const struct saved_name *a = left, *b = right;

	return COMPARE(a->start, b->start) ?: COMPARE(a->since, b->since);
}

static struct error *put_trailer(struct sums_writer *writer)
{
	struct contents *contents = &writer->loader->named;

	vector_for_each(binary, &contents->binaries) {
		vector_sort(&binary->names, by_start_and_since);
		vector_for_each(name, &binary->names)
			name->since = name->since ? trailer_time(writer, name->since) : 0;
	}
	TRY(add_up_readings(writer, contents));
	trailer_encode(&writer->columns[SUMS_TRAILER], &writer->loader->session->recording,
		       contents);
	return NULL;
}

struct error *sums_write(struct sums *sums, struct loader *loader, struct segment_head head,
			 struct time_range times, bool keeps_cpus)
{
	struct session *session = loader->session;
	uint64_t step = step_of_sums(MAX(ranges_overlap(loader->options.ranges, times), 1));
	AUTO(sums_writer_deinit)
	struct sums_writer writer = {
		.loader = loader,
		.history = &session->history,
		.columns = sums->columns,
		.times = times,
		.step = step,
		.keeps_cpus = keeps_cpus,
		.tasks = { .session = session, .columns = sums->columns, .start = times.from },
		.table = sum_table_for(times.from, step, session->samples / MOST_LARGE_SUMS)
	};
	/* An edge of the ranges can lie anywhere in a step. */
	uint64_t unit = part_of(&writer, times.from) == part_of(&writer, times.to - 1) ? step : 1;
	uint64_t scope[] = { head.wall - times.from, time_range_length(times), step, unit,
			     loader->has_old_waits };

	TRY(finish_saved_waits(session));
	TRY(history_flush(&session->history));
	for (size_t i = 0; i < ARRAY_SIZE(scope); i++)
		buffer_varint(&sums->columns[SUMS_SCOPE], scope[i]);
	TRY(task_writer_begin(&writer.tasks));
	TRY(stack_columns_write(sums->columns, loader, times.from, &writer.stack_numbers));
	TRY(add_up(&writer));
	TRY(put_sums(&writer, unit));
	TRY(put_singles(&writer));
	put_levels(&writer);
	TRY(put_losses(&writer));
	TRY(put_trailer(&writer));
	sums->entries = writer.table.sums.count + writer.singles.count;
	for (enum sums_column column = 0; column < SUMS_COLUMNS; column++)
		TRY(buffer_check(&sums->columns[column]));
	return NULL;
}
