/* Any text as the FROM,TO of --time. */
#include "base/when.h"

#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const struct time_range there = { 1767225600 * SECOND, 1767425600 * SECOND };
	AUTO_FREE char *text = strndup((const char *)data, size);
	struct time_range range;

	if (!text)
		return 0;
	if (!failed(parse_seconds_range(text, &range)) && range.from >= range.to)
		abort();
	if (!failed(parse_clock_range(text, there, there.to, &range)) &&
	    (range.from >= range.to || range.from >= time_range_length(there)))
		abort();
	return 0;
}
