/* Any bytes as the body of a trailer, behind its checksum. What decodes must encode again. */
#include "perfdata/trailer.h"

static bool decode(const void *bytes, size_t size, struct buffer *encoded)
{
	AUTO(recording_deinit) struct recording recording = {};
	AUTO(contents_deinit) struct contents contents = {};
	struct cursor body = cursor_over(bytes, size, false);

	if (failed(recording_add_event(&recording, &(struct perf_event_attr){}, "event")) ||
	    failed(trailer_decode(&body, &recording, &contents)) || body.overrun)
		return false;
	trailer_encode(encoded, &recording, &contents);
	return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_BUFFER struct buffer first = {}, second = {};

	if (!decode(data, size, &first))
		return 0;
	if (!decode(first.data + TRAILER_HEAD_SIZE,
		    first.size - TRAILER_HEAD_SIZE - TRAILER_FOOT_SIZE, &second) ||
	    first.size != second.size || memcmp(first.data, second.data, first.size) != 0)
		abort();
	return 0;
}
