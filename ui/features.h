/* Tells how each feature of a live session is taken. */
#pragma once

#include "session/session.h"
#include "ui/dialog.h"

/* Appends a line for each feature to an open text. @session must be live. */
MUST_CHECK struct error *describe_features(struct dialog *dialog, const struct session *session);
