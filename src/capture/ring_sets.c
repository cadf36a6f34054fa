/* Sizes and opens the rings: for each purpose, one on each CPU. */
#include "capture/internal.h"

#include "base/units.h"

/* A ring holds the samples of a quarter of a second, so that one late poll loses nothing. */
#define RINGFULS_PER_SECOND 4
/* A forward ring wakes ptop when it fills, so it need only last until ptop gets a CPU. */
#define FORWARD_RINGFULS_PER_SECOND 40
#define MIN_BACKWARD_SIZE (64 * KIB)
#define MIN_FORWARD_SIZE (512 * KIB)
#define MAX_RING_SIZE (16 * MIB)
#define MAX_SET_SIZE (256 * MIB)
#define MAX_CHOSEN_SIZE GIB
/* BPF copies as much of a stack as is in use, which is mostly below this. */
#define USUAL_COPY_SIZE (16 * KIB)
/* A larger ring delays the start, and two CPUs can use up the budget of copies with this one. */
#define MAX_OUTPUT_RING_SIZE (4 * MIB)
#define MAX_COPY_SET_SIZE (64 * MIB)
#define METADATA_SIZE (256 * KIB)
#define MAX_METADATA_SET_SIZE (32 * MIB)

/* Samples a second on a CPU, where only the workload knows. */
#define UNKNOWN_RATE 16000
#define SAMPLE_FIELDS_SIZE 88
#define USUAL_CHAIN_SIZE 424
#define CHAIN_MARKERS 8
#define MAX_REGISTERS_SIZE 288
#define USUAL_RAW_SIZE 64
#define MAX_RAW_SIZE MAX_ITEMS_SIZE
#define MAX_METADATA_RECORD (PATH_MAX + 128)

static size_t sample_size(const struct perf_event_attr *attr, size_t chain, size_t raw)
{
	return SAMPLE_FIELDS_SIZE + (attr->sample_type & PERF_SAMPLE_CALLCHAIN ? chain : 0) +
	       (attr->sample_type & PERF_SAMPLE_RAW ? raw : 0) +
	       (attr->sample_stack_user ? attr->sample_stack_user + MAX_REGISTERS_SIZE : 0);
}

static size_t usual_size(const struct perf_event_attr *attr)
{
	return sample_size(attr, USUAL_CHAIN_SIZE, USUAL_RAW_SIZE);
}

/* Samples a second on a CPU. */
static uint64_t rate_of(const struct perf_event_attr *attr)
{
	if (attr->freq)
		return MIN(attr->sample_freq, SECOND);
	return is_clock(attr->type, attr->config) ? SECOND / attr->sample_period : UNKNOWN_RATE;
}

