#include "base/secrets.h"

#include <ctype.h>

#include "base/secret_names.h"

/* A shell's script can have a quoted script inside it, and so on. */
#define MAX_NESTING 4
#define MAX_CLIENTS 4
/* The user of a web address that is this long is a token. */
#define SHORTEST_TOKEN 20

/* A part of the command line. */
struct text {
	const char *start, *end;
};

/* A secret is first marked, so that rules can overlap, and then each marked run is replaced. */
struct marks {
	const char *line, *end;
	bool *is_secret;
};

enum word_role {
	NEXT_UNKNOWN,
	NEXT_SECRET,
	NEXT_SECRET_UNLESS_OPTION,
	NEXT_HEADER_VALUE, /* a secret, which may have a word such as Bearer in front */
	NEXT_MAYBE_EQUALS, /* as in `password = x` */
	NEXT_LOGIN,
	NEXT_SCRIPT,
};

/* What the words so far say of the next one. */
struct command {
	/* There can be more than one, as in `sshpass -p x mysql -py`. */
	const struct client *clients[MAX_CLIENTS];
	bool is_active[MAX_CLIENTS];
	size_t client_count;
	enum word_role next;
	char separator; /* of that login */
};

static size_t length_of(struct text text)
{
	return text.end - text.start;
}

static bool is_in(char letter, const char *set)
{
	return letter && set && strchr(set, letter);
}

static bool is_text(struct text text, const char *other)
{
	return length_of(text) == strlen(other) && !memcmp(text.start, other, length_of(text));
}

static bool has_prefix(struct text text, const char *prefix)
{
	return length_of(text) >= strlen(prefix) && !memcmp(text.start, prefix, strlen(prefix));
}

/* The first place in @text that has one of @set, or else its end. */
static const char *find_any(struct text text, const char *set)
{
	while (text.start < text.end && !is_in(*text.start, set))
		text.start++;
	return text.start;
}

static const char *find_last(struct text text, char letter)
{
	return memrchr(text.start, letter, length_of(text));
}

static bool skip(struct text *text, const char *prefix)
{
	bool is_there = has_prefix(*text, prefix);

	text->start += is_there ? strlen(prefix) : 0;
	return is_there;
}

static struct text after_spaces(struct text text)
{
	while (skip(&text, " "))
		;
	return text;
}

/* The end of @word that has none of @set. */
static struct text tail_of(struct text word, const char *set)
{
	const char *start = word.end;

	while (start > word.start && !is_in(start[-1], set))
		start--;
	return (struct text){ start, word.end };
}

static bool is_name_letter(char letter)
{
	return isalnum((unsigned char)letter) || is_in(letter, "_.-");
}

static const char *end_of_name(struct text text)
{
	while (text.start < text.end && is_name_letter(*text.start))
		text.start++;
	return text.start;
}

static bool is_port(struct text text)
{
	const char *at = text.start;

	while (at < text.end && isdigit((unsigned char)*at))
		at++;
	return at - text.start <= 5 && (at == text.end || is_in(*at, "/?#,;) \t\n\"'"));
}

static void mark(struct marks *marks, struct text secret)
{
	memset(marks->is_secret + (secret.start - marks->line), true, length_of(secret));
}

/* A digit or a truth value is a setting, as in `ffmpeg -pass 2`, and no secret. */
static void mark_value(struct marks *marks, struct text value)
{
	bool is_digit = length_of(value) == 1 && isdigit((unsigned char)*value.start);

	if (!is_digit && !is_text(value, "true") && !is_text(value, "false"))
		mark(marks, value);
}

/* A user without a password, as in `curl -u KEY:`, is itself the secret. */
static void mark_in_login(struct marks *marks, struct text login, char separator)
{
	const char *found = memchr(login.start, separator, length_of(login));

	if (found && found + 1 == login.end)
		mark(marks, (struct text){ login.start, found });
	else if (found)
		mark(marks, (struct text){ found + 1, login.end });
}

/* @rest follows "://". A password may hold any letter, also those that end a host's name. */
static const char *end_of_login(struct text rest, bool has_password, bool is_web)
{
	struct text host = { has_password ? find_any(rest, "@") : rest.start, rest.end };

	/* Only the path of a web address is likely to have an @ of its own. */
	return find_last((struct text){ rest.start, find_any(host, is_web ? "/?#" : "?") }, '@');
}

