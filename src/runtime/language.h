/* What the names and paths of a runtime's functions say. A saved file has only those to go by. */
#pragma once

#include <stdbool.h>

enum language_list {
	/* These are parts of paths: of the runtime's own code, and of installed packages. */
	SYSTEM_PATHS,
	LIBRARY_PATHS,
	/* These are the same by the starts of names. */
	SYSTEM_FUNCTIONS,
	LIBRARY_FUNCTIONS,
	/* These are globs. A thread in one waits for work, for another thread, or for a time. */
	IDLE_FUNCTIONS,
	STUCK_FUNCTIONS,
	SLEEP_FUNCTIONS,
	LANGUAGE_LISTS
};

struct language {
	const char *name;
	const char *const *lists[LANGUAGE_LISTS]; /* Each ends with NULL, or is left out. */
	/*
	 * These are for a language that is compiled ahead. Its functions know neither the folder of
	 * their files, which may be one of these, nor any line before their first statement.
	 */
	const char *const *source_endings, *const *source_folders;
};

/* Tells whether any language has @text on that list. */
bool languages_list(enum language_list list, const char *text);
/* Gives the language that is compiled ahead from such a file, or NULL. */
const struct language *compiled_language_of(const char *path);
