/*
 * Any bytes as a segment of an archive. Mutated bytes would never get past a checksum or zstd, so
 * what does not begin as a segment is taken as columns: of sums if it begins with SUMS_MARK, and
 * else of one chunk, which is packed first. Samples are also summed, and those sums read.
 */
#include "archive/packing.h"
#include "archive/sample_reader.h"
#include "archive/summing.h"
#include "archive/sums_reader.h"
#include "export/report.h"

#define SUMS_MARK "SUMS"

static void check(struct error *error)
{
	if (error)
		abort();
}

static void put_head(struct buffer *file)
{
	AUTO(recording_deinit) struct recording recording = { .cpus_available = 2 };
	struct perf_event_attr attr = { .type = PERF_TYPE_SOFTWARE,
					.sample_type = PERF_SAMPLE_CALLCHAIN };

	check(recording_add_event(&recording, &attr, "cpu-clock"));
	check(recording_add_event(&recording, &attr, WAIT_EVENT));
	attr.config = PERF_COUNT_SW_BPF_OUTPUT;
	check(recording_add_event(&recording, &attr, MEMORY_EVENT));
	check(recording_add_event(&recording, &attr, CALL_EVENT));
	segment_head_encode(file, (struct segment_head){ .wall = SECOND, .clock = SECOND },
			    &recording);
}

/* Each column is its size and its bytes. */
static struct cursor take_column(struct cursor *input)
{
	uint64_t size = cursor_varint(input);

	return cursor_split(input, MIN(size, input->left));
}

static struct error *put_chunk(struct buffer *file, struct cursor input)
{
	AUTO_BUFFER struct buffer body = {};
	struct cursor columns[COLUMN_KINDS];
	struct packer *packer;
	struct error *error = NULL;

	TRY(packer_new(&packer));
	summary_encode(&body, &(struct segment_summary){}, 0, 0);
	for (enum column_kind kind = 0; kind < COLUMN_KINDS; kind++) {
		columns[kind] = take_column(&input);
		buffer_varint(&body, columns[kind].left);
	}
	for (enum column_kind kind = 0; kind < COLUMN_KINDS && !error; kind++)
		error = pack(packer, columns[kind], &body);
	packer_free(packer);
	chunk_add(file, CHUNK_DATA, &body);
	return error;
}

static struct error *read_samples(struct loader *loader, struct cursor file)
{
	AUTO(sample_reader_deinit) struct sample_reader reader = {};

	TRY(sample_reader_open(&reader, loader, file));
	for (bool is_done = false; !is_done;)
		TRY(sample_reader_step(&reader, &is_done));
	return NULL;
}

/* The second time, they meet their own tasks and waits, and the limits. */
static struct error *read_sums_twice(struct loader *loader, const struct sums *sums)
{
	AUTO(sums_reader_deinit) struct sums_reader reader;

	sums_reader_init(
		&reader, loader,
		(struct sums_limits){ .merge_length = sums->columns[SUMS_TASKS].size % 2 * DAY,
				      .stacks = 50,
				      .task_bytes = 4 * KIB,
				      .entries = 100 });
	for (int i = 0; i < 2; i++) {
		TRY(sums_reader_open(&reader, sums));
		for (bool is_done = false; !is_done;)
			TRY(sums_reader_step(&reader, &is_done));
	}
	for (bool is_done = false; !is_done;)
		TRY(sums_reader_finish(&reader, &is_done));
	return NULL;
}

/* Reads @sums, or if that is NULL the samples of @file. A session is also shown after damage. */
static struct error *report(struct cursor file, const struct sums *sums)
{
	AUTO(workspace_deinit) struct workspace workspace;
	AUTO(loader_deinit) struct loader loader = {};
	AUTO_BUFFER struct buffer text = {};
	struct filter everything = {};
	struct session *session;
	struct query query = {
		.sessions = &session, .session_count = 1, .range = ALL_TIME, .filter = &everything
	};
	struct report_options options = { .children = true, .can_wait = true };
	struct slice *first;

	check(workspace_init(&workspace));
	TRY(session_new(&workspace, &(struct session_options){}, &session));
	TRY(loader_init(&loader, session, (struct loader_options){ .ranges = { ALL_TIME } }));
	TRY(history_slice_for(&session->history, SECOND, &first));
	error_free(sums ? read_sums_twice(&loader, sums) : read_samples(&loader, file));
	TRY(session_finish(session, 0));
	TRY(sort_keys_parse(&options.keys, "cmdline,dso,sym,waker,resource"));
	return session->recording.events.count ? report_histogram(&query, &options, &text) : NULL;
}

static void try_sums(const struct sums *sums)
{
	AUTO(sums_deinit) struct sums again = {};

	error_free(report((struct cursor){}, sums));
	error_free(sum_sums(&again, sums, 1));
}

static void try_stored_sums(struct cursor file)
{
	AUTO(recording_deinit) struct recording recording = {};
	AUTO(sums_deinit) struct sums sums = {};
	struct sums_place places[SUMS_KINDS];
	struct cursor rest = file, body;
	enum chunk_type type;

	if (failed(segment_head_decode(&rest, &(struct segment_head){}, &recording)))
		return;
	buffer_add(&sums.head, file.at, file.left - rest.left);
	while ((type = chunk_next(&rest, &body)) == CHUNK_DATA)
		;
	if (type == CHUNK_SUMS && !failed(sums_unpack(&sums, body)))
		try_sums(&sums);
	sums_places_decode(&rest, file.left, places);
}

static void try_segment(struct cursor file)
{
	AUTO(sums_deinit) struct sums sums = {};

	error_free(report(file, NULL));
	error_free(sum_samples(&sums, file,
			       &(struct summing){ .ranges = { ALL_TIME }, .keeps_cpus = true },
			       &(uint64_t){ 0 }));
	if (sums.head.size)
		try_sums(&sums);
	try_stored_sums(file);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO(sums_deinit) struct sums sums = {};
	AUTO_BUFFER struct buffer file = {};
	struct cursor input = cursor_over(data, size, false);

	if (size >= SEGMENT_MAGIC_SIZE && !memcmp(data, SEGMENT_MAGIC, SEGMENT_MAGIC_SIZE - 1)) {
		try_segment(input);
	} else if (cursor_skip(&input, SUMS_MARK)) {
		put_head(&sums.head);
		for (enum sums_column column = 0; column < SUMS_COLUMNS; column++) {
			struct cursor bytes = take_column(&input);

			buffer_add(&sums.columns[column], bytes.at, bytes.left);
		}
		try_sums(&sums);
	} else {
		put_head(&file);
		error_free(put_chunk(&file, input));
		try_segment(cursor_over(file.data, file.size, false));
	}
	return 0;
}