static void mark_in_address(struct marks *marks, struct text rest, bool is_web)
{
	const char *colon = find_any(rest, ":/?#[");
	bool has_colon = colon < rest.end && *colon == ':';
	bool has_password = has_colon && !is_port((struct text){ colon + 1, rest.end });
	const char *at = end_of_login(rest, has_password, is_web);
	struct text password = { colon + has_colon, at ?: rest.end };
	/* A command line may have been cut within the password. */
	bool is_cut = !at && rest.end == marks->end && !is_port(password) &&
		      find_any(password, "/*:") == password.end;

	if (has_colon && (at ? at > colon : is_cut))
		mark(marks, password);
	if (at && is_web && MIN(at, colon) - rest.start >= SHORTEST_TOKEN)
		mark(marks, (struct text){ rest.start, MIN(at, colon) });
}

/* Oracle has USER/PASSWORD@DATABASE. */
static void mark_oracle_login(struct marks *marks, struct text word)
{
	const char *slash = end_of_name(word);

	word.end = find_last(word, '@') ?: word.end;
	if (slash > word.start && slash < word.end && *slash == '/')
		mark(marks, (struct text){ slash + 1, word.end });
}

static void mark_addresses(struct marks *marks, struct text word)
{
	const char *next = memmem(word.start, length_of(word), "://", 3);

	while (next) {
		size_t scheme = MIN((size_t)(next - word.start), strlen("https"));
		bool is_web = memmem(next - scheme, scheme, "http", strlen("http"));
		struct text rest = { next + 3, word.end };

		next = memmem(rest.start, length_of(rest), "://", 3);
		rest.end = next ?: word.end;
		rest.end = find_any(rest, " \t\n\"");
		/* An apostrophe may be part of a password, but beyond that it closes a quote. */
		rest.end = find_any((struct text){ find_last(rest, '@') ?: rest.start, rest.end },
				    "'");
		mark_in_address(marks, rest, is_web);
	}
}

/* USER:PASSWORD@HOST without a scheme, as Go's MySQL driver has it; also as the value of a name. */
static void mark_bare_login(struct marks *marks, struct text word)
{
	const char *colon = end_of_name(word);

	while (colon < word.end && *colon == '=') {
		word.start = colon + 1;
		colon = end_of_name(word);
	}

	if (colon < word.end && *colon == '@')
		colon = end_of_name((struct text){ colon + 1, word.end });

	struct text rest = { colon, word.end };
	const char *at = find_last(rest, '@');

	if (at && colon > word.start && *colon == ':' && !has_prefix(rest, ":/") &&
	    !memmem(colon, at - colon, "://", 3) &&
	    !has_prefix((struct text){ at, word.end }, "@sha256:") && find_any(rest, " \t\n") > at)
		mark(marks, (struct text){ colon + 1, at });
}

/* A field ends where the next begins. A separator with no NAME= after it is part of the secret. */
static const char *end_of_field(struct text rest)
{
	for (;;) {
		const char *separator = find_any(rest, "&;,");

		if (separator == rest.end)
			return separator;
		rest.start = end_of_name((struct text){ separator + 1, rest.end });
		if (rest.start > separator + 1 && rest.start < rest.end && *rest.start == '=')
			return separator;
	}
}

static const char *closing_quote(struct text rest, char quote)
{
	while (rest.start < rest.end && *rest.start != quote)
		rest.start += *rest.start == '\\' && rest.start + 1 < rest.end ? 2 : 1;
	return rest.start;
}

static const char *end_of_json_value(struct text rest)
{
	return find_any(rest, ",}");
}

/* @rest begins with a value. This gives what its quotes enclose, or else all up to its end. */
static struct text unquoted(struct text rest, const char *(*find_end)(struct text))
{
	if (skip(&rest, "\\\""))
		return (struct text){ rest.start,
				      memmem(rest.start, length_of(rest), "\\\"", 2) ?: rest.end };
	if (has_prefix(rest, "\"") || has_prefix(rest, "'")) {
		char quote = *rest.start++;

		return (struct text){ rest.start, closing_quote(rest, quote) };
	}
	return (struct text){ rest.start, find_end(rest) };
}

/* The value that goes with @name in @word, which is empty if there is none. */
static struct text value_of(struct text word, struct text name)
{
	struct text rest = { name.end, word.end }, none = { name.end, name.end };
	bool leads = name.start == word.start;

