/*
 * Events that are added while a capture runs. They have rings of their own, since those of the
 * first events were made to measure. Each is known by its position in the recording.
 */
#pragma once

#include "capture/capture.h"

/*
 * Begins to sample the events of a list, as -e takes it, at their default rates, and appends their
 * positions to @events. One that the recording has already is not added again. @pids are the
 * processes that the target has now. If an event cannot be opened, none is added.
 */
MUST_CHECK struct error *capture_add_events(struct capture *capture, const char *list,
					    const i32_vector *pids, u32_vector *events);
bool capture_has_added_event(const struct capture *capture, uint32_t event);
/* Pauses an added event, or lets it go on. */
void capture_switch_event(struct capture *capture, uint32_t event, bool on);
