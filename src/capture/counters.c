/* Chooses the counting events, and reads them and the counts of the sampled ones. */
#include "capture/internal.h"

#include "record/event_names.h"

#define MAX_GROUP_SIZE 16
#define INTERVAL_STEP (100 * MILLISECOND)
#define STEPS_PER_SECOND 10
/* A read of another CPU's event interrupts that CPU and waits for it. */
#define READS_PER_STEP 16
#define MAX_READS_PER_SECOND 2000
/* An enabled event whose clock has stood still for this long has been ended by the kernel. */
#define STALL_TIME (50 * MILLISECOND)
/* A thread's counters cost it about 0.7 us a switch, so these two rates mean 1.4% and 3.5%. */
#define HARMFUL_SWITCHES_PER_SECOND 20000
#define HARMFUL_SWITCHES_PER_CPU_SECOND 50000

static const char *const default_counters[] = { "task-clock",  "context-switches", "cpu-migrations",
						"page-faults", "instructions",	   "cycles" };

static bool happens_in_kernel(const struct perf_event_attr *attr)
{
	return attr->type == PERF_TYPE_SOFTWARE &&
	       (attr->config == PERF_COUNT_SW_CONTEXT_SWITCHES ||
		attr->config == PERF_COUNT_SW_CPU_MIGRATIONS ||
		attr->config == PERF_COUNT_SW_CGROUP_SWITCHES);
}

/* Software events never compete for the PMU, so grouping them only saves reads. */
static bool can_group(const struct capture *capture, const struct evsel *evsel)
{
	size_t members = 0;

	vector_for_each(other, &capture->evsels)
		members += other->grouped;
	return evsel->attr.type == PERF_TYPE_SOFTWARE && members < MAX_GROUP_SIZE &&
	       (!follows_tasks(capture) || (capture->features & FEATURE_INHERITED_GROUPS));
}

static struct error *add_counter(struct capture *capture, struct evsel evsel,
				 enum counter_role role)
{
	struct recording *recording = capture->recording;
	size_t at = capture->evsels.count;

	evsel.attr.freq = false;
	evsel.attr.sample_period = 0;
	evsel.counter = (uint32_t)recording->counters.count;
	if ((evsel.grouped = can_group(capture, &evsel))) {
		evsel.attr.read_format |= PERF_FORMAT_GROUP;
		while (capture->evsels.items[at - 1].purpose == FOR_COUNTS &&
		       !capture->evsels.items[at - 1].grouped)
			at--;
	}
	TRY(vector_reserve(&capture->evsels, capture->evsels.count + 1));
	vector_splice(&capture->evsels, at, 0, 1);
	capture->evsels.items[at] = evsel;
	return recording_add_counter(recording,
				     (struct counter){ (char *)evsel.name, role, evsel.attr.type,
						       evsel.attr.config, evsel.layout });
}

/* Does nothing where the event does not exist, or would always read 0. */
static struct error *add_default(struct capture *capture, const char *name)
{
	struct generic_event event;

	generic_event_find(name, &event);

	struct event_spec spec = { .attr = { .type = event.type, .config = event.config } };
	struct evsel evsel = evsel_for(capture, FOR_COUNTS, &spec);

	evsel.name = name;
	if (event.type == PERF_TYPE_SOFTWARE
		    ? capture->user_mode_only && happens_in_kernel(&evsel.attr)
		    : evsel_try(capture, &evsel))
		return NULL;
	return add_counter(capture, evsel, COUNTER_DEFAULT);
}

static struct error *add_named(struct capture *capture, const struct event_spec *spec)
{
	struct evsel evsel = evsel_for(capture, FOR_COUNTS, spec);

	if (capture->cores.count)
		evsel_try(capture, &evsel);
	if (capture->user_mode_only && happens_in_kernel(&evsel.attr))
		TRY(text_vector_note(capture->notes,
				     "%s happen in the kernel, so in user mode they count as 0",
				     spec->name));
	return add_counter(capture, evsel, COUNTER_NAMED);
}

