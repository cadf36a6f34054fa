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
	const char *line;
	bool *is_secret;
};

/* What the words so far say of the next one. */
struct command {
	/* There can be more than one, as in `sshpass -p x mysql -py`. */
	const struct client *clients[MAX_CLIENTS];
	bool is_active[MAX_CLIENTS];
	size_t client_count;
	enum { NEXT_UNKNOWN, NEXT_SECRET, NEXT_SECRET_UNLESS_OPTION, NEXT_LOGIN, NEXT_SCRIPT } next;
	char separator;	    /* of that login */
	bool has_had_login; /* Oracle's tools take USER/PASSWORD as their first argument. */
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

static void mark_after(struct marks *marks, struct text login, char separator)
{
	const char *found = memchr(login.start, separator, length_of(login));

	if (found)
		mark(marks, (struct text){ found + 1, login.end });
}

/* @rest follows "://". A password may hold any letter, and a command line may be cut within it. */
static void mark_in_address(struct marks *marks, struct text rest, bool is_web)
{
	const char *colon = find_any(rest, ":/?#[");
	bool has_colon = colon < rest.end && *colon == ':';
	bool has_password = has_colon && !is_port((struct text){ colon + 1, rest.end });
	struct text after_login = { has_password ? find_any(rest, "@") : rest.start, rest.end };
	struct text authority = { rest.start, find_any(after_login, "/?#") };
	const char *at = memrchr(authority.start, '@', length_of(authority));

	if (has_password && (!at || at > colon))
		mark(marks, (struct text){ colon + 1, at ?: rest.end });
	if (at && is_web && MIN(at, colon) - rest.start >= SHORTEST_TOKEN)
		mark(marks, (struct text){ rest.start, MIN(at, colon) });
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
		rest.end = find_any(rest, " \t\n\"'");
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

	struct text rest = { colon, word.end };
	const char *at = memrchr(rest.start, '@', length_of(rest));

	if (at && colon > word.start && *colon == ':' && !memmem(colon, at - colon, "://", 3) &&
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
	if (has_prefix(rest, "\\\"")) {
		rest.start += 2;
		return (struct text){ rest.start,
				      memmem(rest.start, length_of(rest), "\\\"", 2) ?: rest.end };
	}
	if (has_prefix(rest, "\"") || has_prefix(rest, "'")) {
		char quote = *rest.start++;

		return (struct text){ rest.start, closing_quote(rest, quote) };
	}
	return (struct text){ rest.start, find_end(rest) };
}

static struct text after_colon(struct text rest)
{
	rest.start = find_any(rest, ":") + 1;
	while (has_prefix(rest, " "))
		rest.start++;
	return rest;
}

/* The value that goes with @name in @word, which is empty if there is none. */
static struct text value_of(struct text word, struct text name)
{
	struct text rest = { name.end, word.end };
	bool leads = name.start == word.start;

	if (has_prefix(rest, "=")) {
		rest.start++;
		return leads ? rest : unquoted(rest, end_of_field);
	}
	/* This is a field of JSON, or of a dictionary. */
	if (has_prefix(rest, "\":") || has_prefix(rest, "':") || has_prefix(rest, "\\\":"))
		return unquoted(after_colon(rest), end_of_json_value);
	/* This is a header, unless it is a host with its port, or a scheme. */
	if (has_prefix(rest, ":") && !has_prefix(rest, "://") &&
	    (leads || is_in(name.start[-1], "=\"'")) && !is_port(after_colon(rest)))
		return after_colon(rest);
	return (struct text){ name.end, name.end };
}

static void mark_named_values(struct marks *marks, struct text word)
{
	for (const char *at = word.start; at < word.end;) {
		struct text name = { at, end_of_name((struct text){ at, word.end }) };
		struct text rest = { name.end, word.end };

		at = name.end + (name.end == name.start);
		if (name.end == name.start || rest.start == rest.end ||
		    !is_in(*rest.start, "=:\"'\\") || !is_secret_name(name.start, length_of(name)))
			continue;
		/* The shell's own variable is the one PWD that is no password. */
		if (is_text(name, "PWD") && has_prefix(rest, "=/"))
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

/* Of letters that are run together, as in `curl -su USER:PASSWORD`, the last takes the value. */
static void take_short_option(struct marks *marks, struct command *command,
			      const struct client *client, struct text word)
{
	const char *letter = word.start + 1;

	if (!is_in(*letter, client->secrets) && !is_in(*letter, client->logins)) {
		if (client->is_attached_only || length_of(word) > strlen("-sSLku") ||
		    end_of_name(word) < word.end)
			return;
		letter = word.end - 1;
	}

	struct text value = { letter + 1, word.end };

	if (is_in(*letter, client->secrets)) {
		mark(marks, value);
		if (!length_of(value) && !client->is_attached_only)
			command->next = NEXT_SECRET;
	} else if (is_in(*letter, client->logins)) {
		mark_after(marks, value, client->separator);
		command->separator = client->separator;
		if (!length_of(value))
			command->next = NEXT_LOGIN;
	}
}

static void take_client_word(struct marks *marks, struct command *command,
			     const struct client *client, struct text word)
{
	const char *equals = find_any(word, "=");
	struct text name = { word.start, equals };

	if (length_of(word) > 1 && *word.start == '-' && word.start[1] != '-') {
		take_short_option(marks, command, client, word);
	} else if (client->separator &&
		   (is_text(name, "--user") || is_text(name, "--proxy-user"))) {
		mark_after(marks, (struct text){ equals, word.end }, client->separator);
		command->separator = client->separator;
		if (equals == word.end)
			command->next = NEXT_LOGIN;
	} else if (client->separator == '/' && isalpha((unsigned char)*word.start) &&
		   !command->has_had_login) {
		word.end = memrchr(word.start, '@', length_of(word)) ?: word.end;
		mark_after(marks, word, '/');
		command->has_had_login = true;
	}
}

static void follow_clients(struct marks *marks, struct command *command, struct text word)
{
	const struct client *named = client_named(word.start, length_of(word));

	for (size_t i = 0; i < command->client_count; i++) {
		const struct client *client = command->clients[i];

		if (client->wrapped && is_text(word, client->wrapped))
			command->is_active[i] = false;
		else if (command->is_active[i])
			take_client_word(marks, command, client, word);
		else if (client->command)
			command->is_active[i] = is_text(word, client->command);
	}
	if (named && command->client_count < MAX_CLIENTS) {
		command->clients[command->client_count] = named;
		command->is_active[command->client_count++] = !named->command;
	}
}

static void mark_in_script(struct marks *marks, struct text script, int nesting);

static void take_word(struct marks *marks, struct command *command, struct text word, int nesting)
{
	__auto_type role = command->next;
	bool has_spaces = find_any(word, " \t\n") < word.end;

	command->next = NEXT_UNKNOWN;
	if (role == NEXT_SECRET || (role == NEXT_SECRET_UNLESS_OPTION && !is_option(word))) {
		mark_value(marks, word);
		return;
	}
	if (role == NEXT_LOGIN)
		mark_after(marks, word, command->separator);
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
	if (*word.start != '-' || end_of_name(word) < word.end || command->next)
		return;
	if (is_secret_name(word.start, length_of(word)) &&
	    !is_switch_name(word.start, length_of(word)))
		command->next = NEXT_SECRET_UNLESS_OPTION;
	else if (is_text(word, "-c") || is_text(word, "-ec") || is_text(word, "-lc"))
		command->next = NEXT_SCRIPT;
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
	}
}

void mask_secrets(struct buffer *out, struct cursor words)
{
	AUTO_FREE bool *is_secret = calloc(words.left + 1, sizeof(*is_secret));
	struct marks marks = { (const char *)words.at, is_secret };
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
