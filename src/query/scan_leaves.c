/* Finds the leaves of a slice that a scan has not met yet, and makes their sites side by side. */
#include "query/scan.h"

#define SAMPLES_AT_ONCE 256
#define FRAMES_AT_ONCE 64

struct unknown_frames {
	uint32_t ids[FRAMES_AT_ONCE];
	size_t count;
};

static bool is_in_binary(const struct frame *frame)
{
	return frame->key.binary && !frame_is_script(&frame->key);
}

/*
 * Naming a frame follows a chain of pointers, each of which may miss the cache. So each link is
 * followed for all the frames before the next.
 */
static struct error *prefetch_names(struct scan *scan, struct frame *const *frames, size_t count)
{
	const struct function *functions[FRAMES_AT_ONCE];
	struct label_key labels[FRAMES_AT_ONCE];

	for (size_t i = 0; i < count; i++)
		if (frames[i]->epoch != binary_epoch(frames[i]->key.binary))
			binary_prefetch_function(frames[i]->key.binary,
						 frame_code_offset(&frames[i]->key));
	for (size_t i = 0; i < count; i++) {
		TRY(frame_function(frames[i], &functions[i]));
		__builtin_prefetch(functions[i]);
	}
	for (size_t i = 0; i < count; i++) {
		labels[i] = scan_label_of(scan, &(struct site){ .function = functions[i],
								.dso = frames[i]->key.binary->name,
								.symbol = functions[i]->name });
		table_prefetch_slot(&scan->labels, &labels[i]);
	}
	for (size_t i = 0; i < count; i++)
		table_prefetch_item(&scan->labels, &labels[i]);
	return NULL;
}

/* The same frame may come more than once. */
static struct error *learn_frames(struct scan *scan, struct scan_source *source,
				  const uint32_t *ids, size_t count)
{
	const struct stacks *stacks = &source->session->history.stacks;
	struct frame *named[FRAMES_AT_ONCE];
	size_t named_count = 0;

	for (size_t i = 0; i < count && query_needs_symbols(&scan->query); i++)
		if (is_in_binary(frame_at(stacks, ids[i])))
			named[named_count++] = frame_at(stacks, ids[i]);
	TRY(prefetch_names(scan, named, named_count));
	for (size_t i = 0; i < count; i++)
		if (!source->leaf_of_frame[ids[i]].site)
			TRY(scan_learn_frame(scan, source, ids[i]));
	return NULL;
}

/* Adds the samples' leaves that are not known to @unknown, and learns those whenever it is full. */
static struct error *collect_leaves(struct scan *scan, struct scan_source *source,
				    const struct sample *samples, size_t count,
				    struct unknown_frames *unknown)
{
	const struct stacks *stacks = &source->session->history.stacks;
	uint32_t leaves[SAMPLES_AT_ONCE];

	for (size_t i = 0; i < count; i++)
		__builtin_prefetch(&stack_at(stacks, samples[i].stack)->link.next);
	for (size_t i = 0; i < count; i++) {
		leaves[i] = stack_frame(stacks, samples[i].stack);
		__builtin_prefetch(&source->leaf_of_frame[leaves[i]]);
	}
	for (size_t i = 0; i < count; i++) {
		if (source->leaf_of_frame[leaves[i]].site)
			continue;
		if (!source->group_of_context[samples[i].context])
			TRY(scan_learn_context(scan, source, samples[i].context));
		if (source->group_of_context[samples[i].context] & CONTEXT_OTHER_EVENT)
			continue;
		frame_prefetch(stacks, leaves[i]);
		unknown->ids[unknown->count++] = leaves[i];
		if (unknown->count == FRAMES_AT_ONCE)
			TRY(learn_frames(scan, source, unknown->ids, TAKE_OR(unknown->count, 0)));
	}
	return NULL;
}

struct error *scan_learn_leaves(struct scan *scan, struct scan_source *source, size_t step)
{
	const struct selection *selection = &source->selection;
	struct unknown_frames unknown = {};

	if (!scan->is_plain || step == selection->slices.count)
		return NULL;

	const struct slice *slice = selection->slices.items[step];
	size_t end = slice_samples_before(slice, selection->times.to);

	for (size_t at = slice_samples_before(slice, selection->times.from); at < end;
	     at += SAMPLES_AT_ONCE)
		TRY(collect_leaves(scan, source, slice->samples.items + at,
				   MIN(end - at, SAMPLES_AT_ONCE), &unknown));
	return learn_frames(scan, source, unknown.ids, unknown.count);
}
