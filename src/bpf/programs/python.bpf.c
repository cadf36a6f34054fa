/* Adds a thread's Python frames and name to its sample or wait. */
#include "bpf/programs/maps.h"
#include "runtime/python/thread_name.h"

#define WALKER PYTHON_WALKER
typedef struct python_runtime walker_layout;
typedef struct python_walk walker_walk;
#define walker_step python_step
#define walker_define python_define
#define walker_define_piece python_define_piece

#include "bpf/programs/walker.h"

/* After a search for a thread's state has failed, the next few look at no more than these. */
#define SHORT_SEARCH 256
/* Python takes longer than so many nanoseconds to start a thread. */
#define THREAD_START_TIME 20000

/* Where a thread's state in the interpreter was found last. The walk verifies it before use. */
struct thread_hint {
	__u32 tid;
	__u32 short_searches; /* So many are due before the next full one. */
	__u64 state, name_due;
};

DEFINE_MAP(thread_hints, BPF_MAP_TYPE_ARRAY, TASK_CACHE_SLOTS, __u32, struct thread_hint);

static __always_inline bool python_read(struct python_walk *walk, void *to, __u32 size,
					__u64 address)
{
	return !bpf_probe_read_user(to, size, (const void *)address);
}

/* Gives whether the search for the name is over. */
static __always_inline int try_name(enum side side)
{
	struct walk_state *state = array_entry(&walk_states, 0);
	struct draft *draft = array_entry(&drafts, 0);
	__u32 size = state && draft ? python_try_name(&state->walk, next_item(draft)) : 0;

	if (size && draft)
		end_item(draft, ITEM_THREAD_NAME, size);
	return size != 0;
}

FOR_EACH_SIDE(try_name)

static __always_inline int add_name(enum side side)
{
	struct walk_state *state = array_entry(&walk_states, 0);

	if (!state || !python_begin_name(&state->walk))
		return false;
	for (int i = 0; i < MAX_ATTRIBUTES; i++)
		if (ON_SIDE(try_name, side))
			return true;
	return false;
}

FOR_EACH_SIDE(add_name)

/*
 * A long search holds up the thread, and fails for each that is starting or ending. The list has
 * the newest first, so neither a young thread nor one that has lost its state can be far down.
 */
static __always_inline __u32 search_limit(const struct python_walk *walk, const void *task,
					  const struct thread_hint *known, __u64 now)
{
	__u64 newer = (now - kernel_word(task, TASK_START_TIME)) / THREAD_START_TIME;

	if (known->short_searches || (known->state && !walk->has_subinterpreters))
		return SHORT_SEARCH;
	return newer < MAX_PYTHON_THREADS - SHORT_SEARCH ? newer + SHORT_SEARCH
							 : MAX_PYTHON_THREADS;
}

static __always_inline void add_frames(struct draft *draft, enum side side, void *task,
				       struct python_walk *walk)
{
	__u32 tid = bpf_get_current_pid_tgid();
	struct thread_hint *hint = array_entry(&thread_hints, tid % TASK_CACHE_SLOTS);

	if (!hint)
		return;

	struct thread_hint known = hint->tid == tid ? *hint : (struct thread_hint){ .tid = tid };

	walk->own_thread = known.state;
	python_begin(walk);

	__u64 now = bpf_ktime_get_ns();
	__u32 limit = search_limit(walk, task, &known, now);

	walk->threads_left = limit;
	finish_walk(draft, side, walk, MAX_PYTHON_STEPS);
	known.state = walk->own_thread;
	if (known.short_searches)
		known.short_searches--;
	else if (!known.state)
		known.short_searches = (limit - walk->threads_left) / (SHORT_SEARCH / 4);
	if (side == SIDE_OF_REPORTS && settings.reporter == REPORTER_OF_WAITS &&
	    python_is_gil(walk, user_register(task, REGS_ARGUMENT_0)))
		end_item(draft, ITEM_WAITS_FOR_GIL, 0);
	if (now >= known.name_due && tid != bpf_get_current_pid_tgid() >> 32 &&
	    ON_SIDE(add_name, side))
		known.name_due = now + THREAD_NAME_LIFE;
	*hint = known;
}

WALKER_PROGRAMS(python)
