#include "export/export.h"

#include "export/formats.h"

static const struct {
	const char *name, *suffix;
	bool holds_every_event;
	struct error *(*write)(struct selection *selection, struct output *output);
} formats[EXPORT_FORMATS] = {
	[EXPORT_SVG] = { "svg", ".svg", false, export_svg },
	[EXPORT_FOLDED] = { "folded", ".folded", false, export_folded },
	[EXPORT_PPROF] = { "pprof", ".pb.gz", true, export_pprof },
	[EXPORT_SQLITE] = { "sqlite", ".db", true, export_sqlite },
};

const char *export_format_name(enum export_format format)
{
	return formats[format].name;
}

const char *export_format_suffix(enum export_format format)
{
	return formats[format].suffix;
}

struct error *export_format_parse(const char *name, enum export_format *format)
{
	for (enum export_format candidate = 0; candidate < EXPORT_FORMATS; candidate++) {
		if (!strcmp(name, formats[candidate].name)) {
			*format = candidate;
			return NULL;
		}
	}
	return error_usage("unknown format '%s'; choose sqlite, pprof, folded or svg", name);
}

struct error *export_samples(const struct query *query, const text_vector *branch,
			     enum export_format format, enum export_weight weight,
			     struct output *output, uint64_t *samples)
{
	AUTO(selection_deinit) struct selection selection = {};

	TRY(selection_init(&selection, query, branch, formats[format].holds_every_event));

	const struct event *event = selection.events.count ? selection.events.items->event : NULL;

	selection.weighs_periods =
		weight == WEIGHT_PERIOD || (weight == WEIGHT_DEFAULT && event &&
					    !is_clock(event->attr.type, event->attr.config));
	TRY(formats[format].write(&selection, output));
	*samples = selection.samples;
	return NULL;
}
