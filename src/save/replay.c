#include "save/replay.h"

#include "record/encode.h"

#define EXIT_GRACE (2 * SECOND)
#define MAX_THROTTLE_RECORDS 1000
#define MAX_CGROUPS_REMEMBERED 65536
/* Leaves room in a record for its other fields, the payload aside. */
#define SAMPLE_OVERHEAD 512

/* What the reader knows of a process, and of a thread. */
struct known_process {
	uint64_t serial;
	struct space space;
	uint32_t threads;
	uint64_t job;		    /* its hash, or 0 */
	struct residence residence; /* what has not been written yet, if it has a time */
};

struct known_thread {
	int32_t pid;
	uint64_t process_serial, serial, comm_serial;
};

void replay_init(struct replay *replay, const struct history *history,
		 const struct recording *recording, const struct perfdata_writer *writer)
{
	*replay = (struct replay){
		.history = history, .recording = recording, .writer = writer, .times = ALL_TIME
	};
}

static void free_process(struct known_process *process)
{
	space_clear(&process->space);
	free(process);
}

void replay_deinit(struct replay *replay)
{
	map_for_each(slot, &replay->processes)
		free_process(map_slot_pointer(slot));
	map_for_each(slot, &replay->threads)
		free(map_slot_pointer(slot));
	map_deinit(&replay->processes);
	map_deinit(&replay->threads);
	map_deinit(&replay->cgroups);
	map_deinit(&replay->benches);
	vector_free(&replay->exits);
	vector_free(&replay->frames_seen);
	vector_free(&replay->chain);
	item_writer_deinit(&replay->items);
	space_clear(&replay->modules);
	hit_list_deinit(&replay->hits);
	buffer_deinit(&replay->records);
}

void replay_forget_frames(struct replay *replay)
{
	replay->frames_seen.count = 0;
}

static void emit(struct replay *replay, struct record record)
{
	record.time = replay->time;
	record.layout = record.layout ?: perfdata_layout(replay->writer, 0);
	if (replay->listener)
		replay->listener(replay->context, &record);
	else
		record_encode(&replay->records, &record);
}

/* Finds or adds a zeroed entry of @size bytes. */
static struct error *entry_for(struct map *map, int32_t id, size_t size, void **result)
{
	AUTO_FREE void *entry = NULL;

	if ((*result = map_get_pointer(map, (uint32_t)id)))
		return NULL;
	TRY_ALLOC(entry = calloc(1, size));
	TRY(map_set_pointer(map, (uint32_t)id, entry));
	*result = TAKE(entry);
	return NULL;
}

static void leave_process(struct replay *replay, const struct known_thread *thread)
{
	struct known_process *process = map_get_pointer(&replay->processes, (uint32_t)thread->pid);

	if (process && process->serial == thread->process_serial && !--process->threads) {
		map_remove(&replay->processes, (uint32_t)thread->pid);
		free_process(process);
	}
}

/* Keeps a long recording's memory flat. Samples can follow an EXIT, hence the wait. */
static void forget_exited(struct replay *replay)
{
	size_t count = 0;

	for (; count < replay->exits.count &&
	       replay->exits.items[count].time + EXIT_GRACE < replay->time;
	     count++) {
		const struct thread_end *thread_end = &replay->exits.items[count];
		struct known_thread *thread =
			map_get_pointer(&replay->threads, (uint32_t)thread_end->tid);

		if (thread && thread->comm_serial == thread_end->serial) {
			leave_process(replay, thread);
			map_remove(&replay->threads, (uint32_t)thread_end->tid);
			free(thread);
		}
	}
	vector_splice(&replay->exits, 0, count, 0);
}

/* No parent thread is named: the child's name and maps follow in records of their own. */
static void emit_fork(struct replay *replay, int32_t pid, int32_t tid, int32_t parent)
{
	emit(replay, (struct record){ .type = PERF_RECORD_FORK,
				      .misc = PERF_RECORD_MISC_FORK_EXEC,
				      .pid = pid,
				      .tid = tid,
				      .parent = { parent, NO_TASK } });
}

static bool knows_process(const struct replay *replay, const struct process *process)
{
	const struct known_process *known =
		map_get_pointer(&replay->processes, (uint32_t)process->pid);

	return known && known->serial == process->serial;
}

static struct error *introduce_thread(struct replay *replay, const struct thread *thread,
				      struct known_thread *known)
{
	int32_t pid = thread->process->pid;
	const struct process *parent =
		thread->process->parent ? thread->process->parent->thread->process : NULL;
	struct known_process *process;

