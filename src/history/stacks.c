#include "history/stacks.h"

#include "base/huge.h"

#define FIRST_BRANCH_SLOTS 256

struct error *stacks_init(struct stacks *stacks)
{
	TRY(pool_init(&stacks->frames, sizeof(struct frame), sizeof(struct frame_key),
		      POOL_MAX_ENTRIES, "addresses"));
	TRY_ALLOC(stacks->shortcuts = calloc(1u << SHORTCUT_BITS, sizeof(*stacks->shortcuts)));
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
	free(TAKE(stacks->shortcuts));
	free(TAKE(stacks->branches));
}

size_t stacks_bytes(const struct stacks *stacks)
{
	return pool_bytes(&stacks->frames) + pool_bytes(&stacks->nodes) +
	       stacks->branch_slots * sizeof(*stacks->branches);
}

static ALWAYS_INLINE struct shortcut *shortcut_for(const struct stacks *stacks,
						   const struct mapping *mapping, uint32_t step)
{
	return &stacks->shortcuts[hash_mix((uintptr_t)mapping << 24, step) >> (64 - SHORTCUT_BITS)];
}

/* Without a @thread, another frame must be using the mapping already. */
static struct error *add_frame(struct stacks *stacks, const struct frame_key *key,
			       const struct thread *thread, uint32_t *id)
{
	struct mapping *mapping = key->mapping;

	TRY(pool_add(&stacks->frames, key, id));
	if (mapping && thread) {
		struct mapped_by where = process_mapped_by(thread->process, thread->tid,
							   mapping->start, mapping->end);

		binary_use(mapping_hold(mapping)->binary, &where);
	} else if (mapping) {
		binary_use_again(mapping_hold(mapping)->binary);
	}
	return NULL;
}

static struct error *intern_frame(struct stacks *stacks, const struct frame_key *key,
				  const struct thread *thread, uint32_t *id)
{
	uint32_t step = near_step_to(key);
	struct shortcut *shortcut = shortcut_for(stacks, key->mapping, step);

	if (step && shortcut->step == step && shortcut->mapping == key->mapping) {
		*id = shortcut->frame;
		return NULL;
	}
	if (!(*id = pool_find(&stacks->frames, key, sizeof(*key), sizeof(struct frame))))
		TRY(add_frame(stacks, key, thread, id));
	if (step)
		*shortcut = (struct shortcut){ key->mapping, step, *id };
	return NULL;
}

