#include "ui/owners.h"

#include "record/container.h"

#define OWNERS_LISTED 4
/* A command line of this width fits beside its label in a dialog of 80 columns. */
#define BRIEF_COMMAND_WIDTH 60

struct owner_key {
	const struct process *process;
	const struct string *user, *cmdline;
};

struct owner {
	struct owner_key key;
	const struct comm *comm;
	const struct string *cgroup;
	uint64_t period;
	struct time_range times; /* of its first and last samples; all zeroes for a mere caller */
};

void owners_deinit(struct owners *owners)
{
	profile_deinit(&owners->profile);
	table_deinit(&owners->table);
}

static bool is_of_line(const struct owners *owners, const struct row *row)
{
	return row_identity(&owners->profile, row, owners->line->keys) == owners->identity;
}

static struct error *add_sample(void *context, const struct scanned *scanned)
{
	struct owners *owners = context;
	struct owner_key key = { scanned->context->comm->thread->process, scanned->context->user,
				 scanned->context->cmdline };
	uint32_t number;

	if (scanned->is_hidden ||
	    !is_of_line(owners, &(struct row){ .group = scanned->group, .label = scanned->label }))
		return NULL;
	TRY(table_intern(&owners->table, &key, &number));

	struct owner *owner = table_at(&owners->table, number);

	owner->times.from = owner->comm ? MIN(owner->times.from, scanned->time) : scanned->time;
	owner->times.to =
		MAX(owner->times.to, scanned->time + time_range_length(scanned->entry->times));
	owner->comm = scanned->context->comm;
	owner->cgroup = scanned->context->cgroup;
	owner->period += scanned->period;
	return NULL;
}

static const struct string *known_value(const struct group *group, enum sort_key key)
{
	return strcmp(group->values[key].text->text, NO_VALUE) ? group->values[key].text : NULL;
}

/* A function without samples of its own belongs to the processes whose stacks it is in. */
static struct error *add_callers(struct owners *owners, struct query query)
{
	query.keys |= KEY_BIT(SORT_COMM_SPAN) | KEY_BIT(SORT_USER) | KEY_BIT(SORT_CMDLINE) |
		      KEY_BIT(SORT_CGROUP);
	TRY(profile_init(&owners->profile, &query));
	TRY(profile_add_calls(&owners->profile));
	vector_for_each(row, &owners->profile.rows) {
		if (row->site == NO_SITE || !row->total || !is_of_line(owners, row))
			continue;

		const struct group *group = row_group(&owners->profile, row);
		const struct comm *comm = group->values[SORT_COMM_SPAN].comm;
		struct owner_key key = { comm->thread->process, known_value(group, SORT_USER),
					 known_value(group, SORT_CMDLINE) };
		uint32_t number;

		TRY(table_intern(&owners->table, &key, &number));

		struct owner *owner = table_at(&owners->table, number);

		owner->comm = comm;
		owner->cgroup = known_value(group, SORT_CGROUP);
		owner->period += row->total;
	}
	return NULL;
}

static int heaviest_first(const void *a, const void *b)
{
	return COMPARE(((const struct owner *)b)->period, ((const struct owner *)a)->period);
}

struct error *owners_find(struct owners *owners, const struct scope *scope, const struct line *line)
{
	struct query query = line->profile->scan.query;

	*owners = (struct owners){ .scope = scope,
				   .line = line,
				   .identity =
					   row_identity(line->profile, line_row(line), line->keys),
				   .table = TABLE_OF(struct owner, struct owner_key) };
	query.keys = line->keys;
	if (!line_row(line)->samples && line->keys & FRAME_KEYS) {
		TRY(add_callers(owners, query));
	} else {
		TRY(profile_begin(&owners->profile, &query));
		TRY(scan_samples(&owners->profile.scan, add_sample, owners));
	}
	if (owners->table.count)
		qsort(owners->table.items, owners->table.count, sizeof(struct owner),
		      heaviest_first);
	return NULL;
}

static struct error *describe_process(struct dialog *dialog, const struct owners *owners,
				      const struct owner *owner)
{
	const struct process *process = owner->key.process;
	const char *user = string_text(owner->key.user);
	AUTO_BUFFER struct buffer text = {};
	AUTO_BUFFER struct buffer container = {};

	container_of_cgroup(&container, string_text(owner->cgroup));
	buffer_printf(&text, "%s (%d)", comm_process_name(owner->comm)->text, process->pid);
	if (*user)
		buffer_printf(&text, " of %s", user);
	if (container.size)
		buffer_printf(&text, " in %s", buffer_text(&container));
	if (process->parent)
		buffer_printf(&text, ", child of %s (%d)", comm_process_name(process->parent)->text,
			      process->parent->thread->process->pid);
	buffer_printf(&text, ": %.2f%%", percent(owner->period, owners->line->profile->period));
	if (owner->times.to)
		buffer_printf(&text, ", from %s to %s",
			      scope_time_label(owners->scope, owner->times.from, true).text,
			      scope_time_label(owners->scope, owner->times.to, true).text);
	else
		buffer_puts(&text, " in what it calls");
	return dialog_add(dialog, "Process", "%s", buffer_text(&text));
}

struct error *describe_main_owner(struct dialog *dialog, const struct owners *owners)
{
	if (!owners->table.count)
		return NULL;

	const struct owner *owner = table_at(&owners->table, 0);
	struct pen pen = canvas_pen(dialog->canvas, 0);

	TRY(describe_process(dialog, owners, owner));
	if (owner->key.cmdline)
		TRY(dialog_add(dialog, "", "%s",
			       pen_fit(&pen, BRIEF_COMMAND_WIDTH, ALIGN_COMMAND,
				       owner->key.cmdline->text, NULL)));
	return owners->table.count > 1
		       ? dialog_add(dialog, "", "and %u more, below", owners->table.count - 1)
		       : NULL;
}

struct error *describe_other_owners(struct dialog *dialog, const struct owners *owners)
{
	struct pen pen = canvas_pen(dialog->canvas, 0);

	for (uint32_t i = 0; i < MIN(owners->table.count, OWNERS_LISTED); i++) {
		const struct owner *owner = table_at(&owners->table, i);
		const char *cmdline = string_text(owner->key.cmdline);

		if (i)
			TRY(describe_process(dialog, owners, owner));
		if (i && *cmdline)
			TRY(dialog_add(dialog, "", "%s", cmdline));
		else if (pen_measure(&pen, cmdline) > BRIEF_COMMAND_WIDTH &&
			 !(owners->line->keys & KEY_BIT(SORT_CMDLINE)))
			TRY(dialog_add(dialog, "Command line", "%s", cmdline));
	}
	if (owners->table.count <= OWNERS_LISTED)
		return NULL;
	return dialog_add(dialog, "", "and %u more, which Threads lists",
			  owners->table.count - OWNERS_LISTED);
}
