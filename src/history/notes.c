#include "history/notes.h"

#include "record/wait.h"

static const struct {
	const char *name, *explanation;
} notes[NOTES] = {
	[NOTE_QUOTA] = { QUOTA_RESOURCE, "The thread's cgroup had used up its quota of CPU time, "
					 "and had to wait for the next period." },
	[NOTE_STEAL] = { STEAL_RESOURCE, "The hypervisor did not run this virtual CPU." },
	[NOTE_IDLE_CPU] = { "an idle CPU was waking up",
			    "Nothing ran instead. A CPU takes a while to leave a sleep state." },
	[NOTE_OTHERS_RAN] = { "threads ran that were not sampled",
			      "The CPU was busy outside the samples. As root and without a target, "
			      "ptop sees all threads." },
	[NOTE_DEADLOCK] = { "deadlock",
			    "Each thread of the chain waits for a lock that the next one holds." },
	[NOTE_OUTSIDE] = { "outside the target",
			   "This thread is not sampled, so what it did is not known. The chain has "
			   "the command that takes it in." },
	[NOTE_OTHER_NAMESPACE] = { "in another pid namespace",
				   "ptop cannot see this thread. Run it on the host." },
	[NOTE_NOT_SAMPLED] = { "not sampled", "The samples do not cover this part of the thread's "
					      "time. It was too brief or had not begun, or samples "
					      "were lost or are of user code only." },
	[NOTE_EXITED] = { "had exited",
			  "The thread was exiting, or had ended without giving up the lock." },
	[NOTE_WHICH_THREAD] = { "in one of its threads",
				"The kernel tells only which process has the lock. The thread will "
				"be known when the wait ends." },
	[NOTE_NOT_ENDED] = { "has not ended", "Neither the kernel nor a lock tells whom this wait "
					      "is for. That will be known when it ends." },
	[NOTE_NO_HOLDER] = { "holder not known", "The wait ended without the lock, or the lock "
						 "does not tell who had it." },
	[NOTE_NO_WAKER] = { "waker not known",
			    "Who ends a wait is seen only with BPF, which needs root, and not "
			    "where a timer of TCP's comes in between." },
	[NOTE_SIGNAL] = { "ended by a signal", "What this wait was for had not come by then." },
	[NOTE_TOO_LONG] = { "chain too long",
			    "The chain goes on, or goes round, for more than a thousand waits." },
	[NOTE_SUMMED] = { "time too long to follow",
			  "So long a time is loaded as sums, which do not tell what ran when. "
			  "Choose a shorter one." },
	[NOTE_UNEXPLAINED_GROWTH] = { "unexplained growth",
				      "The process has grown by this beyond the pages that were "
				      "sampled. They may have come back from swap, or the kernel "
				      "may have moved them or joined them into huge pages." },
	[NOTE_MAPPED_FILES] = { "mapped files and shared memory",
				"These pages belong to files or are shared between processes, so "
				"no stack is charged with them." },
	[NOTE_OOM_KILL] = { "ended by the OOM killer",
			    "The machine or the cgroup had run out of memory. The event memory "
			    "keeps what the process had then." },
	[NOTE_SYSTEM_CALL] = { "system call", "The function above waits here, in the kernel. y "
					      "shows the frames between them." },
};

struct sentence note_name(const struct frame_key *frame)
{
	if (frame->version == NOTE_OUTSIDE)
		return format_sentence("[%s: add -p %d]", notes[NOTE_OUTSIDE].name,
				       (int)frame->offset);
	return format_sentence("[%s]", notes[frame->version].name);
}

const char *note_explanation(const struct frame_key *frame)
{
	return notes[frame->version].explanation;
}
