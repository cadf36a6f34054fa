/*
 * Puts a script's frames above the native ones that its innermost function has called. The
 * interpreter's own C functions are left out, so that their time is that of the function which they
 * run. So is whatever native code lies further out, between the script's frames.
 */
#include "record/items.h"
#include "runtime/interpreter/script_runtime.h"

static bool is_callers(const struct runtime_instance *instance, const struct runtime_chain *chain,
		       uint32_t at, uint32_t entry)
{
	const struct frame_key *frame = &chain->frames[at];
	uint32_t position = at - (chain->count - chain->user_count);

	if (binary_is_jit(frame->binary))
		return true;
	if (entry != ENTRY_UNPLACED && position < chain->depth_count)
		return chain->depths[position] > entry;
	return frame->binary == instance->image->binary &&
	       code_span_has(script_file_of(instance->image)->loop, frame_code_offset(frame));
}

/* Returns whether the innermost script function may have been running as a JIT's code. */
static bool show_callees(const struct runtime_instance *instance, struct runtime_chain *chain,
			 uint32_t entry)
{
	uint32_t first_user = chain->count - chain->user_count, before_interpreter = UINT32_MAX;

	for (uint32_t at = 0; at < chain->count; at++) {
		const struct frame_key *frame = &chain->frames[at];

		if (at >= first_user && is_callers(instance, chain, at, entry)) {
			if (binary_is_jit(frame->binary))
				binary_spare_advice(frame->binary);
			return binary_is_jit(frame->binary);
		}
		if (frame->binary != instance->image->binary)
			runtime_chain_show(chain, *frame);
		else
			before_interpreter = MIN(before_interpreter, chain->shown_count);
	}
	/* With no such end, what lies beyond the interpreter's own code may be a caller. */
	if (before_interpreter != UINT32_MAX)
		chain->shown_count = before_interpreter;
	else if (chain->cut && chain->user_count)
		runtime_chain_show(chain, broken_frame(chain->cut));
	return chain->process->jit;
}

void script_amend(struct runtime_instance *instance, struct runtime_chain *chain)
{
	struct known_codes *codes = codes_of(instance->image->runtime);
	struct cursor items = chain->record->sample.items, frames;
	struct walked_frame frame;
	struct frame_key key;

	if (!items_find(items, ITEM_RUNTIME_FRAMES, &frames) ||
	    frames.left > MAX_WALKED_FRAMES * sizeof(frame))
		return;

	bool is_full = frames.left == MAX_WALKED_FRAMES * sizeof(frame);
	enum stack_cut cut = is_full ? CUT_AT_LIMIT : CUT_UNKNOWN;
	bool is_cut = items_have(items, ITEM_RUNTIME_CUT);

	for (bool is_first = true; frames.left; is_first = false) {
		cursor_copy(&frames, &frame, sizeof(frame));
		if (known_codes_find(codes, &frame, &key) != CODE_SHOWN) {
			if (!is_first)
				runtime_chain_show(chain, broken_frame(CUT_UNKNOWN));
			return;
		}
		if (is_first && show_callees(instance, chain, frame.entry) &&
		    frame.position & LINE_OF_RUNNING_CODE)
			key = script_frame(key.script, 0);
		key.script->last_pid = chain->process->pid;
		runtime_chain_show(chain, key);
	}
	if (is_cut)
		runtime_chain_show(chain, broken_frame(cut));
}
