#include "perfdata/writer.h"

#include <errno.h>

#include "base/file.h"
#include "perfdata/features_write.h"
#include "perfdata/trailer.h"
#include "record/encode.h"

#define NO_ATTRIBUTE UINT32_MAX
#define LONGEST_UPDATED_NAME 1024
#define MOST_LATE_EVENTS 64

struct perfdata_writer {
	int fd;
	char *name;
	bool is_stream;
	const struct recording *recording;
	struct recording written; /* its events are the file's attributes */
	struct decoder layouts;
	u32_vector attribute_of_event;
	size_t room;		 /* for how many attributes there is, before the data of a file */
	u32_vector attribute_of; /* each counter, or NO_ATTRIBUTE */
	uint32_t cpus;
	struct file_header header;
};

/* What was sampled and how often stays; what the records hold is ptop's one layout. */
static struct perf_event_attr written_attr(const struct event *event)
{
	const struct perf_event_attr *from = &event->attr;

	return (struct perf_event_attr){
		.type = from->type,
		.size = WRITTEN_ATTR_SIZE,
		.config = from->config,
		.config1 = from->config1,
		.config2 = from->config2,
		.bp_type = from->bp_type,
		.sample_period = from->sample_period,
		.freq = from->freq,
		.sample_type = ENCODED_SAMPLE_TYPE | (from->sample_type & ENCODED_OPTIONS) |
			       (event_has_stacks(event) ? PERF_SAMPLE_CALLCHAIN : 0),
		.read_format = ENCODED_READ_FORMAT,
		.inherit = from->inherit,
		.exclude_user = from->exclude_user,
		.exclude_kernel = from->exclude_kernel,
		.exclude_hv = from->exclude_hv,
		.exclude_idle = from->exclude_idle,
		.exclude_host = from->exclude_host,
		.exclude_guest = from->exclude_guest,
		.exclude_callchain_kernel = from->exclude_callchain_kernel,
		.precise_ip = from->precise_ip,
		.sample_id_all = true,
		.use_clockid = from->use_clockid,
		.clockid = from->clockid,
		.sample_max_stack = CHAINS_ARE_FINAL,
	};
}

static struct error *add_attribute(struct perfdata_writer *writer, const struct event *event)
{
	struct perf_event_attr attr = written_attr(event);
	size_t position = writer->written.events.count;

	if (!position)
		attr.mmap = attr.mmap2 = attr.comm = attr.comm_exec = attr.task = true;
	TRY(recording_add_event(&writer->written, &attr, event->name));
	return decoder_add_layout(&writer->layouts, &attr, position);
}

static struct error *add_events(struct perfdata_writer *writer)
{
	for (size_t i = writer->attribute_of_event.count; i < writer->recording->events.count;
	     i++) {
		TRY(vector_push(&writer->attribute_of_event, writer->written.events.count));
		TRY(add_attribute(writer, &writer->recording->events.items[i]));
	}
	return NULL;
}

static bool is_taken(const struct perfdata_writer *writer, uint32_t attribute)
{
	vector_for_each(taken, &writer->attribute_of)
		if (*taken == attribute)
			return true;
	return false;
}

/* In a recording that was loaded from a file, a named counter is among the events already. */
static uint32_t find_attribute(const struct perfdata_writer *writer, const struct counter *counter)
{
	for (uint32_t i = 0; i < writer->recording->events.count; i++) {
		const struct event *event = &writer->recording->events.items[i];

		if (!event->attr.sample_period && event->attr.type == counter->type &&
		    event->attr.config == counter->config && !is_taken(writer, i))
			return i;
	}
	return NO_ATTRIBUTE;
}

static struct error *add_counter(struct perfdata_writer *writer, const struct counter *counter)
{
	const struct perf_event_attr *first = &writer->recording->events.items->attr;
	struct event event = { .name = counter->name,
			       .attr = { .type = counter->type,
					 .config = counter->config,
					 /* Or perf warns that a user-only file has no kernel. */
					 .exclude_kernel = first->exclude_kernel,
					 .use_clockid = first->use_clockid,
					 .clockid = first->clockid } };
	uint32_t attribute = NO_ATTRIBUTE;

