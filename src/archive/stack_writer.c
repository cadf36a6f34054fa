#include "archive/stack_columns.h"

#include "base/table.h"
#include "symbols/code_map.h"

struct mapped_range {
	const struct binary *binary;
	uint64_t offset, length;
	uint64_t start;	 /* in the first process that was found to have it */
	uint32_t number; /* in the file, from 1; or 0 while no frame is in it */
};

struct mapped_range_key {
	const struct binary *binary;
	uint64_t offset, length;
};

struct stack_writer {
	struct loader *loader;
	const struct stacks *stacks;
	struct buffer *columns;
	uint64_t start;
	struct table ranges;
	struct map ranges_of_binary; /* + 1: the last one, by the binary */
	u32_vector earlier_ranges;   /* + 1: the same binary's range before each */
	struct map seen_maps, jit_times, ranks;
	uint32_t ranges_written;
	u32_vector frames;	  /* their ids, in the order of the file */
	u32_vector frame_numbers; /* from 1, by id */
};

static void stack_writer_deinit(struct stack_writer *writer)
{
	table_deinit(&writer->ranges);
	map_deinit(&writer->ranges_of_binary);
	vector_free(&writer->earlier_ranges);
	map_deinit(&writer->seen_maps);
	map_deinit(&writer->jit_times);
	map_deinit(&writer->ranks);
	vector_free(&writer->frames);
	vector_free(&writer->frame_numbers);
}

static struct error *gather_ranges(struct stack_writer *writer, const struct sampled_maps *maps)
{
	if (!maps || map_get(&writer->seen_maps, maps->serial))
		return NULL;
	for (const struct sampled_vma *vma = maps->first; vma; vma = vma->next) {
		const struct mapping *mapping = vma->mapping;
		struct mapped_range_key key = { vma->binary, mapping->offset,
						mapping->end - mapping->start };
		uint32_t known = writer->ranges.count, number;

		TRY(table_intern(&writer->ranges, &key, &number));
		if (number < known)
			continue;
		((struct mapped_range *)table_at(&writer->ranges, number))->start = mapping->start;
		TRY(vector_push(&writer->earlier_ranges,
				map_get(&writer->ranges_of_binary, (uintptr_t)key.binary)));
		TRY(map_set(&writer->ranges_of_binary, (uintptr_t)key.binary, number + 1));
	}
	return map_set(&writer->seen_maps, maps->serial, true);
}

static uint64_t version_key(const struct binary *binary, uint32_t version)
{
	return pair_key(binary->serial, version - version_is_doubtful(version));
}

/*
 * A version of JIT code means nothing in another session, but the time of its name finds it again.
 */
static struct error *gather_jit_times(struct stack_writer *writer, struct binary *binary,
				      const struct saved_binary *saved)
{
	uint32_t version;

	vector_for_each(name, &saved->names) {
		TRY(binary_version_at(binary, name->start, name->since, &version));
		if (version)
			TRY(map_set(&writer->jit_times, version_key(binary, version),
				    saturating_sub(name->since, writer->start) +
					    SUMS_TRAILER_START));
	}
	return NULL;
}

static struct error *gather_code(struct stack_writer *writer)
{
	const struct history *history = &writer->loader->session->history;

	pool_for_each(id, &history->contexts)
		TRY(gather_ranges(writer, context_at(history, id)->maps));
	map_for_each(slot, &writer->loader->binaries) {
		struct binary *binary = (struct binary *)(uintptr_t)slot->key;

		if (binary_is_jit(binary))
			TRY(gather_jit_times(
				writer, binary,
				&writer->loader->named.binaries.items[slot->value - 1]));
	}
	return NULL;
}

static struct mapped_range *range_of(const struct stack_writer *writer,
				     const struct frame_key *frame)
{
	for (uint32_t at = map_get(&writer->ranges_of_binary, (uintptr_t)frame->binary); at;
	     at = writer->earlier_ranges.items[at - 1]) {
		struct mapped_range *range = table_at(&writer->ranges, at - 1);

		if (frame->offset - range->offset < range->length)
			return range;
	}
	return NULL;
}

/* The first frame in a range of code defines it, by giving the next number. */
static struct error *put_native(struct stack_writer *writer, const struct frame_key *frame)
{
	struct buffer *code = &writer->columns[SUMS_CODE];
	struct mapped_range *range = range_of(writer, frame);
	size_t binary;

	if (!range)
		return error_new("a frame lies in no mapping");
	buffer_varint(code, range->number ? range->number : writer->ranges_written + 1);
	if (!range->number) {
		range->number = ++writer->ranges_written;
		TRY(loader_list_binary(writer->loader, frame->binary, &binary));
		buffer_varint(code, binary);
		buffer_varint(code, range->start);
		buffer_varint(code, range->length);
		buffer_varint(code, range->offset);
	}
	if (binary_is_jit(frame->binary))
		buffer_varint(code, map_get(&writer->jit_times,
					    version_key(frame->binary, frame->version)));
	return NULL;
}

/* The frames of a function come together, so only the first need name it. */
static void put_script(struct buffer *code, const struct script_function *script,
		       const struct frame_key *before)
{
	bool is_new = !frame_is_script(before) || before->script != script;

	buffer_varint(code, is_new);
	if (!is_new)
		return;
	buffer_string(code, script->path->text);
	buffer_string(code, script->function.name->text);
	buffer_varint(code, script->first_line);
	buffer_varint(code, script->digest);
}

static struct error *put_note(struct buffer *code, enum note note)
{
	for (size_t i = 0; i < ARRAY_SIZE(stored_notes); i++) {
		if (stored_notes[i] == note) {
			buffer_varint(code, i);
			return NULL;
		}
	}
	return error_new("a stack has a note that no sample can have");
}

