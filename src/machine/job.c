#include "machine/job.h"

struct error *process_set_job(struct process *process, const char *user, struct cursor words)
{
	AUTO_BUFFER struct buffer text = {};
	struct string *job;

	/* Servers pad their titles with either. */
	while (words.left && strchr(" ", words.at[words.left - 1]))
		words.left--;
	buffer_string(&text, user ?: job_user(process->job));
	if (!words.left)
		buffer_puts(&text, job_cmdline(process->job));
	while (words.left)
		buffer_u8(&text, cursor_u8(&words) ?: ' ');
	TRY(buffer_check(&text));
	TRY(string_intern_bytes(process->machine->strings, text.data, text.size, &job));
	string_release(TAKE_OR(process->job, job));
	return NULL;
}