	leave_process(replay, known);
	TRY(entry_for(&replay->processes, pid, sizeof(*process), (void **)&process));
	if (process->serial != thread->process->serial) {
		space_clear(&process->space);
		*process = (struct known_process){ .serial = thread->process->serial };
		if (pid > 0)
			emit_fork(replay, pid, pid,
				  parent && knows_process(replay, parent) ? parent->pid : NO_TASK);
	}
	if (thread->tid != pid && thread->tid > 0)
		emit_fork(replay, pid, thread->tid, pid);
	process->threads++;
	*known = (struct known_thread){ pid, process->serial, thread->serial, 0 };
	return NULL;
}

static struct error *introduce_comm(struct replay *replay, const struct comm *comm,
				    struct known_process **process)
{
	const struct thread *thread = comm->thread;
	int32_t pid = thread->process->pid;
	const struct comm *parent = thread->process->parent;
	struct known_thread *known;

	if (parent && !knows_process(replay, thread->process) &&
	    !map_get(&replay->processes, (uint32_t)parent->thread->process->pid))
		TRY(introduce_comm(replay, parent, process));
	/*
	 * A leader may never run, but it names the process, and keeps it one between its workers.
	 */
	if (thread->leader && !knows_process(replay, thread->process))
		TRY(introduce_comm(replay, thread->leader, process));
	TRY(entry_for(&replay->threads, thread->tid, sizeof(*known), (void **)&known));
	*process = map_get_pointer(&replay->processes, (uint32_t)pid);
	if (known->serial != thread->serial || !*process ||
	    (*process)->serial != known->process_serial) {
		TRY(introduce_thread(replay, thread, known));
		*process = map_get_pointer(&replay->processes, (uint32_t)pid);
	}
	if (known->comm_serial == comm->serial)
		return NULL;

	/* An exec ends the other threads for the reader, so it is told only in its right place. */
	bool is_exec = comm->from_exec && comm->serial > known->comm_serial &&
		       (known->comm_serial || (*process)->threads == 1);

	known->comm_serial = comm->serial;
	if (is_exec) {
		space_clear(&(*process)->space);
		(*process)->job = 0;
	}
	if (thread->tid != NO_TASK)
		emit(replay, (struct record){ .type = PERF_RECORD_COMM,
					      .misc = is_exec ? PERF_RECORD_MISC_COMM_EXEC : 0,
					      .pid = pid,
					      .tid = thread->tid,
					      .comm = comm->name->text });
	return NULL;
}

static struct error *replay_task_event(struct replay *replay, const struct task_event *task_event)
{
	const struct thread *thread = task_event->comm->thread;
	int32_t pid = thread->process->pid;
	struct known_process *process;

	replay->time = MAX(replay->time, task_event->time);
	TRY(introduce_comm(replay, task_event->comm, &process));
	if (!task_event->is_exit)
		return NULL;
	emit(replay, (struct record){ .type = PERF_RECORD_EXIT,
				      .pid = pid,
				      .tid = thread->tid,
				      .parent = { pid, thread->tid } });
	return vector_push(
		&replay->exits,
		(struct thread_end){ thread->tid, task_event->comm->serial, replay->time });
}

struct binary_identity replay_identity(const struct binary *binary)
{
	struct binary_identity identity = binary->identity;

	identity.serial = identity.modified = 0;
	if (identity.build_id.size) {
		identity.major = identity.minor = 0;
		identity.inode = identity.generation = 0;
	}
	return identity;
}

static struct error *emit_mapping(struct replay *replay, const struct mapping *mapping,
				  const struct thread *thread)
{
	struct binary_identity identity = replay_identity(mapping->binary);
	bool is_kernel = mapping->binary->traits.is_of_kernel;
	bool has_gnu_id = identity.build_id.size && !build_id_is_of_go(&identity.build_id);
	struct record record = {
		.type = PERF_RECORD_MMAP2,
		.misc = (is_kernel ? PERF_RECORD_MISC_KERNEL : PERF_RECORD_MISC_USER) | (has_gnu_id ? PERF_RECORD_MISC_MMAP_BUILD_ID : 0),
		.pid = is_kernel ? NO_TASK : thread->process->pid,
		.tid = is_kernel ? 0 : thread->tid,
		.mmap = {
			.start = mapping->start,
			.length = mapping->end - mapping->start,
			.offset = identity.kind == BINARY_KERNEL ? identity.extent : mapping->offset,
			.inode = identity.inode,
			.generation = identity.generation,
			.major = identity.major,
			.minor = identity.minor,
			.build_id = identity.build_id,
			.executable = true,
			.path = identity.path,
		},
	};

	if (identity.kind == BINARY_KSYMBOL)
		record =
			(struct record){ .type = PERF_RECORD_KSYMBOL,
					 .ksymbol = { mapping->start, mapping->end - mapping->start,
						      0, identity.path } };
	emit(replay, record);
	return NULL;
}

