#include "ui/views/threads.h"

#include "ui/columns.h"

/* Up to this many, processes start unfolded to their threads, and threads to their comms. */
#define FEW_TASKS 8
/* Of a thread that renames itself all the time, only so many comms without samples are listed. */
#define MAX_IDLE_COMMS 20

enum level { LEVEL_PROCESS, LEVEL_THREAD, LEVEL_COMM, LEVEL_SYMBOL };

static const uint32_t keys_of_level[] = {
	KEY_BIT(SORT_PID),
	KEY_BIT(SORT_PID) | KEY_BIT(SORT_TID),
	KEY_BIT(SORT_PID) | KEY_BIT(SORT_TID) | KEY_BIT(SORT_COMM) | KEY_BIT(SORT_COMM_SPAN),
	KEY_BIT(SORT_PID) | KEY_BIT(SORT_TID) | KEY_BIT(SORT_COMM) | KEY_BIT(SORT_COMM_SPAN) |
		KEY_BIT(SORT_DSO) | KEY_BIT(SORT_SYM),
};

/* What a line shows of a task. It is a copy, since a comm without samples may be freed. */
struct thread_item {
	char name[64];
	int32_t id;
	uint64_t start, end;
	bool from_exec;
};

struct threads_view {
	struct view view;
	VECTOR(struct thread_item) items; /* for the lines of tasks */
};

static struct threads_view *threads_of(const struct view *view)
{
	return CONTAINER_OF(view, struct threads_view, view);
}

struct listing {
	struct view *view;
	struct map weights; /* of each process, thread and comm, by serial; plus one */
	u32_vector rows;    /* in the order of the outline */
	size_t processes, threads;
};

static void listing_deinit(struct listing *listing)
{
	map_deinit(&listing->weights);
	vector_free(&listing->rows);
}

static const struct comm *comm_of(const struct listing *listing, uint32_t row)
{
	return row_group(listing->view->profile, &listing->view->profile->rows.items[row])
		->values[SORT_COMM_SPAN]
		.comm;
}

/* Addresses, since serials repeat between sessions. */
static uint64_t task_at(const struct comm *comm, enum level level)
{
	return level == LEVEL_PROCESS  ? (uintptr_t)comm->thread->process
	       : level == LEVEL_THREAD ? (uintptr_t)comm->thread
				       : (uintptr_t)comm;
}

static uint64_t serial_at(const struct comm *comm, enum level level)
{
	return level == LEVEL_PROCESS  ? comm->thread->process->serial
	       : level == LEVEL_THREAD ? comm->thread->serial
				       : comm->serial;
}

static uint64_t weight_at(const struct listing *listing, const struct comm *comm, enum level level)
{
	return saturating_sub(map_get(&listing->weights, task_at(comm, level)), 1);
}

/* Tasks by weight, a thread's comms by time, and symbols by weight again. */
static int compare_rows(const void *left, const void *right, void *context)
{
	const struct listing *listing = context;
	const struct profile *profile = listing->view->profile;
	uint32_t i = *(const uint32_t *)left, j = *(const uint32_t *)right;
	const struct comm *a = comm_of(listing, i), *b = comm_of(listing, j);

	for (enum level level = LEVEL_PROCESS; level < LEVEL_SYMBOL; level++) {
		if (task_at(a, level) == task_at(b, level))
			continue;

		uint64_t first = weight_at(listing, a, level),
			 second = weight_at(listing, b, level);

		if (level != LEVEL_COMM && first != second)
			return COMPARE(second, first);
		return COMPARE(serial_at(a, level), serial_at(b, level))
			       ?: COMPARE(task_at(a, level), task_at(b, level));
	}
	return COMPARE(profile->rows.items[j].self, profile->rows.items[i].self)
		       ?: row_compare_keys(profile, &profile->rows.items[i], profile,
					   &profile->rows.items[j]);
}

static struct error *weigh(struct listing *listing)
{
	struct view *view = listing->view;

	for (uint32_t number = 0; number < view->profile->rows.count; number++) {
		const struct row *row = &view->profile->rows.items[number];

		if (row->is_hidden || !row->samples)
			continue;
		for (enum level level = LEVEL_PROCESS; level < LEVEL_SYMBOL; level++) {
			uint64_t task = task_at(comm_of(listing, number), level),
				 known = map_get(&listing->weights, task);

			listing->processes += !known && level == LEVEL_PROCESS;
			listing->threads += !known && level == LEVEL_THREAD;
			TRY(map_set(&listing->weights, task, (known ?: 1) + row->self));
		}
		if (!*view->scope->text_filter ||
		    keys_contain(row_group(view->profile, row), row_label(view->profile, row),
				 keys_of_level[LEVEL_SYMBOL], view->scope->text_filter))
			TRY(vector_push(&listing->rows, number));
	}
	if (listing->rows.count)
		qsort_r(listing->rows.items, listing->rows.count, sizeof(uint32_t), compare_rows,
			listing);
	return NULL;
}

static const char *name_at(const struct comm *comm, enum level level)
{
	if (level == LEVEL_PROCESS)
		return comm_process_name(comm)->text;
	return (level == LEVEL_COMM ? comm : comm->thread->newest)->name->text;
}