static struct error *add_sampled(struct capture *capture, enum counter_plan plan)
{
	struct recording *recording = capture->recording;

	/* By position, as a new counter moves the evsels. The samplers come before the counters. */
	for (size_t i = 0; i < capture->evsels.count; i++) {
		struct evsel *sampler = &capture->evsels.items[i];

		if (sampler->purpose != FOR_SAMPLES)
			continue;

		char *name = recording->events.items[sampler->layout].name;

		if (!capture->filters_cpus || !sampler->is_cpu_wide) {
			sampler->counter = (uint32_t)recording->counters.count;
			TRY(recording_add_counter(
				recording,
				(struct counter){ name, COUNTER_SAMPLED, sampler->attr.type,
						  sampler->attr.config, sampler->layout }));
		} else if (plan != COUNT_NOTHING) {
			/* The sampler counts other tasks too. */
			struct evsel evsel = evsel_for(capture, FOR_COUNTS,
						       &capture->events.items[sampler->layout]);

			evsel.name = name;
			evsel.cpus = sampler->cpus;
			evsel.layout = sampler->layout;
			evsel.attr.precise_ip = 0;
			TRY(add_counter(capture, evsel, COUNTER_SAMPLED));
		}
	}
	return NULL;
}

/* The samples of a clock tell how busy the CPUs were. For other events, a counter has to. */
static struct error *add_cpu_time(struct capture *capture)
{
	struct recording *recording = capture->recording;
	bool are_all_clocks = true;

	vector_for_each(event, &recording->events)
		are_all_clocks &= event->unit == UNIT_CPU_NANOSECONDS;
	/* On some of the CPUs, only a software counter tells how long a task could be counted. */
	if (are_all_clocks &&
	    !(follows_tasks(capture) && recording->cpus_watched < recording->cpus_online))
		return NULL;
	if (capture->target == TARGET_CPUS) {
		capture->busy_counter = (uint32_t)recording->counters.count;
		return recording_add_counter(recording,
					     (struct counter){ .name = "busy",
							       .role = COUNTER_BUSY,
							       .type = PERF_TYPE_SOFTWARE,
							       .config = PERF_COUNT_SW_CPU_CLOCK });
	}
	vector_for_each(counter, &recording->counters)
		if (counter->type == PERF_TYPE_SOFTWARE &&
		    counter->config == PERF_COUNT_SW_TASK_CLOCK)
			return NULL;
	return add_default(capture, "task-clock");
}

static void forget_plan(struct capture *capture)
{
	while (vector_last(&capture->evsels)->purpose == FOR_COUNTS)
		capture->evsels.count--;
	vector_for_each(counter, &capture->recording->counters)
		free(counter->name);
	capture->recording->counters.count = 0;
	vector_for_each(evsel, &capture->evsels)
		evsel->counter = NO_COUNTER;
	capture->busy_counter = NO_COUNTER;
	free(TAKE(capture->changes));
}

static size_t change_count(const struct capture *capture)
{
	return capture->recording->counters.count * cpu_slots(capture);
}

struct error *counters_plan(struct capture *capture, enum counter_plan plan)
{
	forget_plan(capture);
	for (size_t i = 0; plan == COUNT_DEFAULTS && i < ARRAY_SIZE(default_counters); i++)
		TRY(add_default(capture, default_counters[i]));
	vector_for_each(spec, &capture->named_counters)
		TRY(add_named(capture, spec));
	TRY(add_sampled(capture, plan));
	if (plan != COUNT_NOTHING)
		TRY(add_cpu_time(capture));
	/* Nothing is gained by stopping them while other events stay on the threads. */
	capture->counters_are_optional = plan == COUNT_DEFAULTS && capture->filters_cpus;
	vector_for_each(evsel, &capture->evsels)
		if (evsel->purpose == FOR_SAMPLES && !evsel->is_cpu_wide)
			capture->counters_are_optional = false;
	TRY_ALLOC(capture->changes = calloc(change_count(capture) + 1, sizeof(*capture->changes)));
	return NULL;
}