	if (counter->role == COUNTER_SAMPLED && counter->event < writer->recording->events.count &&
	    !is_taken(writer, counter->event))
		attribute = counter->event;
	if (counter->role == COUNTER_NAMED &&
	    (attribute = find_attribute(writer, counter)) == NO_ATTRIBUTE) {
		attribute = writer->written.events.count;
		TRY(add_attribute(writer, &event));
	}
	/* Without a trailer, this is how a reader tells what the counters followed. */
	if (attribute != NO_ATTRIBUTE)
		writer->written.events.items[attribute].attr.inherit =
			writer->recording->counts_tasks;
	return vector_push(&writer->attribute_of, attribute);
}

static void put_round(struct buffer *out)
{
	record_end(out, record_begin(out, RECORD_FINISHED_ROUND, 0));
}

static void put_file_attribute(const struct perfdata_writer *writer, struct buffer *out,
			       size_t position)
{
	attr_encode(out, &writer->written.events.items[position].attr);
	buffer_u64(out, sizeof(writer->header) + position * sizeof(uint64_t));
	buffer_u64(out, sizeof(uint64_t));
}

static void put_file_start(struct perfdata_writer *writer, struct buffer *out)
{
	struct file_header *header = &writer->header;
	size_t count = writer->written.events.count;
	size_t spare = writer->recording->events.capacity - writer->recording->events.count;

	writer->room = count + MIN(spare, MOST_LATE_EVENTS);
	*header = (struct file_header){
		.magic = FILE_MAGIC,
		.size = sizeof(*header),
		.attr_size = WRITTEN_ATTR_SIZE + sizeof(struct file_section),
	};
	header->attrs.offset = sizeof(*header) + writer->room * sizeof(uint64_t);
	header->attrs.size = count * header->attr_size;
	header->data.offset = header->attrs.offset + writer->room * header->attr_size;
	/* An empty round, because perf takes a data size of 0 for damage. */
	header->data.size = RECORD_HEADER_SIZE;

	buffer_add(out, header, sizeof(*header));
	for (uint32_t i = 0; i < writer->room; i++)
		buffer_u64(out, encoded_id(i));
	for (uint32_t i = 0; i < count; i++)
		put_file_attribute(writer, out, i);
	buffer_fill(out, 0, (writer->room - count) * header->attr_size);
	put_round(out);
}

/* False if the feature is too large for a record. */
static bool put_feature_record(struct buffer *out, unsigned feature,
			       const struct feature_sources *sources)
{
	size_t start = record_begin(out, RECORD_FEATURE, 0);

	buffer_u64(out, feature);

	size_t body = out->size;

	feature_encode(out, feature, sources);
	buffer_pad(out, start, sizeof(uint64_t));

	bool fits = out->size - start <= RECORD_MAX_SIZE;

	if (fits && out->size > body)
		record_end(out, start);
	else
		out->size = start;
	return fits;
}

static void put_attribute_records(struct buffer *out, const struct recording *written, size_t first)
{
	for (uint32_t i = first; i < written->events.count; i++) {
		size_t start = record_begin(out, RECORD_ATTR, 0);

		attr_encode(out, &written->events.items[i].attr);
		buffer_u64(out, encoded_id(i));
		record_end(out, start);
	}
}

static void put_name_records(struct buffer *out, const struct recording *written, size_t first)
{
	for (uint32_t i = first; i < written->events.count; i++) {
		const char *name = written->events.items[i].name;
		size_t start = record_begin(out, RECORD_EVENT_UPDATE, 0);

		buffer_u64(out, EVENT_UPDATE_NAME);
		buffer_u64(out, encoded_id(i));
		buffer_add(out, name, strnlen(name, LONGEST_UPDATED_NAME));
		buffer_u8(out, 0);
		buffer_pad(out, start, sizeof(uint64_t));
		record_end(out, start);
	}
}

