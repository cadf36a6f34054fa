#include "runtime/interpreter/outside.h"

#define READS_PER_WALK 65536

bool outside_wants_definition(struct outside_reading *reading, uint64_t code)
{
	if (!code || !reading->defines || reading->error ||
	    reading->known_count == ARRAY_SIZE(reading->known))
		return false;
	for (size_t i = 0; i < reading->known_count; i++)
		if (reading->known[i] == code)
			return false;
	reading->known[reading->known_count++] = code;
	return true;
}

void outside_add_definition(struct outside_reading *reading,
			    const struct code_definition *definition)
{
	if (!reading->error)
		reading->error = vector_push(&reading->definitions, *definition);
}

/* A caller that has moved on to another call was read together with a callee that had returned. */
static bool agree(const struct walked_stack *a, const struct walked_stack *b)
{
	if (a->count != b->count || (a->is_cut && a->count < MAX_WALKED_FRAMES))
		return false;
	for (uint32_t i = 0; i < a->count; i++)
		if (a->frames[i].code != b->frames[i].code ||
		    (i && a->frames[i].position != b->frames[i].position))
			return false;
	return true;
}

static void walk_twice(void *data)
{
	struct outside_reading *reading = data;
	struct walked_stack again;

	again.count = reading->stack.count = 0;
	remote_begin(&reading->memory, READS_PER_WALK);
	reading->walk(reading, &reading->stack, true);
	remote_begin(&reading->memory, READS_PER_WALK);
	reading->walk(reading, &again, false);
	reading->stack.is_unreadable |= reading->memory.is_denied;
	if (!agree(&reading->stack, &again))
		reading->stack.count = 0;
}

static void reading_deinit(void *data)
{
	struct outside_reading *reading = data;

	vector_free(&reading->definitions);
	error_free(TAKE(reading->error));
}

static struct error *pass_definitions(struct outside_reading *reading,
				      const struct code_sink *codes)
{
	vector_for_each(definition, &reading->definitions)
		TRY(codes->define(codes->context, definition));
	return TAKE(reading->error);
}

struct error *outside_read(struct workers *workers, struct outside_reading *reading,
			   const struct code_sink *codes)
{
	struct worker_call call = { .run = walk_twice,
				    .data = reading,
				    .size = reading->size,
				    .discard = reading_deinit,
				    .key = reading->memory.source.pid,
				    .reads_memory = true };

	if (!workers_call(workers, call))
		return NULL;
	for (uint32_t i = 0; i < reading->stack.count; i++)
		if (codes->is_known(codes->context, reading->stack.frames[i].code))
			reading->known[reading->known_count++] = reading->stack.frames[i].code;
	/* Code can be copied only while it runs, so new code takes a walk of its own. */
	reading->defines = reading->known_count < reading->stack.count;
	if (reading->defines && !workers_call(workers, call))
		reading->stack.count = 0;

	struct error *error = pass_definitions(reading, codes);

	reading_deinit(reading);
	return error;
}
