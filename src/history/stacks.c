#include "history/stacks.h"

struct error *stacks_init(struct stacks *stacks)
{
	TRY(pool_init(&stacks->frames, sizeof(struct frame), sizeof(struct frame_key),
		      POOL_MAX_ENTRIES, "addresses"));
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
}

struct error *stacks_add_frame(struct stacks *stacks, const struct frame_key *key,
			       const struct whereabouts *where, uint32_t *id)
{
	TRY(pool_add(&stacks->frames, key, id));
	if (key->mapping)
		binary_use(mapping_hold(key->mapping)->binary, where);
	return NULL;
}

struct error *stacks_add(struct stacks *stacks, struct stack_key key, uint32_t *id)
{
	TRY(pool_add(&stacks->nodes, &key, id));
	frame_at(stacks, key.frame)->link.references++;
	if (key.caller)
		stack_at(stacks, key.caller)->link.references++;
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

		pool_remove(&stacks->nodes, id);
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
