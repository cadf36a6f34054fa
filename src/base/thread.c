#include "base/thread.h"

#include <signal.h>
#include <stdint.h>
#include <unistd.h>

struct error *thread_start(pthread_t *thread, void *(*run)(void *), void *argument)
{
	sigset_t all, before;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);

	int code = pthread_create(thread, NULL, run, argument);

	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return code ? error_system(code, "cannot start a thread") : NULL;
}

void run_in_background(void *(*run)(void *), void *argument)
{
	pthread_t thread;

	if (failed(thread_start(&thread, run, argument)))
		run(argument);
	else
		pthread_detach(thread);
}

static void *close_file(void *fd)
{
	close((int)(intptr_t)fd);
	return NULL;
}

void close_in_background(int fd)
{
	if (fd >= 0)
		run_in_background(close_file, (void *)(intptr_t)fd);
}
