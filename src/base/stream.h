/*
 * Writing to a pipe, socket or terminal, whose reader may stop reading. The signals that end ptop
 * are blocked while it samples, so a plain write could keep it from ever ending.
 */
#pragma once

#include "base/error.h"

/* Writes what fits now. Returns how much that was, or -1 with errno set. */
ssize_t stream_write_some(int fd, const void *bytes, size_t size);
bool stream_is_ready(int fd);
/* Waits for room. False if a second passes without any while ending_signal_is_pending(). */
bool stream_wait(int fd);
/* SIGINT, SIGTERM, SIGHUP or SIGQUIT. */
bool ending_signal_is_pending(void);
