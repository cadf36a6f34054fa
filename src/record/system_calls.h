/* The system calls in which threads wait, on the architecture that ptop was built for. */
#pragma once

#include "record/wait.h"

struct system_call {
	int number;
	const char *name;
	enum wait_kind kind; /* With WAIT_OTHER, the kind of its file may still tell. */
	enum call_object object;
};

/* For a call that is not in the table, it gives one with an empty name that waits on nothing. */
const struct system_call *system_call_numbered(int64_t number);
