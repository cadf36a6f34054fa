#include "history/stacks.h"

#include <errno.h>
#include <sys/random.h>

#include "base/huge.h"

#define FIRST_SLOTS 1024

_Static_assert(sizeof(struct frame_key) == 3 * sizeof(uint64_t), "the hash takes three words");

struct error *stacks_init(struct stacks *stacks)
{
	TRY(pool_init(&stacks->frames, sizeof(struct frame), sizeof(struct frame_key),
		      POOL_MAX_ENTRIES, "addresses"));
	TRY(pool_init(&stacks->nodes, sizeof(struct stack), 0, POOL_MAX_ENTRIES, "stacks"));
	TRY_ALLOC(stacks->slots = calloc(FIRST_SLOTS, sizeof(*stacks->slots)));
	stacks->slot_count = FIRST_SLOTS;
	if (getrandom(stacks->seeds, sizeof(stacks->seeds), 0) != sizeof(stacks->seeds))
		return error_system(errno, "cannot get random bytes");
	return NULL;
}

static void let_go_of_code(const struct frame_key *frame)
{
	if (frame_binary(frame))
		binary_unuse(frame_binary(frame));
	if (frame_is_script(frame))
		script_release(frame->script);
}

void stacks_deinit(struct stacks *stacks)
{
	pool_for_each(id, &stacks->frames)
		let_go_of_code(&frame_at(stacks, id)->key);
	pool_deinit(&stacks->frames);
	pool_deinit(&stacks->nodes);
	free(TAKE(stacks->slots));
}

size_t stacks_bytes(const struct stacks *stacks)
{
	return pool_bytes(&stacks->frames) + pool_bytes(&stacks->nodes) +
	       stacks->slot_count * sizeof(*stacks->slots);
}

void stacks_hash(const struct stacks *stacks, struct chain chain, struct frame_key *copy,
		 uint64_t *hashes)
{
	/* The stores below cannot change a copy, so its seeds stay in registers. */
	const struct stacks seeded = { .seeds = { stacks->seeds[0], stacks->seeds[1],
						  stacks->seeds[2] } };
	uint64_t hash = 0;

	for (size_t i = chain.count; i--;) {
		const struct frame_key *frame = &chain.frames[i];

		hash = stacks_hash_callee(&seeded, hash, frame);
		frame_key_set(&copy[i], frame->binary, frame->offset, frame_tail(frame));
		hashes[i] = hash;
	}
}

static ALWAYS_INLINE uint32_t home_slot(const struct stacks *stacks, uint32_t hash_high)
{
	return (uint64_t)hash_high * stacks->slot_count >> 32;
}

static ALWAYS_INLINE uint32_t slot_after(const struct stacks *stacks, uint32_t slot)
{
	return slot + 1 == stacks->slot_count ? 0 : slot + 1;
}

/* The first slot from @at on that is free or has this half of a hash. */
static ALWAYS_INLINE uint32_t probe(const struct stacks *stacks, uint32_t at, uint32_t hash_high)
{
	while (stacks->slots[at].stack && stacks->slots[at].hash_high != hash_high)
		at = slot_after(stacks, at);
	return at;
}

/* Returns 0 if there is none. */
static ALWAYS_INLINE uint32_t find_stack(const struct stacks *stacks, uint64_t hash)
{
	for (uint32_t at = home_slot(stacks, hash >> 32);; at = slot_after(stacks, at)) {
		at = probe(stacks, at, hash >> 32);

		uint32_t id = stacks->slots[at].stack;

		if (!id || stack_at(stacks, id)->hash_low == (uint32_t)hash)
			return id;
	}
}

static ALWAYS_INLINE void fill_slot(struct stacks *stacks, struct stack_slot slot)
{
	uint32_t at = home_slot(stacks, slot.hash_high);

	while (stacks->slots[at].stack)
		at = slot_after(stacks, at);
	stacks->slots[at] = slot;
}

/* Slots are in the order of their hashes, so this reads and writes memory in sequence. */
static struct error *grow_slots(struct stacks *stacks)
{
	uint32_t old_count = stacks->slot_count, count = 2 * old_count;
	struct stack_slot *old = stacks->slots, *grown = dense_calloc(count, sizeof(*grown));

