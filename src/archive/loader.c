#include "archive/loader.h"

#include "archive/columns.h"
#include "archive/packing.h"
#include "perfdata/trailer.h"

/* Of more segments than this, with too many samples, only every so many are read. */
#define MAX_LOADED_SEGMENTS 300
/* Thinned samples share this many slices, as each slice takes memory. */
#define THINNED_SLICES 2000

struct archive_source {
	struct source source;
	char *path;
	struct host host;
	struct map named; /* the binaries, which are held so that their saved names stay */
	struct map names; /* the hashes of those, as each segment repeats the ones that it needs */
};

struct loader {
	struct session *session;
	struct time_range ranges[LOADED_RANGES]; /* by the wall clock, as the session's times are */
	uint64_t every, weight,
		grain; /* one sample in @every is taken, with @weight times its period */
	uint64_t random, last_run;
};

struct chunk {
	size_t sizes[COLUMN_KINDS];
};

/* One segment while it is read. */
struct unpacked {
	struct segment_head head;
	struct recording recording;
	struct unpacker *unpacker;
	struct buffer bytes;
	VECTOR(struct chunk) chunks;
	struct column_reader *reader;
	bool goes_on; /* the segment before it was of the same recorder */
};

static void unpacked_deinit(struct unpacked *segment)
{
	recording_deinit(&segment->recording);
	unpacker_free(segment->unpacker);
	buffer_deinit(&segment->bytes);
	vector_free(&segment->chunks);
	if (segment->reader)
		column_reader_deinit(segment->reader);
	free(segment->reader);
}

static struct archive_source *source_of(const struct session *session)
{
	return CONTAINER_OF(session->source, struct archive_source, source);
}

static const char *path_of(const struct session *session)
{
	return source_of(session)->path;
}

static void free_source(struct session *session)
{
	struct archive_source *source = source_of(session);

	map_for_each(slot, &source->named)
		binary_release(map_slot_pointer(slot));
	map_deinit(&source->named);
	map_deinit(&source->names);
	free(source->path);
	free(source);
}

static const struct source_ops archive_ops = { .name = path_of, .free = free_source };

static uint64_t to_wall(const struct unpacked *segment, uint64_t time)
{
	return segment->head.wall +
	       MIN(saturating_sub(time, segment->head.clock), MAX_SEGMENT_SLICES * SLICE_LENGTH);
}

static bool is_wanted(const struct loader *loader, struct time_range times)
{
	for (size_t i = 0; i < LOADED_RANGES; i++)
		if (time_range_length(time_range_overlap(times, loader->ranges[i])))
			return true;
	return false;
}

static bool is_wanted_at(const struct loader *loader, uint64_t time)
{
	return is_wanted(loader, (struct time_range){ time, time + 1 });
}

static struct error *unpack_chunk(struct unpacked *segment, struct cursor body)
{
	size_t end = segment->bytes.size;
	struct chunk chunk;

	cursor_varint(&body);
	for (uint64_t levels = cursor_varint(&body); levels && !body.overrun; levels--)
		cursor_varint(&body);
	for (enum column_kind kind = 0; kind < COLUMN_KINDS; kind++)
		end += chunk.sizes[kind] = (uint32_t)cursor_varint(&body);
	TRY(unpack(segment->unpacker, body, MIN(end, MAX_SEGMENT_BYTES), &segment->bytes));
	return segment->bytes.size == end ? vector_push(&segment->chunks, chunk)
					  : error_new("a chunk has the wrong size");
}

/* A chunk that is cut off at the end is what a kill leaves, and no damage. */
static struct error *unpack_chunks(struct unpacked *segment, struct cursor file)
{
	struct cursor body;
	enum chunk_type type;

	TRY(unpacker_new(&segment->unpacker));
	while ((type = chunk_next(&file, &body)) == CHUNK_DATA)
		TRY(unpack_chunk(segment, body));
	return type == CHUNK_NONE && file.left && !body.overrun
		       ? error_new("a checksum does not match")
		       : NULL;
}

static void describe_host(struct recording *to, const struct recording *from)
{
	memcpy(to->hostname, from->hostname, HOST_TEXT_SIZE);
	memcpy(to->release, from->release, HOST_TEXT_SIZE);
	memcpy(to->architecture, from->architecture, HOST_TEXT_SIZE);
	to->cpus_available = to->cpus_online = from->cpus_available;
	buffer_add(&to->tracing_data, from->tracing_data.data, from->tracing_data.size);
}

