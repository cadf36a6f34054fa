/*
 * When a job is given up on, by a clock of the test's; and calls that block until it lets them go.
 */
#include <fcntl.h>
#include <poll.h>

#include "base/workers.h"
#include "host/tasks.h"
#include "testing.h"

#define TICK (10 * MILLISECOND)

static const struct worker_state runnable = { .is_runnable = true }, asleep = {};

/*
 * For how long a job goes on until @verdict holds, if its worker is woken @wakes times in a tick.
 */
static uint64_t time_until(bool (*verdict)(const struct job_progress *), struct worker_state worker,
			   uint64_t wakes)
{
	struct job_progress progress = job_progress_new(0);
	uint64_t now = 0;

	while (!verdict(&progress) && now < HOUR) {
		now += TICK;
		worker.sleeps += wakes;
		job_progress_update(&progress, now, worker);
	}
	return now;
}

static void only_blocked_time_counts(void **state)
{
	(void)state;
	assert_int_equal(time_until(job_is_stalled, asleep, 0), JOB_STALL_TIME);
	assert_int_equal(time_until(job_is_overdue, asleep, 0), JOB_OVERDUE_TIME);
	assert_int_equal(time_until(job_is_stalled, asleep, 1), JOB_OVERDUE_TIME_IN_ALL);
	assert_int_equal(time_until(job_is_overdue, asleep, 1), JOB_OVERDUE_TIME_IN_ALL);
	assert_int_equal(time_until(job_is_stalled, runnable, 0), HOUR);
}

/* Moves @now on by as long as the loop waits for a call that never ends. */
static uint64_t wait_in_vain(struct wait_budget *budget, uint64_t *now, struct worker_state worker)
{
	struct job_progress progress = job_progress_new(*now);

	do
		*now += TICK;
	while (wait_budget_spend(budget, &progress, *now, worker));
	return *now - progress.started_at;
}

static void the_loop_waits_for_a_share_of_its_time(void **state)
{
	struct wait_budget budget = wait_budget_new(0);
	uint64_t now = 0, waited = 0;

	(void)state;
	while (now < WAIT_BURST)
		assert_int_equal(wait_in_vain(&budget, &now, asleep), JOB_STALL_TIME);
	assert_int_equal(wait_in_vain(&budget, &now, asleep), TICK);
	/* A busy machine is no reason to give up, even with nothing left. */
	assert_true(wait_in_vain(&budget, &now, runnable) >= CALL_RUNNING_TIME);

	uint64_t start = now;

	for (; now < start + HOUR; now += 10 * TICK)
		waited += wait_in_vain(&budget, &now, asleep);
	assert_in_range(100 * waited / (now - start), 100 / WAIT_SHARE - 2, 100 / WAIT_SHARE + 5);
	now += DAY;
	for (waited = 0; wait_in_vain(&budget, &now, asleep) > TICK;)
		waited += JOB_STALL_TIME;
	assert_int_equal(waited, WAIT_BURST);
}

struct reading {
	int fd;
	char byte;
	size_t *discards;
};

struct reader {
	struct late_result late;
	char byte;
};

static void read_byte(void *data)
{
	struct reading *reading = data;

	if (read(reading->fd, &reading->byte, 1) != 1)
		reading->byte = '!';
}

static void count_discard(void *data)
{
	++*((struct reading *)data)->discards;
}

static void take_byte(struct late_result *late, void *data)
{
	if (data)
		CONTAINER_OF(late, struct reader, late)->byte = ((struct reading *)data)->byte;
}

static bool call_read(struct workers *workers, struct reading *reading, uint64_t key,
		      struct late_result *late)
{
	return workers_call(workers, (struct worker_call){ .run = read_byte,
							   .data = reading,
							   .size = sizeof(*reading),
							   .discard = count_discard,
							   .key = key,
							   .late = late });
}

static void collect_next(struct workers *workers)
{
	poll(&(struct pollfd){ .fd = workers_fd(workers), .events = POLLIN }, 1, -1);
	workers_collect(workers);
}

static void a_late_call_holds_up_only_its_key(void **state)
{
	AUTO_CLOSE int zero = open("/dev/zero", O_RDONLY);
	struct reader reader = { .late.take = take_byte };
	struct workers *workers;
	size_t discards = 0;
	int ends[2];

	(void)state;
	assert_int_equal(pipe(ends), 0);
	assert_ok(workers_new(&workers));

	struct reading slow = { .fd = ends[0], .byte = '?', .discards = &discards };
	struct reading quick = { .fd = zero, .byte = '?', .discards = &discards };

	assert_false(call_read(workers, &slow, 1, &reader.late));
	assert_true(reader.late.job && slow.byte == '?');
	assert_false(call_read(workers, &quick, 1, NULL));
	assert_true(call_read(workers, &quick, 2, NULL) && !quick.byte);
	assert_int_equal(write(ends[1], "a", 1), 1);
	while (reader.late.job)
		collect_next(workers);
	assert_true(reader.byte == 'a' && discards == 1);

	assert_false(call_read(workers, &slow, 1, &reader.late));
	late_result_cancel(&reader.late);
	assert_int_equal(write(ends[1], "b", 1), 1);
	while (discards < 2)
		collect_next(workers);
	assert_int_equal(reader.byte, 'a');
	workers_free(workers);
	close(ends[0]);
	close(ends[1]);
}

static struct error *no_mapping_is_expected(UNUSED void *context,
					    UNUSED const struct record *record)
{
	return error_new("a mapping was sent");
}

/* Opening a FIFO blocks, as reading does for a process whose mmap_lock is held. */
static void a_process_that_does_not_answer(void **state)
{
	struct host host = { .proc = "proc" };
	AUTO_BUFFER struct buffer words = {};

	(void)state;
	assert_true(shell("mkdir -p proc/7/task/7 && mkfifo proc/7/cmdline proc/7/task/7/maps"));
	put_file("proc/8/cmdline", "other");
	assert_ok(workers_new(&host.workers));
	assert_false(host_task_cmdline(&host, 7, &words));
	assert_fails(host_scan_maps(&host, 7, 7, no_mapping_is_expected, NULL), "do not answer");
	assert_true(host_task_cmdline(&host, 8, &words));
	assert_string_equal(buffer_text(&words), "other");
	assert_false(workers_wait(host.workers, true));

	close(open("proc/7/cmdline", O_WRONLY));
	collect_next(host.workers);
	close(open("proc/7/task/7/maps", O_WRONLY));
	collect_next(host.workers);
	workers_free(host.workers);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(only_blocked_time_counts),
		cmocka_unit_test(the_loop_waits_for_a_share_of_its_time),
		cmocka_unit_test(a_late_call_holds_up_only_its_key),
		scratch_test(a_process_that_does_not_answer),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