	TRY_ALLOC(grown);
	stacks->slots = grown;
	stacks->slot_count = count;
	for (uint32_t at = 0; at < old_count; at++)
		if (old[at].stack)
			fill_slot(stacks, old[at]);
	free(old);
	return NULL;
}

static uint32_t slot_distance(const struct stacks *stacks, uint32_t from, uint32_t to)
{
	return to >= from ? to - from : to + stacks->slot_count - from;
}

/* The later slots of the run move up, so that no search ends at the hole too early. */
static void empty_slot(struct stacks *stacks, uint32_t id)
{
	struct stack_slot *slots = stacks->slots;
	uint32_t hole = home_slot(stacks, stack_at(stacks, id)->hash_high);

	while (slots[hole].stack != id)
		hole = slot_after(stacks, hole);
	for (uint32_t at = slot_after(stacks, hole); slots[at].stack; at = slot_after(stacks, at)) {
		uint32_t home = home_slot(stacks, slots[at].hash_high);

		if (slot_distance(stacks, home, at) >= slot_distance(stacks, hole, at)) {
			slots[hole] = slots[at];
			hole = at;
		}
	}
	slots[hole].stack = 0;
}

static ALWAYS_INLINE const uint32_t *frame_bucket(const struct stacks *stacks,
						  const struct frame_key *frame)
{
	return pool_bucket(&stacks->frames, frame, sizeof(*frame));
}

static ALWAYS_INLINE void prefetch_slots(const struct stacks *stacks,
					 const struct hashed_chain *chain, size_t first, size_t end)
{
	for (size_t depth = first; depth < MIN(end, chain->count); depth++)
		__builtin_prefetch(&stacks->slots[home_slot(stacks, chain->hashes[depth] >> 32)]);
}

void stacks_prefetch(const struct stacks *stacks, const struct hashed_chain *chains, size_t count)
{
	const struct hashed_chain *searching[MAX_PREFETCHED_CHAINS];
	const uint32_t *buckets[4 * MAX_PREFETCHED_CHAINS];
	size_t missed = 0;

	assert(count <= MAX_PREFETCHED_CHAINS);
	for (size_t i = 0; i < count; i++) {
		searching[i] = &chains[i];
		prefetch_slots(stacks, &chains[i], 0, 2);
	}
	/*
	 * Each round goes one caller further out in the chains that have not been found. The later
	 * rounds are too short to hide a miss, so slots are fetched ever further ahead.
	 */
	for (size_t depth = 0; count; depth++) {
		size_t kept = 0;

		for (size_t i = 0; i < count; i++) {
			const struct hashed_chain *chain = searching[i];
			uint32_t high = chain->hashes[depth] >> 32;
			uint32_t id =
				stacks->slots[probe(stacks, home_slot(stacks, high), high)].stack;

			if (id) {
				stack_prefetch(stacks, id);
				continue;
			}
			if (missed < ARRAY_SIZE(buckets)) {
				buckets[missed] = frame_bucket(stacks, &chain->frames[depth]);
				__builtin_prefetch(buckets[missed++]);
			}
			if (depth + 1 == chain->count)
				continue;
			prefetch_slots(stacks, chain, 2 * depth + 2, 2 * depth + 4);
			searching[kept++] = chain;
		}
		count = kept;
	}
	for (size_t i = 0; i < missed; i++)
		if (*buckets[i])
			frame_prefetch(stacks, *buckets[i]);
}

static struct error *add_frame(struct stacks *stacks, const struct frame_key *frame,
			       const struct thread *thread, uint32_t *id)
{
	TRY(pool_add(&stacks->frames, frame, id));
	if (frame_is_script(frame)) {
		struct mapped_by where = {};

		if (thread)
			where = process_mapped_by(thread->process, thread->tid, 0, 0);
		binary_use(script_hold(frame->script)->binary, &where);
	} else if (frame->binary) {
		binary_use_again(frame->binary);
	}
	return NULL;
}

