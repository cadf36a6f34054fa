/* Any text as the preferences file. A bad line must never be more than a note. */
#include "cli/preferences.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_FREE char *text = strndup(size ? (const char *)data : "", size);
	AUTO(settings_deinit) struct settings settings;

	settings_init(&settings);
	if (text && failed(preferences_parse(&settings, "config", text)))
		abort();
	return 0;
}
