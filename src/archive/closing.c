#include "archive/closing.h"

#include <malloc.h>

#include "archive/summing.h"

#define GROUP_LENGTH HOUR
/* Adding up takes about 150 bytes for each entry, so a busy machine has shorter groups. */
#define GROUP_ENTRIES 500000

typedef VECTOR(struct sums) sums_vector;

static void sums_vector_free(sums_vector *all)
{
	vector_for_each(sums, all)
		sums_deinit(sums);
	vector_free(all);
}

void segment_group_deinit(struct segment_group *group)
{
	vector_free(&group->segments);
}

static int open_segment(const struct folder *folder, struct segment_head head)
{
	return open_regular_nofollow_in(folder->fd, segment_name(head).text);
}

static struct error *append_sums(struct buffer *tail, const struct sums *sums,
				 struct sums_place *place)
{
	size_t start = tail->size;

	TRY(sums_pack(sums, tail));
	place->size = tail->size - start;
	place->entries = sums->entries;
	return NULL;
}

static struct error *count_events(const struct sums *sums, size_t *events)
{
	AUTO(recording_deinit) struct recording recording = {};
	struct cursor file = cursor_over(sums->head.data, sums->head.size, false);

	TRY(segment_head_decode(&file, &(struct segment_head){}, &recording));
	*events = recording.events.count;
	return NULL;
}

/* A group has no gap, and the same events throughout. */
static struct error *join_group(struct segment_group *group, struct closed_segment segment,
				const struct sums *sums, uint64_t end)
{
	size_t events;

	TRY(count_events(sums, &events));
	if (segment.head.wall != group->end || events != group->events ||
	    sums->entries >= GROUP_ENTRIES)
		group->segments.count = 0;
	group->end = end;
	group->events = events;
	return vector_push(&group->segments, segment);
}

static bool is_full(const struct segment_group *group)
{
	uint64_t entries = 0;

	vector_for_each(segment, &group->segments)
		entries += segment->sums.entries;
	return group->end - group->segments.items->head.wall >= GROUP_LENGTH ||
	       entries >= GROUP_ENTRIES;
}

/* Takes over @last, which is not on the disk yet. */
static struct error *sum_group(const struct folder *folder, const struct segment_group *group,
			       struct sums *last, struct sums *sums)
{
	AUTO(sums_vector_free) sums_vector parts = {};

	TRY(vector_fill(&parts, group->segments.count));
	*vector_last(&parts) = TAKE_OR(*last, (struct sums){});
	for (size_t i = 0; i + 1 < parts.count; i++) {
		AUTO_CLOSE int fd = open_segment(folder, group->segments.items[i].head);

		TRY(sums_read(&parts.items[i], fd, group->segments.items[i].sums));
	}
	return sum_sums(sums, parts.items, parts.count);
}

static struct error *sum_segment(const struct folder *folder, struct segment_head head,
				 struct sums *sums, uint64_t *end)
{
	AUTO_CLOSE int fd = open_segment(folder, head);
	AUTO_BUFFER struct buffer file = {};

	if (!read_part(fd, 0, folder->segment_size, &file))
		return error_new("the segment cannot be read again");
	return sum_samples(sums, cursor_over(file.data, file.size, false),
			   &(struct summing){ .ranges = { ALL_TIME } }, end);
}

static struct error *add_sums(const struct folder *folder, struct segment_head head,
			      struct segment_group *group, struct buffer *tail,
			      struct sums_place *places)
{
	AUTO(sums_deinit) struct sums own = {}, all = {};
	struct closed_segment closed = { head, { .offset = folder->segment_size, .segments = 1 } };
	uint64_t end = 0;

	TRY(sum_segment(folder, head, &own, &end));
	TRY(append_sums(tail, &own, &closed.sums));
	places[SUMS_OF_SEGMENT] = closed.sums;
	TRY(join_group(group, closed, &own, end));
	if (!is_full(group))
		return NULL;

	AUTO(segment_group_deinit)
	struct segment_group full = TAKE_OR(*group, (struct segment_group){});
	struct sums_place place = { .segments = full.segments.count,
				    .lead = head.wall - full.segments.items->head.wall };

	if (place.segments == 1)
		return NULL;
	TRY(sum_group(folder, &full, &own, &all));
	TRY(append_sums(tail, &all, &place));
	places[SUMS_OF_GROUP] = place;
	return NULL;
}

struct error *close_segment(struct folder *folder, struct segment_head head,
			    const struct buffer *summary, struct segment_group *group)
{
	AUTO_BUFFER struct buffer tail = {}, body = {};
	struct sums_place places[SUMS_KINDS] = {};

	TRY(buffer_check(summary));
	/*
	 * A reader makes the sums that are missing, as when the limits have removed part of a
	 * group.
	 */
	error_free(add_sums(folder, head, group, &tail, places));
#ifdef __GLIBC__
	/* The recorder would else keep the memory of that for good. */
	malloc_trim(0);
#endif
	buffer_add(&body, summary->data, summary->size);
	sums_places_encode(&body, places);
	chunk_add(&tail, CHUNK_SUMMARY, &body);
	TRY(buffer_check(&tail));
	return folder_append(folder, head, &tail);
}
