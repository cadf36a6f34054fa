#include "ui/owners.h"

#include "record/container.h"

#define OWNERS_LISTED 4

struct owner_key {
	const struct process *process;
	const struct string *user, *cmdline;
};

struct owner {
	struct owner_key key;
	const struct context_key *context;
	uint64_t period;
	struct time_range times; /* of its first and last samples */
};

struct search {
	struct profile profile; /* with the keys of the line alone */
	struct table owners;
	uint64_t identity;
	uint32_t keys;
};

static void search_deinit(struct search *search)
{
	profile_deinit(&search->profile);
	table_deinit(&search->owners);
}

static struct error *add_sample(void *context, const struct scanned *scanned)
{
	struct search *search = context;
	struct row row = { .group = scanned->group, .label = scanned->label };
	struct owner_key key = { scanned->context->comm->thread->process, scanned->context->user,
				 scanned->context->cmdline };
	uint32_t number;

	if (scanned->is_hidden ||
	    row_identity(&search->profile, &row, search->keys) != search->identity)
		return NULL;
	TRY(table_intern(&search->owners, &key, &number));

	struct owner *owner = table_at(&search->owners, number);

	owner->times.from = owner->context ? MIN(owner->times.from, scanned->time) : scanned->time;
	owner->times.to =
		MAX(owner->times.to, scanned->time + time_range_length(scanned->entry->times));
	owner->context = scanned->context;
	owner->period += scanned->period;
	return NULL;
}

static int heaviest_first(const void *a, const void *b)
{
	return COMPARE(((const struct owner *)b)->period, ((const struct owner *)a)->period);
}

static struct error *describe_owner(struct dialog *dialog, const struct scope *scope,
				    const struct owner *owner, uint64_t whole)
{
	const struct process *process = owner->key.process;
	const char *user = string_text(owner->key.user), *cmdline = string_text(owner->key.cmdline);
	AUTO_BUFFER struct buffer text = {};
	AUTO_BUFFER struct buffer container = {};

	container_of_cgroup(&container, string_text(owner->context->cgroup));
	buffer_printf(&text, "%s (%d)", comm_process_name(owner->context->comm)->text,
		      process->pid);
	if (*user)
		buffer_printf(&text, " of %s", user);
	if (container.size)
		buffer_printf(&text, " in %s", buffer_text(&container));
	if (process->parent)
		buffer_printf(&text, ", child of %s (%d)", comm_process_name(process->parent)->text,
			      process->parent->thread->process->pid);
	TRY(dialog_add(dialog, "Process", "%s: %.2f%%, from %s to %s", buffer_text(&text),
		       percent(owner->period, whole),
		       scope_time_label(scope, owner->times.from, true).text,
		       scope_time_label(scope, owner->times.to, true).text));
	return *cmdline ? dialog_add(dialog, "", "%s", cmdline) : NULL;
}

struct error *describe_owners(struct dialog *dialog, const struct scope *scope,
			      const struct line *line)
{
	AUTO(search_deinit)
	struct search search = { .owners = TABLE_OF(struct owner, struct owner_key),
				 .identity =
					 row_identity(line->profile, line_row(line), line->keys),
				 .keys = line->keys };
	struct query query = line->profile->scan.query;

	query.keys = line->keys;
	TRY(profile_begin(&search.profile, &query));
	TRY(scan_samples(&search.profile.scan, add_sample, &search));
	if (search.owners.count)
		qsort(search.owners.items, search.owners.count, sizeof(struct owner),
		      heaviest_first);
	for (uint32_t i = 0; i < MIN(search.owners.count, OWNERS_LISTED); i++)
		TRY(describe_owner(dialog, scope, table_at(&search.owners, i),
				   line->profile->period));
	if (search.owners.count <= OWNERS_LISTED)
		return NULL;
	return dialog_add(dialog, "", "and %u more, which Threads lists",
			  search.owners.count - OWNERS_LISTED);
}
