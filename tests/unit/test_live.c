/* A live session on a fake kernel. */
#include "testing.h"

#include "archiving.h"
#include "fake_kernel.h"
#include "save/saver.h"
#include "session/axis.h"
#include "source/file.h"
#include "source/live.h"
#include "source/operations.h"
#include "synthetic.h"

#define PID 5000100
#define CPUS 4

struct rig {
	void *scratch;
	struct fake_kernel *kernel;
	struct workspace workspace;
	struct session *session;
	const char *events;
	uint64_t address;
};

static int set_up(void **state)
{
	struct rig *rig = *state = calloc(1, sizeof(*rig));

	if (!rig || enter_scratch(&rig->scratch) || failed(workspace_init(&rig->workspace)))
		return -1;
	rig->kernel = fake_kernel_new("machine", CPUS);
	fake_thread(rig->kernel, PID, PID);
	return 0;
}

static int tear_down(void **state)
{
	AUTO_FREE struct rig *rig = *state;

	workspace_deinit(&rig->workspace);
	assert_int_equal(rig->kernel->open_count, 0);
	fake_kernel_free(rig->kernel);
	return leave_scratch(&rig->scratch);
}

static void start(struct rig *rig, struct live_options options, uint32_t ring_pages)
{
	struct capture_config config = { rig->kernel->host, &rig->kernel->ops,
					 .events = rig->events ?: "cpu-clock",
					 .ring_pages = ring_pages, .overwrite = true };

	assert_ok(session_open_live(&rig->workspace, &config, &options, &rig->session));
}

/* Each at an address of its own, on one CPU after the other. */
static void write_samples(struct rig *rig, int32_t pid, unsigned count)
{
	for (unsigned i = 0; i < count; i++) {
		struct fake_sample sample = { pid, pid, ++rig->kernel->now, ++rig->address,
					      .period = MILLISECOND };

		assert_int_equal(fake_write_sample(rig->kernel, CPUS - 1 - i % CPUS, &sample), 1);
	}
}

static void run_slice(struct rig *rig)
{
	rig->kernel->now = live_deadline(rig->session);
	while (live_deadline(rig->session) <= rig->kernel->now)
		assert_ok(live_poll(rig->session));
}

/* "name:samples ..." with the most samples first. */
static void assert_comms(struct rig *rig, const char *expected)
{
	struct query query = { &rig->session,
			       1,
			       { rig->session->recording.events.items, 0 },
			       ALL_TIME,
			       &(struct filter){},
			       .keys = KEY_BIT(SORT_COMM) };
	AUTO(profile_deinit) struct profile profile;
	AUTO_BUFFER struct buffer text = {};
	AUTO_VECTOR u32_vector rows = {};

	assert_ok(profile_init(&profile, &query));
	assert_ok(profile_list(&profile, (struct row_order){ .by = ORDER_SELF }, &rows));
	vector_for_each(number, &rows) {
		const struct row *row = &profile.rows.items[*number];

		buffer_printf(&text, "%s%s:%d", text.size ? " " : "",
			      row_group(&profile, row)->values[SORT_COMM].text->text,
			      (int)row->samples);
	}
	assert_string_equal(buffer_text(&text), expected);
}

static void records_of_all_rings_apply_in_time_order(void **state)
{
	struct rig *rig = *state;

	start(rig, (struct live_options){ .budget = DEFAULT_HISTORY_BYTES }, 0);
	write_samples(rig, PID, 30);
	rig->kernel->now += MILLISECOND;
	assert_true(
		fake_write_record(rig->kernel, 2,
				  &(struct record){ PERF_RECORD_COMM, .pid = PID, .tid = PID,
						    .time = rig->kernel->now, .comm = "renamed" }));
	write_samples(rig, PID, 20);
	write_samples(rig, 0, 40);
	assert_comms(rig, "");
	run_slice(rig);
	assert_comms(rig, "fake:30 renamed:20");
	assert_int_equal(losses_samples(&rig->session->losses), 0);
}

