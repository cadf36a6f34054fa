#include "perfdata/counts.h"

#include "base/cpu_set.h"

/* Counters times CPUs. Few records could otherwise ask for a huge reading. */
#define MAX_READING_CELLS (1u << 20)

struct sampled_key {
	uint64_t id;
	int64_t tid;
};

struct sampled_count {
	struct sampled_key key;
	uint64_t value;
};

struct read_key {
	uint32_t event, cpu;
};

struct read_count {
	struct read_key key;
	struct counter_value last, change;
	bool has_last, has_change;
};

void counts_init(struct counts *counts)
{
	*counts = (struct counts){ .sampled = TABLE_OF(struct sampled_count, struct sampled_key),
				   .read = TABLE_OF(struct read_count, struct read_key) };
}

void counts_deinit(struct counts *counts)
{
	table_deinit(&counts->sampled);
	table_deinit(&counts->read);
}

static struct error *change_since_last(struct counts *counts, struct sampled_key key,
				       uint64_t value, uint64_t *change)
{
	uint32_t number;

	TRY(table_intern(&counts->sampled, &key, &number));

	struct sampled_count *count = table_at(&counts->sampled, number);

	/* A counter only falls when a new thread has been given an old one's tid. */
	*change = value >= count->value ? value - count->value : value;
	count->value = value;
	return NULL;
}

struct error *counts_split_sample(struct counts *counts, const struct description *description,
				  const struct record *sample, record_sink *sink, void *context)
{
	/* The members' samples have the leader's fields. */
	struct record_layout layout = *sample->layout;
	struct counter_reader values = counter_reader_over(sample->sample.read, layout.read_format);
	bool is_per_thread = description->recording->events.items[layout.event].attr.inherit;
	struct record member = *sample;

	if (!(layout.read_format & PERF_FORMAT_ID))
		return sink(context, sample);
	member.layout = &layout;
	while (next_counter(&values)) {
		const struct record_layout *owner =
			decoder_layout_of_id(&description->decoder, values.id);
		struct sampled_key key = { values.id, is_per_thread ? sample->tid : NO_TASK };

		if (!owner)
			continue;
		TRY(change_since_last(counts, key, values.counter.value, &member.sample.period));
		layout.event = owner->event;
		if (member.sample.period)
			TRY(sink(context, &member));
	}
	return NULL;
}

static void add_change(struct read_count *count, struct counter_value from, struct counter_value to)
{
	count->change.value += saturating_sub(to.value, from.value);
	count->change.enabled += saturating_sub(to.enabled, from.enabled);
	count->change.running += saturating_sub(to.running, from.running);
	count->has_change = true;
}

/* The kernel gives a task's whole count when it exits; ptop gives running totals of no task. */
static void add_value(struct read_count *count, struct counter_value value, bool is_of_task)
{
	if (is_of_task) {
		add_change(count, (struct counter_value){}, value);
		return;
	}
	if (count->has_last)
		add_change(count, count->last, value);
	count->last = value;
	count->has_last = true;
}

struct error *counts_add_read(struct counts *counts, const struct description *description,
			      const struct record *read)
{
	struct counter_reader values = counter_reader_over(read->read, read->layout->read_format);

	while (next_counter(&values)) {
		const struct record_layout *owner =
			decoder_layout_of_id(&description->decoder, values.id) ?: read->layout;
		uint64_t indexed_cpu = map_get(&description->cpu_by_id, values.id);
		uint32_t cpu = indexed_cpu ? indexed_cpu - 1 : read->cpu, number;
		struct read_key key = { owner->event, cpu < MAX_CPUS ? cpu : 0 };

		TRY(table_intern(&counts->read, &key, &number));
		add_value(table_at(&counts->read, number), values.counter, read->tid != NO_TASK);
		counts->follow_tasks |=
			read->tid != NO_TASK ||
			description->recording->events.items[owner->event].attr.inherit;
	}
	return NULL;
}

/* Marks in @counter_of, with its number + 1, the counter that each counted event gets. */
static struct error *add_counters(const struct counts *counts, struct recording *recording,
				  uint32_t *counter_of, uint32_t *cpus)
{
	size_t counted = 0;

	for (uint32_t i = 0; i < counts->read.count; i++) {
		const struct read_count *count = table_at(&counts->read, i);

		if (count->has_change) {
			counted += !counter_of[count->key.event];
			counter_of[count->key.event] = 1;
			*cpus = MAX(*cpus, count->key.cpu + 1);
		}
	}
	if (counted * *cpus > MAX_READING_CELLS)
		return NULL;
	for (uint32_t i = 0; i < recording->events.count; i++) {
		const struct event *event = &recording->events.items[i];
		struct counter counter = {
			.name = event->name,
			.role = event->attr.sample_period ? COUNTER_SAMPLED : COUNTER_NAMED,
			.type = event->attr.type,
			.config = event->attr.config,
			.event = i,
		};

		if (counter_of[i]) {
			TRY(recording_add_counter(recording, counter));
			counter_of[i] = recording->counters.count;
		}
	}
	return NULL;
}

struct error *counts_finish(const struct counts *counts, struct time_range interval,
			    struct description *description)
{
	struct recording *recording = description->recording;
	struct contents *contents = description->contents;
	struct saved_reading reading = { .interval = interval };
	AUTO_FREE uint32_t *counter_of = NULL;
	uint32_t cpus = recording->cpus_available;

	if (!counts->read.count || description->has_trailer)
		return NULL;
	TRY_ALLOC(counter_of = calloc(recording->events.count, sizeof(*counter_of)));
	TRY(add_counters(counts, recording, counter_of, &cpus));
	if (!recording->counters.count)
		return NULL;
	TRY(vector_reserve(&contents->readings, contents->readings.count + 1));
	TRY_ALLOC(reading.changes =
			  calloc(recording->counters.count * cpus, sizeof(*reading.changes)));
	for (uint32_t i = 0; i < counts->read.count; i++) {
		const struct read_count *count = table_at(&counts->read, i);

		if (count->has_change)
			reading.changes[(counter_of[count->key.event] - 1) * cpus +
					count->key.cpu] = count->change;
	}
	recording->cpus_available = cpus;
	recording->counts_tasks = counts->follow_tasks;
	return vector_push(&contents->readings, reading);
}
