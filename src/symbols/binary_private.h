/* What the parts of src/symbols and src/unwind may know about a binary, and nobody else. */
#pragma once

#include "symbols/binary.h"
#include "symbols/demangle.h"
#include "symbols/request.h"

struct binaries *binary_registry(const struct binary *binary);
const struct binaries_config *binaries_config(const struct binaries *binaries);
/* Says that looking up a place in the binary again may give another answer. */
void binary_bump_epoch(struct binary *binary);
const struct mapped_by *binary_mapped_by(const struct binary *binary);

void binary_make_request(const struct binary *binary, struct binary_request *request);
/* Opens the jitdump that holds the code of @function, and tells where that is. Or -1. */
int binary_open_dump(const struct binary *binary, const struct function *function,
		     uint64_t *file_offset);
