#include "collect/open_calls.h"

#include "host/tasks.h"

#define MAX_OPEN_CALLS 100000
#define CHECKS_PER_REVIEW 64
/* A stack that moves can mislead one look at it. */
#define DOUBTS_TO_GIVE_UP 2
/*
 * A call may throw between the last look at its stack and the exit of its process. Only beside this
 * much time, for which it was seen to run, is that gap too small to matter.
 */
#define LONG_RUNNING (500 * MILLISECOND)
/* A probe for a return address may be on an instruction a little after it. */
#define RETURN_SITE_REACH 64

#ifdef __x86_64__
#define PUSHED_BY_CALL 8
#else
#define PUSHED_BY_CALL 0
#endif

struct open_call {
	struct open_call *next; /* in the same frame */
	struct probe_hit entry;
	struct span span;	/* Its site is held. */
	struct open_span *open; /* It is NULL until the call has lasted for a poll. */
	uint64_t checked_at;
	uint64_t seen_running_at; /* It is 0 while there are doubts. */
	unsigned doubts;
	bool is_unreadable; /* This is by the last check. */
};

enum ending { HAS_RETURNED, IS_UNFINISHED, HAS_LEFT_UNSEEN };

static uint64_t frame_key(uint32_t pid, uint64_t goroutine, uint64_t place)
{
	return hash_mix(hash_mix(pid, goroutine), place);
}

static uint64_t goroutine_key(const struct probe_hit *hit)
{
	return hash_mix(hit->pid, hit->goroutine);
}

static uint64_t key_of_entry(const struct probe_hit *hit)
{
	return frame_key(hit->pid, hit->goroutine, hit->cookie.is_go ? hit->depth : hit->sp);
}

static void free_call(struct open_calls *calls, struct open_call *call)
{
	span_site_release(&calls->session->history, call->span.site);
	free(call);
}

void open_calls_deinit(struct open_calls *calls)
{
	map_for_each(slot, &calls->by_frame) {
		for (struct open_call *call = map_slot_pointer(slot), *next; call; call = next) {
			next = call->next;
			free_call(calls, call);
		}
	}
	map_deinit(&calls->by_frame);
	map_deinit(&calls->depths);
}

/* Takes the call out of its list. Changing a key that is there cannot fail. */
static void unlink_call(struct open_calls *calls, struct open_call *call)
{
	uint64_t key = key_of_entry(&call->entry), goroutine = goroutine_key(&call->entry);
	uint64_t depth = call->entry.cookie.is_go ? map_get(&calls->depths, goroutine) : 0;
	struct open_call *first = map_get_pointer(&calls->by_frame, key), **link = &first;

	while (*link != call)
		link = &(*link)->next;
	*link = call->next;
	if (first)
		map_probe(&calls->by_frame, key)->value = (uintptr_t)first;
	else
		map_remove(&calls->by_frame, key);
	if (depth > 1)
		map_probe(&calls->depths, goroutine)->value--;
	else if (depth)
		map_remove(&calls->depths, goroutine);
}

static struct error *end_call(struct open_calls *calls, struct open_call *call, uint64_t time,
			      enum ending ending)
{
	struct history *history = &calls->session->history;
	struct span span = call->span;

	span.to = ending == HAS_LEFT_UNSEEN ? span.from + 1 : MAX(time, span.from + 1);
	span.value = ending == HAS_LEFT_UNSEEN ? 0 : span.to - span.from;
	span.is_unfinished = ending == IS_UNFINISHED;
	TRY(call->open ? history_close_span(history, call->open, &span)
		       : history_add_span(history, &span));
	unlink_call(calls, call);
	free_call(calls, call);
	return NULL;
}

static struct error *find_site(struct open_calls *calls, struct thread *thread,
			       const struct probe_hit *hit, struct span_site *site)
{
	struct frame_key frame = { .offset = hit->pc, .cpumode = PERF_RECORD_MISC_USER };
	const struct sampled_vma *vma;

	TRY(sampled_maps_update(thread->process));
	TRY(sampled_maps_find(thread, PERF_RECORD_MISC_USER, hit->pc, &vma));
	if (vma) {
		frame.binary = vma->binary;
		frame.offset = sampled_vma_offset(vma, hit->pc);
		frame.copy = vma->copy;
	}

	struct context_key context = session_context_of(
		calls->session, &(struct record){ .time = hit->time }, thread, calls->event);

	return history_intern_site(&calls->session->history, &context, (struct chain){ &frame, 1 },
				   (struct chain){}, site);
}

