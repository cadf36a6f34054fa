#include "collect/rss.h"

#include "host/tasks.h"
#include "session/process_items.h"

#define MEASURE_INTERVAL (500 * MILLISECOND)
#define MAX_BUSY_MEASURED 256
/*
 * A process without samples hardly changes, but with waits it has rows that need a first reading.
 */
#define QUIET_MEASURED 1
#define QUIET_MEASURED_WITH_WAITS 16
/* A smaller change, as a part of the whole, is not worth a reading. */
#define NOTABLE_PART 256

struct rss {
	struct collector collector;
	struct map busy;  /* These pids were sampled, or grew, since the last round. */
	int32_t last_pid; /* This one is among them. */
	size_t next_slot; /* The machine's other processes take turns from here. */
	uint64_t measured_at;
};

static struct rss *rss_of(struct collector *collector)
{
	return CONTAINER_OF(collector, struct rss, collector);
}

static void stop(struct collector *collector)
{
	map_deinit(&rss_of(collector)->busy);
}

static struct error *note_busy(struct rss *rss, int32_t pid)
{
	if (pid == rss->last_pid || rss->busy.count >= MAX_BUSY_MEASURED)
		return NULL;
	rss->last_pid = pid;
	return map_set(&rss->busy, (uint32_t)pid, true);
}

static struct error *on_sample(struct collector *collector, struct live_sample *sample)
{
	return note_busy(rss_of(collector), sample->record->pid);
}

static struct error *measure(struct rss *rss, struct process *process, uint64_t now)
{
	if (!process || process->pid <= 0)
		return NULL;

	uint64_t bytes = host_task_resident(collector_host(&rss->collector), process->pid);
	uint64_t before = process_rss(process);

	if (!bytes || MAX(bytes, before) - MIN(bytes, before) <= before / NOTABLE_PART)
		return NULL;
	if (before)
		TRY(note_busy(rss, process->pid));
	return session_set_rss(rss->collector.session, process->threads, now, bytes);
}

static struct error *measure_some(struct collector *collector, struct poll_time time)
{
	struct rss *rss = rss_of(collector);
	struct machine *machine = &collector->session->machine;
	const struct map *all = &machine->processes;

	if (time.now < rss->measured_at + MEASURE_INTERVAL)
		return NULL;

	AUTO(map_deinit) struct map busy = rss->busy;

	*rss = (struct rss){ .collector = *collector,
			     .next_slot = rss->next_slot,
			     .measured_at = time.now };
	TRY(session_sweep_rss(collector->session));
	map_for_each(slot, &busy)
		TRY(measure(rss, machine_find_process(machine, (int32_t)slot->key), time.now));

	size_t left = collector->session->wait_event ? QUIET_MEASURED_WITH_WAITS : QUIET_MEASURED;

	for (size_t tried = 0; left && tried < all->capacity; tried++) {
		struct process *process =
			map_slot_pointer(&all->slots[rss->next_slot++ % all->capacity]);

		if (process && !map_get(&busy, (uint32_t)process->pid)) {
			TRY(measure(rss, process, time.now));
			left--;
		}
	}
	return NULL;
}

static struct sentence explain(UNUSED const struct collector *collector)
{
	return format_sentence("From /proc, twice a second for the busy processes.");
}

const struct collector_ops rss_collector = { .feature = "Memory",
					     .size = sizeof(struct rss),
					     .on_sample = on_sample,
					     .poll = measure_some,
					     .explain = explain,
					     .stop = stop };
