/* The keys that act on the process, thread, comm or object of a row. */
#include "ui/app.h"

#define MAX_CHOICES 500

struct candidate {
	struct zoom subject; /* borrows its name */
	uint64_t weight, heaviest_row;
};

typedef VECTOR(struct candidate) candidates;

static int compare_candidates(const void *a, const void *b)
{
	return COMPARE(((const struct candidate *)b)->weight,
		       ((const struct candidate *)a)->weight);
}

static char *subject_name(const struct profile *profile, const struct row *row, enum sort_key key)
{
	if (key == SORT_DSO)
		return row_label(profile, row)->dso->text;

	const struct comm *comm = row_group(profile, row)->period;

	return key == SORT_PID ? process_name(comm)->text : comm->name->text;
}

/* Splits the line's samples by @key. @profile has that key, and the comm to name a task by. */
static struct error *find_candidates(const struct profile *profile, const struct line *line,
				     enum sort_key key, candidates *found)
{
	AUTO(map_deinit) struct map numbers = {};
	uint64_t wanted = row_identity(line->profile, line_row(line), line->keys);

	vector_for_each(row, &profile->rows) {
		uint64_t weight = MAX(row->total, row->self),
			 identity = row_identity(profile, row, KEY_BIT(key));
		const struct group *group = row_group(profile, row);

		if (row->site == NO_SITE || row_identity(profile, row, line->keys) != wanted)
			continue;
		if (!map_get(&numbers, identity)) {
			TRY(vector_push(
				found,
				(struct candidate){
					.subject = { key, key == SORT_PID ? group->pid : group->tid,
						     NULL } }));
			TRY(map_set(&numbers, identity, found->count));
		}

		struct candidate *candidate = &found->items[map_get(&numbers, identity) - 1];

		candidate->weight += weight;
		if (weight >= candidate->heaviest_row) {
			candidate->heaviest_row = weight;
			candidate->subject.name = subject_name(profile, row, key);
		}
	}
	vector_sort(found, compare_candidates);
	return NULL;
}

static struct error *use_chosen_subject(struct app *app, size_t index)
{
	return app->dialog.use_subject(app, &app->dialog.subjects.items[index]);
}

static struct error *offer_candidates(struct app *app, const candidates *found, uint64_t whole,
				      subject_action *use)
{
	static const char *const titles[] = { [SORT_COMM] = "Which command?",
					      [SORT_PID] = "Which process?",
					      [SORT_TID] = "Which thread?",
					      [SORT_DSO] = "Which object?" };
	struct dialog *dialog = &app->dialog;

	dialog_open(dialog, titles[found->items[0].subject.key], use_chosen_subject);
	dialog->use_subject = use;
	TRY(vector_reserve(&dialog->subjects, found->count));
	for (size_t i = 0; i < MIN(found->count, MAX_CHOICES); i++) {
		struct zoom subject = found->items[i].subject;

		TRY_ALLOC(subject.name = strdup(subject.name));
		dialog->subjects.items[dialog->subjects.count++] = subject;
		TRY(dialog_add(app, NULL, "%6.2f%%  %s%s", percent(found->items[i].weight, whole),
			       sort_key_is_number(subject.key)
				       ? format_label("%7d  ", subject.id).text
				       : "",
			       subject.name));
	}
	return NULL;
}

struct error *with_subject(struct app *app, enum sort_key key, subject_action *use)
{
	AUTO(profile_deinit) struct profile profile = {};
	AUTO_VECTOR candidates found = {};
	const struct line *line = view_selection(app->view);

	if (!line_row(line))
		return error_new("select a row that has samples first");

	struct query query = line->profile->scan.query;

	query.keys = line->keys | KEY_BIT(key) | (key == SORT_DSO ? 0 : KEY_BIT(SORT_COMM_PERIOD));
	warn_of_wait(app);
	TRY(profile_init(&profile, &query));
	if (!line_row(line)->samples && line->keys & FRAME_KEYS)
		TRY(profile_add_calls(&profile));
	TRY(find_candidates(&profile, line, key, &found));
	if (!found.count)
		return error_new("this row has no samples in the window");
	return found.count == 1 ? use(app, &found.items[0].subject)
				: offer_candidates(app, &found, profile.period, use);
}

static bool is_zoomed_by(const struct app *app, enum sort_key key)
{
	vector_for_each(zoom, &app->filter.zooms)
		if (zoom->key == key)
			return true;
	return false;
}

static struct error *zoom_in(struct app *app, const struct zoom *subject)
{
	mark_stale(app, STALE_TIMELINE);
	return filter_zoom_in(&app->filter, subject->key, subject->id, subject->name);
}

struct error *zoom_to_selection(struct app *app, int key)
{
	enum sort_key wanted = key == 'p'   ? SORT_PID
			       : key == 't' ? SORT_TID
			       : key == 'c' ? SORT_COMM
					    : SORT_DSO;

	if (!is_zoomed_by(app, wanted))
		return with_subject(app, wanted, zoom_in);
	tell(app, STYLE_PLAIN, "already zoomed to one %s; Esc backs up", sort_key_name(wanted));
	return NULL;
}

struct error *drill_down(struct app *app, int key)
{
	if (is_zoomed_by(app, SORT_TID))
		return annotate_selection(app, key);
	return with_subject(app, is_zoomed_by(app, SORT_PID) ? SORT_TID : SORT_PID, zoom_in);
}

struct error *back_up(struct app *app, UNUSED int key)
{
	if (app->annotated.count) {
		close_annotation(app);
	} else if (app->tab == VIEW_FLAME && app->flame.path.count) {
		leave_flame_zoom(app);
	} else if (*app->text_filter && app->zooms_under_filter >= app->filter.zooms.count) {
		*app->text_filter = '\0';
		mark_stale(app, STALE_TIMELINE);
	} else if (app->filter.zooms.count) {
		filter_zoom_out(&app->filter);
		mark_stale(app, STALE_TIMELINE);
	} else if (app->is_comparing) {
		stop_comparing(app);
	} else {
		*app->search = '\0';
		mark_stale(app, TAKE_OR(app->window.counts_from_mark, false) ? STALE_PROFILE
									     : STALE_LINES);
	}
	return NULL;
}