/* Where the reader will look the frame up, or NULL if that is the kernel's image or nowhere. */
static struct space *space_for(struct replay *replay, struct known_process *process,
			       const struct frame_key *frame)
{
	if (frame->cpumode == PERF_RECORD_MISC_USER)
		return &process->space;
	if (frame->cpumode != PERF_RECORD_MISC_KERNEL ||
	    (frame->mapping && frame->mapping->binary->identity.kind == BINARY_KERNEL))
		return NULL;
	return &replay->modules;
}

/* Takes away a mapping that the reader still has where the sample had none. */
static struct error *emit_hole(struct replay *replay, struct space *space, struct vma vma,
			       const struct thread *thread)
{
	if (space == &replay->modules)
		emit(replay, (struct record){ .type = PERF_RECORD_KSYMBOL,
					      .ksymbol = { vma.start, vma.end - vma.start,
							   KSYMBOL_UNREGISTER, "" } });
	else
		emit(replay,
		     (struct record){ .type = PERF_RECORD_MMAP2,
				      .misc = PERF_RECORD_MISC_USER | PERF_RECORD_MISC_MMAP_DATA,
				      .pid = thread->process->pid,
				      .tid = thread->tid,
				      .mmap = { .start = vma.start,
						.length = vma.end - vma.start,
						.path = "[unknown]" } });
	vma.mapping = NULL;
	return space_map(space, vma);
}

static struct error *introduce_mapping(struct replay *replay, struct space *space,
				       const struct mapping *mapping, const struct thread *thread)
{
	TRY(emit_mapping(replay, mapping, thread));
	if (!space) {
		replay->kernel_serial = mapping->serial;
		return NULL;
	}
	return space_map_new(space, (struct mapping){ .start = mapping->start,
						      .end = mapping->end,
						      .serial = mapping->serial,
						      .account = &replay->mapping_bytes });
}

/*
 * Sends the oldest mapping after @sent that the stack needs and the reader lacks. Oldest first,
 * since a newer one must cover it again where they overlap. Sets @sent to 0 when there is none.
 */
static struct error *introduce_next_mapping(struct replay *replay, uint32_t stack,
					    struct known_process *process,
					    const struct thread *thread, uint64_t *sent)
{
	const struct stacks *stacks = &replay->history->stacks;
	const struct frame_key *oldest = NULL;

	for (; stack; stack = stack_at(stacks, stack)->key.caller) {
		const struct frame_key *frame = &frame_at(stacks, stack_frame(stacks, stack))->key;
		struct space *space = space_for(replay, process, frame);
		const struct vma *vma = space ? space_find(space, frame->address) : NULL;
		uint64_t known = space ? (vma ? vma->mapping->serial : 0) : replay->kernel_serial;

		if (!frame->mapping) {
			if (vma && frame->kind != FRAME_BROKEN)
				TRY(emit_hole(replay, space,
					      (struct vma){ .start = frame->address,
							    .end = frame->address + 1 },
					      thread));
		} else if (frame->mapping->serial != known && frame->mapping->serial > *sent &&
			   (!oldest || frame->mapping->serial < oldest->mapping->serial)) {
			oldest = frame;
		}
	}
	*sent = oldest ? oldest->mapping->serial : 0;
	return oldest ? introduce_mapping(replay, space_for(replay, process, oldest),
					  oldest->mapping, thread)
		      : NULL;
}

static struct error *note_hit(struct replay *replay, uint32_t id, const struct frame_key *frame)
{
	uint64_t bit = (uint64_t)1 << id % 64;

	while (replay->frames_seen.count <= id / 64)
		TRY(vector_push(&replay->frames_seen, 0));
	if (!frame->mapping || replay->frames_seen.items[id / 64] & bit)
		return NULL;
	replay->frames_seen.items[id / 64] |= bit;
	return hit_list_add(&replay->hits, frame, replay->time);
}

