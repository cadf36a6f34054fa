/* Any text as a symbol's name. */
#include "symbols/demangle.h"

#include <string.h>

#include "base/macros.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_FREE char *name = strndup(size ? (const char *)data : "", size);
	AUTO_FREE char *plain = name ? demangle(name) : NULL;

	if (plain && strlen(plain) > MIB)
		abort();
	return 0;
}
