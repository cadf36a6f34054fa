#include "base/units.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "base/clock.h"
#include "base/text.h"

#define LARGEST_QUANTITY 9e18

struct unit {
	const char *names; /* separated by spaces */
	uint64_t factor;
};

static const char *skip_space(const char *text)
{
	while (isspace((unsigned char)*text))
		text++;
	return text;
}

/* Not strtod, which follows the locale and takes signs, hex, "inf" and "nan". */
static bool scan_decimal(const char **text, long double *value)
{
	const char *at = skip_space(*text);
	long double digits = 0, divisor = 1;
	bool any = false;

	for (; isdigit((unsigned char)*at); at++, any = true)
		digits = digits * 10 + (*at - '0');
	if (*at == '.') {
		for (at++; isdigit((unsigned char)*at); at++, any = true) {
			digits = digits * 10 + (*at - '0');
			divisor *= 10;
		}
	}
	*value = digits / divisor;
	*text = skip_space(at);
	return any;
}

static bool is_one_of(const char *word, size_t length, const char *names)
{
	for (size_t span; (span = strcspn(names, " ")); names = skip_space(names + span))
		if (span == length && !strncasecmp(word, names, length))
			return true;
	return false;
}

/* A number and a unit from a table that ends in zeroes; without a unit, the table's first. */
static bool scan_quantity(const char **text, const struct unit *unit, uint64_t *quantity)
{
	long double value;
	size_t length = 0;

	if (!scan_decimal(text, &value))
		return false;
	while (isalpha((unsigned char)(*text)[length]))
		length++;
	while (length && unit->names && !is_one_of(*text, length, unit->names))
		unit++;
	value = value * unit->factor + 0.5L;
	if (!unit->names || !(value < LARGEST_QUANTITY) || (!length && **text))
		return false;
	*quantity = (uint64_t)value;
	*text = skip_space(*text + length);
	return true;
}

struct error *parse_count(const char *text, uint64_t lowest, uint64_t highest, uint64_t *count)
{
	static const struct unit units[] = { { "hz", 1 }, { "k khz", 1000 }, { "m", 1000000 }, {} };
	const char *at = text;
	bool is_fraction = strchr(text, '.') && !strpbrk(text, "kKmM");

	if (!scan_quantity(&at, units, count) || *at || is_fraction || *count < lowest ||
	    *count > highest)
		return error_usage("'%s' is not a whole number from %" PRIu64 " to %" PRIu64, text,
				   lowest, highest);
	return NULL;
}

struct error *parse_size(const char *text, uint64_t *bytes)
{
	static const struct unit units[] = {
		{ "b byte bytes", 1 },	{ "k kb ki kib", KIB },	      { "m mb mi mib", MIB },
		{ "g gb gi gib", GIB }, { "t tb ti tib", KIB * GIB }, {},
	};
	const char *at = text;

	if (!scan_quantity(&at, units, bytes) || *at)
		return error_usage("'%s' is not a size; write it like 512K, 64M or 1.5G", text);
	return NULL;
}

struct error *parse_duration(const char *text, uint64_t *nanoseconds)
{
	static const struct unit units[] = {
		{ "s sec secs second seconds", SECOND },
		{ "ns", 1 },
		{ "us", 1000 },
		{ "ms msec", MILLISECOND },
		{ "m min mins minute minutes", 60 * SECOND },
		{ "h hr hrs hour hours", HOUR },
		{ "d day days", DAY },
		{ "w week weeks", 7 * DAY },
		{},
	};
	const char *at = text;
	uint64_t part;

	*nanoseconds = 0;
	do {
		if (!scan_quantity(&at, units, &part) ||
		    (double)(*nanoseconds += part) > LARGEST_QUANTITY)
			return error_usage("'%s' is not a duration; write it like 0.5, 90s or 2m",
					   text);
	} while (*at);
	return NULL;
}

struct error *parse_percent(const char *text, double highest, double *value)
{
	const char *at = text;
	long double number;

	if (!scan_decimal(&at, &number) || *skip_space(at + (*at == '%')) || !(number <= highest))
		return error_usage("'%s' is not a percentage from 0 to %.0f", text, highest);
	*value = (double)number;
	return NULL;
}

struct error *parse_switch(const char *text, bool *on)
{
	*on = is_one_of(text, strlen(text), "on yes true 1");
	if (!*on && !is_one_of(text, strlen(text), "off no false 0"))
		return error_usage("'%s' is neither on nor off", text);
	return NULL;
}

