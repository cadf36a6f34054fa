/* Folded stacks: a line "comm;outer;...;leaf WEIGHT" for each distinct stack. */
#include <inttypes.h>

#include "base/text.h"
#include "export/flames.h"
#include "export/formats.h"

/*
 * A clock's weights count its shortest period, which makes them the numbers of samples where all
 * periods are equal. What is left over of one line goes to the next, so that no share drifts.
 */
static uint64_t weight_of(const struct export_output *output, const struct flame_node *flame,
			  uint64_t *left_over)
{
	const struct extract_event *event = output->extract->events.items;

	if (output->weight == WEIGHT_PERIOD ||
	    (output->weight == WEIGHT_DEFAULT && event->unit != UNIT_CPU_NANOSECONDS))
		return flame->own_period;
	if (output->weight == WEIGHT_SAMPLES || !event->shortest_period)
		return flame->own_samples;

	uint64_t time = saturating_add(flame->own_period, *left_over);

	*left_over = time % event->shortest_period;
	return time / event->shortest_period;
}

struct error *export_folded(struct export_output *output)
{
	AUTO(flames_deinit) struct flames flames = NO_FLAMES;
	AUTO_BUFFER struct buffer stack = {}, text = {};
	AUTO_VECTOR VECTOR(size_t) starts = {}; /* in @stack, of each of its frames */
	uint64_t left_over = 0;

	TRY(flames_build(&flames, output));
	for (uint32_t number = 0; (number = flame_after(&flames, number));) {
		const struct flame_node *flame = flame_at(&flames, number);

		while (starts.count >= flame->depth)
			stack.size = starts.items[--starts.count];
		TRY(vector_push(&starts, stack.size));
		if (flame->depth > 1)
			buffer_u8(&stack, ';');
		text_escape(&stack, flame->key.name->text, TEXT_FOLDED);
		if (!flame->own_samples)
			continue;
		buffer_add(&text, stack.data, stack.size);
		buffer_printf(&text, " %" PRIu64 "\n", weight_of(output, flame, &left_over));
		if (text.size >= EXPORT_CHUNK_SIZE)
			TRY(destination_flush(&output->destination, &text));
	}
	TRY(buffer_check(&stack));
	return destination_flush(&output->destination, &text);
}
