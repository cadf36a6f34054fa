/* Capture against a fake kernel. */
#include "testing.h"

#include <errno.h>

#include "base/clock.h"
#include "capture/capture.h"
#include "fake_kernel.h"

#define PID 5000100
#define MAX_DEPTH 100
#define NO_QUOTA UINT64_MAX

struct rig {
	void *scratch;
	struct fake_kernel *kernel;
	struct capture_config config;
	struct recording recording;
	text_vector notes;
	struct capture *capture;
	struct sorter sorter;
	struct capture_poll poll;
	VECTOR(struct record) records; /* of the last poll */
};

static void use_cpus(struct rig *rig, uint32_t cpus)
{
	if (rig->kernel)
		fake_kernel_free(rig->kernel);
	rig->kernel = fake_kernel_new("machine", cpus);
	rig->config.host = rig->kernel->host;
	rig->config.kernel = &rig->kernel->ops;
}

static int set_up(void **state)
{
	struct rig *rig = *state = calloc(1, sizeof(*rig));

	if (!rig || enter_scratch(&rig->scratch))
		return -1;
	use_cpus(rig, 4);
	rig->config.overwrite = true;
	return 0;
}

static void close_capture(struct rig *rig)
{
	capture_close(TAKE(rig->capture));
	recording_deinit(&rig->recording);
	rig->recording = (struct recording){};
	text_vector_free(&rig->notes);
	assert_int_equal(rig->kernel->open_count, 0);
	assert_int_equal(rig->kernel->locked, 0);
}

static int tear_down(void **state)
{
	AUTO_FREE struct rig *rig = *state;

	close_capture(rig);
	sorter_deinit(&rig->sorter);
	vector_free(&rig->records);
	vector_free(&rig->config.pids);
	vector_free(&rig->config.tids);
	fake_kernel_free(rig->kernel);
	return leave_scratch(&rig->scratch);
}

static struct error *try_start(struct rig *rig)
{
	close_capture(rig);
	TRY(capture_open(&rig->config, &rig->recording, &rig->notes, &rig->capture));
	return capture_start(rig->capture);
}

static void start(struct rig *rig)
{
	assert_ok(try_start(rig));
}

static void poll_rings(struct rig *rig, uint64_t quota)
{
	sorter_recycle(&rig->sorter);
	rig->records.count = 0;
	assert_ok(capture_poll(rig->capture, &rig->sorter, quota, &rig->poll));
	assert_ok(sorter_sort(&rig->sorter));
	for (const void *bytes; (bytes = sorter_take(&rig->sorter, UINT64_MAX));) {
		struct captured captured;

		assert_ok(capture_decode(rig->capture, bytes, &captured));
		if (captured.is_wanted)
			assert_ok(vector_push(&rig->records, captured.record));
	}
}

/* Every word of the sample is its time, so that a torn one shows. */
static unsigned write_as(struct rig *rig, uint32_t cpu, int32_t tid, size_t depth)
{
	uint64_t time = ++rig->kernel->now, chain[MAX_DEPTH];

	for (size_t i = 0; i < depth; i++)
		chain[i] = time;
	return fake_write_sample(rig->kernel, cpu,
				 &(struct fake_sample){ .pid = PID,
							.tid = tid,
							.time = time,
							.ip = time,
							.period = 1,
							.chain = chain,
							.depth = depth });
}

static void write_samples(struct rig *rig, uint32_t cpu, size_t count)
{
	while (count--)
		write_as(rig, cpu, PID, 10);
}

/* The records are whole samples of consecutive times, up to @newest. */
static void assert_intact(struct rig *rig, uint64_t newest)
{
	uint64_t time = newest - rig->records.count;

	vector_for_each(record, &rig->records) {
		struct cursor chain = record->sample.chain;

		assert_int_equal(record->time, ++time);
		assert_int_equal(record->sample.ip, time);
		while (chain.left)
			assert_int_equal(cursor_u64(&chain), time);
		assert_true(record->sample.cgroup <= 1);
	}
}

