/* A click is the key of what it lands on; on the strip, it chooses a time. */
#include "ui/app.h"

#define WHEEL_LINES 3

static void select_time(struct app *app, int from, int to)
{
	struct time_range first = strip_time_at(app, MIN(from, to)),
			  last = strip_time_at(app, MAX(from, to));
	uint64_t length = window_length(&app->window);

	/* A click brings the window there, and a drag gives it new edges. */
	if (from == to && length < time_range_length(app->timeline.range)) {
		first.from = saturating_sub(first.from, length / 2 / SLICE_LENGTH * SLICE_LENGTH);
		last.to = first.from + length;
	}
	window_place(&app->window, (struct time_range){ first.from, last.to }, app_history(app));
	mark_stale(app, STALE_PROFILE);
}

static struct error *handle_click(struct app *app, struct mouse mouse)
{
	/* What was drawn last is on top. */
	for (size_t i = app->hotspots.count; i--;) {
		struct hotspot spot = app->hotspots.items[i];

		if (app->dialog.title && spot.key != KEY_CLICK_DIALOG)
			continue;
		if (spot.y == mouse.y && mouse.x >= spot.from && mouse.x < spot.to) {
			app->clicked = spot.argument;
			return handle_key(app, spot.key);
		}
	}
	dialog_close(&app->dialog);
	return NULL;
}

struct error *handle_mouse(struct app *app, struct mouse mouse)
{
	switch (mouse.action) {
	case MOUSE_WHEEL_UP:
	case MOUSE_WHEEL_DOWN:
		for (int i = 0; i < WHEEL_LINES; i++)
			TRY(handle_key(app, mouse.action == MOUSE_WHEEL_UP ? KEY_UP : KEY_DOWN));
		return NULL;
	case MOUSE_RIGHT_PRESS:
		return handle_key(app, KEY_ESCAPE);
	case MOUSE_RELEASE:
		if (app->drag_from >= 0)
			select_time(app, TAKE_OR(app->drag_from, -1), mouse.x);
		return NULL;
	case MOUSE_PRESS:
		mark_stale(app, STALE_SCREEN);
		app->drag_from =
			!app->dialog.title && (mouse.y == Y_STRIP || mouse.y == Y_STRIP_LABELS)
				? mouse.x
				: -1;
		return app->drag_from < 0 ? handle_click(app, mouse) : NULL;
	default:
		return NULL;
	}
}
