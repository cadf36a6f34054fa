#include "cli/commands.h"
#include "cli/preferences.h"

#include <errno.h>
#include <fcntl.h>
#include <locale.h>

#include "base/suggest.h"

#define EXIT_USAGE 2

static const struct subcommand *const subcommands[] = {
	&why_command,		&record_command,   &report_command, &diff_command,
	&calls_command,		&counters_command, &export_command, &buildid_list_command,
	&buildid_cache_command, &list_command,
};

static struct error *print_help(const struct subcommand *command)
{
	AUTO_BUFFER struct buffer text = {};
	bool is_plain = command == &top_command;

	buffer_printf(&text, "usage: ptop %s%s%s\n", command->name, is_plain ? "" : " ",
		      command->synopsis);
	buffer_printf(&text, "       %s\n\nExamples:\n%s", command->summary, command->examples);
	if (is_plain)
		buffer_puts(&text, "\nCommands, each with its own --help:\n");
	for (size_t i = 0; is_plain && i < ARRAY_SIZE(subcommands); i++)
		buffer_printf(&text, "  %-15s%s\n", subcommands[i]->name, subcommands[i]->summary);
	options_describe(command, &text);
	return print(&text);
}

static struct error *print_version(void)
{
	AUTO_BUFFER struct buffer text = {};

	buffer_printf(&text, "ptop %s\noptional libraries:%s\n", PACKAGE_VERSION,
		      *OPTIONAL_LIBRARIES ? OPTIONAL_LIBRARIES : " none");
	return print(&text);
}

/* A first word that is no option must be a command; a program to profile follows "--". */
static struct error *find_command(const char *word, const struct subcommand **command)
{
	struct suggestion suggestion = suggestion_for(word);

	*command = &top_command;
	if (!strcmp(word, "top"))
		return NULL;
	for (size_t i = 0; i < ARRAY_SIZE(subcommands); i++) {
		*command = subcommands[i];
		if (!strcmp(word, (*command)->name))
			return NULL;
		suggestion_consider(&suggestion, (*command)->name);
	}
	if (*suggestion.hint)
		return error_usage("unknown command '%s'%s", word, suggestion.hint);
	return error_usage("unknown command '%s'; to profile a program, write 'ptop -- %s', and to "
			   "open a file, 'ptop -i %s'",
			   word, word, word);
}

static struct error *run(char **argv, int *status)
{
	AUTO(settings_deinit) struct settings settings;
	const struct subcommand *command = &top_command;

	settings_init(&settings);
	if (*argv && !strcmp(*argv, "help")) {
		settings.wants_help = true;
		argv++;
	}
	if (*argv && **argv != '-')
		TRY(find_command(*argv++, &command));
	if (command == &top_command || command == &report_command)
		TRY(preferences_load(&settings));
	TRY(options_parse(command, argv, &settings));
	if (settings.wants_help)
		return print_help(command);
	if (settings.wants_version)
		return print_version();
	if (command != &top_command)
		say_notes(&settings.notes);
	return command->run(&settings, status);
}

/*
 * If a standard stream is closed, the next file opened would get its number, and what is printed.
 */
static void fill_standard_streams(void)
{
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDONLY) < 0)
			break;
}

int main(int argc, char **argv)
{
	int status = EXIT_SUCCESS;

	fill_standard_streams();
	/* Only the character set: numbers are written the same everywhere. */
	setlocale(LC_CTYPE, "");

	struct error *error = run(argv + (argc > 0), &status);

	if (!error)
		return status;
	/* A reader that has seen enough, such as head, is no news. */
	if (error->code != EPIPE)
		say("%s", error->message);
	status = error->code == ERROR_USAGE	  ? EXIT_USAGE
		 : error->code == EINTR		  ? 130
		 : status == 126 || status == 127 ? status
						  : EXIT_FAILURE;
	error_free(error);
	return status;
}
