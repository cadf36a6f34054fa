/* The races between /proc and the records of waits, each in the one order that goes wrong. */
#include "live_rig.h"

#include <inttypes.h>
#include <sys/syscall.h>

#include "collect/waits.h"
#include "history/selection.h"
#include "query/usage.h"

#define TID (PID + 1)
#define FUTEX_OF_MUTEX "0x1000 0x80 0x2"
#define FUTEX_OF_CONDITION "0x1028 0x189 0x0"

static void show_file(struct rig *rig, const char *name, const char *text)
{
	fake_file(rig->kernel, path_format("proc/%d/task/%d/%s", PID, TID, name).text, text);
}

static void show_times(struct rig *rig, uint64_t running, uint64_t queued)
{
	show_file(rig, "schedstat",
		  format_label("%" PRIu64 " %" PRIu64 " 1\n", running * MILLISECOND,
			       queued * MILLISECOND)
			  .text);
}

static void show_state(struct rig *rig, char letter)
{
	AUTO_BUFFER struct buffer text = {};

	buffer_printf(&text, "%d (fake) %c", TID, letter);
	for (int field = 0; field < 50; field++)
		buffer_puts(&text, " 0");
	show_file(rig, "stat", buffer_text(&text));
}

static void show_blocked(struct rig *rig, int call, const char *arguments)
{
	show_state(rig, 'S');
	show_file(rig, "syscall",
		  path_format("%d %s 0x0 0x0 0x0 0x7fff00000000 0x10100\n", call, arguments).text);
}

/* The thread has run for a millisecond, and sleeps. */
static void start_with_sleeper(struct rig *rig)
{
	fake_thread(rig->kernel, PID, TID);
	fake_file(rig->kernel, path_format("proc/%d/status", PID).text,
		  format_label("Name:\tf\nTgid:\t%d\nThreads:\t2\n", PID).text);
	show_times(rig, 1, 0);
	show_blocked(rig, SYS_clock_nanosleep, "0x0 0x0 0x0");
	start(rig, (struct live_options){ .samples_waits = true });
}

static struct sampled_time whole(uint64_t milliseconds)
{
	return (struct sampled_time){ .length = milliseconds * MILLISECOND,
				      .weight = milliseconds * MILLISECOND };
}

static void report(struct rig *rig, struct sampled_time blocked, struct sampled_time queued)
{
	struct wait_report wait = { .blocked = blocked,
				    .queued = queued,
				    .call = SYS_clock_nanosleep,
				    .waker.name = "waker",
				    .ending = ENDED_BY_THREAD };
	AUTO_BUFFER struct buffer items = {};

	items_add_bytes(&items, ITEM_WAIT_REPORT, &wait, sizeof(wait));
	fake_write_output(rig->kernel, 0, OUTPUT_NO_STACK, sample_now(rig, TID),
			  (struct overflow_item){ .event = rig->session->wait_event, .stride = 1 },
			  &items);
}

static void write_sample(struct rig *rig)
{
	struct fake_sample sample = sample_now(rig, TID);

	assert_int_equal(fake_write_sample(rig->kernel, 0, &sample), 1);
}

/* It is gone from /proc at once, while its record waits for the next poll. */
static void exit_thread(struct rig *rig)
{
	show_file(rig, "schedstat", "");
	fake_write_record(rig->kernel, 0,
			  &(struct record){ .type = PERF_RECORD_EXIT,
					    .pid = PID,
					    .tid = TID,
					    .time = rig->kernel->now + 2 });
}

struct listing {
	const struct session *session;
	struct buffer text;
};

static struct error *list_wait(void *context, const struct entry *entry)
{
	struct listing *listing = context;
	const struct session *session = listing->session;
	struct wait_facts facts = context_wait(&session->recording,
					       context_at(&session->history, entry->site.context));

	buffer_printf(&listing->text, "%s%s %" PRIu64 "-%" PRIu64 "%s%s",
		      listing->text.size ? ", " : "", wait_kind_name(facts.kind),
		      (entry->times.from - at(0)) / MILLISECOND,
		      (entry->times.to - at(0)) / MILLISECOND, *facts.waker.name ? " by " : "",
		      facts.waker.name);
	if (entry->span->value)
		buffer_printf(&listing->text, " as %" PRIu64, entry->period / MILLISECOND);
	return NULL;
}

static void assert_waits(struct rig *rig, const char *expected)
{
	struct selection selection;
	struct listing listing = { .session = rig->session };

	assert_ok(selection_init(&selection, &rig->session->history, ALL_TIME, SELECT_WAITS));
	for (size_t step = 0; step < selection_steps(&selection); step++)
		assert_ok(selection_visit_spans(&selection, step, list_wait, &listing));
	selection_deinit(&selection);
	assert_string_equal(buffer_text(&listing.text), expected);
	buffer_deinit(&listing.text);
}

