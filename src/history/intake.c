#include "history/intake.h"

#include "history/history.h"

/* Where a search goes on, after the memory that it asked for has had time to arrive. */
struct search {
	struct arrival *arrival;
	const struct frame_key *frames;
	uint32_t hash, candidate;
};

static void empty(struct intake *intake)
{
	vector_for_each(mapping, &intake->held) {
		binary_unuse((*mapping)->binary);
		mapping_release(*mapping);
	}
	intake->count = intake->frames.count = intake->held.count = 0;
}

void intake_deinit(struct intake *intake)
{
	empty(intake);
	vector_free(&intake->frames);
	vector_free(&intake->held);
}

/* Goes on for as long as first callees match. False if that was the whole stack. */
static ALWAYS_INLINE bool follow_first_callees(const struct stacks *stacks, struct search *search)
{
	uint32_t known = search->arrival->known, left = search->arrival->left;

	for (uint32_t id; left && known && (id = stack_at(stacks, known)->link.next) &&
			  stack_ends_in(stacks, id, &search->frames[left - 1]);
	     left--)
		known = id;
	search->arrival->known = known;
	search->arrival->left = left;
	if (!left)
		return false;
	search->hash = branch_hash(known, &search->frames[left - 1]);
	__builtin_prefetch(&stacks->branches[branch_home(stacks, search->hash)]);
	return true;
}

static ALWAYS_INLINE bool find_candidate(const struct stacks *stacks, struct search *search)
{
	uint32_t at = branch_home(stacks, search->hash);

	while (stacks->branches[at].stack && stacks->branches[at].hash != search->hash)
		at = branch_after(stacks, at);
	if (!(search->candidate = stacks->branches[at].stack))
		return false;
	__builtin_prefetch(stack_at(stacks, search->candidate));
	return true;
}

static ALWAYS_INLINE bool fetch_candidate(const struct stacks *stacks, struct search *search)
{
	const struct stack *stack = stack_at(stacks, search->candidate);

	__builtin_prefetch(&frame_at(stacks, stack->key.frame)->key);
	if (stack->link.next)
		__builtin_prefetch(stack_at(stacks, stack->link.next));
	return stack->key.caller == search->arrival->known;
}

static ALWAYS_INLINE bool accept_candidate(const struct stacks *stacks, struct search *search)
{
	struct arrival *arrival = search->arrival;

	if (!stack_ends_in(stacks, search->candidate, &search->frames[arrival->left - 1]))
		return false;
	arrival->known = search->candidate;
	arrival->left--;
	return follow_first_callees(stacks, search);
}

/* Takes one step in each search, and returns how many go on. */
static ALWAYS_INLINE size_t step_all(const struct stacks *stacks, struct search *searches,
				     size_t count,
				     bool (*step)(const struct stacks *, struct search *))
{
	size_t kept = 0;

	for (size_t i = 0; i < count; i++) {
		struct search search = searches[i];
		bool goes_on = step(stacks, &search);

		searches[kept] = search;
		kept += goes_on;
	}
	return kept;
}

/* Only a head start: it may stop short, and it misses what the batch itself is about to add. */
static void find_known_callers(struct intake *intake, const struct stacks *stacks)
{
	struct search searches[INTAKE_BATCH];
	size_t count = intake->count;

	for (size_t i = 0; i < count; i++)
		searches[i] = (struct search){ .arrival = &intake->arrivals[i],
					       .frames = intake->frames.items +
							 intake->arrivals[i].first_frame };
	count = step_all(stacks, searches, count, follow_first_callees);
	while (count) {
		count = step_all(stacks, searches, count, find_candidate);
		count = step_all(stacks, searches, count, fetch_candidate);
		count = step_all(stacks, searches, count, accept_candidate);
	}
}

/* The leaf of a new stack is the one frame that is likely to be cold. */
static void prefetch_leaves(const struct intake *intake, const struct stacks *stacks)
{
	const uint32_t *buckets[INTAKE_BATCH];
	size_t count = 0;

	for (size_t i = 0; i < intake->count; i++) {
		buckets[count] = pool_bucket(&stacks->frames,
					     &intake->frames.items[intake->arrivals[i].first_frame],
					     sizeof(struct frame_key));
		__builtin_prefetch(buckets[count]);
		count += intake->arrivals[i].left > 0;
	}
	for (size_t i = 0; i < count; i++)
		if (*buckets[i])
			__builtin_prefetch(frame_at(stacks, *buckets[i]));
}

static struct error *add_frame(struct stacks *stacks, const struct thread *thread,
			       const struct frame_key *key, uint32_t *id)
{
	struct whereabouts where = {};

	if (key->mapping)
		where = process_whereabouts(thread->process, thread->tid, key->mapping->start,
					    key->mapping->end);
	return stacks_add_frame(stacks, key, &where, id);
}

static struct error *complete_stack(struct stacks *stacks, const struct arrival *arrival,
				    const struct frame_key *frames)
{
	uint32_t stack = arrival->known, left = arrival->left;

	for (uint32_t id; left && (id = stacks_find(stacks, stack, &frames[left - 1])); left--)
		stack = id;
	/* Below a new node, everything is new. */
	while (left--) {
		uint32_t frame = stacks_find_frame(stacks, &frames[left]);

		if (!frame)
			TRY(add_frame(stacks, arrival->thread, &frames[left], &frame));
		TRY(stacks_add(stacks, (struct stack_key){ stack, frame }, &stack));
	}
	stack_at(stacks, stack)->link.references++;
	arrival->slice->samples.items[arrival->sample].stack = stack;
	return NULL;
}

struct error *intake_flush(struct intake *intake, struct stacks *stacks)
{
	find_known_callers(intake, stacks);
	prefetch_leaves(intake, stacks);
	for (size_t i = 0; i < intake->count; i++) {
		struct arrival *arrival = &intake->arrivals[i];
		struct error *error = complete_stack(stacks, arrival,
						     intake->frames.items + arrival->first_frame);

		if (error) {
			/* The rest keep waiting, so no slice is sealed with a sample that has no
			 * stack. */
			intake->count -= i;
			memmove(intake->arrivals, arrival, intake->count * sizeof(*arrival));
			return error;
		}
	}
	empty(intake);
	return NULL;
}

struct error *intake_make_room(struct intake *intake, struct stacks *stacks, size_t depth)
{
	if (intake->count == INTAKE_BATCH)
		TRY(intake_flush(intake, stacks));
	TRY(vector_reserve(&intake->frames, intake->frames.count + depth));
	return vector_reserve(&intake->held, intake->held.count + depth);
}

void intake_add(struct intake *intake, struct arrival arrival, const struct frame_key *frames,
		size_t depth)
{
	struct mapping *last = intake->held.count ? *vector_last(&intake->held) : NULL;
	struct frame_key *copies = intake->frames.items + intake->frames.count;

	for (size_t i = 0; i < depth; i++) {
		copies[i] = frames[i];
		if (frames[i].mapping == last || !frames[i].mapping)
			continue;
		last = intake->held.items[intake->held.count++] = mapping_hold(frames[i].mapping);
		binary_use_again(last->binary);
	}
	arrival.first_frame = intake->frames.count;
	arrival.left = depth;
	intake->frames.count += depth;
	intake->arrivals[intake->count++] = arrival;
}
