#include "machine/cmdline.h"

#include "base/secrets.h"
#include "base/text.h"

static struct error *replace(struct process *process, struct string **field, const char *text)
{
	struct string *string;

	TRY(string_intern(process->machine->strings, text, &string));
	string_release(*field);
	*field = string;
	return NULL;
}

struct error *process_set_user(struct process *process, const char *user)
{
	return replace(process, &process->user, user);
}

struct error *process_set_cmdline(struct process *process, struct cursor words, bool is_cut)
{
	AUTO_BUFFER struct buffer text = {};

	/* A server that rewrites its title pads it with spaces or NULs, so both are trimmed. */
	while (words.left && (words.at[words.left - 1] == ' ' || !words.at[words.left - 1]))
		words.left--;
	if (!words.left)
		return NULL;
	mask_secrets(&text, words);
	for (size_t at = 0; at < text.size; at++)
		if (!text.data[at])
			text.data[at] = ' ';
	buffer_puts(&text, is_cut ? CUT_MARK : "");

	const char *cmdline = buffer_text(&text);

	TRY(buffer_check(&text));
	return replace(process, &process->cmdline, cmdline);
}

void process_forget_cmdline(struct process *process)
{
	string_release(TAKE(process->user));
	string_release(TAKE(process->cmdline));
}
