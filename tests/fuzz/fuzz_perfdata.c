/* Any bytes as a perf.data file, which is loaded into a session and reported on. */
#include <sys/mman.h>

#include "export/report.h"
#include "export/report_why.h"
#include "source/file.h"
#include "source/operations.h"

/* A small compressed input can rightly hold gigabytes. */
#define MAX_READS 16

static struct error *load(struct workspace *workspace, int fd, struct session **session)
{
	TRY(session_open_file(workspace, path_format("/proc/self/fd/%d", fd).text,
			      &(struct session_options){}, session));
	for (int reads = 0; reads < MAX_READS && source_progress(*session).is_loading; reads++)
		TRY(source_step(*session));
	return source_progress(*session).is_loading ? source_stop(*session) : NULL;
}

static struct error *explain(const struct query *query, enum sheet_format format,
			     struct buffer *text)
{
	AUTO(findings_deinit) struct findings findings = {};

	TRY(findings_init_complete(&findings, query));
	return report_why(
		&(struct why_report){ &findings, query, &(text_vector){}, .most = MAX_FINDINGS },
		format, text);
}

/* The input's size picks the kind of report, so that any real file is a seed. */
static struct error *report(struct session *session, size_t choices)
{
	static const char *const keys[] = { "comm,dso,sym", "pid,tid,cpu", "cgroup,sym" };
	AUTO_BUFFER struct buffer text = {};
	struct filter everything = {};
	struct query query = {
		.sessions = &session, .session_count = 1, .range = ALL_TIME, .filter = &everything
	};
	struct report_options options = { .format = choices % 5 ? SHEET_TEXT : SHEET_JSON,
					  .children = choices % 7 < 4,
					  .call_graph = choices % 5 > 2,
					  .can_wait = true };

	TRY(sort_keys_parse(&options.keys, keys[choices % ARRAY_SIZE(keys)]));
	TRY(report_histogram(&query, &options, &text));
	vector_for_each(event, &session->recording.events) {
		struct query of_spans = query;

		of_spans.event.event = event;
		if (event_has_bytes(event))
			TRY(report_histogram(&of_spans, &options, &text));
		if (event->unit != UNIT_CALL_NANOSECONDS)
			continue;
		of_spans.filter = &(struct filter){ .slower_than = MILLISECOND };
		TRY(report_calls(&query, &options, &text));
		TRY(report_histogram(&of_spans, &options, &text));
	}
	error_free(explain(&query, options.format, &text));
	return report_counters(session, query.range, options.format, &text);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_CLOSE int fd = memfd_create("input", MFD_CLOEXEC);
	AUTO(workspace_deinit) struct workspace workspace;
	struct session *session;

	if (failed(workspace_init(&workspace)) || failed(write_all(fd, "the input", data, size)))
		abort();
	error_free(load(&workspace, fd, &session) ?: report(session, size));
	return 0;
}
