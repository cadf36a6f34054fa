#include "collect/waiters.h"

#include <fcntl.h>

#include "base/directory.h"
#include "collect/blocked.h"
#include "collect/cmdlines.h"

#define CGROUP_INTERVAL (200 * MILLISECOND)
/* Listing a cgroup is followed by a rest of this many times its cost. */
#define CGROUP_REST 100
#define MAX_CGROUP_DEPTH 32
/* At the end, so much time is given to the threads that have not been looked at. */
#define LAST_ROUND (5 * SECOND)

static struct history *history_of(const struct waiters *waiters)
{
	return &waiters->collector.session->history;
}

struct waiter *waiters_find(const struct waiters *waiters, int32_t tid)
{
	uint64_t number = map_get(&waiters->index_by_tid, (uint32_t)tid);

	return number ? &waiters->list.items[number - 1] : NULL;
}

void waiters_note_stall(struct waiters *waiters, struct time_range stall)
{
	/* How long one from before the start has lasted is not known. */
	if (stall.from > waiters->began + SLICE_LENGTH)
		waiters->longest_stall = MAX(waiters->longest_stall, time_range_length(stall));
}

void waiter_drop_pending(struct waiters *waiters, struct waiter *waiter)
{
	if (!waiter->pending.site.stack)
		return;
	waiter->owed += (int64_t)(waiter->looked_at - waiter->pending.from);
	span_site_release(history_of(waiters), waiter->pending.site);
	waiter->pending = (struct span){};
}

struct error *waiter_open_pending(struct waiters *waiters, struct waiter *waiter)
{
	if (!waiter->pending.site.stack)
		return NULL;
	TRY(history_open_span(history_of(waiters), &waiter->pending, &waiter->open));
	span_site_release(history_of(waiters), waiter->pending.site);
	waiter->pending = (struct span){};
	return NULL;
}

static struct error *close_span(struct waiters *waiters, struct waiter *waiter, uint64_t time,
				bool is_unfinished)
{
	if (!waiter->open)
		return NULL;

	struct span span = waiter->open->span;

	/* A thread that calls exec and takes over its process's id ends without a record. */
	time = MIN(time, waiter->comm->thread->exited);
	span.to = MAX(waiter->ran_at ? MIN(time, waiter->ran_at) : time, span.from);
	span.is_unfinished = is_unfinished && !waiter->ran_at;
	span.cpu = span.is_unfinished ? UNKNOWN_CPU : waiter->cpu;
	TRY(history_close_span(history_of(waiters), waiter->open, &span));
	waiter->open = NULL;
	waiter->ran_at = 0;
	waiter->stored_until = span.to;
	waiter->since = MAX(waiter->since, span.to);
	if (waiter->is_stall)
		waiters_note_stall(waiters,
				   (struct time_range){ .from = span.from, .to = span.to });
	return NULL;
}

struct error *waiter_close(struct waiters *waiters, struct waiter *waiter, uint64_t time)
{
	return close_span(waiters, waiter, time, false);
}

struct error *waiter_look(struct waiters *waiters, struct waiter *waiter, uint64_t from,
			  bool is_starved)
{
	struct collector *collector = &waiters->collector;
	struct thread *thread = waiter->comm->thread;
	struct blocked_thread found;

	assert(!waiter->open && !waiter->pending.site.stack);
	TRY(cmdlines_update(collector->all, thread, from));
	TRY(look_at_thread(collector, &waiters->lookups, thread, from, &found));
	if (is_starved && found.state == STATE_RUNNABLE)
		TRY(queued_site_of(collector, thread, found.cpu, false, &found.site));
	waiter->pending = (struct span){ .from = from, .site = found.site, .kind = SPAN_WAIT };
	waiter->seen_at = collector_now(collector);
	waiter->ran_at = 0;
	waiter->is_stall = found.is_stall;
	waiter->cpu = found.cpu;
	return NULL;
}

static void release_waiter(struct waiters *waiters, struct waiter *waiter)
{
	waiter_drop_pending(waiters, waiter);
	close_fd(&waiter->fd);
	comm_release(waiter->comm);
}

static struct error *remove_waiter(struct waiters *waiters, struct waiter *waiter, uint64_t time)
{
	TRY(waiter_close(waiters, waiter, time));
	map_remove(&waiters->index_by_tid, (uint32_t)waiter->comm->thread->tid);
	release_waiter(waiters, waiter);
	*waiter = waiters->list.items[--waiters->list.count];
	if (waiter == waiters->list.items + waiters->list.count)
		return NULL;
	return map_set(&waiters->index_by_tid, (uint32_t)waiter->comm->thread->tid,
		       waiter - waiters->list.items + 1);
}

/* Follows @thread from @since on, unless it is followed already. */
static struct error *add_waiter(struct waiters *waiters, struct thread *thread, uint64_t since)
{
	struct waiter *known = waiters_find(waiters, thread->tid);