static void what_happens_in_the_idle_task_is_kept(void **state)
{
	struct rig *rig = *state;

	rig->events = "context-switches";
	start(rig, (struct live_options){}, 0);
	write_samples(rig, PID, 3);
	write_samples(rig, 0, 2);
	run_slice(rig);
	assert_comms(rig, "fake:3 swapper:2");
}

static void run_for(struct rig *rig, uint64_t duration)
{
	for (uint64_t end = rig->kernel->now + duration; rig->kernel->now < end;)
		run_slice(rig);
}

static void a_module_that_takes_the_place_of_another_is_noticed(void **state)
{
	const uint64_t address = 0xffffffffc0000000;
	struct rig *rig = *state;

	fake_file(rig->kernel, "proc/modules", "old 4096 0 - Live 0xffffffffc0000000\n");
	fake_file(rig->kernel, "sys/kernel/uevent_seqnum", "7\n");
	start(rig, (struct live_options){}, 0);
	fake_file(rig->kernel, "proc/modules", "new 4096 0 - Live 0xffffffffc0000000\n");
	fake_file(rig->kernel, "sys/kernel/uevent_seqnum", "9\n");
	run_for(rig, 3 * SECOND);

	const struct machine *machine = &rig->session->machine;

	assert_string_equal(machine_find_kernel_code(machine, address).mapping->binary->name->text,
			    "[new]");
	/* This kernel hides its addresses, so its image is everywhere else. */
	assert_int_equal(machine_find_kernel_code(machine, address - 1).end, address);
}

static void a_cpu_that_comes_online_casts_doubt(void **state)
{
	struct rig *rig = *state;

	start(rig, (struct live_options){}, 0);
	fake_hotplug(rig->kernel, 1, false);
	run_for(rig, SECOND);
	fake_hotplug(rig->kernel, 1, true);
	fake_file(rig->kernel, path_format("proc/%d/task/%d/comm", PID, PID).text, "unseen\n");
	run_for(rig, SECOND);
	write_samples(rig, PID, 4);
	run_slice(rig);
	assert_comms(rig, "unseen:4");
}

static void an_unannounced_task_is_looked_up(void **state)
{
	struct rig *rig = *state;

	start(rig, (struct live_options){}, 0);
	fake_thread(rig->kernel, PID + 1, PID + 1);
	write_samples(rig, PID + 1, 3);
	write_samples(rig, PID + 2, 2);
	run_slice(rig);
	assert_comms(rig, "fake:3 :5000102:2");
}

static void the_end_takes_in_what_is_left(void **state)
{
	struct rig *rig = *state;

	start(rig, (struct live_options){ .duration = 250 * MILLISECOND }, 0);
	while (session_is_growing(rig->session)) {
		write_samples(rig, PID, 7);
		run_slice(rig);
	}
	assert_comms(rig, "fake:21");
	assert_int_equal(history_range(&rig->session->history).to, 250 * MILLISECOND);
	assert_int_equal(live_deadline(rig->session), UINT64_MAX);
}

static void overwritten_samples_are_counted(void **state)
{
	enum { WRITTEN = 20000 };
	struct rig *rig = *state;

	start(rig, (struct live_options){}, 4);
	write_samples(rig, PID, WRITTEN);
	run_slice(rig);
	assert_true(rig->session->losses.overwritten > 0);
	assert_in_range(rig->session->samples + rig->session->losses.overwritten, WRITTEN - 100,
			WRITTEN + 100);
}

static void rings_that_are_only_copied_lose_nothing(void **state)
{
	struct rig *rig = *state;

	start(rig, (struct live_options){ .budget = DEFAULT_HISTORY_BYTES }, 1);
	for (int round = 0; round < 50; round++) {
		write_samples(rig, PID, 40);
		rig->kernel->now += SLICE_LENGTH;
		assert_ok(live_copy_rings(rig->session));
	}
	assert_int_equal(rig->session->samples, 0);
	assert_ok(live_end(rig->session));
	assert_comms(rig, "fake:2000");
	assert_int_equal(losses_samples(&rig->session->losses), 0);
}