static void assert_one_note(const struct rig *rig, const char *text)
{
	assert_int_equal(rig->notes.count, 1);
	assert_non_null(strstr(rig->notes.items[0], text));
}

static const struct perf_event_attr *first_attr(const struct rig *rig)
{
	return &rig->recording.events.items[0].attr;
}

static void test_rings_wrap_in_both_directions(void **state)
{
	struct rig *rig = *state;
	uint64_t seed = 1;

	rig->config.ring_pages = 8;
	for (int overwrite = 0; overwrite < 2; overwrite++) {
		rig->config.overwrite = overwrite;
		start(rig);
		for (int round = 0; round < 300; round++) {
			size_t count = random_below(&seed, 30);

			for (size_t i = 0; i < count; i++)
				write_as(rig, random_below(&seed, 2), PID,
					 random_below(&seed, MAX_DEPTH));
			poll_rings(rig, NO_QUOTA);
			assert_int_equal(rig->records.count, count);
			assert_int_equal(rig->poll.queued, count);
			assert_int_equal(rig->poll.losses->count, 0);
			assert_intact(rig, rig->kernel->now);
		}
	}
}

static void test_idle_rings_are_not_paused(void **state)
{
	struct rig *rig = *state;

	start(rig);
	write_samples(rig, 2, 1);
	poll_rings(rig, NO_QUOTA);
	poll_rings(rig, NO_QUOTA);
	assert_int_equal(rig->kernel->pauses, 1);
	assert_int_equal(rig->poll.rings, 4);
	assert_true(rig->poll.time < rig->kernel->now);
	capture_stop(rig->capture);
	assert_int_equal(write_as(rig, 0, PID, 0), 0);
}

static void test_overwritten_samples_are_counted(void **state)
{
	struct rig *rig = *state;

	start(rig);
	write_samples(rig, 0, 50000);
	poll_rings(rig, NO_QUOTA);
	assert_in_range(rig->poll.queued, 500, 20000);
	assert_int_equal(rig->poll.losses->count, 1);
	assert_int_equal(rig->poll.queued + rig->poll.losses->items->overwritten, 50000);
	assert_intact(rig, rig->kernel->now);
}

/* One writer finishes during the pause, and another is caught half way. */
static void write_during_pause(struct fake_kernel *kernel, uint32_t cpu)
{
	uint64_t chain[MAX_DEPTH] = {};

	fake_write_sample(kernel, cpu,
			  &(struct fake_sample){ .time = kernel->now + 1,
						 .chain = chain,
						 .depth = MAX_DEPTH,
						 .despite_pause = true });
	fake_scribble(kernel, cpu, 1100);
	kernel->on_pause = NULL;
}

static void test_torn_records_are_dropped(void **state)
{
	struct rig *rig = *state;
	uint64_t seed = 2;

	rig->config.ring_pages = 2;
	start(rig);
	for (int round = 0; round < 100; round++) {
		for (size_t i = 0; i < fake_ring_size(rig->kernel, 0) / 100; i++)
			write_as(rig, 0, PID, random_below(&seed, 40));
		rig->kernel->on_pause = write_during_pause;
		poll_rings(rig, NO_QUOTA);
		assert_true(rig->poll.queued && rig->poll.losses->count &&
			    rig->poll.losses->items->overwritten);
		assert_intact(rig, rig->kernel->now);
		poll_rings(rig, NO_QUOTA);
		assert_int_equal(rig->records.count, 1);
	}
}

static void lose_a_sample(struct fake_kernel *kernel, uint32_t cpu)
{
	assert_int_equal(fake_write_sample(kernel, cpu, &(struct fake_sample){}), 0);
	assert_true(fake_write_record(kernel, cpu,
				      &(struct record){ .type = PERF_RECORD_COMM,
							.time = kernel->now + 1,
							.comm = "kept" }));
	kernel->on_pause = NULL;
}