	if (skip(&rest, "=") || skip(&rest, "]=") || skip(&rest, "%5D="))
		return leads ? rest : unquoted(rest, end_of_field);
	/* This is a field of JSON, or of a dictionary. */
	if (skip(&rest, "\"") || skip(&rest, "'") || skip(&rest, "\\\"")) {
		rest = after_spaces(rest);
		return skip(&rest, ":") ? unquoted(after_spaces(rest), end_of_json_value) : none;
	}
	/* This is a header, unless it is a host with its port, a scheme or a volume. */
	if (skip(&rest, ":") && (leads || is_in(name.start[-1], "=\"'") || has_prefix(word, "/")) &&
	    !has_prefix(rest, "/") && !is_port(after_spaces(rest)) &&
	    is_secret_header(name.start, length_of(name)))
		return after_spaces(rest);
	return none;
}

static void mark_named_values(struct marks *marks, struct text word)
{
	for (const char *at = word.start; at < word.end;) {
		struct text name = { at, end_of_name((struct text){ at, word.end }) };
		struct text rest = { name.end, word.end };

		at = name.end + (name.end == name.start);
		if (name.end == name.start || rest.start == rest.end ||
		    !is_in(*rest.start, "=:\"'\\]%") ||
		    !is_secret_name(name.start, length_of(name)))
			continue;
		/*
		 * The shell's own variables are the only ones of such names that are no passwords.
		 */
		if ((is_text(name, "PWD") || is_text(name, "OLDPWD")) && has_prefix(rest, "=/"))
			continue;

		struct text value = value_of(word, name);

		mark_value(marks, value);
		at = MAX(at, value.end);
	}
}

static bool is_option(struct text word)
{
	return has_prefix(word, "--") || (length_of(word) == 2 && *word.start == '-');
}

/* Letters may be run together, as in `curl -su USER:PASSWORD`. This finds the one with a secret. */
static const char *find_letter(const struct client *client, struct text word)
{
	const char *letter = word.start + 1;

	if (is_in(*letter, client->secrets))
		return letter;
	if (client->is_attached_only)
		return NULL;
	for (; letter < word.end && isalpha((unsigned char)*letter); letter++)
		if (is_in(*letter, client->logins) ||
		    (letter + 1 == word.end && is_in(*letter, client->secrets)))
			return letter;
	return NULL;
}

static void take_login(struct marks *marks, struct command *command, struct text login,
		       char separator)
{
	mark_in_login(marks, login, separator);
	command->separator = separator;
	if (!length_of(login))
		command->next = NEXT_LOGIN;
}

static void take_short_option(struct marks *marks, struct command *command,
			      const struct client *client, struct text word)
{
	const char *letter = find_letter(client, word);

	if (!letter)
		return;

	struct text value = { letter + 1, word.end };

	if (is_in(*letter, client->logins))
		take_login(marks, command, value, client->separator);
	else if (length_of(value))
		mark(marks, value);
	else if (!client->is_attached_only)
		command->next = NEXT_SECRET;
}

static void take_client_word(struct marks *marks, struct command *command,
			     const struct client *client, struct text word)
{
	struct text name = { word.start, find_any(word, "=") };
	struct text value = { name.end + (name.end < word.end), word.end };

	if (client->separator == '/')
		mark_oracle_login(marks, is_text(name, "userid") ? value : word);
	else if (length_of(word) > 1 && *word.start == '-' && word.start[1] != '-')
		take_short_option(marks, command, client, word);
	else if (client->separator && (is_text(name, "--user") || is_text(name, "--proxy-user") ||
				       is_text(name, "--cert")))
		take_login(marks, command, value, client->separator);
}

static void follow_clients(struct marks *marks, struct command *command, struct text word)
{
	/* A script needs no space before a command, as in `N=$(mysql` or `zcat a|mysql`. */
	struct text program = tail_of(word, ";&|(`");
	const struct client *named = client_named(program.start, length_of(program));

	for (size_t i = 0; i < MIN(command->client_count, MAX_CLIENTS); i++) {
		const struct client *client = command->clients[i];

		if (client->wrapped && is_text(word, client->wrapped))
			command->is_active[i] = false;
		else if (command->is_active[i])
			take_client_word(marks, command, client, word);
		else if (client->command)
			command->is_active[i] = is_text(word, client->command);
	}
	/* A folder such as /var/lib/mysql only has the name of a client. */
	if (named && !has_prefix(program, "/var/") && !has_prefix(program, "/etc/")) {
		size_t place = command->client_count++ % MAX_CLIENTS;

		command->clients[place] = named;
		command->is_active[place] = !named->command;
	}
}

