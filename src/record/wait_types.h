/* What the BPF programs and the rest of ptop both know of waits. This must compile for BPF too. */
#pragma once

#define TASK_COMM_SIZE 16
/* So many 32-bit words from a futex on are enough to find the owner of its lock. */
#define LOCK_WORDS 5

/* Files hold these numbers, so they never change. */
enum wait_ending {
	ENDING_UNKNOWN,
	ENDED_BY_THREAD,
	ENDED_BY_INTERRUPT,
	ENDED_BY_TIMER,
	ENDED_BY_KERNEL_THREAD,
	ENDED_BY_SIGNAL, /* Its sender is the waker, but not what was waited for. */
	WAIT_ENDINGS
};

/* How the arguments of a system call tell what it waits on. */
enum call_object {
	ON_NOTHING,
	ON_FILE,     /* The first argument is a descriptor. */
	ON_PATH,     /* The second is a path. */
	ON_FUTEX,    /* The first is its address. */
	ON_POLL_SET, /* The first two are an array of struct pollfd and its length. */
	ON_FD_SET,   /* The first two are the number of bits and the set to read from. */
	ON_EPOLL,
};
