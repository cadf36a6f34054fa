#include "query/idleness.h"

#include <ctype.h>

#include "base/text.h"
#include "runtime/language.h"
#include "session/wait_site.h"

/* A thread that has no work waits in its main loop, below so many functions at most. */
#define DEEPEST_IDLE_WAIT 2
#define DEEPEST_IDLE_POLL 8
/* A thread is busy if it wants a CPU for more than one in so many nanoseconds. */
#define BUSY_PART 100

enum look {
	LOOKS_STUCK,
	LOOKS_QUEUED,
	IDLE_UNLESS_BUSY, /* A client waits for its reply in the same way. */
	SURELY_IDLE,
};

/* These wait for nothing but requests, in Go, Redis and PostgreSQL. */
static const char *const idle_functions[] = { "runtime.netpoll",
					      "runtime.sysmon",
					      "aeApiPoll",
					      "aeProcessEvents",
					      "aeMain",
					      "bioProcessBackgroundJobs",
					      "*[a-z]Main",
					      "ServerLoop",
					      "SocketBackend",
					      "ReadCommand",
					      "StartAutoVacLauncher",
					      NULL };
/* These are passed over on the way up to the function that tells what the wait is for. */
static const char *const wrappers[] = { "WaitEventSetWait*", "WaitLatch*", "secure_read",
					"pq_recvbuf",	     "pq_getbyte", NULL };
static const char *const stuck_words[] = { "lock",    "acquire", "mutex", "retry",
					   "connect", "future",	 "curl",  NULL };

/* A word begins after anything but a letter, or with a capital. So "clock" has no "lock". */
static bool has_stuck_word(const char *name)
{
	for (const char *at = name; *at; at++)
		if (at == name || isupper((unsigned char)*at) || !isalpha((unsigned char)at[-1]))
			for (const char *const *word = stuck_words; *word; word++)
				if (!strncasecmp(at, *word, strlen(*word)))
					return true;
	return false;
}

/* What the frames of a wait's stack say. */
struct stack_traits {
	uint64_t stack;
	size_t depth;	    /* This counts the functions that are not the system's, main aside. */
	bool is_all_system; /* The thread is one of a runtime's own. */
	bool is_cut, has_stuck_word, is_in_idle_function, ends_in_script_of_program;
};

static struct error *read_stack(struct scan *scan, const struct stacks *stacks, uint32_t stack,
				struct stack_traits *traits)
{
	bool has_script = stack_has_script(stacks, stack), is_near_leaf = true;
	struct frame_origin origin;

	*traits = (struct stack_traits){ .stack = stack, .is_all_system = !has_script };
	for (uint32_t at = stack; at; at = stack_caller(stacks, at)) {
		struct frame *frame = frame_at(stacks, stack_frame(stacks, at));

		TRY(frame_origin(frame, &origin));
		scan->is_pending |= origin.is_pending;
		/* A stack of one frame is all that /proc gives without a copy. */
		traits->is_cut |= frame->key.kind == FRAME_BROKEN || origin.is_pending ||
				  !stack_caller(stacks, stack);
		traits->is_in_idle_function |=
			is_near_leaf &&
			(matches_any(origin.name, idle_functions) ||
			 (has_script && languages_list(IDLE_FUNCTIONS, origin.name)));
		traits->has_stuck_word |=
			has_script && languages_list(STUCK_FUNCTIONS, origin.name);
		/* A JIT's code runs the program, also where it is of the standard library. */
		if ((origin.origin == CODE_OF_SYSTEM &&
		     !binary_is_jit(frame_binary(&frame->key))) ||
		    has_script != frame_is_script(&frame->key))
			continue;
		traits->is_all_system = false;
		is_near_leaf &= !*origin.name || matches_any(origin.name, wrappers);
		traits->has_stuck_word |= has_stuck_word(origin.name);
		traits->ends_in_script_of_program |= has_script && at == stack;
		traits->depth += strcmp(origin.name, "main") && strcmp(origin.name, "<module>");
	}
	return NULL;
}

