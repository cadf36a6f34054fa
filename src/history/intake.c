#include "history/intake.h"

#include "history/history.h"

/* Where a search goes on, after the memory that it asked for has had time to arrive. */
struct search {
	struct arrival *arrival;
	uint32_t hash, candidate;
};

struct batch {
	const struct stacks *stacks;
	const uint32_t *steps;
	struct search searches[INTAKE_BATCH];
	size_t count;
};

void intake_deinit(struct intake *intake)
{
	vector_free(&intake->steps);
}

static ALWAYS_INLINE struct stack_key next_key(const struct batch *batch,
					       const struct arrival *arrival)
{
	return (struct stack_key){ arrival->known,
				   batch->steps[arrival->first_step + arrival->left - 1] };
}

static ALWAYS_INLINE bool seek_branch(const struct batch *batch, struct search *search)
{
	search->hash = branch_hash(next_key(batch, search->arrival));
	__builtin_prefetch(&batch->stacks->branches[branch_home(batch->stacks, search->hash)]);
	return true;
}

static ALWAYS_INLINE bool find_candidate(const struct batch *batch, struct search *search)
{
	const struct stacks *stacks = batch->stacks;
	uint32_t at = branch_home(stacks, search->hash);

	while (stacks->branches[at].stack && stacks->branches[at].hash != search->hash)
		at = branch_after(stacks, at);
	if (!(search->candidate = stacks->branches[at].stack))
		return false;

	const struct stack *node = stack_at(stacks, search->candidate);

	__builtin_prefetch(node);
	__builtin_prefetch(node + MIN(search->arrival->left - 1, 4));
	return true;
}

/* Takes the candidate and as many of the nodes after it as match. False if that was the end. */
static ALWAYS_INLINE bool follow_row(const struct batch *batch, struct search *search)
{
	struct arrival *arrival = search->arrival;
	const struct stack *row = stack_at(batch->stacks, search->candidate);
	const uint32_t *step = &batch->steps[arrival->first_step + arrival->left - 1];
	uint32_t most =
		MIN(arrival->left, stacks_in_row_after(batch->stacks, search->candidate) + 1);
	uint32_t taken = 1;

	if (!stack_is(row, next_key(batch, arrival)))
		return false;
	while (taken < most &&
	       stack_is(&row[taken], (struct stack_key){ search->candidate + taken - 1, *--step }))
		taken++;
	arrival->known = search->candidate + taken - 1;
	arrival->left -= taken;
	return arrival->left && seek_branch(batch, search);
}

/* Takes one step in each search, and keeps those that go on. */
static ALWAYS_INLINE void step_all(struct batch *batch,
				   bool (*step)(const struct batch *, struct search *))
{
	size_t kept = 0;

	for (size_t i = 0, count = batch->count; i < count; i++) {
		struct search search = batch->searches[i];

		if (step(batch, &search))
			batch->searches[kept++] = search;
	}
	batch->count = kept;
}

/* Only a head start: it may stop short, and it misses what the batch itself is about to add. */
static void find_known_callers(struct intake *intake, const struct stacks *stacks)
{
	struct batch batch;

	batch.stacks = stacks;
	batch.steps = intake->steps.items;
	batch.count = intake->count;
	for (size_t i = 0; i < batch.count; i++)
		batch.searches[i] = (struct search){ .arrival = &intake->arrivals[i] };
	step_all(&batch, seek_branch);
	while (batch.count) {
		step_all(&batch, find_candidate);
		step_all(&batch, follow_row);
	}
}

static void prefetch_new_frames(const struct intake *intake, const struct stacks *stacks)
{
	for (size_t i = 0; i < intake->count; i++) {
		const struct arrival *arrival = &intake->arrivals[i];

		if (arrival->left && arrival->known)
			stacks_prefetch(stacks, arrival->known,
					intake->steps.items + arrival->first_step, arrival->left);
	}
}

static struct error *complete_stack(struct stacks *stacks, const struct arrival *arrival,
				    const uint32_t *steps)
{
	uint32_t stack = arrival->known;

	if (arrival->left)
		TRY(stacks_intern(stacks, &stack, steps, arrival->left));
	stack_at(stacks, stack)->link.references++;
	arrival->slice->samples.items[arrival->sample].stack = stack;
	return NULL;
}

struct error *intake_flush(struct intake *intake, struct stacks *stacks)
{
	find_known_callers(intake, stacks);
	prefetch_new_frames(intake, stacks);
	for (size_t i = 0; i < intake->count; i++) {
		struct arrival *arrival = &intake->arrivals[i];
		struct error *error =
			complete_stack(stacks, arrival, intake->steps.items + arrival->first_step);

		if (error) {
			/* The rest keep waiting, so no slice is sealed without their stacks. */
			intake->count -= i;
			memmove(intake->arrivals, arrival, intake->count * sizeof(*arrival));
			return error;
		}
	}
	intake->count = intake->steps.count = 0;
	return NULL;
}

struct error *intake_prepare(struct intake *intake, struct stacks *stacks, struct chain chain,
			     const struct thread *thread)
{
	if (intake->count == INTAKE_BATCH)
		TRY(intake_flush(intake, stacks));
	TRY(vector_reserve(&intake->steps, intake->steps.count + chain.count));
	return stacks_steps_of(stacks, chain, thread, intake->steps.items + intake->steps.count);
}

void intake_add(struct intake *intake, struct slice *slice, struct chain chain)
{
	intake->arrivals[intake->count++] =
		(struct arrival){ slice, slice->samples.count - 1,
				  .first_step = intake->steps.count, .left = chain.count };
	intake->steps.count += chain.count;
}