static struct error *begin_call(struct open_calls *calls, struct thread *thread,
				const struct probe_hit *hit)
{
	AUTO_FREE struct open_call *call = calloc(1, sizeof(*call));
	uint64_t depth = hit->cookie.is_go ? map_get(&calls->depths, goroutine_key(hit)) : 0;

	TRY_ALLOC(call);
	call->next = map_get_pointer(&calls->by_frame, key_of_entry(hit));
	call->entry = *hit;
	call->span = (struct span){ .from = hit->time,
				    .cpu = UNKNOWN_CPU,
				    .kind = SPAN_CALL,
				    .shares_threads = hit->cookie.is_go,
				    .is_nested = depth };
	if (hit->cookie.is_go)
		TRY(map_set(&calls->depths, goroutine_key(hit), depth + 1));
	TRY(map_set_pointer(&calls->by_frame, key_of_entry(hit), call));

	struct open_call *listed = TAKE(call);
	struct error *error = find_site(calls, thread, hit, &listed->span.site);

	calls->session->samples++;
	if (!error)
		return calls->by_frame.count > MAX_OPEN_CALLS
			       ? end_call(calls, listed, 0, HAS_LEFT_UNSEEN)
			       : NULL;
	unlink_call(calls, listed);
	free(listed);
	return error;
}

static struct error *enter(struct open_calls *calls, struct thread *thread,
			   const struct probe_hit *hit)
{
	struct open_call *call = map_get_pointer(&calls->by_frame, key_of_entry(hit)), *next;

	for (; call; call = next) {
		bool has_same_caller = call->entry.return_address == hit->return_address;
		bool is_same_function = call->entry.pc == hit->pc;

		next = call->next;
		if (has_same_caller && is_same_function && hit->cookie.roles & PROBE_IN_LOOP)
			return NULL;
		/* Another function that has the same frame and caller has jumped to this one. */
		if (!has_same_caller || is_same_function)
			TRY(end_call(calls, call, 0, HAS_LEFT_UNSEEN));
	}
	return begin_call(calls, thread, hit);
}

/* Ends the calls of a frame that return to @address, or to a place up to @reach before it. */
static struct error *leave_frame(struct open_calls *calls, const struct probe_hit *hit,
				 uint64_t key, uint64_t address, uint64_t reach)
{
	struct open_call *call = map_get_pointer(&calls->by_frame, key), *next;

	for (; call; call = next) {
		next = call->next;
		call->span.shares_threads |= call->entry.tid != hit->tid;
		TRY(end_call(calls, call, hit->time,
			     address - call->entry.return_address <= reach ? HAS_RETURNED
									   : HAS_LEFT_UNSEEN));
	}
	return NULL;
}

/* The stack pointer is @popped bytes above that of the entry. */
static struct error *leave(struct open_calls *calls, const struct probe_hit *hit, uint64_t popped,
			   uint64_t address, uint64_t reach)
{
	/* A program with Go in it has C too, and a return does not tell whose it is. */
	if (hit->cookie.is_go)
		TRY(leave_frame(calls, hit,
				frame_key(hit->pid, hit->goroutine, hit->depth + popped), address,
				reach));
	return leave_frame(calls, hit, frame_key(hit->pid, 0, hit->sp - popped), address, reach);
}

struct error *open_calls_add_hit(struct open_calls *calls, struct thread *thread,
				 const struct probe_hit *hit)
{
	if (hit->cookie.roles & PROBE_RETURN_SITE)
		TRY(leave(calls, hit, PUSHED_BY_CALL, hit->pc, RETURN_SITE_REACH));
	if (hit->cookie.roles & PROBE_ENTRY)
		TRY(enter(calls, thread, hit));
	if (hit->cookie.roles & PROBE_RETURN)
		TRY(leave(calls, hit, 0, hit->return_address, 0));
	return NULL;
}

typedef VECTOR(struct open_call *) call_list;

