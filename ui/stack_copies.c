#include "ui/stack_copies.h"

#include "collect/stack_copies.h"
#include "session/cuts.h"
#include "source/live.h"

#define HINT_INTERVAL (60 * SECOND)

struct error *start_stack_copies(struct session *session, const struct zoom *subject,
				 struct message *message)
{
	TRY(stack_copies_pin(live_collectors(session), subject->id));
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
		const struct program *program = &process->program;

		if (are_mostly_broken(program->stacks, program->broken_stacks) &&
		    (!worst || program->broken_stacks > worst->program.broken_stacks) &&
		    process->threads->exited == STILL_RUNNING)
			worst = process;
	}
	if (!worst || worst->serial == hints->last_process)
		return;
	hints->last_process = worst->serial;
	hints->next_time = clock_now() + HINT_INTERVAL;
	tell(message, STYLE_WARNING, "%.0f%% of the stacks of process %d are broken %s; %s",
	     percent(worst->program.broken_stacks, worst->program.stacks), worst->pid,
	     cut_reason(worst->program.last_cut), cut_remedy(worst->program.last_cut, true));
}