static void put_tracing_record(struct buffer *out, const struct buffer *data)
{
	size_t start = record_begin(out, RECORD_TRACING_DATA, 0);

	buffer_u32(out, ROUND_UP(data->size, sizeof(uint64_t)));
	buffer_u32(out, 0);
	record_end(out, start);
	buffer_add(out, data->data, data->size);
	buffer_pad(out, start, sizeof(uint64_t));
}

static void put_stream_start(const struct perfdata_writer *writer, struct buffer *out)
{
	const struct contents nothing_yet = {};
	struct feature_sources sources = { writer->recording, &writer->written, &nothing_yet };

	buffer_u64(out, FILE_MAGIC);
	buffer_u64(out, PIPE_HEADER_SIZE);
	put_attribute_records(out, &writer->written, 0);
	for (unsigned feature = FEATURE_HOSTNAME; feature <= FEATURE_LAST_KNOWN; feature++)
		if (!put_feature_record(out, feature, &sources) && feature == FEATURE_EVENT_DESC)
			put_name_records(out, &writer->written, 0);
	if (writer->recording->tracing_data.size)
		put_tracing_record(out, &writer->recording->tracing_data);
}

static struct error *flush(const struct perfdata_writer *writer, struct buffer *bytes)
{
	return write_buffer(writer->fd, writer->name, bytes);
}

static struct error *start_writing(struct perfdata_writer *writer, const char *name)
{
	AUTO_BUFFER struct buffer start = {};

	TRY_ALLOC(writer->name = strdup(name));
	if (!writer->recording->events.count)
		return error_new("cannot write %s: the recording has no events", name);
	TRY(add_events(writer));
	vector_for_each(counter, &writer->recording->counters)
		TRY(add_counter(writer, counter));
	if (writer->is_stream)
		put_stream_start(writer, &start);
	else
		put_file_start(writer, &start);
	return flush(writer, &start);
}

struct error *perfdata_create(int fd, const char *name, bool is_stream,
			      const struct recording *recording, struct perfdata_writer **result)
{
	struct perfdata_writer *writer;

	TRY_ALLOC(writer = malloc(sizeof(*writer)));
	*writer = (struct perfdata_writer){ .fd = fd,
					    .is_stream = is_stream,
					    .recording = recording,
					    .cpus = recording->cpus_available };

	struct error *error = start_writing(writer, name);

	if (error)
		perfdata_writer_free(writer);
	else
		*result = writer;
	return error;
}

void perfdata_writer_free(struct perfdata_writer *writer)
{
	if (!writer)
		return;
	recording_deinit(&writer->written);
	decoder_deinit(&writer->layouts);
	vector_free(&writer->attribute_of_event);
	vector_free(&writer->attribute_of);
	free(writer->name);
	free(writer);
}

const struct record_layout *perfdata_layout(const struct perfdata_writer *writer, uint32_t event)
{
	return &writer->layouts.layouts.items[writer->attribute_of_event.items[event]];
}

static struct error *write_at(const struct perfdata_writer *writer, const void *bytes, size_t size,
			      uint64_t offset)
{
	ssize_t written = pwrite(writer->fd, bytes, size, (off_t)offset);

	if (written != (ssize_t)size)
		return error_system(written < 0 ? errno : EIO, "cannot write %s", writer->name);
	return NULL;
}

static struct error *update_header(const struct perfdata_writer *writer)
{
	return write_at(writer, &writer->header, sizeof(writer->header), 0);
}

/* The header only ever counts records that are there. */
static struct error *write_records(struct perfdata_writer *writer, struct buffer *records)
{
	size_t size = records->size;

	TRY(flush(writer, records));
	writer->header.data.size += size;
	return writer->is_stream ? NULL : update_header(writer);
}

