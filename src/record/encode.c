#include "record/encode.h"

#include <limits.h>
#include <sys/mman.h>

size_t record_begin(struct buffer *out, uint32_t type, uint16_t misc)
{
	struct perf_event_header header = { .type = type, .misc = misc };
	size_t start = out->size;

	buffer_add(out, &header, sizeof(header));
	return start;
}

void record_end(struct buffer *out, size_t start)
{
	uint16_t size = out->size - start;

	buffer_patch(out, start + offsetof(struct perf_event_header, size), &size, sizeof(size));
}

static void put_pair(struct buffer *out, uint32_t first, uint32_t second)
{
	buffer_add(out, (uint32_t[]){ first, second }, 2 * sizeof(uint32_t));
}

static void put_origin(struct buffer *out, const struct record *record)
{
	put_pair(out, record->pid, record->tid);
	buffer_u64(out, record->time);
	put_pair(out, record->cpu, 0);
}

static void put_text(struct buffer *out, const char *text)
{
	size_t start = out->size;

	buffer_add(out, text, strnlen(text, PATH_MAX - 1));
	buffer_u8(out, 0);
	buffer_pad(out, start, sizeof(uint64_t));
}

static void put_sample(struct buffer *out, const struct record *record)
{
	const struct sample_record *sample = &record->sample;
	uint64_t type = record->layout->sample_type;

	buffer_u64(out, encoded_id(record->layout->event));
	buffer_u64(out, sample->ip);
	put_origin(out, record);
	buffer_u64(out, sample->period);
	if (type & PERF_SAMPLE_CALLCHAIN) {
		buffer_u64(out, sample->chain.left / sizeof(uint64_t));
		buffer_add(out, sample->chain.at, sample->chain.left);
	}
	if (type & PERF_SAMPLE_RAW) {
		size_t start = out->size;

		buffer_u32(out, ROUND_UP(sample->raw.left + sizeof(uint32_t), sizeof(uint64_t)) -
					sizeof(uint32_t));
		buffer_add(out, sample->raw.at, sample->raw.left);
		buffer_pad(out, start, sizeof(uint64_t));
	}
	if (type & PERF_SAMPLE_CGROUP)
		buffer_u64(out, sample->cgroup);
	if (sample->items.left) {
		size_t start = out->size;

		buffer_add(out, sample->items.at, sample->items.left);
		buffer_pad(out, start, sizeof(uint64_t));
	}
}

static void put_mmap(struct buffer *out, const struct record *record)
{
	const struct mmap_record *mmap = &record->mmap;

	put_pair(out, record->pid, record->tid);
	buffer_u64(out, mmap->start);
	buffer_u64(out, mmap->length);
	buffer_u64(out, mmap->offset);
	if (record->type == PERF_RECORD_MMAP2) {
		if (record->misc & PERF_RECORD_MISC_MMAP_BUILD_ID) {
			buffer_add(out, (uint8_t[4]){ mmap->build_id.size }, 4);
			buffer_add(out, mmap->build_id.bytes, BUILD_ID_MAX);
		} else if (mmap->build_id.size) {
			buffer_u32(out, GO_BUILD_ID_MARK);
			buffer_add(out, mmap->build_id.bytes, BUILD_ID_MAX);
		} else {
			put_pair(out, mmap->major, mmap->minor);
			buffer_u64(out, mmap->inode);
			buffer_u64(out, mmap->generation);
		}
		put_pair(out, PROT_READ | (mmap->executable ? PROT_EXEC : 0), MAP_PRIVATE);
	}
	put_text(out, mmap->path);
}

static void put_body(struct buffer *out, const struct record *record)
{
	switch (record->type) {
	case PERF_RECORD_MMAP:
	case PERF_RECORD_MMAP2:
		put_mmap(out, record);
		break;
	case PERF_RECORD_COMM:
		put_pair(out, record->pid, record->tid);
		put_text(out, record->comm);
		break;
	case PERF_RECORD_FORK:
	case PERF_RECORD_EXIT:
		put_pair(out, record->pid, record->parent.pid);
		put_pair(out, record->tid, record->parent.tid);
		buffer_u64(out, record->time);
		break;
	case PERF_RECORD_LOST:
		buffer_u64(out, encoded_id(record->layout->event));
		buffer_u64(out, record->lost);
		break;
	case PERF_RECORD_THROTTLE:
		buffer_u64(out, record->time);
		buffer_u64(out, encoded_id(record->layout->event));
		buffer_u64(out, encoded_id(record->layout->event));
		break;
	case PERF_RECORD_READ:
		put_pair(out, record->pid, record->tid);
		buffer_add(out, record->read.at, record->read.left);
		break;
	case PERF_RECORD_KSYMBOL:
		buffer_u64(out, record->ksymbol.address);
		buffer_u32(out, record->ksymbol.length);
		buffer_u16(out, PERF_RECORD_KSYMBOL_TYPE_BPF);
		buffer_u16(out, record->ksymbol.flags);
		put_text(out, record->ksymbol.name);
		break;
	case PERF_RECORD_CGROUP:
		buffer_u64(out, record->cgroup.id);
		put_text(out, record->cgroup.path);
		break;
	default:
		break;
	}
}

void record_encode(struct buffer *out, const struct record *record)
{
	size_t start = record_begin(out, record->type, record->misc);

	if (record->type == PERF_RECORD_SAMPLE) {
		put_sample(out, record);
	} else {
		put_body(out, record);
		put_origin(out, record);
		buffer_u64(out, encoded_id(record->layout->event));
	}
	record_end(out, start);
}
