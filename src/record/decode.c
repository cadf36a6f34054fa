#include "record/record.h"

#include <sys/mman.h>

#define BRANCH_COUNTERS (1 << 19)
/* simpleperf's protection for the code of a JIT, in place of PROT_EXEC. */
#define PROT_JIT_SYMBOL_FILE 0x4000
#define MINOR_LIMIT (1 << 20)
#define KSYMBOL_FIELDS_SIZE 16

/* The fields of a sample_id trailer. */
#define SAMPLE_ID_FIELDS                                                                           \
	(PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID |             \
	 PERF_SAMPLE_CPU | PERF_SAMPLE_IDENTIFIER)

#define SAMPLE_TAIL_FIELDS                                                                         \
	(PERF_SAMPLE_RAW | PERF_SAMPLE_BRANCH_STACK | PERF_SAMPLE_REGS_USER |                      \
	 PERF_SAMPLE_STACK_USER)

void decoder_deinit(struct decoder *decoder)
{
	vector_free(&decoder->layouts);
	map_deinit(&decoder->layout_by_id);
}

/* Returns the offset of a field if the sample has it, and moves @at past it. */
static uint8_t place_field(uint8_t *at, uint64_t is_present)
{
	if (!is_present)
		return 0;
	*at += sizeof(uint64_t);
	return *at - sizeof(uint64_t);
}

static struct sample_offsets offsets_for(uint64_t type)
{
	struct sample_offsets offsets = { .rest = RECORD_HEADER_SIZE };

	place_field(&offsets.rest, type & PERF_SAMPLE_IDENTIFIER);
	offsets.ip = place_field(&offsets.rest, type & PERF_SAMPLE_IP);
	offsets.task = place_field(&offsets.rest, type & PERF_SAMPLE_TID);
	offsets.time = place_field(&offsets.rest, type & PERF_SAMPLE_TIME);
	place_field(&offsets.rest, type & PERF_SAMPLE_ADDR);
	place_field(&offsets.rest, type & PERF_SAMPLE_ID);
	place_field(&offsets.rest, type & PERF_SAMPLE_STREAM_ID);
	offsets.cpu = place_field(&offsets.rest, type & PERF_SAMPLE_CPU);
	offsets.period = place_field(&offsets.rest, type & PERF_SAMPLE_PERIOD);
	return offsets;
}

struct error *decoder_add_layout(struct decoder *decoder, const struct perf_event_attr *attr,
				 uint32_t event)
{
	struct record_layout layout = {
		.sample_type = attr->sample_type,
		.read_format = attr->read_format,
		.branch_sample_type = attr->branch_sample_type,
		.user_register_mask = attr->sample_regs_user,
		.interrupt_register_mask = attr->sample_regs_intr,
		.fixed_period = attr->sample_period,
		.sample_id_all = attr->sample_id_all,
		.asks_for_build_ids = has_attr_flag(attr, ATTR_BUILD_ID),
		.is_precise = attr->precise_ip,
		.max_stack = attr->sample_max_stack ?: DEFAULT_MAX_STACK,
		.event = event,
		.offsets = offsets_for(attr->sample_type),
	};

	return vector_push(&decoder->layouts, layout);
}

struct error *decoder_add_id(struct decoder *decoder, uint64_t id, size_t layout)
{
	return map_set(&decoder->layout_by_id, id, layout + 1);
}

const struct record_layout *decoder_layout_of_id(const struct decoder *decoder, uint64_t id)
{
	uint64_t number = map_get(&decoder->layout_by_id, id);

	return number ? &decoder->layouts.items[number - 1] : NULL;
}

/*
 * The size of those of the 64-bit @fields that are present. Few bits: faster than a popcount call.
 */
static ALWAYS_INLINE size_t size_of(uint64_t present, uint64_t fields)
{
	size_t size = 0;

	for (present &= fields; present; present &= present - 1)
		size += sizeof(uint64_t);
	return size;
}

static ALWAYS_INLINE uint64_t u64_at(struct cursor body, size_t offset)
{
	cursor_take(&body, offset);
	return cursor_u64(&body);
}

