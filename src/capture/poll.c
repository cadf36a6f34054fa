/* Moves what is new in the rings to the sorter. */
#include "capture/internal.h"

#include "record/wall_clock.h"

/* A record gets its time a little before it shows in its ring. */
#define WRITER_SLACK (3 * MILLISECOND)
#define SMALLEST_BLOCK (16 * KIB)

/* The open ring after @ring, or after NULL the first. */
static struct ring *next_ring(const struct capture *capture, enum purpose purpose,
			      struct ring *ring)
{
	struct ring *rings = capture->rings[purpose].by_cpu;

	for (size_t cpu = ring ? (size_t)(ring - rings) + 1 : 0; rings && cpu < cpu_slots(capture);
	     cpu++)
		if (rings[cpu].page)
			return &rings[cpu];
	return NULL;
}

static uint32_t cpu_of(const struct capture *capture, enum purpose purpose, const struct ring *ring)
{
	return ring - capture->rings[purpose].by_cpu;
}

static size_t mark_rings(struct capture *capture, enum purpose purpose, struct capture_poll *poll)
{
	size_t bytes = 0;

	for (struct ring *ring = NULL; (ring = next_ring(capture, purpose, ring));) {
		bytes += ring_mark(ring);
		poll->rings += purpose != FOR_METADATA;
	}
	return bytes;
}

static struct error *take_samples(struct capture *capture, enum purpose purpose,
				  struct block *block, struct capture_poll *poll)
{
	for (struct ring *ring = NULL; (ring = next_ring(capture, purpose, ring));) {
		struct ring_yield yield;

		TRY(ring_take(ring, capture->kernel, block, &capture->records, &yield));
		TRY(vector_push(&capture->batches,
				(struct batch){ capture->records.count, yield.samples }));
		poll->queued += yield.samples;
		poll->paused += yield.paused;
		if (!yield.overwritten)
			continue;

		struct ring_loss loss = { .ring = ring_number(purpose,
							      cpu_of(capture, purpose, ring)),
					  .overwritten = yield.overwritten };

		TRY(vector_push(&capture->losses, loss));
	}
	return NULL;
}

static bool is_sample(const struct queued_record *record)
{
	return record_header(record->bytes, false).type == PERF_RECORD_SAMPLE;
}

/* Each ring keeps the same fraction of its samples, so that the shares in the profile hold. */
static struct error *queue_samples(struct capture *capture, struct sorter *sorter,
				   struct block *block, uint64_t quota, struct capture_poll *poll)
{
	uint64_t total = poll->queued, seen = 0, skipped = 0;
	size_t at = 0;

	poll->skipped = saturating_sub(total, quota);
	poll->queued -= poll->skipped;
	vector_for_each(batch, &capture->batches) {
		seen += batch->samples;

		uint64_t due = poll->skipped ? seen * poll->skipped / total : 0;

		for (; at < batch->end; at++) {
			const struct queued_record *record = &capture->records.items[at];

			if (skipped < due && is_sample(record))
				skipped++;
			else
				TRY(sorter_queue(sorter, block, record->bytes,
						 record->time + capture->clock_offset));
		}
	}
	return NULL;
}

static void report_loss(struct capture_poll *poll, uint64_t since)
{
	if (!poll->metadata_lost_since || since < poll->metadata_lost_since)
		poll->metadata_lost_since = MAX(since, 1);
}

static struct error *note_fork(struct capture *capture, const void *bytes)
{
	struct record record;

	if (!record_decode(&capture->decoder, bytes, &record) || record.pid == record.parent.pid)
		return NULL;
	return map_set(&capture->covered, (uint32_t)record.pid, true);
}

static struct error *queue_metadata(struct capture *capture, struct ring *ring,
				    struct sorter *sorter, struct block *block,
				    struct capture_poll *poll)
{
	uint64_t whole_until = capture->polled[0];
	struct ring_yield yield;
	size_t used = 0;

	capture->records.count = 0;
	TRY(ring_take(ring, capture->kernel, block, &capture->records, &yield));
	vector_for_each(record, &capture->records) {
		struct perf_event_header header = record_header(record->bytes, false);

		if (header.type == PERF_RECORD_KSYMBOL)
			record->time = record_peek_time(&capture->decoder, record->bytes);
		record->time += capture->clock_offset;
		if ((used += header.size) + ring->shape.largest_record <= ring->shape.size)
			whole_until = record->time;
		if (header.type == PERF_RECORD_LOST) {
			if (!ring->owes_loss)
				report_loss(poll, capture->polled[1]);
			ring->owes_loss = false;
			continue;
		}
		if (header.type == PERF_RECORD_FORK && capture->target == TARGET_USER &&
		    !capture->filters_cpus)
			TRY(note_fork(capture, record->bytes));
		/* A nanosecond early, to come before a sample of the same time. */
		TRY(sorter_queue(sorter, block, record->bytes, saturating_sub(record->time, 1)));
	}
	/* The kernel owns up to a loss only with the next record, which may be long in coming. */
	if (yield.was_full) {
		report_loss(poll, whole_until);
		ring->owes_loss = true;
	}
	return NULL;
}

