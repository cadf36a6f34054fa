#include "archive/loader.h"

#include "perfdata/trailer.h"
#include "session/process_items.h"
#include "session/saved_waits.h"

/* Clock offsets that differ by less are the same, and segments that are closer have no gap. */
#define TOLERANCE SECOND

struct error *loader_init(struct loader *loader, struct session *session,
			  struct loader_options options)
{
	*loader = (struct loader){
		.session = session, .options = options, .host = THIS_HOST, .last_run = UINT64_MAX
	};
	/* Any two equal references say that the records' clock is the wall clock. */
	session->recording.wall_reference = session->recording.clock_reference = SECOND;
	return session_begin(session, &loader->host, (struct binaries_config){});
}

void loader_deinit(struct loader *loader)
{
	map_for_each(slot, &loader->binaries)
		binary_release((struct binary *)(uintptr_t)slot->key);
	map_deinit(&loader->binaries);
	map_deinit(&loader->survivors);
	map_deinit(&loader->names);
	map_deinit(&loader->jit_names);
	vector_free(&loader->clock_offsets);
	vector_free(&loader->releases);
	contents_deinit(&loader->named);
}

uint64_t ranges_overlap(const struct time_range *ranges, struct time_range times)
{
	struct time_range first = time_range_overlap(times, ranges[0]);
	struct time_range second = time_range_overlap(times, ranges[1]);

	return time_range_length(first) + time_range_length(second) -
	       time_range_length(time_range_overlap(first, second));
}

uint64_t ranges_part_start(const struct time_range *ranges, uint64_t time)
{
	uint64_t start = 0;

	for (const struct time_range *range = ranges; range < ranges + VIEW_RANGES; range++)
		if (time_range_length(*range) && range->from <= time)
			start = MAX(start, range->to <= time ? range->to : range->from);
	return start;
}

uint8_t ranges_part(const struct time_range *ranges, uint64_t time)
{
	uint8_t part = 0;

	for (const struct time_range *range = ranges; range < ranges + VIEW_RANGES; range++)
		if (time_range_length(*range))
			part += (range->from <= time) + (range->to <= time);
	return part;
}

void open_head_deinit(struct open_head *head)
{
	recording_deinit(&head->recording);
	vector_free(&head->events);
	free(head->reading.changes);
	*head = (struct open_head){};
}

