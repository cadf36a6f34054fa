/* Puts the samples, spans and task events of a selection into the order in which they are written.
 */
#include "save/replay_private.h"

#define MAX_THROTTLE_RECORDS 1000
/* A list of releases is written once it has this size, so that it fits a record. */
#define RELEASES_SIZE (32 * KIB)

/* A block that was freed counts in no window, so only a file that follows the history has it. */
static bool is_worth_writing(const struct selection *selection, const struct span *allocation)
{
	return selection_has_span(selection, allocation) &&
	       (selection->flags & SELECT_CONTINUED || allocation->kind == SPAN_PAGES ||
		selection_holds(selection, allocation));
}

/* These spans are written at their beginning, and not where they are stored. */
static struct error *gather_spans(struct replay *replay, const struct selection *selection,
				  const span_vector *spans)
{
	vector_for_each(span, spans) {
		if (span->kind == SPAN_RSS)
			TRY(vector_push(&replay->levels, span));
		else if (span_is_allocation(span) && is_worth_writing(selection, span))
			TRY(vector_push(&replay->allocations, span));
	}
	return NULL;
}

static int by_start(const void *left, const void *right)
{
	return COMPARE((*(const struct span *const *)left)->from,
		       (*(const struct span *const *)right)->from);
}

static int by_process_and_time(const void *left, const void *right, void *replay)
{
	const struct span *a = *(const struct span *const *)left,
			  *b = *(const struct span *const *)right;
	int order = COMPARE(process_of_level(replay, a), process_of_level(replay, b));

	return order ? order : COMPARE(a->from, b->from);
}

struct error *replay_begin(struct replay *replay, const struct selection *selection)
{
	/* Frame ids are used again after an eviction. */
	replay->frames_seen.count = replay->levels.count = 0;
	replay->allocations.count = replay->allocations_written = 0;
	if (!replay->end)
		replay->start = selection->times.from;
	replay->end = selection->times.to;
	vector_for_each(slice, &selection->slices)
		TRY(gather_spans(replay, selection, &(*slice)->spans));
	TRY(gather_spans(replay, selection, &selection->other_spans));
	vector_sort(&replay->allocations, by_start);
	if (replay->levels.count)
		qsort_r(replay->levels.items, replay->levels.count, sizeof(const struct span *),
			by_process_and_time, replay);
	return NULL;
}

static struct error *replay_part(void *replay, const struct entry *entry)
{
	return replay_entry(replay, entry);
}

/* A call is written once and whole, also where a file follows the history. */
static struct error *replay_call(struct replay *replay, const struct selection *selection,
				 const struct span *call, bool has_ended_here)
{
	struct entry entry = { .times = { call->from, MIN(call->to, selection->times.to) },
			       .site = call->site,
			       .cpu = UNKNOWN_CPU,
			       .span = call };
	bool is_due = selection->flags & SELECT_CONTINUED ? has_ended_here
							  : selection_has_span(selection, call);

	entry.period = time_range_length(entry.times);
	return is_due ? replay_entry(replay, &entry) : NULL;
}

/* @is_in_slice tells that the span is stored in a slice of the selection. */
static struct error *replay_span(struct replay *replay, const struct selection *selection,
				 const struct span *span, bool is_in_slice)
{
	if (span->kind == SPAN_WAIT)
		return selection_visit_span(selection, span, replay_part, replay);
	return span->kind == SPAN_CALL ? replay_call(replay, selection, span, is_in_slice) : NULL;
}

static struct error *write_releases(struct replay *replay, uint32_t event)
{
	struct buffer *items = &replay->items.bytes;

	if (!replay->releases.size)
		return NULL;
	items->size = 0;
	items_add(items, ITEM_RELEASES, &replay->releases);
	TRY(buffer_check(items));
	replay_emit(replay, event,
		    &(struct record){
			    .type = PERF_RECORD_SAMPLE,
			    .misc = PERF_RECORD_MISC_USER,
			    .pid = NO_TASK,
			    .tid = NO_TASK,
			    .cpu = NO_CPU,
			    .sample.items = cursor_over(items->data, items->size, false),
		    });
	return NULL;
}

/* Names the allocations among @spans that were freed before @time. */
static struct error *replay_releases(struct replay *replay, const span_vector *spans, uint64_t time)
{
	uint32_t event = 0;

