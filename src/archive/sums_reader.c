#include "archive/sums_reader.h"

#include "session/oom_kills.h"
#include "session/process_items.h"
#include "session/saved_waits.h"

#define ENTRIES_PER_STEP 4096
/* Merging keeps so many sums of frequent stacks apart, for the sake of their times. */
#define MOST_LARGE_SUMS 100000
#define FAR_BEYOND 3
#define LONGEST_SUMS (MAX_SEGMENT_SLICES * SLICE_LENGTH)

void sums_reader_init(struct sums_reader *reader, struct loader *loader, struct sums_limits limits)
{
	uint64_t step = step_of_sums(MAX(limits.merge_length, 1));

	*reader =
		(struct sums_reader){ .loader = loader,
				      .limits = limits,
				      .stacks = { .loader = loader, .max_stacks = limits.stacks },
				      .tasks = { .loader = loader, .max_bytes = limits.task_bytes },
				      .merged = sum_table_for(0, step,
							      limits.samples / MOST_LARGE_SUMS) };
}

void sums_reader_deinit(struct sums_reader *reader)
{
	stack_reader_deinit(&reader->stacks);
	task_reader_deinit(&reader->tasks);
	sum_table_deinit(&reader->merged);
	open_head_deinit(&reader->head);
}

static struct error *get_scope(struct sums_reader *reader)
{
	struct cursor *scope = &reader->columns[SUMS_SCOPE];
	struct segment_head *head = &reader->head.head;
	uint64_t lead = cursor_varint(scope);
	uint64_t length = cursor_varint(scope);

	reader->step = cursor_varint(scope);
	reader->unit = cursor_varint(scope);
	reader->has_old_waits = cursor_varint(scope);
	if (scope->overrun || lead >= head->wall || length > LONGEST_SUMS || !reader->step ||
	    !reader->unit)
		return sums_make_no_sense();
	/* From here on the head converts the times of the trailer. */
	head->wall -= lead;
	head->clock = SUMS_TRAILER_START;
	reader->times = (struct time_range){ head->wall, head->wall + length };
	reader->time = reader->release_time = head->wall;
	reader->loader->has_old_waits |= reader->has_old_waits;
	return NULL;
}

/* Sums beyond the ranges are read only to learn which blocks have been freed. */
static void keep_only_releases(struct sums_reader *reader)
{
	for (enum sums_column column = 0; column < SUMS_COLUMNS; column++)
		if (column != SUMS_RELEASES)
			reader->columns[column] = (struct cursor){};
}

struct error *sums_reader_open(struct sums_reader *reader, const struct sums *sums)
{
	AUTO_VECTOR binary_vector binaries = {};
	struct cursor file = cursor_over(sums->head.data, sums->head.size, false),
		      *columns = reader->columns;
	struct loader *loader = reader->loader;

	for (enum sums_column column = 0; column < SUMS_COLUMNS; column++)
		columns[column] =
			cursor_over(sums->columns[column].data, sums->columns[column].size, false);
	reader->stack = 0;
	open_head_deinit(&reader->head);
	TRY(loader_add_head(loader, &file, &reader->head));
	TRY(get_scope(reader));
	TRY(loader_begin(loader, &reader->head));
	if (loader_wants(loader, reader->times))
		TRY(loader_add_trailer(loader, &reader->head, columns[SUMS_TRAILER], &binaries));
	else
		keep_only_releases(reader);
	TRY(task_reader_begin(&reader->tasks, &columns[SUMS_TASKS], &reader->head));
	TRY(stack_reader_begin(&reader->stacks, columns, &reader->head, &binaries));
	reader->is_open = true;
	return NULL;
}

static struct error *find_slice(struct sums_reader *reader, uint64_t *time, struct slice **result)
{
	struct slice **recent = &reader->recent_slices[hash_mix(0, *time) % RECENT_SLICES];

	if (!*recent || *time - (*recent)->start >= SLICE_LENGTH)
		TRY(history_slice_for(&reader->loader->session->history, *time, recent));
	*result = *recent;
	*time = CLAMP(*time, (*recent)->start, (*recent)->start + SLICE_LENGTH - 1);
	return NULL;
}

