/* Finds who holds what a thread waits for; see wait_lookups.h. */
#include "collect/wait_lookups.h"

#include <sys/syscall.h>

#include "base/linux_abi.h"
#include "base/text.h"
#include "host/tasks.h"
#include "record/resource.h"
#include "record/system_calls.h"

/* Each takes one look at /proc, for a process in another pid namespace. */
#define MAX_TRANSLATED_THREADS 2048

/* These are the words of glibc's pthread_mutex_t, from its futex on. */
enum { MUTEX_LOCK, MUTEX_COUNT, MUTEX_OWNER, MUTEX_USERS };
/* Its pthread_rwlock_t has two futexes, of which the first is aligned, and then the writer here. */
#define RWLOCK_WRITER 4

static struct other_thread thread_named(const struct host *host, int32_t pid, int32_t tid)
{
	struct other_thread thread = { .pid = pid, .tid = tid };
	char name[TASK_NAME_SIZE];

	if (!host_task_name(host, pid, tid ? tid : pid, name))
		return (struct other_thread){};
	text_copy(thread.name, sizeof(thread.name), name);
	return thread;
}

/* A process knows its threads by their ids in its own pid namespace. Gives 0 if it has no such. */
static int32_t outer_tid(const struct host *host, const struct thread *thread, int32_t inner)
{
	struct task_status status;
	size_t looks = 0;

	if (!host_task_status(host, thread->tid, &status))
		return 0;
	if (status.inner_tid == thread->tid && status.inner_pid == status.pid)
		return inner;
	for (struct thread *other = thread->process->threads;
	     other && looks++ < MAX_TRANSLATED_THREADS; other = other->next)
		if (other->exited == STILL_RUNNING && thread_inner_tid(other) == inner)
			return other->tid;
	return 0;
}

/* Gives what may be the id of the owner. Locks that keep none have anything in these places. */
static uint32_t owner_of_futex(const struct blocking_call *call, const uint32_t *words)
{
	uint32_t value = call->arguments[2];

	switch (futex_use_of(call)) {
	case FUTEX_OF_JOIN:
		return value;
	case FUTEX_OF_OWNED_LOCK:
		return words[MUTEX_LOCK] & FUTEX_OWNER_MASK;
	case FUTEX_OF_RWLOCK:
		return words[RWLOCK_WRITER - (call->arguments[0] % sizeof(uint64_t) != 0)];
	case FUTEX_OF_MUTEX:
		return words[MUTEX_LOCK] == value && words[MUTEX_USERS] ? words[MUTEX_OWNER] : 0;
	default:
		return 0;
	}
}

struct other_thread holder_of_futex(const struct thread *thread, const struct blocking_call *call,
				    const uint32_t words[LOCK_WORDS])
{
	const struct host *host = thread->process->machine->host;
	uint32_t owner = owner_of_futex(call, words);
	int32_t tid =
		owner && owner <= FUTEX_OWNER_MASK ? outer_tid(host, thread, (int32_t)owner) : 0;

	/* No such name is found unless the process has that thread. */
	return tid ? thread_named(host, thread->process->pid, tid) : (struct other_thread){};
}

static struct other_thread read_holder_of_futex(const struct blocked_call *blocked,
						bool is_for_work)
{
	uint32_t words[LOCK_WORDS] = {};

	if (!is_for_work && may_read_memory(blocked->collector))
		host_task_memory(collector_host(blocked->collector), blocked->thread->tid,
				 blocked->call.arguments[0], words, sizeof(words));
	return holder_of_futex(blocked->thread, &blocked->call, words);
}

/* A runtime parks a thread on a condition of its own, and only it knows for which lock. */
static struct error *ask_runtime_for_holder(struct thread *thread, struct wait_facts *facts,
					    struct buffer *resource)
{
	const struct host *host = thread->process->machine->host;
	struct runtime_lock lock;

	TRY(runtimes_find_lock(thread, &lock));
	if (!lock.address)
		return NULL;

	int32_t tid = lock.holder ? outer_tid(host, thread, lock.holder) : 0;

	if (tid && tid != thread->tid)
		facts->holder = thread_named(host, thread->process->pid, tid);
	if (resource) {
		resource->size = 0;
		name_lock(resource, lock.address, "", 0);
	}
	facts->is_for_work = facts->may_be_condition = false;
	return NULL;
}

/* Of a process with several threads, none can be singled out. */
static struct other_thread process_as_holder(const struct host *host, int32_t pid)
{
	struct task_status status;

	if (pid <= 0 || !host_task_status(host, pid, &status))
		return (struct other_thread){};
	return thread_named(host, pid, status.threads == 1 ? pid : 0);
}

/* /proc/locks names who has taken an flock, also after that has left it to a child. */
static bool still_has_lock(struct wait_lookups *lookups, const struct host *host, int32_t pid,
			   uint64_t inode)
{
	uint64_t question = hash_mix(hash_mix(lookups->locks_listed_at, inode), (uint32_t)pid);

	if (TAKE_OR(lookups->last_question, question) != question)
		lookups->last_answer = host_task_may_have_lock(host, pid, inode);
	return lookups->last_answer;
}

static struct error *find_file_holder(struct wait_lookups *lookups,
				      const struct blocked_call *blocked,
				      struct other_thread *holder)
{
	const struct host *host = collector_host(blocked->collector);
	uint64_t inode =
		host_task_inode(host, blocked->thread->tid, (int)blocked->call.arguments[0]);
	int32_t found = 0;

	/* A thread's last sign of life can be a while before it blocks. */
	if (lookups->locks_listed_at < blocked->since + SLICE_LENGTH / 4) {
		lookups->lock_waiters.count = 0;
		TRY(host_list_lock_waiters(host, &lookups->lock_waiters));
		lookups->locks_listed_at = collector_now(blocked->collector);
	}
	vector_for_each(waiter, &lookups->lock_waiters) {
		if (waiter->pid != blocked->thread->process->pid ||
		    (inode && waiter->inode != inode))
			continue;
		if (found && found != waiter->holder)
			return NULL;
		found = waiter->holder;
	}
	if (found > 0 && (!inode || still_has_lock(lookups, host, found, inode)))
		*holder = process_as_holder(host, found);
	return NULL;
}

/* Gives the child that is waited for if there is only one, or else 0. */
static int32_t only_child(const struct host *host, const struct thread *thread)
{
	char text[64], *rest;

	if (!read_small_file(path_format("%s/%d/task/%d/children", host->proc, thread->process->pid,
					 thread->tid)
				     .text,
			     text, sizeof(text)))
		return 0;

	int32_t child = (int32_t)strtol(text, &rest, 10);

	return rest[strspn(rest, " ")] ? 0 : child;
}

struct error *look_up_holder(struct wait_lookups *lookups, const struct blocked_call *blocked,
			     struct wait_facts *facts, struct buffer *resource)
{
	const struct host *host = collector_host(blocked->collector);
	const struct system_call *call = system_call_of(&blocked->call);

	if (facts->kind == WAIT_CHILD)
		facts->holder = process_as_holder(host, only_child(host, blocked->thread));
	if (facts->kind != WAIT_LOCK)
		return NULL;
	if (call->number == SYS_futex)
		facts->holder = read_holder_of_futex(blocked, facts->is_for_work);
	if (call->number == SYS_futex && !*facts->holder.name)
		TRY(ask_runtime_for_holder(blocked->thread, facts, resource));
	return call->object == ON_FILE ? find_file_holder(lookups, blocked, &facts->holder) : NULL;
}