uint64_t head_wall_time(const struct open_head *head, uint64_t time)
{
	return head->head.wall +
	       MIN(saturating_sub(time, head->head.clock), MAX_SEGMENT_SLICES * SLICE_LENGTH);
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
static struct error *match_events(struct recording *all, struct open_head *head)
{
	if (!all->events.count)
		describe_host(all, &head->recording);
	vector_for_each(event, &head->recording.events) {
		uint32_t position = 0;

		while (position < all->events.count &&
		       strcmp(all->events.items[position].name, event->name) != 0)
			position++;
		if (position == all->events.count)
			TRY(recording_add_event(all, &event->attr, event->name));
		TRY(vector_push(&head->events, position));
	}
	return buffer_check(&all->tracing_data);
}

static struct error *note_clock_offset(struct loader *loader, uint64_t offset)
{
	if (loader->clock_offsets.count && *vector_last(&loader->clock_offsets) == offset)
		return NULL;
	return vector_push(&loader->clock_offsets, offset);
}

struct error *loader_add_head(struct loader *loader, struct cursor *file, struct open_head *head)
{
	TRY(segment_head_decode(file, &head->head, &head->recording));
	TRY(match_events(&loader->session->recording, head));
	head->clock_offset = head->head.wall - head->head.clock;
	return note_clock_offset(loader, head->clock_offset);
}

struct error *loader_list_binary(struct loader *loader, struct binary *binary, size_t *position)
{
	__auto_type listed = &loader->named.binaries;

	if (!map_get(&loader->binaries, (uintptr_t)binary)) {
		TRY(map_set(&loader->binaries, (uintptr_t)binary, listed->count + 1));
		binary_hold(binary);
		TRY(vector_fill(listed, listed->count + 1));
		vector_last(listed)->identity = binary->identity;
		TRY_ALLOC(vector_last(listed)->identity.path = strdup(binary->identity.path));
	}
	*position = map_get(&loader->binaries, (uintptr_t)binary) - 1;
	return NULL;
}

static struct error *keep_name(struct saved_binary *binary, struct saved_name name)
{
	TRY(vector_reserve(&binary->names, binary->names.count + 1));
	TRY_ALLOC(name.name = strdup(name.name));
	return vector_push(&binary->names, name);
}

static struct error *add_name(struct loader *loader, struct binary *binary, size_t position,
			      const struct saved_name *name, bool is_in_order)
{
	uint64_t place = hash_mix(hash_mix(0, (uintptr_t)binary), name->start);
	uint64_t hash = hash_mix(hash_mix(place, pair_key(name->size, name->kind)),
				 hash_bytes(name->name, strlen(name->name)));
	struct map *known = &loader->names;
	uint64_t key = hash_mix(hash, name->since);

	/*
	 * Each segment names a JIT's code anew. If that made new frames, the sums of two segments
	 * would never have a stack in common.
	 */
	if (name->since && is_in_order) {
		known = &loader->jit_names;
		key = place;
	}
	if (map_get(known, key) == (hash | 1))
		return NULL;
	TRY(map_set(known, key, hash | 1));
	if (loader->options.is_for_sums)
		TRY(keep_name(&loader->named.binaries.items[position], *name));
	return binary_add_saved_name(binary, name);
}

static struct error *add_names(struct loader *loader, const struct open_head *head,
			       struct saved_binary *saved, binary_vector *binaries)
{
	struct binary *binary;
	size_t position;

	TRY(binaries_get(loader->session->binaries, &saved->identity, &binary));

	struct error *error = loader_list_binary(loader, binary, &position);

	binary_release(binary);
	TRY(error);
	vector_for_each(name, &saved->names) {
		name->since = name->since ? head_wall_time(head, name->since) : 0;
		TRY(add_name(loader, binary, position, name, binaries));
	}
	return binaries ? vector_push(binaries, binary) : NULL;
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

/*
 * A rounded time stays within the same ranges as the true one, and within the same recorder's run.
 */
static uint64_t round_to_step(const struct loader *loader, uint64_t time)
{
	uint64_t edge =
		MAX(MIN(loader->run_start, time), ranges_part_start(loader->options.ranges, time));

	return loader->options.reading_step ? time - (time - edge) % loader->options.reading_step
					    : time;
}

static struct error *add_losses(struct loader *loader, uint64_t time,
				const struct saved_losses *saved)
{
	struct losses losses = { .overwritten = saved->overwritten,
				 .skipped = saved->skipped,
				 .thinned = saved->thinned };

	if (!loader_wants_time(loader, time))
		return NULL;
	return session_add_losses(loader->session, round_to_step(loader, time), &losses);
}

static struct error *flush_reading(struct loader *loader, struct open_head *head)
{
	AUTO_FREE struct counter_value *changes = TAKE(head->reading.changes);

	if (!changes)
		return NULL;
	return history_add_reading(&loader->session->history, head->reading.interval, changes,
				   session_counter_cells(loader->session));
}

static struct error *add_reading(struct loader *loader, struct open_head *head,
				 struct saved_reading *reading)
{
	struct saved_reading *sum = &head->reading;

	if (sum->changes && loader->options.reading_step &&
	    round_to_step(loader, sum->interval.from) ==
		    round_to_step(loader, reading->interval.from)) {
		sum->interval.to = reading->interval.to;
		for (size_t i = 0; i < session_counter_cells(loader->session); i++)
			counter_add(&sum->changes[i], &reading->changes[i]);
		return NULL;
	}
	TRY(flush_reading(loader, head));
	sum->interval = reading->interval;
	sum->changes = TAKE(reading->changes);
	return NULL;
}

struct error *loader_add_trailer(struct loader *loader, struct open_head *head,
				 struct cursor trailer, binary_vector *binaries)
{
	AUTO(contents_deinit) struct contents contents = {};
	bool has_same_counters;

	cursor_take(&trailer, TRAILER_HEAD_SIZE);
	trailer.left = saturating_sub(trailer.left, TRAILER_FOOT_SIZE);
	TRY(trailer_decode(&trailer, &head->recording, &contents));
	vector_for_each(saved, &contents.binaries)
		TRY(add_names(loader, head, saved, binaries));
	TRY(match_counters(&loader->session->recording, &head->recording, &has_same_counters));
	vector_for_each(reading, &contents.readings) {
		reading->interval.from = head_wall_time(head, reading->interval.from);
		reading->interval.to = head_wall_time(head, reading->interval.to);
		if (has_same_counters && loader_wants(loader, reading->interval))
			TRY(add_reading(loader, head, reading));
	}
	vector_for_each(saved, &contents.losses)
		TRY(add_losses(loader, head_wall_time(head, saved->time), saved));
	return NULL;
}

static const struct thread *find_running(const struct loader *loader, const struct record *record)
{
	const struct thread *known = machine_find_thread(&loader->session->machine, record->tid);

	return known && known->exited == STILL_RUNNING && known->process->pid == record->pid ? known
											     : NULL;
}

struct error *loader_recognize(struct loader *loader, const struct record *naming)
{
	const struct thread *known = find_running(loader, naming);

	if (!known || naming->pid != naming->tid || known->serial <= loader->boot_serial ||
	    known->process->serial > loader->run_serial ||
	    strcmp(known->newest->name->text, naming->comm) != 0)
		return NULL;
	return map_set(&loader->survivors, known->process->serial, true);
}

/* Each segment introduces its tasks anew, and those that go on must not begin again. */
struct error *loader_add_record(struct loader *loader, struct record *record, bool is_wanted)
{
	struct machine *machine = &loader->session->machine;
	const struct thread *known = find_running(loader, record);
	bool goes_on = known && (known->process->serial > loader->run_serial ||
				 map_get(&loader->survivors, known->process->serial));

	if (record->type == PERF_RECORD_FORK && goes_on)
		return NULL;
	if (record->type == PERF_RECORD_COMM && goes_on &&
	    !strcmp(known->newest->name->text, record->comm))
		record->misc &= ~PERF_RECORD_MISC_COMM_EXEC;
	if (is_wanted)
		return session_add_record(loader->session, record);
	return machine_apply(machine, record, NULL);
}

struct error *loader_add_release(struct loader *loader, struct release release)
{
	if (loader->options.is_for_sums &&
	    !map_get(&loader->session->saved_allocations, release.id))
		return vector_push(&loader->releases, release);
	return release_saved_allocation(loader->session, release);
}

static struct error *begin_run(struct loader *loader, struct segment_head head, bool is_same_boot)
{
	struct session *session = loader->session;

	loader->last_run = head.run;
	loader->run_start = head.wall;
	loader->run_serial = session->machine.last_serial;
	if (!is_same_boot)
		loader->boot_serial = loader->run_serial;
	map_deinit(&loader->survivors);
	/* Nothing more will come of the waits and the memory that the last recorder saw. */
	TRY(finish_saved_waits(session));
	TRY(session_lapse_rss(session, head.wall));
	return lapse_saved_allocations(session, head.wall);
}

struct error *loader_begin(struct loader *loader, struct open_head *head)
{
	bool is_same_clock = head->clock_offset - loader->last_offset + TOLERANCE < 2 * TOLERANCE;

	loader->last_offset = head->clock_offset;
	if (loader->last_run != head->head.run)
		return begin_run(loader, head->head, is_same_clock);
	/* A full disk or damage has left a gap, and with it went the releases of that time. */
	if (is_same_clock && head->head.wall > loader->read_until + TOLERANCE)
		return lapse_saved_allocations(loader->session, head->head.wall);
	return NULL;
}

/* Wall time must leave out the running of a time whose waits are not known. */
static struct error *note_waits(struct history *history, const struct open_head *head,
				struct time_range times)
{
	range_vector *ranges = &history->without_waits;

	vector_for_each(event, &head->recording.events) {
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

struct error *loader_end(struct loader *loader, struct open_head *head, struct time_range times)
{
	loader->read_until = times.to;
	machine_retire(&loader->session->machine, times.from);
	TRY(flush_reading(loader, head));
	return note_waits(&loader->session->history, head, times);
}
