/*
 * Puts Python frames in their places among the native ones. The interpreter's own C functions are
 * left out, so that their time is that of the Python function which they run. Each call from C into
 * Python begins a run of frames, which stands where that call's frame of the bytecode loop stood.
 */
#include "base/text.h"
#include "session/chain_walk.h"
#include "session/python.h"

struct merge {
	struct chain_builder *builder;
	const struct known_interpreter *interpreter;
	struct cursor python; /* the frames that have no place yet */
	bool has_begun, is_cut;
};

static void show(struct chain_builder *builder, struct frame_key frame)
{
	builder->shown[builder->shown_count++] = frame;
}

static struct python_frame next_frame(struct cursor *python)
{
	struct python_frame frame;

	cursor_copy(python, &frame, sizeof(frame));
	return frame;
}

/* Where on the stack the next run was entered, or ENTRY_UNPLACED. */
static uint32_t next_entry(struct cursor python)
{
	uint32_t entry = 0;

	while (python.left && !entry)
		entry = next_frame(&python).entry;
	return entry ?: ENTRY_UNPLACED;
}

static void show_run(struct merge *merge)
{
	struct python_frame frame = {};
	struct frame_key key;

	while (merge->python.left && !frame.entry) {
		frame = next_frame(&merge->python);
		switch (python_codes_find(&merge->builder->session->pythons->codes, &frame, &key)) {
		case CODE_SHOWN:
			show(merge->builder, key);
			merge->has_begun = true;
			break;
		case CODE_UNKNOWN:
			merge->is_cut = true;
			merge->python.left = 0;
			break;
		case CODE_INTERNAL:
			break;
		}
	}
}

static bool is_interpreters(const struct merge *merge, const struct frame_key *frame)
{
	/* The code without a file is the trampolines of -X perf, or that of the JIT compiler. */
	return frame->binary == merge->interpreter->binary ||
	       (is_jit(frame->binary) && frame[1].binary == merge->interpreter->binary);
}

static bool is_bytecode_loop(const struct merge *merge, const struct frame_key *frame)
{
	const struct python_interpreter *facts = &merge->interpreter->facts;

	return frame->binary == merge->interpreter->binary &&
	       frame_code_offset(frame) - facts->eval_start < facts->eval_end - facts->eval_start;
}

/*
 * Up to 3.10, each Python frame has a frame of the loop, and the innermost of those may have none
 * yet. Gives how many such there are, or less than 0 if counting cannot pair them.
 */
static long spare_loops(const struct merge *merge, const struct chain_walk *walk)
{
	long count = -(long)(merge->python.left / sizeof(struct python_frame));

	if (walk->cut || merge->is_cut || merge->interpreter->facts.runtime.layout.owner)
		return -1;
	for (uint32_t i = 0; i < walk->count; i++)
		count += is_bytecode_loop(merge, &walk->builder->frames[i]);
	return count;
}

/* Returns how many native frames it has passed when no Python frame is left that it can place. */
static uint32_t interleave(struct merge *merge, const struct chain_walk *walk)
{
	const struct unwound *unwound = &walk->builder->unwound;
	uint32_t first_user = walk->count - walk->user_count, at = 0;
	long spare = spare_loops(merge, walk);
	bool pairs_by_count = spare >= 0;

	for (; at < walk->count && merge->python.left; at++) {
		const struct frame_key *frame = &walk->builder->frames[at];
		uint32_t caller = at - first_user + 1, entry = next_entry(merge->python);

		if (at >= first_user && entry != ENTRY_UNPLACED && caller < unwound->count) {
			while (merge->python.left &&
			       next_entry(merge->python) < unwound->depths[caller])
				show_run(merge);
		} else if (is_bytecode_loop(merge, frame)) {
			if (!pairs_by_count)
				break;
			if (spare-- <= 0)
				show_run(merge);
		}
		if (!is_interpreters(merge, frame))
			show(walk->builder, *frame);
	}
	return at;
}

/* Below plain python there is only its start, but a program that embeds it has more to tell. */
static bool is_embedded(const struct process *process, const struct known_interpreter *interpreter)
{
	const struct vma *vma = space_find(&process->space, process->program.text_start);

	return vma && vma->mapping->binary != interpreter->binary &&
	       !starts_with(vma->mapping->binary->name->text, "python");
}

enum stack_cut add_python_frames(struct chain_walk *walk)
{
	struct chain_builder *builder = walk->builder;
	const struct process *process = walk->thread->process;
	struct merge merge = { builder, python_of(builder->session->pythons, process),
			       walk->runtime_frames,
			       .is_cut = items_have(walk->record->sample.items, ITEM_RUNTIME_CUT) };

	if (!merge.interpreter)
		return walk->cut;
	builder->frames[walk->count] = (struct frame_key){};

	uint32_t passed = interleave(&merge, walk);
	bool is_placed = !merge.python.left;
	enum stack_cut cut = NOT_CUT;

	/* Unwinding ended in a library, which something other than Python may have called. */
	if (!is_placed && passed == walk->count && walk->cut &&
	    !is_interpreters(&merge, last_frame(walk)))
		show(builder, broken_frame(walk->cut));
	while (merge.python.left)
		show_run(&merge);
	if (!merge.has_begun) {
		builder->shown_count = 0;
		return walk->cut;
	}
	if (merge.is_cut) {
		bool is_full = walk->runtime_frames.left ==
			       MAX_PYTHON_FRAMES * sizeof(struct python_frame);

		cut = is_full ? CUT_TOO_DEEP : CUT_UNKNOWN;
	} else if (is_embedded(process, merge.interpreter)) {
		for (; is_placed && passed < walk->count; passed++)
			if (!is_interpreters(&merge, &builder->frames[passed]))
				show(builder, builder->frames[passed]);
		cut = is_placed ? walk->cut : walk->cut ?: CUT_UNKNOWN;
	}
	if (cut)
		show(builder, broken_frame(cut));
	return cut;
}
