#include "archive/loader.h"

#include "archive/chunk_reader.h"
#include "perfdata/trailer.h"
#include "record/items.h"
#include "session/oom_kills.h"
#include "session/saved_spans.h"
#include "session/saved_waits.h"

/* One segment while it is read. */
struct open_segment {
	struct segment_head head;
	struct recording recording;
	struct chunk_reader chunks;
	size_t sound_chunks;
	uint64_t sound_slices;
	struct column_reader *reader;
	struct saved_reading reading; /* the sum of those that share one rough time, so far */
	bool goes_on;		      /* the segment before it was of the same recorder */
};

static void open_segment_deinit(struct open_segment *segment)
{
	recording_deinit(&segment->recording);
	chunk_reader_deinit(&segment->chunks);
	free(segment->reading.changes);
	if (segment->reader)
		column_reader_deinit(segment->reader);
	free(segment->reader);
}

struct error *loader_init(struct loader *loader, struct session *session, struct thinning thinning)
{
	*loader = (struct loader){
		.session = session, .host = THIS_HOST, .thinning = thinning, .last_run = UINT64_MAX
	};
	/* Any two equal references say that the records' clock is the wall clock. */
	session->recording.wall_reference = session->recording.clock_reference = SECOND;
	return session_begin(session, &loader->host, (struct binaries_config){});
}

void loader_deinit(struct loader *loader)
{
	map_for_each(slot, &loader->named)
		binary_release(map_slot_pointer(slot));
	map_deinit(&loader->named);
	map_deinit(&loader->names);
	vector_free(&loader->clock_offsets);
	buffer_deinit(&loader->items);
}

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

static struct error *hold_binary(struct loader *loader, const struct binary_identity *identity,
				 struct binary **binary)
{
	struct map *named = &loader->named;

	TRY(binaries_get(loader->session->binaries, identity, binary));

	bool is_held = map_get(named, (uintptr_t)*binary);
	struct error *error = map_set_pointer(named, (uintptr_t)*binary, *binary);

	if (is_held || error)
		binary_release(*binary);
	return error;
}

static struct error *add_name(struct loader *loader, struct binary *binary,
			      const struct saved_name *name)
{
	uint64_t facts[] = { (uintptr_t)binary, name->start,
			     name->size,	name->since,
			     name->kind,	hash_bytes(name->name, strlen(name->name)) };
	uint64_t hash = hash_bytes(facts, sizeof(facts));

	if (map_get(&loader->names, hash))
		return NULL;
	TRY(map_set(&loader->names, hash, true));
	return binary_add_saved_name(binary, name);
}

static struct error *add_names(struct loader *loader, const struct open_segment *segment,
			       struct contents *contents)
{
	struct binary *binary;

