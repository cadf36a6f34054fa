/* What is known of a wait, beside its stack and its time. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/intern.h"
#include "record/wait_types.h"

#define WAIT_EVENT "offcpu-time"
#define INTERRUPT_WAKER "[interrupt]"
/* This holds a CPU on which nothing runs. */
#define IDLE_HOLDER "[idle]"

#define GIL_RESOURCE "GIL"
#define QUOTA_RESOURCE "cgroup quota"
#define STEAL_RESOURCE "steal"
#define TIMEOUT_RESOURCE "timeout"
#define MAX_RESOURCE 1024

/* Files hold the numbers of these two, so they never change. */
enum thread_state {
	STATE_RUNNING,
	STATE_RUNNABLE,
	STATE_SLEEPING,
	STATE_DISK,
	/* No file has this. It is for the cause of a wait in a thread that was not seen then. */
	STATE_UNKNOWN,
	THREAD_STATES
};

enum wait_kind {
	WAIT_OTHER,
	WAIT_LOCK,
	WAIT_SLEEP,
	WAIT_POLL,
	WAIT_NETWORK,
	WAIT_PIPE,
	WAIT_DISK,
	WAIT_FAULT,
	WAIT_CHILD,
	WAIT_CPU,
	WAIT_GIL,
	WAIT_IDLE,
	WAIT_KINDS,
};

/* A thread that need not be the target's. Outside ptop's pid namespace, it has only a name. */
struct other_thread {
	int32_t pid, tid;
	char name[TASK_COMM_SIZE];
};

/* What is not known is 0. A wait's context has these as its payload; see wait_facts_pack(). */
struct wait_facts {
	struct other_thread waker;
	/* It had the lock, or the CPU. Of a file's lock, only the process may be known. */
	struct other_thread holder;
	uint64_t futex;
	char call[17];		  /* This is the name of the system call. */
	uint8_t may_be_condition; /* It looks like a lock, but only its stack can tell. */
	uint16_t queue_cpu;	  /* This is one more than the CPU on whose run queue it waited. */
	uint8_t state, kind, ending;
	/* It waits on a condition or a semaphore and not on a lock, or as a server for a request.
	 */
	uint8_t is_for_work;

	/* These two are borrowed, and NULL stands for "". */
	const char *resource;
	const char *chain; /* Only the causes of waits have this; see query/blame.h. */
};

#define QUEUED_WAIT ((struct wait_facts){ .state = STATE_RUNNABLE, .kind = WAIT_CPU })

/* What a thread was doing when it blocked. */
struct blocking_call {
	int64_t number; /* of the system call, or less than 0 outside any */
	uint64_t arguments[3];
	uint64_t pc;
	uint32_t file_mode; /* of the file that it waits on, or 0 */
	/* For restart_syscall, this is where the kernel waits, or NULL. */
	const char *resumed_function;
	bool is_32_bit; /* The numbers of its calls are then not this machine's own. */
};

/* The name of STATE_UNKNOWN is "". */
const char *thread_state_name(enum thread_state state);
const char *wait_kind_name(enum wait_kind kind);
/* The call that a thread is in. After a stop, that is the one which the kernel has resumed. */
const struct system_call *system_call_of(const struct blocking_call *call);

/* What the arguments of the call futex tell of the thing that it is a part of. */
enum futex_use {
	FUTEX_FOR_WORK, /* It is a condition, a semaphore or a parked thread. */
	FUTEX_OF_JOIN,	/* Its value is the id of the thread that is waited for. */
	FUTEX_OF_MUTEX,
	FUTEX_OF_RWLOCK,
	FUTEX_OF_OWNED_LOCK, /* Its low bits are the id of the owner, if any is kept. */
};

enum futex_use futex_use_of(const struct blocking_call *call);
/* Fills in the kind, the call and the futex of a wait whose state is known. */
void wait_classify(const struct blocking_call *call, struct wait_facts *facts);

/* The socket of a wait that has been classified is a server's end of a connection. */
void wait_on_servers_socket(struct wait_facts *facts);

/* Gives the caller a reference. Equal facts give the same string. */
MUST_CHECK struct error *wait_facts_pack(struct string_pool *strings,
					 const struct wait_facts *facts, struct string **packed);
/* Accepts NULL. The texts are never NULL, and last as long as @packed. */
struct wait_facts wait_facts_unpack(const struct string *packed);

/* The first argument of its call lies within Python's global lock. */
static inline void wait_blame_gil(struct wait_facts *facts)
{
	if (facts->kind == WAIT_LOCK) {
		facts->kind = WAIT_GIL;
		facts->is_for_work = facts->may_be_condition = false;
		facts->resource = GIL_RESOURCE;
	}
}

/* The thread is known to have waited, so the kind of the wait means something. */
static inline bool wait_is_known(struct wait_facts facts)
{
	return facts.state != STATE_RUNNING && facts.state != STATE_UNKNOWN;
}

/* It waits for a lock that another thread holds, and not on a condition or a semaphore. */
static inline bool wait_is_for_lock(struct wait_facts facts)
{
	return facts.kind == WAIT_LOCK && !facts.is_for_work;
}

/* A thread with nothing to do waits in the other ways, for as long as it likes. */
static inline bool wait_is_stall(struct wait_facts facts)
{
	return wait_is_for_lock(facts) || facts.kind == WAIT_DISK || facts.kind == WAIT_FAULT ||
	       facts.kind == WAIT_CPU || facts.kind == WAIT_GIL;
}
