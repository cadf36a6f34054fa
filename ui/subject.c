#include "ui/subject.h"

#define MAX_CHOICES 500

struct candidate {
	struct zoom subject;   /* borrows its name */
	const char *arguments; /* of a process; they tell the workers of one program apart */
	uint64_t weight, heaviest_row;
};

typedef VECTOR(struct candidate) candidates;

static int compare_candidates(const void *a, const void *b)
{
	return COMPARE(((const struct candidate *)b)->weight,
		       ((const struct candidate *)a)->weight);
}

/* Gives the value that @row has for @key. It borrows its name. */
static struct zoom subject_of(const struct profile *profile, const struct row *row,
			      enum sort_key key)
{
	const struct group *group = row_group(profile, row);
	const struct comm *comm = group->values[SORT_COMM_SPAN].comm;

	switch (key) {
	case SORT_DSO:
		return (struct zoom){ key, 0, row_label(profile, row)->dso->text };
	case SORT_COMM:
		return (struct zoom){ key, 0, group->values[key].text->text };
	case SORT_PID:
		return (struct zoom){ key, comm->thread->process->pid,
				      comm_process_name(comm)->text };
	default:
		return (struct zoom){ key, comm->thread->tid, comm->name->text };
	}
}

const char *command_beyond_name(const char *cmdline, const char *name)
{
	size_t length = strcspn(cmdline, " ");
	struct path program = path_format("%.*s", (int)length, cmdline);

	if (!strcmp(cmdline, NO_VALUE))
		return "";
	/* The kernel keeps only the start of a long name, and the program's name completes it. */
	if (!starts_with(base_name(program.text), name) ||
	    (strlen(name) == TASK_COMM_SIZE - 1 && strlen(base_name(program.text)) > strlen(name)))
		return cmdline;
	return cmdline + length + (cmdline[length] == ' ');
}

/* Splits the line's samples by @key. @profile has the keys that subject_of() needs. */
static struct error *find_candidates(const struct profile *profile, const struct line *line,
				     enum sort_key key, candidates *found)
{
	AUTO(map_deinit) struct map numbers = {};
	uint64_t wanted = row_identity(line->profile, line_row(line), line->keys);

	vector_for_each(row, &profile->rows) {
		if (row->site == NO_SITE || row_identity(profile, row, line->keys) != wanted)
			continue;

		const struct group *group = row_group(profile, row);
		struct zoom subject = subject_of(profile, row, key);
		uint64_t weight = MAX(row->total, row->self);
		uint64_t identity = sort_key_is_number(key)
					    ? (uint64_t)subject.id
					    : row_identity(profile, row, KEY_BIT(key));

		if (!map_get(&numbers, identity)) {
			TRY(vector_push(found, (struct candidate){}));
			TRY(map_set(&numbers, identity, found->count));
		}

		struct candidate *candidate = &found->items[map_get(&numbers, identity) - 1];

		candidate->weight += weight;
		if (weight >= candidate->heaviest_row) {
			candidate->heaviest_row = weight;
			candidate->subject = subject;
			candidate->arguments =
				key == SORT_PID ? command_beyond_name(
							  group->values[SORT_CMDLINE].text->text,
							  candidate->subject.name)
						: "";
		}
	}
	vector_sort(found, compare_candidates);
	return NULL;
}

void subject_menu_deinit(struct subject_menu *menu)
{
	vector_for_each(subject, &menu->subjects)
		free(subject->name);
	vector_free(&menu->subjects);
}

static struct error *use_chosen_subject(void *context, size_t index)
{
	struct subject_menu *menu = context;

	return menu->use(menu->context, &menu->subjects.items[index]);
}

static struct error *offer_candidates(struct subject_menu *menu, const candidates *found,
				      uint64_t whole, subject_action *use)
{
	static const char *const titles[] = { [SORT_COMM] = "Which command?",
					      [SORT_PID] = "Which process?",
					      [SORT_TID] = "Which thread?",
					      [SORT_DSO] = "Which object?" };

	subject_menu_deinit(menu);
	menu->use = use;
	dialog_open_menu(menu->dialog, titles[found->items[0].subject.key], use_chosen_subject,
			 menu);
	TRY(vector_reserve(&menu->subjects, found->count));
	for (size_t i = 0; i < MIN(found->count, MAX_CHOICES); i++) {
		struct zoom subject = found->items[i].subject;

		TRY_ALLOC(subject.name = strdup(subject.name));
		menu->subjects.items[menu->subjects.count++] = subject;
		TRY(dialog_add(menu->dialog, NULL, "%6.2f%%  %s%s%s%s",
			       percent(found->items[i].weight, whole),
			       sort_key_is_number(subject.key)
				       ? format_label("%7d  ", subject.id).text
				       : "",
			       subject.name, *found->items[i].arguments ? "  " : "",
			       found->items[i].arguments));
	}
	return NULL;
}

struct error *with_subject(struct subject_menu *menu, const struct line *line, enum sort_key key,
			   subject_action *use)
{
	AUTO(profile_deinit) struct profile profile = {};
	AUTO_VECTOR candidates found = {};

	if (!line_row(line))
		return error_new("select a row that has samples first");

	struct query query = line->profile->scan.query;

	/* Ids come from the comm, since the tid key would take the row of a pool apart. */
	query.keys = line->keys | KEY_BIT(sort_key_is_number(key) ? SORT_COMM_SPAN : key);
	if (key == SORT_PID)
		query.keys |= KEY_BIT(SORT_CMDLINE);
	TRY(profile_init(&profile, &query));
	if (!line_row(line)->samples && line->keys & FRAME_KEYS)
		TRY(profile_add_calls(&profile));
	TRY(find_candidates(&profile, line, key, &found));
	if (!found.count)
		return error_new("this row has no samples in the window");
	return found.count == 1 ? use(menu->context, &found.items[0].subject)
				: offer_candidates(menu, &found, profile.period, use);
}
