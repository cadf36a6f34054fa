/* Turns the kernel's errno values into sentences with a remedy. The errors keep the code. */
#pragma once

#include <errno.h>

#include "capture/kernel.h"
#include "host/host.h"

static inline bool is_denial(int code)
{
	return code == EACCES || code == EPERM;
}

/* Not even a dummy event on this process can be opened. */
struct error *refusal_of_everything(const struct host *host, int code);
struct error *refusal_of_event(const struct host *host, int code, const char *name,
			       const struct perf_event_attr *attr, struct event_place place);
struct error *refusal_of_ring(const struct host *host, int code, uint64_t size);

/* Consumes @error, which may be NULL, and makes a note of its message. */
MUST_CHECK struct error *note_error(text_vector *notes, struct error *error);
