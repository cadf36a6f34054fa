/*
 * Between the records' clock and the time of day. The two keep their distance until the wall clock
 * is set or the machine is suspended. Each time is given as the wall clock showed it then.
 */
#pragma once

#include "base/clock.h"
#include "record/recording.h"

/* Tells the recording that the wall clock showed @wall at @time, which may reveal a step. */
void recording_note_wall_clock(struct recording *recording, uint64_t time, uint64_t wall);
/* Steps must come in order. Beyond MAX_CLOCK_STEPS, the oldest is forgotten. */
void recording_add_clock_step(struct recording *recording, struct clock_step step);
/* Makes it as it was before any step from @time on. */
void recording_forget_clock_steps(struct recording *recording, uint64_t time);

/* 0 when the recording does not tell. */
uint64_t recording_wall_time(const struct recording *recording, uint64_t time);
/* From the earliest to the latest that the wall clock showed during @times. */
struct time_range recording_wall_range(const struct recording *recording, struct time_range times);
/* The shortest range that has all times of @within at which the wall clock was in @wall. */
struct time_range recording_range_of_wall(const struct recording *recording, struct time_range wall,
					  struct time_range within);
/* Whether the wall clock was at some time about @offset ahead of the records' clock. */
bool recording_had_offset(const struct recording *recording, uint64_t offset);
/* Two recordings of one host are of one boot if they had an offset in common. */
bool recordings_share_offset(const struct recording *one, const struct recording *other);
