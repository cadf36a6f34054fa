/* Drives the source of any session. Each function also works for a source without its operation. */
#pragma once

#include "session/session.h"

static inline MUST_CHECK struct error *source_step(struct session *session)
{
	return session->source->ops->step ? session->source->ops->step(session) : NULL;
}

static inline uint64_t source_deadline(const struct session *session)
{
	return session->source->ops->deadline ? session->source->ops->deadline(session)
					      : UINT64_MAX;
}

static inline int source_fd(const struct session *session)
{
	return session->source->ops->fd ? session->source->ops->fd(session) : -1;
}

static inline MUST_CHECK struct error *source_stop(struct session *session)
{
	return session->source->ops->stop ? session->source->ops->stop(session) : NULL;
}

static inline struct source_progress source_progress(const struct session *session)
{
	const struct source_ops *ops = session->source->ops;

	return ops->progress ? ops->progress(session) : (struct source_progress){};
}

/* Tells whether the session holds only one view of its source. */
static inline bool source_seeks(const struct session *session)
{
	return session->source->ops->seek;
}

static inline bool source_holds(const struct session *session, const struct source_view *view)
{
	return !source_seeks(session) || session->source->ops->holds(session, view);
}

/* This is NULL if the session's own history has all that there is. */
static inline const struct timeline *source_overview(const struct session *session)
{
	return source_seeks(session) ? session->source->ops->overview(session) : NULL;
}

/* Takes one step of loading, and first waits for the workers if that needs them. */
MUST_CHECK struct error *source_load_step(struct session *session);
/* Takes steps until the session has been loaded. */
MUST_CHECK struct error *source_load(struct session *session);

/*
 * Gives a second session of the same source, for @view, which then has to be loaded. It is not
 * among the workspace's sessions, so the first can be queried meanwhile. It needs one of the next
 * two.
 */
MUST_CHECK struct error *source_begin_seek(struct session *session, const struct source_view *view,
					   struct session **next);
/* Puts @next in the place of the workspace's last session, to which nothing may refer any more. */
void source_end_seek(struct session *next);
/* Frees @next, loaded or not. Accepts NULL. */
void source_drop_seek(struct session *next);

typedef struct error *source_loader(struct session *session);

/*
 * Replaces the workspace's last session, which must be *@session and seek, by one that @load has
 * loaded with @view. Nothing may refer to the old one any more, but after a failure it stays.
 */
MUST_CHECK struct error *source_seek(struct session **session, const struct source_view *view,
				     source_loader *load);
