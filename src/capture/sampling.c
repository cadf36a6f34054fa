/* Decides what to sample, how often, and what a sample holds. */
#include "capture/internal.h"

#include <inttypes.h>

#include "base/text.h"
#include "capture/tracepoints.h"

#define MAX_DEFAULT_SAMPLES_PER_SECOND 32000
/* A prime, so that it does not fall in step with a loop. A million faults a second give 16 kHz. */
#define FREQUENT_EVENT_PERIOD 61

#define METADATA_FEATURES (FEATURE_MMAP2 | FEATURE_COMM_EXEC | FEATURE_KSYMBOL | FEATURE_CGROUP)

#if defined(__x86_64__)
#define UNWIND_REGISTERS 0xff01ffull /* all but the flags and the segment registers */
#define FRAME_REGISTERS 0x1c0ull     /* bp, sp and ip */
#define LINK_REGISTER 0
#elif defined(__aarch64__)
#define UNWIND_REGISTERS 0x1ffffffffull /* x0 to x30, sp and pc */
#define FRAME_REGISTERS 0x1e0000000ull	/* x29, x30, sp and pc */
#define LINK_REGISTER 0x40000000ull
#else
#define UNWIND_REGISTERS 0
#define FRAME_REGISTERS 0
#define LINK_REGISTER 0
#endif

static struct error *add_metadata_evsel(struct capture *capture)
{
	struct evsel evsel = { .purpose = FOR_METADATA,
			       .attr = dummy_attr(),
			       .name = "dummy",
			       .cpus = capture->present,
			       .counter = NO_COUNTER,
			       .is_cpu_wide = watches_cpus(capture) };

	features_apply(capture->features & METADATA_FEATURES, &evsel.attr);
	return vector_push(&capture->evsels, evsel);
}

static struct error *ask_for_stack_copies(struct perf_event_attr *attr, uint32_t bytes)
{
	if (!UNWIND_REGISTERS)
		return error_new(
			"DWARF stacks work on x86-64 and aarch64 only; use --call-graph fp");
	attr->sample_type |= PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
	attr->sample_regs_user = UNWIND_REGISTERS;
	attr->sample_stack_user = bytes;
	return NULL;
}

static void ask_for_top_of_stack(struct perf_event_attr *attr)
{
	attr->sample_type |= PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
	attr->sample_regs_user = FRAME_REGISTERS;
	attr->sample_stack_user = TOP_OF_STACK_BYTES;
}

static void ask_for_link_register(struct perf_event_attr *attr)
{
	attr->sample_type |= LINK_REGISTER ? PERF_SAMPLE_REGS_USER : 0;
	attr->sample_regs_user = LINK_REGISTER;
	attr->sample_stack_user = 0;
}

static struct error *choose_stacks(const struct capture *capture, struct evsel *evsel)
{
	struct perf_event_attr *attr = &evsel->attr;
	bool sees_other_tasks = evsel->is_cpu_wide && follows_tasks(capture);

	if (capture->stacks == STACKS_NONE)
		return NULL;
	attr->sample_type |= PERF_SAMPLE_CALLCHAIN;
	if (capture->stacks == STACKS_DWARF)
		return ask_for_stack_copies(attr, capture->stack_bytes);
	/* Only a program can keep the stacks of other tasks out of an event on a whole CPU. */
	if (FRAME_REGISTERS && capture->stacks == STACKS_AUTO &&
	    (evsel->has_program || !sees_other_tasks)) {
		ask_for_top_of_stack(attr);
	} else {
		ask_for_link_register(attr);
	}
	return NULL;
}

static bool counts_occurrences(const struct perf_event_attr *attr)
{
	return attr->type == PERF_TYPE_TRACEPOINT ||
	       (attr->type == PERF_TYPE_SOFTWARE && !is_clock(attr->type, attr->config));
}