	if (known && known->comm->thread == thread)
		return NULL;
	if (known)
		TRY(remove_waiter(waiters, known, since));
	/* Threads of the kernel have no memory, and wait for work all their lives. */
	if (thread->exited != STILL_RUNNING || !thread->process->space.count)
		return NULL;
	TRY(vector_reserve(&waiters->list, waiters->list.count + 1));
	TRY(map_set(&waiters->index_by_tid, (uint32_t)thread->tid, waiters->list.count + 1));
	return vector_push(&waiters->list, (struct waiter){ .comm = comm_hold(thread->newest),
							    .since = since,
							    .stored_until = since,
							    .fd = -1 });
}

static struct error *add_if_targeted(struct waiters *waiters, struct thread *thread, uint64_t since)
{
	if (!thread ||
	    !capture_has_thread(waiters->collector.all->capture, thread->process->pid, thread->tid))
		return NULL;
	return add_waiter(waiters, thread, since);
}

struct error *waiters_start(struct collector *collector, const struct wait_method *method)
{
	struct waiters *waiters = waiters_of(collector);
	const struct kernel *kernel = collector->all->kernel;

	waiters->method = method;
	waiters->kept_fd_limit = method->is_proc_only ? kernel->raise_file_limit(kernel) / 2 : 0;
	waiters->began = waiters->cgroup_listed_at[0] = collector_now(collector);
	history_note_waits(history_of(waiters), waiters->began);
	map_for_each(slot, &collector->session->machine.threads)
		TRY(add_if_targeted(waiters, map_slot_pointer(slot), waiters->began));
	return NULL;
}

void waiters_stop(struct collector *collector)
{
	struct waiters *waiters = waiters_of(collector);

	vector_for_each(waiter, &waiters->list)
		release_waiter(waiters, waiter);
	vector_free(&waiters->list);
	map_deinit(&waiters->index_by_tid);
	wait_lookups_deinit(&waiters->lookups);
}

/* Without BPF, a thread takes with it the waits that it was not seen in. */
static struct error *note_unseen_exit(struct waiters *waiters, const struct waiter *waiter,
				      uint64_t time)
{
	if (waiter->open || saturating_sub(time, MAX(waiter->since, waiter->looked_at)) <= WAIT_LAG)
		return NULL;
	return text_vector_note(&waiters->collector.session->notes,
				"some waiting time is missing: without BPF, there were too many "
				"threads to look at each before it ended");
}

struct error *waiters_on_task(struct collector *collector, const struct record *record)
{
	struct waiters *waiters = waiters_of(collector);
	struct waiter *waiter = waiters_find(waiters, record->tid);
	bool is_early = waiter && record->time < waiter->seen_at;

	if (record->type == PERF_RECORD_EXIT && waiter) {
		/* With BPF, a wait that has ended is known by its report. */
		if (waiters->method->is_proc_only && !is_early)
			TRY(waiter_open_pending(waiters, waiter));
		if (waiters->method->is_proc_only)
			TRY(note_unseen_exit(waiters, waiter, record->time));
		return remove_waiter(waiters, waiter, record->time);
	}
	/* Another thread has renamed a sleeper. Its report will have only the new name. */
	if (record->type == PERF_RECORD_COMM && waiter && !waiters->method->is_proc_only)
		TRY(waiter_close(waiters, waiter, record->time));
	/* Its stack was resolved before its name or its code was known. */
	if (is_early && (record->type == PERF_RECORD_COMM || record->type == PERF_RECORD_MMAP2))
		waiter_drop_pending(waiters, waiter);
	if (record->type != PERF_RECORD_FORK && (waiter || record->type != PERF_RECORD_MMAP2))
		return NULL;
	return add_if_targeted(waiters,
			       machine_find_thread(&collector->session->machine, record->tid),
			       MAX(record->time, waiters->began));
}

/* A thread that is new to a cgroup came after the last listing that lacked it. */
static uint64_t earliest_arrival(const struct waiters *waiters, uint64_t time)
{
	const uint64_t *listed_at = waiters->cgroup_listed_at;

	return MAX(listed_at[0] <= time ? listed_at[0] : listed_at[1], waiters->began);
}

struct error *waiters_on_sample(struct collector *collector, struct live_sample *sample)
{
	struct waiters *waiters = waiters_of(collector);
	uint64_t time = sample->record->time;

	TRY(add_waiter(waiters, sample->thread, earliest_arrival(waiters, time)));

	struct waiter *waiter = waiters_find(waiters, sample->thread->tid);

	if (!waiter)
		return NULL;
	waiter->since = MAX(waiter->since, time);
	if (time > waiter->seen_at && (!waiter->ran_at || time < waiter->ran_at))
		waiter->ran_at = time;
	return NULL;
}

static struct error *note_tid(void *tids, char *line, UNUSED bool *stop)
{
	return map_set(tids, strtoul(line, NULL, 10), true);
}

/* The first version of cgroups has another name for the file. */
static struct error *list_cgroup(const char *folder, int depth, struct map *tids)
{
	static const char *const files[] = { "cgroup.threads", "tasks" };
	AUTO(text_vector_free) text_vector children = {};

