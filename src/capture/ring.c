#include "capture/ring.h"

#include <sys/ioctl.h>
#include <time.h>

#include "record/record.h"

/* A LOST record with its sample id, which the kernel writes in one go with the next record. */
#define LOST_RECORD_SIZE 56
/* A sample's time follows its header, id, address and task. */
#define SAMPLE_TIME_OFFSET 32
/* Any other record ends with its time, CPU and id. */
#define TRAILER_TIME_DISTANCE 24
#define SMALLEST_RECORD 40
/* A forward ring wakes the reader when this fraction of it has been filled. */
#define WATERMARK_DIVISOR 4

struct perf_event_attr dummy_attr(void)
{
	return (struct perf_event_attr){
		.size = ATTR_SIZE,
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_DUMMY,
		.sample_type = COMMON_SAMPLE_TYPE,
		.sample_id_all = true,
		.disabled = true,
		.exclude_kernel = true,
		.exclude_hv = true,
		.use_clockid = true,
		.clockid = CLOCK_MONOTONIC,
	};
}

int ring_open(struct ring *ring, const struct kernel *kernel, struct event_place place,
	      struct ring_shape shape)
{
	struct perf_event_attr attr = dummy_attr();
	size_t page_size = (size_t)getpagesize();
	void *memory;

	attr.write_backward = shape.backward;
	attr.watermark = true;
	attr.wakeup_watermark = (uint32_t)(shape.size / (shape.backward ? 1 : WATERMARK_DIVISOR));

	int fd = kernel->open(kernel, &attr, place);

	if (fd < 0)
		return -fd;

	/* The kernel overwrites only a ring whose reader cannot move the tail. */
	int result = kernel->map(kernel, fd, page_size + shape.size, !shape.backward, &memory);

	if (result < 0) {
		kernel->close(kernel, fd);
		return -result;
	}
	*ring = (struct ring){
		.fd = fd, .page = memory, .data = (uint8_t *)memory + page_size, .shape = shape
	};
	return 0;
}

void ring_close(struct ring *ring, const struct kernel *kernel)
{
	if (!ring->page)
		return;
	kernel->unmap(kernel, ring->page, (size_t)getpagesize() + ring->shape.size);
	kernel->close(kernel, ring->fd);
	*ring = (struct ring){};
}

static uint64_t load_head(const struct ring *ring)
{
	return __atomic_load_n(&ring->page->data_head, __ATOMIC_ACQUIRE);
}

static uint64_t marked_bytes(const struct ring *ring)
{
	return ring->shape.backward ? ring->tail - ring->head : ring->head - ring->tail;
}

size_t ring_mark(struct ring *ring)
{
	ring->head = load_head(ring);
	ring->had_records = ring->head != ring->tail;
	return MIN(marked_bytes(ring), ring->shape.size);
}

static void copy_out(const struct ring *ring, uint64_t position, void *to, size_t size)
{
	size_t offset = position & (ring->shape.size - 1);
	size_t first = MIN(size, ring->shape.size - offset);

	memcpy(to, ring->data + offset, first);
	memcpy((uint8_t *)to + first, ring->data, size - first);
}

/*
 * Returns how many of the bytes can be trusted. Pausing does not wait for a writer that has begun,
 * so the oldest bytes may have been overwritten by what the head shows afterwards, and one record.
 */
static size_t copy_backward(const struct ring *ring, const struct kernel *kernel, uint8_t *to,
			    size_t size, uint64_t *paused)
{
	uint64_t start = kernel->now(kernel);

	kernel->ioctl(kernel, ring->fd, PERF_EVENT_IOC_PAUSE_OUTPUT, true);
	copy_out(ring, ring->head, to, size);
	__atomic_thread_fence(__ATOMIC_ACQUIRE);

	uint64_t moved = ring->head - load_head(ring);

	kernel->ioctl(kernel, ring->fd, PERF_EVENT_IOC_PAUSE_OUTPUT, false);
	*paused = kernel->now(kernel) - start;

	uint64_t doubtful = saturating_add(moved, ring->shape.largest_record + LOST_RECORD_SIZE);

	return MIN(size, saturating_sub(ring->shape.size, doubtful));
}

