/* Writes single entries and task events, each after the records that a reader needs for it. */
#include "record/encode.h"
#include "save/replay_private.h"
#include "session/allocation_site.h"

#define EXIT_GRACE (2 * SECOND)
#define MAX_CGROUPS_REMEMBERED 65536
/* Leaves room in a record for its other fields, the payload aside. */
#define SAMPLE_OVERHEAD 512

/* What the reader knows of a process, and of a thread. */
struct known_process {
	uint64_t serial;
	struct space space;
	uint32_t threads;
	uint64_t cmdline; /* a hash of that and the user, or 0 */
	uint64_t rss;
	struct time_range rss_times; /* It is known to be the same during these. */
};

struct known_thread {
	int32_t pid;
	uint64_t process_serial, serial, comm_serial;
};

void replay_init(struct replay *replay, const struct history *history,
		 const struct recording *recording, replay_listener *listener, void *context)
{
	*replay = (struct replay){
		.history = history, .recording = recording, .listener = listener, .context = context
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
	vector_free(&replay->levels);
	vector_free(&replay->allocations);
	buffer_deinit(&replay->releases);
	vector_free(&replay->exits);
	vector_free(&replay->frames_seen);
	vector_free(&replay->chain);
	item_writer_deinit(&replay->items);
	space_clear(&replay->modules);
	hit_list_deinit(&replay->hits);
}

void replay_emit(struct replay *replay, uint32_t event, struct record *record)
{
	record->time = replay->time;
	replay->listener(replay->context, record, event);
}

static void emit(struct replay *replay, struct record record)
{
	replay_emit(replay, 0, &record);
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
void replay_forget_exited(struct replay *replay)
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
		(*process)->cmdline = 0;
	}
	if (thread->tid != NO_TASK)
		emit(replay, (struct record){ .type = PERF_RECORD_COMM,
					      .misc = is_exec ? PERF_RECORD_MISC_COMM_EXEC : 0,
					      .pid = pid,
					      .tid = thread->tid,
					      .comm = comm->name->text });
	return NULL;
}

struct error *replay_task_event(struct replay *replay, const struct task_event *task_event)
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

static void emit_mapping(struct replay *replay, const struct mapping *mapping,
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
}

/* Takes away a mapping that the reader still has where the sample had none. */
static struct error *emit_hole(struct replay *replay, struct space *space, uint64_t address,
			       const struct thread *thread)
{
	if (!space_find(space, address))
		return NULL;
	if (space == &replay->modules)
		emit(replay, (struct record){ .type = PERF_RECORD_KSYMBOL,
					      .ksymbol = { address, 1, KSYMBOL_UNREGISTER, "" } });
	else
		emit(replay,
		     (struct record){
			     .type = PERF_RECORD_MMAP2,
			     .misc = PERF_RECORD_MISC_USER | PERF_RECORD_MISC_MMAP_DATA,
			     .pid = thread->process->pid,
			     .tid = thread->tid,
			     .mmap = { .start = address, .length = 1, .path = "[unknown]" } });
	return space_map(space, (struct vma){ .start = address, .end = address + 1 });
}

void replay_kernel(struct replay *replay, const struct mapping *kernel)
{
	if (replay->kernel_serial != kernel->serial)
		emit_mapping(replay, kernel, NULL);
	replay->kernel_serial = kernel->serial;
}

/* The VMAs of one sample never overlap, so they can be sent in any order. */
static struct error *introduce_vma(struct replay *replay, struct space *space,
				   const struct sampled_vma *vma, const struct thread *thread)
{
	const struct vma *known = space_find(space, vma->start);
	struct mapping part = {
		.start = vma->start, .end = vma->end, .offset = vma->offset, .binary = vma->binary
	};

	if (vma->binary->identity.kind == BINARY_KERNEL) {
		replay_kernel(replay, vma->mapping);
		return NULL;
	}
	if (known && known->end >= vma->end && known->mapping->serial == vma->binary->serial &&
	    mapping_offset_of(known->mapping, vma->start) == vma->offset)
		return NULL;
	/* The kernel's records have no offset. */
	if (vma->cpumode == PERF_RECORD_MISC_KERNEL)
		part = (struct mapping){ .start = vma->mapping->start,
					 .end = vma->mapping->end,
					 .offset = vma->mapping->offset,
					 .binary = vma->binary };
	emit_mapping(replay, &part, thread);
	/* A worker may not hold the binary, so its serial stands for it. */
	part.serial = vma->binary->serial;
	part.binary = NULL;
	part.account = &replay->mapping_bytes;
	return space_map_new(space, part);
}

