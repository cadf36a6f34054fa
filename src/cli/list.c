#include "cli/commands.h"

struct listing {
	char *const *words;
	struct sheet sheet;
};

static struct error *list_event(void *context, const struct event_listing *event)
{
	struct listing *listing = context;
	bool matches = !*listing->words;

	for (char *const *word = listing->words; *word; word++)
		matches |= strcasestr(event->name, *word) ||
			   strcasestr(event->alias ?: "", *word) || !strcmp(event->kind, *word);
	if (matches) {
		sheet_add_text(&listing->sheet, event->name);
		sheet_add_text(&listing->sheet, event->kind);
		sheet_add_text(&listing->sheet, event->alias ?: "");
	}
	return NULL;
}

static struct error *run(struct settings *settings, UNUSED int *status)
{
	AUTO_BUFFER struct buffer text = {};

	TRY(choose_report_format(settings));

	struct listing listing = { settings->arguments, { .format = settings->report.format } };
	bool is_text = listing.sheet.format == SHEET_TEXT;

	sheet_add_column(&listing.sheet, is_text ? "Event" : "event_name", false);
	sheet_add_column(&listing.sheet, is_text ? "Kind" : "kind", false);
	sheet_add_column(&listing.sheet, is_text ? "Also called" : "alias", false);

	struct error *error = events_list(&settings->capture.host, list_event, &listing, &settings->notes) ?: sheet_finish(&listing.sheet, &text) ?: print(&text);

	sheet_deinit(&listing.sheet);
	say_notes(&settings->notes);
	return error;
}

static const struct option_use own_options[] = { { 0, "Options:" }, { 0, "format" }, {} };

const struct subcommand list_command = {
	.name = "list",
	.synopsis = "[WORD...]",
	.summary = "print the events that this machine can sample",
	.examples = "  ptop list\n"
		    "  ptop list sched      those with 'sched' in their names\n",
	.options = (const struct option_use *const[]){ own_options, help_options, NULL },
	.run = run,
};