/* All events of a stream keep their id in the same place, so the first tells where to look. */
static ALWAYS_INLINE const struct record_layout *find_layout(const struct decoder *decoder,
							     bool is_sample, struct cursor body)
{
	const struct record_layout *first = decoder->layouts.items;

	if (decoder->layouts.count <= 1 || !(is_sample || first->sample_id_all))
		return first;

	uint64_t type = first->sample_type, id;

	if (type & PERF_SAMPLE_IDENTIFIER)
		id = u64_at(body, is_sample ? 0 : body.left - sizeof(id));
	else if (!(type & PERF_SAMPLE_ID))
		return first;
	else if (is_sample)
		id = u64_at(body, size_of(type, PERF_SAMPLE_IP | PERF_SAMPLE_TID |
							PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR));
	else
		id = u64_at(body, body.left - size_of(type, PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID |
								    PERF_SAMPLE_CPU));
	/* perf gives id 0 to the records that it makes up from /proc. */
	return decoder_layout_of_id(decoder, id) ?: (is_sample && id ? NULL : first);
}

/* With two listeners, the same kernels leave unwritten bytes after a KSYMBOL's sample id. */
static size_t ksymbol_size(const struct decoder *decoder, struct cursor body)
{
	const struct record_layout *first = decoder->layouts.items;
	size_t size = body.left;

	cursor_take(&body, KSYMBOL_FIELDS_SIZE);

	size_t name_size = ROUND_UP(strlen(cursor_string(&body)) + 1, sizeof(uint64_t));

	/* Where the events' sample ids differ in size, only the end tells which event it is of. */
	vector_for_each(layout, &decoder->layouts)
		if ((layout->sample_type ^ first->sample_type) & SAMPLE_ID_FIELDS)
			return size;
	if (!first || !first->sample_id_all)
		return size;
	return MIN(size,
		   KSYMBOL_FIELDS_SIZE + name_size + size_of(first->sample_type, SAMPLE_ID_FIELDS));
}

static ALWAYS_INLINE struct cursor body_of(const struct decoder *decoder, const void *bytes,
					   struct perf_event_header header)
{
	struct cursor body = cursor_over((const char *)bytes + RECORD_HEADER_SIZE,
					 header.size - RECORD_HEADER_SIZE, decoder->swap);

	if (UNLIKELY(header.type == PERF_RECORD_KSYMBOL))
		body.left = ksymbol_size(decoder, body);
	return body;
}

uint64_t record_peek_any_time(const struct decoder *decoder, const void *bytes)
{
	struct perf_event_header header = record_header(bytes, decoder->swap);
	struct cursor body = body_of(decoder, bytes, header);
	bool is_sample = header.type == PERF_RECORD_SAMPLE;
	const struct record_layout *layout = find_layout(decoder, is_sample, body);

	if (!layout || !(layout->sample_type & PERF_SAMPLE_TIME))
		return 0;
	if (is_sample)
		return u64_at(body, layout->offsets.time - RECORD_HEADER_SIZE);
	if (!layout->sample_id_all)
		return 0;
	return u64_at(body, body.left - size_of(layout->sample_type,
						SAMPLE_ID_FIELDS & ~PERF_SAMPLE_TID));
}

/* The record must have the field. */
static ALWAYS_INLINE struct cursor field_at(const void *bytes, uint8_t offset, bool swap)
{
	return cursor_over((const char *)bytes + offset, sizeof(uint64_t), swap);
}

static ALWAYS_INLINE uint64_t field_or(const void *bytes, uint8_t offset, bool swap,
				       uint64_t otherwise)
{
	struct cursor field = field_at(bytes, offset, swap);

	return offset ? cursor_u64(&field) : otherwise;
}

static ALWAYS_INLINE uint64_t optional_u64(struct cursor *cursor, uint64_t is_present)
{
	return is_present ? cursor_u64(cursor) : 0;
}

static void read_times(struct counter_reader *reader)
{
	reader->counter.enabled =
		optional_u64(&reader->bytes, reader->format & PERF_FORMAT_TOTAL_TIME_ENABLED);
	reader->counter.running =
		optional_u64(&reader->bytes, reader->format & PERF_FORMAT_TOTAL_TIME_RUNNING);
}

struct counter_reader counter_reader_over(struct cursor bytes, uint64_t read_format)
{
	struct counter_reader reader = { .bytes = bytes, .format = read_format, .left = 1 };

	if (read_format & PERF_FORMAT_GROUP) {
		reader.left = cursor_u64(&reader.bytes);
		read_times(&reader);
	}
	return reader;
}