static void test_a_pause_loses_samples_but_no_metadata(void **state)
{
	struct rig *rig = *state;

	start(rig);
	write_samples(rig, 0, 1);
	rig->kernel->on_pause = lose_a_sample;
	poll_rings(rig, NO_QUOTA);
	write_samples(rig, 0, 1);
	poll_rings(rig, NO_QUOTA);
	/* All three have the same time. */
	assert_int_equal(rig->records.count, 3);
	assert_string_equal(rig->records.items[0].comm, "kept");
	assert_int_equal(rig->records.items[1].type, PERF_RECORD_LOST);
	assert_int_equal(rig->records.items[1].lost, 1);
	assert_int_equal(rig->poll.metadata_lost_since, 0);
}

static void test_metadata_overflow_is_reported(void **state)
{
	struct rig *rig = *state;
	struct record comm = { .type = PERF_RECORD_COMM, .time = SECOND, .comm = "storm" };

	start(rig);
	comm.time += MILLISECOND;
	while (fake_write_record(rig->kernel, 1, &comm))
		;
	poll_rings(rig, NO_QUOTA);
	assert_int_equal(rig->poll.metadata_lost_since, comm.time);
	/* The kernel's own account of it is no second loss. */
	assert_true(fake_write_record(rig->kernel, 1, &comm));
	poll_rings(rig, NO_QUOTA);
	assert_int_equal(rig->poll.metadata_lost_since, 0);
	assert_int_equal(rig->records.count, 1);
}

static void test_old_kernel_gets_forward_rings(void **state)
{
	struct rig *rig = *state;

	rig->kernel->is_old = true;
	fake_thread(rig->kernel, PID, PID);
	assert_ok(vector_push(&rig->config.pids, PID));
	start(rig);
	assert_one_note(rig, "no overwrite mode");
	assert_false(first_attr(rig)->sample_type & PERF_SAMPLE_CGROUP);
	assert_true(fake_ring_size(rig->kernel, 0) >= 512 * KIB);
	write_samples(rig, 0, 10000);
	poll_rings(rig, NO_QUOTA);

	uint64_t kept = rig->poll.queued;

	write_samples(rig, 0, 1);
	poll_rings(rig, NO_QUOTA);
	assert_int_equal(rig->records.items[0].lost, 10000 - kept);
	assert_int_equal(rig->kernel->pauses, 0);
}

static void test_quota_keeps_the_newest_of_272_cpus(void **state)
{
	struct rig *rig = *state;
	unsigned kept[272] = {};

	use_cpus(rig, ARRAY_SIZE(kept));
	start(rig);
	assert_int_equal(first_attr(rig)->sample_freq, 117);
	assert_string_equal(capture_target_text(rig->capture), "all 272 CPUs");
	assert_int_equal(capture_counter_interval(rig->capture), SECOND);

	uint64_t last_tenth = 0;

	for (int tick = 0; tick < 100; tick++) {
		if (tick == 90)
			last_tenth = rig->kernel->now;
		for (uint32_t cpu = 0; cpu < ARRAY_SIZE(kept); cpu++)
			write_samples(rig, cpu, 1 + cpu % 2);
	}
	poll_rings(rig, 4080);
	assert_int_equal(rig->poll.queued, 4080);
	assert_int_equal(rig->poll.skipped, 9 * 4080);
	vector_for_each(record, &rig->records) {
		assert_true(record->time > last_tenth);
		kept[record->cpu]++;
	}
	for (uint32_t cpu = 0; cpu < ARRAY_SIZE(kept); cpu++)
		assert_int_equal(kept[cpu], 10 * (1 + cpu % 2));
}

