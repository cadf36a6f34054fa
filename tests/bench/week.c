/*
 * week FILE DIR: makes an archive of a week of 16 busy CPUs at 19 Hz. The first samples of FILE are
 * spread over five minutes, and each segment holds those.
 */
#include <stdio.h>

#include "archive/folder.h"
#include "archive/segment_writer.h"
#include "perfdata/reader.h"

#define CPUS 16
#define FREQUENCY 19
#define SEGMENT_LENGTH (300 * SECOND)
#define CHUNK_LENGTH (4 * SECOND)
#define WEEK (7 * DAY)
#define ORIGIN SECOND

static void check(struct error *error)
{
	if (!error)
		return;
	fprintf(stderr, "week: %s\n", error->message);
	exit(EXIT_FAILURE);
}

static struct error *add_slowed(void *context, const struct record *record)
{
	struct session *session = context;
	struct record slowed = *record;

	slowed.time = ORIGIN + session->samples * SECOND / CPUS / FREQUENCY;
	if (record->type == PERF_RECORD_SAMPLE) {
		slowed.cpu = session->samples % CPUS;
		slowed.sample.period = SECOND / FREQUENCY;
	}
	return slowed.time < ORIGIN + SEGMENT_LENGTH ? session_add_record(session, &slowed) : NULL;
}

static void load(struct session *session, const char *path, const struct host *host)
{
	AUTO(contents_deinit) struct contents contents = {};
	struct perfdata_reader *reader;

	check(perfdata_open(path, &session->recording, &contents, &session->notes, &reader));
	session->recording.cpus_available = session->recording.cpus_watched = CPUS;
	session->recording.events.items->attr.sample_freq = FREQUENCY;
	check(session_begin(session, host, (struct binaries_config){}));
	for (bool done = false; !done;)
		check(perfdata_read(reader, add_slowed, session, &done));
	perfdata_close(reader);
	check(history_finish(&session->history, ORIGIN + SEGMENT_LENGTH));
}

static void encode_chunks(struct session *session, struct buffer *chunks)
{
	struct segment_writer *writer;

	check(segment_writer_new(session, (struct segment_head){ .clock = ORIGIN },
				 session->recording.events.count, chunks, &writer));
	chunks->size = 0;
	for (uint64_t from = 0; from < SEGMENT_LENGTH; from += CHUNK_LENGTH) {
		slice_vector slices = history_slices_in(
			&session->history, (struct time_range){ from, from + CHUNK_LENGTH });

		check(segment_writer_take(writer, &slices));
		for (bool lacks_names = true; lacks_names;
		     check(workspace_settle(session->workspace)))
			check(segment_writer_add_names(writer, &lacks_names));
		check(segment_writer_flush(writer, chunks));
	}
	segment_writer_close(writer, chunks);
	segment_writer_free(writer);
}

int main(int count, char **arguments)
{
	AUTO(workspace_deinit) struct workspace workspace;
	AUTO(folder_close) struct folder folder = FOLDER_CLOSED;
	AUTO_BUFFER struct buffer chunks = {};
	const struct host host = THIS_HOST;
	uint64_t end = clock_read(CLOCK_REALTIME) / SEGMENT_LENGTH * SEGMENT_LENGTH;
	struct session *session;

	check(workspace_init(&workspace));
	check(count == 3 ? NULL : error_usage("give FILE and DIR"));
	check(session_new(&workspace, &(struct session_options){}, &session));
	load(session, arguments[1], &host);
	encode_chunks(session, &chunks);
	check(folder_open(&folder, arguments[2], (struct archive_limits){ WEEK, 100 * GIB },
			  &session->notes));
	for (uint64_t wall = end - WEEK; wall < end; wall += SEGMENT_LENGTH) {
		struct segment_head head = { .wall = wall, .clock = ORIGIN };
		AUTO_BUFFER struct buffer file = {};

		segment_head_encode(&file, head, &session->recording);
		buffer_add(&file, chunks.data, chunks.size);
		check(folder_append(&folder, head, &file));
	}
	return 0;
}
