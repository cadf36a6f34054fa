/* A COMMAND to profile: a child that waits before its exec, so that events can be opened on it. */
#pragma once

#include <signal.h>

#include "base/error.h"

struct command {
	int32_t pid;	  /* 0 when there is none */
	int gate, report; /* pipes to and from the child */
	const char *name;
	bool detached, exited;
	int status; /* as a shell gives it: the exit code, or 128 plus the signal */
};

struct command_config {
	char *const *argv;
	/*
	 * Unless -1: the child gets a session of its own, and those of its standard streams that
	 * are a terminal are replaced, input by /dev/null and output by this file.
	 */
	int terminal_substitute;
	bool stdout_to_stderr;	 /* standard output carries the recording */
	const sigset_t *ignored; /* the signals that it is to ignore, as under nohup; or NULL */
};

/* The child blocks no signal and ignores only those asked for, whatever this process does. */
MUST_CHECK struct error *command_prepare(struct command *command,
					 const struct command_config *config);
/* Lets it exec. If that fails, the status is 127 or 126. */
MUST_CHECK struct error *command_release(struct command *command);
/* Reaps it if it has exited. */
bool command_has_exited(struct command *command);
/* Sends @signal if it still runs, SIGKILL two seconds later, and reaps it. Safe on all zeroes. */
void command_end(struct command *command, int signal);
