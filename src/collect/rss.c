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
/* Growth is steady once it has gone on for so long, in so many steps, and by so much. */
#define STEADY_TIME (10 * SECOND)
#define STEADY_RISES 8
#define STEADY_BYTES (4 * MIB)

struct rss {
	struct collector collector;
	struct map busy;  /* These pids were sampled, or grew, since the last round. */
	int32_t last_pid; /* This one is among them. */
	size_t next_slot; /* The machine's other processes take turns from here. */
	uint64_t measured_at;
	struct steady_growth growth; /* This is of the process that has grown most. */
	uint64_t growth_ends;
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

static void follow_growth(struct rss *rss, struct process *process, uint64_t bytes, uint64_t now)
{
	uint64_t before = process_rss(process), gained = saturating_sub(before, process->grew_from);

	/* A collected heap falls back a little now and then, even while it leaks. */
	if (!before || bytes + gained / 4 < before) {
		process->grows_since = now;
		process->grew_from = bytes;
		process->rises = 0;
	}
	process->rises += bytes > before;

	struct steady_growth growth = { .pid = process->pid,
					.bytes = saturating_sub(bytes, process->grew_from),
					.duration = now - process->grows_since };

	if (growth.duration < STEADY_TIME || process->rises < STEADY_RISES ||
	    growth.bytes < STEADY_BYTES)
		return;
	if (now < rss->growth_ends && growth.pid != rss->growth.pid &&
	    growth.bytes < rss->growth.bytes)
		return;
	rss->growth = growth;
	/* It has stopped once it has missed a few of its usual steps. */
	rss->growth_ends = now + 4 * growth.duration / process->rises;
}

struct steady_growth rss_steady_growth(const struct collectors *all)
{
	const struct rss *rss = rss_of(collectors_find(all, &rss_collector));

	return rss->measured_at < rss->growth_ends ? rss->growth : (struct steady_growth){};
}

static struct error *measure(struct rss *rss, struct process *process, uint64_t now)
{
	if (!process || process->pid <= 0)
		return NULL;

	uint64_t bytes =
		host_task_memory_use(collector_host(&rss->collector), process->pid).resident;
	uint64_t before = process_rss(process);

	if (!bytes || MAX(bytes, before) - MIN(bytes, before) <= before / NOTABLE_PART)
		return NULL;
	if (before)
		TRY(note_busy(rss, process->pid));
	follow_growth(rss, process, bytes, now);
	return session_set_rss(rss->collector.session, process->threads, now, bytes);
}

static struct error *measure_some(struct collector *collector, struct poll_time time)
{
	struct rss *rss = rss_of(collector);
	struct machine *machine = &collector->session->machine;
	const struct map *all = &machine->processes;

	if (time.now < rss->measured_at + MEASURE_INTERVAL)
		return NULL;

	AUTO(map_deinit) struct map busy = TAKE_OR(rss->busy, (struct map){});

	rss->last_pid = 0;
	rss->measured_at = time.now;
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