	vector_for_each(saved, &contents->binaries) {
		TRY(hold_binary(loader, &saved->identity, &binary));
		vector_for_each(name, &saved->names) {
			name->since = name->since ? to_wall(segment, name->since) : 0;
			TRY(add_name(loader, binary, name));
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
	if (is_exact(loader)) {
		losses.overwritten = saved->overwritten;
		losses.skipped = saved->skipped;
	}
	return session_add_losses(loader->session, thinning_rough_time(&loader->thinning, time),
				  &losses);
}

static struct error *flush_reading(struct loader *loader, struct open_segment *segment)
{
	AUTO_FREE struct counter_value *changes = TAKE(segment->reading.changes);

	if (!changes)
		return NULL;
	return history_add_reading(&loader->session->history, segment->reading.interval, changes,
				   session_counter_cells(loader->session));
}

/* Each reading needs a slice, so over a long range those of one rough time are added up first. */
static struct error *add_reading(struct loader *loader, struct open_segment *segment,
				 struct saved_reading *reading)
{
	const struct thinning *thinning = &loader->thinning;
	struct saved_reading *sum = &segment->reading;

	if (sum->changes && thinning->is_rough &&
	    thinning_rough_time(thinning, sum->interval.from) ==
		    thinning_rough_time(thinning, reading->interval.from)) {
		sum->interval.to = reading->interval.to;
		for (size_t i = 0; i < session_counter_cells(loader->session); i++)
			counter_add(&sum->changes[i], &reading->changes[i]);
		return NULL;
	}
	TRY(flush_reading(loader, segment));
	sum->interval = reading->interval;
	sum->changes = TAKE(reading->changes);
	return NULL;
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
		reading->interval.from = to_wall(segment, reading->interval.from);
		reading->interval.to = to_wall(segment, reading->interval.to);
		if (has_same_counters && is_exact(loader) && is_wanted(loader, reading->interval))
			TRY(add_reading(loader, segment, reading));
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

static struct error *leave_out_memory(struct loader *loader, struct cursor *items)
{
	struct cursor item;

	loader->items.size = 0;
	for (uint64_t type; (type = items_next(items, &item)) != ITEM_END;)
		if (type != ITEM_RSS)
			items_add_bytes(&loader->items, type, item.at, item.left);
	*items = cursor_over(loader->items.data, loader->items.size, false);
	return buffer_check(&loader->items);
}

/* Allocations have been sampled sparsely already, and a single kill is what the user looks for. */
static uint64_t draw(struct thinning *thinning, const struct event *event, struct time_range times)
{
	if (event_is_of_oom_kills(event))
		return 1;
	return thinning_draw(thinning,
			     event_has_bytes(event) ? UINT64_MAX : time_range_length(times));
}

static struct error *add_sample(struct loader *loader, struct column_reader *reader,
				struct record *record)
{
	struct session *session = loader->session;
	struct thinning *thinning = &loader->thinning;
	struct time_range times = { .from = record->time, .to = record->time + 1 };
	const struct event *event = &session->recording.events.items[record->layout->event];
	struct thinned thinned = { .time = record->time };

	if (event_has_spans(event))
		times = event_has_waits(event) ? saved_wait_times(record)
					       : saved_span_times(record);
	if (is_wanted(loader, times))
		thinned.weight = draw(thinning, event, times);
	if (thinned.weight) {
		thinned.time = MAX(times.from, session->history.origin);
		if (!is_exact(loader))
			thinned.time = thinning_rough_time(thinning, thinned.time);
		TRY(column_reader_stack(reader, record));
	} else {
		TRY(column_reader_skip_stack(reader));
		/* Later samples rely only on items, which all of ptop's waits have. */
		if (!record->sample.items.left)
			return NULL;
	}
	if (thinning->leaves_out_memory && items_have(record->sample.items, ITEM_RSS))
		TRY(leave_out_memory(loader, &record->sample.items));
	return session_add_thinned(session, record, &thinned);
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
	struct chunk_reader *chunks = &segment->chunks;
	bool has_chunk;

	for (;;) {
		TRY(chunk_reader_next(chunks, &has_chunk));
		if (!has_chunk)
			return NULL;
		TRY(add_trailer(loader, segment, chunks->columns[COLUMN_TRAILER]));
		segment->sound_chunks++;
		segment->sound_slices = chunks->slices;
	}
}

static struct error *note_clock_offset(struct loader *loader, struct segment_head head)
{
	uint64_t offset = head.wall - head.clock;

	if (loader->clock_offsets.count && *vector_last(&loader->clock_offsets) == offset)
		return NULL;
	return vector_push(&loader->clock_offsets, offset);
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

static struct error *add_sound_chunks(struct loader *loader, struct open_segment *segment)
{
	struct chunk_reader *chunks = &segment->chunks;
	bool has_chunk;

	TRY(flush_reading(loader, segment));
	TRY(note_waits(&loader->session->history, segment));
	chunk_reader_rewind(chunks);
	for (size_t i = 0; i < segment->sound_chunks; i++) {
		TRY(chunk_reader_next(chunks, &has_chunk));
		memcpy(segment->reader->columns, chunks->columns, sizeof(chunks->columns));
		TRY(add_records(loader, segment));
	}
	return NULL;
}

static struct error *add_head(struct loader *loader, struct cursor file,
			      struct open_segment *segment)
{
	TRY(segment_head_decode(&file, &segment->head, &segment->recording));
	chunk_reader_init(&segment->chunks, file);
	TRY_ALLOC(segment->reader = calloc(1, sizeof(*segment->reader)));
	TRY(column_reader_init(segment->reader, &segment->recording, segment->head.clock));
	TRY(match_events(&loader->session->recording, segment));
	return note_clock_offset(loader, segment->head);
}

struct error *loader_add_head(struct loader *loader, struct cursor file)
{
	AUTO(open_segment_deinit) struct open_segment segment = {};

	return add_head(loader, file, &segment);
}

struct error *loader_add_segment(struct loader *loader, struct cursor file, uint64_t *sound_until)
{
	AUTO(open_segment_deinit) struct open_segment segment = {};
	struct session *session = loader->session;

	TRY(add_head(loader, file, &segment));
	segment.goes_on = loader->last_run == segment.head.run;
	loader->last_run = segment.head.run;
	if (!segment.goes_on) {
		loader->thinning.run_start = segment.head.wall;
		/* Nothing more will come of the waits and allocations that the last recorder saw.
		 */
		TRY(finish_saved_waits(session));
		TRY(finish_saved_allocations(session));
	}

	/* All names come first, as a later chunk can have those of an earlier one. */
	struct error *damage = add_trailers(loader, &segment);
	struct error *error = add_sound_chunks(loader, &segment);

	*sound_until = segment.head.wall + segment.sound_slices * SLICE_LENGTH;
	machine_retire(&session->machine, segment.head.wall);
	if (!error)
		return damage;
	error_free(damage);
	return error;
}