	for (size_t i = 0; i < ARRAY_SIZE(files); i++) {
		AUTO_CLOSE int fd =
			open(path_format("%s/%s", folder, files[i]).text, O_RDONLY | O_CLOEXEC);

		if (fd >= 0)
			TRY(read_lines(fd, files[i], note_tid, tids));
	}
	if (depth < MAX_CGROUP_DEPTH)
		TRY(list_subdirectories(folder, &children));
	vector_for_each(child, &children)
		TRY(list_cgroup(path_format("%s/%s", folder, *child).text, depth + 1, tids));
	return NULL;
}

/* No record tells that a sleeping thread has been moved. */
static struct error *follow_cgroup(struct waiters *waiters, uint64_t now)
{
	struct collector *collector = &waiters->collector;
	int cgroup = capture_cgroup(collector->all->capture);
	AUTO(map_deinit) struct map tids = {};

	if (cgroup < 0 || now < waiters->next_cgroup_listing)
		return NULL;

	/* A cgroup below may be removed while it is read, and then the next listing must do. */
	bool is_whole =
		!failed(list_cgroup(path_format("/proc/self/fd/%d/.", cgroup).text, 0, &tids));
	uint64_t rest = CGROUP_REST * (collector_now(collector) - now);

	waiters->next_cgroup_listing = now + CLAMP(rest, CGROUP_INTERVAL, SECOND);
	if (!is_whole)
		return NULL;
	vector_for_each(waiter, &waiters->list)
		if (!waiter->left_at && !map_get(&tids, (uint32_t)waiter->comm->thread->tid))
			waiter->left_at = now;
	map_for_each(slot, &tids) {
		struct thread *thread =
			machine_find_thread(&collector->session->machine, (int32_t)slot->key);

		if (thread)
			TRY(add_waiter(waiters, thread, waiters->cgroup_listed_at[0]));
	}
	waiters->cgroup_listed_at[1] = waiters->cgroup_listed_at[0];
	waiters->cgroup_listed_at[0] = now;
	return NULL;
}

static bool read_times(struct waiters *waiters, struct waiter *waiter, struct task_times *times)
{
	const struct thread *thread = waiter->comm->thread;

	if (waiter->fd >= 0)
		return read_task_times(waiter->fd, times);

	AUTO_CLOSE int fd = host_task_open(collector_host(&waiters->collector),
					   thread->process->pid, thread->tid, "schedstat");
	bool is_there = read_task_times(fd, times);

	/* A new descriptor has the lowest free number, so that tells how many are in use. */
	if (is_there && (size_t)fd < waiters->kept_fd_limit)
		waiter->fd = TAKE_FD(fd);
	return is_there;
}

static struct error *check_waiter(struct waiters *waiters, struct waiter *waiter,
				  struct poll_time *time)
{
	struct task_times times;
	bool is_there = waiter->comm->thread->listed && read_times(waiters, waiter, &times);

	time->now = collector_now(&waiters->collector);
	if (!is_there) {
		waiter->left_at = time->now;
		return NULL;
	}
	TRY(waiters->method->check(waiters, waiter, times, *time));
	waiter->times = times;
	waiter->looked_at = time->now;
	return NULL;
}

struct error *waiters_check(struct waiters *waiters, struct poll_time time, uint64_t deadline)
{
	waiters->known = time.known;
	TRY(history_flush(history_of(waiters)));
	TRY(follow_cgroup(waiters, time.now));
	for (size_t left = waiters->list.count; left && time.now <= deadline; left--) {
		size_t index = waiters->next_to_check % waiters->list.count;
		struct waiter *waiter = &waiters->list.items[index];

		if (waiter->left_at && waiter->left_at <= time.known) {
			TRY(remove_waiter(waiters, waiter, waiter->left_at));
			waiters->next_to_check = index;
			continue;
		}
		waiters->next_to_check = index + 1;
		if (!waiter->left_at && waiters->method->is_due(waiter, time))
			TRY(check_waiter(waiters, waiter, &time));
	}
	return NULL;
}

uint64_t waiters_complete_until(UNUSED const struct collector *collector, uint64_t known)
{
	return saturating_sub(known, WAIT_LAG);
}

struct error *waiters_finish(struct collector *collector, uint64_t now)
{
	struct waiters *waiters = waiters_of(collector);

	TRY(waiters_check(waiters, (struct poll_time){ .now = now, .known = UINT64_MAX },
			  now + LAST_ROUND));
	vector_for_each(waiter, &waiters->list) {
		TRY(waiter_open_pending(waiters, waiter));
		TRY(close_span(waiters, waiter, now, true));
	}
	return NULL;
}

uint64_t waits_take_longest_stall(struct collectors *all)
{
	struct collector *collector = collectors_find(all, &proc_waits_collector);

	if (!collector)
		collector = collectors_find(all, &bpf_waits_collector);

	struct waiters *waiters = waiters_of(collector);

	vector_for_each(waiter, &waiters->list)
		if (waiter->open && waiter->is_stall && !waiter->ran_at)
			waiters_note_stall(waiters,
					   (struct time_range){ .from = waiter->open->span.from,
								.to = waiters->known });
	return TAKE_OR(waiters->longest_stall, 0);
}
