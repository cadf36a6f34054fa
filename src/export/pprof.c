/* An extract as one profile for pprof. Every event has two values: samples, and their periods. */
#include "base/text.h"
#include "export/formats.h"
#include "export/pprof_writer.h"

static void add_task_labels(struct pprof_writer *writer, const struct extract_comm *comm)
{
	const struct extract_thread *thread = &writer->extract->threads.items[comm->thread];
	const struct extract_host *host = &writer->extract->hosts.items[thread->host];

	pprof_add_label(writer, "comm", comm->name->text);
	pprof_add_number_label(writer, "pid", thread->pid);
	pprof_add_number_label(writer, "tid", thread->tid);
	if (writer->extract->hosts.count > 1) {
		pprof_add_label(writer, "host", host->hostname->text);
		pprof_add_label(writer, "file", host->source->text);
	}
}

static void add_context_labels(struct pprof_writer *writer, const struct extract_context *context)
{
	pprof_add_label(writer, "cgroup", context->cgroup->text);
	pprof_add_label(writer, "container", context->container->text);
	pprof_add_label(writer, "user", context->user->text);
	pprof_add_label(writer, "wait", context->wait->text);
	pprof_add_label(writer, "waker", context->waker->text);
	pprof_add_label(writer, "resource", context->resource->text);
	pprof_add_label(writer, "chain", context->chain->text);
	if (context->wait->length)
		pprof_add_label(writer, "state", context->state->text);
	pprof_add_label(writer, "cmdline", context->cmdline->text);
}

/* @values has room for two of each event, and is all zeroes before and after. */
static struct error *put_total(struct pprof_writer *writer, const struct extract_total *total,
			       uint64_t *values)
{
	const struct extract *extract = writer->extract;
	uint64_t *own = &values[(size_t)2 * total->key.event];

	add_task_labels(writer, &extract->comms.items[total->key.comm]);
	add_context_labels(writer, &extract->contexts.items[total->key.context]);
	own[0] = total->samples;
	own[1] = total->period;
	TRY(pprof_put_sample(writer, total->key.stack, values, 2 * extract->events.count));
	own[0] = own[1] = 0;
	return NULL;
}

static uint64_t mean_period_of_first_event(const struct extract *extract)
{
	uint64_t samples = 0, period = 0;

	vector_for_each(total, &extract->totals) {
		if (!total->key.event) {
			samples += total->samples;
			period = saturating_add(period, total->period);
		}
	}
	return period / (samples ?: 1);
}

/* The first event has the names that stores expect of a CPU profile: "samples", and "cpu". */
static void put_event(struct pprof_writer *writer, const struct extract_event *event, bool is_first)
{
	const char *unit = unit_name(event->unit);
	const char *name =
		is_first && event->unit == UNIT_CPU_NANOSECONDS ? "cpu" : event->name->text;

	pprof_put_type(writer, is_first ? "samples" : path_format("%s_samples", name).text,
		       "count");
	pprof_put_type(writer, name, unit);
	if (is_first)
		pprof_put_period(writer, name, unit, mean_period_of_first_event(writer->extract));
}

struct error *export_pprof(struct export_output *output)
{
	const struct extract *extract = output->extract;
	AUTO_FREE uint64_t *values = calloc(2 * extract->events.count + 1, sizeof(*values));
	AUTO(pprof_writer_deinit) struct pprof_writer writer;

	TRY(pprof_writer_init(&writer, extract, &output->destination));
	TRY_ALLOC(values);
	pprof_put_main_mapping(&writer);
	for (size_t i = 0; i < extract->totals.count; i++) {
		TRY(put_total(&writer, &extract->totals.items[i], values));
		export_report_progress(output, i, extract->totals.count);
	}
	vector_for_each(event, &extract->events)
		put_event(&writer, event, event == extract->events.items);
	if (!extract->events.count)
		pprof_put_type(&writer, "samples", "count");
	return pprof_finish(&writer, extract->wall_time, extract->duration);
}
