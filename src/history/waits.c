#include "history/waits.h"

#define SEATS 32
#define LONG_WAIT SECOND
/*
 * These keep a damaged file from claiming endless time. The second is more than lies between two
 * of a recorder's samples of one sleeping thread, so a recording of any length stays below them.
 */
#define FREE_SLICES_FOR_WAITS (1u << 20)
#define SLICES_FOR_EACH_WAIT 64

struct long_wait {
	struct wait_site site; /* held */
	struct time_range times;
	uint32_t cpu;
	uint32_t bench; /* its position + 1, or 0 */
};

static void hold_site(struct history *history, struct wait_site site)
{
	context_hold(history, site.context);
	stack_at(&history->stacks, site.stack)->link.references++;
	if (site.native_stack)
		stack_at(&history->stacks, site.native_stack)->link.references++;
}

struct error *wait_site_intern(struct history *history, const struct context_key *context,
			       struct chain chain, struct chain native, struct wait_site *site)
{
	const struct thread *thread = context->comm->thread;

	*site = (struct wait_site){};
	TRY(history_intern_stack(history, chain, thread, &site->stack));
	if (native.count)
		TRY(history_intern_stack(history, native, thread, &site->native_stack));
	TRY(history_intern_context(history, context, &site->context));
	hold_site(history, *site);
	return NULL;
}

void wait_site_release(struct history *history, struct wait_site site)
{
	stack_release(&history->stacks, site.native_stack);
	stack_release(&history->stacks, site.stack);
	context_release(history, site.context);
}

/* @times must lie within the slice. */
static struct error *add_piece(struct history *history, struct slice *slice, struct wait_site site,
			       struct time_range times, uint32_t cpu)
{
	struct sample piece = { times.from - slice->start, MIN(cpu, UNKNOWN_CPU), site.context,
				site.stack, time_range_length(times) };

	TRY(vector_reserve(&slice->samples, slice->samples.count + 1));
	while (site.native_stack && slice->native_stacks.count < slice->samples.count)
		TRY(vector_push(&slice->native_stacks, 0));
	if (site.native_stack)
		TRY(vector_push(&slice->native_stacks, site.native_stack));
	slice->is_out_of_order |=
		slice->samples.count && piece.offset < vector_last(&slice->samples)->offset;
	slice->samples.items[slice->samples.count++] = piece;
	hold_site(history, site);
	return NULL;
}

static struct error *add_overlap(struct history *history, struct slice *slice,
				 const struct long_wait *wait)
{
	struct time_range part = time_range_overlap(
		wait->times, (struct time_range){ slice->start, slice->start + SLICE_LENGTH });

	if (!time_range_length(part))
		return NULL;
	return add_piece(history, slice, wait->site, part,
			 part.to == wait->times.to ? wait->cpu : UNKNOWN_CPU);
}

static struct error *add_long_wait(struct history *history, struct long_wait wait,
				   struct long_wait **result)
{
	long_wait_vector *coming = &history->long_waits.coming;

	TRY(vector_reserve(coming, coming->count + 1));
	TRY_ALLOC(*result = malloc(sizeof(**result)));
	**result = wait;
	coming->items[coming->count++] = *result;
	hold_site(history, wait.site);
	return NULL;
}

static void note_start(struct history *history, uint64_t from)
{
	history->waits_since = MIN(history->waits_since ?: from, from);
}

struct error *history_add_wait(struct history *history, struct wait_site site,
			       struct time_range times, uint32_t cpu)
{
	struct long_wait wait = { site, times, cpu, 0 }, *added;
	struct slice *slice;

	if (!history->has_origin)
		TRY(history_slice_for(history, times.from, &slice));
	wait.times = time_range_overlap(times,
					(struct time_range){ history->sealed_until, LATEST_TIME });
	if (!time_range_length(wait.times))
		return NULL;
	note_start(history, wait.times.from);
	history->end = MAX(history->end, wait.times.to);
	if (time_range_length(wait.times) >= LONG_WAIT)
		return add_long_wait(history, wait, &added);
	for (uint64_t at = wait.times.from; at < wait.times.to; at = slice->start + SLICE_LENGTH) {
		TRY(history_slice_for(history, at, &slice));
		TRY(add_overlap(history, slice, &wait));
	}
	return NULL;
}

struct error *history_begin_wait(struct history *history, struct wait_site site, uint64_t from,
				 struct long_wait **wait)
{
	from = MAX(from, history->sealed_until);
	note_start(history, from);
	return add_long_wait(
		history, (struct long_wait){ site, { from, STILL_WAITING }, UNKNOWN_CPU, 0 }, wait);
}

void history_end_wait(struct long_wait *wait, uint64_t to, uint32_t cpu)
{
	assert(wait->times.to == STILL_WAITING);
	wait->times.to = to;
	wait->cpu = cpu;
}

void history_take_back_wait(struct long_wait *wait)
{
	assert(wait->times.to != STILL_WAITING);
	wait->times.to = 0;
}

uint64_t history_time_without_waits(const struct history *history, struct time_range range)
{
	const range_vector *all = &history->without_waits;
	struct time_range times = { history_time_at(history, range.from),
				    history_time_at(history, range.to) };
	uint64_t length = 0;

	for (size_t at = PARTITION_POINT(i, all->count, all->items[i].to <= times.from);
	     at < all->count && all->items[at].from < times.to; at++)
		length += time_range_length(time_range_overlap(all->items[at], times));
	return length;
}

