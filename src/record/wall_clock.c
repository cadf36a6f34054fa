#include "record/wall_clock.h"

/* Less than half a slice shows nowhere, and may only be a delay between reading the two clocks. */
#define SMALLEST_STEP (50 * MILLISECOND)
/* perf reads its two clocks less exactly, and an archive rounds its times. */
#define OFFSET_TOLERANCE SECOND

/* A stretch of time without a step. There is one more than there are steps. */
struct stretch {
	struct time_range times;
	uint64_t offset;
};

static struct stretch stretch_at(const struct recording *recording, size_t index)
{
	const struct clock_step *steps = recording->clock_steps;
	uint64_t from = index ? steps[index - 1].time : 0;

	if (index < recording->clock_step_count)
		return (struct stretch){ { from, steps[index].time }, steps[index].offset_before };
	return (struct stretch){ { from, UINT64_MAX },
				 recording->wall_reference - recording->clock_reference };
}

static uint64_t distance(uint64_t offset, uint64_t other)
{
	return MIN(offset - other, other - offset);
}

void recording_add_clock_step(struct recording *recording, struct clock_step step)
{
	struct clock_step *steps = recording->clock_steps;

	if (recording->clock_step_count == MAX_CLOCK_STEPS)
		memmove(steps, steps + 1, --recording->clock_step_count * sizeof(*steps));
	steps[recording->clock_step_count++] = step;
}

void recording_note_wall_clock(struct recording *recording, uint64_t time, uint64_t wall)
{
	uint64_t offset = recording->wall_reference - recording->clock_reference;

	if (recording->wall_reference && distance(offset, wall - time) < SMALLEST_STEP)
		return;
	if (recording->wall_reference)
		recording_add_clock_step(recording, (struct clock_step){ time, offset });
	recording->wall_reference = wall;
	recording->clock_reference = time;
}

void recording_forget_clock_steps(struct recording *recording, uint64_t time)
{
	while (recording->clock_step_count) {
		struct clock_step last = recording->clock_steps[recording->clock_step_count - 1];

		if (last.time < time)
			return;
		recording->clock_step_count--;
		recording->clock_reference = last.time;
		recording->wall_reference = last.time + last.offset_before;
	}
}

uint64_t recording_wall_time(const struct recording *recording, uint64_t time)
{
	size_t index = PARTITION_POINT(i, recording->clock_step_count,
				       recording->clock_steps[i].time <= time);

	return recording->wall_reference ? time + stretch_at(recording, index).offset : 0;
}

static struct time_range shifted(struct time_range range, uint64_t offset)
{
	return (struct time_range){ range.from + offset, range.to + offset };
}

struct time_range recording_wall_range(const struct recording *recording, struct time_range times)
{
	uint64_t start = recording_wall_time(recording, times.from);
	struct time_range wall = { start, start };

	for (size_t i = 0; i <= recording->clock_step_count; i++) {
		struct stretch stretch = stretch_at(recording, i);
		struct time_range part = time_range_overlap(stretch.times, times);

		if (time_range_length(part))
			wall = time_range_union(wall, shifted(part, stretch.offset));
	}
	return wall;
}

struct time_range recording_range_of_wall(const struct recording *recording, struct time_range wall,
					  struct time_range within)
{
	struct time_range times = { within.to, within.to };

	for (size_t i = 0; i <= recording->clock_step_count; i++) {
		struct stretch stretch = stretch_at(recording, i);
		struct time_range part = time_range_overlap(stretch.times, within);

		if (!time_range_length(part))
			continue;
		part = time_range_overlap(shifted(part, stretch.offset), wall);
		if (time_range_length(part))
			times = time_range_union(times, shifted(part, -stretch.offset));
	}
	return times;
}

bool recording_had_offset(const struct recording *recording, uint64_t offset)
{
	for (size_t i = 0; recording->wall_reference && i <= recording->clock_step_count; i++)
		if (distance(stretch_at(recording, i).offset, offset) <= OFFSET_TOLERANCE)
			return true;
	return false;
}

bool recordings_share_offset(const struct recording *one, const struct recording *other)
{
	for (size_t i = 0; one->wall_reference && i <= one->clock_step_count; i++)
		if (recording_had_offset(other, stretch_at(one, i).offset))
			return true;
	return false;
}