static void assert_waits_at_end(struct rig *rig, uint64_t end, const char *expected)
{
	run_until(rig, end);
	assert_ok(live_end(rig->session));
	assert_waits(rig, expected);
}

static void a_wait_shows_before_it_ends_and_then_gets_its_waker(void **state)
{
	struct rig *rig = *state;

	start_with_sleeper(rig);
	run_until(rig, 950);
	assert_waits(rig, "sleep 0-600");
	report(rig, whole(940), whole(10));
	exit_thread(rig);
	assert_waits_at_end(rig, 2000, "sleep 0-940 by waker, cpu 940-950");
}

/* A poll finds the thread gone, but its report is too new to be taken in with that poll. */
static void an_exit_that_proc_shows_first_counts_the_sleep_once(void **state)
{
	for (uint64_t poll = 105; poll <= 305; poll += 100) {
		struct rig *rig = *state;

		start_with_sleeper(rig);
		run_until(rig, poll - 1);
		report(rig, whole(poll - 1), whole(0));
		exit_thread(rig);
		assert_waits_at_end(rig, 1000,
				    format_label("sleep 0-%d by waker", (int)poll - 1).text);
		assert_false(tear_down(state) || set_up(state));
	}
}

/* The poll at 505 takes in the sample, and only the next one the report. */
static void a_sample_on_the_way_back_does_not_end_the_wait_twice(void **state)
{
	struct rig *rig = *state;

	start_with_sleeper(rig);
	run_until(rig, 501);
	write_sample(rig);
	show_times(rig, 2, 0);
	show_state(rig, 'R');
	run_until(rig, 503);
	report(rig, whole(500), whole(3));
	run_until(rig, 510);
	exit_thread(rig);
	assert_waits_at_end(rig, 1000, "sleep 0-500 by waker, cpu 500-503");
}

static void a_wait_whose_report_is_lost_ends_at_the_next_sign_of_life(void **state)
{
	struct rig *rig = *state;

	start_with_sleeper(rig);
	run_until(rig, 720);
	write_sample(rig);
	run_until(rig, 750);
	report(rig, whole(20), whole(0));
	exit_thread(rig);
	assert_waits_at_end(rig, 1500, "sleep 0-720, sleep 730-750 by waker");
}

static void a_short_wait_that_proc_happens_to_see_is_not_opened(void **state)
{
	struct rig *rig = *state;

	start_with_sleeper(rig);
	run_until(rig, 110);
	show_times(rig, 90, 0);
	show_state(rig, 'R');
	run_until(rig, 250);
	exit_thread(rig);
	assert_waits_at_end(rig, 1000, "");
}

static void a_sampled_wait_keeps_its_length_beside_its_weight(void **state)
{
	struct rig *rig = *state;

	start_with_sleeper(rig);
	run_until(rig, 50);
	report(rig, (struct sampled_time){ .length = 3 * MILLISECOND, .weight = 32 * MILLISECOND },
	       (struct sampled_time){ .length = MILLISECOND });
	exit_thread(rig);
	assert_waits_at_end(rig, 500, "sleep 46-49 by waker as 32");
}

static void a_sleeper_that_is_found_late_counts_from_the_start(void **state)
{
	struct rig *rig = *state;

	start_with_sleeper(rig);
	show_file(rig, "syscall", "running\n");
	run_until(rig, 2000);
	show_blocked(rig, SYS_restart_syscall, "0x0 0x0 0x0");
	show_file(rig, "wchan", "do_sys_poll");
	assert_waits_at_end(rig, 3000, "poll 0-3000");
}

static void lost_waits_are_no_lost_samples(void **state)
{
	struct rig *rig = *state;

	start_with_sleeper(rig);
	run_until(rig, 150);
	rig->kernel->bpf.control.lost[REPORTER_OF_WAITS] = 40;
	run_until(rig, 1000);
	assert_int_equal(rig->kernel->bpf.control.lost[REPORTER_OF_WAITS], 0);
	for (uint32_t event = 0; event < 2; event++) {
		struct usage usage;

		assert_ok(query_usage(
			&(struct query){
				.sessions = &rig->session,
				.session_count = 1,
				.event = { &rig->session->recording.events.items[event], 0 },
				.range = ALL_TIME,
				.filter = &(struct filter){} },
			&usage));
		assert_int_equal(losses_samples(&usage.losses), event ? 40 : 0);
	}
}

static void only_a_lock_is_a_stall_and_no_wait_for_work(void **state)
{
	for (int is_lock = 0; is_lock < 2; is_lock++) {
		struct rig *rig = *state;

		start_with_sleeper(rig);
		run_until(rig, 450);
		report(rig, whole(450), whole(0));
		show_times(rig, 2, 0);
		show_blocked(rig, SYS_futex, is_lock ? FUTEX_OF_MUTEX : FUTEX_OF_CONDITION);
		run_until(rig, 1510);
		assert_int_equal(waits_take_longest_stall(live_collectors(rig->session)) > SECOND,
				 is_lock);
		assert_false(tear_down(state) || set_up(state));
	}
}

