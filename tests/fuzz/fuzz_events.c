/* Any text as the argument of -e, on the made-up machine in tests/fuzz/host. */
#include "capture/events.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const struct host host = { .proc = "host/proc", .sys = "host/sys" };
	AUTO_FREE char *list = strndup(size ? (const char *)data : "", size);
	AUTO(event_specs_free) event_specs specs = {};

	if (!list || failed(event_specs_parse(&specs, &host, list)))
		return 0;
	vector_for_each(spec, &specs) {
		if (!*spec->name)
			abort();
	}
	return 0;
}
