#include "ui/help.h"

#include "base/units.h"

#define QUESTION_WIDTH 32

/* At 80x24, each takes one line, and all fit on the first page with the keys to get around. */
static const struct {
	const char *question, *keys, *answer;
} questions[] = {
	{ "What is wrong?", "!", "the findings, in sentences" },
	{ "What was that spike?", "{ x", "go to it; see what is different" },
	{ "Why is it slow with CPUs idle?", "w u", "see the waits; follow one to its cause" },
	{ "What leaks?", "R", "the code that takes memory and keeps it" },
	{ "What changed?", "m x", "mark a time; compare another with it" },
	{ "What happened at 03:00?", "T", "go to a time; [ ] move, + - resize" },
	{ "Which of my code is to blame?", "O >", "fold libraries into it; order by Total" },
	{ "Who calls this function?", "Right", "unfold its callers; Tab has the tree" },
	{ "Which line is hot?", "a", "source lines and instructions" },
	{ "Why are some calls slow?", "l Z", "time them; see what the slow ones do" },
	{ "Whose is this? Why no name?", "i", "all about the row" },
	{ "What else can be measured?", "A", "a menu of all of it, with the costs" },
	{ "How do I keep this?", "s X", "save a perf.data; export a flame graph" },
};

static struct error *add_heading(struct dialog *dialog, const char *heading)
{
	TRY(dialog_add_gap(dialog));
	return dialog_add_note(dialog, STYLE_BOLD, "", "%s", heading);
}

static struct error *add_questions(struct dialog *dialog)
{
	for (size_t i = 0; i < ARRAY_SIZE(questions); i++) {
		struct label label = format_label("%-*s%-5s ", QUESTION_WIDTH - 1,
						  questions[i].question, questions[i].keys);

		TRY(dialog_add_note(dialog, STYLE_PLAIN, label.text, "%s", questions[i].answer));
	}
	TRY(dialog_add_gap(dialog));
	TRY(dialog_add(
		dialog, NULL,
		"Enter drills down, Esc backs up, Tab changes the view, and Space freezes."));
	return dialog_add(
		dialog, NULL,
		"Self is a row's own share of the samples in view; Total adds all it calls.");
}

static struct error *add_binding(struct dialog *dialog, const struct binding *binding)
{
	if (!binding->label)
		return NULL;
	if (!binding->help)
		return add_heading(dialog, binding->label);
	return dialog_add(dialog, format_label("  %s", binding->label).text, "%s", binding->help);
}

struct error *show_help(struct dialog *dialog, enum view_id view)
{
	size_t own = 0;

	dialog_open_text(dialog, "Help: questions and their keys, then every key");
	dialog->opened_by = ACTION_HELP;
	TRY(add_questions(dialog));
	for (size_t i = 0; i < binding_count; i++) {
		if (!binding_is_for(&bindings[i], view))
			continue;
		if (!own++)
			TRY(add_heading(dialog, "In this view"));
		TRY(add_binding(dialog, &bindings[i]));
	}
	for (size_t i = 0; i < binding_count; i++)
		if (!bindings[i].views)
			TRY(add_binding(dialog, &bindings[i]));
	return NULL;
}
