#include "base/text.h"

#include <fnmatch.h>
#include <wchar.h>

size_t text_decode(const char *text, uint32_t *character)
{
	static const uint32_t smallest[] = { 0, 0, 0x80, 0x800, 0x10000 };
	const uint8_t *bytes = (const uint8_t *)text;
	uint32_t value = bytes[0];

	*character = value;
	if (value < 0x80)
		return 1;
	if (value < 0xc0 || value > 0xf4)
		return 0;

	size_t length = value < 0xe0 ? 2 : value < 0xf0 ? 3 : 4;

	value &= 0x7fu >> length;
	for (size_t i = 1; i < length; i++) {
		if ((bytes[i] & 0xc0) != 0x80)
			return 0;
		value = value << 6 | (bytes[i] & 0x3f);
	}
	if (value < smallest[length] || value > 0x10ffff || (value >= 0xd800 && value <= 0xdfff))
		return 0;
	*character = value;
	return length;
}

/* Not a control, a line separator, a mark that reorders text, or a character that XML forbids. */
static bool is_harmless(uint32_t character)
{
	return character >= 0x20 && !(character >= 0x7f && character <= 0x9f) &&
	       character != 0x200e && character != 0x200f &&
	       !(character >= 0x2028 && character <= 0x202e) &&
	       !(character >= 0x2066 && character <= 0x2069) && character != 0xfffe &&
	       character != 0xffff;
}

static const char *replacement(char byte, enum text_style style)
{
	static const struct {
		enum text_style style;
		char byte;
		const char *text;
	} replacements[] = {
		{ TEXT_TSV, '\t', "\\t" },   { TEXT_TSV, '\n', "\\n" },
		{ TEXT_TSV, '\\', "\\\\" },  { TEXT_JSON, '"', "\\\"" },
		{ TEXT_JSON, '\\', "\\\\" }, { TEXT_XML, '<', "&lt;" },
		{ TEXT_XML, '>', "&gt;" },   { TEXT_XML, '&', "&amp;" },
		{ TEXT_XML, '"', "&quot;" }, { TEXT_XML, '\'', "&#39;" },
		{ TEXT_FOLDED, ';', ":" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(replacements); i++)
		if (replacements[i].style == style && replacements[i].byte == byte)
			return replacements[i].text;
	return NULL;
}

/* Of the run of bytes that no style escapes. */
static size_t plain_length(const char *text)
{
	size_t length = 0;

	for (char byte; (byte = text[length]) >= ' ' && byte <= '~'; length++)
		if (byte == '\\' || byte == '"' || byte == '\'' || byte == '<' || byte == '>' ||
		    byte == '&' || byte == ';')
			break;
	return length;
}

void text_escape(struct buffer *out, const char *text, enum text_style style)
{
	while (*text) {
		size_t plain = plain_length(text);

		buffer_add(out, text, plain);
		if (!*(text += plain))
			break;

		uint32_t character;
		size_t length = text_decode(text, &character);
		const char *replaced = replacement(*text, style);

		if (replaced) {
			buffer_puts(out, replaced);
		} else if (length && is_harmless(character) &&
			   (style != TEXT_ASCII || length == 1)) {
			buffer_add(out, text, length);
		} else if (length && style == TEXT_JSON) {
			buffer_printf(out, "\\u%04x", character);
		} else {
			buffer_printf(out, style == TEXT_JSON ? "\\\\x%02x" : "\\x%02x",
				      (uint8_t)*text);
			length = 1;
		}
		text += length;
	}
}

size_t text_step(const char **text)
{
	uint32_t character;
	size_t length = text_decode(*text, &character);
	int width = length > 1 ? wcwidth((wchar_t)character) : 1;

	*text += length ?: 1;
	return width < 0 ? 1 : width;
}

size_t text_width(const char *text)
{
	size_t width = 0;

	while (*text)
		width += text_step(&text);
	return width;
}

size_t text_prefix(const char *text, size_t width)
{
	const char *end = text;

	for (size_t used = 0; *end;) {
		const char *next = end;

		used += text_step(&next);
		if (used > width)
			break;
		end = next;
	}
	return end - text;
}

size_t operator_length(const char *text)
{
	/* The longest come first. Template arguments may follow at once, as in operator><int>. */
	static const char *const signs[] = { "<=>", "<<=", ">>=", "<<", ">>", "<=",
					     ">=",  "->",  "<",	  ">",	"" };
	const char *const *sign = signs;

	if (text[0] == '-' && text[1] == '>')
		return 2;
	if (*text != 'o' || !starts_with(text, "operator"))
		return 0;
	/* After any other sign, a bracket is a template's. */
	while (!starts_with(text + strlen("operator"), *sign))
		sign++;
	return strlen("operator") + strlen(*sign);
}

size_t text_boundary(const char *text, size_t at)
{
	size_t earliest = saturating_sub(at, 3);

	while (at > earliest && is_continuation_byte(text[at]))
		at--;
	return at;
}

void text_mark_cut(char *text, size_t size)
{
	assert(size >= sizeof(CUT_MARK));
	memcpy(text + text_boundary(text, size - sizeof(CUT_MARK)), CUT_MARK, sizeof(CUT_MARK));
}

static void put_character(struct buffer *out, uint32_t character)
{
	size_t more = (character >= 0x80) + (character >= 0x800) + (character >= 0x10000);

	/* This is how Python keeps a byte of a path that is no UTF-8. */
	if (character >= 0xdc80 && character <= 0xdcff)
		more = 0;
	buffer_u8(out, more ? 0xff80 >> more | character >> 6 * more : character);
	while (more--)
		buffer_u8(out, 0x80 | (character >> 6 * more & 0x3f));
}

static uint32_t next_of_utf_16(struct cursor *units)
{
	uint32_t high = cursor_u16(units);
	struct cursor rest = *units;
	uint32_t low = cursor_u16(&rest);

	if (high >> 10 != 0xd800 >> 10 || low >> 10 != 0xdc00 >> 10)
		return high;
	*units = rest;
	return 0x10000 + ((high & 0x3ff) << 10 | (low & 0x3ff));
}

void text_from_units(struct buffer *out, struct cursor units, uint8_t width)
{
	while (units.left) {
		uint32_t character = width == 1	  ? cursor_u8(&units)
				     : width == 2 ? next_of_utf_16(&units)
						  : cursor_u32(&units);

		put_character(out, character && character <= 0x10ffff ? character : '?');
	}
	buffer_u8(out, 0);
}

bool matches_any(const char *text, const char *const *list)
{
	while (*list && fnmatch(*list, text, 0))
		list++;
	return *list;
}
