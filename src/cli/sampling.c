/* What the commands that sample have in common. */
#include "cli/commands.h"

#include "base/suggest.h"
#include "cli/allocator.h"
#include "host/tasks.h"

const struct option_use target_options[] = {
	{ 0, "Target:" },  { 'a', "all-cpus" },	    { 'p', "pid" },
	{ 't', "tid" },	   { 'u', "uid" },	    { 'C', "cpu" },
	{ 'G', "cgroup" }, { 0, "no-descendants" }, {},
};

const struct option_use sampling_options[] = {
	{ 0, "Sampling:" },
	{ 'e', "event" },
	{ 'F', "freq" },
	{ 'c', "count" },
	{ 'g', "stacks" },
	{ 0, "call-graph" },
	{ 0, "unwinder" },
	{ 0, "native" },
	{ 0, "off-cpu" },
	{ 0, "memory" },
	{ 0, "heap" },
	{ 0, "calls" },
	{ 0, "probe-budget" },
	{ 0, "no-cmdlines" },
	{ 0, "attach-jvm" },
	{ 'm', "mmap-pages" },
	{ 0, "overwrite" },
	{ 0, "no-overwrite" },
	{ 0, "counters" },
	{ 0, "duration" },
	{ 0, "Saving (by default to perf.data):" },
	{ 'o', "output" },
	{ 0, "history" },
	{ 0, "trigger" },
	{ 0, "keep" },
	{ 'N', "no-buildid-cache" },
	{},
};

struct saver_config saver_config_of(const struct settings *settings)
{
	uint64_t default_keep = settings->trigger.is_set ? TRIGGER_DEFAULT_KEEP : 0;

	return (struct saver_config){ .path = settings->output,
				      .keep = settings->keep ?: default_keep,
				      .store_binaries = !settings->skip_cache };
}

static struct error *refuse_name(const char *name)
{
	struct suggestion suggestion = suggestion_for(name);
	AUTO_VECTOR i32_vector all = {};
	char known[TASK_NAME_SIZE];

	TRY(host_list_processes(&THIS_HOST, &all));
	vector_for_each(pid, &all)
		if (*pid != getpid() && host_task_name(&THIS_HOST, *pid, *pid, known))
			suggestion_consider(&suggestion, known);
	return error_new("no process is named '%s'%s", name,
			 *suggestion.hint ? suggestion.hint : "; check the name with ps -e");
}

struct error *start_sampling(struct monitor *monitor, struct settings *settings, int substitute)
{
	struct capture_config *capture = &settings->capture;

	vector_for_each(name, &settings->process_names) {
		size_t before = capture->pids.count;

		TRY(host_find_processes(&THIS_HOST, *name, &capture->pids));
		if (capture->pids.count == before)
			return refuse_name(*name);
	}

	bool has_other_target = capture->demand_all || capture->pids.count || capture->tids.count ||
				capture->has_user || capture->cgroup || capture->cpus;
	struct command_config command = {
		.argv = *settings->arguments ? settings->arguments : NULL,
		.terminal_substitute = substitute,
		.stdout_to_stderr = settings->output && !strcmp(settings->output, "-"),
	};

	if (settings->saw_separator && !command.argv)
		return error_usage("no command after --");
	if (capture->frequency && capture->period)
		return error_usage("-F and -c both say how often to sample; give one of them");
	if (!settings->chose_overwrite)
		capture->overwrite = settings->live.budget;
	capture->native_only = settings->filter.is_native;
	settings->live.samples_waits |= settings->wall || settings->trigger.longest_wait ||
					settings->live.timed_functions.count;
	settings->live.samples_memory |= settings->trigger.is_of_oom_kills;
	keep_large_blocks_off_the_heap();
	monitor->trigger = settings->trigger;
	monitor->saver.config = saver_config_of(settings);
	TRY(monitor_start(monitor, *capture, &settings->live, &command, !has_other_target));
	if (monitor->trigger.threshold < 100 || monitor->trigger.is_below ||
	    monitor->trigger.is_of_one_cpu)
		return NULL;
	return text_vector_note(
		&monitor->live->notes,
		"the trigger can never fire: for whole CPUs, 100 is all of them busy");
}

bool note_saved(struct settings *settings, struct save_result *result)
{
	struct sentence text = result->error
				       ? format_sentence("not saved: %s", result->error->message)
				       : save_result_text(result);

	if ((result->error || !settings->quiet) &&
	    failed(text_vector_add(&settings->notes, text.text, strlen(text.text))))
		say("%s", text.text);
	return !failed(result->error);
}

bool finish_saves(struct settings *settings, struct saver *saver)
{
	bool succeeded = true;

	for (struct save_result result; saver_wait(saver, &result);)
		succeeded &= note_saved(settings, &result);
	say_notes(&settings->notes);
	return succeeded;
}
