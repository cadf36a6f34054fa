#include "session/transcript.h"

#include "host/kernel.h"
#include "symbols/request.h"

#define WRITE_SIZE (256 * KIB)
#define MAX_SERIES_BYTES (8 * MIB)
#define MAX_LOSS_ENTRIES 100000

struct error *transcript_begin(struct transcript *transcript, struct session *session, int fd,
			       const char *name, bool is_stream)
{
	*transcript = (struct transcript){ .session = session };
	TRY_ALLOC(transcript->totals =
			  calloc(session_counter_cells(session) + 1, sizeof(*transcript->totals)));
	TRY(perfdata_create(fd, name, is_stream, &session->recording, &transcript->writer));
	replay_init(&transcript->replay, &session->history, transcript->writer);
	/* The image is mapped once, before any sample, so a worker may look at it. */
	return session->machine.kernel.spans.count
		       ? replay_kernel(&transcript->replay,
				       session->machine.kernel.spans.items[0].mapping)
		       : NULL;
}

static const struct hit *hit_at(const struct transcript *transcript, uint32_t number)
{
	return table_at(&transcript->replay.hits, number);
}

void transcript_deinit(struct transcript *transcript)
{
	while (transcript->hits_held)
		binary_unuse(hit_at(transcript, --transcript->hits_held)->key.binary);
	replay_deinit(&transcript->replay);
	if (transcript->writer)
		perfdata_writer_free(transcript->writer);
	contents_deinit(&transcript->contents);
	vector_free(&transcript->binaries);
	free(transcript->totals);
	*transcript = (struct transcript){};
}

static void merge_reading(struct saved_reading *into, struct time_range interval,
			  const struct counter_value *changes, size_t cells)
{
	into->interval.to = interval.to;
	for (size_t i = 0; i < cells; i++)
		counter_add(&into->changes[i], &changes[i]);
}

static void halve_series(struct transcript *transcript, size_t cells)
{
	struct saved_reading *readings = transcript->contents.readings.items;
	size_t count = transcript->contents.readings.count;

	for (size_t i = 0; i < count; i++) {
		if (i % 2 == 0) {
			readings[i / 2] = readings[i];
			continue;
		}
		merge_reading(&readings[i / 2], readings[i].interval, readings[i].changes, cells);
		free(readings[i].changes);
	}
	transcript->contents.readings.count = (count + 1) / 2;
	transcript->reading_length = time_range_length(readings[0].interval);
}

static struct error *add_reading(struct transcript *transcript, const struct reading *reading)
{
	__auto_type series = &transcript->contents.readings;
	size_t cells = reading->count;

	for (size_t i = 0; i < cells; i++)
		counter_add(&transcript->totals[i], &reading->changes[i]);
	if (series->count > 1 &&
	    series->count * (cells + 2) * sizeof(*reading->changes) > MAX_SERIES_BYTES)
		halve_series(transcript, cells);
	if (!series->count ||
	    time_range_length(vector_last(series)->interval) >= transcript->reading_length) {
		struct saved_reading saved = { .interval = reading->interval };

		TRY(vector_reserve(series, series->count + 1));
		TRY_ALLOC(saved.changes = calloc(cells + 1, sizeof(*saved.changes)));
		series->items[series->count++] = saved;
	}
	merge_reading(vector_last(series), reading->interval, reading->changes, cells);
	return NULL;
}

static struct error *add_losses(struct contents *contents, const struct slice *slice)
{
	if (!slice->losses.overwritten && !slice->losses.skipped)
		return NULL;
	if (contents->losses.count < MAX_LOSS_ENTRIES)
		TRY(vector_push(&contents->losses, (struct saved_losses){ .time = slice->start }));
	vector_last(&contents->losses)->overwritten += slice->losses.overwritten;
	vector_last(&contents->losses)->skipped += slice->losses.skipped;
	return NULL;
}

/* @hole has no slices. In a file, that is no gap unless the file says so. */
static struct error *add_gaps(struct contents *contents, const struct history *history,
			      struct time_range hole)
{
	if (history->is_continuous)
		return vector_push(&contents->gaps, hole);
	vector_for_each(gap, &history->gaps)
		if (time_range_length(time_range_overlap(*gap, hole)))
			TRY(vector_push(&contents->gaps, time_range_overlap(*gap, hole)));
	return NULL;
}

struct error *transcript_add(struct transcript *transcript, const slice_vector *slices)
{
	struct replay *replay = &transcript->replay;
	struct contents *contents = &transcript->contents;

	replay_forget_frames(replay);
	vector_for_each(at, slices) {
		const struct slice *slice = *at;

		if (!contents->span.to) {
			contents->span.from = slice->start;
			TRY(perfdata_write_counters(transcript->writer, slice->start, NULL));
		} else if (slice->start > contents->span.to) {
			TRY(add_gaps(contents, replay->history,
				     (struct time_range){ contents->span.to, slice->start }));
		}
		contents->span.to = slice->start + SLICE_LENGTH;
		TRY(replay_slice(replay, slice));
		TRY(add_losses(contents, slice));
		if (slice->reading)
			TRY(add_reading(transcript, slice->reading));
		if (replay->records.size >= WRITE_SIZE)
			TRY(perfdata_write(transcript->writer, &replay->records));
	}
	return replay->records.size ? perfdata_write(transcript->writer, &replay->records) : NULL;
}

