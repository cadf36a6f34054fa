#include "cli/settings.h"

#include <strings.h>

bool colour_is_allowed(void)
{
	return !*(getenv("NO_COLOR") ?: "");
}

void settings_init(struct settings *settings)
{
	*settings = (struct settings){
		.capture = { .host = THIS_HOST, .stacks = STACKS_AUTO },
		.live.budget = DEFAULT_HISTORY_BYTES,
		.range = ALL_TIME,
		.report = { .keys = DEFAULT_SORT_KEYS, .graph_limit = 0.5, .can_wait = true },
		.ui = { .columns = DEFAULT_COLUMNS,
			.colour = colour_is_allowed(),
			.mouse = true,
			.window = 5 * SECOND,
			.delay = SECOND,
			.command_output = -1 },
	};
}

void settings_deinit(struct settings *settings)
{
	vector_free(&settings->capture.pids);
	vector_free(&settings->capture.tids);
	buffer_deinit(&settings->events);
	buffer_deinit(&settings->counters);
	text_vector_free(&settings->inputs);
	text_vector_free(&settings->live.timed_functions);
	text_vector_free(&settings->process_names);
	text_vector_free(&settings->push.labels);
	text_vector_free(&settings->to_add);
	text_vector_free(&settings->to_remove);
	text_vector_free(&settings->notes);
	filter_deinit(&settings->filter);
}

struct error *parse_columns(const char *list, unsigned *columns)
{
	static const char *const names[] = { "total", "cpus", "trend", "samples", "self", "none" };
	AUTO(text_vector_free) text_vector words = {};
	unsigned chosen = 0;

	TRY(text_vector_split(&words, list));
	vector_for_each(word, &words) {
		size_t i = 0;

		while (i < ARRAY_SIZE(names) && strcasecmp(*word, names[i]) != 0)
			i++;
		if (i == ARRAY_SIZE(names))
			return error_usage(
				"'%s' is none of the columns total, cpus, trend and samples",
				*word);
		chosen |= 1u << i;
	}
	*columns = chosen & (DEFAULT_COLUMNS | COLUMN_SAMPLES);
	return NULL;
}
