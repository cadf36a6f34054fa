#include "ui/exporting.h"

static void conclude(struct exporting *exporting)
{
	exporting->error = error_wrap(exporting->error, "not exported");
	if (exporting->error)
		tell(exporting->message, STYLE_ERROR, "%s", exporting->error->message);
	else
		tell(exporting->message, STYLE_LIVE, "exported %s samples to %s",
		     format_count(exporting->extract.sample_count).text, exporting->path.text);
	extract_deinit(&exporting->extract);
	exporting->stage = EXPORT_IDLE;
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

struct error *exporting_start(struct exporting *exporting, enum export_format format,
			      const struct query *query, const text_vector *branch)
{
	struct extract_request request =
		export_request(format, query, branch, exporting->with_cmdlines);
	struct label name = format_wall_time(clock_read(CLOCK_REALTIME), "ptop-%Y%m%d-%H%M%S");

	assert(exporting->stage == EXPORT_IDLE);
	error_free(TAKE(exporting->error));

	struct error *error = extractor_new(&request, &exporting->extract, &exporting->extractor);

	if (error) {
		extract_deinit(&exporting->extract);
		return error_wrap(error, "not exported");
	}
	exporting->stage = EXPORT_EXTRACTING;
	exporting->path = format_label("%s%s", name.text, export_format_suffix(format));
	exporting->writing = (struct export_output){ &exporting->extract, .format = format };
	exporting->job = (struct job){ .run = run_job, .finish = finish_job };
	return NULL;
}

bool exporting_is_busy(const struct exporting *exporting)
{
	return exporting->stage == EXPORT_EXTRACTING && !extractor_is_waiting(exporting->extractor);
}

void exporting_step(struct exporting *exporting, uint64_t deadline)
{
	bool done = false;

	if (!exporting_is_busy(exporting))
		return;
	exporting->error = extractor_step(exporting->extractor, deadline, &done);
	if (!exporting->error && !done)
		return;
	extractor_free(TAKE(exporting->extractor));
	if (exporting->error) {
		conclude(exporting);
		return;
	}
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
	if (extractor_is_waiting(exporting->extractor))
		return format_sentence("exporting to %s: waiting for names", exporting->path.text);
	return format_sentence("exporting to %s: counting, %.0f%%", exporting->path.text,
			       100 * extractor_progress(exporting->extractor));
}

struct error *exporting_finish(struct exporting *exporting)
{
	while (exporting->stage != EXPORT_IDLE) {
		exporting_step(exporting, UINT64_MAX);
		if (exporting->stage != EXPORT_IDLE && !workers_wait(exporting->workers, false))
			extractor_stop_waiting(exporting->extractor);
	}
	return TAKE(exporting->error);
}
