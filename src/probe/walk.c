#include "probe/walk.h"

#include "probe/names.h"

struct lead {
	uint64_t offset;
	int32_t depth;
};

/* A function or a cold part that the walk has entered. */
struct part {
	const struct symbol *symbol;
	/* The least depth at a call or a switch is assumed for the code that no jump leads to. */
	int32_t hidden_depth;
	bool has_hidden_code, has_switch, is_swept;
};

struct walker {
	struct walk *walk;
	struct probe_image *image;
	VECTOR(struct lead) leads;
	struct part parts[MAX_WALKED_PARTS];
	size_t part_count, uncovered_count;
	bool is_depth_assumed;
};

static void walker_deinit(struct walker *walker)
{
	vector_free(&walker->leads);
}

void walk_deinit(struct walk *walk)
{
	vector_free(&walk->instructions);
	map_deinit(&walk->positions);
	map_deinit(&walk->targets);
}

static struct error *give_up(struct walker *walker)
{
	walker->walk->has_unknown_exit = true;
	return NULL;
}

/* Gives NULL for a stub that jumps on to unknown code, and when there are too many parts. */
static struct part *enter_part(struct walker *walker, const struct symbol *symbol)
{
	const char *name = symbol_name(&walker->image->table, symbol);

	for (size_t i = 0; i < walker->part_count; i++)
		if (walker->parts[i].symbol == symbol)
			return &walker->parts[i];
	if (walker->part_count == MAX_WALKED_PARTS || is_stub_name(name))
		return NULL;
	walker->parts[walker->part_count] =
		(struct part){ .symbol = symbol, .hidden_depth = INT32_MAX };
	return &walker->parts[walker->part_count++];
}

static int32_t depth_after(struct walker *walker, const struct operation *operation, int32_t depth)
{
	if (depth == UNKNOWN_DEPTH || operation->pushed == UNKNOWN_DEPTH)
		return UNKNOWN_DEPTH;

	int64_t after = (int64_t)depth + operation->pushed;

	if (after < 0 && !walker->is_depth_assumed)
		walker->walk->pops_callers_frame = true;
	return after < 0 || after >= INT32_MAX ? UNKNOWN_DEPTH : (int32_t)after;
}

static void note_hidden_code(struct part *part, int32_t depth)
{
	part->has_hidden_code = true;
	part->hidden_depth = MIN(part->hidden_depth, depth);
}

static struct error *follow_jump(struct walker *walker, const struct operation *operation,
				 int32_t depth)
{
	uint64_t target, own;

	if (!code_target(&walker->image->code, operation, &target))
		return give_up(walker);
	/* A library calls its own functions through its PLT, and another may have replaced them. */
	if (probe_image_follow_stub(walker->image, target, &own)) {
		walker->walk->has_unknown_exit = true;
		target = own;
	}
	TRY(map_set(&walker->walk->targets, target, true));
	return vector_push(&walker->leads, (struct lead){ target, depth });
}

static struct error *fall_through(struct walker *walker, const struct part *part,
				  const struct operation *operation, int32_t depth)
{
	uint64_t next = operation_end(operation);
	bool leaves = part ? next - part->symbol->start >= part->symbol->size
			   : symbol_table_find(&walker->image->table, next) != NULL;

	/* A call that ends a function does not come back, and data may follow it. */
	if (leaves && operation->control == CONTROL_CALL)
		return NULL;
	if (leaves && !symbol_table_find(&walker->image->table, next))
		return give_up(walker);
	if (leaves && operation->is_padding)
		return give_up(walker);
	return vector_push(&walker->leads, (struct lead){ next, depth });
}

static struct error *add_leads(struct walker *walker, struct part *part,
			       const struct walked *walked)
{
	const struct operation *operation = &walked->operation;
	int32_t depth = depth_after(walker, operation, walked->depth);

	switch (operation->control) {
	case CONTROL_RETURN:
	case CONTROL_TRAP:
		return NULL;
	case CONTROL_JUMP:
		return follow_jump(walker, operation, depth);
	case CONTROL_INDIRECT_JUMP:
		if (!part)
			return give_up(walker);
		part->has_switch = true;
		note_hidden_code(part, depth);
		/* A tail call needs the frame to be gone. */
		return depth > 0 ? NULL : give_up(walker);
	case CONTROL_BRANCH:
		TRY(follow_jump(walker, operation, depth));
		break;
	case CONTROL_CALL:
		/* Go checks its stack by a call without a frame, which leads to no handler. */
		if (part && depth)
			note_hidden_code(part, depth);
		break;
	case CONTROL_NEXT:
		break;
	}
	return fall_through(walker, part, operation, depth);
}

static struct error *follow(struct walker *walker, struct lead lead)
{
	struct walk *walk = walker->walk;
	const struct symbol *symbol = symbol_table_find(&walker->image->table, lead.offset);
	struct part *part = symbol ? enter_part(walker, symbol) : NULL;
	uint64_t position = map_get(&walk->positions, lead.offset);
	struct walked fresh = { .depth = lead.depth };

