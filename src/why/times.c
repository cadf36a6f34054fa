/* The times of findings, for people and for --time. */
#include <inttypes.h>

#include "source/operations.h"
#include "why/findings.h"

#define TENTH (SECOND / 10)
/* A range shorter than this is told to a tenth of a second. */
#define SHORT_RANGE (30 * SECOND)

static uint64_t wall_time(const struct query *query, uint64_t time)
{
	return sessions_wall_time(query->sessions, query->session_count, time);
}

/* An archive goes on, so a time of day that is unique in it today will not be tomorrow. */
static bool needs_days(const struct query *query)
{
	return source_seeks(query->sessions[0]) ||
	       time_range_length(sessions_range(query->sessions, query->session_count)) > DAY / 2;
}

static bool is_one_day(uint64_t a, uint64_t b)
{
	return !strcmp(format_wall_time(a, "%F").text, format_wall_time(b, "%F").text);
}

static struct label format_clock(uint64_t wall, const char *format, bool has_tenths)
{
	if (!has_tenths)
		return format_wall_time(wall, format);
	return format_label("%s.%" PRIu64, format_wall_time(wall, format).text,
			    wall % SECOND / TENTH);
}

struct sentence describe_range(const struct query *query, struct time_range range)
{
	uint64_t from = wall_time(query, range.from), to = wall_time(query, range.to);
	bool has_tenths = time_range_length(range) < SHORT_RANGE;

	if (!from)
		return range.from == range.to
			       ? format_sentence("%.1fs", to_seconds(range.from))
			       : format_sentence("%.1fs to %.1fs", to_seconds(range.from),
						 to_seconds(range.to));

	struct label start = format_clock(from, needs_days(query) ? "%F %T" : "%T", has_tenths);

	if (range.from == range.to)
		return format_sentence("%s", start.text);
	return format_sentence(
		"%s to %s", start.text,
		format_clock(to, is_one_day(from, to) ? "%T" : "%F %T", has_tenths).text);
}

struct sentence range_as_option(const struct query *query, struct time_range range)
{
	uint64_t from = wall_time(query, range.from), to = wall_time(query, range.to);

	/* Seconds from the start of a file are shorter, and mean the same in any time zone. */
	if (!from || !source_seeks(query->sessions[0]))
		return format_sentence("%.10g,%.10g",
				       to_seconds(range.from - range.from % MILLISECOND),
				       to_seconds(ROUND_UP(range.to, MILLISECOND)));

	bool has_tenths = time_range_length(range) < 10 * SHORT_RANGE;

	return format_sentence(
		"%s,%s", format_clock(from, "%FT%T", has_tenths).text,
		format_clock(to, is_one_day(from, to) ? "%T" : "%FT%T", has_tenths).text);
}
