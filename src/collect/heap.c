#include "collect/heap.h"

#include "collect/allocations.h"
#include "collect/probes/wording.h"
#include "collect/unexplained.h"

#define LEAST_INTERVAL (16 * KIB)
/* Blocks that one stack allocates within this time are taken to live about as long. */
#define COHORT_LENGTH (2 * SECOND)

struct heap {
	struct allocations blocks;
	struct probing *probing;
	struct map unseen_frees; /* By cohort, so many bytes are taken to have been freed. */
	/* Bursts slow a program down, so they can miss most of what it does. This has the rest. */
	struct unexplained unexplained;
};

static const struct collector_ops heap_collector;

static struct heap *heap_of(const struct collector *collector)
{
	return CONTAINER_OF(allocations_of(collector), struct heap, blocks);
}

static uint64_t cohort_of(const struct span *span)
{
	return pair_key(span->site.stack, span->from / COHORT_LENGTH);
}

/*
 * Bursts see only their share of the frees of old blocks. So each that they see stands for others
 * of its cohort, which keeps a cache from looking like a leak.
 */
static struct error *note_unseen_frees(struct heap *heap, const struct span *span, uint64_t time)
{
	const struct guard_status *status = &heap->probing->status;
	const struct burst *burst = guard_burst_at(status, time);

	if (!burst || span->from >= burst->beginnings.from)
		return NULL;

	double watched = (double)(burst->ends_until - burst->beginnings.from);
	double unseen = (double)span->value * MAX((double)burst->cycle / watched - 1, 0);

	return map_set(&heap->unseen_frees, cohort_of(span),
		       map_get(&heap->unseen_frees, cohort_of(span)) + (uint64_t)unseen + 1);
}

/* What a process holds when it exits was never freed. An exec gives it all back. */
static enum fate fate_without_free(const struct history *history, const struct span *span)
{
	const struct process *process =
		context_at(history, span->site.context)->comm->thread->process;

	if (process->executed > span->from)
		return FATE_FREED;
	return process->threads ? FATE_HELD : FATE_UNFREED;
}

static struct error *judge(struct allocations *blocks, const struct span *span, uint64_t time,
			   enum release_cause cause, enum fate *fate)
{
	if (!time) {
		*fate = fate_without_free(&blocks->collector.session->history, span);
		return NULL;
	}
	*fate = FATE_FREED;
	return cause == RELEASED_BY_FREE
		       ? note_unseen_frees(heap_of(&blocks->collector), span, time)
		       : NULL;
}

/* A block of a burst stands for those of the time between the bursts too. */
static void amend(struct allocations *blocks, struct span *span)
{
	const struct guard_status *status = &heap_of(&blocks->collector)->probing->status;
	const struct burst *burst = guard_burst_at(status, span->from);

	span->is_from_burst = burst || status->mode == GUARD_BURSTS;
	if (burst)
		span->value = (uint64_t)((double)span->value * (double)burst->cycle /
					 (double)MAX(time_range_length(burst->beginnings), 1));
}

static struct error *apply_unseen_frees(struct heap *heap, uint64_t now)
{
	struct allocations *blocks = &heap->blocks;
	AUTO(map_deinit) struct map unseen = TAKE_OR(heap->unseen_frees, (struct map){});

	for (size_t i = unseen.count ? blocks->held.count : 0; i--;) {
		const struct span *span = &blocks->held.items[i].open->span;
		uint64_t bytes = map_get(&unseen, cohort_of(span));

		if (!bytes || bytes < span->value / 2)
			continue;
		TRY(map_set(&unseen, cohort_of(span), saturating_sub(bytes, span->value) + 1));
		TRY(allocations_end_one(blocks, i, now, FATE_FREED));
	}
	return NULL;
}

static struct error *on_task(struct collector *collector, const struct record *record)
{
	struct probing *probing = heap_of(collector)->probing;

	return probing ? probing_on_task(probing, record) : NULL;
}

static struct error *on_sample(struct collector *collector, struct live_sample *sample)
{
	struct heap *heap = heap_of(collector);

	if (!heap->probing || !probing_bursts_in(heap->probing, sample->thread->process->pid))
		return NULL;
	return unexplained_note_active(&heap->unexplained, sample->thread);
}

static struct error *end_spans(struct heap *heap, uint64_t now)
{
	TRY(unexplained_finish(&heap->unexplained, &heap->blocks, now));
	return allocations_finish(&heap->blocks.collector, now);
}

static uint64_t deadline(const struct collector *collector)
{
	const struct probing *probing = heap_of(collector)->probing;

	return probing ? probing_deadline(probing) : UINT64_MAX;
}

static struct error *poll_heap(struct collector *collector, struct poll_time time)
{
	struct heap *heap = heap_of(collector);

	if (!heap->probing)
		return NULL;
	TRY(probing_poll(heap->probing, time.now));
	if (heap->probing->state == PROBING_HAS_ENDED)
		return end_spans(heap, time.now);
	TRY(allocations_poll(collector, time));
	TRY(unexplained_poll(&heap->unexplained, &heap->blocks, time.now));
	return apply_unseen_frees(heap, time.now);
}

static struct error *finish(struct collector *collector, uint64_t now)
{
	struct heap *heap = heap_of(collector);

	if (!heap->probing)
		return NULL;
	probing_end(heap->probing, format_sentence("sampling has ended"));
	return end_spans(heap, now);
}

static struct sentence explain(const struct collector *collector)
{
	return describe_probing(heap_of(collector)->probing);
}

static void stop(struct collector *collector)
{
	probing_free(heap_of(collector)->probing);
	map_deinit(&heap_of(collector)->unseen_frees);
	unexplained_deinit(&heap_of(collector)->unexplained);
	allocations_stop(collector);
}

static const struct collector_ops heap_collector = { .feature = "Heap",
						     .size = sizeof(struct heap),
						     .on_enable = allocations_enable,
						     .on_task = on_task,
						     .on_sample = on_sample,
						     .store = allocations_store,
						     .deadline = deadline,
						     .poll = poll_heap,
						     .complete_until = allocations_complete_until,
						     .explain = explain,
						     .finish = finish,
						     .stop = stop };

struct error *heap_begin(struct collectors *all, const struct probe_request *request)
{
	static const struct allocation_policy policy = { .kind = SPAN_BLOCKS,
							 .reporter = REPORTER_OF_BLOCKS,
							 .least_interval = LEAST_INTERVAL,
							 .judge = judge,
							 .amend = amend };
	uint32_t event;

	TRY(collectors_need_bpf(all, "probing the allocator"));
	TRY(collectors_add_reported_event(all, HEAP_EVENT, &event));
	if (!collectors_find(all, &heap_collector))
		TRY(collectors_start(all, &heap_collector, event));

	struct collector *collector = collectors_find(all, &heap_collector);
	struct heap *heap = heap_of(collector);

	heap->blocks.policy = &policy;
	TRY(finish(collector, collector_now(collector)));
	probing_free(TAKE(heap->probing));

	struct error *error = probing_new(all, request, event, &heap->probing);

	if (!error)
		return allocations_begin(&heap->blocks, heap->probing->probes->tracked);
	probing_free(TAKE(heap->probing));
	return error;
}

struct probing *heap_probing(const struct collectors *all)
{
	const struct collector *collector = collectors_find(all, &heap_collector);

	return collector ? heap_of(collector)->probing : NULL;
}
