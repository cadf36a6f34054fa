/* Why stacks are cut and what to do about it, in the user's words. */
#pragma once

#include "session/session.h"

/* Completes "the stacks are broken". */
const char *cut_reason(enum stack_cut cut);
/* With the keys of the live screen if @is_live. It may be "". */
const char *cut_remedy(enum stack_cut cut, bool is_live);
/* For a file that does not say: the cause that its command line makes likely. */
enum stack_cut likely_cut(const struct session *session, enum stack_cut cut);

/* Adds a note if many of the stacks are broken. */
MUST_CHECK struct error *session_advise_on_stacks(struct session *session);

static inline bool are_mostly_broken(uint64_t stacks, uint64_t broken)
{
	enum { ENOUGH_TO_JUDGE_BY = 300 };

	return stacks >= ENOUGH_TO_JUDGE_BY && broken > stacks / 2;
}