/* The sample whose frames are being given their addresses. */
struct placing {
	const struct context_key *context;
	struct known_process *process;
	const struct sampled_vma *vma; /* of the last frame; the reader has it */
};

static struct error *place_frame(struct replay *replay, struct placing *placing,
				 const struct frame_key *frame, uint64_t *address)
{
	struct space *space = frame->cpumode == PERF_RECORD_MISC_USER ? &placing->process->space
								      : &replay->modules;
	const struct thread *thread = placing->context->comm->thread;
	const struct sampled_vma *vma = placing->vma;

	*address = frame->offset;
	if (!frame->binary && frame->cpumode != PERF_RECORD_MISC_USER &&
	    frame->cpumode != PERF_RECORD_MISC_KERNEL)
		return NULL;
	if (!frame->binary)
		return emit_hole(replay, space, *address, thread);
	if (!vma || !sampled_vma_has_code(vma, frame->binary, frame->copy, frame->offset)) {
		vma = vma_finder_find(&replay->finder, placing->context->maps, frame->binary,
				      frame->copy, frame->offset);
		TRY(introduce_vma(replay, space, vma, thread));
		placing->vma = vma;
	}
	*address = frame->offset - vma->offset + vma->start;
	return NULL;
}

static struct error *note_hit(struct replay *replay, uint32_t id, const struct frame_key *frame)
{
	uint64_t bit = (uint64_t)1 << id % 64;

