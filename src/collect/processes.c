#include "collect/processes.h"

#include "base/units.h"
#include "host/tasks.h"
#include "machine/cmdline.h"
#include "record/items.h"

#define MEASURE_INTERVAL (500 * MILLISECOND)
#define MAX_BUSY_MEASURED 256
#define QUIET_MEASURED 8
/* A smaller change, as a part of the whole, is not worth a reading. */
#define NOTABLE_PART 256
#define MAX_USERS_REMEMBERED 4096

void process_watch_deinit(struct process_watch *watch)
{
	map_for_each(slot, &watch->user_names)
		free(map_slot_pointer(slot));
	map_deinit(&watch->user_names);
	vector_free(&watch->busy);
}

static struct error *user_name(struct process_watch *watch, uint32_t uid, const char **name)
{
	AUTO_FREE char *copy = NULL;
	struct label found = format_label("%u", uid);

	if ((*name = map_get_pointer(&watch->user_names, uid)) ||
	    watch->user_names.count == MAX_USERS_REMEMBERED)
		return NULL;
	TRY(host_user_name(uid, &found));
	TRY_ALLOC(copy = strdup(found.text));
	TRY(map_set_pointer(&watch->user_names, uid, copy));
	*name = TAKE(copy);
	return NULL;
}

/* By now the process may run another program, whose arguments these would be. */
static bool read_cmdline(const struct host *host, const struct thread *thread, struct buffer *words)
{
	char name[TASK_NAME_SIZE];

	return host_task_cmdline(host, thread->tid, words) &&
	       host_task_name(host, thread->process->pid, thread->tid, name) &&
	       !strcmp(name, thread->newest->name->text);
}

static struct error *read_job(struct process_watch *watch, struct thread *thread, bool with_cmdline)
{
	const struct host *host = watch->session->machine.host;
	AUTO_BUFFER struct buffer words = {};
	const char *user = NULL;
	uint32_t uid;

	if (host_task_user(host, thread->process->pid, &uid))
		TRY(user_name(watch, uid, &user));
	if (with_cmdline && !read_cmdline(host, thread, &words))
		words.size = 0;
	if (user)
		TRY(process_set_user(thread->process, user));
	return process_set_cmdline(thread->process, cursor_over(words.data, words.size, false));
}

struct error *process_watch_note_sample(struct process_watch *watch, const struct record *record,
					struct thread *thread)
{
	struct process *process = thread->process;
	struct program *program = &process->program;
	struct cursor cmdline;

	thread->cgroup = record->sample.cgroup ?: thread->cgroup;
	if (items_find(record->sample.items, ITEM_CMDLINE, &cmdline)) {
		TRY(process_set_cmdline(process, cmdline));
		program->has_routed_cmdline = true;
	}
	if (record->time < program->job_due || process->pid <= 0)
		return NULL;

	bool looks_at_title = watch->reads_cmdlines && !program->has_routed_cmdline;

	TRY(read_job(watch, thread, looks_at_title));
	/* A server can rewrite its title at any moment. */
	program->job_due = record->time + (looks_at_title ? SLICE_LENGTH : MEASURE_INTERVAL);
	if (watch->busy.count < MAX_BUSY_MEASURED &&
	    !i32_vector_contains(&watch->busy, process->pid))
		TRY(vector_push(&watch->busy, process->pid));
	return NULL;
}

static struct error *measure(struct process_watch *watch, struct process *process, uint64_t now)
{
	uint64_t bytes = process && process->pid > 0
				 ? host_task_resident(watch->session->machine.host, process->pid)
				 : 0;

	if (!bytes || MAX(bytes, process_rss(process)) - MIN(bytes, process_rss(process)) <=
			      process_rss(process) / NOTABLE_PART)
		return NULL;
	if (process_rss(process))
		TRY(vector_push(&watch->busy, process->pid));
	return session_set_rss(watch->session, process->threads, now, bytes);
}

struct error *process_watch_measure(struct process_watch *watch, uint64_t now)
{
	struct machine *machine = &watch->session->machine;
	const struct map *all = &machine->processes;

	if (now < watch->measured_at + MEASURE_INTERVAL)
		return NULL;
	watch->measured_at = now;
	TRY(session_sweep_rss(watch->session));

	AUTO_VECTOR i32_vector busy = TAKE_OR(watch->busy, (i32_vector){});

	vector_for_each(pid, &busy)
		TRY(measure(watch, machine_find_process(machine, *pid), now));
	for (size_t left = QUIET_MEASURED, tried = 0; left && tried < all->capacity; tried++) {
		struct process *process =
			map_slot_pointer(&all->slots[watch->next_slot++ % all->capacity]);

		if (process && !i32_vector_contains(&busy, process->pid)) {
			TRY(measure(watch, process, now));
			left--;
		}
	}
	return NULL;
}
