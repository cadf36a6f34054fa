/* What ptop writes comes back the same, and stock perf reads it. */
#include <fcntl.h>

#include "base/crc32.h"
#include "perfdata/trailer.h"
#include "perfdata/writer.h"
#include "perfdata_testing.h"
#include "record/encode.h"
#include "record/wall_clock.h"

#define CELLS 6

static void assert_same_host(const struct recording *got, const struct recording *wanted)
{
	assert_string_equal(got->hostname, wanted->hostname);
	assert_string_equal(got->release, wanted->release);
	assert_string_equal(got->architecture, wanted->architecture);
	assert_string_equal(got->cpu_model, wanted->cpu_model);
	assert_int_equal(got->cpus_available, wanted->cpus_available);
	assert_int_equal(got->memory_kb, wanted->memory_kb);
	assert_int_equal(recording_wall_time(got, SECOND), recording_wall_time(wanted, SECOND));
	assert_int_equal(got->counts_tasks, wanted->counts_tasks);
	assert_int_equal(got->command_line.count, 3);
	assert_string_equal(got->command_line.items[2], "-a");
	assert_int_equal(got->events.count, 3);
	assert_string_equal(got->events.items[1].name, "my-faults");
	assert_string_equal(got->events.items[2].name, "task-clock");
}

static void assert_same_binary(const struct saved_binary *got, const struct saved_binary *wanted)
{
	assert_int_equal(got->identity.kind, wanted->identity.kind);
	assert_string_equal(got->identity.path, wanted->identity.path);
	assert_true(build_id_matches(&got->identity.build_id, &wanted->identity.build_id));
	assert_int_equal(got->identity.inode, wanted->identity.inode);
	assert_int_equal(got->identity.pid, wanted->identity.pid);
	assert_int_equal(got->identity.extent, wanted->identity.extent);
	assert_int_equal(got->names.count, wanted->names.count);
	for (size_t i = 0; i < got->names.count; i++) {
		assert_memory_equal(&got->names.items[i], &wanted->names.items[i],
				    offsetof(struct saved_name, name));
		assert_string_equal(got->names.items[i].name, wanted->names.items[i].name);
	}
}

/* A file has the thinned samples of one time apart from the lost ones. */
static struct saved_losses losses_at(const struct contents *contents, uint64_t time)
{
	struct saved_losses sum = { .time = time };

	vector_for_each(losses, &contents->losses) {
		if (losses->time != time)
			continue;
		sum.overwritten += losses->overwritten;
		sum.skipped += losses->skipped;
		sum.thinned += losses->thinned;
	}
	return sum;
}

static void assert_same_contents(const struct contents *got, const struct contents *wanted)
{
	assert_memory_equal(&got->span, &wanted->span, sizeof(got->span));
	assert_memory_equal(&got->sample_times, &wanted->sample_times, sizeof(got->span));
	assert_int_equal(got->build_ids.count, 1);
	assert_int_equal(got->build_ids.items->build_id.size, 16);
	assert_string_equal(got->build_ids.items->path, wanted->build_ids.items->path);
	assert_int_equal(got->binaries.count, 1);
	assert_same_binary(got->binaries.items, wanted->binaries.items);
	vector_for_each(losses, &wanted->losses) {
		struct saved_losses sum = losses_at(got, losses->time);

		assert_memory_equal(&sum, losses, sizeof(sum));
	}
	assert_int_equal(got->readings.count, wanted->readings.count);
	for (size_t i = 0; i < got->readings.count; i++) {
		const struct saved_reading *a = &got->readings.items[i],
					   *b = &wanted->readings.items[i];

		assert_memory_equal(&a->interval, &b->interval, sizeof(a->interval));
		assert_memory_equal(a->changes, b->changes, CELLS * sizeof(*a->changes));
	}
}

