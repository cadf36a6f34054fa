/*
 * For LD_PRELOAD. Fails one allocation in each run: the first whose call stack has not failed in an
 * earlier run. The file $STARVE_LOG lists those stacks, so it stops growing when all have had their
 * turn. $STARVE_DEPTH is the number of frames that tell two stacks apart.
 */
#include <errno.h>
#include <execinfo.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <unistd.h>

#define MAX_DEPTH 32
#define OWN_FRAMES 2

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *old, size_t size);

static uint64_t failed[1 << 16];
static size_t failed_count;
static int log_fd, depth;
static atomic_bool is_armed;
static __thread __attribute__((tls_model("initial-exec"))) bool is_inside;

__attribute__((constructor)) static void arm(void)
{
	void *frame;

	backtrace(&frame, 1); /* its first call loads a library */
	log_fd = open(getenv("STARVE_LOG"), O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
	failed_count = read(log_fd, failed, sizeof(failed)) / sizeof(*failed);
	depth = atoi(getenv("STARVE_DEPTH")) % MAX_DEPTH;
	unsetenv("LD_PRELOAD");
	is_armed = log_fd >= 0;
}

__attribute__((noinline)) static bool should_fail(void)
{
	void *frames[OWN_FRAMES + MAX_DEPTH];
	uint64_t stack = 0;

	if (!is_armed || is_inside)
		return false;
	is_inside = true;

	int count = backtrace(frames, OWN_FRAMES + depth);

	is_inside = false;
	/* The place within a page is the same wherever the code was loaded. */
	for (int i = OWN_FRAMES; i < count; i++)
		stack = stack * 1000003 + (uintptr_t)frames[i] % 4096;
	for (size_t i = 0; i < failed_count; i++)
		if (failed[i] == stack)
			return false;
	if (!atomic_exchange(&is_armed, false) || write(log_fd, &stack, sizeof(stack)) < 0)
		return false;
	errno = ENOMEM;
	return true;
}

void *malloc(size_t size)
{
	return should_fail() ? NULL : __libc_malloc(size);
}

void *calloc(size_t count, size_t size)
{
	return should_fail() ? NULL : __libc_calloc(count, size);
}

void *realloc(void *old, size_t size)
{
	return should_fail() ? NULL : __libc_realloc(old, size);
}
