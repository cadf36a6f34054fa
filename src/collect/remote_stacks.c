#include "collect/remote_stacks.h"

#include "host/tasks.h"

#define MAX_WATCHED_THREADS 256
#define WATCH_TIME (2 * SECOND)
#define FAILURES_WORTH_A_NOTE 50

void remote_stacks_deinit(struct remote_stacks *remote)
{
	vector_for_each(watched, &remote->threads)
		close(watched->stat_fd);
	vector_free(&remote->threads);
}

struct error *remote_stacks_prepare(struct remote_stacks *remote)
{
	if (remote->event)
		return NULL;
	return session_add_late_event(remote->session, OUTSIDE_PYTHON_EVENT, REMOTE_INTERVAL,
				      &remote->event);
}

struct error *remote_stacks_watch(struct remote_stacks *remote, const struct thread *thread,
				  uint64_t time)
{
	struct session *session = remote->session;

	vector_for_each(watched, &remote->threads) {
		if (watched->serial == thread->serial) {
			watched->sampled_at = time;
			return NULL;
		}
	}
	if (!remote->event && session->has_fixed_events)
		return text_vector_note(&session->notes,
					"a Python process is shown by its native frames: without "
					"BPF, it must be the COMMAND or be running at the start");
	if (remote->threads.count == MAX_WATCHED_THREADS)
		return NULL;
	TRY(remote_stacks_prepare(remote));
	TRY(vector_reserve(&remote->threads, remote->threads.count + 1));

	int fd = host_task_open(session->machine.host, thread->process->pid, thread->tid, "stat");

	if (fd >= 0)
		remote->threads.items[remote->threads.count++] =
			(struct watched_thread){ thread->tid, fd, thread->serial, time };
	return NULL;
}

uint64_t remote_stacks_deadline(const struct remote_stacks *remote)
{
	return remote->threads.count ? remote->due : UINT64_MAX;
}

static struct error *note_outcome(struct remote_stacks *remote, bool has_read)
{
	if (remote->has_read)
		return NULL;
	remote->has_read = has_read;
	if (has_read)
		return text_vector_note(&remote->session->notes,
					"without BPF, Python functions are in the event %s, which "
					"is read from outside and less exact",
					OUTSIDE_PYTHON_EVENT);
	if (++remote->failures != FAILURES_WORTH_A_NOTE)
		return NULL;
	return text_vector_note(&remote->session->notes,
				"Python's memory cannot be read; that takes root, or "
				"kernel.yama.ptrace_scope 0 for processes that ptop did not start");
}

static struct error *take_sample(struct remote_stacks *remote, struct thread *thread, uint32_t cpu,
				 uint64_t now)
{
	struct session *session = remote->session;
	struct context_key context = { thread->newest, .user = thread->process->user,
				       .cmdline = thread->process->cmdline,
				       .event = remote->event };
	struct frame_key frames[MAX_PYTHON_FRAMES + 1];
	struct python_stack stack;
	size_t count = 0;

	TRY(python_stack_of(session->pythons, thread, 0, &stack));
	TRY(note_outcome(remote, thread->descriptor));
	for (uint32_t i = 0; i < stack.count; i++) {
		enum code_verdict verdict = python_codes_find(&session->pythons->codes,
							      &stack.frames[i], &frames[count]);

		if (verdict == CODE_UNKNOWN)
			return NULL;
		count += verdict == CODE_SHOWN;
	}
	if (!count)
		return NULL;
	if (stack.is_cut)
		frames[count++] = broken_frame(CUT_TOO_DEEP);
	return history_add_sample(&session->history, now, cpu, &context,
				  (struct chain){ frames, count }, (struct chain){},
				  REMOTE_INTERVAL);
}

struct error *remote_stacks_take(struct remote_stacks *remote, uint64_t now)
{
	struct session *session = remote->session;

	/* An even pace could keep step with a loop of the program's. */
	remote->due = MAX(remote->due, now - REMOTE_INTERVAL / 2) + REMOTE_INTERVAL / 2 +
		      hash_mix(now, 0) % REMOTE_INTERVAL;
	for (size_t i = 0; i < remote->threads.count;) {
		struct watched_thread *watched = &remote->threads.items[i];
		struct thread *thread = machine_find_thread(&session->machine, watched->tid);
		struct task_state state;

		if (!thread || thread->serial != watched->serial ||
		    now > watched->sampled_at + WATCH_TIME ||
		    !read_task_state(watched->stat_fd, &state)) {
			close(watched->stat_fd);
			*watched = remote->threads.items[--remote->threads.count];
			continue;
		}
		if (state.letter == 'R')
			TRY(take_sample(remote, thread, state.cpu, now));
		i++;
	}
	return history_flush(&session->history);
}