struct error *stacks_steps_of(struct stacks *stacks, struct chain chain,
			      const struct thread *thread, uint32_t *steps)
{
	for (size_t i = 0; i < chain.count; i++) {
		const struct frame_key *frame = &chain.frames[i];
		bool shares_mapping = i + 1 < chain.count && frame[1].mapping == frame->mapping;
		uint32_t id;

		steps[i] = shares_mapping ? near_step_to(frame) : 0;
		if (UNLIKELY(!steps[i])) {
			TRY(intern_frame(stacks, frame, thread, &id));
			steps[i] = far_step(id);
		}
	}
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
	uint32_t hole = branch_home(stacks, branch_hash(key));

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

static ALWAYS_INLINE bool is_branch(uint32_t id, struct stack_key key)
{
	return !key.caller || id != key.caller + 1;
}

/* 0 if it is not there. */
static ALWAYS_INLINE uint32_t find_node(const struct stacks *stacks, struct stack_key key)
{
	uint32_t hash = branch_hash(key), id = key.caller + 1;

	if (key.caller && id < stacks->nodes.end && stack_is(stack_at(stacks, id), key))
		return id;
	for (uint32_t at = branch_home(stacks, hash); (id = stacks->branches[at].stack);
	     at = branch_after(stacks, at))
		if (stacks->branches[at].hash == hash && stack_is(stack_at(stacks, id), key))
			break;
	return id;
}

static ALWAYS_INLINE struct error *add_node(struct stacks *stacks, struct stack_key key,
					    uint32_t frame, uint32_t *id)
{
	if (UNLIKELY(stacks->branch_count >= stacks->branch_slots / 4 * 3))
		TRY(grow_branches(stacks));
	TRY(pool_claim(&stacks->nodes, id));
	*stack_at(stacks, *id) = (struct stack){ .link.next = frame, .key = key };
	frame_at(stacks, frame)->link.references++;
	if (key.caller)
		stack_at(stacks, key.caller)->link.references++;
	if (is_branch(*id, key)) {
		place_branch(stacks, (struct branch){ branch_hash(key), *id });
		stacks->branch_count++;
	}
	return NULL;
}

/* The frame that near steps from @stack start at: its own, but any in that mapping would do. */
static const struct frame_key *origin_of(const struct stacks *stacks, uint32_t stack)
{
	return &frame_at(stacks, stack_frame(stacks, stack))->key;
}

static ALWAYS_INLINE struct error *take_step(struct stacks *stacks, uint32_t step,
					     const struct frame_key **origin, uint32_t *frame)
{
	if (!(step & STEP_NEAR)) {
		*frame = step >> 1;
		*origin = &frame_at(stacks, *frame)->key;
		return NULL;
	}

	struct frame_key key = { .mapping = (*origin)->mapping,
				 .address = (*origin)->mapping->start + (step >> STEP_OFFSET_SHIFT),
				 .cpumode = (*origin)->cpumode,
				 .kind = step & STEP_RETURN ? FRAME_RETURN : FRAME_EXACT };

	return intern_frame(stacks, &key, NULL, frame);
}

struct error *stacks_intern(struct stacks *stacks, uint32_t *stack, const uint32_t *steps,
			    size_t count)
{
	for (uint32_t id;
	     count && (id = find_node(stacks, (struct stack_key){ *stack, steps[count - 1] }));
	     count--)
		*stack = id;

	const struct frame_key *origin = count && *stack ? origin_of(stacks, *stack) : NULL;

	/* Below a new node, everything is new. */
	for (uint32_t frame; count--;) {
		TRY(take_step(stacks, steps[count], &origin, &frame));
		TRY(add_node(stacks, (struct stack_key){ *stack, steps[count] }, frame, stack));
	}
	return NULL;
}

void stacks_prefetch(const struct stacks *stacks, uint32_t stack, const uint32_t *steps,
		     size_t count)
{
	const struct mapping *mapping = origin_of(stacks, stack)->mapping;

	while (count-- && steps[count] & STEP_NEAR)
		__builtin_prefetch(shortcut_for(stacks, mapping, steps[count]));
}

void frame_release(struct stacks *stacks, uint32_t id)
{
	struct frame *frame = frame_at(stacks, id);

	assert(frame->link.references && frame->link.references != POOL_VACANT);
	if (--frame->link.references)
		return;

	struct shortcut *shortcut =
		shortcut_for(stacks, frame->key.mapping, near_step_to(&frame->key));

	if (shortcut->frame == id)
		*shortcut = (struct shortcut){};
	let_go_of_mapping(frame);
	pool_remove(&stacks->frames, id);
}

void stack_release(struct stacks *stacks, uint32_t id)
{
	while (id) {
		struct stack *node = stack_at(stacks, id);
		struct stack_key key = node->key;

		assert(node->link.references && key.step);
		if (--node->link.references)
			return;
		node->key = (struct stack_key){};
		if (is_branch(id, key))
			remove_branch(stacks, id, key);
		frame_release(stacks, stack_frame(stacks, id));
		pool_vacate(&stacks->nodes, id);
		id = key.caller;
	}
}

struct error *frame_function(struct frame *frame, const struct function **function)
{
	const struct frame_key *key = &frame->key;

	if (key->mapping && key->mapping->script) {
		frame->function = &key->mapping->script->function;
	} else if (key->mapping && frame->epoch != binary_epoch(key->mapping->binary)) {
		TRY(binary_function_at(key->mapping->binary, frame_offset(key), key->version,
				       key->kind == FRAME_RETURN, &frame->function));
		frame->epoch = frame->function->kind == FUNCTION_PENDING
				       ? 0
				       : binary_epoch(key->mapping->binary);
	}
	*function = frame->function;
	return NULL;
}
