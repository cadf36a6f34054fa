/* Sizes and opens the rings: for each purpose, one on each CPU. */
#include "capture/internal.h"

#include "base/units.h"

/* A ring holds the samples of a quarter of a second, so that one late poll loses nothing. */
#define RINGFULS_PER_SECOND 4
#define MIN_BACKWARD_SIZE (64 * KIB)
#define MIN_FORWARD_SIZE (512 * KIB)
#define MAX_RING_SIZE (16 * MIB)
#define MAX_SET_SIZE (256 * MIB)
#define MAX_CHOSEN_SIZE GIB
#define METADATA_SIZE (256 * KIB)
#define MAX_METADATA_SET_SIZE (32 * MIB)

/* Samples a second on a CPU, where only the workload knows. */
#define UNKNOWN_RATE 16000
#define SAMPLE_FIELDS_SIZE 88
#define USUAL_CHAIN_SIZE 424
#define USUAL_KERNEL_CHAIN_SIZE 16
#define CHAIN_MARKERS 8
#define DEFAULT_MAX_STACK 127
#define MAX_REGISTERS_SIZE 288
#define USUAL_RAW_SIZE 64
#define MAX_RAW_SIZE (8 * KIB)
#define MAX_METADATA_RECORD (PATH_MAX + 128)

static size_t sample_size(const struct perf_event_attr *attr, size_t chain, size_t raw)
{
	return SAMPLE_FIELDS_SIZE + (attr->sample_type & PERF_SAMPLE_CALLCHAIN ? chain : 0) +
	       (attr->sample_type & PERF_SAMPLE_RAW ? raw : 0) +
	       (attr->sample_stack_user ? attr->sample_stack_user + MAX_REGISTERS_SIZE : 0);
}

static size_t usual_size(const struct perf_event_attr *attr)
{
	return sample_size(
		attr, attr->exclude_callchain_user ? USUAL_KERNEL_CHAIN_SIZE : USUAL_CHAIN_SIZE,
		USUAL_RAW_SIZE);
}

static uint64_t bytes_per_second(const struct capture *capture, enum purpose purpose)
{
	uint64_t bytes = 0;

	vector_for_each(probe, &capture->probes) {
		const struct perf_event_attr *attr = &probe->attr;

		if (probe->purpose != purpose)
			continue;

		uint64_t rate = attr->freq			     ? attr->sample_freq
				: is_clock(attr->type, attr->config) ? SECOND / attr->sample_period
								     : UNKNOWN_RATE;

		bytes += MIN(rate, SECOND) * usual_size(attr);
	}
	return bytes;
}

static size_t ring_size_for(uint64_t bytes)
{
	size_t size = (size_t)getpagesize();

	while (size < bytes)
		size *= 2;
	return size;
}

/* A ring that falls a little short will do, rather than one of twice the size. */
static uint64_t with_tolerance(uint64_t bytes)
{
	return bytes - bytes / 8;
}

static size_t smallest_size(const struct ring_shape *shape)
{
	return ring_size_for(2 * shape->largest_record);
}

static struct ring_shape sample_shape(const struct capture *capture, enum purpose purpose)
{
	int64_t frames = host_setting(&capture->host, "perf_event_max_stack", DEFAULT_MAX_STACK);
	size_t chain = (CLAMP(frames, 0, RECORD_MAX_SIZE) + CHAIN_MARKERS) * sizeof(uint64_t);
	uint64_t least = capture->overwrite ? MIN_BACKWARD_SIZE : MIN_FORWARD_SIZE;
	uint64_t wanted = with_tolerance(bytes_per_second(capture, purpose) / RINGFULS_PER_SECOND);
	struct ring_shape shape = { .size = ring_size_for(CLAMP(wanted, least, MAX_RING_SIZE)),
				    .backward = capture->overwrite };

	vector_for_each(probe, &capture->probes) {
		if (probe->purpose != purpose)
			continue;

		size_t largest =
			MIN(sample_size(&probe->attr, chain, MAX_RAW_SIZE), RECORD_MAX_SIZE);

		shape.largest_record = MAX(shape.largest_record, largest);
		shape.usual_record = MAX(shape.usual_record, usual_size(&probe->attr));
	}
	while (shape.size > least &&
	       (uint64_t)shape.size * capture->recording->cpus_watched > MAX_SET_SIZE)
		shape.size /= 2;
	shape.size = MAX(shape.size, smallest_size(&shape));
	return shape;
}

static struct ring_shape metadata_shape(const struct capture *capture)
{
	bool is_large = METADATA_SIZE * cpu_slots(capture) > MAX_METADATA_SET_SIZE;

	return (struct ring_shape){ .size = ring_size_for(METADATA_SIZE / (is_large ? 2 : 1)),
				    .largest_record = MAX_METADATA_RECORD,
				    .usual_record = MAX_METADATA_RECORD };
}

