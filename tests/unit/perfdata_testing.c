#include "perfdata_testing.h"

#include <fcntl.h>

#include "base/text.h"
#include "perfdata/writer.h"
#include "record/encode.h"

#define FIRST_TIME (100 * SECOND)
#define TEXT_START 0x400000
#define TEXT_SIZE 0x10000
#define PID 4242

void loaded_file_deinit(struct loaded_file *file)
{
	recording_deinit(&file->recording);
	contents_deinit(&file->contents);
	text_vector_free(&file->notes);
	vector_free(&file->records);
}

static struct error *keep_record(void *context, const struct record *record)
{
	struct loaded_record kept = { .type = record->type,
				      .event = record->layout->event,
				      .cpu = record->cpu,
				      .tid = record->tid,
				      .time = record->time };
	const struct sample_record *sample = &record->sample;

	if (record->type == PERF_RECORD_READ)
		return NULL;
	if (record->type == PERF_RECORD_SAMPLE) {
		kept.ip = sample->ip;
		kept.period = sample->period;
		kept.digest = hash_bytes(sample->raw.at, sample->raw.left);
		for (struct cursor chain = sample->chain; chain.left;)
			kept.digest = hash_mix(kept.digest, cursor_u64(&chain));
	} else if (record->type == PERF_RECORD_COMM) {
		kept.digest = hash_bytes(record->comm, strlen(record->comm));
	} else if (record->type == PERF_RECORD_MMAP2) {
		kept.ip = record->mmap.start;
		kept.digest = hash_bytes(record->mmap.path, strlen(record->mmap.path));
	}
	return vector_push((loaded_records *)context, kept);
}

static struct error *keep_records(void *context, struct record *records, size_t count)
{
	assert_in_range(count, 1, RECORD_BATCH);
	for (size_t i = 0; i < count; i++)
		TRY(keep_record(context, &records[i]));
	return NULL;
}

struct error *load_perfdata(const char *path, struct loaded_file *file)
{
	struct perfdata_reader *reader;
	struct error *error = NULL;

	TRY(perfdata_open(path, &file->recording, &file->contents, &file->notes, &reader));
	for (bool done = false; !error && !done;)
		error = perfdata_read(reader, keep_records, &file->records, &done);
	perfdata_close(reader);
	return error;
}

void assert_only_note(const struct loaded_file *file, const char *text)
{
	if (file->notes.count != 1 || !strstr(file->notes.items[0], text))
		fail_msg("wanted one note with '%s', got %zu: %s", text, file->notes.count,
			 file->notes.count ? file->notes.items[0] : "");
}

void assert_same_records(const loaded_records *got, const loaded_records *wanted, size_t count)
{
	assert_int_equal(got->count, count);
	assert_true(count <= wanted->count);
	if (count)
		assert_memory_equal(got->items, wanted->items, count * sizeof(*got->items));
}

static void invent_recording(struct recording *recording)
{
	struct perf_event_attr attr = { .type = PERF_TYPE_SOFTWARE,
					.config = PERF_COUNT_SW_CPU_CLOCK,
					.sample_freq = 999,
					.freq = true,
					.sample_type = PERF_SAMPLE_STACK_USER,
					.exclude_kernel = true,
					.write_backward = true,
					.exclude_callchain_user = true,
					.use_clockid = true,
					.clockid = CLOCK_MONOTONIC };
	const struct counter counters[] = {
		{ "cpu-clock", COUNTER_SAMPLED, PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK, 0 },
		{ "cs", COUNTER_DEFAULT, PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CONTEXT_SWITCHES, 0 },
		{ "task-clock", COUNTER_NAMED, PERF_TYPE_SOFTWARE, PERF_COUNT_SW_TASK_CLOCK, 0 },
	};

	*recording = (struct recording){ .hostname = "testhost",
					 .release = "6.1.0",
					 .architecture = "x86_64",
					 .cpu_model = "Imaginary 9000",
					 .cpus_available = 2,
					 .cpus_online = 2,
					 .cpus_watched = 1,
					 .counts_tasks = true,
					 .memory_kb = 4096,
					 .wall_reference = 1700000000 * SECOND,
					 .clock_reference = FIRST_TIME,
					 .clock_id = CLOCK_MONOTONIC };
	assert_ok(recording_add_event(recording, &attr, NULL));
	attr.config = PERF_COUNT_SW_PAGE_FAULTS;
	attr.sample_type = PERF_SAMPLE_RAW | PERF_SAMPLE_CGROUP;
	assert_ok(recording_add_event(recording, &attr, "my-faults"));
	for (size_t i = 0; i < ARRAY_SIZE(counters); i++)
		assert_ok(recording_add_counter(recording, counters[i]));
	assert_ok(text_vector_split(&recording->command_line, "ptop,record,-a"));
}

static uint64_t of_any_size(uint64_t *seed)
{
	uint64_t shift = random_below(seed, 64);

	return random_next(seed) >> shift;
}

