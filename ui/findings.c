#include "ui/findings.h"

#include <sys/ioctl.h>

#include "query/cmdlines.h"
#include "source/live.h"
#include "ui/app.h"

/* A search that takes longer than this says so, and from then on a key ends it. */
#define QUICK_SEARCH (200 * MILLISECOND)
/* Making the findings again is preceded by a rest of so many times what they took. */
#define REST_FACTOR 5
#define LEAST_REST (100 * MILLISECOND)
/* A window that follows the present ends up to a refresh before it. */
#define WINDOW_LAG (2 * SECOND)

static struct scope *scope_of(const struct findings_menu *menu)
{
	return menu->detours->scope;
}

static bool is_open(const struct findings_menu *menu)
{
	return menu->dialog->context == menu;
}

void findings_menu_deinit(struct findings_menu *menu)
{
	findings_deinit(&menu->findings);
}

static struct query query_of(const struct findings_menu *menu)
{
	const struct scope *scope = scope_of(menu);

	return (struct query){ .sessions = scope->workspace->sessions.items,
			       .session_count = scope->workspace->sessions.count,
			       .range = menu->range,
			       .filter = &scope->filter };
}

static struct label number_of(size_t entry)
{
	return format_label("%zu ", entry + 1);
}

static struct error *list_finding(struct findings_menu *menu, const struct finding *finding)
{
	struct query query = query_of(menu);
	struct label number = number_of(finding - menu->findings.list.items);

	TRY(dialog_add_entry(menu->dialog, STYLE_BOLD, number.text, "%s: %s",
			     describe_range(&query, finding->range).text,
			     finding->sentences.items[0]));
	for (size_t i = 1; i < finding->sentences.count; i++)
		TRY(dialog_add_detail(menu->dialog, STYLE_PLAIN, "  ", "%s",
				      finding->sentences.items[i]));
	return NULL;
}

/* What the user is looking for may have left the window. An archive is too long for this. */
static struct error *offer_whole_history(struct findings_menu *menu)
{
	const struct scope *scope = scope_of(menu);
	uint64_t length = time_range_length(scope_history(scope));

	if (scope_seeks(scope) || time_range_is_all(menu->range) ||
	    length <= time_range_length(menu->findings.range) + WINDOW_LAG)
		return NULL;
	TRY(dialog_add_gap(menu->dialog));
	return dialog_add_entry(
		menu->dialog, STYLE_PLAIN, number_of(menu->findings.list.count).text,
		"Look beyond the window, at all %s of the history.", format_duration(length).text);
}

static struct error *list_findings(struct findings_menu *menu)
{
	const struct findings *findings = &menu->findings;
	struct dialog *dialog = menu->dialog;
	struct query query = query_of(menu);
	bool is_zoomed = filter_chooses_tasks(filter_before_blame(query.filter));

	dialog_clear(dialog);
	dialog->hint = findings->list.count ? "Enter shows the evidence, Esc closes" : NULL;
	TRY(dialog_add_note(dialog, STYLE_DIM, "", "From %s%s%s",
			    describe_range(&query, findings->range).text,
			    is_zoomed ? ", for the tasks in view" : "",
			    findings->lacks_names ? "; some names are still loading" : ""));
	TRY(dialog_add_gap(dialog));
	if (!findings->list.count)
		TRY(dialog_add_note(dialog, STYLE_BOLD, "", "Nothing stands out."));
	vector_for_each(finding, &findings->list) {
		if (finding != findings->list.items)
			TRY(dialog_add_gap(dialog));
		TRY(list_finding(menu, finding));
	}
	TRY(offer_whole_history(menu));
	if (findings->unmeasured.count)
		TRY(dialog_add_gap(dialog));
	vector_for_each(sentence, &findings->unmeasured)
		TRY(dialog_add_note(dialog, STYLE_WARNING,
				    sentence == findings->unmeasured.items ? "Not measured: "
									   : "              ",
				    "%s.", *sentence));
	return NULL;
}

/* The search has the loop's thread to itself, so it does for the loop what cannot wait. */
struct search {
	struct findings_menu *menu;
	uint64_t began;
	bool is_announced;
	int typed_ahead; /* So many bytes of input came before that, and are meant for the findings.
			  */
};

