#include "query/script_source.h"

#include <ctype.h>

#include "base/text.h"

/* Parameters and comments may stand between the name of a function and its first statement. */
#define MAX_HEADER_LINES 40

static size_t indentation(const char *line)
{
	return strspn(line, " \t");
}

static const char *text_of(const text_vector *lines, uint32_t number)
{
	const char *line = number && number <= lines->count ? lines->items[number - 1] : "";

	return line + indentation(line);
}

/* Gives the part of a qualified name that stands in the source, or NULL if a runtime made it up. */
static const char *written_name(const char *name)
{
	const char *own = name;

	if (starts_with(name, "block ") || strchr(name, '{') || strstr(name, "lambda$") ||
	    strstr(name, "access$"))
		return NULL;
	for (const char *at = name; *at; at++)
		if (strchr(".#:\\ ", *at))
			own = at + 1;
	return !*own || strchr("<([", *own) || ends_with(own, ">") ? NULL : own;
}

static bool is_in_word(char character)
{
	return isalnum((unsigned char)character) || character == '_' || character & 0x80;
}

static bool has_word(const char *text, const char *word)
{
	for (const char *at = text; (at = strstr(at, word)); at++)
		if ((at == text || !is_in_word(at[-1])) && !is_in_word(at[strlen(word)]))
			return true;
	return false;
}

static bool is_definition(const char *text)
{
	return starts_with_any(text, WORDS("def ", "async def ", "class "));
}

bool script_begins_at(const text_vector *lines, uint32_t first, const char *name)
{
	const char *own = written_name(name);
	uint32_t at = first;

	if (!own)
		return first <= lines->count;
	while (*text_of(lines, first) == '@' && at < lines->count &&
	       !is_definition(text_of(lines, at)))
		at++;
	/* A JavaScript constructor has the name of its class. */
	return has_word(text_of(lines, at), own) || starts_with(text_of(lines, at), "constructor");
}

uint32_t script_header_before(const text_vector *lines, uint32_t first, const char *name)
{
	const char *own = written_name(name);

	if (!own)
		return first <= lines->count ? first : 0;
	/* The first statement may call a function of the same name, but then it is indented more.
	 */
	for (uint32_t at = first; at && first - at < MAX_HEADER_LINES && first <= lines->count;
	     at--)
		if (at < first && has_word(text_of(lines, at), own) &&
		    strchr(text_of(lines, at), '(') &&
		    indentation(lines->items[at - 1]) < indentation(lines->items[first - 1]))
			return at;
	return has_word(text_of(lines, first), own) ? first : 0;
}

bool script_has_code_at(const text_vector *lines, uint32_t number)
{
	return !strchr("#\r", *text_of(lines, number));
}

uint32_t script_block_end(const text_vector *lines, uint32_t first)
{
	uint32_t last = first;
	bool is_in_body = false;

	for (uint32_t number = first + 1; first && number <= lines->count; number++) {
		const char *text = text_of(lines, number);
		bool is_inside = indentation(lines->items[number - 1]) >
				 indentation(lines->items[first - 1]);

		if (!script_has_code_at(lines, number))
			continue;
		if (!is_inside && (*text == '}' || !strcmp(text, "end")) &&
		    indentation(lines->items[number - 1]) == indentation(lines->items[first - 1]))
			return number;
		if (!is_inside && !starts_with_any(text, WORDS(")", "{", "rescue", "ensure")) &&
		    (is_in_body || *text_of(lines, first) != '@'))
			break;
		is_in_body |= is_inside;
		last = number;
	}
	return last;
}
