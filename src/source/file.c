#include "source/file.h"

#include "perfdata/description.h"
#include "record/items.h"

/* The kernel's symbols take the longest to load, so they get the other processors first. */
#define SAMPLES_BEFORE_KERNEL_SYMBOLS 10000
#define SAMPLES_BEFORE_OTHER_SYMBOLS 200000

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

/*
 * A file whose recorder was killed lacks the names of its events, and the two that ptop makes
 * itself are known by their names. Each clock that the kernel samples for ptop is described as
 * leaving out idle time, so one that is not is that of an interpreter's stacks.
 */
static struct error *name_remote_events(struct recording *recording)
{
	for (size_t i = 1; i < recording->events.count; i++) {
		struct event *event = &recording->events.items[i];
		const struct perf_event_attr *attr = &event->attr;

		if (!*recording->release && attr->sample_max_stack == CHAINS_ARE_FINAL &&
		    attr->type == PERF_TYPE_SOFTWARE && attr->config == PERF_COUNT_SW_TASK_CLOCK &&
		    attr->sample_period && !attr->exclude_idle && event_is_unnamed(event))
			TRY(event_rename(event,
					 format_label("%.7s" REMOTE_EVENT_SUFFIX,
						      attr->config1 ? (const char *)&attr->config1
								    : "python")
						 .text));
	}
	return NULL;
}

/* The events that BPF reports have their names in their attributes too. */
static struct error *name_reported_events(struct recording *recording)
{
	vector_for_each(event, &recording->events) {
		const struct perf_event_attr *attr = &event->attr;

		if (attr->sample_max_stack == CHAINS_ARE_FINAL &&
		    attr->type == PERF_TYPE_SOFTWARE && attr->config == PERF_COUNT_SW_BPF_OUTPUT &&
		    attr->config1 && event_is_unnamed(event))
			TRY(event_rename(event,
					 format_label("%.8s", (const char *)&attr->config1).text));
	}
	return NULL;
}

/* Without its name, the event of waits differs from context switches only in its samples. */
static struct error *name_wait_event(struct recording *recording, const struct record *sample)
{
	struct event *event = &recording->events.items[sample->layout->event];

	if (event->unit != UNIT_OCCURRENCES || !items_have(sample->sample.items, ITEM_WAIT))
		return NULL;
	return event_rename(event, WAIT_EVENT);
}

/*
 * Symbols can take as long to load as a large file, so workers do it meanwhile. With a build-id
 * known, nothing later in the file can change where they come from.
 */
static struct error *preload_symbols(struct stacks *stacks, enum binary_kind kind)
{
	const struct function *function;

	pool_for_each(id, &stacks->frames) {
		struct frame *frame = frame_at(stacks, id);
		const struct binary *binary = frame_binary(&frame->key);

		if (binary && binary->identity.kind == kind && binary->identity.build_id.size)
			TRY(frame_function(frame, &function));
	}
	return NULL;
}

static struct error *add_records(void *context, struct record *records, size_t count)
{
	struct file_source *file = context;
	struct session *session = file->session;
	uint64_t before = session->samples;

	/* A pipe brings its build-ids among the records. */
	TRY(apply_build_ids(file));
	for (const struct record *record = records; record < records + count; record++)
		if (record->type == PERF_RECORD_SAMPLE && UNLIKELY(record->sample.items.left))
			TRY(name_wait_event(&session->recording, record));
	TRY(session_add_records(session, records, count));
	if (before < SAMPLES_BEFORE_KERNEL_SYMBOLS &&
	    session->samples >= SAMPLES_BEFORE_KERNEL_SYMBOLS)
		return preload_symbols(&session->history.stacks, BINARY_KERNEL);
	if (before < SAMPLES_BEFORE_OTHER_SYMBOLS &&
	    session->samples >= SAMPLES_BEFORE_OTHER_SYMBOLS)
		return preload_symbols(&session->history.stacks, BINARY_FILE);
	return NULL;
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
	vector_for_each(pause, &contents->pauses)
		TRY(vector_push(&session->history.pauses, *pause));
	if (contents->waits_since)
		history_note_waits(&session->history, contents->waits_since);
	return NULL;
}

static struct error *finish(struct file_source *file, uint64_t end)
{
	perfdata_close(TAKE(file->reader));
	TRY(apply_build_ids(file));
	return session_finish(file->session, end);
}

static struct error *stop(struct session *session)
{
	return source_of(session)->reader ? finish(source_of(session), 0) : NULL;
}

static struct error *step(struct session *session)
{
	struct file_source *file = source_of(session);
	bool done;

	if (!file->reader)
		return NULL;
	TRY(error_wrap(perfdata_read(file->reader, add_records, file, &done), "%s", file->path));
	if (!done)
		return NULL;
	TRY(add_series(session, &file->contents));
	return finish(file, file->contents.span.to);
}

static uint64_t deadline(const struct session *session)
{
	return source_of(session)->reader ? 0 : UINT64_MAX;
}

static struct source_progress progress(const struct session *session)
{
	if (!source_of(session)->reader)
		return (struct source_progress){};

	struct perfdata_progress progress = perfdata_progress(source_of(session)->reader);

	return (struct source_progress){ .read = progress.read,
					 .size = progress.size,
					 .is_loading = true };
}

static const struct source_ops file_ops = { .name = path_of,
					    .step = step,
					    .deadline = deadline,
					    .stop = stop,
					    .progress = progress,
					    .free = free_source };

struct error *session_open_file(struct workspace *workspace, const char *path,
				const struct session_options *options, struct session **result)
{
	struct file_source *file;
	struct session *session;
	struct slice *first;

	TRY(session_new(workspace, options, &session));
	TRY_ALLOC(file = malloc(sizeof(*file)));
	*file = (struct file_source){ .source.ops = &file_ops,
				      .session = session,
				      .host = THIS_HOST };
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
	TRY(name_remote_events(&session->recording));
	TRY(name_reported_events(&session->recording));
	TRY(session_begin(session, &file->host, config));
	TRY(apply_build_ids(file));
	TRY(apply_saved_names(file));
	/* The sample of a wait is written at its end, but it counts from where the wait began. */
	if (file->contents.span.to &&
	    (!options->begins_at_first_sample || recording_has_waits(&session->recording)))
		TRY(history_slice_for(&session->history, file->contents.span.from, &first));
	*result = session;
	return NULL;
}

const struct contents *session_file_contents(const struct session *session)
{
	return &source_of(session)->contents;
}