static void move_to_cgroup(struct rig *rig, bool is_inside)
{
	fake_file(rig->kernel, "cgroup/service/inner/cgroup.threads",
		  is_inside ? format_label("%d\n", TID).text : "");
}

static void a_sleeper_counts_while_it_is_in_the_cgroup(void **state)
{
	struct rig *rig = *state;

	fake_file(rig->kernel, "proc/self/mounts", "none machine/cgroup cgroup2 rw 0 0\n");
	move_to_cgroup(rig, false);
	rig->config.cgroup = "service";
	start_with_sleeper(rig);
	run_until(rig, 1000);
	move_to_cgroup(rig, true);
	run_until(rig, 2000);
	move_to_cgroup(rig, false);
	assert_waits_at_end(rig, 3000, "sleep 905-2105");
}

static void costly_kprobes_give_way_to_proc(void **state)
{
	struct rig *rig = *state;

	start_with_sleeper(rig);
	run_until(rig, 450);
	rig->kernel->bpf.control.kprobe_hits = 1000000;
	assert_waits_at_end(rig, 1000, "sleep 0-505, sleep 505-1000");
	assert_explains(rig, "Waits", "Not by BPF: on this kernel");
}

static void a_sleeper_that_is_renamed_keeps_its_old_name_until_then(void **state)
{
	struct rig *rig = *state;

	start_with_sleeper(rig);
	run_until(rig, 950);
	fake_write_record(rig->kernel, 0,
			  &(struct record){ .type = PERF_RECORD_COMM,
					    .pid = PID,
					    .tid = TID,
					    .time = rig->kernel->now,
					    .comm = "new" });
	run_until(rig, 1950);
	report(rig, whole(1950), whole(0));
	exit_thread(rig);
	assert_waits_at_end(rig, 3000, "sleep 0-950, sleep 950-1950 by waker");
}

static void without_bpf_a_sleep_ends_with_an_exec_of_its_process(void **state)
{
	struct rig *rig = *state;

	rig->kernel->bpf.waits_refusal = "no such hook";
	start_with_sleeper(rig);
	run_until(rig, 2950);
	show_file(rig, "schedstat", "");
	fake_write_record(rig->kernel, 0,
			  &(struct record){ .type = PERF_RECORD_COMM,
					    .misc = PERF_RECORD_MISC_COMM_EXEC,
					    .pid = PID,
					    .tid = PID,
					    .time = rig->kernel->now,
					    .comm = "next" });
	assert_waits_at_end(rig, 4000, "sleep 0-2950");
}

static bool has_note(const struct rig *rig, const char *part)
{
	vector_for_each(note, &rig->session->notes)
		if (strstr(*note, part))
			return true;
	return false;
}

static void without_bpf_a_sleep_lasts_until_the_exit(void **state)
{
	struct rig *rig = *state;

	rig->kernel->bpf.waits_refusal = "no such hook";
	start_with_sleeper(rig);
	run_until(rig, 2950);
	exit_thread(rig);
	assert_waits_at_end(rig, 4000, "sleep 0-2950");
	assert_explains(rig, "Waits", "Not by BPF: no such hook");
	assert_false(has_note(rig, "missing"));
}

static void without_bpf_a_sleep_that_was_never_seen_is_told(void **state)
{
	struct rig *rig = *state;

	rig->kernel->bpf.waits_refusal = "no such hook";
	start_with_sleeper(rig);
	rig->kernel->now = at(2000);
	exit_thread(rig);
	run_until(rig, 3000);
	assert_true(has_note(rig, "some waiting time is missing"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		rig_test(a_wait_shows_before_it_ends_and_then_gets_its_waker),
		rig_test(an_exit_that_proc_shows_first_counts_the_sleep_once),
		rig_test(a_sample_on_the_way_back_does_not_end_the_wait_twice),
		rig_test(a_wait_whose_report_is_lost_ends_at_the_next_sign_of_life),
		rig_test(a_short_wait_that_proc_happens_to_see_is_not_opened),
		rig_test(a_sampled_wait_keeps_its_length_beside_its_weight),
		rig_test(a_sleeper_that_is_found_late_counts_from_the_start),
		rig_test(lost_waits_are_no_lost_samples),
		rig_test(only_a_lock_is_a_stall_and_no_wait_for_work),
		rig_test(a_sleeper_counts_while_it_is_in_the_cgroup),
		rig_test(costly_kprobes_give_way_to_proc),
		rig_test(a_sleeper_that_is_renamed_keeps_its_old_name_until_then),
		rig_test(without_bpf_a_sleep_lasts_until_the_exit),
		rig_test(without_bpf_a_sleep_ends_with_an_exec_of_its_process),
		rig_test(without_bpf_a_sleep_that_was_never_seen_is_told),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
