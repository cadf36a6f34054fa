/*
 * What the sinks write, a reader takes whole. The tests give the sinks their time, and a worker's
 * job does not end for a sink until the test collects it, so nothing here depends on timing.
 */
#include "archiving.h"

#include "archive/plan.h"
#include "record/wall_clock.h"
#include "save/recorder.h"
#include "session/wait_site.h"
#include "source/file.h"
#include "synthetic.h"

#define PID 100
#define WALL (1800000000 * SECOND)
#define WAITS 1 /* the position of their event */

struct rig {
	struct synthetic *synthetic;
	struct session *session;
	struct sink *sink;
	text_vector notes;
};

static int set_up(void **state)
{
	struct rig *rig = calloc(1, sizeof(*rig));

	if (!rig || synthetic_set_up((void **)&rig->synthetic)) {
		free(rig);
		return -1;
	}
	rig->session = rig->synthetic->session;
	assert_ok(vector_reserve(&rig->session->recording.events, WAITS + 1));
	recording_note_wall_clock(&rig->session->recording, SYNTHETIC_ORIGIN, WALL);
	synthetic_process(rig->synthetic, PID, "server", 1);
	*state = rig;
	return 0;
}

static int tear_down(void **state)
{
	AUTO_FREE struct rig *rig = *state;

	sink_free(rig->sink);
	text_vector_free(&rig->notes);
	return synthetic_tear_down((void **)&rig->synthetic);
}

static void begin_archive(struct rig *rig)
{
	assert_ok(archiver_new("days", (struct archive_limits){}, &rig->notes, &rig->sink));
	assert_ok(sink_begin(rig->sink, rig->session, &rig->notes));
}

static void begin_file(struct rig *rig)
{
	struct recorder *recorder;

	assert_ok(recorder_new("perf.data", false, &recorder));
	rig->sink = &recorder->sink;
	assert_ok(sink_begin(rig->sink, rig->session, &rig->notes));
}

static uint64_t now(const struct rig *rig)
{
	return SYNTHETIC_ORIGIN + rig->synthetic->time;
}

static void sample(struct rig *rig)
{
	synthetic_sample(rig->synthetic, PID, PID, MILLISECOND, &(uint64_t){ slot_address(0) }, 1);
}

/* Takes a sample and a turn each second, as the monitor would. */
static void run(struct rig *rig, uint64_t seconds, bool workers_answer)
{
	while (seconds--) {
		sample(rig);
		rig->synthetic->time += SECOND;
		synthetic_seal(rig->synthetic);
		assert_ok(sink_advance(rig->sink, now(rig)));
		history_evict(&rig->session->history, rig->sink->done_until, NULL, NULL);
		if (workers_answer)
			assert_ok(workspace_settle(rig->session->workspace));
	}
}

static struct session *finish_and_load(struct rig *rig)
{
	assert_ok(sink_finish(rig->sink));
	return load_archive(rig->session->workspace, ALL_TIME);
}

static struct session *load_file(struct rig *rig, const char *path)
{
	struct session *loaded;

	assert_ok(session_open_file(rig->session->workspace, path, &(struct session_options){},
				    &loaded));
	assert_ok(source_load(loaded));
	return loaded;
}

static void open_days(struct archive *archive)
{
	AUTO(text_vector_free) text_vector notes = {};

	assert_ok(archive_open(archive, "days", &notes));
	assert_int_equal(notes.count, 0);
}

static size_t count_samples(const struct session *session)
{
	size_t count = 0;

	vector_for_each(slice, &session->history.slices)
		count += (*slice)->samples.count;
	return count;
}

static size_t count_segments(void)
{
	AUTO(archive_deinit) struct archive archive;

	open_days(&archive);
	return archive.segments.count;
}

static void add_wait_event(struct rig *rig)
{
	struct perf_event_attr attr = { .type = PERF_TYPE_SOFTWARE,
					.config = PERF_COUNT_SW_CONTEXT_SWITCHES,
					.sample_period = 1,
					.sample_type = PERF_SAMPLE_CALLCHAIN };

	assert_ok(recording_add_event(&rig->session->recording, &attr, WAIT_EVENT));
}