/* Tells whether the word is all secret, or all part of what leads up to one. */
static bool take_announced(struct marks *marks, struct command *command, enum word_role role,
			   struct text word)
{
	if ((role == NEXT_MAYBE_EQUALS && is_text(word, "=")) ||
	    (role == NEXT_HEADER_VALUE && is_authorization_scheme(word.start, length_of(word)))) {
		command->next = NEXT_SECRET;
		return true;
	}
	if (role == NEXT_SECRET || role == NEXT_HEADER_VALUE ||
	    (role == NEXT_SECRET_UNLESS_OPTION && !is_option(word))) {
		mark_value(marks, word);
		return true;
	}
	if (role == NEXT_LOGIN)
		mark_in_login(marks, word, command->separator);
	return false;
}

static enum word_role role_after(struct text word)
{
	struct text name = tail_of(word, "={,(");
	const char *end = end_of_name(name);

	if (end + 1 == word.end && *end == ':')
		return is_secret_header(name.start, end - name.start) ? NEXT_HEADER_VALUE
								      : NEXT_UNKNOWN;
	if (end < word.end)
		return NEXT_UNKNOWN;
	if (is_text(word, "-c") || is_text(word, "-ec") || is_text(word, "-lc"))
		return NEXT_SCRIPT;
	if (!is_secret_name(name.start, length_of(name)))
		return NEXT_UNKNOWN;
	if (*word.start != '-' || name.start > word.start)
		return NEXT_MAYBE_EQUALS;
	return is_switch_name(word.start, length_of(word)) ? NEXT_UNKNOWN
							   : NEXT_SECRET_UNLESS_OPTION;
}

static void mark_in_script(struct marks *marks, struct text script, int nesting);

static void take_word(struct marks *marks, struct command *command, struct text word, int nesting)
{
	enum word_role role = TAKE_OR(command->next, NEXT_UNKNOWN);
	bool has_spaces = find_any(word, " \t\n") < word.end;

	if (take_announced(marks, command, role, word))
		return;
	if (has_spaces && nesting < MAX_NESTING) {
		mark_in_script(marks, word, nesting + 1);
		/* Any other word may as well be one value that has spaces in it. */
		if (role == NEXT_SCRIPT)
			return;
	}
	mark_addresses(marks, word);
	mark_bare_login(marks, word);
	mark_named_values(marks, word);
	if (!length_of(word))
		return;
	follow_clients(marks, command, word);
	command->next = command->next ?: role_after(word);
}

/* The next word of a script, with any quotes that it has. */
static struct text next_word(struct text script)
{
	while (script.start < script.end && is_in(*script.start, " \t\n"))
		script.start++;

	const char *at = script.start;

	while (at < script.end && !is_in(*at, " \t\n")) {
		if (is_in(*at, "\"'"))
			at = closing_quote((struct text){ at + 1, script.end }, *at);
		else if (*at == '\\')
			at++;
		at += at < script.end;
	}
	return (struct text){ script.start, at };
}

static void mark_in_script(struct marks *marks, struct text script, int nesting)
{
	struct command command = {};

	for (struct text word = next_word(script); length_of(word); word = next_word(script)) {
		script.start = word.end;
		if (is_text(word, "&&") || is_text(word, "||") || is_text(word, "|") ||
		    is_text(word, ";")) {
			command = (struct command){};
			continue;
		}
		if (length_of(word) > 1 && is_in(*word.start, "\"'") && word.end[-1] == *word.start)
			word = (struct text){ word.start + 1, word.end - 1 };
		take_word(marks, &command, word, nesting);
		if (script.start[-1] == ';')
			command = (struct command){};
	}
}

void mask_secrets(struct buffer *out, struct cursor words)
{
	AUTO_FREE bool *is_secret = calloc(words.left + 1, sizeof(*is_secret));
	struct marks marks = { (const char *)words.at, (const char *)words.at + words.left,
			       is_secret };
	/* A first word with spaces is a title, or a command line whose NULs are gone. */
	struct command command = { .next = NEXT_SCRIPT };

	out->failed |= !is_secret;
	if (!is_secret)
		return;
	for (size_t at = 0, length; at < words.left; at += length + 1) {
		length = strnlen(marks.line + at, words.left - at);
		take_word(&marks, &command,
			  (struct text){ marks.line + at, marks.line + at + length }, 0);
	}
	for (size_t at = 0; at < words.left; at++) {
		if (!is_secret[at])
			buffer_u8(out, words.at[at]);
		else if (!is_secret[at + 1])
			buffer_puts(out, SECRET_MASK);
	}
}
