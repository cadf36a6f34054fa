/* Any text as a line of /proc/kallsyms. */
#include "host/kernel.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_FREE char *line = strndup(size ? (const char *)data : "", size);
	struct kallsyms_line symbol;

	if (line && parse_kallsyms_line(line, &symbol) &&
	    strlen(symbol.name) + strlen(symbol.module ?: "") >= size)
		abort();
	return 0;
}