bool next_counter(struct counter_reader *reader)
{
	if (!reader->left)
		return false;
	reader->left--;
	reader->counter.value = cursor_u64(&reader->bytes);
	if (!(reader->format & PERF_FORMAT_GROUP))
		read_times(reader);
	reader->id = optional_u64(&reader->bytes, reader->format & PERF_FORMAT_ID);
	optional_u64(&reader->bytes, reader->format & READ_FORMAT_LOST);
	return !reader->bytes.overrun;
}

static uint64_t size_of_read(struct cursor body, uint64_t read_format)
{
	struct counter_reader reader = counter_reader_over(body, read_format);

	while (next_counter(&reader))
		;
	return reader.bytes.overrun ? UINT64_MAX : body.left - reader.bytes.left;
}

static ALWAYS_INLINE struct cursor split_words(struct cursor *body, uint64_t count)
{
	return cursor_split(body, count > RECORD_MAX_SIZE ? UINT64_MAX : count * sizeof(uint64_t));
}

static ALWAYS_INLINE void read_task(struct cursor *body, struct record *record)
{
	record->pid = (int32_t)cursor_u32(body);
	record->tid = (int32_t)cursor_u32(body);
}

static void read_sample_id(struct cursor *id, uint64_t type, struct record *record)
{
	if (type & PERF_SAMPLE_TID)
		read_task(id, record);
	record->time = optional_u64(id, type & PERF_SAMPLE_TIME);
	cursor_take(id, size_of(type, PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID));
	if (type & PERF_SAMPLE_CPU)
		record->cpu = cursor_u32(id);
}

static ALWAYS_INLINE void skip_branches(struct cursor *body, uint64_t branch_type)
{
	uint64_t count = cursor_u64(body);

	optional_u64(body, branch_type & PERF_SAMPLE_BRANCH_HW_INDEX);
	cursor_take_array(body, count,
			  sizeof(struct perf_branch_entry) +
				  (branch_type & BRANCH_COUNTERS ? sizeof(uint64_t) : 0));
}

static ALWAYS_INLINE void read_stack(struct cursor *body, struct sample_record *sample)
{
	uint64_t size = cursor_u64(body);
	struct cursor stack = cursor_split(body, size);
	uint64_t filled = optional_u64(body, size);

	stack.left = MIN(stack.left, filled);
	sample->stack = stack;
	sample->is_copy_short = filled && filled < size;
	sample->asked_for_copy = size > TOP_OF_STACK_BYTES;
}

/* The cgroup is the last field of interest, behind several of none. */
static ALWAYS_INLINE uint64_t read_cgroup(struct cursor body, uint64_t type,
					  uint64_t interrupt_register_mask)
{
	cursor_take(&body, size_of(type, PERF_SAMPLE_WEIGHT | PERF_SAMPLE_WEIGHT_STRUCT |
						 PERF_SAMPLE_DATA_SRC | PERF_SAMPLE_TRANSACTION));
	if (optional_u64(&body, type & PERF_SAMPLE_REGS_INTR))
		cursor_take(&body, size_of(interrupt_register_mask, UINT64_MAX));
	optional_u64(&body, type & PERF_SAMPLE_PHYS_ADDR);
	return cursor_u64(&body);
}

/* The fields after the call chain, which most recordings have none of. */
static ALWAYS_INLINE void read_sample_tail(struct cursor *body, const struct record_layout *layout,
					   struct sample_record *sample)
{
	uint64_t type = layout->sample_type;

	if (type & PERF_SAMPLE_RAW)
		sample->raw = cursor_split(body, cursor_u32(body));
	if (type & PERF_SAMPLE_BRANCH_STACK)
		skip_branches(body, layout->branch_sample_type);
	sample->register_abi = optional_u64(body, type & PERF_SAMPLE_REGS_USER);
	if (sample->register_abi)
		sample->registers =
			cursor_split(body, size_of(layout->user_register_mask, UINT64_MAX));
	if (type & PERF_SAMPLE_STACK_USER)
		read_stack(body, sample);
	if (type & PERF_SAMPLE_CGROUP)
		sample->cgroup = read_cgroup(*body, type, layout->interrupt_register_mask);
	if (layout->max_stack == CHAINS_ARE_FINAL) {
		struct cursor items = *body;

		optional_u64(&items, type & PERF_SAMPLE_CGROUP);
		sample->items = items;
	}
}

