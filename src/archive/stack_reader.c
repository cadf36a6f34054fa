#include "archive/stack_columns.h"

/* The slots of so many stacks are fetched side by side. */
#define STACKS_PER_BATCH 64
#define BATCHES_PER_STEP 128
/* No chain that fits a record is deeper. */
#define MAX_DEPTH RECORD_MAX_SIZE

typedef VECTOR(struct mapping) mapping_vector;

/* What the frames of one file are read with. */
struct frame_source {
	struct cursor *code;
	const struct open_head *head;
	const binary_vector *binaries;
	mapping_vector *mappings;
};

void stack_reader_deinit(struct stack_reader *reader)
{
	sampled_maps_release(TAKE(reader->maps));
	map_deinit(&reader->mapped);
	vector_free(&reader->frames);
	vector_free(&reader->callees);
	vector_free(&reader->stacks);
	vector_free(&reader->path);
}

static struct error *add_mapping(struct stack_reader *reader, const struct frame_source *source)
{
	uint64_t binary = cursor_varint(source->code);
	struct mapping mapping = { .start = cursor_varint(source->code) };
	uint64_t length = cursor_varint(source->code);

	mapping.end = mapping.start + length;
	mapping.offset = cursor_varint(source->code);
	if (binary >= source->binaries->count || mapping.end < mapping.start)
		return sums_make_no_sense();
	mapping.binary = source->binaries->items[binary];
	TRY(vector_push(source->mappings, mapping));

	uint64_t facts[] = { mapping.binary->serial, mapping.offset, length };
	uint64_t key = hash_bytes(facts, sizeof(facts));
	const struct sampled_vma *known = map_get_pointer(&reader->mapped, key);

	if (known && known->binary == mapping.binary && known->offset == mapping.offset &&
	    known->end - known->start == length)
		return NULL;
	TRY(sampled_maps_add(reader->maps, mapping));
	return map_set_pointer(&reader->mapped, key, reader->maps->first);
}

static struct error *get_native(struct stack_reader *reader, const struct frame_source *source,
				struct frame_key *frame)
{
	uint64_t number = cursor_varint(source->code);

	if (!number)
		return NULL;
	if (number == source->mappings->count + 1)
		TRY(add_mapping(reader, source));
	if (number > source->mappings->count)
		return sums_make_no_sense();

	const struct mapping *mapping = &source->mappings->items[number - 1];

	if (frame->offset - mapping->offset >= mapping->end - mapping->start)
		return sums_make_no_sense();
	frame->binary = mapping->binary;

	uint64_t time = binary_is_jit(frame->binary) ? cursor_varint(source->code) : 0;

	if (!time)
		return NULL;
	return binary_version_at(frame->binary, frame_code_offset(frame),
				 head_wall_time(source->head, time), &frame->version);
}

static struct error *get_script(struct stack_reader *reader, struct cursor *code,
				struct frame_key *frame)
{
	const struct frame_key *before = &vector_last(&reader->frames)->key;
	struct script_function *script = frame_is_script(before) ? before->script : NULL;

	if (cursor_varint(code)) {
		const char *path = cursor_string(code);
		const char *name = cursor_string(code);
		uint32_t first_line = cursor_varint(code);

		TRY(machine_get_script(&reader->loader->session->machine, path, name, first_line,
				       cursor_varint(code), &script));
	}
	if (!script)
		return sums_make_no_sense();
	*frame = script_frame(script, frame->offset);
	return NULL;
}

static struct error *get_mark(struct cursor *code, struct frame_key *frame)
{
	uint64_t number = cursor_varint(code);

	if (frame->kind == FRAME_BROKEN && number != NOT_CUT && number < CUT_KINDS)
		*frame = broken_frame(number);
	else if (frame->kind == FRAME_NOTE && number < ARRAY_SIZE(stored_notes))
		*frame = note_frame(stored_notes[number]);
	else
		return sums_make_no_sense();
	return NULL;
}

static struct error *get_frames(struct stack_reader *reader, const struct frame_source *source)
{
	struct cursor *offsets = &reader->columns[SUMS_OFFSETS];
	uint64_t offset = 0;

	while (offsets->left) {
		uint8_t first = cursor_u8(source->code);
		struct frame_key frame = { .cpumode = first & PERF_RECORD_MISC_CPUMODE_MASK,
					   .kind = first >> FRAME_KIND_SHIFT };

		frame.offset = offset = cursor_near(offsets, offset);
		if (frame.kind == FRAME_EXACT || frame.kind == FRAME_RETURN)
			TRY(get_native(reader, source, &frame));
		else if (frame.kind == FRAME_SCRIPT)
			TRY(get_script(reader, source->code, &frame));
		else
			TRY(get_mark(source->code, &frame));
		if (source->code->overrun)
			return sums_make_no_sense();
		TRY(vector_push(&reader->frames, (struct read_frame){ .key = frame }));
	}
	return NULL;
}

static struct error *get_callees(struct stack_reader *reader)
{
	struct cursor *column = &reader->columns[SUMS_CALLEES];

