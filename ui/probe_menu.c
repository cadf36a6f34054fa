#include "ui/probe_menu.h"

#include "collect/calls.h"
#include "collect/heap.h"
#include "collect/waits.h"
#include "source/live.h"
#include "ui/rewind.h"

#define CHOICE_START 0

static struct probing *probing_of(const struct scope *scope, enum probe_purpose purpose)
{
	if (!scope_is_sampling(scope) || !session_is_live(scope_session(scope)))
		return NULL;

	const struct collectors *all = live_collectors(scope_session(scope));

	return purpose == FOR_HEAP ? heap_probing(all) : calls_probing(all);
}

bool scope_has_probes(const struct scope *scope, enum probe_purpose purpose)
{
	const struct probing *probing = probing_of(scope, purpose);

	return probing && probing->state == PROBING_RUNS;
}

void scope_remove_probes(const struct scope *scope, enum probe_purpose purpose, const char *reason)
{
	struct probing *probing = probing_of(scope, purpose);

	if (probing)
		probing_end(probing, format_sentence("%s", reason));
}

void probe_menu_deinit(struct probe_menu *menu)
{
	if (menu->subject.binary)
		binary_release(TAKE(menu->subject.binary));
}

static void choose_subject(struct probe_menu *menu, struct probe_subject subject)
{
	if (menu->is_measuring)
		scope_remove_probes(menu->scope, menu->subject.purpose,
				    "something else was chosen");
	menu->is_measuring = false;
	probe_menu_deinit(menu);
	menu->subject = subject;
}

void probe_menu_choose_heap(struct probe_menu *menu)
{
	choose_subject(menu, (struct probe_subject){ .purpose = FOR_HEAP });
}

static struct error *check_can_be_timed(const struct site *site)
{
	const char *name = string_text(site->symbol);
	const struct binary *binary = frame_binary(site->frame);

	if (frame_is_script(site->frame) || binary_is_jit(binary))
		return error_new("%s is run by an interpreter or a JIT, so no probe can time it; y "
				 "shows the native functions",
				 name);
	if (site->is_inlined)
		return error_new("%s has no calls to time, since it is a part of its caller", name);
	if (frame_is_kernel(site->frame))
		return error_new("%s is in the kernel, and l times only the functions of programs",
				 name);
	if (!binary || binary->identity.kind != BINARY_FILE)
		return error_new("%s is in no file, so it cannot be probed", name);
	return NULL;
}

struct error *probe_menu_choose_function(struct probe_menu *menu, const struct line *line)
{
	const struct site *site = line_row(line) ? row_site(line->profile, line_row(line)) : NULL;

	if (!site || !(line->keys & KEY_BIT(SORT_SYM)) || frame_is_mark(site->frame))
		return error_new("select a function first; l times its calls");
	TRY(check_can_be_timed(site));
	choose_subject(menu, (struct probe_subject){ .purpose = FOR_CALLS,
						     .binary = binary_hold(site->frame->binary),
						     .offset = frame_code_offset(site->frame) });
	return NULL;
}

struct error *probe_menu_try(struct probe_menu *menu, int32_t pid)
{
	struct collectors *all = live_collectors(scope_session(menu->scope));
	struct probe_request request = {
		.subject = menu->subject, .pid = pid, .budget = menu->budget, .asks_first = true
	};

	if (!scope_is_sampling(menu->scope))
		return error_new("sampling has ended");
	TRY(menu->subject.purpose == FOR_HEAP ? heap_begin(all, &request)
					      : calls_begin(all, &request));
	menu->is_measuring = true;
	tell(menu->message, STYLE_PLAIN, "measuring what probes would cost...");
	message_keep(menu->message);
	return NULL;
}

static struct error *start(struct probe_menu *menu, struct probing *probing)
{
	struct scope *scope = menu->scope;
	bool is_heap = menu->subject.purpose == FOR_HEAP;

	if (!is_heap && !scope_session(scope)->wait_event)
		TRY(waits_begin(live_collectors(scope_session(scope))));
	probing_accept(probing);
	TRY(scope_update_events(scope));
	scope_show_unit(scope, is_heap ? UNIT_HEAP_BYTES : UNIT_CALL_NANOSECONDS);
	scope->filter.slower_than = 0;
	*scope->text_filter = '\0';
	*menu->tab = VIEW_TOP;
	comparison_stop(scope);
	rewind_count_from_now(scope, menu->message);
	tell(menu->message, STYLE_PLAIN, "%s",
	     is_heap ? "counting unfreed blocks from now on; R removes the probes"
		     : "timing calls from now on, but not inlined copies; Z shows what the slow "
		       "ones do, and l removes the probes");
	return NULL;
}

static struct error *choose(void *context, size_t choice)
{
	struct probe_menu *menu = context;
	struct probing *probing = probing_of(menu->scope, menu->subject.purpose);

	if (choice != CHOICE_START || !probing || probing->state != PROBING_ASKS)
		return NULL;
	return start(menu, probing);
}

struct error *probe_menu_update(struct probe_menu *menu, bool *has_changed)
{
	struct probing *probing = probing_of(menu->scope, menu->subject.purpose);

	if (!probing || probing->state > PROBING_ASKS)
		menu->is_measuring = menu->is_asking = false;
	if (menu->is_asking && !menu->dialog->title)
		scope_remove_probes(menu->scope, menu->subject.purpose, "they were declined");
	if (!menu->is_measuring || probing->state != PROBING_ASKS)
		return NULL;
	menu->is_measuring = false;
	menu->is_asking = *has_changed = true;
	tell(menu->message, STYLE_WARNING, "%s", probing->verdict.text);
	message_keep(menu->message);
	dialog_open_menu(menu->dialog,
			 menu->subject.purpose == FOR_HEAP ? "Probe the allocator?"
							   : "Time its calls?",
			 choose, menu);
	TRY(dialog_add(menu->dialog, NULL, "1 Yes, at the cost below"));
	return dialog_add(menu->dialog, NULL, "2 No");
}