/* What a shell waits for has rows of its own, and ptop's own waits are of no interest. */
static bool is_of_shell_or_ptop(const struct comm *comm, const struct wait_facts *facts)
{
	static const char *const shells[] = { "sh", "bash", "dash", "zsh", "ash", "*.sh", NULL };
	const char *name = comm->name->text;

	if (facts->kind == WAIT_CHILD)
		return matches_any(name, shells);
	return !strcmp(name, "ptop") || !strcmp(name, "ptop-worker");
}

static bool is_for_peer(const struct wait_facts *facts)
{
	static const char *const peers[] = {
		"tcp *", "udp *", "unix *", "socket *", "pipe *", NULL
	};

	return matches_any(facts->resource, peers);
}

static enum look look_of(const struct comm *comm, const struct wait_facts *facts,
			 const struct stack_traits *stack)
{
	if (facts->state == STATE_RUNNABLE)
		return LOOKS_QUEUED;
	if (facts->state == STATE_DISK || wait_is_stall(*facts))
		return LOOKS_STUCK;
	if (facts->kind == WAIT_IDLE || starts_with(facts->call, "accept") ||
	    starts_with(facts->resource, "tcp listen ") || is_of_shell_or_ptop(comm, facts))
		return SURELY_IDLE;
	if (stack->has_stuck_word)
		return LOOKS_STUCK;
	if (stack->is_in_idle_function)
		return SURELY_IDLE;
	if (starts_with(facts->resource, "/dev/pts/") || starts_with(facts->resource, "/dev/tty"))
		return IDLE_UNLESS_BUSY;
	if (stack->is_cut)
		return LOOKS_STUCK;
	if (stack->is_all_system && (facts->kind == WAIT_LOCK || facts->kind == WAIT_SLEEP))
		return SURELY_IDLE;
	switch (facts->kind) {
	case WAIT_LOCK:
		/* A language has its conditions and queues in its library, and only its locks not.
		 */
		if (stack->ends_in_script_of_program)
			return LOOKS_STUCK;
		return stack->depth <= DEEPEST_IDLE_WAIT ? IDLE_UNLESS_BUSY : LOOKS_STUCK;
	case WAIT_SLEEP:
		return stack->depth <= (strstr(facts->call, "sleep") ? DEEPEST_IDLE_WAIT
								     : DEEPEST_IDLE_POLL)
			       ? IDLE_UNLESS_BUSY
			       : LOOKS_STUCK;
	case WAIT_POLL:
	case WAIT_CHILD:
		return stack->depth <= DEEPEST_IDLE_POLL && !is_for_peer(facts) ? IDLE_UNLESS_BUSY
										: LOOKS_STUCK;
	default:
		return LOOKS_STUCK;
	}
}

struct place {
	uint64_t key; /* This is the context and the stack. */
	uint32_t thread;
	enum look look;
	bool is_read;
};

struct thread_activity {
	uint64_t tid;
	uint64_t wanted_cpu; /* These are nanoseconds. */
	bool is_in_view, has_woken, has_work;
};

struct search {
	struct scan *scan;
	struct scan_source *source;
	struct table places, threads, stacks;
};

static void search_deinit(struct search *search)
{
	table_deinit(&search->places);
	table_deinit(&search->threads);
	table_deinit(&search->stacks);
}

static struct error *find_thread(struct search *search, int32_t tid, uint32_t *number)
{
	return table_intern(&search->threads, &(uint64_t){ (uint32_t)tid }, number);
}

static struct thread_activity *thread_at(const struct search *search, uint32_t number)
{
	return table_at(&search->threads, number);
}

/* Whoever keeps others waiting has work, however idle it looks. */
static struct error *note_lock_holder(struct search *search, const struct wait_facts *facts)
{
	uint32_t number;

	if (!wait_is_for_lock(*facts))
		return NULL;
	TRY(find_thread(search, facts->holder.tid ? facts->holder.tid : facts->waker.tid, &number));
	thread_at(search, number)->has_work = true;
	return NULL;
}

