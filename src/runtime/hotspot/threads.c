/* What the JVM knows of a thread: its name, its last Java frame, and whom it waits for. */
#include "runtime/hotspot/jvm.h"

#define MAX_THREADS 65536
#define LOCK_STACK_DEPTH 8
#define FIRST_JDK_WITH_HANDLES 16
/* A monitor has this for an owner while the thread that holds it has it on its lock stack. */
#define ANONYMOUS_OWNER 1

static int32_t id_of(struct jvm *jvm, uint64_t thread)
{
	struct remote *memory = &jvm->process.memory;
	uint64_t os_thread = remote_word(memory, thread + jvm->layout.os_thread);

	return (int32_t)remote_u32(memory, os_thread + jvm->layout.os_thread_id);
}

static void add_thread(struct jvm *jvm, uint64_t thread)
{
	int32_t tid = thread ? id_of(jvm, thread) : 0;

	if (tid)
		jvm->process.cache.lacks_memory |= failed(map_set(&jvm->threads, tid, thread));
}

/* This is done at most once in a poll, since it takes two reads for each thread. */
static void list_threads(struct jvm *jvm)
{
	const struct jvm_layout *layout = &jvm->layout;
	struct remote *memory = &jvm->process.memory;

	if (jvm->threads_listed_at == jvm->process.cache.now)
		return;

	uint64_t head = remote_word(memory, layout->thread_list ? layout->thread_list
								: layout->first_thread);

	if (!head)
		return;
	jvm->threads_listed_at = jvm->process.cache.now;
	map_deinit(&jvm->threads);
	if (layout->thread_list) {
		uint32_t count = remote_u32(memory, head + layout->list_length);
		uint64_t threads = remote_word(memory, head + layout->list_threads);

		for (uint32_t i = 0; i < MIN(count, MAX_THREADS); i++)
			add_thread(jvm, remote_word(memory, threads + i * WORD));
		return;
	}
	for (size_t i = 0; head && i < MAX_THREADS; i++) {
		add_thread(jvm, head);
		head = remote_word(memory, head + layout->next_thread);
	}
}

/* Gives the JavaThread that is asked about, or 0. The collector's threads have none. */
static uint64_t find_thread(struct jvm *jvm)
{
	int32_t tid = jvm->inquiry.tid;
	uint64_t thread = map_get(&jvm->threads, tid);

	if (!jvm_examine(jvm))
		return 0;
	if (thread && id_of(jvm, thread) == tid)
		return thread;
	list_threads(jvm);
	thread = map_get(&jvm->threads, tid);
	return thread && id_of(jvm, thread) == tid ? thread : 0;
}

static uint64_t object_in(struct jvm *jvm, uint64_t field)
{
	uint64_t word = remote_word(&jvm->process.memory, field);

	return jvm->version >= FIRST_JDK_WITH_HANDLES ? remote_word(&jvm->process.memory, word)
						      : word;
}

static void read_name_once(struct jvm *jvm, char *name, size_t size)
{
	uint64_t thread = find_thread(jvm);

	*name = '\0';
	if (thread)
		jvm_read_name_of(jvm, object_in(jvm, thread + jvm->layout.thread_object), name,
				 size);
}

/* The collector may move the objects while they are read, so two readings must agree. */
void jvm_read_thread_name(struct jit_process *process)
{
	struct jvm *jvm = jvm_of(process);
	char *name = jvm->inquiry.name, again[sizeof(jvm->inquiry.name)];

	read_name_once(jvm, name, sizeof(again));
	if (!*name)
		return;
	remote_forget(&process->memory);
	read_name_once(jvm, again, sizeof(again));
	if (strcmp(name, again) != 0)
		*name = '\0';
}

void jvm_read_last_frame(struct jit_process *process)
{
	struct jvm *jvm = jvm_of(process);
	const struct jvm_layout *layout = &jvm->layout;
	uint64_t thread = find_thread(jvm), anchor = thread + layout->anchor;

	if (thread)
		jvm->inquiry.last_frame = (struct jit_frame){
			.pc = remote_word(&process->memory, anchor + layout->anchor_pc),
			.sp = remote_word(&process->memory, anchor + layout->anchor_sp),
			.fp = remote_word(&process->memory, anchor + layout->anchor_fp),
		};
}

static bool has_on_lock_stack(struct jvm *jvm, uint64_t thread, uint64_t object)
{
	const struct jvm_layout *layout = &jvm->layout;
	struct remote *memory = &jvm->process.memory;
	uint64_t base = thread + layout->lock_stack + layout->lock_stack_base;
	/* The top counts from the start of the thread. */
	uint64_t top =
		thread + remote_u32(memory, thread + layout->lock_stack + layout->lock_stack_top);

	for (uint64_t i = 0; i < LOCK_STACK_DEPTH && base + i * WORD < top; i++)
		if (remote_word(memory, base + i * WORD) == object)
			return true;
	return false;
}

/* An owner is an id from JDK 24 on. Before, it is a thread or a place on a thread's stack. */
static bool owns(struct jvm *jvm, uint64_t thread, uint64_t monitor, uint64_t owner)
{
	const struct jvm_layout *layout = &jvm->layout;
	struct remote *memory = &jvm->process.memory;

	if (owner == ANONYMOUS_OWNER)
		return layout->lock_stack &&
		       has_on_lock_stack(jvm, thread,
					 object_in(jvm, monitor + layout->monitor_object));
	if (layout->owner_id)
		return remote_word(memory, thread + layout->owner_id) == owner;
	return owner == thread || remote_word(memory, thread + layout->stack_base) - owner <
					  remote_word(memory, thread + layout->stack_size);
}

static int32_t find_owner(struct jvm *jvm, uint64_t monitor)
{
	uint64_t owner = remote_word(&jvm->process.memory, monitor + jvm->layout.monitor_owner);

	if (!owner)
		return 0;
	list_threads(jvm);
	map_for_each(slot, &jvm->threads)
		if (owns(jvm, slot->value, monitor, owner))
			return id_of(jvm, slot->value);
	return 0;
}

void jvm_read_monitor(struct jit_process *process)
{
	struct jvm *jvm = jvm_of(process);
	uint64_t thread = find_thread(jvm);
	uint64_t monitor =
		thread ? remote_word(&process->memory, thread + jvm->layout.pending_monitor) : 0;

	if (!monitor)
		return;
	/* Many threads may wait for one monitor, and each search looks at all of them. */
	if (jvm->last_monitor.address != monitor || jvm->monitor_read_at != process->cache.now) {
		jvm->last_monitor = (struct runtime_lock){ monitor, find_owner(jvm, monitor) };
		jvm->monitor_read_at = process->cache.now;
	}
	jvm->inquiry.monitor = jvm->last_monitor;
}