static void choose_fields(const struct capture *capture, struct perf_event_attr *attr)
{
	attr->sample_type = COMMON_SAMPLE_TYPE;
	/* Asked for the period of such an event, the kernel samples every occurrence. */
	if (!counts_occurrences(attr) || attr->freq || attr->sample_period == 1)
		attr->sample_type |= PERF_SAMPLE_PERIOD;
	if (attr->type == PERF_TYPE_TRACEPOINT)
		attr->sample_type |= PERF_SAMPLE_RAW;
	if (capture->features & FEATURE_CGROUP)
		attr->sample_type |= PERF_SAMPLE_CGROUP;
	attr->exclude_callchain_kernel = capture->user_mode_only;
	/* Interrupts on an idle CPU are work of the machine, but of no task. */
	attr->exclude_idle |= is_clock(attr->type, attr->config) && capture->target != TARGET_CPUS;
	attr->sample_id_all = attr->use_clockid = true;
	attr->clockid = CLOCK_MONOTONIC;
	attr->write_backward = capture->overwrite;
}

static uint64_t default_frequency(const struct capture *capture,
				  const struct capture_config *config)
{
	uint64_t cpus = MAX(capture->recording->cpus_watched, 1), events = 0;

	if (config->tids.count && !config->pids.count && !capture->filters_cpus)
		cpus = MIN(cpus, config->tids.count);
	vector_for_each(spec, &capture->events)
		events += !counts_occurrences(&spec->attr);
	return CLAMP(MAX_DEFAULT_SAMPLES_PER_SECOND / (cpus * MAX(events, 1)), 1,
		     config->default_frequency ?: DEFAULT_FREQUENCY);
}

/* These events come in bursts. At a frequency, one sample could stand for a whole burst. */
static uint64_t default_period(const struct perf_event_attr *attr)
{
	bool is_frequent = attr->type == PERF_TYPE_SOFTWARE &&
			   (attr->config == PERF_COUNT_SW_PAGE_FAULTS ||
			    attr->config == PERF_COUNT_SW_PAGE_FAULTS_MIN ||
			    attr->config == PERF_COUNT_SW_CONTEXT_SWITCHES ||
			    attr->config == PERF_COUNT_SW_CGROUP_SWITCHES);

	return is_frequent ? FREQUENT_EVENT_PERIOD : 1;
}

static struct error *choose_rate(const struct capture *capture, const struct capture_config *config,
				 struct evsel *evsel)
{
	struct perf_event_attr *attr = &evsel->attr;
	int64_t highest = host_setting(&capture->host, "perf_event_max_sample_rate", INT64_MAX);

	evsel->has_chosen_rate = attr->sample_period || config->period || config->frequency;
	if (!evsel->has_chosen_rate) {
		attr->freq = !counts_occurrences(attr);
		attr->sample_period =
			attr->freq ? default_frequency(capture, config) : default_period(attr);
	} else if (!attr->sample_period) {
		attr->freq = !config->period;
		attr->sample_period = config->period ?: config->frequency;
	}
	if (!attr->freq || highest < 1 || attr->sample_freq <= (uint64_t)highest)
		return NULL;
	attr->sample_freq = (uint64_t)highest;
	if (!capture->notes)
		return NULL;
	return text_vector_note(capture->notes,
				"sampling at %" PRId64 " Hz, the most that the kernel allows; for "
				"more, raise sysctl kernel.perf_event_max_sample_rate",
				highest);
}

static struct error *add_sampler(struct capture *capture, const struct capture_config *config,
				 const struct event_spec *spec, enum purpose purpose)
{
	struct evsel evsel = evsel_for(capture, purpose, spec);

	if (!cpu_set_count(&evsel.cpus))
		return error_usage("event '%s' exists on none of the chosen CPUs; change -C",
				   spec->name);
	TRY(choose_rate(capture, config, &evsel));
	/*
	 * A tracepoint takes another kind of program, and a precise event has registers of its own.
	 */
	evsel.has_program = capture->wants_bpf_sampler && spec->attr.type != PERF_TYPE_TRACEPOINT &&
			    !spec->attr.precise_ip;
	choose_fields(capture, &evsel.attr);
	TRY(choose_stacks(capture, &evsel));
	/* If no core type has the event, opening it will say why. */
	if (capture->cores.count)
		evsel_try(capture, &evsel);
	return vector_push(&capture->evsels, evsel);
}