bool ring_sets_fit_rates(struct capture *capture, enum purpose purpose)
{
	uint64_t needed = bytes_per_second(capture, purpose);
	uint64_t room = (uint64_t)capture->rings[purpose].shape.size * RINGFULS_PER_SECOND;
	bool lowered = false;

	if (with_tolerance(needed) <= room)
		return false;
	/* Without stack copies the estimate is generous, so a smaller ring still serves. */
	vector_for_each(probe, &capture->probes) {
		struct perf_event_attr *attr = &probe->attr;

		if (probe->purpose != purpose || !attr->sample_stack_user || !attr->freq ||
		    (probe->has_chosen_rate && purpose == FOR_SAMPLES))
			continue;
		attr->sample_freq = MAX(attr->sample_freq * room / needed, 1);
		lowered = true;
	}
	return lowered;
}

static int open_ring(struct capture *capture, enum purpose purpose, uint32_t cpu)
{
	struct ring_set *set = &capture->rings[purpose];
	struct ring *ring = &set->by_cpu[cpu];
	struct event_place place = own_place(capture, cpu);

	if (ring->page || (purpose != FOR_METADATA && !cpu_set_has(&capture->chosen, cpu)))
		return 0;
	/* Stack copies always follow tasks, which may move to a CPU that is offline now. */
	if (purpose == FOR_STACK_COPIES)
		place.task = getpid();
	if (place.task == ALL_TASKS && !cpu_set_has(&capture->online, cpu))
		return 0;

	int code = ring_open(ring, capture->kernel, place, set->shape);

	if (code || set->shape.backward)
		return code == ENODEV ? 0 : code;
	return -capture->kernel->subscribe(capture->kernel, capture->epoll, ring->fd);
}

static void close_set(struct capture *capture, enum purpose purpose)
{
	struct ring_set *set = &capture->rings[purpose];

	for (uint32_t cpu = 0; set->by_cpu && cpu < cpu_slots(capture); cpu++)
		ring_close(&set->by_cpu[cpu], capture->kernel);
	free(TAKE(set->by_cpu));
}

static int open_set(struct capture *capture, enum purpose purpose)
{
	int code = 0;

	if (!(capture->rings[purpose].by_cpu = calloc(cpu_slots(capture), sizeof(struct ring))))
		return ENOMEM;
	cpu_set_for_each(cpu, &capture->present)
		code = code ?: open_ring(capture, purpose, cpu);
	if (code)
		close_set(capture, purpose);
	return code;
}

static bool halve(struct ring_shape *shape)
{
	if (shape->size <= smallest_size(shape))
		return false;
	shape->size /= 2;
	return true;
}

static bool is_memory_shortage(int code)
{
	return code == EPERM || code == ENOMEM;
}

static struct error *explain(const struct capture *capture, int code, enum purpose purpose)
{
	if (code == EMFILE || code == ENFILE)
		return refusal_of_everything(&capture->host, code);
	return code ? refusal_of_ring(&capture->host, code, capture->rings[purpose].shape.size)
		    : NULL;
}

struct error *ring_sets_open(struct capture *capture, uint32_t pages)
{
	struct ring_shape *samples = &capture->rings[FOR_SAMPLES].shape;
	struct ring_shape *metadata = &capture->rings[FOR_METADATA].shape;
	uint64_t asked = (uint64_t)pages * (uint64_t)getpagesize();
	int code;

	*metadata = metadata_shape(capture);
	*samples = sample_shape(capture, FOR_SAMPLES);
	if (asked)
		samples->size =
			MAX(ring_size_for(MIN(asked, MAX_CHOSEN_SIZE)), smallest_size(samples));
	while ((code = open_set(capture, FOR_METADATA) ?: open_set(capture, FOR_SAMPLES))) {
		close_set(capture, FOR_METADATA);
		if (!is_memory_shortage(code) ||
		    !((samples->size > metadata->size && halve(samples)) || halve(metadata) ||
		      halve(samples)))
			return explain(capture, code, FOR_SAMPLES);
	}
	if (samples->size >= asked)
		return NULL;
	return text_vector_note(capture->notes,
				"the rings have %s each, as no more memory can be locked; raise "
				"'ulimit -l' or kernel.perf_event_mlock_kb",
				format_size(samples->size).text);
}

struct error *ring_sets_open_stack_copies(struct capture *capture)
{
	struct ring_set *set = &capture->rings[FOR_STACK_COPIES];
	int code;

	if (set->by_cpu)
		return NULL;
	set->shape = sample_shape(capture, FOR_STACK_COPIES);
	while ((code = open_set(capture, FOR_STACK_COPIES)))
		if (!is_memory_shortage(code) || !halve(&set->shape))
			return explain(capture, code, FOR_STACK_COPIES);
	ring_sets_fit_rates(capture, FOR_STACK_COPIES);
	return NULL;
}

struct error *ring_sets_add_cpu(struct capture *capture, uint32_t cpu)
{
	return explain(capture,
		       open_ring(capture, FOR_METADATA, cpu)
			       ?: open_ring(capture, FOR_SAMPLES, cpu),
		       FOR_SAMPLES);
}

void ring_sets_close(struct capture *capture)
{
	for (enum purpose purpose = 0; purpose < RING_PURPOSES; purpose++)
		close_set(capture, purpose);
}
