/*
 * week FILE DIR MINUTES: makes an archive of a week of 16 busy CPUs at 19 Hz, beside 200 threads
 * that each wake every two seconds. Its samples repeat after MINUTES, which divide an hour or are
 * whole hours. It records an hour or more through the real sink, and copies those segments.
 *
 * Each stack is a random walk over the calls in the samples of FILE, so new ones keep coming.
 */
#include <stdio.h>

#include "archive/archive.h"
#include "archive/archiver.h"
#include "archive/folder.h"
#include "perfdata/reader.h"
#include "record/wall_clock.h"
#include "session/wait_site.h"

#define CPUS 16
#define FREQUENCY 19
#define SLEEPERS 200
#define NAP (2 * SECOND)
#define CHUNK_LENGTH (4 * SECOND)
#define WEEK (7 * DAY)
#define ORIGIN SECOND
#define MAX_DEPTH 128

/* The address 0 stands before a root and after a leaf. */
struct call {
	uint64_t caller, callee;
};

struct service {
	struct session *session;
	VECTOR(struct call) calls; /* of all samples, by their callers */
	struct map callers;	   /* the position of the first call, above the number of calls */
	VECTOR(struct record) threads; /* a sample of each, without its chain */
	struct record_layout layout;
	struct span_site sleepers[SLEEPERS];
	uint64_t samples, naps, random;
	uint64_t cycle; /* The samples repeat after so many. */
};

static void check(struct error *error)
{
	if (!error)
		return;
	fprintf(stderr, "week: %s\n", error->message);
	exit(EXIT_FAILURE);
}

static struct error *learn_record(struct service *service, const struct record *record)
{
	struct record copy = *record;
	uint64_t caller = 0, callee;

	copy.time = ORIGIN;
	if (record->type != PERF_RECORD_SAMPLE)
		return record->type == PERF_RECORD_EXIT
			       ? NULL
			       : session_add_record(service->session, &copy);
	for (size_t left = record->sample.chain.left; left;
	     left -= sizeof(callee), caller = callee) {
		memcpy(&callee, record->sample.chain.at + left - sizeof(callee), sizeof(callee));
		TRY(vector_push(&service->calls, (struct call){ caller, callee }));
	}
	service->layout = *record->layout;
	TRY(vector_push(&service->calls, (struct call){ caller, 0 }));
	vector_for_each(thread, &service->threads)
		if (thread->tid == record->tid)
			return NULL;
	return record->tid == record->pid
		       ? NULL
		       : vector_push(&service->threads, (struct record){ .type = PERF_RECORD_SAMPLE,
									 .pid = record->pid,
									 .tid = record->tid });
}

static struct error *learn(void *context, struct record *records, size_t count)
{
	for (size_t i = 0; i < count; i++)
		TRY(learn_record(context, &records[i]));
	return NULL;
}

static void load(struct service *service, const char *path, const struct host *host)
{
	AUTO(contents_deinit) struct contents contents = {};
	struct session *session = service->session;
	struct perfdata_reader *reader;

	check(perfdata_open(path, &session->recording, &contents, &session->notes, &reader));
	session->recording.cpus_available = session->recording.cpus_watched = CPUS;
	session->recording.events.items->attr.sample_freq = FREQUENCY;
	check(session_begin(session, host, (struct binaries_config){}));
	history_start(&session->history, ORIGIN);
	for (bool done = false; !done;)
		check(perfdata_read(reader, learn, service, &done));
	perfdata_close(reader);
	check(service->threads.count ? NULL : error_new("%s has no samples of threads", path));
	vector_sort(&service->calls, compare_times);
	for (uint64_t i = 0; i < service->calls.count; i++) {
		uint64_t caller = service->calls.items[i].caller;

		check(map_set(&service->callers, caller,
			      (map_get(&service->callers, caller) ?: i << 32) + 1));
	}
}

static uint64_t random_below(struct service *service, uint64_t limit)
{
	service->random = service->random * 6364136223846793005 + 1442695040888963407;
	return (service->random >> 32) * limit >> 32;
}

/* The sample's chain is in @chain, which has room for MAX_DEPTH. */
static struct record walk(struct service *service, uint64_t time, uint64_t *chain)
{
	struct record sample =
		service->threads.items[random_below(service, service->threads.count)];
	uint64_t *end = chain + MAX_DEPTH, *first = end;

	for (uint64_t at = 0; first > chain; *--first = at) {
		uint64_t calls = map_get(&service->callers, at);

		at = service->calls.items[(calls >> 32) + random_below(service, (uint32_t)calls)]
			     .callee;
		if (!at)
			break;
	}
	sample.misc = *first == PERF_CONTEXT_USER ? PERF_RECORD_MISC_USER : PERF_RECORD_MISC_KERNEL;
	sample.time = time;
	sample.cpu = service->samples % CPUS;
	sample.layout = &service->layout;
	sample.sample.ip = end - first > 1 ? first[1] : 0;
	sample.sample.period = SECOND / FREQUENCY;
	sample.sample.chain = cursor_over(first, (end - first) * sizeof(*first), false);
	return sample;
}

