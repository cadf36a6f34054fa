#include "ui/views/thread_lines.h"

#include "base/shorten.h"
#include "ui/views/task_groups.h"

/* Up to this many, processes start unfolded to their threads, and threads to their comms. */
#define FEW_TASKS 8
/* Of a thread that renames itself all the time, only so many comms without samples are listed. */
#define MAX_IDLE_COMMS 20

#define PROCESS_KEYS KEY_BIT(SORT_PID)
#define THREAD_KEYS (PROCESS_KEYS | KEY_BIT(SORT_TID))
#define COMM_KEYS (THREAD_KEYS | KEY_BIT(SORT_COMM) | KEY_BIT(SORT_COMM_SPAN))

static const uint32_t keys_of_level[] = { PROCESS_KEYS, PROCESS_KEYS | KEY_BIT(SORT_CMDLINE),
					  THREAD_KEYS, COMM_KEYS, TASK_TREE_KEYS };

struct listing {
	struct view *view;
	struct table tree, memory;
	size_t counts[LEVEL_SYMBOL + 1]; /* of the nodes that is_counted() */
};

static void listing_deinit(struct listing *listing)
{
	table_deinit(&listing->tree);
	table_deinit(&listing->memory);
}

static const struct task_node *node_at(const struct listing *listing, uint32_t number)
{
	return number ? task_at(&listing->tree, number) : NULL;
}

static bool has_other_comms(const struct comm *comm)
{
	return comm->earlier || comm->later;
}

/* The only thread of a process needs no line, and neither does the only name of a thread. */
static bool is_implied(const struct listing *listing, const struct task_node *node)
{
	const struct task_node *parent = task_at(&listing->tree, node->key.parent),
			       *next = node_at(listing, node->next_sibling);

	if (node != node_at(listing, parent->first_child) ||
	    (next && next->key.level == node->key.level))
		return false;
	if (node->key.level == LEVEL_THREAD)
		return node->comm->thread->tid == node->comm->thread->process->pid;
	/* A child has its parent's name until its exec, and that is no news. */
	return node->key.level == LEVEL_COMM &&
	       (!has_other_comms(node->comm) || (node->comm->from_exec && !node->comm->later));
}

static void set_name(struct thread_item *item, const char *name)
{
	text_copy(item->name, sizeof(item->name), text_abridged(name, sizeof(item->name) - 1).text);
}

static struct thread_item item_of(const struct listing *listing, const struct comm *comm,
				  enum task_level level)
{
	const struct thread *thread = comm->thread;
	struct thread_item item = { .id = level == LEVEL_PROCESS ? thread->process->pid
								 : thread->tid,
				    .start = comm->start,
				    .end = comm->end,
				    .from_exec = comm->from_exec };

	set_name(&item, (level == LEVEL_PROCESS ? comm_process_name(comm)
			 : level == LEVEL_COMM	? comm->name
						: thread->newest->name)
				->text);
	/* At the very end of an exit the kernel has taken the id back, and tells -1. */
	item.is_exiting = item.id == NO_TASK && thread->newest->is_placeholder;
	if (item.is_exiting)
		set_name(&item, "[exiting]");
	if (level == LEVEL_PROCESS)
		item.memory = memory_of(&listing->memory, thread->process);
	return item;
}

static struct error *add_idle_comm(struct listing *listing, const struct comm *comm, uint32_t depth)
{
	struct view *view = listing->view;

	TRY(view_add(view,
		     &(struct line){ hash_mix(LEVEL_COMM, comm->serial), .depth = depth,
				     .item = threads_of(view)->items.count, .kind = LEVEL_COMM },
		     false));
	return vector_push(&threads_of(view)->items, item_of(listing, comm, LEVEL_COMM));
}

/* Lists the comms without samples that lie before @node, or after it, up to one that has some. */
static struct error *add_idle_comms(struct listing *listing, const struct task_node *node,
				    uint32_t depth, bool before)
{
	const struct comm *first = before ? node->comm : node->comm->later;
	size_t count = 0;

	for (const struct comm *at = node->comm;
	     count < MAX_IDLE_COMMS && (at = before ? at->earlier : at->later) &&
	     table_find(&listing->tree, &(struct task_key){ (uintptr_t)at, node->key.parent,
							    LEVEL_COMM }) == TABLE_ABSENT;
	     count++)
		first = before ? at : first;
	for (; count-- && !*listing->view->scope->text_filter; first = first->later)
		TRY(add_idle_comm(listing, first, depth));
	return NULL;
}

