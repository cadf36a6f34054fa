/* The findings for the window, as a menu whose entries lead to their evidence. */
#pragma once

#include "ui/detours.h"
#include "ui/dialog.h"
#include "why/findings.h"

struct app;

/* Fill in the first four, and zero the rest. It must not be moved while its dialog is open. */
struct findings_menu {
	struct app *app; /* It is only drawn, when a search takes long. */
	struct dialog *dialog;
	struct detours *detours;
	struct message *message;

	struct time_range range; /* This is the window as it was at the key, or ALL_TIME. */
	struct findings findings;
	/* They are made again once names have come, but not before the time. */
	uint64_t names_epoch, retry_time;
};

void findings_menu_deinit(struct findings_menu *menu);
MUST_CHECK struct error *findings_menu_open(struct findings_menu *menu);
/* Tells when findings_menu_update() is due, apart from when a worker has finished. */
uint64_t findings_menu_deadline(const struct findings_menu *menu);
/* Takes in the names that have come, and then sets @has_changed. */
MUST_CHECK struct error *findings_menu_update(struct findings_menu *menu, bool *has_changed);