	vector_for_each(span, spans) {
		/* What lapses just as the window ends is still held in it. */
		if (!span_is_allocation(span) || span->is_unfinished || span->to > time ||
		    (span->has_lapsed && span->to >= replay->end))
			continue;
		replay->time = MAX(replay->time, time - 1);
		event = context_at(replay->history, span->site.context)->event;
		buffer_varint(&replay->releases, allocation_id(replay, span));
		buffer_varint(&replay->releases, saturating_sub(replay->time, span->to));
		if (replay->releases.size >= RELEASES_SIZE)
			TRY(write_releases(replay, event));
	}
	return write_releases(replay, event);
}

/* Writes the allocations that were made before @time. */
static struct error *replay_allocations(struct replay *replay, uint64_t time)
{
	for (; replay->allocations_written < replay->allocations.count;
	     replay->allocations_written++) {
		const struct span *span = replay->allocations.items[replay->allocations_written];

		if (span->from >= time)
			break;
		TRY(replay_entry(replay, &(struct entry){ .times = { span->from, span->from },
							  .period = span->value,
							  .site = span->site,
							  .cpu = UNKNOWN_CPU,
							  .span = span }));
	}
	return NULL;
}

/* How far the spans and task events of a slice have been written. */
struct slice_position {
	struct replay *replay;
	const struct selection *selection;
	const struct slice *slice;
	size_t span, task_event;
};

/* A wait goes before a task event of the moment at which it ends, such as its thread's exit. */
static struct error *replay_until(struct slice_position *at, uint64_t time)
{
	const struct slice *slice = at->slice;
	uint64_t slice_end = slice->start + SLICE_LENGTH;

	for (;;) {
		const struct span *span =
			at->span < slice->spans.count ? &slice->spans.items[at->span] : NULL;
		const struct task_event *task_event =
			at->task_event < slice->task_events.count
				? &slice->task_events.items[at->task_event]
				: NULL;

		if (span && span->to <= time && (!task_event || span->to <= task_event->time)) {
			TRY(replay_allocations(at->replay, MIN(span->to, slice_end)));
			TRY(replay_span(at->replay, at->selection, span, true));
			at->span++;
		} else if (task_event && task_event->time <= time) {
			TRY(replay_allocations(at->replay, MIN(task_event->time, slice_end)));
			TRY(replay_task_event(at->replay, task_event));
			at->task_event++;
		} else {
			return replay_allocations(at->replay, MIN(time, slice_end));
		}
	}
}

static struct error *replay_sample(void *context, const struct entry *entry)
{
	struct slice_position *at = context;

	TRY(replay_until(at, entry->times.from));
	return replay_entry(at->replay, entry);
}

static struct error *replay_other_spans(struct replay *replay, const struct selection *selection)
{
	/* A file's history has no slice where there were only allocations that it has kept open. */
	TRY(replay_allocations(replay, selection->times.to));
	vector_for_each(span, &selection->other_spans)
		TRY(replay_span(replay, selection, span, false));
	if (selection->flags & SELECT_CONTINUED)
		return NULL;
	return replay_releases(replay, &selection->other_spans, selection->times.to);
}

struct error *replay_step(struct replay *replay, const struct selection *selection, size_t step)
{
	if (step == selection->slices.count)
		return replay_other_spans(replay, selection);

	const struct slice *slice = selection->slices.items[step];
	struct slice_position at = { .replay = replay, .selection = selection, .slice = slice };

	replay->time = MAX(replay->time, slice->start);
	replay_forget_exited(replay);
	TRY(selection_visit_samples(selection, step, true, replay_sample, &at));
	TRY(replay_until(&at, UINT64_MAX));
	TRY(replay_releases(replay, &slice->spans,
			    MIN(slice->start + SLICE_LENGTH, selection->times.to)));
	vector_for_each(losses, &slice->losses) {
		replay_lost(replay, losses->event, losses->lost);
		for (uint64_t i = 0; i < MIN(losses->throttles, MAX_THROTTLE_RECORDS); i++)
			replay_emit(replay, losses->event,
				    &(struct record){ .type = PERF_RECORD_THROTTLE });
	}
	return NULL;
}
