/*
 * The result of a query in a form that stands alone: stacks, the tasks that they were of, and
 * values. It refers to nothing in any session and never changes once it is made, so any one thread
 * may take it, use it and free it. Every exporter works from this; extractor.h makes it.
 *
 * Things refer to each other by their positions, and to texts in the extract's own pool, where
 * equal texts have equal addresses. It holds only what its samples need.
 */
#pragma once

#include "base/clock.h"
#include "base/intern.h"
#include "record/recording.h"

#define NO_POSITION UINT32_MAX
/* The stack without frames. A stack's caller always comes before it. */
#define EMPTY_STACK 0

/* One for each session. */
struct extract_host {
	const struct string *hostname, *release, *source;
	const struct string *target; /* live, what is sampled; else the file */
};

struct extract_event {
	const struct string *name;
	enum event_unit unit;
	uint64_t shortest_period; /* of its samples that have one; or 0 */
};

struct extract_thread {
	uint32_t host;
	uint32_t process; /* its main thread, which is there whether or not it was ever seen */
	int32_t pid, tid;
};

struct extract_comm {
	const struct string *name;
	uint32_t thread;
	uint32_t exec; /* the comm that the process got from its last exec, or else its first */
	uint64_t start;
	bool from_exec;
};

/* A text that is not known, or does not apply, is "". */
struct extract_context {
	const struct string *user, *cmdline, *cgroup, *container, *state, *wait, *waker;
	const struct string *resource, *chain;
	int64_t parent_pid; /* or 0 */
};

struct extract_object {
	uint32_t host;
	const struct string *name, *path;
	struct build_id build_id;
	bool is_file;
};

struct extract_mapping {
	uint64_t start, end, offset;
	uint32_t object;
};

/* One of the functions that are active at a location. */
struct extract_function {
	const struct string *name;
	uint64_t start; /* in the object, of the function that is not inlined; 0 with no size */
	uint32_t size;
	uint8_t binding;
	uint32_t line; /* that is being run */
	/* of its source; NULL unless lines were asked for and are known */
	const struct string *path;
};

struct extract_location {
	uint64_t address;
	uint64_t offset;			 /* in its function, or 0 if that is not known */
	uint32_t mapping;			 /* or NO_POSITION */
	uint32_t first_function, function_count; /* at least one, outermost first */
	bool is_script;				 /* its address is then its line */
	bool is_return, is_kernel, is_mark;	 /* for the last, see frame_is_mark() */
};

struct extract_stack {
	uint32_t caller, location;
};

/* What samples must agree in to be added up. */
struct extract_key {
	uint32_t comm, stack, event, context;
};

struct extract_total {
	struct extract_key key;
	uint64_t samples, period;
};

struct extract_sample {
	struct extract_key key;
	int32_t cpu; /* or -1 */
	uint64_t time, period;
};

struct extract_counter {
	uint32_t host;
	const struct string *name;
};

struct extract_reading {
	uint32_t counter, cpu;
	struct time_range interval;
	struct counter_value change;
};

/* All zeroes is empty. It must not be moved once it has texts. */
struct extract {
	struct string_pool strings;
	VECTOR(struct string *) held;
	VECTOR(struct extract_host) hosts;
	VECTOR(struct extract_event) events;
	VECTOR(struct extract_thread) threads;
	VECTOR(struct extract_comm) comms;
	VECTOR(struct extract_context) contexts;
	VECTOR(struct extract_object) objects;
	VECTOR(struct extract_mapping) mappings;
	VECTOR(struct extract_function) functions;
	VECTOR(struct extract_location) locations;
	VECTOR(struct extract_stack) stacks;

	/* It has either the totals, or the other three. */
	VECTOR(struct extract_total) totals;
	VECTOR(struct extract_sample) samples; /* host by host, in time order */
	VECTOR(struct extract_counter) counters;
	VECTOR(struct extract_reading) readings;

	uint64_t sample_count;
	bool omits_idle_threads;      /* The filter has hidden some of their waits. */
	uint64_t wall_time, duration; /* of its range; the former is 0 when not known */
};

void extract_deinit(struct extract *extract);
/* For whoever makes it: copies a text into its pool. */
MUST_CHECK struct error *extract_text(struct extract *extract, const char *text,
				      const struct string **copy);
/* The sum of its totals. */
uint64_t extract_period(const struct extract *extract);

static inline const struct extract_location *extract_leaf(const struct extract *extract,
							  uint32_t stack)
{
	return &extract->locations.items[extract->stacks.items[stack].location];
}

/* The source file of a location in a script, or else NULL. */
static inline const struct string *extract_script(const struct extract *extract,
						  const struct extract_location *location)
{
	if (!location->is_script)
		return NULL;
	return extract->objects.items[extract->mappings.items[location->mapping].object].path;
}

/* The innermost function of a location. */
static inline const struct extract_function *
extract_innermost(const struct extract *extract, const struct extract_location *location)
{
	return &extract->functions.items[location->first_function + location->function_count - 1];
}

/* Moves @node, which is the exporter's own, to its child for one function. It must not become 0. */
typedef struct error *stack_step(void *context, const struct extract_location *location,
				 const struct extract_function *function, uint64_t *node);

/*
 * Goes down stacks from their outermost functions, inlined ones included, and remembers where each
 * led, so that a caller is visited once.
 */
struct stack_iterator {
	const struct extract *extract;
	stack_step *step;
	void *context;
	struct map nodes;   /* by root and stack */
	u32_vector missing; /* stacks on the way to a known one */
};

static inline struct stack_iterator stack_iterator_over(const struct extract *extract,
							stack_step *step, void *context)
{
	return (struct stack_iterator){ .extract = extract, .step = step, .context = context };
}

void stack_iterator_deinit(struct stack_iterator *iterator);
/* Gives the node that @stack leads to from the node @root. */
MUST_CHECK struct error *stack_iterator_descend(struct stack_iterator *iterator, uint32_t root,
						uint32_t stack, uint64_t *node);