static void a_flood_is_skipped_evenly_and_owned_up_to(void **state)
{
	enum { WRITTEN = 400000 };
	struct rig *rig = *state;
	size_t on_cpu[CPUS] = {};

	start(rig, (struct live_options){ .budget = GIB }, 2048);
	write_samples(rig, PID, WRITTEN);
	run_slice(rig);
	assert_true(rig->session->losses.skipped > 0);
	assert_int_equal(rig->session->samples + rig->session->losses.skipped, WRITTEN);
	vector_for_each(sample, &rig->session->history.slices.items[0]->samples)
		on_cpu[sample->cpu]++;
	for (size_t cpu = 0; cpu < CPUS; cpu++)
		assert_in_range(on_cpu[cpu], rig->session->samples / CPUS - 1,
				rig->session->samples / CPUS + 1);
}

static void no_sample_waits_for_its_stack_between_polls(void **state)
{
	struct rig *rig = *state;

	start(rig, (struct live_options){}, 2048);
	write_samples(rig, PID, 300000);
	rig->kernel->now = live_deadline(rig->session);
	while (live_deadline(rig->session) <= rig->kernel->now) {
		assert_ok(live_poll(rig->session));
		assert_int_equal(rig->session->history.intake.count, 0);
	}
	assert_int_equal(rig->session->samples, 300000);
}

static void the_history_stays_within_its_budget(void **state)
{
	struct rig *rig = *state;

	start(rig, (struct live_options){ .budget = MIB }, 0);
	for (int i = 0; i < 300; i++) {
		write_samples(rig, PID, 200);
		run_slice(rig);
		assert_in_range(session_bytes(rig->session), 1, MIB);
	}
	assert_int_equal(rig->session->samples, 300 * 200);
	assert_in_range(history_range(&rig->session->history).from, 20 * SECOND, 28 * SECOND);
}

#define live_test(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

#define TEXT UINT64_C(0xffffffff81000000)

static void write_kernel_sample(struct rig *rig, int32_t pid, uint64_t ip, uint64_t caller)
{
	const uint64_t chain[] = { PERF_CONTEXT_KERNEL, ip, caller };
	struct fake_sample sample = { pid,	   pid,	  ++rig->kernel->now, ip,
				      MILLISECOND, chain, ARRAY_SIZE(chain),  .in_kernel = true };

	assert_int_equal(fake_write_sample(rig->kernel, 0, &sample), 1);
}

static void show_kernel(struct rig *rig)
{
	fake_file(rig->kernel, "proc/kallsyms",
		  "ffffffff81000000 T _text\nffffffff81000100 T do_idle\nffffffff81000200 T "
		  "some_new_way_to_wait\n"
		  "ffffffff81000300 T handle_softirqs\nffffffff81000400 T "
		  "net_rx_action\nffffffff81000500 T _etext\n");
}

static void interrupts_on_an_idle_cpu_are_work(void **state)
{
	struct rig *rig = *state;
	struct usage usage;

	show_kernel(rig);
	start(rig, (struct live_options){}, 0);
	write_kernel_sample(rig, 0, TEXT + 0x210, TEXT + 0x110);
	run_slice(rig);
	assert_ok(workspace_settle(&rig->workspace));
	for (int i = 0; i < 50; i++)
		write_kernel_sample(rig, 0, TEXT + 0x210, TEXT + 0x110);
	for (int i = 0; i < 20; i++)
		write_kernel_sample(rig, 0, TEXT + 0x410, TEXT + 0x310);
	run_slice(rig);
	assert_comms(rig, "swapper:20");
	assert_ok(query_usage(&(struct query){ &rig->session,
					       1,
					       { rig->session->recording.events.items, 0 },
					       ALL_TIME,
					       .filter = &(struct filter){} },
			      &usage));
	assert_float_equal(usage.kernel, 0.1, 1e-6);
}

