/*
 * The functions of two profiles and the calls between them, each with its weight on both sides.
 * Under recursion only a function's outermost call counts, so that no stack is counted twice.
 */
#pragma once

#include "query/beginnings.h"

/* Sums of periods. */
struct weights {
	double of[SIDES];
};

/* How near a function is to the program's author. In a stack with scripts, only they are near. */
enum nearness {
	NEAR_SYSTEM,
	NEAR_LIBRARY, /* or an entry point, which says no more than a library below it */
	NEAR_PROGRAM,
	NEAR_SCRIPT_SYSTEM,
	NEAR_SCRIPT_LIBRARY,
	NEAR_SCRIPT_PROGRAM,
};

struct graph_function {
	uint64_t identity; /* of its rows */
	struct weights self, total;
	uint32_t code_size[SIDES]; /* 0 if it is not known */
	enum nearness nearness;
	bool is_entry; /* such as main */
};

/* Function 0 stands for the roots of the groups, and calls the outermost frames. */
struct graph_edge {
	uint32_t caller, callee;
	struct weights total;
	struct weights own; /* of the stacks whose nearest frame is the callee */
};

/* What one call of a profile is in the graph. */
struct graph_call {
	uint32_t edge;	  /* if the call is outermost */
	uint32_t nearest; /* the innermost of the nearest calls from the root to this one */
	double own; /* the weight of the stacks whose nearest call has this as its outermost */
};

struct call_graph {
	const struct profile *profiles[SIDES];
	struct table functions, edges;
	uint32_t *function_of_row[SIDES];
	struct graph_call *calls[SIDES];
};

/* The profiles must have their calls. Needs call_graph_deinit() even when it fails. */
MUST_CHECK struct error *call_graph_init(struct call_graph *graph, const struct profile *before,
					 const struct profile *after);
void call_graph_deinit(struct call_graph *graph);

/* The outermost call of the same function on the way from the root to @call. */
uint32_t outermost_call(const struct profile *profile, uint32_t call);

static inline struct graph_function *graph_function(const struct call_graph *graph, uint32_t number)
{
	return table_at(&graph->functions, number);
}

static inline struct graph_edge *graph_edge(const struct call_graph *graph, uint32_t number)
{
	return table_at(&graph->edges, number);
}

static inline bool is_of_system(const struct graph_function *function)
{
	return function->nearness == NEAR_SYSTEM || function->nearness == NEAR_SCRIPT_SYSTEM;
}
