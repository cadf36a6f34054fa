#include "ui/info.h"

#include <inttypes.h>

#include "query/blame/causes.h"
#include "session/cuts.h"
#include "symbols/dwarf/inlining.h"
#include "symbols/dwarf/lines.h"
#include "ui/owners.h"
#include "ui/waiting.h"

static struct error *describe_folding(struct dialog *dialog, const struct binary *binary,
				      const struct function *function)
{
	AUTO(text_vector_free) text_vector names = {};

	if (!strstr(function->name->text, FOLDED_MARK))
		return NULL;
	TRY(binary_folded_names(binary, function, &names));
	TRY(dialog_add(dialog, "Folded",
		       "Several functions have this one copy of their code, and "
		       "any of them may have been called."));
	vector_for_each(name, &names)
		TRY(dialog_add(dialog, "", "%s", *name));
	return NULL;
}

/* A function without a name goes by its link-time address, which need not be its offset in the
 * file. */
static uint64_t offset_as_named(const struct function *function)
{
	const char *plus =
		function->kind == FUNCTION_UNNAMED ? strrchr(function->name->text, '+') : NULL;

	return plus ? strtoull(plus + 1, NULL, 16) : function->start;
}

static struct label format_period(const struct event *event, uint64_t period)
{
	if (event_has_bytes(event))
		return format_size(period);
	if (unit_is_time(event->unit))
		return format_wait(period);
	return format_label("%s %s", format_count(period).text,
			    event->unit == UNIT_CYCLES ? "cycles" : "events");
}

static struct error *describe_binary(struct dialog *dialog, const struct site *site,
				     bool is_function)
{
	const struct binary *binary = frame_binary(site->frame);
	AUTO_FREE struct binary_explanation *explanation = calloc(1, sizeof(*explanation));

	TRY_ALLOC(explanation);
	binary_explain(binary, explanation);
	TRY(dialog_add(dialog, "Path", "%s", binary->identity.path));
	if (frame_is_script(site->frame)) {
		TRY(dialog_add(dialog, "Begins at", "line %u", site->frame->script->first_line));
		return dialog_add(dialog, "Symbols", "%s", explanation->source);
	}
	TRY(dialog_add(dialog, "Build-id", "%s",
		       binary->identity.build_id.size
			       ? build_id_format(&binary->identity.build_id).text
			       : "none"));
	if (is_function && site->function && site->function->size)
		TRY(dialog_add(dialog, "Offset", "0x%" PRIx64 ", %s long",
			       offset_as_named(site->function),
			       format_size(site->function->size).text));
	if (is_function && site->function)
		TRY(describe_folding(dialog, binary, site->function));
	TRY(dialog_add(dialog, "Symbols", "%s", explanation->source));
	if (is_function && site->function && site->function->kind == FUNCTION_NAMED)
		TRY(dialog_add(dialog, "Verified", "%s",
			       explanation->verified ? "by build-id"
						     : "no: there is no build-id to check"));
	return *explanation->advice ? dialog_add(dialog, "What to do", "%s", explanation->advice)
				    : NULL;
}

/* A row keeps only one of its sites, which need not be like the others. */
static struct error *warn_of_namesakes(struct dialog *dialog, const struct line *line)
{
	const struct site *site = row_site(line->profile, line_row(line));

	vector_for_each(other, &line->profile->scan.sites) {
		bool is_other_binary = frame_binary(other->frame) != frame_binary(site->frame);

		if (other->label == site->label &&
		    (is_other_binary ||
		     (line->keys & KEY_BIT(SORT_SYM) && other->function != site->function)))
			return dialog_add(
				dialog, "Note",
				"Several %s share this name; what follows is about one of them.",
				is_other_binary ? "binaries" : "functions");
	}
	return NULL;
}

/* The row stands for the cuts of all causes. */
static struct error *describe_cuts(struct dialog *dialog, const struct profile *profile)
{
	const struct session *session = profile->scan.query.sessions[0];
	bool is_met[CUT_KINDS] = {};

