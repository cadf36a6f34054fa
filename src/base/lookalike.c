#include "base/lookalike.h"

#include "base/hash.h"

#define DIGITS "0123456789"

uint64_t hash_without_numbers(const char *text)
{
	uint64_t hash = 0;

	while (*text) {
		size_t length = strcspn(text, DIGITS);

		hash = hash_mix(hash + (text[length] != '\0'), hash_bytes(text, length));
		text += length + strspn(text + length, DIGITS);
	}
	return hash;
}

static void generalize(struct buffer *out, const char *pattern, const char *name)
{
	while (*pattern || *name) {
		size_t digits = strspn(name, DIGITS);
		size_t own = digits && *pattern == '*' ? 1 : strspn(pattern, DIGITS);

		if (own && digits) {
			bool is_same = own == digits && !memcmp(pattern, name, own);

			buffer_add(out, is_same ? name : "*", is_same ? digits : 1);
			pattern += own;
			name += digits;
		} else if (*pattern == *name) {
			buffer_u8(out, *name++);
			pattern++;
		} else {
			out->size = 0;
			return;
		}
	}
}

void pattern_widen(struct buffer *pattern, const char *name)
{
	AUTO_BUFFER struct buffer narrower = TAKE_OR(*pattern, (struct buffer){});

	generalize(pattern, buffer_text(&narrower), name);
	pattern->failed |= narrower.failed;
}

bool name_fits_pattern(const char *name, const char *pattern)
{
	for (; *pattern; pattern++) {
		size_t length = *pattern == '*' ? strspn(name, DIGITS) : *name == *pattern;

		if (!length)
			return false;
		name += length;
	}
	return !*name;
}
