#include "save/saver.h"

#include "base/directory.h"
#include "base/output.h"
#include "base/text.h"
#include "base/units.h"
#include "record/wall_clock.h"
#include "save/dump.h"

enum save_step { SAVE_RECORDS, SAVE_NAMES, SAVE_ENDING, SAVE_DONE };

struct save {
	struct job job;
	struct session *session;
	struct recording recording; /* a shallow copy, as the session may add events meanwhile */
	const char *path;
	struct selection selection;
	struct time_range times; /* by the records' clock */
	enum save_step step;
	bool is_whole, is_running, is_zoomed;
	struct map shown_cmdlines; /* if it is zoomed */
	struct output output;
	struct dump dump;
	struct error *error;
};

static struct error *write_records(struct save *save)
{
	struct output *output = &save->output;

	TRY(output_open(output, save->path, OUTPUT_KEEP_OLD));
	TRY(dump_begin(&save->dump, save->session, &save->recording, output->fd, output->path.text,
		       output_is_stream(output)));
	save->dump.replay.shown_cmdlines = save->is_zoomed ? &save->shown_cmdlines : NULL;
	return dump_add(&save->dump, &save->selection);
}

static void run_step(struct job *job)
{
	struct save *save = CONTAINER_OF(job, struct save, job);

	if (save->step == SAVE_RECORDS)
		save->error = write_records(save);
	else
		save->error =
			dump_finish(&save->dump, save->times.to) ?: output_commit(&save->output);
}

static void finish_step(struct job *job)
{
	struct save *save = CONTAINER_OF(job, struct save, job);

	save->is_running = false;
	save->step = save->error ? SAVE_DONE : save->step + 1;
}

static void free_save(struct save *save)
{
	dump_deinit(&save->dump);
	output_close(&save->output);
	map_deinit(&save->shown_cmdlines);
	selection_deinit(&save->selection);
	free(save);
}

struct error *saver_request(struct saver *saver, struct time_range range,
			    struct map *shown_cmdlines)
{
	struct history *history = &saver->session->history;
	bool is_whole = !range.from && range.to == UINT64_MAX;
	struct save *save;

	saver->requests++;
	if (saver->queue.count > MAX_WAITING_SAVES) {
		if (!is_whole)
			return error_new("%d saves are waiting already, which is the limit",
					 MAX_WAITING_SAVES);
		if ((*vector_last(&saver->queue))->is_whole)
			free_save(saver->queue.items[--saver->queue.count]);
	}
	TRY(vector_reserve(&saver->queue, saver->queue.count + 1));
	TRY_ALLOC(save = calloc(1, sizeof(*save)));
	save->job = (struct job){ .run = run_step, .finish = finish_step };
	save->session = saver->session;
	save->recording = saver->session->recording;
	save->path = saver->config.path;
	save->times =
		(struct time_range){ history->origin + range.from,
				     MIN(saturating_add(history->origin, range.to), history->end) };
	recording_forget_clock_steps(&save->recording, save->times.to);
	save->is_whole = is_whole;
	save->is_zoomed = shown_cmdlines;
	if (shown_cmdlines) {
		save->shown_cmdlines = TAKE_OR(*shown_cmdlines, (struct map){});
		/* perf's own command line ends in that of the command that it ran. */
		save->recording.command_line.count = 0;
	}
	save->output = OUTPUT_CLOSED;

	struct error *error = selection_init(&save->selection, history, range, DUMP_SELECTION);

	if (error)
		free_save(save);
	else
		saver->queue.items[saver->queue.count++] = save;
	return error;
}

static bool is_same_file(const char *path, const struct stat *known)
{
	struct stat status;

	return !lstat(path, &status) && status.st_dev == known->st_dev &&
	       status.st_ino == known->st_ino &&
	       timespec_nanoseconds(status.st_mtim) == timespec_nanoseconds(known->st_mtim);
}

/* Another ptop with the same output may have moved the file aside, so it is found by its inode. */
static struct error *remove_own_file(const struct output *output, const struct stat *known)
{
	AUTO(text_vector_free) text_vector names = {};
	struct path prefix = path_format("%s.", output->name);

	TRY(list_directory(output_sibling(output, ".").text, &names));
	vector_for_each(name, &names)
		if (starts_with(*name, prefix.text) &&
		    is_same_file(output_sibling(output, *name).text, known))
			unlinkat(output->directory, *name, 0);
	return NULL;
}

/* Remembers the new file, and removes our oldest. A file that has changed is no longer ours. */
static struct error *rotate(struct saver *saver, const struct output *output,
			    const struct stat *status)
{
	TRY(vector_push(&saver->files, *status));
	while (saver->files.count > saver->config.keep) {
		TRY(remove_own_file(output, saver->files.items));
		vector_splice(&saver->files, 0, 1, 0);
	}
	return NULL;
}

struct save_result save_result_of(const struct output *output, const struct dump *dump)
{
	struct stat status = {};

	fstat(output->fd, &status);
	return (struct save_result){
		.path = output->path,
		.old_path = *output->old ? output_sibling(output, output->old) : (struct path){},
		.samples = dump->replay.samples,
		.bytes = status.st_size,
		.duration = time_range_length(dump->contents.span),
	};
}

struct sentence save_result_text(const struct save_result *result)
{
	return format_sentence(
		"saved %s sample%s (%s%s%s) to %.900s%s%.900s", format_count(result->samples).text,
		result->samples == 1 ? "" : "s", format_duration(result->duration).text,
		result->bytes ? ", " : "", result->bytes ? format_size(result->bytes).text : "",
		result->path.text, *result->old_path.text ? "; the earlier one is " : "",
		result->old_path.text);
}

static void conclude(struct saver *saver, struct save *save, struct save_result *result)
{
	struct output *output = &save->output;
	struct stat status = {};

	*result = save_result_of(output, &save->dump);
	result->error = save->error;
	if (result->error)
		return;
	fstat(output->fd, &status);
	if (saver->config.store_binaries)
		dump_store_binaries(&save->dump);
	if (saver->config.keep && !output_is_stream(output))
		result->error = rotate(saver, output, &status);
}

bool saver_advance(struct saver *saver, struct save_result *result)
{
	struct save *save = saver->queue.count ? saver->queue.items[0] : NULL;
	bool ready = true;

	if (!save || save->is_running)
		return false;
	if (save->step == SAVE_NAMES) {
		save->error = dump_name(&save->dump, &ready);
		save->step = save->error ? SAVE_DONE : ready ? SAVE_ENDING : SAVE_NAMES;
	}
	if (save->step == SAVE_DONE) {
		conclude(saver, save, result);
		free_save(save);
		vector_splice(&saver->queue, 0, 1, 0);
		return true;
	}
	if (ready) {
		save->is_running = true;
		workers_submit(saver->session->workspace->workers, &save->job);
	}
	return false;
}

bool saver_wait(struct saver *saver, struct save_result *result)
{
	while (saver_is_busy(saver)) {
		if (saver_advance(saver, result))
			return true;
		workers_wait(saver->session->workspace->workers, true);
	}
	return false;
}

void saver_deinit(struct saver *saver)
{
	for (struct save_result result; saver_wait(saver, &result);)
		error_free(result.error);
	vector_free(&saver->queue);
	vector_free(&saver->files);
}