	vector_for_each(frame, &reader->frames) {
		uint64_t callee = 0;

		frame->first_callee = reader->callees.count;
		for (uint64_t left = cursor_varint(column); left; left--) {
			callee += cursor_varint(column);
			if (!callee || callee >= reader->frames.count || column->overrun)
				return sums_make_no_sense();
			TRY(vector_push(&reader->callees, callee));
		}
	}
	return vector_push(&reader->frames,
			   (struct read_frame){ .first_callee = reader->callees.count });
}

struct error *stack_reader_begin(struct stack_reader *reader, struct cursor *columns,
				 const struct open_head *head, const binary_vector *binaries)
{
	AUTO_VECTOR mapping_vector mappings = {};

	if (!reader->maps)
		TRY(sampled_maps_new(&reader->loader->session->machine, &reader->maps));
	reader->columns = columns;
	reader->frames.count = reader->callees.count = reader->stacks.count = reader->path.count =
		0;
	TRY(vector_fill(&reader->frames, 1));
	TRY(vector_fill(&reader->stacks, 1));
	TRY(vector_fill(&reader->path, 1));
	TRY(get_frames(reader,
		       &(struct frame_source){ &columns[SUMS_CODE], head, binaries, &mappings }));
	return get_callees(reader);
}

/*
 * Appends the next stack, without an id, where there is room. @caller gets the number of its
 * caller.
 */
static ALWAYS_INLINE struct error *get_stack(struct stack_reader *reader, uint32_t *caller,
					     uint64_t *hash)
{
	const struct stacks *stacks = &reader->loader->session->history.stacks;
	uint64_t returns = cursor_varint(&reader->columns[SUMS_RETURNS]);
	uint64_t rank = cursor_varint(&reader->columns[SUMS_RANKS]);

	if (returns >= reader->path.count || reader->path.count > MAX_DEPTH)
		return sums_make_no_sense();
	reader->path.count -= returns;

	struct stack_path_step above = *vector_last(&reader->path);
	const struct read_frame *calling = &reader->frames.items[above.frame];

	if (rank >= calling[1].first_callee - calling->first_callee)
		return sums_make_no_sense();

	uint32_t frame = reader->callees.items[calling->first_callee + rank];

	*caller = above.number;
	*hash = stacks_hash_callee(stacks, above.hash, &reader->frames.items[frame].key);
	reader->path.items[reader->path.count++] =
		(struct stack_path_step){ reader->stacks.count, frame, *hash };
	reader->stacks.items[reader->stacks.count++] = (struct read_stack){ .frame = frame };
	return NULL;
}

static struct error *read_batch(struct stack_reader *reader)
{
	struct session *session = reader->loader->session;
	struct stacks *stacks = &session->history.stacks;
	uint64_t hashes[STACKS_PER_BATCH];
	uint32_t callers[STACKS_PER_BATCH];
	size_t first = reader->stacks.count, count = 0;

	TRY(vector_reserve(&reader->stacks, first + STACKS_PER_BATCH));
	TRY(vector_reserve(&reader->path, reader->path.count + STACKS_PER_BATCH));
	for (; count < STACKS_PER_BATCH && stack_reader_has_more(reader); count++)
		TRY(get_stack(reader, &callers[count], &hashes[count]));
	if (session->options.leaves_only || reader->cuts_all)
		return NULL;
	stacks_prefetch_hashes(stacks, hashes, count);
	for (size_t i = 0; i < count; i++) {
		struct read_stack *stack = &reader->stacks.items[first + i];
		uint32_t caller = reader->stacks.items[callers[i]].id;

		if (callers[i] && !caller)
			continue;
		if (stacks->nodes.count < reader->max_stacks)
			TRY(stacks_keep_callee(stacks, caller,
					       &reader->frames.items[stack->frame].key, hashes[i],
					       &stack->id));
		else
			stack->id = stacks_find(stacks, hashes[i]);
	}
	return NULL;
}

struct error *stack_reader_step(struct stack_reader *reader)
{
	for (size_t i = 0; i < BATCHES_PER_STEP; i++)
		TRY(read_batch(reader));
	return NULL;
}

/* Where callers are asked for, the frame stands under the mark of a stack that is not whole. */
static struct error *keep_alone(struct session *session, struct read_frame *frame)
{
	struct stacks *stacks = &session->history.stacks;
	struct frame_key mark = broken_frame(CUT_AT_LIMIT);
	uint32_t root = 0;
	uint64_t hash = 0;

	if (!session->options.leaves_only) {
		hash = stacks_hash_callee(stacks, 0, &mark);
		TRY(stacks_keep_callee(stacks, 0, &mark, hash, &root));
	}
	return stacks_keep_callee(stacks, root, &frame->key,
				  stacks_hash_callee(stacks, hash, &frame->key), &frame->alone);
}

struct error *stack_reader_get(struct stack_reader *reader, uint64_t number, uint32_t *result)
{
	if (!number || number >= reader->stacks.count)
		return sums_make_no_sense();

	const struct read_stack *stack = &reader->stacks.items[number];
	struct read_frame *frame = &reader->frames.items[stack->frame];

	if (!stack->id && !frame->alone)
		TRY(keep_alone(reader->loader->session, frame));
	*result = stack->id ? stack->id : frame->alone;
	return NULL;
}
