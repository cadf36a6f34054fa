#include "session/wait_site.h"

#include "base/text.h"
#include "history/selection.h"
#include "session/trim.h"

/* A condition's function is among so many innermost frames of user code. */
#define FRAMES_OF_CONDITION 5

static struct error *make_site(struct session *session, const struct record *record,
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
	return make_site(session, record, thread, event, facts, site, &(struct chain_outcome){});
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

struct error *recognize_condition(const struct history *history, struct span_site site,
				  struct wait_facts *facts)
{
	const struct stacks *stacks = &history->stacks;
	const struct function *function;
	size_t left = facts->may_be_condition ? FRAMES_OF_CONDITION : 0;

	for (uint32_t at = native_stack_of(site); at && left && !facts->is_for_work;
	     at = stack_caller(stacks, at)) {
		struct frame *frame = frame_at(stacks, stack_frame(stacks, at));

		if (frame_is_kernel(&frame->key))
			continue;
		TRY(frame_function(frame, &function));
		facts->is_for_work = function && strstr(function->name->text, "pthread_cond_") &&
				     strstr(function->name->text, "wait");
		left--;
	}
	return NULL;
}

/* A runtime may sleep on a condition that nothing signals, which only its function's name tells. */
static bool recognize_sleep(const struct history *history, struct span_site site,
			    struct wait_facts *facts)
{
	const struct frame_key *leaf = stack_leaf(&history->stacks, site.stack);

	if (facts->kind != WAIT_LOCK || !frame_is_script(leaf) ||
	    !languages_list(SLEEP_FUNCTIONS, leaf->script->function.name->text))
		return false;
	facts->kind = WAIT_SLEEP;
	facts->is_for_work = facts->may_be_condition = false;
	facts->futex = 0;
	facts->resource = NULL;
	return true;
}

struct error *live_wait_site_of(struct session *session, const struct record *record,
				struct thread *thread, uint32_t event, struct wait_facts *facts,
				struct span_site *site, struct chain_outcome *outcome)
{
	bool was_for_work = facts->is_for_work;

	/* A wait that is found in /proc does not tell its cgroup, and gets this one. */
	thread->cgroup = record->sample.cgroup ?: thread->cgroup;
	TRY(make_site(session, record, thread, event, facts, site, outcome));

	struct error *error = recognize_condition(&session->history, *site, facts);

	if (!error && (recognize_sleep(&session->history, *site, facts) ||
		       facts->is_for_work != was_for_work))
		error = wait_site_set_facts(session, site, facts);
	if (error)
		span_site_release(&session->history, TAKE_OR(*site, (struct span_site){}));
	return error;
}
