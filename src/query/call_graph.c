#include "query/call_graph.h"

#include "base/text.h"

static struct error *classify(const struct site *site, struct graph_function *function)
{
	static const char *const entries[] = { "main",	 "main.main", "<module>",
					       "<main>", "{main}",    NULL };
	struct frame_origin origin = { .origin = CODE_OF_SYSTEM, .name = "" };

	/* Without the key sym no names are loaded, and all rows are alike. */
	if (!site->symbol) {
		function->nearness = NEAR_PROGRAM;
		return NULL;
	}
	if (site->frame->kind != FRAME_NOTE)
		TRY(frame_origin(CONTAINER_OF(site->frame, struct frame, key), &origin));
	function->is_entry = !site->is_inlined && is_among(origin.name, entries);
	function->nearness = frame_is_script(site->frame) ? NEAR_SCRIPT_SYSTEM : NEAR_SYSTEM;
	if (origin.origin == CODE_OF_LIBRARY || function->is_entry)
		function->nearness += NEAR_LIBRARY;
	else if (origin.origin == CODE_OF_PROGRAM)
		function->nearness += NEAR_PROGRAM;
	return NULL;
}

static uint32_t code_size(const struct site *site)
{
	bool is_native = site->function && !site->is_inlined && !frame_is_script(site->frame);

	/* A JIT compiles one function to many sizes. */
	if (!is_native || site->function->kind != FUNCTION_NAMED ||
	    frame_binary(site->frame)->traits.names_vary)
		return 0;
	return site->function->size;
}

static struct error *add_functions(struct call_graph *graph, enum side side)
{
	const struct profile *profile = graph->profiles[side];

	TRY_ALLOC(graph->function_of_row[side] = calloc(profile->rows.count + 1, sizeof(uint32_t)));
	for (uint32_t i = 0; i < profile->rows.count; i++) {
		const struct row *row = &profile->rows.items[i];
		const struct site *site = row_site(profile, row);
		uint32_t *number = &graph->function_of_row[side][i];

		if (!site || !row->total)
			continue;
		TRY(table_intern(&graph->functions, &row->identity, number));

		struct graph_function *function = graph_function(graph, *number);

		function->total.of[side] += (double)row->total;
		function->code_size[side] = code_size(site);
		TRY(classify(site, function));
	}
	return NULL;
}

uint32_t outermost_call(const struct profile *profile, uint32_t call)
{
	const struct call *calls = profile->calls.items;
	uint32_t row = calls[call].row;

	while (calls[call].row != row || !calls[call].is_outermost)
		call = calls[call].parent;
	return call;
}

static uint32_t function_of_call(const struct call_graph *graph, enum side side, uint32_t call)
{
	return graph->function_of_row[side][graph->profiles[side]->calls.items[call].row];
}

/* The call's parent must have been added. */
static struct error *add_call(struct call_graph *graph, enum side side, uint32_t number)
{
	const struct call *call = &graph->profiles[side]->calls.items[number];
	struct graph_call *calls = graph->calls[side];
	uint32_t callee = function_of_call(graph, side, number);
	uint32_t above = calls[call->parent].nearest;
	struct graph_function *function = graph_function(graph, callee);

	calls[number].nearest = number;
	if (above && graph_function(graph, function_of_call(graph, side, above))->nearness >
			     function->nearness)
		calls[number].nearest = above;
	if (call->is_outermost) {
		uint32_t ends[] = { function_of_call(graph, side, call->parent), callee };

		TRY(table_intern(&graph->edges, ends, &calls[number].edge));
		graph_edge(graph, calls[number].edge)->total.of[side] += (double)call->total;
	}
	if (call->self) {
		struct graph_call *owner =
			&calls[outermost_call(graph->profiles[side], calls[number].nearest)];

		function->self.of[side] += (double)call->self;
		owner->own += (double)call->self;
		graph_edge(graph, owner->edge)->own.of[side] += (double)call->self;
	}
	return NULL;
}

static struct error *add_side(struct call_graph *graph, enum side side)
{
	const struct profile *profile = graph->profiles[side];

	assert(profile_has_calls(profile));
	TRY(add_functions(graph, side));
	TRY_ALLOC(graph->calls[side] = calloc(profile->calls.count, sizeof(struct graph_call)));
	for (uint32_t i = 1; i < profile->calls.count; i++)
		if (function_of_call(graph, side, i))
			TRY(add_call(graph, side, i));
	graph_function(graph, 0)->total.of[side] = (double)profile->calls.items[0].total;
	return NULL;
}

struct error *call_graph_init(struct call_graph *graph, const struct profile *before,
			      const struct profile *after)
{
	uint32_t root;

	*graph = (struct call_graph){ .profiles = { before, after },
				      .functions = TABLE_OF(struct graph_function, uint64_t),
				      .edges = TABLE_OF(struct graph_edge, uint32_t[2]) };
	TRY(table_intern(&graph->functions, &(uint64_t){ 0 }, &root));
	TRY(add_side(graph, BEFORE));
	return add_side(graph, AFTER);
}

void call_graph_deinit(struct call_graph *graph)
{
	table_deinit(&graph->functions);
	table_deinit(&graph->edges);
	for (enum side side = 0; side < SIDES; side++) {
		free(TAKE(graph->function_of_row[side]));
		free(TAKE(graph->calls[side]));
	}
}
