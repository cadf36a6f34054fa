/* Where `ptop record` sends its samples: any of a file, an archive and a store. */
#pragma once

#include "archive/archiver.h"
#include "cli/settings.h"
#include "export/pusher.h"
#include "save/recorder.h"

struct outlets {
	struct session *session;
	struct output output;
	struct folder folder;
	struct buffer secrets[2];
	bool has_recorder, has_saved;
	struct recorder recorder;
	struct archiver *archiver;
	struct pusher pusher; /* in use if it has a store */
};

#define OUTLETS_CLOSED ((struct outlets){ .output = OUTPUT_CLOSED, .folder = FOLDER_CLOSED })

/* Whatever can be refused is refused here, before sampling starts. */
MUST_CHECK struct error *outlets_prepare(struct outlets *outlets, struct settings *settings);
MUST_CHECK struct error *outlets_begin(struct outlets *outlets, struct settings *settings,
				       struct session *session);
void outlets_deinit(struct outlets *outlets);

/* What a turn of the monitor must also wake up for. */
int outlets_fd(const struct outlets *outlets);
uint64_t outlets_deadline(const struct outlets *outlets);
/* Passes on what has been sealed, and evicts what all have had. */
MUST_CHECK struct error *outlets_advance(struct outlets *outlets, text_vector *notes);
/* After the session has ended. The failure of one does not keep the others from finishing. */
MUST_CHECK struct error *outlets_finish(struct outlets *outlets, text_vector *notes);