/* Reads the fields that have fixed places, and empties the others. The sample must have them. */
static ALWAYS_INLINE void read_sample_start(const struct record_layout *layout, const void *bytes,
					    bool swap, struct record *record)
{
	struct sample_record *sample = &record->sample;
	struct sample_offsets offsets = layout->offsets;
	struct cursor task = field_at(bytes, offsets.task, swap),
		      cpu = field_at(bytes, offsets.cpu, swap);

	record->type = PERF_RECORD_SAMPLE;
	record->misc = record_header(bytes, swap).misc;
	record->layout = layout;
	record->pid = record->tid = NO_TASK;
	if (offsets.task)
		read_task(&task, record);
	record->cpu = offsets.cpu ? cursor_u32(&cpu) : NO_CPU;
	record->time = field_or(bytes, offsets.time, swap, 0);
	sample->ip = field_or(bytes, offsets.ip, swap, 0);
	sample->period = field_or(bytes, offsets.period, swap, layout->fixed_period);
	sample->read = sample->chain = sample->raw = sample->registers = sample->stack =
		sample->items = (struct cursor){};
	sample->cgroup = sample->register_abi = sample->chain_hash = 0;
	sample->has_whole_stack = sample->is_copy_short = sample->asked_for_copy = false;
}

/* With the byte order fixed and all of this inlined, the cursor stays in registers. */
static ALWAYS_INLINE bool decode_sample(const struct decoder *decoder, const void *bytes, bool swap,
					struct record *record)
{
	struct perf_event_header header = record_header(bytes, swap);
	struct cursor body = cursor_over((const char *)bytes + RECORD_HEADER_SIZE,
					 header.size - RECORD_HEADER_SIZE, swap);
	const struct record_layout *layout = find_layout(decoder, true, body);
	struct sample_record *sample = &record->sample;

	if (UNLIKELY(!layout || header.size < layout->offsets.rest))
		return false;

	uint64_t type = layout->sample_type;

	read_sample_start(layout, bytes, swap, record);
	body = cursor_over((const char *)bytes + layout->offsets.rest,
			   header.size - layout->offsets.rest, swap);
	if (UNLIKELY(type & PERF_SAMPLE_READ))
		sample->read = cursor_split(&body, size_of_read(body, layout->read_format));
	if (type & PERF_SAMPLE_CALLCHAIN)
		sample->chain = split_words(&body, cursor_u64(&body));
	if (body.left || type & SAMPLE_TAIL_FIELDS)
		read_sample_tail(&body, layout, sample);
	return !body.overrun;
}

/*
 * While one profiler asks for build-ids, most kernels since 5.12 set the flag for them in the map
 * records of all others too, over the device and inode. So the bytes must look like a build-id.
 */
static bool holds_build_id(struct cursor body, const struct record_layout *layout)
{
	const uint8_t *head = cursor_take(&body, 4), *id = body.at;
	uint32_t minor = cursor_u32(&body);

	if (!cursor_take(&body, BUILD_ID_MAX - sizeof(minor)) || head[0] > BUILD_ID_MAX ||
	    head[1] || head[2] || head[3])
		return false;
	for (size_t i = head[0]; i < BUILD_ID_MAX; i++)
		if (id[i])
			return false;
	/* A SCSI disk's number, and an inode without a generation, pass for an id of 8 bytes. */
	return head[0] != 8 || layout->asks_for_build_ids || minor >= MINOR_LIMIT;
}

static void decode_mmap(struct cursor *body, struct record *record)
{
	struct mmap_record *mmap = &record->mmap;

	*mmap = (struct mmap_record){ .executable = !(record->misc & PERF_RECORD_MISC_MMAP_DATA) };
	read_task(body, record);
	mmap->start = cursor_u64(body);
	mmap->length = cursor_u64(body);
	mmap->offset = cursor_u64(body);
	if (record->type == PERF_RECORD_MMAP2) {
		if (record->misc & PERF_RECORD_MISC_MMAP_BUILD_ID &&
		    holds_build_id(*body, record->layout)) {
			uint8_t size = cursor_u8(body);

			cursor_take(body, 3);
			mmap->build_id = build_id_from(cursor_take(body, BUILD_ID_MAX), size);
		} else if ((mmap->major = cursor_u32(body)) == GO_BUILD_ID_MARK) {
			mmap->major = 0;
			mmap->build_id =
				build_id_from(cursor_take(body, BUILD_ID_MAX), BUILD_ID_MAX);
		} else {
			mmap->minor = cursor_u32(body);
			mmap->inode = cursor_u64(body);
			mmap->generation = cursor_u64(body);
		}

		/* Early writers of MMAP2 left the protection 0. */
		uint32_t protection = cursor_u32(body);

		mmap->executable &= !protection ||
				    (protection & (PROT_EXEC | PROT_JIT_SYMBOL_FILE)) ||
				    record->pid == NO_TASK;
		cursor_u32(body);
	}
	mmap->path = cursor_string(body);
}

