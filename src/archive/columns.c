#include "archive/columns.h"

#include "history/history.h"
#include "record/encode.h"

/*
 * The lowest bit of an entry of COLUMN_SOURCES tells whether the sample has extras. The bits above
 * it are one of these, or FIRST_SOURCE plus the number of a source that has been seen before.
 */
enum { OTHER_RECORD, NEW_SOURCE, FIRST_SOURCE };
/* A step is one of these, or a known callee's rank + FIRST_RANK. */
enum { END_OF_STACK, NEW_CALLEE, FIRST_RANK };
/* Frame 0 stands before every root. */
#define NEW_FRAME 0

/* The lowest bit tells whether the rest counts nanoseconds from the last time, or whole slices. */
static uint64_t time_after(uint64_t time, uint64_t start, uint64_t step)
{
	if (step & 1)
		return time + (step >> 1);
	return step ? time - (time - start) % SLICE_LENGTH + (step >> 1) * SLICE_LENGTH : time;
}

static struct error *add_layouts(struct decoder *decoder, const struct recording *recording)
{
	for (uint32_t event = 0; event < recording->events.count; event++) {
		uint64_t options =
			recording->events.items[event].attr.sample_type & ENCODED_OPTIONS;
		struct perf_event_attr attr = { .sample_type = ENCODED_SAMPLE_TYPE | options,
						.sample_id_all = true,
						.sample_max_stack = CHAINS_ARE_FINAL };

		TRY(decoder_add_layout(decoder, &attr, event));
		TRY(decoder_add_id(decoder, encoded_id(event), event));
	}
	return NULL;
}

struct error *column_writer_init(struct column_writer *writer, const struct recording *recording,
				 uint64_t start)
{
	*writer = (struct column_writer){ .time = start,
					  .start = start,
					  .sources = TABLE_OF(struct sample_source,
							      struct sample_source_key) };
	return add_layouts(&writer->decoder, recording);
}

void column_writer_deinit(struct column_writer *writer)
{
	for (enum column_kind kind = 0; kind < COLUMN_KINDS; kind++)
		buffer_deinit(&writer->columns[kind]);
	decoder_deinit(&writer->decoder);
	table_deinit(&writer->sources);
	map_deinit(&writer->frames);
	map_deinit(&writer->ranks);
	vector_free(&writer->callees);
}

static struct error *put_step(struct column_writer *writer, uint32_t *frame, uint64_t previous,
			      uint64_t address)
{
	uint32_t known = map_get(&writer->frames, address),
		 next = known ?: writer->frames.count + 1;
	uint64_t edge = pair_key(*frame, next), rank = known ? map_get(&writer->ranks, edge) : 0;

	buffer_varint(&writer->columns[COLUMN_STEPS], rank ? rank - 1 + FIRST_RANK : NEW_CALLEE);
	if (!rank) {
		TRY(vector_fill(&writer->callees, (size_t)*frame + 1));
		TRY(map_set(&writer->ranks, edge, ++writer->callees.items[*frame]));
		buffer_varint(&writer->columns[COLUMN_FRAMES], known);
	}
	*frame = next;
	if (known)
		return NULL;
	buffer_near(&writer->columns[COLUMN_FRAMES], address, previous);
	return map_set(&writer->frames, address, next);
}

static struct error *put_stack(struct column_writer *writer, const struct record *record)
{
	bool is_kernel = record_cpumode(record) != PERF_RECORD_MISC_USER;
	uint64_t alone[] = { is_kernel ? PERF_CONTEXT_KERNEL : PERF_CONTEXT_USER,
			     record->sample.ip },
		 previous = 0;
	struct cursor chain = record->sample.chain.left || !record->sample.ip
				      ? record->sample.chain
				      : cursor_over(alone, sizeof(alone), false);
	uint32_t frame = 0;

	for (size_t left = chain.left; left; left -= sizeof(uint64_t)) {
		uint64_t address;

		memcpy(&address, chain.at + left - sizeof(address), sizeof(address));
		TRY(put_step(writer, &frame, previous, address));
		previous = address;
	}
	buffer_u8(&writer->columns[COLUMN_STEPS], END_OF_STACK);
	return NULL;
}

static void put_bytes(struct buffer *out, struct cursor bytes)
{
	buffer_varint(out, bytes.left);
	buffer_add(out, bytes.at, bytes.left);
}

static struct error *put_sample(struct column_writer *writer, const struct record *record)
{
	const struct sample_record *sample = &record->sample;
	struct sample_source_key key = { record->pid, record->tid, sample->cgroup,
					 record->layout->event };
	struct buffer *columns = writer->columns;
	bool has_extras = sample->items.left || sample->raw.left;
	uint32_t count = writer->sources.count, number;