/* Without a @row, the comm has no samples in the window. */
static struct error *add_task(struct listing *listing, const struct comm *comm, enum level level,
			      const uint32_t *row, bool *is_unfolded)
{
	struct view *view = listing->view;
	const struct thread *thread = comm->thread;
	struct thread_item item = { .id = level == LEVEL_PROCESS ? thread->process->pid
								 : thread->tid,
				    .start = comm->start,
				    .end = comm->end,
				    .from_exec = comm->from_exec };
	struct line line = {
		.identity = hash_mix(hash_mix(1, serial_at(comm, level)), (uint32_t)item.id),
		.profile = row ? view->profile : NULL,
		.row = row ? *row : 0,
		.keys = keys_of_level[level],
		.self = weight_at(listing, comm, level),
		.depth = level,
		.item = threads_of(view)->items.count,
		.can_unfold = row != NULL,
	};
	bool is_open = level == LEVEL_PROCESS
			       ? listing->processes <= FEW_TASKS
			       : level == LEVEL_THREAD && listing->threads <= FEW_TASKS;

	text_copy(item.name, sizeof(item.name), name_at(comm, level));
	TRY(vector_push(&threads_of(view)->items, item));
	TRY(view_add(view, &line,
		     is_open || *view->scope->text_filter || view->folding == UNFOLD_ALL));
	*is_unfolded = line.is_unfolded;
	return NULL;
}

/* Lists the comms without samples that lie before @comm, or after it, up to one that has some. */
static struct error *add_idle_comms(struct listing *listing, const struct comm *comm, bool before)
{
	const struct comm *first = before ? comm : comm->later;
	size_t count = 0;
	bool is_unfolded;

	for (const struct comm *at = comm;
	     count < MAX_IDLE_COMMS && (at = before ? at->earlier : at->later) &&
	     !map_get(&listing->weights, (uintptr_t)at);
	     count++)
		first = before ? at : first;
	for (; count-- && !*listing->view->scope->text_filter; first = first->later)
		TRY(add_task(listing, first, LEVEL_COMM, NULL, &is_unfolded));
	return NULL;
}

static struct error *add_level(struct listing *listing, enum level level, size_t from, size_t to)
{
	const uint32_t *rows = listing->rows.items;

	for (size_t end = from; from < to; from = end) {
		const struct comm *comm = comm_of(listing, rows[from]);
		bool is_unfolded;

		if (level == LEVEL_SYMBOL) {
			struct line line = line_of_row(listing->view->profile, rows[end++]);

			line.depth = level;
			TRY(view_add(listing->view, &line, false));
			continue;
		}
		while (end < to &&
		       task_at(comm_of(listing, rows[end]), level) == task_at(comm, level))
			end++;
		if (level == LEVEL_COMM)
			TRY(add_idle_comms(listing, comm, true));
		TRY(add_task(listing, comm, level, &rows[from], &is_unfolded));
		if (is_unfolded)
			TRY(add_level(listing, level + 1, from, end));
		if (level == LEVEL_COMM && end == to)
			TRY(add_idle_comms(listing, comm, false));
	}
	return NULL;
}

static struct error *list(struct view *view)
{
	AUTO(listing_deinit) struct listing listing = { .view = view };

	threads_of(view)->items.count = 0;
	TRY(weigh(&listing));
	return add_level(&listing, LEVEL_PROCESS, 0, listing.rows.count);
}

static void draw_heading(UNUSED struct view *view, struct pen *pen)
{
	pen_cell(pen, STYLE_HEADING, SHARE_WIDTH, ALIGN_RIGHT, "Self");
	pen_cell(pen, STYLE_HEADING, CPUS_WIDTH, ALIGN_RIGHT, "CPUs");
	pen_write(pen, STYLE_HEADING, "  Process, thread, comm, symbol");
}

static void draw_timeframe(const struct view *view, const struct thread_item *item, struct pen *pen)
{
	const struct history *history = &scope_session(view->scope)->history;
	struct label from =
		item->start > history->origin
			? scope_time_label(view->scope, item->start - history->origin, true)
			: format_label("the start");
	struct label to =
		item->end != STILL_RUNNING
			? scope_time_label(view->scope, saturating_sub(item->end, history->origin),
					   true)
			: format_label(scope_is_sampling(view->scope) ? "now" : "the end");

	/* Each file has a clock of its own. */
	if (!scope_has_several_files(view->scope))
		pen_printf(pen, STYLE_DIM, "  from %s to %s", from.text, to.text);
	pen_write(pen, STYLE_ACCENT, item->from_exec ? "  exec" : "");
}

static void draw_line(struct view *view, const struct line *line, struct pen *pen)
{
	draw_share(pen, line->self, view->profile->period);
	draw_cpus(pen, cpus_width(view->scope), &view->profile->usage, line->self);
	pen_write(pen, STYLE_PLAIN, "  ");
	view_draw_branch(line, pen);
	if (line->depth == LEVEL_SYMBOL) {
		draw_caption(line, pen);
		return;
	}

	const struct thread_item *item = &threads_of(view)->items.items[line->item];

	pen_write(pen, line->depth == LEVEL_PROCESS ? STYLE_BOLD : STYLE_PLAIN, item->name);
	if (line->depth == LEVEL_COMM)
		draw_timeframe(view, item, pen);
	else
		pen_printf(pen, STYLE_DIM, line->depth == LEVEL_PROCESS ? "  pid %d" : "  tid %d",
			   item->id);
}

static void describe(struct view *view, const struct line *line, struct buffer *text)
{
	if (line->depth == LEVEL_SYMBOL)
		row_caption(line->profile, line_row(line), text);
	else
		buffer_printf(text, "%s %d", threads_of(view)->items.items[line->item].name,
			      threads_of(view)->items.items[line->item].id);
}

static uint32_t keys(UNUSED const struct view *view)
{
	return keys_of_level[LEVEL_SYMBOL];
}

static void deinit(struct view *view)
{
	vector_free(&threads_of(view)->items);
}

const struct view_type threads_view = {
	.name = "Threads",
	.size = sizeof(struct threads_view),
	.list = list,
	.draw_heading = draw_heading,
	.draw_line = draw_line,
	.keys = keys,
	.act = view_act_as_outline,
	.describe = describe,
	.deinit = deinit,
};
