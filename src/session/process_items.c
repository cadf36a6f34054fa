#include "session/process_items.h"

#include "machine/cmdline.h"

static struct error *end_rss(struct history *history, struct process *process, uint64_t time)
{
	TRY(history_end_span(history, process->rss, time, false));
	process->rss = NULL;
	return NULL;
}

static struct error *begin_rss(struct history *history, struct thread *thread, uint64_t time,
			       uint64_t bytes)
{
	struct context_key context = { .comm = thread->newest, .event = NO_EVENT };
	struct span span = { .from = time, .value = bytes, .kind = SPAN_RSS };

	TRY(history_intern_site(history, &context, (struct chain){}, (struct chain){}, &span.site));

	struct error *error = history_open_span(history, &span, &thread->process->rss);

	span_site_release(history, span.site);
	return error;
}

struct error *session_set_rss(struct session *session, struct thread *thread, uint64_t time,
			      uint64_t bytes)
{
	struct process *process = thread->process;

	if (bytes == process_rss(process))
		return NULL;
	if (process->rss) {
		time = MAX(time, process->rss->span.from);
		TRY(end_rss(&session->history, process, time));
	} else if (!process->is_newborn) {
		time = process->rss_lapsed;
	}
	/* From here on, its whole past is known. */
	process->is_newborn = true;
	return bytes ? begin_rss(&session->history, thread, time, bytes) : NULL;
}

struct error *session_sweep_rss(struct session *session)
{
	struct history *history = &session->history;
	const open_span_vector *open = &history->open_spans[SPAN_RSS];

	if (session->processes_swept == session->machine.processes_ended)
		return NULL;
	for (size_t i = open->count; i--;) {
		const struct thread *thread =
			context_at(history, open->items[i]->span.site.context)->comm->thread;

		if (!thread->process->threads)
			TRY(end_rss(history, thread->process, MIN(thread->exited, history->end)));
	}
	session->processes_swept = session->machine.processes_ended;
	return NULL;
}

struct error *session_lapse_rss(struct session *session, uint64_t time)
{
	struct history *history = &session->history;
	const open_span_vector *open = &history->open_spans[SPAN_RSS];

	TRY(session_sweep_rss(session));
	while (open->count) {
		uint32_t context = (*vector_last(open))->span.site.context;
		struct process *process = context_at(history, context)->comm->thread->process;

		process->is_newborn = false;
		process->rss_lapsed = time;
		TRY(end_rss(history, process, time));
	}
	return NULL;
}

static struct error *read_rss(struct session *session, struct thread *thread, uint64_t now,
			      struct cursor item)
{
	uint64_t age = cursor_varint(&item), before = cursor_varint(&item),
		 after = cursor_varint(&item);
	struct slice *first;

	if (!session->history.has_origin)
		TRY(history_slice_for(&session->history, now, &first));
	if (!thread->process->is_newborn)
		TRY(session_set_rss(session, thread, 0, before));
	thread->process->is_newborn = true;
	return session_set_rss(session, thread, saturating_sub(now, age), after);
}

struct error *read_process_items(struct session *session, const struct record *record,
				 struct thread *thread)
{
	struct cursor items = record->sample.items, item;

	for (uint64_t type = items_next(&items, &item); type != ITEM_END;
	     type = items_next(&items, &item)) {
		if (type == ITEM_USER_CMDLINE) {
			process_forget_cmdline(thread->process);
			TRY(process_set_user(thread->process, cursor_string(&item)));
			TRY(process_set_cmdline(thread->process, item, false));
		} else if (type == ITEM_RSS) {
			TRY(read_rss(session, thread, record->time, item));
		}
	}
	return NULL;
}