static const char *default_event(const struct capture *capture)
{
	struct event_spec cycles = { .attr = { .type = PERF_TYPE_HARDWARE,
					       .config = PERF_COUNT_HW_CPU_CYCLES,
					       .freq = true,
					       .sample_freq = 1 } };
	struct evsel evsel = evsel_for(capture, FOR_SAMPLES, &cycles);

	return evsel_try(capture, &evsel) ? "cpu-clock" : "cycles";
}

struct error *sampling_plan(struct capture *capture, const struct capture_config *config)
{
	uint64_t stack_bytes = config->stack_bytes ?: DEFAULT_STACK_BYTES;

	capture->stack_bytes = MIN(ROUND_UP(stack_bytes, sizeof(uint64_t)), LARGEST_COPY);
	if (!capture->events.count)
		TRY(event_specs_parse(&capture->events, &capture->host, default_event(capture)));
	capture->wants_bpf_sampler =
		capture->bpf && (capture->stacks == STACKS_AUTO || reads_interpreters(config) ||
				 !config->no_cmdlines);
	TRY(add_metadata_evsel(capture));
	vector_for_each(spec, &capture->events)
		TRY(add_sampler(capture, config, spec, FOR_SAMPLES));
	return NULL;
}

static struct error *add_layout(struct capture *capture, const struct perf_event_attr *attr,
				uint32_t event)
{
	int64_t frames = host_setting(&capture->host, "perf_event_max_stack", DEFAULT_MAX_STACK);

	TRY(decoder_add_layout(&capture->decoder, attr, event));
	vector_last(&capture->decoder.layouts)->max_stack = CLAMP(frames, 1, CHAINS_ARE_FINAL - 1);
	return NULL;
}

struct error *sampling_plan_added(struct capture *capture, const struct event_spec *spec,
				  uint32_t event)
{
	TRY(add_sampler(capture, &(struct capture_config){}, spec, FOR_ADDED_EVENTS));

	struct evsel *evsel = vector_last(&capture->evsels);

	evsel->is_paused = true;
	evsel->layout = (uint32_t)capture->decoder.layouts.count;
	TRY(add_layout(capture, &evsel->attr, event));
	return evsel->has_program
		       ? capture->bpf->ops->load_sampler(capture->bpf, event, &evsel->program)
		       : NULL;
}

struct path sampling_event_name(const struct capture *capture, const struct event_spec *spec)
{
	const char *colon = strrchr(spec->name, ':');
	bool has_modifiers = strchr(spec->name, '/') ||
			     (spec->tracepoint ? colon != strchr(spec->name, ':') : !!colon);

	if (!capture->user_mode_only || spec->has_mode)
		return path_format("%s", spec->name);
	return path_format("%s%s", spec->name, has_modifiers ? "u" : ":u");
}

struct error *sampling_add_to_recording(struct capture *capture, const struct evsel *evsel,
					const char *name)
{
	/* The session drops the samples of mere idling, and this is how readers learn that. */
	struct perf_event_attr described = evsel->attr;

	described.exclude_idle |= runs_while_idle(&described);
	return recording_add_event(capture->recording, &described, name);
}

static struct error *describe_event(struct capture *capture, const struct event_spec *spec,
				    struct evsel *evsel)
{
	evsel->layout = (uint32_t)capture->recording->events.count;
	TRY(add_layout(capture, &evsel->attr, evsel->layout));
	return sampling_add_to_recording(capture, evsel, sampling_event_name(capture, spec).text);
}

static struct error *list_tracepoints(const event_specs *specs, text_vector *names)
{
	vector_for_each(spec, specs)
		if (spec->tracepoint)
			TRY(text_vector_note(names, "%s", spec->tracepoint));
	return NULL;
}

struct error *sampling_describe_tracepoints(const struct capture *capture)
{
	AUTO(text_vector_free) text_vector names = {};
	AUTO_BUFFER struct buffer formats = {};

	TRY(list_tracepoints(&capture->events, &names));
	TRY(list_tracepoints(&capture->added_events, &names));
	if (!names.count)
		return NULL;
	TRY(tracepoints_describe(&capture->host, &names, &formats));
	buffer_deinit(&capture->recording->tracing_data);
	capture->recording->tracing_data = TAKE_OR(formats, (struct buffer){});
	return NULL;
}

