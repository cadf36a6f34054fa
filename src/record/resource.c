#include "record/resource.h"

#include <arpa/inet.h>
#include <inttypes.h>

void name_inet_socket(struct buffer *name, const struct socket_address *address)
{
	static const uint8_t ipv4_in_ipv6[12] = { [10] = 0xff, [11] = 0xff };
	bool is_mapped =
		address->is_ipv6 && !memcmp(address->bytes, ipv4_in_ipv6, sizeof(ipv4_in_ipv6));
	bool is_ipv6 = address->is_ipv6 && !is_mapped;
	char host[INET6_ADDRSTRLEN];

	inet_ntop(is_ipv6 ? AF_INET6 : AF_INET,
		  address->bytes + (is_mapped ? sizeof(ipv4_in_ipv6) : 0), host, sizeof(host));
	buffer_puts(name, address->is_tcp ? "tcp " : "udp ");
	buffer_puts(name, address->is_own ? "listen " : "");
	buffer_printf(name, is_ipv6 ? "[%s]:%u" : "%s:%u", host, address->port);
}

void name_unix_socket(struct buffer *name, struct cursor path, uint64_t inode)
{
	if (!path.left) {
		buffer_printf(name, "unix %" PRIu64, inode);
		return;
	}

	bool is_abstract = !path.at[0];

	buffer_printf(name, "unix %s%.*s", is_abstract ? "@" : "", (int)(path.left - is_abstract),
		      (const char *)path.at + is_abstract);
}

void name_pipe(struct buffer *name, uint64_t inode)
{
	buffer_printf(name, "pipe %" PRIu64, inode);
}

void name_lock(struct buffer *name, uint64_t address, const char *variable, uint64_t offset)
{
	if (!*variable)
		buffer_printf(name, "lock 0x%" PRIx64, address);
	else if (!offset)
		buffer_printf(name, "lock %s", variable);
	else
		buffer_printf(name, "lock %s+0x%" PRIx64, variable, offset);
}
