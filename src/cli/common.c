/* What every command needs for talking to the user. */
#include "cli/commands.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/stream.h"

const struct option_use help_options[] = { { 0, "Other:" }, { 'h', "help" }, {} };

void say(const char *format, ...)
{
	AUTO_BUFFER struct buffer safe = {};
	char line[2 * PATH_MAX];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(line, sizeof(line), format, arguments);
	va_end(arguments);
	text_escape(&safe, line, TEXT_PLAIN);

	const char *text = buffer_text(&safe);

	if (stream_wait(STDERR_FILENO))
		fprintf(stderr, "ptop: %s\n", safe.failed ? error_no_memory()->message : text);
}

void say_notes(text_vector *notes)
{
	vector_for_each(note, notes)
		say("%s", *note);
	text_vector_free(notes);
}

void say_notes_unless_stalled(text_vector *notes)
{
	if (notes->count && stream_is_ready(STDERR_FILENO))
		say_notes(notes);
}

void say_session_notes(struct workspace *workspace)
{
	vector_for_each(session, &workspace->sessions)
		say_notes(&(*session)->notes);
}

struct error *say_advice(struct workspace *workspace)
{
	vector_for_each(session, &workspace->sessions)
		TRY(binaries_advise((*session)->binaries, &(*session)->notes));
	say_session_notes(workspace);
	return NULL;
}

struct error *print(struct buffer *text)
{
	return write_buffer(STDOUT_FILENO, "standard output", text);
}

struct error *refuse_arguments(const struct settings *settings)
{
	const char *word = *settings->arguments;

	if (!word)
		return NULL;
	return error_usage("unexpected argument '%s'%s", word,
			   access(word, F_OK) ? "" : "; a file to read is given with -i");
}

struct error *choose_report_format(struct settings *settings)
{
	if (settings->format)
		TRY(error_wrap(sheet_format_parse(settings->format, &settings->report.format),
			       "--format"));
	/* What a script gets must not depend on whose preferences it runs under. */
	if (!settings->chose_keys && settings->preferred_keys.count &&
	    settings->report.format == SHEET_TEXT)
		settings->report.keys = settings->preferred_keys;
	return NULL;
}