static struct open_span *begin_wait(struct rig *rig, int32_t tid)
{
	uint64_t chain[] = { PERF_CONTEXT_USER, slot_address(0) };
	struct record record = { .type = PERF_RECORD_SAMPLE,
				 .misc = PERF_RECORD_MISC_USER,
				 .pid = PID,
				 .tid = tid,
				 .time = now(rig),
				 .layout = &rig->synthetic->layout,
				 .sample.ip = chain[1],
				 .sample.chain = cursor_over(chain, sizeof(chain), false) };
	struct span span = { .from = now(rig), .kind = SPAN_WAIT };
	struct open_span *open;
	struct thread *thread;

	assert_ok(machine_get_thread(&rig->session->machine, PID, tid, &thread));
	assert_ok(wait_site_of(rig->session, &record, thread, WAITS,
			       &(struct wait_facts){ .state = STATE_SLEEPING }, &span.site));
	assert_ok(history_open_span(&rig->session->history, &span, &open));
	span_site_release(&rig->session->history, span.site);
	return open;
}

static void end_wait(struct rig *rig, struct open_span *open, int32_t waker)
{
	struct wait_facts facts = { .state = STATE_SLEEPING,
				    .waker = { .name = "waker", .tid = waker } };
	struct history *history = &rig->session->history;
	struct span ended = open->span;

	ended.to = now(rig);
	ended.is_unfinished = false;
	span_site_hold(history, ended.site);
	assert_ok(wait_site_set_facts(rig->session, &ended.site, &facts));
	assert_ok(history_close_span(history, open, &ended));
	span_site_release(history, ended.site);
}

struct wait_sum {
	const struct session *session;
	int32_t waker;
	uint64_t count, time;
};

static struct error *add_wait(void *context, const struct entry *entry)
{
	struct wait_sum *sum = context;
	const struct context_key *key = context_at(&sum->session->history, entry->site.context);

	if (context_wait(&sum->session->recording, key).waker.tid == sum->waker) {
		sum->count++;
		sum->time += entry->period;
	}
	return NULL;
}

static struct wait_sum waits_ended_by(struct session *session, int32_t waker)
{
	AUTO(selection_deinit) struct selection selection;
	struct wait_sum sum = { .session = session, .waker = waker };

	assert_ok(selection_init(&selection, &session->history, ALL_TIME, SELECT_WAITS));
	assert_ok(selection_visit_all_spans(&selection, add_wait, &sum));
	return sum;
}

static size_t segments_for_samples_of_depth(struct rig *rig, size_t depth)
{
	struct synthetic *synthetic = rig->synthetic;
	uint64_t addresses[SYNTHETIC_MAX_DEPTH];

	for (size_t i = 0; i < depth; i++)
		addresses[i] = slot_address(0) + 16;
	for (int i = 0; i < 140000; i++, synthetic->time += MILLISECOND / 10)
		synthetic_sample(synthetic, PID, PID, 1, addresses, depth);
	synthetic_seal(synthetic);
	assert_int_equal(count_samples(archive_and_load(rig->session)), 140000);
	return count_segments();
}

/* One stack over and over packs into almost nothing, so only its unpacked size ends a segment. */
static void deep_stacks_end_a_segment(void **state)
{
	assert_int_equal(segments_for_samples_of_depth(*state, SYNTHETIC_MAX_DEPTH), 2);
}

static void as_many_shallow_stacks_do_not(void **state)
{
	assert_int_equal(segments_for_samples_of_depth(*state, 2), 1);
}

static void a_long_stall_is_spread_over_segments(void **state)
{
	struct rig *rig = *state;

	sample(rig);
	rig->synthetic->time += HOUR;
	sample(rig);
	rig->synthetic->time += SLICE_LENGTH;
	synthetic_seal(rig->synthetic);
	assert_int_equal(count_samples(archive_and_load(rig->session)), 2);
	assert_int_equal(count_segments(), 12);
}

static void a_wait_is_whole_across_the_rotation_of_segments(void **state)
{
	struct rig *rig = *state;

	add_wait_event(rig);
	begin_archive(rig);
	run(rig, 290, true);

	struct open_span *wait = begin_wait(rig, PID + 1);

	run(rig, 20, true);
	end_wait(rig, wait, 7);
	run(rig, 2, true);

	struct session *loaded = finish_and_load(rig);

	assert_int_equal(count_segments(), 2);
	assert_int_equal(count_samples(loaded), 312);
	assert_int_equal(history_coverage(&loaded->history, ALL_TIME), 312 * SECOND);
	assert_int_equal(waits_ended_by(loaded, 7).count, 1);
	assert_int_equal(waits_ended_by(loaded, 7).time, 20 * SECOND);
	assert_int_equal(waits_ended_by(loaded, 0).count, 0);
}