void transcript_hold(struct transcript *transcript)
{
	while (transcript->hits_held < transcript->replay.hits.count)
		binary_use_again(hit_at(transcript, transcript->hits_held++)->key.binary);
}

static struct error *function_of(const struct hit *hit, const struct function **function)
{
	return binary_function_at(hit->key.binary, hit->key.offset, hit->key.version,
				  hit->key.is_return, function);
}

static struct error *add_build_id(struct contents *contents, const struct binary_identity *identity)
{
	struct build_id_entry entry = { identity->build_id,
					identity->kind == BINARY_KERNEL ||
						identity->kind == BINARY_MODULE,
					NULL };

	TRY(vector_reserve(&contents->build_ids, contents->build_ids.count + 1));
	TRY_ALLOC(entry.path =
			  strdup(identity->kind == BINARY_KERNEL ? KERNEL_PATH : identity->path));
	return vector_push(&contents->build_ids, entry);
}

static uint64_t path_key(const struct binary *binary)
{
	struct path path = path_undeleted(binary->identity.path);

	return hash_bytes(path.text, strlen(path.text));
}

/* Readers apply an entry to every file of its path that has no id, so such a path gets none. */
static struct error *add_build_ids(struct transcript *transcript)
{
	AUTO(map_deinit) struct map bare_paths = {};

	vector_for_each(binary, &transcript->binaries)
		if (!(*binary)->identity.build_id.size)
			TRY(map_set(&bare_paths, path_key(*binary), 1));
	vector_for_each(binary, &transcript->binaries)
		if (!map_get(&bare_paths, path_key(*binary)))
			TRY(add_build_id(&transcript->contents, &(*binary)->identity));
	return NULL;
}

static struct error *add_binary(struct transcript *transcript, struct binary *binary)
{
	struct contents *contents = &transcript->contents;
	struct saved_binary saved = {};

	TRY(vector_push(&transcript->binaries, binary));
	TRY(replay_identity(&transcript->replay, binary, &saved.identity));
	TRY(vector_reserve(&contents->binaries, contents->binaries.count + 1));
	TRY_ALLOC(saved.identity.path = strdup(saved.identity.path));
	return vector_push(&contents->binaries, saved);
}

/* @seen maps each binary to its position plus one, and each saved function to 1. */
static struct error *add_name(struct transcript *transcript, const struct hit *hit,
			      struct map *seen)
{
	struct binary *binary = hit->key.binary;
	const struct function *function;

	if (!map_get(seen, (uintptr_t)binary)) {
		TRY(add_binary(transcript, binary));
		TRY(map_set(seen, (uintptr_t)binary, transcript->contents.binaries.count));
	}
	TRY(function_of(hit, &function));

	struct saved_binary *saved =
		&transcript->contents.binaries.items[map_get(seen, (uintptr_t)binary) - 1];
	struct saved_name name = {
		function->start, 0,   function->size, function->twin, function->binding,
		function->kind,	 NULL
	};

	/* What a JIT address is called depends on the time. */
	if (binary->identity.kind == BINARY_JIT) {
		name.start = hit->key.offset - hit->key.is_return;
		name.size = 1;
		name.since = hit->first_time;
	} else if (map_get(seen, (uintptr_t)function)) {
		return NULL;
	}
	TRY(map_set(seen, (uintptr_t)function, 1));
	TRY(vector_reserve(&saved->names, saved->names.count + 1));
	TRY_ALLOC(name.name = strdup(function->name->text));
	return vector_push(&saved->names, name);
}

struct error *transcript_name(struct transcript *transcript, bool *ready)
{
	AUTO(map_deinit) struct map seen = {};
	struct binaries *binaries = transcript->session->binaries;
	uint32_t count = transcript->replay.hits.count;
	const struct function *function;

	TRY(binaries_refresh(binaries, clock_now(), true));
	*ready = true;
	for (uint32_t i = 0; i < count; i++) {
		TRY(function_of(hit_at(transcript, i), &function));
		*ready &= function->kind != FUNCTION_PENDING;
	}
	for (uint32_t i = 0; *ready && i < count; i++)
		TRY(add_name(transcript, hit_at(transcript, i), &seen));
	return *ready ? add_build_ids(transcript) : NULL;
}

struct error *transcript_finish(struct transcript *transcript, uint64_t end)
{
	struct contents *contents = &transcript->contents;

	contents->sample_times = transcript->replay.sample_times;
	contents->span.to = MIN(contents->span.to, end);
	TRY(perfdata_write_counters(transcript->writer,
				    MAX(contents->span.to, transcript->replay.time),
				    transcript->totals));
	return perfdata_finish(transcript->writer, contents);
}

void transcript_store_binaries(struct transcript *transcript)
{
	binaries_store(transcript->session->binaries, transcript->binaries.items,
		       transcript->binaries.count);
}
