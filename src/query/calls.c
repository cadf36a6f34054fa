/* Builds a profile's tree of calls. The work is per distinct stack; a sample only adds its weight.
 */
#include "query/profile.h"

#include "base/huge.h"

/* A call or a row, and the group that it is of. */
struct known {
	uint32_t number, group;
};

struct builder {
	struct profile *profile;
	struct source *source;	     /* that the next three are about */
	struct known *call_of_stack; /* for the first group that has the stack */
	struct known *row_of_frame;  /* + 1; for the last group that had the frame, unless it has
					inlines */
	struct map other_calls;	     /* by group and stack */
	struct map group_roots;
	u32_vector missing; /* stacks on the way to a known one */
};

static void builder_deinit(struct builder *builder)
{
	free(builder->call_of_stack);
	free(builder->row_of_frame);
	map_deinit(&builder->other_calls);
	map_deinit(&builder->group_roots);
	vector_free(&builder->missing);
}

static struct error *add_call(struct profile *profile, uint32_t group, uint32_t site,
			      uint32_t *call)
{
	uint32_t parent = *call, row;

	if (site != NO_SITE && profile->scan.sites.items[site].outer != NO_SITE)
		TRY(add_call(profile, group, profile->scan.sites.items[site].outer, &parent));
	TRY(profile_row_for(profile, group, site, &row));
	*call = profile->calls.count;
	return vector_push(&profile->calls, (struct call){ .parent = parent, .row = row });
}

static ALWAYS_INLINE struct error *add_frame(struct builder *builder, uint32_t group,
					     uint32_t frame, uint32_t *call)
{
	struct profile *profile = builder->profile;
	struct known *row = &builder->row_of_frame[frame];
	uint32_t site;

	if (row->number && row->group == group)
		return vector_push(&profile->calls,
				   (struct call){ .parent = TAKE_OR(*call, profile->calls.count),
						  .row = row->number - 1 });
	TRY(scan_site(&profile->scan, builder->source, frame, &site));
	TRY(add_call(profile, group, site, call));
	if (profile->scan.sites.items[site].outer == NO_SITE)
		*row = (struct known){ profile->calls.items[*call].row + 1, group };
	return NULL;
}

static ALWAYS_INLINE uint32_t find_call(const struct builder *builder, uint32_t group,
					uint32_t stack)
{
	struct known call = builder->call_of_stack[stack];

	if (!call.number || call.group == group)
		return call.number;
	return map_get(&builder->other_calls, pair_key(group, stack));
}

static struct error *find_group_root(struct builder *builder, uint32_t group, uint32_t *call)
{
	if ((*call = map_get(&builder->group_roots, group)))
		return NULL;
	TRY(add_call(builder->profile, group, NO_SITE, call));
	return map_set(&builder->group_roots, group, *call);
}

static struct error *add_stack(struct builder *builder, uint32_t group, uint32_t stack,
			       uint32_t *call)
{
	const struct stacks *stacks = &builder->source->session->history.stacks;

	do {
		TRY(vector_push(&builder->missing, stack));
		stack = stack_at(stacks, stack)->key.caller;
	} while (stack && !(*call = find_call(builder, group, stack)));
	if (!stack)
		TRY(find_group_root(builder, group, call));
	while (builder->missing.count) {
		stack = builder->missing.items[--builder->missing.count];
		TRY(add_frame(builder, group, stack_at(stacks, stack)->key.frame, call));
		if (builder->call_of_stack[stack].number)
			TRY(map_set(&builder->other_calls, pair_key(group, stack), *call));
		else
			builder->call_of_stack[stack] = (struct known){ *call, group };
	}
	return NULL;
}

static struct error *switch_source(struct builder *builder, struct source *source)
{
	const struct stacks *stacks = &source->session->history.stacks;

	builder->source = source;
	map_deinit(&builder->other_calls);
	free(TAKE(builder->call_of_stack));
	free(TAKE(builder->row_of_frame));
	TRY_ALLOC(builder->call_of_stack = huge_calloc(stacks->nodes.end, sizeof(struct known)));
	TRY_ALLOC(builder->row_of_frame = calloc(stacks->frames.end, sizeof(struct known)));
	return NULL;
}

static ALWAYS_INLINE struct error *add_sample(void *context, const struct scanned *scanned)
{
	struct builder *builder = context;

	if (scanned->group_is_hidden)
		return NULL;
	if (UNLIKELY(builder->source != scanned->source))
		TRY(switch_source(builder, scanned->source));
	__builtin_prefetch(&builder->call_of_stack[scanned->coming_stack]);

	uint32_t call = find_call(builder, scanned->group, scanned->sample->stack);

	if (!call)
		TRY(add_stack(builder, scanned->group, scanned->sample->stack, &call));
	builder->profile->calls.items[call].self += scanned->period;
	return NULL;
}

/* A call comes after its parent, so one pass from the end has every child done in time. */
static void link_and_sum(struct profile *profile)
{
	struct call *calls = profile->calls.items;

	for (uint32_t i = profile->calls.count - 1; i; i--) {
		struct call *parent = &calls[calls[i].parent];

		calls[i].total += calls[i].self;
		parent->total += calls[i].total;
		calls[i].next_sibling = TAKE_OR(parent->first_child, i);
	}
}

/* Walks the tree depth first, knowing how often each row is on the way to the root. */
static struct error *sum_rows(struct profile *profile)
{
	AUTO_FREE uint32_t *depth = calloc(profile->rows.count + 1, sizeof(*depth));
	struct call *calls = profile->calls.items;

	TRY_ALLOC(depth);
	for (uint32_t at = calls[0].first_child; at;) {
		struct call *call = &calls[at];

		__builtin_prefetch(&calls[call->next_sibling]);
		call->is_outermost = !depth[call->row]++;
		if (call->is_outermost)
			profile->rows.items[call->row].total += call->total;
		if (call->first_child) {
			at = call->first_child;
			continue;
		}
		for (; at && (depth[calls[at].row]--, !calls[at].next_sibling);)
			at = calls[at].parent;
		at = calls[at].next_sibling;
	}
	return NULL;
}

/* Too many does little harm, since pages that are never touched take no memory. */
static size_t expected_calls(const struct profile *profile)
{
	enum { CALLS_PER_SAMPLE = 8 };
	size_t stacks = 0;

	vector_for_each(source, &profile->scan.sources)
		stacks += source->session->history.stacks.nodes.count;
	return MIN(stacks + profile->rows.count, CALLS_PER_SAMPLE * profile->samples) + 1;
}

struct error *profile_add_calls(struct profile *profile)
{
	AUTO(builder_deinit) struct builder builder = { .profile = profile };

	if (profile_has_calls(profile))
		return NULL;

	size_t expected = expected_calls(profile);

	TRY(vector_reserve(&profile->calls, expected));
	advise_huge_pages(profile->calls.items, vector_bytes(&profile->calls));
	TRY(vector_push(&profile->calls, (struct call){}));
	TRY(scan_samples(&profile->scan, add_sample, &builder));
	link_and_sum(profile);
	return sum_rows(profile);
}
