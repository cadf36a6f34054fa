#include "base/when.h"

#include <ctype.h>
#include <strings.h>

#include "base/text.h"
#include "base/units.h"

#define DAY_SECONDS 86400
#define MAX_DAYS_SEARCHED 4000

enum when_kind {
	WHEN_OPEN,
	WHEN_AFTER_START,
	WHEN_BEFORE_END,
	WHEN_DAILY,
	WHEN_DAYS_AGO,
	WHEN_DATED
};

struct when {
	enum when_kind kind;
	struct tm fields;
	uint64_t nanoseconds; /* within the second; or the whole distance */
	int days_ago;
	bool has_zone;
	long zone; /* seconds east */
};

static bool is_by_clock(const char *text)
{
	text += strspn(text, " ");
	return strpbrk(text, ":-") || isalpha((unsigned char)*text);
}

bool range_is_by_clock(const char *text)
{
	return is_by_clock(text) || (strchr(text, ',') && is_by_clock(strchr(text, ',') + 1));
}

static const char *scan_time_of_day(const char *at, struct when *when)
{
	const char *end = strptime(at, "%H:%M:%S", &when->fields);
	struct tm zone = {};

	if (!end && !(end = strptime(at, "%H:%M", &when->fields)))
		return NULL;
	if (*end == '.')
		for (uint64_t unit = SECOND; isdigit((unsigned char)*++end);)
			when->nanoseconds += (*end - '0') * (unit /= 10);
	end += strspn(end, " ");
	if (!strcasecmp(end, "UTC") || !strcasecmp(end, "Z")) {
		when->has_zone = true;
		return "";
	}
	if ((*end == '+' || *end == '-') && (at = strptime(end + 1, "%H:%M", &zone) ?: strptime(end + 1, "%H%M", &zone) ?: strptime(end + 1, "%H", &zone))) {
		when->has_zone = true;
		when->zone = (*end == '-' ? -60L : 60L) * (60 * zone.tm_hour + zone.tm_min);
		return at;
	}
	return end;
}

static struct error *parse_when(const char *whole, size_t length, struct when *when)
{
	char text[64];
	const char *at;

	text_copy(text, MIN(sizeof(text), length + 1), whole);
	for (size_t end = strlen(text); end && text[end - 1] == ' ';)
		text[--end] = '\0';
	at = text + strspn(text, " ");
	*when = (struct when){ .kind = *at ? WHEN_DAILY : WHEN_OPEN };
	if (!*at || !strcasecmp(at, "now")) {
		when->kind = WHEN_OPEN;
		return NULL;
	}
	if (*at == '-' || !is_by_clock(at)) {
		when->kind = *at == '-' ? WHEN_BEFORE_END : WHEN_AFTER_START;
		return parse_duration(at + (*at == '-'), &when->nanoseconds);
	}

	const char *after_date = strptime(at, "%Y-%m-%d", &when->fields);

	when->days_ago = !strncasecmp(at, "yesterday", strlen("yesterday"));
	if (after_date) {
		when->kind = WHEN_DATED;
		at = after_date + (*after_date == 'T');
	} else if (when->days_ago || !strncasecmp(at, "today", strlen("today"))) {
		when->kind = WHEN_DAYS_AGO;
		at += strlen(when->days_ago ? "yesterday" : "today");
	}
	at += strspn(at, " ");
	if (length >= sizeof(text) || (*at && (!(at = scan_time_of_day(at, when)) || *at)))
		return error_usage("'%s' is not a time; write it like 03:00, 'yesterday 03:00', "
				   "'2026-12-25 03:00:05' or -10m",
				   text);
	return NULL;
}

static struct error *parse_both(const char *text, struct when ends[2])
{
	const char *comma = strchr(text, ',');

	ends[1].kind = WHEN_OPEN;
	if (!comma && *text == '-')
		return parse_when(text, strlen(text), &ends[0]);
	if (!comma)
		return error_usage("'%s' is not FROM,TO; either may be left out, as in '%s,'", text,
				   text);
	return parse_when(text, comma - text, &ends[0])
		       ?: parse_when(comma + 1, strlen(comma + 1), &ends[1]);
}

struct error *check_clock_range(const char *text)
{
	struct when ends[2];

	return parse_both(text, ends);
}

/* @day is any moment of the day that a time without a date is to be on. 0 if there is no such time.
 */
