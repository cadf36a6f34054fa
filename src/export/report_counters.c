#include "export/report.h"

#include <inttypes.h>

#include "query/counters.h"

static void add_readings(struct sheet *sheet, const struct counter_totals *totals, size_t counter)
{
	for (uint32_t cpu = 0; cpu < totals->recording->cpus_available; cpu++) {
		const struct counter_value *cell = counter_cell(totals, counter, cpu);

		if (!counter_saw_cpu(totals, cpu))
			continue;
		sheet_add_text(sheet, totals->recording->counters.items[counter].name);
		sheet_add_number(sheet, "%u", cpu);
		sheet_add_number(sheet, "%" PRIu64, cell->value);
		sheet_add_number(sheet, "%" PRIu64, cell->enabled);
		sheet_add_number(sheet, "%" PRIu64, cell->running);
	}
}

static void add_figure(struct sheet *sheet, const struct counter_totals *totals, size_t counter,
		       uint32_t cpu)
{
	struct counter_text text = counter_text(totals, counter, cpu);

	sheet_add_text(sheet, totals->recording->counters.items[counter].name);
	sheet_add_text(sheet, cpu == ALL_CPUS ? "all" : format_label("%u", cpu).text);
	sheet_add_text(sheet, text.total.text);
	sheet_add_text(sheet, text.rate.text);
	sheet_add_text(sheet, text.remark.text);
}

static void add_figures(struct sheet *sheet, const struct counter_totals *totals, size_t counter)
{
	add_figure(sheet, totals, counter, ALL_CPUS);
	for (uint32_t cpu = 0; cpu < totals->recording->cpus_available; cpu++)
		if (counter_saw_cpu(totals, cpu))
			add_figure(sheet, totals, counter, cpu);
}

struct error *report_counters(const struct session *session, struct time_range range,
			      enum sheet_format format, struct buffer *out)
{
	static const char *const names[] = { "event_name", "cpu", "value", "enabled", "running" };
	static const char *const headings[] = { "Counter", "CPU", "Total", "Rate", "Note" };
	AUTO(counter_totals_deinit) struct counter_totals totals = {};
	AUTO(sheet_deinit) struct sheet sheet = { .format = format };
	bool is_text = format == SHEET_TEXT;

	if (!session->recording.counters.count)
		return error_new("%s holds no counter readings; 'ptop record' stores them",
				 session_name(session));
	TRY(counter_totals_init(&totals, session, range));
	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		sheet_add_column(&sheet, is_text ? headings[i] : names[i],
				 i && !(is_text && i + 1 == ARRAY_SIZE(names)));
	for (size_t i = 0; i < session->recording.counters.count; i++)
		if (!counter_is_repeat(&session->recording, i))
			(is_text ? add_figures : add_readings)(&sheet, &totals, i);
	if (is_text)
		buffer_printf(out, "# counted for %s\n", format_duration(totals.duration).text);
	if (is_text && counter_ipc(&totals, ALL_CPUS) > 0)
		buffer_printf(out, "# IPC %.2f\n", counter_ipc(&totals, ALL_CPUS));
	return sheet_finish(&sheet, out);
}
