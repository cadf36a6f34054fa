#include "ui/exporting.h"

static void release(struct exporting *exporting)
{
	for (size_t side = 0; side < ARRAY_SIZE(exporting->extracts); side++) {
		extractor_free(TAKE(exporting->extractors[side]));
		extract_deinit(&exporting->extracts[side]);
	}
	exporting->stage = EXPORT_IDLE;
}

static void conclude(struct exporting *exporting)
{
	exporting->error = error_wrap(exporting->error, "not exported");
	if (exporting->error)
		tell(exporting->message, STYLE_ERROR, "%s", exporting->error->message);
	else if (exporting->writing.comparison.baseline)
		tell(exporting->message, STYLE_LIVE, "exported the comparison to %s",
		     exporting->path.text);
	else
		tell(exporting->message, STYLE_LIVE, "exported %s samples to %s%s",
		     format_count(exporting->extracts->sample_count).text, exporting->path.text,
		     exporting->extracts->omits_idle_threads ? ", without idle threads" : "");
	release(exporting);
}

static struct error *write_file(struct exporting *exporting)
{
	AUTO(output_close) struct output output = OUTPUT_CLOSED;

	TRY(output_open(&output, exporting->path.text, OUTPUT_KEEP_OLD));
	exporting->writing.destination = destination_of_output(&output);
	TRY(export_write(&exporting->writing));
	return output_commit(&output);
}

static void run_job(struct job *job)
{
	struct exporting *exporting = CONTAINER_OF(job, struct exporting, job);

	exporting->error = write_file(exporting);
}

static void finish_job(struct job *job)
{
	conclude(CONTAINER_OF(job, struct exporting, job));
}

static struct error *begin_side(struct exporting *exporting, size_t side,
				const struct extract_request *request)
{
	struct error *error =
		extractor_new(request, &exporting->extracts[side], &exporting->extractors[side]);

	if (error)
		release(exporting);
	return error_wrap(error, "not exported");
}

struct error *exporting_start(struct exporting *exporting, enum export_format format,
			      const struct query *query, const text_vector *branch)
{
	struct extract_request request =
		export_request(format, query, branch, exporting->with_cmdlines);
	struct label name = format_wall_time(clock_read(CLOCK_REALTIME), "ptop-%Y%m%d-%H%M%S");

	assert(exporting->stage == EXPORT_IDLE);
	error_free(TAKE(exporting->error));
	TRY(begin_side(exporting, 0, &request));
	exporting->stage = EXPORT_EXTRACTING;
	exporting->path = format_label("%s%s", name.text, export_format_suffix(format));
	exporting->writing = (struct export_output){ exporting->extracts, .format = format };
	exporting->job = (struct job){ .run = run_job, .finish = finish_job };
	return NULL;
}

struct error *exporting_start_comparison(struct exporting *exporting, const struct query *query,
					 const text_vector *branch, const struct view *view)
{
	struct extract_request baseline =
		export_request(EXPORT_SVG, query, branch, exporting->with_cmdlines);
	struct filter other_calls = *query->filter;
	bool is_of_calls = scope_compares_calls(view->scope);

	other_calls.is_of_other_calls = true;
	if (is_of_calls)
		baseline.query.filter = &other_calls;
	else
		baseline.query.range = view->scope->baseline;
	TRY(exporting_start(exporting, EXPORT_SVG, query, branch));
	TRY(begin_side(exporting, 1, &baseline));
	exporting->writing.comparison = (struct export_comparison){
		.baseline = &exporting->extracts[1],
		.keeps_comms = view_chosen_keys(view) & ~FRAME_KEYS,
		.is_of_calls = is_of_calls,
		.whole_before =
			view->answer->baseline.is_counted ? view->answer->baseline.period : 0,
		.whole_after = view->profile->is_counted ? view->profile->period : 0,
	};
	return NULL;
}

const char *exporting_description(enum export_format format, bool is_comparing)
{
	return is_comparing && format == EXPORT_SVG ? "a flame graph of what changed, for a browser"
						    : export_format_description(format);
}

/* The one that is at work, while the stage is EXPORT_EXTRACTING. */
static struct extractor *extractor_of(const struct exporting *exporting)
{
	return exporting->extractors[0] ?: exporting->extractors[1];
}

bool exporting_is_busy(const struct exporting *exporting)
{
	return exporting->stage == EXPORT_EXTRACTING &&
	       !extractor_is_waiting(extractor_of(exporting));
}

void exporting_step(struct exporting *exporting, uint64_t deadline)
{
	size_t side = !exporting->extractors[0];
	bool done = false;

	if (!exporting_is_busy(exporting))
		return;
	exporting->error = extractor_step(exporting->extractors[side], deadline, &done);
	if (exporting->error) {
		conclude(exporting);
		return;
	}
	if (done)
		extractor_free(TAKE(exporting->extractors[side]));
	if (extractor_of(exporting))
		return;
	exporting->stage = EXPORT_WRITING;
	workers_submit(exporting->workers, &exporting->job);
}

struct sentence exporting_progress(const struct exporting *exporting)
{
	if (exporting->stage == EXPORT_IDLE)
		return (struct sentence){};
	if (exporting->stage == EXPORT_WRITING)
		return format_sentence("exporting to %s: writing, %u%%", exporting->path.text,
				       exporting->writing.percent_done);
	if (extractor_is_waiting(extractor_of(exporting)))
		return format_sentence("exporting to %s: waiting for names", exporting->path.text);
	return format_sentence("exporting to %s: counting, %.0f%%", exporting->path.text,
			       100 * extractor_progress(extractor_of(exporting)));
}

struct error *exporting_finish(struct exporting *exporting)
{
	while (exporting->stage != EXPORT_IDLE) {
		exporting_step(exporting, UINT64_MAX);
		if (exporting->stage != EXPORT_IDLE && !workers_wait(exporting->workers, false))
			extractor_stop_waiting(extractor_of(exporting));
	}
	return TAKE(exporting->error);
}
