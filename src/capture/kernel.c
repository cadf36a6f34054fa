#include "capture/kernel.h"

#include <errno.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/macros.h"

static long or_errno(long result)
{
	return result < 0 ? -errno : result;
}

static int real_open(UNUSED const struct kernel *kernel, const struct perf_event_attr *attr,
		     struct event_place place)
{
	/* The kernel writes to the attributes when it disagrees about their size. */
	struct perf_event_attr copy = *attr;
	unsigned long flags = PERF_FLAG_FD_CLOEXEC | (place.is_cgroup ? PERF_FLAG_PID_CGROUP : 0);

	return (int)or_errno(syscall(SYS_perf_event_open, &copy, place.task, (int)place.cpu,
				     place.group, flags));
}

static void real_close(UNUSED const struct kernel *kernel, int fd)
{
	close(fd);
}

static int real_ioctl(UNUSED const struct kernel *kernel, int fd, unsigned long request,
		      uintptr_t argument)
{
	return (int)or_errno(ioctl(fd, request, argument));
}

static ssize_t real_read(UNUSED const struct kernel *kernel, int fd, void *bytes, size_t size)
{
	return or_errno(read(fd, bytes, size));
}

static int real_map(UNUSED const struct kernel *kernel, int fd, size_t size, bool writable,
		    void **memory)
{
	*memory = mmap(NULL, size, PROT_READ | (writable ? PROT_WRITE : 0), MAP_SHARED, fd, 0);
	return *memory == MAP_FAILED ? -errno : 0;
}

static void real_unmap(UNUSED const struct kernel *kernel, void *memory, size_t size)
{
	munmap(memory, size);
}

static int real_subscribe(UNUSED const struct kernel *kernel, int epoll, int fd)
{
	struct epoll_event event = { .events = EPOLLIN | EPOLLET };

	return (int)or_errno(epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &event));
}

static bool real_hung_up(UNUSED const struct kernel *kernel, int fd)
{
	struct pollfd request = { .fd = fd };

	return poll(&request, 1, 0) > 0 && (request.revents & POLLHUP);
}

static uint64_t real_raise_file_limit(UNUSED const struct kernel *kernel)
{
	struct rlimit limit;

	raise_file_limit();
	return getrlimit(RLIMIT_NOFILE, &limit) ? UINT64_MAX : limit.rlim_cur;
}

static uint64_t real_now(UNUSED const struct kernel *kernel)
{
	return clock_now();
}

static uint64_t real_wall_time(UNUSED const struct kernel *kernel)
{
	return clock_read(CLOCK_REALTIME);
}

static struct error *real_open_bpf(UNUSED const struct kernel *kernel, uint32_t cpus,
				   struct bpf **bpf)
{
	return bpf_open(cpus, bpf);
}

const struct kernel real_kernel = {
	.open = real_open,
	.close = real_close,
	.ioctl = real_ioctl,
	.read = real_read,
	.map = real_map,
	.unmap = real_unmap,
	.subscribe = real_subscribe,
	.hung_up = real_hung_up,
	.raise_file_limit = real_raise_file_limit,
	.now = real_now,
	.wall_time = real_wall_time,
	.open_bpf = real_open_bpf,
};

int kernel_try(const struct kernel *kernel, const struct perf_event_attr *attr,
	       struct event_place place)
{
	int fd = kernel->open(kernel, attr, place);

	if (fd < 0)
		return -fd;
	kernel->close(kernel, fd);
	return 0;
}