static struct error *list_calls(const struct open_calls *calls, call_list *list)
{
	map_for_each(slot, &calls->by_frame)
		for (struct open_call *call = map_slot_pointer(slot); call; call = call->next)
			TRY(vector_push(list, call));
	return NULL;
}

static bool read_word(const struct host *host, int32_t pid, uint64_t address, uint64_t *word)
{
	return host_task_memory(host, pid, address, word, sizeof(*word)) == sizeof(*word);
}

/* Only x86-64 keeps it at a known place. Elsewhere this tells just that the stack is there. */
static bool read_return_address(const struct host *host, const struct probe_hit *entry,
				uint64_t *address)
{
	uint64_t sp = entry->sp, top;

	if (PUSHED_BY_CALL && entry->cookie.is_go) {
		if (!read_word(host, (int32_t)entry->pid, entry->goroutine + GO_STACK_TOP_OFFSET,
			       &top))
			return false;
		sp = top - entry->depth;
	}
	if (!read_word(host, (int32_t)entry->pid, sp, address))
		return false;
	if (!PUSHED_BY_CALL)
		*address = entry->return_address;
	return true;
}

/*
 * What catches an exception soon calls something else, which overwrites the return address. A stack
 * that cannot be read, as when its process has just exited, tells nothing either way.
 */
static void check_call(const struct host *host, struct open_call *call, uint64_t time)
{
	uint64_t address;

	call->checked_at = time;
	call->is_unreadable = !read_return_address(host, &call->entry, &address);
	if (call->is_unreadable)
		return;
	call->doubts = address == call->entry.return_address ? 0 : call->doubts + 1;
	call->seen_running_at = call->doubts ? 0 : time;
}

/* Once its process has gone, nothing tells a call that was running from one that had left. */
static enum ending ending_without_process(const struct open_call *call)
{
	return call->seen_running_at >= call->span.from + LONG_RUNNING ? IS_UNFINISHED
								       : HAS_LEFT_UNSEEN;
}

static int by_last_check(const void *left, const void *right)
{
	return COMPARE((*(struct open_call *const *)left)->checked_at,
		       (*(struct open_call *const *)right)->checked_at);
}

/* Gives the time at which the call's process or program ended, or STILL_RUNNING. */
static uint64_t end_of_owner(const struct open_calls *calls, const struct open_call *call)
{
	const struct thread *thread =
		context_at(&calls->session->history, call->span.site.context)->comm->thread;

	if (thread->process->executed > call->span.from)
		return thread->process->executed;
	return call->span.shares_threads && thread->process->threads ? STILL_RUNNING
								     : thread->exited;
}

static struct error *review_call(struct open_calls *calls, struct open_call *call, uint64_t known,
				 bool may_check)
{
	uint64_t end = end_of_owner(calls, call);

	if (end != STILL_RUNNING)
		return end_call(calls, call, end, ending_without_process(call));
	if (may_check)
		check_call(calls->session->machine.host, call, known);
	if (call->doubts == DOUBTS_TO_GIVE_UP)
		return end_call(calls, call, 0, HAS_LEFT_UNSEEN);
	if (call->open || call->doubts)
		return NULL;
	return history_open_span(&calls->session->history, &call->span, &call->open);
}

struct error *open_calls_review(struct open_calls *calls, uint64_t known)
{
	AUTO_VECTOR call_list list = {};

	TRY(list_calls(calls, &list));
	vector_sort(&list, by_last_check);
	for (size_t i = 0; i < list.count; i++)
		TRY(review_call(calls, list.items[i], known, i < CHECKS_PER_REVIEW));
	return NULL;
}

static enum ending ending_with_sampling(const struct open_call *call)
{
	if (call->is_unreadable)
		return ending_without_process(call);
	return call->doubts ? HAS_LEFT_UNSEEN : IS_UNFINISHED;
}

struct error *open_calls_end(struct open_calls *calls, uint64_t time, bool were_lost)
{
	AUTO_VECTOR call_list list = {};

	TRY(list_calls(calls, &list));
	vector_for_each(call, &list)
		TRY(end_call(calls, *call, time,
			     were_lost ? HAS_LEFT_UNSEEN : ending_with_sampling(*call)));
	return NULL;
}
