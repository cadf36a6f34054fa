/* Finds out, with dummy events, what this kernel has and what it lets this user do. */
#include "capture/internal.h"

/*
 * Gives a metadata event the features, or a trial. Build-ids are never asked for: most kernels
 * since 5.12 then set their flag in the map records of every other profiler too, which spoils
 * those.
 */
void features_apply(unsigned features, struct perf_event_attr *attr)
{
	attr->mmap = attr->comm = attr->task = true;
	attr->mmap2 = !!(features & FEATURE_MMAP2);
	attr->comm_exec = !!(features & FEATURE_COMM_EXEC);
	attr->write_backward = !!(features & FEATURE_BACKWARD);
	set_attr_flag(attr, ATTR_KSYMBOL, features & FEATURE_KSYMBOL);
	if (features & FEATURE_CGROUP) {
		set_attr_flag(attr, ATTR_CGROUP, true);
		attr->sample_type |= PERF_SAMPLE_CGROUP;
	}
	if (features & FEATURE_INHERIT_THREAD) {
		attr->inherit = true;
		set_attr_flag(attr, ATTR_INHERIT_THREAD, true);
	}
	if (features & FEATURE_INHERITED_GROUPS) {
		attr->inherit = true;
		attr->read_format = PERF_FORMAT_GROUP;
	}
	if (features & FEATURE_LOST_COUNT)
		attr->read_format |= READ_FORMAT_LOST;
}

static int try_dummy(const struct capture *capture, unsigned features, bool with_kernel)
{
	struct perf_event_attr attr = dummy_attr();

	features_apply(features, &attr);
	attr.exclude_kernel = !with_kernel;
	return kernel_try(capture->kernel, &attr,
			  own_place(capture, cpu_set_next(&capture->online, 0)));
}

static void find_features(struct capture *capture)
{
	capture->features = ALL_FEATURES;
	if (!try_dummy(capture, ALL_FEATURES, false))
		return;
	for (unsigned feature = 1; feature < ALL_FEATURES; feature <<= 1)
		if (try_dummy(capture, feature, false))
			capture->features &= ~feature;
}

/* Whole CPUs were refused with @code. Says so, unless the user's own tasks will do. */
static struct error *fall_back(struct capture *capture, int code, bool allowed)
{
	struct event_place wanted = { ALL_TASKS, .is_cgroup = capture->target == TARGET_CGROUP };
	struct perf_event_attr attr = dummy_attr();

	capture->target = TARGET_USER;
	capture->user = geteuid();
	capture->fell_back = true;

	int own = try_dummy(capture, 0, false);

	if (own)
		return refusal_of_everything(&capture->host, own);
	return allowed ? NULL : refusal_of_event(&capture->host, code, "dummy", &attr, wanted);
}

static struct error *note_limits(const struct capture *capture)
{
	const char *what = !capture->fell_back	     ? "user mode only: kernel time is"
			   : capture->user_mode_only ? "your own processes in user mode only: "
						       "other users and the kernel are"
						     : "your own processes only: other users are";

	return text_vector_note(capture->notes,
				"sampling %s left out; for everything, run as root or set sysctl "
				"kernel.perf_event_paranoid=%d",
				what, capture->fell_back ? 0 : 1);
}

/*
 * A thread's own clock event is rearmed at each of its context switches, which can triple its CPU
 * time, and a process that lives for less than a period gets no sample. An event on a whole CPU has
 * neither fault. But with stack copies, it would copy the stacks of other people's tasks too.
 */
static void prefer_cpus(struct capture *capture, const struct capture_config *config)
{
	bool is_of_use = !capture->events.count || capture->bpf;

	vector_for_each(spec, &capture->events)
		is_of_use |= runs_while_idle(&spec->attr);
	capture->filters_cpus = follows_tasks(capture) && is_of_use &&
				(config->stacks != STACKS_DWARF || capture->bpf);
	if (capture->filters_cpus && try_dummy(capture, 0, false))
		capture->filters_cpus = false;
}

struct error *abilities_find(struct capture *capture, const struct capture_config *config)
{
	int code = try_dummy(capture, 0, false);

	if (is_denial(code) && !follows_tasks(capture))
		TRY(fall_back(capture, code,
			      !config->demand_all && capture->target == TARGET_CPUS));
	else if (code)
		return refusal_of_everything(&capture->host, code);
	TRY(bpf_sampling_open(capture));
	prefer_cpus(capture, config);
	capture->user_mode_only = is_denial(try_dummy(capture, 0, true));
	if (capture->fell_back || capture->user_mode_only)
		TRY(note_limits(capture));
	find_features(capture);
	if (capture->overwrite && !(capture->features & FEATURE_BACKWARD)) {
		capture->overwrite = false;
		return text_vector_note(capture->notes,
					"this kernel has no overwrite mode (Linux 4.7), so under "
					"overload the newest samples are lost, not the oldest");
	}
	return NULL;
}
