/* Event syntax, against a made-up sysfs and tracefs. */
#include "testing.h"

#include "capture/events.h"
#include "capture/tracepoints.h"

#define PMU "sys/bus/event_source/devices/cpu/"

static const struct host host = { .proc = "proc", .sys = "sys" };

static void put_pmu(void)
{
	put_file(PMU "type", "4\n");
	put_file(PMU "format/event", "config:0-7,32-35\n");
	put_file(PMU "format/umask", "config:8-15\n");
	put_file(PMU "format/edge", "config:18\n");
	put_file(PMU "format/ldlat", "config1:0-15\n");
	put_file(PMU "events/mem-loads", "event=0xcd,umask=0x1,ldlat=3\n");
}

static void put_tracefs(void)
{
	put_file("proc/self/mounts", "nodev tracing tracefs rw 0 0\n");
	put_file("tracing/events/header_page", "PAGE");
	put_file("tracing/events/header_event", "EVENT");
	put_file("tracing/events/sched/enable", "0\n");
	put_file("tracing/events/sched/sched_switch/id", "300\n");
	put_file("tracing/events/sched/sched_switch/format", "SWITCH");
	put_file("tracing/events/sched/sched_waking/id", "301\n");
}

static struct error *parse(const char *list)
{
	AUTO(event_specs_free) event_specs specs = {};

	return event_specs_parse(&specs, &host, list);
}

static void test_names_and_modifiers(void **state)
{
	AUTO(event_specs_free) event_specs specs = {};

	(void)state;
	assert_ok(event_specs_parse(&specs, &host,
				    "cycles:upp, cs,LLC-load-misses:k,r1a8,cpu-clock/freq=50/u"));
	assert_int_equal(specs.count, 5);

	const struct event_spec *spec = specs.items;

	assert_string_equal(spec[0].name, "cycles:upp");
	assert_true(spec[0].has_mode && spec[0].attr.exclude_kernel && !spec[0].attr.exclude_user);
	assert_int_equal(spec[0].attr.precise_ip, 2);
	assert_int_equal(spec[1].attr.config, PERF_COUNT_SW_CONTEXT_SWITCHES);
	assert_false(spec[1].has_mode);
	assert_int_equal(spec[2].attr.config, 0x10002);
	assert_true(spec[2].attr.exclude_user);
	assert_int_equal(spec[3].attr.type, PERF_TYPE_RAW);
	assert_int_equal(spec[3].attr.config, 0x1a8);
	assert_true(spec[4].attr.freq && spec[4].attr.exclude_kernel);
	assert_int_equal(spec[4].attr.sample_freq, 50);
}

static void test_pmu_terms(void **state)
{
	AUTO(event_specs_free) event_specs specs = {};

	(void)state;
	put_pmu();
	assert_ok(event_specs_parse(&specs, &host,
				    "cpu/event=0x1c2,umask=3,edge,name=mine,period=1000/k,"
				    "cpu/mem-loads,ldlat=30/,mem-loads:p"));
	assert_int_equal(specs.count, 3);
	assert_string_equal(specs.items[0].name, "mine");
	assert_int_equal(specs.items[0].attr.config, 0x1000403c2);
	assert_int_equal(specs.items[0].attr.sample_period, 1000);
	assert_int_equal(specs.items[1].attr.config, 0x1cd);
	assert_int_equal(specs.items[1].attr.config1, 30);
	assert_int_equal(specs.items[2].attr.config1, 3);
}

static void test_mistakes(void **state)
{
	(void)state;
	put_pmu();
	assert_fails(parse("cylces"), "did you mean 'cycles'");
	assert_fails(parse("cpu/umaks=1/"), "did you mean 'umask'");
	assert_fails(parse("cpu/umask=256/"), "8 bits");
	assert_fails(parse("cpu/umask=-1/"), "needs a number");
	assert_fails(parse("cpu/umask=1"), "closing '/'");
	assert_fails(parse("cycles:x"), "unknown modifier");
	assert_fails(parse("cycles:pppp"), "highest precision");
	assert_fails(parse("cycles/period=0/"), "from 1");
	assert_fails(parse("cycles,"), "missing");
	assert_fails(parse("{cycles,instructions}"), "braces");
	assert_fails(parse("sched:sched_switch"), "mount -t tracefs");
}

