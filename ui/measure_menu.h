/* The menu of all that can be measured: whether each is on, its cost and key, or why it cannot be.
 */
#pragma once

#include "ui/app.h"

MUST_CHECK struct error *measure_menu_open(struct app *app);
