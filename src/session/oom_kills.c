#include "session/oom_kills.h"

#include "history/notes.h"
#include "record/wall_clock.h"

/* A machine that kills in a loop must not fill the screen with notes. */
#define MAX_KILLS_TOLD 10

struct error *session_add_oom_kill(struct session *session, const struct record *record,
				   struct thread *thread, uint32_t event)
{
	struct context_key context = session_context_of(session, record, thread, event);
	struct frame_key note = note_frame(NOTE_OOM_KILL);

	TRY(history_add_sample(&session->history, record->time, record->cpu, &context,
			       (struct chain){ &note, 1 }, (struct chain){}, 1));
	session->samples++;
	return session_tell_oom_kill(session, context.comm, record->time);
}

struct error *session_tell_oom_kill(struct session *session, const struct comm *victim,
				    uint64_t time)
{
	uint64_t wall = recording_wall_time(&session->recording, time);

	if (++session->oom_kills > MAX_KILLS_TOLD)
		return NULL;
	return text_vector_note(&session->notes,
				"the OOM killer ended %s (pid %d)%s; the event " MEMORY_EVENT
				" keeps what grew it",
				comm_process_name(victim)->text, victim->thread->process->pid,
				wall ? format_wall_time(wall, " at %T").text : "");
}
