/* Ranks the words of a command line, or of the title that a server has put in its place. */
#include <ctype.h>

#include "base/elision.h"
#include "base/shorten.h"
#include "base/text.h"

/* A word is cut down to this many bytes before it goes altogether. Part of a value tells less. */
#define SHORTEST_WORD 4
#define SHORTEST_VALUE 16

/* The parts, in the order in which they go. */
enum stage {
	STAGE_PROGRAM_DIRECTORY,
	STAGE_LISTS,
	STAGE_DIRECTORIES,
	STAGE_LEADING_OPTIONS,
	STAGE_PACKAGE,
	STAGE_ARGUMENTS,
	STAGE_SCRIPT,
	STAGE_LAST,
};

/*
 * An argument is one word, or an option with the word after it. Nobody can tell whether that word
 * is the option's value, and a value without its option would read as something else.
 */
struct argument {
	size_t start, last_word, end;
};

static size_t word_end(const char *text, size_t at)
{
	return at + strcspn(text + at, " ");
}

static bool is_option(const char *word)
{
	return word[0] == '-' && !isdigit((uint8_t)word[1]);
}

/* Moves to the next argument, if there is one. */
static bool next_argument(const char *text, struct argument *argument)
{
	size_t start = argument->end + strspn(text + argument->end, " ");
	size_t end = word_end(text, start), next = end + strspn(text + end, " ");

	if (is_option(text + start) && !memchr(text + start, '=', end - start) && text[next] &&
	    !is_option(text + next))
		*argument = (struct argument){ start, next, word_end(text, next) };
	else
		*argument = (struct argument){ start, start, end };
	return text[start];
}

static bool is_class_path(const char *text, struct argument argument)
{
	return starts_with_any(text + argument.start,
			       WORDS("-cp ", "-classpath ", "--class-path ", "--module-path "));
}

/* Whether it seems to name what the program runs or reads: a file, a module or a class. */
static bool is_script(const char *text, struct argument argument)
{
	const char *word = text + argument.last_word, *end = text + argument.end;
	const char *dot = memrchr(word, '.', end - word);

	if (starts_with(text + argument.start, "-m ") && isalpha((uint8_t)*word))
		return true;
	if (is_option(word) || is_class_path(text, argument) || memchr(word, '=', end - word))
		return false;
	return dot && dot > word && isalpha((uint8_t)dot[1]);
}

/* The offset of the first such argument after @program, or 0. */
static size_t find_script(const char *text, struct argument program)
{
	for (struct argument argument = program; next_argument(text, &argument);)
		if (is_script(text, argument))
			return argument.start;
	return 0;
}

/* Java's com.shop.billing.Main is known by its end. */
static void rank_package(struct elision *elision, struct argument script)
{
	const char *word = elision->text + script.last_word;
	const char *dot = memrchr(word, '.', script.end - script.last_word);

	if (dot && isupper((uint8_t)dot[1]) && !memchr(word, '/', dot - word))
		elide(elision, script.last_word, dot + 1 - elision->text,
		      rank_from_start(STAGE_PACKAGE, 0));
}

static void rank_argument(struct elision *elision, struct argument argument, unsigned stage)
{
	const char *word = elision->text + argument.last_word;
	const char *colon = memchr(word, ':', argument.end - argument.last_word);

	if (colon && is_class_path(elision->text, argument))
		elide(elision, colon + 1 - elision->text, argument.end,
		      rank_from_end(STAGE_LISTS, argument.start));

	const char *slash = memrchr(word, '/', argument.end - argument.last_word);
	bool is_value = is_option(elision->text + argument.start) || isdigit((uint8_t)*word);
	size_t start = (slash ? slash : word) - elision->text;

	elide_from_end(elision, start + (is_value ? SHORTEST_VALUE : SHORTEST_WORD), argument.end,
		       stage);
	elide(elision, argument.start, argument.end, rank_from_end(stage, argument.start));
}

static void rank_command(struct elision *elision)
{
	const char *text = elision->text;
	/* Beside the name of a process, its arguments are shown without the program. */
	struct argument argument = { .end = is_option(text) ? 0 : word_end(text, 0) };
	/* A script that comes first has no options before it. */
	size_t script = argument.end && is_script(text, argument) ? 0 : find_script(text, argument);

	elide_directories(elision, 0, argument.end, STAGE_PROGRAM_DIRECTORY);
	elide_directories(elision, argument.end, elision->length, STAGE_DIRECTORIES);
	elide_from_end(elision, 0, argument.end, STAGE_LAST);
	while (next_argument(text, &argument)) {
		if (argument.start == script) {
			rank_package(elision, argument);
			elide_from_end(elision, argument.last_word + 1, argument.end, STAGE_SCRIPT);
			elide(elision, argument.start, argument.end,
			      rank_from_end(STAGE_SCRIPT, argument.start));
		} else if (argument.start < script && is_option(text + argument.start)) {
			rank_argument(elision, argument, STAGE_LEADING_OPTIONS);
		} else {
			rank_argument(elision, argument, STAGE_ARGUMENTS);
		}
	}
}

/* PostgreSQL's clients are "[local]" or "host(port)". */
static bool is_client(const char *word, size_t length)
{
	size_t at = length - 1;

	if (starts_with(word, "[local] "))
		return true;
	if (word[at] != ')')
		return false;
	while (at && isdigit((uint8_t)word[at - 1]))
		at--;
	return at > 1 && at < length - 1 && word[at - 1] == '(';
}

/*
 * A PostgreSQL backend is "postgres: user database client state". Its state tells the most, and
 * "idle" is far from "idle in transaction", so that goes last. Returns false for any other text.
 */
static bool rank_backend_title(struct elision *elision)
{
	const char *text = elision->text;

	for (struct argument word = {};
	     next_argument(text, &word) && !is_option(text + word.start);) {
		if (!text[word.end] || !is_client(text + word.start, word.end - word.start))
			continue;
		elide(elision, word.start, word.end, rank_from_start(STAGE_LEADING_OPTIONS, 0));
		for (struct argument name = {};
		     next_argument(text, &name) && name.start < word.start;)
			elide(elision, name.start, name.end,
			      rank_from_end(STAGE_ARGUMENTS, name.start));
		elide_from_end(elision, word.end + 1, elision->length, STAGE_LAST);
		return true;
	}
	return false;
}

/* The rank at which the last of the bytes from @from up to @to goes. */
static uint32_t highest_rank(const struct elision *elision, size_t from, size_t to)
{
	uint32_t highest = 0;

	for (size_t at = from; at < to; at++)
		highest = MAX(highest, elision->ranks[at]);
	return highest;
}

/*
 * A space stays while the end of the word before it does, or any of the word after it. A mark for
 * whole words thus stands apart, and one for a part of a word touches the rest.
 */
static void rank_spaces(struct elision *elision)
{
	for (size_t at = 0, end; at < elision->length; at = word_end(elision->text, end)) {
		end = at + strspn(elision->text + at, " ");

		uint32_t before = at ? elision->ranks[at - 1] : 0;
		uint32_t after = highest_rank(elision, end, word_end(elision->text, end));

		elide(elision, at, end, MAX(before, after));
	}
}

void text_shorten_command(struct buffer *out, const char *text, size_t width, const char *ellipsis)
{
	AUTO(elision_deinit) struct elision elision = {};

	if (!elision_begin(&elision, out, text, width))
		return;
	if (!rank_backend_title(&elision))
		rank_command(&elision);
	rank_spaces(&elision);
	elision_fit(&elision, out, width, ellipsis);
}
