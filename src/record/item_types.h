/* The types of a sample's items; see record/items.h. This file must compile for BPF too. */
#pragma once

enum item_type {
	/* Files hold these numbers, so they never change. */
	ITEM_END,
	ITEM_SCRIPT_FUNCTION,
	ITEM_SHOWN_CHAIN,
	ITEM_WAIT,
	ITEM_USER_CMDLINE,
	ITEM_RSS,
	ITEM_ALLOCATION,
	ITEM_RELEASES,
	ITEM_CALL,

	/* These are never saved. */
	ITEM_RUNTIME_FRAMES = 64, /* An interpreter's frames, innermost first, in its own form. */
	ITEM_RUNTIME_CUT,      /* It is empty, and says that the outer ones of those are missing. */
	ITEM_CMDLINE,	       /* The process's arguments, as /proc/PID/cmdline has them. */
	ITEM_WAIT_REPORT,      /* What BPF has measured of a wait that has just ended. */
	ITEM_OVERFLOW,	       /* The event and the period of a sample that BPF has passed on. */
	ITEM_THREAD_NAME,      /* What an interpreter calls the thread, in its own form. */
	ITEM_WAITS_FOR_GIL,    /* It is empty, and says that the futex of a wait is Python's GIL. */
	ITEM_WORD_BELOW_STACK, /* The word below the stack pointer, if it points up the stack. */
	ITEM_WAIT_PATH, /* The names in the path of a wait's file, innermost first, each with a NUL.
			 */
	ITEM_LAST_FRAME, /* Where a blocked thread has left its runtime's code, in that one's form.
			  */
	ITEM_ALLOCATION_REPORT, /* What BPF tells of a page or a block that it has chosen. */
	ITEM_OOM_KILL, /* It is empty, and says that the OOM killer has ended the process. */
};
