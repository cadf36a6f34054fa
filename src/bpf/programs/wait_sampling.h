/*
 * Which short waits are kept. Time is cut into cells as long as the threshold, and each cell has
 * one moment at a place that looks random. A short wait is kept if it includes such a moment, and
 * then weighs as much as the threshold, which is right on average.
 *
 * All threads share the moments. So if one wait of a chain is kept, those that it waited for at
 * that moment are too, and the chain can be followed.
 */
#pragma once

#include "bpf/programs/tasks.h"

static __always_inline __u64 moment_of_cell(__u64 cell, __u64 threshold)
{
	return cell * threshold + ((mix(mix(0, cell), cell) >> 32) * threshold >> 32);
}

/* Gives the nanoseconds that the time stands for, which is 0 if it is not to be kept. */
static __always_inline __u64 weight_of_time(__u64 from, __u64 to)
{
	__u64 threshold = control.wait_threshold, length = to - from;

	if (length >= threshold)
		return length;

	__u64 cell = from / threshold, weight = 0;

	if (moment_of_cell(cell, threshold) - from < length)
		weight += threshold;
	if (moment_of_cell(cell + 1, threshold) < to)
		weight += threshold;
	return weight;
}