struct error *counters_start(struct capture *capture)
{
	capture->busy_at = capture_now(capture);
	if (capture->busy_counter == NO_COUNTER)
		return NULL;
	if (!capture->busy)
		TRY_ALLOC(capture->busy = calloc(cpu_slots(capture), sizeof(*capture->busy)));
	return host_busy_times(&capture->host, capture->busy, cpu_slots(capture));
}

static void account(struct capture *capture, struct event_fd *event, struct counter_value now)
{
	uint32_t counter = capture->evsels.items[event->evsel].counter;
	struct counter_value *last = &event->last, unused = {};
	struct counter_value *change =
		counter == NO_COUNTER
			? &unused
			: &capture->changes[(size_t)counter * cpu_slots(capture) + event->cpu];

	/* The sum over a task's children can dip for a moment while one of them exits. */
	now = (struct counter_value){ MAX(now.value, last->value), MAX(now.enabled, last->enabled),
				      MAX(now.running, last->running) };
	change->value += now.value - last->value;
	change->enabled += now.enabled - last->enabled;
	change->running += now.running - last->running;
	*last = now;
}

/* A read can fail while a child is being forked. The next one then has its counts. */
static void read_event_fd(struct capture *capture, struct event_fd *event,
			  const struct event_fd *end)
{
	uint64_t words[3 + MAX_GROUP_SIZE];
	ssize_t size = capture->kernel->read(capture->kernel, event->fd, words, sizeof(words));
	struct counter_reader reader =
		counter_reader_over(cursor_over(words, (size_t)MAX(size, 0), false),
				    capture->evsels.items[event->evsel].attr.read_format);

	while (next_counter(&reader)) {
		account(capture, event++, reader.counter);
		if (event == end || !event->is_member)
			break;
	}
}

static bool needs_read(const struct capture *capture, const struct event_fd *event)
{
	enum purpose purpose = capture->evsels.items[event->evsel].purpose;

	return !event->is_member && (PURPOSE(purpose) & MEASURING);
}

/* The count of a software event so far, over all CPUs. */
static uint64_t software_count(const struct capture *capture, const struct attachment *attachment,
			       uint64_t config)
{
	uint64_t count = 0;

	vector_for_each(event, &attachment->fds) {
		const struct perf_event_attr *attr = &capture->evsels.items[event->evsel].attr;

		if (attr->type == PERF_TYPE_SOFTWARE && attr->config == config)
			count += event->last.value;
	}
	return count;
}

static void judge_cost(struct capture *capture, struct attachment *attachment, uint64_t elapsed)
{
	uint64_t switches = software_count(capture, attachment, PERF_COUNT_SW_CONTEXT_SWITCHES);
	uint64_t cpu_time = software_count(capture, attachment, PERF_COUNT_SW_TASK_CLOCK);
	double new_switches = (double)(switches - attachment->switches);
	double rate = new_switches / to_seconds(MAX(elapsed, STALL_TIME));

	if (rate > HARMFUL_SWITCHES_PER_SECOND &&
	    new_switches >
		    HARMFUL_SWITCHES_PER_CPU_SECOND * to_seconds(cpu_time - attachment->cpu_time))
		capture->harmful_switches = MAX(capture->harmful_switches, (uint64_t)rate);
	attachment->switches = switches;
	attachment->cpu_time = cpu_time;
}

/* All of them go, since a total without its busiest thread would be wrong. */
static void stop_counters(struct capture *capture)
{
	capture->counters_have_stopped = true;
	vector_for_each(attachment, &capture->attachments)
		if (attachment->tid != ALL_TASKS && (attachment->purposes & MEASURING))
			attachment_close(capture, attachment);
}

uint64_t capture_counters_stopped_at(const struct capture *capture)
{
	return capture->counters_have_stopped ? capture->harmful_switches : 0;
}

