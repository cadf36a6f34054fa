#include "record/system_calls.h"

#include <sys/syscall.h>

#include "base/macros.h"

#define CALL(name, kind, object)                                                                   \
	{                                                                                          \
		SYS_##name, #name, kind, object                                                    \
	}

static const struct system_call calls[] = {
	CALL(futex, WAIT_LOCK, ON_FUTEX),
	CALL(flock, WAIT_LOCK, ON_FILE),
	CALL(fcntl, WAIT_LOCK, ON_FILE),
	CALL(nanosleep, WAIT_SLEEP, ON_NOTHING),
	CALL(clock_nanosleep, WAIT_SLEEP, ON_NOTHING),
	CALL(rt_sigsuspend, WAIT_SLEEP, ON_NOTHING),
	CALL(rt_sigtimedwait, WAIT_SLEEP, ON_NOTHING),
	CALL(ppoll, WAIT_POLL, ON_POLL_SET),
	CALL(pselect6, WAIT_POLL, ON_FD_SET),
	CALL(epoll_pwait, WAIT_POLL, ON_EPOLL),
	CALL(accept4, WAIT_NETWORK, ON_FILE),
	CALL(connect, WAIT_NETWORK, ON_FILE),
	CALL(recvfrom, WAIT_NETWORK, ON_FILE),
	CALL(recvmsg, WAIT_NETWORK, ON_FILE),
	CALL(recvmmsg, WAIT_NETWORK, ON_FILE),
	CALL(sendto, WAIT_NETWORK, ON_FILE),
	CALL(sendmsg, WAIT_NETWORK, ON_FILE),
	CALL(sendmmsg, WAIT_NETWORK, ON_FILE),
	CALL(read, WAIT_OTHER, ON_FILE),
	CALL(readv, WAIT_OTHER, ON_FILE),
	CALL(pread64, WAIT_OTHER, ON_FILE),
	CALL(preadv, WAIT_OTHER, ON_FILE),
	CALL(write, WAIT_OTHER, ON_FILE),
	CALL(writev, WAIT_OTHER, ON_FILE),
	CALL(pwrite64, WAIT_OTHER, ON_FILE),
	CALL(pwritev, WAIT_OTHER, ON_FILE),
	CALL(sendfile, WAIT_OTHER, ON_FILE),
	CALL(splice, WAIT_OTHER, ON_FILE),
	CALL(ioctl, WAIT_OTHER, ON_FILE),
	CALL(getdents64, WAIT_OTHER, ON_FILE),
	CALL(ftruncate, WAIT_OTHER, ON_FILE),
	CALL(fallocate, WAIT_OTHER, ON_FILE),
	CALL(openat, WAIT_OTHER, ON_PATH),
	CALL(unlinkat, WAIT_OTHER, ON_PATH),
	CALL(mkdirat, WAIT_OTHER, ON_PATH),
	CALL(readlinkat, WAIT_OTHER, ON_PATH),
	CALL(faccessat, WAIT_OTHER, ON_PATH),
	CALL(fsync, WAIT_DISK, ON_FILE),
	CALL(fdatasync, WAIT_DISK, ON_FILE),
	CALL(syncfs, WAIT_DISK, ON_FILE),
	CALL(sync, WAIT_DISK, ON_NOTHING),
	CALL(msync, WAIT_DISK, ON_NOTHING),
	CALL(io_getevents, WAIT_DISK, ON_NOTHING),
	CALL(wait4, WAIT_CHILD, ON_NOTHING),
	CALL(waitid, WAIT_CHILD, ON_NOTHING),
	CALL(clone, WAIT_CHILD, ON_NOTHING),
	CALL(close, WAIT_OTHER, ON_NOTHING),
	CALL(execve, WAIT_OTHER, ON_NOTHING),
	CALL(mmap, WAIT_OTHER, ON_NOTHING),
	CALL(munmap, WAIT_OTHER, ON_NOTHING),
	CALL(mprotect, WAIT_OTHER, ON_NOTHING),
	CALL(madvise, WAIT_OTHER, ON_NOTHING),
	CALL(brk, WAIT_OTHER, ON_NOTHING),
#ifdef SYS_epoll_wait
	CALL(epoll_wait, WAIT_POLL, ON_EPOLL),
	CALL(poll, WAIT_POLL, ON_POLL_SET),
	CALL(select, WAIT_POLL, ON_FD_SET),
	CALL(pause, WAIT_SLEEP, ON_NOTHING),
	CALL(vfork, WAIT_CHILD, ON_NOTHING),
#endif
#ifdef SYS_accept
	CALL(accept, WAIT_NETWORK, ON_FILE),
#endif
#ifdef SYS_semop
	CALL(semop, WAIT_LOCK, ON_NOTHING),
	CALL(semtimedop, WAIT_LOCK, ON_NOTHING),
#endif
#ifdef SYS_newfstatat
	CALL(newfstatat, WAIT_OTHER, ON_PATH),
#endif
#ifdef SYS_statx
	CALL(statx, WAIT_OTHER, ON_PATH),
#endif
	/* These have one number on all architectures, and older headers lack them. */
	{ 426, "io_uring_enter", WAIT_POLL, ON_NOTHING },
	{ 435, "clone3", WAIT_CHILD, ON_NOTHING },
	{ 441, "epoll_pwait2", WAIT_POLL, ON_EPOLL },
	{ 449, "futex_waitv", WAIT_LOCK, ON_NOTHING },
	{ 455, "futex_wait", WAIT_LOCK, ON_FUTEX },
};

const struct system_call *system_call_numbered(int64_t number)
{
	static const struct system_call other = { -1, "", WAIT_OTHER, ON_NOTHING };

	for (size_t i = 0; i < ARRAY_SIZE(calls); i++)
		if (calls[i].number == number)
			return &calls[i];
	return &other;
}