static uint64_t marker_of(uint16_t cpumode)
{
	static const uint64_t markers[PERF_RECORD_MISC_CPUMODE_MASK + 1] = {
		[PERF_RECORD_MISC_KERNEL] = PERF_CONTEXT_KERNEL,
		[PERF_RECORD_MISC_USER] = PERF_CONTEXT_USER,
		[PERF_RECORD_MISC_HYPERVISOR] = PERF_CONTEXT_HV,
		[PERF_RECORD_MISC_GUEST_KERNEL] = PERF_CONTEXT_GUEST_KERNEL,
		[PERF_RECORD_MISC_GUEST_USER] = PERF_CONTEXT_GUEST_USER,
	};

	return markers[cpumode] ?: PERF_CONTEXT_GUEST;
}

/* Fills replay->chain with at most @room entries. */
static struct error *build_chain(struct replay *replay, uint32_t stack, size_t room)
{
	const struct stacks *stacks = &replay->history->stacks;

	replay->chain.count = 0;
	for (; stack; stack = stack_at(stacks, stack)->key.caller) {
		uint32_t id = stack_frame(stacks, stack);
		const struct frame_key *frame = &frame_at(stacks, id)->key;

		TRY(note_hit(replay, id, frame));
		if (replay->chain.count + CUT_KINDS > room)
			break;
		if (frame->kind != FRAME_RETURN)
			TRY(vector_push(&replay->chain, marker_of(frame->cpumode)));
		if (frame->kind != FRAME_BROKEN)
			TRY(vector_push(&replay->chain, frame->address));
		/* The cause of a cut is saved as so many further markers, which perf passes over.
		 */
		for (uint32_t i = 0; i < frame_cut(frame); i++)
			TRY(vector_push(&replay->chain, PERF_CONTEXT_USER));
	}
	return NULL;
}

static struct error *introduce_cgroup(struct replay *replay, const struct context_key *context)
{
	if (!context->cgroup ||
	    map_get(&replay->cgroups, context->cgroup_id) == (context->cgroup->hash | 1))
		return NULL;
	if (replay->cgroups.count == MAX_CGROUPS_REMEMBERED)
		map_deinit(&replay->cgroups);
	emit(replay, (struct record){ .type = PERF_RECORD_CGROUP,
				      .cgroup = { context->cgroup_id, context->cgroup->text } });
	return map_set(&replay->cgroups, context->cgroup_id, context->cgroup->hash | 1);
}

static struct error *replay_sample(struct replay *replay, const struct sample *sample,
				   uint32_t native, uint64_t time, uint64_t period)
{
	static const struct frame_key nowhere = { .cpumode = PERF_RECORD_MISC_USER };
	const struct stacks *stacks = &replay->history->stacks;
	const struct context_key *context = context_at(replay->history, sample->context);
	const struct frame_key *leaf = &frame_at(stacks, stack_frame(stacks, native))->key;
	const struct thread *thread = context->comm->thread;
	struct wait_facts wait = context_wait(replay->recording, context);
	struct cursor payload =
		cursor_over(string_text(context->payload),
			    context->payload && !wait.state
				    ? MIN(context->payload->length,
					  RECORD_MAX_SIZE - SAMPLE_OVERHEAD - MAX_SAVED_CMDLINE)
				    : 0,
			    false);
	struct known_process *process;
	size_t room =
		saturating_sub(RECORD_MAX_SIZE - SAMPLE_OVERHEAD - payload.left,
			       context->job ? MIN(context->job->length, MAX_SAVED_CMDLINE) : 0);
	uint64_t sent = 0;

	/* A stack that was read from outside has no native form. */
	if (frame_is_script(leaf)) {
		leaf = &nowhere;
		native = 0;
	}
	period = period ?: sample_period(sample, context);
	replay->period += period;
	replay->time = MAX(replay->time, time);
	TRY(introduce_comm(replay, context->comm, &process));
	TRY(introduce_cgroup(replay, context));
	do
		TRY(introduce_next_mapping(replay, native, process, thread, &sent));
	while (sent);
	TRY(build_chain(replay, native, room / sizeof(uint64_t)));
	replay->items.bytes.size = 0;
	if (TAKE_OR(process->job, string_hash(context->job)) != string_hash(context->job))
		items_add_cmdline(&replay->items, context->job,
				  !replay->shown_cmdlines ||
					  map_get(replay->shown_cmdlines, (uintptr_t)context->job));
	if (process->residence.time && process->residence.time <= replay->time)
		items_add_rss(&replay->items, TAKE_OR(process->residence, (struct residence){}),
			      replay->time);
	if (wait.state)
		items_add_wait(&replay->items, &wait, replay->time - time);
	if (native != sample->stack)
		TRY(items_add_shown_chain(&replay->items, stacks, sample->stack, native,
					  room - replay->chain.count * sizeof(uint64_t)));
	emit(replay, (struct record){
		.type = PERF_RECORD_SAMPLE,
		.misc = leaf->cpumode,
		.pid = thread->process->pid,
		.tid = thread->tid,
		.cpu = sample->cpu == UNKNOWN_CPU ? NO_CPU : sample->cpu,
		.layout = perfdata_layout(replay->writer, context->event),
		.sample = {
			.ip = leaf->address,
			.period = period,
			.cgroup = context->cgroup_id,
			.chain = cursor_over(replay->chain.items, replay->chain.count * sizeof(uint64_t), false),
			.raw = payload,
			.items = cursor_over(replay->items.bytes.data, replay->items.bytes.size, false),
		},
	});
	replay->sample_times =
		(struct time_range){ replay->samples++ ? replay->sample_times.from : replay->time,
				     replay->time };
	return NULL;
}

