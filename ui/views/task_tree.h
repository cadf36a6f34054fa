/* The rows of a profile as a tree of tasks: processes under their parents, down to the symbols. */
#pragma once

#include "query/profile.h"

/* A process is divided by its titles if it has had several, and else by its threads. */
enum task_level { LEVEL_PROCESS, LEVEL_TITLE, LEVEL_THREAD, LEVEL_COMM, LEVEL_SYMBOL };

#define NO_ROW UINT32_MAX

struct task_key {
	uint64_t thing; /* an address; for a symbol, the identity of its row; for a group, a hash */
	uint32_t parent, level;
};

/* Number 0 is the root, so as a link it means "none". */
struct task_node {
	struct task_key key;
	const struct comm *comm;
	uint32_t row; /* one that stands for it, or NO_ROW for a parent without samples */
	uint32_t first_child, next_sibling; /* heaviest first, but comms by time */
	uint64_t self, total;		    /* only a process's differ, by its descendants */
	bool has_titles;		    /* It is a process that is divided by them. */

	/*
	 * A group has the level, the comm and the row of its heaviest member, and their sums. Its
	 * members are linked as its children, but keep their own parent in their keys.
	 */
	uint32_t members; /* 0 unless it is a group */
	uint32_t group;	  /* the one that it is a member of */
	bool has_exited;
	bool stands_out; /* It is much heavier than the tasks that it looks like. */
};

#define NO_TASK_TREE TABLE_OF(struct task_node, struct task_key)
/* What the profile must have been counted by. */
#define TASK_TREE_KEYS                                                                             \
	(KEY_BIT(SORT_PID) | KEY_BIT(SORT_TID) | KEY_BIT(SORT_COMM) | KEY_BIT(SORT_COMM_SPAN) |    \
	 KEY_BIT(SORT_CMDLINE) | KEY_BIT(SORT_USER) | KEY_BIT(SORT_CONTAINER) |                    \
	 KEY_BIT(SORT_DSO) | KEY_BIT(SORT_SYM))

/* Start with NO_TASK_TREE. Unless @text is "", only the rows that contain it are taken. */
MUST_CHECK struct error *task_tree_build(struct table *tree, const struct profile *profile,
					 const char *text);

static inline struct task_node *task_at(const struct table *tree, uint32_t number)
{
	return table_at(tree, number);
}