static void invent_binary(struct contents *contents, uint64_t *seed)
{
	struct build_id id = build_id_from("0123456789abcdef", 16);
	struct saved_binary binary = { .identity = { .kind = BINARY_JIT,
						     .path = strdup("/no/such/app"),
						     .build_id = id,
						     .major = 8,
						     .minor = 1,
						     .inode = of_any_size(seed),
						     .generation = 7,
						     .pid = NO_TASK,
						     .extent = of_any_size(seed) } };

	for (int i = 0; i < 4; i++) {
		struct saved_name name = { .start = of_any_size(seed),
					   .since = of_any_size(seed),
					   .size = of_any_size(seed),
					   .ordinal = i,
					   .binding = i % 3,
					   .kind = i % 2,
					   .name = strdup(path_format("f%d\n\xff", i).text) };

		assert_ok(vector_push(&binary.names, name));
	}
	assert_ok(vector_push(&contents->binaries, binary));
	assert_ok(vector_push(&contents->build_ids,
			      (struct build_id_entry){ id, false, strdup("/no/such/app") }));
}

void invent_description(struct loaded_file *file, uint64_t *seed)
{
	struct contents *contents = &file->contents;

	invent_recording(&file->recording);
	invent_binary(contents, seed);
	contents->span = (struct time_range){ FIRST_TIME, FIRST_TIME + 3 * SECOND };
	for (uint64_t time = contents->span.from; time < contents->span.to; time += SECOND) {
		size_t cells = file->recording.counters.count * file->recording.cpus_available;
		struct saved_reading reading = { { time, time + SECOND },
						 calloc(cells, sizeof(*reading.changes)) };
		struct saved_losses losses = { time, of_any_size(seed), 3, of_any_size(seed) };

		for (size_t i = 0; i < cells; i++)
			reading.changes[i] =
				(struct counter_value){ of_any_size(seed), of_any_size(seed),
							of_any_size(seed) };
		assert_ok(vector_push(&contents->readings, reading));
		assert_ok(vector_push(&contents->losses, losses));
	}
}

static void emit(struct buffer *out, struct loaded_file *file, const struct record *record)
{
	record_encode(out, record);
	assert_ok(keep_record(&file->records, record));
}

static void emit_process(struct buffer *out, struct loaded_file *file, struct record record)
{
	record.type = PERF_RECORD_COMM;
	record.comm = "app";
	emit(out, file, &record);
	record.type = PERF_RECORD_MMAP2;
	record.mmap = (struct mmap_record){
		.start = TEXT_START, .length = TEXT_SIZE, .executable = true, .path = "/no/such/app"
	};
	emit(out, file, &record);
}

static void emit_sample(struct buffer *out, struct loaded_file *file, struct record record,
			uint64_t *seed)
{
	uint64_t chain[16] = { PERF_CONTEXT_USER };
	size_t depth = 2 + random_below(seed, ARRAY_SIZE(chain) - 1);

	for (size_t i = 1; i < depth; i++)
		chain[i] = TEXT_START + random_below(seed, TEXT_SIZE);
	record.type = PERF_RECORD_SAMPLE;
	record.cpu = random_below(seed, 2);
	record.sample =
		(struct sample_record){ .ip = chain[1], .period = 1 + random_below(seed, 100000) };
	if (record.layout->sample_type & PERF_SAMPLE_CALLCHAIN)
		record.sample.chain = cursor_over(chain, depth * sizeof(*chain), false);
	if (record.layout->sample_type & PERF_SAMPLE_RAW)
		record.sample.raw = cursor_over(chain, 12, false);
	emit(out, file, &record);
}

void write_invented(const char *path, struct loaded_file *file, bool is_stream, size_t samples,
		    uint64_t *seed)
{
	AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0600);
	AUTO_BUFFER struct buffer out = {};
	struct perfdata_writer *writer;
	struct record record = {
		.misc = PERF_RECORD_MISC_USER, .pid = PID, .tid = PID, .time = FIRST_TIME
	};

	assert_ok(perfdata_create(fd, path, is_stream, &file->recording, &writer));
	assert_ok(perfdata_write_counters(writer, record.time, NULL));
	record.layout = perfdata_layout(writer, 0);
	emit_process(&out, file, record);
	for (size_t i = 0; i < samples; i++) {
		record.time += random_below(seed, 3) * 1000;
		record.layout = perfdata_layout(writer, random_below(seed, 2));
		emit_sample(&out, file, record, seed);
		if (!random_below(seed, 1 + samples / 5))
			assert_ok(perfdata_write(writer, &out));
	}
	assert_ok(perfdata_write(writer, &out));
	assert_ok(perfdata_write_counters(writer, file->contents.span.to,
					  file->contents.readings.items[0].changes));
	file->contents.sample_times = (struct time_range){ FIRST_TIME, record.time };
	assert_ok(perfdata_finish(writer, &file->contents));
	perfdata_writer_free(writer);
}