static void each_step_of_the_clock_begins_a_segment_at_the_new_time(void **state)
{
	AUTO(archive_deinit) struct archive archive = {};
	struct rig *rig = *state;
	const uint64_t starts[] = { WALL - HOUR, WALL, WALL + HOUR };

	begin_archive(rig);
	run(rig, 10, true);
	recording_note_wall_clock(&rig->session->recording, now(rig), WALL + HOUR);
	run(rig, 10, true);
	recording_note_wall_clock(&rig->session->recording, now(rig), WALL - HOUR);
	run(rig, 10, true);
	assert_int_equal(count_samples(finish_and_load(rig)), 30);
	open_days(&archive);
	assert_int_equal(archive.segments.count, ARRAY_SIZE(starts));
	for (size_t i = 0; i < ARRAY_SIZE(starts); i++) {
		assert_int_equal(archive.segments.items[i].times.from, starts[i]);
		assert_int_equal(archive.segments.items[i].times.to, starts[i] + 10 * SECOND);
	}
}

static void a_disk_that_hangs_for_less_than_a_minute_costs_nothing(void **state)
{
	struct rig *rig = *state;

	begin_archive(rig);
	run(rig, 60, false);
	run(rig, 10, true);
	assert_int_equal(count_samples(finish_and_load(rig)), 70);
	assert_false(sink_report(rig->sink).is_failure);
	assert_int_equal(rig->notes.count, 0);
}

/* The first chunk has 4 seconds, and the next 61 are dropped. */
static void a_disk_that_hangs_for_longer_leaves_a_gap_that_is_told(void **state)
{
	struct rig *rig = *state;

	begin_archive(rig);
	run(rig, 70, false);
	assert_int_equal(rig->sink->done_until, SYNTHETIC_ORIGIN + 65 * SECOND);
	run(rig, 10, true);

	struct session *loaded = finish_and_load(rig);

	assert_int_equal(count_samples(loaded), 80 - 61);
	assert_int_equal(history_coverage(&loaded->history, ALL_TIME), (80 - 61) * SECOND);
	assert_true(sink_report(rig->sink).is_failure);
	assert_string_equal(
		sink_report(rig->sink).text.text,
		"archived 19 samples in days; 61 more were lost: its disk did not answer");
	assert_int_equal(rig->notes.count, 1);
}

/* Waits begin after 6 seconds, and there is one of 3.1 seconds. */
static void run_with_late_waits(struct rig *rig)
{
	run(rig, 6, true);
	add_wait_event(rig);

	struct open_span *wait = begin_wait(rig, PID + 1);

	run(rig, 3, true);
	rig->synthetic->time += SLICE_LENGTH;
	end_wait(rig, wait, 7);
	run(rig, 1, true);
}

static void assert_has_late_waits(struct session *loaded)
{
	assert_int_equal(count_samples(loaded), 10);
	assert_int_equal(history_offset_of(&loaded->history, loaded->history.waits_since),
			 6 * SECOND);
	assert_int_equal(waits_ended_by(loaded, 7).time, 3 * SECOND + SLICE_LENGTH);
}

static void a_late_event_begins_a_segment(void **state)
{
	begin_archive(*state);
	run_with_late_waits(*state);
	assert_has_late_waits(finish_and_load(*state));
	assert_int_equal(count_segments(), 2);
}

static void a_file_takes_a_late_event_even_if_it_is_never_finished(void **state)
{
	struct rig *rig = *state;
	struct counter counter = { .name = "page-faults",
				   .role = COUNTER_NAMED,
				   .type = PERF_TYPE_SOFTWARE,
				   .config = PERF_COUNT_SW_PAGE_FAULTS };

	/* Its attribute lies between those of the two events. */
	assert_ok(recording_add_counter(&rig->session->recording, counter));
	begin_file(rig);
	run_with_late_waits(rig);
	assert_has_late_waits(load_file(rig, "perf.data.partial"));
	assert_ok(sink_finish(rig->sink));
	assert_has_late_waits(load_file(rig, "perf.data"));
}