static void test_hybrid_cpu_has_one_event(void **state)
{
	struct rig *rig = *state;

	fake_hybrid(rig->kernel, 2);
	start(rig);
	assert_int_equal(rig->recording.events.count, 1);
	assert_string_equal(rig->recording.events.items[0].name, "cycles");
	assert_int_equal(vector_last(&rig->recording.counters)->role, COUNTER_BUSY);
	rig->config.events = "cycles,r3c,ref-cycles,cpu_atom/instructions/";
	start(rig);
	write_samples(rig, 0, 1);
	write_samples(rig, 3, 1);
	poll_rings(rig, NO_QUOTA);
	assert_int_equal(rig->records.count, 6);
	for (size_t i = 0; i < 6; i++)
		assert_int_equal(rig->records.items[i].layout->event,
				 ((uint32_t[]){ 0, 1, 2, 0, 1, 3 })[i]);
}

static void let_time_pass(struct rig *rig)
{
	struct counter_value changes[64];

	rig->kernel->now += 3 * SECOND;
	assert_ok(capture_read_counters(rig->capture, changes));
	poll_rings(rig, NO_QUOTA);
}

static void test_cpus_come_and_go(void **state)
{
	struct rig *rig = *state;

	fake_hotplug(rig->kernel, 3, false);
	start(rig);
	assert_int_equal(rig->recording.cpus_watched, 3);
	fake_hotplug(rig->kernel, 3, true);
	fake_hotplug(rig->kernel, 1, false);
	let_time_pass(rig);
	assert_int_equal(write_as(rig, 3, PID, 0), 1);
	fake_hotplug(rig->kernel, 1, true);
	let_time_pass(rig);
	/* Between two looks at the online mask. */
	fake_hotplug(rig->kernel, 2, false);
	fake_hotplug(rig->kernel, 2, true);
	let_time_pass(rig);
	for (uint32_t cpu = 0; cpu < 4; cpu++)
		assert_int_equal(write_as(rig, cpu, PID, 0), 1);
	let_time_pass(rig);
	assert_int_equal(rig->records.count, 4);
}

static void test_chosen_cpus_keep_all_metadata(void **state)
{
	struct rig *rig = *state;
	struct cpu_set cpus = { { 0x6 } };

	rig->config.cpus = &cpus;
	start(rig);
	assert_string_equal(capture_target_text(rig->capture), "CPUs 1-2");
	assert_int_equal(write_as(rig, 0, PID, 0), 0);
	assert_int_equal(write_as(rig, 1, PID, 0), 1);
	assert_non_null(rig->kernel->metadata[0]);
	cpu_set_add(&cpus, 9);
	assert_fails(try_start(rig), "no CPU 9");
}

static void test_rates_and_rings_fit_the_limits(void **state)
{
	struct rig *rig = *state;

	fake_file(rig->kernel, "proc/sys/kernel/perf_event_max_sample_rate", "2000");
	rig->config.frequency = 5000;
	start(rig);
	assert_int_equal(first_attr(rig)->sample_freq, 2000);
	assert_one_note(rig, "perf_event_max_sample_rate");

	rig->config.frequency = 0;
	rig->config.stacks = STACKS_DWARF;
	start(rig);
	assert_int_equal(fake_ring_size(rig->kernel, 0), 2 * MIB);
	assert_int_equal(first_attr(rig)->sample_freq, DEFAULT_FREQUENCY);

	rig->kernel->lock_limit = 4 * (512 * KIB + getpagesize());
	start(rig);
	assert_in_range(first_attr(rig)->sample_freq, 50, 250);
	assert_one_note(rig, "ulimit -l");

	rig->kernel->lock_limit = 16 * KIB;
	assert_fails(try_start(rig), "perf_event_mlock_kb");
}

static void start_a_thread(struct fake_kernel *kernel, const struct fake_event *event)
{
	if (event->place.task == PID && event->attr.comm && !event->place.cpu)
		fake_thread(kernel, PID, PID + 10 + (int32_t)kernel->events.count);
}

static void start_one_thread(struct fake_kernel *kernel, const struct fake_event *event)
{
	if (event->place.task == PID)
		fake_thread(kernel, PID, PID + 2);
}

