#include "cli/preferences.h"

#include <ctype.h>
#include <errno.h>
#include <strings.h>

#include "base/shorten.h"
#include "base/suggest.h"

#define MAX_PREFERENCES_BYTES (256 * KIB)
#define MAX_COMPLAINTS 20
#define MAX_QUOTED 60

/* Without the spaces and quotes around it. */
static char *trim(char *text)
{
	text += strspn(text, " \t\r");

	size_t length = strlen(text);

	while (length && isspace((unsigned char)text[length - 1]))
		length--;
	if (length >= 2 && (*text == '"' || *text == '\'') && text[length - 1] == *text) {
		text++;
		length -= 2;
	}
	text[length] = '\0';
	return text;
}

static struct error *apply_preference(struct settings *settings, const char *name,
				      const char *value)
{
	static const char *const names[] = { "sort", "columns", "colours", "mouse" };
	struct suggestion suggestion = suggestion_for(name);
	bool on;

	if (!strcasecmp(name, "sort"))
		return sort_keys_parse(&settings->preferred_keys, value);
	if (!strcasecmp(name, "columns"))
		return parse_columns(value, &settings->ui.columns);
	if (!strcasecmp(name, "mouse")) {
		TRY(parse_switch(value, &on));
		settings->ui.mouse = on;
		return NULL;
	}
	if (!strcasecmp(name, "colours") || !strcasecmp(name, "colors") ||
	    !strcasecmp(name, "colour") || !strcasecmp(name, "color")) {
		TRY(parse_switch(value, &on));
		settings->ui.colour = on && colour_is_allowed();
		return NULL;
	}
	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		suggestion_consider(&suggestion, names[i]);
	return error_usage("unknown preference '%s'%s", text_abridged(name, MAX_QUOTED).text,
			   suggestion.hint);
}

static struct error *parse_line(struct settings *settings, char *line)
{
	/* Text that is pasted from a web page has no-break spaces. */
	for (char *space = line; (space = strstr(space, "\xc2\xa0"));)
		space[0] = space[1] = ' ';
	line[strcspn(line, "#;")] = '\0';
	line = trim(line);

	char *separator = strpbrk(line, "=:");

	if (!*line)
		return NULL;
	if (!separator)
		return error_usage("'%s' is not of the form name = value",
				   text_abridged(line, MAX_QUOTED).text);
	*separator = '\0';
	return apply_preference(settings, trim(line), trim(separator + 1));
}

struct error *preferences_parse(struct settings *settings, const char *name, char *text)
{
	static const char byte_order_mark[] = "\xef\xbb\xbf";
	size_t number = 1, skipped = 0;

	if (starts_with(text, "\xff\xfe") || starts_with(text, "\xfe\xff"))
		return text_vector_note(&settings->notes,
					"%s is skipped: it is UTF-16; save it as UTF-8", name);
	text += starts_with(text, byte_order_mark) ? strlen(byte_order_mark) : 0;

	const char *line_end = strchr(text, '\n') ? "\n" : "\r";

	for (char *line; (line = strsep(&text, line_end)); number++) {
		struct error *problem = parse_line(settings, line);

		if (!problem || problem->code != ERROR_USAGE) {
			TRY(problem);
			continue;
		}

		struct error *error =
			++skipped > MAX_COMPLAINTS
				? NULL
				: text_vector_note(&settings->notes, "%s:%zu: line skipped: %s",
						   name, number, problem->message);

		error_free(problem);
		TRY(error);
	}
	return skipped > MAX_COMPLAINTS
		       ? text_vector_note(&settings->notes, "%s: %zu lines skipped in all", name,
					  skipped)
		       : NULL;
}

struct error *preferences_load(struct settings *settings)
{
	const char *directory = getenv("XDG_CONFIG_HOME"), *home = getenv("HOME");
	struct path path = directory && *directory
				   ? path_format("%s/ptop/config", directory)
				   : path_format("%s/.config/ptop/config", home ?: "");
	AUTO_CLOSE int fd = open_regular(path.text);
	AUTO_BUFFER struct buffer text = {};

	if (fd < 0 && (errno == ENOENT || errno == ENOTDIR || errno == EACCES))
		return NULL;
	if (fd < 0 || failed(read_to_end(fd, path.text, MAX_PREFERENCES_BYTES, &text)))
		return text_vector_note(&settings->notes,
					"%s is skipped: it is not a readable file below %s",
					path.text, format_size(MAX_PREFERENCES_BYTES).text);
	buffer_u8(&text, 0);
	return buffer_check(&text) ?: preferences_parse(settings, path.text, text.data);
}