static void add_sleepers(struct service *service)
{
	struct perf_event_attr attr = { .type = PERF_TYPE_SOFTWARE,
					.config = PERF_COUNT_SW_CONTEXT_SWITCHES,
					.sample_period = 1,
					.sample_type = PERF_SAMPLE_CALLCHAIN };
	struct wait_facts facts = { .state = STATE_SLEEPING, .kind = WAIT_POLL };
	struct session *session = service->session;
	uint64_t chain[MAX_DEPTH];
	struct thread *thread;

	check(recording_add_event(&session->recording, &attr, WAIT_EVENT));
	for (int32_t i = 0; i < SLEEPERS; i++) {
		struct record wait = walk(service, ORIGIN, chain);
		struct record fork = { .type = PERF_RECORD_FORK,
				       .pid = wait.pid,
				       .tid = wait.pid + 100 + i,
				       .parent = { wait.pid, wait.pid } };

		check(machine_apply(&session->machine, &fork, NULL));
		check(machine_get_thread(&session->machine, fork.pid, fork.tid, &thread));
		check(wait_site_of(session, &wait, thread, session->recording.events.count - 1,
				   &facts, &service->sleepers[i]));
	}
}

static void run_until(struct service *service, uint64_t end)
{
	struct session *session = service->session;
	uint64_t chain[MAX_DEPTH], time;

	for (; (time = ORIGIN + service->samples * SECOND / CPUS / FREQUENCY) < end;
	     service->samples++) {
		if (service->samples % service->cycle == 0)
			service->random = 0;

		struct record sample = walk(service, time, chain);

		check(session_add_record(session, &sample));
	}
	for (; (time = ORIGIN + service->naps * NAP / SLEEPERS) < end; service->naps++) {
		struct span nap = { .from = saturating_sub(time, NAP - hash_mix(1, service->naps) %
										 MILLISECOND),
				    .to = time,
				    .site = service->sleepers[service->naps % SLEEPERS],
				    .cpu = service->naps % CPUS };

		check(history_add_span(&session->history, &nap));
	}
	check(history_seal(&session->history, end));
}

static void record(struct service *service, const char *path, struct time_range wall)
{
	struct session *session = service->session;
	struct sink *sink;

	recording_note_wall_clock(&session->recording, ORIGIN, wall.from);
	check(archiver_new(path, (struct archive_limits){ 2 * WEEK, 100 * GIB }, &session->notes,
			   &sink));
	check(sink_begin(sink, session, &session->notes));
	for (uint64_t time = CHUNK_LENGTH; time <= time_range_length(wall); time += CHUNK_LENGTH) {
		run_until(service, ORIGIN + time);
		check(sink_advance(sink, ORIGIN + time));
		history_evict(&session->history, sink->done_until, NULL, NULL);
		check(workspace_settle(session->workspace));
	}
	check(sink_finish(sink));
	sink_free(sink);
}

/* Only its head tells when a segment was. */
static void repeat(struct folder *folder, const char *path, uint64_t interval, uint64_t end)
{
	AUTO(recording_deinit) struct recording recording = {};
	AUTO_BUFFER struct buffer file = {};
	struct segment_head head;

	check(read_segment(path, &file));

	struct cursor rest = cursor_over(file.data, file.size, false);

	check(segment_head_decode(&rest, &head, &recording));
	for (head.wall += interval; head.wall < end; head.wall += interval) {
		AUTO_BUFFER struct buffer copy = {};

		segment_head_encode(&copy, head, &recording);
		buffer_add(&copy, rest.at, rest.left);
		check(folder_append(folder, head, &copy));
	}
}

int main(int count, char **arguments)
{
	AUTO(workspace_deinit) struct workspace workspace;
	AUTO(archive_deinit) struct archive archive = {};
	AUTO(folder_close) struct folder folder = FOLDER_CLOSED;
	const struct host host = THIS_HOST;
	uint64_t start = clock_read(CLOCK_REALTIME) / SECOND * SECOND - WEEK;
	uint64_t seconds = count == 4 ? strtoull(arguments[3], NULL, 10) * 60 : 0;
	uint64_t recorded = MAX(seconds * SECOND, HOUR);
	struct service service = { .cycle = seconds * CPUS * FREQUENCY };

	check(workspace_init(&workspace));
	check(seconds ? NULL : error_usage("give FILE, DIR and MINUTES"));
	check(session_new(&workspace, &(struct session_options){}, &service.session));
	load(&service, arguments[1], &host);
	add_sleepers(&service);
	record(&service, arguments[2], (struct time_range){ start, start + recorded });
	check(archive_open(&archive, arguments[2], &service.session->notes));
	check(folder_open(&folder, arguments[2], (struct archive_limits){},
			  &service.session->notes));
	vector_for_each(segment, &archive.segments)
		repeat(&folder, segment_path(&archive, segment).text, recorded, start + WEEK);
	vector_free(&service.calls);
	vector_free(&service.threads);
	map_deinit(&service.callers);
	return 0;
}