	vector_for_each(site, &profile->scan.sites)
		is_met[likely_cut(session, frame_cut(site->frame))] = true;
	for (enum stack_cut cut = CUT_UNKNOWN; cut < CUT_KINDS; cut++) {
		const char *remedy = cut_remedy(cut, session_is_growing(session));

		if (is_met[cut])
			TRY(dialog_add(dialog, "Why",
				       "The outer callers are not known. Stacks are cut %s%s%s.",
				       cut_reason(cut), *remedy ? "; " : "", remedy));
	}
	return NULL;
}

/* Without debug information, a function is blamed for all that was inlined into it. */
static struct error *describe_inlining(struct dialog *dialog, const struct site *site,
				       bool has_inlines)
{
	struct binary *binary = frame_binary(site->frame);
	struct source_places places;

	if (!site->function || site->function->kind >= FUNCTION_UNKNOWN)
		return NULL;

	const char *why = binary_why_no_inlines(binary);

	if (why)
		return dialog_add(dialog, "Inlined", "%s", why);
	/* Only then has the debug information been loaded, which may leave out some source files.
	 */
	if (!has_inlines || binary->identity.kind != BINARY_FILE)
		return NULL;
	TRY(binary_places_at(binary, frame_code_offset(site->frame), &places));
	if (places.count || places.pending)
		return NULL;
	return dialog_add(
		dialog, "Inlined",
		"Inlined functions count as their callers, since there is no debug information for "
		"this function. Build its source file with -g.");
}

static struct error *describe_site(struct dialog *dialog, const struct line *line)
{
	const struct site *site = row_site(line->profile, line_row(line));

	TRY(warn_of_namesakes(dialog, line));
	if (frame_binary(site->frame)) {
		TRY(describe_binary(dialog, site, line->keys & KEY_BIT(SORT_SYM)));
		return describe_inlining(dialog, site, line->profile->scan.query.inlines);
	}
	if (site->frame->kind == FRAME_NOTE)
		return dialog_add(dialog, "Why", "%s", note_explanation(site->frame));
	if (site->frame->kind == FRAME_BROKEN)
		return describe_cuts(dialog, line->profile);
	return dialog_add(
		dialog, "Why",
		"No code was known to be mapped at addresses such as 0x%" PRIx64
		". The process may have been starting or exiting, or ptop may not read its maps.",
		site->frame->offset);
}

struct error *show_row_info(struct dialog *dialog, const struct view *view)
{
	const struct line *line = view_selection(view);
	const struct row *row = line_row(line);
	AUTO(owners_deinit) struct owners owners = {};
	struct label scratch;

	if (!row)
		return error_new("select a row that has samples first");
	TRY(owners_find(&owners, view->scope, line));
	dialog_open_text(dialog, "About this row");
	TRY(describe_main_owner(dialog, &owners));
	for (enum sort_key shown = 0; shown < SORT_KEYS; shown++)
		if (line->keys & KEY_BIT(shown))
			TRY(dialog_add(dialog, sort_key_heading(shown), "%s",
				       row_text(line->profile, row, shown, &scratch)));
	TRY(describe_waits(dialog, line));
	if (line->keys != line->profile->scan.query.keys && !(line->keys & FRAME_KEYS))
		return dialog_add(dialog, "Share", "%.2f%% of the samples in view",
				  percent(MAX(line->self, line->total), line->profile->period))
			       ?: describe_other_owners(dialog, &owners);
	TRY(dialog_add(dialog, "Samples", "%s%s of %s, for %s%s",
		       line->profile == &view->answer->baseline
			       ? "none in the window; in the baseline, "
			       : "",
		       format_count(row->samples).text, format_count(line->profile->samples).text,
		       format_period(line->profile->scan.query.event.event, row->self).text,
		       line->self != row->self ? ", by all paths together" : ""));
	if (line->keys & FRAME_KEYS && row->site != NO_SITE)
		TRY(describe_site(dialog, line));
	return describe_other_owners(dialog, &owners);
}