static struct error *put_frame(struct stack_writer *writer, const struct frame_key *frame,
			       const struct frame_key *before)
{
	struct buffer *code = &writer->columns[SUMS_CODE];

	buffer_near(&writer->columns[SUMS_OFFSETS], frame->offset, before->offset);
	buffer_u8(code, frame->kind << FRAME_KIND_SHIFT | frame->cpumode);
	if (frame->kind == FRAME_NOTE)
		return put_note(code, frame->version);
	if (frame->kind == FRAME_BROKEN)
		buffer_varint(code, frame->version);
	else if (frame_is_script(frame))
		put_script(code, frame->script, before);
	else if (frame->binary)
		return put_native(writer, frame);
	else
		buffer_varint(code, 0);
	return NULL;
}

static uint64_t code_serial(const struct frame_key *frame)
{
	if (frame_is_script(frame))
		return frame->script->serial;
	return frame->binary ? frame->binary->serial : 0;
}

static int by_place(const void *left, const void *right, void *stacks)
{
	const struct frame_key *a = &frame_at(stacks, *(const uint32_t *)left)->key;
	const struct frame_key *b = &frame_at(stacks, *(const uint32_t *)right)->key;

	return COMPARE(frame_is_script(a), frame_is_script(b)) ?: COMPARE(code_serial(a), code_serial(b)) ?: COMPARE(a->offset, b->offset);
}

static struct error *put_frames(struct stack_writer *writer)
{
	const struct stacks *stacks = writer->stacks;
	const struct frame_key *before = &(struct frame_key){};

	pool_for_each(id, &stacks->frames)
		TRY(vector_push(&writer->frames, id));
	if (writer->frames.count)
		qsort_r(writer->frames.items, writer->frames.count, sizeof(uint32_t), by_place,
			(void *)stacks);
	TRY(vector_fill(&writer->frame_numbers, stacks->frames.end));
	for (size_t i = 0; i < writer->frames.count; i++) {
		const struct frame_key *frame = &frame_at(stacks, writer->frames.items[i])->key;

		writer->frame_numbers.items[writer->frames.items[i]] = i + 1;
		TRY(put_frame(writer, frame, before));
		before = frame;
	}
	return NULL;
}

/* It has the number of the caller's frame in its upper half, and that of the callee's below. */
static uint64_t call_of(const struct stack_writer *writer, uint32_t stack)
{
	const uint32_t *numbers = writer->frame_numbers.items;
	uint32_t caller = stack_caller(writer->stacks, stack);

	return (uint64_t)(caller ? numbers[stack_frame(writer->stacks, caller)] : 0) << 32 |
	       numbers[stack_frame(writer->stacks, stack)];
}

static struct error *put_callees(struct stack_writer *writer)
{
	AUTO_VECTOR VECTOR(uint64_t) calls = {};
	struct buffer *out = &writer->columns[SUMS_CALLEES];

	pool_for_each(id, &writer->stacks->nodes)
		TRY(map_set(&writer->ranks, call_of(writer, id), true));
	map_for_each(slot, &writer->ranks)
		TRY(vector_push(&calls, slot->key));
	vector_sort(&calls, compare_times);
	for (size_t caller = 0, first = 0; caller <= writer->frames.count; caller++) {
		size_t end = first;

		while (end < calls.count && calls.items[end] >> 32 == caller)
			end++;
		buffer_varint(out, end - first);
		for (size_t i = first; i < end; i++) {
			buffer_varint(out, (uint32_t)(calls.items[i] -
						      (i > first ? calls.items[i - 1] : 0)));
			TRY(map_set(&writer->ranks, calls.items[i], i - first + 1));
		}
		first = end;
	}
	return NULL;
}

struct tree_node {
	uint32_t first_callee, next_sibling;
};

static struct error *put_tree(struct stack_writer *writer, u32_vector *numbers)
{
	const struct stacks *stacks = writer->stacks;
	AUTO_FREE struct tree_node *tree = calloc(stacks->nodes.end, sizeof(*tree));
	uint32_t count = 0, returns = 0;

	TRY_ALLOC(tree);
	TRY(vector_fill(numbers, stacks->nodes.end));
	pool_for_each(id, &stacks->nodes) {
		struct tree_node *caller = &tree[stack_caller(stacks, id)];

		tree[id].next_sibling = caller->first_callee;
		caller->first_callee = id;
	}
	for (uint32_t at = tree->first_callee; at;) {
		numbers->items[at] = ++count;
		buffer_varint(&writer->columns[SUMS_RETURNS], returns);
		buffer_varint(&writer->columns[SUMS_RANKS],
			      map_get(&writer->ranks, call_of(writer, at)) - 1);
		returns = 0;
		if (tree[at].first_callee) {
			at = tree[at].first_callee;
			continue;
		}
		for (returns = 1; at && !tree[at].next_sibling; returns++)
			at = stack_caller(stacks, at);
		at = tree[at].next_sibling;
	}
	return NULL;
}

struct error *stack_columns_write(struct buffer *columns, struct loader *loader, uint64_t start,
				  u32_vector *numbers)
{
	AUTO(stack_writer_deinit)
	struct stack_writer writer = { .loader = loader,
				       .stacks = &loader->session->history.stacks,
				       .columns = columns,
				       .start = start,
				       .ranges = TABLE_OF(struct mapped_range,
							  struct mapped_range_key) };

	TRY(gather_code(&writer));
	TRY(put_frames(&writer));
	TRY(put_callees(&writer));
	return put_tree(&writer, numbers);
}
