#include "session/glimpses.h"

#include "host/tasks.h"

#define MAX_WATCHED_THREADS 256
#define WATCH_TIME (2 * SECOND)
#define FAILURES_WORTH_A_NOTE 50

void glimpses_deinit(struct glimpses *glimpses)
{
	vector_for_each(watched, &glimpses->threads)
		close(watched->stat_fd);
	vector_free(&glimpses->threads);
}

struct error *glimpses_prepare(struct glimpses *glimpses)
{
	if (glimpses->event)
		return NULL;
	return session_add_late_event(glimpses->session, OUTSIDE_PYTHON_EVENT, GLIMPSE_INTERVAL,
				      &glimpses->event);
}

struct error *glimpses_watch(struct glimpses *glimpses, const struct thread *thread, uint64_t time)
{
	struct session *session = glimpses->session;

	vector_for_each(watched, &glimpses->threads) {
		if (watched->serial == thread->serial) {
			watched->sampled_at = time;
			return NULL;
		}
	}
	if (!glimpses->event && session->has_fixed_events)
		return text_vector_note(&session->notes,
					"a Python process is shown by its native frames: without "
					"BPF, it must be the COMMAND or be running at the start");
	if (glimpses->threads.count == MAX_WATCHED_THREADS)
		return NULL;
	TRY(glimpses_prepare(glimpses));
	TRY(vector_reserve(&glimpses->threads, glimpses->threads.count + 1));

	int fd = host_task_open(session->machine.host, thread->process->pid, thread->tid, "stat");

	if (fd >= 0)
		glimpses->threads.items[glimpses->threads.count++] =
			(struct watched_thread){ thread->tid, fd, thread->serial, time };
	return NULL;
}

uint64_t glimpses_deadline(const struct glimpses *glimpses)
{
	return glimpses->threads.count ? glimpses->due : UINT64_MAX;
}

static struct error *note_outcome(struct glimpses *glimpses, bool has_read)
{
	if (glimpses->has_read)
		return NULL;
	glimpses->has_read = has_read;
	if (has_read)
		return text_vector_note(&glimpses->session->notes,
					"without BPF, Python functions are in the event %s, which "
					"is read from outside and less exact",
					OUTSIDE_PYTHON_EVENT);
	if (++glimpses->failures != FAILURES_WORTH_A_NOTE)
		return NULL;
	return text_vector_note(&glimpses->session->notes,
				"Python's memory cannot be read; that takes root, or "
				"kernel.yama.ptrace_scope 0 for processes that ptop did not start");
}

static struct error *glimpse(struct glimpses *glimpses, struct thread *thread, uint32_t cpu,
			     uint64_t now)
{
	struct session *session = glimpses->session;
	struct context_key context = { thread->newest, .job = thread->process->job,
				       .event = glimpses->event };
	struct frame_key frames[MAX_PYTHON_FRAMES + 1];
	struct python_stack stack;
	size_t count = 0;

	TRY(python_stack_of(session->pythons, thread, 0, &stack));
	TRY(note_outcome(glimpses, thread->descriptor));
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
				  GLIMPSE_INTERVAL);
}

struct error *glimpses_take(struct glimpses *glimpses, uint64_t now)
{
	struct session *session = glimpses->session;

	/* An even pace could keep step with a loop of the program's. */
	glimpses->due = MAX(glimpses->due, now - GLIMPSE_INTERVAL / 2) + GLIMPSE_INTERVAL / 2 +
			hash_mix(now, 0) % GLIMPSE_INTERVAL;
	for (size_t i = 0; i < glimpses->threads.count;) {
		struct watched_thread *watched = &glimpses->threads.items[i];
		struct thread *thread = machine_find_thread(&session->machine, watched->tid);
		struct task_state state;

		if (!thread || thread->serial != watched->serial ||
		    now > watched->sampled_at + WATCH_TIME ||
		    !read_task_state(watched->stat_fd, &state)) {
			close(watched->stat_fd);
			*watched = glimpses->threads.items[--glimpses->threads.count];
			continue;
		}
		if (state.letter == 'R')
			TRY(glimpse(glimpses, thread, state.cpu, now));
		i++;
	}
	return history_flush(&session->history);
}
