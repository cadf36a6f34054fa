#include "session/allocation_site.h"

#include "history/notes.h"
#include "session/trim.h"

static void drop_leaf(struct chain *chain)
{
	chain->frames++;
	chain->count--;
}

static bool has_caller(const struct chain *chain)
{
	return chain->count > 1 && chain->frames[1].kind != FRAME_BROKEN;
}

/* These frames are only the way to the tracepoint, which is the same for every page. */
static void drop_kernel_frames(struct chain *chain)
{
	while (has_caller(chain) && frame_is_kernel(chain->frames))
		drop_leaf(chain);
}

/* An allocator that is linked into the program cannot be told from that beyond its entry. */
static void drop_allocator_frames(struct built_chain *chain)
{
	const struct frame_key *leaf = chain->shown.frames;
	const struct binary *allocator = frame_is_script(leaf) ? NULL : leaf->binary;

	if (!allocator || !has_caller(&chain->shown))
		return;
	if (!chain->native.count)
		chain->native = chain->shown;
	do
		drop_leaf(&chain->shown);
	while (strstr(allocator->name->text, ".so") && has_caller(&chain->shown) &&
	       frame_binary(chain->shown.frames) == allocator);
}

static struct error *intern_site(struct session *session, const struct record *record,
				 struct thread *thread, const struct built_chain *chain,
				 struct span_site *site)
{
	struct context_key context =
		session_context_of(session, record, thread, record->layout->event);

	session->samples++;
	return history_intern_site(&session->history, &context, chain->shown, chain->native, site);
}

struct error *live_allocation_site_of(struct session *session, const struct record *record,
				      struct thread *thread, struct span_site *site,
				      struct chain_outcome *outcome)
{
	struct built_chain chain;

	TRY(sampled_maps_update(thread->process));
	TRY(chain_build(session->chains, record, thread, true, &chain));
	drop_kernel_frames(&chain.shown);
	drop_kernel_frames(&chain.native);
	if (session->recording.events.items[record->layout->event].unit == UNIT_HEAP_BYTES)
		drop_allocator_frames(&chain);
	trim_to_program(&chain.shown, &chain.native);
	*outcome = chain.outcome;
	return intern_site(session, record, thread, &chain, site);
}

struct error *saved_site_of(struct session *session, const struct record *record,
			    struct thread *thread, struct span_site *site)
{
	struct built_chain chain;

	TRY(sampled_maps_update(thread->process));
	TRY(chain_build(session->chains, record, thread, true, &chain));
	return intern_site(session, record, thread, &chain, site);
}

struct error *note_site_of(struct session *session, const struct record *record,
			   struct thread *thread, enum allocation_origin origin,
			   struct span_site *site)
{
	struct frame_key note = note_frame(origin == FROM_MAPPED_FILES ? NOTE_MAPPED_FILES
								       : NOTE_UNEXPLAINED_GROWTH);

	return intern_site(session, record, thread, &(struct built_chain){ .shown = { &note, 1 } },
			   site);
}

enum allocation_origin origin_of_site(const struct history *history, struct span_site site)
{
	const struct frame_key *leaf = stack_leaf(&history->stacks, site.stack);

	if (leaf->kind != FRAME_NOTE)
		return FROM_STACK;
	return leaf->version == NOTE_MAPPED_FILES ? FROM_MAPPED_FILES : FROM_UNEXPLAINED_GROWTH;
}