static size_t copy_forward(struct ring *ring, uint8_t *to, size_t size, bool *was_full)
{
	copy_out(ring, ring->tail, to, size);
	__atomic_store_n(&ring->page->data_tail, ring->head, __ATOMIC_SEQ_CST);

	uint64_t head = load_head(ring);

	*was_full = head - ring->tail + ring->shape.largest_record > ring->shape.size;
	if (*was_full)
		ring->full_at = head;
	return size;
}

static uint64_t count_of_lost_record(const uint8_t *record, size_t size)
{
	struct cursor fields = cursor_over(record, size, false);

	/* The id of an event stands before the count. */
	cursor_take(&fields, RECORD_HEADER_SIZE + sizeof(uint64_t));
	return cursor_u64(&fields);
}

/* Steps over the whole records in @bytes. */
static struct error *index_records(struct ring *ring, struct cursor *bytes, record_list *records,
				   uint64_t *samples)
{
	while (bytes->left >= SMALLEST_RECORD) {
		struct perf_event_header header = record_header(bytes->at, false);
		bool is_sample = header.type == PERF_RECORD_SAMPLE;
		uint64_t time;

		if (header.size < SMALLEST_RECORD || header.size > bytes->left)
			break;

		const uint8_t *record = cursor_take(bytes, header.size);

		memcpy(&time,
		       record + (is_sample ? SAMPLE_TIME_OFFSET
					   : header.size - TRAILER_TIME_DISTANCE),
		       sizeof(time));
		TRY(vector_push(records, (struct queued_record){ time, record }));
		*samples += is_sample;
		if (header.type == PERF_RECORD_LOST)
			ring->announced_losses += count_of_lost_record(record, header.size);
	}
	return NULL;
}

static void reverse_from(record_list *records, size_t first)
{
	for (size_t end = records->count; first + 1 < end; first++) {
		struct queued_record newer = records->items[first];

		records->items[first] = records->items[--end];
		records->items[end] = newer;
	}
}

struct error *ring_take(struct ring *ring, const struct kernel *kernel, struct block *block,
			record_list *records, struct ring_yield *yield)
{
	uint64_t written = marked_bytes(ring);
	size_t size = MIN(written, ring->shape.size), first = records->count;
	uint8_t *copy = block->bytes + block->size;

	*yield = (struct ring_yield){};
	if (!written)
		return NULL;
	size = ring->shape.backward ? copy_backward(ring, kernel, copy, size, &yield->paused)
				    : copy_forward(ring, copy, size, &yield->was_full);
	ring->tail = ring->head;
	block->size += size;

	struct cursor bytes = cursor_over(copy, size, false);

	TRY(index_records(ring, &bytes, records, &yield->samples));
	if (ring->shape.backward)
		reverse_from(records, first);

	size_t used = size - bytes.left;
	size_t average = yield->samples ? used / yield->samples : ring->shape.usual_record;

	yield->overwritten = (written - used + average - 1) / average;
	return NULL;
}

bool ring_ends_full(const struct ring *ring)
{
	return ring->tail && ring->tail == ring->full_at;
}

bool ring_holds_fork(const struct ring *ring, int32_t pid)
{
	struct {
		struct perf_event_header header;
		int32_t pid, parent;
	} start;

	for (uint64_t at = ring->tail, head = load_head(ring); at < head; at += start.header.size) {
		copy_out(ring, at, &start, sizeof(start));
		if (start.header.size < SMALLEST_RECORD)
			break;
		if (start.header.type == PERF_RECORD_FORK && start.pid == pid &&
		    start.parent != pid)
			return true;
	}
	return false;
}
