#include "source/operations.h"

struct error *source_load_step(struct session *session)
{
	if (source_progress(session).is_waiting)
		workers_wait(session->workspace->workers, false);
	return source_step(session);
}

struct error *source_load(struct session *session)
{
	while (source_progress(session).is_loading)
		TRY(source_load_step(session));
	return NULL;
}

struct error *source_begin_seek(struct session *session, const struct source_view *view,
				struct session **next)
{
	struct workspace *workspace = session->workspace;
	size_t count = workspace->sessions.count;
	struct error *error = session->source->ops->seek(session, view, next);

	if (error && workspace->sessions.count > count)
		workspace_remove(workspace, count);
	if (error)
		*next = NULL;
	workspace->sessions.count = count;
	return error;
}

void source_end_seek(struct session *next)
{
	struct workspace *workspace = next->workspace;

	workspace_discard(workspace, *vector_last(&workspace->sessions));
	*vector_last(&workspace->sessions) = next;
}

void source_drop_seek(struct session *next)
{
	if (!next)
		return;
	error_free(source_stop(next));
	workspace_discard(next->workspace, next);
}

struct error *source_seek(struct session **session, const struct source_view *view,
			  source_loader *load)
{
	struct session *next;

	assert(*vector_last(&(*session)->workspace->sessions) == *session);
	TRY(source_begin_seek(*session, view, &next));

	struct error *error = load(next);

	if (error) {
		source_drop_seek(next);
		return error;
	}
	source_end_seek(next);
	*session = next;
	return NULL;
}
