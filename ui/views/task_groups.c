#include "ui/views/task_groups.h"

#include <math.h>

#include "base/hash.h"
#include "base/lookalike.h"
#include "ui/view.h"

/* Two loads are unlike if one is so many times the other, and chance does not explain that. */
#define UNLIKE_FACTOR 2
#define UNLIKE_DEVIATIONS 3

struct member {
	uint64_t likeness; /* This is equal for the tasks that may share a group. */
	uint64_t total;
	uint32_t node;
};

struct grouping {
	struct table *tree;
	const struct profile *profile;
	VECTOR(struct member) members;
};

static void grouping_deinit(struct grouping *grouping)
{
	vector_free(&grouping->members);
}

const char *task_name(const struct task_node *node)
{
	return node->key.level == LEVEL_PROCESS ? comm_process_name(node->comm)->text
						: node->comm->thread->newest->name->text;
}

/* A task that outlived the window is not counted, so that a frozen screen stays as it is. */
static bool has_exited(const struct task_node *node, const struct query *query)
{
	const struct thread *thread = node->comm->thread;
	uint64_t exited = thread->exited;

	if (node->key.level == LEVEL_PROCESS)
		for (thread = thread->process->threads; thread && exited != STILL_RUNNING;
		     thread = thread->next)
			exited = MAX(exited, thread->exited);
	/* Each file has a clock of its own. */
	return exited != STILL_RUNNING &&
	       (query->session_count > 1 ||
		history_offset_of(&query->sessions[0]->history, exited) <= query->range.to);
}

static bool may_join_a_group(const struct task_node *node)
{
	const struct thread *thread = node->comm->thread;

	/* The main thread usually has a job of its own, even if it has the name of the others. */
	return node->key.level == LEVEL_PROCESS ||
	       (node->key.level == LEVEL_THREAD && thread->tid != thread->process->pid);
}

static uint64_t hash_of_place(const struct task_node *node)
{
	return hash_mix(node->key.level, node->has_exited);
}

static uint64_t likeness_of(const struct profile *profile, const struct task_node *node)
{
	uint64_t likeness = hash_mix(hash_of_place(node), hash_without_numbers(task_name(node)));

	/*
	 * Two scripts that one interpreter runs have the same name and nothing else in common. But
	 * of the titles that a server's worker goes through, any may be the heaviest by chance.
	 */
	if (node->key.level != LEVEL_PROCESS || node->has_exited || node->has_titles ||
	    node->row == NO_ROW)
		return likeness;

	const struct group *group = row_group(profile, &profile->rows.items[node->row]);

	return hash_mix(likeness, hash_without_numbers(group->values[SORT_CMDLINE].text->text));
}

/* A difference that is too small a part of the whole to matter is none. */
static bool is_much_heavier(const struct profile *profile, uint64_t heavier, uint64_t lighter)
{
	double sample = (double)profile->period / (double)MAX(profile->samples, 1);
	double deviation = sqrt((double)(heavier + lighter) * sample);

	return heavier / UNLIKE_FACTOR > lighter &&
	       (double)(heavier - lighter) > UNLIKE_DEVIATIONS * deviation &&
	       percent(heavier, profile->period) >= MINOR_PERCENT;
}

static struct error *add_group(struct table *tree, const struct member *members, size_t count,
			       uint64_t identity)
{
	struct task_node heaviest = *task_at(tree, members->node);
	uint32_t number;

	TRY(table_intern(tree,
			 &(struct task_key){ identity, heaviest.key.parent, heaviest.key.level },
			 &number));

	struct task_node *group = task_at(tree, number);

	*group = (struct task_node){ .key = group->key,
				     .comm = heaviest.comm,
				     .row = heaviest.row,
				     .members = count,
				     .has_exited = heaviest.has_exited };
	for (size_t i = 0; i < count; i++) {
		struct task_node *member = task_at(tree, members[i].node);

		member->group = number;
		group->self += member->self;
		group->total += member->total;
	}
	return NULL;
}

/*
 * Groups those of @members, which are heaviest first, that are near the median. Those above and
 * below may be enough for groups of their own. A task that has exited may just have had little
 * time.
 */
static struct error *group_by_load(struct grouping *grouping, const struct member *members,
				   size_t count, uint64_t identity)
{
	if (count < SMALLEST_GROUP)
		return NULL;

	uint64_t median = members[count / 2].total;
	size_t from = 0, to = count;

	while (is_much_heavier(grouping->profile, members[from].total, median))
		from++;
	while (!task_at(grouping->tree, members->node)->has_exited &&
	       is_much_heavier(grouping->profile, median, members[to - 1].total))
		to--;
	for (size_t i = 0; i < from; i++)
		task_at(grouping->tree, members[i].node)->stands_out = true;
	if (to - from >= SMALLEST_GROUP)
		TRY(add_group(grouping->tree, members + from, to - from, identity));
	TRY(group_by_load(grouping, members, from, hash_mix(identity, 1)));
	return group_by_load(grouping, members + to, count - to, hash_mix(identity, 2));
}

static uint32_t parent_of(const struct table *tree, const struct member *member)
{
	return task_at(tree, member->node)->key.parent;
}

static int compare_kinds(const struct table *tree, const struct member *a, const struct member *b)
{
	return COMPARE(parent_of(tree, a), parent_of(tree, b)) ?: COMPARE(a->likeness, b->likeness);
}

static int compare_members(const void *left, const void *right, void *tree)
{
	const struct member *a = left, *b = right;

	return compare_kinds(tree, a, b) ?: COMPARE(b->total, a->total) ?: COMPARE(a->node, b->node);
}

static struct error *group_members(struct grouping *grouping)
{
	struct member *members = grouping->members.items;
	size_t count = TAKE_OR(grouping->members.count, 0);

	if (count)
		qsort_r(members, count, sizeof(*members), compare_members, grouping->tree);
	for (size_t from = 0, to = 0; from < count; from = to) {
		while (to < count && !compare_kinds(grouping->tree, &members[from], &members[to]))
			to++;
		TRY(group_by_load(grouping, members + from, to - from, members[from].likeness));
	}
	return NULL;
}

struct error *task_groups_add(struct table *tree, const struct profile *profile)
{
	AUTO(grouping_deinit) struct grouping grouping = { .tree = tree, .profile = profile };
	uint32_t tasks = tree->count;

	for (uint32_t i = 1; i < tasks; i++) {
		struct task_node *node = task_at(tree, i);

		if (!may_join_a_group(node))
			continue;
		node->has_exited = has_exited(node, &profile->scan.query);
		TRY(vector_push(&grouping.members,
				(struct member){ likeness_of(profile, node), node->total, i }));
	}
	TRY(group_members(&grouping));
	for (uint32_t i = 1; i < tasks; i++) {
		const struct task_node *node = task_at(tree, i);

		if (node->has_exited && !node->group && !node->stands_out)
			TRY(vector_push(&grouping.members,
					(struct member){ hash_of_place(node), node->total, i }));
	}
	return group_members(&grouping);
}

void task_group_name(const struct table *tree, const struct task_node *group, struct buffer *name)
{
	AUTO_BUFFER struct buffer pattern = {};

	buffer_puts(&pattern, task_name(group));
	for (uint32_t i = group->first_child; i && pattern.size; i = task_at(tree, i)->next_sibling)
		pattern_widen(&pattern, task_name(task_at(tree, i)));
	name->failed |= pattern.failed;
	buffer_puts(name, buffer_text(&pattern));
}
