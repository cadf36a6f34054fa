/* Any text as the limits file of an archive. No line may set a limit that would remove it all. */
#include "archive/retention.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_FREE char *text = strndup(size ? (const char *)data : "", size);
	AUTO(retention_deinit)
	struct retention retention = { .limits = { DEFAULT_RETAIN, DEFAULT_MAX_ARCHIVE_SIZE } };

	for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
		if (failed(retention_parse_line(&retention, line)))
			break;
		if (retention.limits.retain < SECOND ||
		    retention.limits.max_size < MIN_ARCHIVE_SIZE)
			abort();
	}
	return 0;
}
