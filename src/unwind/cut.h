/* Why a stack lacks its outer callers. Saved files hold these numbers, so they never change. */
#pragma once

enum stack_cut {
	NOT_CUT,
	CUT_UNKNOWN, /* the file does not say */
	CUT_NO_FRAME_POINTER,
	CUT_TOO_DEEP, /* for the kernel's walk */
	CUT_COPY_ENDED,
	CUT_NO_RULES,
	CUT_NOT_COPIED, /* frame pointers would not do, and this sample came without a copy */
	CUT_IN_JAVA,
	CUT_AT_LIMIT,	  /* of ptop's own */
	CUT_OUT_OF_REACH, /* of even the largest copy */
	CUT_ABSENT_PAGE,  /* the kernel's copy ended at a page that was not in memory */
	CUT_IN_RED_ZONE,
	CUT_UNVERIFIED, /* a runtime's frame did not fit the code that was found for it */
	CUT_IN_VIRTUAL_THREAD,
	CUT_KINDS,
};

/* What stands for the callers that such a stack lacks. */
#define BROKEN_STACK_NAME "[broken stack]"