void counters_collect(struct capture *capture, struct attachment *attachment)
{
	uint64_t now = capture_now(capture);
	bool must_advance = capture->running && attachment->tid == ALL_TASKS &&
			    capture->target != TARGET_CGROUP &&
			    now - attachment->read_at >= STALL_TIME;

	vector_for_each(event, &attachment->fds) {
		uint64_t enabled = event->last.enabled;

		if (!needs_read(capture, event))
			continue;
		read_event_fd(capture, event, attachment->fds.items + attachment->fds.count);
		/* This catches a CPU that was offline only between two checks, as in a suspend. */
		attachment->gone |= must_advance && event->last.enabled == enabled;
	}
	if (capture->counters_are_optional && capture->running && attachment->tid != ALL_TASKS &&
	    attachment->fds.count && (attachment->purposes & MEASURING))
		judge_cost(capture, attachment, now - attachment->read_at);
	attachment->read_at = capture_now(capture);
}

static struct error *collect_busy_times(struct capture *capture)
{
	uint32_t count = cpu_slots(capture);
	uint64_t now = capture_now(capture), elapsed = now - capture->busy_at;
	AUTO_FREE uint64_t *busy = calloc(count, sizeof(*busy));

	TRY_ALLOC(busy);
	TRY(host_busy_times(&capture->host, busy, count));
	cpu_set_for_each(cpu, &capture->chosen) {
		/* An offline CPU has no line, and reads 0. */
		uint64_t change = capture->busy[cpu] ? saturating_sub(busy[cpu], capture->busy[cpu])
						     : MIN(busy[cpu], elapsed);

		capture->changes[(size_t)capture->busy_counter * count + cpu] =
			(struct counter_value){ change, elapsed, elapsed };
		capture->busy[cpu] = MAX(capture->busy[cpu], busy[cpu]);
	}
	capture->busy_at = now;
	return NULL;
}

static bool has_had_samples(const struct capture *capture, uint32_t cpu)
{
	for (enum purpose purpose = FOR_SAMPLES; cpu != NO_CPU && purpose < RING_PURPOSES;
	     purpose++)
		if (capture->rings[purpose].by_cpu &&
		    capture->rings[purpose].by_cpu[cpu].had_records)
			return true;
	return false;
}

/*
 * A sampler without a counter is read only to see that its CPU has not been offline. Samples
 * mostly show that as well, and unlike a read they need no interrupt of that CPU.
 */
static bool is_due(const struct capture *capture, const struct attachment *attachment, uint64_t now)
{
	vector_for_each(event, &attachment->fds)
		if (capture->evsels.items[event->evsel].counter != NO_COUNTER)
			return true;
	return !has_had_samples(capture, attachment->cpu) ||
	       now - attachment->read_at >= CPU_CHECK_INTERVAL;
}

struct error *capture_read_counters(struct capture *capture, struct counter_value *changes)
{
	size_t size = change_count(capture) * sizeof(*changes);
	uint64_t now = capture_now(capture);

	vector_for_each(attachment, &capture->attachments)
		if (is_due(capture, attachment, now))
			counters_collect(capture, attachment);
	if (capture->busy)
		TRY(collect_busy_times(capture));
	memcpy(changes, capture->changes, size);
	memset(capture->changes, 0, size);
	if (capture->harmful_switches)
		stop_counters(capture);
	return NULL;
}

uint64_t capture_counter_interval(const struct capture *capture)
{
	uint64_t reads = 0;

	vector_for_each(attachment, &capture->attachments)
		vector_for_each(event, &attachment->fds)
			reads += needs_read(capture, event);

	uint64_t steps = (reads + READS_PER_STEP - 1) / READS_PER_STEP;

	return INTERVAL_STEP * MAX(CLAMP(steps, 1, STEPS_PER_SECOND),
				   reads * STEPS_PER_SECOND / MAX_READS_PER_SECOND);
}
