/*
 * The records of the kernel's rings and of perf.data, decoded. Pointers refer to the encoded bytes.
 */
#pragma once

#include "base/build_id.h"
#include "base/linux_abi.h"
#include "base/map.h"
#include "base/vector.h"
#include "record/items.h"

/* Records that perf adds to the kernel's. */
enum {
	RECORD_FIRST_SYNTHETIC = 64,
	RECORD_ATTR = 64,
	RECORD_EVENT_TYPE = 65,
	RECORD_TRACING_DATA = 66,
	RECORD_BUILD_ID = 67,
	RECORD_FINISHED_ROUND = 68,
	RECORD_ID_INDEX = 69,
	RECORD_AUXTRACE = 71,
	RECORD_EVENT_UPDATE = 78,
	RECORD_FEATURE = 80,
	RECORD_COMPRESSED = 81,
	RECORD_COMPRESSED2 = 83,
	RECORD_LAST_KNOWN = 86,
};

#define RECORD_HEADER_SIZE sizeof(struct perf_event_header)
#define RECORD_MAX_SIZE 65535
#define RECORD_MISC_BUILD_ID_SIZE (1 << 15)
#define KSYMBOL_UNREGISTER 1
/* As the major device number of an MMAP2 record: a Go build-id stands where the rest would. */
#define GO_BUILD_ID_MARK 0x476f4944

/* A call chain marker followed by a cookie, where the user frames come in a later record. */
#define CONTEXT_USER_DEFERRED ((uint64_t)-640)

/* The default of kernel.perf_event_max_stack. */
#define DEFAULT_MAX_STACK 127
/* As the sample_max_stack of a file that ptop wrote: every chain that is cut has been marked. */
#define CHAINS_ARE_FINAL UINT16_MAX

/* A copy of this size is enough to find the caller of a leaf that has no frame. */
#define TOP_OF_STACK_BYTES 256

#define NO_TASK (-1)
#define NO_CPU UINT32_MAX

/* What decides how an event's records are laid out. */
struct record_layout {
	uint64_t sample_type, read_format, branch_sample_type;
	uint64_t user_register_mask, interrupt_register_mask;
	uint64_t fixed_period; /* for samples that carry none */
	bool sample_id_all, asks_for_build_ids;
	bool is_precise;    /* a sample's ip is not that of the interrupt */
	uint16_t max_stack; /* the kernel cuts a chain after so many frames; or CHAINS_ARE_FINAL */
	uint32_t event;	    /* position in the recording */
	/*
	 * Where a sample has its first fields, from its start, or 0. decoder_add_layout() sets
	 * them.
	 */
	struct sample_offsets {
		uint8_t ip, task, time, cpu, period, rest;
	} offsets;
};

/* The layouts of a stream of records, and which id has which. All zeroes is an empty decoder. */
struct decoder {
	VECTOR(struct record_layout) layouts;
	struct map layout_by_id; /* index + 1 */
	bool swap;
};

struct counter_value {
	uint64_t value, enabled, running;
};

struct sample_record {
	uint64_t ip, period, cgroup;
	struct cursor read;  /* see next_counter() */
	struct cursor chain; /* 64-bit addresses and PERF_CONTEXT markers, innermost first */
	struct cursor raw;
	uint64_t register_abi;
	struct cursor registers; /* one for each bit of the layout's user_register_mask */
	struct cursor stack;
	struct cursor items;  /* See record/items.h. */
	uint64_t chain_hash;  /* It is 0 unless session_prefetch() has worked it out. */
	bool has_whole_stack; /* the copy is known to reach the top of the stack */
	bool is_copy_short;   /* it ended there, or at a page that was not in memory */
	bool asked_for_copy;  /* more than the top of the stack was wanted, whatever came of it */
};

struct mmap_record {
	uint64_t start, length, offset;
	uint64_t inode, generation; /* 0 when not known */
	uint32_t major, minor;
	struct build_id build_id;
	bool executable;
	const char *path;
};

struct record {
	uint32_t type;
	uint16_t misc;
	int32_t pid, tid;
	uint32_t cpu;
	uint64_t time; /* 0 when not known */
	const struct record_layout *layout;
	union {
		struct sample_record sample;
		struct mmap_record mmap; /* MMAP and MMAP2 */
		const char *comm;
		struct {
			int32_t pid, tid;
		} parent;      /* FORK and EXIT */
		uint64_t lost; /* LOST and LOST_SAMPLES */
		struct cursor read;
		struct {
			uint64_t address;
			uint32_t length;
			uint16_t flags;
			const char *name;
		} ksymbol;
		struct {
			uint64_t id;
			const char *path;
		} cgroup;
	};
};

/* Takes records in time order. */
typedef struct error *record_sink(void *context, const struct record *record);

/* So many records are decoded before the first is used, so that their cache misses can overlap. */
#define RECORD_BATCH 32
/* Takes up to RECORD_BATCH records in time order, and may write to them. */
typedef struct error *batch_sink(void *context, struct record *records, size_t count);

static inline uint8_t record_cpumode(const struct record *record)
{
	return record->misc & PERF_RECORD_MISC_CPUMODE_MASK;
}

void decoder_deinit(struct decoder *decoder);
MUST_CHECK struct error *decoder_add_layout(struct decoder *decoder,
					    const struct perf_event_attr *attr, uint32_t event);
MUST_CHECK struct error *decoder_add_id(struct decoder *decoder, uint64_t id, size_t layout);
const struct record_layout *decoder_layout_of_id(const struct decoder *decoder, uint64_t id);

static inline struct perf_event_header record_header(const void *bytes, bool swap)
{
	struct cursor cursor = cursor_over(bytes, RECORD_HEADER_SIZE, swap);
	struct perf_event_header header;

	header.type = cursor_u32(&cursor);
	header.misc = cursor_u16(&cursor);
	header.size = cursor_u16(&cursor);
	return header;
}

/*
 * Both take a kernel record whose header.size bytes are all there. Decoding returns false if the
 * record is malformed or of no known event; a type that ptop has no use for decodes as a bare
 * header.
 */
bool record_decode(const struct decoder *decoder, const void *bytes, struct record *record);
/* The slow half of the next. */
uint64_t record_peek_any_time(const struct decoder *decoder, const void *bytes);

static ALWAYS_INLINE uint64_t record_peek_time(const struct decoder *decoder, const void *bytes)
{
	struct perf_event_header header = record_header(bytes, false);
	const struct record_layout *layout = decoder->layouts.items;
	uint64_t time;

	if (decoder->swap || decoder->layouts.count != 1 || header.type != PERF_RECORD_SAMPLE ||
	    header.size < layout->offsets.rest || !layout->offsets.time)
		return record_peek_any_time(decoder, bytes);
	memcpy(&time, (const char *)bytes + layout->offsets.time, sizeof(time));
	return time;
}

/* Walks the values of a read(2), a READ record or a sample's read field. */
struct counter_reader {
	struct cursor bytes;
	uint64_t format, left;
	struct counter_value counter;
	uint64_t id;
};

struct counter_reader counter_reader_over(struct cursor bytes, uint64_t read_format);
bool next_counter(struct counter_reader *reader);
