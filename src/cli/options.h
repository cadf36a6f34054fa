/*
 * Options are described once, in a catalogue. Each command lists the ones it takes with their short
 * letters, since those differ between perf's commands; parsing and --help both run off that list.
 */
#pragma once

#include "cli/settings.h"

struct option_type {
	const char *name; /* after a colon may come what tells two options of one spelling apart */
	const char *alias;
	const char *argument; /* its name in the help, NULL for a switch; in brackets if optional */
	const char *help;     /* NULL to leave it out of the help */
	struct error *(*apply)(struct settings *settings, const char *value); /* or NULL: */
	size_t field; /* the offset in struct settings of the bool, or the text, that it sets */
	bool flag_value;
};

/* In a list that ends with zeroes. With a name alone, a heading for the help. */
struct option_use {
	char letter;
	const char *name;
};

/* A flag of the command's namesake in perf that ptop lacks. In a list that ends with zeroes. */
struct missing_option {
	char letter;
	const char *name;
	const char *instead; /* or NULL */
};

struct subcommand {
	const char *name; /* "" for plain ptop */
	const char *synopsis, *summary, *examples;
	const struct option_use *const *options; /* lists; ends with NULL */
	const struct missing_option *missing;
	bool takes_command; /* its options end at the first other word */
	/* Sets @status if it is to be other than 0. */
	struct error *(*run)(struct settings *settings, int *status);
};

const struct option_type *option_named(const char *name);

/* Reorders @argv, which ends with NULL and starts after the command's name. */
MUST_CHECK struct error *options_parse(const struct subcommand *command, char **argv,
				       struct settings *settings);
void options_describe(const struct subcommand *command, struct buffer *out);