static void a_new_module_is_known_by_its_first_sample(void **state)
{
	const uint64_t address = 0xffffffffc0000010;
	struct rig *rig = *state;

	show_kernel(rig);
	start(rig, (struct live_options){}, 0);
	run_slice(rig);
	fake_file(rig->kernel, "proc/modules", "new 4096 0 - Loading 0xffffffffc0000000\n");
	write_kernel_sample(rig, PID, address, TEXT + 0x410);
	run_slice(rig);

	const struct history *history = &rig->session->history;
	uint32_t stack = history->slices.items[1]->samples.items[0].stack;
	const struct binary *binary = stack_leaf(&history->stacks, stack)->binary;

	assert_non_null(binary);
	assert_string_equal(binary->name->text, "[new]");
}

static void only_the_share_of_the_target_is_missed(void **state)
{
	enum { ROUNDS = 1000 };
	struct rig *rig = *state;
	struct capture_config config = { rig->kernel->host, &rig->kernel->ops,
					 .events = "cpu-clock", .ring_pages = 1,
					 .overwrite = true };

	assert_ok(vector_push(&config.pids, PID));
	assert_ok(session_open_live(&rig->workspace, &config, &(struct live_options){},
				    &rig->session));
	vector_free(&config.pids);
	for (int i = 0; i < ROUNDS; i++) {
		write_samples(rig, PID, CPUS);
		write_samples(rig, PID + 1, 3 * CPUS);
	}
	run_slice(rig);
	assert_true(rig->session->losses.overwritten > rig->session->samples);
	assert_in_range(rig->session->samples + rig->session->losses.overwritten,
			ROUNDS * CPUS * 8 / 10, ROUNDS * CPUS * 12 / 10);
}

static void start_with_forward_rings(struct rig *rig)
{
	struct capture_config config = { rig->kernel->host, &rig->kernel->ops,
					 .events = "cpu-clock", .ring_pages = 1 };

	assert_ok(session_open_live(&rig->workspace, &config, &(struct live_options){},
				    &rig->session));
}

static void write_ticks(struct rig *rig, uint32_t cpu, unsigned count, uint64_t missed_by_each)
{
	for (unsigned i = 0; i < count; i++)
		fake_write_sample(
			rig->kernel, cpu,
			&(struct fake_sample){ PID, PID, ++rig->kernel->now, 1,
					       .period = (1 + missed_by_each) * MILLISECOND,
					       .missed_ticks = missed_by_each });
}

static void samples_that_are_lost_at_the_very_end_are_counted(void **state)
{
	enum { WRITTEN = 5000 };
	struct rig *rig = *state;

	start_with_forward_rings(rig);
	for (int round = 0; round < 2; round++) {
		write_ticks(rig, 0, WRITTEN, 0);
		run_slice(rig);
	}
	assert_ok(live_end(rig->session));
	assert_true(rig->session->losses.lost > WRITTEN);
	assert_int_equal(rig->session->samples + rig->session->losses.lost, 2 * WRITTEN);
}

/* One ring never fills, one has announced its loss, and one is full to the end. */
static void missed_ticks_are_no_lost_samples(void **state)
{
	enum { MANY = 5000, FEW = 3, MISSED = 100 };
	struct rig *rig = *state;

	start_with_forward_rings(rig);
	write_ticks(rig, 0, FEW, MISSED);
	write_ticks(rig, 1, MANY, 0);
	write_ticks(rig, 2, MANY, 0);
	run_slice(rig);
	write_ticks(rig, 1, FEW, MISSED);
	run_slice(rig);
	assert_ok(live_end(rig->session));
	assert_true(rig->session->losses.lost > MANY);
	assert_int_equal(rig->session->samples + rig->session->losses.lost, 2 * (MANY + FEW));
}