static struct error *drain(struct capture *capture, struct sorter *sorter, struct block *block,
			   uint64_t quota, struct capture_poll *poll)
{
	capture->records.count = capture->batches.count = 0;
	for (enum purpose purpose = FOR_SAMPLES; purpose < RING_PURPOSES; purpose++)
		TRY(take_samples(capture, purpose, block, poll));
	TRY(queue_samples(capture, sorter, block, quota, poll));
	for (struct ring *ring = NULL; (ring = next_ring(capture, FOR_METADATA, ring));)
		TRY(queue_metadata(capture, ring, sorter, block, poll));
	return NULL;
}

/* Sums what the events that write to one ring say of their losses since they were opened. */
static uint64_t read_losses(const struct capture *capture, enum purpose purpose, uint32_t cpu)
{
	struct {
		struct counter_value count;
		uint64_t lost;
	} reading;
	uint64_t lost = 0;

	vector_for_each(attachment, &capture->attachments)
		vector_for_each(event, &attachment->fds) {
			const struct evsel *evsel = &capture->evsels.items[event->evsel];

			if (evsel->purpose == purpose && event->cpu == cpu &&
			    counts_its_losses(capture, evsel) &&
			    capture->kernel->read(capture->kernel, event->fd, &reading,
						  sizeof(reading)) == sizeof(reading))
				lost += reading.lost;
		}
	return lost;
}

/*
 * Some kernels also count the ticks that a clock has missed as lost, although the next sample's
 * period includes their time. So the events are asked only where a ring can really owe a loss.
 */
static struct error *add_unannounced_losses(struct capture *capture, enum purpose purpose)
{
	for (struct ring *ring = NULL; (ring = next_ring(capture, purpose, ring));) {
		if (!ring_ends_full(ring))
			continue;

		uint32_t cpu = cpu_of(capture, purpose, ring);
		struct ring_loss loss = { .ring = ring_number(purpose, cpu),
					  .lost = saturating_sub(read_losses(capture, purpose, cpu),
								 ring->announced_losses) };

		ring->announced_losses += loss.lost;
		TRY(vector_push(&capture->losses, loss));
	}
	return NULL;
}

/* Few distinct sizes let the sorter reuse its blocks, whose pages are already there. */
static size_t block_size_for(size_t bytes)
{
	size_t size = SMALLEST_BLOCK;

	while (size < bytes && size <= SIZE_MAX / 2)
		size *= 2;
	return MAX(size, bytes);
}

bool capture_read_wall_clock(struct capture *capture)
{
	uint64_t before = capture_now(capture), wall = capture->kernel->wall_time(capture->kernel);

	if (capture_now(capture) - before > MILLISECOND)
		return false;
	recording_note_wall_clock(capture->recording, before, wall);
	return true;
}

struct error *capture_poll(struct capture *capture, struct sorter *sorter, uint64_t quota,
			   struct capture_poll *poll)
{
	uint64_t now = capture_now(capture), blind_since = 0;
	struct block *block;
	size_t bytes = 0;

	*poll = (struct capture_poll){ .time = saturating_sub(now, WRITER_SLACK),
				       .losses = &capture->losses };
	capture->losses.count = 0;
	capture_read_wall_clock(capture);

	/* Metadata is marked last, so that it has all that the marked samples depend on. */
	for (enum purpose purpose = FOR_SAMPLES; purpose < RING_PURPOSES; purpose++)
		bytes += mark_rings(capture, purpose, poll);
	bytes += mark_rings(capture, FOR_METADATA, poll);
	if (bytes) {
		TRY(sorter_new_block(sorter, block_size_for(bytes), &block));

		struct error *error = drain(capture, sorter, block, quota, poll);

		block->open = false;
		TRY(error);
	}
	for (enum purpose purpose = FOR_SAMPLES; capture->has_stopped && purpose < RING_PURPOSES;
	     purpose++)
		TRY(add_unannounced_losses(capture, purpose));
	if (capture->bpf)
		capture->bpf->control->generation++;
	capture->polled[1] = capture->polled[0];
	capture->polled[0] = now;
	capture->tasks_are_in_doubt |= capture->filters_cpus && poll->metadata_lost_since;
	TRY(upkeep_run(capture, now, &blind_since));
	if (blind_since)
		report_loss(poll, blind_since);
	capture->tasks_are_in_doubt |= capture->filters_cpus && blind_since;
	return NULL;
}
