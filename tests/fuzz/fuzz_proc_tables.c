/* Any text as the tables of sockets and of locks in /proc. A socket's path in them is anyone's. */
#include <fcntl.h>

#include "host/file_locks.h"
#include "host/sockets.h"

static struct error *check_name(UNUSED void *context, uint64_t inode, const char *name,
				UNUSED bool *stop)
{
	if (!inode || !strchr(name, ' '))
		abort();
	return NULL;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const char *const files[] = { "locks", "1/net/tcp", "1/net/udp6", "1/net/unix" };
	struct path folder = path_format("%s/ptop-fuzz-XXXXXX", temporary_directory());
	struct host host = { .proc = mkdtemp(folder.text) };
	AUTO_CLOSE int root = host.proc ? open(host.proc, O_DIRECTORY | O_CLOEXEC) : -1;
	AUTO_CLOSE int table = open_temporary();
	AUTO_VECTOR lock_waiter_vector waiters = {};

	if (root < 0 || failed(write_all(table, "the table", data, size)) ||
	    mkdirat(root, "1", 0700) || mkdirat(root, "1/net", 0700))
		abort();
	for (size_t i = 0; i < ARRAY_SIZE(files); i++)
		if (symlinkat(path_of_fd(table).text, root, files[i]))
			abort();
	error_free(host_visit_sockets(&host, 1, check_name, NULL));
	error_free(host_list_lock_waiters(&host, &waiters));
	for (size_t i = 0; i < ARRAY_SIZE(files); i++)
		unlinkat(root, files[i], 0);
	unlinkat(root, "1/net", AT_REMOVEDIR);
	unlinkat(root, "1", AT_REMOVEDIR);
	rmdir(host.proc);
	return 0;
}