	TRY(table_intern(&writer->sources, &key, &number));
	buffer_varint(&columns[COLUMN_SOURCES],
		      (number == count ? NEW_SOURCE : number + (uint64_t)FIRST_SOURCE) << 1 |
			      has_extras);
	if (number == count) {
		buffer_varint(&columns[COLUMN_EXTRAS], (uint32_t)key.pid);
		buffer_varint(&columns[COLUMN_EXTRAS], (uint32_t)key.tid);
		buffer_varint(&columns[COLUMN_EXTRAS], key.cgroup);
		buffer_varint(&columns[COLUMN_EXTRAS], key.event);
	}
	if (has_extras) {
		put_bytes(&columns[COLUMN_EXTRAS], sample->items);
		put_bytes(&columns[COLUMN_EXTRAS], sample->raw);
	}

	struct sample_source *source = table_at(&writer->sources, number);

	buffer_varint(&columns[COLUMN_CPUS_OF_SAMPLES], (uint32_t)(record->cpu + 1));
	buffer_near(&columns[COLUMN_PERIODS], sample->period, source->period);
	source->period = sample->period;
	return put_stack(writer, record);
}

struct error *column_writer_add(struct column_writer *writer, struct record *record, uint32_t event,
				bool is_exact)
{
	uint64_t time = MAX(record->time, writer->time);
	uint64_t step = ((time - writer->start) / SLICE_LENGTH -
			 (writer->time - writer->start) / SLICE_LENGTH)
			<< 1;

	assert(event < writer->decoder.layouts.count);
	record->layout = &writer->decoder.layouts.items[event];
	if (is_exact || record->type != PERF_RECORD_SAMPLE)
		step = (time - writer->time) << 1 | 1;
	buffer_varint(&writer->columns[COLUMN_TIMES], step);
	writer->time = time_after(writer->time, writer->start, step);
	if (record->type == PERF_RECORD_SAMPLE)
		return put_sample(writer, record);

	/* Without their times, the maps of one program's processes are nearly the same bytes. */
	struct record timeless = *record;

	timeless.time = 0;
	buffer_varint(&writer->columns[COLUMN_SOURCES], OTHER_RECORD);
	record_encode(&writer->columns[COLUMN_RECORDS], &timeless);
	return NULL;
}

struct error *column_reader_init(struct column_reader *reader, const struct recording *recording,
				 uint64_t start)
{
	reader->time = reader->start = start;
	TRY(add_layouts(&reader->decoder, recording));
	return vector_push(&reader->frames, (struct known_frame){});
}

void column_reader_deinit(struct column_reader *reader)
{
	decoder_deinit(&reader->decoder);
	vector_for_each(list, &reader->callee_lists)
		vector_free(list);
	vector_free(&reader->callee_lists);
	vector_free(&reader->frames);
	vector_free(&reader->sources);
}

static struct error *nonsense(void)
{
	return error_new("its records make no sense");
}

static struct error *get_other(struct column_reader *reader, struct record *record)
{
	struct cursor *records = &reader->columns[COLUMN_RECORDS];
	size_t size =
		records->left < RECORD_HEADER_SIZE ? 0 : record_header(records->at, false).size;
	const void *bytes = cursor_take(records, size);

	if (!bytes || size < RECORD_HEADER_SIZE ||
	    !record_decode(&reader->decoder, bytes, record) || record->type == PERF_RECORD_SAMPLE)
		return nonsense();
	record->time = reader->time;
	return NULL;
}

static struct error *add_source(struct column_reader *reader)
{
	struct cursor *extras = &reader->columns[COLUMN_EXTRAS];
	struct sample_source source = { .key.pid = (int32_t)cursor_varint(extras) };

	source.key.tid = (int32_t)cursor_varint(extras);
	source.key.cgroup = cursor_varint(extras);
	source.key.event = cursor_varint(extras);
	return source.key.event < reader->decoder.layouts.count
		       ? vector_push(&reader->sources, source)
		       : nonsense();
}

struct error *column_reader_next(struct column_reader *reader, struct record *record)
{
	struct cursor *columns = reader->columns, *extras = &columns[COLUMN_EXTRAS];
	uint64_t entry = cursor_varint(&columns[COLUMN_SOURCES]),
		 number = (entry >> 1) - FIRST_SOURCE;

	reader->time =
		time_after(reader->time, reader->start, cursor_varint(&columns[COLUMN_TIMES]));
	if (entry == OTHER_RECORD)
		return get_other(reader, record);
	if (entry >> 1 == NEW_SOURCE) {
		number = reader->sources.count;
		TRY(add_source(reader));
	}
	if (number >= reader->sources.count)
		return nonsense();

