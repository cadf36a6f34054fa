#include "base/stream.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>

#define PATIENCE_MS 1000

/* An error counts as room, so that the write can report it. */
static bool has_room(int fd, int milliseconds)
{
	return poll(&(struct pollfd){ fd, POLLOUT, 0 }, 1, milliseconds) > 0;
}

bool stream_is_ready(int fd)
{
	return has_room(fd, 0);
}

/* A terminal does not say how much room it has. The shell shares the flag, so it is put back. */
static ssize_t write_to_terminal(int fd, const void *bytes, size_t size)
{
	int flags = fcntl(fd, F_GETFL);

	fcntl(fd, F_SETFL, flags | O_NONBLOCK);

	ssize_t written = write(fd, bytes, size);
	int code = errno;

	fcntl(fd, F_SETFL, flags);
	errno = code;
	return written;
}

ssize_t stream_write_some(int fd, const void *bytes, size_t size)
{
	bool is_terminal = isatty(fd);
	size_t done = 0;

	while (done < size && stream_is_ready(fd)) {
		const char *rest = (const char *)bytes + done;
		ssize_t written = is_terminal ? write_to_terminal(fd, rest, size - done)
					      : write(fd, rest, MIN(size - done, PIPE_BUF));

		if (written < 0 && errno != EAGAIN && errno != EINTR)
			return -1;
		if (written <= 0)
			break;
		done += written;
	}
	return (ssize_t)done;
}

bool ending_signal_is_pending(void)
{
	sigset_t pending;

	sigpending(&pending);
	return sigismember(&pending, SIGINT) || sigismember(&pending, SIGTERM) ||
	       sigismember(&pending, SIGHUP) || sigismember(&pending, SIGQUIT);
}

bool stream_wait(int fd)
{
	while (!has_room(fd, PATIENCE_MS))
		if (ending_signal_is_pending())
			return false;
	return true;
}