struct error *sampling_settle(struct capture *capture)
{
	const struct event_spec *spec = capture->events.items;
	bool lowered = ring_sets_fit_rates(capture);

	vector_for_each(evsel, &capture->evsels) {
		if (evsel->purpose != FOR_SAMPLES)
			continue;
		TRY(describe_event(capture, spec++, evsel));
		if (lowered && evsel->attr.freq && !evsel->has_chosen_rate)
			TRY(text_vector_note(capture->notes,
					     "sampling at %" PRIu64
					     " Hz so that the samples fit the "
					     "rings; for more, raise 'ulimit -l' and -m, or set -F",
					     (uint64_t)evsel->attr.sample_freq));
	}
	return sampling_describe_tracepoints(capture);
}

struct error *sampling_plan_second(struct capture *capture, uint32_t bytes)
{
	size_t count = capture->evsels.count;

	vector_for_each(evsel, &capture->evsels)
		if (evsel->purpose == FOR_STACK_COPIES && evsel->attr.sample_stack_user == bytes)
			return NULL;
	TRY(vector_reserve(&capture->evsels, count + capture->events.count));
	for (size_t i = 0; i < count; i++) {
		struct evsel copy = capture->evsels.items[i];

		if (copy.purpose != FOR_SAMPLES)
			continue;
		TRY(ask_for_stack_copies(&copy.attr, bytes));
		TRY(add_layout(capture, &copy.attr, copy.layout));
		copy.purpose = FOR_STACK_COPIES;
		copy.layout = (uint32_t)capture->decoder.layouts.count - 1;
		copy.counter = NO_COUNTER;
		copy.is_cpu_wide = copy.has_program = false;
		TRY(vector_push(&capture->evsels, copy));
	}
	return NULL;
}

struct error *sampling_plan_outputs(struct capture *capture)
{
	bool copies = capture->stacks == STACKS_AUTO || capture->stacks == STACKS_DWARF;

	for (uint32_t output = 0; output < (copies ? OUTPUTS : 1); output++) {
		struct evsel evsel = { .purpose = FOR_BPF_OUTPUT,
				       .attr = { .size = ATTR_SIZE,
						 .type = PERF_TYPE_SOFTWARE,
						 .config = PERF_COUNT_SW_BPF_OUTPUT,
						 .sample_period = 1 },
				       .name = "bpf-output",
				       .cpus = capture->chosen,
				       .layout = capture->decoder.layouts.count,
				       .counter = NO_COUNTER,
				       .is_cpu_wide = true,
				       .output = output };
		struct perf_event_attr *attr = &evsel.attr;

		choose_fields(capture, attr);
		attr->sample_type &= ~(uint64_t)PERF_SAMPLE_PERIOD;
		attr->sample_type |= PERF_SAMPLE_RAW;
		if (capture->stacks != STACKS_NONE)
			attr->sample_type |= PERF_SAMPLE_CALLCHAIN;
		if (output == OUTPUT_TOP_OF_STACK)
			ask_for_top_of_stack(attr);
		else if (output != OUTPUT_NO_STACK)
			TRY(ask_for_stack_copies(attr, output_bytes(output)));
		else if (capture->stacks != STACKS_NONE)
			ask_for_link_register(attr);
		TRY(add_layout(capture, attr, EVENT_IN_ITEM));
		TRY(vector_push(&capture->evsels, evsel));
	}
	return NULL;
}

struct error *sampling_drop_programs(struct capture *capture)
{
	__auto_type layouts = &capture->decoder.layouts;

	capture->wants_bpf_sampler = false;
	vector_for_each(evsel, &capture->evsels) {
		if (!evsel->has_program)
			continue;

		evsel->has_program = false;
		evsel->attr.sample_type &=
			~(uint64_t)(PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER);
		TRY(choose_stacks(capture, evsel));
		TRY(add_layout(capture, &evsel->attr, evsel->layout));
		layouts->items[evsel->layout] = layouts->items[--layouts->count];
	}
	return NULL;
}