static int latest_first(const void *a, const void *b)
{
	return COMPARE((*(struct long_wait *const *)b)->times.from,
		       (*(struct long_wait *const *)a)->times.from);
}

struct error *long_waits_prepare(struct history *history, uint64_t time)
{
	long_wait_vector *coming = &history->long_waits.coming;
	uint64_t at = history->sealed_until;
	size_t limit = history->slices.count + FREE_SLICES_FOR_WAITS +
		       SLICES_FOR_EACH_WAIT * coming->count;
	struct slice *slice;

	vector_sort(coming, latest_first);
	for (size_t i = coming->count; i-- && !history->is_continuous;) {
		struct time_range times = coming->items[i]->times;

		for (at = MAX(at, times.from); at < MIN(times.to, time);
		     at = slice->start + SLICE_LENGTH) {
			if (history->slices.count >= limit)
				return error_new(
					"a few waits span more than a day, which is the limit");
			TRY(history_slice_for(history, at, &slice));
		}
	}
	return NULL;
}

static size_t bench_bytes(const struct slice *bench)
{
	return sizeof(*bench) + bench->samples.count * (sizeof(struct sample) + sizeof(uint32_t));
}

void bench_release(struct history *history, struct slice *bench)
{
	if (!bench || --bench->pins)
		return;
	history->long_waits.bytes -= bench_bytes(bench);
	for (size_t i = 0; i < bench->samples.count; i++)
		history_release_sample(history, bench, i);
	vector_free(&bench->samples);
	vector_free(&bench->native_stacks);
	free(bench);
}

/* Older slices keep the bench as it was. */
static void disturb(struct history *history, struct seating *seating, int change)
{
	bench_release(history, TAKE(seating->bench));
	seating->count += change;
}

static struct error *seat(struct history *history, struct long_wait *wait, size_t *first_free)
{
	__auto_type seatings = &history->long_waits.seatings;

	while (*first_free < seatings->count && seatings->items[*first_free].count == SEATS)
		++*first_free;
	if (*first_free == seatings->count)
		TRY(vector_push(seatings, (struct seating){}));
	disturb(history, &seatings->items[*first_free], 1);
	wait->bench = *first_free + 1;
	return NULL;
}

static void unseat(struct history *history, struct long_wait *wait)
{
	if (wait->bench)
		disturb(history, &history->long_waits.seatings.items[TAKE_OR(wait->bench, 0) - 1],
			-1);
}

static struct error *rebuild_benches(struct history *history)
{
	struct long_waits *waits = &history->long_waits;

	vector_for_each(seating, &waits->seatings) {
		if (!seating->count || seating->bench)
			continue;
		TRY_ALLOC(seating->bench = calloc(1, sizeof(*seating->bench)));
		seating->bench->pins = 1;
		waits->bytes += sizeof(*seating->bench);
	}
	vector_for_each(wait, &waits->current) {
		struct seating *seating =
			(*wait)->bench ? &waits->seatings.items[(*wait)->bench - 1] : NULL;

		if (!seating || seating->bench->samples.count == seating->count)
			continue;
		TRY(add_piece(history, seating->bench, (*wait)->site,
			      (struct time_range){ 0, SLICE_LENGTH }, UNKNOWN_CPU));
		waits->bytes += sizeof(struct sample) + sizeof(uint32_t);
	}
	return NULL;
}

static void free_wait(struct history *history, struct long_wait *wait)
{
	wait_site_release(history, wait->site);
	free(wait);
}

struct error *long_waits_fill(struct history *history, struct slice *slice)
{
	struct long_waits *waits = &history->long_waits;
	uint64_t end = slice->start + SLICE_LENGTH;
	size_t first_free = 0;

	for (; waits->coming.count && (*vector_last(&waits->coming))->times.from < end;
	     waits->coming.count--)
		TRY(vector_push(&waits->current, *vector_last(&waits->coming)));
	for (size_t i = 0; i < waits->current.count; i++) {
		struct long_wait *wait = waits->current.items[i];

		if (wait->times.from <= slice->start && wait->times.to > end) {
			if (!wait->bench)
				TRY(seat(history, wait, &first_free));
			continue;
		}
		unseat(history, wait);
		TRY(add_overlap(history, slice, wait));
		if (wait->times.to <= end) {
			free_wait(history, wait);
			waits->current.items[i--] = waits->current.items[--waits->current.count];
		}
	}
	TRY(rebuild_benches(history));
	vector_for_each(seating, &waits->seatings) {
		if (!seating->bench)
			continue;
		TRY(vector_push(&slice->benches, seating->bench));
		seating->bench->pins++;
	}
	return NULL;
}

void long_waits_deinit(struct history *history)
{
	struct long_waits *waits = &history->long_waits;

	vector_for_each(wait, &waits->coming)
		free_wait(history, *wait);
	vector_for_each(wait, &waits->current)
		free_wait(history, *wait);
	vector_for_each(seating, &waits->seatings)
		bench_release(history, seating->bench);
	vector_free(&waits->coming);
	vector_free(&waits->current);
	vector_free(&waits->seatings);
}
