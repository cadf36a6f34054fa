#include "host/sockets.h"

#include "base/text.h"
#include "record/resource.h"

struct socket_listing {
	const char *table;
	socket_visitor *visit;
	void *context;
	bool has_stopped;
};

/* Gives the text from field @number on, counted from 0. */
static const char *field_of(const char *line, int number)
{
	line += strspn(line, " ");
	while (number--) {
		line += strcspn(line, " ");
		line += strspn(line, " ");
	}
	return line;
}

/* The kernel prints an address as the 32-bit numbers that its bytes are in memory. */
static bool parse_address(const char *text, struct socket_address *address)
{
	enum { DIGITS_OF_WORD = 8 };
	size_t digits = strcspn(text, ":"), words = address->is_ipv6 ? 4 : 1;
	uint64_t number;

	if (digits != words * DIGITS_OF_WORD || !text[digits])
		return false;
	for (size_t i = 0; i < words; i++) {
		if (!scan_hex_before(&text, text + DIGITS_OF_WORD, &number))
			return false;
		memcpy(address->bytes + i * sizeof(uint32_t), &(uint32_t){ number },
		       sizeof(uint32_t));
	}
	address->port = strtoul(text + 1, NULL, 16);
	return true;
}

static uint64_t parse_inet_socket(const char *line, const char *table, struct buffer *name)
{
	enum { OWN_FIELD = 1, PEER_FIELD = 2, INODE_FIELD = 9 };
	struct socket_address address = { .is_ipv6 = ends_with(table, "6"),
					  .is_tcp = starts_with(table, "tcp") };

	if (!parse_address(field_of(line, PEER_FIELD), &address))
		return 0;
	address.is_own = !address.port;
	if (address.is_own && !parse_address(field_of(line, OWN_FIELD), &address))
		return 0;
	name_inet_socket(name, &address);
	return strtoull(field_of(line, INODE_FIELD), NULL, 10);
}

static uint64_t parse_unix_socket(const char *line, struct buffer *name)
{
	enum { INODE_FIELD = 6, PATH_FIELD = 7 };
	uint64_t inode = strtoull(field_of(line, INODE_FIELD), NULL, 10);
	const char *path = field_of(line, PATH_FIELD);

	name_unix_socket(name, cursor_over(path, strlen(path), false), inode);
	return inode;
}

static struct error *visit_line(void *context, char *line, bool *stop)
{
	struct socket_listing *listing = context;
	AUTO_BUFFER struct buffer name = {};
	uint64_t inode = strcmp(listing->table, "unix")
				 ? parse_inet_socket(line, listing->table, &name)
				 : parse_unix_socket(line, &name);

	if (inode)
		TRY(listing->visit(listing->context, inode, buffer_text(&name), stop));
	listing->has_stopped = *stop;
	return buffer_check(&name);
}

struct error *host_visit_sockets(const struct host *host, int32_t pid, socket_visitor *visit,
				 void *context)
{
	static const char *const tables[] = { "tcp", "tcp6", "udp", "udp6", "unix" };
	struct socket_listing listing = { .visit = visit, .context = context };

	for (size_t i = 0; i < ARRAY_SIZE(tables) && !listing.has_stopped; i++) {
		listing.table = tables[i];
		TRY(host_read_lines(host, format_label("%d/net/%s", pid, tables[i]).text,
				    visit_line, &listing));
	}
	return NULL;
}
