#include "fake_kernel.h"

#include <errno.h>
#include <stdio.h>
#include <sys/ioctl.h>

#include "base/clock.h"
#include "base/units.h"
#include "record/encode.h"

#define FIRST_ID 1000
#define MAX_SAMPLE_WORDS (RECORD_MAX_SIZE / 8)

#define REQUIRE(condition)                                                                         \
	do {                                                                                       \
		if (!(condition)) {                                                                \
			fprintf(stderr, "fake kernel: expected %s\n", #condition);                 \
			abort();                                                                   \
		}                                                                                  \
	} while (0)

struct fake_ring {
	struct perf_event_mmap_page *page;
	uint8_t *data;
	size_t size;
	bool backward, overwrites, paused;
	uint32_t cpu;
	uint64_t lost;
};

static struct fake_kernel *fake_of(const struct kernel *ops)
{
	return (struct fake_kernel *)ops;
}

static struct fake_event *event_of(const struct kernel *ops, int fd)
{
	struct fake_kernel *kernel = fake_of(ops);

	REQUIRE((size_t)(fd - FAKE_FIRST_FD) < kernel->events.count);
	REQUIRE(kernel->events.items[fd - FAKE_FIRST_FD].is_open);
	return &kernel->events.items[fd - FAKE_FIRST_FD];
}

static bool pmu_has(const struct fake_kernel *kernel, const struct perf_event_attr *attr,
		    uint32_t cpu)
{
	bool is_atom = cpu >= kernel->first_atom;
	uint32_t own = is_atom ? FAKE_ATOM_PMU : FAKE_CORE_PMU;

	if (attr->type == PERF_TYPE_SOFTWARE || attr->type == PERF_TYPE_TRACEPOINT)
		return true;
	if (!kernel->has_pmu)
		return false;
	if (attr->type != PERF_TYPE_HARDWARE && attr->type != PERF_TYPE_HW_CACHE)
		return attr->type == own;
	return (attr->config >> 32 ?: FAKE_CORE_PMU) == own &&
	       !(is_atom && (uint32_t)attr->config == PERF_COUNT_HW_REF_CPU_CYCLES);
}

static int objection(const struct fake_kernel *kernel, const struct perf_event_attr *attr,
		     struct event_place place)
{
	bool is_cpu_wide = place.task == ALL_TASKS || place.is_cgroup;
	bool is_dummy = attr->type == PERF_TYPE_SOFTWARE && attr->config == PERF_COUNT_SW_DUMMY;

	if (kernel->refusal || (kernel->event_refusal && !is_dummy))
		return kernel->refusal ?: kernel->event_refusal;
	if (kernel->is_old &&
	    (attr->write_backward || has_attr_flag(attr, ATTR_KSYMBOL) ||
	     has_attr_flag(attr, ATTR_CGROUP) || has_attr_flag(attr, ATTR_BUILD_ID) ||
	     has_attr_flag(attr, ATTR_INHERIT_THREAD) || (attr->sample_type & PERF_SAMPLE_CGROUP) ||
	     (attr->read_format & READ_FORMAT_LOST) ||
	     (attr->inherit && (attr->read_format & PERF_FORMAT_GROUP))))
		return EINVAL;
	if (kernel->paranoid > (is_cpu_wide ? 0 : attr->exclude_kernel ? 2 : 1))
		return EACCES;
	if (kernel->open_count >= kernel->file_limit)
		return EMFILE;
	if (is_cpu_wide && !cpu_set_has(&kernel->online, place.cpu))
		return ENODEV;
	return pmu_has(kernel, attr, place.cpu) ? 0 : ENOENT;
}

static int fake_open(const struct kernel *ops, const struct perf_event_attr *attr,
		     struct event_place place)
{
	struct fake_kernel *kernel = fake_of(ops);
	size_t index = kernel->events.count;
	struct fake_event event = { .attr = *attr,
				    .place = place,
				    .is_open = true,
				    .is_enabled = !attr->disabled,
				    .id = FIRST_ID + index };

	REQUIRE(place.cpu < kernel->cpu_count);
	if (objection(kernel, attr, place))
		return -objection(kernel, attr, place);
	REQUIRE(!vector_push(&kernel->events, event));
	if (attr->sample_period &&
	    (attr->type != PERF_TYPE_SOFTWARE || attr->config != PERF_COUNT_SW_BPF_OUTPUT))
		REQUIRE(!vector_push(&kernel->samplers[place.cpu], (uint32_t)index));
	kernel->open_count++;
	if (kernel->on_open)
		kernel->on_open(kernel, &event);
	return FAKE_FIRST_FD + (int)index;
}

static void fake_close(const struct kernel *ops, int fd)
{
	event_of(ops, fd)->is_open = false;
	fake_of(ops)->open_count--;
}

static int set_output(struct fake_kernel *kernel, struct fake_event *event,
		      const struct fake_event *owner)
{
	if (!owner->ring || event->place.cpu != owner->place.cpu ||
	    event->attr.write_backward != owner->attr.write_backward ||
	    event->attr.clockid != owner->attr.clockid)
		return -EINVAL;
	event->ring = owner->ring;
	if (event->attr.comm)
		kernel->metadata[event->place.cpu] = event->ring;
	return 0;
}

static int fake_ioctl(const struct kernel *ops, int fd, unsigned long request, uintptr_t argument)
{
	struct fake_kernel *kernel = fake_of(ops);
	struct fake_event *event = event_of(ops, fd);

	switch (request) {
	case PERF_EVENT_IOC_ENABLE:
	case PERF_EVENT_IOC_DISABLE:
		event->is_enabled = request == PERF_EVENT_IOC_ENABLE;
		return 0;
	case PERF_EVENT_IOC_ID:
		*(uint64_t *)argument = event->id;
		return 0;
	case PERF_EVENT_IOC_SET_BPF:
		event->program = (int)argument;
		return 0;
	case PERF_EVENT_IOC_SET_OUTPUT:
		return set_output(kernel, event, event_of(ops, (int)argument));
	case PERF_EVENT_IOC_PAUSE_OUTPUT:
		REQUIRE(event->ring && event->ring->backward);
		event->ring->paused = argument;
		kernel->pauses += argument;
		if (argument && kernel->on_pause)
			kernel->on_pause(kernel, event->place.cpu);
		return 0;
	default:
		return -ENOTTY;
	}
}

/* The members of a group follow their leader. */
static ssize_t fake_read(const struct kernel *ops, int fd, void *bytes, size_t size)
{
	struct fake_kernel *kernel = fake_of(ops);
	struct fake_event *event = event_of(ops, fd);
	uint64_t *words = bytes;
	size_t count = 3;

	if (event->is_enabled && !event->is_ended)
		event->enabled_time = kernel->now;
	REQUIRE(size >= count * sizeof(*words));
	words[0] = event->count;
	words[1] = words[2] = event->enabled_time;
	if (event->attr.read_format & PERF_FORMAT_GROUP) {
		do {
			REQUIRE(size > count * sizeof(*words));
			words[count++] = event->count;
		} while (event++ < vector_last(&kernel->events) && event->place.group == fd);
		words[0] = count - 3;
	} else if (event->attr.read_format & READ_FORMAT_LOST) {
		REQUIRE(size > count * sizeof(*words));
		words[count++] = event->lost;
	}
	return (ssize_t)(count * sizeof(*words));
}

static int fake_map(const struct kernel *ops, int fd, size_t size, bool writable, void **memory)
{
	struct fake_kernel *kernel = fake_of(ops);
	struct fake_event *event = event_of(ops, fd);
	size_t page = (size_t)getpagesize();

	if (__builtin_popcountll(size - page) != 1)
		return -EINVAL;
	if (kernel->locked + size > kernel->lock_limit)
		return -EPERM;
	REQUIRE(event->ring = calloc(1, sizeof(*event->ring) + size));
	kernel->locked += size;
	*memory = event->ring + 1;
	*event->ring = (struct fake_ring){ .page = *memory,
					   .data = (uint8_t *)*memory + page,
					   .size = size - page,
					   .backward = event->attr.write_backward,
					   .overwrites = !writable,
					   .cpu = event->place.cpu };
	return 0;
}

static void fake_unmap(const struct kernel *ops, void *memory, size_t size)
{
	fake_of(ops)->locked -= size;
	free((struct fake_ring *)memory - 1);
}

static int fake_subscribe(const struct kernel *ops, int epoll, int fd)
{
	return epoll >= 0 && event_of(ops, fd)->ring ? 0 : -EBADF;
}

static bool fake_hung_up(const struct kernel *ops, int fd)
{
	return event_of(ops, fd)->has_hung_up || !event_of(ops, fd)->ring;
}

/* Its fds are never reused, so only the count of open ones is limited. */
static uint64_t fake_raise_file_limit(const struct kernel *ops)
{
	(void)ops;
	return UINT64_MAX;
}

static uint64_t fake_wall_time(const struct kernel *ops)
{
	return fake_of(ops)->now + fake_of(ops)->wall_offset;
}

static uint64_t fake_now(const struct kernel *ops)
{
	return fake_of(ops)->now;
}

static struct fake_bpf *fake_bpf_of(struct bpf *bpf)
{
	return CONTAINER_OF(bpf, struct fake_bpf, bpf);
}

static struct error *fake_load_sampler(struct bpf *bpf, uint32_t event, int *program)
{
	*program = (int)event + 1;
	return fake_bpf_of(bpf)->sampler_refusal
		       ? error_new("%s", fake_bpf_of(bpf)->sampler_refusal)
		       : NULL;
}

static int fake_set_output(struct bpf *bpf, uint32_t cpu, uint32_t output, int fd)
{
	REQUIRE(!map_set(&fake_bpf_of(bpf)->outputs, cpu * OUTPUTS + output, fd));
	return 0;
}

static int fake_set_quota(struct bpf *bpf, int32_t pid, const struct stack_quota *quota)
{
	if (quota)
		REQUIRE(!map_set(&fake_bpf_of(bpf)->quotas, pid, quota->policy + 1));
	else
		map_remove(&fake_bpf_of(bpf)->quotas, pid);
	return 0;
}

static struct error *fake_attach_waits(struct bpf *bpf, UNUSED uint32_t event, UNUSED int cgroup)
{
	struct fake_bpf *fake = fake_bpf_of(bpf);

	fake->has_waits = !fake->waits_refusal;
	return fake->has_waits ? NULL : error_new("%s", fake->waits_refusal);
}

static void fake_detach_waits(struct bpf *bpf)
{
	fake_bpf_of(bpf)->has_waits = false;
}

static void fake_close_bpf(struct bpf *bpf)
{
	map_deinit(&fake_bpf_of(bpf)->quotas);
	map_deinit(&fake_bpf_of(bpf)->outputs);
}

static void fake_set_process(UNUSED struct bpf_walker *walker, UNUSED int32_t pid,
			     const void *layout)
{
	REQUIRE(!layout);
}

static struct error *fake_read_definitions(UNUSED struct bpf_walker *walker,
					   UNUSED definition_sink *sink, UNUSED void *context)
{
	return NULL;
}

static void fake_forget_definitions(UNUSED struct bpf_walker *walker)
{
}

static struct bpf_walker *fake_find_walker(struct bpf *bpf, UNUSED const char *name)
{
	return &fake_bpf_of(bpf)->walker;
}

static struct error *fake_open_bpf(const struct kernel *ops, UNUSED uint32_t cpus, struct bpf **bpf)
{
	static const struct bpf_ops bpf_ops = { .load_sampler = fake_load_sampler,
						.set_output = fake_set_output,
						.set_quota = fake_set_quota,
						.attach_waits = fake_attach_waits,
						.detach_waits = fake_detach_waits,
						.find_walker = fake_find_walker,
						.close = fake_close_bpf };
	struct fake_bpf *fake = &fake_of(ops)->bpf;

	if (!fake_of(ops)->has_bpf)
		return error_new("this kernel has no BPF");
	fake->walker = (struct bpf_walker){ .set_process = fake_set_process,
					    .read_definitions = fake_read_definitions,
					    .forget_definitions = fake_forget_definitions };
	fake->bpf.ops = &bpf_ops;
	fake->bpf.control = &fake->control;
	*bpf = &fake->bpf;
	return NULL;
}

void fake_file(struct fake_kernel *kernel, const char *name, const char *text)
{
	struct path path = path_format("%s/%s", kernel->root.text, name);

	for (char *slash = path.text; (slash = strchr(slash + 1, '/')); *slash = '/') {
		*slash = '\0';
		mkdir(path.text, 0700);
	}

	FILE *file = fopen(path.text, "we");

	REQUIRE(file && fputs(text, file) >= 0 && !fclose(file));
}

void fake_thread(struct fake_kernel *kernel, int32_t pid, int32_t tid)
{
	fake_file(kernel, path_format("proc/%d/task/%d/comm", pid, tid).text, "fake\n");
	fake_file(kernel, path_format("proc/%d/status", tid).text,
		  format_label("Name:\tfake\nTgid:\t%d\n", pid).text);
	if (tid == pid)
		fake_file(kernel, path_format("proc/%d/stat", pid).text, "");
}

static void add_pmu(struct fake_kernel *kernel, const char *name, uint32_t type, uint32_t first,
		    uint32_t end)
{
	fake_file(kernel, path_format("sys/bus/event_source/devices/%s/type", name).text,
		  format_label("%u\n", type).text);
	fake_file(kernel, path_format("sys/bus/event_source/devices/%s/cpus", name).text,
		  format_label("%u-%u\n", first, end - 1).text);
}

void fake_hybrid(struct fake_kernel *kernel, uint32_t first_atom)
{
	kernel->has_pmu = true;
	kernel->first_atom = first_atom;
	add_pmu(kernel, "cpu_core", FAKE_CORE_PMU, 0, first_atom);
	add_pmu(kernel, "cpu_atom", FAKE_ATOM_PMU, first_atom, kernel->cpu_count);
}

static void publish_cpus(struct fake_kernel *kernel, const char *path)
{
	AUTO_BUFFER struct buffer text = {};

	cpu_set_format(&kernel->online, &text);
	fake_file(kernel, path, buffer_text(&text));
}

void fake_hotplug(struct fake_kernel *kernel, uint32_t cpu, bool online)
{
	cpu_set_add(&kernel->online, cpu);
	kernel->online.words[cpu / 64] ^= (uint64_t)!online << cpu % 64;
	publish_cpus(kernel, "sys/devices/system/cpu/online");
	vector_for_each(event, &kernel->events)
		event->is_ended |= !online && event->place.cpu == cpu &&
				   (event->place.task == ALL_TASKS || event->place.is_cgroup);
}

struct fake_kernel *fake_kernel_new(const char *root, uint32_t cpus)
{
	struct fake_kernel *kernel = malloc(sizeof(*kernel));

	REQUIRE(kernel);
	*kernel = (struct fake_kernel){
		.ops = { .open = fake_open,
			 .close = fake_close,
			 .ioctl = fake_ioctl,
			 .read = fake_read,
			 .map = fake_map,
			 .unmap = fake_unmap,
			 .subscribe = fake_subscribe,
			 .hung_up = fake_hung_up,
			 .raise_file_limit = fake_raise_file_limit,
			 .now = fake_now,
			 .wall_time = fake_wall_time,
			 .open_bpf = fake_open_bpf },
		.host = { .proc = kernel->proc.text, .sys = kernel->sys.text },
		.now = SECOND,
		.wall_offset = FAKE_BOOT_TIME,
		.lock_limit = SIZE_MAX,
		.file_limit = UINT64_MAX,
		.cpu_count = cpus,
		.first_atom = cpus,
		.samplers = calloc(cpus, sizeof(*kernel->samplers)),
		.metadata = calloc(cpus, sizeof(*kernel->metadata)),
		.root = path_format("%s", root),
		.proc = path_format("%s/proc", root),
		.sys = path_format("%s/sys", root),
	};
	REQUIRE(kernel->samplers && kernel->metadata);
	for (uint32_t cpu = 0; cpu < cpus; cpu++)
		cpu_set_add(&kernel->online, cpu);
	publish_cpus(kernel, "sys/devices/system/cpu/online");
	publish_cpus(kernel, "sys/devices/system/cpu/present");
	fake_file(kernel, "proc/stat", "cpu  0 0 0 0 0 0 0\n");
	return kernel;
}

void fake_kernel_free(struct fake_kernel *kernel)
{
	for (uint32_t cpu = 0; cpu < kernel->cpu_count; cpu++)
		vector_free(&kernel->samplers[cpu]);
	vector_free(&kernel->events);
	buffer_deinit(&kernel->scratch);
	free(kernel->samplers);
	free(kernel->metadata);
	free(kernel);
}

static void put(struct fake_ring *ring, const void *bytes, size_t size)
{
	uint64_t head = ring->page->data_head;
	size_t offset = (ring->backward ? head - size : head) & (ring->size - 1);
	size_t first = MIN(size, ring->size - offset);

	memcpy(ring->data + offset, bytes, first);
	if (first < size)
		memcpy(ring->data, (const uint8_t *)bytes + first, size - first);
	__atomic_store_n(&ring->page->data_head, ring->backward ? head - size : head + size,
			 __ATOMIC_RELEASE);
}

static uint64_t header_word(uint32_t type, uint16_t misc, size_t words)
{
	struct perf_event_header header = { type, misc, (uint16_t)(words * sizeof(uint64_t)) };
	uint64_t word;

	memcpy(&word, &header, sizeof(word));
	return word;
}

static uint64_t two_halves(uint32_t first, uint32_t second)
{
	uint64_t word;

	memcpy(&word, (uint32_t[]){ first, second }, sizeof(word));
	return word;
}

/* Puts a LOST record first, if one is owed. */
static bool output(struct fake_ring *ring, const void *bytes, size_t size, uint64_t id,
		   uint64_t time)
{
	uint64_t lost[] = { header_word(PERF_RECORD_LOST, 0, 7),
			    id,
			    ring->lost,
			    0,
			    time,
			    two_halves(ring->cpu, 0),
			    id };
	uint64_t used = ring->page->data_head - ring->page->data_tail;

	if (!ring->overwrites && used + size + (ring->lost ? sizeof(lost) : 0) >= ring->size) {
		ring->lost++;
		return false;
	}
	if (TAKE_OR(ring->lost, 0))
		put(ring, lost, sizeof(lost));
	put(ring, bytes, size);
	return true;
}

static size_t encode_sample(uint64_t *words, const struct fake_event *event,
			    const struct fake_sample *sample)
{
	uint64_t type = event->attr.sample_type, *at = words + 1;

	*at++ = event->id;
	*at++ = sample->ip;
	*at++ = two_halves((uint32_t)sample->pid, (uint32_t)sample->tid);
	*at++ = sample->time;
	*at++ = two_halves(event->place.cpu, 0);
	if (type & PERF_SAMPLE_PERIOD)
		*at++ = sample->period;
	if (type & PERF_SAMPLE_CALLCHAIN) {
		*at++ = sample->depth;
		if (sample->depth)
			at = mempcpy(at, sample->chain, sample->depth * sizeof(*at));
	}
	if (type & PERF_SAMPLE_RAW) {
		size_t padded = ROUND_UP(sample->raw.left + 4, sizeof(*at));

		memset(at, 0, padded);
		*at = two_halves(padded - 4, 0);
		if (sample->raw.left)
			memcpy((char *)at + 4, sample->raw.at, sample->raw.left);
		at += padded / sizeof(*at);
	}
	if (type & PERF_SAMPLE_REGS_USER)
		*at++ = PERF_SAMPLE_REGS_ABI_NONE;
	if (type & PERF_SAMPLE_STACK_USER) {
		size_t size = MIN(sample->stack_bytes, event->attr.sample_stack_user);

		*at++ = size;
		at = (uint64_t *)memset(at, 0, size) + size / sizeof(*at);
		if (size)
			*at++ = size;
	}
	if (type & PERF_SAMPLE_CGROUP)
		*at++ = 1;
	words[0] = header_word(PERF_RECORD_SAMPLE,
			       sample->in_kernel ? PERF_RECORD_MISC_KERNEL : PERF_RECORD_MISC_USER,
			       (size_t)(at - words));
	return (size_t)(at - words) * sizeof(*at);
}

unsigned fake_write_sample(struct fake_kernel *kernel, uint32_t cpu,
			   const struct fake_sample *sample)
{
	uint64_t words[MAX_SAMPLE_WORDS];
	unsigned written = 0;

	REQUIRE(sample->depth < MAX_SAMPLE_WORDS / 2);
	vector_for_each(index, &kernel->samplers[cpu]) {
		struct fake_event *event = &kernel->events.items[*index];

		if (!event->is_open || !event->is_enabled || event->is_ended ||
		    (event->place.task != ALL_TASKS && !event->place.is_cgroup &&
		     event->place.task != sample->tid))
			continue;
		event->count += sample->period;
		event->lost += sample->missed_ticks;
		if (event->ring->paused && !sample->despite_pause)
			event->ring->lost++;
		else if (output(event->ring, words, encode_sample(words, event, sample), event->id,
				sample->time))
			written++;
		else
			event->lost++;
	}
	return written;
}

void fake_write_output(struct fake_kernel *kernel, uint32_t cpu, uint32_t number,
		       struct fake_sample sample, struct overflow_item overflow,
		       const struct buffer *items)
{
	struct fake_event *event =
		event_of(&kernel->ops, (int)map_get(&kernel->bpf.outputs, cpu * OUTPUTS + number));
	uint64_t words[MAX_SAMPLE_WORDS];

	kernel->scratch.size = 0;
	items_add_bytes(&kernel->scratch, ITEM_OVERFLOW, &overflow, sizeof(overflow));
	if (items)
		buffer_add(&kernel->scratch, items->data, items->size);
	sample.raw = cursor_over(kernel->scratch.data, kernel->scratch.size, false);
	REQUIRE(event->is_enabled);
	if (event->ring->paused)
		event->ring->lost++;
	else
		output(event->ring, words, encode_sample(words, event, &sample), event->id,
		       sample.time);
}

bool fake_write_record(struct fake_kernel *kernel, uint32_t cpu, const struct record *record)
{
	struct record_layout layout = { .sample_type = ENCODED_SAMPLE_TYPE, .sample_id_all = true };
	struct record placed = *record;

	placed.layout = &layout;
	placed.cpu = cpu;
	kernel->scratch.size = 0;
	record_encode(&kernel->scratch, &placed);
	REQUIRE(kernel->metadata[cpu] && !kernel->scratch.failed);
	return output(kernel->metadata[cpu], kernel->scratch.data, kernel->scratch.size, 0,
		      record->time);
}

static struct fake_ring *sample_ring(const struct fake_kernel *kernel, uint32_t cpu)
{
	vector_for_each(index, &kernel->samplers[cpu])
		if (kernel->events.items[*index].is_open)
			return kernel->events.items[*index].ring;
	abort();
}

void fake_scribble(struct fake_kernel *kernel, uint32_t cpu, size_t size)
{
	struct fake_ring *ring = sample_ring(kernel, cpu);

	while (size)
		ring->data[(ring->page->data_head - size--) & (ring->size - 1)] = 0x5a;
}

size_t fake_ring_size(const struct fake_kernel *kernel, uint32_t cpu)
{
	return sample_ring(kernel, cpu)->size;
}
