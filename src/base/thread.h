/* Threads for work that must not wait behind the workers' jobs. They take no signals. */
#pragma once

#include <pthread.h>

#include "base/error.h"

MUST_CHECK struct error *thread_start(pthread_t *thread, void *(*run)(void *), void *argument);
/* Nothing waits for it. With no thread to be had, it runs here and now. */
void run_in_background(void *(*run)(void *), void *argument);
/* This is for a target's file, whose file system may never answer. Accepts -1. */
void close_in_background(int fd);
