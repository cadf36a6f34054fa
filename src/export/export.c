#include "export/export.h"

#include "export/formats.h"

static const struct {
	const char *name, *suffix, *description;
	struct error *(*write)(struct export_output *output);
	bool holds_every_event, holds_samples;
} formats[EXPORT_FORMATS] = {
	[EXPORT_SVG] = { "svg", ".svg", "a flame graph for a browser", export_svg, false, false },
	[EXPORT_FOLDED] = { "folded", ".folded", "stacks as text", export_folded, false, false },
	[EXPORT_PPROF] = { "pprof", ".pb.gz", "for pprof, Parca and Pyroscope", export_pprof, true,
			   false },
	[EXPORT_SQLITE] = { "sqlite", ".db", "a database with perf's tables", export_sqlite, true,
			    true },
	[EXPORT_POSTGRESQL] = { "postgresql", ".sql", "the same as a script for psql",
				export_postgresql, true, true },
};

bool export_holds_samples(enum export_format format)
{
	return formats[format].holds_samples;
}

const char *export_format_name(enum export_format format)
{
	return formats[format].name;
}

const char *export_format_suffix(enum export_format format)
{
	return formats[format].suffix;
}

const char *export_format_description(enum export_format format)
{
	return formats[format].description;
}

struct error *export_format_parse(const char *name, enum export_format *format)
{
	for (enum export_format candidate = 0; candidate < EXPORT_FORMATS; candidate++) {
		if (!strcmp(name, formats[candidate].name)) {
			*format = candidate;
			return NULL;
		}
	}
	return error_usage("unknown format '%s'; choose sqlite, postgresql, pprof, folded or svg",
			   name);
}

struct extract_request export_request(enum export_format format, const struct query *query,
				      const text_vector *branch, bool with_cmdlines)
{
	return (struct extract_request){ *query,
					 branch,
					 .every_event = formats[format].holds_every_event,
					 .keeps_samples = formats[format].holds_samples,
					 .wants_cmdlines = with_cmdlines,
					 .wants_lines = format == EXPORT_PPROF };
}

struct error *export_write(struct export_output *output)
{
	return formats[output->format].write(output);
}
