#include "save/saver.h"

#include "base/directory.h"
#include "base/text.h"

struct error *saver_request(struct saver *saver, struct time_range range,
			    struct map *shown_cmdlines)
{
	bool is_whole = time_range_is_all(range);
	struct recorder *save;

	saver->requests++;
	if (saver->queue.count > MAX_WAITING_SAVES) {
		if (!is_whole)
			return error_new("%d saves are waiting already, which is the limit",
					 MAX_WAITING_SAVES);
		if ((*vector_last(&saver->queue))->is_whole)
			sink_free(&saver->queue.items[--saver->queue.count]->sink);
	}
	TRY(vector_reserve(&saver->queue, saver->queue.count + 1));

	struct error *error = recorder_new_save(saver->config.path, saver->config.store_binaries,
						saver->session, range, shown_cmdlines, &save);

	if (!error)
		saver->queue.items[saver->queue.count++] = save;
	else if (save)
		sink_free(&save->sink);
	return error;
}

void saver_note_event(struct saver *saver, const char *name)
{
	struct recorder *save = *vector_last(&saver->queue);

	assert(save->stage == RECORDER_WRITING);
	text_copy(save->recording.shown_event, sizeof(save->recording.shown_event), name);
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
static struct error *rotate(struct saver *saver, const struct output *output)
{
	struct stat status = {};

	if (!saver->config.keep || output_is_stream(output))
		return NULL;
	fstat(output->fd, &status);
	TRY(vector_push(&saver->files, status));
	while (saver->files.count > saver->config.keep) {
		TRY(remove_own_file(output, saver->files.items));
		vector_splice(&saver->files, 0, 1, 0);
	}
	return NULL;
}

/* Takes the first save off the queue. It has ended with @error, or else is done. */
static void conclude(struct saver *saver, struct error *error, struct save_result *result)
{
	struct recorder *save = saver->queue.items[0];

	*result = recorder_result(save);
	result->error = error ? error : rotate(saver, &save->output);
	sink_free(&save->sink);
	vector_splice(&saver->queue, 0, 1, 0);
}

bool saver_advance(struct saver *saver, struct save_result *result)
{
	if (!saver_is_busy(saver))
		return false;

	struct sink *sink = &saver->queue.items[0]->sink;
	struct error *error = sink_advance(sink, clock_now());

	if (!error && !sink->is_done)
		return false;
	conclude(saver, error, result);
	return true;
}

bool saver_wait(struct saver *saver, struct save_result *result)
{
	if (!saver_is_busy(saver))
		return false;
	conclude(saver, sink_finish(&saver->queue.items[0]->sink), result);
	return true;
}

void saver_deinit(struct saver *saver)
{
	for (struct save_result result; saver_wait(saver, &result);)
		error_free(result.error);
	vector_free(&saver->queue);
	vector_free(&saver->files);
}