struct error *perfdata_add_late_events(struct perfdata_writer *writer)
{
	AUTO_BUFFER struct buffer bytes = {};
	struct file_section *attrs = &writer->header.attrs;
	size_t first = writer->written.events.count;

	TRY(add_events(writer));
	if (writer->written.events.count == first)
		return NULL;
	if (writer->is_stream) {
		put_attribute_records(&bytes, &writer->written, first);
		put_name_records(&bytes, &writer->written, first);
		return write_records(writer, &bytes);
	}
	if (writer->written.events.count > writer->room)
		return error_new("%s has no room for more than %zu events", writer->name,
				 writer->room);
	for (size_t i = first; i < writer->written.events.count; i++)
		put_file_attribute(writer, &bytes, i);
	TRY(buffer_check(&bytes));
	TRY(write_at(writer, bytes.data, bytes.size, section_end(*attrs)));
	attrs->size += bytes.size;
	return update_header(writer);
}

struct error *perfdata_write(struct perfdata_writer *writer, struct buffer *records)
{
	if (!records->size)
		return buffer_check(records);
	put_round(records);
	return write_records(writer, records);
}

static void put_read(struct buffer *out, const struct record_layout *layout, uint32_t cpu,
		     uint64_t time, struct counter_value total)
{
	uint64_t values[] = { total.value, total.enabled, total.running,
			      encoded_id(layout->event) };
	struct record record = { .type = PERF_RECORD_READ,
				 .pid = NO_TASK,
				 .tid = NO_TASK,
				 .cpu = cpu,
				 .time = time,
				 .layout = layout,
				 .read = cursor_over(values, sizeof(values), false) };

	record_encode(out, &record);
}

struct error *perfdata_write_counters(struct perfdata_writer *writer, uint64_t time,
				      const struct counter_value *totals)
{
	AUTO_BUFFER struct buffer records = {};

	for (size_t i = 0; i < writer->attribute_of.count; i++) {
		uint32_t attribute = writer->attribute_of.items[i];

		for (uint32_t cpu = 0; attribute != NO_ATTRIBUTE && cpu < writer->cpus; cpu++)
			put_read(&records, &writer->layouts.layouts.items[attribute], cpu, time,
				 totals ? totals[i * writer->cpus + cpu]
					: (struct counter_value){});
	}
	return write_records(writer, &records);
}

/* The table of sections comes first, and has an entry for each bit that is set in @header. */
static void put_features(struct buffer *out, struct file_header *header,
			 const struct feature_sources *sources)
{
	AUTO_BUFFER struct buffer bytes = {};
	struct file_section sections[FEATURE_LAST_KNOWN + 1];
	size_t count = 0;

	for (unsigned feature = 0; feature <= FEATURE_LAST_KNOWN; feature++) {
		size_t start = bytes.size;

		feature_encode(&bytes, feature, sources);
		if (bytes.size == start)
			continue;
		header->features[feature / 64] |= (uint64_t)1 << (feature % 64);
		sections[count++] = (struct file_section){ start, bytes.size - start };
	}
	for (size_t i = 0; i < count; i++)
		sections[i].offset += section_end(header->data) + count * sizeof(*sections);
	buffer_add(out, sections, count * sizeof(*sections));
	buffer_add(out, bytes.data, bytes.size);
	out->failed |= bytes.failed;
}

struct error *perfdata_finish(struct perfdata_writer *writer, const struct contents *contents)
{
	AUTO_BUFFER struct buffer end = {};
	struct feature_sources sources = { writer->recording, &writer->written, contents };

	if (writer->is_stream) {
		build_ids_encode(&end, contents, RECORD_BUILD_ID);
		return flush(writer, &end);
	}
	put_features(&end, &writer->header, &sources);
	/* This empty section is how a reader knows that a trailer is missing. */
	writer->header.event_types.offset = section_end(writer->header.data) + end.size;
	trailer_encode(&end, writer->recording, contents);
	TRY(flush(writer, &end));
	return update_header(writer);
}
