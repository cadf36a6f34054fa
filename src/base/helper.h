/*
 * A helper is a process that shares ptop's memory and descriptors, and works in a thread's place.
 *
 * Once a FUSE server has read a request, the kernel waits for the reply and ignores even SIGKILL. A
 * thread that waits so would keep ptop from ever ending, and the shell from prompting again. A
 * helper is left behind instead, and dies when the file system answers.
 */
#pragma once

#include <stdbool.h>

/*
 * Runs @function in a helper, with the calling thread's stack and thread-local storage, and waits
 * for it. The thread must have signals blocked. A signal that kills the helper kills ptop too.
 * Returns false, without having run @function, if no process could be made.
 */
bool helper_run(void (*function)(void *), void *argument);

/* Says that a helper may outlive ptop. It must then not keep a pipe or the terminal open. */
void helper_leave_behind(void);
