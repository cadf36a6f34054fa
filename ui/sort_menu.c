#include "ui/sort_menu.h"

/* Each tells what a row stands for once the key is on. */
static const char *const descriptions[] = {
	[SORT_COMM] = "the name that the thread had at the time",
	[SORT_PID] = "the process",
	[SORT_TID] = "the thread",
	[SORT_DSO] = "the program or library, or a script's file",
	[SORT_SYM] = "the function",
	[SORT_SRCLINE] = "the source file and line, from debug information",
	[SORT_CPU] = "the CPU that it ran on",
	[SORT_CGROUP] = "the path of the control group",
	[SORT_TRACE] = "the fields of a tracepoint",
	[SORT_STATE] = "with w: running, runnable, sleeping or disk",
	[SORT_WAIT] = "with w: the kind of wait, such as lock, network or disk",
	[SORT_WAKER] = "with w: the thread that ended the wait",
	[SORT_CMDLINE] = "the command line of the process",
	[SORT_CONTAINER] = "the pod and container, or the systemd unit",
	[SORT_USER] = "the user that the process runs as",
	[SORT_PPID] = "the parent of the process",
	[SORT_RESOURCE] = "with w: the file, peer, pipe or lock that was waited for",
	[SORT_CHAIN] = "with u: the waits that lead to the cause",
};

_Static_assert(ARRAY_SIZE(descriptions) == SORT_KEYS, "a new sort key needs a description");

void toggle_sort_key(struct scope *scope, struct message *message, enum sort_key key)
{
	if (sort_keys_mask(&scope->keys) == KEY_BIT(key)) {
		tell(message, STYLE_PLAIN, "%s is the last sort key; turn another on first",
		     sort_key_name(key));
		return;
	}
	sort_keys_toggle(&scope->keys, key);
	/* A column with only one value may not be shown, and the key would seem dead. */
	tell(message, STYLE_PLAIN, "sort key %s is %s", sort_key_name(key),
	     sort_keys_mask(&scope->keys) & KEY_BIT(key) ? "on" : "off");
}

static struct error *list_keys(struct sort_menu *menu)
{
	uint32_t chosen = sort_keys_mask(&menu->scope->keys);

	dialog_clear(menu->dialog);
	for (enum sort_key key = 0; key < SORT_KEYS; key++)
		TRY(dialog_add(menu->dialog, NULL, "%c [%c] %-10s %s",
			       key < 9 ? (int)('1' + key) : ' ', chosen & KEY_BIT(key) ? 'x' : ' ',
			       sort_key_name(key), descriptions[key]));
	return NULL;
}

static struct error *choose_key(void *context, size_t index)
{
	struct sort_menu *menu = context;

	toggle_sort_key(menu->scope, menu->message, index);
	return list_keys(menu);
}

struct error *sort_menu_open(struct sort_menu *menu)
{
	dialog_open_menu(menu->dialog, "Sort keys: a row for each value of those that are on",
			 choose_key, menu);
	menu->dialog->hint = "Enter turns one on or off, Esc closes";
	menu->dialog->stays_open = true;
	return list_keys(menu);
}
