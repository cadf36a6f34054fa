/* The sockets of a process's network namespace, as /proc lists them. */
#pragma once

#include "host/host.h"

/* Takes the inode of a socket, and its name as a wait's resource. */
typedef struct error *socket_visitor(void *context, uint64_t inode, const char *name, bool *stop);

MUST_CHECK struct error *host_visit_sockets(const struct host *host, int32_t pid,
					    socket_visitor *visit, void *context);
