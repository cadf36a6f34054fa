/* The keys that write files: saving a perf.data, and exporting. */
#include "ui/app.h"

#include "export/export.h"
#include "session/file.h"

/*
 * A live history keeps changing, so an export first saves its window to memory, and a worker then
 * reads that as a file of its own, sharing nothing with the live session.
 */
struct export_job {
	struct job job;
	struct app *app;
	int fd;
	enum export_format format;
	struct label path;
	char hostname[HOST_TEXT_SIZE], text[TEXT_INPUT_SIZE];
	struct filter filter;
	struct query query;
	text_vector branch;
	size_t event;
	uint64_t samples;
	struct error *error;
};

struct error *save_history(struct app *app, int key)
{
	struct monitor *monitor = app->monitor;

	if (monitor->workspace.sessions.count > 1)
		return error_new("a perf.data holds one machine, so several files cannot be saved "
				 "as one; X exports them together");
	if (key == 's')
		freeze(app);
	TRY(saver_request(&monitor->saver, key == 's' ? app->window.range : ALL_TIME, false));
	tell(app, STYLE_PLAIN, "saving to %s...", monitor->saver.config.path);
	return NULL;
}

static struct error *write_export(struct export_job *export)
{
	AUTO(output_close) struct output output = OUTPUT_CLOSED;

	TRY(output_open(&output, export->path.text, OUTPUT_KEEP_OLD));
	TRY(export_samples(&export->query, &export->branch, export->format, WEIGHT_DEFAULT, &output,
			   &export->samples));
	return output_commit(&output);
}

static struct error *export_copy(struct export_job *export)
{
	AUTO(workspace_deinit) struct workspace workspace;
	struct session *session;

	TRY(workspace_init(&workspace));
	TRY(session_open_file(&workspace, format_label("/proc/self/fd/%d", export->fd).text,
			      &(struct session_options){}, &session));
	for (bool done = false; !done;)
		TRY(session_load_more(session, &done));
	free(TAKE(session->path));
	TRY_ALLOC(session->path = strdup(export->hostname));
	export->query.sessions = &session;
	export->query.event.event = &session->recording.events.items[export->event];
	export->query.range = ALL_TIME;
	return write_export(export);
}

static void run_export(struct job *job)
{
	struct export_job *export = CONTAINER_OF(job, struct export_job, job);

	export->error = export_copy(export);
}

static void conclude_export(struct export_job *export)
{
	struct app *app = export->app;

	if (export->error) {
		error_free(app->unseen_error);
		app->unseen_error = error_wrap(export->error, "not exported");
		tell(app, STYLE_ERROR, "%s", app->unseen_error->message);
	} else {
		tell(app, STYLE_LIVE, "exported %s samples to %s",
		     format_count(export->samples).text, export->path.text);
	}
	filter_deinit(&export->filter);
	text_vector_free(&export->branch);
	close_fd(&export->fd);
	free(export);
}

static void finish_export(struct job *job)
{
	struct export_job *export = CONTAINER_OF(job, struct export_job, job);

	export->app->exports_running--;
	conclude_export(export);
}

/* The keys go on changing all that the query points to. */
static struct error *copy_scope(struct export_job *export, const struct app *app)
{
	text_copy(export->text, sizeof(export->text), app->text_filter);
	export->query.text = export->query.text ? export->text : NULL;
	export->query.filter = &export->filter;
	if (app->view == &app->views[VIEW_FLAME])
		TRY(text_vector_copy(&export->branch, &app->flame.branch));
	return filter_copy(&export->filter, &app->filter);
}

static struct error *start_export(struct app *app, size_t format)
{
	struct export_job *export;

	TRY(vector_reserve(&app->exports, app->exports.count + 1));
	TRY_ALLOC(export = malloc(sizeof(*export)));
	*export = (struct export_job){
		.job = { .run = run_export, .finish = finish_export },
		.app = app,
		.fd = -1,
		.format = format,
		.path = format_label(
			"%s%s",
			format_wall_time(clock_read(CLOCK_REALTIME), "ptop-%Y%m%d-%H%M%S").text,
			export_format_suffix(format)),
		.query = filtered_query(app),
		.event = app->event,
	};
	text_copy(export->hostname, sizeof(export->hostname),
		  first_session(app)->recording.hostname);
	export->error = copy_scope(export, app)
				?: app->monitor->live
				   ? saver_request(&app->monitor->saver, app->window.range, true)
				   : write_export(export);
	if (export->error || !app->monitor->live) {
		conclude_export(export);
		return NULL;
	}
	tell(app, STYLE_PLAIN, "exporting to %s...", export->path.text);
	return vector_push(&app->exports, export);
}

struct error *choose_export(struct app *app, UNUSED int key)
{
	static const char *const descriptions[EXPORT_FORMATS] = {
		[EXPORT_SVG] = "a flame graph for a browser",
		[EXPORT_FOLDED] = "stacks as text",
		[EXPORT_PPROF] = "for pprof, Parca and Pyroscope",
		[EXPORT_SQLITE] = "a database with perf's tables",
	};

	if (app->exports.count + app->exports_running)
		return error_new("an export is still being written");
	dialog_open(&app->dialog, "Export what is on screen", start_export);
	for (enum export_format format = 0; format < EXPORT_FORMATS; format++)
		TRY(dialog_add(app, NULL, "%u %-7s %s", format + 1, export_format_name(format),
			       descriptions[format]));
	return NULL;
}

void handle_saved(struct app *app, struct save_result *result)
{
	if (!result->is_for_memory) {
		if (result->error)
			tell(app, STYLE_ERROR, "not saved: %s. The history is still here.",
			     result->error->message);
		else
			tell(app, STYLE_LIVE, "%s", save_result_text(result).text);
		error_free(result->error);
		return;
	}

	struct export_job *export = app->exports.items[0];

	vector_splice(&app->exports, 0, 1, 0);
	export->fd = result->fd;
	export->error = result->error;
	if (export->error) {
		conclude_export(export);
		return;
	}
	app->exports_running++;
	workers_submit(app->monitor->workspace.workers, &export->job);
}

struct error *finish_exports(struct app *app)
{
	for (struct save_result result;
	     app->exports.count && saver_wait(&app->monitor->saver, &result);) {
		if (result.is_for_memory || !result.error)
			handle_saved(app, &result);
		else if (app->unseen_error)
			error_free(result.error);
		else
			app->unseen_error = error_wrap(result.error, "not saved");
	}
	while (app->exports_running)
		workers_wait(app->monitor->workspace.workers, false);
	vector_for_each(export, &app->exports)
		conclude_export(*export);
	vector_free(&app->exports);
	return TAKE(app->unseen_error);
}