/* The idle task's samples are not kept, so neither are those that its CPU loses. */
static void a_ring_loses_samples_like_its_own_and_not_like_those_of_other_cpus(void **state)
{
	enum { WRITTEN = 5000 };
	struct rig *rig = *state;

	start_with_forward_rings(rig);
	for (int round = 0; round < 2; round++) {
		write_ticks(rig, 1, WRITTEN, 0);
		for (int i = 0; i < 3 * WRITTEN; i++)
			fake_write_sample(rig->kernel, 2,
					  &(struct fake_sample){ .time = ++rig->kernel->now,
								 .period = MILLISECOND });
		write_ticks(rig, 3, 10, 0);
		run_slice(rig);
	}
	assert_ok(live_end(rig->session));
	assert_true(rig->session->losses.lost > WRITTEN);
	assert_int_equal(rig->session->samples + rig->session->losses.lost, 2 * (WRITTEN + 10));
}

/* Two seconds of samples, then the wall clock is set an hour ahead, then two more. */
static void run_across_a_step(struct rig *rig)
{
	start(rig, (struct live_options){ .duration = 4 * SECOND }, 0);
	for (int slice = 0; session_is_growing(rig->session); slice++) {
		rig->kernel->wall_offset += slice == 20 ? HOUR : 0;
		write_samples(rig, PID, 10);
		run_slice(rig);
	}
}

/* The wall time of the first and of the last slice must be those of the rig's own clock. */
static void assert_step_is_known(const struct rig *rig, struct session *session)
{
	uint64_t start = FAKE_BOOT_TIME + rig->session->history.origin;
	struct time_range wall = session_wall_range(session);

	assert_int_equal(session->samples, rig->session->samples);
	assert_in_range(wall.from, start - SLICE_LENGTH, start + SLICE_LENGTH);
	assert_in_range(wall.to - wall.from, HOUR + 4 * SECOND - SLICE_LENGTH,
			HOUR + 4 * SECOND + SLICE_LENGTH);
}

static void a_save_knows_of_a_step_of_the_wall_clock(void **state)
{
	struct rig *rig = *state;
	struct save_result result;
	struct session *saved;

	run_across_a_step(rig);
	assert_step_is_known(rig, rig->session);

	AUTO(saver_deinit) struct saver saver = { rig->session, .config.path = "perf.data" };

	assert_ok(saver_request(&saver, ALL_TIME, NULL));
	assert_true(saver_wait(&saver, &result));
	assert_ok(result.error);
	assert_ok(session_open_file(&rig->workspace, "perf.data", &(struct session_options){},
				    &saved));
	assert_ok(source_load(saved));
	assert_step_is_known(rig, saved);
}

static void an_archive_knows_of_a_step_of_the_wall_clock(void **state)
{
	struct rig *rig = *state;

	run_across_a_step(rig);
	assert_step_is_known(rig, archive_and_load(rig->session));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		live_test(records_of_all_rings_apply_in_time_order),
		live_test(what_happens_in_the_idle_task_is_kept),
		live_test(a_module_that_takes_the_place_of_another_is_noticed),
		live_test(a_cpu_that_comes_online_casts_doubt),
		live_test(an_unannounced_task_is_looked_up),
		live_test(the_end_takes_in_what_is_left),
		live_test(overwritten_samples_are_counted),
		live_test(rings_that_are_only_copied_lose_nothing),
		live_test(a_flood_is_skipped_evenly_and_owned_up_to),
		live_test(no_sample_waits_for_its_stack_between_polls),
		live_test(the_history_stays_within_its_budget),
		live_test(interrupts_on_an_idle_cpu_are_work),
		live_test(a_new_module_is_known_by_its_first_sample),
		live_test(only_the_share_of_the_target_is_missed),
		live_test(samples_that_are_lost_at_the_very_end_are_counted),
		live_test(missed_ticks_are_no_lost_samples),
		live_test(a_ring_loses_samples_like_its_own_and_not_like_those_of_other_cpus),
		live_test(a_save_knows_of_a_step_of_the_wall_clock),
		live_test(an_archive_knows_of_a_step_of_the_wall_clock),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
