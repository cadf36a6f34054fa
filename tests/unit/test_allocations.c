/* Of what was allocated in it, a window has the pages held at its end and the blocks never freed.
 */
#include "testing.h"

#include "session/allocation_site.h"
#include "synthetic.h"

#define PID 100
#define TICK MILLISECOND
#define TICKS 6000

/* One is allocated in each tick. */
struct block {
	uint64_t bytes, freed_at;
	struct open_span *open;
};

static void allocate(struct synthetic *synthetic, struct block *block, enum span_kind kind)
{
	struct session *session = synthetic->session;
	struct record record = { .type = PERF_RECORD_SAMPLE,
				 .misc = PERF_RECORD_MISC_USER,
				 .pid = PID,
				 .tid = PID,
				 .time = SYNTHETIC_ORIGIN + synthetic->time,
				 .layout = &synthetic->layout,
				 .sample.ip = slot_address(0) };
	struct span span = { .from = record.time, .value = block->bytes, .kind = kind };

	synthetic->layout.event = 1;
	assert_ok(saved_site_of(session, &record, machine_find_thread(&session->machine, PID),
				&span.site));
	assert_ok(history_open_span(&session->history, &span, &block->open));
	span_site_release(&session->history, span.site);
}

static void run(struct synthetic *synthetic, struct block *blocks, uint64_t *seed,
		enum span_kind kind)
{
	const char *name = kind == SPAN_PAGES ? MEMORY_EVENT : HEAP_EVENT;
	struct perf_event_attr attr = { .type = PERF_TYPE_SOFTWARE,
					.config = PERF_COUNT_SW_BPF_OUTPUT,
					.sample_period = 1,
					.sample_type = PERF_SAMPLE_CALLCHAIN };

	memcpy(&attr.config1, name, strlen(name));
	assert_ok(recording_add_event(&synthetic->session->recording, &attr, name));
	synthetic_process(synthetic, PID, "server", 1);
	for (uint64_t now = 0; now < TICKS; now++) {
		synthetic->time = now * TICK + TICK / 2;
		blocks[now] = (struct block){ .bytes = 1 + random_below(seed, 100000),
					      .freed_at = now + 1 + random_below(seed, TICKS / 2) };
		allocate(synthetic, &blocks[now], kind);
		for (struct block *block = blocks; block < blocks + now; block++)
			if (block->freed_at == now)
				assert_ok(history_end_span(
					&synthetic->session->history, block->open,
					SYNTHETIC_ORIGIN + synthetic->time, false));
		synthetic->time = (now + 1) * TICK;
		synthetic_seal(synthetic);
	}
}

static uint64_t truth_in(const struct block *blocks, uint64_t from, uint64_t to,
			 enum span_kind kind)
{
	uint64_t end = kind == SPAN_PAGES ? to : TICKS, bytes = 0;

	for (; from < to; from++)
		bytes += blocks[from].freed_at >= end ? blocks[from].bytes : 0;
	return bytes;
}

static uint64_t held_in(struct session *session, uint64_t from, uint64_t to)
{
	static const struct filter everything;
	struct query query = { .sessions = &session,
			       .session_count = 1,
			       .event.event = &session->recording.events.items[1],
			       .range = { from * TICK, to * TICK },
			       .filter = &everything,
			       .keys = KEY_BIT(SORT_SYM) };
	AUTO(profile_deinit) struct profile profile;

	assert_ok(profile_init(&profile, &query));
	return profile.period;
}

static void assert_any_window_before_and_after_a_save(struct synthetic *synthetic,
						      enum span_kind kind)
{
	AUTO_FREE struct block *blocks = calloc(TICKS, sizeof(*blocks));
	uint64_t seed = 27;

	assert_non_null(blocks);
	run(synthetic, blocks, &seed, kind);

	struct session *copy = save_and_read(synthetic->session, ALL_TIME);
	struct session *part =
		save_and_read(synthetic->session, (struct time_range){ 2 * SECOND, 4 * SECOND });

	for (int round = 0; round < 50; round++) {
		uint64_t from = random_below(&seed, TICKS),
			 to = from + 1 + random_below(&seed, TICKS - from);

		assert_int_equal(held_in(synthetic->session, from, to),
				 truth_in(blocks, from, to, kind));
		assert_int_equal(held_in(copy, from, to), truth_in(blocks, from, to, kind));
	}
	assert_int_equal(held_in(part, 0, TICKS), truth_in(blocks, 2000, 4000, kind));
}

static void a_window_has_the_pages_that_were_there_at_its_end(void **state)
{
	assert_any_window_before_and_after_a_save(*state, SPAN_PAGES);
}

static void a_window_has_the_blocks_that_were_never_freed(void **state)
{
	assert_any_window_before_and_after_a_save(*state, SPAN_BLOCKS);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		synthetic_test(a_window_has_the_pages_that_were_there_at_its_end),
		synthetic_test(a_window_has_the_blocks_that_were_never_freed),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
