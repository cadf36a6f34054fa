#include "ui/event_picker.h"

#include "capture/added_events.h"
#include "source/live.h"
#include "ui/app.h"
#include "ui/rewind.h"

#define NAME_WIDTH 40

static void addition_deinit(struct addition *addition)
{
	free(addition->name);
	vector_free(&addition->events);
}

static void forget_listing(struct event_picker *picker)
{
	text_vector_free(&picker->names);
	text_vector_free(&picker->descriptions);
	text_vector_free(&picker->notes);
	text_vector_free(&picker->choices);
}

void event_picker_deinit(struct event_picker *picker)
{
	forget_listing(picker);
	vector_for_each(addition, &picker->additions)
		addition_deinit(addition);
	vector_free(&picker->additions);
}

static struct capture *capture_of(const struct scope *scope)
{
	return live_collectors(scope_session(scope))->capture;
}

static void show_position(struct app *app, uint32_t position)
{
	struct scope *scope = &app->scope;

	show_rows(app);
	for (size_t i = 0; i < scope->events.count; i++)
		if (scope->events.items[i].event ==
		    &scope_session(scope)->recording.events.items[position])
			scope->event = i;
}

static void show_from_now(struct app *app, const struct addition *addition)
{
	show_position(app, addition->events.items[0]);
	comparison_stop(&app->scope);
	rewind_count_from_now(&app->scope, &app->message);
	tell(&app->message, STYLE_PLAIN,
	     "sampling %s from now on; e goes to the next event, and A can pause it",
	     addition->name);
}

struct error *toggle_addition(struct app *app, struct addition *addition)
{
	if (!scope_is_sampling(&app->scope))
		return error_new("sampling has ended");
	vector_for_each(event, &addition->events)
		TRY(live_switch_event(scope_session(&app->scope), *event, addition->is_paused));
	addition->is_paused = !addition->is_paused;
	if (addition->is_paused)
		tell(&app->message, STYLE_PLAIN, "%s is paused, and its samples stay",
		     addition->name);
	else
		show_from_now(app, addition);
	return NULL;
}

static struct addition *addition_of(const struct event_picker *picker, uint32_t position)
{
	vector_for_each(addition, &picker->additions)
		vector_for_each(event, &addition->events)
			if (*event == position)
				return addition;
	return NULL;
}

/* Each event that has been asked for before is left to whatever started it. */
static struct error *show_known_event(struct app *app, uint32_t position)
{
	struct addition *addition = addition_of(&app->event_picker, position);

	if (addition && addition->is_paused)
		TRY(toggle_addition(app, addition));
	show_position(app, position);
	return NULL;
}

struct error *add_event(struct app *app, const char *name)
{
	AUTO(addition_deinit) struct addition addition = {};
	AUTO_VECTOR u32_vector named = {};
	struct event_picker *picker = &app->event_picker;
	struct session *session = scope_session(&app->scope);

	if (saver_is_busy(&app->monitor->saver))
		return error_new("a save is still being written; add the event after that");
	TRY_ALLOC(addition.name = strdup(name));
	TRY(live_add_events(session, name, &named));
	TRY(scope_update_events(&app->scope));
	vector_for_each(event, &named)
		if (capture_has_added_event(capture_of(&app->scope), *event) &&
		    !addition_of(picker, *event))
			TRY(vector_push(&addition.events, *event));
	if (!addition.events.count)
		return show_known_event(app, named.items[0]);
	show_from_now(app, &addition);
	TRY(vector_push(&picker->additions, addition));
	addition = (struct addition){};
	return NULL;
}

static struct error *note_event(void *context, const struct event_listing *event)
{
	struct event_picker *picker = context;
	struct sentence description =
		format_sentence("%s%s%s", event->kind, event->alias ? ", also called " : "",
				event->alias ? event->alias : "");

	TRY(text_vector_add(&picker->descriptions, description.text, sizeof(description.text)));
	return text_vector_add(&picker->names, event->name, strlen(event->name));
}

static struct error *add_choice(struct app *app, const char *name, const char *description)
{
	TRY(text_vector_add(&app->event_picker.choices, name, strlen(name)));
	return dialog_add(&app->dialog, NULL, "%-*s  %s", NAME_WIDTH, name, description);
}

/* Enter takes the first entry, so an event that has just the name that was typed comes first. */
struct error *event_picker_list(struct app *app)
{
	struct event_picker *picker = &app->event_picker;
	const char *typed = app->prompt.text;

	dialog_clear(&app->dialog);
	app->dialog.selected = 0;
	text_vector_free(&picker->choices);
	vector_for_each(note, &picker->notes)
		TRY(dialog_add_note(&app->dialog, STYLE_DIM, "", "%s", *note));
	for (int wants_exact = 1; wants_exact >= 0; wants_exact--) {
		for (size_t i = 0; i < picker->names.count; i++) {
			const char *name = picker->names.items[i],
				   *description = picker->descriptions.items[i];
			const char *last_word = strrchr(description, ' ');
			bool is_exact = !strcmp(name, typed) ||
					(last_word && !strcmp(last_word + 1, typed));

			if (is_exact == wants_exact &&
			    (strcasestr(name, typed) || strcasestr(description, typed)))
				TRY(add_choice(app, name, description));
		}
	}
	return *typed && !picker->choices.count ? add_choice(app, typed, "as typed") : NULL;
}

static struct error *choose(void *context, size_t index)
{
	struct app *app = context;

	return add_event(app, app->event_picker.choices.items[index]);
}

struct error *event_picker_open(struct app *app)
{
	struct event_picker *picker = &app->event_picker;

	forget_listing(picker);
	TRY(events_list(scope_session(&app->scope)->machine.host, note_event, picker,
			&picker->notes));
	prompt_open(&app->prompt, &app->scope, PROMPT_EVENT);
	dialog_open_menu(&app->dialog, "Which event?", choose, app);
	app->dialog.hint = "Enter starts it, Esc closes";
	return event_picker_list(app);
}
