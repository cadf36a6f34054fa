#include "collect/interpreters.h"

#include "runtime/interpreter/interpreter.h"

/* A script may end within one slice, so its interpreter is looked for often at first. */
#define LAUNCH_TIME (300 * MILLISECOND)
#define LAUNCH_POLL_INTERVAL (4 * MILLISECOND)
/* A JIT's code can be read only while its process lives, which may not be long. */
#define YOUTH (2 * SECOND)
#define YOUTH_POLL_INTERVAL (10 * MILLISECOND)

struct interpreters {
	struct collector collector;
	uint64_t launch_ends, youth_ends, drained_at;
};

static struct interpreters *interpreters_of(const struct collector *collector)
{
	return CONTAINER_OF(collector, struct interpreters, collector);
}

static struct error *start(struct collector *collector)
{
	struct interpreters *interpreters = interpreters_of(collector);
	struct collectors *all = collector->all;
	struct bpf *bpf = bpf_read_refusal(all) ? NULL : capture_bpf(all->capture);

	interpreters->drained_at = collector_now(collector);
	if (all->launches_command)
		interpreters->launch_ends = interpreters->drained_at + LAUNCH_TIME;
	for (size_t i = 0; i < RUNTIME_KINDS; i++) {
		const struct interpreter_ops *interpreter = all_runtimes[i]->interpreter;

		TRY(runtime_begin_reading(
			all->session->runtimes.each[i],
			bpf && interpreter ? bpf->ops->find_walker(bpf, interpreter->name) : NULL));
	}
	return NULL;
}

static struct error *on_drain(struct collector *collector, uint64_t now)
{
	interpreters_of(collector)->drained_at = now;
	return runtimes_poll(&collector->session->runtimes, now);
}

static struct error *on_sample(struct collector *collector, struct live_sample *sample)
{
	struct process *process = sample->thread->process;

	TRY(runtimes_examine(&collector->session->runtimes, process));
	if (!process_has_runtime(process))
		return NULL;
	if (collector->all->launches_command && process_is_stepped(process))
		interpreters_of(collector)->youth_ends =
			MAX(interpreters_of(collector)->youth_ends, process->executed + YOUTH);
	TRY(runtimes_check_sample(process, sample->record));
	return session_name_thread(collector->session, sample->thread, sample->record);
}

static bool has_met_interpreter(const struct runtimes *runtimes)
{
	for (size_t i = 0; i < RUNTIME_KINDS; i++)
		if (runtimes->each[i]->images.count && all_runtimes[i]->interpreter)
			return true;
	return false;
}

static uint64_t deadline(const struct collector *collector)
{
	const struct interpreters *interpreters = interpreters_of(collector);

	if (interpreters->drained_at < interpreters->youth_ends)
		return interpreters->drained_at + YOUTH_POLL_INTERVAL;
	if (interpreters->drained_at < interpreters->launch_ends &&
	    !has_met_interpreter(&collector->session->runtimes))
		return interpreters->drained_at + LAUNCH_POLL_INTERVAL;
	return UINT64_MAX;
}

static struct sentence explain(const struct collector *collector)
{
	const char *refusal = bpf_read_refusal(collector->all);
	struct bpf *bpf = capture_bpf(collector->all->capture);

	for (size_t i = 0; i < RUNTIME_KINDS && !refusal; i++)
		if (all_runtimes[i]->interpreter)
			refusal = bpf->ops->find_walker(bpf, all_runtimes[i]->interpreter->name)
					  ->failure;
	if (!refusal)
		return format_sentence("By BPF, at the moment of each sample.");
	return format_sentence("Read from outside, as events such as python" REMOTE_EVENT_SUFFIX
			       ". Not by BPF: %s.",
			       refusal);
}

const struct collector_ops interpreters_collector = { .feature = "Interpreters",
						      .size = sizeof(struct interpreters),
						      .start = start,
						      .on_drain = on_drain,
						      .on_sample = on_sample,
						      .deadline = deadline,
						      .explain = explain };