static void test_each_thread_is_counted_once(void **state)
{
	struct rig *rig = *state;

	fake_thread(rig->kernel, PID, PID);
	fake_thread(rig->kernel, PID, PID + 1);
	assert_ok(vector_push(&rig->config.pids, PID));
	assert_ok(vector_push(&rig->config.pids, PID + 1));
	assert_ok(vector_push(&rig->config.tids, PID + 1));
	rig->kernel->paranoid = 1;
	rig->kernel->on_open = start_one_thread;
	start(rig);
	assert_int_equal(rig->notes.count, 0);
	assert_int_equal(capture_processes(rig->capture)->count, 1);
	for (int32_t tid = PID; tid <= PID + 2; tid++)
		assert_int_equal(write_as(rig, 3, tid, 0), 1);
	assert_false(capture_target_gone(rig->capture));
	vector_for_each(event, &rig->kernel->events)
		event->has_hung_up = true;
	assert_true(capture_target_gone(rig->capture));

	rig->kernel->on_open = start_a_thread;
	start(rig);
	assert_one_note(rig, "kept starting threads");
	assert_int_equal(write_as(rig, 0, PID, 0), 1);
}

static void test_single_thread_and_its_stack_copies(void **state)
{
	struct rig *rig = *state;

	fake_thread(rig->kernel, PID, PID);
	fake_thread(rig->kernel, PID, PID + 1);
	assert_ok(vector_push(&rig->config.tids, PID + 1));
	rig->kernel->paranoid = 1;
	start(rig);
	assert_string_equal(capture_target_text(rig->capture), "tid 5000101");
	assert_ok(capture_add_sampler(rig->capture, PID, DEFAULT_STACK_BYTES));
	assert_ok(capture_add_sampler(rig->capture, PID, DEFAULT_STACK_BYTES));
	assert_int_equal(write_as(rig, 0, PID, 0), 0);
	assert_int_equal(write_as(rig, 0, PID + 1, 0), 2);
	poll_rings(rig, NO_QUOTA);
	assert_false(rig->records.items[0].layout->sample_type & PERF_SAMPLE_STACK_USER);
	assert_true(rig->records.items[1].layout->sample_type & PERF_SAMPLE_STACK_USER);
	assert_int_equal(rig->records.items[1].layout->event, 0);
}

static void test_counters_go_first_when_files_run_short(void **state)
{
	struct rig *rig = *state;

	for (int32_t tid = PID; tid < PID + 10; tid++)
		fake_thread(rig->kernel, PID, tid);
	assert_ok(vector_push(&rig->config.pids, PID));
	rig->kernel->paranoid = 1;
	rig->kernel->file_limit = 100;
	start(rig);
	assert_one_note(rig, "default counters are left out");
	assert_int_equal(rig->recording.counters.count, 1);
	rig->kernel->file_limit = 50;
	assert_fails(try_start(rig), "ulimit -Hn");
}

static void test_ordinary_user_gets_own_processes(void **state)
{
	struct rig *rig = *state;
	uint32_t user;

	rig->kernel->paranoid = 2;
	fake_thread(rig->kernel, PID, PID);
	start(rig);
	assert_one_note(rig, "your own processes in user mode");
	assert_string_equal(rig->recording.events.items[0].name, "cpu-clock:u");
	assert_true(capture_follows_user(rig->capture, &user));
	assert_int_equal(user, geteuid());
	vector_for_each(counter, &rig->recording.counters)
		assert_string_not_equal(counter->name, "context-switches");

	/* The first has inherited its events; the second was started from outside. */
	fake_thread(rig->kernel, PID + 1, PID + 1);
	fake_thread(rig->kernel, PID + 2, PID + 2);
	fake_write_record(rig->kernel, 2,
			  &(struct record){ .type = PERF_RECORD_FORK,
					    .pid = PID + 1,
					    .tid = PID + 1,
					    .parent = { PID, PID } });
	for (int round = 0; round < 2; round++) {
		assert_ok(capture_attach(rig->capture, PID + 1));
		assert_ok(capture_attach(rig->capture, PID + 2));
		assert_int_equal(write_as(rig, 0, PID + 1, 0), 0);
		assert_int_equal(write_as(rig, 0, PID + 2, 0), 1);
		let_time_pass(rig);
	}
	vector_for_each(event, &rig->kernel->events)
		event->has_hung_up = true;
	let_time_pass(rig);
	assert_int_equal(rig->kernel->open_count, 8); /* the rings */
}

