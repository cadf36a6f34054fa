#include "collect/blocked.h"

#include <errno.h>
#include <sys/syscall.h>

#include "base/text.h"
#include "host/tasks.h"
#include "session/wait_site.h"

#if defined(__aarch64__)
#define SP_AND_PC 0x180000000ull
#else
#define SP_AND_PC 0x180ull
#endif

struct look {
	struct task_call call;
	struct wait_facts facts;
	uint64_t stack[LARGEST_COPY / sizeof(uint64_t)];
};

static struct record record_of(const struct collector *collector, const struct thread *thread,
			       const struct record_layout *layout)
{
	return (struct record){ .type = PERF_RECORD_SAMPLE,
				.misc = PERF_RECORD_MISC_USER,
				.pid = thread->process->pid,
				.tid = thread->tid,
				.time = collector_now(collector),
				.layout = layout };
}

static struct error *unknown_site_of(struct collector *collector, struct thread *thread,
				     const struct wait_facts *facts, struct span_site *site)
{
	struct record_layout layout = { .max_stack = CHAINS_ARE_FINAL };
	struct record record = record_of(collector, thread, &layout);

	return wait_site_of(collector->session, &record, thread, collector->event, facts, site);
}

struct error *queued_site_of(struct collector *collector, struct thread *thread, uint32_t cpu,
			     bool is_throttled, struct span_site *site)
{
	struct wait_facts facts = QUEUED_WAIT;

	if (is_throttled)
		facts.resource = QUOTA_RESOURCE;
	else
		facts.queue_cpu = MIN(cpu, UNKNOWN_CPU) + 1;
	return unknown_site_of(collector, thread, &facts, site);
}

/* A thread's descriptor lies just above its stack, and so spares the copy of what is beyond. */
static size_t bytes_to_copy(const struct thread *thread, uint64_t sp)
{
	uint64_t top = thread->runtime.descriptor;

	return top > sp ? MIN(top - sp, LARGEST_COPY) : LARGEST_COPY;
}

static struct error *take_stack(struct collector *collector, struct thread *thread,
				struct look *look, struct blocked_thread *found)
{
	struct session *session = collector->session;
	const struct host *host = session->machine.host;
	struct record_layout layout = { .sample_type = PERF_SAMPLE_STACK_USER,
					.user_register_mask = SP_AND_PC,
					.max_stack = DEFAULT_MAX_STACK };
	struct record record = record_of(collector, thread, &layout);
	struct sample_record *sample = &record.sample;
	uint64_t registers[] = { look->call.sp, look->call.blocking.pc };
	AUTO_BUFFER struct buffer items = {};
	struct task_call after;

	*sample = (struct sample_record){ .ip = look->call.blocking.pc,
					  .register_abi = PERF_SAMPLE_REGS_ABI_64,
					  .registers = cursor_over(registers, sizeof(registers),
								   false) };
	if (may_read_memory(collector)) {
		size_t wanted = bytes_to_copy(thread, look->call.sp);

		sample->stack = cursor_over(
			look->stack,
			host_task_memory(host, thread->tid, look->call.sp, look->stack, wanted),
			false);
		sample->has_whole_stack = sample->stack.left && sample->stack.left < LARGEST_COPY;
	}
	TRY(runtimes_walk(&session->runtimes, thread,
			  (struct blocked_at){ look->call.sp, look->call.blocking.arguments[0] },
			  &items));
	sample->items = cursor_over(items.data, items.size, false);
	if (!host_task_call(host, record.pid, record.tid, &after) || after.sp != look->call.sp ||
	    after.blocking.pc != look->call.blocking.pc)
		return NULL;
	TRY(session_name_thread(session, thread, &record));
	if (items_have(sample->items, ITEM_WAITS_FOR_GIL))
		wait_blame_gil(&look->facts);
	TRY(live_wait_site_of(session, &record, thread, collector->event, &look->facts,
			      &found->site, &(struct chain_outcome){}));
	found->is_stall = wait_is_stall(look->facts);
	return NULL;
}

/* The resource of @facts will be in @resource. */
static struct error *find_facts(struct wait_lookups *lookups, struct blocked_call blocked,
				struct wait_facts *facts, struct buffer *resource)
{
	const struct thread *thread = blocked.thread;
	char function[64];

	/* The kernel's function tells which call restart_syscall has resumed. */
	if (blocked.call.number == SYS_restart_syscall &&
	    read_small_file(path_format("%s/%d/task/%d/wchan",
					collector_host(blocked.collector)->proc,
					thread->process->pid, thread->tid)
				    .text,
			    function, sizeof(function)))
		blocked.call.resumed_function = function;
	TRY(look_up_file(lookups, &blocked, resource));
	wait_classify(&blocked.call, facts);
	/* In /proc, only the server's end of a Unix socket has the path. */
	if (starts_with_any(buffer_text(resource), WORDS("unix /", "unix @")))
		wait_on_servers_socket(facts);
	TRY(describe_futex(&lookups->futexes, thread, &blocked.call, facts, resource));
	TRY(look_up_holder(lookups, &blocked, facts, resource));
	facts->resource = buffer_text(resource);
	return buffer_check(resource);
}

struct error *look_at_thread(struct collector *collector, struct wait_lookups *lookups,
			     struct thread *thread, uint64_t since, struct blocked_thread *found)
{
	const struct host *host = collector_host(collector);
	int32_t pid = thread->process->pid;
	AUTO_CLOSE int fd = host_task_open(host, pid, thread->tid, "stat");
	AUTO_BUFFER struct buffer resource = {};
	AUTO_FREE struct look *look = NULL;
	struct task_state state;

	*found = (struct blocked_thread){};
	if (!read_task_state(fd, &state) || strchr("ZX", state.letter))
		return NULL;
	found->cpu = state.cpu;
	if (state.letter == 'R') {
		found->state = STATE_RUNNABLE;
		found->is_stall = true;
		return NULL;
	}
	TRY_ALLOC(look = malloc(sizeof(*look)));
	found->state = state.letter == 'D' ? STATE_DISK : STATE_SLEEPING;
	look->facts = (struct wait_facts){ .state = found->state };
	if (host_task_call(host, pid, thread->tid, &look->call)) {
		struct blocked_call blocked = { collector, thread, look->call.blocking, since };

		TRY(find_facts(lookups, blocked, &look->facts, &resource));
		return take_stack(collector, thread, look, found);
	}
	if (errno != EPERM && errno != EACCES)
		return NULL;
	/* The time is known all the same. */
	TRY(text_vector_note(&collector->session->notes,
			     "where some threads wait cannot be read; that takes root, or "
			     "kernel.yama.ptrace_scope 0 for processes that ptop did not start"));
	return unknown_site_of(collector, thread, &look->facts, &found->site);
}

struct error *look_at_holder(struct collector *collector, struct wait_lookups *lookups,
			     struct thread *thread, uint64_t since, struct wait_facts *facts)
{
	struct task_call call;

	if (!host_task_call(collector_host(collector), thread->process->pid, thread->tid, &call))
		return NULL;
	return look_up_holder(lookups,
			      &(struct blocked_call){ collector, thread, call.blocking, since },
			      facts, NULL);
}
