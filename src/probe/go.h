/* What is different about probing a Go function. */
#pragma once

#include "probe/image.h"

bool go_has_function(const struct probe_image *image, uint64_t offset);
/* Tells whether the compiler made the function, as it does to join two calling conventions. */
bool go_is_wrapper(const struct probe_image *image, uint64_t offset);
/* Fails unless a register points to a goroutine throughout the function. */
MUST_CHECK struct error *go_check_function(const struct probe_image *image, uint64_t start);
/* Gives what follows the check of the stack, which is run again after the stack has grown. */
uint64_t go_skip_stack_check(struct probe_image *image, uint64_t start);