	if (position) {
		struct walked *known = &walk->instructions.items[position - 1];

		/* The path through a call that never returns can have brought too great a depth. */
		if (lead.depth >= known->depth)
			return NULL;
		known->depth = known->was_revised ? UNKNOWN_DEPTH : lead.depth;
		known->was_revised = true;
		return add_leads(walker, part, known);
	}
	walker->uncovered_count += !symbol;
	if (symbol ? !part : walker->uncovered_count > MAX_UNCOVERED_INSTRUCTIONS)
		return give_up(walker);
	if (walk->instructions.count == MAX_WALKED_INSTRUCTIONS ||
	    !code_decode(&walker->image->code, lead.offset, &fresh.operation))
		return give_up(walker);
	TRY(vector_push(&walk->instructions, fresh));
	TRY(map_set(&walk->positions, lead.offset, walk->instructions.count));
	return add_leads(walker, part, &fresh);
}

static struct error *follow_from(struct walker *walker, uint64_t offset, int32_t depth)
{
	TRY(follow(walker, (struct lead){ offset, depth }));
	while (walker->leads.count) {
		walker->leads.count--;
		TRY(follow(walker, walker->leads.items[walker->leads.count]));
	}
	return NULL;
}

static bool is_instruction_start(struct probe_code *code, const u32_vector *starts, uint32_t offset)
{
	size_t after = PARTITION_POINT(i, starts->count, starts->items[i] <= offset);
	struct operation operation;

	if (!after)
		return false;

	uint32_t start = starts->items[after - 1];

	return offset == start || (offset == start + 1 && code_decode(code, start, &operation) &&
				   operation.begins_with_lock);
}

/* Lists the instructions of @symbol, or none if there is any sign of data among them. */
static struct error *list_instructions(struct probe_code *code, const struct symbol *symbol,
				       u32_vector *starts)
{
	uint64_t at = symbol->start, end = at + symbol->size, target;
	AUTO_VECTOR u32_vector targets = {};
	struct operation operation;

	while (at < end && starts->count < MAX_WALKED_INSTRUCTIONS &&
	       code_decode(code, at, &operation)) {
		if (code_target(code, &operation, &target) && target > symbol->start &&
		    target < end) {
			if (operation.control == CONTROL_NEXT)
				break;
			TRY(vector_push(&targets, (uint32_t)target));
		}
		TRY(vector_push(starts, (uint32_t)at));
		at = operation_end(&operation);
	}
	if (at != end)
		starts->count = 0;
	vector_for_each(wanted, &targets)
		if (!is_instruction_start(code, starts, *wanted))
			starts->count = 0;
	return NULL;
}

/* A jump table can lead straight into a cold part, which is then known only by its name. */
static void enter_cold_parts(struct walker *walker, const struct part *hot)
{
	const struct symbol_table *table = &walker->image->table;
	const char *name = symbol_name(table, hot->symbol);
	size_t length = strlen(name);

	vector_for_each(symbol, &table->symbols) {
		const char *other = symbol_name(table, symbol);

		if (strncmp(other, name, length) != 0 || cold_suffix(other) != other + length)
			continue;

		struct part *cold = enter_part(walker, symbol);

		if (cold)
			note_hidden_code(cold, hot->hidden_depth);
		else
			walker->walk->has_unknown_exit = true;
	}
}

static struct error *sweep(struct walker *walker, struct part *part)
{
	AUTO_VECTOR u32_vector starts = {};
	struct operation operation;

	part->is_swept = true;
	TRY(list_instructions(&walker->image->code, part->symbol, &starts));
	if (!starts.count)
		return give_up(walker);
	vector_for_each(start, &starts)
		if (!map_get(&walker->walk->positions, *start) &&
		    code_decode(&walker->image->code, *start, &operation) && !operation.is_padding)
			TRY(follow_from(walker, *start, part->hidden_depth));
	if (part->has_switch && part->symbol->name)
		enter_cold_parts(walker, part);
	return NULL;
}

static struct part *next_to_sweep(struct walker *walker)
{
	for (size_t i = 0; i < walker->part_count; i++)
		if (walker->parts[i].has_hidden_code && !walker->parts[i].is_swept)
			return &walker->parts[i];
	return NULL;
}

static bool has_overlap(const struct walk *walk)
{
	vector_for_each(walked, &walk->instructions)
		for (uint64_t i = 1 + walked->operation.begins_with_lock;
		     i < walked->operation.size; i++)
			if (map_get(&walk->positions, walked->operation.offset + i))
				return true;
	return false;
}

struct error *walk_function(struct walk *walk, struct probe_image *image, uint64_t start)
{
	AUTO(walker_deinit) struct walker walker = { .walk = walk, .image = image };

	TRY(follow_from(&walker, start, 0));
	walker.is_depth_assumed = true;
	for (struct part *part; (part = next_to_sweep(&walker));)
		TRY(sweep(&walker, part));
	walk->has_overlap = has_overlap(walk);
	return NULL;
}
