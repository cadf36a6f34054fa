/* Any text as a line of /proc/PID/maps. */
#include "host/tasks.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_FREE char *line = strndup(size ? (const char *)data : "", size);
	struct mmap_record mmap;

	if (line && parse_maps_line(line, &mmap) &&
	    (mmap.start + mmap.length <= mmap.start || strlen(mmap.path) >= size))
		abort();
	return 0;
}