static uint64_t identity_of(const struct listing *listing, const struct task_node *node)
{
	const struct profile *profile = listing->view->profile;
	const struct process *process = node->comm->thread->process;

	if (node->members && !node->key.parent)
		return node->key.thing;
	if (node->members)
		return hash_mix(identity_of(listing, task_at(&listing->tree, node->key.parent)),
				node->key.thing);
	if (node->key.level == LEVEL_PROCESS)
		return hash_mix(hash_mix(1, process->serial), (uint32_t)process->pid);
	return hash_mix(identity_of(listing, task_at(&listing->tree, node->key.parent)),
			row_identity(profile, &profile->rows.items[node->row],
				     keys_of_level[node->key.level]));
}

/* The level of the first line below it. */
static enum task_level level_below(const struct listing *listing, const struct task_node *node)
{
	do
		node = node_at(listing, node->first_child);
	while (is_implied(listing, node));
	return node->key.level;
}

static bool has_child_processes(const struct listing *listing, const struct task_node *node)
{
	for (node = node_at(listing, node->first_child); node;
	     node = node_at(listing, node->next_sibling))
		if (node->key.level == LEVEL_PROCESS)
			return true;
	return false;
}

static bool starts_unfolded(const struct listing *listing, const struct task_node *node)
{
	const struct view *view = listing->view;
	enum task_level below = level_below(listing, node);

	if (*view->scope->text_filter || view->folding == UNFOLD_ALL || below == LEVEL_PROCESS)
		return true;
	return below != LEVEL_SYMBOL && !node->group &&
	       listing->counts[below == LEVEL_COMM ? LEVEL_THREAD : LEVEL_PROCESS] <= FEW_TASKS;
}

/* The address of the thread whose states the line of @node shows, or 0 if it has several. */
static uint64_t only_thread(const struct listing *listing, const struct task_node *node)
{
	const struct task_node *child = node_at(listing, node->first_child);

	if (node->key.level == LEVEL_THREAD)
		return node->key.thing;
	if (node->key.level != LEVEL_PROCESS || !node->self)
		return 0;
	if (!node->has_titles)
		return is_implied(listing, child) ? child->key.thing : 0;
	for (const struct task_node *title = child; title && title->key.level == LEVEL_TITLE;
	     title = node_at(listing, title->next_sibling))
		if (!is_implied(listing, node_at(listing, title->first_child)))
			return 0;
	return node_at(listing, child->first_child)->key.thing;
}

/* Files the sum of the members' states under @identity, as if the group were a thread. */
static struct error *add_up_states(const struct listing *listing, const struct task_node *group,
				   uint64_t identity)
{
	struct table *all = &threads_of(listing->view)->states;
	uint32_t number;

	TRY(table_intern(all, &identity, &number));

	struct thread_states *sum = table_at(all, number);

	for (const struct task_node *member = node_at(listing, group->first_child); member;
	     member = node_at(listing, member->next_sibling)) {
		uint32_t own = table_find(all, &(uint64_t){ only_thread(listing, member) });

		if (own == TABLE_ABSENT)
			continue;

		const struct thread_states *states = table_at(all, own);

		for (size_t cell = 0; cell < STATE_CELLS; cell++)
			for (unsigned state = 0; state < FINE_STATES; state++)
				sum->cells[cell][state] += states->cells[cell][state];
	}
	return NULL;
}

static const struct string *cmdline_of(const struct profile *profile, const struct task_node *node)
{
	return node->row == NO_ROW ? NULL
				   : row_group(profile, &profile->rows.items[node->row])
					     ->values[SORT_CMDLINE]
					     .text;
}

static struct group_item group_item_of(const struct listing *listing, const struct task_node *group)
{
	const struct profile *profile = listing->view->profile;
	struct group_item item = { .members = group->members,
				   .has_exited = group->has_exited,
				   .lightest = UINT64_MAX,
				   .example = format_label("%s", task_name(group)) };

	if (group->key.level == LEVEL_PROCESS)
		item.cmdline = cmdline_of(profile, group);
	for (const struct task_node *member = node_at(listing, group->first_child); member;
	     member = node_at(listing, member->next_sibling)) {
		struct memory_use memory =
			memory_of(&listing->memory, member->comm->thread->process);

		item.lightest = MIN(item.lightest, member->total);
		item.heaviest = MAX(item.heaviest, member->total);
		item.commands_vary |=
			member->has_titles || cmdline_of(profile, member) != item.cmdline;
		if (group->key.level == LEVEL_PROCESS && memory.before)
			item.most_growth =
				MAX(item.most_growth, saturating_sub(memory.after, memory.before));
	}
	return item;
}

/*
 * The line has no row, so that no key takes one member for all. It has no memory either, since a
 * sum would count the pages that forked workers share once for each.
 */
