/* An event as it is to be opened, and opening it in the way that each PMU wants. */
#include "capture/internal.h"

struct evsel evsel_for(const struct capture *capture, enum purpose purpose,
		       const struct event_spec *spec)
{
	struct evsel evsel = { .purpose = purpose,
			       .attr = spec->attr,
			       .name = spec->name,
			       .cpus = capture->chosen,
			       .counter = NO_COUNTER };

	evsel.is_cpu_wide =
		!follows_tasks(capture) ||
		(capture->filters_cpus && (purpose == FOR_SAMPLES || purpose == FOR_ADDED_EVENTS) &&
		 capture->stacks != STACKS_DWARF && runs_while_idle(&spec->attr));
	evsel.attr.size = ATTR_SIZE;
	evsel.attr.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
	if (capture->user_mode_only && !spec->has_mode)
		evsel.attr.exclude_kernel = evsel.attr.exclude_hv = true;
	for (size_t i = 0; spec->cpus && i < ARRAY_SIZE(evsel.cpus.words); i++)
		evsel.cpus.words[i] &= spec->cpus->words[i];
	return evsel;
}

bool is_unsupported(int fd)
{
	return fd == -ENOENT || fd == -EINVAL || fd == -EOPNOTSUPP;
}

/* Bends the attributes to what the PMU of this CPU takes. */
int evsel_open(const struct capture *capture, struct perf_event_attr attr, struct event_place place)
{
	const struct kernel *kernel = capture->kernel;
	struct perf_event_attr addressed = attr;
	bool is_hybrid = pmu_address_core(&capture->cores, place.cpu, &addressed);
	int fd = kernel->open(kernel, &addressed, place), second = fd;

	if (!is_unsupported(fd))
		return fd;
	/* Some PMUs cannot count in guests, and want that said. */
	if (fd != -ENOENT && attr.type != PERF_TYPE_SOFTWARE && !attr.exclude_host) {
		addressed.exclude_guest = true;
		second = kernel->open(kernel, &addressed, place);
	}
	/* Older kernels for Arm take no core type, and go by the CPU. */
	if (second < 0 && is_hybrid)
		second = kernel->open(kernel, &attr, place);
	/* The kernel lowers its highest rate by itself when samples take too long. */
	if (second < 0 && attr.freq && !capture->notes) {
		int64_t highest = host_setting(&capture->host, "perf_event_max_sample_rate", 1);

		attr.sample_freq = MIN(attr.sample_freq, (uint64_t)highest);
		second = kernel->open(kernel, &attr, place);
	}
	return second < 0 ? fd : second;
}

/* Tries the first online CPU of the evsel that is @among these. ENODEV if there is none. */
static int try_among(const struct capture *capture, const struct evsel *evsel,
		     const struct cpu_set *among)
{
	struct perf_event_attr attr = evsel->attr;

	attr.disabled = true;
	cpu_set_for_each(cpu, &evsel->cpus) {
		if (!cpu_set_has(among, cpu) || !cpu_set_has(&capture->online, cpu))
			continue;

		int fd = evsel_open(capture, attr, own_place(capture, cpu));

		if (fd >= 0)
			capture->kernel->close(capture->kernel, fd);
		return fd < 0 ? -fd : 0;
	}
	return ENODEV;
}

int evsel_try(const struct capture *capture, struct evsel *evsel)
{
	struct cpu_set working = evsel->cpus;
	int result = ENODEV;

	if (!capture->cores.count)
		return try_among(capture, evsel, &evsel->cpus);
	vector_for_each(core, &capture->cores) {
		int code = try_among(capture, evsel, &core->cpus);

		if (code == ENODEV)
			continue;
		result = result ? code : 0;
		for (size_t i = 0; code && i < ARRAY_SIZE(working.words); i++)
			working.words[i] &= ~core->cpus.words[i];
	}
	if (!result)
		evsel->cpus = working;
	return result;
}
