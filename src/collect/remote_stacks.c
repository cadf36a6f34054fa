#include "collect/interpreters.h"
#include "host/tasks.h"
#include "runtime/interpreter/interpreter.h"

#define REMOTE_INTERVAL (10 * MILLISECOND)
#define MAX_POLLED_THREADS 256
/* A thread that has been sampled is worth looking at for this long. */
#define POLL_TIME (2 * SECOND)

struct polled_thread {
	int32_t tid;
	int stat_fd;
	uint64_t serial, sampled_at;
	size_t kind; /* This is the position of its runtime. */
};

struct remote_stacks {
	struct collector collector;
	VECTOR(struct polled_thread) threads;
	uint64_t due;
	uint32_t events[RUNTIME_KINDS];
};

static struct remote_stacks *remote_of(const struct collector *collector)
{
	return CONTAINER_OF(collector, struct remote_stacks, collector);
}

static void stop(struct collector *collector)
{
	vector_for_each(polled, &remote_of(collector)->threads)
		close(polled->stat_fd);
	vector_free(&remote_of(collector)->threads);
}

/* Gives RUNTIME_KINDS unless the process runs an interpreter that BPF does not walk. */
static size_t unwalked_kind(const struct process *process)
{
	for (size_t i = 0; process_has_runtime(process) && i < RUNTIME_KINDS; i++) {
		const struct runtime_image *image = process->program.runtimes[i].image;

		if (image && all_runtimes[i]->interpreter && !image->runtime->walker)
			return i;
	}
	return RUNTIME_KINDS;
}

static struct error *on_stack(struct collector *collector, const struct live_sample *sample)
{
	struct remote_stacks *remote = remote_of(collector);
	struct session *session = collector->session;
	const struct thread *thread = sample->thread;
	size_t kind = unwalked_kind(thread->process);
	uint64_t time = sample->record->time;

	if (kind == RUNTIME_KINDS)
		return NULL;
	vector_for_each(polled, &remote->threads) {
		if (polled->serial == thread->serial) {
			polled->sampled_at = time;
			polled->kind = kind;
			return NULL;
		}
	}
	if (remote->threads.count == MAX_POLLED_THREADS)
		return NULL;
	TRY(vector_reserve(&remote->threads, remote->threads.count + 1));

	int fd = host_task_open(session->machine.host, thread->process->pid, thread->tid, "stat");

	if (fd >= 0)
		remote->threads.items[remote->threads.count++] =
			(struct polled_thread){ .tid = thread->tid,
						.stat_fd = fd,
						.serial = thread->serial,
						.sampled_at = time,
						.kind = kind };
	return NULL;
}

static uint64_t deadline(const struct collector *collector)
{
	return remote_of(collector)->threads.count ? remote_of(collector)->due : UINT64_MAX;
}

/* A program may link an interpreter and never run it, so its event begins with the first stack. */
static struct error *add_event(struct remote_stacks *remote, size_t kind)
{
	struct session *session = remote->collector.session;
	struct label name =
		format_label("%s" REMOTE_EVENT_SUFFIX, all_runtimes[kind]->interpreter->name);

	TRY(collectors_add_event(remote->collector.all, name.text, PERF_COUNT_SW_TASK_CLOCK,
				 REMOTE_INTERVAL, &remote->events[kind]));
	/* A recording that is killed has no names for its events, and then this tells. */
	strncpy((char *)&session->recording.events.items[remote->events[kind]].attr.config1,
		all_runtimes[kind]->interpreter->name, sizeof(uint64_t) - 1);
	return text_vector_note(&session->notes,
				"without BPF, %s functions are in the event %s, which "
				"is read from outside and less exact",
				all_runtimes[kind]->language->name, name.text);
}

static struct error *take_sample(struct remote_stacks *remote, struct thread *thread, size_t kind,
				 uint32_t cpu, uint64_t now)
{
	struct session *session = remote->collector.session;
	struct frame_key frames[MAX_WALKED_FRAMES + 2];
	AUTO_BUFFER struct buffer items = {};

	TRY(runtimes_walk(&session->runtimes, thread, (struct blocked_at){}, &items));

	struct record record = { .time = now,
				 .sample.items = cursor_over(items.data, items.size, false) };
	struct runtime_chain chain = { .record = &record,
				       .process = thread->process,
				       .shown = frames };

	runtimes_amend(&chain);
	/* Such a cut means that some code changed while it was read. */
	if (!chain.shown_count || frame_cut(&frames[chain.shown_count - 1]) == CUT_UNKNOWN)
		return NULL;
	TRY(session_name_thread(session, thread, &record));
	if (!remote->events[kind])
		TRY(add_event(remote, kind));

	struct context_key context = { .comm = thread->newest,
				       .user = thread->process->user,
				       .cmdline = thread->process->cmdline,
				       .event = remote->events[kind] };

	return history_add_sample(&session->history, now, cpu, &context,
				  (struct chain){ frames, chain.shown_count }, (struct chain){},
				  REMOTE_INTERVAL);
}

static struct error *take_samples(struct collector *collector, struct poll_time time)
{
	struct remote_stacks *remote = remote_of(collector);
	struct session *session = collector->session;
	uint64_t now = time.now;

	if (now < deadline(collector))
		return NULL;
	/* An even pace could keep step with a loop of the program's. */
	remote->due = MAX(remote->due, now - REMOTE_INTERVAL / 2) + REMOTE_INTERVAL / 2 +
		      hash_mix(now, 0) % REMOTE_INTERVAL;
	for (size_t i = 0; i < remote->threads.count;) {
		struct polled_thread *polled = &remote->threads.items[i];
		struct thread *thread = machine_find_thread(&session->machine, polled->tid);
		struct task_state state;

		if (!thread || thread->serial != polled->serial ||
		    now > polled->sampled_at + POLL_TIME ||
		    !read_task_state(polled->stat_fd, &state)) {
			close(polled->stat_fd);
			*polled = remote->threads.items[--remote->threads.count];
			continue;
		}
		if (state.letter == 'R')
			TRY(take_sample(remote, thread, polled->kind, state.cpu, now));
		i++;
	}
	return history_flush(&session->history);
}

const struct collector_ops remote_stacks_collector = { .size = sizeof(struct remote_stacks),
						       .on_stack = on_stack,
						       .deadline = deadline,
						       .poll = take_samples,
						       .stop = stop };
