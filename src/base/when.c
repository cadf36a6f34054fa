#include "base/when.h"

#include <ctype.h>
#include <strings.h>

#include "base/text.h"
#include "base/units.h"
#include "base/vector.h"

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

static bool is_real_date(struct tm date)
{
	int day = date.tm_mday;

	timegm(&date);
	return date.tm_mday == day;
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
	if (after_date && !is_real_date(when->fields))
		return error_usage("'%s' is no day of the calendar", text);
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

static bool is_on_clock(const struct when *when)
{
	return when->kind >= WHEN_DAILY;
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
	TRY(parse_when(text, comma - text, &ends[0]));
	TRY(parse_when(comma + 1, strlen(comma + 1), &ends[1]));
	/* In "20:00,20:05Z" and "2026-10-24T20:00Z,20:05", the one zone is meant for both ends. */
	if (is_on_clock(&ends[0]) && ends[1].kind == WHEN_DAILY &&
	    ends[0].has_zone != ends[1].has_zone) {
		ends[0].zone = ends[1].zone = ends[0].has_zone ? ends[0].zone : ends[1].zone;
		ends[0].has_zone = ends[1].has_zone = true;
	}
	return NULL;
}

struct error *check_clock_range(const char *text)
{
	struct when ends[2];

	return parse_both(text, ends);
}

/* What a clock shows is kept here as the number of seconds that it would be in UTC. */

static long offset_at(const struct when *when, time_t time)
{
	struct tm fields;

	if (when->has_zone)
		return when->zone;
	return localtime_r(&time, &fields) ? fields.tm_gmtoff : 0;
}

static time_t shown_at(const struct when *when, uint64_t time)
{
	return (time_t)(time / SECOND) + offset_at(when, (time_t)(time / SECOND));
}

/* What the clock shows at @when, if a time without a date is on the day that has @day. */
static time_t shown_for(const struct when *when, time_t day, uint64_t now)
{
	struct tm fields = when->fields;

	if (when->kind == WHEN_DATED)
		return timegm(&fields);
	if (when->kind == WHEN_DAYS_AGO)
		day = shown_at(when, now) - (time_t)when->days_ago * DAY_SECONDS;
	return day - day % DAY_SECONDS + 3600L * fields.tm_hour + 60L * fields.tm_min +
	       fields.tm_sec;
}

/*
 * The moments at which a clock shows some time. They are the same, but in an hour that comes twice.
 */
struct moments {
	uint64_t first, last;
};

static uint64_t to_nanoseconds(time_t seconds)
{
	return (uint64_t)CLAMP(seconds, 0, (time_t)(INT64_MAX / SECOND)) * SECOND;
}

static struct moments moments_of(const struct when *when, time_t shown)
{
	long before = offset_at(when, shown - DAY_SECONDS),
	     after = offset_at(when, shown + DAY_SECONDS);
	bool is_before = offset_at(when, shown - before) == before;
	bool is_after = offset_at(when, shown - after) == after;

	if (is_before || is_after)
		return (struct moments){
			to_nanoseconds(shown - (is_before ? before : after)) + when->nanoseconds,
			to_nanoseconds(shown - (is_after ? after : before)) + when->nanoseconds
		};

	/* The clock jumps over this time, so the moment of the jump stands for it. */
	time_t earliest = shown - after;
	uint64_t jump =
		to_nanoseconds(earliest + (time_t)PARTITION_POINT(
						  i, labs(after - before),
						  offset_at(when, earliest + (time_t)i) == before));

	return (struct moments){ jump, jump };
}

/* One search for the range that a text means. */
struct search {
	struct when ends[2];
	struct time_range there;
	uint64_t now;
	struct time_range found, other; /* the first that fits, and a different one */
};

static struct moments moments_for(const struct search *search, const struct when *when, time_t day)
{
	struct time_range there = search->there;
	uint64_t time = when == &search->ends[0] ? there.from : UINT64_MAX;

	if (is_on_clock(when))
		return moments_of(when, shown_for(when, day, search->now));
	if (when->kind == WHEN_AFTER_START)
		time = there.from + when->nanoseconds;
	if (when->kind == WHEN_BEFORE_END)
		time = MAX(saturating_sub(there.to, when->nanoseconds), there.from);
	return (struct moments){ time, time };
}

/* After a start by the clock, the end is the next time that the clock shows it. */
static uint64_t end_after(const struct search *search, uint64_t from, time_t day)
{
	const struct when *start = &search->ends[0], *end = &search->ends[1];
	bool is_same_zone = start->has_zone == end->has_zone && start->zone == end->zone;
	/* The start as it was typed counts, since the clock may have jumped over it. */
	time_t begins = is_same_zone ? shown_for(start, day, search->now) : shown_at(end, from);
	time_t ends = shown_for(end, begins, search->now);
	struct moments moments = moments_of(end, ends);

	if (moments.first > from)
		return moments.first;
	if (moments.last > from || end->kind != WHEN_DAILY || ends > begins ||
	    (ends == begins && end->nanoseconds > start->nanoseconds))
		return moments.last;
	return moments_of(end, ends + DAY_SECONDS).first;
}

static void consider(struct search *search, struct time_range range)
{
	const struct when *ends = search->ends;
	struct time_range there = search->there;

	/* With one end open, the other could be on any day, unless it must lie within. */
	if ((ends[0].kind == WHEN_DAILY && !is_on_clock(&ends[1]) &&
	     range.from + 60 * SECOND < there.from) ||
	    (ends[1].kind == WHEN_DAILY && !is_on_clock(&ends[0]) &&
	     range.to > there.to + 60 * SECOND) ||
	    !time_range_length(time_range_overlap(range, there)))
		return;
	if (!search->found.to)
		search->found = range;
	else if (range.from != search->found.from || range.to != search->found.to)
		search->other = range;
}

static void search_day(struct search *search, time_t day)
{
	const struct when *ends = search->ends;
	struct moments starts = moments_for(search, &ends[0], day);

	if (is_on_clock(&ends[0]) && is_on_clock(&ends[1])) {
		consider(search,
			 (struct time_range){ starts.first, end_after(search, starts.first, day) });
		consider(search,
			 (struct time_range){ starts.last, end_after(search, starts.last, day) });
		return;
	}

	struct moments stops = moments_for(search, &ends[1], day);

	consider(search, (struct time_range){ starts.first, stops.first });
	consider(search, (struct time_range){ starts.last, stops.last });
}

struct error *parse_clock_range(const char *text, struct time_range there, uint64_t now,
				struct time_range *range)
{
	struct label from = format_wall_time(there.from, "%F %T"),
		     to = format_wall_time(there.to, "%F %T");
	time_t last = (time_t)(there.to / SECOND) + 2L * DAY_SECONDS;
	time_t first = MAX((time_t)(there.from / SECOND) - 2L * DAY_SECONDS,
			   last - (time_t)MAX_DAYS_SEARCHED * DAY_SECONDS);
	struct search search = { .there = there, .now = now };

	TRY(parse_both(text, search.ends));
	for (time_t day = first; day <= last && !search.other.to; day += DAY_SECONDS)
		search_day(&search, day);
	if (search.other.to)
		return error_usage(
			"'%s' fits more than once between %s and %s; add a date or "
			"an offset, as in '%s'",
			text, from.text, to.text,
			format_wall_time(MAX(search.other.from, there.from), "%FT%R%z").text);
	if (!search.found.to)
		return error_usage("'%s' is outside what was recorded, which is from %s to %s",
				   text, from.text, to.text);
	*range =
		(struct time_range){ saturating_sub(search.found.from, there.from),
				     search.found.to == UINT64_MAX ? UINT64_MAX
								   : search.found.to - there.from };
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
