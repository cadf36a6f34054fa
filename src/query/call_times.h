/* How long the calls of each timed function took in a range, and which were the slowest. */
#pragma once

#include "query/scan.h"

#define MAX_SLOWEST_CALLS 100

struct timed_call {
	struct time_range range; /* It counts from the origin, and is cut to the query's. */
	uint64_t began;		 /* This counts from the origin too, and is not cut. */
	uint64_t length;
	const struct comm *comm;
	bool is_unfinished; /* It was still running at the end of the range, after so long. */
	bool shares_threads;
};

/* A bucket has the calls from @least nanoseconds up to the least of the next. */
struct call_bucket {
	uint64_t least, count;
};

struct timed_function {
	const struct string *symbol, *dso;
	VECTOR(uint64_t) lengths; /* These are of the calls that returned in the range, in order. */
	uint64_t untimed;	  /* So many ended unseen, as by an exception. */
	uint64_t unfinished;
	VECTOR(struct call_bucket) buckets; /* They go from the fastest call to the slowest. */
	VECTOR(struct timed_call) slowest;  /* These are the longest first, unfinished ones too. */
};

/* All zeroes is empty. What it points to lasts as long as it does. */
struct call_times {
	struct scan scan;
	VECTOR(struct timed_function) functions; /* The one with the most calls is the first. */
	uint64_t lost;				 /* So many hits of probes found no room. */
	bool has_gap; /* The guard removed the probes, or some processes had none. */
	uint64_t forks;
};

/* The query's event and keys are ignored. It needs call_times_deinit() even when it fails. */
MUST_CHECK struct error *call_times_init(struct call_times *times, const struct query *query);
void call_times_deinit(struct call_times *times);

static inline uint64_t timed_function_calls(const struct timed_function *function)
{
	return function->lengths.count + function->untimed + function->unfinished;
}

/* Gives the length that @per_mille of the calls that returned did not exceed, or 0 without any. */
uint64_t timed_function_percentile(const struct timed_function *function, unsigned per_mille);

/* These are for whoever shows them. Each sentence is empty if there is nothing to say. */
struct sentence call_times_caveat(const struct call_times *times);
struct sentence timed_function_remark(const struct timed_function *function);
struct label call_bucket_label(const struct call_bucket *bucket);
/* The fullest bucket has a bar of @width, and any with a call has one of at least 1. */
size_t call_bucket_bar(const struct timed_function *function, const struct call_bucket *bucket,
		       size_t width);
