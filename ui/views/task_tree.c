#include "ui/views/task_tree.h"

#include "ui/views/task_groups.h"

struct builder {
	struct table *tree;
	const struct profile *profile;
	struct map titles; /* by process: the only one that it has had, or SEVERAL */
};

enum { SEVERAL = 1 };

static void builder_deinit(struct builder *builder)
{
	map_deinit(&builder->titles);
}

static struct error *descend(struct table *tree, enum task_level level, uint64_t thing,
			     const struct comm *comm, uint32_t *number)
{
	uint32_t count = tree->count;

	TRY(table_intern(tree, &(struct task_key){ thing, *number, level }, number));
	if (*number == count) {
		task_at(tree, count)->comm = comm;
		task_at(tree, count)->row = NO_ROW;
	}
	return NULL;
}

static struct error *find_process(struct table *tree, const struct comm *comm, uint32_t *number)
{
	const struct process *process = comm->thread->process;

	*number = 0;
	if (process->parent)
		TRY(find_process(tree, process->parent, number));
	return descend(tree, LEVEL_PROCESS, (uintptr_t)process, comm, number);
}

/* A process is known by the last program that it ran. */
static uint64_t rank_of(const struct profile *profile, const struct row *row)
{
	const struct group *group = row_group(profile, row);
	const struct comm *comm = group->values[SORT_COMM_SPAN].comm;

	return 2 * (comm->exec ?: comm)->serial +
	       !!strcmp(group->values[SORT_CMDLINE].text->text, NO_VALUE);
}

static void add_weight(const struct builder *builder, uint32_t number, const struct row *row)
{
	const struct profile *profile = builder->profile;
	struct task_node *node = task_at(builder->tree, number);
	const struct row *known = node->row == NO_ROW ? NULL : &profile->rows.items[node->row];

	node->self += row->self;
	if (!known || (COMPARE(rank_of(profile, row), rank_of(profile, known))
			       ?: COMPARE(row->self, known->self)) > 0)
		node->row = row - profile->rows.items;
}

static struct error *add_row(struct builder *builder, const struct row *row)
{
	const struct group *group = row_group(builder->profile, row);
	const struct comm *comm = group->values[SORT_COMM_SPAN].comm;
	bool has_titles = map_get(&builder->titles, (uintptr_t)comm->thread->process) == SEVERAL;
	const uint64_t things[] = {
		[LEVEL_TITLE] = has_titles ? (uintptr_t)group->values[SORT_CMDLINE].text : 0,
		[LEVEL_THREAD] = (uintptr_t)comm->thread,
		[LEVEL_COMM] = (uintptr_t)comm,
		[LEVEL_SYMBOL] = row_identity(builder->profile, row, FRAME_KEYS)
	};
	uint32_t number;

	TRY(find_process(builder->tree, comm, &number));
	task_at(builder->tree, number)->has_titles = has_titles;
	add_weight(builder, number, row);
	for (enum task_level level = has_titles ? LEVEL_TITLE : LEVEL_THREAD; level <= LEVEL_SYMBOL;
	     level++) {
		TRY(descend(builder->tree, level, things[level], comm, &number));
		add_weight(builder, number, row);
	}
	for (; number; number = task_at(builder->tree, number)->key.parent)
		task_at(builder->tree, number)->total += row->self;
	return NULL;
}

/* A new program has a new command line, but its comms tell of that already. */
static struct error *find_titles(struct builder *builder)
{
	AUTO(map_deinit) struct map of_comms = {};

	vector_for_each(row, &builder->profile->rows) {
		const struct group *group = row_group(builder->profile, row);
		const struct comm *comm = group->values[SORT_COMM_SPAN].comm;
		uint64_t title = (uintptr_t)group->values[SORT_CMDLINE].text,
			 known = map_get(&of_comms, (uintptr_t)comm);

		if (row->is_hidden || !row->samples ||
		    !strcmp(group->values[SORT_CMDLINE].text->text, NO_VALUE))
			continue;
		if (known && known != title)
			TRY(map_set(&builder->titles, (uintptr_t)comm->thread->process, SEVERAL));
		TRY(map_set(&of_comms, (uintptr_t)comm, title));
	}
	return NULL;
}

static int compare_siblings(const void *left, const void *right, void *context)
{
	const struct builder *builder = context;
	const struct task_node *a = task_at(builder->tree, *(const uint32_t *)left),
			       *b = task_at(builder->tree, *(const uint32_t *)right);
	const struct row *rows = builder->profile->rows.items;

	/* A process's own threads come before its children. */
	if (a->key.level != b->key.level)
		return COMPARE(b->key.level, a->key.level);
	if (a->key.level != LEVEL_COMM && a->total != b->total)
		return COMPARE(b->total, a->total);
	if (a->key.level == LEVEL_SYMBOL)
		return row_compare_keys(builder->profile, &rows[a->row], builder->profile,
					&rows[b->row]);
	return COMPARE(a->comm->serial, b->comm->serial) ?: COMPARE(a, b);
}

static struct error *link_siblings(struct builder *builder)
{
	struct table *tree = builder->tree;
	AUTO_FREE uint32_t *order = calloc(tree->count, sizeof(*order));

	TRY_ALLOC(order);
	for (uint32_t i = 0; i < tree->count; i++)
		order[i] = i;
	qsort_r(order + 1, tree->count - 1, sizeof(*order), compare_siblings, builder);
	for (uint32_t i = tree->count - 1; i; i--) {
		struct task_node *node = task_at(tree, order[i]);
		struct task_node *parent = task_at(tree, node->group ?: node->key.parent);

		node->next_sibling = parent->first_child;
		parent->first_child = order[i];
	}
	return NULL;
}

struct error *task_tree_build(struct table *tree, const struct profile *profile, const char *text)
{
	AUTO(builder_deinit) struct builder builder = { tree, profile, {} };
	uint32_t root = 0;

	TRY(descend(tree, LEVEL_PROCESS, 0, NULL, &root));
	TRY(find_titles(&builder));
	vector_for_each(row, &profile->rows)
		if (!row->is_hidden && row->samples &&
		    (!*text || keys_contain(row_group(profile, row), row_label(profile, row),
					    TASK_TREE_KEYS, text)))
			TRY(add_row(&builder, row));
	TRY(task_groups_add(tree, profile));
	return link_siblings(&builder);
}