static const struct event *event_of(const struct session *session, struct span_site site)
{
	return &session->recording.events.items[context_at(&session->history, site.context)->event];
}

static enum span_kind span_kind_of(const struct event *event)
{
	if (event_has_bytes(event))
		return event->unit == UNIT_HEAP_BYTES ? SPAN_BLOCKS : SPAN_PAGES;
	return event_has_waits(event) ? SPAN_WAIT : SPAN_CALL;
}

/* Any slice will do for a span, and one for each would take much memory. */
static struct error *store_span(struct sums_reader *reader, const struct span *span)
{
	uint64_t step = reader->limits.merge_length ? reader->merged.step : reader->step;
	uint64_t time = MAX(span->from - span->from % step,
			    ranges_part_start(reader->loader->options.ranges, span->from));

	return history_add_span_at(&reader->loader->session->history, span, time);
}

static struct error *store_sum(struct sums_reader *reader, const struct sum *sum)
{
	struct session *session = reader->loader->session;
	uint64_t time = sum->time;
	struct slice *slice;

	session->samples += sum->count;
	reader->entries++;
	if (sum->length)
		return store_span(reader, &(struct span){ .from = time,
							  .to = time + sum->length,
							  .value = sum->period,
							  .count = sum->count,
							  .site = sum->key.site,
							  .cpu = sum->key.cpu,
							  .kind = span_kind_of(
								  event_of(session, sum->key.site)),
							  .is_unfinished = sum->key.is_unfinished,
							  .is_sum = true });
	TRY(find_slice(reader, &time, &slice));
	return history_add_sum(&session->history, slice, time, sum->key.cpu, sum->key.site,
			       sum->period, sum->count);
}

/* Gives the site in the history's ids, without a reference. */
static ALWAYS_INLINE struct error *get_key(struct sums_reader *reader, uint64_t owner,
					   uint64_t stack, struct cursor *details,
					   struct sum_key *key, uint64_t *flags)
{
	if (owner - 1 >= reader->tasks.contexts.count)
		return sums_make_no_sense();
	*flags = cursor_varint(details);
	*key = (struct sum_key){ .site.context = reader->tasks.contexts.items[owner - 1].id,
				 .cpu = UNKNOWN_CPU,
				 .is_unfinished = *flags & DETAIL_IS_UNFINISHED };
	TRY(stack_reader_get(&reader->stacks, stack, &key->site.stack));
	if (*flags & DETAIL_HAS_NATIVE_STACK)
		TRY(stack_reader_get(&reader->stacks, cursor_varint(details),
				     &key->site.native_stack));
	if (*flags & DETAIL_HAS_CPU) {
		uint64_t cpu = cursor_varint(details);

		key->cpu = MIN(cpu, UNKNOWN_CPU);
	}
	return NULL;
}

static ALWAYS_INLINE struct error *get_amounts(struct sums_reader *reader,
					       struct read_context *context, struct sum *sum)
{
	const struct event *event =
		&reader->loader->session->recording.events.items[context->event];
	struct cursor *columns = reader->columns;
	uint64_t offset = cursor_varint(&columns[SUMS_TIMES]);

	sum->count = cursor_varint(&columns[SUMS_COUNTS]);
	if (!sum->count || event_has_bytes(event))
		return sums_make_no_sense();
	if (event_has_spans(event)) {
		sum->length = cursor_varint(&columns[SUMS_TIMES]);
		sum->period = cursor_near(&columns[SUMS_PERIODS], sum->length);
		if (!sum->length || sum->length > LONGEST_SUMS || !sum->period)
			return sums_make_no_sense();
	} else {
		offset *= reader->unit;
		sum->period = cursor_near(&columns[SUMS_PERIODS], sum->count * context->each);
		context->each = sum->count == 1 ? sum->period : sum->period / sum->count;
	}
	sum->time = reader->times.from + offset;
	return offset > time_range_length(reader->times) ? sums_make_no_sense() : NULL;
}

static struct error *add_sum(struct sums_reader *reader)
{
	struct cursor *columns = reader->columns;
	uint64_t owner = cursor_varint(&columns[SUMS_OWNERS]), flags;
	struct sum sum = {};