struct error *replay_kernel(struct replay *replay, const struct mapping *kernel)
{
	return introduce_mapping(replay, NULL, kernel,
				 &(struct thread){ .process = &(struct process){} });
}

void replay_lost(struct replay *replay, uint64_t samples)
{
	if (samples)
		emit(replay, (struct record){ .type = PERF_RECORD_LOST, .lost = samples });
}

/* Each thread of the bench gets one sample, for all the time that it has sat there. */
static struct error *replay_bench(struct replay *replay, const struct slice *bench, uint64_t since)
{
	struct time_range times = time_range_overlap(
		(struct time_range){ since, replay->benches_end }, replay->times);

	if (time_range_length(times))
		vector_for_each(sample, &bench->samples)
			TRY(replay_sample(replay, sample,
					  slice_stack(bench, sample - bench->samples.items, true),
					  times.from, time_range_length(times)));
	return NULL;
}

struct error *replay_benches(struct replay *replay, const struct slice *next)
{
	AUTO(map_deinit) struct map before = TAKE_OR(replay->benches, (struct map){});

	for (size_t i = 0; next && i < next->benches.count; i++) {
		uint64_t bench = (uintptr_t)next->benches.items[i];
		uint64_t since = next->start == replay->benches_end ? map_get(&before, bench) : 0;

		TRY(map_set(&replay->benches, bench, since ?: next->start + 1));
		if (since)
			map_remove(&before, bench);
	}
	map_for_each(slot, &before)
		TRY(replay_bench(replay, (const struct slice *)(uintptr_t)slot->key,
				 slot->value - 1)); /* NOLINT(performance-no-int-to-ptr) */
	replay->benches_end = next ? next->start + SLICE_LENGTH : 0;
	return NULL;
}

/* It goes into the items of the process's next sample. */
static void note_residence(struct replay *replay, const struct residence *residence)
{
	const struct process *owner = residence->comm->thread->process;
	struct known_process *process = map_get_pointer(&replay->processes, (uint32_t)owner->pid);

	if (knows_process(replay, owner))
		process->residence =
			(struct residence){ NULL, residence->time,
					    process->residence.time ? process->residence.before
								    : residence->before,
					    residence->after };
}

struct error *replay_slice(struct replay *replay, const struct slice *slice)
{
	size_t passed = 0;

	replay->time = MAX(replay->time, slice->start);
	TRY(replay_benches(replay, slice));
	forget_exited(replay);
	vector_for_each(residence, &slice->residences)
		note_residence(replay, residence);
	vector_for_each(sample, &slice->samples) {
		uint64_t time = slice->start + sample->offset;

		while (passed < slice->task_events.count &&
		       slice->task_events.items[passed].time <= time)
			TRY(replay_task_event(replay, &slice->task_events.items[passed++]));
		if (time >= replay->times.from && time < replay->times.to)
			TRY(replay_sample(replay, sample,
					  slice_stack(slice, sample - slice->samples.items, true),
					  time, 0));
	}
	while (passed < slice->task_events.count)
		TRY(replay_task_event(replay, &slice->task_events.items[passed++]));
	replay_lost(replay, slice->losses.lost);
	for (uint64_t i = 0; i < MIN(slice->losses.throttles, MAX_THROTTLE_RECORDS); i++)
		emit(replay, (struct record){ .type = PERF_RECORD_THROTTLE });
	return buffer_check(&replay->records);
}
