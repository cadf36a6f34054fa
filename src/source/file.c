#include "source/file.h"

struct file_source {
	struct source source;
	char *path;
	struct session *session;
	struct host host;
	struct perfdata_reader *reader;
	struct contents contents;
	size_t build_ids_applied;
	VECTOR(struct binary *) named; /* held, so that their saved names stay */
};

static struct file_source *source_of(const struct session *session)
{
	assert(!session_is_live(session));
	return CONTAINER_OF(session->source, struct file_source, source);
}

static const char *path_of(const struct session *session)
{
	return source_of(session)->path;
}

static void free_source(struct session *session)
{
	struct file_source *file = source_of(session);

	if (file->reader)
		perfdata_close(file->reader);
	vector_for_each(binary, &file->named)
		binary_release(*binary);
	vector_free(&file->named);
	contents_deinit(&file->contents);
	free(file->path);
	free(file);
}

static const struct source_ops file_ops = { .name = path_of, .free = free_source };

static struct error *apply_build_ids(struct file_source *file)
{
	while (file->build_ids_applied < file->contents.build_ids.count) {
		const struct build_id_entry *entry =
			&file->contents.build_ids.items[file->build_ids_applied++];

		TRY(binaries_expect(file->session->binaries, entry->path, &entry->build_id,
				    entry->is_kernel));
	}
	return NULL;
}

static struct error *apply_saved_names(struct file_source *file)
{
	TRY(vector_reserve(&file->named, file->contents.binaries.count));
	vector_for_each(saved, &file->contents.binaries) {
		struct binary *binary;

		TRY(binaries_get(file->session->binaries, &saved->identity, &binary));
		file->named.items[file->named.count++] = binary;
		vector_for_each(name, &saved->names)
			TRY(binary_add_saved_name(binary, name));
	}
	return NULL;
}

struct error *session_open_file(struct workspace *workspace, const char *path,
				const struct session_options *options, struct session **result)
{
	struct file_source *file;
	struct session *session;
	struct slice *first;

	TRY(session_new(workspace, options, &session));
	TRY_ALLOC(file = malloc(sizeof(*file)));
	*file = (struct file_source){ { &file_ops }, .session = session, .host = THIS_HOST };
	session->source = &file->source;
	TRY_ALLOC(file->path = strdup(strcmp(path, "-") != 0 ? path : "standard input"));
	TRY(perfdata_open(path, &session->recording, &file->contents, &session->notes,
			  &file->reader));

	struct binaries_config config = { .recorded_before =
						  perfdata_progress(file->reader).modified };

	if (!file->contents.binaries.count)
		config.sample_times = file->contents.sample_times;
	if (!options->chosen_event || !strchr(options->chosen_event, '/'))
		TRY(recording_merge_core_types(&session->recording));
	TRY(session_begin(session, &file->host, config));
	TRY(apply_build_ids(file));
	TRY(apply_saved_names(file));
	if (file->contents.span.to && !options->begins_at_first_sample)
		TRY(history_slice_for(&session->history, file->contents.span.from, &first));
	*result = session;
	return NULL;
}

static struct error *add_record(void *context, const struct record *record)
{
	struct file_source *file = context;

	/* A pipe brings its build-ids among the records. */
	TRY(apply_build_ids(file));
	return session_add_record(file->session, record);
}

static struct error *add_series(struct session *session, const struct contents *contents)
{
	vector_for_each(reading, &contents->readings)
		TRY(history_add_reading(&session->history, reading->interval, reading->changes,
					session_counter_cells(session)));
	vector_for_each(saved, &contents->losses)
		TRY(session_add_losses(session, saved->time,
				       &(struct losses){ .overwritten = saved->overwritten,
							 .skipped = saved->skipped,
							 .thinned = saved->thinned }));
	vector_for_each(gap, &contents->gaps)
		TRY(vector_push(&session->history.gaps, *gap));
	return NULL;
}

static struct error *finish(struct file_source *file, uint64_t end)
{
	perfdata_close(TAKE(file->reader));
	TRY(apply_build_ids(file));
	return session_finish(file->session, end);
}

struct error *session_stop_loading(struct session *session)
{
	return finish(source_of(session), 0);
}

struct error *session_load_more(struct session *session, bool *done)
{
	struct file_source *file = source_of(session);

	TRY(error_wrap(perfdata_read(file->reader, add_record, file, done), "%s", file->path));
	if (!*done)
		return NULL;
	TRY(add_series(session, &file->contents));
	return finish(file, file->contents.span.to);
}

struct perfdata_progress session_load_progress(const struct session *session)
{
	return perfdata_progress(source_of(session)->reader);
}

const struct contents *session_file_contents(const struct session *session)
{
	return &source_of(session)->contents;
}