static uint64_t resolve(const struct when *when, struct time_range there, uint64_t now, time_t day,
			int is_summer)
{
	struct tm fields = when->fields, date;

	if (when->kind == WHEN_AFTER_START)
		return there.from + when->nanoseconds;
	if (when->kind == WHEN_BEFORE_END)
		return MAX(saturating_sub(there.to, when->nanoseconds), there.from);
	day = when->kind == WHEN_DAYS_AGO ? (time_t)(now / SECOND) : day;
	if (when->kind != WHEN_DATED && localtime_r(&day, &date)) {
		fields.tm_year = date.tm_year;
		fields.tm_mon = date.tm_mon;
		fields.tm_mday = date.tm_mday - when->days_ago;
	}
	fields.tm_isdst = is_summer;

	time_t seconds = when->has_zone ? timegm(&fields) - when->zone : mktime(&fields);

	/* In the hour that comes twice, both kinds of time are true. At any other, only one is. */
	if (seconds <= 0 ||
	    (is_summer >= 0 && (when->has_zone ? 0 : fields.tm_isdst > 0) != is_summer))
		return 0;
	return (uint64_t)seconds * SECOND + when->nanoseconds;
}

static bool is_on_clock(const struct when *when)
{
	return when->kind >= WHEN_DAILY;
}

/* Empty unless it fits into what there is. */
static struct time_range candidate(const struct when ends[2], struct time_range there, uint64_t now,
				   time_t day, int is_summer)
{
	bool leads = is_on_clock(&ends[0]);
	struct time_range range = { ends[0].kind ? resolve(&ends[0], there, now, day, is_summer)
						 : there.from,
				    UINT64_MAX };

	if (ends[1].kind && range.from) {
		day = leads ? (time_t)(range.from / SECOND) : day;
		range.to = resolve(&ends[1], there, now, day, is_summer)
				   ?: leads ? resolve(&ends[1], there, now, day, -1)
					    : 0;
	}
	if (leads && ends[1].kind == WHEN_DAILY && range.to && range.to <= range.from)
		range.to = resolve(&ends[1], there, now, day + DAY_SECONDS, -1);
	/* With one end open, the other could be on any day, unless it must lie within. */
	if (!range.from ||
	    (ends[0].kind == WHEN_DAILY && !is_on_clock(&ends[1]) &&
	     range.from + 60 * SECOND < there.from) ||
	    (ends[1].kind == WHEN_DAILY && !leads && range.to > there.to + 60 * SECOND))
		return (struct time_range){};
	return time_range_length(time_range_overlap(range, there)) ? range : (struct time_range){};
}

struct error *parse_clock_range(const char *text, struct time_range there, uint64_t now,
				struct time_range *range)
{
	struct label from = format_wall_time(there.from, "%F %T"),
		     to = format_wall_time(there.to, "%F %T");
	time_t last = (time_t)(there.to / SECOND) + DAY_SECONDS;
	time_t first = MAX((time_t)(there.from / SECOND) - DAY_SECONDS,
			   last - (time_t)MAX_DAYS_SEARCHED * DAY_SECONDS);
	struct time_range found = {};
	struct when ends[2];

	TRY(parse_both(text, ends));
	for (time_t day = first; day <= last; day += DAY_SECONDS / 2) {
		for (int is_summer = 0; is_summer <= 1; is_summer++) {
			struct time_range next = candidate(ends, there, now, day, is_summer);

			if (next.to && found.to && (next.from != found.from || next.to != found.to))
				return error_usage(
					"'%s' fits more than once between %s and %s; add a date or "
					"an offset, as in '%s'",
					text, from.text, to.text,
					format_wall_time(MAX(next.from, there.from), "%FT%R%z")
						.text);
			found = next.to ? next : found;
		}
	}
	if (!found.to)
		return error_usage("'%s' is outside what was recorded, which is from %s to %s",
				   text, from.text, to.text);
	*range = (struct time_range){ saturating_sub(found.from, there.from),
				      found.to == UINT64_MAX ? UINT64_MAX : found.to - there.from };
	return NULL;
}

struct error *parse_seconds_range(const char *text, struct time_range *range)
{
	const char *comma = text ? strchr(text, ',') : NULL;

	*range = ALL_TIME;
	if (!text)
		return NULL;
	if (!comma)
		return error_usage("'%s' is not FROM,TO in seconds from the first sample; either "
				   "may be left out",
				   text);
	if (comma > text)
		TRY(parse_duration(format_label("%.*s", (int)(comma - text), text).text,
				   &range->from));
	if (comma[1])
		TRY(parse_duration(comma + 1, &range->to));
	return range->from < range->to ? NULL : error_usage("in '%s', FROM is not before TO", text);
}