/* Runs may have had different events. Those of one name are one. */
static struct error *match_events(struct recording *all, struct unpacked *segment)
{
	if (!all->events.count)
		describe_host(all, &segment->recording);
	vector_for_each(layout, &segment->reader->decoder.layouts) {
		const struct event *event = &segment->recording.events.items[layout->event];

		for (layout->event = 0;
		     layout->event < all->events.count &&
		     strcmp(all->events.items[layout->event].name, event->name) != 0;)
			layout->event++;
		if (layout->event == all->events.count)
			TRY(recording_add_event(all, &event->attr, event->name));
	}
	return buffer_check(&all->tracing_data);
}

static struct error *hold_binary(struct session *session, const struct binary_identity *identity,
				 struct binary **binary)
{
	struct map *named = &source_of(session)->named;

	TRY(binaries_get(session->binaries, identity, binary));

	bool is_held = map_get(named, (uintptr_t)*binary);
	struct error *error = map_set_pointer(named, (uintptr_t)*binary, *binary);

	if (is_held || error)
		binary_release(*binary);
	return error;
}

static struct error *add_name(struct archive_source *source, struct binary *binary,
			      const struct saved_name *name)
{
	uint64_t facts[] = { (uintptr_t)binary, name->start,
			     name->size,	name->since,
			     name->kind,	hash_bytes(name->name, strlen(name->name)) };
	uint64_t hash = hash_bytes(facts, sizeof(facts));

	if (map_get(&source->names, hash))
		return NULL;
	TRY(map_set(&source->names, hash, true));
	return binary_add_saved_name(binary, name);
}

static struct error *add_names(struct loader *loader, const struct unpacked *segment,
			       struct contents *contents)
{
	struct binary *binary;

	vector_for_each(saved, &contents->binaries) {
		TRY(hold_binary(loader->session, &saved->identity, &binary));
		vector_for_each(name, &saved->names) {
			name->since = name->since ? to_wall(segment, name->since) : 0;
			TRY(add_name(source_of(loader->session), binary, name));
		}
	}
	return NULL;
}

/* The first run's counters are the session's, and another's count only if they are the same. */
static struct error *match_counters(struct recording *all, const struct recording *own,
				    bool *is_same)
{
	if (!all->cpus_watched) {
		all->cpus_watched = own->cpus_watched;
		all->counts_tasks = own->counts_tasks;
		all->is_of_cgroup = own->is_of_cgroup;
	}
	for (size_t i = all->counters.count ? own->counters.count : 0; i < own->counters.count; i++)
		TRY(recording_add_counter(all, own->counters.items[i]));
	*is_same = all->counters.count == own->counters.count &&
		   all->cpus_available == own->cpus_available;
	for (size_t i = 0; *is_same && i < all->counters.count; i++)
		*is_same = !strcmp(all->counters.items[i].name, own->counters.items[i].name);
	return NULL;
}

static struct error *add_trailer(struct loader *loader, struct unpacked *segment,
				 struct cursor trailer)
{
	AUTO(contents_deinit) struct contents contents = {};
	struct session *session = loader->session;
	bool has_same_counters;

	cursor_take(&trailer, TRAILER_HEAD_SIZE);
	trailer.left = saturating_sub(trailer.left, TRAILER_FOOT_SIZE);
	TRY(trailer_decode(&trailer, &segment->recording, &contents));
	TRY(add_names(loader, segment, &contents));
	TRY(match_counters(&session->recording, &segment->recording, &has_same_counters));
	vector_for_each(reading, &contents.readings) {
		struct time_range interval = { to_wall(segment, reading->interval.from),
					       to_wall(segment, reading->interval.to) };

		if (has_same_counters && loader->weight == 1 && is_wanted(loader, interval))
			TRY(history_add_reading(&session->history, interval, reading->changes,
						session_counter_cells(session)));
	}
	vector_for_each(saved, &contents.losses)
		if (loader->weight == 1 && is_wanted_at(loader, to_wall(segment, saved->time)))
			TRY(session_add_losses(session, to_wall(segment, saved->time),
					       &(struct losses){ .overwritten = saved->overwritten,
								 .skipped = saved->skipped }));
	return NULL;
}

