/*
 * Going from waits to their causes, from calls to what they did, or from a finding to its evidence;
 * and back to just where one was.
 */
#pragma once

#include "query/call_times.h"
#include "ui/view.h"
#include "why/findings.h"

/* All that a step along the way changes. */
struct detour {
	struct filter filter;
	size_t event, zooms_under_filter;
	char text_filter[MAX_QUESTION_TEXT];
	enum view_id tab;
	struct {
		uint64_t chosen;
		size_t selected, top;
	} places[VIEW_COUNT];
	bool has_moved_window; /* Only then are the next six brought back. */
	struct window window;
	struct time_range baseline, baseline_is_for;
	bool baseline_is_implied, is_comparing;
	enum strip_content strip;
	size_t zooms; /* The step has left the scope with so many. */
};

struct detours {
	struct scope *scope;
	struct view *const *views;
	enum view_id *tab;
	VECTOR(struct detour) steps;
};

void detours_deinit(struct detours *detours);

/* Shows the causes of the waits of @line, which may be NULL. */
MUST_CHECK struct error *go_to_causes(struct detours *detours, const struct line *line);
/* Shows all the time of a thread. */
MUST_CHECK struct error *go_to_thread(struct detours *detours, const struct zoom *thread);
/* Shows what ran and waited inside the calls that took longer than @threshold. */
MUST_CHECK struct error *go_to_slow_calls(struct detours *detours, uint64_t threshold);
/* The same for one call, on which it puts the window. */
MUST_CHECK struct error *go_to_call(struct detours *detours, const struct timed_call *call);
/* Shows the view of a finding, frozen on its time and zoomed to its process. */
MUST_CHECK struct error *go_to_evidence(struct detours *detours, const struct evidence *evidence);
/* Goes back to where all calls count again. */
void leave_slow_calls(struct detours *detours);
/* Undoes the last step, unless something that was done after it is to be undone first. */
bool go_back(struct detours *detours);
/* Goes back to the waits, if their causes are shown. */
void leave_causes(struct detours *detours);
