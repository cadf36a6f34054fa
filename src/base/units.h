/* Numbers as people type and read them. */
#pragma once

#include "base/error.h"

/* These give usage errors that quote @text. */
MUST_CHECK struct error *parse_count(const char *text, uint64_t lowest, uint64_t highest,
				     uint64_t *count);
/* 64M, 64MB, 64 MiB, 1.5g; multiples of 1024. A bare number is bytes. */
MUST_CHECK struct error *parse_size(const char *text, uint64_t *bytes);
/* 90s, 2m, 1.5h, 250ms, 1m30s. A bare number is seconds. */
MUST_CHECK struct error *parse_duration(const char *text, uint64_t *nanoseconds);
/* A plain decimal from 0 to @highest, with an optional percent sign. */
MUST_CHECK struct error *parse_percent(const char *text, double highest, double *value);
MUST_CHECK struct error *parse_switch(const char *text, bool *on);

/* Reads hex digits after an optional 0x and moves @text past them. False if none, or too many. */
bool scan_hex(const char **text, uint64_t *value);
/* The same for text that has no terminator, but stops at @end. */
bool scan_hex_before(const char **text, const char *end, uint64_t *value);

/* Returned by value, so that a call can be an argument of printf: format_size(n).text */
struct label {
	char text[40];
};

PRINTF(1, 2) struct label format_label(const char *format, ...);
/* The same for something to tell the user, which may name a file or two. Too long a one is cut. */
struct sentence {
	char text[2048];
};

PRINTF(1, 2) struct sentence format_sentence(const char *format, ...);
struct label format_size(uint64_t bytes);
struct label format_duration(uint64_t nanoseconds);
/* The same, but exact to the millisecond below a second. */
struct label format_wait(uint64_t nanoseconds);
/* Three digits at any scale: 850ns, 212us, 19.8ms, 1.50s */
struct label format_latency(uint64_t nanoseconds);
/* 1,234,567 */
struct label format_count(uint64_t count);
/* 1.23M */
struct label format_rounded(double value);
/* Local time, by strftime. */
struct label format_wall_time(uint64_t nanoseconds, const char *format);
