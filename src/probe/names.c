#include "probe/names.h"

#include <ctype.h>

#include "symbols/demangle.h"

#define RUST_HASH_SIZE (sizeof("::h0123456789abcdef") - 1)

static bool is_word_character(char character)
{
	return isalnum((uint8_t)character) || character == '_';
}

/* Mangling abbreviates these, and qualifiers do not appear as words. */
static bool may_be_unspelled(const char *word)
{
	return is_among(word, WORDS("std", "allocator", "string", "istream", "ostream", "iostream",
				    "basic_string", "basic_istream", "basic_ostream",
				    "basic_iostream", "const", "volatile"));
}

struct error *wanted_name_init(struct wanted_name *wanted, const char *text)
{
	size_t nesting = 0;

	wanted->text = text;
	for (const char *at = text; *at;) {
		size_t length = 0;

		while (is_word_character(at[length]))
			length++;
		if (length && !nesting) {
			AUTO_FREE char *word = strndup(at, length);

			TRY_ALLOC(word);
			if (!strcmp(word, "operator"))
				break;
			if (!may_be_unspelled(word) && at[length] != ' ')
				TRY(text_vector_add(&wanted->words, at, length));
		}
		if (strchr("<([{", *at))
			nesting++;
		else if (nesting && strchr(">)]}", *at) && !(*at == '>' && at[-1] == '-'))
			nesting--;
		at += length ?: 1;
	}
	return NULL;
}

void wanted_name_deinit(struct wanted_name *wanted)
{
	text_vector_free(&wanted->words);
}

/* C++ and Rust put its length before an identifier, which rules out most chance matches. */
static bool has_word(const char *symbol, const char *word)
{
	bool has_lengths = symbol[0] == '_' && (symbol[1] == 'Z' || symbol[1] == 'R');

	if (!has_lengths)
		return strstr(symbol, word);
	for (const char *at = symbol + 1; (at = strstr(at + 1, word));)
		if (isdigit((uint8_t)at[-1]) || at[-1] == '_' || at[-1] == '.')
			return true;
	return starts_with(symbol, word);
}

static const char *numbered_suffix(const char *symbol, const char *mark)
{
	const char *found = strstr(symbol, mark);

	return found && isdigit((uint8_t)found[strlen(mark)]) ? found : NULL;
}

const char *cold_suffix(const char *symbol)
{
	if (ends_with(symbol, ".cold"))
		return symbol + strlen(symbol) - strlen(".cold");
	return numbered_suffix(symbol, ".cold.");
}

bool is_part_name(const char *symbol)
{
	return cold_suffix(symbol) || numbered_suffix(symbol, ".part.");
}

bool is_stub_name(const char *symbol)
{
	return ends_with(symbol, "@plt") ||
	       starts_with_any(symbol, WORDS("__x86_indirect_thunk", "__x86_return_thunk",
					     "__llvm_retpoline"));
}

static void cut_suffixes(char *symbol)
{
	static const char *const marks[] = { ".constprop.", ".isra.", ".lto_priv.",   ".llvm.",
					     ".__uniq.",    ".part.", ".specialized." };
	const char *cold = cold_suffix(symbol);

	if (cold)
		symbol[cold - symbol] = '\0';
	for (size_t i = 0; i < ARRAY_SIZE(marks); i++) {
		const char *suffix = numbered_suffix(symbol, marks[i]);

		if (suffix)
			symbol[suffix - symbol] = '\0';
	}
	if (ends_with(symbol, ".abi0"))
		symbol[strlen(symbol) - strlen(".abi0")] = '\0';
}

static void cut_rust_hash(char *name)
{
	size_t length = strlen(name);

	if (length <= RUST_HASH_SIZE)
		return;

	char *hash = name + length - RUST_HASH_SIZE;

	if (starts_with(hash, "::h") && !hash[3 + strspn(hash + 3, "0123456789abcdef")])
		*hash = '\0';
}

/* Removes the arguments of templates and generics, and ABI tags. */
static void cut_arguments(char *name)
{
	size_t nesting = 0;
	char *out = name;

	for (const char *at = name; *at;) {
		size_t length = nesting ? 0 : operator_length(at);
		bool opens = *at == '<' || (*at == '[' && (nesting || at[1] != ']'));

		if (length) {
			memmove(out, at, length);
			out += length;
			at += length;
			continue;
		}
		/* A bracket at the start holds the type that a Rust method belongs to. */
		if (opens && (nesting || at != name)) {
			if (!nesting && out - name >= 2 && out[-1] == ':' && out[-2] == ':')
				out -= 2;
			nesting++;
		} else if (!nesting) {
			*out++ = *at;
		} else if (*at == ']' || (*at == '>' && at[-1] != '-')) {
			nesting--;
		}
		at++;
	}
	while (out > name && out[-1] == ' ')
		out--;
	*out = '\0';
}

static bool is_shown_as(const char *symbol, const char *text)
{
	AUTO_FREE char *shown = demangle(symbol);

	return !strcmp(symbol, text) || (shown && !strcmp(shown, text));
}

struct error *wanted_name_match(const struct wanted_name *wanted, const char *symbol, bool *matches)
{
	*matches = false;
	vector_for_each(word, &wanted->words)
		if (!has_word(symbol, *word))
			return NULL;

	AUTO_FREE char *stem = strndup(symbol, strcspn(symbol, "@"));

	TRY_ALLOC(stem);

	size_t length = strlen(stem);

	*matches = !strcmp(symbol, wanted->text) || is_shown_as(stem, wanted->text);
	cut_suffixes(stem);
	if (strlen(stem) != length)
		*matches |= is_shown_as(stem, wanted->text);
	if (*matches)
		return NULL;

	AUTO_FREE char *demangled = demangle_briefly(stem);
	char *brief = demangled ?: stem;

	cut_rust_hash(brief);
	*matches = !strcmp(brief, wanted->text);
	cut_arguments(brief);
	*matches |= !strcmp(brief, wanted->text);
	return NULL;
}
