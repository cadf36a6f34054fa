#include "collect/memory.h"

#include "collect/huge_pages.h"
#include "collect/unexplained.h"
#include "session/oom_kills.h"

#define LEAST_INTERVAL (64 * KIB)
/* A recording that ends this soon after its main process has the pages which that had last. */
#define EXIT_GRACE SECOND

struct memory {
	struct allocations pages;
	struct huge_pages huge;
	struct unexplained unexplained;
	bool has_new_kill;
};

static struct memory *memory_of(const struct collector *collector)
{
	return CONTAINER_OF(allocations_of(collector), struct memory, pages);
}

/* Whether the process that had the pages was there for most of a recording of it. */
static bool is_of_main_process(const struct collector *collector, const struct span *span,
			       uint64_t exited_at)
{
	const struct comm *comm =
		context_at(&collector->session->history, span->site.context)->comm;
	const struct comm *first = comm->thread->leader ? comm->thread->leader : comm;
	uint64_t began = collector->all->began;

	return collector->session->recording.counts_tasks &&
	       saturating_sub(first->start, began) <= saturating_sub(exited_at, began) / 2;
}

static struct error *judge(struct allocations *pages, const struct span *span, uint64_t time,
			   enum release_cause cause, enum fate *fate)
{
	if (!time)
		*fate = FATE_HELD;
	else if (cause == RELEASED_BY_OOM_KILL)
		*fate = FATE_UNFREED;
	else if (cause == RELEASED_BY_EXIT && is_of_main_process(&pages->collector, span, time))
		*fate = pages->is_finishing || pages->now < time + EXIT_GRACE ? FATE_HELD
									      : FATE_FREED;
	else
		*fate = FATE_FREED;
	return NULL;
}

static struct error *start(struct collector *collector)
{
	static const struct allocation_policy policy = { .kind = SPAN_PAGES,
							 .reporter = REPORTER_OF_PAGES,
							 .least_interval = LEAST_INTERVAL,
							 .judge = judge };
	struct capture *capture = collector->all->capture;
	struct bpf *bpf = capture_bpf(capture);
	struct tracked_set *tracked;

	allocations_of(collector)->policy = &policy;
	TRY(bpf->ops->attach_pages(bpf, collector->event, capture_cgroup(capture), &tracked));
	huge_pages_init(&memory_of(collector)->huge, allocations_of(collector));
	return allocations_begin(allocations_of(collector), tracked);
}

static struct error *on_sample(struct collector *collector, struct live_sample *sample)
{
	return unexplained_note_active(&memory_of(collector)->unexplained, sample->thread);
}

/* A kill is a sample of an event of its own, which has no stack and begins with the first kill. */
static struct error *store_kill(struct memory *memory, const struct live_sample *sample)
{
	struct collectors *all = memory->pages.collector.all;
	struct thread *leader = machine_find_thread(&all->session->machine, sample->record->pid);
	struct thread *thread = leader ? leader : sample->thread;
	uint32_t event;

	if (thread->process->is_oom_victim)
		return NULL;
	thread->process->is_oom_victim = true;
	memory->has_new_kill = true;
	TRY(collectors_add_reported_event(all, OOM_EVENT, &event));
	return session_add_oom_kill(all->session, sample->record, thread, event);
}

static struct error *store(struct collector *collector, struct live_sample *sample)
{
	if (items_have(sample->record->sample.items, ITEM_OOM_KILL))
		return store_kill(memory_of(collector), sample);
	return allocations_store(collector, sample);
}

static struct error *poll_memory(struct collector *collector, struct poll_time time)
{
	struct memory *memory = memory_of(collector);

	TRY(allocations_poll(collector, time));
	TRY(huge_pages_check(&memory->huge, &memory->pages));
	return unexplained_poll(&memory->unexplained, &memory->pages, time.now);
}

static struct error *finish(struct collector *collector, uint64_t now)
{
	struct bpf *bpf = capture_bpf(collector->all->capture);
	struct memory *memory = memory_of(collector);

	bpf->ops->detach_pages(bpf);
	TRY(unexplained_finish(&memory->unexplained, &memory->pages, now));
	return allocations_finish(collector, now);
}

static struct sentence explain(const struct collector *collector)
{
	const struct bpf_control *control = capture_bpf(collector->all->capture)->control;

	return format_sentence("By BPF, as the kernel hands them out and takes them back. A sample "
			       "stands for %s or more, and pages that last under %s are left out.",
			       format_size(control->least_interval[REPORTER_OF_PAGES]).text,
			       format_wait(LEAST_ALLOCATION_AGE).text);
}

static void stop(struct collector *collector)
{
	unexplained_deinit(&memory_of(collector)->unexplained);
	huge_pages_deinit(&memory_of(collector)->huge);
	allocations_stop(collector);
}

const struct collector_ops memory_collector = { .feature = "Pages",
						.size = sizeof(struct memory),
						.start = start,
						.on_enable = allocations_enable,
						.on_sample = on_sample,
						.store = store,
						.poll = poll_memory,
						.complete_until = allocations_complete_until,
						.explain = explain,
						.finish = finish,
						.stop = stop };

struct error *memory_begin(struct collectors *all)
{
	uint32_t event;

	TRY(collectors_need_bpf(all, "following pages"));
	TRY(collectors_add_reported_event(all, MEMORY_EVENT, &event));
	return error_wrap(collectors_start(all, &memory_collector, event), "cannot follow pages");
}

bool memory_take_oom_kill(struct collectors *all)
{
	struct collector *collector = collectors_find(all, &memory_collector);

	return collector && TAKE_OR(memory_of(collector)->has_new_kill, false);
}
