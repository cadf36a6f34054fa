/*
 * Puts Python frames in their places among the native ones. The interpreter's own C functions are
 * left out, so that their time is that of the Python function which they run. Each call from C into
 * Python begins a run of frames, which stands where that call's frame of the bytecode loop stood.
 */
#include "base/text.h"
#include "machine/scripts.h"
#include "runtime/python/python.h"

#define FIRST_WITH_JIT 13

struct merge {
	struct runtime_chain *chain;
	const struct python_interpreter *facts;
	const struct binary *interpreter;
	struct known_codes *codes;
	struct script_function *collector;
	struct cursor python; /* the frames that have no place yet */
	bool has_begun, is_cut;
};

static void show(struct merge *merge, struct frame_key frame)
{
	runtime_chain_show(merge->chain, frame);
}

static struct walked_frame next_frame(struct cursor *python)
{
	struct walked_frame frame;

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
	struct walked_frame frame = {};
	struct frame_key key;

	while (merge->python.left && !frame.entry) {
		frame = next_frame(&merge->python);
		switch (known_codes_find(merge->codes, &frame, &key)) {
		case CODE_SHOWN:
			key.script->last_pid = merge->chain->process->pid;
			show(merge, key);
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

static bool is_in(const struct merge *merge, const struct frame_key *frame, struct code_span span)
{
	return frame->binary == merge->interpreter && code_span_has(span, frame_code_offset(frame));
}

static bool is_interpreters_own(const struct merge *merge, const struct frame_key *frame)
{
	const struct python_interpreter *facts = merge->facts;

	if (frame->binary != merge->interpreter || !facts->has_host)
		return frame->binary == merge->interpreter;

	size_t after = PARTITION_POINT(i, facts->span_count,
				       facts->spans[i].start <= frame_code_offset(frame));

	return (after && is_in(merge, frame, facts->spans[after - 1])) ||
	       is_in(merge, frame, facts->loop) || is_in(merge, frame, facts->collector);
}

/*
 * Its code without a file is the trampolines of -X perf, and that of its JIT compiler. The latter
 * has no name, and the native stack often ends there.
 */
static bool is_interpreters(const struct merge *merge, const struct frame_key *frame)
{
	if (!binary_is_jit(frame->binary))
		return is_interpreters_own(merge, frame);
	return is_interpreters_own(merge, &frame[1]) ||
	       (merge->facts->runtime.layout.minor >= FIRST_WITH_JIT && !frame->version &&
		(!frame[1].binary || binary_is_jit(frame[1].binary)));
}

/* How the frames of the bytecode loop pair with Python's, up to 3.10, where each has one. */
enum pairing { CANNOT_PAIR, PAIRS_FROM_FIRST, PAIRS_FROM_SECOND };

/*
 * The innermost frame of the loop may have no Python frame yet. A greenlet also leaves spare ones,
 * but those are the outermost, and its own C++ code stands between them and the others.
 */
static enum pairing find_pairing(const struct merge *merge, const struct runtime_chain *chain)
{
	size_t wanted = merge->python.left / sizeof(struct walked_frame), loops = 0;

	if (merge->is_cut || merge->facts->runtime.layout.owner)
		return CANNOT_PAIR;
	for (const struct frame_key *at = chain->frames; at < chain->frames + chain->count; at++) {
		if (loops == wanted && !is_interpreters(merge, at))
			return PAIRS_FROM_FIRST;
		loops += is_in(merge, at, merge->facts->loop);
		if (loops > wanted)
			return PAIRS_FROM_SECOND;
	}
	return loops == wanted && !chain->cut ? PAIRS_FROM_FIRST : CANNOT_PAIR;
}

static void show_native(struct merge *merge, const struct frame_key *frame)
{
	if (is_in(merge, frame, merge->facts->collector))
		show(merge, script_frame(merge->collector, 0));
	else if (!is_interpreters(merge, frame))
		show(merge, *frame);
	else if (binary_is_jit(frame->binary))
		binary_spare_advice(frame->binary);
}

/* Returns how many native frames it has passed when no Python frame is left that it can place. */
static uint32_t interleave(struct merge *merge, const struct runtime_chain *chain)
{
	uint32_t first_user = chain->count - chain->user_count, at = 0;
	enum pairing pairing = find_pairing(merge, chain);

	for (; at < chain->count && merge->python.left; at++) {
		const struct frame_key *frame = &chain->frames[at];
		uint32_t caller = at - first_user + 1, entry = next_entry(merge->python);

		if (at >= first_user && entry != ENTRY_UNPLACED && caller < chain->depth_count) {
			while (merge->python.left &&
			       next_entry(merge->python) < chain->depths[caller])
				show_run(merge);
		} else if (is_in(merge, frame, merge->facts->loop)) {
			if (pairing == CANNOT_PAIR)
				break;
			if (pairing == PAIRS_FROM_FIRST)
				show_run(merge);
			pairing = PAIRS_FROM_FIRST;
		}
		show_native(merge, frame);
	}
	return at;
}

/* Below plain python there is only its start, but a program that embeds it has more to tell. */
static bool is_embedded(const struct process *process)
{
	const struct vma *vma = space_find(&process->space, process->program.text_start);

	return vma && !starts_with(vma->mapping->binary->name->text, "python");
}

void python_amend(struct runtime_instance *instance, struct runtime_chain *chain)
{
	struct cursor items = chain->record->sample.items, frames;

	if (!items_find(items, ITEM_RUNTIME_FRAMES, &frames) ||
	    frames.left > MAX_WALKED_FRAMES * sizeof(struct walked_frame))
		return;

	struct merge merge = { .chain = chain,
			       .facts = interpreter_of(instance),
			       .interpreter = instance->image->binary,
			       .codes = codes_of(instance->image->runtime),
			       .collector = python_of(instance->image->runtime)->collector,
			       .python = frames,
			       .is_cut = items_have(items, ITEM_RUNTIME_CUT) };
	uint32_t passed = interleave(&merge, chain);
	bool is_placed = !merge.python.left;
	enum stack_cut cut = NOT_CUT;

	/* Unwinding ended in a library, which something other than Python may have called. */
	if (!is_placed && passed == chain->count && chain->cut &&
	    !is_interpreters(&merge, &chain->frames[passed - 1]))
		show(&merge, broken_frame(chain->cut));
	while (merge.python.left)
		show_run(&merge);
	if (!merge.has_begun) {
		chain->shown_count = 0;
		return;
	}
	if (merge.is_cut) {
		cut = frames.left == MAX_WALKED_FRAMES * sizeof(struct walked_frame) ? CUT_AT_LIMIT
										     : CUT_UNKNOWN;
	} else if (chain->count && is_embedded(chain->process)) {
		for (; is_placed && passed < chain->count; passed++)
			show_native(&merge, &chain->frames[passed]);
		cut = is_placed || chain->cut ? chain->cut : CUT_UNKNOWN;
	}
	if (cut)
		show(&merge, broken_frame(cut));
}