	reader->stack += cursor_varint(&columns[SUMS_STACKS]);
	TRY(get_key(reader, owner, reader->stack, &columns[SUMS_DETAILS], &sum.key, &flags));

	struct read_context *context = &reader->tasks.contexts.items[owner - 1];

	TRY(get_amounts(reader, context, &sum));
	reader->cut_samples += stack_reader_has_cut(&reader->stacks, reader->stack) ? sum.count : 0;
	reader->stand_in_samples += context->is_stand_in ? sum.count : 0;
	if (!reader->limits.merge_length)
		return store_sum(reader, &sum);
	sum.key.part = ranges_part(reader->loader->options.ranges, sum.time);
	sum.long_waits = context->long_waits;
	return sum_table_add(&reader->merged, &sum);
}

/* A wait that reaches an end of the sums may be a piece of one that others have more of. */
static struct error *add_single_wait(struct sums_reader *reader, const struct span *span,
				     bool is_stand_in)
{
	struct session *session = reader->loader->session;
	struct wait_item wait = { .facts = session_wait_facts(session, span->site),
				  .is_unfinished =
					  span->is_unfinished && span->to >= reader->times.to,
				  .tells_end = !reader->has_old_waits };

	if (is_stand_in || (span->from > reader->times.from && !wait.is_unfinished))
		return store_span(reader, span);
	return add_wait_piece(session,
			      context_at(&session->history, span->site.context)->comm->thread, span,
			      &wait);
}

static struct error *add_oom_kill(struct sums_reader *reader, const struct span *kill,
				  const struct sum_key *key)
{
	struct session *session = reader->loader->session;

	TRY(store_sum(reader, &(struct sum){ .key = *key,
					     .period = kill->value,
					     .time = kill->from,
					     .count = 1 }));
	return session_tell_oom_kill(
		session, context_at(&session->history, key->site.context)->comm, kill->from);
}

static struct error *add_single(struct sums_reader *reader)
{
	struct session *session = reader->loader->session;
	struct cursor *column = &reader->columns[SUMS_SINGLES];
	uint64_t owner = cursor_varint(column), flags;
	struct sum_key key;

	TRY(get_key(reader, owner, cursor_varint(column), column, &key, &flags));
	reader->time = cursor_near(column, reader->time);

	const struct event *event = event_of(session, key.site);
	uint64_t length_or_id = cursor_varint(column);
	struct span span = { .from = MIN(reader->time, LATEST_TIME - 1),
			     .to = saturating_add(reader->time, length_or_id),
			     .value = cursor_varint(column),
			     .site = key.site,
			     .cpu = key.cpu,
			     .kind = span_kind_of(event),
			     .is_unfinished = key.is_unfinished,
			     .is_from_burst = flags & DETAIL_IS_FROM_BURST,
			     .shares_threads = flags & DETAIL_SHARES_THREADS,
			     .is_nested = flags & DETAIL_IS_NESTED };

	if (!event_has_spans(event))
		return add_oom_kill(reader, &span, &key);
	session->samples++;
	if (span_is_allocation(&span) && flags & DETAIL_IS_OPEN)
		return open_saved_allocation(session, &span, length_or_id);
	if (span.kind == SPAN_WAIT)
		return add_single_wait(reader, &span,
				       reader->tasks.contexts.items[owner - 1].is_stand_in);
	return store_span(reader, &span);
}

static struct error *add_release(struct sums_reader *reader)
{
	struct cursor *column = &reader->columns[SUMS_RELEASES];
	struct release release = { .id = cursor_varint(column) };

	release.time = reader->release_time = cursor_near(column, reader->release_time);
	return loader_add_release(reader->loader, release);
}

static struct error *add_level(struct sums_reader *reader)
{
	struct cursor *column = &reader->columns[SUMS_LEVELS];
	uint64_t comm = cursor_varint(column) - 1;
	uint64_t offset = cursor_varint(column);
	uint64_t bytes = cursor_varint(column);

	if (comm >= reader->tasks.comms.count || offset > LONGEST_SUMS)
		return sums_make_no_sense();
	if (reader->tasks.comms.items[comm].is_stand_in)
		return NULL;