static uint64_t bytes_per_second(const struct capture *capture, enum purpose purpose)
{
	bool copies = capture->stacks == STACKS_AUTO || capture->stacks == STACKS_DWARF;
	uint64_t bytes = 0;

	vector_for_each(evsel, &capture->evsels) {
		if (purpose != FOR_BPF_OUTPUT && evsel->purpose == purpose)
			bytes += rate_of(&evsel->attr) * usual_size(&evsel->attr);
		else if (purpose == FOR_BPF_OUTPUT && evsel->purpose == FOR_SAMPLES)
			bytes += MAX(rate_of(&evsel->attr), DEFAULT_FREQUENCY) *
				 (copies ? USUAL_COPY_SIZE : 4 * KIB);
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
	uint64_t most = purpose == FOR_SAMPLES ? MAX_SET_SIZE : MAX_COPY_SET_SIZE;
	uint64_t largest_ring = purpose == FOR_BPF_OUTPUT ? MAX_OUTPUT_RING_SIZE : MAX_RING_SIZE;
	struct ring_shape shape = { .size = ring_size_for(CLAMP(wanted, least, largest_ring)),
				    .backward = capture->overwrite };

	vector_for_each(evsel, &capture->evsels) {
		if (evsel->purpose != purpose)
			continue;

		size_t largest =
			MIN(sample_size(&evsel->attr, chain, MAX_RAW_SIZE), RECORD_MAX_SIZE);

		shape.largest_record = MAX(shape.largest_record, largest);
		shape.usual_record = MAX(shape.usual_record, usual_size(&evsel->attr));
	}
	while (shape.size > least && (uint64_t)shape.size * capture->recording->cpus_watched > most)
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

bool ring_sets_fit_rates(struct capture *capture)
{
	uint64_t needed = bytes_per_second(capture, FOR_SAMPLES);
	uint64_t room = (uint64_t)capture->rings[FOR_SAMPLES].shape.size * RINGFULS_PER_SECOND;
	bool lowered = false;

	/* Without stack copies the estimate is generous, so a smaller ring still serves. */
	if (with_tolerance(needed) <= room || capture->stacks != STACKS_DWARF)
		return false;
	vector_for_each(evsel, &capture->evsels) {
		struct perf_event_attr *attr = &evsel->attr;

		if (evsel->purpose != FOR_SAMPLES || !attr->freq || evsel->has_chosen_rate)
			continue;
		attr->sample_freq = MAX(attr->sample_freq * room / needed, 1);
		lowered = true;
	}
	return lowered;
}

/* Each sample says what it stands for, so a lower rate leaves the shares true. */
void ring_sets_fit_copies(struct capture *capture, uint32_t bytes)
{
	const struct ring_shape *shape = &capture->rings[FOR_STACK_COPIES].shape;
	uint64_t room =
		shape->size * (shape->backward ? RINGFULS_PER_SECOND : FORWARD_RINGFULS_PER_SECOND);

	room = MIN(room + room / 7, COPY_BUDGET / MAX(capture->recording->cpus_watched, 1));
	vector_for_each(evsel, &capture->evsels) {
		struct perf_event_attr *attr = &evsel->attr;
		uint64_t highest = MAX(room / capture->events.count / usual_size(attr), 1);

		if (evsel->purpose != FOR_STACK_COPIES || attr->sample_stack_user != bytes)
			continue;
		if (attr->freq)
			attr->sample_freq = MIN(attr->sample_freq, highest);
		else if (is_clock(attr->type, attr->config))
			attr->sample_period = MAX(attr->sample_period, SECOND / highest);
	}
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
		if (!code)
			code = open_ring(capture, purpose, cpu);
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

static int open_first_sets(struct capture *capture)
{
	int code = open_set(capture, FOR_METADATA);

	if (!code)
		code = open_set(capture, FOR_SAMPLES);
	if (code)
		close_set(capture, FOR_METADATA);
	return code;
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
	while ((code = open_first_sets(capture))) {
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

struct error *ring_sets_open_late(struct capture *capture, enum purpose purpose)
{
	struct ring_set *set = &capture->rings[purpose];
	struct ring_shape shape = sample_shape(capture, purpose);
	/* The programs keep two records' worth of a ring free. */
	size_t least = ring_size_for((purpose == FOR_BPF_OUTPUT ? 8 : 2) * shape.largest_record);
	int code;

	if (set->by_cpu && set->shape.size < least)
		return error_code(ENOMEM, "the rings are too small for records of %s",
				  format_size(shape.largest_record).text);
	if (set->by_cpu) {
		set->shape.largest_record = shape.largest_record;
		for (uint32_t cpu = 0; cpu < cpu_slots(capture); cpu++)
			set->by_cpu[cpu].shape.largest_record = shape.largest_record;
		return NULL;
	}
	set->shape = shape;
	set->shape.size = MAX(shape.size, least);
	while ((code = open_set(capture, purpose)))
		if (!is_memory_shortage(code) || set->shape.size <= least || !halve(&set->shape))
			return explain(capture, code, purpose);
	return NULL;
}

struct error *ring_sets_add_cpu(struct capture *capture, uint32_t cpu)
{
	for (enum purpose purpose = 0; purpose < RING_PURPOSES; purpose++)
		if (capture->rings[purpose].by_cpu)
			TRY(explain(capture, open_ring(capture, purpose, cpu), purpose));
	return NULL;
}

void ring_sets_close(struct capture *capture)
{
	for (enum purpose purpose = 0; purpose < RING_PURPOSES; purpose++)
		close_set(capture, purpose);
}