static void a_file_comes_back_the_same(void **state)
{
	(void)state;
	for (uint64_t round = 0; round < 30; round++) {
		AUTO_LOADED struct loaded_file wanted = {}, got = {};
		uint64_t seed = round;

		invent_description(&wanted, &seed);
		write_invented("a.data", &wanted, false, round * round * round * 2, &seed);
		assert_ok(load_perfdata("a.data", &got));
		assert_int_equal(got.notes.count, 0);
		assert_same_records(&got.records, &wanted.records, wanted.records.count);
		assert_same_host(&got.recording, &wanted.recording);
		assert_same_contents(&got.contents, &wanted.contents);
		assert_int_equal(got.recording.cpus_watched, 1);
		assert_int_equal(got.recording.counters.count, 3);
		assert_int_equal(got.recording.counters.items[1].role, COUNTER_DEFAULT);
	}
}

static void a_stream_keeps_the_totals_of_its_counters(void **state)
{
	AUTO_LOADED struct loaded_file wanted = {}, got = {};
	uint64_t seed = 1;

	(void)state;
	invent_description(&wanted, &seed);
	write_invented("a.data", &wanted, true, 100, &seed);
	assert_ok(load_perfdata("a.data", &got));
	assert_int_equal(got.notes.count, 0);
	assert_same_records(&got.records, &wanted.records, wanted.records.count);
	assert_same_host(&got.recording, &wanted.recording);
	assert_int_equal(got.contents.build_ids.count, 1);
	assert_int_equal(got.recording.counters.count, 2);
	assert_int_equal(got.recording.counters.items[0].role, COUNTER_SAMPLED);
	assert_int_equal(got.recording.counters.items[1].role, COUNTER_NAMED);
	assert_int_equal(got.contents.readings.count, 1);

	const struct saved_reading *reading = got.contents.readings.items;
	const struct counter_value *totals = wanted.contents.readings.items->changes;

	assert_memory_equal(&reading->interval, &wanted.contents.span, sizeof(reading->interval));
	assert_memory_equal(reading->changes, totals, 2 * sizeof(*totals));
	assert_memory_equal(reading->changes + 2, totals + 4, 2 * sizeof(*totals));
}

static void saving_again_adds_no_attributes(void **state)
{
	AUTO_LOADED struct loaded_file first = {}, second = {}, third = {};
	uint64_t seed = 2;

	(void)state;
	invent_description(&first, &seed);
	write_invented("a.data", &first, false, 10, &seed);
	assert_ok(load_perfdata("a.data", &second));
	write_invented("b.data", &second, false, 10, &seed);
	assert_ok(load_perfdata("b.data", &third));
	assert_same_host(&third.recording, &first.recording);

	const struct perf_event_attr *attr = &third.recording.events.items->attr;

	assert_int_equal(attr->sample_type, ENCODED_SAMPLE_TYPE | PERF_SAMPLE_CALLCHAIN);
	assert_true(attr->use_clockid && !attr->write_backward && !attr->exclude_callchain_user);
}

static void a_stream_names_more_events_than_fit_one_record(void **state)
{
	AUTO_LOADED struct loaded_file wanted = {}, got = {};
	uint64_t seed = 3;

	(void)state;
	invent_description(&wanted, &seed);
	for (int i = 0; i < 400; i++)
		assert_ok(recording_add_event(&wanted.recording, &(struct perf_event_attr){},
					      path_format("event%d", i).text));
	write_invented("a.data", &wanted, true, 10, &seed);
	assert_ok(load_perfdata("a.data", &got));
	assert_string_equal(got.recording.events.items[401].name, "event399");
}

static void write_unfinished(const char *path, const struct recording *recording)
{
	AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT, 0600);
	AUTO_BUFFER struct buffer out = {};
	struct perfdata_writer *writer;

	assert_ok(perfdata_create(fd, path, false, recording, &writer));
	record_encode(&out, &(struct record){ .type = PERF_RECORD_SAMPLE,
					      .misc = PERF_RECORD_MISC_USER,
					      .time = SECOND,
					      .layout = perfdata_layout(writer, 0),
					      .sample.period = 5 });
	assert_ok(perfdata_write(writer, &out));
	assert_int_equal(out.size, 0);
	assert_ok(write_all(fd, path, "half a rec", 10));
	perfdata_writer_free(writer);
}

