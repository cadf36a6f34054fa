/* Any bytes as the kernel's BTF. */
#include "bpf/kernel_fields.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	uint32_t offsets[KERNEL_FIELDS];

	error_free(kernel_fields_parse(cursor_over(data, size, false), offsets));
	return 0;
}
