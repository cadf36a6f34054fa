/* Commands, and capturing one on the real kernel. */
#include "testing.h"

#include <signal.h>

#include "base/clock.h"
#include "capture/capture.h"
#include "monitor/command.h"

#define POLL_MICROSECONDS 10000

static void prepare(struct command *command, char *const *argv)
{
	assert_ok(command_prepare(command,
				  &(struct command_config){ argv, .terminal_substitute = -1 }));
}

static int status_of(char *script)
{
	struct command command;

	prepare(&command, (char *[]){ "sh", "-c", script, NULL });
	assert_ok(command_release(&command));
	while (!command_has_exited(&command))
		usleep(POLL_MICROSECONDS);
	command_end(&command, SIGTERM);
	return command.status;
}

static void test_status_is_the_shells(void **state)
{
	struct command command;

	(void)state;
	assert_int_equal(status_of("exit 7"), 7);
	prepare(&command, (char *[]){ "./missing", NULL });
	assert_fails(command_release(&command), "No such file");
	assert_int_equal(command.status, 127);
	put_file("plain", "");
	prepare(&command, (char *[]){ "./plain", NULL });
	assert_fails(command_release(&command), "cannot run ./plain");
	assert_int_equal(command.status, 126);
}

static void test_signals_are_reset(void **state)
{
	sigset_t blocked, before;

	(void)state;
	sigemptyset(&blocked);
	sigaddset(&blocked, SIGUSR2);
	sigprocmask(SIG_BLOCK, &blocked, &before);
	signal(SIGUSR2, SIG_IGN);
	assert_int_equal(status_of("kill -USR2 $$"), 128 + SIGUSR2);
	signal(SIGUSR2, SIG_DFL);
	sigprocmask(SIG_SETMASK, &before, NULL);
}

static void test_ending(void **state)
{
	struct command command = {};

	(void)state;
	command_end(&command, SIGTERM);
	prepare(&command, (char *[]){ "touch", "ran", NULL });
	command_end(&command, SIGTERM);
	assert_true(command.exited);
	assert_int_not_equal(access("ran", F_OK), 0);
	prepare(&command, (char *[]){ "sleep", "100", NULL });
	assert_ok(command_release(&command));
	command_end(&command, SIGTERM);
	assert_int_equal(command.status, 128 + SIGTERM);
}

struct tally {
	uint64_t samples, of_children, execs, maps;
};

static void tally_records(struct capture *capture, struct sorter *sorter, int32_t pid,
			  struct tally *tally)
{
	struct capture_poll poll;

	assert_ok(capture_poll(capture, sorter, UINT64_MAX, &poll));
	assert_ok(sorter_sort(sorter));
	for (const void *bytes; (bytes = sorter_take(sorter, UINT64_MAX));) {
		struct captured captured;

		assert_ok(capture_decode(capture, bytes, &captured));
		if (!captured.is_wanted)
			continue;

		struct record record = captured.record;

		assert_in_range(record.time, 1, clock_now());
		tally->samples += record.type == PERF_RECORD_SAMPLE;
		tally->of_children += record.type == PERF_RECORD_SAMPLE && record.pid != pid;
		tally->execs += record.type == PERF_RECORD_COMM && !strcmp(record.comm, "sh");
		tally->maps += record.type == PERF_RECORD_MMAP2;
	}
	sorter_recycle(sorter);
}

static void test_real_kernel_follows_children(void **state)
{
	char script[] = "(i=0; while [ $i -lt 100000 ]; do i=$((i + 1)); done); exit";
	AUTO(recording_deinit) struct recording recording = {};
	AUTO(text_vector_free) text_vector notes = {};
	AUTO(sorter_deinit) struct sorter sorter = {};
	struct command command;
	struct capture *capture;
	struct tally tally = {};

	(void)state;
	prepare(&command, (char *[]){ "sh", "-c", script, NULL });

	struct capture_config config = { .host = THIS_HOST,
					 .command_pid = command.pid,
					 .events = "cpu-clock",
					 .overwrite = true };
	struct error *error = capture_open(&config, &recording, &notes, &capture);

	if (error) {
		assert_non_null(strstr(error->message, "perf events"));
		print_message("%s\n", error->message);
		error_free(error);
		command_end(&command, SIGTERM);
		skip();
	}
	assert_ok(capture_start(capture));
	assert_false(capture_target_gone(capture));
	assert_ok(command_release(&command));
	for (bool ended = false; !ended; usleep(POLL_MICROSECONDS)) {
		ended = command_has_exited(&command);
		tally_records(capture, &sorter, command.pid, &tally);
	}
	/* On whole CPUs, the first look only raises the suspicion. */
	capture_target_gone(capture);
	assert_true(capture_target_gone(capture));
	assert_true(tally.of_children > tally.samples / 2);
	assert_int_equal(tally.execs, 1);
	assert_true(tally.maps);

	AUTO_FREE struct counter_value *changes =
		calloc(recording.counters.count * recording.cpus_available, sizeof(*changes));
	uint64_t task_clock = 0;

	assert_ok(capture_read_counters(capture, changes));
	assert_string_equal(recording.counters.items[0].name, "task-clock");
	for (uint32_t cpu = 0; cpu < recording.cpus_available; cpu++)
		task_clock += changes[cpu].value;
	assert_true(task_clock >= tally.samples * MILLISECOND / 2);
	capture_close(capture);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		scratch_test(test_status_is_the_shells),
		scratch_test(test_signals_are_reset),
		scratch_test(test_ending),
		scratch_test(test_real_kernel_follows_children),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