bool scan_hex_before(const char **text, const char *end, uint64_t *value)
{
	const char *at = *text;
	uint64_t number = 0;

	if (at != end && at[0] == '0' && at + 1 != end && (at[1] | 0x20) == 'x')
		at += 2;
	if (at == end || !isxdigit((unsigned char)*at))
		return false;
	for (; at != end && isxdigit((unsigned char)*at); at++) {
		if (number >> 60)
			return false;
		number = number << 4 | (uint64_t)(*at <= '9' ? *at - '0' : (*at | 0x20) - 'a' + 10);
	}
	*value = number;
	*text = at;
	return true;
}

bool scan_hex(const char **text, uint64_t *value)
{
	return scan_hex_before(text, NULL, value);
}

struct label format_label(const char *format, ...)
{
	struct label label;
	va_list arguments;

	va_start(arguments, format);
	if (vsnprintf(label.text, sizeof(label.text), format, arguments) >= (int)sizeof(label.text))
		text_mark_cut(label.text, sizeof(label.text));
	va_end(arguments);
	return label;
}

struct sentence format_sentence(const char *format, ...)
{
	struct sentence sentence;
	va_list arguments;

	va_start(arguments, format);
	if (vsnprintf(sentence.text, sizeof(sentence.text), format, arguments) >=
	    (int)sizeof(sentence.text))
		text_mark_cut(sentence.text, sizeof(sentence.text));
	va_end(arguments);
	return sentence;
}

struct label format_size(uint64_t bytes)
{
	static const char prefixes[] = "KMGTPE";
	double value = (double)bytes / KIB;
	size_t prefix = 0;

	if (bytes < KIB)
		return format_label("%" PRIu64 " B", bytes);
	for (; value >= 1024; prefix++)
		value /= 1024;
	return format_label("%.1f %cB", value, prefixes[prefix]);
}

struct label format_duration(uint64_t nanoseconds)
{
	uint64_t tenths = saturating_add(nanoseconds, 50 * MILLISECOND) / (100 * MILLISECOND);
	uint64_t seconds = tenths / 10;

	if (nanoseconds >= 2 * DAY)
		return format_label("%" PRIu64 "d%02" PRIu64 "h", seconds / 86400,
				    seconds / 3600 % 24);
	if (seconds >= 3600)
		return format_label("%" PRIu64 "h%02" PRIu64 "m", seconds / 3600,
				    seconds / 60 % 60);
	if (seconds >= 60)
		return format_label("%" PRIu64 "m%02" PRIu64 "s", seconds / 60, seconds % 60);
	if (nanoseconds && nanoseconds < 100 * MILLISECOND)
		return format_label("%.3gms", (double)nanoseconds / MILLISECOND);
	if (tenths % 10)
		return format_label("%" PRIu64 ".%" PRIu64 "s", seconds, tenths % 10);
	return format_label("%" PRIu64 "s", seconds);
}

struct label format_wait(uint64_t nanoseconds)
{
	return nanoseconds < SECOND ? format_label("%.0fms", (double)nanoseconds / MILLISECOND)
				    : format_duration(nanoseconds);
}

struct label format_latency(uint64_t nanoseconds)
{
	static const char *const units[] = { "ns", "us", "ms", "s" };
	double value = (double)nanoseconds;
	size_t unit = 0;

	if (nanoseconds >= 100 * SECOND)
		return format_duration(nanoseconds);
	for (; value >= 999.5; unit++)
		value /= 1000;
	return format_label("%.*f%s",
			    !unit || value >= 99.95 ? 0
			    : value >= 9.995	    ? 1
						    : 2,
			    value, units[unit]);
}

struct label format_count(uint64_t count)
{
	struct label digits = format_label("%" PRIu64, count), grouped = {};
	size_t length = strlen(digits.text), used = 0;

	for (size_t i = 0; i < length; i++) {
		if (i && (length - i) % 3 == 0)
			grouped.text[used++] = ',';
		grouped.text[used++] = digits.text[i];
	}
	return grouped;
}

struct label format_rounded(double value)
{
	static const char *const suffixes[] = { "", "k", "M", "G", "T", "P", "E" };
	size_t suffix = 0;

	for (; value >= 999.5 && suffix + 1 < ARRAY_SIZE(suffixes); suffix++)
		value /= 1000;
	return format_label("%.*f%s",
			    value >= 99.95   ? 0
			    : value >= 9.995 ? 1
					     : 2,
			    value, suffixes[suffix]);
}

struct label format_wall_time(uint64_t nanoseconds, const char *format)
{
	time_t seconds = (time_t)(nanoseconds / SECOND);
	struct label label = {};
	struct tm local;

	if (localtime_r(&seconds, &local))
		strftime(label.text, sizeof(label.text), format, &local);
	return label;
}
