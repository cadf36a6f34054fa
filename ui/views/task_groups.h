/* Finds the siblings in a tree of tasks that are so many and so alike that one line can stand for
 * them. */
#pragma once

#include "ui/views/task_tree.h"

/* Fewer tasks than this keep their own lines. */
#define SMALLEST_GROUP 9

/*
 * Adds a node for each group, and notes it in the members, before the tree is linked. Tasks are
 * alike if their names, and the command lines of running processes, differ only in numbers. Those
 * that have exited and are left over form a group too. A task whose load is unlike the others'
 * stays out.
 */
MUST_CHECK struct error *task_groups_add(struct table *tree, const struct profile *profile);

/* The name of a process or a thread. */
const char *task_name(const struct task_node *node);
/* Appends the name of a linked group's members, with * for each number that varies; or nothing. */
void task_group_name(const struct table *tree, const struct task_node *group, struct buffer *name);
