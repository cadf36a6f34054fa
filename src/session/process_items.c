#include "session/process_items.h"

#include "machine/cmdline.h"

struct error *session_note_resident(struct session *session, struct thread *thread, uint64_t time,
				    uint64_t bytes)
{
	struct process *process = thread->process;
	/* What an older process had before its first reading is not known, and is taken to be the
	 * same. */
	uint64_t before = process->resident ?: (process->is_newborn ? 0 : bytes);

	process->resident = bytes;
	return history_add_residence(&session->history,
				     (struct residence){ thread->newest, time, before, bytes });
}

struct error *read_saved_job(struct session *session, const struct record *record,
			     struct thread *thread)
{
	struct cursor items = record->sample.items, item;

	for (uint64_t tag; (tag = items_next(&items, &item)) != ITEM_END;) {
		if (tag == ITEM_USER_CMDLINE) {
			const char *user = cursor_string(&item);

			string_release(TAKE(thread->process->job));
			TRY(process_set_job(thread->process, user, item));
		} else if (tag == ITEM_RSS && !session->leaves_out_memory) {
			uint64_t time = saturating_sub(record->time, cursor_varint(&item));

			thread->process->resident = cursor_varint(&item);
			thread->process->is_newborn = true;
			TRY(session_note_resident(session, thread, time, cursor_varint(&item)));
		}
	}
	return NULL;
}
