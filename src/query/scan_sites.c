/* How a scan makes a site of each frame that it meets: its names, and whether it is wanted. */
#include "base/shorten.h"
#include "base/text.h"
#include "history/notes.h"
#include "query/scan.h"
#include "symbols/dwarf/lines.h"

#define MAX_INLINED_NAME 2000
#define INLINED_MARK " (inlined)"

static bool begins_with_name(const char *symbol, const char *name)
{
	if (!starts_with(symbol, name))
		return false;

	const char *rest = symbol + strlen(name);

	return strchr("(", *rest) || (*rest == '@' && strcmp(rest, "@plt") != 0) ||
	       !strcmp(rest, INLINED_MARK) || !strcmp(rest, "]") ||
	       starts_with(rest, FOLDED_MARK) || starts_with(rest, " or ");
}

/*
 * A C++ function may be asked for without its parameters, as perf shows it; and an inlined one
 * without its mark.
 */
bool symbol_matches(const char *name, const char *symbol)
{
	const char *folded = strstr(symbol, FOLDED_MARK);

	return begins_with_name(symbol, name) || glob_matches(name, symbol) ||
	       (folded && begins_with_name(folded + strlen(FOLDED_MARK), name));
}

static bool is_wanted_symbol(const text_vector *names, const char *symbol)
{
	vector_for_each(name, names)
		if (symbol_matches(*name, symbol))
			return true;
	return !names->count;
}

/* A script's file goes by any ending of its path, as the one that is shown can grow. */
static bool is_in_object(const struct site *site, const char *name)
{
	if (!frame_is_script(site->frame))
		return !strcmp(name, site->dso->text);

	const struct string *path = site->frame->script->path;
	size_t length = strlen(name);

	return ends_with(path->text, name) &&
	       (length == path->length || path->text[path->length - length - 1] == '/');
}

static bool is_wanted_object(const text_vector *names, const struct site *site)
{
	return name_is_wanted(names, site->dso->text) ||
	       (frame_is_script(site->frame) && name_is_wanted(names, base_name(site->dso->text)));
}

static enum verdict judge_site(const struct filter *filter, const struct site *site)
{
	if (frame_is_kernel(site->frame) ? filter->hide_kernel : filter->hide_user)
		return VERDICT_OUT;
	vector_for_each(zoom, &filter->zooms)
		if (zoom->key == SORT_DSO && !is_in_object(site, zoom->name))
			return VERDICT_OUT;
	if ((filter->hide_unresolved &&
	     (!site->function || site->function->kind != FUNCTION_NAMED)) ||
	    !is_wanted_object(&filter->dsos, site) ||
	    !is_wanted_symbol(&filter->symbols, string_text(site->symbol)))
		return filter->relative ? VERDICT_OUT : VERDICT_HIDDEN;
	return site->frame->kind == FRAME_BROKEN ? VERDICT_HIDDEN : VERDICT_SHOWN;
}

struct label_key scan_label_of(const struct scan *scan, const struct site *site)
{
	uint32_t keys = scan->query.keys;
	struct label_key label = {
		.dso = keys & KEY_BIT(SORT_DSO) ? site->dso : NULL,
		.symbol = keys & KEY_BIT(SORT_SYM) ? site->symbol : NULL,
	};

	if (label.dso && label.symbol && site->function && !site->is_inlined &&
	    !scan->query.by_name)
		label.ordinal = site->function->ordinal;
	return label;
}

static struct error *add_site(struct scan *scan, struct site site, const struct source_place *place,
			      bool is_pending)
{
	uint32_t keys = scan->query.keys;
	struct label_key label = scan_label_of(scan, &site);

	/* With no key that names it, a cut must still not share a row with real code. */
	if (site.frame->kind == FRAME_BROKEN)
		label.symbol = site.symbol;
	if (keys & KEY_BIT(SORT_SRCLINE))
		TRY(scan_intern(scan,
				place->path ? path_format("%s:%u",
							  frame_is_script(site.frame)
								  ? site.dso->text
								  : base_name(place->path->text),
							  place->line)
						      .text
				: is_pending ? "[loading lines]"
					     : "??:0",
				&label.srcline));
	site.path = place->path;
	site.line = place->line;
	site.verdict = judge_site(scan->query.filter, &site);
	site.has_text =
		scan->query.text && keys_contain(NULL, &label, keys & FRAME_KEYS, scan->query.text);
	if (scan->labels.count == 1u << LABEL_BITS)
		return error_new("more than %u names, which is the limit", 1u << LABEL_BITS);
	TRY(table_intern(&scan->labels, &label, &site.label));
	return vector_push(&scan->sites, site);
}