/* Each segment introduces its tasks anew, and those that go on must not begin again. */
static struct error *add_other(struct loader *loader, const struct unpacked *segment,
			       struct record *record)
{
	struct machine *machine = &loader->session->machine;
	const struct thread *known =
		segment->goes_on ? machine_find_thread(machine, record->tid) : NULL;
	bool goes_on =
		known && known->exited == STILL_RUNNING && known->process->pid == record->pid;

	if (record->type == PERF_RECORD_FORK && goes_on)
		return NULL;
	if (record->type == PERF_RECORD_COMM && goes_on &&
	    !strcmp(known->newest->name->text, record->comm))
		record->misc &= ~PERF_RECORD_MISC_COMM_EXEC;
	if (loader->weight == 1 && is_wanted_at(loader, record->time))
		return session_add_record(loader->session, record);
	return machine_apply(machine, record, NULL);
}

static struct error *add_sample(struct loader *loader, struct column_reader *reader,
				struct record *record)
{
	struct session *session = loader->session;
	bool is_wait = event_has_waits(&session->recording.events.items[record->layout->event]);
	struct time_range times = {
		record->time - (is_wait ? MIN(record->sample.period, record->time) : 0),
		saturating_add(record->time, is_wait ? record->sample.period : 1)
	};

	loader->random = loader->random * 6364136223846793005 + 1442695040888963407;
	if (!is_wanted(loader, times) || (is_wait && loader->weight > 1) ||
	    (loader->random >> 32) * loader->every >> 32) {
		TRY(record->sample.annex.left ? session_pass_sample(session, record) : NULL);
		return column_reader_skip_stack(reader);
	}
	TRY(column_reader_stack(reader, record));
	record->sample.period *= loader->weight;
	session->coarse_time = 0;
	for (size_t i = 0; i < LOADED_RANGES && loader->weight > 1; i++)
		if (record->time >= loader->ranges[i].from && record->time < loader->ranges[i].to)
			session->coarse_time =
				record->time -
				(record->time - loader->ranges[i].from) % loader->grain;
	return session_add_record(session, record);
}

static struct error *add_records(struct loader *loader, const struct unpacked *segment)
{
	struct record record = {};

	while (column_reader_has_more(segment->reader)) {
		TRY(column_reader_next(segment->reader, &record));
		record.time = to_wall(segment, record.time);
		TRY(record.type == PERF_RECORD_SAMPLE ? add_sample(loader, segment->reader, &record)
						      : add_other(loader, segment, &record));
	}
	return NULL;
}

/* All names come first, as a later chunk can have those of an earlier one. */
static struct error *add_chunks(struct loader *loader, struct unpacked *segment)
{
	for (int has_names = false; has_names <= true; has_names++) {
		struct cursor bytes = cursor_over(segment->bytes.data, segment->bytes.size, false);

		vector_for_each(chunk, &segment->chunks) {
			for (enum column_kind kind = 0; kind < COLUMN_KINDS; kind++)
				segment->reader->columns[kind] =
					cursor_split(&bytes, chunk->sizes[kind]);
			TRY(has_names ? add_records(loader, segment)
				      : add_trailer(loader, segment,
						    segment->reader->columns[COLUMN_TRAILER]));
		}
	}
	return NULL;
}

static struct error *add_segment(struct loader *loader, struct cursor file)
{
	AUTO(unpacked_deinit) struct unpacked segment = {};

	TRY(segment_head_decode(&file, &segment.head, &segment.recording));
	TRY_ALLOC(segment.reader = calloc(1, sizeof(*segment.reader)));
	TRY(column_reader_init(segment.reader, &segment.recording, segment.head.clock));
	TRY(match_events(&loader->session->recording, &segment));
	segment.goes_on = TAKE_OR(loader->last_run, segment.head.run) == segment.head.run;

	struct error *damage = unpack_chunks(&segment, file), *error = add_chunks(loader, &segment);

	machine_retire(&loader->session->machine, segment.head.wall);
	if (error)
		error_free(damage);
	return error ?: damage;
}

