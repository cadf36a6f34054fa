#include "base/helper.h"

#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/macros.h"

/* The part of the thread's stack that it keeps for waiting. The helper has all below it. */
#define WAITING_STACK (16 * KIB)

/* ThreadSanitizer takes any call of clone() for a fork, so it is given glibc's other name. */
#ifdef __SANITIZE_THREAD__
__typeof__(clone) __clone;
#define clone __clone
#endif

struct start {
	void (*function)(void *);
	void *argument;
	pid_t parent;
};

static int start_helper(void *context)
{
	const struct start *start = context;

	prctl(PR_SET_PDEATHSIG, SIGKILL);
	if (getppid() == start->parent)
		start->function(start->argument);
	return 0;
}

/*
 * While the helper runs, the thread must not touch what they share: errno, or a sanitizer's state.
 */
__attribute__((no_sanitize("thread"))) bool helper_run(void (*function)(void *), void *argument)
{
	struct start start = { .function = function, .argument = argument, .parent = getpid() };
	char *stack = (char *)__builtin_frame_address(0) - WAITING_STACK;
	/* It has no exit signal, so that a wait for ptop's ordinary children never finds it. */
	pid_t helper = clone(start_helper, stack - (uintptr_t)stack % 16,
			     CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND, &start);
	int status = 0;

	if (helper < 0)
		return false;
	TEMP_FAILURE_RETRY(syscall(SYS_wait4, helper, &status, __WALL, NULL));
	/* It may have died with a lock held, so ptop cannot go on. */
	if (WIFSIGNALED(status)) {
		raise(WTERMSIG(status));
		abort();
	}
	return true;
}

static void close_standard_streams(void)
{
	fflush(NULL);
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		close(fd);
}

void helper_leave_behind(void)
{
	atexit(close_standard_streams);
}
