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
/* For workers_call(). A recording has no loop to keep going, so there it is NULL. */
struct workers *binary_workers(const struct binary *binary);
/* Reads the code of @function from the jitdump that holds it. */
bool binary_read_dump(const struct binary *binary, const struct function *function, void *bytes);
