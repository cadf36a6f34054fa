#include "cli/options.h"

#include "base/suggest.h"

#define HELP_COLUMN 30

struct parser {
	const struct subcommand *command;
	struct settings *settings;
	char **next;
	const struct option_type *last; /* that was applied */
};

#define for_each_use(use, command)                                                                 \
	for (const struct option_use *const *list_ = (command)->options, *use; *list_; list_++)    \
		for (use = *list_; use->name; use++)

static const char *space_before(const struct subcommand *command)
{
	return *command->name ? " " : "";
}

/* perf spells some options with underscores. */
static bool is_spelled(const char *name, const char *typed, size_t length)
{
	for (size_t i = 0; name && i < length; i++)
		if (name[i] != (typed[i] == '_' ? '-' : typed[i]))
			return false;
	return name && (!name[length] || name[length] == ':');
}

static struct label spelling(const struct option_type *type)
{
	return format_label("--%.*s", (int)strcspn(type->name, ":"), type->name);
}

static struct error *refuse(const struct parser *parser, char letter, const char *typed,
			    size_t length, const char *hint)
{
	const struct subcommand *command = parser->command;

	for (const struct missing_option *missing = command->missing; missing && missing->name;
	     missing++)
		if (letter ? missing->letter == letter : is_spelled(missing->name, typed, length))
			return error_usage(
				"%s%s--%s is an option of perf %s that ptop does not have%s%s",
				missing->letter ? (char[]){ '-', missing->letter, '\0' } : "",
				missing->letter ? ", " : "", missing->name,
				*command->name ? command->name : "top",
				missing->instead ? "; " : "", missing->instead ?: "");
	if (*hint)
		return error_usage("unknown option '--%.*s'%s", (int)length, typed, hint);
	return error_usage("unknown option '%s%.*s'; see 'ptop%s%s --help'", letter ? "-" : "--",
			   (int)length, typed, space_before(command), command->name);
}

/* @value is what was attached to the option, or NULL. */
static struct error *apply(struct parser *parser, const struct option_type *type, const char *value)
{
	parser->last = type;
	if (!type->argument && value)
		return error_usage("%s takes no value", spelling(type).text);
	if (type->argument && !value) {
		bool is_optional = *type->argument == '[';

		if (*parser->next && !(is_optional && **parser->next == '-'))
			value = *parser->next++;
		else if (!is_optional)
			return error_usage("%s needs a value: %s", spelling(type).text,
					   type->argument);
	}
	if (type->apply)
		return error_wrap(type->apply(parser->settings, value), "%s", spelling(type).text);

	void *field = (char *)parser->settings + type->field;

	if (type->argument)
		*(const char **)field = value;
	else
		*(bool *)field = type->flag_value;
	return NULL;
}

static struct error *parse_long(struct parser *parser, const char *typed)
{
	size_t length = strcspn(typed, "=");
	struct label word = format_label("--%.*s", (int)length, typed);
	struct suggestion suggestion = suggestion_for(word.text);

	for_each_use(use, parser->command)
	{
		const struct option_type *type = option_named(use->name);

		if (!type)
			continue;
		if (is_spelled(type->name, typed, length) || is_spelled(type->alias, typed, length))
			return apply(parser, type, typed[length] ? typed + length + 1 : NULL);
		suggestion_consider(&suggestion, spelling(type).text);
	}
	return refuse(parser, 0, typed, length, suggestion.hint);
}

static const struct option_type *option_of_letter(const struct subcommand *command, char letter)
{
	for_each_use(use, command) if (use->letter == letter) return option_named(use->name);
	return NULL;
}

static struct error *parse_letters(struct parser *parser, const char *letters)
{
	for (; *letters; letters++) {
		const struct option_type *type = option_of_letter(parser->command, *letters);

		if (!type)
			return refuse(parser, *letters, letters, 1, "");
		if (type->argument)
			return apply(parser, type, letters[1] ? letters + 1 : NULL);
		TRY(apply(parser, type, NULL));
	}
	return NULL;
}

struct error *options_parse(const struct subcommand *command, char **argv,
			    struct settings *settings)
{
	struct parser parser = { command, settings, .next = argv };
	char **kept = argv;
	bool options_ended = false;

	while (*parser.next) {
		char *word = *parser.next++;

		/* This is what a shell makes of -i *.data. */
		if (!options_ended && *word != '-' && parser.last == option_named("input") &&
		    !access(word, F_OK)) {
			TRY(apply(&parser, parser.last, word));
		} else if (options_ended || word[0] != '-' || !word[1]) {
			*kept++ = word;
			options_ended |= command->takes_command;
		} else if (!strcmp(word, "--")) {
			options_ended = settings->saw_separator = true;
		} else {
			TRY(word[1] == '-' ? parse_long(&parser, word + 2)
					   : parse_letters(&parser, word + 1));
		}
	}
	*kept = NULL;
	settings->arguments = argv;
	return NULL;
}

static void describe_option(const struct option_use *use, const struct option_type *type,
			    struct buffer *out)
{
	size_t start = out->size;

	if (use->letter)
		buffer_printf(out, "  -%c, ", use->letter);
	else
		buffer_fill(out, ' ', 6);
	buffer_printf(out, "%s %s", spelling(type).text, type->argument ?: "");
	if (out->size - start >= HELP_COLUMN) {
		buffer_u8(out, '\n');
		start = out->size;
	}
	buffer_printf(out, "%*s%s\n", (int)(HELP_COLUMN - (out->size - start)), "", type->help);
}

void options_describe(const struct subcommand *command, struct buffer *out)
{
	for_each_use(use, command)
	{
		const struct option_type *type = option_named(use->name);

		if (!type)
			buffer_printf(out, "\n%s\n", use->name);
		else if (type->help)
			describe_option(use, type, out);
	}
}
