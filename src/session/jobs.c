#include "session/jobs.h"

#include "base/units.h"
#include "host/tasks.h"
#include "machine/job.h"
#include "record/annex.h"

#define MEASURE_INTERVAL (500 * MILLISECOND)
#define MAX_BUSY_MEASURED 256
#define QUIET_MEASURED 8
/* A smaller change, as a part of the whole, is not worth a reading. */
#define NOTABLE_PART 256
#define MAX_USERS_REMEMBERED 4096

void jobs_deinit(struct jobs *jobs)
{
	map_for_each(slot, &jobs->user_names)
		free(map_slot_pointer(slot));
	map_deinit(&jobs->user_names);
	vector_free(&jobs->busy);
}

static struct error *user_name(struct jobs *jobs, uint32_t uid, const char **name)
{
	AUTO_FREE char *copy = NULL;
	struct label found = format_label("%u", uid);

	if ((*name = map_get_pointer(&jobs->user_names, uid)) ||
	    jobs->user_names.count == MAX_USERS_REMEMBERED)
		return NULL;
	TRY(host_user_name(uid, &found));
	TRY_ALLOC(copy = strdup(found.text));
	TRY(map_set_pointer(&jobs->user_names, uid, copy));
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

static struct error *read_job(struct jobs *jobs, struct thread *thread, bool with_cmdline)
{
	const struct host *host = jobs->session->machine.host;
	AUTO_BUFFER struct buffer words = {};
	const char *user = NULL;
	uint32_t uid;

	if (host_task_user(host, thread->process->pid, &uid))
		TRY(user_name(jobs, uid, &user));
	if (with_cmdline && !read_cmdline(host, thread, &words))
		words.size = 0;
	return process_set_job(thread->process, user, cursor_over(words.data, words.size, false));
}

struct error *jobs_note_sample(struct jobs *jobs, const struct record *record,
			       struct thread *thread)
{
	struct process *process = thread->process;
	struct program *program = &process->program;

	thread->cgroup = record->sample.cgroup ?: thread->cgroup;
	if (record->sample.cmdline.left) {
		TRY(process_set_job(process, NULL, record->sample.cmdline));
		program->has_routed_cmdline = true;
	}
	if (record->time < program->job_due || process->pid <= 0)
		return NULL;

	bool looks_at_title = jobs->reads_cmdlines && !program->has_routed_cmdline;

	TRY(read_job(jobs, thread, looks_at_title));
	/* A server can rewrite its title at any moment. */
	program->job_due = record->time + (looks_at_title ? SLICE_LENGTH : MEASURE_INTERVAL);
	if (jobs->busy.count < MAX_BUSY_MEASURED && !i32_vector_contains(&jobs->busy, process->pid))
		TRY(vector_push(&jobs->busy, process->pid));
	return NULL;
}

struct error *session_note_resident(struct session *session, struct thread *thread, uint64_t time,
				    uint64_t bytes)
{
	struct process *process = thread->process;
	/* What an older process had before its first reading is not known, and is taken to be the
	 * same. */
	uint64_t before = process->resident ?: (process->is_newborn ? 0 : bytes);

	process->resident = bytes;
	return history_add_residence(&session->history,
				     (struct residence){ thread->newest, time, before, bytes });
}

static struct error *measure(struct jobs *jobs, struct process *process, uint64_t now)
{
	uint64_t bytes = process && process->pid > 0
				 ? host_task_resident(jobs->session->machine.host, process->pid)
				 : 0;

	if (!bytes || MAX(bytes, process->resident) - MIN(bytes, process->resident) <=
			      process->resident / NOTABLE_PART)
		return NULL;
	if (process->resident)
		TRY(vector_push(&jobs->busy, process->pid));
	return session_note_resident(jobs->session, process->threads, now, bytes);
}

struct error *jobs_measure(struct jobs *jobs, uint64_t now)
{
	struct machine *machine = &jobs->session->machine;
	const struct map *all = &machine->processes;

	if (now < jobs->measured_at + MEASURE_INTERVAL)
		return NULL;
	jobs->measured_at = now;

	AUTO_VECTOR i32_vector busy = TAKE_OR(jobs->busy, (i32_vector){});

	vector_for_each(pid, &busy)
		TRY(measure(jobs, machine_find_process(machine, *pid), now));
	for (size_t left = QUIET_MEASURED, tried = 0; left && tried < all->capacity; tried++) {
		struct process *process =
			map_slot_pointer(&all->slots[jobs->next_slot++ % all->capacity]);

		if (process && !i32_vector_contains(&busy, process->pid)) {
			TRY(measure(jobs, process, now));
			left--;
		}
	}
	return NULL;
}

struct error *read_saved_job(struct session *session, const struct record *record,
			     struct thread *thread)
{
	struct cursor annex = record->sample.annex, item;

	for (uint64_t tag; (tag = annex_next(&annex, &item)) != ANNEX_END;) {
		if (tag == ANNEX_JOB) {
			const char *user = cursor_string(&item);

			string_release(TAKE(thread->process->job));
			TRY(process_set_job(thread->process, user, item));
		} else if (tag == ANNEX_RESIDENT && !session->leaves_out_memory) {
			uint64_t time = saturating_sub(record->time, cursor_varint(&item));

			thread->process->resident = cursor_varint(&item);
			thread->process->is_newborn = true;
			TRY(session_note_resident(session, thread, time, cursor_varint(&item)));
		}
	}
	return NULL;
}