static void test_refusals_name_a_remedy(void **state)
{
	struct rig *rig = *state;

	rig->config.events = "cycles";
	assert_fails(try_start(rig), "use cpu-clock");
	rig->kernel->event_refusal = EBUSY;
	assert_fails(try_start(rig), "another program");
	rig->kernel->event_refusal = EOPNOTSUPP;
	assert_fails(try_start(rig), "--counters");
	rig->config.events = "cycles:pp";
	assert_fails(try_start(rig), "fewer 'p'");
	rig->kernel->paranoid = 2;
	rig->config.demand_all = true;
	assert_fails(try_start(rig), "no permission to watch whole CPUs");
	rig->kernel->paranoid = 3;
	assert_fails(try_start(rig), "no permission to use perf events");
	rig->kernel->refusal = ENOSYS;
	assert_fails(try_start(rig), "CONFIG_PERF_EVENTS");
	rig->kernel->refusal = rig->kernel->paranoid = rig->kernel->event_refusal = 0;
	rig->config.events = NULL;
	assert_ok(vector_push(&rig->config.pids, PID));
	assert_fails(try_start(rig), "no process 5000100");
}

static void test_counters_give_changes_by_cpu(void **state)
{
	enum { CS, INSTRUCTIONS, FAULTS, SAMPLED, BUSY, COUNT };
	struct rig *rig = *state;
	struct counter_value changes[COUNT][4];

	rig->kernel->has_pmu = true;
	rig->config.counters = "cs,instructions,faults";
	fake_file(rig->kernel, "proc/stat", "cpu  0\ncpu2 100 0 0 500 0 0 0\n");
	start(rig);
	assert_int_equal(rig->recording.counters.count, COUNT);
	fake_file(rig->kernel, "proc/stat", "cpu  0\ncpu2 150 0 50 900 0 0 0\n");
	for (int round = 0; round < 2; round++) {
		rig->kernel->now += SECOND;
		vector_for_each(event, &rig->kernel->events)
			event->count += 100 * event->place.cpu + event->attr.config;
		assert_ok(capture_read_counters(rig->capture, changes[0]));
		assert_int_equal(changes[CS][1].value, 100 + PERF_COUNT_SW_CONTEXT_SWITCHES);
		assert_int_equal(changes[INSTRUCTIONS][2].value, 200 + PERF_COUNT_HW_INSTRUCTIONS);
		assert_int_equal(changes[FAULTS][3].value, 300 + PERF_COUNT_SW_PAGE_FAULTS);
		assert_int_equal(changes[SAMPLED][1].value, 100);
		assert_int_equal(changes[BUSY][2].value, round ? 0 : SECOND);
	}
	assert_int_equal(changes[FAULTS][0].running, SECOND);
}

/* The fake kernel notes the time of each read as the event's time enabled. */
static bool was_sampler_just_read(const struct rig *rig, uint32_t cpu)
{
	vector_for_each(event, &rig->kernel->events)
		if (event->is_open && event->attr.sample_period && event->place.cpu == cpu)
			return event->enabled_time == rig->kernel->now;
	fail_msg("CPU %u has no sampler", cpu);
	return false;
}

