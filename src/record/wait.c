#include "record/wait.h"

#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/buffer.h"
#include "base/linux_abi.h"
#include "base/text.h"
#include "record/system_calls.h"

/* The texts of packed facts follow so many bytes. */
#define FIXED_FACTS offsetof(struct wait_facts, resource)

const char *thread_state_name(enum thread_state state)
{
	static const char *const names[THREAD_STATES] = { "running", "runnable", "sleeping", "disk",
							  "" };

	return names[state];
}

const char *wait_kind_name(enum wait_kind kind)
{
	static const char *const names[WAIT_KINDS] = { "other",	  "lock", "sleep", "poll",
						       "network", "pipe", "disk",  "fault",
						       "child",	  "cpu",  "gil",   "idle" };

	return names[kind];
}

/*
 * A futex's call tells what its word must hold for the thread to sleep. That of a contended lock is
 * a mark: 2 or 3 in glibc, Rust and Go, or the top bit in musl and in robust locks. A condition, a
 * semaphore, a parked thread and a join have 0, -1, a count or a thread's id there.
 */
enum futex_use futex_use_of(const struct blocking_call *call)
{
	uint32_t command = call->arguments[1] & FUTEX_COMMAND_MASK, value = call->arguments[2];

	if (command == FUTEX_PI_LOCK || command == FUTEX_PI_LOCK2 ||
	    (value >> 31 && value != UINT32_MAX))
		return FUTEX_OF_OWNED_LOCK;
	/* musl's condition has a 2 as well, but in a word that is not aligned as a mutex is. */
	if (command == FUTEX_PLAIN_WAIT && value == 2)
		return call->arguments[0] % sizeof(uint64_t) ? FUTEX_FOR_WORK : FUTEX_OF_MUTEX;
	if (value == 2 || value == 3)
		return value == 2 ? FUTEX_OF_MUTEX : FUTEX_OF_RWLOCK;
	/* The kernel wakes those who wait for a thread's end as if they were of other processes. */
	return value > 1 && !(call->arguments[1] & FUTEX_IS_PRIVATE) ? FUTEX_OF_JOIN
								     : FUTEX_FOR_WORK;
}

/*
 * After a stop, the kernel goes on with a timed wait as restart_syscall, with the same arguments.
 */
static int64_t resumed_call(const char *function)
{
	/* A resumed futex forgets its function at once, which leaves do_no_restart_syscall. */
	if (strstr(function, "futex") || strstr(function, "no_restart"))
		return SYS_futex;
	if (strstr(function, "poll"))
		return SYS_ppoll;
	/*
	 * The only other call that is resumed is a sleep, of which wchan tells merely some caller.
	 */
	return *function && *function != '0' ? SYS_clock_nanosleep : SYS_restart_syscall;
}

const struct system_call *system_call_of(const struct blocking_call *call)
{
	if (call->is_32_bit)
		return system_call_numbered(-1);
	if (call->number == SYS_restart_syscall && call->resumed_function)
		return system_call_numbered(resumed_call(call->resumed_function));
	return system_call_numbered(call->number);
}

static enum wait_kind kind_of_transfer(uint32_t mode, enum thread_state state)
{
	if (S_ISSOCK(mode))
		return WAIT_NETWORK;
	if (S_ISFIFO(mode))
		return WAIT_PIPE;
	if (S_ISDIR(mode))
		return state == STATE_DISK ? WAIT_DISK : WAIT_OTHER;
	return S_ISREG(mode) || S_ISBLK(mode) ? WAIT_DISK : WAIT_OTHER;
}

static enum wait_kind kind_of(const struct blocking_call *call, const struct system_call *known,
			      enum thread_state state)
{
	if (state == STATE_RUNNABLE)
		return WAIT_CPU;
	if (call->number < 0)
		return state == STATE_DISK ? WAIT_FAULT : WAIT_OTHER;
	if (known->object == ON_FD_SET && !call->arguments[0])
		return WAIT_SLEEP;
	/* Elsewhere, an uninterruptible sleep is as likely to be on a lock of the kernel's. */
	if (known->object == ON_PATH && state == STATE_DISK)
		return WAIT_DISK;
	if (known->object == ON_FILE && known->kind == WAIT_OTHER)
		return kind_of_transfer(call->file_mode, state);
	return known->kind;
}

void wait_classify(const struct blocking_call *call, struct wait_facts *facts)
{
	const struct system_call *known = system_call_of(call);

	facts->kind = kind_of(call, known, facts->state);
	facts->futex = known->object == ON_FUTEX ? call->arguments[0] : 0;
	facts->is_for_work = facts->kind == WAIT_LOCK && starts_with(known->name, "futex") &&
			     (known->number != SYS_futex || futex_use_of(call) <= FUTEX_OF_JOIN);
	facts->may_be_condition = facts->futex && !facts->is_for_work &&
				  (call->arguments[1] & FUTEX_COMMAND_MASK) == FUTEX_BITSET_WAIT;
	text_copy(facts->call, sizeof(facts->call), known->name);
}

void wait_on_servers_socket(struct wait_facts *facts)
{
	facts->is_for_work = !contains_any(facts->call, WORDS("send", "write", "splice"));
}

struct error *wait_facts_pack(struct string_pool *strings, const struct wait_facts *facts,
			      struct string **packed)
{
	AUTO_BUFFER struct buffer bytes = {};

	buffer_add(&bytes, facts, FIXED_FACTS);
	buffer_string(&bytes, facts->resource ? facts->resource : "");
	buffer_puts(&bytes, facts->chain ? facts->chain : "");
	TRY(buffer_check(&bytes));
	return string_intern_bytes(strings, bytes.data, bytes.size, packed);
}

struct wait_facts wait_facts_unpack(const struct string *packed)
{
	struct wait_facts facts = { .resource = "", .chain = "" };

	if (!packed)
		return facts;
	assert(packed->length > FIXED_FACTS);
	memcpy(&facts, packed->text, FIXED_FACTS);
	facts.resource = packed->text + FIXED_FACTS;
	facts.chain = facts.resource + strlen(facts.resource) + 1;
	return facts;
}
