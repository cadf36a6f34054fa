/* The file that a COMMAND writes to while the screen is up. Its @fd is -1 if there is none. */
#pragma once

#include "ui/dialog.h"
#include "ui/message.h"

/* Frees the middle of it, once it has passed the limits in ui.h. */
void trim_command_output(int fd);
MUST_CHECK struct error *show_command_output(int fd, struct dialog *dialog,
					     struct message *message);
