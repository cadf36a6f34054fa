/* What the files of a replay offer each other. */
#pragma once

#include "save/replay.h"

/* Gives the record the replay's time, and passes it on. */
void replay_emit(struct replay *replay, uint32_t event, struct record *record);
MUST_CHECK struct error *replay_entry(struct replay *replay, const struct entry *entry);
MUST_CHECK struct error *replay_task_event(struct replay *replay,
					   const struct task_event *task_event);
void replay_forget_exited(struct replay *replay);

/* Gives the serial of the process whose resident memory the span is. */
uint64_t process_of_level(const struct replay *replay, const struct span *level);
/* It is the same in every file that is written of one history. */
uint64_t allocation_id(const struct replay *replay, const struct span *span);
