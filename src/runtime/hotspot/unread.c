#include "runtime/hotspot/unread.h"

#include "host/tasks.h"

/* A process is judged by at least this many stacks, of which a quarter may be in doubt. */
#define ENOUGH_STACKS 16

/* What the numbers of an instance mean. */
enum { STACKS, DOUBTFUL_STACKS, IS_CMDLINE_SEARCHED, KEEPS_FRAME_POINTERS };

/* Stale words on a stack can look like a skipped frame, so the flag itself has the last word. */
static bool skips_callers(struct runtime_instance *instance, const struct process *process)
{
	static const char flag[] = "-XX:+PreserveFramePointer";
	const struct runtimes *all = instance->image->runtime->all;
	uint64_t *numbers = instance->numbers;
	AUTO_BUFFER struct buffer words = {};

	if (numbers[STACKS] < ENOUGH_STACKS || numbers[DOUBTFUL_STACKS] <= numbers[STACKS] / 4)
		return false;
	if (!numbers[IS_CMDLINE_SEARCHED] && all->may_read_cmdlines &&
	    host_task_cmdline(all->machine->host, process->pid, &words))
		numbers[KEEPS_FRAME_POINTERS] =
			memmem(words.data, words.size, flag, strlen(flag)) != NULL;
	numbers[IS_CMDLINE_SEARCHED] = true;
	return !numbers[KEEPS_FRAME_POINTERS];
}

void cut_unread_java(struct runtime_instance *instance, struct runtime_chain *chain)
{
	uint32_t first = 0;

	while (first < chain->count && !binary_is_jit(chain->frames[first].binary))
		first++;
	if (first == chain->count || chain->cut == CUT_TOO_DEEP || chain->cut == CUT_AT_LIMIT)
		return;
	if (chain->cut && binary_is_jit(chain->frames[chain->count - 1].binary))
		chain->cut = CUT_IN_JAVA;
	instance->numbers[STACKS]++;
	instance->numbers[DOUBTFUL_STACKS] += chain->cut == CUT_IN_JAVA || chain->may_skip_callers;
	if (skips_callers(instance, chain->process)) {
		chain->user_count -= chain->count - (first + 1);
		chain->count = first + 1;
		chain->cut = CUT_IN_JAVA;
	}
}
