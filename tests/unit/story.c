#include "story.h"

#include "testing.h"

void story_deinit(struct story *story)
{
	vector_free(&story->samples);
}

static uint32_t pick(struct story *story, uint32_t limit)
{
	return (uint32_t)random_below(&story->seed, limit);
}

static void rename_task(struct story *story, struct story_task *task, bool is_exec)
{
	task->name = pick(story, STORY_NAMES);
	synthetic_comm(story->synthetic, task->pid, task->tid,
		       format_label("task%u", task->name).text, is_exec);
}

static void remap(struct story *story, int32_t pid, uint32_t slot)
{
	uint32_t library = pick(story, STORY_LIBRARIES);

	synthetic_map(story->synthetic, pid, slot, library);
	for (size_t i = 0; i < STORY_TASKS; i++)
		if (story->tasks[i].pid == pid)
			story->tasks[i].libraries[slot] = library;
}

static void end_threads(struct story *story, const struct story_task *leader)
{
	for (struct story_task *task = story->tasks; task < story->tasks + STORY_TASKS; task++)
		if (task != leader && task->pid == leader->tid) {
			synthetic_exit(story->synthetic, task->pid, task->tid);
			*task = (struct story_task){};
		}
}

static void exec(struct story *story, struct story_task *task)
{
	end_threads(story, task);
	rename_task(story, task, true);
	for (uint32_t slot = 0; slot < STORY_SLOTS; slot++)
		remap(story, task->pid, slot);
}

static void end_task(struct story *story, struct story_task *task)
{
	end_threads(story, task);
	synthetic_exit(story->synthetic, task->pid, task->tid);
	*task = (struct story_task){};
}

static void begin_task(struct story *story, struct story_task *task)
{
	const struct story_task *parent = &story->tasks[pick(story, STORY_TASKS)];
	int32_t id = 100 + ++story->last_id;

	if (!parent->pid || parent->pid != parent->tid) {
		task->pid = task->tid = id;
		exec(story, task);
		return;
	}
	*task = *parent;
	task->tid = id;
	task->pid = pick(story, 2) ? id : parent->pid;
	synthetic_fork(story->synthetic, parent->pid, task->pid, id);
}

/* Few addresses, so that stacks are shared and recursion is common. */
static void sample_task(struct story *story, const struct story_task *task)
{
	struct synthetic *synthetic = story->synthetic;
	struct told_sample sample = { synthetic->time, .pid = task->pid, .tid = task->tid,
				      .name = task->name };

	sample.period = pick(story, 500) ? 1 + pick(story, 1000) : UINT64_C(5) << 32;
	sample.cpu = synthetic->cpu = pick(story, SYNTHETIC_CPUS);
	sample.depth = 1 + pick(story, STORY_DEPTH);
	for (size_t i = 0; i < sample.depth; i++) {
		uint32_t slot = pick(story, 3) ? i % STORY_SLOTS : pick(story, STORY_SLOTS);

		sample.addresses[i] = slot_address(slot) + 16 + pick(story, 2);
		sample.libraries[i] = task->libraries[slot];
	}
	synthetic_sample(synthetic, task->pid, task->tid, sample.period, sample.addresses,
			 sample.depth);
	assert_ok(vector_push(&story->samples, sample));
}

void story_tell(struct story *story, uint64_t duration)
{
	struct synthetic *synthetic = story->synthetic;
	uint64_t end = synthetic->time + duration;

	for (; synthetic->time < end; synthetic->time += 1 + pick(story, MILLISECOND / 2)) {
		struct story_task *task = &story->tasks[pick(story, STORY_TASKS)];
		uint32_t fate = pick(story, 400);

		if (!task->pid)
			begin_task(story, task);
		else if (fate == 0)
			end_task(story, task);
		else if (fate == 1)
			rename_task(story, task, false);
		else if (fate == 2)
			remap(story, task->pid, pick(story, STORY_SLOTS));
		else if (fate == 3 && task->pid == task->tid)
			exec(story, task);
		else
			sample_task(story, task);
	}
	synthetic->time = end;
	synthetic_seal(synthetic);
}

void story_end(struct story *story)
{
	for (size_t i = 0; i < STORY_TASKS; i++)
		if (story->tasks[i].pid)
			end_task(story, &story->tasks[i]);
	story->synthetic->time += SLICE_LENGTH;
	synthetic_seal(story->synthetic);
}

static void assert_sample(const struct history *history, struct vma_finder *finder,
			  const struct sample *sample, const struct told_sample *told)
{
	const struct context_key *context = context_at(history, sample->context);
	uint32_t stack = sample->stack;

	assert_int_equal(sample_period(sample, context), told->period);
	assert_int_equal(sample->cpu, told->cpu);
	assert_int_equal(context->comm->thread->tid, told->tid);
	assert_int_equal(context->comm->thread->process->pid, told->pid);
	assert_int_equal(story_number(context->comm->name->text), told->name);
	for (size_t i = 0; i < told->depth; i++) {
		assert_true(stack);

		const struct frame_key *frame = stack_leaf(&history->stacks, stack);

		assert_non_null(frame->binary);
		assert_int_equal(story_number(frame->binary->name->text), told->libraries[i]);

		const struct sampled_vma *vma = vma_finder_find(
			finder, context->maps, frame->binary, frame->copy, frame->offset);

		assert_int_equal(frame->offset - vma->offset + vma->start, told->addresses[i]);
		stack = stack_caller(&history->stacks, stack);
	}
	assert_int_equal(stack, 0);
}

void assert_story_in(const struct story *story, const struct session *session,
		     struct time_range range)
{
	const struct told_sample *told = story->samples.items;
	struct vma_finder finder = {};
	size_t next = PARTITION_POINT(i, story->samples.count, told[i].time < range.from);
	size_t end = PARTITION_POINT(i, story->samples.count, told[i].time < range.to);

	vector_for_each(slice, &session->history.slices)
		vector_for_each(sample, &(*slice)->samples) {
			uint64_t time = (*slice)->start + sample->offset - SYNTHETIC_ORIGIN;

			if (time < range.from || time >= range.to)
				continue;
			assert_true(next < end);
			assert_int_equal(time, told[next].time);
			assert_sample(&session->history, &finder, sample, &told[next++]);
		}
	assert_int_equal(next, end);
}
