/* Whose a process is and what it was told to do, as one text: the user, a NUL, and the arguments.
 */
#pragma once

#include "machine/machine.h"

/*
 * @words are as in /proc/PID/cmdline, and their secrets are masked here, which is the only way in.
 * NULL, or no words, leaves that part as it was.
 */
MUST_CHECK struct error *process_set_job(struct process *process, const char *user,
					 struct cursor words);

/* These accept NULL, and give "" for what is not known. */
static inline const char *job_user(const struct string *job)
{
	return string_text(job);
}

static inline const char *job_cmdline(const struct string *job)
{
	return job ? job->text + strlen(job->text) + 1 : "";
}