static struct error *add_group_line(struct listing *listing, const struct task_node *node,
				    uint32_t depth, bool *is_unfolded)
{
	AUTO_BUFFER struct buffer name = {};
	struct view *view = listing->view;
	struct threads_view *threads = threads_of(view);
	struct line line = { .identity = identity_of(listing, node),
			     .self = node->self,
			     .total = node->total,
			     .depth = depth,
			     .item = threads->items.count,
			     .kind = node->key.level,
			     .can_unfold = true };
	struct thread_item item = { .thread = line.identity,
				    .group = group_item_of(listing, node) };

	task_group_name(&listing->tree, node, &name);
	set_name(&item, buffer_text(&name));
	TRY(buffer_check(&name));
	if (threads->states.count)
		TRY(add_up_states(listing, node, line.identity));
	threads->has_families |= node->total != node->self;
	TRY(vector_push(&threads->items, item));
	TRY(view_add(view, &line,
		     *view->scope->text_filter || *view->scope->search ||
			     view->folding == UNFOLD_ALL));
	*is_unfolded = line.is_unfolded;
	return NULL;
}

static struct error *add_line(struct listing *listing, const struct task_node *node, uint32_t depth,
			      bool *is_unfolded)
{
	struct view *view = listing->view;
	enum task_level level = node->key.level;
	struct line line = { identity_of(listing, node),
			     node->row == NO_ROW ? NULL : view->profile,
			     node->row,
			     keys_of_level[level],
			     node->self,
			     node->total,
			     depth,
			     threads_of(view)->items.count,
			     level,
			     .can_unfold = level != LEVEL_SYMBOL };
	struct thread_item item = item_of(listing, node->comm, level);

	item.thread = only_thread(listing, node);
	threads_of(view)->has_memory |= item.memory.after != 0;
	threads_of(view)->has_families |= node->total != node->self;
	TRY(vector_push(&threads_of(view)->items, item));
	TRY(view_add(view, &line, line.can_unfold && starts_unfolded(listing, node)));
	*is_unfolded = line.is_unfolded;
	return NULL;
}

/* A folded process with samples of its own still shows its children, as they are no part of it. */
static struct error *add_children(struct listing *listing, const struct task_node *parent,
				  uint32_t depth, bool only_processes)
{
	for (const struct task_node *node = node_at(listing, parent->first_child); node;
	     node = node_at(listing, node->next_sibling)) {
		bool is_comm = node->key.level == LEVEL_COMM, is_unfolded;

		if (only_processes && node->key.level != LEVEL_PROCESS)
			continue;
		if (node->members) {
			TRY(add_group_line(listing, node, depth, &is_unfolded));
			if (is_unfolded)
				TRY(add_children(listing, node, depth + 1, false));
			continue;
		}
		if (is_implied(listing, node)) {
			TRY(add_children(listing, node, depth, false));
			continue;
		}
		if (is_comm)
			TRY(add_idle_comms(listing, node, depth, true));
		TRY(add_line(listing, node, depth, &is_unfolded));
		if (is_unfolded || (node->self && listing->view->folding != FOLD_ALL &&
				    has_child_processes(listing, node)))
			TRY(add_children(listing, node, depth + 1, !is_unfolded));
		if (is_comm && !node->next_sibling)
			TRY(add_idle_comms(listing, node, depth, false));
	}
	return NULL;
}

/* Ancestors that only lead to one process would push the answer down and to the right. */
static const struct task_node *common_ancestor(const struct listing *listing)
{
	const struct task_node *above = task_at(&listing->tree, 0);

	for (const struct task_node *only; (only = node_at(listing, above->first_child)) &&
					   !only->next_sibling && !only->self &&
					   !node_at(listing, only->first_child)->members &&
					   !node_at(listing, only->first_child)->next_sibling;)
		above = only;
	return above;
}

/* Folded workers leave room for their parent's threads, but not for all of a thread's names. */
static bool is_counted(const struct task_node *node)
{
	return node->self && !node->members && (!node->group || node->key.level != LEVEL_PROCESS);
}

struct error *list_thread_lines(struct view *view)
{
	AUTO(listing_deinit)
	struct listing listing = { view, NO_TASK_TREE, .memory = NO_MEMORY_USES };
	struct threads_view *threads = threads_of(view);
	const struct query *query = &view->profile->scan.query;

	threads->items.count = 0;
	threads->has_memory = threads->has_families = false;
	table_deinit(&threads->states);
	threads->states = NO_THREAD_STATES;
	if (event_has_waits(query->event.event))
		TRY(thread_states_count(&threads->states, query));
	TRY(memory_by_process(&listing.memory, query));
	TRY(task_tree_build(&listing.tree, view->profile, view->scope->text_filter));
	for (uint32_t i = 1; i < listing.tree.count; i++)
		listing.counts[node_at(&listing, i)->key.level] += is_counted(node_at(&listing, i));
	return add_children(&listing, common_ancestor(&listing), 0, false);
}
