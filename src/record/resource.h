/* How the things that threads wait on are named, the same from BPF and from /proc. */
#pragma once

#include "base/buffer.h"
#include "base/cursor.h"

/* One end of a socket of the Internet. */
struct socket_address {
	uint8_t bytes[16]; /* IPv4 has the first four. */
	uint16_t port;
	bool is_ipv6, is_tcp;
	bool is_own; /* The socket has no peer: it listens, or is not connected. */
};

/* These append to @name. */
void name_inet_socket(struct buffer *name, const struct socket_address *address);
/* @path is empty for a socket without one, and begins with a NUL for an abstract one. */
void name_unix_socket(struct buffer *name, struct cursor path, uint64_t inode);
void name_pipe(struct buffer *name, uint64_t inode);
/* @variable is "" if the lock lies in none that has a name. */
void name_lock(struct buffer *name, uint64_t address, const char *variable, uint64_t offset);
