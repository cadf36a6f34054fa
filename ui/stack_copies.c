#include "ui/stack_copies.h"

#include "session/live.h"

#define HINT_INTERVAL (60 * SECOND)

static bool has_stack_copies(const struct process *process)
{
	for (const struct thread *thread = process->threads; thread; thread = thread->next)
		if (thread->has_stack_copies)
			return true;
	return false;
}

struct error *start_stack_copies(struct session *session, const struct zoom *subject,
				 struct message *message)
{
	const struct process *process = machine_find_process(&session->machine, subject->id);

	if (!process || !has_stack_copies(process))
		TRY(capture_add_stack_copies(live_capture(session), subject->id));
	tell(message, STYLE_PLAIN, "DWARF stacks are on for %s (%d) from now; z counts only those",
	     subject->name, subject->id);
	return NULL;
}

void hint_at_broken_stacks(struct stack_hints *hints, const struct session *session,
			   struct message *message)
{
	const struct process *worst = NULL;

	if (*message->text || clock_now() < hints->next_time)
		return;
	map_for_each(slot, &session->machine.processes) {
		const struct process *process = map_slot_pointer(slot);

		if (stacks_lack_frame_pointers(process->stacks, process->broken_stacks) &&
		    (!worst || process->broken_stacks > worst->broken_stacks) &&
		    process->threads->exited == STILL_RUNNING && !has_stack_copies(process))
			worst = process;
	}
	if (!worst || worst->serial == hints->last_process)
		return;
	hints->last_process = worst->serial;
	hints->next_time = clock_now() + HINT_INTERVAL;
	tell(message, STYLE_WARNING,
	     "%.0f%% of the stacks of process %d are broken for lack of frame pointers; D on one "
	     "of its rows turns DWARF stacks on",
	     percent(worst->broken_stacks, worst->stacks), worst->pid);
}
