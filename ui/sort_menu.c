#include "ui/sort_menu.h"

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

	text_vector_free(&menu->dialog->lines);
	for (enum sort_key key = 0; key < SORT_KEYS; key++)
		TRY(dialog_add(menu->dialog, NULL, "%c [%c] %s", key < 9 ? (int)('1' + key) : ' ',
			       chosen & KEY_BIT(key) ? 'x' : ' ', sort_key_name(key)));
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
	dialog_open_menu(menu->dialog, "Sort keys", choose_key, menu);
	menu->dialog->stays_open = true;
	return list_keys(menu);
}
