/*
 * The screen's session of an archive follows its window. With a deadline that has passed, an update
 * takes one step, and the first step only asks a worker. So nothing here depends on timing.
 */
#include "archiving.h"

#include "record/wall_clock.h"
#include "synthetic.h"
#include "ui/loading.h"

#define PID 100
#define LENGTH (1000 * SECOND)

struct rig {
	struct synthetic *synthetic;
	struct sink *sink;
	text_vector notes;
	struct workspace workspace;
	struct scope scope;
	struct loading loading;
};

/* Archives a sample each second. */
static void record(struct rig *rig, uint64_t length)
{
	struct synthetic *synthetic = rig->synthetic;

	for (uint64_t end = synthetic->time + length; synthetic->time < end;
	     synthetic->time += SECOND)
		synthetic_sample(synthetic, PID, PID, 1, &(uint64_t){ slot_address(0) }, 1);
	synthetic_seal(synthetic);
	while (sink_unwritten_slices(rig->sink).count) {
		assert_ok(sink_advance(rig->sink, SYNTHETIC_ORIGIN + synthetic->time));
		assert_ok(workspace_settle(&synthetic->workspace));
	}
}

static int set_up(void **state)
{
	struct rig *rig = *state = calloc(1, sizeof(*rig));
	struct session *session;

	if (!rig || synthetic_set_up((void **)&rig->synthetic))
		return -1;
	recording_note_wall_clock(&rig->synthetic->session->recording, SYNTHETIC_ORIGIN,
				  1800000000 * SECOND);
	synthetic_process(rig->synthetic, PID, "server", 1);
	assert_ok(archiver_new("days", (struct archive_limits){}, &rig->notes, &rig->sink));
	assert_ok(sink_begin(rig->sink, rig->synthetic->session, &rig->notes));
	record(rig, LENGTH);
	assert_ok(workspace_init(&rig->workspace));
	assert_ok(session_open_archive(&rig->workspace, "days", &(struct session_options){},
				       &session));
	rig->scope =
		(struct scope){ .workspace = &rig->workspace, .window.live_length = WINDOW_ALL };
	assert_ok(scope_update_events(&rig->scope));
	return 0;
}

static int tear_down(void **state)
{
	AUTO_FREE struct rig *rig = *state;

	loading_deinit(&rig->loading);
	scope_deinit(&rig->scope);
	workspace_deinit(&rig->workspace);
	sink_free(rig->sink);
	text_vector_free(&rig->notes);
	return synthetic_tear_down((void **)&rig->synthetic);
}

static void update(struct rig *rig, uint64_t deadline)
{
	struct source_view view = scope_view(&rig->scope, true);

	assert_ok(loading_update(&rig->loading, &rig->scope, &view, deadline));
}

static void finish(struct rig *rig)
{
	update(rig, clock_now() + HOUR);
	assert_true(loading_is_done(&rig->loading));
	assert_ok(loading_finish(&rig->loading, &rig->scope));
	update(rig, 0);
	assert_false(rig->scope.is_loading);
}

static void freeze(struct rig *rig, uint64_t from, uint64_t seconds)
{
	window_freeze_on(&rig->scope.window,
			 (struct time_range){ from * SECOND, (from + seconds) * SECOND },
			 scope_history(&rig->scope));
	update(rig, 0);
}

static void the_old_session_stays_until_the_last_window_is_loaded(void **state)
{
	struct rig *rig = *state;

	freeze(rig, 0, 100);
	finish(rig);

	const struct session *old = scope_session(&rig->scope);

	freeze(rig, 400, 200);
	freeze(rig, 700, 250);
	assert_true(rig->scope.is_loading);
	assert_false(loading_is_done(&rig->loading));
	assert_int_equal(rig->workspace.sessions.count, 1);
	assert_ptr_equal(scope_session(&rig->scope), old);
	assert_int_equal(old->samples, 100);
	assert_int_equal(rig->loading.window.range.to, 100 * SECOND);
	finish(rig);
	assert_int_equal(scope_session(&rig->scope)->samples, 250);
}

static void going_back_gives_up_the_loading(void **state)
{
	struct rig *rig = *state;

	freeze(rig, 0, 100);
	finish(rig);
	freeze(rig, 400, 200);
	freeze(rig, 0, 100);
	assert_false(rig->scope.is_loading);
	assert_null(rig->loading.next);
}

static bool loads_after(struct rig *rig, uint64_t growth)
{
	record(rig, growth);
	assert_ok(source_step(scope_session(&rig->scope)));
	update(rig, 0);
	return rig->scope.is_loading;
}

static void a_wide_window_follows_once_a_hundredth_is_new(void **state)
{
	struct rig *rig = *state;

	finish(rig);
	assert_false(loads_after(rig, 4 * SECOND));
	assert_false(loads_after(rig, 4 * SECOND));
	assert_true(loads_after(rig, 4 * SECOND));
	finish(rig);
	assert_int_equal(scope_session(&rig->scope)->samples, LENGTH / SECOND + 12);
}

static void a_narrow_window_follows_each_chunk(void **state)
{
	struct rig *rig = *state;

	rig->scope.window.live_length = 60 * SECOND;
	finish(rig);
	assert_true(loads_after(rig, 4 * SECOND));
}

#define rig_test(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		rig_test(the_old_session_stays_until_the_last_window_is_loaded),
		rig_test(going_back_gives_up_the_loading),
		rig_test(a_wide_window_follows_once_a_hundredth_is_new),
		rig_test(a_narrow_window_follows_each_chunk),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
