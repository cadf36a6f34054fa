#include "collect/blocked.h"

#include <errno.h>

#include "capture/bpf/abi.h"
#include "host/tasks.h"
#include "session/python.h"
#include "session/wait_site.h"

#if defined(__aarch64__)
#define SP_AND_PC 0x180000000ull
#else
#define SP_AND_PC 0x180ull
#endif

struct look {
	struct task_call call;
	struct python_stack python;
	uint64_t stack[LARGEST_COPY / sizeof(uint64_t)];
};

static struct record record_of(const struct thread *thread, const struct record_layout *layout)
{
	return (struct record){ PERF_RECORD_SAMPLE, PERF_RECORD_MISC_USER, thread->process->pid,
				thread->tid,	    .time = clock_now(),   .layout = layout };
}

struct error *queued_site_of(struct session *session, struct thread *thread, struct span_site *site)
{
	struct record_layout layout = { .max_stack = CHAINS_ARE_FINAL };
	struct record record = record_of(thread, &layout);

	return wait_site_of(session, &record, thread, session->wait_event,
			    &(struct wait_facts){ .state = STATE_RUNNABLE, .kind = WAIT_CPU },
			    site);
}

/* A thread's descriptor lies just above its stack, and so spares the copy of what is beyond. */
static size_t bytes_to_copy(const struct thread *thread, uint64_t sp)
{
	return MIN(thread->descriptor > sp ? thread->descriptor - sp : LARGEST_COPY, LARGEST_COPY);
}

static struct error *take_stack(struct session *session, struct thread *thread, bool may_copy,
				struct look *look, struct blocked_thread *found)
{
	const struct host *host = session->machine.host;
	struct record_layout layout = { PERF_SAMPLE_STACK_USER, .user_register_mask = SP_AND_PC,
					.max_stack = DEFAULT_MAX_STACK };
	struct record record = record_of(thread, &layout);
	struct sample_record *sample = &record.sample;
	uint64_t registers[] = { look->call.sp, look->call.pc };
	AUTO_BUFFER struct buffer items = {};
	struct task_call after;

	*sample = (struct sample_record){ .ip = look->call.pc,
					  .register_abi = PERF_SAMPLE_REGS_ABI_64,
					  .registers = cursor_over(registers, sizeof(registers),
								   false) };
	if (may_copy) {
		size_t wanted = bytes_to_copy(thread, look->call.sp);

		sample->stack = cursor_over(
			look->stack,
			task_read_memory(thread->tid, look->call.sp, look->stack, wanted), false);
		sample->has_whole_stack = sample->stack.left && sample->stack.left < LARGEST_COPY;
	}
	if (session->pythons) {
		TRY(pythons_examine(session->pythons, thread->process));
		TRY(python_stack_of(session->pythons, thread, look->call.sp, &look->python));
		items_add_bytes(&items, ITEM_RUNTIME_FRAMES, look->python.frames,
				look->python.count * sizeof(struct python_frame));
		if (look->python.is_cut)
			items_add_bytes(&items, ITEM_RUNTIME_CUT, "", 0);
		TRY(buffer_check(&items));
		sample->items = cursor_over(items.data, items.size, false);
	}
	if (!host_task_call(host, record.pid, record.tid, &after) || after.sp != look->call.sp ||
	    after.pc != look->call.pc)
		return NULL;
	return wait_site_of(session, &record, thread, session->wait_event, &found->facts,
			    &found->site);
}

struct error *look_at_thread(struct session *session, struct thread *thread, bool may_copy,
			     struct blocked_thread *found)
{
	const struct host *host = session->machine.host;
	int32_t pid = thread->process->pid;
	AUTO_CLOSE int fd = host_task_open(host, pid, thread->tid, "stat");
	AUTO_FREE struct look *look = NULL;
	struct task_state state;

	*found = (struct blocked_thread){};
	if (!read_task_state(fd, &state) || strchr("ZX", state.letter))
		return NULL;
	found->cpu = state.cpu;
	if (state.letter == 'R') {
		found->facts = (struct wait_facts){ .state = STATE_RUNNABLE, .kind = WAIT_CPU };
		return NULL;
	}
	TRY_ALLOC(look = malloc(sizeof(*look)));
	found->facts.state = state.letter == 'D' ? STATE_DISK : STATE_SLEEPING;
	if (host_task_call(host, pid, thread->tid, &look->call)) {
		found->facts.kind = wait_kind_of(look->call.blocking, found->facts.state);
		return take_stack(session, thread, may_copy, look, found);
	}
	if (errno != EPERM && errno != EACCES)
		return NULL;

	/* The time is known all the same. */
	struct record_layout layout = { .max_stack = CHAINS_ARE_FINAL };
	struct record record = record_of(thread, &layout);

	TRY(text_vector_note(&session->notes,
			     "where some threads wait cannot be read; that takes root, or "
			     "kernel.yama.ptrace_scope 0 for processes that ptop did not start"));
	return wait_site_of(session, &record, thread, session->wait_event, &found->facts,
			    &found->site);
}
