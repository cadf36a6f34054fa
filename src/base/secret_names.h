/* What a name or a well-known client says of the value that follows it. For base/secrets.c. */
#pragma once

#include "base/macros.h"

/* For the name of an option, variable, query field or header, such as db-password or apiKey. */
bool is_secret_name(const char *name, size_t length);
/* The same before a colon, where there are also modules, images and titles such as auth:app. */
bool is_secret_header(const char *name, size_t length);
/* Whether it is a word such as Bearer, which stands before the secret in a header. */
bool is_authorization_scheme(const char *word, size_t length);
/* Whether an option with the name of a secret takes no value all the same, as --no-password. */
bool is_switch_name(const char *name, size_t length);

/* The short options that take a secret, which differ from one program to the next. */
struct client {
	const char *programs; /* globs, separated by spaces */
	const char *secrets;  /* the letters whose value is a secret */
	const char *logins; /* those whose value is a user, a separator and a secret; --user too */
	char separator;
	bool is_attached_only; /* a word that follows the letter is something else */
	const char *command;   /* if not NULL, all this holds only after that word */
	const char *wrapped;   /* if not NULL, options after that word are another program's */
};

/* @program may be a path. NULL if it is no client that is known. */
const struct client *client_named(const char *program, size_t length);