	struct sample_source *source = &reader->sources.items[number];

	/* Clearing all of the record each time would take as long as the rest. */
	if (record->type != PERF_RECORD_SAMPLE)
		*record = (struct record){ .type = PERF_RECORD_SAMPLE };
	source->period = cursor_near(&columns[COLUMN_PERIODS], source->period);
	record->pid = source->key.pid;
	record->tid = source->key.tid;
	record->cpu = (uint32_t)cursor_varint(&columns[COLUMN_CPUS_OF_SAMPLES]) - 1;
	record->time = reader->time;
	record->layout = &reader->decoder.layouts.items[source->key.event];
	record->sample.period = source->period;
	record->sample.cgroup = source->key.cgroup;
	record->sample.items = record->sample.raw = (struct cursor){};
	if (entry & 1) {
		record->sample.items = cursor_split(extras, cursor_varint(extras));
		record->sample.raw = cursor_split(extras, cursor_varint(extras));
	}
	return extras->overrun || columns[COLUMN_PERIODS].overrun ? nonsense() : NULL;
}

static struct error *add_callee(struct column_reader *reader, struct known_frame *caller,
				uint32_t callee)
{
	if (!caller->first_callee) {
		caller->first_callee = callee;
		return NULL;
	}
	if (!caller->later_callees) {
		TRY(vector_push(&reader->callee_lists, (u32_vector){}));
		caller->later_callees = reader->callee_lists.count;
	}
	return vector_push(&reader->callee_lists.items[caller->later_callees - 1], callee);
}

/* Moves @frame to a callee that it has not had before. */
static struct error *learn_callee(struct column_reader *reader, uint32_t *frame)
{
	struct cursor *frames = &reader->columns[COLUMN_FRAMES];
	uint32_t caller = *frame;
	uint64_t next = cursor_varint(frames);

	if (next == NEW_FRAME) {
		uint64_t address = cursor_near(frames, reader->frames.items[caller].address);

		next = reader->frames.count;
		TRY(vector_push(&reader->frames, (struct known_frame){ .address = address }));
	}
	if (next >= reader->frames.count || frames->overrun)
		return nonsense();
	*frame = next;
	return add_callee(reader, &reader->frames.items[caller], next);
}

static ALWAYS_INLINE struct error *take_step(struct column_reader *reader, uint64_t step,
					     uint32_t *frame)
{
	const struct known_frame *known = &reader->frames.items[*frame];
	uint64_t rank = step - FIRST_RANK;

	if (!rank && known->first_callee) {
		*frame = known->first_callee;
		return NULL;
	}
	if (UNLIKELY(step == NEW_CALLEE))
		return learn_callee(reader, frame);
	if (!known->later_callees)
		return nonsense();

	const u32_vector *later = &reader->callee_lists.items[known->later_callees - 1];

	if (rank - 1 >= later->count)
		return nonsense();
	*frame = later->items[rank - 1];
	return NULL;
}

struct error *column_reader_stack(struct column_reader *reader, struct record *record)
{
	uint64_t *end = reader->chain + ARRAY_SIZE(reader->chain), *first = end;
	struct cursor steps = reader->columns[COLUMN_STEPS];
	uint32_t frame = 0;

	for (uint64_t step; (step = cursor_varint(&steps)) != END_OF_STACK;) {
		TRY(first > reader->chain ? take_step(reader, step, &frame) : nonsense());
		*--first = reader->frames.items[frame].address;
	}
	reader->columns[COLUMN_STEPS] = steps;
	record->misc = end - first < 2 || first[0] == PERF_CONTEXT_USER ? PERF_RECORD_MISC_USER
									: PERF_RECORD_MISC_KERNEL;
	record->sample.ip = end - first < 2 ? 0 : first[1];
	if (!(record->layout->sample_type & PERF_SAMPLE_CALLCHAIN))
		first = end;
	record->sample.chain = cursor_over(first, (end - first) * sizeof(*first), false);
	return steps.overrun ? nonsense() : NULL;
}

/* Only a stack that teaches a new callee must be followed. */
struct error *column_reader_skip_stack(struct column_reader *reader)
{
	struct cursor *column = &reader->columns[COLUMN_STEPS];
	const uint8_t *end = column->left ? memchr(column->at, END_OF_STACK, column->left) : NULL;
	uint32_t frame = 0;

	if (!end)
		return nonsense();

	struct cursor steps = cursor_split(column, end + 1 - column->at);
	const uint8_t *last_new = memrchr(steps.at, NEW_CALLEE, steps.left);

	while (last_new && steps.left && steps.at <= last_new)
		TRY(take_step(reader, cursor_varint(&steps), &frame));
	return NULL;
}
