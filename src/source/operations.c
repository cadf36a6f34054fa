#include "source/operations.h"

struct error *source_load(struct session *session)
{
	while (source_progress(session).is_loading)
		TRY(source_step(session));
	return NULL;
}

struct error *source_seek(struct session **session, const struct source_view *view,
			  source_loader *load)
{
	struct workspace *workspace = (*session)->workspace;
	size_t position = workspace->sessions.count - 1;
	struct session *next;

	assert(workspace->sessions.items[position] == *session);

	struct error *error = (*session)->source->ops->seek(*session, view, &next);

	if (!error)
		error = load(next);
	if (!error) {
		workspace_remove(workspace, position);
		*session = next;
	} else if (workspace->sessions.count > position + 1) {
		workspace_remove(workspace, position + 1);
	}
	return error;
}
