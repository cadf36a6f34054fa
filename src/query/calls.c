/*
 * Builds a profile's tree of calls. A sample only adds its weight to its stack; the rest of the
 * work is per distinct stack.
 */
#include "query/profile.h"

#include "base/huge.h"

/* About a millisecond of work. */
#define ITEMS_PER_STEP 16384
#define STACKS_PER_SAMPLE_IF_DENSE 8
#define CALL_LOOKAHEAD 32

enum phase { WEIGHING, PLACING, LINKING, ORDERING, SUMMING, DONE };

/* A stack, as the first group that has it sees it. */
struct stack_use {
	uint32_t owner; /* the group + 1 */
	uint32_t call;	/* 0 until it is placed */
	uint64_t self;
};

struct frame_use {
	uint32_t owner; /* the last group that had it + 1; never set for a frame with inlines */
	uint32_t row;
};

struct row_sum {
	uint64_t total;
	uint32_t depth; /* how often the row is on the way to the root */
};

struct call_builder {
	struct profile *profile;
	enum phase phase;
	size_t at; /* the next slice, stack or call of the phase */

	struct scan_source *source; /* that the next four are about */
	uint32_t stack_end;
	struct stack_use *stacks;
	struct frame_use *frames;
	struct map other_calls; /* by group and stack */

	struct map group_roots;
	struct map sites_of_system_calls; /* by a hash of the name; + 1 */
	struct map system_calls;	  /* by the call that waits, and the site */
	u32_vector missing;		  /* stacks on the way to a known one */
	struct row_sum *sums;

	/* Following the tree's links would miss the cache at each call, so it is listed first. */
	uint32_t *positions; /* by call; see link_some() and order_some() */
	uint32_t *preorder;  /* The calls are in it in the order of a depth-first walk. */
	uint32_t visited;    /* This call was summed last. */
};

static void leave_source(struct call_builder *builder)
{
	free(TAKE(builder->stacks));
	free(TAKE(builder->frames));
	map_deinit(&builder->other_calls);
}

