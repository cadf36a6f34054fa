#include "session/wait_site.h"

#include "base/text.h"

static bool is_in_system(const struct frame_key *frame)
{
	static const char *const libraries[] = { "libc.",     "libc-",	"libpthread", "ld-musl",
						 "libstdc++", "libc++", "[vdso]" };

	for (size_t i = 0; frame_binary(frame) && i < ARRAY_SIZE(libraries); i++)
		if (starts_with(frame_binary(frame)->name->text, libraries[i]))
			return true;
	return frame_is_kernel(frame);
}

static void trim_to_program(struct chain *chain, struct chain *native)
{
	size_t first = 0, user = 0;

	while (first < chain->count && is_in_system(&chain->frames[first]))
		first++;
	/* To a script's author, an extension module is a part of the system too. */
	for (size_t at = first; at < chain->count && chain->frames[at].kind != FRAME_BROKEN; at++) {
		if (frame_is_script(&chain->frames[at])) {
			first = at;
			break;
		}
	}
	while (user < chain->count && frame_is_kernel(&chain->frames[user]))
		user++;
	/* Where no caller is known, the wrapper tells more than nothing. */
	if (first == chain->count || chain->frames[first].kind == FRAME_BROKEN)
		first = user < first ? user : 0;
	if (first && !native->count)
		*native = *chain;
	*chain = (struct chain){ chain->frames + first, chain->count - first };
}

struct error *wait_site_with_outcome(struct session *session, const struct record *record,
				     struct thread *thread, uint32_t event,
				     const struct wait_facts *facts, struct span_site *site,
				     struct chain_outcome *outcome)
{
	AUTO(string_drop) struct string *payload = NULL;
	struct built_chain chain;

	TRY(wait_facts_pack(&session->workspace->strings, facts, &payload));
	TRY(sampled_maps_update(thread->process));
	TRY(chain_build(session->chains, record, thread, true, &chain));
	if (chain.has_callers)
		session_count_stack(session, record, thread->process, chain.shown_cut);
	trim_to_program(&chain.shown, &chain.native);

	struct context_key context = session_context_of(session, record, thread, event);

	context.payload = payload;
	*outcome = chain.outcome;
	session->samples++;
	return history_intern_site(&session->history, &context, chain.shown, chain.native, site);
}

struct error *wait_site_of(struct session *session, const struct record *record,
			   struct thread *thread, uint32_t event, const struct wait_facts *facts,
			   struct span_site *site)
{
	return wait_site_with_outcome(session, record, thread, event, facts, site,
				      &(struct chain_outcome){});
}

struct error *wait_site_set_facts(struct session *session, struct span_site *site,
				  const struct wait_facts *facts)
{
	struct context_key context = *context_at(&session->history, site->context);
	AUTO(string_drop) struct string *payload = NULL;
	struct span_site changed;

	TRY(wait_facts_pack(&session->workspace->strings, facts, &payload));
	context.payload = payload;
	TRY(history_intern_site(&session->history, &context, (struct chain){}, (struct chain){},
				&changed));
	context_release(&session->history, site->context);
	site->context = changed.context;
	return NULL;
}
