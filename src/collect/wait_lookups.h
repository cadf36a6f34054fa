/* What /proc and the memory of a process tell of a wait that goes on: its resource and its holder.
 */
#pragma once

#include "collect/collector.h"
#include "collect/futexes.h"
#include "host/file_locks.h"

/* It keeps what is costly to read. All zeroes is empty. */
struct wait_lookups {
	struct futex_names futexes;

	text_vector socket_names;
	struct map sockets;	     /* By inode, it has one more than the index of the name. */
	uint64_t sockets_rest_until; /* They are not listed again before this. */

	lock_waiter_vector lock_waiters;
	uint64_t locks_listed_at;
	/* The waiters for one file all ask whether the same process still has its lock. */
	uint64_t last_question;
	bool last_answer;
};

void wait_lookups_deinit(struct wait_lookups *lookups);

/* A thread that has been seen in a system call. */
struct blocked_call {
	const struct collector *collector;
	struct thread *thread;
	struct blocking_call call;
	uint64_t since;
};

/* Where ptop may not copy stacks, it reads no other memory of a process either. */
static inline bool may_read_memory(const struct collector *collector)
{
	return collector->all->stacks == STACKS_AUTO || collector->all->stacks == STACKS_DWARF;
}

/* Appends the name of the file that the call waits on, if it has one, and sets its mode. */
MUST_CHECK struct error *look_up_file(struct wait_lookups *lookups, struct blocked_call *blocked,
				      struct buffer *resource);
/* Sets the holder in @facts, if the kernel or the lock tells of one. A runtime's lock also gets its
 * name in @resource, unless that is NULL. */
MUST_CHECK struct error *look_up_holder(struct wait_lookups *lookups,
					const struct blocked_call *blocked,
					struct wait_facts *facts, struct buffer *resource);
/* Gives the thread that @words, which begin at the futex of @call, name as its owner; or all
 * zeroes. */
struct other_thread holder_of_futex(const struct thread *thread, const struct blocking_call *call,
				    const uint32_t words[LOCK_WORDS]);
