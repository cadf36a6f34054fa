#include "save/recorder.h"

#include "base/shorten.h"
#include "record/encode.h"
#include "record/wall_clock.h"

#define WRITE_SIZE (256 * KIB)
#define MOST_SLICES_HELD 50
#define WAITS_FOR_EACH_SLICE_HELD 32
/* The symbols of the largest programs load well within this. */
#define NAME_TIMEOUT (60 * SECOND)

static struct recorder *recorder_of(struct sink *sink)
{
	return CONTAINER_OF(sink, struct recorder, sink);
}

static void encode_record(void *context, struct record *record, uint32_t event)
{
	struct recorder *recorder = context;

	record->layout = perfdata_layout(recorder->writer, event);
	record_encode(&recorder->records, record);
}

static struct error *begin_file(struct recorder *recorder, const struct recording *recording,
				int fd)
{
	const struct output *output = &recorder->output;

	TRY(perfdata_create(fd, output->path.text, output_is_stream(output), recording,
			    &recorder->writer));
	TRY(dump_init(&recorder->dump, recorder->sink.session, recording, encode_record, recorder));
	recorder->dump.stores_binaries = recorder->stores_binaries;
	return NULL;
}

static struct error *write_selection(struct recorder *recorder, const struct selection *selection)
{
	struct dump *dump = &recorder->dump;

	if (!time_range_length(selection->times))
		return NULL;
	if (!dump->contents.span.to)
		TRY(perfdata_write_counters(recorder->writer, selection->times.from, NULL));
	TRY(dump_begin_selection(dump, selection));
	for (size_t i = 0; i < selection->slices.count; i++) {
		TRY(dump_add_slice(dump, selection, i));
		if (recorder->records.size >= WRITE_SIZE)
			TRY(perfdata_write(recorder->writer, &recorder->records));
	}
	TRY(dump_end_selection(dump, selection));
	return perfdata_write(recorder->writer, &recorder->records);
}

/* Runs on a worker. */
static struct error *close_file(struct sink *sink)
{
	struct recorder *recorder = recorder_of(sink);
	struct dump *dump = &recorder->dump;
	struct contents *contents = &dump->contents;

	contents->sample_times = dump->replay.sample_times;
	contents->span.to = MIN(contents->span.to, recorder->end);
	TRY(perfdata_write_counters(recorder->writer, MAX(contents->span.to, dump->replay.time),
				    dump->totals));
	TRY(perfdata_finish(recorder->writer, contents));
	TRY(write_queue_drain(&recorder->queue));
	return output_commit(&recorder->output);
}

/* Takes the steps that follow the last record. */
static struct error *advance_ending(struct recorder *recorder, uint64_t now)
{
	struct sink *sink = &recorder->sink;
	bool lacks_names;

	if (sink->work)
		return NULL;
	TRY(TAKE(sink->work_error));
	if (recorder->stage == RECORDER_CLOSING) {
		dump_store_binaries(&recorder->dump);
		sink->is_done = true;
		return NULL;
	}
	TRY(binaries_refresh(sink->session->binaries, now, true));
	TRY(dump_add_names(&recorder->dump, &lacks_names));
	if (sink_awaits_names(sink, lacks_names, now))
		return NULL;
	TRY(names_add_build_ids(&recorder->dump.contents));
	recorder->stage = RECORDER_CLOSING;
	sink_offload(sink, close_file);
	return NULL;
}

static struct error *begin_following(struct sink *sink)
{
	struct recorder *recorder = recorder_of(sink);
	const struct output *output = &recorder->output;

	if (!output_is_stream(output))
		return begin_file(recorder, &sink->session->recording, output->fd);
	TRY(write_queue_open(&recorder->queue, output->fd, output->path.text));
	TRY(begin_file(recorder, &sink->session->recording, recorder->queue.fd));
	return write_queue_send(&recorder->queue);
}

static void drop_slices(struct recorder *recorder, const slice_vector *slices)
{
	vector_for_each(slice, slices) {
		struct losses losses = slice_losses(*slice, NO_EVENT);

		recorder->dropped += (*slice)->samples.count + losses_samples(&losses);
		recorder->sink.session->losses.lost += (*slice)->samples.count;
	}
}

static struct error *write_sealed(struct recorder *recorder)
{
	struct sink *sink = &recorder->sink;
	AUTO(selection_deinit) struct selection selection;

	TRY(selection_init(&selection, &sink->session->history, sink_unwritten_range(sink),
			   DUMP_SELECTION | SELECT_CONTINUED));
	if (!selection.slices.count)
		return NULL;
	sink->done_until = (*vector_last(&selection.slices))->start + SLICE_LENGTH;
	if (!sink->is_ending && write_queue_backlog(&recorder->queue) > MAX_RECORDER_BACKLOG) {
		drop_slices(recorder, &selection.slices);
		return NULL;
	}
	TRY(perfdata_add_late_events(recorder->writer));
	replay_lost(&recorder->dump.replay, 0, recorder->dropped);
	recorder->dropped = 0;
	TRY(write_selection(recorder, &selection));
	return dump_detach(&recorder->dump);
}

/* Each write repeats the threads that are asleep, so with many of those it comes seldom. */
static bool is_write_due(const struct sink *sink)
{
	size_t sleepers = sink->session->history.open_spans[SPAN_WAIT].count;

	return sink_unwritten_slices(sink).count >=
	       MIN(sleepers / WAITS_FOR_EACH_SLICE_HELD, MOST_SLICES_HELD);
}

static struct error *advance_following(struct sink *sink, uint64_t now)
{
	struct recorder *recorder = recorder_of(sink);

