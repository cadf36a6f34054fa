#include "history/stacks.h"

#include "base/huge.h"

#define FIRST_BRANCH_SLOTS 256

struct error *stacks_init(struct stacks *stacks)
{
	TRY(pool_init(&stacks->frames, sizeof(struct frame), sizeof(struct frame_key),
		      POOL_MAX_ENTRIES, "addresses"));
	TRY_ALLOC(stacks->branches = calloc(FIRST_BRANCH_SLOTS, sizeof(*stacks->branches)));
	stacks->branch_slots = FIRST_BRANCH_SLOTS;
	return pool_init(&stacks->nodes, sizeof(struct stack), sizeof(struct stack_key),
			 POOL_MAX_ENTRIES, "stacks");
}

static void let_go_of_mapping(const struct frame *frame)
{
	if (frame->key.mapping) {
		binary_unuse(frame->key.mapping->binary);
		mapping_release(frame->key.mapping);
	}
}

void stacks_deinit(struct stacks *stacks)
{
	pool_for_each(id, &stacks->frames)
		let_go_of_mapping(frame_at(stacks, id));
	pool_deinit(&stacks->frames);
	pool_deinit(&stacks->nodes);
	free(TAKE(stacks->branches));
}

size_t stacks_bytes(const struct stacks *stacks)
{
	return pool_bytes(&stacks->frames) + pool_bytes(&stacks->nodes) +
	       stacks->branch_slots * sizeof(*stacks->branches);
}

struct error *stacks_add_frame(struct stacks *stacks, const struct frame_key *key,
			       const struct whereabouts *where, uint32_t *id)
{
	TRY(pool_add(&stacks->frames, key, id));
	if (key->mapping)
		binary_use(mapping_hold(key->mapping)->binary, where);
	return NULL;
}

static ALWAYS_INLINE void place_branch(struct stacks *stacks, struct branch branch)
{
	uint32_t at = branch_home(stacks, branch.hash);

	while (stacks->branches[at].stack)
		at = branch_after(stacks, at);
	stacks->branches[at] = branch;
}

/* Slots are in the order of their hashes, so this reads and writes memory in sequence. */
static struct error *grow_branches(struct stacks *stacks)
{
	uint32_t old_slots = stacks->branch_slots, slots = old_slots + old_slots / 2;
	struct branch *grown = huge_calloc(slots, sizeof(*grown));

	TRY_ALLOC(grown);

	AUTO_FREE struct branch *old = TAKE_OR(stacks->branches, grown);

	stacks->branch_slots = slots;
	for (uint32_t at = 0; at < old_slots; at++)
		if (old[at].stack)
			place_branch(stacks, old[at]);
	return NULL;
}

static uint32_t branch_distance(const struct stacks *stacks, uint32_t from, uint32_t to)
{
	return to >= from ? to - from : to + stacks->branch_slots - from;
}

static void remove_branch(struct stacks *stacks, uint32_t id, struct stack_key key)
{
	struct branch *branches = stacks->branches;
	uint32_t hole =
		branch_home(stacks, branch_hash(key.caller, &frame_at(stacks, key.frame)->key));

	while (branches[hole].stack != id)
		hole = branch_after(stacks, hole);
	for (uint32_t at = hole; branches[at = branch_after(stacks, at)].stack;) {
		if (branch_distance(stacks, branch_home(stacks, branches[at].hash), at) >=
		    branch_distance(stacks, hole, at)) {
			branches[hole] = branches[at];
			hole = at;
		}
	}
	branches[hole].stack = 0;
	stacks->branch_count--;
}

struct error *stacks_add(struct stacks *stacks, struct stack_key key, uint32_t *id)
{
	struct stack *caller = key.caller ? stack_at(stacks, key.caller) : NULL;
	struct frame *frame = frame_at(stacks, key.frame);

	if (UNLIKELY(stacks->branch_count >= stacks->branch_slots / 4 * 3))
		TRY(grow_branches(stacks));
	TRY(pool_claim(&stacks->nodes, id));
	*stack_at(stacks, *id) = (struct stack){ .key = key };
	frame->link.references++;
	if (caller)
		caller->link.references++;
	if (caller && !caller->link.next) {
		caller->link.next = *id;
	} else {
		place_branch(stacks, (struct branch){ branch_hash(key.caller, &frame->key), *id });
		stacks->branch_count++;
	}
	return NULL;
}

static void frame_release(struct stacks *stacks, uint32_t id)
{
	struct frame *frame = frame_at(stacks, id);

	if (--frame->link.references)
		return;
	let_go_of_mapping(frame);
	pool_remove(&stacks->frames, id);
}

void stack_release(struct stacks *stacks, uint32_t id)
{
	while (id && !--stack_at(stacks, id)->link.references) {
		struct stack_key key = stack_at(stacks, id)->key;

		if (key.caller && stack_at(stacks, key.caller)->link.next == id)
			stack_at(stacks, key.caller)->link.next = 0;
		else
			remove_branch(stacks, id, key);
		pool_vacate(&stacks->nodes, id);
		frame_release(stacks, key.frame);
		id = key.caller;
	}
}

struct error *frame_function(struct frame *frame, const struct function **function)
{
	const struct frame_key *key = &frame->key;

	if (key->mapping && frame->epoch != binary_epoch(key->mapping->binary)) {
		TRY(binary_function_at(key->mapping->binary, frame_offset(key), key->version,
				       key->kind == FRAME_RETURN, &frame->function));
		frame->epoch = frame->function->kind == FUNCTION_PENDING
				       ? 0
				       : binary_epoch(key->mapping->binary);
	}
	*function = frame->function;
	return NULL;
}