void call_builder_free(struct call_builder *builder)
{
	if (!builder)
		return;
	leave_source(builder);
	map_deinit(&builder->group_roots);
	map_deinit(&builder->sites_of_system_calls);
	map_deinit(&builder->system_calls);
	vector_free(&builder->missing);
	free(builder->sums);
	free(builder->positions);
	free(builder->preorder);
	free(builder);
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

/* Moves @call down to a new child. */
static ALWAYS_INLINE struct error *add_frame(struct call_builder *builder, uint32_t group,
					     uint32_t frame, uint32_t *call)
{
	struct profile *profile = builder->profile;
	struct frame_use *use = &builder->frames[frame];
	uint32_t site;

	if (use->owner == group + 1) {
		TRY(vector_push(&profile->calls, (struct call){}));
		vector_last(&profile->calls)->parent = TAKE_OR(*call, profile->calls.count - 1);
		vector_last(&profile->calls)->row = use->row;
		return NULL;
	}
	TRY(scan_site(&profile->scan, builder->source, frame, &site));
	TRY(add_call(profile, group, site, call));
	if (profile->scan.sites.items[site].outer == NO_SITE)
		*use = (struct frame_use){ group + 1, profile->calls.items[*call].row };
	return NULL;
}

static ALWAYS_INLINE uint32_t find_call(const struct call_builder *builder, uint32_t group,
					uint32_t stack)
{
	const struct stack_use *use = &builder->stacks[stack];

	if (!use->owner || use->owner == group + 1)
		return use->call;
	return map_get(&builder->other_calls, pair_key(group, stack));
}

static struct error *find_group_root(struct call_builder *builder, uint32_t group, uint32_t *call)
{
	if ((*call = map_get(&builder->group_roots, group)))
		return NULL;
	TRY(add_call(builder->profile, group, NO_SITE, call));
	return map_set(&builder->group_roots, group, *call);
}

static struct error *add_stack(struct call_builder *builder, uint32_t group, uint32_t stack,
			       uint32_t *call)
{
	const struct stacks *stacks = &builder->source->session->history.stacks;

	builder->missing.count = 0;
	do {
		TRY(vector_push(&builder->missing, stack));
		stack = stack_caller(stacks, stack);
	} while (stack && !(*call = find_call(builder, group, stack)));
	if (!stack)
		TRY(find_group_root(builder, group, call));
	for (size_t i = builder->missing.count; i--;) {
		struct stack_use *use = &builder->stacks[stack = builder->missing.items[i]];

		TRY(add_frame(builder, group, stack_frame(stacks, stack), call));
		use->owner = use->owner ?: group + 1;
		if (use->owner == group + 1)
			use->call = *call;
		else
			TRY(map_set(&builder->other_calls, pair_key(group, stack), *call));
	}
	return NULL;
}

static ALWAYS_INLINE struct error *add_weight(struct call_builder *builder, uint32_t group,
					      uint32_t stack, uint64_t period)
{
	uint32_t call = find_call(builder, group, stack);

	if (!call)
		TRY(add_stack(builder, group, stack, &call));
	builder->profile->calls.items[call].self += period;
	return NULL;
}

static ALWAYS_INLINE struct error *weigh_sample(void *context, const struct scanned *scanned)
{
	struct call_builder *builder = context;
	struct stack_use *use = &builder->stacks[scanned->stack];
	uint32_t owner = scanned->group + 1;

	__builtin_prefetch(&builder->stacks[scanned->entry->later_stack]);
	if (scanned->group_is_hidden)
		return NULL;
	/* Whether a stack is new is a coin toss, so that must not be a branch. */
	if (UNLIKELY((use->owner != 0) & (use->owner != owner)))
		return add_weight(builder, scanned->group, scanned->stack, scanned->period);
	use->owner = owner;
	use->self += scanned->period;
	return NULL;
}

/* Moves @call down to its child for the system call @name. */
static struct error *add_system_call(struct call_builder *builder, uint32_t group, const char *name,
				     uint32_t *call)
{
	uint64_t hash = hash_bytes(name, strlen(name));
	uint32_t site = map_get(&builder->sites_of_system_calls, hash) - 1, caller = *call;

	if (site == NO_SITE) {
		TRY(scan_add_call_site(&builder->profile->scan, name, &site));
		TRY(map_set(&builder->sites_of_system_calls, hash, site + 1));
	}
	*call = map_get(&builder->system_calls, pair_key(caller, site));
	if (*call)
		return NULL;
	*call = caller;
	TRY(add_call(builder->profile, group, site, call));
	return map_set(&builder->system_calls, pair_key(caller, site), *call);
}

static struct error *weigh_wait(void *context, const struct scanned *scanned)
{
	struct call_builder *builder = context;
	const struct session *session = scanned->source->session;
	struct wait_facts facts = context_wait(&session->recording, scanned->context);
	const char *name = facts.kind == WAIT_CPU     ? "run queue"
			   : facts.kind == WAIT_FAULT ? "page fault"
						      : facts.call;

	if (!*name || scanned->group_is_hidden ||
	    stack_leaf(&session->history.stacks, scanned->stack)->kind == FRAME_NOTE)
		return weigh_sample(context, scanned);

	uint32_t call = find_call(builder, scanned->group, scanned->stack);

	if (!call)
		TRY(add_stack(builder, scanned->group, scanned->stack, &call));
	TRY(add_system_call(builder, scanned->group, name, &call));
	builder->profile->calls.items[call].self += scanned->period;
	return NULL;
}

static void enter_phase(struct call_builder *builder, enum phase phase, size_t at)
{
	builder->phase = phase;
	builder->at = at;
}

static struct error *enter_source(struct call_builder *builder, size_t number)
{
	struct profile *profile = builder->profile;

	leave_source(builder);
	if (number == profile->scan.sources.count) {
		TRY_ALLOC(builder->sums = calloc(profile->rows.count + 1, sizeof(*builder->sums)));
		TRY_ALLOC(builder->positions =
				  dense_calloc(profile->calls.count, sizeof(uint32_t)));
		TRY_ALLOC(builder->preorder = dense_calloc(profile->calls.count, sizeof(uint32_t)));
		enter_phase(builder, LINKING, profile->calls.count - 1);
		return NULL;
	}
	builder->source = &profile->scan.sources.items[number];

	const struct stacks *stacks = &builder->source->session->history.stacks;

	builder->stack_end = stacks->nodes.end;
	/* A short window of a long history has few of its stacks. */
	if (profile->samples < builder->stack_end / STACKS_PER_SAMPLE_IF_DENSE)
		builder->stacks = huge_calloc(builder->stack_end, sizeof(*builder->stacks));
	else
		builder->stacks = dense_calloc(builder->stack_end, sizeof(*builder->stacks));
	TRY_ALLOC(builder->stacks);
	TRY_ALLOC(builder->frames = calloc(stacks->frames.end, sizeof(*builder->frames)));
	enter_phase(builder, WEIGHING, 0);
	return NULL;
}

static struct error *weigh_some(struct call_builder *builder)
{
	struct scan_source *source = builder->source;
	struct scan *scan = &builder->profile->scan;

	if (builder->at == selection_steps(&source->selection)) {
		enter_phase(builder, PLACING, 1);
		return NULL;
	}
	if (scan->query.ends_in_calls && event_has_waits(scan->query.event.event))
		return scan_any_step(scan, source, builder->at++, &(struct volume){}, weigh_wait,
				     builder);

	/* A weight goes to the whole stack, so its leaf matters only to a filter. */
	scan->skips_frames = scan->is_plain && !filter_looks_at_frames(scan->query.filter);

	struct error *error =
		scan_step(scan, source, builder->at++, &(struct volume){}, weigh_sample, builder);

	scan->skips_frames = false;
	return error;
}

static ALWAYS_INLINE void prefetch_stack(const struct call_builder *builder, uint32_t stack)
{
	__builtin_prefetch(stack_at(&builder->source->session->history.stacks, stack));
	__builtin_prefetch(&builder->stacks[stack]);
}

/*
 * Fetches what placing the stack will read, once the stack itself is in the cache. The callers that
 * were added with it have the ids just before its own.
 */
static ALWAYS_INLINE void prefetch_callers(const struct call_builder *builder, uint32_t stack)
{
	const struct stacks *stacks = &builder->source->session->history.stacks;
	uint32_t caller;

	do {
		__builtin_prefetch(&builder->frames[stack_frame(stacks, stack)]);
		caller = stack_caller(stacks, stack);
	} while (caller == --stack && caller && !builder->stacks[caller].owner);
	__builtin_prefetch(&builder->stacks[caller]);
}

/* In the order of their ids, stacks mostly come after their callers. */
static struct error *place_some(struct call_builder *builder)
{
	enum { AT_ONCE = 1024 };
	size_t end = MIN(builder->at + ITEMS_PER_STEP, builder->stack_end), count = 0;
	uint32_t weighed[AT_ONCE];

	for (; builder->at < end && count < AT_ONCE; builder->at++) {
		weighed[count] = builder->at;
		count += builder->stacks[builder->at].owner != 0;
	}
	for (size_t i = 0; i < count; i++) {
		const struct stack_use *use = &builder->stacks[weighed[i]];

		prefetch_stack(builder, weighed[MIN(i + SCAN_LOOKAHEAD, count - 1)]);
		prefetch_callers(builder, weighed[MIN(i + SCAN_LOOKAHEAD / 2, count - 1)]);
		TRY(add_weight(builder, use->owner - 1, weighed[i], use->self));
	}
	if (builder->at < builder->stack_end)
		return NULL;
	return enter_source(builder, builder->source - builder->profile->scan.sources.items + 1);
}

/*
 * A call comes after its parent, so one pass from the end has every child done in time. Until a
 * call's turn, its position counts the calls below it. It then becomes its distance from its parent
 * in the depth-first order.
 */
static void link_some(struct call_builder *builder)
{
	struct call *calls = builder->profile->calls.items;
	uint32_t *positions = builder->positions;
	uint32_t at = builder->at, end = saturating_sub(at, ITEMS_PER_STEP);

	for (; at > end; at--) {
		uint32_t later = calls[at - MIN(at, CALL_LOOKAHEAD)].parent;
		uint32_t parent = calls[at].parent, below = positions[at];

		__builtin_prefetch(&calls[later]);
		__builtin_prefetch(&calls[later].total);
		__builtin_prefetch(&positions[later]);
		calls[at].total += calls[at].self;
		calls[parent].total += calls[at].total;
		calls[at].next_sibling = TAKE_OR(calls[parent].first_child, at);
		positions[at] = positions[parent] + 1;
		positions[parent] += below + 1;
	}
	enter_phase(builder, at ? LINKING : ORDERING, at ?: 1);
}

/* Each position is now counted from the root. */
static void order_some(struct call_builder *builder)
{
	const struct call *calls = builder->profile->calls.items;
	size_t count = builder->profile->calls.count,
	       end = MIN(builder->at + ITEMS_PER_STEP, count);
	uint32_t *positions = builder->positions;

	positions[0] = 0;
	for (size_t at = builder->at; at < end; at++) {
		positions[at] += positions[calls[at].parent];
		builder->preorder[positions[at]] = at;
	}
	enter_phase(builder, end < count ? ORDERING : SUMMING, end < count ? end : 1);
}

/* Goes through the tree depth first, so that a row that calls itself is counted once. */
static void sum_some(struct call_builder *builder)
{
	struct call *calls = builder->profile->calls.items;
	size_t count = builder->profile->calls.count,
	       end = MIN(builder->at + ITEMS_PER_STEP, count);
	struct row_sum *sums = builder->sums;
	uint32_t visited = builder->visited;

	for (size_t at = builder->at; at < end; at++) {
		struct call *call = &calls[builder->preorder[at]];
		const struct call *later =
			&calls[builder->preorder[MIN(at + CALL_LOOKAHEAD, count - 1)]];

		__builtin_prefetch(later);
		__builtin_prefetch(&later->total);
		for (; visited != call->parent; visited = calls[visited].parent)
			sums[calls[visited].row].depth--;
		call->is_outermost = !sums[call->row].depth++;
		sums[call->row].total += call->is_outermost ? call->total : 0;
		visited = builder->preorder[at];
	}
	builder->visited = visited;
	enter_phase(builder, end < count ? SUMMING : DONE, end);
}

static struct error *take_step(struct call_builder *builder)
{
	if (builder->phase == WEIGHING)
		return weigh_some(builder);
	if (builder->phase == PLACING)
		return place_some(builder);
	if (builder->phase == LINKING)
		link_some(builder);
	else if (builder->phase == ORDERING)
		order_some(builder);
	else
		sum_some(builder);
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

static struct error *begin_calls(struct profile *profile)
{
	size_t expected = expected_calls(profile);

	TRY_ALLOC(profile->builder = calloc(1, sizeof(*profile->builder)));
	profile->builder->profile = profile;
	TRY(vector_reserve(&profile->calls, expected));
	advise_huge_pages(profile->calls.items, vector_bytes(&profile->calls));
	TRY(vector_push(&profile->calls, (struct call){}));
	return enter_source(profile->builder, 0);
}

static struct error *advance(struct profile *profile, uint64_t deadline)
{
	if (!profile->builder)
		TRY(begin_calls(profile));
	while (profile->builder->phase != DONE) {
		TRY(take_step(profile->builder));
		if (clock_now() >= deadline)
			return NULL;
	}
	for (size_t row = 0; row < profile->rows.count; row++)
		profile->rows.items[row].total = profile->builder->sums[row].total;
	profile->has_totals = true;
	call_builder_free(TAKE(profile->builder));
	return NULL;
}

struct error *profile_advance_calls(struct profile *profile, uint64_t deadline)
{
	struct error *error = profile_has_calls(profile) ? NULL : advance(profile, deadline);

	if (error) {
		call_builder_free(TAKE(profile->builder));
		vector_free(&profile->calls);
	}
	return error;
}

struct error *profile_add_calls(struct profile *profile)
{
	return profile_advance_calls(profile, UINT64_MAX);
}
