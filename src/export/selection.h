/* The samples that an export covers, of one event or of all, with every frame named. */
#pragma once

#include "query/scan.h"

/* One session. Its scan is there for the names of its frames alone. */
struct origin {
	struct session *session;
	struct scan names;
};

struct selection {
	struct query query;
	const text_vector *branch;
	struct filter no_filter;
	event_choices events; /* those that have samples */
	VECTOR(struct origin) origins;
	bool weighs_periods;
	uint64_t samples; /* visited so far */
};

struct selected {
	const struct origin *origin;
	const struct sample *sample;
	struct comm *comm;
	uint32_t event; /* in the selection's events */
	uint64_t time;	/* by the records' clock */
	uint64_t period;
};

typedef struct error *selected_visitor(void *context, const struct selected *selected);

/*
 * Waits for the names. Without an event in the query, it takes @every_event or else the first that
 * has samples. Needs selection_deinit() even when it fails, and must not be moved.
 */
MUST_CHECK struct error *selection_init(struct selection *selection, const struct query *query,
					const text_vector *branch, bool every_event);
void selection_deinit(struct selection *selection);

/* Visits the samples of one origin that the query shows, in time order. */
MUST_CHECK struct error *selection_visit(struct selection *selection, const struct origin *origin,
					 selected_visitor *visit, void *context);

static inline struct stack_key origin_stack(const struct origin *origin, uint32_t stack)
{
	return stack_at(&origin->session->history.stacks, stack)->key;
}

/* The innermost site of a stack. */
static inline const struct site *origin_leaf(const struct origin *origin, uint32_t stack)
{
	uint32_t frame = stack_frame(&origin->session->history.stacks, stack);

	return &origin->names.sites.items[origin->names.sources.items->site_of_frame[frame] - 1];
}

/* The site that @site is inlined into, or NULL. */
static inline const struct site *origin_outer_site(const struct origin *origin,
						   const struct site *site)
{
	return site->outer == NO_SITE ? NULL : &origin->names.sites.items[site->outer];
}