static void a_killed_recorder_leaves_a_readable_file(void **state)
{
	AUTO_LOADED struct loaded_file wanted = {}, got = {};

	(void)state;
	invent_description(&wanted, &(uint64_t){ 4 });
	write_unfinished("a.data", &wanted.recording);
	assert_ok(load_perfdata("a.data", &got));
	assert_int_equal(got.records.count, 1);
	assert_only_note(&got, "a.data is unfinished");
}

static void a_full_disk_is_an_error(void **state)
{
	AUTO_LOADED struct loaded_file file = {};
	AUTO_CLOSE int fd = open("/dev/full", O_WRONLY);
	struct perfdata_writer *writer;

	(void)state;
	if (fd < 0) {
		print_message("there is no /dev/full\n");
		skip();
	}
	invent_description(&file, &(uint64_t){ 5 });
	assert_fails(perfdata_create(fd, "out.data", true, &file.recording, &writer),
		     "cannot write out.data");
}

static void the_checksum_is_crc32(void **state)
{
	(void)state;
	assert_int_equal(crc32_add(0, "123456789", 9), 0xcbf43926);
}

/* perf exits with 0 after many failures, so it must also be silent. */
static void assert_perf_says(const char *arguments, const char *check)
{
	if (!shell("perf %s >out 2>err && ! grep . err && %s", arguments, check))
		fail_msg("perf %s: not %s", arguments, check);
}

static void stock_perf_reads_it(void **state)
{
	AUTO_LOADED struct loaded_file file = {};
	uint64_t seed = 6;

	(void)state;
	if (!shell("perf version >/dev/null 2>&1")) {
		print_message("perf is not installed\n");
		skip();
	}
	invent_description(&file, &seed);
	write_invented("perf.data", &file, false, 500, &seed);
	write_invented("pipe.data", &file, true, 300, &seed);
	write_unfinished("killed.data", &file.recording);
	assert_perf_says("report -i perf.data --stdio",
			 "grep -q \"event 'my-faults'\" out && grep -q ' app ' out");
	assert_perf_says("script -i perf.data -G -F comm,period", "test $(grep -c app out) = 500");
	assert_perf_says("script -i perf.data", "grep -q /no/such/app out");
	assert_perf_says("buildid-list -i perf.data",
			 "grep -q '^30313233343536373839616263646566 */no/such/app' out");
	assert_perf_says("report -i perf.data --header-only",
			 "grep -q 'hostname : testhost' out && grep -q 'reference time' out");
	assert_perf_says("inject -i perf.data -o injected.data", "true");
	assert_perf_says("script -i - -G -F comm,event <pipe.data",
			 "test $(grep -c app out) = 300 && grep -q my-faults out");
	assert_perf_says("report --stdio -i - <pipe.data", "grep -q ' app ' out");
	assert_perf_says("script -i killed.data -G -F period", "test $(cat out) = 5");

	AUTO_LOADED struct loaded_file injected = {};

	assert_ok(load_perfdata("injected.data", &injected));
	assert_int_equal(injected.notes.count, 0);
	assert_int_equal(injected.records.count, 502);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		scratch_test(a_file_comes_back_the_same),
		scratch_test(a_stream_keeps_the_totals_of_its_counters),
		scratch_test(saving_again_adds_no_attributes),
		scratch_test(a_stream_names_more_events_than_fit_one_record),
		scratch_test(a_killed_recorder_leaves_a_readable_file),
		scratch_test(a_full_disk_is_an_error),
		cmocka_unit_test(the_checksum_is_crc32),
		scratch_test(stock_perf_reads_it),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
