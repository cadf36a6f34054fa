/* What stands in a stack where ptop has no code to name, and has to say why. */
#pragma once

#include "base/units.h"
#include "history/stacks.h"

/* This is the version of a FRAME_NOTE. */
enum note {
	NO_NOTE,
	NOTE_QUOTA,
	NOTE_STEAL,
	NOTE_IDLE_CPU,
	NOTE_OTHERS_RAN,
	NOTE_DEADLOCK,
	NOTE_OUTSIDE, /* The frame's offset is the pid. */
	NOTE_OTHER_NAMESPACE,
	NOTE_NOT_SAMPLED,
	NOTE_EXITED,
	NOTE_WHICH_THREAD,
	NOTE_NOT_ENDED,
	NOTE_NO_HOLDER,
	NOTE_NO_WAKER,
	NOTE_SIGNAL,
	NOTE_TOO_LONG,
	NOTE_SUMMED,
	NOTE_UNEXPLAINED_GROWTH,
	NOTE_MAPPED_FILES,
	NOTE_OOM_KILL,
	NOTE_SYSTEM_CALL, /* It is in no stack; see scan_add_call_site(). */
	NOTES
};

/* These are for a FRAME_NOTE: what stands in place of a function's name, and what that means. */
struct sentence note_name(const struct frame_key *frame);
const char *note_explanation(const struct frame_key *frame);

static inline struct frame_key note_frame(enum note note)
{
	return (struct frame_key){ .version = note,
				   .cpumode = PERF_RECORD_MISC_USER,
				   .kind = FRAME_NOTE };
}
