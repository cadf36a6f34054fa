/* The measurements of bench.py that need ptop's insides. Each prints NAME=VALUE pairs. */
#include "../unit/testing.h"

#include <poll.h>
#include <stdio.h>
#include <sys/resource.h>

#include "../unit/fake_kernel.h"
#include "../unit/synthetic.h"
#include "source/live.h"

#define RINGS 272
#define PROCESSES 200
#define THREADS_PER_PROCESS 100
#define FIRST_PID 5000000 /* above any real one */
#define SIMULATED_SECONDS 5
/* A CPU changes threads after this many samples. */
#define SAMPLES_PER_TURN 8
#define DISTINCT_STACKS 20000
#define DEPTH 16
#define DEFAULT_KEYS (KEY_BIT(SORT_COMM) | KEY_BIT(SORT_DSO) | KEY_BIT(SORT_SYM))

static uint64_t cpu_time(void)
{
	return clock_read(CLOCK_THREAD_CPUTIME_ID);
}

/* Stack @number of a tree in which each function has four callees. */
static void make_stack(uint64_t number, uint32_t slots, uint64_t addresses[DEPTH])
{
	for (size_t i = 0; i < DEPTH; i++, number /= 4) {
		uint64_t place = hash_mix(number % 512 + 1, i + 1);

		addresses[i] = slot_address(place % slots) + (place >> 32) % (LIBRARY_SIZE - 1) + 1;
	}
}

/* The lower the number, the hotter the stack: half of the samples are in a sixteenth of them. */
static uint64_t pick_stack(uint64_t *seed, uint64_t stacks)
{
	double unit = (double)(random_next(seed) >> 11) / (double)(UINT64_C(1) << 53);

	return (uint64_t)(unit * unit * unit * unit * (double)stacks);
}

static uint64_t time_query(struct session **session)
{
	static const struct filter everything;
	struct query query = { session,	 1,	      { (*session)->recording.events.items, 0 },
			       ALL_TIME, &everything, .keys = DEFAULT_KEYS };
	AUTO(profile_deinit) struct profile profile;
	uint64_t began = cpu_time();

	assert_ok(profile_init(&profile, &query));
	assert_ok(profile_add_calls(&profile));
	return cpu_time() - began;
}

struct simulation {
	struct fake_kernel *kernel;
	struct session *session;
	uint64_t seed, rate;
	uint64_t (*stacks)[DEPTH + 1];
	uint64_t spent, longest_turn;
};

/* One server forks its workers, and each starts its threads. */
static void start_tasks(struct simulation *simulation)
{
	struct record record = { .misc = PERF_RECORD_MISC_USER,
				 .pid = FIRST_PID,
				 .tid = FIRST_PID,
				 .time = simulation->kernel->now };

	record.type = PERF_RECORD_COMM;
	record.comm = "server";
	assert_ok(session_add_record(simulation->session, &record));
	record.type = PERF_RECORD_MMAP2;
	record.mmap = (struct mmap_record){ .start = slot_address(0),
					    .length = LIBRARY_SIZE,
					    .executable = true,
					    .path = "/nonexistent/server" };
	assert_ok(session_add_record(simulation->session, &record));
	record.type = PERF_RECORD_FORK;
	for (int32_t i = 1; i < PROCESSES * THREADS_PER_PROCESS; i++) {
		record.tid = FIRST_PID + i;
		record.pid = record.tid - i % THREADS_PER_PROCESS;
		record.parent.pid = record.parent.tid =
			record.pid == record.tid ? FIRST_PID : record.pid;
		assert_ok(session_add_record(simulation->session, &record));
	}
}

static void fill_ring(struct simulation *simulation, uint32_t cpu, uint64_t until)
{
	struct fake_sample sample = { .period = SECOND / simulation->rate, .depth = DEPTH + 1 };

	sample.time = simulation->kernel->now + random_below(&simulation->seed, sample.period);
	for (size_t i = 0; sample.time < until; i++, sample.time += sample.period) {
		if (i % SAMPLES_PER_TURN == 0) {
			int32_t thread = (int32_t)random_below(
				&simulation->seed, (uint64_t)PROCESSES * THREADS_PER_PROCESS);

			sample.tid = FIRST_PID + thread;
			sample.pid = sample.tid - thread % THREADS_PER_PROCESS;
		}
		sample.chain = simulation->stacks[pick_stack(&simulation->seed, DISTINCT_STACKS)];
		sample.ip = sample.chain[1];
		fake_write_sample(simulation->kernel, cpu, &sample);
	}
}

/* Only the time inside live_poll() counts; the rest is the kernel's part. */
static void simulate_slice(struct simulation *simulation)
{
	uint64_t due = live_deadline(simulation->session);

	for (uint32_t cpu = 0; cpu < RINGS; cpu++)
		fill_ring(simulation, cpu, due);
	simulation->kernel->now = due;
	do {
		uint64_t began = cpu_time();

		assert_ok(live_poll(simulation->session));

		uint64_t spent = cpu_time() - began;

		simulation->spent += spent;
		simulation->longest_turn = MAX(simulation->longest_turn, spent);
	} while (live_deadline(simulation->session) <= due);
}

