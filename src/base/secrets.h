/*
 * Finds the secrets in a command line, so that they reach no screen and no file. It goes by names
 * and forms that are common, and man/ptop.1 lists them. A secret in any other place is not found.
 */
#pragma once

#include "base/buffer.h"
#include "base/cursor.h"

#define SECRET_MASK "***"

/*
 * Appends @words with SECRET_MASK in place of each secret. The words are separated by NULs, as in
 * /proc/PID/cmdline, and so is the result. One word may be a whole command with spaces, as a
 * process title or the script of `sh -c` is.
 */
void mask_secrets(struct buffer *out, struct cursor words);