static void names_that_do_not_come_in_time_are_left_out(void **state)
{
	struct rig *rig = *state;

	begin_file(rig);
	run(rig, 1, false);
	rig->sink->is_ending = true;
	assert_ok(sink_advance(rig->sink, now(rig)));
	assert_ok(sink_advance(rig->sink, now(rig) + rig->sink->ops->name_timeout - 1));
	assert_null(rig->sink->work);
	assert_ok(sink_advance(rig->sink, now(rig) + rig->sink->ops->name_timeout));
	assert_non_null(rig->sink->work);
	assert_ok(sink_finish(rig->sink));

	struct session *loaded = load_file(rig, "perf.data");

	assert_int_equal(count_samples(loaded), 1);
	assert_int_equal(session_file_contents(loaded)->binaries.count, 1);
	assert_int_equal(session_file_contents(loaded)->binaries.items[0].names.count, 0);
}

static void a_long_range_adds_up_its_readings_in_few_slices(void **state)
{
	enum { SECONDS = 3 * 3600, EACH = 5 };
	struct counter_value changes[SYNTHETIC_CPUS] = { { .value = EACH } };
	struct rig *rig = *state;
	uint64_t sum = 0;

	assert_ok(recording_add_counter(&rig->session->recording, (struct counter){ .name = "c" }));
	for (int i = 0; i < SECONDS; i++, rig->synthetic->time += SECOND) {
		struct time_range interval = { .from = now(rig), .to = now(rig) + SECOND };

		assert_ok(history_add_reading(&rig->session->history, interval, changes,
					      SYNTHETIC_CPUS));
	}
	rig->synthetic->time += SECOND;
	synthetic_seal(rig->synthetic);

	const slice_vector *slices = &archive_and_load(rig->session)->history.slices;

	vector_for_each(slice, slices)
		sum += (*slice)->reading ? (*slice)->reading->changes[0].value : 0;
	assert_int_equal(sum, SECONDS * EACH);
	assert_in_range(slices->count, 1, SECONDS / 4);
}

static struct plan plan_for_all(uint64_t length, uint64_t samples, bool needs_samples)
{
	struct segment segment = { .times = { WALL, WALL + length }, .summary.samples = samples };
	struct archive archive = { .segments = { .items = &segment, .count = 1 },
				   .times = segment.times };
	struct source_view view = { .ranges = { ALL_TIME }, .needs_samples = needs_samples };
	struct plan plan;

	assert_ok(plan_init(&plan, &archive, &view, &usual_plan_limits));
	plan_deinit(&plan);
	return plan;
}

static void what_is_loaded_is_bounded_in_samples_and_in_slices(UNUSED void **state)
{
	assert_false(plan_for_all(HOUR, MAX_LOADED_SAMPLES - 1, false).is_summed);
	assert_int_equal(plan_for_all(HOUR, MAX_LOADED_SAMPLES - 1, false).options.reading_step, 0);
	assert_true(plan_for_all(HOUR, MAX_LOADED_SAMPLES, true).is_summed);
	assert_true(plan_for_all(2 * DAY, 1000, false).is_summed);
	assert_false(plan_for_all(2 * DAY, 1000, true).is_summed);
	assert_true(plan_for_all(2 * DAY, 1000, true).options.reading_step > SLICE_LENGTH);
	assert_true(plan_for_all(2 * DAY, MAX_LOADED_SAMPLES - 1, true).is_summed);
	assert_true(plan_for_all(DAY, 100 * MAX_LOADED_SAMPLES, false).limits.merge_length > 0);
}

#define rig_test(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		rig_test(deep_stacks_end_a_segment),
		rig_test(as_many_shallow_stacks_do_not),
		rig_test(a_long_stall_is_spread_over_segments),
		rig_test(a_wait_is_whole_across_the_rotation_of_segments),
		rig_test(each_step_of_the_clock_begins_a_segment_at_the_new_time),
		rig_test(a_disk_that_hangs_for_less_than_a_minute_costs_nothing),
		rig_test(a_disk_that_hangs_for_longer_leaves_a_gap_that_is_told),
		rig_test(a_late_event_begins_a_segment),
		rig_test(a_file_takes_a_late_event_even_if_it_is_never_finished),
		rig_test(names_that_do_not_come_in_time_are_left_out),
		rig_test(a_long_range_adds_up_its_readings_in_few_slices),
		cmocka_unit_test(what_is_loaded_is_bounded_in_samples_and_in_slices),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
