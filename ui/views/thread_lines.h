/* Makes the lines of the Threads view from the tree of tasks, folded as the user has left them. */
#pragma once

#include "query/memory.h"
#include "ui/view.h"

/* What a line shows of a group. The item's name is the members' own, if they have one in common. */
struct group_item {
	uint32_t members; /* 0 for a single task */
	bool has_exited, commands_vary;
	uint64_t lightest, heaviest, most_growth;
	struct label example;	      /* the name of the heaviest */
	const struct string *cmdline; /* its command line, which the profile holds; or NULL */
};

/* What a line shows of a task. It is a copy, since a comm without samples may be freed. */
struct thread_item {
	char name[64];
	int32_t id;
	uint64_t start, end;
	bool from_exec, is_exiting;
	uint64_t thread; /* the key of its states; 0 if the lines below it have those */
	struct memory_use memory;
	struct group_item group;
};

struct threads_view {
	struct view view;
	VECTOR(struct thread_item) items; /* for the lines of tasks */
	struct table states;
	bool has_memory, has_families;
};

static inline struct threads_view *threads_of(const struct view *view)
{
	return CONTAINER_OF(view, struct threads_view, view);
}

/* Lists the lines of @view, which is a threads_view, and replaces its items and states. */
MUST_CHECK struct error *list_thread_lines(struct view *view);
