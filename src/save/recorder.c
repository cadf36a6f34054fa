#include "save/recorder.h"

#define MOST_SLICES_HELD 50
#define WAITS_FOR_EACH_SLICE_HELD 32

struct error *recorder_init(struct recorder *recorder, struct session *session,
			    struct output *output, bool stores_binaries)
{
	bool is_stream = output_is_stream(output);

	*recorder = (struct recorder){ output, SPOOL_CLOSED, .stores_binaries = stores_binaries };
	if (is_stream)
		TRY(spool_open(&recorder->spool, output->fd, output->path.text));
	recorder->done_until = session->history.origin;
	TRY(dump_begin(&recorder->dump, session, &session->recording,
		       is_stream ? recorder->spool.fd : output->fd, output->path.text, is_stream));
	return spool_send(&recorder->spool);
}

void recorder_deinit(struct recorder *recorder)
{
	dump_deinit(&recorder->dump);
	spool_close(&recorder->spool);
}

static void drop(struct recorder *recorder, const slice_vector *slices)
{
	vector_for_each(slice, slices) {
		struct losses losses = slice_losses(*slice, NO_EVENT);

		recorder->dropped += (*slice)->samples.count + losses_samples(&losses);
		recorder->dump.session->losses.lost += (*slice)->samples.count;
	}
}

static slice_vector unwritten(const struct recorder *recorder)
{
	const struct history *history = &recorder->dump.session->history;

	return history_slices_in(
		history, (struct time_range){ recorder->done_until - history->origin, UINT64_MAX });
}

static struct error *write_sealed(struct recorder *recorder, bool may_drop)
{
	struct dump *dump = &recorder->dump;
	struct history *history = &dump->session->history;
	slice_vector sealed = unwritten(recorder);
	AUTO(selection_deinit) struct selection selection;

	TRY(selection_init(
		&selection, history,
		(struct time_range){ recorder->done_until - history->origin, UINT64_MAX },
		DUMP_SELECTION | SELECT_CONTINUED));
	if (may_drop && spool_backlog(&recorder->spool) > MAX_RECORDER_BACKLOG) {
		drop(recorder, &sealed);
	} else {
		replay_lost(&dump->replay, 0, recorder->dropped);
		recorder->dropped = 0;
		TRY(dump_add(dump, &selection));
		hit_list_hold(&dump->replay.hits);
	}
	if (sealed.count)
		recorder->done_until = (*vector_last(&sealed))->start + SLICE_LENGTH;
	return sealed.count ? dump_retire_binaries(dump, recorder->stores_binaries) : NULL;
}

struct error *recorder_write(struct recorder *recorder)
{
	slice_vector sealed = unwritten(recorder);

	/* Each write repeats the threads that are asleep, so with many of those it comes seldom. */
	if (!sealed.count ||
	    sealed.count >= MIN(recorder->dump.session->history.open_spans[SPAN_WAIT].count /
					WAITS_FOR_EACH_SLICE_HELD,
				MOST_SLICES_HELD))
		TRY(write_sealed(recorder, true));
	return spool_send(&recorder->spool);
}

struct error *recorder_finish(struct recorder *recorder)
{
	struct session *session = recorder->dump.session;

	TRY(write_sealed(recorder, false));
	for (bool ready = false; !ready;) {
		TRY(dump_name(&recorder->dump, &ready));
		if (!ready && !workers_wait(session->workspace->workers, false))
			TRY(workspace_settle(session->workspace));
	}
	TRY(dump_finish(&recorder->dump, session->history.end));
	TRY(spool_drain(&recorder->spool));
	TRY(output_commit(recorder->output));
	if (recorder->stores_binaries)
		dump_store_binaries(&recorder->dump);
	return NULL;
}
