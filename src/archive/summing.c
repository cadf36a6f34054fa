#include "archive/summing.h"

#include "archive/sample_reader.h"
#include "archive/sums_reader.h"
#include "archive/sums_writer.h"

struct scratch {
	struct workspace workspace;
	struct loader loader;
};

static struct error *scratch_init(struct scratch *scratch, const struct summing *summing)
{
	struct loader_options options = { .is_for_sums = true };
	struct session *session;
	struct slice *first;

	memcpy(options.ranges, summing->ranges, sizeof(options.ranges));
	TRY(workspace_init(&scratch->workspace));
	TRY(session_new(&scratch->workspace,
			&(struct session_options){ .leaves_only = summing->leaves_only },
			&session));
	TRY(loader_init(&scratch->loader, session, options));
	/* A span can begin long before its segment, and the history would cut it at its origin. */
	return history_slice_for(&session->history, SLICE_LENGTH, &first);
}

static void scratch_deinit(struct scratch *scratch)
{
	loader_deinit(&scratch->loader);
	workspace_deinit(&scratch->workspace);
}

static struct error *read_all(struct sample_reader *reader, const atomic_bool *is_cancelled)
{
	for (bool is_done = false; !is_done;) {
		if (is_cancelled && *is_cancelled)
			return error_code(ECANCELED, "it is no longer wanted");
		TRY(sample_reader_step(reader, &is_done));
	}
	return NULL;
}

struct error *sum_samples(struct sums *sums, struct cursor file, const struct summing *summing,
			  uint64_t *sound_until)
{
	AUTO(scratch_deinit) struct scratch scratch = {};
	AUTO(sample_reader_deinit) struct sample_reader reader = {};

	TRY(scratch_init(&scratch, summing));
	TRY(sample_reader_open(&reader, &scratch.loader, file));

	struct error *damage = read_all(&reader, summing->is_cancelled);

	if (damage && (damage->code == ECANCELED || damage == error_no_memory()))
		return damage;

	struct error *error = sums_write(sums, &scratch.loader, reader.head.head, reader.times,
					 summing->keeps_cpus);

	if (error) {
		error_free(damage);
		return error;
	}
	*sound_until = reader.times.to;
	buffer_add(&sums->head, file.at, file.left - reader.chunks.chunks.left);
	return damage ? damage : buffer_check(&sums->head);
}

struct error *sum_sums(struct sums *sums, const struct sums *parts, size_t count)
{
	AUTO(scratch_deinit) struct scratch scratch = {};
	AUTO(sums_reader_deinit) struct sums_reader reader = {};
	struct time_range times = {};

	TRY(scratch_init(&scratch, &(struct summing){ .ranges = { ALL_TIME } }));
	sums_reader_init(&reader, &scratch.loader, NO_SUMS_LIMITS);
	for (const struct sums *part = parts; part < parts + count; part++) {
		TRY(sums_reader_open(&reader, part));
		for (bool is_done = false; !is_done;)
			TRY(sums_reader_step(&reader, &is_done));
		times = time_range_union(times, reader.times);
	}
	return sums_write(sums, &scratch.loader, reader.head.head, times, false);
}