static void test_any_text_is_safe(void **state)
{
	static const char *const pieces[] = { "cpu",   "/",	 ":", ",", "=",	   "r",
					      "0x",    "1",	 "u", "*", "name", "edge",
					      "sched", "cycles", " ", "." };
	uint64_t seed = 3;

	(void)state;
	put_pmu();
	put_tracefs();
	for (int round = 0; round < 3000; round++) {
		AUTO_BUFFER struct buffer text = {};

		for (size_t count = random_below(&seed, 8); count; count--)
			buffer_puts(&text, pieces[random_below(&seed, ARRAY_SIZE(pieces))]);

		struct error *error = parse(buffer_text(&text));

		assert_true(!error || error->code == ERROR_USAGE);
		error_free(error);
	}
}

static void test_tracepoints(void **state)
{
	AUTO(event_specs_free) event_specs specs = {};

	(void)state;
	put_tracefs();
	assert_ok(event_specs_parse(&specs, &host, "sched:*,sched:sched_switch:k"));
	assert_int_equal(specs.count, 3);
	assert_string_equal(specs.items[1].name, "sched:sched_waking");
	assert_int_equal(specs.items[1].attr.config, 301);
	assert_string_equal(specs.items[2].tracepoint, "sched:sched_switch");
	assert_fails(parse("sched:sched_swich"), "did you mean 'sched:sched_switch'");
}

static void assert_sized(struct cursor *cursor, const char *text)
{
	assert_int_equal(cursor_u64(cursor), strlen(text));
	assert_memory_equal(cursor_take(cursor, strlen(text)), text, strlen(text));
}

static void test_tracing_data(void **state)
{
	AUTO(text_vector_free) text_vector names = {};
	AUTO_BUFFER struct buffer data = {};

	(void)state;
	put_tracefs();
	assert_ok(text_vector_split(&names, "sched:sched_switch"));
	assert_ok(tracepoints_describe(&host, &names, &data));

	struct cursor cursor = cursor_over(data.data, data.size, false);

	assert_string_equal(cursor_string(&cursor), "\027\010\104tracing0.6");
	cursor_take(&cursor, 6);
	assert_string_equal(cursor_string(&cursor), "header_page");
	assert_sized(&cursor, "PAGE");
	assert_string_equal(cursor_string(&cursor), "header_event");
	assert_sized(&cursor, "EVENT");
	assert_int_equal(cursor_u32(&cursor), 0);
	assert_int_equal(cursor_u32(&cursor), 1);
	assert_string_equal(cursor_string(&cursor), "sched");
	assert_int_equal(cursor_u32(&cursor), 1);
	assert_sized(&cursor, "SWITCH");
	assert_int_equal(cursor.left, 16);
}

static struct error *collect(void *names, const struct event_listing *event)
{
	return text_vector_note(names, "%s %s", event->kind, event->name);
}

static void test_listing(void **state)
{
	AUTO(text_vector_free) text_vector names = {}, notes = {};

	(void)state;
	put_tracefs();
	assert_ok(events_list(&host, collect, &names, &notes));
	assert_true(text_vector_contains(&names, "software cpu-clock"));
	assert_true(text_vector_contains(&names, "tracepoint sched:sched_waking"));
	assert_false(text_vector_contains(&names, "tracepoint sched:enable"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		scratch_test(test_names_and_modifiers),
		scratch_test(test_pmu_terms),
		scratch_test(test_mistakes),
		scratch_test(test_any_text_is_safe),
		scratch_test(test_tracepoints),
		scratch_test(test_tracing_data),
		scratch_test(test_listing),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