	struct thread *thread = reader->tasks.comms.items[comm].comm->thread;

	/* A process whose first size comes later than the start has had none before. */
	thread->process->is_newborn |= offset != 0;
	return session_set_rss(reader->loader->session, thread,
			       reader->times.from + saturating_sub(offset, 1), bytes);
}

static struct error *add_losses(struct sums_reader *reader)
{
	struct session *session = reader->loader->session;
	struct cursor *column = &reader->columns[SUMS_LOSSES];
	const char *name = cursor_string(column);
	struct losses losses = { .event = *name ? recording_find_event(&session->recording, name)
						: 0 };
	uint64_t offset = cursor_varint(column);

	losses.lost = cursor_varint(column);
	losses.overwritten = cursor_varint(column);
	losses.skipped = cursor_varint(column);
	losses.throttles = cursor_varint(column);
	losses.thinned = cursor_varint(column);
	if (losses.event == NO_EVENT || offset > LONGEST_SUMS)
		return sums_make_no_sense();
	return session_add_losses(session, reader->times.from + offset, &losses);
}

static struct error *add_context(struct sums_reader *reader)
{
	return task_reader_add_context(&reader->tasks, &reader->columns[SUMS_CONTEXTS],
				       reader->stacks.maps);
}

static struct error *store_merged(struct sums_reader *reader)
{
	__auto_type sums = &reader->merged.sums;

	for (size_t i = 0; i < ENTRIES_PER_STEP && reader->stored < sums->count; i++)
		TRY(store_sum(reader, &sums->items[reader->stored++]));
	if (reader->stored == sums->count)
		reader->stored = sums->count = 0;
	return NULL;
}

static struct error *end_merging(struct sums_reader *reader)
{
	reader->merged_times = (struct time_range){};
	return sum_table_end(&reader->merged);
}

/* Sums of different threads never merge, so a machine with many has about one for each sample. */
static void bound_entries(struct sums_reader *reader)
{
	uint64_t entries = reader->entries + reader->merged.sites.count + reader->merged.sums.count;

	if (entries > reader->limits.entries)
		reader->tasks.max_bytes = 0;
	reader->stacks.cuts_all |= entries / FAR_BEYOND > reader->limits.entries;
}

static struct error *close_sums(struct sums_reader *reader)
{
	reader->is_open = false;
	bound_entries(reader);
	TRY(task_reader_end(&reader->tasks));
	TRY(loader_end(reader->loader, &reader->head, reader->times));
	if (!loader_wants(reader->loader, reader->times))
		return NULL;
	reader->merged_times = time_range_union(reader->merged_times, reader->times);

	uint64_t length = ranges_overlap(reader->loader->options.ranges, reader->merged_times);

	reader->time_resolution = MAX(reader->time_resolution, length);
	return length >= reader->limits.merge_length ? end_merging(reader) : NULL;
}

struct error *sums_reader_step(struct sums_reader *reader, bool *is_done)
{
	static const struct {
		enum sums_column column;
		struct error *(*add)(struct sums_reader *reader);
	} lists[] = { { SUMS_CONTEXTS, add_context }, { SUMS_OWNERS, add_sum },
		      { SUMS_RELEASES, add_release }, { SUMS_SINGLES, add_single },
		      { SUMS_LEVELS, add_level },     { SUMS_LOSSES, add_losses } };

	*is_done = !reader->is_open && !reader->merged.sums.count;
	if (!reader->is_open)
		return store_merged(reader);
	if (stack_reader_has_more(&reader->stacks))
		return stack_reader_step(&reader->stacks);
	for (size_t i = 0; i < ARRAY_SIZE(lists); i++) {
		const struct cursor *column = &reader->columns[lists[i].column];

		if (!column->left)
			continue;
		for (size_t count = 0; count < ENTRIES_PER_STEP && column->left; count++)
			TRY(lists[i].add(reader));
		return column->overrun ? sums_make_no_sense() : NULL;
	}
	return close_sums(reader);
}

struct error *sums_reader_finish(struct sums_reader *reader, bool *is_done)
{
	reader->is_open = false;
	TRY(end_merging(reader));
	return sums_reader_step(reader, is_done);
}