static int unread_input(void)
{
	int bytes;

	return ioctl(STDIN_FILENO, FIONREAD, &bytes) ? 0 : bytes;
}

static struct error *announce(struct search *search)
{
	struct dialog *dialog = search->menu->dialog;

	search->is_announced = true;
	/* The findings of an earlier search stay while they are made again. */
	if (dialog->paragraphs.count)
		return NULL;
	search->typed_ahead = unread_input();
	dialog->hint = "Any key gives up";
	TRY(dialog_add_note(dialog, STYLE_PLAIN, "", "Looking..."));
	draw_screen(search->menu->app);
	return NULL;
}

static struct error *keep_up(void *context)
{
	struct search *search = context;
	const struct scope *scope = scope_of(search->menu);

	if (scope_is_sampling(scope))
		TRY(live_copy_rings(scope_session(scope)));
	if (clock_now() < search->began + QUICK_SEARCH)
		return NULL;
	if (!search->is_announced)
		TRY(announce(search));
	if (unread_input() > search->typed_ahead)
		return error_code(ECANCELED, "a key was pressed");
	return NULL;
}

/* The key that has ended a search is still to be read, and goes to whatever the dialog has then. */
static struct error *give_up(struct findings_menu *menu)
{
	if (time_range_length(menu->findings.range))
		return NULL;
	menu->dialog->hint = NULL;
	dialog_clear(menu->dialog);
	return dialog_add_note(menu->dialog, STYLE_PLAIN, "", "A key has ended the search.");
}

/* After a failure, the dialog is closed. */
static struct error *make_findings(struct findings_menu *menu)
{
	AUTO(findings_deinit) struct findings findings = {};
	struct search search = { .menu = menu, .began = clock_now() };
	struct query query = query_of(menu);
	uint64_t epoch = workspace_epoch(scope_of(menu)->workspace);
	struct error *error =
		findings_init(&findings, &query, &(struct progress_callback){ keep_up, &search });

	menu->retry_time =
		clock_now() + MAX(REST_FACTOR * (clock_now() - search.began), LEAST_REST);
	if (error && error->code == ECANCELED) {
		error_free(error);
		error = give_up(menu);
	} else if (!error) {
		findings_deinit(&menu->findings);
		menu->findings = TAKE_OR(findings, (struct findings){});
		menu->names_epoch = epoch;
		error = list_findings(menu);
	}
	if (error)
		dialog_close(menu->dialog);
	return error;
}

static menu_action choose;

static struct error *open_on(struct findings_menu *menu, struct time_range range)
{
	findings_deinit(&menu->findings);
	menu->range = range;
	dialog_open_menu(menu->dialog, "What stands out", choose, menu);
	menu->dialog->opened_by = ACTION_FINDINGS;
	return make_findings(menu);
}

static struct error *choose(void *context, size_t index)
{
	struct findings_menu *menu = context;

	if (index == menu->findings.list.count)
		return open_on(menu, ALL_TIME);

	const struct finding *finding = &menu->findings.list.items[index];

	TRY(go_to_evidence(menu->detours, &finding->evidence));
	tell(menu->message, STYLE_PLAIN, "%s Esc goes back.", finding->sentences.items[0]);
	message_keep(menu->message);
	return NULL;
}

struct error *findings_menu_open(struct findings_menu *menu)
{
	return open_on(menu, scope_of(menu)->window.range);
}

uint64_t findings_menu_deadline(const struct findings_menu *menu)
{
	bool has_new_names = is_open(menu) && menu->findings.lacks_names &&
			     menu->names_epoch != workspace_epoch(scope_of(menu)->workspace);

	return has_new_names ? menu->retry_time : UINT64_MAX;
}

struct error *findings_menu_update(struct findings_menu *menu, bool *has_changed)
{
	if (!is_open(menu))
		findings_menu_deinit(menu);
	if (clock_now() < findings_menu_deadline(menu))
		return NULL;
	*has_changed = true;
	return make_findings(menu);
}