static void measure_rings(uint64_t rate)
{
	struct simulation simulation = { fake_kernel_new("machine", RINGS), .seed = 1, .rate = rate,
					 .stacks = calloc(DISTINCT_STACKS,
							  sizeof(*simulation.stacks)) };
	struct capture_config config = { simulation.kernel->host, &simulation.kernel->ops,
					 .events = "cpu-clock", .frequency = rate,
					 .overwrite = true };
	struct workspace workspace;

	assert_non_null(simulation.stacks);
	for (size_t i = 0; i < DISTINCT_STACKS; i++) {
		simulation.stacks[i][0] = PERF_CONTEXT_USER;
		make_stack(i, 1, simulation.stacks[i] + 1);
	}
	assert_ok(workspace_init(&workspace));
	assert_ok(session_open_live(&workspace, &config, &(struct live_options){ .budget = GIB },
				    &simulation.session));
	start_tasks(&simulation);
	for (size_t i = 0; i < SIMULATED_SECONDS * SECOND / SLICE_LENGTH; i++)
		simulate_slice(&simulation);

	uint64_t missing = losses_samples(&simulation.session->losses);

	printf("cpu=%f skipped=%f turn=%f query=%f\n",
	       percent(simulation.spent, SIMULATED_SECONDS * SECOND),
	       percent(missing, simulation.session->samples + missing),
	       1000 * to_seconds(simulation.longest_turn),
	       1000 * to_seconds(time_query(&simulation.session)));
	workspace_deinit(&workspace);
	fake_kernel_free(simulation.kernel);
	free(simulation.stacks);
}

static void measure_growth(uint64_t samples, uint64_t threads, uint32_t maps, uint64_t stacks)
{
	struct synthetic *synthetic = synthetic_new();
	uint64_t began = cpu_time(), seed = 1, addresses[DEPTH];

	synthetic_process(synthetic, FIRST_PID, "server", 0);
	/* Downwards, as the kernel places them. */
	for (uint32_t slot = maps; slot--;)
		synthetic_map(synthetic, FIRST_PID, slot, slot % 100);
	for (uint64_t i = 1; i < threads; i++)
		synthetic_fork(synthetic, FIRST_PID, FIRST_PID, FIRST_PID + (int32_t)i);
	for (uint64_t i = 0; i < samples; i++, synthetic->time += MILLISECOND / 4) {
		make_stack(random_below(&seed, stacks), maps, addresses);
		synthetic_sample(synthetic, FIRST_PID,
				 FIRST_PID + (int32_t)random_below(&seed, threads), MILLISECOND,
				 addresses, DEPTH);
	}
	synthetic_seal(synthetic);
	time_query(&synthetic->session);
	printf("seconds=%f megabytes=%f\n", to_seconds(cpu_time() - began),
	       (double)session_bytes(synthetic->session) / MIB);
	synthetic_free(synthetic);
}

static void measure_pauses(int32_t pid, uint64_t seconds)
{
	struct capture_config config = { THIS_HOST, .pids = { &pid, 1, 1 }, .events = "cpu-clock",
					 .frequency = 4000, .overwrite = true };
	struct live_options options = { .budget = DEFAULT_HISTORY_BYTES,
					.duration = seconds * SECOND };
	AUTO(workspace_deinit) struct workspace workspace;
	struct session *session;

	assert_ok(workspace_init(&workspace));
	assert_ok(session_open_live(&workspace, &config, &options, &session));
	while (session_is_growing(session)) {
		poll(NULL, 0,
		     (int)(saturating_sub(live_deadline(session), clock_now()) / MILLISECOND) + 1);
		assert_ok(live_poll(session));
	}

	struct live_statistics statistics = live_statistics(session);
	uint64_t missing = losses_samples(&session->losses);

	printf("paused=%f lost=%f samples=%f\n", percent(statistics.paused, statistics.ring_time),
	       percent(missing, session->samples + missing), (double)session->samples);
}

int main(int count, char **arguments)
{
	uint64_t numbers[4] = {};
	void *scratch = NULL;
	int status = EXIT_SUCCESS;

	for (int i = 2; i < count && i < 2 + (int)ARRAY_SIZE(numbers); i++)
		numbers[i - 2] = strtoull(arguments[i], NULL, 10) ?: 1;
	if (enter_scratch(&scratch))
		return EXIT_FAILURE;
	if (count == 3 && !strcmp(arguments[1], "rings")) {
		measure_rings(numbers[0]);
	} else if (count == 4 && !strcmp(arguments[1], "pauses")) {
		measure_pauses((int32_t)numbers[0], numbers[1]);
	} else if (count == 6 && !strcmp(arguments[1], "growth")) {
		measure_growth(numbers[0], numbers[1], (uint32_t)numbers[2], numbers[3]);
	} else {
		fputs("usage: scale rings HZ | pauses PID SECONDS | growth SAMPLES THREADS MAPS "
		      "STACKS\n",
		      stderr);
		status = 2;
	}
	return leave_scratch(&scratch) ? EXIT_FAILURE : status;
}
