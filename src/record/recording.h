/* What describes a recording as a whole, live or in a file: its events, counters and host. */
#pragma once

#include "base/buffer.h"
#include "base/clock.h"
#include "record/record.h"
#include "record/wait.h"

#define MAX_EVENTS 4096
#define MAX_COUNTERS 4096
/* The stacks of an interpreter that are read from outside are an event such as python-stacks. */
#define REMOTE_EVENT_SUFFIX "-stacks"
/* These are ptop's own events too. Each name fits the 8 bytes of an attribute's config1. */
#define MEMORY_EVENT "memory"
#define HEAP_EVENT "heap"
#define CALL_EVENT "calls"
#define OOM_EVENT "oom-kill"

/* What an event's periods measure. */
enum event_unit {
	UNIT_OCCURRENCES,
	UNIT_CPU_NANOSECONDS,
	UNIT_CYCLES, /* they stand for CPU time, but do not say how much */
	/* These are nanoseconds, but of stacks that were read from outside while they changed. */
	UNIT_REMOTE_NANOSECONDS,
	/* An event of any later unit has spans, and not samples. */
	UNIT_WAIT_NANOSECONDS,
	UNIT_WALL_NANOSECONDS, /* of no recording's event; see wall_event */
	UNIT_RESIDENT_BYTES,
	UNIT_HEAP_BYTES,
	UNIT_CALL_NANOSECONDS,
};

struct event {
	struct perf_event_attr attr;
	enum event_unit unit;
	char *name;
	uint32_t counts_as; /* the event that gets its samples, which is mostly itself */
};

/* A time in which an event was not sampled, because it had not been added yet or was paused. */
struct event_pause {
	struct time_range times; /* by the records' clock */
	uint32_t event;
};

/* Those of each event are in order. */
typedef VECTOR(struct event_pause) pause_vector;

enum counter_role {
	COUNTER_DEFAULT, /* ptop chose it */
	COUNTER_NAMED,	 /* the user chose it */
	COUNTER_SAMPLED, /* the count of a sampled event */
	COUNTER_BUSY,	 /* nanoseconds that the CPUs were not idle, from /proc/stat */
};

struct counter {
	char *name;
	enum counter_role role;
	uint32_t type; /* as in perf_event_attr */
	uint64_t config;
	uint32_t event; /* for COUNTER_SAMPLED */
};

#define HOST_TEXT_SIZE 128
#define MAX_CLOCK_STEPS 256

/* The wall clock was set at @time, or the machine resumed then. */
struct clock_step {
	uint64_t time;
	uint64_t offset_before; /* the wall clock less the records' clock, modulo 2^64 */
};

struct recording {
	VECTOR(struct event) events;
	VECTOR(struct counter) counters;
	bool counts_tasks;     /* the counters follow tasks, not CPUs */
	bool is_of_cgroup;     /* so the watched CPUs also did work that it does not hold */
	bool other_byte_order; /* of tracepoint payloads */

	/* Each is empty or 0 when not known. */
	char hostname[HOST_TEXT_SIZE], release[HOST_TEXT_SIZE], architecture[HOST_TEXT_SIZE],
		cpu_model[HOST_TEXT_SIZE];
	uint32_t cpus_available, cpus_online;
	uint32_t cpus_watched;
	uint64_t memory_kb;
	text_vector command_line;
	/* One instant after the last step, by the wall clock and by the records' clock. */
	uint64_t wall_reference, clock_reference;
	struct clock_step clock_steps[MAX_CLOCK_STEPS]; /* by time; see record/wall_clock.h */
	size_t clock_step_count;
	uint32_t clock_id;
	char shown_event[HOST_TEXT_SIZE]; /* the name of the event in view when it was saved */
	struct buffer tracing_data;	  /* the formats of the tracepoints */
};

void recording_deinit(struct recording *recording);

/* Without a @name, the event gets the one that its attributes imply. */
MUST_CHECK struct error *recording_add_event(struct recording *recording,
					     const struct perf_event_attr *attr, const char *name);
/* Copies the counter's name. */
MUST_CHECK struct error *recording_add_counter(struct recording *recording, struct counter counter);
/* On a hybrid CPU, perf records an event for each core type. This makes them one. */
MUST_CHECK struct error *recording_merge_core_types(struct recording *recording);
/* Gives the position of the first event of that name, or UINT32_MAX. */
uint32_t recording_find_event(const struct recording *recording, const char *name);
MUST_CHECK struct error *event_rename(struct event *event, const char *name);

/* Whether the event counts nanoseconds. */
static inline bool is_clock(uint32_t type, uint64_t config)
{
	return type == PERF_TYPE_SOFTWARE &&
	       (config == PERF_COUNT_SW_CPU_CLOCK || config == PERF_COUNT_SW_TASK_CLOCK);
}

/* Whether the event goes on while a CPU idles. A tracepoint in the idle task did really happen. */
static inline bool runs_while_idle(const struct perf_event_attr *attr)
{
	return attr->type == PERF_TYPE_SOFTWARE
		       ? is_clock(attr->type, attr->config)
		       : attr->type != PERF_TYPE_TRACEPOINT && attr->type != PERF_TYPE_BREAKPOINT;
}

/* Whether the idle task's samples stand for idling. Those that ptop keeps are of interrupts. */
static inline bool event_samples_idling(const struct event *event)
{
	return runs_while_idle(&event->attr) && !event->attr.exclude_idle;
}

static inline bool event_has_waits(const struct event *event)
{
	return event &&
	       (event->unit == UNIT_WAIT_NANOSECONDS || event->unit == UNIT_WALL_NANOSECONDS);
}

static inline bool recording_has_waits(const struct recording *recording)
{
	vector_for_each(event, &recording->events)
		if (event->unit == UNIT_WAIT_NANOSECONDS)
			return true;
	return false;
}

static inline bool event_has_spans(const struct event *event)
{
	return event && event->unit >= UNIT_WAIT_NANOSECONDS;
}

static inline bool unit_is_bytes(enum event_unit unit)
{
	return unit == UNIT_RESIDENT_BYTES || unit == UNIT_HEAP_BYTES;
}

static inline bool event_has_bytes(const struct event *event)
{
	return event && unit_is_bytes(event->unit);
}

static inline bool unit_is_time(enum event_unit unit)
{
	return unit != UNIT_OCCURRENCES && unit != UNIT_CYCLES && !unit_is_bytes(unit);
}

/* This is what pprof calls it. */
static inline const char *unit_name(enum event_unit unit)
{
	if (unit_is_bytes(unit))
		return "bytes";
	return unit_is_time(unit) ? "nanoseconds" : "count";
}

static inline bool event_has_stacks(const struct event *event)
{
	return event->attr.sample_type & (PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_STACK_USER);
}
