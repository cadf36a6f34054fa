#include "synthetic.h"
#include "save/saver.h"
#include "source/file.h"
#include "source/operations.h"

#include "testing.h"

struct synthetic *synthetic_new(void)
{
	return synthetic_new_with(&(struct session_options){});
}

struct synthetic *synthetic_new_with(const struct session_options *options)
{
	struct synthetic *synthetic = calloc(1, sizeof(*synthetic));
	struct perf_event_attr attr = {
		.size = sizeof(attr),
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_CPU_CLOCK,
		.freq = true,
		.sample_freq = 1000,
		.sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME |
			       PERF_SAMPLE_CPU | PERF_SAMPLE_PERIOD | PERF_SAMPLE_CALLCHAIN,
	};

	assert_non_null(synthetic);
	synthetic->host = THIS_HOST;
	synthetic->layout.sample_type = attr.sample_type;
	synthetic->layout.max_stack = CHAINS_ARE_FINAL;
	assert_ok(workspace_init(&synthetic->workspace));
	assert_ok(session_new(&synthetic->workspace, options, &synthetic->session));

	struct session *session = synthetic->session;

	session->recording.cpus_available = session->recording.cpus_online = SYNTHETIC_CPUS;
	assert_ok(recording_add_event(&session->recording, &attr, NULL));
	assert_ok(session_begin(session, &synthetic->host, (struct binaries_config){}));
	history_start(&session->history, SYNTHETIC_ORIGIN);
	return synthetic;
}

void synthetic_free(struct synthetic *synthetic)
{
	filter_deinit(&synthetic->filter);
	workspace_deinit(&synthetic->workspace);
	free(synthetic);
}

int synthetic_set_up(void **state)
{
	void *scratch = NULL;

	if (enter_scratch(&scratch))
		return -1;

	struct synthetic *synthetic = *state = synthetic_new();

	synthetic->scratch = scratch;
	return 0;
}

int synthetic_tear_down(void **state)
{
	struct synthetic *synthetic = *state;
	void *scratch = synthetic->scratch;

	synthetic_free(synthetic);
	return leave_scratch(&scratch);
}

static void add(struct synthetic *synthetic, int32_t pid, int32_t tid, struct record record)
{
	record.misc |= PERF_RECORD_MISC_USER;
	record.pid = pid;
	record.tid = tid;
	record.cpu = synthetic->cpu;
	record.time = SYNTHETIC_ORIGIN + synthetic->time;
	record.layout = &synthetic->layout;
	assert_ok(session_add_record(synthetic->session, &record));
}

void synthetic_fork(struct synthetic *synthetic, int32_t parent, int32_t pid, int32_t tid)
{
	add(synthetic, pid, tid,
	    (struct record){ .type = PERF_RECORD_FORK, .parent = { parent, parent } });
}

void synthetic_comm(struct synthetic *synthetic, int32_t pid, int32_t tid, const char *name,
		    bool is_exec)
{
	add(synthetic, pid, tid,
	    (struct record){ .type = PERF_RECORD_COMM,
			     .misc = is_exec ? PERF_RECORD_MISC_COMM_EXEC : 0,
			     .comm = name });
}

void synthetic_exit(struct synthetic *synthetic, int32_t pid, int32_t tid)
{
	add(synthetic, pid, tid, (struct record){ .type = PERF_RECORD_EXIT });
}

void synthetic_map(struct synthetic *synthetic, int32_t pid, uint32_t slot, uint32_t library)
{
	struct label path = format_label("/nonexistent/lib%u.so", library);

	add(synthetic, pid, pid,
	    (struct record){ .type = PERF_RECORD_MMAP2,
			     .mmap = { .start = slot_address(slot),
				       .length = LIBRARY_SIZE,
				       .inode = library + 1,
				       .executable = true,
				       .path = path.text } });
}

void synthetic_process(struct synthetic *synthetic, int32_t pid, const char *name,
		       uint32_t libraries)
{
	synthetic_comm(synthetic, pid, pid, name, true);
	for (uint32_t library = 0; library < libraries; library++)
		synthetic_map(synthetic, pid, library, library);
}

void synthetic_sample(struct synthetic *synthetic, int32_t pid, int32_t tid, uint64_t period,
		      const uint64_t *addresses, size_t depth)
{
	uint64_t chain[SYNTHETIC_MAX_DEPTH + 1];

	assert_in_range(depth, 1, SYNTHETIC_MAX_DEPTH);
	chain[0] = PERF_CONTEXT_USER;
	memcpy(chain + 1, addresses, depth * sizeof(*chain));
	add(synthetic, pid, tid,
	    (struct record){ .type = PERF_RECORD_SAMPLE,
			     .sample = { .ip = *addresses,
					 .period = period,
					 .chain = cursor_over(chain, (depth + 1) * sizeof(*chain),
							      false) } });
}

void synthetic_seal(struct synthetic *synthetic)
{
	assert_ok(history_seal(&synthetic->session->history, SYNTHETIC_ORIGIN + synthetic->time));
	machine_retire(&synthetic->session->machine, SYNTHETIC_ORIGIN + synthetic->time);
}

struct query synthetic_query(struct synthetic *synthetic, uint32_t keys, struct time_range range)
{
	return (struct query){ .sessions = &synthetic->session,
			       .session_count = 1,
			       .event = { synthetic->session->recording.events.items, 0 },
			       .range = range,
			       .filter = &synthetic->filter,
			       .keys = keys };
}

struct session *save_and_read(struct session *session, struct time_range range)
{
	AUTO(saver_deinit) struct saver saver = { session, .config.path = "saved.data" };
	struct save_result result;
	struct session *copy;

	assert_ok(saver_request(&saver, range, NULL));
	assert_true(saver_wait(&saver, &result));
	assert_ok(result.error);
	assert_ok(session_open_file(session->workspace, "saved.data", &session->options, &copy));
	assert_ok(source_load(copy));
	assert_int_equal(copy->samples, result.samples);
	return copy;
}