static struct error *read_place(struct search *search, const struct entry *entry,
				struct place *place)
{
	const struct session *session = search->source->session;
	const struct context_key *context = context_at(&session->history, entry->site.context);
	struct wait_facts facts = context_wait(&session->recording, context);
	uint32_t known_stacks = search->stacks.count, stack;

	place->is_read = true;
	TRY(find_thread(search, context->comm->thread->tid, &place->thread));
	thread_at(search, place->thread)->is_in_view |=
		context->comm->thread->tid &&
		!task_is_out(search->scan->query.filter, context->comm);
	if (!entry->span)
		return NULL;
	TRY(table_intern(&search->stacks, &(uint64_t){ entry->site.stack }, &stack));
	if (stack == known_stacks)
		TRY(read_stack(search->scan, &session->history.stacks, entry->site.stack,
			       table_at(&search->stacks, stack)));
	TRY(recognize_condition(&session->history, entry->site, &facts));
	place->look = look_of(context->comm, &facts, table_at(&search->stacks, stack));
	thread_at(search, place->thread)->has_work |= place->look == LOOKS_STUCK;
	return note_lock_holder(search, &facts);
}

static struct error *note_entry(void *context, const struct entry *entry)
{
	struct search *search = context;
	const struct scan_source *source = search->source;
	const struct context_key *key = context_at(&source->session->history, entry->site.context);
	uint32_t number;

	if (!entry->span && key->event != source->cpu_event)
		return NULL;
	TRY(table_intern(
		&search->places,
		&(uint64_t){ pair_key(entry->site.context, entry->span ? entry->site.stack : 0) },
		&number));

	struct place *place = table_at(&search->places, number);

	if (!place->is_read)
		TRY(read_place(search, entry, place));

	struct thread_activity *thread = thread_at(search, place->thread);

	if (!entry->span && source->time_per_cycle > 0) {
		thread->wanted_cpu += (uint64_t)((double)entry->period * source->time_per_cycle);
	} else if (!entry->span || place->look == LOOKS_QUEUED) {
		thread->wanted_cpu += entry->period;
	} else if (!entry->span->is_unfinished && entry->span->to == entry->times.to) {
		enum wait_ending ending = context_wait(&source->session->recording, key).ending;

		thread->has_woken = true;
		thread->has_work |= place->look == IDLE_UNLESS_BUSY &&
				    (ending == ENDED_BY_THREAD || ending == ENDED_BY_INTERRUPT);
	}
	return NULL;
}

struct error *find_idle_waits(struct scan *scan, struct scan_source *source)
{
	AUTO(search_deinit)
	struct search search = { scan, source, TABLE_OF(struct place, uint64_t),
				 TABLE_OF(struct thread_activity, uint64_t),
				 TABLE_OF(struct stack_traits, uint64_t) };
	bool has_work = false, has_woken = false;

	for (size_t step = 0; step < selection_steps(&source->selection); step++)
		TRY(selection_visit(&source->selection, step, note_entry, &search));
	for (uint32_t i = 0; i < search.threads.count; i++) {
		struct thread_activity *thread = thread_at(&search, i);

		thread->has_work |=
			thread->wanted_cpu > time_range_length(source->selection.times) / BUSY_PART;
		has_work |= thread->is_in_view && thread->has_work;
		has_woken |= thread->is_in_view && thread->has_woken;
	}
	/* Where no thread has work, the pollers are shown; and where there are none, all are. */
	for (uint32_t i = 0; i < search.places.count && (has_work || has_woken); i++) {
		const struct place *place = table_at(&search.places, i);
		const struct thread_activity *thread = thread_at(&search, place->thread);
		bool is_shown = has_work ? thread->has_work && place->look != SURELY_IDLE
					 : thread->has_woken;

		if (place->look != LOOKS_STUCK && !is_shown)
			TRY(map_set(&source->idle_waits, place->key, true));
	}
	return NULL;
}
