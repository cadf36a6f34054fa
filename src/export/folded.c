/* Folded stacks: a line "comm;outer;...;leaf WEIGHT" for each distinct stack. */
#include <inttypes.h>

#include "base/text.h"
#include "export/flames.h"
#include "export/formats.h"

static bool weighs_periods(const struct export_job *job)
{
	if (job->weight != WEIGHT_DEFAULT)
		return job->weight == WEIGHT_PERIOD;
	return job->extract->events.items->unit != UNIT_CPU_NANOSECONDS;
}

struct error *export_folded(struct export_job *job)
{
	AUTO(table_deinit) struct table flames = NO_FLAMES;
	AUTO_BUFFER struct buffer stack = {}, text = {};
	AUTO_VECTOR VECTOR(size_t) starts = {}; /* in @stack, of each of its frames */

	TRY(flames_build(&flames, job));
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
		buffer_printf(&text, " %" PRIu64 "\n",
			      weighs_periods(job) ? flame->own_period : flame->own_samples);
		if (text.size >= EXPORT_CHUNK_SIZE)
			TRY(sink_flush(&job->sink, &text));
	}
	TRY(buffer_check(&stack));
	return sink_flush(&job->sink, &text);
}