static struct error *begin(struct workspace *workspace, const char *path,
			   const struct session_options *options, struct session **result)
{
	struct archive_source *source;

	TRY(session_new(workspace, options, result));
	TRY_ALLOC(source = malloc(sizeof(*source)));
	*source = (struct archive_source){ { &archive_ops }, .host = THIS_HOST };
	(*result)->source = &source->source;
	(*result)->recording.wall_reference = (*result)->recording.clock_reference = 1;
	TRY_ALLOC(source->path = strdup(path));
	return session_begin(*result, &source->host, (struct binaries_config){});
}

static void plan_thinning(struct loader *loader, const struct archive *archive)
{
	double samples = 0;
	uint64_t segments = 0, longest = 0;

	vector_for_each(segment, &archive->segments) {
		segments += is_wanted(loader, segment->times);
		for (size_t i = 0; i < LOADED_RANGES && segment->summary.levels.count; i++)
			samples += (double)segment->summary.samples *
				   (double)time_range_length(
					   time_range_overlap(segment->times, loader->ranges[i])) /
				   (double)time_range_length(segment->times);
	}
	for (size_t i = 0; i < LOADED_RANGES; i++)
		longest = MAX(longest, time_range_length(loader->ranges[i]));

	uint64_t stride =
		samples > MAX_LOADED_SAMPLES ? (segments - 1) / MAX_LOADED_SEGMENTS + 1 : 1;

	loader->every = (uint64_t)(samples / MAX_LOADED_SAMPLES) / stride + 1;
	loader->weight = loader->every * stride;
	loader->grain = ROUND_UP(longest / THINNED_SLICES + 1, SLICE_LENGTH);
}

static struct error *add_file(struct loader *loader, const struct archive *archive,
			      const struct segment *segment)
{
	AUTO_BUFFER struct buffer file = {};

	return note_damage(archive, segment,
			   archive_read_segment(archive, segment, &file)
				   ?: add_segment(loader, cursor_over(file.data, file.size, false)),
			   &loader->session->notes);
}

static struct error *add_gaps(struct history *history, const struct archive *archive)
{
	uint64_t covered = archive->times.from;

	vector_for_each(segment, &archive->segments) {
		/* Rounding can put one slice between two segments of a run. */
		if (time_range_length(segment->times) &&
		    segment->times.from > covered + SLICE_LENGTH)
			TRY(vector_push(&history->gaps,
					(struct time_range){ covered, segment->times.from }));
		covered = MAX(covered, segment->times.to);
	}
	return NULL;
}

struct error *session_open_archive(struct workspace *workspace, const struct archive *archive,
				   const struct time_range *ranges,
				   const struct session_options *options, struct session **session)
{
	struct loader loader = { .last_run = UINT64_MAX };
	uint64_t origin = archive->times.from, passed = 0;
	struct slice *first;

	TRY(begin(workspace, archive->path.text, options, session));
	loader.session = *session;
	for (size_t i = 0; i < LOADED_RANGES; i++)
		loader.ranges[i] = time_range_overlap(
			archive->times,
			(struct time_range){ saturating_add(origin, ranges[i].from),
					     saturating_add(origin, ranges[i].to) });
	plan_thinning(&loader, archive);
	(*session)->thinning = loader.weight;
	if (loader.weight > loader.every)
		TRY(text_vector_note(&(*session)->notes,
				     "of more than a day, only some segments are read, so a brief "
				     "spike may be missed; the strip has all"));
	TRY(history_slice_for(&(*session)->history, origin, &first));
	vector_for_each(segment, &archive->segments)
		if (is_wanted(&loader, segment->times) &&
		    passed++ % (loader.weight / loader.every) == 0)
			TRY(add_file(&loader, archive, segment));
	/* Even a range without samples needs its events. */
	for (size_t i = archive->segments.count; i-- && !(*session)->recording.events.count;)
		TRY(add_file(&loader, archive, &archive->segments.items[i]));
	TRY(add_gaps(&(*session)->history, archive));
	return history_finish(&(*session)->history, archive->times.to);
}

struct error *session_open_segment(struct workspace *workspace, struct cursor file,
				   struct session **session)
{
	struct loader loader = {
		.ranges = { ALL_TIME }, .every = 1, .weight = 1, .last_run = UINT64_MAX
	};

	TRY(begin(workspace, "a segment", &(struct session_options){}, session));
	loader.session = *session;
	return add_segment(&loader, file) ?: history_finish(&(*session)->history, 0);
}