	TRY(vector_fill(&replay->frames_seen, id / 64 + 1));
	if (!frame->binary || replay->frames_seen.items[id / 64] & bit)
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

/* Fills replay->chain with at most @room entries, and sends the mappings that they need. */
static struct error *build_chain(struct replay *replay, struct placing *placing, uint32_t stack,
				 size_t room)
{
	const struct stacks *stacks = &replay->history->stacks;

	replay->chain.count = 0;
	for (; stack; stack = stack_caller(stacks, stack)) {
		uint32_t id = stack_frame(stacks, stack);
		const struct frame_key *frame = &frame_at(stacks, id)->key;

		TRY(note_hit(replay, id, frame));
		if (replay->chain.count + CUT_KINDS > room)
			break;
		if (frame->kind != FRAME_RETURN)
			TRY(vector_push(&replay->chain, marker_of(frame->cpumode)));
		if (frame->kind != FRAME_BROKEN) {
			TRY(vector_push(&replay->chain, 0));
			TRY(place_frame(replay, placing, frame, vector_last(&replay->chain)));
		}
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

uint64_t process_of_level(const struct replay *replay, const struct span *level)
{
	return context_at(replay->history, level->site.context)->comm->thread->process->serial;
}

/* A change of a process's memory goes with its next sample. */
static void add_rss(struct replay *replay, struct known_process *process)
{
	const struct span *const *levels = replay->levels.items;
	uint64_t now = replay->time;

	if (now >= process->rss_times.from && now < process->rss_times.to)
		return;

	size_t after =
		PARTITION_POINT(i, replay->levels.count,
				process_of_level(replay, levels[i]) < process->serial ||
					(process_of_level(replay, levels[i]) == process->serial &&
					 levels[i]->from <= now));

	if (!after || process_of_level(replay, levels[after - 1]) != process->serial)
		return;

	const struct span *level = levels[after - 1];
	uint64_t before = process->rss;

	/* What it had at the start of the file, it is taken to have had all along. */
	for (size_t i = after;
	     !before && i-- && process_of_level(replay, levels[i]) == process->serial;)
		if (levels[i]->from <= replay->start || levels[i]->from <= replay->history->origin)
			before = levels[i]->value;
	if (level->value != process->rss)
		items_add_rss(&replay->items, now - MAX(level->from, replay->start), before,
			      level->value);
	process->rss = level->value;
	process->rss_times = (struct time_range){ level->from, MIN(level->to, replay->end) };
}

static void add_cmdline(struct replay *replay, struct known_process *process,
			const struct context_key *context)
{
	uint64_t hash = context->user || context->cmdline
				? hash_mix(hash_mix(1, string_hash(context->user)),
					   string_hash(context->cmdline))
				: 0;
	bool is_shown = !replay->shown_cmdlines ||
			map_get(replay->shown_cmdlines, (uintptr_t)context->cmdline);

	if (process->cmdline != hash)
		items_add_cmdline(&replay->items, context->user,
				  is_shown ? context->cmdline : NULL);
	process->cmdline = hash;
}

static void add_wait(struct replay *replay, const struct entry *entry,
		     const struct context_key *context)
{
	uint64_t length = time_range_length(entry->times);
	struct wait_item wait = { .facts = context_wait(replay->recording, context),
				  .age = replay->time - entry->times.from,
				  .length = length == entry->period ? 0 : length,
				  .is_unfinished = entry->span->is_unfinished ||
						   entry->span->to > entry->times.to };

	items_add_wait(&replay->items, &wait);
}

static void add_call(struct replay *replay, const struct entry *entry)
{
	const struct span *span = entry->span;
	struct call_item call = { .age = replay->time - span->from,
				  .length = call_length(span, entry->times.to),
				  .is_unfinished =
					  span->is_unfinished || span->to > entry->times.to,
				  .shares_threads = span->shares_threads,
				  .is_nested = span->is_nested };

	/* What came after the window is not in the file. */
	if (span->to != STILL_OPEN)
		call.length = saturating_sub(call.length, span->to - entry->times.to);
	items_add_call(&replay->items, call);
}

uint64_t allocation_id(const struct replay *replay, const struct span *span)
{
	const struct thread *thread = context_at(replay->history, span->site.context)->comm->thread;

	return hash_mix(hash_mix(span->from, span->value),
			pair_key(thread->tid, span->kind * ORIGINS +
						      origin_of_site(replay->history, span->site)));
}

static void add_span_item(struct replay *replay, const struct entry *entry,
			  const struct context_key *context)
{
	const struct span *span = entry->span;

	if (span->kind == SPAN_WAIT)
		add_wait(replay, entry, context);
	else if (span->kind == SPAN_CALL)
		add_call(replay, entry);
	else
		items_add_allocation(&replay->items,
				     (struct allocation_item){
					     .id = allocation_id(replay, span),
					     .age = replay->time - span->from,
					     .origin = origin_of_site(replay->history, span->site),
					     .is_from_burst = span->is_from_burst });
}

struct error *replay_entry(struct replay *replay, const struct entry *entry)
{
	const struct stacks *stacks = &replay->history->stacks;
	const struct context_key *context = context_at(replay->history, entry->site.context);
	const struct thread *thread = context->comm->thread;
	struct placing placing = { .context = context };
	uint32_t native = native_stack_of(entry->site);
	size_t room = RECORD_MAX_SIZE - SAMPLE_OVERHEAD - MAX_SAVED_CMDLINE;
	struct cursor payload = {};
	bool is_note = stack_leaf(stacks, native)->kind == FRAME_NOTE;

	if (context->payload && !entry->span)
		payload = cursor_over(context->payload->text,
				      MIN(context->payload->length, room - SAMPLE_OVERHEAD), false);
	room -= payload.left;
	/* A stack that was read from outside has no native form. */
	if (is_note || frame_is_script(stack_leaf(stacks, native)))
		native = 0;
	/* What lasts has the time of its last moment, since spans come in the order of their ends.
	 */
	replay->time = MAX(replay->time, entry->times.to - !!time_range_length(entry->times));
	replay->period += entry->period;
	TRY(introduce_comm(replay, context->comm, &placing.process));
	TRY(introduce_cgroup(replay, context));
	TRY(build_chain(replay, &placing, native, room / sizeof(uint64_t)));

	replay->items.bytes.size = 0;
	add_cmdline(replay, placing.process, context);
	add_rss(replay, placing.process);
	if (entry->span)
		add_span_item(replay, entry, context);
	if (native != entry->site.stack && !is_note)
		TRY(items_add_shown_chain(&replay->items, stacks, entry->site.stack, native,
					  room - replay->chain.count * sizeof(uint64_t)));

	bool has_cpu =
		entry->cpu != UNKNOWN_CPU && (!entry->span || entry->span->to == entry->times.to);

	TRY(buffer_check(&replay->items.bytes));
	replay_emit(replay, context->event, &(struct record){
		.type = PERF_RECORD_SAMPLE,
		.misc = native ? stack_leaf(stacks, native)->cpumode : PERF_RECORD_MISC_USER,
		.pid = thread->process->pid,
		.tid = thread->tid,
		.cpu = has_cpu ? entry->cpu : NO_CPU,
		.sample = {
			/* The chain begins with the marker of the leaf's mode. */
			.ip = native ? replay->chain.items[1] : 0,
			.period = entry->period,
			.cgroup = context->cgroup_id,
			.chain = cursor_over(replay->chain.items, replay->chain.count * sizeof(uint64_t), false),
			.raw = payload,
			.items = cursor_over(replay->items.bytes.data, replay->items.bytes.size, false),
		},
	});
	if (!replay->samples++)
		replay->sample_times.from = replay->time;
	replay->sample_times.to = replay->time;
	return NULL;
}

void replay_lost(struct replay *replay, uint32_t event, uint64_t samples)
{
	if (samples)
		replay_emit(replay, event,
			    &(struct record){ .type = PERF_RECORD_LOST, .lost = samples });
}