static struct error *name_site(struct scan *scan, struct frame *frame, struct site *site)
{
	if (frame->key.kind == FRAME_BROKEN)
		return scan_intern(scan, BROKEN_STACK_NAME, &site->symbol);
	if (frame->key.kind == FRAME_NOTE)
		return scan_intern(scan, note_name(&frame->key).text, &site->symbol);
	if (!query_needs_symbols(&scan->query))
		return NULL;
	TRY(frame_function(frame, &site->function));
	site->symbol = site->function ? site->function->name : scan->unknown;
	scan->is_pending |= site->function && site->function->kind == FUNCTION_PENDING;
	return NULL;
}

struct error *scan_add_call_site(struct scan *scan, const char *name, uint32_t *number)
{
	static const struct frame_key no_code = { .version = NOTE_SYSTEM_CALL,
						  .cpumode = PERF_RECORD_MISC_KERNEL,
						  .kind = FRAME_NOTE };
	struct site site = { .frame = &no_code, .outer = NO_SITE };

	TRY(scan_intern(scan, NO_VALUE, &site.dso));
	TRY(scan_intern(scan, format_label("[%s]", name).text, &site.symbol));
	TRY(add_site(scan, site, &(struct source_place){}, false));
	*number = scan->sites.count - 1;
	vector_last(&scan->sites)->verdict = VERDICT_HIDDEN;
	return NULL;
}

static struct error *name_script_file(struct scan *scan, struct site *site)
{
	bool is_first = !scan->script_names.paths.count;
	const char *name;

	if (!scan->tells_files_apart)
		return NULL;
	for (size_t i = 0; is_first && i < scan->sources.count; i++)
		TRY(script_names_add_all(&scan->script_names,
					 &scan->sources.items[i].session->machine));
	TRY(script_name_of(&scan->script_names, site->frame->script->path, &name));
	return strchr(name, '/') ? scan_intern(scan, name, &site->dso) : NULL;
}

struct error *scan_learn_frame(struct scan *scan, struct scan_source *source, uint32_t id)
{
	struct frame *frame = frame_at(&source->session->history.stacks, id);
	struct binary *binary = frame_binary(&frame->key);
	struct site site = { .frame = &frame->key,
			     .dso = binary ? binary->name : scan->unknown,
			     .outer = NO_SITE };
	struct source_places found;

	assert(id < source->frame_end && frame->link.references);
	found.count = 0;
	found.pending = false;
	TRY(name_site(scan, frame, &site));
	if (frame->key.kind == FRAME_NOTE)
		TRY(scan_intern(scan, NO_VALUE, &site.dso));
	if (frame_is_script(&frame->key)) {
		TRY(name_script_file(scan, &site));
		found.places[found.count++] =
			(struct source_place){ frame->key.script->path, .line = frame->key.offset };
	} else if (binary && (scan->query.inlines || scan->query.keys & KEY_BIT(SORT_SRCLINE))) {
		TRY(binary_places_at(binary, frame_code_offset(&frame->key), &found));
		scan->is_pending |= found.pending;
	}

	size_t level = scan->query.inlines && found.count ? found.count - 1 : 0;

	TRY(add_site(scan, site, found.count ? &found.places[level] : &(struct source_place){},
		     found.pending));
	while (level--) {
		site.outer = scan->sites.count - 1;
		site.is_inlined = true;
		TRY(scan_intern(scan,
				path_format("%s" INLINED_MARK,
					    text_abridged(string_text(found.places[level].inlined),
							  MAX_INLINED_NAME)
						    .text)
					.text,
				&site.symbol));
		TRY(add_site(scan, site, &found.places[level], false));
	}
	site = *vector_last(&scan->sites);
	frame->link.references++;
	source->leaf_of_frame[id] = (struct leaf){ .site = scan->sites.count,
						   .label = site.label,
						   .verdict = site.verdict,
						   .has_text = site.has_text,
						   .is_kernel = frame_is_kernel(site.frame) };
	return NULL;
}

/* Remembers the answer for each stack on the way, so that a caller is looked at once. */
struct error *scan_stack_has_text(struct scan *scan, struct scan_source *source, uint32_t stack,
				  bool *has_text)
{
	enum { UNKNOWN, LACKS_TEXT, HAS_TEXT };
	const struct stacks *stacks = &source->session->history.stacks;
	uint32_t at, site;

	TRY_ALLOC(source->text_of_stack = source->text_of_stack ?: calloc(stacks->nodes.end, 1));

	uint8_t *known = source->text_of_stack;

	for (at = stack; at && known[at] == UNKNOWN;) {
		TRY(scan_site(scan, source, stack_frame(stacks, at), &site));
		while (site != NO_SITE && !scan->sites.items[site].has_text)
			site = scan->sites.items[site].outer;
		if (site != NO_SITE)
			known[at] = HAS_TEXT;
		else
			at = stack_caller(stacks, at);
	}
	*has_text = known[at] == HAS_TEXT;
	for (; stack != at; stack = stack_caller(stacks, stack))
		known[stack] = *has_text ? HAS_TEXT : LACKS_TEXT;
	return NULL;
}
