/* A live session on a fake kernel that has BPF, for the tests of collectors. */
#pragma once

#include "testing.h"

#include "fake_kernel.h"
#include "source/live.h"

#define PID 5000100

struct rig {
	void *scratch;
	struct fake_kernel *kernel;
	struct capture_config config;
	struct workspace workspace;
	struct session *session;
};

static inline int set_up(void **state)
{
	struct rig *rig = *state = calloc(1, sizeof(*rig));

	if (!rig || enter_scratch(&rig->scratch) || failed(workspace_init(&rig->workspace)))
		return -1;
	rig->kernel = fake_kernel_new("machine", 2);
	rig->kernel->has_bpf = true;
	rig->config = (struct capture_config){ .host = rig->kernel->host,
					       .kernel = &rig->kernel->ops,
					       .events = "cpu-clock",
					       .overwrite = true };
	fake_thread(rig->kernel, PID, PID);
	fake_file(rig->kernel, path_format("proc/%d/maps", PID).text,
		  "00010000-00020000 r-xp 00000000 08:01 7 /missing/program\n");
	fake_file(rig->kernel, path_format("proc/%d/task/%d/maps", PID, PID).text,
		  "00010000-00020000 r-xp 00000000 08:01 7 /missing/program\n");
	return 0;
}

static inline int tear_down(void **state)
{
	AUTO_FREE struct rig *rig = *state;

	workspace_deinit(&rig->workspace);
	assert_int_equal(rig->kernel->open_count, 0);
	vector_free(&rig->config.pids);
	fake_kernel_free(rig->kernel);
	return leave_scratch(&rig->scratch);
}

static inline void start(struct rig *rig, struct live_options options)
{
	assert_ok(session_open_live(&rig->workspace, &rig->config, &options, &rig->session));
}

/* The sessions begin at one second of the fake clock, and tests count milliseconds from there. */
static inline uint64_t at(uint64_t milliseconds)
{
	return SECOND + milliseconds * MILLISECOND;
}

/* Makes all the polls that are due until then. */
static inline void run_until(struct rig *rig, uint64_t milliseconds)
{
	while (live_deadline(rig->session) <= at(milliseconds)) {
		rig->kernel->now = MAX(rig->kernel->now, live_deadline(rig->session));
		assert_ok(live_poll(rig->session));
	}
	rig->kernel->now = at(milliseconds);
}

static inline struct fake_sample sample_now(const struct rig *rig, int32_t tid)
{
	static const uint64_t chain[] = { PERF_CONTEXT_USER, 0x10100 };

	return (struct fake_sample){ .pid = PID,
				     .tid = tid,
				     .time = rig->kernel->now,
				     .ip = chain[1],
				     .period = MILLISECOND,
				     .chain = chain,
				     .depth = ARRAY_SIZE(chain) };
}

static inline void assert_explains(const struct rig *rig, const char *feature, const char *expected)
{
	AUTO_BUFFER struct buffer text = {};

	vector_for_each(collector, &live_collectors(rig->session)->running)
		if ((*collector)->ops->explain && !strcmp((*collector)->ops->feature, feature))
			buffer_puts(&text, (*collector)->ops->explain(*collector).text);
	if (!strstr(buffer_text(&text), expected))
		fail_msg("%s: %s", feature, buffer_text(&text));
}

#define rig_test(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)
