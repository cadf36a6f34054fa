/*
 * What lasts for a while, such as a wait or a level of resident memory. A span is stored once: in a
 * list while it is open, and then in the slice in which it ended. Whoever reads it clips it to a
 * window; see selection.h. Eviction never takes a span from a slice that is still there.
 *
 * A function that fails leaves the history as it was.
 */
#pragma once

#include "base/clock.h"
#include "base/vector.h"

#define STILL_OPEN UINT64_MAX

enum span_kind {
	SPAN_WAIT,
	SPAN_RSS, /* Its value is the bytes of its context's process. It has no event or stack. */
	/* These two last from an allocation until it is freed, and stand for @value bytes. */
	SPAN_PAGES,
	SPAN_BLOCKS,
	SPAN_CALL, /* Its stack is the function alone. See call_length() for its value. */
	SPAN_KINDS,
};

/* Whose a span is, and where in the code. Each is 0 if there is none. */
struct span_site {
	uint32_t context, stack, native_stack;
};

struct span {
	uint64_t from, to; /* by the records' clock */
	/* For a wait: the nanoseconds that it stands for if it was kept by chance, and else 0. */
	uint64_t value;
	union {
		/* The history sets this to what was sealed when it first heard of the span. */
		uint64_t known_since;
		uint32_t count; /* A sum has this instead. Only a finished history has sums. */
	};
	struct span_site site;
	uint16_t cpu;		/* on which it ended, or UNKNOWN_CPU */
	uint8_t kind;		/* enum span_kind */
	bool is_unfinished : 1; /* Only the recording ends at @to, or what is known of the span. */
	bool is_from_burst : 1; /* The allocator was probed only now and then. */
	/* The call is of a goroutine or a fiber, so its thread may do other work meanwhile. */
	bool shares_threads : 1;
	bool is_nested : 1; /* The call is within another one of its goroutine. */
	/* It is the longest of @count waits or calls, and its value is the time of them all. */
	bool is_sum : 1;
	/* Nobody watched the allocation after @to, so it counts in no window that ends later. */
	bool has_lapsed : 1;
};

static inline bool span_is_allocation(const struct span *span)
{
	return span->kind == SPAN_PAGES || span->kind == SPAN_BLOCKS;
}

/*
 * How long a call took, also where its start is no longer in the history. For an open one, this is
 * the time until @now. It is 0 if the call's end was not seen, as after an exception.
 */
static inline uint64_t call_length(const struct span *call, uint64_t now)
{
	return call->to == STILL_OPEN ? saturating_sub(now, call->from) : call->value;
}

typedef VECTOR(struct span) span_vector;
typedef VECTOR(struct time_range) range_vector;

struct open_span {
	struct span span;
	size_t position; /* in the history's list */
};

typedef VECTOR(struct open_span *) open_span_vector;

struct history;
struct slice;

void span_site_hold(struct history *history, struct span_site site);
void span_site_release(struct history *history, struct span_site site);

/*
 * Adds a span that has ended, and holds its site. It may begin in time that is sealed. Whatever of
 * it lies before the history's origin is left out, and an empty one is not added.
 */
MUST_CHECK struct error *history_add_span(struct history *history, const struct span *span);
/* The same for a history that is read from a file, into the slice of any @time. */
MUST_CHECK struct error *history_add_span_at(struct history *history, const struct span *span,
					     uint64_t time);

/* Adds a span that goes on, and holds its site. Its @to is ignored. */
MUST_CHECK struct error *history_open_span(struct history *history, const struct span *span,
					   struct open_span **open);
/*
 * Replaces an open span by @ended, which may be a changed copy of it or know more, such as a
 * better stack or the waker. What saves have written of it so far is not written again.
 */
MUST_CHECK struct error *history_close_span(struct history *history, struct open_span *open,
					    const struct span *ended);
/* Forgets an open span that was a mistake. */
void history_cancel_span(struct history *history, struct open_span *open);

/* Closes an open span as it is, but for its end. */
MUST_CHECK struct error *history_end_span(struct history *history, struct open_span *open,
					  uint64_t time, bool is_unfinished);

/*
 * For a finished history without pins: takes @times, which are in order, out of each span of @kind
 * whose context @is_duplicate, and adds the number of those to @count. Only a wait is cut. An
 * allocation goes if it begins in those times, and a call if it ends in them.
 */
MUST_CHECK struct error *history_cut_spans(struct history *history, enum span_kind kind,
					   const range_vector *times,
					   bool (*is_duplicate)(void *argument, uint32_t context),
					   void *argument, uint64_t *count);

/*
 * For a finished history without pins: each allocation that is still held at its end lapses at
 * @time. Unless @is_chosen is NULL, that chooses among them by their contexts.
 */
void history_lapse_allocations(struct history *history, uint64_t time,
			       bool (*is_chosen)(void *argument, uint32_t context), void *argument);

/* What the @part of a wait stands for, in nanoseconds. Its parts add up exactly. */
static inline uint64_t span_weight(const struct span *span, struct time_range part)
{
	if (!span->value)
		return time_range_length(part);

	unsigned __int128 value = span->value;
	uint64_t length = span->to - span->from;

	return value * (part.to - span->from) / length - value * (part.from - span->from) / length;
}

/* Takes from @rest its first part that lies in none of @holes, which are in order. */
static inline bool take_part_outside(struct time_range *rest, const range_vector *holes,
				     struct time_range *part)
{
	size_t at = PARTITION_POINT(i, holes->count, holes->items[i].to <= rest->from);

	for (; at < holes->count && holes->items[at].from <= rest->from; at++)
		rest->from = MAX(rest->from, holes->items[at].to);
	*part = *rest;
	if (at < holes->count)
		part->to = MIN(part->to, holes->items[at].from);
	rest->from = part->to;
	return part->from < part->to;
}

/* The rest is for history.c. */

/* No window will end after @time, so what would lapse later is held for good. */
void spans_end_at(struct history *history, uint64_t time);
/* Releases the spans and frees the vector. */
void spans_release(struct history *history, span_vector *spans);
/* Before @slice is evicted: keeps its spans that begin before @time, where an older slice ends. */
MUST_CHECK struct error *spans_keep_before(struct history *history, struct slice *slice,
					   uint64_t time);
/* After an eviction: lets go of the spans that were kept so, and that no slice needs any more. */
void spans_drop_unneeded(struct history *history);