static void test_a_busy_cpu_is_seldom_interrupted_for_its_sampler(void **state)
{
	struct rig *rig = *state;
	struct counter_value changes[64];
	unsigned busy_reads = 0;

	rig->config.events = "cpu-clock";
	fake_thread(rig->kernel, PID, PID);
	assert_ok(vector_push(&rig->config.pids, PID));
	start(rig);
	for (int polls = 0; polls < 10; polls++) {
		write_samples(rig, 1, 1);
		rig->kernel->now += 100 * MILLISECOND;
		poll_rings(rig, NO_QUOTA);
		assert_ok(capture_read_counters(rig->capture, changes));
		assert_true(was_sampler_just_read(rig, 0));
		busy_reads += was_sampler_just_read(rig, 1);
	}
	assert_int_equal(busy_reads, 2);
}

static void test_fixed_period_of_software_events(void **state)
{
	struct rig *rig = *state;

	rig->config.events = "page-faults";
	rig->config.period = 100;
	start(rig);
	assert_false(first_attr(rig)->sample_type & PERF_SAMPLE_PERIOD);
	write_samples(rig, 0, 1);
	poll_rings(rig, NO_QUOTA);
	assert_int_equal(rig->records.items[0].sample.period, 100);
}

#define rig_test(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

static void write_task_record(struct rig *rig, uint32_t type, int32_t parent, int32_t pid,
			      int32_t tid)
{
	struct record record = { type, .pid = pid, .tid = tid, .time = ++rig->kernel->now,
				 .parent = { parent, parent } };

	if (type == PERF_RECORD_COMM)
		record = (struct record){ type, PERF_RECORD_MISC_COMM_EXEC, pid,
					  tid,	.time = record.time,	    .comm = "new" };
	assert_true(fake_write_record(rig->kernel, (uint32_t)pid % 4, &record));
	rig->kernel->now++;
}

/* Whether a sample of the single-threaded process @pid gets through. */
static bool is_sampled(struct rig *rig, int32_t pid)
{
	assert_int_equal(fake_write_sample(rig->kernel, 1,
					   &(struct fake_sample){ pid, pid, ++rig->kernel->now,
								  .period = 1 }),
			 1);
	poll_rings(rig, NO_QUOTA);
	vector_for_each(record, &rig->records)
		if (record->type == PERF_RECORD_SAMPLE)
			return true;
	return false;
}

static void test_tasks_are_picked_from_whole_cpus(void **state)
{
	struct rig *rig = *state;

	fake_thread(rig->kernel, PID, PID);
	assert_ok(vector_push(&rig->config.pids, PID));
	start(rig);
	vector_for_each(event, &rig->kernel->events) {
		assert_false(has_attr_flag(&event->attr, ATTR_BUILD_ID));
		assert_true(!event->attr.sample_period || event->place.task == ALL_TASKS);
	}
	assert_true(is_sampled(rig, PID));
	assert_false(is_sampled(rig, PID + 1));
	write_task_record(rig, PERF_RECORD_FORK, PID, PID + 1, PID + 1);
	write_task_record(rig, PERF_RECORD_FORK, PID + 1, PID + 2, PID + 2);
	assert_true(is_sampled(rig, PID + 2));
	/* Another task's child gets the pid. */
	write_task_record(rig, PERF_RECORD_FORK, 77, PID + 2, PID + 2);
	assert_false(is_sampled(rig, PID + 2));
	assert_int_equal(rig->records.count, 0);
}

static void test_a_command_is_sampled_from_its_exec(void **state)
{
	struct rig *rig = *state;

	fake_thread(rig->kernel, PID, PID);
	rig->config.command_pid = PID;
	start(rig);
	assert_false(is_sampled(rig, PID));
	write_task_record(rig, PERF_RECORD_COMM, 0, PID, PID);
	assert_true(is_sampled(rig, PID));
}