	if (recorder->stage != RECORDER_WRITING)
		return advance_ending(recorder, now);
	if (sink->is_ending || is_write_due(sink))
		TRY(write_sealed(recorder));
	TRY(write_queue_send(&recorder->queue));
	if (!sink->is_ending) {
		sink->awaited_fd = write_queue_awaited_fd(&recorder->queue);
		return NULL;
	}
	/* Samples that were dropped just before the end have had no later write to tell of them. */
	replay_lost(&recorder->dump.replay, 0, recorder->dropped);
	TRY(perfdata_write(recorder->writer, &recorder->records));
	recorder->end = sink->session->history.end;
	recorder->stage = RECORDER_NAMING;
	return advance_ending(recorder, now);
}

/* Runs on a worker. */
static struct error *write_save(struct sink *sink)
{
	struct recorder *recorder = recorder_of(sink);

	TRY(output_open(&recorder->output, recorder->path, OUTPUT_KEEP_OLD));
	TRY(begin_file(recorder, &recorder->recording, recorder->output.fd));
	if (recorder->hides_cmdlines)
		recorder->dump.replay.shown_cmdlines = &recorder->shown_cmdlines;
	return write_selection(recorder, &recorder->selection);
}

static struct error *advance_save(struct sink *sink, uint64_t now)
{
	struct recorder *recorder = recorder_of(sink);

	if (recorder->stage != RECORDER_WRITING)
		return advance_ending(recorder, now);
	recorder->stage = RECORDER_NAMING;
	sink_offload(sink, write_save);
	return NULL;
}

struct save_result recorder_result(const struct recorder *recorder)
{
	const struct output *output = &recorder->output;
	struct stat status = {};

	fstat(output->fd, &status);
	return (struct save_result){
		.path = output->path,
		.old_path = *output->old ? output_sibling(output, output->old) : (struct path){},
		.samples = recorder->dump.replay.samples,
		.bytes = status.st_size,
		.duration = time_range_length(recorder->dump.contents.span),
	};
}

struct sentence save_result_text(const struct save_result *result)
{
	enum { MAX_SHOWN_PATH = 900 }; /* Two of them fit into a sentence. */

	return format_sentence("saved %s sample%s (%s%s%s) to %s%s%s",
			       format_count(result->samples).text, result->samples == 1 ? "" : "s",
			       format_duration(result->duration).text, result->bytes ? ", " : "",
			       result->bytes ? format_size(result->bytes).text : "",
			       text_abridged(result->path.text, MAX_SHOWN_PATH).text,
			       *result->old_path.text ? "; the earlier one is " : "",
			       text_abridged(result->old_path.text, MAX_SHOWN_PATH).text);
}

static struct sink_report report(struct sink *sink)
{
	struct recorder *recorder = recorder_of(sink);
	struct sink_report report = { .is_failure = !sink->is_done };

	if (sink->is_done) {
		struct save_result result = recorder_result(recorder);

		report.text = save_result_text(&result);
	} else if (*recorder->output.partial && recorder->dump.replay.samples) {
		report.text = format_sentence("what was written so far is in %s",
					      output_keep_partial(&recorder->output).text);
	}
	return report;
}

static void free_recorder(struct sink *sink)
{
	struct recorder *recorder = recorder_of(sink);

	dump_deinit(&recorder->dump);
	perfdata_writer_free(recorder->writer);
	buffer_deinit(&recorder->records);
	write_queue_close(&recorder->queue);
	output_close(&recorder->output);
	map_deinit(&recorder->shown_cmdlines);
	selection_deinit(&recorder->selection);
	free(recorder);
}

static const struct sink_ops following_ops = { .name_timeout = NAME_TIMEOUT,
					       .begin = begin_following,
					       .advance = advance_following,
					       .report = report,
					       .free = free_recorder };
static const struct sink_ops save_ops = { .name_timeout = NAME_TIMEOUT,
					  .advance = advance_save,
					  .free = free_recorder };

static struct error *allocate(const struct sink_ops *ops, const char *path, bool stores_binaries,
			      struct recorder **recorder)
{
	TRY_ALLOC(*recorder = malloc(sizeof(**recorder)));
	**recorder = (struct recorder){ .sink.ops = ops,
					.path = path,
					.stores_binaries = stores_binaries,
					.output = OUTPUT_CLOSED,
					.queue = WRITE_QUEUE_CLOSED };
	return NULL;
}

struct error *recorder_new(const char *path, bool stores_binaries, struct recorder **recorder)
{
	TRY(allocate(&following_ops, path, stores_binaries, recorder));
	return output_open(&(*recorder)->output, path, OUTPUT_KEEP_OLD);
}

struct error *recorder_new_save(const char *path, bool stores_binaries, struct session *session,
				struct time_range range, struct map *shown_cmdlines,
				struct recorder **recorder)
{
	struct history *history = &session->history;

	TRY(allocate(&save_ops, path, stores_binaries, recorder));

	struct recorder *save = *recorder;

	TRY(sink_begin(&save->sink, session, NULL));
	save->is_whole = time_range_is_all(range);
	save->end = MIN(saturating_add(history->origin, range.to), history->end);
	save->recording = session->recording;
	save->recording.events.capacity = save->recording.events.count;
	recording_forget_clock_steps(&save->recording, save->end);
	if (shown_cmdlines) {
		save->hides_cmdlines = true;
		save->shown_cmdlines = *shown_cmdlines;
		*shown_cmdlines = (struct map){};
		/* perf's own command line ends in that of the command that it ran. */
		save->recording.command_line.count = 0;
	}
	return selection_init(&save->selection, history, range, DUMP_SELECTION);
}