/* Moves @stack down to a new callee, which takes over the reference to it and gets one itself. */
static ALWAYS_INLINE struct error *
add_callee(struct stacks *stacks, const struct hashed_chain *chain, size_t depth, uint32_t *stack)
{
	const struct frame_key *key = &chain->frames[depth];
	uint32_t frame = pool_find(&stacks->frames, key, sizeof(*key), sizeof(struct frame)), id;
	uint64_t hash = chain->hashes[depth];

	if (UNLIKELY(stacks->nodes.count >= stacks->slot_count / 4 * 3))
		TRY(grow_slots(stacks));
	if (!frame)
		TRY(add_frame(stacks, key, chain->thread, &frame));
	frame_at(stacks, frame)->link.references++;

	struct error *error = pool_claim(&stacks->nodes, &id);

	if (error) {
		frame_release(stacks, frame);
		return error;
	}
	*stack_at(stacks, id) = (struct stack){ .link = { .references = 1, .next = frame },
						.caller = *stack,
						.hash_high = hash >> 32,
						.hash_low = hash };
	fill_slot(stacks, (struct stack_slot){ .hash_high = hash >> 32, .stack = id });
	*stack = id;
	return NULL;
}

struct error *stacks_intern(struct stacks *stacks, const struct hashed_chain *chain,
			    uint32_t *result)
{
	uint32_t stack = 0;
	size_t depth = 0;

	assert(chain->count);
	for (; depth < chain->count; depth++) {
		stack = find_stack(stacks, chain->hashes[depth]);
		if (stack)
			break;
	}
	stack_hold(stacks, stack);
	while (depth--) {
		struct error *error = add_callee(stacks, chain, depth, &stack);

		if (error) {
			stack_release(stacks, stack);
			return error;
		}
	}
	*result = stack;
	return NULL;
}

uint32_t stacks_find(const struct stacks *stacks, uint64_t hash)
{
	return find_stack(stacks, hash);
}

void stacks_prefetch_hashes(const struct stacks *stacks, const uint64_t *hashes, size_t count)
{
	for (size_t i = 0; i < count; i++)
		__builtin_prefetch(&stacks->slots[home_slot(stacks, hashes[i] >> 32)]);
	for (size_t i = 0; i < count; i++) {
		uint32_t high = hashes[i] >> 32;
		uint32_t id = stacks->slots[probe(stacks, home_slot(stacks, high), high)].stack;

		if (id)
			__builtin_prefetch(&stack_at(stacks, id)->hash_low);
	}
}

struct error *stacks_keep_callee(struct stacks *stacks, uint32_t caller,
				 const struct frame_key *frame, uint64_t hash, uint32_t *stack)
{
	*stack = find_stack(stacks, hash);
	if (*stack)
		return NULL;
	*stack = caller;
	stack_hold(stacks, caller);
	return add_callee(stacks,
			  &(struct hashed_chain){ .frames = frame, .hashes = &hash, .count = 1 }, 0,
			  stack);
}

void frame_release(struct stacks *stacks, uint32_t id)
{
	struct frame *frame = frame_at(stacks, id);

	assert(frame->link.references && frame->link.references != POOL_VACANT);
	if (--frame->link.references)
		return;
	let_go_of_code(&frame->key);
	pool_remove(&stacks->frames, id);
}

void stacks_settle_holds(struct stacks *stacks)
{
	for (uint32_t i = 0; i < stacks->hold_count; i++)
		stack_hold(stacks, stacks->holds[i]);
	stacks->hold_count = 0;
}

void stack_release(struct stacks *stacks, uint32_t id)
{
	stacks_settle_holds(stacks);
	while (id) {
		struct stack *node = stack_at(stacks, id);

		assert(node->link.references && node->link.references != POOL_VACANT);
		if (--node->link.references)
			return;
		empty_slot(stacks, id);
		frame_release(stacks, stack_frame(stacks, id));
		pool_vacate(&stacks->nodes, id);
		id = node->caller;
	}
}

struct error *frame_function(struct frame *frame, const struct function **function)
{
	const struct frame_key *key = &frame->key;

	if (frame_is_script(key)) {
		frame->function = &key->script->function;
	} else if (key->binary && frame->epoch != binary_epoch(key->binary)) {
		TRY(binary_function_at(key->binary, key->offset, key->version,
				       key->kind == FRAME_RETURN, &frame->function));
		frame->epoch =
			frame->function->kind == FUNCTION_PENDING ? 0 : binary_epoch(key->binary);
	}
	*function = frame->function;
	return NULL;
}
