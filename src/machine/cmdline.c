#include "machine/cmdline.h"

#include "base/secrets.h"

static void put_cmdline(struct buffer *text, struct cursor words)
{
	size_t start = text->size;

	mask_secrets(text, words);
	for (size_t at = start; at < text->size; at++)
		if (!text->data[at])
			text->data[at] = ' ';
}

struct error *process_set_job(struct process *process, const char *user, struct cursor words)
{
	AUTO_BUFFER struct buffer text = {};
	struct string *job;

	/* A server that rewrites its title pads it with spaces or NULs, so both are trimmed. */
	while (words.left && (words.at[words.left - 1] == ' ' || !words.at[words.left - 1]))
		words.left--;
	buffer_string(&text, user ?: job_user(process->job));
	if (words.left)
		put_cmdline(&text, words);
	else
		buffer_puts(&text, job_cmdline(process->job));
	TRY(buffer_check(&text));
	TRY(string_intern_bytes(process->machine->strings, text.data, text.size, &job));
	string_release(TAKE_OR(process->job, job));
	return NULL;
}
