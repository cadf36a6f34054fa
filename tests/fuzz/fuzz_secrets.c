/* Any bytes as a command line. */
#include "base/secrets.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_BUFFER struct buffer masked = {};

	mask_secrets(&masked, cursor_over(data, size, false));
	/* A line without a mask in it must be as it was. */
	if (size && !masked.failed &&
	    !memmem(masked.data, masked.size, SECRET_MASK, strlen(SECRET_MASK)) &&
	    (masked.size != size || memcmp(masked.data, data, size) != 0))
		abort();
	return 0;
}
