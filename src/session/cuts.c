#include "session/cuts.h"

/* A remedy is given only where it would help. */
static const struct {
	const char *reason, *remedy, *live_remedy;
} cuts[CUT_KINDS] = {
	[CUT_UNKNOWN] = { "for a reason that the file does not tell", "", NULL },
	[CUT_NO_FRAME_POINTER] = { "for lack of frame pointers",
				   "record with ptop's default, or with --call-graph dwarf",
				   "D on one of its rows turns DWARF stacks on" },
	[CUT_TOO_DEEP] = { "where they are too deep",
			   "raise sysctl kernel.perf_event_max_stack for more frames", NULL },
	[CUT_COPY_ENDED] = { "where the copy of the stack ends",
			     "the largest copy is that of --call-graph dwarf,64K", NULL },
	[CUT_NO_RULES] = { "in code that has neither unwind rules nor frame pointers", "", NULL },
	[CUT_NOT_COPIED] = { "as they need stack copies, which were off or too costly",
			     "watch fewer tasks, or use --call-graph dwarf",
			     "D on one of its rows keeps them on" },
	[CUT_IN_JAVA] = { "in compiled Java that ptop has not read",
			  "record with ptop's defaults, or start java with "
			  "-XX:+PreserveFramePointer",
			  NULL },
	[CUT_UNVERIFIED] = { "at a runtime's frame that could not be verified, as when its code is "
			     "freed before it is read",
			     "", NULL },
	[CUT_IN_VIRTUAL_THREAD] = { "in virtual threads, whose outer frames lie on the heap", "",
				    NULL },
	[CUT_AT_LIMIT] = { "at the greatest depth that ptop follows", "", NULL },
	[CUT_OUT_OF_REACH] = { "where no copy of the stack leads on, as at a switch to another "
			       "stack or beyond 64 KB",
			       "", NULL },
	[CUT_ABSENT_PAGE] = { "at a page of the stack that was not in memory", "", NULL },
	[CUT_IN_RED_ZONE] = { "in code that keeps its frame below the stack pointer, where only "
			      "BPF can read it",
			      "", NULL },
};

const char *cut_reason(enum stack_cut cut)
{
	assert(cut != NOT_CUT && cut < CUT_KINDS);
	return cuts[cut].reason;
}

const char *cut_remedy(enum stack_cut cut, bool is_live)
{
	assert(cut != NOT_CUT && cut < CUT_KINDS);
	return is_live && cuts[cut].live_remedy ? cuts[cut].live_remedy : cuts[cut].remedy;
}

enum stack_cut likely_cut(const struct session *session, enum stack_cut cut)
{
	if (cut != CUT_UNKNOWN || !session->recording.command_line.count)
		return cut;
	vector_for_each(word, &session->recording.command_line)
		if (strstr(*word, "dwarf"))
			return CUT_COPY_ENDED;
	return CUT_NO_FRAME_POINTER;
}

struct error *session_advise_on_stacks(struct session *session)
{
	enum stack_cut worst = CUT_UNKNOWN;
	uint64_t broken = 0;

	for (enum stack_cut cut = CUT_UNKNOWN; cut < CUT_KINDS; cut++) {
		broken += session->stacks[cut];
		if (session->stacks[cut] > session->stacks[worst])
			worst = cut;
	}
	if (!are_mostly_broken(session->stacks[NOT_CUT] + broken, broken))
		return NULL;
	worst = likely_cut(session, worst);
	return text_vector_note(
		&session->notes,
		"%.0f%% of the stacks are broken %s, so callers are missing and totals too low%s%s",
		percent(broken, session->stacks[NOT_CUT] + broken), cut_reason(worst),
		*cut_remedy(worst, false) ? "; " : "", cut_remedy(worst, false));
}
