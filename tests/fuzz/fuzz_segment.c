/*
 * Any bytes as a segment of an archive. Mutated bytes would never get past a checksum or zstd, so
 * what does not begin as a segment is taken as the columns of one chunk, and packed first.
 */
#include "archive/columns.h"
#include "archive/loader.h"
#include "archive/packing.h"
#include "export/report.h"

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
	segment_head_encode(file, (struct segment_head){ .wall = SECOND, .clock = SECOND },
			    &recording);
}

/* Each column is its size and its bytes. */
static struct error *put_chunk(struct buffer *file, struct cursor input)
{
	AUTO_BUFFER struct buffer body = {};
	struct cursor columns[COLUMN_KINDS];
	struct packer *packer;
	struct error *error = NULL;

	TRY(packer_new(&packer));
	summary_encode(&body, &(struct segment_summary){}, 0, 0);
	for (enum column_kind kind = 0; kind < COLUMN_KINDS; kind++) {
		uint64_t size = cursor_varint(&input);

		columns[kind] = cursor_split(&input, MIN(size, input.left));
		buffer_varint(&body, columns[kind].left);
	}
	for (enum column_kind kind = 0; kind < COLUMN_KINDS && !error; kind++)
		error = pack(packer, columns[kind], &body);
	packer_free(packer);
	chunk_add(file, CHUNK_DATA, &body);
	return error;
}

static struct error *report(struct workspace *workspace, struct loader *loader, struct cursor file)
{
	AUTO_BUFFER struct buffer text = {};
	struct filter everything = {};
	struct session *session;
	uint64_t end;
	struct query query = {
		.sessions = &session, .session_count = 1, .range = ALL_TIME, .filter = &everything
	};
	struct report_options options = { .children = true, .can_wait = true };

	TRY(session_new(workspace, &(struct session_options){}, &session));
	TRY(loader_init(loader, session, (struct thinning){ .ranges = { ALL_TIME }, .stride = 1 }));
	TRY(loader_add_segment(loader, file, &end));
	TRY(session_finish(session, 0));
	TRY(sort_keys_parse(&options.keys, "cmdline,dso,sym,waker,resource"));
	return report_histogram(&query, &options, &text);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO(workspace_deinit) struct workspace workspace;
	AUTO(loader_deinit) struct loader loader = {};
	AUTO_BUFFER struct buffer file = {};

	check(workspace_init(&workspace));
	if (size >= SEGMENT_MAGIC_SIZE && !memcmp(data, SEGMENT_MAGIC, SEGMENT_MAGIC_SIZE)) {
		buffer_add(&file, data, size);
	} else {
		put_head(&file);
		error_free(put_chunk(&file, cursor_over(data, size, false)));
	}
	error_free(report(&workspace, &loader, cursor_over(file.data, file.size, false)));
	return 0;
}