static void decode_body(struct cursor *body, struct record *record)
{
	switch (record->type) {
	case PERF_RECORD_MMAP:
	case PERF_RECORD_MMAP2:
		decode_mmap(body, record);
		break;
	case PERF_RECORD_COMM:
		read_task(body, record);
		record->comm = cursor_string(body);
		break;
	case PERF_RECORD_FORK:
	case PERF_RECORD_EXIT:
		record->pid = (int32_t)cursor_u32(body);
		record->parent.pid = (int32_t)cursor_u32(body);
		record->tid = (int32_t)cursor_u32(body);
		record->parent.tid = (int32_t)cursor_u32(body);
		break;
	case PERF_RECORD_LOST:
	case PERF_RECORD_LOST_SAMPLES:
		optional_u64(body, record->type == PERF_RECORD_LOST);
		record->lost = cursor_u64(body);
		break;
	case PERF_RECORD_READ:
		read_task(body, record);
		record->read = cursor_split(body, size_of_read(*body, record->layout->read_format));
		break;
	case PERF_RECORD_KSYMBOL:
		record->ksymbol.address = cursor_u64(body);
		record->ksymbol.length = cursor_u32(body);
		cursor_u16(body);
		record->ksymbol.flags = cursor_u16(body);
		record->ksymbol.name = cursor_string(body);
		break;
	case PERF_RECORD_CGROUP:
		record->cgroup.id = cursor_u64(body);
		record->cgroup.path = cursor_string(body);
		break;
	default:
		break;
	}
}

static __attribute__((noinline)) bool decode_any(const struct decoder *decoder, const void *bytes,
						 struct record *record)
{
	struct perf_event_header header = record_header(bytes, decoder->swap);
	struct cursor body = body_of(decoder, bytes, header), rest = body;

	if (header.type == PERF_RECORD_SAMPLE)
		return decode_sample(decoder, bytes, decoder->swap, record);
	record->type = header.type;
	record->misc = header.misc;
	record->pid = record->tid = NO_TASK;
	record->cpu = NO_CPU;
	record->time = 0;
	record->layout = find_layout(decoder, false, body);
	if (!record->layout)
		return false;
	if (record->layout->sample_id_all) {
		uint64_t fields = record->layout->sample_type & SAMPLE_ID_FIELDS;

		cursor_take(&rest, rest.left - size_of(fields, fields));
		read_sample_id(&rest, fields, record);
	}
	decode_body(&body, record);
	return !body.overrun;
}

static __attribute__((noinline)) bool decode_native_sample(const struct decoder *decoder,
							   const void *bytes, struct record *record)
{
	return decode_sample(decoder, bytes, false, record);
}

/* Most files have one event, and nothing after its samples' call chains. That takes no cursor. */
static ALWAYS_INLINE bool decode_plain_sample(const struct record_layout *layout, const void *bytes,
					      size_t size, struct record *record)
{
	size_t has_chain = !!(layout->sample_type & PERF_SAMPLE_CALLCHAIN);
	size_t start = layout->offsets.rest + has_chain * sizeof(uint64_t);

	if (layout->sample_type & (PERF_SAMPLE_READ | SAMPLE_TAIL_FIELDS) || size < start)
		return false;

	uint64_t length = field_or(bytes, has_chain ? layout->offsets.rest : 0, false, 0);

	if (length > RECORD_MAX_SIZE || start + length * sizeof(uint64_t) != size)
		return false;
	read_sample_start(layout, bytes, false, record);
	record->sample.chain.at = (const uint8_t *)bytes + start;
	record->sample.chain.left = size - start;
	return true;
}

bool record_decode(const struct decoder *decoder, const void *bytes, struct record *record)
{
	struct perf_event_header header = record_header(bytes, false);

	if (UNLIKELY(decoder->swap || header.type != PERF_RECORD_SAMPLE))
		return decode_any(decoder, bytes, record);
	if (decoder->layouts.count == 1 &&
	    decode_plain_sample(decoder->layouts.items, bytes, header.size, record))
		return true;
	return decode_native_sample(decoder, bytes, record);
}
