#include "archive/loader.h"

#include "archive/chunk_reader.h"
#include "perfdata/trailer.h"
#include "session/saved_waits.h"

struct archive_source {
	struct source source;
	char *path;
	struct host host;
	struct map named; /* the binaries, which are held so that their saved names stay */
	struct map names; /* the hashes of those, as each segment repeats the ones that it needs */
};

struct loader {
	struct session *session; /* Its times are those of the wall clock. */
	struct thinning thinning;
	uint64_t last_run;
};

/* One segment while it is read. */
struct open_segment {
	struct segment_head head;
	struct recording recording;
	struct cursor chunks; /* the file after the head */
	size_t sound_chunks;
	uint64_t sound_slices;
	struct column_reader *reader;
	bool goes_on; /* the segment before it was of the same recorder */
};

static void open_segment_deinit(struct open_segment *segment)
{
	recording_deinit(&segment->recording);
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

static uint64_t thinning_of(const struct session *session)
{
	return session->thinning;
}

static const struct source_ops archive_ops = { .name = path_of,
					       .thinning = thinning_of,
					       .free = free_source };

static uint64_t to_wall(const struct open_segment *segment, uint64_t time)
{
	return segment->head.wall +
	       MIN(saturating_sub(time, segment->head.clock), MAX_SEGMENT_SLICES * SLICE_LENGTH);
}

static bool is_wanted(const struct loader *loader, struct time_range times)
{
	return thinning_overlap(&loader->thinning, times);
}

static bool is_wanted_at(const struct loader *loader, uint64_t time)
{
	return is_wanted(loader, (struct time_range){ time, time + 1 });
}

static bool is_exact(const struct loader *loader)
{
	return loader->thinning.stride == 1;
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
static struct error *match_events(struct recording *all, struct open_segment *segment)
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

static struct error *add_names(struct loader *loader, const struct open_segment *segment,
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

/* Samples that are missing cannot be set against only some of those that came. */
static struct error *add_losses(struct loader *loader, uint64_t time,
				const struct saved_losses *saved)
{
	struct losses losses = { .thinned = saved->thinned };

	if (!is_wanted_at(loader, time))
		return NULL;
	if (!is_exact(loader))
		return session_add_losses(loader->session, thinning_time(&loader->thinning, time),
					  &losses);
	losses.overwritten = saved->overwritten;
	losses.skipped = saved->skipped;
	return session_add_losses(loader->session, time, &losses);
}

static struct error *add_trailer(struct loader *loader, struct open_segment *segment,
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

		if (has_same_counters && is_exact(loader) && is_wanted(loader, interval))
			TRY(history_add_reading(&session->history, interval, reading->changes,
						session_counter_cells(session)));
	}
	vector_for_each(saved, &contents.losses)
		TRY(add_losses(loader, to_wall(segment, saved->time), saved));
	return NULL;
}

/* Each segment introduces its tasks anew, and those that go on must not begin again. */
static struct error *add_other(struct loader *loader, const struct open_segment *segment,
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
	if (is_exact(loader) && is_wanted_at(loader, record->time))
		return session_add_record(loader->session, record);
	return machine_apply(machine, record, NULL);
}

static struct error *add_sample(struct loader *loader, struct column_reader *reader,
				struct record *record)
{
	struct session *session = loader->session;
	bool is_wait = event_has_waits(&session->recording.events.items[record->layout->event]);
	struct time_range times = { record->time, record->time + 1 };

	if (is_wait)
		times = saved_wait_times(record);

	bool is_kept = thinning_keeps(&loader->thinning) && is_wanted(loader, times);

	TRY(is_kept ? column_reader_stack(reader, record) : column_reader_skip_stack(reader));
	return session_add_thinned(
		session, record,
		&(struct thinned){
			.weight = is_kept ? loader->thinning.stride : 0,
			.time = thinning_time(&loader->thinning,
					      MAX(times.from, loader->session->history.origin)) });
}

static struct error *add_records(struct loader *loader, const struct open_segment *segment)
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

/* Stops at any damage, and leaves the number of the chunks before it. */
static struct error *add_trailers(struct loader *loader, struct open_segment *segment)
{
	AUTO(chunk_reader_deinit) struct chunk_reader chunks;
	bool has_chunk;

	TRY(chunk_reader_init(&chunks, segment->chunks));
	for (;;) {
		TRY(chunk_reader_next(&chunks, &has_chunk));
		if (!has_chunk)
			return NULL;
		TRY(add_trailer(loader, segment, chunks.columns[COLUMN_TRAILER]));
		segment->sound_chunks++;
		segment->sound_slices = chunks.slices;
	}
}

static struct error *add_sound_chunks(struct loader *loader, struct open_segment *segment)
{
	AUTO(chunk_reader_deinit) struct chunk_reader chunks;
	bool has_chunk;

	TRY(chunk_reader_init(&chunks, segment->chunks));
	for (size_t i = 0; i < segment->sound_chunks; i++) {
		TRY(chunk_reader_next(&chunks, &has_chunk));
		memcpy(segment->reader->columns, chunks.columns, sizeof(chunks.columns));
		TRY(add_records(loader, segment));
	}
	return NULL;
}

static struct error *note_clock_offset(struct session *session, struct segment_head head)
{
	uint64_t offset = head.wall - head.clock;

	if (session->clock_offsets.count && *vector_last(&session->clock_offsets) == offset)
		return NULL;
	return vector_push(&session->clock_offsets, offset);
}

/* Wall time must leave out the running of a time whose waits are not known. */
static struct error *note_waits(struct history *history, const struct open_segment *segment)
{
	range_vector *ranges = &history->without_waits;
	struct time_range times = { segment->head.wall,
				    segment->head.wall + segment->sound_slices * SLICE_LENGTH };

	vector_for_each(event, &segment->recording.events) {
		if (event_has_waits(event)) {
			history_note_waits(history, times.from);
			return NULL;
		}
	}
	if (!history->has_waits)
		return NULL;
	if (!ranges->count || times.from > vector_last(ranges)->to + SLICE_LENGTH)
		return vector_push(ranges, times);
	vector_last(ranges)->to = MAX(vector_last(ranges)->to, times.to);
	return NULL;
}

/* Sets @sound_until to the end of what could be read. */
static struct error *add_segment(struct loader *loader, struct cursor file, uint64_t *sound_until)
{
	AUTO(open_segment_deinit) struct open_segment segment = { .chunks = file };
	struct session *session = loader->session;

	TRY(segment_head_decode(&segment.chunks, &segment.head, &segment.recording));
	TRY_ALLOC(segment.reader = calloc(1, sizeof(*segment.reader)));
	TRY(column_reader_init(segment.reader, &segment.recording, segment.head.clock));
	TRY(match_events(&session->recording, &segment));
	TRY(note_clock_offset(session, segment.head));
	segment.goes_on = loader->last_run == segment.head.run;
	loader->last_run = segment.head.run;
	if (!segment.goes_on)
		loader->thinning.run_start = segment.head.wall;

	/* All names come first, as a later chunk can have those of an earlier one. */
	struct error *damage = add_trailers(loader, &segment);
	struct error *error =
		note_waits(&session->history, &segment) ?: add_sound_chunks(loader, &segment);

	*sound_until = segment.head.wall + segment.sound_slices * SLICE_LENGTH;
	machine_retire(&session->machine, segment.head.wall);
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

static struct error *add_file(struct loader *loader, const struct archive *archive,
			      const struct segment *segment)
{
	AUTO_BUFFER struct buffer file = {};
	struct time_range missing = segment->times;
	struct error *damage = archive_read_segment(archive, segment, &file);

	if (!damage)
		damage = add_segment(loader, cursor_over(file.data, file.size, false),
				     &missing.from);
	if (!damage)
		return NULL;
	if (segment->is_known_damaged && damage != error_no_memory())
		error_free(TAKE(damage));
	TRY(note_damage(archive, segment, damage, &loader->session->notes));
	return time_range_length(missing) ? vector_push(&loader->session->history.gaps, missing)
					  : NULL;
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
	struct slice *first;

	TRY(begin(workspace, archive->path.text, options, session));
	loader.session = *session;
	loader.thinning = thinning_for(*session, archive, ranges);
	TRY(history_slice_for(&(*session)->history, archive->times.from, &first));
	vector_for_each(segment, &archive->segments)
		if (is_wanted(&loader, segment->times))
			TRY(add_file(&loader, archive, segment));
	/* Even a range without samples needs its events. */
	for (size_t i = archive->segments.count; i-- && !(*session)->recording.events.count;)
		TRY(add_file(&loader, archive, &archive->segments.items[i]));
	TRY(add_gaps(&(*session)->history, archive));
	return session_finish(*session, archive->times.to);
}

struct error *session_open_segment(struct workspace *workspace, struct cursor file,
				   struct session **session)
{
	struct loader loader = { .last_run = UINT64_MAX };
	uint64_t end;

	TRY(begin(workspace, "a segment", &(struct session_options){}, session));
	loader.session = *session;
	loader.thinning = thinning_of_all(*session);
	return add_segment(&loader, file, &end) ?: session_finish(*session, 0);
}
