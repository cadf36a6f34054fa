#include "session/recorder.h"

struct error *recorder_init(struct recorder *recorder, struct session *session,
			    struct output *output)
{
	recorder->output = output;
	return transcript_begin(&recorder->transcript, session, output->fd, output->path.text,
				output_is_stream(output));
}

void recorder_deinit(struct recorder *recorder)
{
	transcript_deinit(&recorder->transcript);
}

static bool always(UNUSED void *context)
{
	return true;
}

struct error *recorder_write(struct recorder *recorder)
{
	struct history *history = &recorder->transcript.session->history;
	slice_vector sealed = history_slices_in(history, ALL_TIME);

	TRY(transcript_add(&recorder->transcript, &sealed));
	transcript_hold(&recorder->transcript);
	history_evict(history, UINT64_MAX, always, NULL);
	return NULL;
}

struct error *recorder_finish(struct recorder *recorder, bool store_binaries)
{
	struct session *session = recorder->transcript.session;

	TRY(recorder_write(recorder));
	for (bool ready = false; !ready;) {
		TRY(transcript_name(&recorder->transcript, &ready));
		if (!ready && !workers_wait(session->workspace->workers, false))
			TRY(workspace_settle(session->workspace));
	}
	TRY(transcript_finish(&recorder->transcript, session->history.end));
	TRY(output_commit(recorder->output));
	if (store_binaries)
		transcript_store_binaries(&recorder->transcript);
	return NULL;
}
