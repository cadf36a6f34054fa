/* Turning DWARF stacks on for a process, and suggesting it. */
#include "ui/app.h"

#define HINT_INTERVAL (60 * SECOND)

static bool has_stack_copies(const struct process *process)
{
	for (const struct thread *thread = process->threads; thread; thread = thread->next)
		if (thread->has_stack_copies)
			return true;
	return false;
}

static struct error *copy_stacks_of(struct app *app, const struct zoom *subject)
{
	struct session *session = app->monitor->live;
	const struct process *process = machine_find_process(&session->machine, subject->id);

	if (!process || !has_stack_copies(process))
		TRY(capture_add_stack_copies(live_capture(session), subject->id));
	tell(app, STYLE_PLAIN, "DWARF stacks are on for %s (%d) from now; z counts only those",
	     subject->name, subject->id);
	return NULL;
}

struct error *start_stack_copies(struct app *app, UNUSED int key)
{
	if (!is_sampling(app))
		return error_new(
			"D changes how samples are taken; record again with --call-graph dwarf");
	return with_subject(app, SORT_PID, copy_stacks_of);
}

void hint_at_broken_stacks(struct app *app)
{
	const struct process *worst = NULL;

	if (!is_sampling(app) || *app->message_text || clock_now() < app->next_hint)
		return;
	map_for_each(slot, &app->monitor->live->machine.processes) {
		const struct process *process = map_slot_pointer(slot);

		if (stacks_lack_frame_pointers(process->stacks, process->broken_stacks) &&
		    (!worst || process->broken_stacks > worst->broken_stacks) &&
		    process->threads->exited == STILL_RUNNING && !has_stack_copies(process))
			worst = process;
	}
	if (!worst || worst->serial == app->hinted_process)
		return;
	app->hinted_process = worst->serial;
	app->next_hint = clock_now() + HINT_INTERVAL;
	tell(app, STYLE_WARNING,
	     "%.0f%% of the stacks of process %d are broken for lack of frame pointers; D on one "
	     "of its rows turns DWARF stacks on",
	     percent(worst->broken_stacks, worst->stacks), worst->pid);
}