static void test_a_target_lives_on_in_its_children(void **state)
{
	struct rig *rig = *state;

	fake_thread(rig->kernel, PID, PID);
	fake_thread(rig->kernel, PID + 1, PID + 1);
	assert_ok(vector_push(&rig->config.pids, PID));
	start(rig);
	write_task_record(rig, PERF_RECORD_FORK, PID, PID + 1, PID + 1);
	assert_true(shell("rm -r machine/proc/%d", PID));
	for (int i = 0; i < 3; i++) {
		assert_false(capture_target_gone(rig->capture));
		poll_rings(rig, NO_QUOTA);
	}
	assert_true(shell("rm -r machine/proc/%d", PID + 1));
	write_task_record(rig, PERF_RECORD_EXIT, PID, PID + 1, PID + 1);
	poll_rings(rig, NO_QUOTA);
	assert_false(capture_target_gone(rig->capture));
	assert_true(capture_target_gone(rig->capture));
}

static void test_threads_need_no_files_on_whole_cpus(void **state)
{
	struct rig *rig = *state;

	for (int32_t tid = PID; tid < PID + 200; tid++)
		fake_thread(rig->kernel, PID, tid);
	assert_ok(vector_push(&rig->config.pids, PID));
	rig->kernel->file_limit = 50;
	start(rig);
	assert_one_note(rig, "default counters are left out");
	assert_true(is_sampled(rig, PID));
}

static void test_no_stack_of_another_task_is_copied(void **state)
{
	struct rig *rig = *state;

	fake_thread(rig->kernel, PID, PID);
	assert_ok(vector_push(&rig->config.pids, PID));
	rig->config.stacks = STACKS_DWARF;
	start(rig);
	assert_int_equal(write_as(rig, 0, PID, 0), 1);
	assert_int_equal(write_as(rig, 0, PID + 1, 0), 0);
}

static void test_a_time_namespace_shifts_the_records(void **state)
{
	struct rig *rig = *state;

	fake_file(rig->kernel, "proc/self/timens_offsets",
		  "monotonic          -1 250000000\nboottime 0 0\n");
	rig->kernel->now = 100 * SECOND;
	start(rig);
	assert_true(is_sampled(rig, PID));
	assert_int_equal(rig->records.items[0].time, rig->kernel->now - 750 * MILLISECOND);
}

static void test_page_faults_are_sampled_by_count(void **state)
{
	struct rig *rig = *state;

	rig->config.events = "page-faults,major-faults";
	start(rig);
	vector_for_each(event, &rig->recording.events)
		assert_false(event->attr.freq);
	assert_true(rig->recording.events.items[0].attr.sample_period > 1);
	assert_int_equal(rig->recording.events.items[1].attr.sample_period, 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		rig_test(test_rings_wrap_in_both_directions),
		rig_test(test_idle_rings_are_not_paused),
		rig_test(test_overwritten_samples_are_counted),
		rig_test(test_torn_records_are_dropped),
		rig_test(test_a_pause_loses_samples_but_no_metadata),
		rig_test(test_metadata_overflow_is_reported),
		rig_test(test_old_kernel_gets_forward_rings),
		rig_test(test_quota_keeps_the_newest_of_272_cpus),
		rig_test(test_hybrid_cpu_has_one_event),
		rig_test(test_cpus_come_and_go),
		rig_test(test_chosen_cpus_keep_all_metadata),
		rig_test(test_rates_and_rings_fit_the_limits),
		rig_test(test_each_thread_is_counted_once),
		rig_test(test_single_thread_and_its_stack_copies),
		rig_test(test_counters_go_first_when_files_run_short),
		rig_test(test_ordinary_user_gets_own_processes),
		rig_test(test_refusals_name_a_remedy),
		rig_test(test_counters_give_changes_by_cpu),
		rig_test(test_a_busy_cpu_is_seldom_interrupted_for_its_sampler),
		rig_test(test_fixed_period_of_software_events),
		rig_test(test_tasks_are_picked_from_whole_cpus),
		rig_test(test_a_command_is_sampled_from_its_exec),
		rig_test(test_a_target_lives_on_in_its_children),
		rig_test(test_threads_need_no_files_on_whole_cpus),
		rig_test(test_no_stack_of_another_task_is_copied),
		rig_test(test_a_time_namespace_shifts_the_records),
		rig_test(test_page_faults_are_sampled_by_count),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
